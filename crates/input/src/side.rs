//! Files as one side of a comparison.

use prodelta::{DiffSide, Error, ErrorKind, Field, Result, Runtime, Schema};

use crate::{Input, Remark, Target};

impl Input {
    /// The rows of the file, folder or pattern `path`, to be compared with a side that has the
    /// columns `like`.
    ///
    /// Text is parsed to those columns' types. If a number does not fit, such as 2.5 for an
    /// integer, the type of its column is inferred instead: it is a difference, and no fault.
    pub async fn side(
        &self,
        path: &str,
        mut like: Schema,
        runtime: &Runtime,
        tell: impl Fn(Remark) + Clone,
    ) -> Result<DiffSide> {
        like.edit_fields(&mut |field| field.nullable = true);
        let (files, mut misfits) = (self.files(&[path.into()])?, Vec::new());
        // A pipe cannot be read again.
        let may_repeat = files.iter().all(|file| file.is_file());
        loop {
            let target = Target { columns: like.clone(), ..Target::default() };
            let stored = match self.read(&files, target, runtime, tell.clone()).await {
                Ok(rows) => DiffSide::of_rows(path, rows, runtime).await,
                Err(error) => Err(error),
            };
            let error = match stored {
                Ok(side) => {
                    let is_text = |name: &str| !side.schema().field(name).is_some_and(is_number);
                    let mut misfits = misfits.into_iter();
                    let first = misfits.find(|it: &Error| it.column().is_some_and(is_text));
                    return first.map_or(Ok(side), Err);
                }
                Err(error) => error,
            };
            let column = error.column().and_then(|name| like.index_of(name));
            match column.filter(|&at| is_number(&like.fields[at])) {
                Some(at) if may_repeat && error.kind() == ErrorKind::Invalid => {
                    like.fields.remove(at);
                    misfits.push(error);
                }
                _ => return Err(error),
            }
        }
    }
}

fn is_number(field: &Field) -> bool {
    field.data_type.to_arrow().is_numeric()
}
