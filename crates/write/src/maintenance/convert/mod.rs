//! Giving a directory of Parquet files a log.

mod columns;
mod hive;
mod listing;
mod stream_log;

use prodelta_log::actions::DataFile;
use prodelta_log::definition::property;
use prodelta_log::schema::{ColumnMapping, keys};
use prodelta_log::storage::encode_path;
use prodelta_log::{DataType, Error, Field, Result};
use prodelta_snapshot::HeldTable;

use self::columns::Columns;
use self::hive::Partitions;
use self::listing::Listing;
use super::with_row_counts;
use crate::design::Design;
use crate::draft::Draft;
use crate::operation::{Operation, Request};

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

impl Convert {
    #[doc(hidden)]
    pub fn new(table: &HeldTable) -> Self {
        Self { request: Request::new(table), partition_types: Vec::new(), properties: Vec::new() }
    }

    /// Gives a partition column its type. Otherwise it is the first of `int`, `bigint`, `date` and
    /// `string` that spells all of its values as their folders do.
    pub fn partition_type(mut self, column: impl Into<String>, data_type: DataType) -> Self {
        self.partition_types.push(Field::new(column, data_type));
        self
    }

    /// Sets a table property.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.push((key.into(), value.into()));
        self
    }

    fn define(&self, draft: &mut Draft, mut design: Design) -> Result<()> {
        self.properties.iter().try_for_each(|(key, value)| design.set_property(key, value))?;
        if design.properties.keys().any(|key| key.starts_with(property::CONSTRAINT_PREFIX)) {
            return Err(Error::invalid("a constraint cannot be set while converting")
                .with_hint("Add it afterwards, which checks the rows."));
        }
        draft.redesign(design)?;
        let mut design = Design::of(draft.definition()?);
        match draft.definition()?.mapping() {
            ColumnMapping::None => Ok(()),
            ColumnMapping::Id => Err(Error::invalid("existing files cannot be mapped by ID")
                .with_hint("Use column mapping mode `name`.")),
            ColumnMapping::Name => {
                design.schema.edit_fields(&mut |field| {
                    field
                        .metadata
                        .insert(keys::PHYSICAL_NAME.to_owned(), field.name.clone().into());
                });
                draft.redesign(design)
            }
        }
    }
}

crate::awaitable!(Convert);

impl Operation for Convert {
    async fn stage(self, draft: &mut Draft) -> Result<()> {
        if draft.table_exists() {
            draft.warn("the directory is a Delta table already".to_owned());
            return Ok(());
        }
        draft.require_no_outer_table().await?;
        let Listing { entries, uncommitted } = Listing::read(draft.storage()).await?;
        if let Some(first) = uncommitted.first() {
            draft.warn(format!(
                "the files that the log of the Spark stream does not list are left out, and vacuum \
                 will delete them: {} in all, such as {first}",
                uncommitted.len()
            ));
        }
        let columns = Columns::read(draft.storage(), &entries).await?;
        let partitions = Partitions::read(&entries, &self.partition_types, &columns.schema)?;
        columns.warnings.into_iter().for_each(|warning| draft.warn(warning));

        let mut design = Design::new(columns.schema);
        design.schema.fields.retain(|field| partitions.schema.field(&field.name).is_none());
        design.schema.fields.extend(partitions.schema.fields.iter().cloned());
        design.partition_columns =
            partitions.schema.fields.iter().map(|f| f.name.clone()).collect();
        draft.name("CONVERT");
        draft.parameter("numFiles", entries.len());
        draft.parameter("partitionedBy", design.partition_columns.clone());
        draft.parameter("collectStats", true);
        draft.parameter("sourceFormat", "parquet");
        draft.metric("numConvertedFiles", entries.len() as u64);
        self.define(draft, design)?;
        // A second conversion is no append: it would log the same files.
        draft.forbid_rebase();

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
        for file in with_row_counts(draft, files.collect()).await? {
            draft.add(file, true);
        }
        Ok(())
    }
}
