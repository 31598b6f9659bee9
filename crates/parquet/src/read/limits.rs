//! The sizes that a file may declare. The `parquet` crate recurses and allocates by them, and
//! neither a full stack nor a failed allocation can be caught.

use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use prodelta_core::{Error, Result};

use crate::header::Header;
use crate::thrift::{I32, LIST, Thrift};

/// A list or a map takes two, so this holds the deepest schema of a table, also in a checkpoint.
const MAX_LEVELS: usize = 100;
/// We keep a bit for each.
const MAX_GROUP_ROWS: i64 = 1 << 30;
/// The decoder pads each null to this.
const MAX_FIXED_BYTES: i32 = 1 << 16;
const MAX_PAGE_BYTES: i64 = 1 << 30;
/// Up to here a page need not agree with the footer, whose sums some writers get wrong.
const TRUSTED_PAGE_BYTES: i64 = 64 << 20;
const TRUSTED_PAGE_VALUES: i64 = 1 << 20;

/// Fails if the schema in `footer` is too deep to be parsed.
pub(super) fn check_depth(footer: &[u8]) -> Result<()> {
    const SCHEMA: i64 = 2;
    let mut levels = None;
    // The `parquet` crate takes the first schema, and does not look at its field's type.
    Thrift(footer).fields(|rest, id, kind| match id {
        SCHEMA => {
            levels = schema_levels(rest).filter(|_| kind == LIST);
            None
        }
        _ => rest.skip(kind),
    });
    match levels {
        Some(..=MAX_LEVELS) => Ok(()),
        Some(_) => Err(beyond(format!("its columns nest more than {MAX_LEVELS} levels deep"))),
        None => Err(Error::corrupt("its footer has no valid schema")),
    }
}

/// The elements come depth first, each with the number of its children.
fn schema_levels(footer: &mut Thrift<'_>) -> Option<usize> {
    const CHILDREN: i64 = 5;
    let (mut unfinished, mut levels) = (Vec::<i64>::new(), 0);
    for _ in 0..footer.list()?.0 {
        let mut children = 0;
        footer.fields(|rest, id, kind| match id {
            CHILDREN => rest.integer().filter(|_| kind == I32).map(|count| children = count),
            _ => rest.skip(kind),
        })?;
        while unfinished.pop_if(|left| *left == 0).is_some() {}
        unfinished.last_mut().into_iter().for_each(|left| *left -= 1);
        unfinished.extend(Some(children).filter(|count| *count != 0));
        levels = levels.max(unfinished.len());
    }
    Some(levels)
}

/// The `parquet` crate panics on some impossible footers, and we allocate by their counts.
pub(super) fn check_footer(metadata: &ParquetMetaData, size: u64) -> Result<()> {
    for column in metadata.file_metadata().schema_descr().columns() {
        let (name, width) = (column.name(), column.type_length());
        if column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY && width > MAX_FIXED_BYTES {
            return Err(beyond(format!("column `{name}` has a fixed width of more than 64 KiB")));
        }
    }
    for group in metadata.row_groups() {
        let sound = group.num_rows() >= 0
            && group.columns().iter().all(|column| {
                let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
                is_within(start, size)
                    && is_within(column.compressed_size(), size)
                    && has_values_for(column, group.num_rows())
            });
        if !sound {
            return Err(Error::corrupt("its footer has an impossible size"));
        }
        if group.num_rows() > MAX_GROUP_ROWS {
            return Err(beyond(format!("a row group has more than {MAX_GROUP_ROWS} rows")));
        }
    }
    Ok(())
}

/// A row has one value, or in a list at least one. Nulls and empty lists count.
fn has_values_for(column: &ColumnChunkMetaData, rows: i64) -> bool {
    match column.column_descr().max_rep_level() > 0 && rows > 0 {
        true => column.num_values() >= rows,
        false => column.num_values() == rows,
    }
}

