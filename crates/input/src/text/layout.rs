//! Finding a CSV's delimiter and header, from its first rows.

use prodelta::connector::NameIndex;
use prodelta::{Error, Result, Schema};

use super::csv::Record;
use super::number::{DecimalMark, Number};
use super::reader::TextReader;
use super::time::{DateOrder, Moment};
use super::{TextOptions, bad_line, quote};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

pub(super) struct CsvLayout {
    pub(super) delimiter: u8,
    /// Whether another delimiter would also give regular rows, and may be the right one.
    pub(super) is_delimiter_guessed: bool,
    /// The column names, in the table's spelling for those that the table has.
    pub(super) names: Vec<String>,
    /// The line in which the header starts, if a title or the like above it is passed over.
    pub(super) header_below_title: Option<u64>,
    pub(super) first_data_line: u64,
    /// Whether every field is quoted. Such a file can write a null only as `""`.
    pub(super) quotes_everything: bool,
    /// Whether the header has a blank beside every delimiter, as in `id, name`. Blanks around a
    /// field are then not part of its text.
    pub(super) pads_delimiters: bool,
}

/// The first rows, as split by one delimiter.
struct Sample {
    delimiter: u8,
    rows: Vec<Record>,
    /// The line after the last of the rows, or past any line if the file ends with them.
    end_line: u64,
    /// The error that ended the sample early, if one did.
    failure: Option<Error>,
    /// The position of the header in `rows`.
    header: Option<usize>,
}

impl CsvLayout {
    /// Detects the layout. `open` gives the file from its start. `usual` is the delimiter of the
    /// file's format, which is taken if nothing speaks for another.
    pub(super) fn detect(
        open: impl Fn() -> Result<TextReader>,
        usual: u8,
        table: &Schema,
        options: &TextOptions,
        sets_aside: bool,
    ) -> Result<Self> {
        let table = &Known::new(table);
        let declared = declared_delimiter(open()?.peek_line()?);
        let start = || {
            let mut reader = open()?;
            skip_lines(&mut reader, options.skip_lines.unwrap_or(declared.is_some().into()))?;
            Ok::<_, Error>(reader)
        };
        let take = |delimiter| Ok::<_, Error>(Sample::take(start()?, delimiter, table, options));
        let layout = |delimiter| {
            let mut layout = take(delimiter)?.into_layout(table, options, sets_aside)?;
            layout.quotes_everything =
                layout.quotes_everything && layout.stays_quoted(start()?, sets_aside);
            Ok::<_, Error>(layout)
        };
        if let Some(delimiter) = options.delimiter.or(declared) {
            return layout(delimiter);
        }
        let mut samples = DELIMITERS.into_iter().map(take).collect::<Result<Vec<_>>>()?;
        let best = samples.iter().filter_map(|sample| sample.fit(table)).max();
        samples.retain(|sample| sample.fit(table).is_some_and(|fit| Some(fit) == best));
        let (delimiter, is_delimiter_guessed) = match samples.as_slice() {
            [] => (usual, false),
            [only] => (only.delimiter, false),
            tied => break_tie(tied, usual),
        };
        Ok(Self { is_delimiter_guessed, ..layout(delimiter)? })
    }

    /// Whether every field of every row is quoted. An export that leaves only nulls bare may have
    /// its first one anywhere. A fault ends the search, and is reported when the rows are read.
    fn stays_quoted(&self, mut reader: TextReader, sets_aside: bool) -> bool {
        let (mut row, width) = (Record::default(), self.names.len());
        while let Ok(true) = row.read(&mut reader, self.delimiter) {
            let is_rejected = sets_aside && !(row.extent()..=row.len()).contains(&width);
            let counts = row.line >= self.first_data_line && !row.is_blank() && !is_rejected;
            if counts && row.fields().any(|field| !field.is_quoted) {
                return false;
            }
        }
        true
    }
}

pub(super) fn skip_lines(reader: &mut TextReader, lines: u64) -> Result<()> {
    for _ in 0..lines {
        match reader.peek_line()?.len() {
            0 => break,
            length => reader.consume(length),
        }
    }
    Ok(())
}

/// Excel reads and some exports write a first line such as `sep=;`.
fn declared_delimiter(line: &str) -> Option<u8> {
    match line.trim_end_matches(['\r', '\n']).trim_matches('"').as_bytes() {
        [b's', b'e', b'p', b'=', delimiter] => Some(*delimiter),
        _ => None,
    }
}

