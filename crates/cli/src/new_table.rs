//! The options of a command that creates a missing table.

use crate::arguments;

#[derive(Clone, clap::Args)]
pub(crate) struct NewTable {
    /// Partition a new table by these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    pub(crate) partition_by: Option<Vec<String>>,

    /// Cluster a new table by these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column, conflicts_with = "partition_by")]
    pub(crate) cluster_by: Option<Vec<String>>,

    /// A property of a new table, such as delta.enableDeletionVectors=true; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = arguments::key_value)]
    pub(crate) property: Vec<(String, String)>,
}

/// Gives a `Write` or a `Merge` of the library the options of a [`NewTable`].
macro_rules! creating {
    ($new_table:expr, $builder:expr) => {{
        let (new_table, mut builder) = ($new_table, $builder);
        if let Some(columns) = new_table.partition_by {
            builder = builder.partition_by(columns);
        }
        if let Some(columns) = new_table.cluster_by {
            builder = builder.cluster_by(columns);
        }
        for (key, value) in new_table.property {
            builder = builder.property(key, value);
        }
        builder
    }};
}
pub(crate) use creating;
