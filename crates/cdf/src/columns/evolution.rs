//! How the columns of two versions correspond: by physical name, at any depth, once they are
//! [aligned](super::alignment).

use std::sync::Arc;

use prodelta_core::schema::{ColumnMapping, NameIndex};
use prodelta_core::{DataType, Field, Result, Schema};
use prodelta_log::actions::Metadata;
use prodelta_log::configuration::{TableConfiguration, property};

use super::alignment::compared_name;

/// Finds the fields of one schema that hold the same data as those of another version.
#[derive(Debug)]
pub struct Counterparts<'a> {
    schema: &'a Schema,
    names: NameIndex,
}

impl<'a> Counterparts<'a> {
    /// Among the fields of `schema`, which is of a version with this `mapping`.
    pub fn new(schema: &'a Schema, mapping: ColumnMapping) -> Self {
        Self {
            schema,
            names: NameIndex::new(schema.fields.iter().map(|it| compared_name(it, mapping))),
        }
    }

    /// Among the columns of `version`.
    pub fn of(version: &'a TableConfiguration) -> Self {
        Self::new(version.schema(), version.mapping())
    }

    /// The position of the counterpart of `field`, whose version has this `mapping`.
    pub fn position(&self, field: &Field, mapping: ColumnMapping) -> Option<usize> {
        self.names.find(compared_name(field, mapping))
    }

    /// Like [`Self::position`], for the field there.
    pub fn field(&self, field: &Field, mapping: ColumnMapping) -> Option<&'a Field> {
        self.position(field, mapping).map(|at| &self.schema.fields[at])
    }
}

/// The positions of the columns of `old` that `new` lacks.
pub(crate) fn dropped_columns(old: &TableConfiguration, new: &TableConfiguration) -> Vec<usize> {
    let (fields, kept) = (&old.schema().fields, Counterparts::of(new));
    (0..fields.len())
        .filter(|&index| kept.position(&fields[index], old.mapping()).is_none())
        .collect()
}

/// The type that a column should have, given its own and that in another version. `None` keeps it.
pub(crate) type Widening = fn(&DataType, &DataType) -> Option<DataType>;

/// The [`Widening`] that the protocol allows, which keeps every value.
pub(crate) fn lossless(ours: &DataType, theirs: &DataType) -> Option<DataType> {
    ours.widens_to(theirs).then(|| theirs.clone())
}

/// `until`, with each column widened to the widest type that any of `others` gives it.
///
/// A restore can narrow a column, and the rows that it removed may not fit the narrow type.
pub(crate) fn widest<'a>(
    until: &Arc<TableConfiguration>,
    others: impl IntoIterator<Item = &'a Arc<TableConfiguration>>,
    widening: Widening,
) -> Result<Arc<TableConfiguration>> {
    let mut schema = until.schema().clone();
    for other in others {
        let widener = Widener { ours: until.mapping(), theirs: other.mapping(), widening };
        widener.fields(&mut schema, other.schema());
    }
    if schema == *until.schema() {
        return Ok(until.clone());
    }
    let metadata = Metadata { schema_string: schema.to_json_string(), ..until.metadata().clone() };
    until.updated(None, Some(&metadata)).map(Arc::new)
}

struct Widener {
    ours: ColumnMapping,
    theirs: ColumnMapping,
    widening: Widening,
}

impl Widener {
    fn fields(&self, schema: &mut Schema, other: &Schema) {
        let others = Counterparts::new(other, self.theirs);
        for field in &mut schema.fields {
            if let Some(other) = others.field(field, self.ours) {
                self.widen(&mut field.data_type, &other.data_type);
            }
        }
    }

    fn widen(&self, ours: &mut DataType, theirs: &DataType) {
        use DataType::{Array, Map, Struct, Void};
        match (ours, theirs) {
            (Struct(ours), Struct(theirs)) => self.fields(ours, theirs),
            (Array { element: ours, .. }, Array { element: theirs, .. }) => {
                self.widen(ours, theirs)
            }
            (Map { key, value, .. }, Map { key: their_key, value: their_value, .. }) => {
                self.widen(key, their_key);
                self.widen(value, their_value);
            }
            (ours @ Void, _) => ours.clone_from(theirs),
            (ours, _) => {
                if let Some(wider) = (self.widening)(ours, theirs) {
                    *ours = wider;
                }
            }
        }
    }
}

