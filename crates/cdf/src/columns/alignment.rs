//! Following columns across a commit that replaces their physical names.
//!
//! Columns of two versions normally correspond by physical name. When Spark removes column mapping
//! or replaces a mapped table, all files are written anew, and only the names that users see carry
//! over. An *aligned* definition has, on each field, the physical name that the field has in the
//! version that it is compared with. It reads files as before.

use std::sync::Arc;

use prodelta_core::schema::{ColumnMapping, find_name};
use prodelta_core::{Field, Result, Schema};
use prodelta_log::actions::Metadata;
use prodelta_log::configuration::TableConfiguration;

/// The key of that name in a field's metadata. It is never written to a log.
const COMPARED_AS: &str = "prodelta.comparedAs";

/// The name by which `field` is matched with those of other versions.
pub(super) fn compared_name(field: &Field, mapping: ColumnMapping) -> &str {
    field.metadata_text(COMPARED_AS).unwrap_or_else(|| field.physical_name(mapping))
}

/// Whether `definition` was aligned, so that a file's name no longer says what its columns are.
pub(crate) fn is_aligned(definition: &TableConfiguration) -> bool {
    definition.schema().fields.iter().any(|field| field.metadata.contains_key(COMPARED_AS))
}

/// Successive `versions`, each aligned with the last where it needs to be. `replacements` says for
/// each pair of neighbours whether a commit between them wrote the table anew.
pub(crate) fn align(
    versions: &[Arc<TableConfiguration>],
    replacements: &[bool],
) -> Result<Vec<Arc<TableConfiguration>>> {
    let mut aligned = versions.to_vec();
    // The version next to the nearest replacement. Those beyond it share its physical names.
    let mut anchor = None;
    for at in (0..replacements.len()).rev() {
        let mut by_name = Aligner::new(&versions[at], &aligned[at + 1], true);
        let renamed = replacements[at].then(|| by_name.schema()).filter(|_| by_name.differs);
        let schema = match (renamed, anchor) {
            (Some(schema), _) => {
                anchor = Some(at);
                schema
            }
            (None, Some(anchor)) => Aligner::new(&versions[at], &aligned[anchor], false).schema(),
            (None, None) => continue,
        };
        let schema_string = schema.to_json_string();
        let metadata = Metadata { schema_string, ..versions[at].metadata().clone() };
        aligned[at] = Arc::new(versions[at].updated(None, Some(&metadata))?);
    }
    Ok(aligned)
}

/// Gives the fields of `own` the compared names of their counterparts in `other`.
struct Aligner<'a> {
    own: &'a TableConfiguration,
    other: &'a TableConfiguration,
    by_name: bool,
    /// Whether some field got another counterpart than its physical name gives.
    differs: bool,
}

impl<'a> Aligner<'a> {
    fn new(own: &'a TableConfiguration, other: &'a TableConfiguration, by_name: bool) -> Self {
        Self { own, other, by_name, differs: false }
    }

    fn schema(&mut self) -> Schema {
        let mut schema = self.own.schema().clone();
        self.fields(&mut schema, self.other.schema());
        schema
    }

    fn fields(&mut self, own: &mut Schema, other: &Schema) {
        let (own_mapping, other_mapping) = (self.own.mapping(), self.other.mapping());
        for field in &mut own.fields {
            let physical_name = field.physical_name(own_mapping);
            let physical_names = other.fields.iter().map(|f| f.physical_name(other_mapping));
            let by_physical_name = find_name(physical_names, physical_name);
            let found = if self.by_name { other.index_of(&field.name) } else { by_physical_name };
            self.differs |= found != by_physical_name;
            let counterpart = found.map(|at| &other.fields[at]);
            let name = match counterpart {
                Some(counterpart) => compared_name(counterpart, other_mapping).to_owned(),
                // No real name starts so, and the field's own may belong to another column there.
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
