//! The options that settle how text is read.

use encoding_rs::Encoding;
use prodelta::connector::find_name;
use prodelta::{DataType, Field, Result, Schema};

use super::number::DecimalMark;
use super::time::DateOrder;
use crate::words::key_value;

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct TextOptions {
    /// The type of a new CSV or JSON column, such as 'price=decimal(10,2)'; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    pub(super) types: Vec<(String, DataType)>,

    /// The encoding of text, such as utf-8 or windows-1252 [default: detected]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(super) encoding: Option<&'static Encoding>,

    /// The character between CSV fields, or `tab` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub(super) delimiter: Option<u8>,

    /// The mark before the fraction of a number [default: detected]
    #[arg(long, value_name = "MARK")]
    pub(super) decimal_mark: Option<DecimalMark>,

    /// The order of day, month and year in dates such as 03/04/2026 [default: detected]
    #[arg(long, value_name = "ORDER")]
    pub(super) date_order: Option<DateOrder>,

    /// The number of lines above the header of a CSV or a sheet [default: detected in a CSV]
    #[arg(long, value_name = "N")]
    pub(crate) skip_lines: Option<u64>,

    /// The CSV has no header, and its columns are in the table's order
    #[arg(long)]
    pub(super) no_header: bool,

    /// A CSV field that means null in any column; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) nulls: Vec<String>,

    /// Read a CSV row of nothing but delimiters as nulls, rather than skip it
    #[arg(long)]
    pub(super) keep_empty_rows: bool,
}

impl TextOptions {
    pub(crate) fn gives_type_of(&self, column: &str) -> bool {
        find_name(self.types.iter().map(|(name, _)| name.as_str()), column).is_some()
    }

    /// The `known` columns, and those that `--type` names.
    pub(super) fn with_given_types(&self, known: &Schema) -> Result<Schema> {
        let mut columns = known.clone();
        for (name, given) in &self.types {
            match columns.field(name) {
                None => columns.fields.push(Field::new(name, given.clone())),
                Some(field) if field.data_type.to_arrow() == given.to_arrow() => {}
                Some(Field { data_type, .. }) => {
                    let message = format!("column `{name}` is {data_type} already, not {given}");
                    return Err(prodelta::Error::invalid(message)
                        .with_hint("--type gives the types of new columns only."));
                }
            }
        }
        Ok(columns)
    }
}

fn column_type(text: &str) -> Result<(String, DataType)> {
    let (name, data_type) =
        key_value(text).map_err(|_| prodelta::Error::invalid("write it as COLUMN=TYPE"))?;
    Ok((name, prodelta::parse_type(&data_type)?))
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("name an encoding such as utf-8, utf-16le, windows-1252 or shift_jis")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(*byte),
        _ => Err("give one ASCII character other than a quote, or `tab`"),
    }
}