/// Whether one of `versions` has one of `columns`, or a field in it, that another has dropped.
///
/// The same file then gives different rows in the two, so files that both states share cannot be
/// skipped.
pub(crate) fn hides_and_shows<'a>(
    mut columns: impl Iterator<Item = (&'a Field, ColumnMapping)>,
    versions: &[&TableConfiguration],
) -> bool {
    let tops: Vec<_> =
        versions.iter().map(|&version| (version, Counterparts::of(version))).collect();
    columns.any(|column| differs_within(column, &tops))
}

/// [`hides_and_shows`] for one field. `parents` has each version that has the struct that would
/// contain the field.
fn differs_within(
    (field, mapping): (&Field, ColumnMapping),
    parents: &[(&TableConfiguration, Counterparts<'_>)],
) -> bool {
    let (mut shown, mut hidden, mut below) = (false, false, Vec::new());
    for (version, parent) in parents {
        match parent.field(field, mapping) {
            Some(found) => {
                shown = true;
                below.push((*version, found.data_type.structs()));
            }
            None => hidden |= may_have_dropped(version, field),
        }
    }
    let mut inner = field.data_type.structs().into_iter().enumerate();
    (shown && hidden)
        || inner.any(|(nth, schema)| {
            let parents = below.iter().filter_map(|(version, all)| {
                Some((*version, Counterparts::new(all.get(nth)?, version.mapping())))
            });
            let parents: Vec<_> = parents.collect();
            schema.fields.iter().any(|child| differs_within((child, mapping), &parents))
        })
}

/// Whether the files of `version`, whose schema lacks `field`, may still store it.
///
/// Only a mapped column can be dropped without a rewrite. Column IDs are never reused, so an ID
/// that was assigned and is not in the schema belongs to a dropped column.
fn may_have_dropped(version: &TableConfiguration, field: &Field) -> bool {
    if version.mapping() == ColumnMapping::None {
        return false;
    }
    let (Some(id), Ok(Some(highest))) =
        (field.column_id(), version.integer(property::MAX_COLUMN_ID))
    else {
        return true;
    };
    id <= highest && version.schema().all_fields().iter().all(|live| live.column_id() != Some(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    #[test]
    fn each_column_gets_the_widest_of_its_types() {
        let cases = [
            ("n:int", "n:long", "n:long"),
            ("n:long", "n:int", "n:long"),
            ("n:int", "n:string", "n:int"),
            ("n:int", "other:long", "n:int"),
            ("new=c1:int", "old=c1:long", "new=c1:long"),
            ("n:array<int>", "n:array<long>", "n:array<long>"),
            ("n:map<int,long>", "n:map<long,int>", "n:map<long,long>"),
            ("n:struct<a:int,b:int>", "n:struct<b:long>", "n:struct<a:int,b:long>"),
        ];
        for (until, other, expected) in cases {
            let widened = widest(&config(until), [&config(other)], lossless).unwrap();
            assert_eq!(widened.schema(), config(expected).schema(), "{until} with {other}");
        }
    }

    #[test]
    fn a_column_is_dropped_when_its_physical_name_is_gone() {
        let cases: [(_, _, &[usize]); 3] = [
            ("a, b", "b", &[0]),
            ("a=c1, b=c2", "a=c1, renamed=c2", &[]),
            ("a=c1, b=c2", "a=c1, b=c3", &[1]),
        ];
        for (old, new, expected) in cases {
            assert_eq!(dropped_columns(&config(old), &config(new)), expected, "{old} to {new}");
        }
    }

    #[test]
    fn only_a_mapped_table_can_hide_a_column_that_its_files_store() {
        let cases =
            [("a=c1", "a=c1, b=c2", true), ("a", "a, b", false), ("x=c2", "a=c1, b=c2", false)];
        for (old, new, expected) in cases {
            let (old, new) = (config(old), config(new));
            let column = (&new.schema().fields[1], new.mapping());
            assert_eq!(hides_and_shows([column].into_iter(), &[&old, &new]), expected);
        }
    }
}
