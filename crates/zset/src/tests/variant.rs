use parquet::variant::{Variant, VariantBuilder, VariantDecimal4, VariantDecimal16};

use super::model::variants;
use super::{Hashing, for_each_seed};
use crate::group_rows;

type Encoded = (Vec<u8>, Vec<u8>);

const NO_KEYS: [u8; 3] = [1, 0, 0];
const KEYS_A_B: [u8; 7] = [1, 2, 0, 1, 2, b'a', b'b'];

fn encode<'a>(value: impl Into<Variant<'a, 'a>>) -> Encoded {
    VariantBuilder::new().with_value(value).finish()
}

fn raw(metadata: &[u8], value: &[u8]) -> Encoded {
    (metadata.to_vec(), value.to_vec())
}

/// A primitive of the encoding's `type_id`.
fn primitive(type_id: u8, bytes: &[u8]) -> Encoded {
    raw(&NO_KEYS, &[&[type_id << 2], bytes].concat())
}

fn groups(values: Vec<Encoded>) -> Vec<u32> {
    let rows = values.len();
    group_rows(&[variants(values)], rows).unwrap().group_of
}

/// Asserts that the values of each class are equal to each other and to no others.
fn assert_classes(classes: &[Vec<Encoded>]) {
    let expected = (0..).zip(classes).flat_map(|(class, values)| vec![class; values.len()]);
    assert_eq!(groups(classes.concat()), expected.collect::<Vec<u32>>());
}

#[test]
fn scalars_compare_by_value_within_their_class() {
    let decimal = |unscaled, scale| encode(VariantDecimal4::try_new(unscaled, scale).unwrap());
    assert_classes(&[
        vec![encode(-1_i8), encode(-1_i16), encode(-1_i32), encode(-1_i64), decimal(-100, 2)],
        vec![encode(255_i16)],
        vec![encode(0_i8), decimal(0, 3)],
        vec![decimal(15, 1), encode(VariantDecimal16::try_new(1500, 3).unwrap())],
        vec![decimal(15, 2)],
        vec![encode(0.0_f64), encode(-0.0_f64)],
        vec![encode(0.0_f32), encode(-0.0_f32)],
        vec![encode(f64::NAN), encode(-f64::NAN)],
        vec![encode("x"), primitive(16, b"\x01\0\0\0x")],
        vec![encode(&b"x"[..])],
        vec![primitive(12, &1_i64.to_le_bytes()), primitive(18, &1000_i64.to_le_bytes())],
        vec![primitive(13, &1_i64.to_le_bytes()), primitive(19, &1000_i64.to_le_bytes())],
        vec![primitive(11, &0_i32.to_le_bytes())],
        vec![encode(true)],
        vec![encode(false)],
        vec![encode(()), raw(&KEYS_A_B, &[0])],
    ]);
}

#[test]
fn objects_are_unordered_and_arrays_are_not() {
    let (yes, no) = (1 << 2, 2 << 2);
    assert_classes(&[
        vec![
            raw(&KEYS_A_B, &[2, 2, 0, 1, 0, 1, 2, yes, no]),
            raw(&KEYS_A_B, &[2, 2, 1, 0, 0, 1, 2, no, yes]),
            raw(&KEYS_A_B, &[2, 2, 0, 1, 1, 0, 2, no, yes]),
            // A four-byte count, two-byte IDs and two-byte offsets.
            raw(&KEYS_A_B, &[0x56, 2, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 2, 0, yes, no]),
        ],
        vec![raw(&KEYS_A_B, &[2, 2, 0, 1, 0, 1, 2, no, yes])],
        vec![
            raw(&NO_KEYS, &[3, 2, 0, 1, 2, yes, no]),
            raw(&NO_KEYS, &[0x13, 2, 0, 0, 0, 0, 1, 2, yes, no]),
        ],
        vec![raw(&NO_KEYS, &[3, 2, 0, 1, 2, no, yes])],
        vec![raw(&NO_KEYS, &[2, 0, 0])],
        vec![raw(&NO_KEYS, &[3, 0, 0])],
    ]);
}

#[test]
fn malformed_variants_compare_as_bytes() {
    let malformed = [
        raw(&[], &[]),
        raw(&[], &[0]),
        raw(&[0], &[]),
        raw(&NO_KEYS, &[]),
        raw(&NO_KEYS, &[0, 0]),
        raw(&NO_KEYS, &[0, 1]),
        primitive(6, &[1]),
        primitive(63, &[]),
        raw(&NO_KEYS, &[2, 1, 0, 0, 1, 0]),
        raw(&NO_KEYS, &[0x1f, 255, 255, 255, 255]),
    ];
    assert_classes(&malformed.map(|value| vec![value; 2]));
}

#[test]
fn deep_or_overlapping_arrays_end() {
    // Every element of an array starts at offset 0.
    let nest = |elements: usize, depth: usize| {
        let value = (0..depth).fold(vec![0], |inner, _| {
            let len = (inner.len() as u32).to_le_bytes();
            [&[0x0f, elements as u8][..], &vec![0; 4 * elements], &len, &inner].concat()
        });
        vec![raw(&NO_KEYS, &value); 2]
    };
    assert_classes(&[nest(2, 100), nest(1, 20_000), nest(1, 400)]);
}

#[test]
fn a_damaged_variant_still_equals_itself() {
    let mut builder = VariantBuilder::new();
    let mut object = builder.new_object().with_field("a", 1.5).with_field("b", "text");
    object.new_list("c").with_value(7_i32).with_value(()).finish();
    object.finish();
    let intact = builder.finish();
    for_each_seed(3000, Hashing::Real, |rng| {
        let mut damaged = intact.clone();
        for _ in 0..rng.u8(1..4) {
            let bytes = if rng.bool() { &mut damaged.0 } else { &mut damaged.1 };
            *rng.choice(bytes).unwrap() = rng.u8(..);
        }
        assert_eq!(groups(vec![damaged; 2]), [0, 0]);
    });
}
