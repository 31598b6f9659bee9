//! What a commit changes in a table's definition, in the catalog's words.

use prodelta_core::{Error, Result};
use prodelta_log::actions::{Actions, CommitInfo, FileKind, Metadata};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Protocol;
use serde_json::{Map, Value, json};

/// The domains that the catalog keeps. It refuses others.
const DOMAINS: [&str; 2] = ["delta.clustering", "delta.rowTracking"];

/// The keys of the log's types that the API spells otherwise.
const TYPE_KEYS: [(&str, &str); 5] = [
    ("elementType", "element-type"),
    ("containsNull", "contains-null"),
    ("keyType", "key-type"),
    ("valueType", "value-type"),
    ("valueContainsNull", "value-contains-null"),
];

/// The body of a request that applies `updates` to the table `id`.
pub(crate) fn request(id: &str, updates: Vec<Value>) -> Value {
    json!({"requirements": [{"type": "assert-table-uuid", "uuid": id}], "updates": updates})
}

/// The updates that keep the catalog in step with `actions`, which follow the configuration `base`.
pub(crate) fn of_commit(
    actions: &Actions,
    base: Option<&TableConfiguration>,
) -> Result<Vec<Value>> {
    let mut updates = Vec::new();
    let mut push = |action: &str, key: &str, value: Value| {
        updates.push(json!({"action": action, key: value}));
    };
    if let Some(new) = &actions.protocol {
        push("set-protocol", "protocol", protocol(new));
    }
    if let Some(new) = &actions.metadata {
        let none = Metadata::default();
        let old = base.map_or(&none, TableConfiguration::metadata);
        if new.schema_string != old.schema_string {
            push("set-columns", "columns", columns(new)?);
        }
        if new.partition_columns != old.partition_columns {
            push("set-partition-columns", "partition-columns", json!(new.partition_columns));
        }
        if new.description != old.description {
            push(
                "set-table-comment",
                "comment",
                json!(new.description.as_deref().unwrap_or_default()),
            );
        }
        let (old, new) = (&*old.configuration, &*new.configuration);
        let set = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
        let set = Map::from_iter(set.map(|(key, value)| (key.clone(), json!(value))));
        if !set.is_empty() {
            push("set-properties", "updates", set.into());
        }
        let removed = Vec::from_iter(old.keys().filter(|key| !new.contains_key(*key)));
        if !removed.is_empty() {
            push("remove-properties", "removals", json!(removed));
        }
    }
    let set = domains(actions)?;
    if !set.is_empty() {
        push("set-domain-metadata", "updates", set.into());
    }
    let is_removed = |name: &&str| actions.domains.get(*name).is_some_and(|it| it.removed);
    let removed = Vec::from_iter(DOMAINS.into_iter().filter(is_removed));
    if !removed.is_empty() {
        push("remove-domain-metadata", "domains", json!(removed));
    }
    Ok(updates)
}

pub(crate) fn protocol(protocol: &Protocol) -> Value {
    json!({
        "min-reader-version": protocol.min_reader_version,
        "min-writer-version": protocol.min_writer_version,
        "reader-features": protocol.reader_features,
        "writer-features": protocol.writer_features,
    })
}

pub(crate) fn columns(metadata: &Metadata) -> Result<Value> {
    let mut schema = parsed(&metadata.schema_string)?;
    respell(&mut schema);
    Ok(schema)
}

/// The catalog's domains that `actions` set.
pub(crate) fn domains(actions: &Actions) -> Result<Map<String, Value>> {
    let set = DOMAINS.iter().filter_map(|name| actions.domains.get(*name)).filter(|it| !it.removed);
    set.map(|it| Ok((it.domain.clone(), parsed(&it.configuration)?))).collect()
}

/// The commit's in-commit timestamp, or else the writer's time.
pub(crate) fn timestamp(actions: &Actions) -> Result<i64> {
    let time = |info: &CommitInfo| info.in_commit_timestamp().or(info.0["timestamp"].as_i64());
    actions
        .commit_info
        .as_ref()
        .and_then(time)
        .ok_or_else(|| Error::invalid("the commit has no time"))
}

/// The counts by which the catalog schedules its own upkeep of the table.
pub(crate) fn metrics(id: &str, actions: &Actions) -> Value {
    let [(files_added, bytes_added), (files_removed, bytes_removed)] =
        [FileKind::Add, FileKind::Remove].map(|kind| {
            actions
                .files_of(kind)
                .fold((0_u64, 0), |(count, bytes), file| (count + 1, bytes + file.size))
        });
    let report = json!({
        "num-files-added": files_added,
        "num-bytes-added": bytes_added,
        "num-files-removed": files_removed,
        "num-bytes-removed": bytes_removed,
    });
    json!({"table-id": id, "report": {"commit-report": report}})
}

fn parsed(text: &str) -> Result<Value> {
    serde_json::from_str(text)
        .map_err(|error| Error::invalid(format!("the commit has invalid JSON: {error}")))
}

/// A field's metadata is the user's, and keeps its keys.
fn respell(data_type: &mut Value) {
    let Some(object) = data_type.as_object_mut() else { return };
    for (logged, wanted) in TYPE_KEYS {
        if let Some(mut inner) = object.remove(logged) {
            respell(&mut inner);
            object.insert(wanted.to_owned(), inner);
        }
    }
    let fields = object.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten();
    fields.filter_map(|field| field.get_mut("type")).for_each(respell);
}
