//! Predicates that hold wherever a key has one of some values, to skip what cannot match them.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{SortOptions, sort_limit, take};
use prodelta_expr::BoundExpr;
use prodelta_log::Result;
use prodelta_zset::group_rows;

/// More distinct values than this are described by their range.
const MOST_LISTED: usize = 64;

/// A predicate that is true where `key` is one of `values`, or `None` if there is no useful one.
pub(crate) fn among(
    key: &BoundExpr,
    values: &ArrayRef,
    nulls_match: bool,
) -> Result<Option<BoundExpr>> {
    if !can_bound(values, nulls_match) {
        return Ok(None);
    }
    let distinct = |values: &ArrayRef| group_rows(std::slice::from_ref(values), values.len());
    let start = values.slice(0, values.len().min(4 * MOST_LISTED));
    if distinct(&start)?.first_rows.len() <= MOST_LISTED {
        let values = take(values, &UInt32Array::from(distinct(values)?.first_rows), None)?;
        if values.len() <= MOST_LISTED {
            let points = (0..values.len()).filter(|&row| values.is_valid(row));
            let points =
                points.map(|row| key.clone().between(values.slice(row, 1), values.slice(row, 1)));
            return Ok(Some(BoundExpr::any(points.collect())));
        }
    }
    within_range(key, values, nulls_match)
}

/// Like [`among`], by the lowest and highest value alone. It is cheap to evaluate row by row.
pub(crate) fn within_range(
    key: &BoundExpr,
    values: &ArrayRef,
    nulls_match: bool,
) -> Result<Option<BoundExpr>> {
    if !can_bound(values, nulls_match) {
        return Ok(None);
    }
    let end = |descending| {
        sort_limit(values, Some(SortOptions { descending, nulls_first: false }), Some(1))
    };
    Ok(Some(key.clone().between(end(false)?, end(true)?)))
}

/// Arrow sorts NaN and -0.0 otherwise than Spark compares them.
fn can_bound(values: &ArrayRef, nulls_match: bool) -> bool {
    let data_type = values.data_type();
    let is_ordered = !data_type.is_nested() && !data_type.is_floating() && !data_type.is_null();
    is_ordered && !values.is_empty() && !(nulls_match && values.null_count() > 0)
}
