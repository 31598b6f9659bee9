//! The partition values of a file action.

use std::iter::once;

use arrow::array::ArrayRef;
use prodelta_core::schema::find_name;
use prodelta_core::{Field, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::skipping::parse_partition_values;

use crate::clause::{Clause, Findings};

/// Checks that `file` has a value of the right type for each partition column, and no other.
pub(crate) fn check(config: &TableConfiguration, file: &DataFile) -> Findings {
    let mut found = Findings::default();
    let logged = file.partition_values.iter().map(|(name, _)| name.as_str());
    for field in fields(config) {
        let name = &field.name;
        if find_name(logged.clone(), field.physical_name(config.mapping())).is_none() {
            let what = format!("the log gives the file no value for partition column `{name}`");
            found.add(Clause::CONSISTENCY, what);
        } else if let Err(error) = value(config, file, field) {
            found.add(Clause::PARTITION_VALUES, error.message());
        }
    }
    let expected = fields(config).map(|field| field.physical_name(config.mapping()));
    for name in logged.filter(|name| find_name(expected.clone(), name).is_none()) {
        let what = format!("the log gives the file a value for `{name}`, no partition column");
        found.add(Clause::ADD_AND_REMOVE, what);
    }
    found
}

/// Whether two actions put a file in different partitions, however they spell the values.
pub(crate) fn differ(config: &TableConfiguration, one: &DataFile, other: &DataFile) -> bool {
    one.partition_values != other.partition_values
        && fields(config).any(|f| value(config, one, f).ok() != value(config, other, f).ok())
}

fn fields(config: &TableConfiguration) -> impl Iterator<Item = &Field> + Clone {
    config.partition_columns().iter().map(|&column| &config.schema().fields[column])
}

fn value(config: &TableConfiguration, file: &DataFile, field: &Field) -> Result<ArrayRef> {
    parse_partition_values(once(file.partition_value(field.physical_name(config.mapping()))), field)
}
