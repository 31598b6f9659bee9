//! Making names ignore case, as in Spark.
//!
//! DataFusion matches names exactly. So each use of a column, a table alias or a `WITH` query is
//! respelled as its definition spells it. A name that cannot be resolved is left for DataFusion.

use std::ops::ControlFlow;

use datafusion::common::TableReference;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, Distinct, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName,
    ObjectNamePart, OrderBy, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableAlias, TableFactor, TableObject, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions,
};
use prodelta_core::schema::find_name;

/// Something in a `FROM` clause whose columns only the caller knows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Relation {
    /// A table.
    Table(TableReference),
    /// A table function, by its name.
    Function(String),
}

/// The names of a relation's columns. `None` if they are unknown.
type Columns = Option<Vec<String>>;

pub(super) fn respell(statement: &mut Statement, columns_of: &dyn Fn(Relation) -> Columns) {
    let mut resolver = Resolver { columns_of, with_queries: Vec::new(), scopes: Vec::new() };
    match statement {
        Statement::Explain(explain) => respell(&mut explain.statement, columns_of),
        Statement::Statement(inner) => match &mut **inner {
            ast::Statement::Query(query) => drop(resolver.query(query)),
            ast::Statement::Insert(insert) => {
                if let TableObject::TableName(table) = &insert.table {
                    let known = resolver.table(table).unwrap_or_default();
                    insert.columns.iter_mut().filter_map(last).for_each(|it| spell(it, &known));
                }
                insert.source.iter_mut().for_each(|query| drop(resolver.query(query)));
            }
            _ => {}
        },
        _ => {}
    }
}

#[derive(Clone)]
struct Source {
    name: String,
    columns: Columns,
}

/// What the expressions of one `SELECT` can name.
#[derive(Default)]
struct Scope {
    sources: Vec<Source>,
    /// The names given with `AS` in the select list.
    aliases: Vec<String>,
}

struct Resolver<'a> {
    columns_of: &'a dyn Fn(Relation) -> Columns,
    with_queries: Vec<Source>,
    /// The innermost is last.
    scopes: Vec<Scope>,
}

