//! The rules that a table sets for its rows. They share no code with the writer's, so that a fault
//! in those shows here.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use prodelta_core::schema::keys;
use prodelta_core::{Error, ErrorKind, Field, Result};
use prodelta_expr::{BoundExpr, Expr, Scope, schema_with_padding};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_zset::describe_row;
use serde_json::Value;

use super::identity::Identity;
use super::nulls::{forbidden_null, forbids_nulls_within};
use super::predicate::Predicate;
use crate::clause::{Clause, Findings};

/// The NOT NULL columns, constraints, invariants, generated columns and identity columns of one
/// configuration.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    rules: Vec<Rule>,
    /// The positions in the schema of the columns that any rule reads, in order.
    pub(crate) columns: Vec<usize>,
    /// What kept an expression from becoming a rule.
    pub(crate) unbound: Findings,
}

#[derive(Debug)]
struct Rule {
    /// Such as "constraint `positive` (n > 0)".
    label: String,
    clause: Clause,
    /// The positions in the schema of the columns that `test` is given, in order.
    columns: Vec<usize>,
    test: Test,
}

#[derive(Debug)]
enum Test {
    NotNull(Box<Field>),
    Identity(Identity),
    Predicate(Predicate),
}

/// What the rows of one file have shown so far.
#[derive(Debug, Default)]
pub(crate) struct Verdicts {
    /// The first breach of each rule, by the rule's position.
    broken: BTreeMap<usize, Error>,
    unchecked: BTreeSet<String>,
}

impl From<Verdicts> for Findings {
    fn from(Verdicts { broken, unchecked }: Verdicts) -> Self {
        Self { problems: broken.into_values().collect(), unchecked: Vec::from_iter(unchecked) }
    }
}

impl Rules {
    pub(crate) fn new(config: &TableConfiguration) -> Self {
        let (mut rules, schema) = (Self::default(), config.schema());
        // Without a present time, an expression that asks for it does not bind. Its value when a
        // row was written is unknown.
        let binder = Binder { config, scope: Scope::new(&schema_with_padding(schema)).stored() };
        let has = |feature| config.protocol().has(feature);
        for (column, field) in schema.fields.iter().enumerate() {
            let label = format!("column `{}`", field.name);
            if !field.nullable || forbids_nulls_within(&field.data_type) {
                let test = Test::NotNull(Box::new(field.clone()));
                rules.push(&label, Clause::SCHEMA, Ok((vec![column], test)));
            }
            if let Some(identity) = Identity::of(config, field) {
                let test = Test::Identity(identity);
                rules.push(&label, Clause::IDENTITY_COLUMNS, Ok((vec![column], test)));
            }
            let sql = field.metadata_text(keys::GENERATION_EXPRESSION);
            if let Some(sql) = sql.filter(|_| has(Feature::GENERATED_COLUMNS)) {
                let label = format!("the generation expression of {label} ({sql})");
                rules.push(&label, Clause::GENERATED_COLUMNS, binder.generated(column, sql));
            }
        }
        for field in schema.all_fields().into_iter().filter(|_| has(Feature::INVARIANTS)) {
            let Some(json) = field.metadata_text(keys::INVARIANTS) else { continue };
            let label = format!("the invariant of column `{}`", field.name);
            let parsed = serde_json::from_str::<Value>(json).unwrap_or_default();
            match parsed["expression"]["expression"].as_str() {
                Some(sql) => {
                    rules.push(&format!("{label} ({sql})"), Clause::INVARIANTS, binder.holds(sql));
                }
                None => rules.unbound.add(Clause::INVARIANTS, format!("{label} is malformed")),
            }
        }
        for (key, sql) in config.metadata().configuration.iter() {
            let name = key.strip_prefix(property::CONSTRAINT_PREFIX);
            if let Some(name) = name.filter(|_| has(Feature::CHECK_CONSTRAINTS)) {
                let label = format!("constraint `{name}` ({sql})");
                rules.push(&label, Clause::CHECK_CONSTRAINTS, binder.holds(sql));
            }
        }
        let read = rules.rules.iter().flat_map(|rule| rule.columns.iter().copied());
        Self { columns: Vec::from_iter(BTreeSet::from_iter(read)), ..rules }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    fn push(&mut self, label: &str, clause: Clause, bound: Result<(Vec<usize>, Test)>) {
        match bound {
            Ok((columns, test)) => {
                self.rules.push(Rule { label: label.to_owned(), clause, columns, test });
            }
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.unbound.add(clause, format!("{label}: {}", error.message()));
            }
            Err(error) => self.unbound.unchecked.push(format!("{label}: {}", error.message())),
        }
    }

