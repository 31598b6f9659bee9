//! Which stretches of old files a new row group was made of.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::survey::{Landmark, Surveyed};
use crate::plan::{Placed, Slice};

/// A stretch goes on past this many landmarks that were deleted or changed.
const MAX_SKIPPED: usize = 8;
/// Starting to read within a file costs about as much as consolidating this many landmarks' rows.
const MIN_LANDMARKS: usize = 16;

/// Every row of both sides is in exactly one place here.
pub(super) struct Routes {
    pub(super) routes: Vec<Route>,
    /// Old files of which no new row group has a stretch.
    pub(super) unvisited: Vec<Slice>,
}

/// One row group of a new file, and the old rows to read beside it.
pub(super) struct Route {
    pub(super) placed: Placed,
    /// A position among the row groups that the reader gives.
    pub(super) row_group: usize,
    pub(super) stretches: Vec<Stretch>,
    /// In the order of the new rows.
    pub(super) links: Vec<Link>,
}

/// Consecutive rows of an old file.
#[derive(Clone)]
pub(super) struct Stretch {
    pub(super) placed: Placed,
    pub(super) positions: Range<u64>,
    pub(super) deleted: Arc<RoaringTreemap>,
}

/// A row that seems to be on both sides.
#[derive(Debug, Clone, Copy)]
pub(super) struct Link {
    pub(super) new_position: u64,
    pub(super) stretch: usize,
    pub(super) old_position: u64,
}

/// A landmark of the old side.
#[derive(Clone, Copy)]
struct Place {
    file: usize,
    /// Among the file's landmarks.
    nth: usize,
    position: u64,
}

/// New positions with their old places, which ascend within one file.
type Chain = Vec<(u64, Place)>;

pub(super) fn find(old: Vec<Surveyed>, new: Vec<Surveyed>) -> Routes {
    let places = unique_places(&old);
    let mut routes = Vec::new();
    // For each old file: where its stretches start, with their route and their number in it.
    let mut starts = vec![Vec::new(); old.len()];
    for file in new {
        for (row_group, landmarks) in file.landmarks.iter().enumerate() {
            let (mut stretches, mut links) = (Vec::new(), Vec::new());
            for chain in chains(landmarks, &places) {
                let first = chain[0].1;
                let Surveyed { slice, rows, deleted, landmarks } = &old[first.file];
                let in_file: usize = landmarks.iter().map(Vec::len).sum();
                if chain.len() < MIN_LANDMARKS.min(in_file.div_ceil(2)) {
                    continue;
                }
                let stretch = stretches.len();
                starts[first.file].push((first.position, routes.len(), stretch));
                let (placed, deleted) = (slice.placed.clone(), deleted.clone());
                stretches.push(Stretch { placed, positions: 0..*rows, deleted });
                links.extend(chain.into_iter().map(|(new_position, place)| Link {
                    new_position,
                    stretch,
                    old_position: place.position,
                }));
            }
            links.sort_unstable_by_key(|link| link.new_position);
            routes.push(Route { placed: file.slice.placed.clone(), row_group, stretches, links });
        }
    }
    // Each stretch ends where the next begins, so that together they cover their file once.
    let mut unvisited = Vec::new();
    for (file, mut starts) in old.into_iter().zip(starts) {
        starts.sort_unstable();
        for pair in starts.windows(2) {
            let ((_, route, stretch), (border, next_route, next)) = (pair[0], pair[1]);
            routes[route].stretches[stretch].positions.end = border;
            routes[next_route].stretches[next].positions.start = border;
        }
        unvisited.extend(starts.is_empty().then_some(file.slice));
    }
    Routes { routes, unvisited }
}

/// The landmarks by hash, with `None` for one that stands in several places.
fn unique_places(old: &[Surveyed]) -> HashMap<u64, Option<Place>> {
    let mut places = HashMap::new();
    for (file, surveyed) in old.iter().enumerate() {
        for (nth, &Landmark { hash, position }) in surveyed.landmarks.iter().flatten().enumerate() {
            let place = Some(Place { file, nth, position });
            places.entry(hash).and_modify(|known| *known = None).or_insert(place);
        }
    }
    places
}

fn chains(landmarks: &[Landmark], places: &HashMap<u64, Option<Place>>) -> Vec<Chain> {
    let mut chains: Vec<Chain> = Vec::new();
    let mut by_last_place = HashMap::new();
    for landmark in landmarks {
        let Some(&Some(place)) = places.get(&landmark.hash) else { continue };
        let mut before = (place.nth.saturating_sub(MAX_SKIPPED + 1)..place.nth).rev();
        let chain = before.find_map(|nth| by_last_place.remove(&(place.file, nth)));
        let chain = chain.unwrap_or_else(|| {
            chains.push(Vec::new());
            chains.len() - 1
        });
        chains[chain].push((landmark.position, place));
        by_last_place.insert((place.file, place.nth), chain);
    }
    chains
}
