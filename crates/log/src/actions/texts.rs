//! A column of text that can be kept compressed.

use std::sync::OnceLock;

use arrow::array::{Array, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use bytes::Bytes;

/// A clone that is read unpacks for itself, so the one that is kept stays small.
#[derive(Debug, Clone)]
pub(super) enum Texts {
    Plain(StringArray),
    Packed {
        offsets: OffsetBuffer<i32>,
        nulls: Option<NullBuffer>,
        snappy: Bytes,
        unpacked: OnceLock<Option<StringArray>>,
    },
}

impl Texts {
    pub(super) fn pack(&mut self) {
        let Self::Plain(texts) = self else { return };
        let Ok(snappy) = snap::raw::Encoder::new().compress_vec(texts.values()) else { return };
        *self = Self::Packed {
            offsets: texts.offsets().clone(),
            nulls: texts.nulls().cloned(),
            // The encoder's own has room for the worst case.
            snappy: Bytes::copy_from_slice(&snappy),
            unpacked: OnceLock::new(),
        };
    }

    /// It is never `None`, as what was packed is a valid array.
    pub(super) fn get(&self) -> Option<&StringArray> {
        match self {
            Self::Plain(texts) => Some(texts),
            Self::Packed { offsets, nulls, snappy, unpacked } => {
                let unpack = || {
                    let bytes = snap::raw::Decoder::new().decompress_vec(snappy).ok()?;
                    StringArray::try_new(offsets.clone(), bytes.into(), nulls.clone()).ok()
                };
                unpacked.get_or_init(unpack).as_ref()
            }
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        match self {
            Self::Plain(texts) => texts.get_array_memory_size(),
            Self::Packed { offsets, snappy, .. } => size_of_val(&offsets[..]) + snappy.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_texts_are_smaller_and_read_the_same() {
        let texts = (0..1000).map(|n| (n % 7 > 0).then(|| "é:".repeat(n % 50)));
        let plain = Texts::Plain(texts.collect::<StringArray>().slice(3, 990));
        let mut packed = plain.clone();
        packed.pack();
        assert!(packed.memory_size() < plain.memory_size() / 4);
        assert_eq!(packed.get(), plain.get());
    }
}
