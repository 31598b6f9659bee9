//! The table properties that say how Parquet files are compressed, sorted and indexed.

use std::num::NonZero;

use prodelta_core::{DataType, Error, Result, Schema};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_parquet::{Compression, GzipLevel, ZstdLevel, is_ordered};

use super::statistics::split_columns;
use crate::column_paths::column_path;

/// Our reader refuses a larger row group.
pub(crate) const MAX_ROW_GROUP_ROWS: i32 = 1 << 30;
pub(crate) const COMPRESSIONS: &str =
    "snappy, zstd, zstd(1) to zstd(22), gzip, gzip(1) to gzip(9), lz4_raw or uncompressed";

/// Our own property goes before Delta's, which other engines read too and which has no level.
pub(super) fn compression(config: &TableConfiguration) -> Result<Compression> {
    if let Some(ours) = config.parsed(property::COMPRESSION, COMPRESSIONS, parse_compression)? {
        return Ok(ours);
    }
    let codec = config.parsed(property::CODEC, "a codec that prodelta writes", parse_codec)?;
    Ok(codec.unwrap_or(Compression::SNAPPY))
}

pub(crate) fn parse_codec(text: &str) -> Option<Compression> {
    Some(match text.trim().to_ascii_lowercase().as_str() {
        "none" | "uncompressed" => Compression::UNCOMPRESSED,
        "snappy" => Compression::SNAPPY,
        "gzip" => Compression::GZIP(Default::default()),
        "lz4" => Compression::LZ4,
        "lz4_raw" => Compression::LZ4_RAW,
        "zstd" => Compression::ZSTD(Default::default()),
        _ => return None,
    })
}

/// A codec, perhaps with a level as in `zstd(9)`.
pub(crate) fn parse_compression(text: &str) -> Option<Compression> {
    let Some((codec, level)) = text.split_once('(') else { return parse_codec(text) };
    let level = level.trim_end().strip_suffix(')')?.trim().parse::<NonZero<u8>>().ok()?.get();
    match parse_codec(codec)? {
        Compression::GZIP(_) => GzipLevel::try_new(level.into()).ok().map(Compression::GZIP),
        Compression::ZSTD(_) => ZstdLevel::try_new(level.into()).ok().map(Compression::ZSTD),
        _ => None,
    }
}

pub(super) fn row_group_rows(config: &TableConfiguration) -> Result<Option<usize>> {
    let most = MAX_ROW_GROUP_ROWS as usize;
    let parse = |text: &str| text.trim().parse().ok().filter(|rows| (1..=most).contains(rows));
    config.parsed(property::ROW_GROUP_ROWS, "a number of rows", parse)
}

/// A property that lists columns or struct fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ColumnList {
    BloomFilters,
    Sort,
}

/// An entry of a [`ColumnList`], found in the schema.
#[derive(Debug, Clone)]
pub(super) struct ListedColumn {
    /// The position of the top-level column.
    pub(super) column: usize,
    /// The names of the struct fields to follow from there.
    pub(super) fields: Vec<String>,
    /// The whole path, as files name it.
    pub(super) physical: Vec<String>,
    pub(super) data_type: DataType,
    pub(super) descending: bool,
}

impl ColumnList {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::BloomFilters => property::BLOOM_FILTER_COLUMNS,
            Self::Sort => property::SORT_COLUMNS,
        }
    }

    /// The path that `entry` names, and the `ASC` or `DESC` that follows it in a sort.
    pub(crate) fn parse_entry<'a>(
        self,
        entry: &'a str,
        schema: &Schema,
    ) -> Result<(Vec<String>, Option<&'a str>)> {
        let split = entry.rsplit_once(char::is_whitespace).filter(|(_, word)| {
            let is_direction = ["asc", "desc"].iter().any(|it| it.eq_ignore_ascii_case(word));
            self == Self::Sort && is_direction && schema.field(entry).is_none()
        });
        let (name, direction) = split.map_or((entry, None), |(name, word)| (name, Some(word)));
        Ok((column_path(schema, name.trim_end())?, direction))
    }

    /// Fails if an entry cannot be honoured, or is there twice.
    pub(crate) fn check(self, config: &TableConfiguration) -> Result<()> {
        let mut earlier = Vec::new();
        for entry in self.entries(config) {
            let path = self.resolve(entry, config)?.physical;
            if earlier.contains(&path) {
                return Err(refusal(entry, "is named twice"));
            }
            earlier.push(path);
        }
        Ok(())
    }

    /// The entries that files have. Other engines rename and drop columns without knowing the
    /// property, and that must not stop our writes.
    pub(super) fn columns(self, config: &TableConfiguration) -> Vec<ListedColumn> {
        let found = self.entries(config).filter_map(|entry| self.resolve(entry, config).ok());
        found.filter(|listed| !config.partition_columns().contains(&listed.column)).collect()
    }

    fn entries(self, config: &TableConfiguration) -> impl Iterator<Item = &str> {
        split_columns(config.property(self.key()).unwrap_or_default())
    }

    fn resolve(self, entry: &str, config: &TableConfiguration) -> Result<ListedColumn> {
        let (path, direction) = self.parse_entry(entry, config.schema())?;
        let along = config.schema().resolve(&path)?;
        let (Some(top), Some(leaf)) = (along.first(), along.last()) else {
            return Err(refusal(entry, "has no name"));
        };
        let (column, data_type) = (config.schema().require(&top.name)?, leaf.data_type.clone());
        let is_scalar =
            is_ordered(&data_type) || matches!(data_type, DataType::Boolean | DataType::Binary);
        let fault = match self {
            Self::Sort if !is_scalar => format!("has type {data_type}, by which no file is sorted"),
            Self::BloomFilters if !is_scalar || data_type == DataType::Boolean => {
                format!("has type {data_type}, which takes no bloom filter")
            }
            Self::BloomFilters if config.partition_columns().contains(&column) => {
                "is a partition column".to_owned()
            }
            _ => {
                return Ok(ListedColumn {
                    column,
                    fields: along[1..].iter().map(|field| field.name.clone()).collect(),
                    physical: config.physical_path(&path)?,
                    data_type,
                    descending: direction.is_some_and(|word| word.eq_ignore_ascii_case("desc")),
                });
            }
        };
        Err(refusal(&path.join("."), &fault))
    }
}

fn refusal(name: &str, fault: &str) -> Error {
    Error::invalid(format!("column `{name}` {fault}")).with_column(name)
}
