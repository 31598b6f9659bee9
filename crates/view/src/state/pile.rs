//! Weighted rows that can be read several times, from memory or from a temporary file.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use prodelta_core::Result;
use prodelta_core::tasks::compute;
use prodelta_zset::{Spill, ZSet};

use super::sorter::{unweighted, weighted, weighted_schema};

pub(crate) type Sets = Box<dyn Iterator<Item = Result<ZSet>> + Send>;

#[derive(Clone)]
pub(crate) enum Pile {
    Held(Vec<ZSet>),
    Spilled(Arc<Spill>, SchemaRef),
}

/// Makes a spilled [`Pile`].
#[derive(Default)]
pub(crate) struct PileWriter(Option<(Spill, SchemaRef)>);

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
    pub(crate) async fn push(&mut self, set: ZSet) -> Result<()> {
        if set.is_empty() {
            return Ok(());
        }
        let started = self.0.take();
        let pushed = compute(move || {
            let stored = weighted_schema(set.rows().schema_ref());
            let (mut file, schema) = match started {
                Some(started) => started,
                None => (Spill::new(stored.clone())?, set.rows().schema()),
            };
            file.push(&weighted(&set, &stored)?).map(|()| (file, schema))
        });
        self.0 = Some(pushed.await?);
        Ok(())
    }

    pub(crate) fn finish(self) -> Pile {
        self.0.map_or(Pile::Held(Vec::new()), |(file, schema)| Pile::Spilled(file.into(), schema))
    }
}
