//! Taking credentials out of what a store's client says.

/// `text` without the user and the query of any URL, and without the details of an XML error.
///
/// A request's URL can hold a password or a shared access signature, and S3 quotes the session token.
pub fn redacted(text: &str) -> String {
    const LAST_KEPT: &str = "</Message>";
    let text = text.find(LAST_KEPT).map_or(text, |at| &text[..at + LAST_KEPT.len()]);
    text.split_inclusive(char::is_whitespace).map(without_secrets).collect()
}

fn without_secrets(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let (rest, space) = rest.split_at(rest.trim_end().len());
    let place = rest.split('?').next().unwrap_or_default();
    let (host, path) = place.split_at(place.find('/').unwrap_or(place.len()));
    format!("{scheme}://{}{path}{space}", host.rsplit('@').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_and_the_cause_stay() {
        let said = "GET https://me:hunter2@host/a@b?sig=hunter2 in 2ms: <Error><Code>Expired</Code>\
                    <Message>Too late</Message><Token-0>hunter2</Token-0></Error>";
        let kept =
            "GET https://host/a@b in 2ms: <Error><Code>Expired</Code><Message>Too late</Message>";
        assert_eq!(redacted(said), kept);
    }
}