    /// Judges `rows`, which have the [`columns`](Self::columns) that the rules read.
    pub(crate) fn check(&self, rows: &RecordBatch, verdicts: &mut Verdicts) -> Result<()> {
        for (number, rule) in self.rules.iter().enumerate() {
            if verdicts.broken.contains_key(&number) {
                continue;
            }
            let places = rule.columns.iter().map(|column| place(&self.columns, *column));
            match rule.breach(&rows.project(&Vec::from_iter(places))?, &mut verdicts.unchecked) {
                Ok(None) => {}
                Ok(Some(what)) => drop(verdicts.broken.insert(number, rule.clause.broken(what))),
                // A writer outside ANSI mode gets a value where we get an error.
                Err(error) => {
                    verdicts.unchecked.insert(format!("{}: {}", rule.label, error.message()));
                }
            }
        }
        Ok(())
    }
}

impl Rule {
    fn breach(
        &self,
        rows: &RecordBatch,
        unchecked: &mut BTreeSet<String>,
    ) -> Result<Option<String>> {
        let label = &self.label;
        Ok(match &self.test {
            Test::NotNull(field) => {
                forbidden_null(&field.name, &field.data_type, field.nullable, rows.column(0))?
                    .map(|path| format!("column `{path}` is NOT NULL, but a row has a null there"))
            }
            Test::Identity(identity) => {
                let mut values = rows.column(0).as_primitive::<Int64Type>().iter();
                let fault = values.find_map(|value| identity.fault(value));
                fault.map(|fault| format!("identity {label} has {fault}"))
            }
            Test::Predicate(predicate) => {
                let in_utc = predicate.failing(rows)?;
                let failing = predicate.failing_in_any_zone(in_utc.clone())?;
                if failing.num_rows() < in_utc.num_rows() {
                    let doubt = "some rows satisfy it only in another time zone than UTC";
                    unchecked.insert(format!("{label}: {doubt}"));
                }
                let shown = Vec::from_iter(0..rows.num_columns());
                (failing.num_rows() > 0)
                    .then(|| format!("a row breaks {label}: {}", describe_row(&failing, &shown, 0)))
            }
        })
    }
}

/// Binds a table's expressions. An error of kind `Corrupt` blames the expression, and any other
/// means that we cannot evaluate it.
struct Binder<'a> {
    config: &'a TableConfiguration,
    scope: Scope,
}

impl Binder<'_> {
    fn holds(&self, sql: &str) -> Result<(Vec<usize>, Test)> {
        let columns = self.bind(sql)?.columns();
        let bound = Expr::from(sql).bind_predicate(&self.scope).map_err(Error::into_corrupt)?;
        let predicate = Predicate::Holds(bound.reindex(|column| place(&columns, column)));
        Ok((columns, Test::Predicate(predicate)))
    }

    fn generated(&self, column: usize, sql: &str) -> Result<(Vec<usize>, Test)> {
        let field = self.config.schema().fields[column].clone();
        let value = self.bind(sql)?.assign_to(&field.data_type.to_arrow())?;
        let columns = BTreeSet::from_iter(value.columns().into_iter().chain([column]));
        let columns = Vec::from_iter(columns);
        let predicate = Predicate::Generated {
            at: place(&columns, column),
            field: Box::new(field),
            value: value.reindex(|column| place(&columns, column)),
            is_partition: self.config.partition_columns().contains(&column),
        };
        Ok((columns, Test::Predicate(predicate)))
    }

    fn bind(&self, sql: &str) -> Result<BoundExpr> {
        let blame = |error: Error| match error.message().starts_with("there is no column") {
            true => error.into_corrupt(),
            false => error,
        };
        Expr::from(sql).bind(&self.scope).map_err(blame)
    }
}

/// Where `column` is among the sorted `columns`.
fn place(columns: &[usize], column: usize) -> usize {
    columns.partition_point(|other| *other < column)
}
