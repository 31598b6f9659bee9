//! `prodelta sql`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use clap::ValueEnum;
use prodelta::{Error, Ref, Result, RowStream, Table, TableOptions};
use prodelta_datafusion::{Paths, Session, statements};
use prodelta_input::{Input, Target, names_files};

use crate::commit::Author;
use crate::exit::{Exit, was_read};
use crate::global::{Global, or_latest};
use crate::output::{Format, RowOutput};
use crate::{arguments, terminal};

#[derive(clap::Args)]
pub(crate) struct Sql {
    /// Statements, with semicolons between them; `-` or none reads standard input
    #[arg(allow_hyphen_values = true)]
    statements: Option<String>,

    /// Read the statements from FILE
    #[arg(long, short, value_name = "FILE", conflicts_with = "statements")]
    file: Option<PathBuf>,

    /// Call TABLE by NAME; may be repeated
    #[arg(long, value_name = "NAME=TABLE", value_parser = arguments::key_value)]
    table: Vec<(String, String)>,

    /// Call each table of the lake LAKE by its name, all in one state
    #[arg(long, value_name = "LAKE")]
    lake: Option<String>,

    /// Read the table NAME, or else the lake, at a version, a time, a branch or a tag [default: the latest]
    #[arg(long, value_name = "[NAME=]REF")]
    at: Vec<String>,

    /// Work on this branch of the lake, and of every table that has no --at [default: main]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,

    #[command(flatten)]
    author: Author,

    #[command(flatten)]
    rows: RowOutput,

    #[command(flatten)]
    input: Input,
}

impl Sql {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let (session, script) = (self.session(global)?, self.script()?);
        let statements = statements(&script)?;
        if statements.is_empty() {
            return Err(Error::invalid("the SQL has no statement"));
        }
        // Other formats have room for one result.
        let is_table = self.rows.format == Some(Format::Table) && self.rows.output.is_none();
        let shows_all = is_table || self.rows.is_for_a_glance();
        for (number, statement) in (1..).zip(&statements) {
            let is_shown = shows_all || number == statements.len();
            let result = self.run_one(&session, statement, is_shown, global).await;
            was_read(result).map_err(|error| match statements.len() {
                1 => error,
                _ => error.prefixed(format!("statement {number}")),
            })?;
        }
        Ok(Exit::Done)
    }

    async fn run_one(
        &self,
        session: &Session,
        sql: &str,
        is_shown: bool,
        global: &Global,
    ) -> Result<()> {
        let answer = session.execute(sql).await?;
        answer.outcome().iter().flat_map(|it| &it.warnings).for_each(|it| terminal::warn(it));
        let rows = answer.rows().await?;
        match (is_shown, answer.outcome()) {
            // A query that is not shown may still be there to fail.
            (false, _) => rows.count_rows().await.map(drop),
            (true, None) => self.rows.write(rows, global).await,
            // A caller that sees only a failure would commit the change again.
            (true, Some(outcome)) => {
                if let Err(error) = was_read(self.rows.write(rows, global).await) {
                    let version = outcome.version;
                    terminal::warn(&format!(
                        "cannot give the result: {error}. The table is at version {version}."
                    ));
                }
                Ok(())
            }
        }
    }

    fn script(&self) -> Result<String> {
        let script = match (self.statements.as_deref(), &self.file) {
            (_, Some(file)) if file != Path::new("-") => {
                std::fs::read_to_string(file).map_err(|error| {
                    Error::from(error).prefixed(format!("cannot read `{}`", file.display()))
                })?
            }
            (None, None) if io::stdin().is_terminal() => {
                return Err(Error::invalid("there is no SQL to run")
                    .with_hint("Give statements, or --file."));
            }
            (None | Some("-"), _) => io::read_to_string(io::stdin())?,
            (Some(text), _) => text.to_owned(),
        };
        Ok(script.trim_start_matches('\u{feff}').to_owned())
    }

    fn session(&self, global: &Global) -> Result<Session> {
        let at = Vec::from_iter(self.at.iter().filter_map(|text| arguments::key_value(text).ok()));
        for (name, _) in self.table.iter().chain(&at) {
            match (values_of(&self.table, name).count(), values_of(&at, name).count()) {
                (0, _) => {
                    return Err(Error::invalid(format!(
                        "--at names `{name}`, and no --table does"
                    )));
                }
                (1, 0 | 1) => {}
                _ => return Err(Error::invalid(format!("`{name}` is given twice"))),
            }
        }
        let mut session = self.with_lake(Session::new().runtime(global.runtime()), global)?;
        let paths = AnyPath {
            // The runtime exists by now, and so the copy shares it.
            global: global.clone(),
            options: self.author.table_options(),
            branch: self.branch.clone(),
            input: self.input.clone(),
        };
        for (name, location) in &self.table {
            let (paths, location) = (paths.clone(), location.clone());
            session = match values_of(&at, name).next() {
                Some(state) => {
                    let table = global.table_with(&location, paths.options)?;
                    session.table_at(name, &table, state.parse::<Ref>()?)
                }
                None if names_files(&location) => session.source(name, move || {
                    let (paths, location) = (paths.clone(), location.clone());
                    async move { paths.read(&location).await }
                }),
                None => session.table(name, &paths.table(&location)?),
            };
        }
        Ok(session.paths(paths))
    }

    fn with_lake(&self, session: Session, global: &Global) -> Result<Session> {
        let states =
            Vec::from_iter(self.at.iter().filter(|text| arguments::key_value(text).is_err()));
        let location = match (&self.lake, &states[..]) {
            (None, []) => return Ok(session),
            (Some(location), [] | [_]) => location,
            (Some(_), _) => return Err(Error::invalid("the lake's state is given twice")),
            (None, [state, ..]) => {
                return Err(Error::invalid(format!(
                    "--at {state} names no table, and there is no --lake"
                ))
                .with_hint("Write it as NAME=REF."));
            }
        };
        let lake = global.lake_with(location, self.author.table_options())?;
        let lake = self.branch.iter().try_fold(lake, |lake, name| lake.branch(name))?;
        Ok(session.lake_at(&lake, or_latest(states.first().map(|state| state.as_str()))?))
    }
}

fn values_of<'a>(pairs: &'a [(String, String)], name: &'a str) -> impl Iterator<Item = &'a str> {
    let named = pairs.iter().filter(move |(key, _)| key.to_lowercase() == name.to_lowercase());
    named.map(|(_, value)| value.as_str())
}

/// Opens a path in SQL as the other commands open their arguments.
#[derive(Clone)]
struct AnyPath {
    global: Global,
    options: TableOptions,
    branch: Option<String>,
    input: Input,
}

#[async_trait]
impl Paths for AnyPath {
    fn table(&self, path: &str) -> Result<Table> {
        let table = self.global.table_with(path, self.options.clone())?;
        self.branch.iter().try_fold(table, |table, name| table.branch(name))
    }

    fn names_files(&self, path: &str) -> bool {
        names_files(path)
    }

    async fn read(&self, path: &str) -> Result<RowStream> {
        self.global.read(&self.input, &[path.into()], Target::default()).await
    }

    async fn write(&self, path: &str, format: Option<&str>, rows: RowStream) -> Result<()> {
        if path.contains("://") {
            return Err(Error::unsupported("COPY writes only local files"));
        }
        let unknown = |name| Error::invalid(format!("COPY has no format `{name}`"));
        let format = format.map(|name| Format::from_str(name, true).map_err(|_| unknown(name)));
        RowOutput { format: format.transpose()?, output: Some(path.into()) }
            .write(rows, &self.global)
            .await
    }
}
