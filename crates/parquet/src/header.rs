//! The header that comes before each page (parquet.thrift, `PageHeader`).

use parquet::basic::PageType;
use prodelta_core::{Error, Result};

use crate::thrift::{I32, Thrift};

const TYPE: i64 = 1;
const UNPACKED_BYTES: i64 = 2;
const PACKED_BYTES: i64 = 3;
const CRC: i64 = 4;
const DATA: i64 = 5;
const DICTIONARY: i64 = 7;
const DATA_V2: i64 = 8;

#[derive(Debug, Default)]
pub(super) struct Header {
    /// The header's own length.
    pub(super) length: usize,
    /// The length of the body that follows.
    pub(super) packed_bytes: usize,
    /// Its length once it is decompressed.
    pub(super) unpacked_bytes: usize,
    pub(super) has_checksum: bool,
    /// `None` unless the type and the details both describe a page of data.
    pub(super) data: Option<DataHeader>,
    /// Where the checksum's field belongs.
    sizes_end: usize,
}

#[derive(Debug, Default)]
pub(super) struct DataHeader {
    /// Nulls included.
    pub(super) values: i64,
    pub(super) encoding: i64,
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
                CRC => header.has_checksum = rest.integer().map(|_| true)?,
                DATA | DATA_V2 => header.data = Some(DataHeader::parse(rest, id)?),
                DICTIONARY => rest.fields(|rest, _, kind| rest.skip(kind))?,
                _ => rest.skip(kind)?,
            }
            Some(())
        })?;
        let data_types = [PageType::DATA_PAGE, PageType::DATA_PAGE_V2].map(|it| it as i64);
        header.data = header.data.filter(|_| data_types.contains(&page_type));
        header.length = bytes.len() - rest.0.len();
        Some(header)
    }
}

impl DataHeader {
    fn parse(rest: &mut Thrift<'_>, version: i64) -> Option<Self> {
        const VALUES: i64 = 1;
        let encoding = if version == DATA { 2 } else { 4 };
        let mut data = Self::default();
        rest.fields(|rest, id, kind| match id {
            VALUES => rest.integer().map(|number| data.values = number),
            _ if id == encoding => rest.integer().map(|number| data.encoding = number),
            _ => rest.skip(kind),
        })?;
        Some(data)
    }
}

/// Moves the first of `pages` to `out`, and adds the CRC-32 of its body to its header. The `parquet`
/// crate verifies such checksums, but cannot write them.
pub(crate) fn copy_with_checksum(pages: &mut &[u8], out: &mut Vec<u8>) -> Result<()> {
    /// A field's first byte holds the step from the previous field's ID, above its type.
    const ONE_STEP: u8 = 1 << 4;
    let unexpected = || Error::internal("an encoded page does not start with the usual header");
    let header = Header::parse(pages).filter(|it| !it.has_checksum).ok_or_else(unexpected)?;
    let page = pages.split_off(..header.length + header.packed_bytes).ok_or_else(unexpected)?;
    let (sizes, [details @ 0x20..=0xff, rest @ ..]) = page.split_at(header.sizes_end) else {
        return Err(unexpected());
    };
    let crc = crc32fast::hash(&page[header.length..]).cast_signed();
    let mut zigzag = (crc << 1 ^ crc >> 31).cast_unsigned();
    out.extend_from_slice(sizes);
    out.push(ONE_STEP | I32);
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.extend([zigzag as u8, details - ONE_STEP]);
    out.extend_from_slice(rest);
    Ok(())
}
