//! Mistakes in the protocol and the metadata, and in how they change.

use serde_json::{Value, json};

use super::planted::{CONSISTENCY, Planted, domain, edited, marked, operation, plain, versions};
use crate::maintenance::with_properties;
use crate::support::actions::{Edit, features, field, metadata, metadata_of, protocol, remove};
use crate::support::{batch, longs};

const FEATURES: &str = "Table Features";
const MAPPING: &str = "Column Mapping";

#[tokio::test]
async fn a_feature_that_is_used_must_be_declared() {
    let (t, none) = (Planted::new(), &features(&[], &[]));
    let set = |key: &str, value: &str| with_properties(json!({key: value}));
    let on = |key: &str| set(key, "true");
    for (m, clause, feature) in [
        (on("delta.appendOnly"), "Append-only", "appendOnly"),
        (on("delta.enableChangeDataFeed"), "Add CDC File", "changeDataFeed"),
        (on("delta.enableDeletionVectors"), "Deletion Vectors", "deletionVectors"),
        (on("delta.enableInCommitTimestamps"), "In-Commit", "inCommitTimestamp"),
        (on("delta.enableRowTracking"), "Row Tracking", "rowTracking"),
        (on("delta.enableTypeWidening"), "Type Widening", "typeWidening"),
        (on("delta.enableVariantShredding"), "Variant Shredding", "variantShredding"),
        (set("delta.checkpointPolicy", "v2"), "V2 Checkpoint", "v2Checkpoint"),
        (set("delta.columnMapping.mode", "name"), MAPPING, "columnMapping"),
        (set("delta.constraints.c", "id > 0"), "CHECK", "checkConstraints"),
        (marked(json!({"delta.invariants": "{}"})), "Column Invariants", "invariants"),
        (marked(json!({"CURRENT_DEFAULT": "1"})), "Default Columns", "allowColumnDefaults"),
        (marked(json!({"delta.typeChanges": []})), "Type Widening", "typeWidening"),
        (marked(json!({"delta.generationExpression": "1"})), "Generated", "generatedColumns"),
        (marked(json!({"delta.identity.start": 1})), "Identity", "identityColumns"),
        (metadata(&[("at", "timestamp_ntz")]), "Timestamp without", "timestampNtz"),
        (metadata(&[("v", "variant")]), "Variant Data Type", "variantType"),
    ] {
        // The second commit inherits the fault, and is not blamed.
        t.assert_breaks(&[&[none, &m], &[&m]], clause, &format!("the feature `{feature}`")).await;
    }
    let d = &domain("d", json!({}));
    t.assert_breaks(&[&[none, &plain(), d]], "Domain Metadata", "`domainMetadata`").await;
    t.assert_sound(&[&[none, &set("delta.enableDeletionVectors", "false")]]).await;
    t.assert_sound(&[&[&protocol(), &marked(json!({"delta.generationExpression": "1"}))]]).await;
}

#[tokio::test]
async fn a_protocol_must_be_well_formed_and_keep_its_features() {
    let (t, m) = (Planted::new(), &plain());
    let listing = |readers: Value, writers: Value| {
        edited(&versions(3, 7), json!({"readerFeatures": readers, "writerFeatures": writers}))
    };
    for (p, clause, words) in [
        (versions(0, 2), "Protocol Evolution", "below 1"),
        (versions(1, 7), FEATURES, "lacks `writerFeatures`"),
        (versions(1, 2).with("readerFeatures", json!([])), FEATURES, "must not have `reader"),
        (versions(3, 6).with("readerFeatures", json!([])), FEATURES, "only for readers"),
        (listing(json!(["deletionVectors"]), json!([])), FEATURES, "only for readers"),
        (listing(json!([]), json!(["deletionVectors"])), FEATURES, "only for writers"),
        (features(&[], &["rowTracking"]), "Row Tracking", "without `domainMetadata`"),
    ] {
        t.assert_breaks(&[&[&p, m]], clause, words).await;
    }
    let (with, without) = (&features(&["deletionVectors"], &[]), &features(&[], &[]));
    t.assert_breaks(&[&[with, m], &[without]], FEATURES, "loses the feature").await;
    t.assert_breaks(&[&[&versions(1, 3), m], &[&protocol()]], FEATURES, "`checkConstraints`").await;
    t.assert_sound(&[&[with, m], &[&operation("DROP FEATURE"), without]]).await;
    t.assert_sound(&[&[&versions(1, 4), m], &[with]]).await;
}

