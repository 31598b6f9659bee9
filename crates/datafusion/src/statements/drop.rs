//! `DROP {TABLE | MATERIALIZED VIEW} [IF EXISTS] name`, in a lake.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use prodelta::{Error, ErrorKind, Result};

use super::cursor::Cursor;
use crate::Answer;
use crate::planner::Planner;

pub(super) async fn run(cursor: &mut Cursor<'_>, planner: &Planner<'_>) -> Result<Answer> {
    let (if_exists, name) = (cursor.eat("IF EXISTS"), cursor.table()?);
    cursor.end()?;
    let catalog = planner.catalog;
    let Some(lake) = catalog.writable_lake()? else {
        return Err(Error::unsupported("only a table of a lake can be dropped")
            .with_hint("To be rid of another, delete its folder."));
    };
    let table = match catalog.table(&name) {
        Err(error) if error.kind() == ErrorKind::NotFound && if_exists => {
            return planner.answer(RecordBatch::new_empty(Schema::empty().into()));
        }
        found => found?.0,
    };
    // The name may be spelled in another case, or stand for a table outside the lake.
    let spelled = catalog.all().remove(&name.as_str().to_lowercase()).map(|(spelled, _)| spelled);
    let is_in_lake =
        |name: &String| lake.table(name).is_ok_and(|own| own.location() == table.location());
    let name = spelled
        .filter(is_in_lake)
        .ok_or_else(|| Error::invalid(format!("`{name}` is no table of the lake")))?;
    let outcome = lake.drop_table(name)?.await?;
    planner.number("version", outcome.version, Some(outcome))
}
