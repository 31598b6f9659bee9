//! The values that a predicate seeks, for indexes that test membership, such as bloom filters.

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;

use crate::bind::narrow;
use crate::bound::Op;
use crate::syntax::Comparison;
use crate::{BoundExpr, ColumnPath};

/// A necessary condition for a predicate to match: some columns must hold some values.
#[derive(Debug)]
pub struct Lookup {
    terms: Vec<Term>,
    condition: Condition,
}

/// A column, and values of its type. The term holds if the column has any of them that is not null.
type Term = (ColumnPath, ArrayRef);

/// `AND` and `OR` over terms, which are given as such or by their positions.
#[derive(Debug)]
enum Condition<T = usize> {
    Term(T),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl BoundExpr {
    /// What the `=` and `IN` tests of this predicate require, if anything.
    pub fn lookup(&self) -> Option<Lookup> {
        let mut terms = Vec::new();
        let condition = required(self)?.numbered(&mut terms);
        Some(Lookup { terms, condition })
    }

    /// A predicate that is true of every row and costs nothing, but whose [`lookup`](Self::lookup)
    /// is that of `self IN (values)`. It suits a caller that tests each row itself, as a join does.
    #[must_use]
    pub fn hint_in(self, values: ArrayRef) -> Self {
        Self::predicate(Op::Hint(values), vec![self])
    }
}

impl Lookup {
    /// Each column with the values to seek in it, in the column's type. Nulls are not sought.
    pub fn terms(&self) -> &[(ColumnPath, ArrayRef)] {
        &self.terms
    }

    /// Whether the predicate may match a set of rows. `found` says for each term whether the rows
    /// may have one of its values.
    pub fn may_match(&self, found: &[bool]) -> bool {
        self.condition.holds(found)
    }
}

impl Condition<Term> {
    fn numbered(self, terms: &mut Vec<Term>) -> Condition {
        let mut each = |parts: Vec<Self>| parts.into_iter().map(|it| it.numbered(terms)).collect();
        match self {
            Self::All(parts) => Condition::All(each(parts)),
            Self::Any(parts) => Condition::Any(each(parts)),
            Self::Term(term) => {
                terms.push(term);
                Condition::Term(terms.len() - 1)
            }
        }
    }
}

impl Condition {
    fn holds(&self, found: &[bool]) -> bool {
        match self {
            Self::Term(position) => found[*position],
            Self::All(parts) => parts.iter().all(|part| part.holds(found)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(found)),
        }
    }
}

fn required(predicate: &BoundExpr) -> Option<Condition<Term>> {
    match (predicate.op(), predicate.args()) {
        (Op::Compare(Comparison::Eq | Comparison::NullSafeEq), [subject, value])
            if !value.is_null_constant() =>
        {
            term(subject, value.as_constant()?).map(Condition::Term)
        }
        (Op::In(set), [subject]) => term(subject, set.sorted()).map(Condition::Term),
        (Op::Hint(values), [subject]) => term(subject, values).map(Condition::Term),
        (Op::And, operands) => {
            let points = operands.windows(2).filter_map(|pair| point(&pair[0], &pair[1]));
            let mut parts: Vec<_> =
                operands.iter().filter_map(required).chain(points.map(Condition::Term)).collect();
            if parts.len() > 1 { Some(Condition::All(parts)) } else { parts.pop() }
        }
        (Op::Or, operands) => {
            // A null in an `IN` list becomes an operand that is never true.
            let possible = operands.iter().filter(|operand| !operand.is_null_constant());
            let parts = possible.map(required).collect::<Option<Vec<_>>>()?;
            Some(joined(&parts).map_or(Condition::Any(parts), Condition::Term))
        }
        _ => None,
    }
}

/// The term for `subject IN (values)`, if `subject` is a column, perhaps widened.
fn term(subject: &BoundExpr, values: &ArrayRef) -> Option<Term> {
    match subject.op() {
        Op::Column(_) | Op::Field(_) => Some((subject.as_column()?, values.clone())),
        _ => {
            let (inner, values) = narrow(subject, values).ok()?;
            // An operand that is no widening comes back as it was.
            if inner.size() < subject.size() { term(&inner, &values) } else { None }
        }
    }
}

/// The term for `x >= v AND x <= v`.
fn point(low: &BoundExpr, high: &BoundExpr) -> Option<Term> {
    let (Op::Compare(Comparison::GtEq), [left, least]) = (low.op(), low.args()) else {
        return None;
    };
    let (Op::Compare(Comparison::LtEq), [right, most]) = (high.op(), high.args()) else {
        return None;
    };
    let value = least.as_constant().filter(|least| Some(*least) == most.as_constant())?;
    let (path, _) = term(right, value)?;
    term(left, value).filter(|term| term.0 == path)
}

/// The alternatives `parts` as one term, if all are terms of one column.
fn joined(parts: &[Condition<Term>]) -> Option<Term> {
    let Condition::Term((path, _)) = parts.first()? else { return None };
    let values = parts.iter().map(|part| match part {
        Condition::Term((other, values)) if other == path => Some(values.as_ref()),
        _ => None,
    });
    Some((path.clone(), concat(&values.collect::<Option<Vec<&dyn Array>>>()?).ok()?))
}
