//! AWS's shared configuration, which `object_store` does not read: profiles, SSO and assumed roles.

use std::sync::Arc;

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_runtime::env_config::EnvConfigValue;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use crate::storage::credentials::{CredentialSource, Credentials};
use crate::storage::{StoreOptions, redacted};
use crate::{Error, ErrorKind, Result};

/// The storage option that names a profile.
pub(super) const OPTION: &str = "aws_profile";
/// It is passed by name, as the SDK would take an empty `AWS_PROFILE` for a profile's.
const DEFAULT_PROFILE: &str = "default";
const DEFAULT_REGION: &str = "us-east-1";

/// The settings with which `object_store` finds credentials by itself.
const OWN_SOURCES: [Key; 5] = [
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::MetadataEndpoint,
    Key::ImdsV1Fallback,
];

/// Completes `builder` from the profile in force, and gives the source of its credentials. As in
/// AWS's tools, keys in the environment beat `AWS_PROFILE`, and lose to a profile that is passed.
pub(super) fn apply(
    mut builder: AmazonS3Builder,
    options: &StoreOptions,
) -> Result<(AmazonS3Builder, Option<CredentialSource>)> {
    let setting = |key| builder.get_config_value(&key).filter(|value| value != "false");
    let has_keys = setting(Key::AccessKeyId).or(setting(Key::SkipSignature)).is_some();
    let in_environment = std::env::var("AWS_PROFILE").ok().filter(|name| !name.is_empty());
    let name = match (options.get(OPTION), in_environment) {
        (Some(name), _) => Some(name.to_owned()),
        _ if has_keys => return Ok((builder, None)),
        (None, None) if OWN_SOURCES.into_iter().any(|key| setting(key).is_some()) => {
            return Ok((builder, None));
        }
        (None, name) => name,
    };
    let profiles = read_profiles(name.as_deref())?;
    let region = setting(Key::Region).or(setting(Key::DefaultRegion));
    let region = region.unwrap_or(profiles.get("region").unwrap_or(DEFAULT_REGION).to_owned());
    let has_endpoint = setting(Key::Endpoint).or(setting(Key::S3Endpoint)).is_some();
    if let Some(endpoint) = s3_endpoint(&profiles).filter(|_| !has_endpoint) {
        builder = builder.with_allow_http(endpoint.starts_with("http:")).with_endpoint(endpoint);
    }
    let builder = builder.with_region(&region);
    let source = move || Box::pin(fetch(name.clone(), Region::new(region.clone()))) as _;
    Ok((builder, Some(Arc::new(source))))
}

/// The `endpoint_url` for S3 in the profile's `services`, or else its general one.
fn s3_endpoint(profiles: &ProfileSet) -> Option<String> {
    let setting = EnvConfigValue::new().profile("endpoint_url").service_id("S3");
    setting.load(&Default::default(), Some(profiles)).map(|(url, _)| url.into_owned())
}

fn read_profiles(name: Option<&str>) -> Result<ProfileSet> {
    let (files, variables, sources) = Default::default();
    let chosen = Some(name.unwrap_or(DEFAULT_PROFILE).to_owned().into());
    // It only reads local files, and never waits.
    let read = aws_config::profile::load(&files, &variables, &sources, chosen);
    let profiles = futures::executor::block_on(read).map_err(|error| {
        Error::invalid(format!("AWS's configuration cannot be read: {}", with_causes(&error)))
    })?;
    match name.filter(|name| profiles.get_profile(name).is_none()) {
        Some(name) => Err(Error::invalid(format!("there is no AWS profile `{name}`")).with_hint(
            "Profiles are in ~/.aws/config and ~/.aws/credentials, or in the files that \
             AWS_CONFIG_FILE and AWS_SHARED_CREDENTIALS_FILE name.",
        )),
        None => Ok(profiles),
    }
}

/// A named profile that fails is an error. The usual chain would go on to another identity.
async fn fetch(profile: Option<String>, region: Region) -> Result<Credentials> {
    let hint = match profile {
        Some(_) => "Check the profile. An SSO session is renewed with `aws sso login`.",
        None => "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    };
    let fetched = match profile {
        Some(name) => {
            let config = ProviderConfig::without_region().with_region(Some(region));
            let provider = ProfileFileCredentialsProvider::builder().configure(&config);
            provider.profile_name(name).build().provide_credentials().await
        }
        None => {
            let chain = DefaultCredentialsChain::builder().profile_name(DEFAULT_PROFILE);
            chain.region(region).build().await.provide_credentials().await
        }
    };
    let keys = fetched.map_err(|error| {
        let kind = match error {
            CredentialsError::CredentialsNotLoaded(_)
            | CredentialsError::InvalidConfiguration(_) => ErrorKind::Refused,
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, with_causes(&error)).with_hint(hint)
    })?;
    let token = keys.session_token().map(str::to_owned);
    let ours = Credentials::aws(keys.access_key_id(), keys.secret_access_key(), token);
    Ok(keys.expiry().into_iter().fold(ours, |ours, time| ours.expiring_at(time.into())))
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |cause| cause.source());
    redacted(&Vec::from_iter(causes.map(ToString::to_string)).join(": "))
}
