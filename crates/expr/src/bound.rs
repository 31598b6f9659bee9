//! Expressions whose names are resolved and whose conversions are explicit.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::Result;

use crate::cast::CastMode;
use crate::eval::{self, Args, ValueSet};
use crate::padding::Pad;
use crate::syntax::Comparison;
use crate::types::is_decimal;
use crate::{Literal, Padding, bind};

/// An expression that is ready to be evaluated. Cloning it is cheap.
#[derive(Clone)]
pub struct BoundExpr(Arc<Node>);

#[derive(Clone)]
struct Node {
    op: Op,
    args: Vec<BoundExpr>,
    data_type: ArrowType,
    uses_columns: bool,
    /// The number of nodes, counting a shared one each time that it is used.
    size: usize,
    /// The parts of a nested column that are `char(n)`.
    padding: Option<Padding>,
}

#[derive(Debug, Clone)]
pub(crate) enum Op {
    Column(usize),
    Field(usize),
    /// An array of one row.
    Constant(ArrayRef),
    Not,
    And,
    Or,
    IsNull,
    /// Both operands have one type.
    Compare(Comparison),
    In(Arc<ValueSet>),
    /// True for every row. See [`BoundExpr::hint_in`].
    Hint(ArrayRef),
    StartsWith,
    /// Pairs of condition and result, then the `ELSE` result.
    Case,
    Coalesce,
    Cast(CastMode),
    Pad(Pad),
    /// Anything that needs all of its arguments and that pruning cannot see through.
    Call(Kernel),
}

type KernelFn = dyn Fn(&Args) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Kernel(pub(crate) Arc<KernelFn>);

/// A column of the scope, or a field that lies within it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ColumnPath {
    /// The position of the column.
    pub column: usize,
    /// The positions of the struct fields to follow from there.
    pub fields: Vec<usize>,
}

impl BoundExpr {
    /// The type of the result.
    pub fn data_type(&self) -> &ArrowType {
        &self.0.data_type
    }

    /// The top-level columns used, sorted and distinct.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<usize> = self.column_paths().iter().map(|path| path.column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The distinct columns and struct fields used, in order of appearance.
    pub fn column_paths(&self) -> Vec<ColumnPath> {
        let (mut paths, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            match expr.as_column() {
                Some(path) if seen.insert(path.clone()) => paths.push(path),
                Some(_) => {}
                None => pending.extend(expr.args().iter().rev()),
            }
        }
        paths
    }

    /// The same expression, reading column `new_index(i)` wherever it read column `i`.
    #[must_use]
    pub fn reindex(&self, new_index: impl Fn(usize) -> usize) -> Self {
        self.reindex_with(&new_index)
    }

    fn reindex_with(&self, new_index: &dyn Fn(usize) -> usize) -> Self {
        match self.op() {
            Op::Column(index) => Self::column(new_index(*index), self.data_type().clone()),
            _ if !self.uses_columns() => self.clone(),
            op => {
                let args = self.args().iter().map(|arg| arg.reindex_with(new_index)).collect();
                Self::new(op.clone(), args, self.data_type().clone())
            }
        }
    }

    /// The value for each row of `batch`.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        eval::evaluate(self, batch.columns(), batch.num_rows())?.into_array(batch.num_rows())
    }

    /// The rows of `batch` for which this predicate is true, rather than false or null.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        eval::matches(self, batch.columns(), batch.num_rows())
    }

    /// Converts the result as Spark does for storing it in a column of type `target`.
    pub fn assign_to(self, target: &ArrowType) -> Result<Self> {
        bind::assign(self, target)
    }

    /// Like [`Self::assign_to`], but a value that would be cut or rounded is an error.
    pub fn assign_exactly(self, target: &ArrowType) -> Result<Self> {
        bind::assign_exactly(self, target)
    }

    /// Like [`Self::assign_exactly`], and also parses text.
    pub fn parse_exactly(self, target: &ArrowType) -> Result<Self> {
        crate::cast::check(self.data_type(), target, CastMode::Strict)?;
        Ok(Self::new(Op::Cast(CastMode::Exact), vec![self], target.clone()))
    }

    /// Like [`Self::assign_exactly`], but rounds to a float, and a computed value to a decimal.
    pub fn assign_uncut(self, target: &ArrowType) -> Result<Self> {
        match target {
            nested if nested.is_nested() => bind::cast(self, nested, CastMode::Uncut),
            _ if target.is_floating() || (is_decimal(target) && self.uses_columns()) => {
                self.assign_to(target)
            }
            _ => self.assign_exactly(target),
        }
    }

    /// The operands of a top-level `AND`, or else the expression itself.
    pub fn conjuncts(&self) -> Vec<Self> {
        match self.op() {
            Op::And => self.args().to_vec(),
            _ => vec![self.clone()],
        }
    }

    /// The `AND` of `predicates`, which is true if there are none.
    pub fn all(predicates: Vec<Self>) -> Self {
        Self::connect(Op::And, true, predicates)
    }

    /// The `OR` of `predicates`, which is false if there are none.
    pub fn any(predicates: Vec<Self>) -> Self {
        Self::connect(Op::Or, false, predicates)
    }

    fn connect(op: Op, neutral: bool, predicates: Vec<Self>) -> Self {
        let mut args = Vec::with_capacity(predicates.len());
        for predicate in predicates {
            match (predicate.as_boolean(), predicate.op(), &op) {
                (Some(value), ..) if value == neutral => {}
                (Some(_), ..) => return predicate,
                (_, Op::And, Op::And) | (_, Op::Or, Op::Or) => {
                    args.extend_from_slice(predicate.args());
                }
                _ => args.push(predicate),
            }
        }
        match args.as_slice() {
            [] => Self::constant(Arc::new(BooleanArray::from(vec![neutral]))),
            [only] => only.clone(),
            _ => Self::predicate(op, args),
        }
    }

    /// The column or struct field, if the expression is nothing else.
    pub fn as_column(&self) -> Option<ColumnPath> {
        match (self.op(), self.args()) {
            (Op::Column(column), _) => Some(ColumnPath { column: *column, fields: Vec::new() }),
            (Op::Field(index), [parent]) => {
                let mut path = parent.as_column()?;
                path.fields.push(*index);
                Some(path)
            }
            (Op::Pad(Pad { trims: false, .. }), [column]) => column.as_column(),
            _ => None,
        }
    }

    /// The sides of `a = b` or `a <=> b`, which have one type, and whether it is the latter.
    pub fn as_equality(&self) -> Option<(Self, Self, bool)> {
        let (Op::Compare(comparison), [left, right]) = (self.op(), self.args()) else {
            return None;
        };
        let null_safe = *comparison == Comparison::NullSafeEq;
        (null_safe || *comparison == Comparison::Eq)
            .then(|| (left.clone(), right.clone(), null_safe))
    }

    /// `self IN (values)`, which have this expression's type and no nulls.
    pub fn is_in(self, values: &ArrayRef) -> Result<Self> {
        Ok(Self::predicate(Op::In(Arc::new(ValueSet::new(values)?)), vec![self]))
    }

    /// `self BETWEEN low AND high`, given as arrays of one row in this expression's type.
    #[must_use]
    pub fn between(self, low: ArrayRef, high: ArrayRef) -> Self {
        let at_least =
            Self::predicate(Op::Compare(Comparison::GtEq), vec![self.clone(), Self::constant(low)]);
        let at_most =
            Self::predicate(Op::Compare(Comparison::LtEq), vec![self, Self::constant(high)]);
        Self::all(vec![at_least, at_most])
    }
}

