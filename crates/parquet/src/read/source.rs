//! The bytes of a Parquet file, as a blocking decoder sees them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};
use prodelta_core::Reservation;
use prodelta_core::panics::in_callback;

use super::buffer_pool::BufferPool;
use super::limits::PageLimits;
use crate::header::Header;

/// Enough for most page headers, which are all that is read as a stream.
const HEADER_BUFFER_BYTES: usize = 512;

/// Most headers fit the first. Those with statistics can be long.
const HEADER_BYTES: [usize; 3] = [128, 16 << 10, 16 << 20];

/// A local file, read page by page, or the parts of a remote one that were downloaded.
#[derive(Debug, Clone)]
pub(super) struct FileBytes {
    size: u64,
    content: Content,
    /// Set once all that is read is pages.
    limits: Option<Arc<PageLimits>>,
    /// Likewise.
    buffers: Option<BufferPool>,
    /// Accounts for what was downloaded, until the last clone is dropped.
    _memory: Option<Arc<Reservation>>,
}

#[derive(Debug, Clone)]
enum Content {
    Local(Arc<File>),
    /// Parts with their offsets, in order.
    Downloaded(Arc<[(u64, Bytes)]>),
}

impl FileBytes {
    pub(super) fn local(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self::new(size, Content::Local(Arc::new(file))))
    }

    fn new(size: u64, content: Content) -> Self {
        Self { size, content, limits: None, buffers: None, _memory: None }
    }

    /// Like [`Self::local`], but a file of at most `whole_bytes` is read at once. That one system
    /// call takes the place of several for each column.
    pub(super) fn local_or_whole(file: File, whole_bytes: u64) -> Result<Self> {
        let local = Self::local(file)?;
        match local.size <= whole_bytes {
            true => {
                Ok(Self::downloaded(local.size, vec![(0, local.read(0, local.size as usize)?)]))
            }
            false => Ok(local),
        }
    }

    pub(super) fn downloaded(size: u64, mut parts: Vec<(u64, Bytes)>) -> Self {
        parts.sort_by_key(|(offset, bytes)| (*offset, bytes.len()));
        Self::new(size, Content::Downloaded(parts.into()))
    }

    pub(super) fn holding(self, memory: Reservation) -> Self {
        Self { _memory: Some(Arc::new(memory)), ..self }
    }

    /// Makes this source and its clones check each page's header, and reuse their buffers.
    pub(super) fn decode_pages(&mut self, limits: PageLimits) {
        self.limits = Some(Arc::new(limits));
        self.buffers = Some(BufferPool::default());
    }

    /// Fails if a page declares more than the footer allows.
    pub(super) fn check_page(&self, header: &Header) -> prodelta_core::Result<()> {
        self.limits.as_ref().map_or(Ok(()), |limits| limits.check_parsed(header))
    }

    pub(super) fn buffers(&self) -> BufferPool {
        self.buffers.clone().unwrap_or_default()
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.content, Content::Local(..))
    }

    /// Whether `range` can be read without a request.
    pub(super) fn has(&self, range: &std::ops::Range<u64>) -> bool {
        match &self.content {
            Content::Local(..) => true,
            Content::Downloaded(parts) => tail_from(parts, range.start)
                .is_ok_and(|b| range.start + b.len() as u64 >= range.end),
        }
    }

    /// Up to `length` of the bytes at `offset`, as far as they can be read without a request.
    fn peek(&self, offset: u64, length: usize) -> Result<Bytes> {
        match &self.content {
            Content::Local(file) => {
                let mut bytes =
                    vec![0; self.size.saturating_sub(offset).min(length as u64) as usize];
                Cursor { file: file.clone(), offset }.read_exact(&mut bytes)?;
                Ok(bytes.into())
            }
            Content::Downloaded(parts) => {
                tail_from(parts, offset).map(|tail| tail.slice(..length.min(tail.len())))
            }
        }
    }

    /// The page header at `offset`, or `None` if the bytes there are none.
    pub(super) fn header_at(&self, offset: u64) -> Result<Option<Header>> {
        for length in HEADER_BYTES {
            let bytes = self.peek(offset, length)?;
            let header = Header::parse(&bytes);
            if header.is_some() || bytes.len() < length {
                return Ok(header);
            }
        }
        Ok(None)
    }

    pub(super) fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        if offset.saturating_add(length as u64) > self.size {
            return Err(outside(offset));
        }
        match &self.content {
            Content::Local(file) => {
                let read = |out: &mut [u8]| Cursor { file: file.clone(), offset }.read_exact(out);
                Ok(self.buffers().filled(length, read)?)
            }
            Content::Downloaded(parts) => match tail_from(parts, offset)? {
                tail if tail.len() >= length => Ok(tail.slice(..length)),
                _ => Err(outside(offset)),
            },
        }
    }
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for FileBytes {
    type T = PageHeader;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        let bytes: Box<dyn BufRead> = match &self.content {
            Content::Local(file) => {
                let cursor = Cursor { file: file.clone(), offset };
                Box::new(BufReader::with_capacity(HEADER_BUFFER_BYTES, cursor))
            }
            Content::Downloaded(parts) => {
                Box::new(in_callback(|| tail_from(parts, offset))?.reader())
            }
        };
        Ok(PageHeader { bytes, unchecked: self.limits.clone() })
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        in_callback(|| {
            let bytes = self.read(offset, length)?;
            // With a page index, a page is read together with its header.
            if let Some(limits) = self.limits.as_ref().filter(|limits| limits.is_start(offset)) {
                limits.check(&bytes).map_err(|error| ParquetError::External(error.into()))?;
            }
            Ok(bytes)
        })
    }
}

/// Checks a header when it is first read. The decoder also asks for some that it never reads.
pub(super) struct PageHeader {
    bytes: Box<dyn BufRead>,
    unchecked: Option<Arc<PageLimits>>,
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(limits) = self.unchecked.take() {
            let header = self.bytes.fill_buf()?;
            in_callback(|| limits.check(header)).map_err(io::Error::other)?;
        }
        self.bytes.read(buffer)
    }
}

/// The bytes from `offset` to the end of the part that holds it.
fn tail_from(parts: &[(u64, Bytes)], offset: u64) -> Result<Bytes> {
    let (start, bytes) = parts[..parts.partition_point(|(start, _)| *start <= offset)]
        .last()
        .filter(|(start, bytes)| offset - start <= bytes.len() as u64)
        .ok_or_else(|| outside(offset))?;
    Ok(bytes.slice((offset - start) as usize..))
}

fn outside(offset: u64) -> ParquetError {
    ParquetError::EOF(format!("the data at offset {offset} lies outside its bounds"))
}

/// Reads with positions of its own, so that threads can share one file.
struct Cursor {
    file: Arc<File>,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.offset)?;
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
