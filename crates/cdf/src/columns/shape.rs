//! Which columns are read, compared and returned.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use prodelta_core::schema::ColumnMapping;
use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_expr::BoundExpr;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_snapshot::read::{ROW_ID, ReadColumn, bind_filter, require_row_ids};
use serde::{Deserialize, Serialize};

use crate::options::{Identity, Images, Request};

/// A request, checked against the table configuration whose columns the result has.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) request: Request,
    pub(crate) config: Arc<TableConfiguration>,
    /// What `current_timestamp()` means in the filter.
    pub(crate) now_ms: i64,
    /// The key's positions in the schema. Empty without a key.
    pub(crate) key: Vec<usize>,
    /// Columns that only the old state has. They are returned, but not compared.
    pub(crate) dropped: Vec<(Field, ColumnMapping)>,
    /// A second filter, which is bound already.
    pub(crate) sought: Option<BoundExpr>,
}

/// How the old and new rows of one step are paired into updates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Pairing {
    /// No pairing or cancelling: the rows come as Spark's change data feed lists them.
    Listed,
    /// Equal rows cancel, and the rest are inserts and deletes.
    WholeRow,
    Key,
    RowId,
}

/// The *working columns* of a step, and the role of each.
///
/// They are the table's compared columns, then any dropped columns, then the row ID if it is read.
/// Every position in this struct is an index into them.
#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) pairing: Pairing,
    pub(crate) schema: SchemaRef,
    /// The working columns but the row ID, each with the mapping mode of its version.
    pub(crate) fields: Vec<(Field, ColumnMapping)>,
    pub(crate) row_id: Option<usize>,
    /// The columns in which a row must differ to have changed.
    pub(crate) compared: Vec<usize>,
    /// The columns that pair rows. When whole rows are compared, all the compared ones.
    pub(crate) identity: Vec<usize>,
    pub(crate) returned: Vec<usize>,
    pub(crate) filter: Option<BoundExpr>,
    /// See [`Request::unrelated`].
    pub(crate) unrelated: bool,
}

impl Target {
    pub(crate) fn new(
        request: Request,
        config: Arc<TableConfiguration>,
        now_ms: i64,
    ) -> Result<Self> {
        let key = key_columns(&request, &config)?;
        Ok(Self { request, config, now_ms, key, dropped: Vec::new(), sought: None })
    }

    /// How to pair rows: by the key if there is one, else by row ID if possible.
    pub(crate) fn pairing(&self, both_have_row_ids: bool) -> Pairing {
        match (self.key.is_empty(), both_have_row_ids) {
            (false, _) => Pairing::Key,
            (true, true) => Pairing::RowId,
            (true, false) => Pairing::WholeRow,
        }
    }

    pub(crate) fn identity(&self, pairing: Pairing) -> Identity {
        let name = |&column: &usize| self.config.schema().fields[column].name.clone();
        match pairing {
            Pairing::Key => Identity::Key(self.key.iter().map(name).collect()),
            Pairing::RowId => Identity::RowId,
            Pairing::WholeRow | Pairing::Listed => Identity::WholeRow,
        }
    }

