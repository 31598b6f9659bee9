//! Predicates built from a set of key values, to prune the files and rows that cannot match them.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, StringViewArray, UInt32Array, UInt64Array, make_comparator,
};
use arrow::compute::{SortOptions, filter, is_not_null, max_string_view, min_string_view, take};
use prodelta_core::Result;
use prodelta_expr::BoundExpr;
use prodelta_zset::group_rows;

/// More distinct values than this are described by their range.
const MAX_LISTED: usize = 1 << 14;

/// A predicate that holds wherever `key` is one of `values`, and perhaps elsewhere too. `None` if
/// there is no useful one.
pub(crate) fn among(
    key: &BoundExpr,
    values: &ArrayRef,
    nulls_match: bool,
) -> Result<Option<BoundExpr>> {
    if !can_bound(values, nulls_match) {
        return Ok(None);
    }
    // Look at a prefix first, to avoid grouping a large array that clearly has too many values.
    let start = values.slice(0, values.len().min(2 * MAX_LISTED));
    if distinct(&start)?.len() <= MAX_LISTED {
        let values = distinct(values)?;
        if values.len() <= MAX_LISTED {
            return key.clone().is_in(&filter(&values, &is_not_null(&values)?)?).map(Some);
        }
    }
    within_range(key, values, nulls_match)
}

/// Like [`among`], but tests only the range of `values`, which is cheap to evaluate for each row.
pub(crate) fn within_range(
    key: &BoundExpr,
    values: &ArrayRef,
    nulls_match: bool,
) -> Result<Option<BoundExpr>> {
    if !can_bound(values, nulls_match) {
        return Ok(None);
    }
    let [low, high] = match values.as_string_view_opt() {
        Some(texts) => [min_string_view(texts), max_string_view(texts)]
            .map(|end| Arc::new(StringViewArray::from(vec![end])) as ArrayRef),
        None => [first_in_order(values, false)?, first_in_order(values, true)?],
    };
    Ok(Some(key.clone().between(low, high)))
}

/// It takes one pass, where Arrow's `sort_limit` would sort all binary values.
fn first_in_order(values: &ArrayRef, descending: bool) -> Result<ArrayRef> {
    let order = make_comparator(values, values, SortOptions { descending, nulls_first: false })?;
    let first = (0..values.len()).min_by(|a, b| order(*a, *b)).unwrap_or(0);
    Ok(take(values, &UInt64Array::from(vec![first as u64]), None)?)
}

/// `IN` predicates for at most two of `keys`: the first, and the other one with the most distinct
/// values. A reader then decodes the remaining columns only where these hold.
pub(crate) fn most_selective(keys: &[(BoundExpr, ArrayRef)]) -> Result<Vec<BoundExpr>> {
    const MAX_COLUMNS: usize = 2;
    let mut candidates = Vec::new();
    for (key, values) in keys.iter().filter(|(_, values)| can_bound(values, true)) {
        candidates.push((key, distinct(values)?));
    }
    // The first key always stays, because tables are most often sorted by it.
    if let Some(others) = candidates.get_mut(1..) {
        others.sort_by_key(|(_, distinct)| std::cmp::Reverse(distinct.len()));
    }
    candidates.truncate(MAX_COLUMNS);
    candidates.into_iter().map(|(key, distinct)| key.clone().is_in(&distinct)).collect()
}

fn distinct(values: &ArrayRef) -> Result<ArrayRef> {
    let firsts = group_rows(std::slice::from_ref(values), values.len())?.first_rows;
    Ok(take(values, &UInt32Array::from(firsts), None)?)
}

/// Whether bounds on `values` cover every match. Floats are excluded because Arrow orders NaN and
/// -0.0 differently from Spark, and a null that should match lies within no bounds.
fn can_bound(values: &ArrayRef, nulls_match: bool) -> bool {
    let data_type = values.data_type();
    let is_ordered = !data_type.is_nested() && !data_type.is_floating() && !data_type.is_null();
    is_ordered && !values.is_empty() && !(nulls_match && values.null_count() > 0)
}