/// Chooses among delimiters that give equally regular rows: the one that leaves the fewest fields
/// looking unsplit, and of equals the first in [`DELIMITERS`]. Also says whether that is a guess,
/// which it is unless the evidence favours the `usual` delimiter.
fn break_tie(tied: &[Sample], usual: u8) -> (u8, bool) {
    // Values seldom have tabs, so the tabs of a TSV are always delimiters.
    if usual == b'\t' && tied.iter().any(|sample| sample.delimiter == usual) {
        return (usual, false);
    }
    let fewest = tied.iter().map(Sample::unsplit_fields).min();
    let best = tied.iter().filter(|sample| Some(sample.unsplit_fields()) == fewest);
    let best = Vec::from_iter(best.map(|sample| sample.delimiter));
    (best[0], best != [usual])
}

impl Sample {
    fn take(
        mut reader: TextReader,
        delimiter: u8,
        table: &Known<'_>,
        options: &TextOptions,
    ) -> Self {
        let (mut rows, mut bytes, mut failure) = (Vec::new(), 0, None);
        let mut is_whole = false;
        while rows.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
            let mut row = Record::default();
            match row.read(&mut reader, delimiter) {
                Ok(true) => bytes += row.texts().map(str::len).sum::<usize>(),
                Ok(false) => {
                    is_whole = true;
                    break;
                }
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
            rows.push(row);
        }
        let first = rows.iter().position(|row| row.extent() > 0);
        let header = match options.skip_lines.is_some() || options.no_header {
            true => first,
            false => rows
                .iter()
                .position(|row| names_only_columns_of(table, row))
                .or_else(|| find_header(&rows))
                .or(first),
        };
        // If the last row has no line end, the reader's line is still that row's.
        let end_line = if is_whole { u64::MAX } else { reader.line() };
        Self { delimiter, rows, end_line, failure, header }
    }

    /// How well the delimiter fits: whether the header has only the table's columns, and then how
    /// many rows have the header's width. `None` if the header has only one field.
    fn fit(&self, table: &Known<'_>) -> Option<(bool, isize)> {
        let rows = &self.rows[self.header?..];
        let width = Some(rows[0].extent()).filter(|width| *width > 1)?;
        let filled = rows.iter().filter(|row| row.extent() > 0);
        let regularity =
            filled.map(|row| if (row.extent()..=row.len()).contains(&width) { 1 } else { -1 });
        Some((names_only_columns_of(table, &rows[0]), regularity.sum()))
    }

    /// The number of fields that have another delimiter in them: in the rows below the header,
    /// which weigh more, and in the header. A delimiter does not count within quotes, in a number
    /// or a date, or as the one comma of a name such as `Lee, Ann`.
    fn unsplit_fields(&self) -> (usize, usize) {
        let has_delimiter = |text: &str| text.bytes().any(|byte| DELIMITERS.contains(&byte));
        let is_unsplit =
            |text: &&str| has_delimiter(&text.replacen(", ", " ", 1)) && !is_value(text);
        let mut counts = self.rows[self.header.unwrap_or(0)..].iter().map(|row| {
            let unquoted = row.fields().filter(|field| !field.is_quoted);
            unquoted.map(|field| field.trimmed()).filter(is_unsplit).count()
        });
        let in_header = counts.next().unwrap_or(0);
        (counts.sum(), in_header)
    }

    fn into_layout(
        self,
        table: &Known<'_>,
        options: &TextOptions,
        sets_aside: bool,
    ) -> Result<CsvLayout> {
        let Some(index) = self.header else {
            return Err(self.failure.unwrap_or_else(|| {
                Error::invalid("the input is empty")
                    .with_hint("Even without rows, a CSV has a header.")
            }));
        };
        let (header, delimiter) = (&self.rows[index], self.delimiter);
        if options.no_header {
            let name = |index: usize| {
                table.0.fields.get(index).map_or_else(|| unnamed(index), |f| f.name.clone())
            };
            let names = (0..header.len()).map(name).collect();
            return Ok(CsvLayout {
                delimiter,
                is_delimiter_guessed: false,
                names,
                header_below_title: None,
                first_data_line: self.rows[0].line,
                quotes_everything: false,
                pads_delimiters: false,
            });
        }
        if options.skip_lines.is_none() {
            check_is_header(header, table)?;
        }
        let has_title = self.rows[..index].iter().any(|row| row.extent() > 0);
        // A row that will be rejected must not decide how the others are read.
        let rows = self.rows[index..].iter();
        let rows = Vec::from_iter(rows.filter(|row| !sets_aside || fits_under(header, row)));
        Ok(CsvLayout {
            delimiter,
            is_delimiter_guessed: false,
            names: names(&rows, table)?,
            header_below_title: has_title.then_some(header.line),
            first_data_line: self.rows.get(index + 1).map_or(self.end_line, |row| row.line),
            quotes_everything: quotes_everything(&rows),
            pads_delimiters: header.pads_delimiters(),
        })
    }
}

