//! `MERGE`: updating, deleting and inserting rows by how they match a source's.

mod bind;
mod capture;
mod clause;
mod join;
mod new_fields;
mod new_keys;
mod run;
mod source;
mod statement;

use prodelta_core::{Error, Result, Schema};
use prodelta_expr::Expr;
use prodelta_log::configuration::property;
use prodelta_refs::TableHandle;

use self::bind::Plan;
use self::capture::{Capture, set_names};
pub use self::clause::Clause;
use self::statement::Statement;
use crate::configuration::{ConfigurationBuilder, merge_schemas};
use crate::create::{TableLayout, layout_methods};
use crate::maintenance::AutoCompact;
use crate::rows::{Decoder, Input, NewFields, Rejects, Screen, rejects_method};
use crate::transaction::{Operation, Request, TransactionState, dry_run_method, row_operation};

/// A merge of a source's rows into a table, as one commit. Add clauses, then await it.
///
/// Each row takes the first clause of its kind whose condition holds. If two source rows match one
/// row of the table, the merge fails, unless it only inserts or deletes every match. A merge by key
/// also fails if it would insert two rows with one key.
#[derive(Debug)]
#[must_use = "nothing is merged until this is awaited"]
pub struct Merge {
    request: Request,
    source: Input,
    statement: Statement,
    capture: Capture,
    merge_schema: bool,
    layout: TableLayout,
    rejects: Option<Rejects>,
}

/// The work of `Table::merge`.
pub fn merge(table: &TableHandle, source: Input, on: Option<Expr>) -> Merge {
    Merge {
        request: Request::new(table),
        source,
        statement: Statement { on, ..Statement::default() },
        capture: Capture::default(),
        merge_schema: false,
        layout: TableLayout::default(),
        rejects: None,
    }
}

/// The work of `Table::merge_on_key`.
pub fn merge_on_key(table: &TableHandle, source: Input, key: Vec<String>) -> Merge {
    let mut merge = merge(table, source, None);
    merge.statement.key = key;
    merge
}

impl Merge {
    /// Updates or deletes rows of the table that match a source row.
    pub fn when_matched(mut self, clause: Clause) -> Self {
        self.statement.matched.push(clause);
        self
    }

    /// Inserts source rows that match no row of the table.
    pub fn when_not_matched(mut self, clause: Clause) -> Self {
        self.statement.not_matched.push(clause);
        self
    }

    /// Updates or deletes rows of the table that match no source row.
    pub fn when_not_matched_by_source(mut self, clause: Clause) -> Self {
        self.statement.not_matched_by_source.push(clause);
        self
    }

    /// Adds to the table the source's new columns, and any new struct fields, that a clause sets.
    pub fn merge_schema(mut self) -> Self {
        self.merge_schema = true;
        self
    }

