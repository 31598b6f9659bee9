//! What a quoted path in SQL stands for.

use async_trait::async_trait;
use prodelta::{Error, Result, RowStream, Table, TableOptions};

/// Opens the paths that statements name, as in `FROM '/data/orders'` or `COPY t TO 'out.csv'`.
///
/// [`TableOptions`] opens every path as a table. To confine statements to some folders, or to read
/// and write files, implement this trait.
#[async_trait]
pub trait Paths: Send + Sync {
    /// The table at `path`, which need not exist.
    fn table(&self, path: &str) -> Result<Table>;

    /// Whether `path` names files to [`read`](Self::read), and not a table.
    fn names_files(&self, _path: &str) -> bool {
        false
    }

    /// The rows of the files at `path`. A statement may ask more than once.
    async fn read(&self, path: &str) -> Result<RowStream> {
        Err(Error::unsupported(format!("this session cannot read the file `{path}`")))
    }

    /// Writes `rows` to the file `path`, in the `format` that the statement names, if any.
    async fn write(&self, path: &str, _format: Option<&str>, _rows: RowStream) -> Result<()> {
        Err(Error::unsupported(format!("this session cannot COPY to the file `{path}`")))
    }
}

impl Paths for TableOptions {
    fn table(&self, path: &str) -> Result<Table> {
        Table::with_options(path, self.clone())
    }
}