impl Resolver<'_> {
    fn query(&mut self, query: &mut Query) -> Columns {
        let outer = self.with_queries.len();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if is_recursive && let SetExpr::SetOperation { left, .. } = &mut *cte.query.body {
                let seed = self.body(left, None);
                self.with_queries.push(aliased(&cte.alias, seed));
            }
            let columns = self.query(&mut cte.query);
            self.with_queries.push(aliased(&cte.alias, columns));
        }
        let columns = self.body(&mut query.body, query.order_by.as_mut());
        self.with_queries.truncate(outer);
        columns.filter(|_| query.pipe_operators.is_empty())
    }

    fn body(&mut self, body: &mut SetExpr, order_by: Option<&mut OrderBy>) -> Columns {
        let columns = match body {
            SetExpr::Select(select) => return self.select(select, order_by),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                self.body(right, None);
                self.body(left, None)
            }
            SetExpr::Values(values) => {
                self.expressions(values, false);
                let width = values.rows.first().map_or(0, |row| row.content.len());
                Some((1..=width).map(|number| format!("column{number}")).collect())
            }
            _ => None,
        };
        let sources = vec![Source { name: String::new(), columns: columns.clone() }];
        self.scopes.push(Scope { sources, aliases: Vec::new() });
        order_by.into_iter().for_each(|order_by| self.expressions(order_by, false));
        self.scopes.pop();
        columns
    }

    fn select(&mut self, select: &mut Select, order_by: Option<&mut OrderBy>) -> Columns {
        self.scopes.push(Scope::default());
        select.from.iter_mut().for_each(|from| self.joins(from));
        self.expressions(&mut select.selection, false);
        self.expressions(&mut select.named_window, false);
        let items = Vec::from_iter(select.projection.iter_mut().map(|item| self.item(item)));
        self.scopes.last_mut()?.aliases.extend(select.projection.iter().filter_map(|item| {
            let SelectItem::ExprWithAlias { alias, .. } = item else { return None };
            Some(alias.value.clone())
        }));
        self.expressions(&mut select.group_by, false);
        self.expressions(&mut select.having, false);
        self.expressions(&mut select.qualify, false);
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            self.expressions(keys, false);
        }
        order_by.into_iter().for_each(|order_by| self.expressions(order_by, true));
        self.scopes.pop();
        Some(items.into_iter().collect::<Option<Vec<_>>>()?.concat())
    }

    /// The columns that `item` gives. One that is named after its expression is left out.
    fn item(&mut self, item: &mut SelectItem) -> Columns {
        self.expressions(item, false);
        let sources = &self.scopes.last()?.sources;
        match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Some(vec![name.value.clone()]),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(path)) => {
                Some(vec![path.last()?.value.clone()])
            }
            SelectItem::Wildcard(options) => wildcard(sources, options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => wildcard(std::slice::from_ref(source_named(sources, last(name)?)?), options),
            _ => Some(Vec::new()),
        }
    }

    fn joins(&mut self, from: &mut TableWithJoins) {
        self.factor(&mut from.relation);
        for join in &mut from.joins {
            self.factor(&mut join.relation);
            self.expressions(&mut join.join_operator, false);
            let sources = self.scopes.last().into_iter().flat_map(|scope| &scope.sources);
            let known = Vec::from_iter(sources.flat_map(|it| it.columns.clone()).flatten());
            using(&mut join.join_operator).filter_map(last).for_each(|key| spell(key, &known));
        }
    }

    /// Adds `factor` to the innermost scope.
    fn factor(&mut self, factor: &mut TableFactor) {
        let (name, columns, alias) = match factor {
            TableFactor::Table { name, alias, args: Some(_), .. } => {
                (name.to_string(), (self.columns_of)(Relation::Function(name.to_string())), &*alias)
            }
            TableFactor::Table { name, alias, .. } => {
                let defined = match name.0.as_mut_slice() {
                    [ObjectNamePart::Identifier(only)] => source_named(&self.with_queries, only),
                    _ => None,
                };
                let columns = defined.map_or_else(|| self.table(name), |it| it.columns.clone());
                (last(name).map(|name| name.value.clone()).unwrap_or_default(), columns, &*alias)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                (String::new(), self.query(subquery), &*alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joins(table_with_joins);
            }
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.expressions(array_exprs, false);
                (String::new(), None, &*alias)
            }
            _ => (String::new(), None, &None),
        };
        let source = match alias {
            Some(alias) => aliased(alias, columns),
            None => Source { name, columns },
        };
        self.scopes.last_mut().into_iter().for_each(|scope| scope.sources.push(source.clone()));
    }

    fn table(&self, name: &ObjectName) -> Columns {
        let reference = object_name_to_table_reference(name.clone(), false).ok()?;
        (self.columns_of)(Relation::Table(reference))
    }

    fn expressions(&mut self, part: &mut impl VisitMut, prefers_aliases: bool) {
        let mut visitor = Expressions { resolver: self, prefers_aliases, calls: 0, subqueries: 0 };
        let _never_breaks = part.visit(&mut visitor);
    }

    /// Respells `a`, `t.a` or `t.a.b`. The fields of a struct are left to the planner.
    fn path(&self, path: &mut [Ident], prefers_aliases: bool) {
        let [first, rest @ ..] = path else { return };
        for scope in self.scopes.iter().rev() {
            if let Some(column) = rest.first_mut()
                && let Some(source) = source_named(&scope.sources, first)
            {
                return spell(column, source.columns.as_deref().unwrap_or_default());
            }
            // A source whose columns are unknown may have the name as it is written.
            let columns = scope.sources.iter().map(|source| source.columns.as_deref());
            let Some(mut lists) = columns.collect::<Option<Vec<_>>>() else { return };
            if prefers_aliases && let Some(alias) = spelling(scope.aliases.iter(), first) {
                return first.value.clone_from(alias);
            }
            lists.push(&scope.aliases);
            if let Some(name) = spelling(lists.iter().copied().flatten(), first) {
                return first.value.clone_from(name);
            }
        }
    }
}

