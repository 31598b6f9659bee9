//! A file's statistics for the log (PROTOCOL.md, "Per-file Statistics"), from its Parquet footer.

use std::collections::HashMap;

use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Field, Result};
use prodelta_expr::parse_column_path;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_parquet::{ParquetMetaData, bounds_as_json, is_ordered, uses_hybrid_calendar};
use serde_json::{Value, json};

const DEFAULT_INDEXED_COLUMNS: i64 = 32;

/// The columns that a table keeps statistics for.
#[derive(Debug)]
pub struct StatisticsPlan {
    /// Paths of physical names with their types, in the schema's order.
    leaves: Vec<(Vec<String>, DataType)>,
    /// The hidden column of row IDs. Its statistics let a scan by ID skip files.
    row_ids: Option<Vec<String>>,
    marks_tight_bounds: bool,
}

impl StatisticsPlan {
    /// The columns that the table's properties choose.
    pub fn new(config: &TableConfiguration) -> Result<Self> {
        let mapping = config.mapping();
        let mut leaves = Vec::new();
        for (column, field) in config.schema().fields.iter().enumerate() {
            if !config.partition_columns().contains(&column) {
                collect_leaves(field, &[], mapping, &mut leaves);
            }
        }
        match config.property(property::STATS_COLUMNS) {
            Some(list) => {
                let chosen = chosen_paths(config, list);
                leaves.retain(|(path, _)| chosen.iter().any(|parent| path.starts_with(parent)));
            }
            None => {
                let count = config.integer(property::INDEXED_COLUMN_COUNT)?;
                let count = usize::try_from(count.unwrap_or(DEFAULT_INDEXED_COLUMNS));
                leaves.truncate(count.unwrap_or(usize::MAX));
            }
        }
        let row_ids = config.property(property::ROW_ID_COLUMN);
        Ok(Self {
            leaves,
            row_ids: row_ids.filter(|_| config.tracks_rows()).map(|name| vec![name.to_owned()]),
            marks_tight_bounds: config.protocol().has(Feature::DELETION_VECTORS),
        })
    }

    /// Whether the column at this path of physical names gets any statistics.
    pub(crate) fn covers(&self, path: &[String]) -> bool {
        self.leaves.iter().any(|(leaf, _)| leaf == path)
    }

    /// Whether the column at this path of physical names gets a minimum and a maximum.
    pub fn has_bounds(&self, path: &[String]) -> bool {
        self.leaves.iter().any(|(leaf, data_type)| leaf == path && is_ordered(data_type))
    }

    /// Statistics that have only the number of rows.
    pub fn row_count_of(footer: &ParquetMetaData) -> String {
        json!({"numRecords": footer.file_metadata().num_rows()}).to_string()
    }

    /// The statistics as JSON. Any writer's footer will do: what it does not prove is left out.
    pub fn of_footer(&self, footer: &ParquetMetaData) -> String {
        // Such a footer's dates are not those that a reader gets.
        if uses_hybrid_calendar(footer.file_metadata()) {
            return Self::row_count_of(footer);
        }
        let columns = footer.file_metadata().schema_descr().columns().iter().enumerate();
        let columns: HashMap<&[String], usize> = columns
            .filter(|(_, column)| column.max_rep_level() == 0)
            .map(|(index, column)| (column.path().parts(), index))
            .collect();
        let rows = footer.file_metadata().num_rows();
        let [mut minimums, mut maximums, mut null_counts] = [(); 3].map(|()| Object::default());
        let row_ids = self.row_ids.iter().map(|path| (path, &DataType::Long));
        for (path, data_type) in self.leaves.iter().map(|(path, t)| (path, t)).chain(row_ids) {
            let Some(&column) = columns.get(path.as_slice()) else {
                if Some(path) == self.row_ids.as_ref() {
                    null_counts.insert(path, Some(rows.to_string()));
                }
                continue;
            };
            let chunks: Vec<_> =
                footer.row_groups().iter().map(|group| group.column(column)).collect();
            let nulls = chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt());
            null_counts.insert(path, nulls.sum::<Option<u64>>().map(|count| count.to_string()));
            let (minimum, maximum) = bounds_as_json(&chunks, data_type);
            minimums.insert(path, minimum);
            maximums.insert(path, maximum);
        }
        let tight = if self.marks_tight_bounds { r#","tightBounds":true"# } else { "" };
        format!(
            r#"{{"numRecords":{rows},"minValues":{},"maxValues":{},"nullCount":{}{tight}}}"#,
            minimums.finish(),
            maximums.finish(),
            null_counts.finish(),
        )
    }
}

fn collect_leaves(
    field: &Field,
    parent: &[String],
    mapping: ColumnMapping,
    leaves: &mut Vec<(Vec<String>, DataType)>,
) {
    let path = [parent, &[field.physical_name(mapping).to_owned()]].concat();
    match &field.data_type {
        DataType::Struct(inner) => {
            inner.fields.iter().for_each(|field| collect_leaves(field, &path, mapping, leaves));
        }
        other => leaves.push((path, other.clone())),
    }
}

/// The items of a list such as ``a, b.c, `d,e` ``.
pub(crate) fn split_columns(list: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    let items = list.split(move |character| {
        quoted ^= character == '`';
        character == ',' && !quoted
    });
    items.map(str::trim).filter(|item| !item.is_empty())
}

/// The physical paths of a list of columns. Another engine may have left in it one that is gone.
fn chosen_paths(config: &TableConfiguration, list: &str) -> Vec<Vec<String>> {
    let path = |item| config.physical_path(&parse_column_path(item).ok()?).ok();
    split_columns(list).filter_map(path).collect()
}

/// A JSON object written as text, since a decimal must not pass through a double.
#[derive(Default)]
struct Object<'a> {
    text: String,
    /// The inner objects that are open.
    open: &'a [String],
}

impl<'a> Object<'a> {
    /// Paths with a common parent must come together.
    fn insert(&mut self, path: &'a [String], value: Option<String>) {
        let (Some((name, parents)), Some(value)) = (path.split_last(), value) else { return };
        let shared = self.open.iter().zip(parents).take_while(|(a, b)| a == b).count();
        self.text += &"}".repeat(self.open.len() - shared);
        if !self.text.is_empty() {
            self.text.push(',');
        }
        for parent in &parents[shared..] {
            self.text += &format!("{}:{{", Value::from(parent.as_str()));
        }
        self.text += &format!("{}:{value}", Value::from(name.as_str()));
        self.open = parents;
    }

    fn finish(self) -> String {
        format!("{{{}{}}}", self.text, "}".repeat(self.open.len()))
    }
}
