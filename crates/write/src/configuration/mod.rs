//! Changing a table's configuration: its columns, partitioning, properties and protocol.

mod clustering;
mod consistency;
pub(crate) mod dependents;
mod evolve;
mod expressions;
mod mapping;
mod properties;

use std::collections::HashSet;
use std::sync::Arc;

use prodelta_core::schema::keys;
use prodelta_core::{Context, DataType, Error, Result, Schema};
use prodelta_log::actions::{Metadata, TextMap};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::{Feature, Protocol};

pub use self::clustering::{clustering_columns, clustering_domain};
pub(crate) use self::clustering::{kept_clustering, parse_clustering};
pub(crate) use self::evolve::merge_schemas;
pub use self::evolve::replace_schema;
use crate::files::{StatisticsPlan, page_rows};
use crate::rows::RowRules;

/// The columns that Spark adds to a change feed.
const FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// A configuration being edited. Give it to [`reconfigure`](crate::TransactionState::reconfigure).
#[derive(Debug, Clone, Default)]
pub struct ConfigurationBuilder {
    pub(crate) old: Option<Arc<TableConfiguration>>,
    /// Under column mapping, a field without a column ID counts as new and is given one.
    pub schema: Schema,
    /// By name, in the order of partitioning.
    pub partition_columns: Vec<String>,
    /// Not validated. Set a user's properties with [`Self::set_property`].
    pub properties: TextMap,
    /// Features to add beyond those that the schema and the properties need.
    pub features: Vec<Feature>,
    /// The requested `delta.minReaderVersion` and `delta.minWriterVersion`, or 0.
    pub(crate) min_versions: (i32, i32),
}

impl ConfigurationBuilder {
    /// Starts the configuration of a new table.
    pub fn new(schema: Schema) -> Self {
        Self { schema, ..Self::default() }
    }

    /// Starts from the configuration of an existing table.
    pub fn of(config: &Arc<TableConfiguration>) -> Self {
        Self {
            old: Some(config.clone()),
            schema: config.schema().clone(),
            partition_columns: config.metadata().partition_columns.clone(),
            properties: config.metadata().configuration.clone(),
            ..Self::default()
        }
    }

    /// Validates and builds the configuration. It warns if it had to turn column mapping on.
    pub(crate) fn finish(
        mut self,
        context: &Context,
    ) -> Result<(TableConfiguration, Option<String>)> {
        self.check_columns()?;
        self.check_partitioning()?;
        let warning = self.map_columns(context)?;
        let protocol = self.protocol();
        if protocol.has(Feature::ROW_TRACKING) {
            self.name_tracking_columns(context);
        }
        let identity = match &self.old {
            Some(old) => old.metadata().clone(),
            None => Metadata {
                id: context.new_id().to_string(),
                created_time: Some(context.now_ms()),
                ..Metadata::default()
            },
        };
        let schema_string = match &self.old {
            Some(old) if *old.schema() == self.schema => identity.schema_string.clone(),
            _ => self.schema.to_json_string(),
        };
        let (partition_columns, configuration) = (self.partition_columns, self.properties);
        let metadata = Metadata { schema_string, partition_columns, configuration, ..identity };
        let config = TableConfiguration::new(protocol, metadata)?;
        // `RowRules`, `StatisticsPlan` and `page_rows` are built only to validate: if one of them
        // fails here, every later write would fail too.
        RowRules::new(&config, context)?;
        expressions::check_new(&config, self.old.as_deref())?;
        StatisticsPlan::new(&config)?;
        page_rows(&config)?;
        consistency::check(self.old.as_deref(), &config)?;
        Ok((config, warning))
    }

