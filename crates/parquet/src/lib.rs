//! All that prodelta knows of Parquet: decoding, encoding, checksums, limits, statistics and
//! calendars. Data files and checkpoints both go through it.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod annotations;
mod bloom;
mod bounds;
mod calendar;
mod codec;
mod header;
mod read;
mod seal;
mod snappy;
mod stored_types;
mod thrift;
mod write;

pub use parquet::basic::{Compression, GzipLevel, ZstdLevel};
pub use parquet::file::metadata::ParquetMetaData;

pub use self::bounds::{bounds_as_json, is_ordered};
pub use self::calendar::{Calendar, uses_hybrid_calendar};
pub use self::read::{
    BloomProbe, BloomSearch, LeafStatistics, ParquetFile, ParquetReader, RowGroupReader,
    StatisticsReader, Strings,
};
pub use self::stored_types::{ForeignType, convert_primitive, field_id, unshredded, with_field_id};
pub use self::write::{
    BatchEncoder, Chunk, ColumnJob, CopiedRowGroup, FileEncoder, FileFormat, ParquetWriter,
};
