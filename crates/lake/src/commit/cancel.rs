//! Cancelling an aborted lake commit in one table.
//!
//! A table that has landed its part undoes it. Any other gets a *fence*: an empty commit with the
//! cancelling marker. Without that, a slow writer or a late request could still land the part.

use prodelta_branch::prepare_undo;
use prodelta_core::{DataType, Error, ErrorKind, Field, Result, Schema};
use prodelta_log::commits::read_commit;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_refs::lake::{Marker, Redo, VersionRange};
use prodelta_snapshot::Snapshot;
use prodelta_write::configuration::ConfigurationBuilder;
use prodelta_write::{Operation, Prepared, TransactionState};

use super::land::{MAX_LOST_RACES, Participant, is_passing};
use crate::state::markers::{before, marking_version};

const FENCE: &str = "FENCE";

impl Participant<'_> {
    /// Makes sure that the table has no effect of the lake commit, and never will. Returns the
    /// versions that had one.
    pub(super) async fn cancel(&self, force: bool) -> Result<Option<VersionRange>> {
        let mut lost_races = 0;
        loop {
            match self.cancel_once(force).await {
                Ok(Some(done)) => return Ok(done),
                Ok(None) => {}
                Err(error)
                    if error.kind() == ErrorKind::Conflict && lost_races < MAX_LOST_RACES =>
                {
                    lost_races += 1;
                    self.table.storage().context().back_off(lost_races).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Makes the next commit that cancelling takes. `None` if it made one, and more may be needed.
    async fn cancel_once(&self, force: bool) -> Result<Option<Option<VersionRange>>> {
        let latest = match self.table.latest_if_exists().await {
            // No commit of ours can land in a deleted branch, or in a table that we cannot read.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported)
                    && error.file().is_none() =>
            {
                return Ok(Some(None));
            }
            latest => latest?,
        };
        let (marker, cancelled) =
            (self.marker(latest.as_ref()).await?, Marker::cancelled(self.number));
        let prepared = match &latest {
            _ if marker > cancelled => return Ok(Some(None)),
            None if self.change.table_id.is_some() => return Ok(Some(None)),
            Some(latest) if marker == cancelled => {
                if latest.config().property(property::UNDOING) == Some(&self.number.to_string()) {
                    return self.set_append_only(marker, true, false).await.map(|()| None);
                }
                return self.undone_versions(latest).await.map(Some);
            }
            Some(latest) if marker == Marker::landed(self.number) => {
                match self.undo(latest).await {
                    Ok(None) => return Ok(None),
                    Ok(Some(prepared)) => prepared,
                    Err(error) if is_passing(&error) || error.kind() == ErrorKind::Conflict => {
                        return Err(error);
                    }
                    Err(_)
                        if self.marker(self.table.latest_if_exists().await?.as_ref()).await?
                            != marker =>
                    {
                        return Ok(None);
                    }
                    Err(_) if force => self.request().prepare(Fence).await?,
                    Err(error) => return Err(cannot_undo(error, self.name)),
                }
            }
            Some(latest) if latest.config().protocol().check_writable().is_err() => {
                return Ok(Some(None));
            }
            _ => self.request().prepare(Fence).await?,
        };
        if self.marker(prepared.base()).await? != marker {
            prepared.discard().await;
            return Ok(None);
        }
        prepared.land(self.number, cancelled.to_action(&self.intent.lake)).await.map(|_| None)
    }

    /// The commit that undoes the part which `latest` has. `None` if another had to be made first.
    async fn undo(&self, latest: &Snapshot) -> Result<Option<Prepared>> {
        let version = marking_version(latest, &self.intent.lake).await?;
        if !latest.config().is_append_only() {
            let key = match &self.change.redo {
                Redo::Merge { key, .. } => key.clone(),
                Redo::Actions { .. } => Vec::new(),
            };
            return prepare_undo(self.request(), version, key).await.map(Some);
        }
        // The protocol lets no commit remove rows while the table is append-only.
        let was_so = before(latest, version).await?.is_some_and(|it| it.config().is_append_only());
        self.set_append_only(Marker::landed(self.number), false, was_so).await.map(|()| None)
    }

    async fn set_append_only(&self, marker: Marker, is_on: bool, is_temporary: bool) -> Result<()> {
        let change = SetAppendOnly { lake: &self.intent.lake, marker, is_on, is_temporary };
        self.request().run(change).await.map(drop)
    }

    /// The versions from the landing to the undoing, of a table that has cancelled the commit.
    async fn undone_versions(&self, latest: &Snapshot) -> Result<Option<VersionRange>> {
        let last = marking_version(latest, &self.intent.lake).await?;
        let Some(earlier) = before(latest, last).await? else { return Ok(None) };
        if self.marker(Some(&earlier)).await? != Marker::landed(self.number) {
            return Ok(None);
        }
        let first = marking_version(&earlier, &self.intent.lake).await?;
        let info = read_commit(latest.log(), last, None).await?.commit_info.unwrap_or_default();
        let kept = info.operation() == Some(FENCE);
        Ok(Some(VersionRange { table_id: latest.table_id().to_owned(), first, last, kept }))
    }
}

fn cannot_undo(error: Error, name: &str) -> Error {
    let remedy = match error.kind() {
        ErrorKind::NotFound => "Bring back what another engine's clean-up took",
        _ => "Revert the later commits that changed its rows",
    };
    let hint = format!("{remedy}. Or recover the lake with `force`, and the table keeps its part.");
    let error = error.prefixed(format!("its part in `{name}` cannot be undone"));
    error.with_kind(ErrorKind::Invalid).with_new_hint(hint)
}

/// Changes nothing. Where there is no table, it takes version 0 as a dropped one.
struct Fence;

impl Operation for Fence {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        transaction.name(FENCE);
        if transaction.base().is_ok() {
            return Ok(());
        }
        let mut builder =
            ConfigurationBuilder::new(Schema::new(vec![Field::new("dropped", DataType::Boolean)]));
        builder.properties.insert(property::DROPPED.to_owned(), "true".to_owned());
        transaction.reconfigure(builder)
    }
}

/// Turns `delta.appendOnly` on or off, as long as the table has `marker`.
struct SetAppendOnly<'a> {
    lake: &'a str,
    marker: Marker,
    is_on: bool,
    /// Whether the table notes that it is to be turned on again.
    is_temporary: bool,
}

impl Operation for SetAppendOnly<'_> {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let base = transaction.base()?.clone();
        let is_due = if self.is_on {
            base.config().property(property::UNDOING).is_some()
        } else {
            base.config().is_append_only()
        };
        if !is_due || Marker::of(Some(&base), self.lake).await? != self.marker {
            return Ok(());
        }
        let mut metadata = base.config().metadata().clone();
        metadata
            .configuration
            .retain(|key, _| ![property::APPEND_ONLY, property::UNDOING].contains(&key.as_str()));
        metadata
            .configuration
            .extend(self.is_on.then(|| (property::APPEND_ONLY.to_owned(), "true".to_owned())));
        metadata.configuration.extend(
            self.is_temporary
                .then(|| (property::UNDOING.to_owned(), self.marker.number.to_string())),
        );
        transaction.name("SET TBLPROPERTIES");
        transaction.forbid_rebase();
        transaction
            .update_metadata(TableConfiguration::new(base.config().protocol().clone(), metadata)?);
        Ok(())
    }
}
