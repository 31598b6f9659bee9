//! Building the bloom filter of a column chunk.

use arrow::array::ArrayRef;
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::ColumnDescriptor;
use prodelta_core::arrays::struct_child;
use prodelta_core::{Error, Result};

use crate::bloom::for_each_plain;

/// Far below the usual 1%, because a merge seeks hundreds of keys at once, and one false positive
/// among them makes it read the row group.
const FALSE_POSITIVE_RATE: f64 = 1e-4;

/// The filter of `leaf`. `arrays` are its top-level column, under the names that the file has.
pub(super) fn build_filter(arrays: &[ArrayRef], leaf: &ColumnDescriptor) -> Result<Sbbf> {
    let rows: usize = arrays.iter().map(|array| array.len()).sum();
    let mut filter = Sbbf::new_with_ndv_fpp(rows as u64, FALSE_POSITIVE_RATE)?;
    for array in arrays {
        let mut fields = leaf.path().parts().iter().skip(1);
        fields
            .try_fold(array.clone(), |parent, name| struct_child(&parent, name))
            .and_then(|values| for_each_plain(&values, leaf, |bytes| filter.insert(bytes)))
            .ok_or_else(|| {
                Error::internal(format!("{} cannot have a bloom filter", leaf.path()))
            })?;
    }
    // The filter was sized for distinct values, and shrinks if they repeat.
    filter.fold_to_target_fpp(FALSE_POSITIVE_RATE);
    Ok(filter)
}
