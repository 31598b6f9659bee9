//! Footers in which a field has another type than the format gives it.
//!
//! Some writers have used a field's ID for something of their own before the format assigned it.
//! Thrift's readers, and so Spark, skip such a field. The `parquet` crate reads it as the wrong type.

use crate::thrift::{
    BINARY, FALSE, I16, I32, I64, LIST, STOP, STRUCT, TRUE, Thrift, write_unsigned,
};

/// The types of a struct's fields, from ID 1 on.
type Layout = &'static [Type];

#[derive(Clone, Copy)]
enum Type {
    Plain(u8),
    Struct(Layout),
    Structs(Layout),
}

use Type::{Plain, Struct, Structs};

const FLAG: Type = Plain(TRUE);
const INT: Type = Plain(I32);
const LONG: Type = Plain(I64);
const BYTES: Type = Plain(BINARY);

const FILE: Layout =
    &[INT, Structs(SCHEMA_ELEMENT), LONG, Structs(ROW_GROUP), Structs(PAIR), BYTES, Plain(LIST)];
const SCHEMA_ELEMENT: Layout = &[INT, INT, INT, BYTES, INT, INT, INT, INT, INT, Plain(STRUCT)];
const ROW_GROUP: Layout = &[Structs(CHUNK), LONG, LONG, Plain(LIST), LONG, LONG, Plain(I16)];
const CHUNK: Layout = &[BYTES, LONG, Struct(COLUMN), LONG, INT, LONG, INT, Plain(STRUCT), BYTES];
#[rustfmt::skip]
const COLUMN: Layout = &[
    INT, Plain(LIST), Plain(LIST), INT, LONG, LONG, LONG, Structs(PAIR), LONG, LONG, LONG,
    Struct(STATISTICS), Plain(LIST), LONG, INT, Plain(STRUCT), Plain(STRUCT),
];
const STATISTICS: Layout = &[BYTES, BYTES, LONG, LONG, BYTES, BYTES, FLAG, FLAG, LONG];
const PAIR: Layout = &[BYTES, BYTES];

/// `footer` without such fields. `None` if it has none, or is no Thrift.
pub(super) fn without_mistyped_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut copy = Copier { out: Vec::new(), has_skipped: false };
    copy.fields(&mut Thrift(footer), FILE)?;
    copy.has_skipped.then_some(copy.out)
}

struct Copier {
    out: Vec<u8>,
    has_skipped: bool,
}

impl Copier {
    fn fields(&mut self, rest: &mut Thrift<'_>, layout: Layout) -> Option<()> {
        rest.fields(|rest, id, kind| {
            let id = usize::from(u16::try_from(id).ok()?);
            let expected = layout.get(id.wrapping_sub(1)).copied().unwrap_or(Plain(kind));
            let fits = match expected {
                Plain(expected) => kind == expected || (kind, expected) == (FALSE, TRUE),
                Struct(_) => kind == STRUCT,
                Structs(_) => kind == LIST,
            };
            if !fits {
                self.has_skipped = true;
                return rest.skip(kind);
            }
            // The long form of a header has the whole ID, and so does not depend on the field before.
            self.out.push(kind);
            write_unsigned(2 * id, &mut self.out);
            match expected {
                Plain(_) => self.verbatim(rest, |rest| rest.skip(kind)),
                Struct(inner) => self.fields(rest, inner),
                Structs(inner) => {
                    let (length, _) = self.verbatim(rest, Thrift::list)?;
                    (0..length).try_for_each(|_| self.fields(rest, inner))
                }
            }
        })?;
        self.out.push(STOP);
        Some(())
    }

    /// Copies the bytes that `read` takes.
    fn verbatim<'a, T>(
        &mut self,
        rest: &mut Thrift<'a>,
        read: impl FnOnce(&mut Thrift<'a>) -> Option<T>,
    ) -> Option<T> {
        let before = rest.0;
        let value = read(rest)?;
        self.out.extend_from_slice(&before[..before.len() - rest.0.len()]);
        Some(value)
    }
}
