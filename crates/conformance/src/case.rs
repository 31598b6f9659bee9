//! A case on disk, in the layout of the Delta Acceptance Tests with a folder more for feeds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use prodelta::{Error, ErrorKind, Result, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::question::Question;

pub const FORMAT_VERSION: u32 = 1;
const INFO: &str = "test_case_info.json";
const TABLE: &str = "delta";
const VERSIONS: [&str; 3] = ["expected", "table_version_metadata.json", "table_content"];
const FEEDS: [&str; 3] = ["expected_feeds", "feed_metadata.json", "feed_content"];

#[derive(Debug)]
pub struct Case {
    pub folder: PathBuf,
    pub info: Info,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Info {
    pub name: String,
    pub description: String,
    /// The Delta Acceptance Tests have neither this nor the next.
    pub format_version: Option<u32>,
    #[serde(default)]
    pub features: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct VersionMetadata {
    pub version: Version,
    pub properties: BTreeMap<String, String>,
    #[serde(flatten)]
    pub protocol: Protocol,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.min_reader_version, self.min_writer_version)
    }
}

/// A question with its answer.
#[derive(Debug)]
pub struct Expected {
    /// Of its folder.
    pub name: String,
    pub question: Question,
    pub protocol: Option<Protocol>,
    content: PathBuf,
}

impl Case {
    pub fn create(folder: PathBuf, info: Info) -> Result<Self> {
        fs::create_dir(&folder).map_err(at(&folder))?;
        write_json(&folder.join(INFO), &info)?;
        Ok(Self { folder, info })
    }

    /// The case in `folder`, or those at any depth below it, by name.
    pub fn find_all(folder: &Path) -> Result<Vec<Self>> {
        let (mut cases, mut seen) = (Vec::new(), BTreeSet::new());
        let mut unvisited = vec![folder.to_owned()];
        let is_hidden = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        while let Some(folder) = unvisited.pop() {
            // A link may lead to a folder again.
            if !seen.insert(fs::canonicalize(&folder).map_err(at(&folder))?) {
                continue;
            }
            let has = |name| folder.join(name).exists();
            if has(INFO) || (has(TABLE) && has(VERSIONS[0])) {
                cases.push(Self::open(&folder)?);
            } else {
                let below = entries(&folder)?.into_iter().rev();
                unvisited.extend(below.filter(|path| path.is_dir() && !is_hidden(path)));
            }
        }
        Ok(cases)
    }

    fn open(folder: &Path) -> Result<Self> {
        let info: Info = read_json(&folder.join(INFO))?;
        if let Some(other) = info.format_version.filter(|version| *version != FORMAT_VERSION) {
            return Err(at(folder)(Error::unsupported(format!(
                "the case has format version {other}"
            ))));
        }
        let case = Self { folder: std::path::absolute(folder)?, info };
        if !case.table().is_dir() || !case.expectations()?.iter().any(|e| e.protocol.is_some()) {
            return Err(at(folder)(Error::invalid("the case lacks its table or its versions")));
        }
        Ok(case)
    }

    pub fn table(&self) -> PathBuf {
        self.folder.join(TABLE)
    }

    pub fn expect_version(
        &self,
        name: &str,
        about: &VersionMetadata,
        rows: &RecordBatch,
    ) -> Result<()> {
        self.expect(VERSIONS, name, about, rows)
    }

    pub fn expect_feed(&self, question: &Question, rows: &RecordBatch) -> Result<()> {
        self.expect(FEEDS, &question.to_string(), question, rows)
    }

    fn expect(
        &self,
        [group, metadata, content]: [&str; 3],
        name: &str,
        about: &impl Serialize,
        rows: &RecordBatch,
    ) -> Result<()> {
        let folder = self.folder.join(group).join(name);
        let file = folder.join(content).join("part-0.parquet");
        fs::create_dir_all(folder.join(content)).map_err(at(&file))?;
        write_parquet(&file, rows)?;
        write_json(&folder.join(metadata), about)
    }

    pub fn expectations(&self) -> Result<Vec<Expected>> {
        let mut all = Vec::new();
        for layout @ [group, metadata, content] in [VERSIONS, FEEDS] {
            let group = self.folder.join(group);
            if layout == FEEDS && !group.exists() {
                continue;
            }
            for folder in entries(&group)?.into_iter().filter(|path| path.is_dir()) {
                let (question, protocol) = match layout {
                    FEEDS => (read_json(&folder.join(metadata))?, None),
                    _ => {
                        let VersionMetadata { version, protocol, .. } =
                            read_json(&folder.join(metadata))?;
                        (Question::Rows { version }, Some(protocol))
                    }
                };
                let name = folder.file_name().unwrap_or_default().display().to_string();
                all.push(Expected { name, question, protocol, content: folder.join(content) });
            }
        }
        Ok(all)
    }
}

impl Expected {
    pub fn rows(&self) -> Result<RecordBatch> {
        let mut files = entries(&self.content)?;
        files.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
        let parts = files.iter().map(|file| read_parquet(file)).collect::<Result<Vec<_>>>()?;
        let empty = || at(&self.content)(Error::invalid("the folder has no Parquet file"));
        Ok(concat_batches(parts.first().ok_or_else(empty)?.schema_ref(), &parts)?)
    }
}

pub(crate) fn write_parquet(path: &Path, rows: &RecordBatch) -> Result<()> {
    let written = || -> Result<()> {
        // Not every Arrow library knows the views that an embedded schema would ask for.
        let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
        let mut writer =
            ArrowWriter::try_new_with_options(File::create(path)?, rows.schema(), options)?;
        writer.write(rows)?;
        Ok(writer.close().map(drop)?)
    };
    written().map_err(at(path))
}

pub(crate) fn read_parquet(path: &Path) -> Result<RecordBatch> {
    let read = || -> Result<_> {
        let batches = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.build()?;
        Ok(concat_batches(&batches.schema(), &batches.collect::<Result<Vec<_>, _>>()?)?)
    };
    read().map_err(at(path))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(at(folder))?;
    paths.sort();
    Ok(paths)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parsed = serde_json::from_slice(&fs::read(path).map_err(at(path))?);
    parsed.map_err(|error| at(path)(Error::wrap(ErrorKind::Invalid, error)))
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text =
        serde_json::to_string_pretty(value).map_err(|e| Error::wrap(ErrorKind::Internal, e))?;
    fs::write(path, text + "\n").map_err(at(path))
}

/// Names `path` in an error.
pub(crate) fn at<E: Into<Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| error.into().with_file(path.display())
}
