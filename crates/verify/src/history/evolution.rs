//! How a commit may change the protocol and the metadata.

use std::collections::{BTreeMap, HashSet};

use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Field, Schema};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;

use super::commit::Commit;
use crate::clause::{Clause, Findings};
use crate::contents::identity::Identity;

/// The physical paths of the columns that were dropped while files may still store them.
#[derive(Debug, Default)]
pub(super) struct DroppedColumns(HashSet<Vec<String>>);

/// A field, or the element, key or value of one.
struct Column<'a> {
    /// The path that users see.
    name: String,
    /// The nearest field.
    field: &'a Field,
    data_type: &'a DataType,
}

/// By physical path, in lower case.
type Columns<'a> = BTreeMap<Vec<String>, Column<'a>>;

pub(super) fn check(commit: &Commit<'_>, dropped: &mut DroppedColumns, found: &mut Findings) {
    let Some(before) = commit.before else { return };
    if commit.actions.protocol.is_some() {
        check_protocol(commit, before, found);
    }
    if commit.actions.metadata.is_none() {
        return;
    }
    if commit.copies_a_state() || !commit.keeps_files() {
        return dropped.0.clear();
    }
    let after = &**commit.after;
    if before.metadata().id != after.metadata().id {
        found.add(Clause::CHANGE_METADATA, "the table's ID changes, though its files stay");
    }
    let (old, new) = (columns(before), columns(after));
    for (old, new) in new.iter().filter_map(|(path, new)| Some((old.get(path)?, new))) {
        check_type(after, old, new, found);
        check_identity(commit, before, old.field, new.field, found);
    }
    if before.mapping() != after.mapping() {
        check_mode_change(before, after, found);
    } else if after.mapping() != ColumnMapping::None {
        check_mapping([before, after], [&old, &new], dropped, found);
        dropped.0.extend(old.into_keys().filter(|path| !new.contains_key(path)));
    }
}

fn check_protocol(commit: &Commit<'_>, before: &TableConfiguration, found: &mut Findings) {
    let (old, new) = (before.protocol(), commit.after.protocol());
    // A table that starts to list its features may leave out the implied ones that it never used.
    let starts_listing = old.min_writer_version < 7 && new.min_writer_version >= 7;
    if starts_listing || commit.copies_a_state() || commit.operation() == "DROP FEATURE" {
        return;
    }
    let kept = new.feature_names();
    for name in old.feature_names().into_iter().filter(|name| !kept.contains(name)) {
        if !Feature::named(&name).is_some_and(|feature| new.has(feature)) {
            found.add(Clause::TABLE_FEATURES, format!("the protocol loses the feature `{name}`"));
        }
    }
}

fn check_type(
    after: &TableConfiguration,
    old: &Column<'_>,
    new: &Column<'_>,
    found: &mut Findings,
) {
    use DataType::*;
    let (from, to) = (old.data_type, new.data_type);
    let what = format!("column `{}` changes from {from} to {to}", new.name);
    match (from, to) {
        (Void, _) | (Struct(_), Struct(_)) | (Array { .. }, Array { .. }) => {}
        (Map { .. }, Map { .. }) => {}
        // Parquet stores these alike, and Spark widens them without the feature.
        (Byte, Short | Integer) | (Short, Integer) => {}
        _ if from == to => {}
        _ if !from.widens_to(to) => {
            found.add(Clause::CONSISTENCY, format!("{what}, though the table's files stay"));
        }
        _ if !after.allows_widening() => {
            found.add(Clause::TYPE_WIDENING, format!("{what}, but type widening is not enabled"));
        }
        _ if new.field.type_changes().is_ok_and(|all| all.iter().all(|(_, wide)| wide != to)) => {
            found.add(Clause::TYPE_WIDENING, format!("{what}, but `delta.typeChanges` lacks that"));
        }
        _ => {}
    }
}

