//! `prodelta compare`

use std::path::Path;

use prodelta::{DiffSide, Error, Result};
use prodelta_input::{Input, names_files};

use super::diff::DiffOptions;
use crate::arguments;
use crate::exit::Exit;
use crate::global::{Global, or_latest};

#[derive(clap::Args)]
pub(crate) struct Compare {
    /// The old side: a table, TABLE@REF for one of its states, or a file, a folder of files or `-`
    left: String,

    /// The new side, likewise
    right: String,

    /// A setting of the object store of LEFT alone
    #[arg(long, value_name = "KEY=VALUE", value_parser = arguments::SecretSetting)]
    left_storage_option: Vec<(String, String)>,

    /// A setting of the object store of RIGHT alone
    #[arg(long, value_name = "KEY=VALUE", value_parser = arguments::SecretSetting)]
    right_storage_option: Vec<(String, String)>,

    #[command(flatten)]
    options: DiffOptions,

    #[command(flatten)]
    input: Input,
}

impl Compare {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        if self.left == "-" && self.right == "-" {
            return Err(Error::invalid("standard input, `-`, can be read only once"));
        }
        let tables = futures::try_join!(
            state(&self.left, &self.left_storage_option, global),
            state(&self.right, &self.right_storage_option, global)
        )?;
        let (runtime, tell) = (global.runtime(), |remark| global.tell(remark));
        let like = match tables.0.iter().chain(&tables.1).next() {
            Some(table) => table.schema().clone(),
            None => self.input.columns_of_both([&self.left, &self.right], runtime).await?,
        };
        let side = async |path: &str, table: Option<DiffSide>| match table {
            Some(table) => Ok(table),
            None => {
                self.options.check_spares(&self.input.files(&[path.into()])?)?;
                self.input.side(path, like.clone(), runtime, tell).await
            }
        };
        let (left, right) = (side(&self.left, tables.0).await?, side(&self.right, tables.1).await?);
        self.options.show(prodelta::compare(left, right), global).await
    }
}

/// The state that `text` names, or `None` if it names files.
async fn state(
    text: &str,
    settings: &[(String, String)],
    global: &Global,
) -> Result<Option<DiffSide>> {
    let (location, state) = split(text);
    if text == "-" || (state.is_none() && names_files(text)) {
        return Ok(None);
    }
    Ok(Some(global.table_on(location, settings)?.at(or_latest(state)?).await?.into()))
}

/// `TABLE@REF` in its parts. An `@` in a URL's host, in a folder above, or in the name of
/// something that exists is a part of the location.
fn split(text: &str) -> (&str, Option<&str>) {
    let start = match text.split_once("://") {
        Some((scheme, rest)) if scheme != "uc" && !rest.contains('/') => text.len(),
        _ if Path::new(text).exists() => text.len(),
        _ => text.rfind('/').unwrap_or(0),
    };
    match text[start..].find('@') {
        Some(at) => (&text[..start + at], Some(&text[start + at + 1..])),
        None => (text, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_follows_the_first_at_sign_of_the_last_name() {
        for (text, state) in [
            ("orders", None),
            ("orders@fix@4", Some("fix@4")),
            ("a@b/orders", None),
            ("s3://lake/orders@2026-03-01", Some("2026-03-01")),
            ("s3://lake/a@b/", None),
            ("abfss://box@account.dfs.core.windows.net", None),
            ("uc://main.shop.orders@7", Some("7")),
        ] {
            assert_eq!(split(text).1, state, "{text}");
        }
    }
}
