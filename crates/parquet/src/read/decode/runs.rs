//! Parquet's hybrid of run-length encoding and bit-packing, which holds levels and dictionary keys.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use prodelta_core::{Error, Result};

use super::cut_short;

/// Values are packed in groups of this many, which fill whole bytes.
const GROUP: usize = 8;

#[derive(Clone)]
pub(crate) struct RleDecoder {
    bytes: Bytes,
    /// The bit width of a value, at most 32.
    width: usize,
    /// Where the next run's header is.
    next_run: usize,
    run: Run,
    /// The values left in `run`.
    left: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Repeated(u32),
    /// The next value starts at this bit.
    Packed(usize),
}

impl RleDecoder {
    pub(super) fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if u32::from(width) > u32::BITS {
            return Err(Error::corrupt(format!("a page has keys of {width} bits")));
        }
        Ok(Self { bytes, width: width.into(), next_run: 0, run: Run::Repeated(0), left: 0 })
    }

    /// Whether the current run repeats `value` at least `count` more times.
    pub(super) fn repeats(&mut self, value: u32, count: usize) -> Result<bool> {
        Ok(self.available()? >= count && self.run == Run::Repeated(value))
    }

    pub(super) fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            let step = self.available()?.min(count);
            self.advance(step);
            count -= step;
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, mut out: &mut [u32]) -> Result<()> {
        while !out.is_empty() {
            let step;
            (step, out) = out.split_at_mut(self.available()?.min(out.len()));
            match self.run {
                Run::Repeated(value) => step.fill(value),
                Run::Packed(bit) => unpack(&self.bytes, bit, self.width, step),
            }
            self.advance(step.len());
        }
        Ok(())
    }

    /// The next `count` values of one bit each. Packed runs have the layout of a bitmap already.
    pub(super) fn read_bits(&mut self, count: usize) -> Result<BooleanBuffer> {
        let mut bits = BooleanBufferBuilder::new(0);
        while bits.len() < count {
            let step = self.available()?.min(count - bits.len());
            match self.run {
                Run::Repeated(value) => bits.append_n(step, value > 0),
                Run::Packed(bit) => bits.append_packed_range(bit..bit + step, &self.bytes),
            }
            self.advance(step);
        }
        Ok(bits.finish())
    }

    fn advance(&mut self, count: usize) {
        self.left -= count;
        if let Run::Packed(bit) = &mut self.run {
            *bit += count * self.width;
        }
    }

    /// The values left in the current run, after starting one if need be.
    fn available(&mut self) -> Result<usize> {
        while self.left == 0 {
            let header = self.header()?;
            let (start, count) = (self.next_run, header >> 1);
            if header & 1 == 1 {
                // Some writers cut the last group short.
                self.next_run = self.bytes.len().min(start + count * self.width);
                let held = ((self.next_run - start) * 8).checked_div(self.width);
                (self.run, self.left) = (Run::Packed(start * 8), held.unwrap_or(count * GROUP));
            } else {
                self.next_run += self.width.div_ceil(8);
                if self.next_run > self.bytes.len() {
                    return Err(cut_short());
                }
                let value = value_at(&self.bytes, start * 8, self.width.next_multiple_of(8));
                if u64::from(value) >> self.width != 0 {
                    return Err(Error::corrupt("a run repeats a value that is too large for it"));
                }
                (self.run, self.left) = (Run::Repeated(value), count);
            }
        }
        Ok(self.left)
    }

    /// Reads a run's header: a ULEB128 varint of up to five bytes.
    fn header(&mut self) -> Result<usize> {
        let mut header = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = *self.bytes.get(self.next_run).ok_or_else(cut_short)?;
            self.next_run += 1;
            header |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(header);
            }
        }
        Err(Error::corrupt("a run of values has an impossible length"))
    }
}

fn unpack(bytes: &[u8], mut bit: usize, width: usize, out: &mut [u32]) {
    macro_rules! by_width {
        ($($width:literal)*) => { [$(unpack_groups::<$width>),*] };
    }
    type Unpacker = fn(&[u8], &mut [u32]) -> usize;
    const UNPACKERS: [Unpacker; 21] =
        by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    let mut done = 0;
    while done < out.len() {
        let unpacker = UNPACKERS.get(width).filter(|_| bit.is_multiple_of(8));
        let mut count = unpacker.map_or(0, |unpack| unpack(&bytes[bit / 8..], &mut out[done..]));
        if count == 0 {
            (out[done], count) = (value_at(bytes, bit, width), 1);
        }
        done += count;
        bit += count * width;
    }
}

/// Unpacks whole groups, and returns the number of values. It stops near the end of `bytes`, where
/// an 8-byte load at each value would no longer fit.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], out: &mut [u32]) -> usize {
    let mut done = 0;
    for group in out.as_chunks_mut::<GROUP>().0 {
        let start = done / GROUP * WIDTH;
        let Some(packed) = bytes.get(start..start + WIDTH + size_of::<u64>()) else { break };
        *group = std::array::from_fn(|at| value_at(packed, at * WIDTH, WIDTH));
        done += GROUP;
    }
    done
}

/// The `width` bits that start at `bit`. Bits beyond the end of `bytes` read as zero.
#[inline(always)]
fn value_at(bytes: &[u8], bit: usize, width: usize) -> u32 {
    let rest = &bytes[bit / 8..];
    let word = match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    (word >> (bit % 8) & ((1 << width) - 1)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Encodes a run that repeats the greatest value three times, then `values` bit-packed.
    fn encoded(values: &[u32], width: usize) -> Bytes {
        let greatest = ((1_u64 << width) - 1).to_le_bytes();
        let mut bytes = [&[3 << 1], &greatest[..width.div_ceil(8)]].concat();
        bytes.push((values.len().div_ceil(GROUP) as u8) << 1 | 1);
        let bits: Vec<_> =
            values.iter().flat_map(|v| (0..width).map(move |b| v >> b & 1)).collect();
        bytes.extend(bits.chunks(8).map(|bits| bits.iter().rfold(0, |n, b| n << 1 | *b as u8)));
        bytes.into()
    }

    #[test]
    fn a_repeated_value_is_not_cut_to_its_width() {
        for (bytes, width) in [(&[6, 0xfe][..], 1), (&[6, 3], 1), (&[6, 0, 2], 9)] {
            let error = RleDecoder::new(bytes.into(), width).unwrap().skip(1).unwrap_err();
            assert!(error.message().contains("too large"), "{bytes:?}");
        }
    }

    #[test]
    fn every_width_is_read_from_every_offset_and_not_beyond_the_end() {
        let mut rng = fastrand::Rng::with_seed(1);
        for width in 0..=32 {
            let greatest = ((1_u64 << width) - 1) as u32;
            let packed: Vec<_> = (0..100).map(|_| rng.u32(..=greatest)).collect();
            let all = [&[greatest; 3][..], &packed].concat();
            for skipped in 0..20 {
                let mut runs = RleDecoder::new(encoded(&packed, width), width as u8).unwrap();
                let mut found = vec![0; all.len() - skipped];
                runs.skip(skipped).unwrap();
                runs.read(&mut found).unwrap();
                assert_eq!(found, all[skipped..], "width {width}");
                assert!(runs.skip(GROUP).is_err());
            }
        }
    }
}