fn check_identity(
    commit: &Commit<'_>,
    before: &TableConfiguration,
    old: &Field,
    new: &Field,
    found: &mut Findings,
) {
    let name = &new.name;
    let Some((old, new)) = Identity::of(before, old).zip(Identity::of(commit.after, new)) else {
        return;
    };
    // Spark's SYNC IDENTITY, which is logged as CHANGE COLUMN, may lower the mark to the values.
    let falls_back = old.high_water_mark.is_some_and(|mark| new.is_beyond_mark(mark))
        && commit.operation() != "CHANGE COLUMN";
    if (old.start, old.step) != (new.start, new.step) {
        let what = format!("the start or the step of identity column `{name}` changes");
        found.add(Clause::IDENTITY_COLUMNS, what);
    } else if falls_back {
        let what = format!("the high-water mark of identity column `{name}` falls back");
        found.add(Clause::IDENTITY_COLUMNS, what);
    }
}

/// The files that stay must still be found under the new mode.
fn check_mode_change(
    before: &TableConfiguration,
    after: &TableConfiguration,
    found: &mut Findings,
) {
    if (before.mapping(), after.mapping()) == (ColumnMapping::None, ColumnMapping::Id) {
        let what = "the mode becomes `id`, though files without field IDs stay";
        return found.add(Clause::COLUMN_MAPPING, what);
    }
    for new in &after.schema().fields {
        let old = before.schema().field(&new.name).map(|old| old.physical_name(before.mapping()));
        if let Some(old) = old.filter(|old| *old != new.physical_name(after.mapping())) {
            let what = format!("column `{}` loses its physical name `{old}`", new.name);
            found.add(Clause::COLUMN_MAPPING, format!("{what}, though the table's files stay"));
        }
    }
}

fn check_mapping(
    [before, after]: [&TableConfiguration; 2],
    [old, new]: [&Columns<'_>; 2],
    dropped: &DroppedColumns,
    found: &mut Findings,
) {
    let mut broken = |what: String| found.add(Clause::COLUMN_MAPPING, what);
    let key = property::MAX_COLUMN_ID;
    let [old_max, new_max] = [before, after].map(|config| config.integer(key).ok().flatten());
    if let Some((old, new)) = old_max.zip(new_max).filter(|(old, new)| new < old) {
        broken(format!("`{key}` falls from {old} to {new}"));
    }
    let fields = new.iter().filter(|(_, c)| std::ptr::eq(c.data_type, &c.field.data_type));
    for (path, Column { name, field, .. }) in fields {
        let id = field.column_id();
        match old.get(path) {
            Some(old) if old.field.column_id() != id => {
                broken(format!("column `{name}` has a physical name that had another ID"));
            }
            None if dropped.0.contains(path) => {
                broken(format!("column `{name}` has the physical name of a dropped column"));
            }
            None if id.is_some() && id <= old_max => {
                broken(format!("column `{name}` has a new physical name, but no new ID"));
            }
            _ => {}
        }
    }
}

fn columns(config: &TableConfiguration) -> Columns<'_> {
    let mut all = Columns::new();
    collect_fields(config.mapping(), config.schema(), (&[], ""), &mut all);
    all
}

fn collect_fields<'a>(
    mapping: ColumnMapping,
    schema: &'a Schema,
    (parent_path, prefix): (&[String], &str),
    all: &mut Columns<'a>,
) {
    for field in &schema.fields {
        let path = [parent_path, &[field.physical_name(mapping).to_lowercase()]].concat();
        let name = format!("{prefix}{}", field.name);
        collect(mapping, path, Column { name, field, data_type: &field.data_type }, all);
    }
}

fn collect<'a>(
    mapping: ColumnMapping,
    path: Vec<String>,
    column: Column<'a>,
    all: &mut Columns<'a>,
) {
    let steps = match column.data_type {
        DataType::Struct(inner) => {
            collect_fields(mapping, inner, (&path, &format!("{}.", column.name)), all);
            &[][..]
        }
        DataType::Array { .. } => &["element"],
        _ => &["key", "value"],
    };
    for (step, data_type) in steps.iter().zip(column.data_type.parts()) {
        let part = Column { name: format!("{}.{step}", column.name), data_type, ..column };
        collect(mapping, [&path[..], &[(*step).to_owned()]].concat(), part, all);
    }
    all.insert(path, column);
}