/// Pages must follow each other, in rows and in bytes, for a selection to find them.
pub(super) fn check_page_index(metadata: &ParquetMetaData, size: u64) -> Result<()> {
    for (number, group) in metadata.row_groups().iter().enumerate() {
        let index = metadata.page_index_for_row_group(number);
        for pages in (0..group.num_columns()).filter_map(|leaf| index.page_locations(leaf)) {
            let sound = pages.first().is_none_or(|page| page.first_row_index == 0)
                && pages.is_sorted_by_key(|page| page.first_row_index)
                && pages.is_sorted_by_key(|page| page.offset)
                && pages.iter().all(|page| {
                    page.first_row_index <= group.num_rows()
                        && is_within(page.offset, size)
                        && is_within(page.compressed_page_size.into(), size)
                });
            if !sound {
                return Err(Error::corrupt("its page index has an impossible position"));
            }
        }
    }
    Ok(())
}

/// What the pages of some columns of a row group may declare.
#[derive(Debug)]
pub(super) struct PageLimits {
    /// Where the footer and the page index say that a page starts, sorted.
    starts: Vec<u64>,
    bytes: i64,
    values: i64,
}

impl PageLimits {
    pub(super) fn new(metadata: &ParquetMetaData, row_group: usize, leaves: &[usize]) -> Self {
        let group = metadata.row_group(row_group);
        let index = metadata.page_index_for_row_group(row_group);
        let chunks = || leaves.iter().map(|&leaf| group.column(leaf));
        let indexed = leaves.iter().filter_map(|&leaf| index.page_locations(leaf)).flatten();
        let mut starts: Vec<_> = indexed.map(|page| page.offset.cast_unsigned()).collect();
        starts.extend(chunks().map(|chunk| chunk.byte_range().0));
        starts.sort_unstable();
        Self {
            starts,
            bytes: chunks().map(|c| c.uncompressed_size()).fold(TRUSTED_PAGE_BYTES, i64::max),
            values: chunks().map(|c| c.num_values()).fold(TRUSTED_PAGE_VALUES, i64::max),
        }
    }

    pub(super) fn is_start(&self, offset: u64) -> bool {
        self.starts.binary_search(&offset).is_ok()
    }

    /// `header` is the start of a page. What is cut off or malformed is left to the decoder.
    pub(super) fn check(&self, header: &[u8]) -> Result<()> {
        const UNPACKED_BYTES: i64 = 2;
        const DATA: i64 = 5;
        const DICTIONARY: i64 = 7;
        const DATA_V2: i64 = 8;
        const COUNT: i64 = 1;
        let (mut bytes, mut values, mut entries) = (0, 0, 0);
        let note = |rest: &mut Thrift<'_>, most: &mut i64| {
            rest.integer().map(|declared| *most = i64::from(declared as i32).max(*most))
        };
        Thrift(header).fields(|rest, id, kind| match id {
            UNPACKED_BYTES => note(rest, &mut bytes),
            DATA | DICTIONARY | DATA_V2 => rest.fields(|rest, inner, kind| match inner {
                COUNT if id == DICTIONARY => note(rest, &mut entries),
                COUNT => note(rest, &mut values),
                _ => rest.skip(kind),
            }),
            _ => rest.skip(kind),
        });
        self.check_sizes(bytes, values, entries)
    }

    /// Like [`Self::check`], for a header that has been parsed.
    pub(super) fn check_parsed(&self, header: &Header) -> Result<()> {
        let values = header.data.as_ref().map_or(0, |data| data.values);
        self.check_sizes(header.unpacked_bytes as i64, values, header.entries.unwrap_or(0))
    }

    fn check_sizes(&self, bytes: i64, values: i64, entries: i64) -> Result<()> {
        if bytes > self.bytes || values > self.values || entries > bytes.max(1) {
            return Err(Error::corrupt("a page declares more than its column has"));
        }
        if bytes > MAX_PAGE_BYTES {
            return Err(beyond("a page unpacks to more than 1 GiB".to_owned()));
        }
        Ok(())
    }
}

fn is_within(bytes: i64, size: u64) -> bool {
    u64::try_from(bytes).is_ok_and(|bytes| bytes <= size)
}

fn beyond(what: String) -> Error {
    Error::unsupported(format!("the Parquet file is beyond a limit: {what}"))
        .with_hint("Unless the file is damaged, have another engine rewrite it within the limit.")
}
