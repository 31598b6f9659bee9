//! The inner loops that large tables spend their time in.
//!
//! `cargo bench --bench hot_paths`

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use futures::TryStreamExt;
use prodelta::arrow::compute::concat_batches;
use prodelta::{Result, Table};
use prodelta_benches::{add_actions, orders};
use prodelta_log::actions::Actions;
use prodelta_log::deletion_vector::DeletionVectorFile;
use prodelta_log::segment::commit_name;
use prodelta_zset::ZSet;
use roaring::RoaringTreemap;
use tokio::runtime::Runtime;

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Allocator = prodelta_allocator::Allocator;

fn main() -> Result<()> {
    let mut bench =
        Bench { criterion: Criterion::default().configure_from_args(), runtime: Runtime::new()? };
    bench.commit_parsing();
    bench.checkpoint_reading()?;
    bench.deletion_vectors()?;
    bench.consolidation()?;
    bench.commits()?;
    bench.criterion.final_summary();
    Ok(())
}

struct Bench {
    criterion: Criterion,
    runtime: Runtime,
}

impl Bench {
    /// Times `work`, which handles that many `items`. A failure would be timed too, so it panics.
    fn time<T>(&mut self, name: &str, items: i64, work: impl Fn(&Runtime) -> Result<T>) {
        let mut group = self.criterion.benchmark_group(name);
        group.sample_size(20).throughput(Throughput::Elements(items.cast_unsigned()));
        group.bench_function(items.to_string(), |timer| {
            timer.iter(|| {
                assert_eq!(black_box(work(&self.runtime)).err().map(|e| e.to_string()), None)
            });
        });
        group.finish();
    }

    fn commit_parsing(&mut self) {
        const FILES: i64 = 1000;
        let commit = add_actions(0..FILES);
        self.time("parse_commit", FILES, |_| Actions::parse(commit.as_bytes()));
    }

    /// Opens the table and finds one file by its statistics.
    fn checkpoint_reading(&mut self) -> Result<()> {
        const FILES: i64 = 200_000;
        let folder = tempfile::tempdir()?;
        let open = || Table::new(folder.path());
        self.runtime.block_on(async {
            open()?.append(orders(0..1)?).await?;
            std::fs::write(folder.path().join(commit_name(1)), add_actions(0..FILES))?;
            open()?.checkpoint().await
        })?;
        self.time("read_checkpoint", FILES, |runtime| {
            runtime.block_on(async {
                let found = open()?.snapshot().await?.files_matching("id = 1234567")?;
                assert_eq!(found.try_collect::<Vec<_>>().await?.len(), 1);
                Ok(())
            })
        });
        Ok(())
    }

    /// Of a file of ten million rows, of which one in a hundred is deleted.
    fn deletion_vectors(&mut self) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(0);
        const ROWS: i64 = 100_000;
        let rows = (0..ROWS.cast_unsigned()).map(|row| 100 * row + random.u64(..100));
        let rows = RoaringTreemap::from_iter(rows);
        let write = || -> Result<_> {
            let mut file = DeletionVectorFile::new(Default::default());
            Ok((file.push(rows.clone())?, file.finish().1))
        };
        self.time("write_deletion_vector", ROWS, |_| write());
        let (vector, file) = write()?;
        self.time("read_deletion_vector", ROWS, |_| vector.decode_file(&file));
        Ok(())
    }

    /// Rows that went and rows that came, of which all but 1% cancel.
    fn consolidation(&mut self) -> Result<()> {
        const ROWS: i64 = 100_000;
        let (stream, side) = (orders(0..ROWS / 2 * 101 / 100)?, ROWS as usize / 2);
        let schema = stream.schema();
        let rows =
            concat_batches(&schema, &self.runtime.block_on(stream.try_collect::<Vec<_>>())?)?;
        let went = ZSet::from_rows(rows.slice(0, side), -1);
        let came = ZSet::from_rows(rows.slice(side / 100, side), 1);
        let both = ZSet::concat(&schema, &[went, came])?;
        assert_eq!(both.consolidate()?.len(), ROWS as usize / 100);
        self.time("consolidate", ROWS, |_| both.consolidate());
        Ok(())
    }

    /// Appends of one row on local disk, with their syncs and their share of checkpoints.
    fn commits(&mut self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let table = Table::new(folder.path())?;
        self.time("commit", 1, |runtime| {
            runtime.block_on(async { table.append(orders(0..1)?).await })
        });
        Ok(())
    }
}
