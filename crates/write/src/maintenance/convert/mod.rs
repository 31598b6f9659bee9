//! `CONVERT TO DELTA`: giving a directory of Parquet files a log.

mod columns;
mod hive;
mod listing;
mod stream_log;

use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::storage::encode_path;
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::property;
use prodelta_refs::TableHandle;

use self::columns::Columns;
use self::hive::Partitions;
use self::listing::FolderListing;
use super::with_row_counts;
use crate::configuration::ConfigurationBuilder;
use crate::transaction::{Operation, Request, TransactionState};

/// Makes a directory of Parquet files a table, without rewriting or moving any. Await it to run it.
///
/// Folders such as `day=2026-03-01` become partitions. If it is a table already, nothing happens.
#[derive(Debug, Clone)]
#[must_use = "nothing is converted until this is awaited"]
pub struct Convert {
    request: Request,
    partition_types: Vec<Field>,
    properties: Vec<(String, String)>,
}

/// The work of `Table::convert`.
pub fn convert(table: &TableHandle) -> Convert {
    Convert { request: Request::new(table), partition_types: Vec::new(), properties: Vec::new() }
}

impl Convert {
    /// Sets a partition column's type. The default is its type in the files, if they have the
    /// column, or else the first of `int`, `bigint`, `date` and `string` that gives back every
    /// value exactly as its folder spells it.
    pub fn partition_type(mut self, column: impl Into<String>, data_type: DataType) -> Self {
        self.partition_types.push(Field::new(column, data_type));
        self
    }

    /// Sets a table property.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((key.into(), value.into()));
        self
    }

    fn configure(
        &self,
        transaction: &mut TransactionState,
        mut builder: ConfigurationBuilder,
    ) -> Result<()> {
        self.properties.iter().try_for_each(|(key, value)| builder.set_property(key, value))?;
        if builder.properties.keys().any(|key| key.starts_with(property::CONSTRAINT_PREFIX)) {
            return Err(Error::invalid("a constraint cannot be set while converting")
                .with_hint("Add it afterwards, which checks the rows."));
        }
        transaction.reconfigure(builder)?;
        let mut builder = ConfigurationBuilder::of(transaction.config()?);
        match transaction.config()?.mapping() {
            ColumnMapping::None => Ok(()),
            ColumnMapping::Id => Err(Error::invalid("existing files cannot be mapped by ID")
                .with_hint("Use column mapping mode `name`.")),
            ColumnMapping::Name => {
                // The existing files use the logical names, so those must be the physical names.
                builder.schema.edit_fields(&mut |field| {
                    field
                        .metadata
                        .insert(keys::PHYSICAL_NAME.to_owned(), field.name.clone().into());
                });
                transaction.reconfigure(builder)
            }
        }
    }
}

crate::awaitable!(Convert);

impl Operation for Convert {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        if transaction.base().is_ok() {
            transaction.warn("the directory is a Delta table already".to_owned());
            return Ok(());
        }
        transaction.require_no_outer_table().await?;
        let FolderListing { entries, uncommitted } =
            FolderListing::read(transaction.storage()).await?;
        if let Some(first) = uncommitted.first() {
            transaction.warn(format!(
                "the files that the log of the Spark stream does not list are left out, and vacuum \
                 will delete them: {} in all, such as {first}",
                uncommitted.len()
            ));
        }
        let columns = Columns::read(transaction.storage(), &entries).await?;
        let partitions = Partitions::read(&entries, &self.partition_types, &columns.schema)?;
        columns.warnings.into_iter().for_each(|warning| transaction.warn(warning));

        let mut builder = ConfigurationBuilder::new(columns.schema);
        builder.schema.fields.retain(|field| partitions.schema.field(&field.name).is_none());
        builder.schema.fields.extend(partitions.schema.fields.iter().cloned());
        builder.partition_columns =
            partitions.schema.fields.iter().map(|f| f.name.clone()).collect();
        transaction.name("CONVERT");
        transaction.parameter("numFiles", entries.len());
        transaction.parameter("partitionedBy", builder.partition_columns.clone());
        transaction.parameter("collectStats", true);
        transaction.parameter("sourceFormat", "parquet");
        transaction.metric("numConvertedFiles", entries.len() as u64);
        self.configure(transaction, builder)?;
        // Rebasing onto a concurrent conversion would add the same files a second time.
        transaction.forbid_rebase();

        let files =
            entries.iter().zip(partitions.values).map(|((path, file), partition_values)| {
                DataFile {
                    path: encode_path(path),
                    partition_values,
                    size: file.size,
                    time_ms: file.modified_ms,
                    ..DataFile::default()
                }
            });
        for file in with_row_counts(transaction, files.collect()).await? {
            transaction.add(file, true);
        }
        Ok(())
    }
}
