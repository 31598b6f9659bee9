//! Binding for a query engine that plans the rest of a statement.
//!
//! The engine (DataFusion, in crate `sql`) binds one operator at a time, to operands that it
//! computes itself. It then walks the result [`Step`] by step. It runs the steps that it can
//! optimize with its own expressions, and calls [`BoundExpr::apply_step`] for the others.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::Result;

use crate::bound::Op;
use crate::cast::CastMode;
use crate::eval::{self, Value};
use crate::syntax::{self, Comparison};
use crate::{BoundExpr, Padding, Scope, bind};

/// What the root of a bound expression does with its operands.
#[derive(Debug, Clone, Copy)]
pub enum Step<'a> {
    /// Gives the engine's operand with this number.
    Operand(usize),
    /// Gives the value in this array of one row.
    Constant(&'a ArrayRef),
    /// `NOT`
    Not,
    /// `AND`, of any number of operands.
    And,
    /// `OR`, of any number of operands.
    Or,
    /// `IS NULL`
    IsNull,
    /// Compares two operands of one type.
    Compare(Comparison),
    /// `IN`, with values of the operand's type, none of which is null.
    In(&'a ArrayRef),
    /// Has pairs of condition and result, then the `ELSE` result.
    Case,
    /// `coalesce`
    Coalesce,
    /// Converts to another type.
    Cast,
    /// Pads a `char(n)` column with blanks. An engine may skip this for values from a scan, which
    /// are padded already.
    Char,
    /// Gives the sides of a comparison with a `char(n)` one width.
    Pad,
    /// Any other function of all its operands.
    Call,
}

impl BoundExpr {
    /// Binds SQL in which `_0`, `_1` and so on stand for `operands`.
    ///
    /// Only a type error is reported here. A constant that cannot be computed fails when it is
    /// evaluated.
    pub fn of_template(template: &str, operands: Vec<Self>) -> Result<Self> {
        bind::bind_types(&syntax::parse(template)?, &Scope::of_operands(operands))
    }

    /// The engine's operand `number`, which has a canonical type.
    pub fn operand(number: usize, data_type: ArrowType, padding: Option<&Padding>) -> Self {
        Self::column(number, data_type).padded(padding)
    }

    /// The constant in an array of one row, which has a canonical type.
    pub fn of_value(value: ArrayRef) -> Self {
        Self::constant(value)
    }

    /// `CAST(self AS to)`
    pub fn cast_to(self, to: &ArrowType) -> Result<Self> {
        bind::cast(self, to, CastMode::Strict)
    }

    /// `TRY_CAST(self AS to)`
    pub fn try_cast_to(self, to: &ArrowType) -> Result<Self> {
        bind::cast(self, to, CastMode::Try)
    }

    /// The root, and its operands.
    pub fn step(&self) -> (Step<'_>, &[Self]) {
        let step = match self.op() {
            Op::Column(number) => Step::Operand(*number),
            Op::Constant(value) => Step::Constant(value),
            Op::Not => Step::Not,
            Op::And => Step::And,
            Op::Or => Step::Or,
            Op::IsNull => Step::IsNull,
            Op::Compare(comparison) => Step::Compare(*comparison),
            Op::In(set) => Step::In(set.sorted()),
            Op::Case => Step::Case,
            Op::Coalesce => Step::Coalesce,
            Op::Cast(_) => Step::Cast,
            Op::Pad(pad) if !pad.trims => Step::Char,
            Op::Pad(_) => Step::Pad,
            Op::Field(_) | Op::Hint(_) | Op::StartsWith | Op::Call(_) => Step::Call,
        };
        (step, self.args())
    }

    /// Computes the root for `rows` rows. It must not be `AND`, `OR`, `CASE` or `coalesce`.
    ///
    /// Each operand, and the result, has either a value for each row or one value for all.
    pub fn apply_step(&self, operands: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let value = |(values, operand): (ArrayRef, &Self)| match values.len() != rows
            || operand.as_constant().is_some()
        {
            true => Value::Scalar(values.slice(0, 1)),
            false => Value::Rows(values),
        };
        if rows == 0 {
            return Ok(arrow::array::new_empty_array(self.data_type()));
        }
        let values = operands.into_iter().zip(self.args()).map(value).collect();
        Ok(eval::apply(self, values, rows)?.array().clone())
    }
}
