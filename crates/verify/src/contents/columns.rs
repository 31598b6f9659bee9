//! Compares the Parquet schema of a data file with the table's.

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Fields};
use prodelta_core::schema::{ColumnMapping, find_name};
use prodelta_core::{DataType, Field, Schema};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;
use prodelta_parquet::field_id;

use crate::clause::{Clause, Findings};
use crate::configuration::require_feature;

/// Checks that each of the table's columns that is `stored` has the table's type.
pub(crate) fn check_types(config: &TableConfiguration, stored: &Fields) -> Findings {
    let mut found = Findings::default();
    for (column, field) in config.schema().fields.iter().enumerate() {
        // Readers take a partition value from the log, even if the file has a copy.
        let is_read = !config.partition_columns().contains(&column);
        if let Some(stored) = find(config, field, stored).filter(|_| is_read) {
            check_type(config, &field.name, &field.data_type, stored.data_type(), &mut found);
        }
    }
    found
}

/// Checks that a file that was written under `config` lets readers find its columns. This does not
/// hold for older files: a name that they store may since have gone to a new column.
pub(crate) fn check_mapping(config: &TableConfiguration, stored: &Fields) -> Findings {
    let mut found = Findings::default();
    match config.mapping() {
        ColumnMapping::Id if stored.iter().all(|field| field_id(field).is_none()) => {
            found.add(Clause::COLUMN_MAPPING, "the file has no field IDs, which mode `id` needs");
        }
        ColumnMapping::Name => check_names(config, config.schema(), stored, &mut found),
        _ => {}
    }
    found
}

fn check_names(
    config: &TableConfiguration,
    schema: &Schema,
    stored: &Fields,
    found: &mut Findings,
) {
    let physical = schema.fields.iter().map(|field| field.physical_name(config.mapping()));
    for field in &schema.fields {
        let name = &field.name;
        match (find(config, field, stored).map(ArrowField::data_type), &field.data_type) {
            (Some(ArrowType::Struct(stored)), DataType::Struct(inner)) => {
                check_names(config, inner, stored, found);
            }
            (None, _) if stored.find(name).is_some() && physical.clone().all(|p| p != name) => {
                let what = format!("the file stores column `{name}` under that name");
                found.add(Clause::COLUMN_MAPPING, format!("{what}, and not its physical one"));
            }
            _ => {}
        }
    }
}

fn find<'a>(config: &TableConfiguration, field: &Field, all: &'a Fields) -> Option<&'a ArrowField> {
    let at = match field.column_id().filter(|_| config.mapping() == ColumnMapping::Id) {
        Some(id) => all.iter().position(|stored| field_id(stored) == Some(id)),
        None => find_name(all.iter().map(|f| &**f.name()), field.physical_name(config.mapping())),
    };
    Some(&all[at?])
}

fn check_type(
    config: &TableConfiguration,
    name: &str,
    wanted: &DataType,
    stored: &ArrowType,
    found: &mut Findings,
) {
    let mut within = |step: &str, wanted, stored: &ArrowField| {
        check_type(config, &format!("{name}.{step}"), wanted, stored.data_type(), found);
    };
    match (wanted, stored) {
        (DataType::Struct(inner), ArrowType::Struct(stored)) => {
            for field in &inner.fields {
                if let Some(stored) = find(config, field, stored) {
                    within(&field.name, &field.data_type, stored);
                }
            }
        }
        (DataType::Array { element, .. }, ArrowType::List(stored)) => {
            within("element", element, stored);
        }
        (DataType::Map { key, value, .. }, ArrowType::Map(entries, _)) => {
            let ArrowType::Struct(pair) = entries.data_type() else { return };
            for ((step, wanted), stored) in [("key", key), ("value", value)].into_iter().zip(pair) {
                within(step, wanted, stored);
            }
        }
        (DataType::Variant, ArrowType::Struct(parts)) => {
            if parts.find("typed_value").is_some() {
                let needed = (Feature::VARIANT_SHREDDING, Clause::VARIANT_SHREDDING);
                require_feature(config, needed, format_args!("shredded column `{name}`"), found);
            }
        }
        _ => {
            let Ok(stored) = DataType::from_arrow(stored) else { return };
            let was_widened =
                config.protocol().has(Feature::TYPE_WIDENING) && stored.widens_to(wanted);
            if !is_stored_alike(&stored, wanted) && !was_widened {
                let what = format!("column `{name}`: the file has {stored} where the table has");
                found.add(Clause::CONSISTENCY, format!("{what} {wanted}"));
            }
        }
    }
}

/// Whether Parquet stores two types in the same way, so that a footer cannot always tell them apart.
fn is_stored_alike(one: &DataType, other: &DataType) -> bool {
    use DataType::*;
    one == other
        || matches!(
            (one, other),
            (Void, _)
                | (_, Void)
                | (Byte | Short | Integer, Byte | Short | Integer)
                | (String | Binary, String | Binary | Geometry { .. } | Geography { .. })
                | (Integer, YearMonthInterval)
                | (Long, DayTimeInterval)
                | (_, Unknown(_))
                | (Timestamp | TimestampNtz, Timestamp | TimestampNtz)
        )
}
