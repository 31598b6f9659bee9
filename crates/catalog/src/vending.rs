//! The storage credentials that the catalog hands out for one table.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::DateTime;
use prodelta_core::storage::{CredentialSource, Credentials};
use prodelta_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Client, Failure};

/// Where the credentials are asked for.
#[derive(Debug, Clone)]
pub(crate) enum Vendor {
    /// The table at this path of the Delta API.
    Table(String),
    /// The table with this ID, in the general API.
    General(String),
    /// A table that is being created, at this path. Once it exists, `Table` takes over.
    Staging(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Vended {
    storage_credentials: Vec<ForPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ForPrefix {
    prefix: String,
    expiration_time_ms: Option<i64>,
    config: BTreeMap<String, Option<String>>,
}

impl Vendor {
    /// The source of credentials for the folder at `location`.
    pub(crate) fn into_source(self, client: &Client, location: &str) -> CredentialSource {
        let shared = Arc::new((self, client.clone(), location.to_owned()));
        Arc::new(move || {
            let shared = shared.clone();
            Box::pin(async move {
                let (vendor, client, location) = &*shared;
                // A store holds one set for reads and writes, so it gets the most that is granted.
                let vended = match vendor.ask(client, location, "READ_WRITE").await {
                    Err(Failure { status: 400 | 403, .. }) => {
                        vendor.ask(client, location, "READ").await
                    }
                    other => other,
                };
                vended?.ok_or_else(|| {
                    Error::new(ErrorKind::Refused, "the catalog vends none for the table's folder")
                        .with_hint("Give your own as storage options.")
                })
            })
        })
    }

    async fn ask(
        &self,
        client: &Client,
        location: &str,
        operation: &str,
    ) -> Result<Option<Credentials>, Failure> {
        let vended: Vended = match self {
            Self::Table(path) => {
                client.get(format!("{path}/credentials?operation={operation}")).await?
            }
            Self::Staging(path) => client.get(format!("{path}/credentials")).await?,
            Self::General(id) => {
                let body = json!({"table_id": id, "operation": operation});
                let vended = client.post("temporary-table-credentials".to_owned(), body).await?;
                return Ok(of_general_api(&vended));
            }
        };
        let covers = |it: &&ForPrefix| location.starts_with(it.prefix.trim_end_matches('/'));
        let closest =
            vended.storage_credentials.iter().filter(covers).max_by_key(|it| it.prefix.len());
        Ok(closest.and_then(|ForPrefix { config, expiration_time_ms, .. }| {
            let keys = [
                "s3.access-key-id",
                "s3.secret-access-key",
                "s3.session-token",
                "azure.sas-token",
                "gcs.oauth-token",
            ];
            credentials(keys.map(|key| config.get(key)?.as_deref()), *expiration_time_ms)
        }))
    }
}

fn of_general_api(vended: &Value) -> Option<Credentials> {
    let places = [
        "/aws_temp_credentials/access_key_id",
        "/aws_temp_credentials/secret_access_key",
        "/aws_temp_credentials/session_token",
        "/azure_user_delegation_sas/sas_token",
        "/gcp_oauth_token/oauth_token",
    ];
    credentials(places.map(|at| vended.pointer(at)?.as_str()), vended["expiration_time"].as_i64())
}

/// `secrets` are AWS's three, Azure's and Google's.
fn credentials(secrets: [Option<&str>; 5], expires_ms: Option<i64>) -> Option<Credentials> {
    let lasting = match secrets.map(|secret| secret.filter(|text| !text.is_empty())) {
        [Some(key_id), Some(secret), token, ..] => {
            Credentials::aws(key_id, secret, token.map(Into::into))
        }
        [.., Some(sas), _] => Credentials::azure_sas(sas),
        [.., Some(token)] => Credentials::gcs_token(token),
        _ => return None,
    };
    let expiry = expires_ms.and_then(DateTime::from_timestamp_millis);
    Some(expiry.into_iter().fold(lasting, Credentials::expiring_at))
}
