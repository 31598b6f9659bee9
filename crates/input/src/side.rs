//! Files as one side of a comparison.

use std::path::PathBuf;
use std::sync::mpsc;

use prodelta::{DataType, DiffSide, ErrorKind, Result, Runtime, Schema};

use crate::{Input, Remark, Target};

impl Input {
    /// The rows of the file, folder or pattern `path`, to be compared with a side that has the
    /// columns `like`.
    ///
    /// Text is parsed to those columns' types. If a value does not fit, such as 2.5 for an integer,
    /// the type of its column is inferred instead: it may be a difference, and no fault.
    pub async fn side(
        &self,
        path: &str,
        mut like: Schema,
        runtime: &Runtime,
        tell: impl Fn(Remark),
    ) -> Result<DiffSide> {
        like.edit_fields(&mut |field| field.nullable = true);
        like.fields.retain(|field| !self.text.gives_type_of(&field.name));
        let (files, mut misfits) = (self.files(&[path.into()])?, Vec::new());
        loop {
            // Only the remarks of the last attempt are true of the result.
            let (sender, remarks) = mpsc::channel();
            let target = Target { columns: like.clone(), ..Target::default() };
            let side =
                match self.read(&files, target, runtime, move |it| drop(sender.send(it))).await {
                    Ok(rows) => DiffSide::of_rows(path, rows, runtime).await,
                    Err(error) => Err(error),
                };
            if let Err(error) = &side
                && error.kind() == ErrorKind::Invalid
                && let Some(at) = error.column().and_then(|path| column_of(path, &like))
                && can_be_reread(&files)
            {
                misfits.push((like.fields.remove(at).name, error.to_string()));
                continue;
            }
            remarks.try_iter().for_each(&tell);
            let side = side?;
            // Text cannot be compared with the other side's type, and this value is the cause.
            let is_text = |name: &str| {
                side.schema().field(name).is_some_and(|it| it.data_type == DataType::String)
            };
            misfits.retain(|(name, _)| is_text(name));
            misfits.into_iter().for_each(|(_, cause)| tell(Remark::Warning(cause)));
            return Ok(side);
        }
    }

    /// The types that fit the values of both sides, so that `007` in one stays apart from `7` in the
    /// other. There are none if the files have no types in common, or one is a pipe.
    pub async fn columns_of_both(&self, sides: [&str; 2], runtime: &Runtime) -> Result<Schema> {
        let files = self.files(&sides.map(PathBuf::from))?;
        if !can_be_reread(&files) {
            return Ok(Schema::default());
        }
        let target = Target { merges_schemas: true, ..Target::default() };
        // A fault of either file comes up again when that is read alone.
        let rows = self.read(&files, target, runtime, drop).await;
        Ok(rows.and_then(|rows| Schema::for_rows_of(&rows.schema())).unwrap_or_default())
    }
}

/// The position of the column that is, or contains, the field at `path`.
fn column_of(path: &str, schema: &Schema) -> Option<usize> {
    let mut parents = path.rmatch_indices('.').map(|(at, _)| &path[..at]);
    schema.index_of(path).or_else(|| parents.find_map(|name| schema.index_of(name)))
}

fn can_be_reread(files: &[PathBuf]) -> bool {
    files.iter().all(|file| file.is_file())
}
