//! Expressions as callers write them.

use std::fmt;
use std::sync::Arc;

use prodelta_core::Result;

use crate::literal::Literal;
use crate::syntax::{self, Ast, Comparison, Form, Operator, Precedence};
use crate::{BoundExpr, RowExpr, Scope, bind};

/// A Spark SQL expression, written as text or built from [`col`] and [`lit`].
///
/// Names and types are checked when the expression is used on a table. It prints as Spark SQL.
///
/// ```
/// use prodelta_expr::{Expr, col, lit};
///
/// let from_text = Expr::from("amount > 10");
/// let built = col("unit price").lt(lit(5)).and(from_text);
/// assert_eq!(built.to_string(), "`unit price` < 5 AND (amount > 10)");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Expr {
    ast: Ast,
    sql: String,
    /// How tightly `sql` holds together as an operand.
    precedence: Precedence,
}

/// The column called `name`, which is taken as it is: a dot in it does not select a field.
pub fn col(name: impl Into<String>) -> Expr {
    let name = name.into();
    let sql = syntax::quote_name(&name);
    Expr { ast: Ast::leaf(Form::Name(name)), sql, precedence: Precedence::Atom }
}

/// A constant. A string is a value here, and is never read as SQL.
pub fn lit(value: impl Into<Literal>) -> Expr {
    let (value, sql) = value.into().into_parts();
    Expr { ast: Ast::leaf(Form::Literal(value)), sql, precedence: Precedence::Sign }
}

/// Splits `a.b = SQL` into the path and the value.
pub fn parse_assignment(text: &str) -> Result<(Vec<String>, Expr)> {
    let (path, value) = syntax::split_assignment(text)?;
    Ok((path, Expr::parse(value)?))
}

impl Expr {
    /// Reads Spark SQL. Unlike [`From`], this reports a syntax error at once.
    pub fn parse(sql: &str) -> Result<Self> {
        syntax::parse(sql).map(|_| sql.into())
    }

    /// An expression whose values `expr` computes. It prints as `expr` does.
    pub fn computed(expr: impl RowExpr + 'static) -> Self {
        let (sql, pruning) = (expr.to_string(), expr.pruning_predicate());
        let inputs = expr.inputs().into_iter().map(|input| input.ast).collect();
        let ast = Ast::new(Form::Computed(Arc::new(expr)), inputs);
        let ast = pruning.into_iter().fold(ast, |ast, pruning| pruning.ast.apply(Form::And, [ast]));
        Self { ast, sql, precedence: Precedence::Loosest }
    }

    /// The same expression, which prints as `text`, also in a table's history.
    pub fn described_as(self, text: impl Into<String>) -> Self {
        let ast = self.ast.apply(Form::Described, []);
        Self { ast, sql: text.into(), precedence: Precedence::Loosest }
    }

    /// The Spark SQL that means the same. `None` if a part is [computed](Self::computed) or
    /// [described](Self::described_as).
    pub fn as_sql(&self) -> Option<&str> {
        self.ast.is_sql().then_some(&self.sql)
    }

    /// The field `name` of this struct, or the column `name` of this table alias.
    pub fn field(self, name: impl Into<String>) -> Self {
        let name = name.into();
        let suffix = format!(".{}", syntax::quote_name(&name));
        self.followed_by(&suffix, Precedence::Atom, Form::Field(name), [])
    }

    /// `self = other`
    pub fn eq(self, other: Self) -> Self {
        self.compare(Comparison::Eq, other)
    }

    /// `self <> other`
    pub fn not_eq(self, other: Self) -> Self {
        self.compare(Comparison::NotEq, other)
    }

    /// `self < other`
    pub fn lt(self, other: Self) -> Self {
        self.compare(Comparison::Lt, other)
    }

    /// `self <= other`
    pub fn lt_eq(self, other: Self) -> Self {
        self.compare(Comparison::LtEq, other)
    }

    /// `self > other`
    pub fn gt(self, other: Self) -> Self {
        self.compare(Comparison::Gt, other)
    }

    /// `self >= other`
    pub fn gt_eq(self, other: Self) -> Self {
        self.compare(Comparison::GtEq, other)
    }

    /// `self <=> other`: equality under which null equals null, and which is never null itself.
    pub fn null_safe_eq(self, other: Self) -> Self {
        self.compare(Comparison::NullSafeEq, other)
    }

