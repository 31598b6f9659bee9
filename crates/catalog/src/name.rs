//! The three-part name of a table, and the API's paths for it.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use prodelta_core::{Error, Result};

pub(crate) const SCHEME: &str = "uc://";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

#[derive(Debug, Clone)]
pub(crate) struct TableName {
    pub(crate) catalog: String,
    pub(crate) schema: String,
    pub(crate) table: String,
}

impl TableName {
    pub(crate) fn parse(location: &str) -> Result<Self> {
        let parts = location.get(SCHEME.len()..).unwrap_or_default().split('.');
        // Beyond what Unity forbids, `:` and `?` could start a password or a query with a secret.
        let is_odd = |c: char| c.is_control() || " /:?".contains(c);
        let parts =
            parts.map(|part| Some(part).filter(|it| !it.is_empty() && !it.contains(is_odd)));
        match Vec::from_iter(parts)[..] {
            [Some(catalog), Some(schema), Some(table)] => {
                Ok(Self { catalog: catalog.into(), schema: schema.into(), table: table.into() })
            }
            _ => Err(Error::invalid("a table in a catalog is named uc://CATALOG.SCHEMA.TABLE")
                .with_hint(
                    "The three parts have no space, `/`, `:` or `?`. The server's address goes \
                     into UNITY_CATALOG_URL.",
                )),
        }
    }

    pub(crate) fn schema_path(&self) -> String {
        format!("delta/v1/catalogs/{}/schemas/{}", escaped(&self.catalog), escaped(&self.schema))
    }

    pub(crate) fn path(&self) -> String {
        format!("{}/tables/{}", self.schema_path(), escaped(&self.table))
    }

    /// The path in the API that every server has.
    pub(crate) fn general_path(&self) -> String {
        let Self { catalog, schema, table } = self;
        format!("tables/{}.{}.{}", escaped(catalog), escaped(schema), escaped(table))
    }
}

pub(crate) fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

/// Whether `start` is the table `name`, or its schema or catalog.
pub(crate) fn lies_in(name: &str, start: &str) -> bool {
    let rest = name.strip_prefix(start.trim_end_matches('.'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '/']))
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}.{}.{}", self.catalog, self.schema, self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_three_parts_which_stay_text_in_a_path() {
        let path = TableName::parse("uc://a-1.é.x%2F#y").unwrap().path();
        assert_eq!(path, "delta/v1/catalogs/a-1/schemas/%C3%A9/tables/x%252F%23y");
        for bad in ["uc://a.b", "uc://a..c", "uc://a.b.c.d", "uc://a.b.c/x", "uc://me:pw@a.b.c"] {
            assert!(TableName::parse(bad).is_err(), "{bad}");
        }
        assert!(lies_in("uc://a.b.c", "uc://a") && !lies_in("uc://ab.b.c", "uc://a"));
    }
}