/// The first row below any title, row of column-group names, or export details that end in a blank
/// line.
fn find_header(rows: &[Record]) -> Option<usize> {
    let lengths: Vec<_> = rows.iter().filter(|row| row.extent() > 0).map(Record::len).collect();
    let frequency = |length: &usize| lengths.iter().filter(|other| *other == length).count();
    let usual_length = lengths.iter().copied().max_by_key(|length| (frequency(length), *length))?;
    let width = rows.iter().map(Record::extent).max()?.min(usual_length);
    let filled = |row: &Record| row.texts().filter(|text| !text.is_empty()).count();
    // pandas leaves the name of its index empty.
    let is_full = |row: &Record| row.extent() >= width && filled(row) + 1 >= width;
    let first_full = rows.iter().position(is_full);
    let set_apart = first_full.filter(|full| {
        let above = &rows[..*full];
        above.last().is_some_and(|row| row.extent() == 0)
    });
    let is_title = |row: &Record| {
        filled(row) * 2 < width
            || (row.extent() < width && filled(row) == 1 && row.len() == usual_length)
    };
    set_apart.or_else(|| rows.iter().position(|row| !is_title(row)))
}

/// Whether `row` has a field for each name of `header`, and no value beyond its last field.
fn fits_under(header: &Record, row: &Record) -> bool {
    row.len() >= header.extent() && row.extent() <= header.len()
}

/// Whether every field is quoted, even a name that needs no quotes. `scan` never does that.
fn quotes_everything(rows: &[&Record]) -> bool {
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let mut filled = rows.iter().filter(|row| !row.is_blank());
    rows[0].texts().any(is_plain) && filled.all(|row| row.fields().all(|field| field.is_quoted))
}

/// Whether `text` is a number, a date or a time.
fn is_value(text: &str) -> bool {
    DecimalMark::ALL.iter().any(|mark| Number::parse(text, *mark).is_some())
        || DateOrder::LIKELY.iter().any(|order| Moment::parse(text, *order, false).is_some())
}

/// Refuses a header with a number or a date. It is probably data, and a row would be lost.
fn check_is_header(row: &Record, table: &Known<'_>) -> Result<()> {
    let Some(value) =
        row.texts().filter(|text| table.column_of(text).is_none()).find(|text| is_value(text))
    else {
        return Ok(());
    };
    let problem = format!("{} looks like a value, not like the name of a column", quote(value));
    Err(bad_line(row.line, problem).with_hint(format!(
        "If this is the header, give --skip-lines {}. If there is none, give --no-header.",
        row.line - 1
    )))
}

/// The column names, from the header in `rows[0]`. Empty fields at its end are columns only if
/// there are values below them.
fn names(rows: &[&Record], table: &Known<'_>) -> Result<Vec<String>> {
    let (header, width) = (rows[0], rows.iter().map(|row| row.extent()).max().unwrap_or(0));
    let (mut names, mut taken) = (Vec::new(), NameIndex::default());
    for (index, text) in header.texts().take(width).enumerate() {
        let name = match table.column_of(text).unwrap_or(text.trim()) {
            "" => unnamed(index),
            name => name.to_owned(),
        };
        if taken.find(&name).is_some() {
            return Err(bad_line(header.line, format_args!("two columns are named `{name}`")));
        }
        taken.push(&name);
        names.push(name);
    }
    Ok(names)
}

fn unnamed(index: usize) -> String {
    format!("column_{}", index + 1)
}

fn names_only_columns_of(table: &Known<'_>, row: &Record) -> bool {
    // A title may well be the name of one column.
    let is_enough = row.extent() >= table.0.fields.len().clamp(1, 2);
    is_enough && row.texts().take(row.extent()).all(|text| table.column_of(text).is_some())
}

/// The table's columns, with their names and the loose forms of those.
struct Known<'a>(&'a Schema, [NameIndex; 2]);

impl<'a> Known<'a> {
    fn new(table: &'a Schema) -> Self {
        Self(
            table,
            [table.name_index(), NameIndex::new(table.fields.iter().map(|it| loose(&it.name)))],
        )
    }

    /// The column that a header means: `Order ID` is `order_id`, unless another is a closer match.
    fn column_of(&self, text: &str) -> Option<&'a str> {
        let Self(table, [names, loose_names]) = self;
        let found = names.find(text).or_else(|| loose_names.find(&loose(text)));
        found.map(|at| table.fields[at].name.as_str())
    }
}

fn loose(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}