    /// Keeps these columns of the source out of the table. Conditions can still use them.
    pub fn except(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.statement.except.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Orders the changes of each key by `column`: the greatest value wins, among the source's
    /// rows and against the table, also after the key was deleted. Of equal values a deletion wins,
    /// and then the table's row. The merge must be by key.
    ///
    /// A change is a whole row: a column that the source lacks gets its default or null, unless
    /// [`except`](Self::except) names it.
    pub fn sequence(mut self, column: impl Into<String>) -> Self {
        self.capture.sequence = Some(column.into());
        self
    }

    /// Takes the source's rows for which `predicate` is true as deletions of their keys. Several
    /// predicates must all hold. The merge must be by key.
    pub fn delete_where(mut self, predicate: impl Into<Expr>) -> Self {
        let all = self.capture.delete_where.take().into_iter().chain([predicate.into()]);
        self.capture.delete_where = all.reduce(Expr::and);
        self
    }

    /// Makes an upsert keep a type 2 history: a row for each change, which is valid from its
    /// [sequence](Self::sequence) value in column `from` until the next one's in column `to`. The
    /// table remembers them as `prodelta.validity`.
    pub fn validity(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.capture.validity = Some([from.into(), to.into()]);
        self
    }

    dry_run_method!();
    layout_methods!();
    rejects_method!();

    /// Settles the key, and checks that the settings go together.
    fn prepare(&mut self, transaction: &TransactionState) -> Result<()> {
        if !self.statement.can_create_table() {
            transaction.base()?;
        }
        if self.statement.on.is_none() && self.statement.key.is_empty() {
            let given = self.layout.properties.iter().find(|(key, _)| key == property::KEY);
            let logged = transaction.config().ok().and_then(|it| it.property(property::KEY));
            self.statement.use_default_key(logged.or(given.map(|(_, key)| key.as_str())))?;
        }
        if self.rejects.is_some() && !self.statement.not_matched_by_source.is_empty() {
            return Err(Error::invalid("a rejected row would count as missing from the source")
                .with_hint("Set no rows aside where the table's unmatched rows are changed."));
        }
        self.capture.prepare(&mut self.statement, transaction.config().ok().map(|it| &**it))
    }

    /// Gives the transaction the configuration under which the rows of `source` are merged.
    async fn configure(
        &mut self,
        source: &Schema,
        transaction: &mut TransactionState,
    ) -> Result<()> {
        if source.fields.is_empty() {
            return Err(Error::invalid("the source has no columns"));
        }
        self.statement.check_source(source)?;
        let mut stored = self.statement.stored(source);
        stored.fields.extend(self.capture.validity_fields(source)?);
        let Some(base) = transaction.existing().cloned() else {
            transaction.require_own_folder().await?;
            let stored = transaction.without_untyped(stored, &Schema::default());
            let mut builder = ConfigurationBuilder::new(stored);
            set_names(&mut builder, property::KEY, &self.statement.key)?;
            self.capture.record_history(&self.statement.key, &mut builder)?;
            return self.layout.apply(builder, transaction);
        };
        self.layout.check(&base).await?;
        if !self.may_reconfigure() {
            return Ok(());
        }
        let mut builder = ConfigurationBuilder::of(base.config());
        if self.merge_schema {
            let incoming = transaction.without_untyped(stored, base.schema());
            merge_schemas(&mut builder.schema, &incoming, Some(base.config()));
            let now_ms = transaction.context().now_ms();
            new_fields::add(&self.statement, source, base.config(), now_ms, &mut builder.schema)?;
        }
        self.capture.record_history(&self.statement.key, &mut builder)?;
        transaction.reconfigure(builder)
    }

    fn may_reconfigure(&self) -> bool {
        self.merge_schema || self.capture.validity.is_some()
    }
}

crate::awaitable!(Merge);
row_operation!(Merge);

impl Operation for Merge {
    fn may_create(&self) -> bool {
        true
    }

    fn duplicate(&mut self) -> Option<Self> {
        Some(Self {
            request: self.request.clone(),
            source: self.source.duplicate(self.request.table.storage().runtime(), true),
            statement: self.statement.clone(),
            capture: self.capture.clone(),
            merge_schema: self.merge_schema,
            layout: self.layout.clone(),
            rejects: self.rejects.clone(),
        })
    }

    fn is_complete(&self) -> bool {
        self.source.is_complete()
    }

    async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        self.prepare(transaction)?;
        self.statement.describe(transaction);
        self.capture.describe(transaction);
        transaction.register_hook(&AutoCompact);
        let known = transaction.existing().map(|it| it.schema().clone()).unwrap_or_default();
        let known = self.capture.with_sequence_type(known);
        let now_ms = transaction.context().now_ms();
        let mut decoder = Decoder::new(&mut self.source, &known, NewFields::Any, now_ms).await?;
        decoder.expect(self.capture.expected_fields(&self.statement, &known));
        self.configure(&decoder.schema, transaction).await?;
        let may_reconfigure = self.may_reconfigure();

        let Self { source, mut statement, capture, rejects, .. } = self;
        let events = capture.bind(&decoder.schema, &mut statement, transaction)?;
        let schema = events.as_ref().map_or(&decoder.schema, |events| &events.merged_schema);
        let plan = Plan::new(&statement, schema.clone(), transaction)?;
        if plan.changes_rows() {
            transaction.require_removable()?;
        }
        let screen = Screen::new(rejects);
        let accept = source::acceptor(decoder, &statement, &plan, events.clone(), &screen)?;
        let mut rows = screen.pass(source, &transaction.context().runtime, accept);
        if let Some(events) = events {
            rows = capture::resolve(events, rows, transaction).await?;
        }
        let changed_any_row = run::run(plan, rows, transaction).await?;
        transaction.metric("numSourceRows", screen.num_seen());
        screen.num_rejected().into_iter().for_each(|it| transaction.metric("numRejectedRows", it));
        if !changed_any_row && may_reconfigure {
            transaction.keep_config();
        }
        Ok(())
    }
}
