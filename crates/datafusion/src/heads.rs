//! The latest state of each table, as one statement sees it.

use prodelta::{Ref, Result, Snapshot, Table};

/// The first state that was seen of each table or branch. Any later use of it gets the same.
#[derive(Debug, Default)]
pub(crate) struct Heads {
    /// Those of a lake's tables, which may lie before their latest.
    of_lake: Vec<Snapshot>,
    seen: Vec<Snapshot>,
}

impl Heads {
    pub(crate) fn new(of_lake: &[Snapshot]) -> Self {
        Self { of_lake: of_lake.to_vec(), seen: Vec::new() }
    }

    /// The state that `reference` names and, if that is the latest of a table or branch, which.
    pub(crate) async fn state(
        &mut self,
        table: &Table,
        reference: &Ref,
    ) -> Result<(Snapshot, Option<Table>)> {
        let reference = self.counted_back(table, reference.clone()).await?;
        match table.head_of(reference.clone()).await? {
            Some(branch) => Ok((self.head(&branch).await?, Some(branch))),
            None => Ok((table.at(reference).await?, None)),
        }
    }

    /// `reference`, or a version in its place if commits could move it, and then the latest state.
    pub(crate) async fn pin(
        &mut self,
        table: &Table,
        reference: Ref,
    ) -> Result<(Ref, Option<Snapshot>)> {
        let reference = self.counted_back(table, reference).await?;
        let head = if reference.as_time().is_some() {
            // A time after the last commit stands for the latest state too.
            let found = table.pin(reference.clone()).await?;
            let branch = found.name().map_or(Ok(table.clone()), |name| table.branch(name))?;
            Some(self.head(&branch).await?)
                .filter(|head| found.as_version() >= Some(head.version()))
        } else if let Some(branch) = table.head_of(reference.clone()).await? {
            Some(self.head(&branch).await?)
        } else {
            None
        };
        let Some(head) = head else { return Ok((reference, None)) };
        let version = Ref::version(head.version());
        Ok((reference.name().into_iter().fold(version, Ref::on), Some(head)))
    }

    /// `reference`, but with a version in place of a count back from a latest state.
    async fn counted_back(&mut self, table: &Table, reference: Ref) -> Result<Ref> {
        let start = reference.name().map_or(Ref::latest(), Ref::named);
        if let Some(commits) = reference.as_back()
            && let Some(branch) = table.head_of(start).await?
            && let Some(version) = self.head(&branch).await?.version().checked_sub(commits)
        {
            return Ok(reference.name().into_iter().fold(Ref::version(version), Ref::on));
        }
        Ok(reference)
    }

    async fn head(&mut self, branch: &Table) -> Result<Snapshot> {
        let is_it = |state: &&Snapshot| state.storage().is_same_folder(branch.log().storage());
        if let Some(state) = self.of_lake.iter().find(is_it) {
            return Ok(state.clone());
        }
        let latest = branch.snapshot().await?;
        let known = self.seen.iter().find(|known| known.is_same_table(&latest)).cloned();
        self.seen.extend(known.is_none().then(|| latest.clone()));
        Ok(known.unwrap_or(latest))
    }
}
