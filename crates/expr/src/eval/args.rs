//! The arguments of a function, and loops that build its result.
//!
//! The loops skip rows in which any argument is null, and give null for them.

use std::sync::Arc;

use arrow::array::{
    ArrayAccessor, ArrayRef, ArrowPrimitiveType, AsArray, BinaryViewArray, BinaryViewBuilder,
    PrimitiveArray, StringViewArray, StringViewBuilder,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

use super::{Value, overflow, uniform};

/// How much text one function may make for one batch.
const MAX_TEXT_BYTES: usize = 1 << 30;

pub(crate) struct Args {
    values: Vec<Value>,
    len: usize,
    data_type: ArrowType,
}

/// Reads an argument by row, whether or not it is a scalar.
pub(crate) struct Reader<A> {
    array: A,
    /// Zero for a scalar, so that every row reads position 0.
    stride: usize,
}

impl<A: ArrayAccessor> Reader<A> {
    pub(crate) fn at(&self, row: usize) -> A::Item {
        self.array.value(row * self.stride)
    }

    /// The value in `row`, unless it is null.
    pub(crate) fn get(&self, row: usize) -> Option<A::Item> {
        self.array.is_valid(row * self.stride).then(|| self.at(row))
    }
}

impl Args {
    pub(super) fn new(values: Vec<Value>, len: usize, data_type: ArrowType) -> Self {
        Self { values, len, data_type }
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The type that the result must have.
    pub(crate) fn data_type(&self) -> &ArrowType {
        &self.data_type
    }

    pub(crate) fn values(&self) -> &[Value] {
        &self.values
    }

    pub(crate) fn value(&self, index: usize) -> Result<&Value> {
        self.values.get(index).ok_or_else(|| Error::internal("a function lacks an argument"))
    }

    /// An argument with a value for every row.
    pub(crate) fn array(&self, index: usize) -> Result<ArrayRef> {
        self.value(index)?.clone().into_array(self.len)
    }

    pub(crate) fn primitive<T: ArrowPrimitiveType>(
        &self,
        index: usize,
    ) -> Result<Reader<&PrimitiveArray<T>>> {
        self.reader(index, |array| array.as_primitive_opt())
    }

    pub(crate) fn text(&self, index: usize) -> Result<Reader<&StringViewArray>> {
        self.reader(index, |array| array.as_string_view_opt())
    }

    pub(crate) fn bytes(&self, index: usize) -> Result<Reader<&BinaryViewArray>> {
        self.reader(index, |array| array.as_binary_view_opt())
    }

    pub(crate) fn reader<'a, A>(
        &'a self,
        index: usize,
        downcast: impl FnOnce(&'a ArrayRef) -> Option<A>,
    ) -> Result<Reader<A>> {
        let value = self.value(index)?;
        let array = downcast(value.array())
            .ok_or_else(|| Error::internal("a function's argument has the wrong type"))?;
        Ok(Reader { array, stride: usize::from(!value.is_scalar()) })
    }

    /// The rows in which no argument is null.
    pub(crate) fn complete_rows(&self) -> BooleanBuffer {
        let all = uniform(true, self.len);
        self.values.iter().fold(all, |rows, value| &rows & &value.valid_rows(self.len))
    }

    /// Builds any kind of array, from a function that may give null.
    pub(crate) fn collect<T, A: FromIterator<Option<T>>>(
        &self,
        mut f: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<A> {
        let complete = self.complete_rows();
        (0..self.len).map(|row| if complete.value(row) { f(row) } else { Ok(None) }).collect()
    }

    pub(crate) fn map<T: ArrowPrimitiveType>(
        &self,
        mut f: impl FnMut(usize) -> Result<T::Native>,
    ) -> Result<ArrayRef> {
        let complete = self.complete_rows();
        let mut values = vec![T::Native::default(); self.len];
        for (start, end) in complete.set_slices() {
            for (value, row) in values[start..end].iter_mut().zip(start..) {
                *value = f(row)?;
            }
        }
        Ok(self.finish::<T>(values, complete))
    }

    /// Like [`Self::map`], for a function that may give null.
    pub(crate) fn map_nullable<T: ArrowPrimitiveType>(
        &self,
        f: impl FnMut(usize) -> Result<Option<T::Native>>,
    ) -> Result<ArrayRef> {
        let values: Vec<_> = self.collect(f)?;
        let valid = values.iter().map(Option::is_some).collect();
        Ok(self.finish::<T>(values.into_iter().map(Option::unwrap_or_default).collect(), valid))
    }

    /// Like [`Self::map`], for a function that gives nothing when its result overflows.
    pub(crate) fn map_checked<T: ArrowPrimitiveType>(
        &self,
        mut f: impl FnMut(usize) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        self.map::<T>(|row| f(row).ok_or_else(|| overflow(&self.data_type)))
    }

    /// Like [`Self::map`], for a function that cannot fail, even on the arbitrary value in a null's
    /// slot.
    pub(crate) fn map_total<T: ArrowPrimitiveType>(
        &self,
        f: impl FnMut(usize) -> T::Native,
    ) -> Result<ArrayRef> {
        Ok(self.finish::<T>((0..self.len).map(f).collect(), self.complete_rows()))
    }

    fn finish<T: ArrowPrimitiveType>(
        &self,
        values: Vec<T::Native>,
        valid: BooleanBuffer,
    ) -> ArrayRef {
        let nulls = Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0);
        let array = PrimitiveArray::<T>::new(values.into(), nulls);
        Arc::new(array.with_data_type(self.data_type.clone()))
    }

    /// Builds strings, each of which `f` writes into an empty buffer.
    pub(crate) fn map_text(
        &self,
        mut f: impl FnMut(usize, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut builder = StringViewBuilder::with_capacity(self.len);
        let (mut text, mut total_bytes) = (String::new(), 0);
        for (row, is_complete) in self.complete_rows().iter().enumerate() {
            if !is_complete {
                builder.append_null();
                continue;
            }
            text.clear();
            f(row, &mut text)?;
            total_bytes += text.len();
            Self::check_text_size(total_bytes)?;
            builder.try_append_value(&text)?;
        }
        Ok(Arc::new(builder.finish()))
    }

    /// Like [`Self::map_text`], for a function that may give null.
    pub(crate) fn map_nullable_text<T: AsRef<str>>(
        &self,
        mut f: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<ArrayRef> {
        let (mut builder, mut total_bytes) = (StringViewBuilder::with_capacity(self.len), 0);
        for (row, is_complete) in self.complete_rows().iter().enumerate() {
            let text = if is_complete { f(row)? } else { None };
            total_bytes += text.as_ref().map_or(0, |text| text.as_ref().len());
            Self::check_text_size(total_bytes)?;
            builder.append_option(text);
        }
        Ok(Arc::new(builder.finish()))
    }

    /// Builds a `binary` column.
    pub(crate) fn map_bytes(
        &self,
        mut f: impl FnMut(usize) -> Result<Option<Vec<u8>>>,
    ) -> Result<ArrayRef> {
        let (mut builder, mut total_bytes) = (BinaryViewBuilder::with_capacity(self.len), 0);
        for (row, is_complete) in self.complete_rows().iter().enumerate() {
            let bytes = if is_complete { f(row)? } else { None };
            total_bytes += bytes.as_ref().map_or(0, Vec::len);
            Self::check_text_size(total_bytes)?;
            builder.append_option(bytes);
        }
        Ok(Arc::new(builder.finish()))
    }

    /// The same rows with only the first `count` arguments, so that a null in another argument
    /// does not make the result null.
    pub(crate) fn first(&self, count: usize) -> Self {
        Self::new(
            self.values.iter().take(count).cloned().collect(),
            self.len,
            self.data_type.clone(),
        )
    }

    /// Refuses text that is too large. Call it before making text whose size an argument dictates,
    /// as in `repeat`.
    pub(crate) fn check_text_size(bytes: usize) -> Result<()> {
        if bytes <= MAX_TEXT_BYTES {
            return Ok(());
        }
        Err(Error::invalid("a function would make more than 1 GiB of text for one batch of rows"))
    }
}
