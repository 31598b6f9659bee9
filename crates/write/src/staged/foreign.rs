//! Checking Parquet files that the caller wrote, and describing them for the log.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::schema::ColumnMapping;
use prodelta_core::storage::encode_path;
use prodelta_core::{Error, ErrorKind, Result, Schema};
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_log::protocol::Feature;
use prodelta_parquet::{ForeignType, ParquetFile, Strings};
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};

use crate::files::{StatisticsPlan, partition_values_in};

pub(super) async fn describe(table: &Snapshot, paths: Vec<String>) -> Result<Vec<DataFile>> {
    let config = table.config();
    config.protocol().check_writable()?;
    if config.mapping() != ColumnMapping::None {
        return Err(Error::unsupported(
            "a table with column mapping takes no files written elsewhere",
        )
        .with_hint("Stage the rows instead: their files need physical names and field IDs."));
    }
    let (rules, statistics) = (super::rules_of(table)?, &StatisticsPlan::new(config)?);
    let described = stream::iter(paths).map(|path| async move {
        describe_one(table, statistics, &path).await.map_err(|error| error.with_file(&path))
    });
    let files: Vec<DataFile> =
        described.buffered(table.storage().concurrency()).try_collect().await?;
    refuse_live(table, &files).await?;
    if rules.can_refuse() {
        let columns = (0..table.schema().fields.len()).map(ReadColumn::Table).collect();
        let reader = RowReader::new(table.storage(), config, columns, None);
        let rows = reader.read_all(stream::iter(files.clone()).map(FileRead::live).map(Ok));
        let checked = reader.runtime().map(rows, move |rows| {
            rules.complete(rows.columns().iter().cloned().map(Some).collect(), rows.num_rows())
        });
        checked.try_for_each(|_| async { Ok(()) }).await?;
    }
    Ok(files)
}

async fn describe_one(
    table: &Snapshot,
    statistics: &StatisticsPlan,
    path: &str,
) -> Result<DataFile> {
    let location = table.storage().file(path)?;
    let outside = || Error::invalid("the file lies outside the table's folder");
    let relative = table.storage().relative(&location).ok_or_else(outside)?.to_owned();
    let info = location.head().await?.ok_or_else(|| Error::not_found("the file does not exist"))?;
    let parquet = ParquetFile::open(location, info.size, Strings::Views).await?;
    parquet.check_self_contained()?;
    for column in parquet.metadata().file_metadata().schema_descr().columns() {
        let form = match ForeignType::of(column) {
            Some(ForeignType::Nanoseconds) => "nanoseconds",
            Some(ForeignType::Unsigned | ForeignType::Unsigned64) => "unsigned integers",
            Some(ForeignType::Float16) | None => continue,
        };
        let name = column.path().string();
        let message = format!("column `{name}` is stored as {form}, which Delta does not have");
        return Err(Error::invalid(message));
    }
    let stored = Schema::from_arrow(parquet.schema())?;
    if table.config().protocol().has(Feature::MATERIALIZED_PARTITIONS) {
        for name in table.partition_columns() {
            let lacks =
                |error: Error| error.prefixed("the table's files must hold its partition columns");
            stored.require(name).map_err(lacks)?;
        }
    }
    for field in stored.fields {
        let expected = &table.schema().fields[table.schema().require(&field.name)?];
        if expected.to_arrow() != field.to_arrow() {
            let (found, wanted) = (&field.data_type, &expected.data_type);
            let message =
                format!("the file has `{}` {found}, not `{}` {wanted}", field.name, expected.name);
            return Err(Error::invalid(message).with_column(&field.name));
        }
    }
    Ok(DataFile {
        partition_values: partition_values_in(&relative, table.config())?,
        path: encode_path(&relative),
        size: info.size,
        time_ms: info.modified_ms,
        stats: Some(statistics.of_footer(parquet.metadata())),
        ..DataFile::default()
    })
}

async fn refuse_live(table: &Snapshot, files: &[DataFile]) -> Result<()> {
    let storage = table.storage();
    let places = files.iter().map(|file| storage.resolve(&file.path));
    let places = places.collect::<Result<HashSet<_>>>()?;
    let mut live = table.data_files(None, Detail::NoStatistics);
    while let Some(file) = live.try_next().await? {
        if storage.resolve(&file.path).is_ok_and(|place| places.contains(&place)) {
            let error =
                Error::new(ErrorKind::AlreadyExists, "the file is part of the table already");
            return Err(error.with_file(&file.path));
        }
    }
    Ok(())
}
