//! Weighted rows that can be read several times, from memory or from a temporary file.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use prodelta_core::Result;
use prodelta_core::tasks::compute;
use prodelta_zset::{Spill, ZSet, retained_bytes};

use super::sorter::{unweighted, weighted, weighted_schema};

const MAX_HELD_BYTES: usize = 1 << 20;

pub(crate) type Sets = Box<dyn Iterator<Item = Result<ZSet>> + Send>;

#[derive(Clone)]
pub(crate) enum Pile {
    Held(Vec<ZSet>),
    Spilled(Arc<Spill>, SchemaRef),
}

/// Makes a [`Pile`].
#[derive(Default)]
pub(crate) struct PileWriter {
    may_hold: bool,
    /// A small first set, until another comes.
    held: Option<ZSet>,
    spilled: Option<(Spill, SchemaRef)>,
}

impl Pile {
    pub(crate) fn of(set: ZSet) -> Self {
        Self::Held(Vec::from_iter(Some(set).filter(|set| !set.is_empty())))
    }

    pub(crate) fn batches(&self) -> Sets {
        match self.clone() {
            Self::Held(sets) => Box::new(sets.into_iter().map(Ok)),
            Self::Spilled(file, schema) => {
                Box::new(file.reader().map(move |rows| unweighted(&rows?, &schema)))
            }
        }
    }

    /// The batches of each of `piles`, unless one is spilled.
    pub(crate) fn all_held(piles: &[Self]) -> Option<Vec<&[ZSet]>> {
        let held = piles.iter().map(|pile| match pile {
            Self::Held(sets) => Some(sets.as_slice()),
            Self::Spilled(..) => None,
        });
        held.collect()
    }
}

impl PileWriter {
    /// A writer whose pile needs no file if it is one small set.
    pub(crate) fn holding_a_small_set() -> Self {
        Self { may_hold: true, ..Self::default() }
    }

    pub(crate) async fn push(&mut self, set: ZSet) -> Result<()> {
        if set.is_empty() {
            return Ok(());
        }
        if let Some(first) = self.held.take() {
            self.spill(first).await?;
        }
        if self.may_hold && self.spilled.is_none() && retained_bytes(set.rows()) <= MAX_HELD_BYTES {
            self.held = Some(set);
            return Ok(());
        }
        self.spill(set).await
    }

    async fn spill(&mut self, set: ZSet) -> Result<()> {
        let started = self.spilled.take();
        let pushed = compute(move || {
            let stored = weighted_schema(set.rows().schema_ref());
            let (mut file, schema) = match started {
                Some(started) => started,
                None => (Spill::new(stored.clone())?, set.rows().schema()),
            };
            file.push(&weighted(&set, &stored)?).map(|()| (file, schema))
        });
        self.spilled = Some(pushed.await?);
        Ok(())
    }

    pub(crate) fn finish(self) -> Pile {
        match self.spilled {
            Some((file, schema)) => Pile::Spilled(file.into(), schema),
            None => self.held.map_or(Pile::Held(Vec::new()), Pile::of),
        }
    }
}
