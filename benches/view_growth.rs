//! Refreshing the music view after renaming one artist, at one and ten times the size.
//!
//! `cargo bench --bench view_growth`

#[path = "../crates/prodelta/examples/music/library.rs"]
mod library;

use std::io::{Write, stdout};

use prodelta::{Result, Table};
use prodelta_benches::{median_ms, timed};

use crate::library::Library;

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

const RUNS: i64 = 15;

#[tokio::main]
async fn main() -> Result<()> {
    writeln!(stdout(), "| Tracks | Rows of the view | Refresh | Growth | Rebuild |\n|-|-|-|-|-|")?;
    let mut smaller = None;
    for artists in [1000, 10_000, 100_000] {
        let folder = tempfile::tempdir()?;
        let table = |name: &str| Table::new(folder.path().join(name));
        let (library, mut times) = (Library::create(artists, table).await?, Vec::new());
        for run in 0..RUNS {
            library.rename_artist(artists / RUNS * run + 1, "Renamed").await?;
            let (outcome, time) = timed(table("playlists")?.refresh_view()).await?;
            assert_eq!(outcome.metrics.get("numTargetRowsInserted"), Some(&40));
            times.push(time);
        }
        let refresh = median_ms(times);
        let rebuild = median_ms(vec![timed(library.view.refresh_view().full()).await?.1]);
        let growth = smaller.replace(refresh).map(|before| format!("{:.1}×", refresh / before));
        let (tracks, rows, growth) = (10 * artists, 20 * artists, growth.unwrap_or_default());
        writeln!(stdout(), "| {tracks} | {rows} | {refresh:.0} ms | {growth} | {rebuild:.0} ms |")?;
    }
    Ok(())
}
