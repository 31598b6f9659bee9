//! The clients of S3, Azure and GCS.

mod aws_profile;
mod azure_batch;
pub(super) mod http;
mod provider;

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use url::Url;

use self::provider::Provider;
use super::StoreOptions;
use super::connect::unknown_scheme;
use crate::{Context, Result};

/// The store of the bucket of `url`, which belongs to `service`.
pub(super) fn connect(
    service: &str,
    url: &Url,
    options: &StoreOptions,
    context: &Context,
) -> Result<Arc<dyn ObjectStore>> {
    // `object_store` does not know Hadoop's older schemes.
    let scheme = match url.scheme() {
        "s3n" => "s3",
        "wasb" | "wasbs" => "abfss",
        other => other,
    };
    let known = format!("{scheme}{}", &url[url::Position::AfterScheme..]);
    macro_rules! configured {
        ($builder:ty) => {{
            let mut builder =
                <$builder>::from_env().with_url(known).with_http_connector(http::Connector);
            for (key, value) in options.pairs.iter().filter(|(key, _)| key != aws_profile::OPTION) {
                builder = builder.with_config(key.parse()?, value);
            }
            builder
        }};
    }
    macro_rules! build {
        ($builder:expr, $source:expr) => {{
            let mut builder = $builder;
            if let Some(source) = $source {
                builder = builder.with_credentials(Arc::new(Provider::new(source, context)));
            }
            Ok(Arc::new(builder.build()?))
        }};
    }
    let source = options.credentials.clone();
    match service {
        "s3" => {
            let (builder, of_profile) = aws_profile::apply(configured!(AmazonS3Builder), options)?;
            build!(builder, source.or(of_profile))
        }
        "gs" => build!(configured!(GoogleCloudStorageBuilder), source),
        "az" => build!(configured!(MicrosoftAzureBuilder), source),
        _ => Err(unknown_scheme(url).with_hint(
            "Use a path, a file, s3, gs, az, abfss or uc URL, or the https URL of a bucket.",
        )),
    }
}
