//! The latest state of each table, as one statement sees it.

use prodelta::{Ref, Result, Snapshot, Table};
use prodelta_snapshot::{HeldTable, Located, Resolved, TooLate};
use prodelta_view::is_same_table;

/// The first state that was seen of each table or branch. Any later use of it gets the same.
#[derive(Debug, Default)]
pub(crate) struct Heads(Vec<Snapshot>);

impl Heads {
    /// The state that `reference` names, and whether that is the latest of its table or branch.
    pub(crate) async fn state(
        &mut self,
        table: &Table,
        reference: &Ref,
    ) -> Result<(Snapshot, bool)> {
        let located = reference.locate(&HeldTable::from(table), TooLate::Refuse).await?;
        match located.point {
            Resolved::Latest => Ok((self.head(&located).await?, true)),
            _ => Ok((located.state().await?, false)),
        }
    }

    /// `reference`, or a version in its place if commits could move it, and then the latest state.
    pub(crate) async fn pin(
        &mut self,
        table: &Table,
        reference: Ref,
    ) -> Result<(Ref, Option<Snapshot>)> {
        let located = reference.locate(&HeldTable::from(table), TooLate::TakeLatest).await?;
        let head = match located.point {
            Resolved::Latest => self.head(&located).await?,
            // A time after the last commit stands for the latest state too.
            Resolved::Version(found) if reference.is_time() => match self.head(&located).await? {
                head if found >= head.version() => head,
                _ => return Ok((reference, None)),
            },
            _ => return Ok((reference, None)),
        };
        let version = Ref::version(head.version());
        Ok((reference.name().into_iter().fold(version, Ref::on), Some(head)))
    }

    async fn head(&mut self, located: &Located) -> Result<Snapshot> {
        let latest = located.table.latest().await?;
        let known = self.0.iter().find(|known| is_same_table(known, &latest)).cloned();
        self.0.extend(known.is_none().then(|| latest.clone()));
        Ok(known.unwrap_or(latest))
    }
}
