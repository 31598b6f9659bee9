//! What `prodelta.spark` needs to spread a read over executors. None of it is public.

use prodelta::{Ref, ShuffleReceiver, WorkItem};
use pyo3::prelude::*;

use crate::arguments::State;
use crate::errors::{invalid, to_python};
use crate::input;
use crate::pushdown::Plan;
use crate::rows::Rows;
use crate::runtime::wait;
use crate::table::Table;

type Items = Vec<Vec<u8>>;

fn to_bytes(items: &[WorkItem]) -> prodelta::Result<Items> {
    items.iter().map(WorkItem::to_bytes).collect()
}

#[pymethods]
impl Rows {
    fn _work_items(&self, py: Python<'_>, size: u64) -> PyResult<Items> {
        match self.plan.as_ref().ok_or_else(|| invalid("these rows cannot be split"))? {
            Plan::Scan(request) => {
                wait(py, async { to_bytes(&WorkItem::of_scan(request.scan.clone(), size).await?) })
            }
            Plan::Changes(feed) => wait(py, async { to_bytes(&feed.plan.work_items(size)) }),
        }
    }

    /// The items, the senders and the receiver.
    fn _shuffle(
        &self,
        py: Python<'_>,
        size: u64,
        buckets: u32,
    ) -> PyResult<(Items, Items, Vec<u8>)> {
        let Some(Plan::Changes(feed)) = &self.plan else {
            return Err(invalid("only changes can be shuffled"));
        };
        wait(py, async {
            let parts = feed.plan.shuffle(size, buckets)?;
            Ok((to_bytes(&parts.items)?, to_bytes(&parts.senders)?, parts.receiver.to_bytes()?))
        })
    }
}

impl Table {
    /// A name for `state` that later commits do not move. Only a feed may name a time to come.
    pub(crate) fn pinned(&self, py: Python<'_>, state: Ref, for_feed: bool) -> PyResult<Ref> {
        let table = self.connected()?;
        wait(py, async {
            if state.as_time().is_some() && !for_feed {
                table.at(state.clone()).await?;
            }
            table.pin(state).await
        })
    }
}

#[pymethods]
impl Table {
    /// A name for `state` that later commits do not move. A feed may name a time that is yet to come.
    fn _pin(&self, py: Python<'_>, state: Option<State>, for_feed: bool) -> PyResult<String> {
        Ok(self.pinned(py, State::or_latest(state), for_feed)?.to_string())
    }

    fn _run_work_item(&self, py: Python<'_>, item: &[u8]) -> PyResult<Rows> {
        let item = WorkItem::from_bytes(item).map_err(to_python)?;
        wait(py, self.connected()?.run_work_item(item)).map(Rows::once)
    }

    fn _run_receiver(&self, receiver: &[u8], parcels: &Bound<'_, PyAny>) -> PyResult<Rows> {
        let (table, rows) = (self.connected()?, input::rows(parcels)?.into_rows());
        let run = async { table.run_receiver(ShuffleReceiver::from_bytes(receiver)?, rows) };
        wait(parcels.py(), run).map(Rows::once)
    }
}
