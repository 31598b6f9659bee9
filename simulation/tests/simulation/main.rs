//! A few hundred seeds, and checks of the simulation itself.

use std::ops::Range;

use prodelta_simulation::{Interruption, Store, Tally, interrupt_every_request, run, run_lake};

/// Each of these must happen in any 150 seeds, or the seeds prove less than they seem to.
const EVENTS: [&str; 18] = [
    "branch merges",
    "commits in doubt",
    "conflicts",
    "deliveries",
    "edits side by side",
    "files vacuumed",
    "futures cancelled",
    "log files cleaned up",
    "processes killed",
    "reads",
    "replies lost",
    "requests refused",
    "requests sent twice",
    "requests that landed late",
    "restores",
    "transactions",
    "view refreshes",
    "writes to a full disk",
];

/// What a catalog forbids.
const UPKEEP: [&str; 3] = ["branch merges", "files vacuumed", "log files cleaned up"];

fn assert_sound(seeds: Range<u64>, store: Store) {
    let mut total = Tally::new();
    for seed in seeds {
        let run = run(seed, store, false);
        let flag = if store == Store::Catalog { " --catalog" } else { "" };
        let again = format!("cargo run -p prodelta-simulation -- --seed {seed} --trace{flag}");
        assert_eq!(run.violation, None, "seed {seed}: see `{again}`");
        run.tally.into_iter().for_each(|(what, times)| *total.entry(what).or_default() += times);
    }
    for event in EVENTS.into_iter().filter(|it| store == Store::Sound || !UPKEEP.contains(it)) {
        assert!(total.get(event) > Some(&0), "no {event} in {total:#?}");
    }
}

#[test]
fn every_promise_holds_in_the_first_seeds() {
    assert_sound(0..150, Store::Sound);
}

#[test]
fn every_promise_holds_in_the_next_seeds() {
    assert_sound(150..300, Store::Sound);
}

#[test]
fn every_promise_holds_under_a_catalog() {
    assert_sound(0..150, Store::Catalog);
}

#[test]
fn every_promise_holds_in_seeds_with_rare_coincidences() {
    for seed in [16_014, 20_026, 24_480, 28_204, 31_293, 40_581, 47_291, 76_474, 92_025] {
        assert_eq!(run(seed, Store::Sound, false).violation, None, "seed {seed}");
    }
}

#[test]
fn a_seed_does_the_same_each_time() {
    for seed in 0..12 {
        let [first, again] = [(); 2].map(|()| run(seed, Store::Sound, true).trace);
        let difference = first.iter().zip(&again).find(|(first, again)| first != again);
        assert_eq!((difference, first.len()), (None, again.len()), "seed {seed}");
    }
}

#[test]
fn a_store_or_a_catalog_that_gives_a_version_twice_is_found_out() {
    for store in [Store::WithoutPutIfAbsent, Store::CatalogWithoutOrder] {
        let found = (0..20).find_map(|seed| run(seed, store, false).violation).unwrap().to_string();
        assert!(found.contains("replaced another") || found.contains("repeats"), "{found}");
    }
}

#[test]
fn a_full_disk_and_a_cancelled_future_leave_the_table_as_it_was() {
    for (interruption, fewest) in [(Interruption::FullDisk, 15), (Interruption::Cancel, 50)] {
        for seed in 0..4 {
            let run = interrupt_every_request(seed, interruption);
            assert_eq!(run.violation, None, "{interruption:?} with seed {seed}");
            assert!(run.tally["edits interrupted"] >= fewest, "{:?}", run.tally);
        }
    }
}

#[test]
fn no_reader_of_a_lake_sees_a_part_of_a_commit() {
    let mut total = Tally::new();
    for seed in 0..120 {
        let run = run_lake(seed, Store::Sound, false);
        assert_eq!(
            run.violation, None,
            "see `cargo run -p prodelta-simulation -- --lake --seed {seed} --trace`"
        );
        run.tally.into_iter().for_each(|(what, times)| *total.entry(what).or_default() += times);
    }
    let events = [
        "files vacuumed",
        "lake commits",
        "lake commits abandoned",
        "lake commits undone",
        "processes killed",
        "reads beside an unfinished lake commit",
        "replies lost",
        "tags read",
    ];
    for event in events {
        assert!(total.get(event) > Some(&0), "no {event} in {total:#?}");
    }
}

#[test]
fn a_lake_without_its_intents_is_found_out() {
    let mut found =
        (0..200).filter_map(|seed| run_lake(seed, Store::WithoutIntents, false).violation);
    assert!(found.any(|violation| violation.to_string().contains("a part of a lake commit")));
}
