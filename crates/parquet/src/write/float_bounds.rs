//! The bounds of floats, by the rules that parquet.thrift gives for `TYPE_ORDER`.
//!
//! The `parquet` crate finds them in IEEE 754's total order, where -0.0 lies below 0.0.

use parquet::basic::LogicalType;
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::AsBytes;
use parquet::file::metadata::{ColumnIndexBuilder, LevelHistogram};
use parquet::file::page_index::column_index::{ColumnIndexMetaData, PrimitiveColumnIndex};
use parquet::file::statistics::{Statistics, ValueStatistics};
use prodelta_core::Result;

/// A minimum that covers both zeros if it covers either.
pub(crate) fn lowest_zero<F: From<f32> + PartialEq>(minimum: F) -> F {
    if minimum == F::from(0.0) { F::from(-0.0) } else { minimum }
}

/// A maximum that covers both zeros if it covers either.
pub(crate) fn highest_zero<F: From<f32> + PartialEq>(maximum: F) -> F {
    if maximum == F::from(0.0) { F::from(0.0) } else { maximum }
}

/// Widens the bounds of a chunk and of its pages to both zeros, or drops them if it has a NaN.
///
/// Parquet's bounds leave NaN out, and a reader that trusts them would skip it. In Spark's order
/// it is the highest value.
pub(super) fn make_portable(close: &mut ColumnCloseResult) -> Result<()> {
    let is_half = close.metadata.column_descr().logical_type_ref() == Some(&LogicalType::Float16);
    let statistics = match close.metadata.statistics() {
        Some(Statistics::Float(known)) => Statistics::Float(portable(known)),
        Some(Statistics::Double(known)) => Statistics::Double(portable(known)),
        Some(known) if is_half => {
            Statistics::fixed_len_byte_array(None, None, None, known.null_count_opt(), false)
        }
        _ => return Ok(()),
    };
    let has_nan = close.metadata.statistics().and_then(Statistics::nan_count_opt).unwrap_or(0) > 0;
    let pages = ColumnIndexBuilder::new(close.metadata.column_type());
    close.column_index = match close.column_index.as_ref().filter(|_| !has_nan) {
        Some(all @ ColumnIndexMetaData::FLOAT(index)) => Some(portable_pages(all, index, pages)?),
        Some(all @ ColumnIndexMetaData::DOUBLE(index)) => Some(portable_pages(all, index, pages)?),
        _ => None,
    };
    close.metadata = close.metadata.clone().into_builder().set_statistics(statistics).build()?;
    Ok(())
}

fn portable<F: From<f32> + PartialEq + Copy>(known: &ValueStatistics<F>) -> ValueStatistics<F> {
    let nulls = known.null_count_opt();
    if known.nan_count_opt().unwrap_or(0) > 0 {
        return ValueStatistics::new(None, None, None, nulls, false);
    }
    let (low, high) = (known.min_opt().copied(), known.max_opt().copied());
    ValueStatistics::new(low.map(lowest_zero), high.map(highest_zero), None, nulls, false)
        .with_nan_count(known.nan_count_opt())
        .with_backwards_compatible_min_max(known.is_min_max_backwards_compatible())
}

fn portable_pages<F: From<f32> + PartialEq + Copy + AsBytes>(
    index: &ColumnIndexMetaData,
    bounds: &PrimitiveColumnIndex<F>,
    mut pages: ColumnIndexBuilder,
) -> Result<ColumnIndexMetaData> {
    let bytes = |bound: Option<F>| bound.map_or(Vec::new(), |bound| bound.as_bytes().to_vec());
    let histogram = |counts: Option<&[i64]>| counts.map(|it| LevelHistogram::from(it.to_vec()));
    for page in 0..index.num_pages() as usize {
        pages.append(
            index.is_null_page(page),
            bytes(bounds.min_value(page).copied().map(lowest_zero)),
            bytes(bounds.max_value(page).copied().map(highest_zero)),
            index.null_count(page).unwrap_or(0),
            index.nan_count(page),
        );
        pages.append_histograms(
            &histogram(index.repetition_level_histogram(page)),
            &histogram(index.definition_level_histogram(page)),
        );
    }
    index.get_boundary_order().into_iter().for_each(|order| pages.set_boundary_order(order));
    Ok(pages.build()?)
}
