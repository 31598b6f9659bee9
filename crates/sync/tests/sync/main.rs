//! Copies in SQLite and, under `.ci/with-servers`, in PostgreSQL.

// A helper that fails should stop its test as a failed assertion does.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod scenarios;
mod support;

use crate::support::Site;

/// Runs each scenario against both databases.
macro_rules! against_both {
    ($($scenario:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $scenario() {
                crate::scenarios::$scenario(crate::Site::sqlite()).await;
            })*
        }

        mod stores {
            $(#[tokio::test]
            #[ignore = "needs .ci/with-servers"]
            async fn $scenario() {
                crate::scenarios::$scenario(crate::Site::postgres(stringify!($scenario)).await).await;
            })*
        }
    };
}

against_both!(
    random_histories_are_followed,
    columns_are_followed_without_a_load,
    a_lost_history_or_a_changed_copy_is_loaded_again,
    names_and_values_stay_text,
    a_table_that_is_not_this_copy_is_left_alone,
    a_repeated_key_leaves_the_copy_as_it_was,
    an_update_takes_no_row_from_the_users_own_tables,
    every_type_has_its_mapping,
    rivals_take_turns,
);

mod tls {
    mod stores {
        use prodelta::ErrorKind;
        use prodelta_sync::DatabaseSync;

        #[tokio::test]
        #[ignore = "needs .ci/with-servers"]
        async fn a_certificate_is_verified_and_a_password_is_never_shown() {
            let site = crate::Site::postgres("tls").await;
            site.append(&[r#"{"id": 1}"#]).await;
            let folder = std::env::var("PRODELTA_TEST_POSTGRES_CERTIFICATES").unwrap();
            let sync =
                async |url: String| DatabaseSync::new(&site.table, &url, "copy")?.catch_up().await;
            let (url, by_address) = (&site.url, site.url.replace("localhost", "127.0.0.1"));
            for trusted in [
                format!("{url}?sslmode=require"),
                format!("{url}?sslmode=verify-full&sslrootcert={folder}/authority.pem"),
                format!("{by_address}?sslrootcert={folder}/server.pem"),
            ] {
                sync(trusted).await.unwrap();
            }
            for refused in [
                format!("{url}?sslmode=verify-full"),
                format!("{by_address}?sslrootcert={folder}/authority.pem"),
                // The server takes only encrypted connections.
                format!("{url}?sslmode=disable"),
                url.replace("testsecret", "wrongsecret"),
            ] {
                let error = sync(refused).await.unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
                assert!(!format!("{error:?}").contains("secret"), "{error:?}");
            }
        }
    }
}