/// Respells the columns in expressions, and hands their subqueries to the resolver.
struct Expressions<'a, 'b> {
    resolver: &'a mut Resolver<'b>,
    /// Whether an alias hides a column, as in `ORDER BY`. It never does in a function's arguments.
    prefers_aliases: bool,
    /// How many calls and subqueries enclose the expression that is visited.
    calls: usize,
    subqueries: usize,
}

impl VisitorMut for Expressions<'_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if self.subqueries == 0 {
            self.resolver.query(query);
        }
        self.subqueries += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subqueries -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let prefers_aliases = self.prefers_aliases && self.calls == 0;
        match expr {
            Expr::Function(_) => self.calls += 1,
            _ if self.subqueries > 0 => {}
            Expr::Identifier(name) => {
                self.resolver.path(std::slice::from_mut(name), prefers_aliases);
            }
            Expr::CompoundIdentifier(path) => self.resolver.path(path, false),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.calls -= usize::from(matches!(expr, Expr::Function(_)));
        ControlFlow::Continue(())
    }
}

fn spelling<'a>(
    mut known: impl Iterator<Item = &'a String> + Clone,
    used: &Ident,
) -> Option<&'a String> {
    known.nth(find_name(known.clone().map(String::as_str), &used.value)?)
}

fn spell(used: &mut Ident, known: &[String]) {
    spelling(known.iter(), used).into_iter().for_each(|name| used.value.clone_from(name));
}

/// The last of `sources` that `used` names, which is respelled as that is.
fn source_named<'a>(sources: &'a [Source], used: &mut Ident) -> Option<&'a Source> {
    let at = find_name(sources.iter().rev().map(|source| source.name.as_str()), &used.value)?;
    sources.iter().rev().nth(at).inspect(|source| used.value.clone_from(&source.name))
}

fn last(name: &mut ObjectName) -> Option<&mut Ident> {
    let ObjectNamePart::Identifier(last) = name.0.last_mut()? else { return None };
    Some(last)
}

fn aliased(alias: &TableAlias, columns: Columns) -> Source {
    let given = Vec::from_iter(alias.columns.iter().map(|column| column.name.value.clone()));
    Source {
        name: alias.name.value.clone(),
        columns: if given.is_empty() { columns } else { Some(given) },
    }
}

fn wildcard(sources: &[Source], options: &mut WildcardAdditionalOptions) -> Columns {
    let columns = sources.iter().map(|source| source.columns.clone());
    let mut columns = columns.collect::<Option<Vec<_>>>()?.concat();
    let replaced = options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items);
    replaced.for_each(|item| spell(&mut item.column_name, &columns));
    let excepted = options.opt_except.iter_mut().flat_map(|except| {
        std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)
    });
    let excluded = options.opt_exclude.iter_mut().flat_map(|exclude| match exclude {
        ExcludeSelectItem::Single(name) => std::slice::from_mut(name),
        ExcludeSelectItem::Multiple(names) => names,
    });
    for name in excepted.chain(excluded.filter_map(last)) {
        spell(name, &columns);
        columns.retain(|column| *column != name.value);
    }
    Some(columns)
}

fn using(join: &mut JoinOperator) -> impl Iterator<Item = &mut ObjectName> {
    use JoinOperator as J;
    let (J::Join(constraint)
    | J::Inner(constraint)
    | J::Left(constraint)
    | J::LeftOuter(constraint)
    | J::LeftSemi(constraint)
    | J::LeftAnti(constraint)) = join
    else {
        return Default::default();
    };
    if let JoinConstraint::Using(keys) = constraint { keys.iter_mut() } else { Default::default() }
}
