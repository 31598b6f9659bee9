//! Footers that were read before.

use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use prodelta_core::Result;
use prodelta_core::cache::Slot;
use prodelta_core::storage::Location;
use prodelta_core::tasks::compute;

use super::source::FileBytes;
use super::{ParquetFile, Strings, unreadable};

struct Footer {
    size: u64,
    metadata: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Like [`open`](Self::open), keeping the footer in `slot`.
    pub async fn open_in(
        slot: Option<Slot>,
        location: Location,
        size: u64,
        strings: Strings,
    ) -> Result<Self> {
        let Some(slot) = slot else { return Self::open(location, size, strings).await };
        if let Some(footer) = slot.get::<Footer>() {
            let source = match location.local_path() {
                Some(path) => compute(|| Ok(FileBytes::local(std::fs::File::open(path)?)?)).await,
                None => Ok(FileBytes::downloaded(footer.size, Vec::new())),
            };
            let source = source.map_err(unreadable(&location))?;
            return Ok(Self { location, source, metadata: footer.metadata.clone() });
        }
        let file = Self::open(location, size, strings).await?;
        let bytes = file.metadata().memory_size() + file.schema().fields().size();
        slot.put(Footer { size: file.size(), metadata: file.metadata.clone() }, bytes);
        Ok(file)
    }
}
