//! The columns that a table is clustered by (PROTOCOL.md, "Clustered Table").

use prodelta_core::{DataType, Error, ErrorKind, Result, Schema};
use prodelta_log::actions::DomainMetadata;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;
use serde::{Deserialize, Serialize};

use crate::column_paths::{column_path, quoted};
use crate::files::StatisticsPlan;

const DOMAIN: &str = "delta.clustering";
/// Spark's limit.
const MAX_COLUMNS: usize = 4;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Clustering {
    clustering_columns: Vec<Vec<String>>,
}

/// The clustering columns of `state`, as paths of physical names.
pub async fn clustering_columns(state: &Snapshot) -> Result<Vec<Vec<String>>> {
    state.domains().await?.get(DOMAIN).map_or(Ok(Vec::new()), parse_clustering)
}

/// The logical names of the clustering columns of `state`. Fails if the new `schema` lacks one.
pub(crate) async fn kept_clustering(state: &Snapshot, schema: &Schema) -> Result<Vec<String>> {
    let columns = clustering_columns(state).await?.into_iter().map(|physical| {
        let path = logical_path(state.config(), &physical);
        let kept = path.as_ref().filter(|path| schema.resolve(path).is_ok());
        kept.map(|path| quoted(path)).ok_or_else(|| {
            let name = path.as_ref().unwrap_or(&physical).join(".");
            Error::invalid(format!(
                "the table is clustered by `{name}`, which the new schema lacks"
            ))
            .with_column(name)
            .with_hint("Name the new clustering columns, or first alter the table to have none.")
        })
    });
    columns.collect()
}

fn logical_path(config: &TableConfiguration, physical: &[String]) -> Option<Vec<String>> {
    let (mut path, mut parent) = (Vec::new(), config.schema());
    for name in physical {
        let field = parent.fields.iter().find(|f| f.physical_name(config.mapping()) == name)?;
        path.push(field.name.clone());
        if let DataType::Struct(inner) = &field.data_type {
            parent = inner;
        }
    }
    Some(path)
}

pub(crate) fn parse_clustering(domain: &DomainMetadata) -> Result<Vec<Vec<String>>> {
    let clustering = serde_json::from_str::<Clustering>(&domain.configuration);
    let malformed = |error| {
        Error::wrap(ErrorKind::Corrupt, error).prefixed(format!("domain `{DOMAIN}` is malformed"))
    };
    Ok(clustering.map_err(malformed)?.clustering_columns)
}

/// The action that clusters a table by `columns`, which may be paths such as `address.city`.
pub fn clustering_domain(
    config: &TableConfiguration,
    columns: &[String],
) -> Result<DomainMetadata> {
    if !columns.is_empty() && !config.partition_columns().is_empty() {
        return Err(Error::invalid("a table cannot be both partitioned and clustered"));
    }
    if columns.len() > MAX_COLUMNS {
        return Err(Error::invalid(format!(
            "a table has at most {MAX_COLUMNS} clustering columns"
        )));
    }
    let statistics = StatisticsPlan::new(config)?;
    let mut clustering_columns = Vec::new();
    for column in columns {
        let physical = config.physical_path(&column_path(config.schema(), column)?)?;
        if !statistics.has_bounds(&physical) || clustering_columns.contains(&physical) {
            return Err(Error::invalid(format!("cannot cluster by column `{column}`"))
                .with_column(column)
                .with_hint(
                    "Name it once. It needs statistics: a number, text, date or time among the \
                     first 32 columns, or in delta.dataSkippingStatsColumns.",
                ));
        }
        clustering_columns.push(physical);
    }
    let configuration = serde_json::to_string(&Clustering { clustering_columns });
    let configuration = configuration.map_err(|error| Error::wrap(ErrorKind::Internal, error))?;
    Ok(DomainMetadata { domain: DOMAIN.to_owned(), configuration, removed: false })
}
