//! Partition columns and values from folders named `column=value`.

use arrow::array::{Array, StringViewArray};
use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_expr::{cast_text, try_cast_text};
use prodelta_log::actions::StringPairs;

use crate::files::{pairs_in, partition_text};
use crate::folder::Entry;

pub(super) struct Partitions {
    pub(super) schema: Schema,
    /// Each file's partition values, serialised for the log.
    pub(super) values: Vec<StringPairs>,
}

impl Partitions {
    /// Parses the paths of `entries`. A column's type comes from `declared`, or else from the
    /// files' own schema `stored`, or else is inferred.
    pub(super) fn read(entries: &[Entry], declared: &[Field], stored: &Schema) -> Result<Self> {
        let mut values: Vec<_> =
            entries.iter().map(|(path, _)| pairs_in(path)).collect::<Result<_>>()?;
        let names_of = |pairs: &StringPairs| pairs.iter().map(|(name, _)| name.clone()).collect();
        let names: Vec<String> = values.first().map(names_of).unwrap_or_default();
        if let Some(odd) = values.iter().position(|pairs| names_of(pairs) != names) {
            let (first, others) = (&entries[0].0, names.join(", "));
            let message = format!("the file is not partitioned by ({others}), as {first} is");
            return Err(Error::invalid(message).with_file(&entries[odd].0));
        }
        let declared = Schema::new(declared.iter().cloned());
        let mut schema = Schema::default();
        for (column, name) in names.iter().enumerate() {
            let texts: StringViewArray =
                values.iter().map(|pairs| pairs[column].1.as_deref()).collect();
            let field = match declared.field(name).or(stored.field(name)) {
                Some(known) => Field::new(name, known.data_type.clone()),
                None => guess(name, &texts),
            };
            let typed = cast_text(&texts, &field.data_type.to_arrow());
            let typed = typed.map_err(|e| e.prefixed(format!("partition column `{name}`")))?;
            for (pairs, text) in values.iter_mut().zip(partition_text(&typed, &field)?) {
                pairs[column].1 = text;
            }
            schema.fields.push(field);
        }
        for field in &declared.fields {
            schema.require(&field.name).map_err(|error| error.prefixed("among the folders"))?;
        }
        Ok(Self { schema, values })
    }
}

/// Infers a partition column's type. Every text must survive a round trip, so `007` stays a string.
fn guess(name: &str, texts: &StringViewArray) -> Field {
    let keeps_all = |field: &Field| {
        let typed = try_cast_text(texts, &field.data_type.to_arrow());
        let spelled = typed.and_then(|typed| partition_text(&typed, field));
        spelled.is_ok_and(|spelled| spelled.iter().map(Option::as_deref).eq(texts))
    };
    let guesses = [DataType::Integer, DataType::Long, DataType::Date].map(|t| Field::new(name, t));
    let has_values = texts.null_count() < texts.len();
    let guess = guesses.into_iter().find(|field| has_values && keeps_all(field));
    guess.unwrap_or_else(|| Field::new(name, DataType::String))
}
