//! One schema for all the files of a directory.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::{Location, Storage};
use prodelta_core::tasks::compute;
use prodelta_core::{DataType, Error, ErrorKind, Result, Schema};
use prodelta_parquet::{ForeignType, ParquetFile, Strings};

use crate::configuration::merge_schemas;
use crate::folder::Entry;
use crate::rows::convert;

const BATCH_ROWS: usize = 8192;

#[derive(Default)]
pub(super) struct Columns {
    /// Every column that any file has.
    pub(super) schema: Schema,
    pub(super) warnings: BTreeSet<String>,
}

impl Columns {
    pub(super) async fn read(storage: &Storage, entries: &[Entry]) -> Result<Self> {
        let located = entries.iter().map(|(path, file)| Ok((storage.file(path)?, file.size)));
        let footers = stream::iter(located.collect::<Result<Vec<_>>>()?).map(open);
        let mut footers = footers.buffered(storage.concurrency());
        let mut columns = Self::default();
        while let Some(file) = footers.try_next().await? {
            columns.include(&file).map_err(file.location().with_context())?;
        }
        Ok(columns)
    }

    fn include(&mut self, file: &ParquetFile) -> Result<()> {
        file.check_self_contained()?;
        let schema = Schema::from_arrow(file.schema())?;
        schema.check_unique_names()?;
        merge_schemas(&mut self.schema, &schema, None);
        check_fields(&self.schema, &schema)?;
        for leaf in file.metadata().file_metadata().schema_descr().columns() {
            let (form, engine) = match ForeignType::of(leaf) {
                Some(ForeignType::Nanoseconds) => ("in nanoseconds", "Spark"),
                Some(ForeignType::Unsigned64) => ("unsigned", "Polars"),
                Some(ForeignType::Float16) => ("as 16-bit floats", "Spark"),
                Some(ForeignType::Unsigned) | None => continue,
            };
            self.warnings.insert(format!(
                "column `{}` is stored {form}, which {engine} cannot read until a full optimize \
                 has rewritten the files",
                leaf.path().string()
            ));
        }
        Ok(())
    }
}

async fn open((location, size): (Location, u64)) -> Result<ParquetFile> {
    let opened = ParquetFile::open(location.clone(), size, Strings::Views).await;
    let file = opened.map_err(|error| match error.kind() {
        ErrorKind::Corrupt => Error::invalid("the file is not Parquet, or is damaged")
            .with_file(&location)
            .with_hint("Move it out of the directory, or start its name with `_`.")
            .with_source(error),
        _ => error,
    })?;
    check_nanoseconds(&file).await.map_err(location.with_context())?;
    Ok(file)
}

/// Fails if a nanosecond timestamp would lose digits in Delta's microseconds. It reads the values.
async fn check_nanoseconds(file: &ParquetFile) -> Result<()> {
    let stored = file.metadata().file_metadata().schema_descr();
    let (all, root) = (0..stored.num_columns(), |leaf| stored.get_column_root_idx(leaf));
    let has_nanoseconds =
        |&leaf: &usize| ForeignType::of(&stored.column(leaf)) == Some(ForeignType::Nanoseconds);
    let roots = BTreeSet::from_iter(all.clone().filter(has_nanoseconds).map(root));
    if roots.is_empty() {
        return Ok(());
    }
    let wanted = Vec::from_iter(all.filter(|&leaf| roots.contains(&root(leaf))));
    for row_group in 0..file.metadata().num_row_groups() {
        let mut batches = file.fetch(row_group, &wanted, None).await?.batches(BATCH_ROWS);
        let fits = |batch: Result<RecordBatch>| {
            let batch = batch?;
            let mut columns =
                batch.columns().iter().zip(Schema::from_arrow(&batch.schema())?.fields);
            columns.try_for_each(|(values, field)| convert(values, &field).map(drop))
        };
        compute(move || batches.try_for_each(fits)).await?;
    }
    Ok(())
}

/// Fails if a field of `file` has another type in `table`.
fn check_fields(table: &Schema, file: &Schema) -> Result<()> {
    file.fields.iter().filter(|field| field.data_type != DataType::Void).try_for_each(|field| {
        let known = &table.fields[table.require(&field.name)?];
        check_type(&field.name, &known.data_type, &field.data_type)
    })
}

fn check_type(name: &str, table: &DataType, file: &DataType) -> Result<()> {
    use DataType::{Array, Map, Struct, Void};
    match (table, file) {
        (Struct(table), Struct(file)) => check_fields(table, file),
        (Array { element: table, .. }, Array { element: file, .. }) => {
            check_type(name, table, file)
        }
        (Map { key, value, .. }, Map { key: file_key, value: file_value, .. }) => {
            check_type(name, key, file_key).and_then(|()| check_type(name, value, file_value))
        }
        _ if table == file || *file == Void => Ok(()),
        _ => Err(Error::invalid(format!(
            "column `{name}` has {file} here, but {table} in another file"
        ))
        .with_column(name)
        .with_hint("Write the files to a new table instead, which converts their values.")),
    }
}
