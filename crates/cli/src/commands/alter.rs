//! `prodelta alter`

use clap::Arg;
use prodelta::{Result, parse_type};

use crate::arguments;
use crate::commit::{Commit, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
#[command(
    subcommand_value_name = "CHANGE",
    subcommand_help_heading = "Changes",
    after_help = "A COLUMN may be a path, such as address.city, orders.element.price or tags.value.",
    mut_args(also_after_the_change)
)]
pub(crate) struct Alter {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(subcommand)]
    work: Work,

    #[command(flatten)]
    commit: Commit,
}

fn also_after_the_change(argument: Arg) -> Arg {
    let is_option = !argument.is_positional();
    argument.global(is_option)
}

#[derive(clap::Subcommand)]
enum Work {
    #[command(flatten)]
    OneCommit(Change),
    /// Take a feature such as deletionVectors out of the protocol, for older engines
    DropFeature { name: String },
}

#[derive(clap::Subcommand)]
enum Change {
    /// Add a column, which is null in the existing rows
    AddColumn {
        column: String,
        /// A Spark SQL type, such as bigint, decimal(10,2) or array<string>
        r#type: String,
    },
    /// Rename a column; the table needs delta.columnMapping.mode=name
    RenameColumn { column: String, new_name: String },
    /// Drop a column; the table needs delta.columnMapping.mode=name
    DropColumn { column: String },
    /// Give a column a wider type; the table needs delta.enableTypeWidening=true
    WidenColumn { column: String, r#type: String },
    /// Give a column any other type, by writing all rows anew; no value is cut or rounded
    RetypeColumn { column: String, r#type: String },
    /// Refuse nulls in a column; the existing rows must have none
    SetNotNull { column: String },
    /// Allow nulls in a column
    DropNotNull { column: String },
    /// Fill a column with a Spark SQL expression in new rows that leave it out
    SetDefault {
        column: String,
        #[arg(allow_hyphen_values = true)]
        sql: String,
    },
    /// Remove a column's default
    DropDefault { column: String },
    /// Describe a column; an empty text removes the comment
    Comment { column: String, text: String },
    /// Set table properties, which also turns features on
    Set {
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = arguments::key_value)]
        properties: Vec<(String, String)>,
    },
    /// Remove table properties
    Unset {
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
    },
    /// Require a Spark SQL predicate to be true of every row, the existing ones included
    AddConstraint {
        name: String,
        #[arg(allow_hyphen_values = true)]
        sql: String,
    },
    /// Remove a constraint
    DropConstraint { name: String },
    /// Set the columns by which `optimize` sorts the table
    ClusterBy {
        #[arg(value_name = "A,B", value_delimiter = ',', required_unless_present = "none")]
        columns: Vec<String>,
        /// Stop clustering
        #[arg(long, conflicts_with = "columns")]
        none: bool,
    },
}

impl Alter {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let table = self.commit.on.table(global, &self.table)?;
        let outcome = match self.work {
            Work::OneCommit(change) => {
                recorded!(self.commit, change.added_to(table.alter())?).await?
            }
            Work::DropFeature { name } => recorded!(self.commit, table.drop_feature(name)).await?,
        };
        Ok(self.commit.report(&outcome, &[], "the table is that way already"))
    }
}

impl Change {
    fn added_to(self, alter: prodelta::Alter) -> Result<prodelta::Alter> {
        Ok(match self {
            Self::AddColumn { column, r#type } => alter.add_column(column, parse_type(&r#type)?),
            Self::RenameColumn { column, new_name } => alter.rename_column(column, new_name),
            Self::DropColumn { column } => alter.drop_column(column),
            Self::WidenColumn { column, r#type } => {
                alter.widen_column(column, parse_type(&r#type)?)
            }
            Self::RetypeColumn { column, r#type } => {
                alter.retype_column(column, parse_type(&r#type)?)
            }
            Self::SetNotNull { column } => alter.set_not_null(column),
            Self::DropNotNull { column } => alter.drop_not_null(column),
            Self::SetDefault { column, sql } => alter.set_default(column, sql),
            Self::DropDefault { column } => alter.drop_default(column),
            Self::Comment { column, text } => alter.set_comment(column, text),
            Self::Set { properties } => properties
                .into_iter()
                .fold(alter, |alter, (key, value)| alter.set_property(key, value)),
            Self::Unset { keys } => keys.into_iter().fold(alter, prodelta::Alter::unset_property),
            Self::AddConstraint { name, sql } => alter.add_constraint(name, sql),
            Self::DropConstraint { name } => alter.drop_constraint(name),
            Self::ClusterBy { columns, .. } => {
                alter.cluster_by(columns.iter().map(|name| name.trim()))
            }
        })
    }
}
