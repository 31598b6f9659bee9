//! Keeps a six-table view of a music library, and renames an artist.
//!
//! `cargo run -p prodelta --features sql --example music`

mod library;

use std::io::{Write, stdout};

use prodelta::arrow::util::pretty::pretty_format_batches;
use prodelta::{Result, Table};

use crate::library::Library;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let table = |name: &str| Table::new(folder.path().join(name));
    let library = Library::create(1000, table).await?;
    writeln!(stdout(), "{}\n", library.view.explain_view().await?)?;

    library.rename_artist(7, "The Deltas").await?;
    let refresh = library.view.refresh_view().await?;
    let rewritten = refresh.metrics.get("numTargetRowsInserted").unwrap_or(&0);
    writeln!(stdout(), "Renaming an artist rewrote {rewritten} of 20,000 rows, such as:")?;
    let changes = library.view.changes().since(0).net().stream().await?;
    writeln!(stdout(), "{}", pretty_format_batches(&changes.limit(4).into_batches().await?)?)?;
    Ok(())
}
