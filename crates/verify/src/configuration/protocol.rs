//! The form of a `protocol` action.

use prodelta_log::protocol::{Feature, Protocol};

use crate::clause::{Clause, Findings};

/// Each feature that needs another, with that one and the clause that says so.
const DEPENDENCIES: [(Feature, Feature, Clause); 3] = [
    (Feature::ROW_TRACKING, Feature::DOMAIN_METADATA, Clause::ROW_TRACKING),
    (Feature::CLUSTERING, Feature::DOMAIN_METADATA, Clause::CLUSTERED_TABLE),
    (Feature::VARIANT_SHREDDING, Feature::VARIANT, Clause::VARIANT_SHREDDING),
];

pub(super) fn check(protocol: &Protocol, found: &mut Findings) {
    let (reader, writer) = (protocol.min_reader_version, protocol.min_writer_version);
    let versions = format!("the protocol ({reader}, {writer})");
    if reader < 1 || writer < 1 {
        found.add(Clause::PROTOCOL_EVOLUTION, format!("{versions} has a version below 1"));
    }
    if reader == 3 && writer < 7 {
        found.add(Clause::TABLE_FEATURES, format!("{versions} lists features only for readers"));
    }
    for (list, is_there, is_due) in [
        ("readerFeatures", protocol.reader_features.is_some(), reader >= 3),
        ("writerFeatures", protocol.writer_features.is_some(), writer >= 7),
    ] {
        if is_there != is_due {
            let fault = if is_due { "lacks" } else { "must not have" };
            found.add(Clause::TABLE_FEATURES, format!("{versions} {fault} `{list}`"));
        }
    }
    check_lists(protocol, found);
    for (feature, needed, clause) in DEPENDENCIES {
        if protocol.has(feature) && !protocol.has(needed) {
            let (feature, needed) = (feature.name, needed.name);
            found.add(clause, format!("the protocol has `{feature}` without `{needed}`"));
        }
    }
}

/// A feature that readers need must be in both lists.
fn check_lists(protocol: &Protocol, found: &mut Findings) {
    let [readers, writers] = [&protocol.reader_features, &protocol.writer_features]
        .map(|list| list.as_deref().unwrap_or_default());
    for name in readers.iter().filter(|name| !writers.contains(name)) {
        found.add(Clause::TABLE_FEATURES, format!("`{name}` is listed only for readers"));
    }
    let readers_miss = |feature: Feature| match Protocol::lowest(&[feature]).min_reader_version {
        1 => false,
        // Reader version 2 has column mapping without listing it.
        2 => protocol.min_reader_version != 2,
        _ => true,
    };
    for name in writers.iter().filter(|name| !readers.contains(name)) {
        if Feature::named(name).is_some_and(readers_miss) {
            let what = format!("`{name}` is listed only for writers, but readers need it too");
            found.add(Clause::TABLE_FEATURES, what);
        }
    }
}
