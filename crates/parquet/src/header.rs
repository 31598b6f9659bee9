//! The header that comes before each page (parquet.thrift, `PageHeader`).

use parquet::basic::{Encoding, PageType};
use prodelta_core::{Error, Result};

use crate::codec::too_large;
use crate::thrift::{NEXT_FIELD, STOP, STRUCT, TRUE, Thrift, write_next_i32};

const TYPE: i64 = 1;
const UNPACKED_BYTES: i64 = 2;
const PACKED_BYTES: i64 = 3;
const CRC: i64 = 4;
const DATA: i64 = 5;
const DICTIONARY: i64 = 7;
const DATA_V2: i64 = 8;
/// The first field of the details of any page.
const VALUES: i64 = 1;

#[derive(Debug, Default)]
pub(super) struct Header {
    /// The header's own length.
    pub(super) length: usize,
    /// The length of the body that follows.
    pub(super) packed_bytes: usize,
    /// Its length once it is decompressed.
    pub(super) unpacked_bytes: usize,
    /// The CRC-32 of the body.
    pub(super) checksum: Option<u32>,
    /// `None` unless the type and the details both describe a page of data.
    pub(super) data: Option<DataHeader>,
    /// The number of entries, if they both describe a dictionary.
    pub(super) entries: Option<i64>,
    /// Where the checksum's field belongs.
    sizes_end: usize,
}

#[derive(Debug, Default)]
pub(super) struct DataHeader {
    /// Nulls included.
    pub(super) values: i64,
    pub(super) encoding: i64,
    pub(super) layout: Layout,
}

/// Where a page of data has its levels.
#[derive(Debug, Clone, Copy)]
pub(super) enum Layout {
    /// They are compressed with the values.
    V1 { definition_encoding: i64 },
    /// They come before the values, and are not compressed.
    V2 { repetition_bytes: i64, definition_bytes: i64, is_compressed: bool },
}

impl Default for Layout {
    fn default() -> Self {
        Self::V1 { definition_encoding: Encoding::RLE as i64 }
    }
}

impl Header {
    /// `None` if `bytes` end early or make no sense.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut header, mut page_type, mut rest) = (Self::default(), -1, Thrift(bytes));
        rest.fields(|rest, id, kind| {
            match id {
                TYPE => page_type = rest.integer()?,
                UNPACKED_BYTES => header.unpacked_bytes = rest.integer()?.max(0) as usize,
                PACKED_BYTES => {
                    header.packed_bytes = u32::try_from(rest.integer()?).ok()? as usize;
                    header.sizes_end = bytes.len() - rest.0.len();
                }
                CRC => header.checksum = Some(rest.integer()? as u32),
                DATA => header.data = Some(DataHeader::parse_v1(rest)?),
                DATA_V2 => header.data = Some(DataHeader::parse_v2(rest)?),
                DICTIONARY => rest.fields(|rest, id, kind| match id {
                    VALUES => rest.integer().map(|count| header.entries = Some(count)),
                    _ => rest.skip(kind),
                })?,
                _ => rest.skip(kind)?,
            }
            Some(())
        })?;
        header.data.take_if(|data| match data.layout {
            Layout::V1 { .. } => page_type != PageType::DATA_PAGE as i64,
            Layout::V2 { .. } => page_type != PageType::DATA_PAGE_V2 as i64,
        });
        header.entries.take_if(|_| page_type != PageType::DICTIONARY_PAGE as i64);
        header.length = bytes.len() - rest.0.len();
        Some(header)
    }

    /// The length of the whole page.
    pub(super) fn page_bytes(&self) -> usize {
        self.length + self.packed_bytes
    }

    /// Fails if the page has a checksum, and `body` does not match it.
    pub(super) fn check(&self, body: &[u8]) -> Result<()> {
        match self.checksum.is_none_or(|checksum| checksum == crc32fast::hash(body)) {
            true => Ok(()),
            false => Err(Error::corrupt("a page does not match its checksum")),
        }
    }
}

impl DataHeader {
    fn parse_v1(rest: &mut Thrift<'_>) -> Option<Self> {
        let mut data = Self::default();
        rest.fields(|rest, id, kind| match id {
            VALUES => rest.integer().map(|number| data.values = number),
            2 => rest.integer().map(|number| data.encoding = number),
            3 => rest.integer().map(|it| data.layout = Layout::V1 { definition_encoding: it }),
            _ => rest.skip(kind),
        })?;
        Some(data)
    }

    fn parse_v2(rest: &mut Thrift<'_>) -> Option<Self> {
        let (mut values, mut encoding, mut is_compressed) = (0, 0, true);
        let (mut repetition_bytes, mut definition_bytes) = (0, 0);
        rest.fields(|rest, id, kind| {
            match id {
                VALUES => values = rest.integer()?,
                4 => encoding = rest.integer()?,
                5 => definition_bytes = rest.integer()?,
                6 => repetition_bytes = rest.integer()?,
                7 => is_compressed = kind == TRUE,
                _ => rest.skip(kind)?,
            }
            Some(())
        })?;
        let layout = Layout::V2 { repetition_bytes, definition_bytes, is_compressed };
        Some(Self { values, encoding, layout })
    }
}

/// What the header of a page that we write says of its content.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NewPage {
    /// `DATA_PAGE` or `DICTIONARY_PAGE`.
    pub(crate) page_type: PageType,
    pub(crate) encoding: Encoding,
    /// Nulls included.
    pub(crate) values: usize,
    pub(crate) unpacked_bytes: usize,
}

impl NewPage {
    /// The header, and then the compressed `body`.
    pub(crate) fn with_body(self, body: &[u8]) -> Result<Vec<u8>> {
        const MAX_HEADER_BYTES: usize = 40;
        let mut out = Vec::with_capacity(MAX_HEADER_BYTES + body.len());
        let narrow = |size: usize| i32::try_from(size).map_err(|_| too_large());
        let checksum = crc32fast::hash(body).cast_signed();
        let sizes = [narrow(self.unpacked_bytes)?, narrow(body.len())?];
        for field in [self.page_type as i32, sizes[0], sizes[1], checksum] {
            write_next_i32(field, &mut out);
        }
        let (id, levels) = match self.page_type {
            PageType::DICTIONARY_PAGE => (DICTIONARY, &[][..]),
            _ => (DATA, &[Encoding::RLE as i32; 2][..]),
        };
        out.push(((id - CRC) as u8 * NEXT_FIELD) | STRUCT);
        for &field in [narrow(self.values)?, self.encoding as i32].iter().chain(levels) {
            write_next_i32(field, &mut out);
        }
        out.extend([STOP, STOP]);
        out.extend_from_slice(body);
        Ok(out)
    }
}

/// Moves the first of `pages` to `out`, and adds the CRC-32 of its body to its header. The `parquet`
/// crate verifies such checksums, but cannot write them.
pub(crate) fn copy_with_checksum(pages: &mut &[u8], out: &mut Vec<u8>) -> Result<()> {
    let unexpected = || Error::internal("an encoded page does not start with the usual header");
    let header = Header::parse(pages).filter(|it| it.checksum.is_none()).ok_or_else(unexpected)?;
    let page = pages.split_off(..header.page_bytes()).ok_or_else(unexpected)?;
    let (sizes, [details @ 0x20..=0xff, rest @ ..]) = page.split_at(header.sizes_end) else {
        return Err(unexpected());
    };
    out.extend_from_slice(sizes);
    write_next_i32(crc32fast::hash(&page[header.length..]).cast_signed(), out);
    out.push(details - NEXT_FIELD);
    out.extend_from_slice(rest);
    Ok(())
}
