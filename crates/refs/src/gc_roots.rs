//! Everything in a family that needs files, and which pins nothing needs any more.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::{ErrorKind, Result};
use prodelta_snapshot::Snapshot;

use crate::pin::PIN_FOLDER;
use crate::{Lineage, MAIN, Pin, RefEntry, RefKind, RefStatus, RefStore};

/// The latest state of the main table or of a branch.
#[derive(Debug, Clone)]
pub struct Head {
    pub name: String,
    pub state: Snapshot,
    lineage: Lineage,
}

/// A family at about one moment.
#[derive(Debug, Clone, Default)]
pub struct GcRoots {
    pub heads: Vec<Head>,
    pub entries: Vec<RefEntry>,
    /// Each with whether it is too old to belong to a running merge.
    pins: Vec<(Pin, bool)>,
}

impl RefStore {
    /// Empty if there is no branch, tag or pin.
    pub async fn roots(&self) -> Result<GcRoots> {
        // In this order, a pin's holder is always seen, and a new branch has its pin or its head.
        let pins = self.read_all(PIN_FOLDER).await?.into_iter();
        let pins: Vec<_> = pins.map(|(_, info, pin)| (pin, self.is_stale(&info))).collect();
        let entries = self.entries().await?;
        if pins.is_empty() && entries.is_empty() {
            return Ok(GcRoots::default());
        }
        let branches =
            entries.iter().filter(|r| (r.kind, r.status) == (RefKind::Branch, RefStatus::Ready));
        let names: Vec<_> = branches.map(|r| r.name.clone()).chain([MAIN.to_owned()]).collect();
        let heads = stream::iter(names).map(|name| self.head(name));
        let heads: Vec<_> = heads.buffered(self.main().concurrency()).boxed().try_collect().await?;
        Ok(GcRoots { heads: heads.into_iter().flatten().collect(), entries, pins })
    }

    /// `None` if there is no log, as when the branch has just been deleted.
    async fn head(&self, name: String) -> Result<Option<Head>> {
        let read = async {
            let state = Snapshot::load_if_exists(&self.log(&name)?, None).await?;
            let Some(state) = state else { return Ok(None) };
            Ok(Some(Head { name: name.clone(), lineage: Lineage::of(&state).await?, state }))
        };
        self.unless_deleted(&name, read.await).await
    }

    /// What was `read` from the log `name`, or the default if that failed because the branch is
    /// being deleted.
    pub async fn unless_deleted<T: Default>(&self, name: &str, read: Result<T>) -> Result<T> {
        let Err(error) = read else { return read };
        let may_be = name != MAIN && !error.is_from_storage();
        match may_be && self.entry(name).await?.is_none_or(|r| r.status != RefStatus::Ready) {
            true => Ok(T::default()),
            false => Err(error),
        }
    }

    /// The pinned state, or `None` if the pin has been released since it was listed.
    pub async fn still_pinned(&self, pin: &Pin) -> Result<Option<Snapshot>> {
        match self.pinned(pin).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if self.pins().await?.contains(pin) { Err(error) } else { Ok(None) }
            }
            state => state.map(Some),
        }
    }

    /// Releases the pins that nothing needs, and deletes what killed operations left long ago.
    pub async fn tidy(&self) -> Result<()> {
        let roots = self.roots().await?;
        let needed: HashSet<&str> = roots.needed().into_iter().map(|pin| &*pin.id).collect();
        for (pin, _) in roots.pins.iter().filter(|(pin, _)| !needed.contains(&*pin.id)) {
            self.release(&pin.id).await?;
        }
        for (name, info) in self.main().list_folder(PIN_FOLDER, "").await? {
            let id = name.strip_suffix(".parquet").filter(|_| self.is_stale(&info));
            if id.is_some_and(|id| !needed.contains(id)) {
                self.main().file(&format!("{PIN_FOLDER}/{name}"))?.delete().await?;
            }
        }
        self.clear_intents().await
    }
}

impl GcRoots {
    /// The family as it would be without the branch or tag `name`.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.heads.retain(|head| head.name != name);
        self.entries.retain(|entry| entry.name != name);
        self
    }

    /// The pins of tags, of unfinished operations, and of every state that could be the base of a
    /// merge between two heads or tags.
    pub fn needed(&self) -> Vec<&Pin> {
        let bases = self.bases();
        let pins = self.pins.iter().enumerate();
        let needed = pins.filter(|(at, (pin, is_old))| {
            bases.contains(at) || self.is_held(pin) || (!is_old && self.is_being_merged(pin))
        });
        needed.map(|(_, (pin, _))| pin).collect()
    }

    /// The tag or the unfinished branch that `pin` belongs to.
    pub fn owner(&self, pin: &Pin) -> Option<&RefEntry> {
        let entry = self.entries.iter().find(|entry| entry.id == pin.id)?;
        let is_made = (entry.kind, entry.status) == (RefKind::Branch, RefStatus::Ready);
        (!is_made).then_some(entry)
    }

    fn is_held(&self, pin: &Pin) -> bool {
        self.owner(pin).is_some()
    }

    /// Whether `pin` is of a merge whose commit has not landed.
    pub fn is_being_merged(&self, pin: &Pin) -> bool {
        self.holder(pin).is_some_and(|target| !target.lineage.contains(&pin.state))
    }

    fn holder(&self, pin: &Pin) -> Option<&Head> {
        self.heads.iter().find(|head| head.state.table_id() == pin.holder)
    }

    /// The positions of the newest pins that some two sides both contain.
    ///
    /// Later merges need no older ones: a side only comes to contain what another side does now.
    fn bases(&self) -> HashSet<usize> {
        let pin = |at: usize| &self.pins[at].0;
        let held = self.pins.iter().filter(|(pin, _)| self.is_held(pin));
        let sides = self.heads.iter().map(|head| &head.lineage);
        let sides = sides.chain(held.map(|(pin, _)| &pin.lineage));
        let contained = |side: &Lineage| -> BTreeSet<usize> {
            (0..self.pins.len()).filter(|&at| side.contains(&pin(at).state)).collect()
        };
        let sides: Vec<_> = sides.map(contained).collect();
        let mut shared = HashSet::<Vec<usize>>::new();
        for (at, side) in sides.iter().enumerate() {
            shared.extend(
                sides[..at].iter().map(|other| side.intersection(other).copied().collect()),
            );
        }
        // Of several pins of one state, those of living branches and tags stay, or else the first.
        let is_orphan = |at: usize| self.holder(pin(at)).is_none() && !self.is_held(pin(at));
        let supersedes = |new: usize, old: usize| match pin(new).state == pin(old).state {
            true => is_orphan(old) && (!is_orphan(new) || pin(new).id < pin(old).id),
            false => pin(new).lineage.contains(&pin(old).state),
        };
        let newest = shared.iter().flat_map(|both| {
            both.iter().copied().filter(|&old| !both.iter().any(|&new| supersedes(new, old)))
        });
        newest.collect()
    }
}
