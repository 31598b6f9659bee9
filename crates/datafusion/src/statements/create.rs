//! `CREATE [OR REPLACE] TABLE [IF NOT EXISTS] name [(columns)] [clauses] [AS query]`

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use prodelta::{Error, ErrorKind, Field, Outcome, Result, Schema, Table, WriteMode, lit};
use prodelta_sql::from_datafusion;

use super::cursor::Cursor;
use crate::catalog::Name;
use crate::planner::Planner;
use crate::{Answer, answer};

/// The name of a new table or view, and the clauses after it.
pub(super) struct Definition<'a> {
    pub(super) if_not_exists: bool,
    name: Name,
    location: Option<String>,
    pub(super) columns: Option<Vec<Field>>,
    pub(super) partition_by: Vec<String>,
    pub(super) cluster_by: Vec<String>,
    pub(super) properties: Vec<(String, String)>,
    pub(super) query: Option<&'a str>,
}

impl<'a> Definition<'a> {
    pub(super) fn parse(cursor: &mut Cursor<'a>, replaces: bool) -> Result<Self> {
        if replaces && cursor.sees("IF NOT EXISTS") {
            return Err(Error::invalid("OR REPLACE does not go with IF NOT EXISTS"));
        }
        let mut it = Self {
            if_not_exists: cursor.eat("IF NOT EXISTS"),
            name: cursor.table()?,
            columns: cursor.sees("(").then(|| cursor.list(column)).transpose()?,
            location: None,
            partition_by: Vec::new(),
            cluster_by: Vec::new(),
            properties: Vec::new(),
            query: None,
        };
        while !cursor.is_at_end() {
            if cursor.eat("USING") {
                cursor.require("DELTA")?;
            } else if cursor.eat("PARTITIONED BY") {
                it.partition_by = cursor.list(Cursor::name)?;
            } else if cursor.eat("CLUSTER BY") {
                it.cluster_by = cursor.list(|it| Ok(it.path()?.join(".")))?;
            } else if cursor.eat("TBLPROPERTIES") {
                it.properties = cursor.properties()?;
            } else if cursor.eat("LOCATION") {
                it.location = Some(cursor.string()?);
            } else if cursor.eat("AS") {
                it.query = Some(cursor.until("a query", &[])?);
            } else {
                return Err(
                    cursor.expected("PARTITIONED BY, CLUSTER BY, TBLPROPERTIES, LOCATION or AS")
                );
            }
        }
        Ok(it)
    }

    /// The table to create.
    pub(super) fn table(&self, planner: &Planner<'_>) -> Result<Table> {
        let (catalog, name) = (planner.catalog, &self.name);
        if let Some(path) = &self.location {
            if matches!(name, Name::Path(_)) || catalog.has(name.as_str()) {
                return Err(Error::invalid(format!("`{name}` has a location already")));
            }
            return catalog.paths()?.table(path);
        }
        match catalog.table(name) {
            Ok((table, state))
                if state.as_version().is_none()
                    && state.as_time().is_none()
                    && state.as_back().is_none() =>
            {
                state.name().map_or(Ok(table.clone()), |branch| table.branch(branch))
            }
            Ok(_) => Err(Error::invalid(format!("`{name}` stands for a past state"))),
            Err(error) if error.kind() == ErrorKind::NotFound => match catalog.writable_lake()? {
                Some(lake) => lake.table(name.as_str()),
                None => Err(error.with_new_hint(
                    "Say where it goes: add LOCATION 'path', or give a quoted path as its name.",
                )),
            },
            Err(error) => Err(error),
        }
    }

    /// Reports the creation of `table`, which later statements then know by its name.
    pub(super) async fn conclude(
        &self,
        table: Table,
        created: Result<Outcome>,
        planner: &Planner<'_>,
    ) -> Result<Answer> {
        let (version, outcome) = match created {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && self.if_not_exists => {
                (table.snapshot().await?.version(), None)
            }
            created => created.map(|outcome| (outcome.version, Some(outcome)))?,
        };
        if self.location.is_some() {
            planner.catalog.remember(self.name.to_string(), table);
        }
        planner.number("version", version, outcome)
    }
}

