//! Reading text once, with the types and the spelling that its first rows suggest.
//!
//! Inference still sees every value, just before it is parsed. The rows end with an error unless it
//! comes to what was guessed, so nothing is committed that two passes would have read otherwise.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use encoding_rs::UTF_8;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta::connector::{TryStream, ahead, compute, deferred};
use prodelta::{Error, Result, Runtime, Schema};

use super::chunk::Chunk;
use super::inference::{FilePass, SchemaInference};
use super::records::TextFile;
use super::spelling::Spelling;
use super::{Remark, TextOptions, batches, encoding, settle};
use crate::file::InputFile;
use crate::{Part, Target};

/// How many chunks of the first file the guess is made from.
const SAMPLE_CHUNKS: usize = 4;

/// A guess, and its check against the rows that have been read so far.
#[derive(Clone)]
pub(crate) struct Guess(Arc<Mutex<Check>>);

struct Check {
    files: Vec<TextFile>,
    options: TextOptions,
    guessed: (Schema, Spelling),
    inference: SchemaInference,
    /// Of the file that is being read.
    pass: FilePass,
    chunks_seen: usize,
    files_seen: usize,
    remarks: Vec<Remark>,
    has_held: bool,
}

impl Guess {
    /// The guess, and the rows of each of `inputs` by it. An error here or in the rows says only
    /// that the input needs two passes, which name any fault of its own.
    pub(crate) async fn make(
        inputs: Vec<InputFile>,
        target: Target,
        options: TextOptions,
        runtime: &Runtime,
    ) -> Result<(Self, Vec<Part>)> {
        let typed =
            Target { columns: options.with_given_types(&target.columns)?, ..target.clone() };
        let given = options.clone();
        let opened = compute(move || open(inputs, &target.columns, &given));
        let (files, remarks) = opened.await?;
        let mut sample = SchemaInference::new(&typed, &options, None);
        let (mut pass, mut chunks) =
            (sample.start(&files[0]), files[0].chunks().0.take(SAMPLE_CHUNKS));
        while let Some(mut chunk) = chunks.try_next().await? {
            let observe = move || sample.observe(&mut chunk, &mut pass).map(|()| (sample, pass));
            (sample, pass) = compute(observe).await?;
        }
        let (schema, spelling) = outcome(&sample, &files, &options, &mut Vec::new())?;
        if schema.fields.is_empty() {
            return Err(wrong());
        }
        options.types.iter().try_for_each(|(name, _)| schema.require(name).map(drop))?;
        let mut inference = SchemaInference::new(&typed, &options, None);
        let guess = Self(Arc::new(Mutex::new(Check {
            pass: inference.start(&files[0]),
            inference,
            files: files.clone(),
            options,
            guessed: (schema.clone(), spelling),
            chunks_seen: 0,
            files_seen: 0,
            remarks,
            has_held: false,
        })));
        let part =
            |file| batches::part(file, guess.checked(file), &schema, spelling, &typed, runtime);
        let parts = files.iter().map(part).collect::<Result<_>>()?;
        Ok((guess, parts))
    }

    /// What the user should be told, if all rows have been read and the guess has held.
    pub(crate) fn into_remarks(self) -> Option<Vec<Remark>> {
        let mut check = self.lock();
        check.has_held.then(|| std::mem::take(&mut check.remarks))
    }

    /// The chunks of `file`, which must be read after those of the files before it.
    fn checked(&self, file: &TextFile) -> TryStream<Chunk> {
        let ((chunks, empty_rows), guess, at_end) = (file.chunks(), self.clone(), self.clone());
        let chunks = chunks.and_then(move |mut chunk| {
            let guess = guess.clone();
            compute(move || guess.lock().observe(&mut chunk).map(|()| chunk))
        });
        let end = stream::once(async move { at_end.lock().end_file(empty_rows.load(Relaxed)) });
        let chunks = chunks.chain(end.try_filter_map(|()| future::ok(None)));
        deferred(async move { Ok(ahead(chunks.boxed(), 1)) })
    }

    fn lock(&self) -> MutexGuard<'_, Check> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Check {
    fn observe(&mut self, chunk: &mut Chunk) -> Result<()> {
        self.inference.observe(chunk, &mut self.pass)?;
        self.chunks_seen += 1;
        // A wrong guess is given up at once, as all work after it is lost.
        if self.chunks_seen > SAMPLE_CHUNKS { self.compare().map(drop) } else { Ok(()) }
    }

    fn end_file(&mut self, empty_rows: u64) -> Result<()> {
        self.inference.end(&self.pass, empty_rows, &mut self.remarks)?;
        self.files_seen += 1;
        match self.files.get(self.files_seen) {
            Some(next) => self.pass = self.inference.start(next),
            None => {
                let remarks = self.compare()?;
                self.remarks.extend(remarks);
                self.has_held = true;
            }
        }
        Ok(())
    }

    fn compare(&self) -> Result<Vec<Remark>> {
        let mut remarks = Vec::new();
        let found = outcome(&self.inference, &self.files, &self.options, &mut remarks)?;
        if found == self.guessed { Ok(remarks) } else { Err(wrong()) }
    }
}

/// Text without a mark of its encoding is taken for UTF-8, which it is if all of it decodes so.
fn open(
    inputs: Vec<InputFile>,
    table: &Schema,
    options: &TextOptions,
) -> Result<(Vec<TextFile>, Vec<Remark>)> {
    let mut remarks = Vec::new();
    let files = inputs.into_iter().map(|input| {
        let encoding = options.encoding.or(encoding::evident(&input.head)).or(Some(UTF_8));
        TextFile::open(
            input,
            table,
            &TextOptions { encoding, ..options.clone() },
            false,
            &mut remarks,
        )
    });
    Ok((files.collect::<Result<_>>()?, remarks))
}

fn outcome(
    inference: &SchemaInference,
    files: &[TextFile],
    options: &TextOptions,
    remarks: &mut Vec<Remark>,
) -> Result<(Schema, Spelling)> {
    let spelling = settle(inference, files, options, remarks)?;
    Ok((inference.schema(spelling, remarks), spelling))
}

fn wrong() -> Error {
    Error::invalid("the first rows do not show the types of the whole input")
}
