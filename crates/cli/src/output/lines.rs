//! Rows as CSV, JSON Lines or a JSON array.

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::Schema;
use prodelta::Result;
use prodelta::connector::Cells;

#[derive(Debug, Clone, Copy)]
pub(super) enum LineFormat {
    Delimited(u8),
    Json,
    /// Each row starts with a comma, which the writer drops from the first.
    JsonArray,
}

impl LineFormat {
    pub(super) fn header(self, schema: &Schema) -> Vec<u8> {
        let delimiter = match self {
            Self::Delimited(delimiter) => delimiter,
            Self::Json => return Vec::new(),
            Self::JsonArray => return b"[".to_vec(),
        };
        let mut out = Vec::new();
        for field in schema.fields() {
            let start = out.len();
            out.extend_from_slice(field.name().as_bytes());
            quote_from(start, &mut out);
            out.push(delimiter);
        }
        end_line(&mut out, delimiter);
        out
    }

    pub(super) fn encode(self, batch: &RecordBatch) -> Result<Vec<u8>> {
        match self {
            Self::Delimited(delimiter) => encode_delimited(batch, delimiter),
            Self::Json => encode_json(batch, b"", b"\n"),
            Self::JsonArray => encode_json(batch, b",\n", b""),
        }
    }
}

fn encode_json(batch: &RecordBatch, before: &[u8], after: &[u8]) -> Result<Vec<u8>> {
    let (rows, mut out) = (StructArray::from(batch.clone()), Vec::new());
    let cells = Cells::of_struct(&rows)?;
    for row in 0..batch.num_rows() {
        out.extend(before);
        cells.write_json(row, &mut out)?;
        out.extend(after);
    }
    Ok(out)
}

fn encode_delimited(batch: &RecordBatch, delimiter: u8) -> Result<Vec<u8>> {
    let (columns, mut out) = (Cells::of_batch(batch)?, Vec::new());
    for row in 0..batch.num_rows() {
        for cells in &columns {
            if !cells.is_null(row) {
                let start = out.len();
                cells.write_text(row, &mut out)?;
                if cells.is_free_text() {
                    quote_from(start, &mut out);
                }
            }
            out.push(delimiter);
        }
        end_line(&mut out, delimiter);
    }
    Ok(out)
}

fn end_line(out: &mut Vec<u8>, delimiter: u8) {
    out.pop_if(|last| *last == delimiter);
    out.push(b'\n');
}

/// Quotes the field at the end of `out` if a reader could take it for null, trim it or split it.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    let field = &out[start..];
    let is_special = |byte: &u8| matches!(byte, b',' | b';' | b'\t' | b'|' | b'"' | b'\n' | b'\r');
    let is_padded = field.trim_ascii().len() < field.len();
    if field.is_empty() || is_padded || field.iter().fold(false, |any, byte| any | is_special(byte))
    {
        let field = out.split_off(start);
        out.push(b'"');
        for piece in field.split_inclusive(|byte| *byte == b'"') {
            out.extend_from_slice(piece);
            out.extend(piece.last().filter(|last| **last == b'"'));
        }
        out.push(b'"');
    }
}
