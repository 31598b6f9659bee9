//! Spark SQL text as a tree.
//!
//! `sqlparser` supplies the tokens. The grammar is ours, because `sqlparser`'s ranks operators
//! differently from Spark, and builds trees of unbounded depth that overflow the stack when they
//! are dropped.

mod calls;
mod data_type;
mod literals;
mod operands;
mod operators;
mod tokens;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use prodelta_core::schema::{DataType, Schema};
use prodelta_core::{Error, Result};

pub use self::literals::unescape;
use self::tokens::Parser;
use crate::cast::CastMode;
use crate::{Padding, RowExpr};

/// How deep a tree may be. Everything that walks one recurses, and relies on this.
pub(crate) const MAX_DEPTH: usize = 200;

/// An expression whose names are not resolved yet.
#[derive(Clone)]
pub(crate) struct Ast {
    pub(crate) form: Form,
    pub(crate) args: Vec<Ast>,
    depth: usize,
}

#[derive(Clone)]
pub(crate) enum Form {
    /// Text that is still to be parsed.
    Sql(String),
    /// Its operands are its inputs.
    Computed(Arc<dyn RowExpr>),
    /// Its operand prints as other text than its own SQL.
    Described,
    /// Stands for a tree that outgrew [`MAX_DEPTH`].
    TooDeep,
    Name(String),
    Field(String),
    Subscript,
    /// An array of one row.
    Literal(ArrayRef),
    /// A string in double quotes.
    DoubleQuoted(String),
    Interval(Interval),
    Not,
    Negate,
    /// Any number of operands.
    And,
    /// Any number of operands.
    Or,
    Compare(Comparison),
    Arithmetic(Operator),
    IsNull,
    /// `IS TRUE` or `IS FALSE`.
    Is(bool),
    In,
    /// `IN array(...)`, which Spark lacks.
    InArray,
    Between,
    Like {
        ignore_case: bool,
        escape: char,
    },
    /// `LIKE ALL` or `LIKE ANY`: the subject, then the patterns.
    LikeEach {
        ignore_case: bool,
        needs_all: bool,
    },
    /// The subject if there is one, pairs of test and result, and the `ELSE` result.
    Case {
        has_subject: bool,
    },
    Cast(Box<DataType>, CastMode),
    /// A function, by its name in lower case.
    Call(String),
    /// The names of the parameters. The operand is the body.
    Lambda(Vec<String>),
    /// Names a value for `struct()`.
    Alias(String),
}

/// A length of time. Spark keeps months apart from days, and a date plus an interval stays a date
/// only for these two units.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Interval {
    Months(i32),
    Days(i32),
    Micros(i64),
}

/// An operator that compares two values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Eq,
    /// `<>`
    NotEq,
    /// `<`
    Lt,
    /// `<=`
    LtEq,
    /// `>`
    Gt,
    /// `>=`
    GtEq,
    /// `<=>`
    NullSafeEq,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
    PositiveRemainder,
}

/// Spark's ranking of operators, loosest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Loosest,
    Or,
    And,
    Not,
    Predicate,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Atom,
}

impl Ast {
    pub(crate) fn leaf(form: Form) -> Self {
        Self { form, args: Vec::new(), depth: 1 }
    }

    pub(crate) fn new(form: Form, args: Vec<Self>) -> Self {
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        Self { form, args, depth }.within_limit()
    }

    /// The node `form` with `self` as its first operand. A chain of `AND` or `OR` stays flat.
    pub(crate) fn apply(mut self, form: Form, rest: impl IntoIterator<Item = Self>) -> Self {
        if !matches!((&self.form, &form), (Form::And, Form::And) | (Form::Or, Form::Or)) {
            return Self::new(form, std::iter::once(self).chain(rest).collect());
        }
        for arg in rest {
            self.depth = self.depth.max(arg.depth + 1);
            self.args.push(arg);
        }
        self.within_limit()
    }

    /// The name that Spark gives to a struct's field that is made from this expression.
    pub(crate) fn field_name(&self) -> Option<&str> {
        match &self.form {
            Form::Name(name) | Form::Field(name) | Form::Alias(name) => Some(name),
            Form::Subscript => match &self.args.last()?.form {
                Form::Literal(key) => key.as_string_view_opt()?.iter().next()?,
                Form::DoubleQuoted(key) => Some(key),
                _ => None,
            },
            _ => None,
        }
    }