/// Gives the builder of a write or a creation the layout of a [`Definition`].
macro_rules! laid_out {
    ($builder:expr, $definition:expr) => {{
        let builder = $builder.partition_by(&$definition.partition_by);
        let builder = builder.cluster_by(&$definition.cluster_by);
        $definition.properties.iter().fold(builder, |it, (key, value)| it.property(key, value))
    }};
}

pub(super) async fn run(
    cursor: &mut Cursor<'_>,
    planner: &mut Planner<'_>,
    replaces: bool,
) -> Result<Answer> {
    let definition = Definition::parse(cursor, replaces)?;
    let table = definition.table(planner)?;
    let replaced = match replaces && table.exists().await? {
        true => Some(planner.heads.state(&table, &prodelta::Ref::latest()).await?.0),
        false => None,
    };
    let created = match (definition.columns.clone(), definition.query, replaced) {
        (Some(_), Some(_), _) | (None, None, _) => {
            return Err(Error::invalid("CREATE TABLE takes either columns or AS and a query"));
        }
        (Some(columns), None, Some(state)) => {
            if columns.iter().any(|column| !column.nullable || !column.metadata.is_empty()) {
                return Err(Error::unsupported("the columns of a replacement take only a type")
                    .with_hint("Add constraints, defaults and comments with ALTER TABLE."));
            }
            let no_rows = RecordBatch::new_empty(Schema::new(columns).to_arrow().into());
            let write = table.overwrite(no_rows).overwrite_schema();
            laid_out!(write.based_on(&state).depends_on(lit(true)), definition).await
        }
        (Some(columns), None, None) => {
            laid_out!(table.create(Schema::new(columns)), definition).await
        }
        (None, Some(query), None) => {
            let plan = storable(planner.query(query).await?)?;
            let rows = answer::stream(planner.frame(plan)).await?;
            laid_out!(table.write(rows).mode(WriteMode::Create), definition).await
        }
        (None, Some(query), Some(state)) => {
            let plan = storable(planner.query(query).await?)?;
            let write = table.overwrite(planner.run(&plan, &state).await?.0).overwrite_schema();
            laid_out!(write.based_on(&state).depends_on(lit(true)), definition).await
        }
    };
    definition.conclude(table, created, planner).await
}

/// `plan` with `bigint` in place of DataFusion's unsigned counts, which Delta has only as decimals.
pub(super) fn storable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().iter().map(|(table, field)| match Expr::from((table, field)) {
        count if *field.data_type() == DataType::UInt64 => {
            cast(count, DataType::Int64).alias_qualified(table.cloned(), field.name())
        }
        other => other,
    });
    let columns = Vec::from_iter(columns);
    LogicalPlanBuilder::from(plan)
        .project(columns)
        .and_then(LogicalPlanBuilder::build)
        .map_err(from_datafusion)
}

/// `name type [NOT NULL] [DEFAULT value] [GENERATED …] [COMMENT 'text']`
fn column(cursor: &mut Cursor<'_>) -> Result<Field> {
    let mut field = Field::new(cursor.name()?, cursor.data_type()?);
    loop {
        field = if cursor.eat("NOT NULL") {
            field.not_null()
        } else if cursor.eat("COMMENT") {
            field.with_comment(cursor.string()?)
        } else if cursor.eat("DEFAULT") {
            field.with_default(cursor.filter_until(&[",", "NOT NULL", "COMMENT"])?)
        } else if cursor.eat("GENERATED ALWAYS AS IDENTITY") {
            identity(cursor).map(|(start, step)| field.always_identity(start, step))?
        } else if cursor.eat("GENERATED BY DEFAULT AS IDENTITY") {
            identity(cursor).map(|(start, step)| field.default_identity(start, step))?
        } else if cursor.eat("GENERATED ALWAYS AS") {
            field.generated_as(cursor.filter_in_brackets()?)
        } else {
            return Ok(field);
        };
    }
}

/// `[([START WITH start] [INCREMENT BY step])]`
fn identity(cursor: &mut Cursor<'_>) -> Result<(i64, i64)> {
    if !cursor.eat("(") {
        return Ok((1, 1));
    }
    let start = if cursor.eat("START WITH") { cursor.number()? } else { 1 };
    let step = if cursor.eat("INCREMENT BY") { cursor.number()? } else { 1 };
    cursor.require(")").map(|()| (start, step))
}
