//! Domain metadata, and the clustering columns that one domain names.

use prodelta_core::{DataType, Schema};
use prodelta_log::actions::{Actions, DataFile};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;
use serde_json::Value;

use super::commit::Commit;
use crate::clause::{Clause, Findings};
use crate::configuration::require_feature;

const CLUSTERING_DOMAIN: &str = "delta.clustering";

/// What the live domains ask of later commits.
#[derive(Debug, Default)]
pub(super) struct Domains {
    /// Paths of physical names.
    clustering_columns: Vec<Vec<String>>,
}

impl Domains {
    /// Applies and checks the domains in `actions`, which leave the table with `config`.
    pub(super) fn update(
        &mut self,
        actions: &Actions,
        config: &TableConfiguration,
        found: &mut Findings,
    ) {
        for name in actions.domains.values().filter(|d| !d.removed).map(|domain| &domain.domain) {
            let needed = (Feature::DOMAIN_METADATA, Clause::DOMAIN_METADATA);
            require_feature(config, needed, format_args!("domain `{name}`"), found);
        }
        let domain = actions.domains.get(CLUSTERING_DOMAIN);
        if let Some(domain) = domain {
            let columns =
                if domain.removed { Some(Vec::new()) } else { parse(&domain.configuration) };
            if columns.is_none() {
                let what = format!("domain `{CLUSTERING_DOMAIN}` has no list of columns");
                found.add(Clause::CLUSTERED_TABLE, what);
            }
            self.clustering_columns = columns.unwrap_or_default();
        }
        if !self.clustering_columns.is_empty() && (domain.is_some() || actions.metadata.is_some()) {
            self.check_clustering(config, found);
        }
    }

    fn check_clustering(&self, config: &TableConfiguration, found: &mut Findings) {
        let needed = (Feature::CLUSTERING, Clause::CLUSTERED_TABLE);
        require_feature(config, needed, "a clustering column", found);
        if !config.partition_columns().is_empty() {
            found.add(Clause::CLUSTERED_TABLE, "the table is both clustered and partitioned");
        }
        for path in self.clustering_columns.iter().filter(|p| !exists(config, config.schema(), p)) {
            let what = format!("clustering column `{}` is no physical column", path.join("."));
            found.add(Clause::CLUSTERED_TABLE, what);
        }
    }

    /// Checks that new files have statistics for the clustering columns.
    pub(super) fn check_files(&self, commit: &Commit<'_>, found: &mut Findings) {
        let config = commit.after;
        let columns = self.clustering_columns.iter().filter(|p| exists(config, config.schema(), p));
        for path in columns {
            let is_lacking = |file: &&DataFile| commit.wrote(file) && !has_statistics(file, path);
            for file in commit.added.iter().filter(is_lacking) {
                let (file, column) = (&file.path, path.join("."));
                let what = format!("`{file}` has no statistics for clustering column `{column}`");
                found.add(Clause::CLUSTERED_TABLE, what);
            }
        }
    }
}

/// Spark writes each column as a list of names, and the protocol's example as one name.
fn parse(configuration: &str) -> Option<Vec<Vec<String>>> {
    let settings: Value = serde_json::from_str(configuration).ok()?;
    let path = |column: &Value| match column {
        Value::String(name) => Some(vec![name.clone()]),
        names => serde_json::from_value(names.clone()).ok(),
    };
    settings["clusteringColumns"].as_array()?.iter().map(path).collect()
}

fn exists(config: &TableConfiguration, schema: &Schema, path: &[String]) -> bool {
    let Some((name, below)) = path.split_first() else { return false };
    let mut fields = schema.fields.iter();
    let field = fields.find(|f| f.physical_name(config.mapping()).eq_ignore_ascii_case(name));
    match field.map(|field| &field.data_type) {
        Some(DataType::Struct(inner)) if !below.is_empty() => exists(config, inner, below),
        other => other.is_some() && below.is_empty(),
    }
}

fn has_statistics(file: &DataFile, path: &[String]) -> bool {
    let json = file.stats.as_deref().unwrap_or_default();
    let stats = serde_json::from_str::<Value>(json).unwrap_or_default();
    let has = |kind: &str| !path.iter().fold(&stats[kind], |up, name| &up[name]).is_null();
    stats["numRecords"] == 0 || has("minValues") || has("nullCount")
}