    pub(crate) fn shape(&self, pairing: Pairing) -> Result<Shape> {
        let (request, config) = (&self.request, &self.config);
        if request.row_ids {
            require_row_ids(config)?;
        }
        let table = &config.schema().fields;
        let mut chosen = self.chosen_columns()?;
        let filters = self.bound_filter()?.into_iter().chain(self.sought.clone());
        let filter = filters.reduce(|both, other| BoundExpr::all(vec![both, other]));
        let filtered = filter.iter().flat_map(BoundExpr::columns).filter(|&at| at < table.len());
        let read: Vec<usize> =
            Vec::from_iter(BTreeSet::from_iter(chosen.iter().copied().chain(filtered)));

        let mut fields: Vec<_> =
            read.iter().map(|&at| (table[at].clone(), config.mapping())).collect();
        fields.extend(self.dropped.iter().cloned());
        let row_id = (request.row_ids || pairing == Pairing::RowId).then_some(fields.len());
        let working = |column: usize| read.binary_search(&column).unwrap_or(fields.len());

        let mut compared: Vec<usize> = (0..read.len()).collect();
        compared.extend(row_id.filter(|_| pairing == Pairing::RowId));
        let identity = match pairing {
            Pairing::Key => self.key.iter().copied().map(working).collect(),
            Pairing::RowId => row_id.into_iter().collect(),
            Pairing::WholeRow | Pairing::Listed => compared.clone(),
        };
        if request.images == Images::Keys && (!self.key.is_empty() || pairing == Pairing::RowId) {
            chosen.retain(|column| self.key.contains(column));
        }
        let returned = chosen.into_iter().map(working).chain(read.len()..fields.len());
        let returned = returned.chain(row_id.filter(|_| request.row_ids)).collect();
        let filter = filter.map(|filter| filter.reindex(working));

        let row_id_field = row_id.map(|_| Field::new(ROW_ID, DataType::Long));
        let schema = Schema::new(fields.iter().map(|(field, _)| field.clone()).chain(row_id_field));
        let schema = Arc::new(schema.to_arrow());
        let unrelated = request.unrelated;
        Ok(Shape {
            pairing,
            schema,
            fields,
            row_id,
            compared,
            identity,
            returned,
            filter,
            unrelated,
        })
    }

    /// The columns to return: those of the key that were not asked for, then those that were.
    pub(crate) fn chosen_columns(&self) -> Result<Vec<usize>> {
        let Some(names) = &self.request.columns else {
            return Ok((0..self.config.schema().fields.len()).collect());
        };
        let (asked, mut seen) = (positions(&self.config, names)?, BTreeSet::new());
        let unasked = self.key.iter().filter(|column| !asked.contains(column));
        Ok(unasked.chain(&asked).copied().filter(|column| seen.insert(*column)).collect())
    }

    fn bound_filter(&self) -> Result<Option<BoundExpr>> {
        let Some(filter) = &self.request.filter else { return Ok(None) };
        let filter = bind_filter(&self.config, filter, self.now_ms)?;
        for column in filter.columns() {
            match ReadColumn::of_filter(&self.config, column) {
                ReadColumn::Table(_) => {}
                ReadColumn::RowId if self.request.row_ids => {}
                other => {
                    let name = &other.field(&self.config).name;
                    return Err(Error::invalid(format!("changes cannot be filtered by `{name}`"))
                        .with_hint("Use the table's columns, or `_row_id` along with row IDs."));
                }
            }
        }
        Ok(Some(filter))
    }
}

impl Shape {
    /// The filter's conjuncts that use only identity columns. Both images of an update agree on
    /// them, so they can be applied before pairing.
    pub(crate) fn terms_on_identity(&self) -> impl Iterator<Item = BoundExpr> {
        let terms = self.filter.iter().flat_map(BoundExpr::conjuncts);
        terms.filter(|term| term.columns().iter().all(|column| self.identity.contains(column)))
    }

    /// Whether there are *payload columns*: working columns that are returned but not compared.
    pub(crate) fn has_payload_columns(&self) -> bool {
        self.compared.len() < self.schema.fields().len()
    }

    /// The table's own columns among those that are compared.
    pub(crate) fn compared_fields(&self) -> impl Iterator<Item = (&Field, ColumnMapping)> {
        let fields = self.compared.iter().filter_map(|&column| self.fields.get(column));
        fields.map(|(field, mapping)| (field, *mapping))
    }
}

fn key_columns(request: &Request, config: &TableConfiguration) -> Result<Vec<usize>> {
    let mut key = match (&request.key, config.property(property::KEY)) {
        (Some(names), _) if names.is_empty() => {
            return Err(Error::invalid("the key has no columns"));
        }
        (Some(names), _) => positions(config, names)?,
        (None, Some(_)) if !request.keyless => {
            positions(config, &Vec::from_iter(config.key_names()))
                .map_err(|error| error.prefixed(format!("property `{}`", property::KEY)))?
        }
        (None, _) => Vec::new(),
    };
    key.sort_unstable();
    key.dedup();
    Ok(key)
}

fn positions(config: &TableConfiguration, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
    names.iter().map(|name| config.schema().require(name.as_ref())).collect()
}