impl BoundExpr {
    /// A node, folded to a constant if it uses no column.
    ///
    /// A node whose evaluation fails is not folded, and raises no error yet, since no row may ever
    /// reach it.
    pub(crate) fn new(op: Op, args: Vec<Self>, data_type: ArrowType) -> Self {
        let uses_columns = matches!(op, Op::Column(_)) || args.iter().any(Self::uses_columns);
        let size = args.iter().fold(1, |size: usize, arg| size.saturating_add(arg.size()));
        let expr = Self(Arc::new(Node { op, args, data_type, uses_columns, size, padding: None }));
        if uses_columns || expr.as_constant().is_some() {
            return expr;
        }
        let value = eval::evaluate(&expr, &[], 1).and_then(|value| value.into_array(1));
        value.map_or(expr, Self::constant)
    }

    pub(crate) fn column(index: usize, data_type: ArrowType) -> Self {
        Self::new(Op::Column(index), Vec::new(), data_type)
    }

    /// The value of a column, or of a part of one, that has `padding`.
    pub(crate) fn padded(self, padding: Option<&Padding>) -> Self {
        match padding {
            Some(&Padding::Char(width)) if *self.data_type() == ArrowType::Utf8View => {
                Pad { width, trims: false }.of(self)
            }
            Some(_) => Self(Arc::new(Node { padding: padding.cloned(), ..Node::clone(&self.0) })),
            None => self,
        }
    }

    /// Counts the nodes that a kernel evaluates by itself, such as the body of a lambda.
    pub(crate) fn with_hidden_nodes(self, nodes: usize) -> Self {
        if nodes == 0 {
            return self;
        }
        Self(Arc::new(Node { size: self.size().saturating_add(nodes), ..Node::clone(&self.0) }))
    }

    /// See [`Padding::part`].
    pub(crate) fn padding_of(&self, part: &str) -> Option<Padding> {
        self.0.padding.as_ref()?.part(part).cloned()
    }

    pub(crate) fn constant(value: ArrayRef) -> Self {
        let data_type = value.data_type().clone();
        Self::new(Op::Constant(value), Vec::new(), data_type)
    }

    pub(crate) fn literal(value: impl Into<Literal>) -> Self {
        Self::constant(value.into().into_parts().0)
    }

    pub(crate) fn null(data_type: &ArrowType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    pub(crate) fn predicate(op: Op, args: Vec<Self>) -> Self {
        Self::new(op, args, ArrowType::Boolean)
    }

    pub(crate) fn call(
        args: Vec<Self>,
        data_type: ArrowType,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Op::Call(Kernel(Arc::new(kernel))), args, data_type)
    }

    pub(crate) fn op(&self) -> &Op {
        &self.0.op
    }

    pub(crate) fn args(&self) -> &[Self] {
        &self.0.args
    }

    pub(crate) fn uses_columns(&self) -> bool {
        self.0.uses_columns
    }

    pub(crate) fn size(&self) -> usize {
        self.0.size
    }

    pub(crate) fn as_constant(&self) -> Option<&ArrayRef> {
        match self.op() {
            Op::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn is_null_constant(&self) -> bool {
        self.as_constant().is_some_and(|value| value.logical_null_count() > 0)
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        self.as_constant()?.as_string_view_opt()?.iter().next()?
    }

    fn as_boolean(&self) -> Option<bool> {
        self.as_constant()?.as_boolean_opt()?.iter().next()?
    }
}

impl fmt::Debug for BoundExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op() {
            Op::Column(index) => write!(f, "#{index}"),
            Op::Constant(value) => f.write_str(&crate::cast::describe(value, 0)),
            op => write!(f, "{op:?}{:?}", self.args()),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
