//! `CASE` and `coalesce`.

use prodelta_core::Result;

use super::{compare, condition, unify};
use crate::BoundExpr;
use crate::bound::Op;
use crate::syntax::Comparison;

/// Takes pairs of condition and result, then the `ELSE` result.
pub(crate) fn case(args: Vec<BoundExpr>) -> Result<BoundExpr> {
    let results = args.chunks(2).filter_map(|branch| branch.last().cloned());
    let (results, data_type) = unify(results.collect())?;
    let mut typed = Vec::with_capacity(args.len());
    for (branch, result) in args.chunks(2).zip(results) {
        if let [test, _] = branch {
            typed.push(condition(test.clone())?);
        }
        typed.push(result);
    }
    Ok(BoundExpr::new(Op::Case, typed, data_type))
}

/// `CASE subject WHEN value THEN result ... ELSE result END`
pub(super) fn case_of(subject: &BoundExpr, branches: &[BoundExpr]) -> Result<BoundExpr> {
    let mut args = branches.to_vec();
    for branch in args.chunks_exact_mut(2) {
        branch[0] = compare(Comparison::Eq, subject.clone(), branch[0].clone())?;
    }
    case(args)
}

pub(crate) fn coalesce(args: Vec<BoundExpr>) -> Result<BoundExpr> {
    let (args, data_type) = unify(args)?;
    Ok(BoundExpr::new(Op::Coalesce, args, data_type))
}
