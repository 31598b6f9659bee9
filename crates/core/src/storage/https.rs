//! The `https` URLs of the clouds' consoles, as the URLs that engines use.

use url::Url;

const AZURE_SERVICES: [&str; 4] = [
    ".blob.core.windows.net",
    ".dfs.core.windows.net",
    ".blob.fabric.microsoft.com",
    ".dfs.fabric.microsoft.com",
];

/// `url` as an `s3`, `gs` or `abfss` URL, with the AWS region if it names one. `None` unless it is
/// the `https` URL of a bucket.
pub(super) fn native_url(url: &Url) -> Option<(Url, Option<String>)> {
    let (host, path) = (url.host_str()?, url.path().trim_start_matches('/'));
    if url.scheme() != "https" || url.port().is_some() {
        return None;
    }
    // The bucket is the start of the host, or else of the path.
    let in_bucket = |scheme: &str, subdomain: &str| match subdomain {
        "" => Some(format!("{scheme}://{path}")),
        _ => Some(format!("{scheme}://{}/{path}", subdomain.strip_suffix('.')?)),
    };
    let (native, region) = if AZURE_SERVICES.iter().any(|service| host.ends_with(service)) {
        let (container, rest) = path.split_once('/').unwrap_or((path, ""));
        (format!("abfss://{container}@{host}/{rest}"), None)
    } else if let Some(subdomain) = host.strip_suffix("storage.googleapis.com") {
        (in_bucket("gs", subdomain)?, None)
    } else {
        let (subdomain, endpoint) = host.strip_suffix(".amazonaws.com")?.rsplit_once("s3")?;
        let region = endpoint.trim_start_matches(".dualstack").get(1..);
        (in_bucket("s3", subdomain)?, region.map(str::to_owned))
    };
    Url::parse(&native).ok().filter(Url::has_host).map(|native| (native, region))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clouds_spellings_name_the_bucket_and_the_region() {
        let native = |https: &str| {
            let (url, region) = native_url(&Url::parse(&format!("https://{https}")).unwrap())?;
            Some(format!("{url} {}", region.unwrap_or_default()))
        };
        for (https, expected) in [
            ("my.s3.lake.s3.eu-west-1.amazonaws.com/a%20b", "s3://my.s3.lake/a%20b eu-west-1"),
            ("s3-eu-west-1.amazonaws.com/lake/t", "s3://lake/t eu-west-1"),
            ("lake.s3.amazonaws.com/t", "s3://lake/t "),
            ("storage.googleapis.com/lake/t", "gs://lake/t "),
            ("me.blob.core.windows.net/lake/t", "abfss://lake@me.blob.core.windows.net/t "),
            (
                "onelake.dfs.fabric.microsoft.com/w/l.Lakehouse/Tables/t",
                "abfss://w@onelake.dfs.fabric.microsoft.com/l.Lakehouse/Tables/t ",
            ),
        ] {
            assert_eq!(native(https).as_deref(), Some(expected));
        }
        for other in ["example.com/lake/t", "nots3.amazonaws.com/t", "s3.amazonaws.com/"] {
            assert_eq!(native(other), None);
        }
    }
}
