//! Text from users.

use std::io::Write;

use clap::Parser;
use prodelta::arrow::array::BooleanArray;
use prodelta::arrow::compute::filter_record_batch;
use prodelta::{Expr, Runtime, Schema};
use prodelta_conformance::compare::difference;
use prodelta_expr::Scope;
use prodelta_input::{Input, Rejects, Target};

use crate::harness::{EVERY_TYPE, block_on, rows_of, unless_refused};

/// The bytes are SQL over columns of every type. As a filter, it must skip no row that matches.
pub fn expression(bytes: &[u8]) {
    let (state, rows) = &*EVERY_TYPE;
    let check = || {
        let expr = unless_refused(Expr::parse(str::from_utf8(bytes).ok()?))?;
        let scope = Scope::new(rows.schema_ref());
        let bound = unless_refused(expr.bind(&scope))?;
        let values = unless_refused(bound.evaluate(rows))?;
        assert_eq!((values.len(), values.data_type()), (rows.num_rows(), bound.data_type()));
        values.to_data().validate_full().unwrap();
        let matches = unless_refused(unless_refused(expr.bind_predicate(&scope))?.matches(rows))?;
        let wanted = filter_record_batch(rows, &BooleanArray::from(matches)).unwrap();
        let scan = state.scan().columns(["id"]).filter(expr);
        let found = unless_refused(block_on(rows_of(scan)))?;
        assert_eq!(difference(&found, &wanted.project(&[0]).unwrap()), None);
        Some(())
    };
    check();
}

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    input: Input,
}

/// The bytes are a CSV file, or one in another format that is found by its content. The length
/// picks the options, and whether the columns' types are known. It is read twice: with bad rows
/// as errors, and with them set aside.
pub fn csv(bytes: &[u8]) {
    const OPTIONS: [&str; 4] =
        ["", "--input-format csv", "--decimal-mark comma --date-order dmy --null -", "--no-header"];
    let options = OPTIONS[bytes.len() / 2 % OPTIONS.len()].split_whitespace();
    let Arguments { input } =
        Arguments::try_parse_from(["csv"].into_iter().chain(options)).unwrap();
    let columns =
        if bytes.len() % 2 == 1 { EVERY_TYPE.0.schema().clone() } else { Schema::default() };
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let read = |rejects: Option<Rejects>| {
        let target =
            Target { columns: columns.clone(), merges_schemas: true, rejects, ..Target::default() };
        block_on(async {
            let (files, runtime) = ([file.path().to_owned()], Runtime::new().with_threads(1));
            let rows = unless_refused(input.read(&files, target, &runtime, drop).await)?;
            let (schema, mut num_rows) = (rows.schema(), 0);
            for batch in unless_refused(rows.into_batches().await)? {
                assert_eq!(batch.schema(), schema);
                batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
                num_rows += batch.num_rows() as u64;
            }
            Some(num_rows)
        })
    };
    let rejects = Rejects::new().unwrap();
    if let (Some(all), Some(good)) = (read(None), read(Some(rejects.clone()))) {
        assert!(good == all || rejects.count() > 0, "rows are missing, and none is rejected");
    }
    let is_json = |line: &str| {
        prodelta::serde_json::from_str::<&prodelta::serde_json::value::RawValue>(line).is_ok()
    };
    let check = |line: &str| {
        assert!(is_json(line) && !line.contains(['\n', '\r']), "{line}");
        Ok(())
    };
    rejects.for_each(check).unwrap();
}
