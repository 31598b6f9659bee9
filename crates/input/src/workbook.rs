//! A sheet of an Excel workbook, rewritten as JSON Lines so that it is typed as other text is.
//!
//! Each row is on the line of its number, so a message about a line points into the sheet.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use chrono::NaiveTime;
use prodelta::{DataType, Error, ErrorKind, Result, Schema};
use serde_json::Value;
use serde_json::value::RawValue;

type Workbook = Xlsx<BufReader<File>>;

/// The values of a row that are not empty, by column.
type Row = BTreeMap<u32, Value>;

/// What to read of a workbook.
#[derive(Debug, Clone)]
pub(crate) struct SheetOptions {
    pub(crate) name: Option<String>,
    /// The number of rows above the header.
    pub(crate) skipped: u64,
    /// The table's columns. The text of a nested one is JSON.
    pub(crate) columns: Schema,
}

/// The rows of a sheet, in a temporary file.
pub(crate) fn to_json_lines(file: File, options: &SheetOptions) -> Result<File> {
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
    let sheet = choose(&workbook, options.name.as_deref())?;
    let mut cells = workbook.worksheet_cells_reader(&sheet).map_err(damaged)?;
    let mut lines = Lines {
        out: BufWriter::new(tempfile::tempfile()?),
        columns: &options.columns,
        header: Row::new(),
        written: 0,
    };
    let (mut number, mut row) = (0, Row::new());
    while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
        if cell.pos.0 != number {
            lines.push(number, std::mem::take(&mut row))?;
            number = cell.pos.0;
        }
        if u64::from(number) >= options.skipped {
            let value = value_of(cell.value, cell.formula.is_some());
            let value =
                value.map_err(|error| error.prefixed(format!("cell {}", address(cell.pos))))?;
            row.extend(value.map(|value| (cell.pos.1, value)));
        }
    }
    lines.push(number, row)?;
    Ok(lines.out.into_inner().map_err(std::io::Error::from)?)
}

fn choose(workbook: &Workbook, wanted: Option<&str>) -> Result<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet);
    let chosen = Vec::from_iter(sheets.clone().filter(|sheet| match wanted {
        Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    }));
    let fault = match (chosen.as_slice(), wanted) {
        ([only], _) => return Ok(only.name.clone()),
        (_, Some(name)) => format!("the workbook has no sheet `{name}`"),
        (all, None) => format!("the workbook shows {} sheets", all.len()),
    };
    let names = Vec::from_iter(sheets.map(|sheet| format!("`{}`", sheet.name))).join(", ");
    Err(Error::invalid(fault).with_hint(format!("Choose one with --sheet: {names}.")))
}

struct Lines<'a> {
    out: BufWriter<File>,
    columns: &'a Schema,
    /// The first row that is not empty, as strings.
    header: Row,
    written: u32,
}

impl Lines<'_> {
    fn push(&mut self, number: u32, row: Row) -> Result<()> {
        if self.header.is_empty() {
            let name =
                |value: Value| value.as_str().map_or(value.to_string(), |it| it.trim().to_owned());
            self.header =
                row.into_iter().map(|(column, value)| (column, name(value).into())).collect();
            return Ok(());
        }
        if let Some(column) = row.keys().find(|column| !self.header.contains_key(column)) {
            let cell = address((number, *column));
            return Err(Error::invalid(format!("cell {cell} is in a column without a name"))
                .with_hint(
                    "Name the column. If there are rows above the header, give --skip-lines.",
                ));
        }
        if !row.is_empty() {
            let members = self.header.iter().map(|(column, name)| {
                let value = row.get(column).unwrap_or(&Value::Null);
                format!("{name}:{}", self.nested(name, value).unwrap_or_else(|| value.to_string()))
            });
            let gap = "\n".repeat(number.saturating_sub(self.written) as usize);
            writeln!(self.out, "{gap}{{{}}}", Vec::from_iter(members).join(","))?;
            self.written = number.saturating_add(1);
        }
        Ok(())
    }

    /// The JSON in the text `value`, on one line, if the table's column `name` is nested.
    fn nested(&self, name: &Value, value: &Value) -> Option<String> {
        let data_type = &self.columns.field(name.as_str()?)?.data_type;
        let text = value
            .as_str()
            .filter(|_| !data_type.parts().is_empty() || *data_type == DataType::Variant)?;
        Some(serde_json::from_str::<&RawValue>(text).ok()?.get().replace(['\n', '\r'], " "))
    }
}

fn value_of(cell: DataRef<'_>, is_computed: bool) -> Result<Option<Value>> {
    /// Up to here, a double holds every whole number.
    const MAX_EXACT: f64 = (1_u64 << 53) as f64;
    Ok(Some(match cell {
        DataRef::Empty if is_computed => {
            return Err(Error::invalid("its formula has no result")
                .with_hint("Open the workbook in a spreadsheet program, and save it again."));
        }
        DataRef::Empty => return Ok(None),
        DataRef::Error(error) => return Err(Error::invalid(format!("it has the error {error}"))),
        DataRef::Bool(value) => value.into(),
        DataRef::Int(value) => value.into(),
        DataRef::Float(mut value) => {
            if is_computed {
                // Excel shows 15 digits, and so 0.3 for 0.1 + 0.2.
                value = format!("{value:.14e}").parse().unwrap_or(value);
            }
            if value.fract() == 0.0 && value.abs() <= MAX_EXACT {
                (value as i64).into()
            } else {
                value.into()
            }
        }
        DataRef::SharedString(text) => text.into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.into()
        }
        DataRef::DateTime(time) => {
            spelled(&time).ok_or_else(|| Error::invalid("its date is out of range"))?.into()
        }
    }))
}

/// A date, a date and time, or hours, minutes and seconds.
fn spelled(time: &ExcelDateTime) -> Option<String> {
    if time.is_duration() || time.as_f64() < 1.0 {
        let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
        let sign = if time.as_f64() < 0.0 { "-" } else { "" };
        return Some(format!(
            "{sign}{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        ));
    }
    let time = time.as_datetime()?;
    Some(if time.time() == NaiveTime::MIN { time.date().to_string() } else { time.to_string() })
}

/// Such as `AB12`.
fn address((row, column): (u32, u32)) -> String {
    let places = std::iter::successors(Some(column), |place| (place / 26).checked_sub(1));
    let letters = Vec::from_iter(places.map(|place| char::from(b'A' + (place % 26) as u8)));
    format!("{}{}", String::from_iter(letters.into_iter().rev()), u64::from(row) + 1)
}

fn damaged(error: XlsxError) -> Error {
    Error::wrap(ErrorKind::Corrupt, error)
        .prefixed("cannot read the input as an .xlsx workbook")
        .with_hint("Unpack an archive first. Save a workbook as .xlsx, without a password.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_have_a_spreadsheets_addresses() {
        assert_eq!([(0, 0), (9, 25), (1, 26), (2, 702)].map(address), ["A1", "Z10", "AA2", "AAA3"]);
    }
}
