//! Just enough of Thrift's compact protocol for page headers, and to look at a size before the
//! `parquet` crate acts on it.

/// A field's first byte holds the step from the previous field's ID, above its type.
pub(super) const NEXT_FIELD: u8 = 1 << 4;
pub(super) const STOP: u8 = 0;
pub(super) const TRUE: u8 = 1;
pub(super) const FALSE: u8 = 2;
const BYTE: u8 = 3;
pub(super) const I16: u8 = 4;
pub(super) const I32: u8 = 5;
pub(super) const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub(super) const BINARY: u8 = 8;
pub(super) const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub(super) const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// As deep as the `parquet` crate skips.
const MAX_LEVELS: u8 = 64;

/// The bytes not yet read. Each method gives `None` if they end early or make no sense.
pub(super) struct Thrift<'a>(pub(super) &'a [u8]);

impl<'a> Thrift<'a> {
    /// Calls `visit` with the ID and the type of each field of a struct. It reads or skips the value.
    pub(super) fn fields(
        &mut self,
        mut visit: impl FnMut(&mut Self, i64, u8) -> Option<()>,
    ) -> Option<()> {
        let mut id = 0_i64;
        loop {
            let header = self.byte()?;
            id = match (header >> 4, header & 0xf) {
                (_, STOP) => return Some(()),
                (0, _) => self.integer()?,
                (step, _) => id.checked_add(step.into())?,
            };
            visit(self, id, header & 0xf)?;
        }
    }

    pub(super) fn integer(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    pub(super) fn binary(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.unsigned()?).ok()?;
        self.0.split_off(..length)
    }

    /// The length of a list, and the type of its elements.
    pub(super) fn list(&mut self) -> Option<(u64, u8)> {
        let header = self.byte()?;
        let length = if header >> 4 == 0xf { self.unsigned()? } else { (header >> 4).into() };
        Some((length, header & 0xf))
    }

    pub(super) fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_within(kind, MAX_LEVELS)
    }

    fn skip_within(&mut self, kind: u8, levels: u8) -> Option<()> {
        let levels = levels.checked_sub(1)?;
        // A field holds a boolean in its header, and an element in a byte of its own.
        let element = |rest: &mut Self, kind| match kind {
            TRUE | FALSE => rest.advance(1),
            _ => rest.skip_within(kind, levels),
        };
        match kind {
            TRUE | FALSE => Some(()),
            BYTE => self.advance(1),
            I16 | I32 | I64 => self.unsigned().map(drop),
            DOUBLE => self.advance(8),
            UUID => self.advance(16),
            BINARY => self.binary().map(drop),
            LIST | SET => {
                let (length, kind) = self.list()?;
                (0..length).try_for_each(|_| element(self, kind))
            }
            MAP => {
                let length = self.unsigned()?;
                let kinds = if length == 0 { 0 } else { self.byte()? };
                (0..length).try_for_each(|_| {
                    element(self, kinds >> 4).and_then(|()| element(self, kinds & 0xf))
                })
            }
            STRUCT => self.fields(|rest, _, kind| rest.skip_within(kind, levels)),
            _ => None,
        }
    }

    pub(super) fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn advance(&mut self, bytes: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }
}

/// Appends a field whose ID follows the previous one's.
pub(super) fn write_next_i32(value: i32, out: &mut Vec<u8>) {
    out.push(NEXT_FIELD | I32);
    write_unsigned((value << 1 ^ value >> 31).cast_unsigned() as usize, out);
}

/// Appends a ULEB128 varint.
pub(super) fn write_unsigned(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