    /// `self AND other`
    pub fn and(self, other: Self) -> Self {
        self.infix("AND", Precedence::And, Form::And, other)
    }

    /// `self OR other`
    pub fn or(self, other: Self) -> Self {
        self.infix("OR", Precedence::Or, Form::Or, other)
    }

    /// `self IS NULL`
    pub fn is_null(self) -> Self {
        self.predicate(" IS NULL", Form::IsNull, [])
    }

    /// `self IS NOT NULL`
    pub fn is_not_null(self) -> Self {
        let test = self.predicate(" IS NOT NULL", Form::IsNull, []);
        Self { ast: Ast::new(Form::Not, vec![test.ast]), ..test }
    }

    /// `self IN (values)`, which is false if there are no values.
    pub fn is_in(self, values: impl IntoIterator<Item = Self>) -> Self {
        let (texts, values): (Vec<_>, Vec<_>) =
            values.into_iter().map(|value| value.operand(Precedence::And)).unzip();
        if values.is_empty() {
            return lit(false);
        }
        self.predicate(&format!(" IN ({})", texts.join(", ")), Form::In, values)
    }

    /// `self BETWEEN low AND high`, which includes both ends.
    pub fn between(self, low: Self, high: Self) -> Self {
        let (low_sql, low) = low.operand(Precedence::Sum);
        let (high_sql, high) = high.operand(Precedence::Sum);
        self.predicate(&format!(" BETWEEN {low_sql} AND {high_sql}"), Form::Between, [low, high])
    }

    /// Resolves names and checks types.
    #[doc(hidden)]
    pub fn bind(&self, scope: &Scope) -> Result<BoundExpr> {
        bind::bind(&self.ast, scope)
    }

    /// Like [`Self::bind`], for an expression that must be boolean.
    #[doc(hidden)]
    pub fn bind_predicate(&self, scope: &Scope) -> Result<BoundExpr> {
        bind::condition(self.bind(scope)?)
    }

    fn compare(self, comparison: Comparison, other: Self) -> Self {
        self.infix(comparison.symbol(), Precedence::Comparison, Form::Compare(comparison), other)
    }

    fn infix(self, symbol: &str, precedence: Precedence, form: Form, right: Self) -> Self {
        let (sql, right) = right.operand(precedence.tighter());
        self.followed_by(&format!(" {symbol} {sql}"), precedence, form, [right])
    }

    fn predicate(self, suffix: &str, form: Form, rest: impl IntoIterator<Item = Ast>) -> Self {
        let test = self.followed_by(suffix, Precedence::Sum, form, rest);
        Self { precedence: Precedence::Predicate, ..test }
    }

    fn followed_by(
        self,
        suffix: &str,
        precedence: Precedence,
        form: Form,
        rest: impl IntoIterator<Item = Ast>,
    ) -> Self {
        let (sql, first) = self.operand(precedence);
        Self { ast: first.apply(form, rest), sql: sql + suffix, precedence }
    }

    /// The parts of an operand, in parentheses if it is looser than `needed`.
    fn operand(self, needed: Precedence) -> (String, Ast) {
        if self.precedence >= needed {
            return (self.sql, self.ast);
        }
        let may_end_in_comment = matches!(self.ast.form, Form::Sql(_)) && self.sql.contains("--");
        (format!("({}{})", self.sql, if may_end_in_comment { "\n" } else { "" }), self.ast)
    }
}

impl From<String> for Expr {
    /// Takes Spark SQL. A syntax error is reported when the expression is used.
    fn from(sql: String) -> Self {
        Self { ast: Ast::leaf(Form::Sql(sql.clone())), sql, precedence: Precedence::Loosest }
    }
}

impl From<&str> for Expr {
    fn from(sql: &str) -> Self {
        sql.to_owned().into()
    }
}

impl From<&String> for Expr {
    fn from(sql: &String) -> Self {
        sql.clone().into()
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sql)
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.sql).finish()
    }
}

impl std::ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        let (sql, ast) = self.operand(Precedence::Sign);
        Self {
            ast: ast.apply(Form::Not, []),
            sql: format!("NOT {sql}"),
            precedence: Precedence::Not,
        }
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident $operator:ident),*) => {$(
        impl std::ops::$name for Expr {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let operator = Operator::$operator;
                let form = Form::Arithmetic(operator);
                self.infix(operator.symbol(), operator.precedence(), form, other)
            }
        }
    )*};
}

arithmetic!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);
