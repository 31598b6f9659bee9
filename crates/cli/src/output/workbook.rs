//! Rows as an Excel workbook.
//!
//! Text is stored as text, so `=1+1` is no formula and `007` no number. A value that Excel would
//! round or cannot show is stored as text too.

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Date32Type, Schema, TimeUnit, TimestampMicrosecondType};
use prodelta::connector::Cells;
use prodelta::{Error, ErrorKind, Result};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use crate::report::grouped;

const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
/// Excel keeps this many digits of a number.
const MAX_DIGITS: usize = 15;
const MILLIS_PER_DAY: i64 = 86_400_000;

pub(super) struct WorkbookWriter {
    workbook: Workbook,
    names: Vec<String>,
    rows: u32,
}

impl WorkbookWriter {
    pub(super) fn new(schema: &Schema) -> Result<Self> {
        let columns = flattened(&RecordBatch::new_empty(schema.clone().into()))?;
        let names = Vec::from_iter(columns.into_iter().map(|(name, _)| name));
        if names.len() > MAX_COLUMNS {
            return Err(too_large(MAX_COLUMNS as u64, "columns"));
        }
        let (mut workbook, bold) = (Workbook::new(), Format::new().set_bold());
        let sheet = workbook.add_worksheet_with_constant_memory().map_err(failed)?;
        sheet.set_formula_result_default("").set_freeze_panes(1, 0).map_err(failed)?;
        for (column, name) in (0..).zip(&names) {
            // A number or a time that does not fit its column shows as `####`.
            sheet.set_column_width(column, name.len().clamp(26, 60) as u8).map_err(failed)?;
            sheet.write_string_with_format(0, column, name, &bold).map_err(failed)?;
        }
        Ok(Self { workbook, names, rows: 1 })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.rows as usize + batch.num_rows() > MAX_ROWS as usize {
            return Err(too_large(u64::from(MAX_ROWS) - 1, "rows"));
        }
        let arrays = flattened(batch)?;
        let columns = arrays.iter().map(|(_, values)| Column::new(values));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let sheet = self.workbook.worksheet_from_index(0).map_err(failed)?;
        for row in 0..batch.num_rows() {
            for ((number, column), name) in (0..).zip(&columns).zip(&self.names) {
                let written = column.write(row, sheet, (self.rows, number));
                written.map_err(|error| {
                    error.prefixed(format!("row {}, column `{name}`", self.rows))
                })?;
            }
            self.rows += 1;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, out: &mut (impl Write + Send)) -> Result<()> {
        self.workbook.save_to_writer(out).map_err(failed)
    }
}

/// The columns of `batch`. The two images of a diff become columns in pairs, old beside new.
fn flattened(batch: &RecordBatch) -> Result<Vec<(String, ArrayRef)>> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
    let mut columns = Vec::from_iter(names.zip(batch.columns().iter().cloned()));
    let image = |name| batch.column_by_name(name)?.as_struct_opt();
    let (Some(_), Some(before), Some(after)) =
        (batch.column_by_name("_change"), image("before"), image("after"))
    else {
        return Ok(columns);
    };
    columns.retain(|(name, _)| name != "before" && name != "after");
    let added =
        after.column_names().into_iter().filter(|name| before.column_by_name(name).is_none());
    for name in before.column_names().into_iter().chain(added) {
        for (side, image) in [("before", before), ("after", after)] {
            let Some(values) = image.column_by_name(name).filter(|it| !it.data_type().is_null())
            else {
                continue;
            };
            let nulls = NullBuffer::union(image.nulls(), values.nulls());
            let values = values.to_data().into_builder().nulls(nulls).build()?;
            columns.push((format!("{side}.{name}"), make_array(values)));
        }
    }
    Ok(columns)
}

struct Column<'a> {
    values: &'a ArrayRef,
    cells: Cells<'a>,
    format: Format,
}

impl<'a> Column<'a> {
    fn new(values: &'a ArrayRef) -> Result<Self> {
        let pattern = match values.data_type() {
            DataType::Date32 => "yyyy-mm-dd".to_owned(),
            DataType::Timestamp(_, None) => "yyyy-mm-dd hh:mm:ss.000".to_owned(),
            DataType::Timestamp(_, Some(_)) => r#"yyyy-mm-dd hh:mm:ss.000 "UTC""#.to_owned(),
            DataType::Decimal128(_, scale @ 1..) => {
                format!("0.{}", "0".repeat(scale.unsigned_abs().into()))
            }
            whole if whole.is_numeric() && !whole.is_floating() => "0".to_owned(),
            // What is typed into such a cell stays text.
            text if text.is_string() => "@".to_owned(),
            _ => "General".to_owned(),
        };
        Ok(Self {
            values,
            cells: Cells::new(values)?,
            format: Format::new().set_num_format(pattern),
        })
    }

    fn write(&self, row: usize, sheet: &mut Worksheet, (down, across): (u32, u16)) -> Result<()> {
        if self.cells.is_null(row) {
            return Ok(());
        }
        let text = self.cells.display(row)?;
        let written = match self.number(row, &text) {
            Some(number) => sheet.write_number_with_format(down, across, number, &self.format),
            None if *self.values.data_type() == DataType::Boolean => {
                sheet.write_boolean(down, across, text == "true")
            }
            // An empty cell is a null.
            None if text.is_empty() => sheet.write_formula(down, across, r#"="""#),
            None => sheet.write_string_with_format(down, across, text, &self.format),
        };
        written.map(drop).map_err(failed)
    }

    /// The number that Excel has for the value, if it has one exactly.
    fn number(&self, row: usize, text: &str) -> Option<f64> {
        let millis = match self.values.data_type() {
            DataType::Date32 => {
                i64::from(self.values.as_primitive::<Date32Type>().value(row)) * MILLIS_PER_DAY
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                let micros = self.values.as_primitive::<TimestampMicrosecondType>().value(row);
                (micros % 1000 == 0).then_some(micros / 1000)?
            }
            number if number.is_numeric() => {
                let mantissa = text.split(['e', 'E']).next()?.replace(['-', '.'], "");
                let fits = mantissa.trim_matches('0').len() <= MAX_DIGITS
                    && (number.is_floating() || text.split('.').next()?.len() <= MAX_DIGITS);
                return text.parse().ok().filter(|value: &f64| fits && value.is_finite());
            }
            _ => return None,
        };
        // Excel counts days from 1899-12-30, and is right from March 1900 until the year 9999.
        Some(millis as f64 / MILLIS_PER_DAY as f64 + 25_569.0)
            .filter(|days| (61.0..2_958_466.0).contains(days))
    }
}

fn too_large(most: u64, what: &str) -> Error {
    Error::invalid(format!("a sheet holds at most {} {what}", grouped(most)))
        .with_hint("Choose fewer, or another format.")
}

fn failed(error: XlsxError) -> Error {
    match error {
        XlsxError::IoError(error) => error.into(),
        other => Error::wrap(ErrorKind::Invalid, other),
    }
}
