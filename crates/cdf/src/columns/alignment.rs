//! Following columns across a commit that replaces their physical names.
//!
//! Columns of two versions normally correspond by physical name. When Spark removes column mapping
//! or replaces a mapped table, it rewrites every file, and only the logical names carry over. An
//! *aligned* configuration records, on each field, the physical name that the field has in the
//! version it is compared with. Files are still read by the field's own physical name.

use std::sync::Arc;

use prodelta_core::schema::{ColumnMapping, NameIndex};
use prodelta_core::{Field, Result, Schema};
use prodelta_log::actions::Metadata;
use prodelta_log::configuration::TableConfiguration;

/// The key in a field's metadata that holds its aligned name. It is never written to a log.
const COMPARED_AS: &str = "prodelta.comparedAs";

/// The name by which `field` is matched with those of other versions.
pub(super) fn compared_name(field: &Field, mapping: ColumnMapping) -> &str {
    field.metadata_text(COMPARED_AS).unwrap_or_else(|| field.physical_name(mapping))
}

/// Whether `config` was aligned, so that its physical names differ from the compared version's.
pub(crate) fn is_aligned(config: &TableConfiguration) -> bool {
    config.schema().fields.iter().any(|field| field.metadata.contains_key(COMPARED_AS))
}

/// How the fields of two versions are matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Matching {
    /// By physical name, which is the rule unless the table was rewritten.
    PhysicalName,
    /// By the name that users see.
    LogicalName,
    /// By physical name, and by logical name among the fields that this leaves unmatched.
    PhysicalThenLogical,
}

/// Says which earlier version a version's columns derive from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Derivation {
    /// A position in [`SchemaHistory::versions`]: the previous one, except after some restores.
    pub(crate) parent: usize,
    pub(crate) matching: Matching,
}

/// The successive configurations of a table. A restore goes back to an earlier one, so they form a
/// tree, and columns are followed along its edges.
#[derive(Debug)]
pub(crate) struct SchemaHistory {
    /// Oldest first, and never empty.
    pub(crate) versions: Vec<Arc<TableConfiguration>>,
    /// `derivations[n]` leads to `versions[n + 1]`.
    pub(crate) derivations: Vec<Derivation>,
}

impl SchemaHistory {
    /// Every version, aligned with the newest where it needs to be.
    pub(crate) fn aligned_with_last(&self) -> Result<Vec<Arc<TableConfiguration>>> {
        self.aligned_with(self.derivations.len())
    }

    /// Every version, aligned with `versions[target]` where it needs to be.
    pub(crate) fn aligned_with(&self, target: usize) -> Result<Vec<Arc<TableConfiguration>>> {
        let mut aligned = self.versions.clone();
        // For each version, the nearest one on the way to the target that was matched by logical
        // name. The two share their physical names.
        let mut references = vec![None; aligned.len()];
        for (at, neighbour, matching) in self.edges_from(target) {
            let own = &self.versions[at];
            let mut aligner = Aligner::new(own, &aligned[neighbour], matching);
            let by_name = (matching != Matching::PhysicalName).then(|| aligner.schema());
            let schema = match (by_name.filter(|_| aligner.differs), references[neighbour]) {
                (Some(schema), _) => {
                    references[at] = Some(at);
                    schema
                }
                (None, Some(reference)) => {
                    references[at] = Some(reference);
                    Aligner::new(own, &aligned[reference], Matching::PhysicalName).schema()
                }
                (None, None) => continue,
            };
            let schema_string = schema.to_json_string();
            let metadata = Metadata { schema_string, ..own.metadata().clone() };
            aligned[at] = Arc::new(own.updated(None, Some(&metadata))?);
        }
        Ok(aligned)
    }

    /// Each version but `target`, with its neighbour on the way to `target` and how the two match.
    /// A version comes after its neighbour.
    fn edges_from(&self, target: usize) -> Vec<(usize, usize, Matching)> {
        let (mut edges, mut leads_to_target) = (Vec::new(), vec![false; self.versions.len()]);
        let mut child = target;
        while child > 0 {
            let Derivation { parent, matching } = self.derivations[child - 1];
            edges.push((parent, child, matching));
            leads_to_target[child] = true;
            child = parent;
        }
        for (child, &Derivation { parent, matching }) in (1..).zip(&self.derivations) {
            if !leads_to_target[child] {
                edges.push((child, parent, matching));
            }
        }
        edges
    }
}

/// Gives the fields of `own` the compared names of their counterparts in `other`.
struct Aligner<'a> {
    own: &'a TableConfiguration,
    other: &'a TableConfiguration,
    matching: Matching,
    /// Whether some field got another counterpart than its physical name gives.
    differs: bool,
}

impl<'a> Aligner<'a> {
    fn new(own: &'a TableConfiguration, other: &'a TableConfiguration, matching: Matching) -> Self {
        Self { own, other, matching, differs: false }
    }

    fn schema(&mut self) -> Schema {
        let mut schema = self.own.schema().clone();
        self.fields(&mut schema, self.other.schema());
        schema
    }

    fn fields(&mut self, own: &mut Schema, other: &Schema) {
        let (own_mapping, other_mapping) = (self.own.mapping(), self.other.mapping());
        let own_names = NameIndex::new(own.fields.iter().map(|it| it.physical_name(own_mapping)));
        let physical_names =
            NameIndex::new(other.fields.iter().map(|it| it.physical_name(other_mapping)));
        let names = other.name_index();
        let is_unmatched = |at: &usize| {
            let physical_name = other.fields[*at].physical_name(other_mapping);
            own_names.find(physical_name).is_none()
        };
        for field in &mut own.fields {
            let physical_name = field.physical_name(own_mapping);
            let by_physical_name = physical_names.find(physical_name);
            let found = match self.matching {
                Matching::PhysicalName => by_physical_name,
                Matching::LogicalName => names.find(&field.name),
                Matching::PhysicalThenLogical => {
                    by_physical_name.or_else(|| names.find(&field.name).filter(is_unmatched))
                }
            };
            self.differs |= found != by_physical_name;
            let counterpart = found.map(|at| &other.fields[at]);
            let name = match counterpart {
                Some(counterpart) => compared_name(counterpart, other_mapping).to_owned(),
                // The NUL makes the name match nothing. The plain physical name could match an
                // unrelated column of `other`.
                None => format!("\0{physical_name}"),
            };
            field.metadata.insert(COMPARED_AS.to_owned(), name.into());
            let theirs = counterpart.map(|it| it.data_type.structs()).unwrap_or_default();
            for (own, other) in field.data_type.structs_mut().into_iter().zip(theirs) {
                self.fields(own, other);
            }
        }
    }
}
