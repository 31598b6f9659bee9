//! Prints how many rows it read: `kernel scan TABLE [ID]`, or `kernel floor TABLE`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::thread;

use delta_kernel::arrow::array::{AsArray, RecordBatch};
use delta_kernel::arrow::datatypes::{DataType, Int64Type, Schema};
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::expressions::{col, lit};
use delta_kernel::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use delta_kernel::{Snapshot, try_parse_uri};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::storage::store_from_url;

/// The same as prodelta's command line has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH_ROWS: usize = 8192;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let rows = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["scan", table] => scan(table, None)?,
        ["scan", table, id] => scan(table, Some(id.parse()?))?,
        ["floor", table] => floor(table)?,
        _ => {
            eprintln!("usage: kernel scan TABLE [ID], or kernel floor TABLE");
            return Ok(ExitCode::from(2));
        }
    };
    println!("{rows}");
    Ok(ExitCode::SUCCESS)
}

/// With the default engine. The kernel skips files by `id`, and leaves the rows to its caller.
fn scan(table: &str, id: Option<i64>) -> Result<usize> {
    let url = try_parse_uri(table)?;
    let engine = DefaultEngineBuilder::new(store_from_url(&url)?);
    let engine = Arc::new(engine.with_batch_size(BATCH_ROWS.try_into()?).build());
    let snapshot = Snapshot::builder_for(url).build(engine.as_ref())?;
    let filter = id.map(|id| Arc::new(col!("id").eq(lit(id))));
    let mut rows = 0;
    for data in snapshot.scan_builder().with_predicate(filter).build()?.execute(engine)? {
        let batch: RecordBatch = data?.try_into_record_batch()?;
        rows += id.map_or(batch.num_rows(), |id| {
            batch["id"].as_primitive::<Int64Type>().iter().filter(|it| *it == Some(id)).count()
        });
    }
    Ok(rows)
}

/// Decodes every Parquet file in the folder, a row group to a core, and never reads the log.
fn floor(table: &str) -> Result<usize> {
    let mut row_groups = Vec::new();
    for entry in fs::read_dir(table)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "parquet") {
            let footer = with_string_views(&File::open(&path)?)?;
            let groups = 0..footer.metadata().num_row_groups();
            row_groups.extend(groups.map(|group| (path.clone(), footer.clone(), group)));
        }
    }
    let left = Mutex::new(row_groups);
    let work = || std::iter::from_fn(|| left.lock().ok()?.pop()).map(decode).sum::<Result<usize>>();
    thread::scope(|scope| {
        let cores = 0..thread::available_parallelism()?.get();
        let workers: Vec<_> = cores.map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().map_err(|_| "a worker panicked")?).sum()
    })
}

fn with_string_views(file: &File) -> Result<ArrowReaderMetadata> {
    let plain = ArrowReaderMetadata::load(file, ArrowReaderOptions::new())?;
    let fields = plain.schema().fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 => Arc::new(field.as_ref().clone().with_data_type(DataType::Utf8View)),
        _ => field.clone(),
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = ArrowReaderOptions::new().with_schema(schema);
    Ok(ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?)
}

fn decode((path, footer, group): (PathBuf, ArrowReaderMetadata, usize)) -> Result<usize> {
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, footer);
    let batches = reader.with_row_groups(vec![group]).with_batch_size(BATCH_ROWS).build()?;
    batches.map(|batch| Ok(batch?.num_rows())).sum()
}
