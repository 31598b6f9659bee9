//! Merging three schemas. Fields match by physical name, at any depth.

use std::collections::{BTreeSet, HashSet};

use prodelta_core::schema::{ColumnMapping, NameIndex, keys};
use prodelta_core::{DataType, Field, Schema};
use serde_json::{Map, Value};

use super::three_way::{SchemaConflicts, ThreeWay};

pub(super) struct SchemaMerge<'a> {
    pub(super) mappings: ThreeWay<ColumnMapping>,
    /// Whether the result has column mapping.
    pub(super) is_mapped: bool,
    pub(super) conflicts: &'a mut SchemaConflicts,
}

impl SchemaMerge<'_> {
    /// The base is `None` inside a struct that both sides added.
    pub(super) fn fields(
        &mut self,
        base: Option<&Schema>,
        source: &Schema,
        target: &Schema,
    ) -> Schema {
        let none = Schema::default();
        let (schemas, modes) =
            (ThreeWay { base: base.unwrap_or(&none), source, target }, self.mappings);
        let names = ThreeWay {
            base: physical_names(schemas.base, modes.base),
            source: physical_names(source, modes.source),
            target: physical_names(target, modes.target),
        };
        let order = match names.target == names.base {
            true => names.source.iter().chain(&names.target),
            false => names.target.iter().chain(&names.source),
        };
        let (mut seen, indexes) =
            (HashSet::new(), names.map(|names| NameIndex::new(names.iter().copied())));
        let merged = order.filter(|name| seen.insert(name.to_lowercase())).filter_map(|name| {
            let at = indexes.map(|index| index.find(name));
            let base = at.base.map(|at| &schemas.base.fields[at]);
            self.field(
                base,
                at.source.map(|at| &source.fields[at]),
                at.target.map(|at| &target.fields[at]),
            )
        });
        Schema::new(merged.collect::<Vec<_>>())
    }

    fn field(
        &mut self,
        base: Option<&Field>,
        source: Option<&Field>,
        target: Option<&Field>,
    ) -> Option<Field> {
        match (base, source, target) {
            (_, Some(source), Some(target)) => return Some(self.kept(base, source, target)),
            (None, ..) => return source.or(target).cloned(),
            (Some(base), ..) if source.or(target).is_some_and(|kept| kept != base) => {
                self.conflicts
                    .of_column(&base.name, "was dropped on one side and changed on the other");
            }
            (Some(base), None, Some(_)) if !self.is_mapped => {
                self.conflicts.of_column(&base.name, "was dropped by overwriting the table");
            }
            _ => {}
        }
        None
    }

    /// Merges a field that both sides have.
    fn kept(&mut self, base: Option<&Field>, source: &Field, target: &Field) -> Field {
        let fields = ThreeWay { base, source: Some(source), target: Some(target) };
        let mut merged = target.clone();
        match fields.map(|field| field.map(|field| &field.name)).merged().flatten() {
            Some(name) => merged.name.clone_from(name),
            None => self
                .conflicts
                .of_column(&target.name, &format!("is `{}` in the source", source.name)),
        }
        let nullable = fields.map(|field| field.map(|field| field.nullable));
        merged.nullable = nullable.merged().flatten().unwrap_or(true);
        // A type that changed without a `delta.typeChanges` entry came from an overwrite, and no
        // reader would widen old files to it.
        let changes = fields.map(|field| field.and_then(|f| f.metadata.get(keys::TYPE_CHANGES)));
        let (was, widened) = (base.map(|base| &base.data_type), changes.source != changes.base);
        match self.data_type(was, &source.data_type, &target.data_type, widened) {
            Some(data_type) => merged.data_type = data_type,
            None => self.conflicts.of_column(
                &target.name,
                &format!(
                    "is {} in the source and {} in the target",
                    source.data_type, target.data_type
                ),
            ),
        }
        merged.metadata = self.metadata(&target.name, fields);
        merged
    }

    /// `None` if some side's rows could not be read in the merged type.
    fn data_type(
        &mut self,
        base: Option<&DataType>,
        source: &DataType,
        target: &DataType,
        source_widened: bool,
    ) -> Option<DataType> {
        use DataType::{Array, Map, Struct, Void};
        let flag = |base, source: &bool, target: &bool| {
            ThreeWay { base, source: Some(*source), target: Some(*target) }
                .merged()
                .flatten()
                .unwrap_or(true)
        };
        let base = base.filter(|base| **base != Void);
        Some(match (base, source, target) {
            (None, Struct(source), Struct(target)) => Struct(self.fields(None, source, target)),
            (Some(Struct(base)), Struct(source), Struct(target)) => {
                Struct(self.fields(Some(base), source, target))
            }
            (
                Some(Array { element: base, contains_null: was }),
                Array { element: source, contains_null: theirs },
                Array { element: target, contains_null: ours },
            ) => Array {
                element: self.data_type(Some(base), source, target, source_widened)?.into(),
                contains_null: flag(Some(*was), theirs, ours),
            },
            (
                Some(Map { key, value, value_contains_null: was }),
                Map { key: their_key, value: their_value, value_contains_null: theirs },
                Map { key: our_key, value: our_value, value_contains_null: ours },
            ) => Map {
                key: self.data_type(Some(key), their_key, our_key, source_widened)?.into(),
                value: self.data_type(Some(value), their_value, our_value, source_widened)?.into(),
                value_contains_null: flag(Some(*was), theirs, ours),
            },
            _ => {
                let fits = |from: &DataType, to| from == to || *from == Void || from.widens_to(to);
                let takes_source = *target == Void || (source_widened && target.widens_to(source));
                let widest = if takes_source { source } else { target };
                let only_widened = base.is_none_or(|base| fits(base, source) && fits(base, target));
                let is_agreed =
                    base.is_some() || source == target || [source, target].contains(&&Void);
                (only_widened && is_agreed && fits(source, widest)).then(|| widest.clone())?
            }
        })
    }

    fn metadata(&mut self, column: &str, fields: ThreeWay<Option<&Field>>) -> Map<String, Value> {
        let mut merged = fields.target.map(|field| field.metadata.clone()).unwrap_or_default();
        let all = fields.all().into_iter().flatten().flat_map(|field| field.metadata.keys());
        for key in all.collect::<BTreeSet<_>>() {
            let values = fields.map(|field| field.and_then(|field| field.metadata.get(key)));
            match values.merged() {
                _ if key == keys::IDENTITY_HIGH_WATER_MARK => {
                    let step = merged.get(keys::IDENTITY_STEP).and_then(Value::as_i64);
                    let mark = self.identity_mark(column, values, step.unwrap_or(1));
                    merged.extend(mark.map(|mark| (key.clone(), mark.clone())));
                }
                Some(Some(value)) => drop(merged.insert(key.clone(), value.clone())),
                Some(None) => drop(merged.shift_remove(key)),
                None if key == keys::TYPE_CHANGES => {
                    let listed = |value: Option<&Value>| value.and_then(Value::as_array).cloned();
                    let mut changes = listed(values.target).unwrap_or_default();
                    let mut theirs = listed(values.source).unwrap_or_default();
                    theirs.retain(|change| !changes.contains(change));
                    changes.extend(theirs);
                    merged.insert(key.clone(), changes.into());
                }
                None => self.conflicts.of_column(column, &format!("has two values for `{key}`")),
            }
        }
        merged
    }

    /// The further of the sides' high-water marks. A mark never goes back, as a revert would have it.
    fn identity_mark<'a>(
        &mut self,
        column: &str,
        marks: ThreeWay<Option<&'a Value>>,
        step: i64,
    ) -> Option<&'a Value> {
        let reach = marks.map(|mark| Some(i128::from((*mark)?.as_i64()?) * i128::from(step)));
        if reach.source > reach.base && reach.target > reach.base {
            self.conflicts
                .of_column(column, "has given out the same identity values on both sides");
        }
        if reach.source > reach.target { marks.source } else { marks.target }
    }
}

fn physical_names(schema: &Schema, mapping: ColumnMapping) -> Vec<&str> {
    schema.fields.iter().map(|field| field.physical_name(mapping)).collect()
}