#[tokio::test]
async fn metadata_must_not_contradict_itself() {
    let (t, p) = (Planted::new(), &versions(1, 6));
    let two = &metadata(&[("id", "long"), ("p", "long")]);
    let list = json!({"type": "array", "elementType": "long", "containsNull": true});
    let by = |m: &Value, columns: &[&str]| edited(m, json!({"partitionColumns": columns}));
    let feed = json!({"configuration": {"delta.enableChangeDataFeed": "true"}});
    for (m, clause, words) in [
        (metadata(&[("id", "long"), ("ID", "long")]), "Schema Serialization", "twice"),
        (by(two, &["p", "p"]), "Change Metadata", "named twice"),
        (by(two, &["q"]), "Change Metadata", "lacks partition column `q`"),
        (by(&metadata_of(vec![field("p", list, json!({}))]), &["p"]), "Partition Value", "nested"),
        (edited(&metadata(&[("_change_type", "long")]), feed), "Add CDC File", "also adds"),
        (marked(json!({"delta.identity.start": 1, "delta.identity.step": 0})), "Identity", "step"),
        (marked(json!({"delta.invariants": "id > 0"})), "Column Invariants", "malformed"),
        (with_properties(json!({"delta.constraints.c": "x > 0"})), "CHECK", "no column `x`"),
    ] {
        t.assert_breaks(&[&[p, &m], &[two]], clause, words).await;
    }
}

#[tokio::test]
async fn while_files_stay_a_table_keeps_its_id_and_only_widens_its_types() {
    const WIDENING: &str = "Type Widening";
    let t = Planted::new();
    let (p, m, a) = (&features(&["typeWidening"], &[]), &plain(), &t.ids("a", &[1]));
    let (r, other) = (&remove(a), &edited(m, json!({"id": "other"})));
    t.assert_breaks(&[&[p, m, a], &[other]], "Change Metadata", "ID changes").await;
    let text = &metadata(&[("id", "string")]).with("id", json!("other"));
    t.assert_sound(&[&[p, m, a], &[text, r]]).await;
    let text = &metadata(&[("id", "string")]);
    t.assert_breaks(&[&[p, m, a], &[text], &[r]], CONSISTENCY, "from bigint to string").await;
    let wide = |metadata| metadata_of(vec![field("id", json!("decimal(20,0)"), metadata)]);
    let on = |m: Value| m.with("configuration", json!({"delta.enableTypeWidening": "true"}));
    let noted = json!({"delta.typeChanges": [{"fromType": "long", "toType": "decimal(20,0)"}]});
    t.assert_sound(&[&[p, m, a], &[&on(wide(noted.clone()))]]).await;
    t.assert_breaks(&[&[p, m, a], &[&wide(noted)]], WIDENING, "is not enabled").await;
    t.assert_breaks(&[&[p, m, a], &[&on(wide(json!({})))]], WIDENING, "`delta.typeChanges`").await;
}

/// The metadata of a table with these columns, as (name, physical name, ID).
fn mapped(mode: &str, max_id: i64, columns: &[(&str, &str, i64)]) -> Value {
    let fields = columns.iter().map(|(name, physical, id)| {
        let keys =
            json!({"delta.columnMapping.physicalName": physical, "delta.columnMapping.id": id});
        field(name, json!("long"), keys)
    });
    let max_id = max_id.to_string();
    let properties =
        json!({"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": max_id});
    metadata_of(fields.collect()).with("configuration", properties)
}

