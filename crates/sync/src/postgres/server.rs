//! From a `postgres://` URL to a connection.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use prodelta::connector::compute;
use prodelta::{Error, Result};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::form_urlencoded;

use super::tls::Trust;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A server, and how to log in. `Debug` shows no password.
#[derive(Debug)]
pub(crate) struct Server {
    config: Config,
    trust: Trust,
}

impl Server {
    /// No error quotes a part of `url`: in a malformed one, any part may be the password.
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid("the URL of PostgreSQL is malformed, or has an unknown parameter").with_hint(
                "Write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in a value.",
            )
        };
        if url.matches('@').count() > 1 {
            return Err(malformed());
        }
        let after_login = url.find('@').unwrap_or(0);
        let (base, query) = match url[after_login..].find('?') {
            Some(at) => (&url[..after_login + at], &url[after_login + at + 1..]),
            None => (url, ""),
        };
        // The client library knows neither the verifying modes nor a file of certificates.
        let (mut mode, mut roots) = (env::var("PGSSLMODE").ok(), env::var("PGSSLROOTCERT").ok());
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((key, value)) if key == "sslmode" => mode = Some(value.into_owned()),
                Some((key, value)) if key == "sslrootcert" => roots = Some(value.into_owned()),
                _ => others.push(pair),
            }
        }
        let mut config: Config =
            format!("{base}?{}", others.join("&")).parse().map_err(|_| malformed())?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(malformed());
        }
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let (ssl_mode, trust) = security(mode.as_deref(), roots, is_local(&config))?;
        config.ssl_mode(ssl_mode);
        Ok(Self { config, trust })
    }

    pub(super) async fn connect(&self) -> Result<Client> {
        let trust = self.trust.clone();
        let tls = MakeRustlsConnect::new(compute(move || trust.client_config()).await?);
        let (client, connection) = self.config.connect(tls).await.map_err(super::failure)?;
        // It ends once the client is dropped, and its failure reaches the client's next call.
        tokio::spawn(connection);
        Ok(client)
    }
}

/// The modes mean what they do in libpq. Without one, a server on another machine must prove who
/// it is, as it gets the password and the rows.
fn security(mode: Option<&str>, roots: Option<String>, is_local: bool) -> Result<(SslMode, Trust)> {
    let given = roots.map(|roots| match roots.as_str() {
        "system" => Trust::System,
        _ => Trust::File(PathBuf::from(roots)),
    });
    Ok(match mode {
        None if is_local && given.is_none() => (SslMode::Prefer, Trust::Anyone),
        None | Some("verify-ca" | "verify-full") => {
            (SslMode::Require, given.unwrap_or(Trust::System))
        }
        Some("require") => (SslMode::Require, given.unwrap_or(Trust::Anyone)),
        Some("prefer" | "allow") => (SslMode::Prefer, given.unwrap_or(Trust::Anyone)),
        Some("disable") => (SslMode::Disable, Trust::Anyone),
        Some(_) => {
            return Err(Error::invalid("the `sslmode` is unknown")
                .with_hint("It is disable, prefer, require, verify-ca or verify-full."));
        }
    })
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_on_this_machine_is_trusted_by_default() {
        for (url, mode, trust) in [
            ("postgres://u@localhost/d", SslMode::Prefer, Trust::Anyone),
            ("postgres://u@[::1]:5/d", SslMode::Prefer, Trust::Anyone),
            ("postgres://u@db.example/d", SslMode::Require, Trust::System),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", SslMode::Require, Trust::System),
            ("postgres://u:a?b@db.example/d?sslmode=require", SslMode::Require, Trust::Anyone),
            (
                "postgres://u@localhost/d?sslrootcert=a%20b",
                SslMode::Require,
                Trust::File("a b".into()),
            ),
            ("postgresql://db.example?sslmode=disable", SslMode::Disable, Trust::Anyone),
        ] {
            let server = Server::parse(url).unwrap();
            assert_eq!((server.config.get_ssl_mode(), server.trust), (mode, trust), "{url}");
        }
    }

    #[test]
    fn nothing_shows_the_password() {
        for url in [
            "postgres://u:hunter2@localhost/d",
            "postgres://localhost/d?password=hunter2",
            "postgres://u:a@hunter2@localhost/d",
            "postgres://u:hunter2/d",
            "postgres://u:hunter2@localhost/d?hunter2=1",
            "postgres://localhost/d?sslmode=hunter2",
        ] {
            assert!(!format!("{:?}", Server::parse(url)).contains("hunter2"), "{url}");
        }
    }
}
