//! Rows as a table for people.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use prodelta::Result;
use prodelta::connector::Cells;
use prodelta::terminal::{Align, Grid};

use crate::report::count;

pub(super) struct TableWriter {
    grid: Grid,
    /// The positions of the columns, in the order that they are shown.
    order: Vec<usize>,
    rows: u64,
    pub(super) footer: Option<String>,
}

impl TableWriter {
    pub(super) fn new(schema: &Schema, max_width: Option<usize>) -> Self {
        // The last columns are the ones that a narrow terminal loses.
        let mut order = Vec::from_iter(0..schema.fields().len());
        order.sort_by_key(|&at| max_width.is_some() && schema.field(at).name() != "_change_type");
        let columns = order.iter().map(|&at| schema.field(at)).map(|field| {
            let align = match field.data_type() {
                number if number.is_numeric() => Align::Number,
                time if time.is_temporal() => Align::Whole,
                _ => Align::Text,
            };
            (field.name().as_str(), align)
        });
        Self { grid: Grid::new(columns, max_width), order, rows: 0, footer: None }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
        let columns = Cells::of_batch(batch)?;
        for row in 0..batch.num_rows() {
            let cells = self.order.iter().map(|&at| columns[at].display(row));
            self.grid.push(&cells.collect::<Result<Vec<_>>>()?, out)?;
            self.rows += 1;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self, out: &mut impl Write) -> Result<()> {
        Ok(self.grid.flush(out)?)
    }

    pub(super) fn finish(self, out: &mut impl Write) -> Result<()> {
        self.grid.finish(out)?;
        Ok(writeln!(out, "({})", self.footer.unwrap_or_else(|| count(self.rows, "row")))?)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::record_batch;

    use super::*;

    #[test]
    fn a_narrow_terminal_keeps_the_change_type() {
        let rows = record_batch!(
            ("a_rather_long_name", Int32, [1_000_000_000]),
            ("another_long_name", Int32, [2_000_000_000]),
            ("_change_type", Utf8, ["insert"])
        )
        .unwrap();
        let (mut table, mut out) = (TableWriter::new(&rows.schema(), Some(30)), Vec::new());
        table.write(&rows, &mut out).unwrap();
        table.finish(&mut out).unwrap();
        let text = String::from_utf8(out).unwrap();
        assert!(text.contains("insert") && !text.contains("2000000000"), "{text}");
    }
}