#[tokio::test]
async fn column_mapping_keeps_columns_apart() {
    let (t, p) = (Planted::new(), &versions(2, 5));
    let (x, y) = (("x", "c1", 1), ("y", "c2", 2));
    let (m, a) = (&mapped("name", 2, &[x, y]), &t.file("a", &batch([("c1", longs([1]))])));
    let bare = &marked(json!({"delta.columnMapping.id": 1}));
    let bare = &edited(bare, json!({"configuration": m["metaData"]["configuration"]}));
    t.assert_breaks(&[&[p, bare]], MAPPING, "has no physical name").await;
    t.assert_breaks(&[&[&versions(2, 2), m]], MAPPING, "needs the feature").await;
    t.assert_breaks(&[&[p, &mapped("name", 1, &[x, y])]], MAPPING, "has the ID 2, but").await;
    t.assert_breaks(&[&[p, &mapped("name", 2, &[x, ("y", "c2", 1)])]], MAPPING, "shares").await;

    let misnamed = &a.clone().with_stats(json!({"nullCount": {"x": 0}}));
    t.assert_breaks(&[&[p, m, misnamed]], MAPPING, "`x`, no physical name").await;

    let dropped = &mapped("name", 2, &[x]);
    t.assert_sound(&[
        &[p, m, a],
        &[dropped],
        &[&mapped("name", 3, &[("z", "c1", 1), ("y", "c3", 3)])],
    ])
    .await;
    t.assert_sound(&[&[p, m, a], &[dropped], &[&operation("RESTORE"), m]]).await;
    for (next, words) in [
        (mapped("name", 1, &[x]), "falls from 2 to 1"),
        (mapped("name", 3, &[x, ("y", "c2", 3)]), "the physical name of a dropped column"),
        (mapped("name", 2, &[("z", "z", 1)]), "no new ID"),
        (mapped("name", 3, &[("x", "c1", 3)]), "had another ID"),
    ] {
        t.assert_breaks(&[&[p, m, a], &[dropped], &[&next]], MAPPING, words).await;
    }

    let (old, b) = (&plain(), &t.ids("b", &[1]));
    let (kept, renamed) = (&[("id", "id", 1)], &mapped("name", 1, &[("id", "c1", 1)]));
    t.assert_sound(&[&[p, old, b], &[&mapped("name", 1, kept)]]).await;
    t.assert_breaks(&[&[p, old, b], &[renamed]], MAPPING, "loses its physical name").await;
    t.assert_breaks(&[&[p, old, b], &[&mapped("id", 1, kept)]], MAPPING, "becomes `id`").await;
    t.assert_breaks(&[&[p, renamed, b]], MAPPING, "stores column `id` under that name").await;
    t.assert_breaks(&[&[p, &mapped("id", 1, kept), b]], MAPPING, "no field IDs").await;
}

#[tokio::test]
async fn a_clustered_table_has_statistics_for_its_columns_and_no_partitions() {
    const CLUSTERED: &str = "Clustered Table";
    let t = Planted::new();
    let (p, m) = (&features(&[], &["clustering", "domainMetadata"]), &plain());
    let by = |columns: Value| domain("delta.clustering", json!({"clusteringColumns": columns}));
    let (d, a) = (&by(json!([["id"]])), &t.ids("a", &[1]));
    t.assert_sound(&[&[p, m, d, &a.clone().with_stats(json!({"minValues": {"id": 1}}))]]).await;
    t.assert_breaks(&[&[p, m, d, a]], CLUSTERED, "no statistics for clustering column").await;
    t.assert_breaks(&[&[p, m, &by(json!(["x"]))]], CLUSTERED, "`x` is no physical column").await;
    t.assert_breaks(&[&[p, m, &by(json!(7))]], CLUSTERED, "no list of columns").await;
    let undeclared = &features(&[], &["domainMetadata"]);
    t.assert_breaks(&[&[undeclared, m, d]], CLUSTERED, "needs the feature").await;
    let parted = &metadata(&[("id", "long"), ("p", "long")]).with("partitionColumns", json!(["p"]));
    t.assert_breaks(&[&[p, parted, d]], CLUSTERED, "both clustered and partitioned").await;
}

#[tokio::test]
async fn iceberg_compatibility_needs_column_mapping_and_row_counts() {
    const ICEBERG: &str = "Iceberg Compatibility V2";
    let (t, p) = (Planted::new(), &features(&["columnMapping"], &["icebergCompatV2"]));
    let on = |mut m: Value| {
        m["metaData"]["configuration"]["delta.enableIcebergCompatV2"] = json!("true");
        m
    };
    let (m, a) = (&on(mapped("name", 1, &[("id", "id", 1)])), &t.ids("a", &[1]));
    t.assert_sound(&[&[p, m, a]]).await;
    t.assert_breaks(&[&[p, &on(plain())]], ICEBERG, "without column mapping").await;
    t.assert_breaks(&[&[&versions(2, 5), m]], ICEBERG, "without its feature").await;
    t.assert_breaks(&[&[p, m, &edited(a, json!({"stats": null}))]], ICEBERG, "`numRecords`").await;
}
