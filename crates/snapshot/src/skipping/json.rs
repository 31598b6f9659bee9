//! Picks a few values out of a file's JSON statistics, and skips over the rest.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray, StringViewBuilder};
use arrow::buffer::BooleanBuffer;
use prodelta_core::{DataType, Result};
use prodelta_expr::try_cast_text;

use super::scanner::{Wanted, scan};

/// One array for each of the `wanted` paths, with a row for each document. Statistics are optional,
/// so a value is null if it is absent, does not fit its type, or follows malformed JSON.
pub(super) fn pick(
    documents: &StringArray,
    wanted: &[(Vec<&str>, &DataType)],
) -> Result<Vec<ArrayRef>> {
    let root = Wanted::new(wanted.iter().map(|(path, _)| path.as_slice()));
    let collector = |(_, data_type): &(_, &DataType)| Collector::new(data_type, documents.len());
    let mut columns: Vec<_> = wanted.iter().map(collector).collect();
    let mut found = vec![None; wanted.len()];
    for document in documents {
        scan(document.unwrap_or_default(), &root, &mut found);
        columns.iter_mut().zip(&mut found).for_each(|(column, json)| column.push(json.take()));
    }
    columns.into_iter().zip(wanted).map(|(column, (_, to))| column.finish(to)).collect()
}

/// Collects the values of one path. Most are counts, so `long` values are parsed at once. Others
/// are kept as text and cast together at the end.
enum Collector {
    Longs { values: Vec<i64>, known: Vec<bool> },
    Texts(Box<StringViewBuilder>),
}

impl Collector {
    fn new(data_type: &DataType, rows: usize) -> Self {
        match data_type {
            DataType::Long => {
                Self::Longs { values: Vec::with_capacity(rows), known: Vec::with_capacity(rows) }
            }
            _ => Self::Texts(Box::new(StringViewBuilder::with_capacity(rows))),
        }
    }

    #[inline]
    fn push(&mut self, json: Option<&str>) {
        match self {
            Self::Longs { values, known } => {
                let value = json.and_then(|json| json.parse().ok());
                values.push(value.unwrap_or(0));
                known.push(value.is_some());
            }
            Self::Texts(texts) => texts.append_option(json.and_then(scalar_text)),
        }
    }

    fn finish(self, to: &DataType) -> Result<ArrayRef> {
        match self {
            Self::Longs { values, known } => {
                let known = BooleanBuffer::collect_bool(known.len(), |row| known[row]);
                Ok(Arc::new(Int64Array::new(values.into(), Some(known.into()))))
            }
            Self::Texts(mut texts) => try_cast_text(&texts.finish(), &to.to_arrow()),
        }
    }
}

fn scalar_text(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        // Java can truncate a string within a surrogate pair. Such a value counts as unknown.
        Some(escaped) if escaped.contains('\\') => serde_json::from_str(json).ok().map(Cow::Owned),
        Some(plain) => Some(plain.into()),
        None => (!json.starts_with(['{', '[', 'n'])).then_some(json.into()),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use arrow::datatypes::Int64Type;

    use super::*;

    #[test]
    fn values_keep_their_exact_text_and_anything_odd_is_unknown() {
        let documents = StringArray::from(vec![
            Some(r#"{"n":999999999999999999,"m":{"other":[1],"a b":{"c":"x\"y"}}}"#),
            Some(r#"{"n":null,"m":{"a b":{"c":"null"}}}"#),
            Some(r#"{"n":{"deep":1},"m":null}"#),
            Some(r#"{"n":1"#),
            None,
        ]);
        let wanted = [vec!["n"], vec!["m", "a b", "c"]].map(|path| (path, &DataType::String));
        let picked = pick(&documents, &wanted).unwrap();
        let texts = |index: usize| picked[index].as_string_view().iter().collect::<Vec<_>>();
        assert_eq!(texts(0), [Some("999999999999999999"), None, None, None, None]);
        assert_eq!(texts(1), [Some("x\"y"), Some("null"), None, None, None]);
    }

    #[test]
    fn whatever_is_skipped_the_values_are_those_that_a_parser_finds() {
        let skipped = [
            r#""a string with } and \" in it""#,
            r#""}""#,
            r#""\\""#,
            r#"{"x":{"x":5},"y":"]"}"#,
            r#"[1, {"x": [2]}, "x"]"#,
            r#""東京|""#,
            "-1.5e-7",
        ];
        for (other, indent) in skipped.iter().flat_map(|other| (0..9).map(move |n| (other, n))) {
            let space = " ".repeat(indent);
            let group = |x| format!(r#"{{"o":{other},"\u0078"{space}:{x},{space}"p":{other}}}"#);
            let text = format!(r#"{{"a":{},"o":{other}, "b" : {} }}"#, group(1), group(2));
            let parsed: serde_json::Value = serde_json::from_str(&text).unwrap();
            let wanted = ["a", "b"].map(|group| (vec![group, "x"], &DataType::Long));
            let picked = pick(&StringArray::from(vec![&*text]), &wanted).unwrap();
            for (values, group) in picked.iter().zip(["a", "b"]) {
                assert_eq!(
                    parsed[group]["x"],
                    values.as_primitive::<Int64Type>().value(0),
                    "{text}"
                );
            }
        }
    }
}