    /// Whether the text that it prints as means the same.
    pub(crate) fn is_sql(&self) -> bool {
        !matches!(self.form, Form::Computed(_) | Form::Described)
            && self.args.iter().all(Self::is_sql)
    }

    fn within_limit(self) -> Self {
        match self.depth > MAX_DEPTH {
            true => Self { depth: MAX_DEPTH, ..Self::leaf(Form::TooDeep) },
            false => self,
        }
    }
}

impl Comparison {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
            Self::NullSafeEq => "<=>",
        }
    }

    /// The comparison that gives the same answer with its operands swapped.
    pub(crate) fn mirrored(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }

    pub(crate) fn accepts(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Eq | Self::NullSafeEq => order.is_eq(),
            Self::NotEq => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::LtEq => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::GtEq => order.is_ge(),
        }
    }
}

impl Operator {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::IntegerDivide => "div",
            Self::Remainder => "%",
            Self::PositiveRemainder => "pmod",
        }
    }

    pub(crate) fn precedence(self) -> Precedence {
        match self {
            Self::Add | Self::Subtract => Precedence::Sum,
            _ => Precedence::Product,
        }
    }
}

impl Precedence {
    /// The next higher rank, which the right operand of a left-associative operator must have.
    pub(crate) fn tighter(self) -> Self {
        match self {
            Self::Loosest => Self::Or,
            Self::Or => Self::And,
            Self::And => Self::Not,
            Self::Not => Self::Predicate,
            Self::Predicate => Self::Comparison,
            Self::Comparison => Self::BitOr,
            Self::BitOr => Self::BitXor,
            Self::BitXor => Self::BitAnd,
            Self::BitAnd => Self::Shift,
            Self::Shift => Self::Sum,
            Self::Sum => Self::Product,
            Self::Product => Self::Sign,
            Self::Sign | Self::Atom => Self::Atom,
        }
    }
}

pub(crate) fn too_deep() -> Error {
    Error::invalid(format!("the expression is nested more than {MAX_DEPTH} levels deep"))
        .with_hint("Chains of AND or OR, and IN lists, may be of any length.")
}

pub(crate) fn parse(sql: &str) -> Result<Ast> {
    Parser::new(sql)?.whole(|parser| parser.expression(Precedence::Loosest))
}

/// Reads a type as Spark's DDL writes it, such as `array<struct<a:int>>`.
pub fn parse_type(sql: &str) -> Result<DataType> {
    Parser::new(sql)?.whole(Parser::data_type)
}

/// Reads columns as Spark's DDL writes them, such as `id bigint NOT NULL, tags array<string>`.
pub fn parse_schema(sql: &str) -> Result<Schema> {
    Parser::new(sql)?.whole(Parser::fields)
}

/// Where a type that Spark declared, such as `array<char(2)>`, has `char(n)`.
pub(crate) fn parse_padding(declared: &str) -> Option<Padding> {
    Parser::new(declared).and_then(|parser| parser.whole(Parser::padding)).ok()?
}

/// Splits a column path such as ``a.`b c`.d`` into its names.
pub fn parse_column_path(text: &str) -> Result<Vec<String>> {
    Parser::new(text)?.whole(Parser::path)
}

/// The path before the `=` of an assignment, and the text after it.
pub(crate) fn split_assignment(text: &str) -> Result<(Vec<String>, &str)> {
    let mut quoted = false;
    let split = text.split_once(|c| {
        quoted ^= c == '`';
        c == '=' && !quoted
    });
    let (path, value) = split.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not an assignment"))
            .with_hint("Write it as `column = expression`.")
    })?;
    Ok((parse_column_path(path)?, value.trim()))
}

/// `name` as SQL, in backticks unless it is plain.
pub(crate) fn quote_name(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !operands::RESERVED.iter().any(|word| word.eq_ignore_ascii_case(name))
        && !name.eq_ignore_ascii_case("interval");
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
