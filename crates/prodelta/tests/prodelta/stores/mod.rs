//! One suite for every kind of store. `.ci/with-servers` and `.ci/with-unity` run the tests that
//! need a server.

mod guards;
mod refusals;
#[cfg(feature = "cloud")]
mod server;
mod suite;

use std::sync::Arc;

use prodelta::object_store::memory::InMemory;
use prodelta::{Table, TableOptions};
use tempfile::TempDir;

/// An empty folder on some store.
#[derive(Clone)]
struct Lake {
    url: String,
    options: TableOptions,
    _folder: Option<Arc<TempDir>>,
}

impl Lake {
    fn disk() -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        let url = format!("file://{}", folder.path().display());
        Self { url, options: TableOptions::new(), _folder: Some(folder) }
    }

    fn memory() -> Self {
        Self::remote("memory://lake", TableOptions::new().object_store(Arc::new(InMemory::new())))
    }

    fn minio() -> Self {
        Self::remote("s3://test", s3_options(&loopback("PRODELTA_TEST_S3"), "testsecret"))
    }

    /// The client takes the endpoint from that variable, and has Azurite's published key.
    fn azurite() -> Self {
        loopback("AZURITE_BLOB_STORAGE_URL");
        Self::remote(
            "az://test",
            TableOptions::new().storage_option("azure_storage_use_emulator", "true"),
        )
    }

    fn remote(bucket: &str, options: TableOptions) -> Self {
        Self { url: format!("{bucket}/{:x}", fastrand::u64(..)), options, _folder: None }
    }

    /// A new handle on the table whose name, as part of a URL, is `name`.
    fn table(&self, name: &str) -> Table {
        let separator = if self.url.starts_with("uc:") { '_' } else { '/' };
        Table::with_options(format!("{}{separator}{name}", self.url), self.options.clone()).unwrap()
    }
}

/// With static keys, the client asks nobody for credentials.
fn s3_options(endpoint: &str, secret: &str) -> TableOptions {
    let options = [
        ("aws_endpoint", endpoint),
        ("aws_endpoint_url_s3", endpoint),
        ("aws_allow_http", "true"),
        ("aws_region", "us-east-1"),
        ("aws_access_key_id", "testkey"),
        ("aws_secret_access_key", secret),
    ];
    options
        .into_iter()
        .fold(TableOptions::new(), |all, (key, value)| all.storage_option(key, value))
}

fn loopback(variable: &str) -> String {
    let endpoint = std::env::var(variable).expect("this test needs a server: see its `ignore`");
    assert!(endpoint.starts_with("http://127.0.0.1:"), "{variable} is not on this machine");
    endpoint
}

macro_rules! on_store {
    ($store:ident $(, $skipped:meta)?) => {
        mod $store {
            on_store!(@tests $store [$($skipped)?]
                racing_writers_lose_no_commit
                rows_are_changed_and_the_table_kept_up
                odd_characters_in_paths_survive
                a_log_leads_vacuum_and_readers_no_further_than_they_may_go
                a_log_of_more_than_one_page_is_read
                a_large_file_is_uploaded_in_parts
                branches_are_created_merged_and_deleted
                rivals_publish_to_a_lake
                #[cfg(feature = "sql")] a_view_is_refreshed
            );
        }
    };
    (@tests $store:ident $skipped:tt $($(#[$only:meta])? $test:ident)*) => {
        $(on_store!(@test $store $skipped $(#[$only])? $test);)*
    };
    (@test $store:ident [$($skipped:meta)?] $(#[$only:meta])? $test:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$only])?
        $(#[$skipped])?
        async fn $test() {
            super::suite::$test(&super::Lake::$store()).await.unwrap();
        }
    };
}

on_store!(disk);
on_store!(memory);
#[cfg(feature = "cloud")]
on_store!(minio, ignore = "needs MinIO: see .ci/with-servers");
#[cfg(feature = "cloud")]
on_store!(azurite, ignore = "needs Azurite: see .ci/with-servers");
// It comes last, as it uses the macro.
#[cfg(feature = "cloud")]
mod unity;
