//! Change feeds, at once or as commits arrive, and what is built on them.

use std::path::PathBuf;
use std::time::Duration;

use prodelta::{Blame, Changes, Cursor, Delivery, Images, Ref, Subscribe};
use prodelta_sync::DatabaseSync;
use pyo3::prelude::*;

use crate::arguments::{Given, Names, State, choose};
use crate::errors::{invalid, to_python};
use crate::pushdown::FeedRequest;
use crate::records::{Record, history_entry, record};
use crate::rows::Rows;
use crate::runtime::wait;
use crate::table::Table;

const IMAGES: [(&str, Images); 4] = [
    ("both", Images::Both),
    ("after", Images::After),
    ("before", Images::Before),
    ("keys", Images::Keys),
];

/// The arguments that `changes` and `follow` share.
struct Feed<'a> {
    since: Option<State>,
    until: Option<State>,
    net: bool,
    key: Option<Names>,
    columns: Option<Names>,
    filter: Option<String>,
    images: &'a str,
    row_ids: bool,
    audit: bool,
}

impl Feed<'_> {
    fn of(self, table: &Table) -> PyResult<Changes> {
        Ok((table.connected()?.changes().until(State::or_latest(self.until)))
            .with(self.since.map(|state| state.0), Changes::since)
            .with_flag(self.net, Changes::net)
            .with_names(self.key, Changes::key)
            .with_names(self.columns, Changes::columns)
            .with(self.filter, Changes::filter)
            .images(choose("images", self.images, &IMAGES)?)
            .with_flag(self.row_ids, Changes::row_ids)
            .with_flag(self.audit, Changes::audit))
    }
}

#[pymethods]
impl Table {
    /// The rows that changed after the state `since`, up to `until`, with a `_change_type`.
    ///
    /// They come commit by commit or, if `net`, once for each row that differs between the two
    /// states. `key` pairs old and new rows. The table need not have the change data feed enabled.
    #[pyo3(signature = (
        since=None, until=None, *, net=false, key=None, columns=None, filter=None, images="both",
        row_ids=false, audit=false
    ))]
    fn changes(
        &self,
        py: Python<'_>,
        since: Option<State>,
        until: Option<State>,
        net: bool,
        key: Option<Names>,
        columns: Option<Names>,
        filter: Option<String>,
        images: &str,
        row_ids: bool,
        audit: bool,
    ) -> PyResult<Rows> {
        let takes_filter = filter.is_none() && images == "both";
        let is_by_version = !net && since.iter().chain(&until).all(|end| end.0.name().is_none());
        // A reader may plan the feed again, with its own filter.
        let pinned = |end: Ref| self.pinned(py, end, true).map(State);
        let until = Some(pinned(State::or_latest(until))?);
        let since = since.map(|since| pinned(since.0)).transpose()?;
        let changes =
            Feed { since, until, net, key, columns, filter, images, row_ids, audit }.of(self)?;
        let plan = wait(py, changes.clone().plan())?.into();
        Ok(Rows::of_changes(FeedRequest { plan, changes, takes_filter, is_by_version }))
    }

    /// Like `changes`, as an iterator that waits for each new commit.
    ///
    /// It resumes from `cursor`, or else from `cursor_file`. Without either, it starts at `since`
    /// or, with `snapshot`, with the present rows as inserts. It looks every `interval` seconds.
    #[pyo3(signature = (
        since=None, until=None, *, cursor=None, cursor_file=None, snapshot=false, interval=1.0,
        net=false, key=None, columns=None, filter=None, images="both", row_ids=false, audit=false
    ))]
    fn follow(
        &self,
        py: Python<'_>,
        since: Option<State>,
        until: Option<State>,
        cursor: Option<&str>,
        cursor_file: Option<PathBuf>,
        snapshot: bool,
        interval: f64,
        net: bool,
        key: Option<Names>,
        columns: Option<Names>,
        filter: Option<String>,
        images: &str,
        row_ids: bool,
        audit: bool,
    ) -> PyResult<Subscription> {
        let feed = Feed { since, until, net, key, columns, filter, images, row_ids, audit };
        let interval = Duration::try_from_secs_f64(interval)
            .map_err(|_| invalid(format!("`interval` cannot be {interval} seconds")))?;
        let subscribe = (feed.of(self)?.subscribe().interval(interval))
            .with(cursor.map(str::parse).transpose().map_err(to_python)?, Subscribe::resume)
            .with(cursor_file, Subscribe::cursor_file)
            .with_flag(snapshot, Subscribe::snapshot);
        Ok(Subscription(wait(py, subscribe.start())?.into()))
    }

    /// Each row of the state `at`, with the `_commit_*` columns of its last change.
    ///
    /// With a `key`, only changes to `columns` count, and `per_column` dates each value on its own.
    /// Where the history is gone they are null, and `_unchanged_since` has a version.
    #[pyo3(signature = (*, at=None, key=None, columns=None, filter=None, per_column=false))]
    fn blame(
        &self,
        py: Python<'_>,
        at: Option<State>,
        key: Option<Names>,
        columns: Option<Names>,
        filter: Option<String>,
        per_column: bool,
    ) -> PyResult<Rows> {
        let blame = (self.connected()?.blame().at(self.pinned(py, State::or_latest(at), false)?))
            .with_names(key, Blame::key)
            .with_names(columns, Blame::columns)
            .with(filter, Blame::filter)
            .with_flag(per_column, Blame::per_column);
        wait(py, Rows::of(move || blame.clone().stream()))
    }

    /// Makes the table `into` of a database equal to this one, and creates it if need be.
    ///
    /// `database` is a postgres:// or sqlite:// URL. Each call applies the net change since the
    /// last, in one transaction. `reload` loads all rows again.
    #[pyo3(signature = (database, into, *, key=None, reload=false))]
    fn sync<'py>(
        &self,
        py: Python<'py>,
        database: &str,
        into: String,
        key: Option<Names>,
        reload: bool,
    ) -> Record<'py> {
        let sync = DatabaseSync::new(&self.connected()?, database, into).map_err(to_python)?;
        let sync = sync.with_flag(reload, DatabaseSync::reload);
        let synced = wait(py, sync.with_names(key, DatabaseSync::key).catch_up())?;
        record!(py, Synced from synced {
            version, mode: synced.mode.to_string(), inserted, updated, deleted, reload_reason
        })
    }
}

/// A table's changes in order, as an iterator of `Delivery`. It ends only at the feed's `until`.
///
/// Only `acknowledge` moves the cursor file. So after a crash, what was not acknowledged comes again.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct Subscription(tokio::sync::Mutex<prodelta::Subscription>);

#[pymethods]
impl Subscription {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let next = wait(py, async { self.0.lock().await.next().await })?;
        next.map(|next| delivery(py, next)).transpose()
    }

    /// The next delivery, or `None` if there is none yet.
    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let next = wait(py, async { self.0.lock().await.poll().await })?;
        next.map(|next| delivery(py, next)).transpose()
    }

    /// Records in the cursor file that everything up to a delivery's `cursor` has been dealt with.
    fn acknowledge(&self, py: Python<'_>, cursor: &str) -> PyResult<()> {
        let cursor: Cursor = cursor.parse().map_err(to_python)?;
        wait(py, async { self.0.lock().await.acknowledge(&cursor).await })
    }
}

fn delivery(py: Python<'_>, delivery: Delivery) -> Record<'_> {
    record!(
        py,
        Delivery {
            commit: delivery.commit.map(|entry| history_entry(py, entry)).transpose()?,
            rows: Rows::once(delivery.rows),
            cursor: delivery.cursor.to_string(),
        }
    )
}
