//! Rows as a table for people.

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use prodelta::Result;
use prodelta::terminal::{Align, Grid};

use super::cells::Cells;
use crate::report::count;

pub(super) struct TableWriter {
    grid: Grid,
    rows: u64,
}

impl TableWriter {
    pub(super) fn new(schema: &Schema, max_width: Option<usize>) -> Self {
        let columns = schema.fields().iter().map(|field| {
            let align = match field.data_type() {
                number if number.is_numeric() => Align::Number,
                time if time.is_temporal() => Align::Whole,
                _ => Align::Text,
            };
            (field.name().as_str(), align)
        });
        Self { grid: Grid::new(columns, max_width), rows: 0 }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch, out: &mut impl Write) -> Result<()> {
        let columns = Cells::of_batch(batch)?;
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|cells| cells.display(row));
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
        Ok(writeln!(out, "({})", count(self.rows, "row"))?)
    }
}
