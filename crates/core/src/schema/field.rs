//! Making a column, and reading what its metadata says.

use serde_json::{Map, Value};

use super::{ColumnMapping, DataType, Field, LoggedForm, keys};
use crate::{Error, Result};

impl Field {
    /// A nullable field.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: true,
            metadata: Map::new(),
            logged: LoggedForm::default(),
        }
    }

    /// The same field, refusing nulls.
    #[must_use]
    pub fn not_null(self) -> Self {
        Self { nullable: false, ..self }
    }

    /// The same field, with a description for people.
    #[must_use]
    pub fn with_comment(self, text: impl Into<String>) -> Self {
        self.with_metadata(keys::COMMENT, text.into())
    }

    /// Its description for people.
    pub fn comment(&self) -> Option<&str> {
        self.metadata_text(keys::COMMENT)
    }

    /// The same column, computed from the row's other columns by a Spark SQL expression.
    #[must_use]
    pub fn generated_as(self, sql: impl Into<String>) -> Self {
        self.with_metadata(keys::GENERATION_EXPRESSION, sql.into())
    }

    /// The same column, with a Spark SQL expression as its value in rows that leave it out.
    #[must_use]
    pub fn with_default(self, sql: impl Into<String>) -> Self {
        self.with_metadata(keys::DEFAULT, sql.into())
    }

    /// The Spark SQL of the [default](Self::with_default), if it has one.
    pub fn default_sql(&self) -> Option<&str> {
        self.metadata_text(keys::DEFAULT)
    }

    /// The same `bigint` column, numbered by the table from `start` in steps of `step`.
    #[must_use]
    pub fn always_identity(self, start: i64, step: i64) -> Self {
        self.with_metadata(keys::IDENTITY_START, start)
            .with_metadata(keys::IDENTITY_STEP, step)
            .with_metadata(keys::IDENTITY_ALLOW_EXPLICIT, false)
    }

    /// Like [`always_identity`](Self::always_identity), but a write may bring its own values.
    #[must_use]
    pub fn default_identity(self, start: i64, step: i64) -> Self {
        self.always_identity(start, step).with_metadata(keys::IDENTITY_ALLOW_EXPLICIT, true)
    }

    /// The same field, with `value` under `key` in its metadata.
    #[must_use]
    pub fn with_metadata(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.to_owned(), value.into());
        self
    }

    /// The name in data files, partition values and statistics.
    pub fn physical_name(&self, mapping: ColumnMapping) -> &str {
        match mapping {
            ColumnMapping::None => &self.name,
            _ => self.metadata_text(keys::PHYSICAL_NAME).unwrap_or(&self.name),
        }
    }

    /// Its ID under column mapping, which is its field ID in Parquet.
    pub fn column_id(&self) -> Option<i64> {
        self.metadata.get(keys::COLUMN_ID)?.as_i64()
    }

    /// Whether Spark compares text in it, at any depth, by other rules than its bytes.
    pub fn has_collation(&self) -> bool {
        let mut inner = self.data_type.structs().into_iter().flat_map(|it| &it.fields);
        self.metadata.contains_key(keys::COLLATIONS) || inner.any(Self::has_collation)
    }

    /// Fails if its type is [unknown](DataType::Unknown), or has a part that is.
    pub fn check_known_type(&self) -> Result<()> {
        let is_unknown = |part: &DataType| matches!(part, DataType::Unknown(_));
        if !self.data_type.contains(&is_unknown) {
            return Ok(());
        }
        let Self { name, data_type, .. } = self;
        Err(Error::unsupported(format!("column `{name}`: the type `{data_type}` is not supported"))
            .with_column(name)
            .with_hint("The other columns can be read, if you name them."))
    }

    /// The entry `key` of its metadata, if that is text.
    pub fn metadata_text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }
}
