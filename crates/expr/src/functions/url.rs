//! `parse_url`, which follows `java.net.URI`: RFC 2396, with nothing decoded or normalised.

use std::net::Ipv6Addr;

use arrow::datatypes::DataType::Utf8View;
use prodelta_core::{Error, Result};

use super::java_regex::JavaRegex;
use super::{Call, Function};
use crate::BoundExpr;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["parse_url"], 2..=3, |call| parse_url(call, false)),
    Function(&["try_parse_url"], 2..=3, |call| parse_url(call, true)),
];

/// What each part may have besides letters, digits, marks and escapes.
const USER: &str = ";:&=+$,";
const AUTHORITY: &str = ";:&=+$,@";
const PATH: &str = ";:&=+$,@/";
const QUERY: &str = ";:&=+$,@/?[]";

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

fn parse_url(mut call: Call, gives_null: bool) -> Result<BoundExpr> {
    let mut parameter = None;
    if call.args.len() == 3 {
        // Spark takes the key for a regular expression.
        let Some(key) = call.take_option(2)? else { return Ok(BoundExpr::null(&Utf8View)) };
        parameter = Some(JavaRegex::new(&format!("(&|^){key}=([^&]*)"))?);
    }
    call.edit(&[Utf8View], move |args| {
        let (texts, parts) = (args.text(0)?, args.text(1)?);
        args.map_nullable_text(|row| {
            let (text, part) = (texts.at(row), parts.at(row));
            match (Url::parse(text), &parameter) {
                (_, Some(_)) if part != "QUERY" => Ok(None),
                (None, _) if gives_null => Ok(None),
                (None, _) => Err(Error::invalid(format!("'{text:.100}' is not a URL"))
                    .with_hint("Use try_parse_url to get null instead.")),
                (Some(url), None) => Ok(url.part(part)),
                (Some(url), Some(parameter)) => {
                    let (query, mut matcher) = (url.query.unwrap_or(""), parameter.matcher());
                    matcher
                        .find(query, None)?
                        .map(|_| matcher.group(query, 2).map(str::to_owned))
                        .transpose()
                }
            }
        })
    })
}

fn split_off(text: &str, delimiter: char) -> (&str, Option<&str>) {
    text.split_once(delimiter).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_made_of(text: &str, others: &str) -> bool {
    text.char_indices().all(|(at, c)| match c {
        '%' => text
            .get(at + 1..at + 3)
            .is_some_and(|code| code.bytes().all(|byte| byte.is_ascii_hexdigit())),
        _ if c.is_ascii() => {
            c.is_ascii_alphanumeric() || "_-!.~'()*".contains(c) || others.contains(c)
        }
        _ => !c.is_control() && !c.is_whitespace(),
    })
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (mut rest, fragment) = split_off(text, '#');
        let mut url = Self { fragment, ..Self::default() };
        is_made_of(fragment.unwrap_or(""), QUERY).then_some(())?;
        if let Some((scheme, after)) =
            rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?']))
        {
            let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            (url.scheme, rest) = (Some(is_scheme.then_some(scheme)?), after);
            if !rest.starts_with('/') {
                return (!rest.is_empty() && is_made_of(rest, QUERY)).then_some(url);
            }
        }
        (rest, url.query) = split_off(rest, '?');
        if let Some(after) = rest.strip_prefix("//") {
            let (authority, path) = after.split_at(after.find('/').unwrap_or(after.len()));
            if authority.is_empty() {
                (!path.is_empty() || url.query.is_some() || fragment.is_some()).then_some(())?;
            } else if let Some((user, host)) = server(authority) {
                (url.authority, url.user, url.host) = (Some(authority), user, Some(host));
            } else {
                url.authority = Some(is_made_of(authority, AUTHORITY).then_some(authority)?);
            }
            rest = path;
        }
        url.path = Some(rest);
        (is_made_of(rest, PATH) && is_made_of(url.query.unwrap_or(""), QUERY)).then_some(url)
    }

    fn part(&self, name: &str) -> Option<String> {
        let part = match (name, self.query) {
            ("FILE", Some(query)) => return Some(format!("{}?{query}", self.path?)),
            ("PATH" | "FILE", _) => self.path,
            ("PROTOCOL", _) => self.scheme,
            ("AUTHORITY", _) => self.authority,
            ("USERINFO", _) => self.user,
            ("HOST", _) => self.host,
            ("QUERY", query) => query,
            ("REF", _) => self.fragment,
            _ => None,
        };
        part.map(str::to_owned)
    }
}

/// The user and the host, if the authority is `[user@]host[:port]`.
fn server(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user, rest) =
        authority.split_once('@').map_or((None, authority), |(user, rest)| (Some(user), rest));
    let (host, port) =
        rest.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((rest, ""));
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_port = port.is_empty() || (is_number(port) && port.parse::<i32>().is_ok());
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => split_off(address, '%').0.parse::<Ipv6Addr>().is_ok(),
        None if host.split('.').count() == 4
            && host.split('.').all(|byte| is_number(byte) && byte.parse::<u8>().is_ok()) =>
        {
            true
        }
        None => is_host_name(host.strip_suffix('.').unwrap_or(host)),
    };
    (is_host && is_port && is_made_of(user.unwrap_or(""), USER)).then_some((user, host))
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    name.split('.').all(is_label)
        && name
            .rsplit_once('.')
            .is_none_or(|(_, last)| last.starts_with(|c: char| c.is_ascii_alphabetic()))
}
