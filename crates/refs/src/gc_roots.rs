//! The roots of garbage collection: the branch heads and the pins whose files must stay.
//!
//! A deleter reads the roots after it has posted its intent. Module `intent` says why.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::{ErrorKind, Result};
use prodelta_snapshot::Snapshot;

use crate::lake::Marker;
use crate::pin::PIN_FOLDER;
use crate::{Lineage, MAIN, Pin, RefEntry, RefKind, RefStatus, RefStore};

/// The latest state of the main table or of a branch.
#[derive(Debug, Clone)]
pub struct Head {
    /// `main`, or the branch's name.
    pub name: String,
    /// Its latest snapshot.
    pub state: Snapshot,
    lineage: Lineage,
}

/// The heads, entries and pins of a table. They are read one after another, not atomically.
#[derive(Debug, Clone, Default)]
pub struct GcRoots {
    /// The main table and every ready branch.
    pub heads: Vec<Head>,
    /// Every branch and tag, whatever its status.
    pub entries: Vec<RefEntry>,
    /// Every published pin, and whether it is too old to belong to a merge that is still running.
    pins: Vec<(Pin, bool)>,
}

impl RefStore {
    /// Reads the roots. They are empty, without even the head of `main`, if there is no branch, tag
    /// or pin.
    pub async fn roots(&self) -> Result<GcRoots> {
        // These reads race with the creation of a branch or tag, which writes its entry as
        // `creating`, then its pin, then a branch's log, and last its entry as `ready`.
        //
        // Pins are read before entries, so the entry of every pin that we see is seen too. In the
        // other order, a tag made between the two reads would show a pin without an owner. That pin
        // would count as unneeded, and be released or lose its files.
        //
        // Heads are read after entries, so a branch is covered by its pin if we see it as
        // `creating`, and by its head if we see it as `ready`. In the other order, a branch that
        // became ready between the two reads would have neither.
        //
        // A pin that is published after the first read is not seen. Its creator finds the deleter's
        // intent instead.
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

    /// The head of the log `name`. `None` if there is no such log, as when the branch has just been
    /// deleted.
    async fn head(&self, name: String) -> Result<Option<Head>> {
        let read = async {
            let state = Snapshot::load_if_exists(&self.log(&name)?, None).await?;
            let Some(state) = state else { return Ok(None) };
            Ok(Some(Head { name: name.clone(), lineage: Lineage::of(&state).await?, state }))
        };
        self.unless_deleted(&name, read.await).await
    }

    /// Passes on `read`, the result of reading the log `name`. If the read failed because that
    /// branch is being deleted, gives the default value instead.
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
        for head in &roots.heads {
            // If the lake commit is undone, the merge base before it is needed again.
            if Marker::is_unsettled(&head.state).await? {
                return Ok(());
            }
        }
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
    /// The roots as they would be after deleting the branch or tag `name`.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.heads.retain(|head| head.name != name);
        self.entries.retain(|entry| entry.name != name);
        self
    }

    /// How many of the last commits of `branch` neither the main table nor another branch contains.
    pub fn unmerged_commits(&self, branch: &RefEntry) -> u64 {
        let Some(own) = self.heads.iter().find(|head| head.name == branch.name) else { return 0 };
        let others = self.heads.iter().filter(|head| head.name != branch.name);
        let contained = others.filter_map(|head| head.lineage.version_of(own.state.table_id()));
        let merged = contained.chain(branch.from.as_ref().map(|fork| fork.version)).max();
        (own.state.version() + 1).saturating_sub(merged.map_or(0, |version| version + 1))
    }

    /// The pins of tags, of unfinished operations, and of every state that could be the base of a
    /// merge between two heads or tags.
    pub fn needed(&self) -> Vec<&Pin> {
        let bases = self.bases();
        let pins = self.pins.iter().enumerate();
        let needed = pins.filter(|(at, (pin, is_old))| {
            bases.contains(at) || self.has_owner(pin) || (!is_old && self.is_being_merged(pin))
        });
        needed.map(|(_, (pin, _))| pin).collect()
    }

    /// The tag or the unfinished branch that `pin` belongs to.
    pub fn owner(&self, pin: &Pin) -> Option<&RefEntry> {
        let entry = self.entries.iter().find(|entry| entry.id == pin.id)?;
        let is_made = (entry.kind, entry.status) == (RefKind::Branch, RefStatus::Ready);
        (!is_made).then_some(entry)
    }

    fn has_owner(&self, pin: &Pin) -> bool {
        self.owner(pin).is_some()
    }

    /// Whether `pin` belongs to a merge whose commit has not landed.
    pub fn is_being_merged(&self, pin: &Pin) -> bool {
        self.holder(pin).is_some_and(|target| !target.lineage.contains(&pin.state))
    }

    /// The head of the table that was forked from the pinned state or merges it, if that table
    /// still exists.
    fn holder(&self, pin: &Pin) -> Option<&Head> {
        self.heads.iter().find(|head| head.state.table_id() == pin.holder)
    }

    /// The positions of the pins that could be a merge base: for each two heads or tags, the newest
    /// pinned states that both contain.
    ///
    /// No later merge needs an older one, as a head gains ancestors only by merging what another
    /// head or tag contains now.
    fn bases(&self) -> HashSet<usize> {
        let pin = |at: usize| &self.pins[at].0;
        let owned = self.pins.iter().filter(|(pin, _)| self.has_owner(pin));
        let sides = self.heads.iter().map(|head| &head.lineage);
        let sides = sides.chain(owned.map(|(pin, _)| &pin.lineage));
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
        // If one state has several pins, keep those whose branch or tag still exists. If none has
        // one, keep the pin with the lowest ID.
        let is_orphan = |at: usize| self.holder(pin(at)).is_none() && !self.has_owner(pin(at));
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
