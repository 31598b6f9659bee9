//! Partition values, from the log's text to their column's type.

use arrow::array::{ArrayRef, StringViewArray, new_null_array};
use prodelta_core::{DataType, Field, Result};
use prodelta_expr::{cast_text, padded};

use super::intervals::parse_intervals;

/// Parses the values of partition column `field`. A time without a zone is in UTC.
pub fn parse_partition_values<'a>(
    texts: impl Iterator<Item = Option<&'a str>>,
    field: &Field,
) -> Result<ArrayRef> {
    field.check_known_type()?;
    let data_type = field.data_type.to_arrow();
    if field.data_type == DataType::Void {
        return Ok(new_null_array(&data_type, texts.count()));
    }
    // Hive's name for the folder of nulls, which some writers also put in the log.
    let is_null =
        |text: &&str| field.data_type != DataType::String && *text == "__HIVE_DEFAULT_PARTITION__";
    // pandas turns integers with nulls into floats, and Spark reads `4.0` as 4.
    let whole = |text: &'a str| match text.trim_end_matches('0').strip_suffix('.') {
        Some(digits) if data_type.is_integer() && !digits.is_empty() => digits,
        _ => text,
    };
    let texts: StringViewArray =
        texts.map(|text| text.filter(|text| !is_null(text)).map(whole)).collect();
    let values = match field.data_type.is_interval() {
        true => parse_intervals(&texts, &field.data_type),
        false => cast_text(&texts, &data_type),
    };
    values.and_then(|values| padded(values, field)).map_err(|error| {
        let error = error.prefixed(format!("partition column `{}`", field.name));
        error.into_corrupt().with_column(&field.name)
    })
}
