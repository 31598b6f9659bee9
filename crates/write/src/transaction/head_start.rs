//! Storing the files of a small append while the log is still being listed.
//!
//! An append needs nothing of a table but its configuration, and the state that the table holds
//! nearly always has the latest. If it turns out not to, the files are deleted, and the append runs
//! as any other operation does.

use std::pin::pin;

use futures::future::{self, Either};
use prodelta_core::Result;
use prodelta_snapshot::Snapshot;

use super::conflicts::has_identities;
use super::{Operation, Request, TransactionState};

impl Request {
    /// Awaits `begun`, a transaction on the latest state. Returns true with it if `operation` has
    /// been staged in it meanwhile.
    pub(super) async fn with_head_start(
        &self,
        operation: &mut impl Operation,
        begun: impl Future<Output = Result<TransactionState>>,
    ) -> Result<(TransactionState, bool)> {
        let Some(held) = self.state_to_start_on() else { return Ok((begun.await?, false)) };
        let (copy, begun) = (pin!(operation.copy_of_small_append()), pin!(begun));
        let (copy, begun) = match future::select(begun, copy).await {
            Either::Left((begun, _)) => return Ok((begun?, false)),
            Either::Right((None, begun)) => return Ok((begun.await?, false)),
            Either::Right((Some(copy), begun)) => (copy, begun),
        };
        let mut early = TransactionState::on(self.clone(), Some(held));
        let (begun, staged) = futures::join!(begun, early.stage(copy));
        match begun {
            Ok(latest) if staged.is_ok() && early.holds_on(&latest) => {
                Ok((TransactionState { base: latest.base, ..early }, true))
            }
            begun => {
                early.new_files.delete(early.storage().concurrency()).await;
                Ok((begun?, false))
            }
        }
    }

    /// The held state, if listing the log takes a round trip and cannot show that nothing is to be written.
    fn state_to_start_on(&self) -> Option<Snapshot> {
        let options = &self.options;
        let is_unconditional = options.app_versions.is_empty()
            && options.expected_app_versions.is_empty()
            && options.expected_version.is_none()
            && self.base.is_none()
            && self.reads.is_empty();
        let held =
            self.table.held().filter(|_| is_unconditional && !self.table.storage().is_local());
        // An append that gives out identities changes the configuration.
        held.filter(|state| {
            state.config().protocol().check_writable().is_ok() && !has_identities(state.config())
        })
    }
}

impl TransactionState {
    /// Whether the same would have been staged in `latest`.
    fn holds_on(&self, latest: &Self) -> bool {
        let states = self.existing().zip(latest.existing());
        self.new_config.is_none()
            && self.is_blind_append()
            && states.is_some_and(|(held, latest)| held.config() == latest.config())
    }
}
