//! Giving columns their IDs and physical names (PROTOCOL.md, "Column Mapping").

use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::{Context, Error, Field, Result};
use prodelta_log::configuration::property;

use super::ConfigurationBuilder;
use crate::rows::NEEDS_MAPPING;

impl ConfigurationBuilder {
    fn mode(&self) -> ColumnMapping {
        match self.properties.get(property::COLUMN_MAPPING_MODE) {
            Some(mode) if mode.eq_ignore_ascii_case("name") => ColumnMapping::Name,
            Some(mode) if mode.eq_ignore_ascii_case("id") => ColumnMapping::Id,
            _ => ColumnMapping::None,
        }
    }

    pub(super) fn is_mapped(&self) -> bool {
        self.mode() != ColumnMapping::None
    }

    /// Gives new columns their IDs and physical names. Returns a warning if it turned mapping on.
    pub(super) fn map_columns(&mut self, context: &Context) -> Result<Option<String>> {
        let warning = self.allow_special_names()?;
        let old_mode = self.old.as_ref().map(|old| old.mapping());
        let upgrades = (old_mode, self.mode()) == (Some(ColumnMapping::None), ColumnMapping::Name);
        if old_mode.is_some_and(|old| old != self.mode()) && !upgrades {
            return Err(Error::unsupported("the column mapping mode cannot be changed this way")
                .with_hint("On an existing table it can only go from `none` to `name`."));
        }
        if !self.is_mapped() {
            return Ok(warning);
        }
        let logged = self.properties.get(property::MAX_COLUMN_ID).and_then(|id| id.parse().ok());
        let used = self.schema.all_fields().into_iter().filter_map(Field::column_id);
        let mut last_id: i64 = used.chain(logged).max().unwrap_or(0);
        self.schema.edit_fields(&mut |field| {
            if field.column_id().is_some() && !upgrades {
                return;
            }
            last_id += 1;
            let physical_name = match old_mode {
                // A new table gets deterministic names, so that jobs which race to create it agree
                // on them.
                None => format!("col-{last_id}"),
                // Mapping is being turned on, and the existing files use the logical names.
                Some(ColumnMapping::None) => field.name.clone(),
                Some(_) => format!("col-{}", context.new_id()),
            };
            field.metadata.insert(keys::COLUMN_ID.to_owned(), last_id.into());
            field.metadata.insert(keys::PHYSICAL_NAME.to_owned(), physical_name.into());
        });
        self.properties.insert(property::MAX_COLUMN_ID.to_owned(), last_id.to_string());
        Ok(warning)
    }

    /// Handles new column names with [`NEEDS_MAPPING`] characters, which need column mapping. It turns
    /// mapping on for a new table that sets no mode, and otherwise fails if mapping is off.
    fn allow_special_names(&mut self) -> Result<Option<String>> {
        let old = self.old.iter().flat_map(|old| old.schema().all_fields()).collect::<Vec<_>>();
        let is_new = |field: &Field| old.iter().all(|known| known.name != field.name);
        let mut fields = self.schema.all_fields().into_iter();
        let special = fields.find(|field| field.name.contains(NEEDS_MAPPING) && is_new(field));
        let Some(name) = special.filter(|_| !self.is_mapped()).map(|f| f.name.clone()) else {
            return Ok(None);
        };
        let key = property::COLUMN_MAPPING_MODE;
        let cause = format!("the name of column `{name}` has a space or one of ,;{{}}()=");
        if self.old.is_some() || self.properties.contains_key(key) {
            return Err(Error::invalid(cause)
                .with_column(name)
                .with_hint(format!("Rename it, or set the property {key}=name.")));
        }
        self.properties.insert(key.to_owned(), "name".to_owned());
        Ok(Some(format!("{cause}, so the table was created with {key}=name")))
    }
}
