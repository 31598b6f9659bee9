//! Arithmetic on decimals, with Spark's result types and rounding.

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, i256};
use prodelta_core::Result;

use super::arithmetic::division_by_zero;
use super::{Args, overflow};
use crate::syntax::Operator;
use crate::types::{Digits, MAX_PRECISION};

/// The digits after the point that a result keeps even when it runs out of precision.
const MIN_SCALE: u8 = 6;

/// `left operator right`, computed exactly and then rounded half away from zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DecimalOperation {
    operator: Operator,
    /// The powers of ten by which the operands are multiplied first.
    shifts: (u8, u8),
    /// The digits after the point that the result has no room for.
    dropped: u8,
    /// Whether the result's type holds every outcome.
    always_fits: bool,
    result: Digits,
}

impl DecimalOperation {
    pub(crate) fn new(operator: Operator, left: Digits, right: Digits) -> Self {
        let aligned = left.scale.max(right.scale);
        let (whole, exact_scale) = match operator {
            Operator::Add | Operator::Subtract => (left.whole().max(right.whole()) + 1, aligned),
            Operator::Multiply => (left.whole() + right.whole() + 1, left.scale + right.scale),
            Operator::Divide => {
                (left.whole() + right.scale, MIN_SCALE.max(left.scale + right.precision + 1))
            }
            Operator::IntegerDivide => ((left.whole() + right.scale).max(1), 0),
            Operator::Remainder | Operator::PositiveRemainder => {
                (left.whole().min(right.whole()), aligned)
            }
        };
        let room = MAX_PRECISION.saturating_sub(whole).max(MIN_SCALE);
        let scale = exact_scale.min(room);
        let alignment = (aligned - left.scale, aligned - right.scale);
        let (shifts, dropped) = match operator {
            Operator::Multiply => ((0, 0), exact_scale - scale),
            Operator::Divide => ((scale + right.scale - left.scale, 0), 0),
            _ => (alignment, exact_scale - scale),
        };
        let always_fits = whole + exact_scale <= MAX_PRECISION;
        let result = Digits { precision: (whole + scale).min(MAX_PRECISION), scale };
        Self { operator, shifts, dropped, always_fits, result }
    }

    pub(crate) fn data_type(&self) -> ArrowType {
        self.result.to_arrow()
    }

    pub(crate) fn apply(&self, args: &Args) -> Result<ArrayRef> {
        let left = args.primitive::<Decimal128Type>(0)?;
        let right = args.primitive::<Decimal128Type>(1)?;
        let narrow = self.factors::<i128>();
        if let Some([a, b, _]) = narrow.filter(|_| self.always_fits) {
            let sum = |b: i128| {
                args.map_total::<Decimal128Type>(|row| {
                    left.at(row).wrapping_mul(a).wrapping_add(right.at(row).wrapping_mul(b))
                })
            };
            match self.operator {
                Operator::Add => return sum(b),
                Operator::Subtract => return sum(-b),
                Operator::Multiply => {
                    return args.map_total::<Decimal128Type>(|row| {
                        left.at(row).wrapping_mul(right.at(row))
                    });
                }
                _ => {}
            }
        }
        let wide = self.factors::<i256>();
        let limit = 10_u128.pow(self.result.precision.into());
        let divides =
            !matches!(self.operator, Operator::Add | Operator::Subtract | Operator::Multiply);
        args.map::<Decimal128Type>(|row| {
            let (a, b) = (left.at(row), right.at(row));
            if divides && b == 0 {
                return Err(division_by_zero());
            }
            (narrow.and_then(|factors| self.compute(a, b, factors)))
                .or_else(|| self.compute(i256::from_i128(a), i256::from_i128(b), wide?)?.to_i128())
                .filter(|result| result.unsigned_abs() < limit)
                .ok_or_else(|| overflow(args.data_type()))
        })
    }

    fn factors<N: ArrowNativeTypeOp>(&self) -> Option<[N; 3]> {
        Some([
            power_of_ten(self.shifts.0)?,
            power_of_ten(self.shifts.1)?,
            power_of_ten(self.dropped)?,
        ])
    }

    /// Gives nothing if `N` is too narrow for some step.
    fn compute<N: ArrowNativeTypeOp>(&self, a: N, b: N, factors: [N; 3]) -> Option<N> {
        let (a, b) = (a.mul_checked(factors[0]).ok()?, b.mul_checked(factors[1]).ok()?);
        let exact = match self.operator {
            Operator::Add => a.add_checked(b).ok()?,
            Operator::Subtract => a.sub_checked(b).ok()?,
            Operator::Multiply => a.mul_checked(b).ok()?,
            Operator::Divide => divide_rounding(a, b),
            Operator::IntegerDivide => a.div_wrapping(b),
            Operator::Remainder => a.mod_wrapping(b),
            Operator::PositiveRemainder => match a.mod_wrapping(b) {
                rest if rest < N::ZERO => rest.add_checked(b).ok()?.mod_wrapping(b),
                rest => rest,
            },
        };
        Some(if self.dropped == 0 { exact } else { divide_rounding(exact, factors[2]) })
    }
}

pub(crate) fn power_of_ten<N: ArrowNativeTypeOp>(exponent: u8) -> Option<N> {
    N::usize_as(10).pow_checked(exponent.into()).ok()
}

/// Rounds half away from zero. The divisor must not be zero.
pub(crate) fn divide_rounding<N: ArrowNativeTypeOp>(dividend: N, divisor: N) -> N {
    let magnitude = |n: N| if n < N::ZERO { n.neg_wrapping() } else { n };
    let (quotient, rest) =
        (dividend.div_wrapping(divisor), magnitude(dividend.mod_wrapping(divisor)));
    if rest < magnitude(divisor).sub_wrapping(rest) {
        quotient
    } else if (dividend < N::ZERO) == (divisor < N::ZERO) {
        quotient.add_wrapping(N::ONE)
    } else {
        quotient.sub_wrapping(N::ONE)
    }
}
