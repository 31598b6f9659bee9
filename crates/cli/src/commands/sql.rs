//! `prodelta sql`

use prodelta::{Error, Ref, Result};
use prodelta_datafusion::Session;

use crate::arguments;
use crate::commit::Author;
use crate::exit::Exit;
use crate::global::Global;
use crate::output::RowOutput;

#[derive(clap::Args)]
pub(crate) struct Sql {
    /// One statement: a query, INSERT, EXPLAIN or DIFF
    #[arg(allow_hyphen_values = true)]
    query: String,

    /// Call TABLE by NAME; may be repeated
    #[arg(long, value_name = "NAME=TABLE", value_parser = arguments::key_value)]
    table: Vec<(String, String)>,

    /// Read the table NAME at a version, a time, a branch or a tag [default: the latest version]
    #[arg(long, value_name = "NAME=REF", value_parser = arguments::key_value)]
    at: Vec<(String, String)>,

    #[command(flatten)]
    author: Author,

    #[command(flatten)]
    rows: RowOutput,
}

impl Sql {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        for (name, _) in self.table.iter().chain(&self.at) {
            match (values_of(&self.table, name).count(), values_of(&self.at, name).count()) {
                (0, _) => {
                    return Err(Error::invalid(format!(
                        "--at names `{name}`, and no --table does"
                    )));
                }
                (1, 0 | 1) => {}
                _ => return Err(Error::invalid(format!("`{name}` is given twice"))),
            }
        }
        let mut session = Session::new().runtime(global.runtime());
        for (name, location) in &self.table {
            let state: Ref = crate::global::or_latest(values_of(&self.at, name).next())?;
            let table = global.table_with(location, self.author.table_options())?;
            session = session.table_at(name, &table, state);
        }
        self.rows.write(session.rows(&self.query).await?, global).await?;
        Ok(Exit::Done)
    }
}

fn values_of<'a>(pairs: &'a [(String, String)], name: &'a str) -> impl Iterator<Item = &'a str> {
    let named = pairs.iter().filter(move |(key, _)| key.to_lowercase() == name.to_lowercase());
    named.map(|(_, value)| value.as_str())
}
