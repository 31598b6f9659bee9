//! Prints the public API of a crate, from the JSON that rustdoc left in `target/doc`.
//!
//! `cargo public-api` stops at a re-export from another crate, and most of `prodelta` is that. So
//! this calls its library for each of our crates, and keeps the items that are re-exported.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{Write, stdout};

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Traits that come and go with the compiler, and methods that a derived trait's line implies.
const UNLISTED: [&str; 14] = [
    "::Freeze for",
    "UnwindSafe for",
    "Unpin for",
    "StructuralPartialEq for",
    "::clone(",
    "::cmp(",
    "::default(",
    "::deserialize<",
    "::eq(&self",
    "::fmt(",
    "::hash<",
    "::partial_cmp(",
    "::serialize<",
    "::into_future(",
];

fn main() -> Result<()> {
    let name = std::env::args().nth(1).ok_or("give a crate's name, such as prodelta")?;
    let reexports = reexports(&name)?;
    let mut lines = items(&name)?;
    for source in BTreeSet::from_iter(reexports.iter().map(|(source, _)| source)) {
        let is_reexported = |line: &String| {
            let mut path = subject(line).split("::");
            path.next() == Some(source)
                && path.any(|item| reexports.contains(&(source.clone(), item.to_owned())))
        };
        lines.extend(items(source)?.into_iter().filter(is_reexported));
    }
    Ok(lines.iter().try_for_each(|line| writeln!(stdout(), "{line}"))?)
}

fn json_path(name: &str) -> String {
    format!("target/doc/{name}.json")
}

fn items(name: &str) -> Result<Vec<String>> {
    let api = public_api::Builder::from_rustdoc_json(json_path(name));
    let api = api.omit_blanket_impls(true).build()?;
    let lines = api.items().map(ToString::to_string);
    Ok(lines.filter(|line| !UNLISTED.iter().any(|part| line.contains(part))).collect())
}

/// What crate `name` re-exports from our other crates, as (crate, item).
fn reexports(name: &str) -> Result<BTreeSet<(String, String)>> {
    let docs: Value = serde_json::from_slice(&std::fs::read(json_path(name))?)?;
    let items = docs["index"].as_object().ok_or("the JSON has no index")?.values();
    let paths = items.filter_map(|item| item["inner"]["use"]["source"].as_str());
    let ends = paths.filter_map(|path| Some((path.split_once("::")?.0, path.rsplit_once("::")?.1)));
    let ours = ends.filter(|(source, _)| source.starts_with("prodelta_"));
    Ok(ours.map(|(source, item)| (source.to_owned(), item.to_owned())).collect())
}

/// The path of the item that `line` declares, or of the type that it implements a trait for.
fn subject(line: &str) -> &str {
    let rest =
        line.split_once(" for ").filter(|_| line.starts_with("impl")).map_or(line, |it| it.1);
    let path = &rest[rest.find("prodelta").unwrap_or(0)..];
    let end = path.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    path[..end.unwrap_or(path.len())].trim_end_matches(':')
}