    fn is_on(&self, key: &str) -> bool {
        self.properties.get(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    fn check_columns(&self) -> Result<()> {
        if self.schema.fields.is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        self.schema.check_unique_names()?;
        let had_intervals =
            self.old.as_ref().is_some_and(|old| old.schema().contains_type(DataType::is_interval));
        for field in self.schema.all_fields() {
            field.check_user_defined_types()?;
            if field.name.is_empty() {
                return Err(Error::invalid("a column has no name"));
            }
            // Spark would refuse to write to the table from then on.
            if field.data_type.contains(&DataType::is_interval) && !had_intervals {
                let message = format!("column `{}`: Delta has no type for intervals", field.name);
                return Err(Error::unsupported(message)
                    .with_column(&field.name)
                    .with_hint("Cast the column to a number or to text."));
            }
            if field.data_type.contains(&cannot_be_stored) {
                let message =
                    format!("column `{}` of type {} cannot be stored", field.name, field.data_type);
                return Err(Error::invalid(message).with_column(&field.name).with_hint(
                    "Give a type to the elements of each array and map, and a field to each struct.",
                ));
            }
        }
        let reserved = FEED_COLUMNS.into_iter().find(|name| self.schema.field(name).is_some());
        match reserved.filter(|_| self.is_on(property::CHANGE_DATA_FEED)) {
            Some(name) => Err(Error::invalid(format!(
                "a table with the change data feed cannot have a column `{name}`"
            ))
            .with_column(name)
            .with_hint("Rename the column: the feed adds one of that name.")),
            None => Ok(()),
        }
    }

    fn check_partitioning(&mut self) -> Result<()> {
        let mut seen = HashSet::new();
        for name in &mut self.partition_columns {
            let field = &self.schema.fields[self.schema.require(name)?];
            name.clone_from(&field.name);
            let fault = match field.data_type.to_arrow() {
                _ if !seen.insert(&field.name) => "it is named twice".to_owned(),
                other if other.is_nested() || other.is_null() || field.data_type.is_spatial() => {
                    format!("it has type {}", field.data_type)
                }
                _ => continue,
            };
            let message = format!("cannot partition by column `{name}`: {fault}");
            return Err(Error::invalid(message).with_column(&field.name));
        }
        let mut stored = self.schema.fields.iter().filter(|field| !seen.contains(&field.name));
        match stored.any(|field| field.data_type != DataType::Void) {
            true => Ok(()),
            false => Err(Error::invalid("no column is left to store in the data files")
                .with_hint("At least one must have a type and not be a partition column.")),
        }
    }

    /// The old protocol, raised only as far as the needed features and requested versions require.
    fn protocol(&self) -> Protocol {
        let old = self.old.as_ref().map(|old| old.protocol().clone());
        let mut protocol = old.unwrap_or_else(|| Protocol::lowest(&[]));
        protocol.add_all(&[self.needed_features(), self.features.clone()].concat());
        properties::raise_versions(&mut protocol, self.min_versions);
        protocol
    }

    fn needed_features(&self) -> Vec<Feature> {
        let fields = self.schema.all_fields();
        let marked = |key| fields.iter().any(|field| field.metadata.contains_key(key));
        let typed = |wanted: DataType| self.schema.contains_type(|other| *other == wanted);
        let value = |key| self.properties.get(key).map(|value| value.to_ascii_lowercase());
        let constrained =
            self.properties.keys().any(|k| k.starts_with(property::CONSTRAINT_PREFIX));
        let needs = [
            (Feature::APPEND_ONLY, self.is_on(property::APPEND_ONLY)),
            (Feature::INVARIANTS, marked(keys::INVARIANTS) || fields.iter().any(|f| !f.nullable)),
            (Feature::CHECK_CONSTRAINTS, constrained),
            (Feature::CHANGE_DATA_FEED, self.is_on(property::CHANGE_DATA_FEED)),
            (Feature::GENERATED_COLUMNS, marked(keys::GENERATION_EXPRESSION)),
            (Feature::COLUMN_MAPPING, self.is_mapped()),
            (Feature::IDENTITY_COLUMNS, marked(keys::IDENTITY_START)),
            (Feature::COLUMN_DEFAULTS, marked(keys::DEFAULT)),
            (Feature::DELETION_VECTORS, self.is_on(property::DELETION_VECTORS)),
            (Feature::ROW_TRACKING, self.is_on(property::ROW_TRACKING)),
            (Feature::TIMESTAMP_NTZ, typed(DataType::TimestampNtz)),
            (Feature::TYPE_WIDENING, self.is_on(property::TYPE_WIDENING)),
            (Feature::VARIANT, typed(DataType::Variant)),
            (Feature::VARIANT_SHREDDING, self.is_on(property::VARIANT_SHREDDING)),
            (Feature::V2_CHECKPOINT, value(property::CHECKPOINT_POLICY).is_some_and(|p| p == "v2")),
            (Feature::IN_COMMIT_TIMESTAMP, self.is_on(property::IN_COMMIT_TIMESTAMPS)),
            (Feature::COLLATIONS, marked(keys::COLLATIONS)),
            (Feature::GEOSPATIAL, self.schema.contains_type(DataType::is_spatial)),
            (Feature::MATERIALIZED_PARTITIONS, self.is_on(property::MATERIALIZE_PARTITIONS)),
        ];
        needs.into_iter().filter(|(_, needed)| *needed).map(|(feature, _)| feature).collect()
    }

    /// Names the hidden columns in which rewritten rows keep their ID and commit version.
    fn name_tracking_columns(&mut self, context: &Context) {
        let columns = [
            (property::ROW_ID_COLUMN, "_row-id-col"),
            (property::ROW_VERSION_COLUMN, "_row-commit-version-col"),
        ];
        for (key, prefix) in columns {
            let name = || format!("{prefix}-{}", context.new_id());
            self.properties.entry(key.to_owned()).or_insert_with(name);
        }
    }
}

/// The names of the table's features, less those that its columns and properties leave unused.
pub fn features_in_force(config: &Arc<TableConfiguration>) -> Vec<String> {
    // These are in force by the protocol alone, or can be through files and domains.
    const ALWAYS: [Feature; 7] = [
        Feature::BRANCH,
        Feature::CATALOG_MANAGED,
        Feature::CHECKPOINT_PROTECTION,
        Feature::CLUSTERING,
        Feature::DOMAIN_METADATA,
        Feature::MATERIALIZED_PARTITIONS,
        Feature::VACUUM_PROTOCOL_CHECK,
    ];
    let used = ConfigurationBuilder::of(config).needed_features();
    let mut names = config.protocol().feature_names();
    names.retain(|name| {
        Feature::named(name).is_none_or(|it| used.contains(&it) || ALWAYS.contains(&it))
    });
    names
}

/// Whether Parquet cannot hold `data_type`. Void values are left out of data files, which here
/// would leave an empty group, and Parquet has none.
fn cannot_be_stored(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(inner) => inner.fields.iter().all(|f| f.data_type == DataType::Void),
        DataType::Array { element, .. } => **element == DataType::Void,
        DataType::Map { key, value, .. } => **key == DataType::Void || **value == DataType::Void,
        _ => false,
    }
}
