//! Which servers a connection trusts.

use std::error::Error as _;
use std::path::PathBuf;
use std::sync::Arc;

use prodelta::{Error, ErrorKind, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;

pub(super) const HINT: &str = "Add `?sslrootcert=FILE` to the URL, with the certificate of the server or of its authority. \
     `?sslmode=require` trusts any certificate, and `?sslmode=disable` does without TLS.";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Trust {
    /// The connection is encrypted, to whomever.
    Anyone,
    /// The authorities that the operating system trusts.
    System,
    /// The certificates in a PEM file, as authorities or as the server's own.
    File(PathBuf),
}

impl Trust {
    /// It may block on a file.
    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier: Arc<dyn ServerCertVerifier> = match self {
            Self::System => Arc::new(Verifier::new(provider.clone()).map_err(unusable)?),
            Self::Anyone => Arc::new(Lenient { known: Vec::new(), others: None, algorithms }),
            Self::File(path) => {
                let known = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
                let known: Vec<_> = known.map_err(|it| unusable(it).with_file(path.display()))?;
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(known.clone());
                let others =
                    WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
                let others = others.build().map_err(|it| unusable(it).with_file(path.display()))?;
                Arc::new(Lenient { known, others: Some(others), algorithms })
            }
        };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(unusable)?.dangerous();
        Ok(builder.with_custom_certificate_verifier(verifier).with_no_client_auth())
    }
}

fn unusable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::wrap(ErrorKind::Invalid, error).prefixed("cannot load the trusted certificates")
}

/// Whether the connection failed because the server has no TLS, or none that is trusted.
pub(super) fn is_refusal(error: &tokio_postgres::Error) -> bool {
    let cause = error.source();
    let inner = cause.and_then(|it| it.downcast_ref::<std::io::Error>()?.get_ref());
    inner.is_some_and(|it| it.is::<rustls::Error>())
        || cause.is_some_and(|it| it.to_string().contains("does not support TLS"))
}

/// Takes a `known` certificate as it is, since a self-signed one seldom passes as a server's. Any
/// other goes to `others`, or passes if there is no such verifier.
#[derive(Debug)]
struct Lenient {
    known: Vec<CertificateDer<'static>>,
    others: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Lenient {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.others.as_ref().filter(|_| !self.known.iter().any(|known| known == own)) {
            Some(others) => others.verify_server_cert(own, chain, name, ocsp, now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
