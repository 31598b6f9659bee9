//! Splitting rows by partition, and spelling partitions in the log and as folders.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take, take_record_batch};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Schema as ArrowSchema};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use prodelta_core::arrays::unnamed_batch;
use prodelta_core::schema::find_name;
use prodelta_core::{DataType, Error, ErrorKind, Field, Result};
use prodelta_expr::{BoundExpr, Scope, col};
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::skipping::parse_partition_values;
use prodelta_zset::{compact, group_rows};

pub(crate) const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// File systems allow 255 bytes. Readers take partition values from the log, so a name may be cut.
const MAX_FOLDER_NAME_BYTES: usize = 200;

pub(super) type Part = (StringPairs, RecordBatch);

/// The partition columns: each one's position, field and physical name.
#[derive(Debug)]
pub(super) struct Partitioning(Vec<(usize, Field, String)>);

impl Partitioning {
    pub(super) fn new(config: &TableConfiguration) -> Self {
        let columns = config.partition_columns().iter().map(|&column| {
            let field = &config.schema().fields[column];
            (column, field.clone(), field.physical_name(config.mapping()).to_owned())
        });
        Self(columns.collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn columns(&self) -> Vec<usize> {
        self.0.iter().map(|(column, ..)| *column).collect()
    }

    /// The partition columns of `rows`.
    pub(super) fn keys(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.0.iter().map(|(column, ..)| rows.column(*column).clone()).collect()
    }

    /// The partition columns, with a row for each of `partitions`.
    pub(super) fn values_of(&self, partitions: &[StringPairs]) -> Result<Vec<ArrayRef>> {
        let columns = self.0.iter().enumerate().map(|(at, (_, field, _))| {
            parse_partition_values(partitions.iter().map(|it| it[at].1.as_deref()), field)
        });
        columns.collect()
    }

    /// Those of the partition values `origin` that are timestamps without a zone: each as we would
    /// spell it, and as it is.
    pub(super) fn zoneless_in(&self, origin: &StringPairs) -> Result<Spellings> {
        let mut spellings = Vec::new();
        for (at, (_, field, name)) in self.0.iter().enumerate() {
            let logged = find_name(origin.iter().map(|(key, _)| key.as_str()), name);
            let text = logged.and_then(|logged| origin[logged].1.as_deref());
            if let Some(text) = text.filter(|text| lacks_zone(text, field)) {
                spellings.push((at, respelled(Some(text), field)?, text.to_owned()));
            }
        }
        Ok(Spellings(spellings))
    }

    /// The partition for the rows of `file`, unless it predates a change of partitioning.
    pub(super) fn of_file(&self, file: &DataFile) -> Result<Option<StringPairs>> {
        let mut partition = StringPairs::new();
        for (_, field, name) in &self.0 {
            if find_name(file.partition_values.iter().map(|(key, _)| key.as_str()), name).is_none()
            {
                return Ok(None);
            }
            partition.push((name.clone(), respelled(file.partition_value(name), field)?));
        }
        self.zoneless_in(&file.partition_values)?.apply(&mut partition);
        Ok(Some(partition))
    }

    /// The rows of the `open` partitions and of up to `room` others, and then all the rest.
    pub(super) fn split(
        &self,
        rows: &RecordBatch,
        open: &[StringPairs],
        mut room: usize,
    ) -> Result<(Vec<Part>, RecordBatch)> {
        let open: HashSet<&StringPairs> = open.iter().collect();
        let (mut parts, mut rest) = (Vec::new(), Vec::new());
        for (partition, members) in self.groups(rows)? {
            if !open.contains(&partition) {
                if room == 0 {
                    rest.extend(members);
                    continue;
                }
                room -= 1;
            }
            parts.push((partition, pick(rows, members)?));
        }
        Ok((parts, pick(rows, rest)?))
    }

    /// The rows of `batches`, one partition after another.
    pub(super) fn regroup(
        &self,
        batches: Result<Vec<RecordBatch>>,
    ) -> Box<dyn Iterator<Item = Result<Part>> + Send> {
        let grouped = batches.and_then(|batches| {
            let schema = batches.first().map(RecordBatch::schema);
            let rows = concat_batches(&schema.unwrap_or(ArrowSchema::empty().into()), &batches)?;
            Ok((self.groups(&rows)?, rows))
        });
        match grouped {
            Ok((groups, rows)) => Box::new(
                groups
                    .into_iter()
                    .map(move |(values, members)| Ok((values, pick(&rows, members)?))),
            ),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    /// Each partition among `rows`, with the numbers of its rows.
    pub(super) fn groups(&self, rows: &RecordBatch) -> Result<Vec<(StringPairs, Vec<u32>)>> {
        let keys = self.keys(rows);
        let found = group_rows(&keys, rows.num_rows())?;
        let first_rows = UInt32Array::from(found.first_rows);
        let mut groups = vec![(StringPairs::new(), Vec::new()); first_rows.len()];
        for ((_, field, name), values) in self.0.iter().zip(&keys) {
            let texts = partition_text(&take(values, &first_rows, None)?, field)?;
            groups
                .iter_mut()
                .zip(texts)
                .for_each(|(group, text)| group.0.push((name.clone(), text)));
        }
        (0..).zip(found.group_of).for_each(|(row, group)| groups[group as usize].1.push(row));
        Ok(groups)
    }
}

/// Spellings of partition values that rewritten rows must keep. Spark reads a timestamp without a
/// zone in its session's zone, so our spelling in UTC would move the rows for it.
#[derive(Debug)]
pub(super) struct Spellings(Vec<(usize, Option<String>, String)>);

impl Spellings {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn apply(&self, partition: &mut StringPairs) {
        for (at, ours, logged) in &self.0 {
            if partition[*at].1 == *ours {
                partition[*at].1 = Some(logged.clone());
            }
        }
    }
}

fn lacks_zone(text: &str, field: &Field) -> bool {
    let time = text.split_once(' ').map(|(_date, time)| time);
    field.data_type == DataType::Timestamp
        && time.is_some_and(|time| time.chars().all(|c| c.is_ascii_digit() || ":.".contains(c)))
}

/// A partition value in our spelling.
fn respelled(text: Option<&str>, field: &Field) -> Result<Option<String>> {
    let value = parse_partition_values([text].into_iter(), field)?;
    Ok(partition_text(&value, field)?.pop().flatten())
}

/// Some of `rows`, which do not keep the others' text alive.
pub(super) fn pick(rows: &RecordBatch, members: Vec<u32>) -> Result<RecordBatch> {
    if members.len() == rows.num_rows() && members.is_sorted() {
        return Ok(rows.clone());
    }
    compact(&take_record_batch(rows, &UInt32Array::from(members))?)
}

/// Whether `predicate` uses no other columns than partition columns.
pub(crate) fn is_on_partitions(predicate: &BoundExpr, config: &TableConfiguration) -> bool {
    predicate.columns().iter().all(|column| config.partition_columns().contains(column))
}

/// A row for each of `files`, with its partition values in the table's partition columns.
pub(crate) fn partition_rows(
    config: &TableConfiguration,
    files: &[DataFile],
) -> Result<RecordBatch> {
    let columns = config.schema().fields.iter().enumerate().map(|(column, field)| {
        let name = field.physical_name(config.mapping());
        let parse = || parse_partition_values(files.iter().map(|f| f.partition_value(name)), field);
        config.partition_columns().contains(&column).then(parse).transpose()
    });
    unnamed_batch(columns.collect::<Result<Vec<_>>>()?, files.len())
}

/// Canonical `values` as the log spells them (PROTOCOL.md, "Partition Value Serialization").
pub(crate) fn partition_text(values: &ArrayRef, field: &Field) -> Result<Vec<Option<String>>> {
    let refuse = |what: &str| {
        let message = format!("partition column `{}` cannot hold {what}", field.name);
        Error::invalid(message).with_column(&field.name)
    };
    if field.data_type.is_interval() {
        return Err(refuse("new intervals"));
    }
    if let Some(bytes) = values.as_binary_view_opt() {
        let texts =
            bytes.iter().map(|bytes| bytes.map(|b| String::from_utf8(b.to_vec())).transpose());
        return texts.collect::<Result<_, _>>().map_err(|_| refuse("bytes that are not UTF-8"));
    }
    let scope = Scope::new(&ArrowSchema::new(
        [ArrowField::new("v", values.data_type().clone(), true)].to_vec(),
    ));
    let to_text = col("v").bind(&scope)?.assign_to(&ArrowType::Utf8View)?;
    let texts = to_text.evaluate(&unnamed_batch([Some(values.clone())], values.len())?)?;
    let spell = |text: &str| match field.data_type {
        DataType::Timestamp => {
            let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
            format!("{}.{fraction:0<6}Z", seconds.replace(' ', "T"))
        }
        _ => text.to_owned(),
    };
    Ok(texts.as_string_view().iter().map(|text| text.map(spell)).collect())
}

/// The folders of a partition, each ending in a slash.
pub(super) fn folders(partition: &StringPairs) -> String {
    let mut path = String::new();
    for (name, value) in partition {
        let mut folder =
            format!("{}={}", escape(name), escape(value.as_deref().unwrap_or(NULL_FOLDER)));
        if folder.len() > MAX_FOLDER_NAME_BYTES {
            let cut = folder[MAX_FOLDER_NAME_BYTES - 2..MAX_FOLDER_NAME_BYTES].find('%');
            folder.truncate(cut.map_or(MAX_FOLDER_NAME_BYTES, |at| MAX_FOLDER_NAME_BYTES - 2 + at));
        }
        path += &folder;
        path.push('/');
    }
    path
}

/// The names and values of the `column=value` folders of `path`, outermost first.
pub(crate) fn pairs_in(path: &str) -> Result<StringPairs> {
    let unescape = |text| {
        let decoded = percent_decode_str(text).decode_utf8();
        decoded.map_err(|_| {
            Error::invalid("a folder's name is not UTF-8 once decoded").with_file(path)
        })
    };
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let pairs = folders.filter_map(|folder| folder.split_once('=')).map(|(name, value)| {
        let value =
            Some(unescape(value)?).filter(|value| !value.is_empty() && value != NULL_FOLDER);
        Ok((unescape(name)?.into_owned(), value.map(Into::into)))
    });
    pairs.collect()
}

/// The table's partition values in the log's spelling, from the folders of `path`.
pub(crate) fn partition_values_in(path: &str, config: &TableConfiguration) -> Result<StringPairs> {
    let folders = pairs_in(path)?;
    let values = Partitioning::new(config).0.into_iter().map(|(_, field, name)| {
        let folder = folders.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(&name));
        let missing = || Error::invalid(format!("the path has no folder `{name}=…`"));
        let text = folder.ok_or_else(missing)?.1.as_deref();
        let ours = respelled(text, &field).map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        // Only the writer of the folder knows the zone of its time.
        Ok((name, text.filter(|text| lacks_zone(text, &field)).map(str::to_owned).or(ours)))
    });
    values.collect()
}

fn escape(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}
