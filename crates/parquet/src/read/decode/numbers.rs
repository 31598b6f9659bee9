//! Decoding fixed-width values.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use bytes::{Buf, Bytes};
use prodelta_core::Result;

use super::column::{Values, look_up};
use super::{cut_short, is_run};

/// Decodes plain values of `WIDTH` bytes each into an array of `T`.
pub(super) struct Numbers<T, F, const WIDTH: usize> {
    data_type: DataType,
    convert: F,
    /// The entries as they are stored. A converted copy would cost more than converting each value.
    dictionary: Bytes,
    array: PhantomData<fn() -> T>,
}

impl<T: ArrowPrimitiveType, F: Fn([u8; WIDTH]) -> T::Native, const WIDTH: usize>
    Numbers<T, F, WIDTH>
{
    pub(super) fn new(data_type: &DataType, convert: F) -> Self {
        Self { data_type: data_type.clone(), convert, dictionary: Bytes::new(), array: PhantomData }
    }
}

impl<T, F, const WIDTH: usize> Values for Numbers<T, F, WIDTH>
where
    T: ArrowPrimitiveType,
    F: Fn([u8; WIDTH]) -> T::Native + Send,
{
    type Item = T::Native;

    fn set_dictionary(&mut self, plain: Bytes, count: u32) -> Result<()> {
        let entries = plain.as_chunks::<WIDTH>().0.get(..count as usize).ok_or_else(cut_short)?;
        self.dictionary = plain.slice_ref(entries.as_flattened());
        Ok(())
    }

    fn look_up(&self, keys: &[u32], out: &mut Vec<T::Native>) -> Result<()> {
        look_up(self.dictionary.as_chunks().0, keys, &self.convert, out)
    }

    fn read(
        &mut self,
        plain: &mut Bytes,
        next: u32,
        wanted: &[u32],
        out: &mut Vec<T::Native>,
    ) -> Result<()> {
        let passed = wanted.last().map_or(0, |last| (last - next) as usize + 1);
        let stored = plain.as_chunks().0.get(..passed).ok_or_else(cut_short)?;
        let convert = |bytes: &[u8; WIDTH]| (self.convert)(*bytes);
        match is_run(wanted) {
            true => out.extend(stored[passed - wanted.len()..].iter().map(convert)),
            false => out.extend(wanted.iter().map(|at| convert(&stored[(at - next) as usize]))),
        }
        plain.advance(passed * WIDTH);
        Ok(())
    }

    fn finish(&mut self, items: Vec<T::Native>, nulls: Option<NullBuffer>, _: bool) -> ArrayRef {
        let array = PrimitiveArray::<T>::new(items.into(), nulls);
        Arc::new(array.with_data_type(self.data_type.clone()))
    }
}

/// The digits of a decimal that is stored as bytes.
pub(super) fn big_endian<const WIDTH: usize>(stored: [u8; WIDTH]) -> i128 {
    let mut bytes = [0; size_of::<i128>()];
    bytes[..WIDTH].copy_from_slice(&stored);
    i128::from_be_bytes(bytes) >> (8 * (bytes.len() - WIDTH))
}
