//! What every Parquet file of ours has, be it data, a checkpoint or output: checksums, float bounds
//! that every reader can use, and a mark of its calendar (`spec/parquet.md`).

mod batches;
mod bloom;
mod chunk;
mod columns;
mod copy;
mod float_bounds;
mod framing;
mod leaf;
mod standalone;
mod transcode;

use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use prodelta_core::{Error, Result};

pub use self::batches::BatchEncoder;
pub use self::chunk::Chunk;
use self::chunk::close_column;
pub use self::columns::{ColumnJob, FileFormat};
pub use self::copy::CopiedRowGroup;
pub(crate) use self::float_bounds::{highest_zero, lowest_zero};
use self::framing::{Filler, Framing};
pub use self::standalone::ParquetWriter;
use crate::bloom::{checksum_entry, checksums};
use crate::seal;

/// Spark tells a file's calendar by the version of Spark that wrote it. Since this one, all dates
/// and times are proleptic Gregorian, as ours are. Without the key, its settings decide: it may
/// shift old dates, or refuse them.
const CALENDAR_MARK: (&str, &str) = ("org.apache.spark.version", "3.1.0");

/// Puts encoded row groups into a file, whose bytes the caller gets as they come.
#[derive(Debug)]
pub struct FileEncoder {
    writer: SerializedFileWriter<Framing>,
    /// Of the bloom filters so far. Each follows its row group, so that none is held in memory.
    bloom_checksums: String,
}

impl FileEncoder {
    fn new(schema: &SchemaDescriptor, properties: WriterPropertiesBuilder) -> Result<Self> {
        let calendar = KeyValue::new(CALENDAR_MARK.0.to_owned(), CALENDAR_MARK.1.to_owned());
        let properties = properties
            .set_created_by(prodelta_core::ENGINE.into())
            .set_key_value_metadata(Some(vec![calendar]));
        let root = schema.root_schema_ptr();
        let writer =
            SerializedFileWriter::new(Framing::default(), root, Arc::new(properties.build()))?;
        Ok(Self { writer, bloom_checksums: String::new() })
    }

    /// Adds the chunks of one row group, and gives the file's next bytes.
    pub fn append(&mut self, row_group: Vec<Chunk>) -> Result<Vec<Bytes>> {
        let mut bytes = vec![self.take_framing()?];
        self.writer.inner_mut().skip(row_group.iter().map(|chunk| chunk.close.bytes_written).sum());
        let mut writer = self.writer.next_row_group()?;
        for Chunk { pages, close } in row_group {
            if let Some(filter) = &close.bloom_filter {
                let mut bitset = Vec::new();
                filter.write_bitset(&mut bitset)?;
                self.bloom_checksums += &checksums(&bitset);
            }
            writer.append_column(&Filler, close)?;
            bytes.extend(pages);
        }
        writer.close()?;
        bytes.push(self.take_framing()?);
        Ok(bytes)
    }

    fn take_framing(&mut self) -> Result<Bytes> {
        self.writer.flush()?;
        Ok(self.writer.inner_mut().take().into())
    }

    /// The size of the file so far.
    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// The footer, and the rest of the file's bytes.
    pub fn finish(&mut self) -> Result<(ParquetMetaData, Vec<u8>)> {
        let columns = self.writer.schema_descr().num_columns();
        if !self.bloom_checksums.is_empty() {
            self.writer.append_key_value_metadata(checksum_entry(&self.bloom_checksums));
        }
        let chunks = self.writer.flushed_row_groups().len() * columns;
        self.writer.append_key_value_metadata(seal::blank(chunks));
        let footer = self.writer.finish()?;
        let mut rest = self.writer.inner_mut().take();
        let offset = self.size() - rest.len() as u64;
        mark_orders_as_type_defined(&mut rest, columns)?;
        seal::fill(&mut rest, offset, &footer)?;
        Ok((footer, rest))
    }
}

/// The `parquet` crate marks float columns `IEEE_754_TOTAL_ORDER`, which makes Polars 1.33 refuse
/// the file and older readers ignore its bounds. `float_bounds` makes them hold in either order.
///
/// The footer ends with three bytes of Thrift for each column's order, a stop byte, the footer's
/// length and `PAR1`.
fn mark_orders_as_type_defined(file_end: &mut [u8], columns: usize) -> Result<()> {
    const TYPE_DEFINED: u8 = 0x1c;
    const TOTAL_ORDER: u8 = 0x2c;
    const AFTER_ORDERS: usize = 9;
    let unexpected = || Error::internal("the Parquet footer does not end with the column orders");
    let start = file_end.len().checked_sub(AFTER_ORDERS + 3 * columns).ok_or_else(unexpected)?;
    for order in file_end[start..].as_chunks_mut::<3>().0.iter_mut().take(columns) {
        let [kind @ (TYPE_DEFINED | TOTAL_ORDER), 0, 0] = order else { return Err(unexpected()) };
        *kind = TYPE_DEFINED;
    }
    Ok(())
}
