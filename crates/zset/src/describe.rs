//! Rows in words, for error messages.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

const MAX_VALUE_CHARS: usize = 100;

/// Some values of one row, such as `id = 7, name = 'x'`.
///
/// Long values are cut and control characters escaped. What cannot be shown reads `?`, so that
/// reporting one error never raises another.
pub fn describe_row(batch: &RecordBatch, columns: &[usize], row: usize) -> String {
    let describe = |&column: &usize| {
        let Some(field) = batch.schema_ref().fields().get(column) else {
            return "?".to_owned();
        };
        let value = describe_value(batch.column(column), row);
        format!("{} = {}", printable(field.name()), value.as_deref().unwrap_or("?"))
    };
    columns.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn describe_value(array: &dyn Array, row: usize) -> Option<String> {
    if row >= array.len() {
        return None;
    }
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL")).ok()?;
    let text = printable(&formatter.value(row).try_to_string().ok()?);
    Some(match array.data_type() {
        _ if array.is_null(row) => text,
        DataType::BinaryView | DataType::Binary | DataType::LargeBinary => format!("X'{text}'"),
        other if other.is_string() || other.is_temporal() => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => text,
    })
}

fn printable(text: &str) -> String {
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(MAX_VALUE_CHARS) {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if characters.next().is_some() {
        shown.push('…');
    }
    shown
}
