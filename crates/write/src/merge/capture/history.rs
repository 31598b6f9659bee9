//! What a table remembers of being a type 2 history, so that no later upsert can flatten it.

use prodelta_core::{Error, Result};
use prodelta_log::configuration::{TableConfiguration, property};

use super::Capture;
use crate::configuration::ConfigurationBuilder;
use crate::merge::statement::Statement;

impl Capture {
    /// Takes the validity from a `table` that is a history, and refuses what would damage one.
    pub(super) fn follow_history(
        &mut self,
        statement: &Statement,
        table: &TableConfiguration,
    ) -> Result<()> {
        let [from, to] = Vec::from_iter(table.validity_names())[..] else {
            return self.check_conversion(table);
        };
        let refuse =
            || Error::invalid(format!("the table is a history, valid from `{from}` until `{to}`"));
        let names_rows = statement.key.iter().any(|name| name.eq_ignore_ascii_case(from));
        match &self.validity {
            Some([a, b]) if a.eq_ignore_ascii_case(from) && b.eq_ignore_ascii_case(to) => {}
            Some(_) => return Err(refuse()),
            None if self.sequence.is_some() => self.validity = Some([from.into(), to.into()]),
            None if names_rows || !statement.is_by_key() || statement.matched.is_empty() => {}
            None => {
                let hint = format!(
                    "This would change all past rows of each key. Give a `sequence` to add to the \
                     history, or put `{from}` in the key to change single rows."
                );
                return Err(refuse().with_hint(hint).with_option("sequence"));
            }
        }
        Ok(())
    }

    /// Rows without a start count as valid from the beginning, so an event older than their
    /// sequence value would end them.
    fn check_conversion(&self, table: &TableConfiguration) -> Result<()> {
        let (Some(sequence), Some([from, to])) = (&self.sequence, &self.validity) else {
            return Ok(());
        };
        if table.schema().field(from).is_some() || table.schema().field(sequence).is_none() {
            return Ok(());
        }
        let hint =
            format!("Add the columns `{from}` and `{to}`, and set `{from}` to `{sequence}`.");
        Err(Error::invalid("the table's rows do not say since when they are valid").with_hint(hint))
    }

    /// Has the table of `builder` remember any validity, and that its start is a part of `key`.
    pub(in crate::merge) fn record_history(
        &self,
        key: &[String],
        builder: &mut ConfigurationBuilder,
    ) -> Result<()> {
        let Some(validity) = &self.validity else { return Ok(()) };
        let has_columns = validity.iter().all(|name| builder.schema.field(name).is_some());
        if !has_columns || builder.properties.contains_key(property::VALIDITY) {
            return Ok(());
        }
        set_names(builder, property::KEY, &[key, &validity[..1]].concat())?;
        set_names(builder, property::VALIDITY, validity)
    }
}

/// Sets a property that is a list of columns, unless it cannot spell one of the `names`.
pub(in crate::merge) fn set_names(
    builder: &mut ConfigurationBuilder,
    property: &str,
    names: &[String],
) -> Result<()> {
    match names.iter().any(|name| name.contains(',') || name.trim() != name) {
        true => Ok(()),
        false => builder.set_property(property, &names.join(",")),
    }
}
