//! The catalog's address, and who we are there.

use prodelta_core::storage::StoreOptions;
use prodelta_core::{Error, Result};
use url::{Host, Url};

/// Each is a storage option and, in upper case, an environment variable.
const KEYS: [&str; 7] = [
    "unity_catalog_url",
    "unity_catalog_token",
    "unity_catalog_allow_http",
    "databricks_host",
    "databricks_token",
    "databricks_client_id",
    "databricks_client_secret",
];

/// The address of a server, and the token that goes with it.
const FAMILIES: [(&str, &str); 2] =
    [("unity_catalog_url", "unity_catalog_token"), ("databricks_host", "databricks_token")];

pub(crate) struct Settings {
    /// Ends with a slash, which the API's paths follow.
    pub(crate) server: Url,
    pub(crate) identity: Identity,
}

pub(crate) enum Identity {
    Anonymous,
    Token(String),
    /// A service principal of Databricks, which gets tokens by OAuth.
    Client {
        id: String,
        secret: String,
    },
}

impl Settings {
    /// Options beat the environment. A secret from there goes only to the address beside it.
    pub(crate) fn find(
        options: &StoreOptions,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        if let Some((key, _)) = options.pairs.iter().find(|(key, _)| !KEYS.contains(&key.as_str()))
        {
            return Err(Error::invalid(format!("the option `{key}` is unknown"))
                .with_hint(format!("The catalog's options are {}.", KEYS.join(", "))));
        }
        let trimmed = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let option = |key: &str| trimmed(options.get(key)?);
        let variable = |key: &str| trimmed(&environment(&key.to_uppercase())?);
        let given = FAMILIES.into_iter().find_map(|keys| Some((keys, option(keys.0)?)));
        let found = || FAMILIES.into_iter().find_map(|keys| Some((keys, variable(keys.0)?)));
        let ((address_key, token_key), address) = given.or_else(found).ok_or_else(|| {
            Error::invalid("the catalog's address is not known")
                .with_hint("Set UNITY_CATALOG_URL and UNITY_CATALOG_TOKEN, or DATABRICKS_HOST and DATABRICKS_TOKEN.")
        })?;
        let server = server_url(&address)?;
        let is_same = |other: String| server_url(&other).is_ok_and(|other| other == server);
        let is_for_server = variable(address_key).is_none_or(is_same);
        let secret = |key| option(key).or_else(|| variable(key).filter(|_| is_for_server));
        let client = secret("databricks_client_id").zip(secret("databricks_client_secret"));
        let client = client.filter(|_| address_key == "databricks_host");
        let identity = match (secret(token_key), client) {
            (Some(token), _) => Identity::Token(token),
            (None, Some((id, secret))) => Identity::Client { id, secret },
            (None, None) => Identity::Anonymous,
        };
        let settings = Self { server, identity };
        let key = "unity_catalog_allow_http";
        let is_allowed = option(key).or(variable(key)).is_some_and(|it| it == "true");
        match settings.server.scheme() == "https" || settings.is_loopback() || is_allowed {
            true => Ok(settings),
            false => {
                Err(Error::invalid("over http, tokens and credentials would travel in the clear")
                    .with_hint("Use https, or set UNITY_CATALOG_ALLOW_HTTP=true."))
            }
        }
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.server.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }
}

fn server_url(address: &str) -> Result<Url> {
    let scheme = if address.contains("://") { "" } else { "https://" };
    // The text stays out of the message: it may hold a secret.
    let mut url = (Url::parse(&format!("{scheme}{address}")).ok())
        .filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.authority().find('@').is_none()
        })
        .ok_or_else(|| Error::invalid("the catalog's address is not like https://HOST[:PORT]"))?;
    let root = url.path().trim_end_matches('/').trim_end_matches("/api/2.1/unity-catalog");
    url.set_path(&format!("{root}/"));
    // A workspace's address is often copied with its `?o=`.
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(options: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<String> {
        let pairs = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let settings = Settings::find(&StoreOptions { pairs, credentials: None }, variable)?;
        Ok(match settings.identity {
            Identity::Anonymous => settings.server.into(),
            Identity::Token(secret) | Identity::Client { secret, .. } => {
                format!("{} {secret}", settings.server)
            }
        })
    }

    #[test]
    fn a_token_goes_only_to_its_own_server() {
        let databricks = [("DATABRICKS_HOST", "w.example/?o=1"), ("DATABRICKS_TOKEN", "d\n")];
        assert_eq!(found(&[], &databricks).unwrap(), "https://w.example/ d");
        let other = [("databricks_host", "x.example")];
        assert_eq!(found(&other, &databricks).unwrap(), "https://x.example/");
        let unity = [("UNITY_CATALOG_URL", "http://localhost:80/api/2.1/unity-catalog/")];
        assert_eq!(found(&[], &[&databricks[..], &unity].concat()).unwrap(), "http://localhost/");
    }

    #[test]
    fn plain_http_leaves_the_machine_only_on_request() {
        let address = ("unity_catalog_url", "http://uc.example");
        assert!(found(&[address], &[]).unwrap_err().message().contains("in the clear"));
        assert!(found(&[address, ("unity_catalog_allow_http", "true")], &[]).is_ok());
    }
}
