//! Digests of bytes, and Spark's hashes of any value.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::{self as ArrowType, BinaryView, Int32, Int64, Utf8View};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use md5::Md5;
use prodelta_core::{Error, Result};
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use xxhash_rust::xxh64::xxh64;

use super::binary::{LOWER_DIGITS, to_hex};
use super::{Call, Function, MANY};
use crate::BoundExpr;
use crate::eval::Args;
use crate::types::{is_ordered, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["md5"], 1..=1, digests::<Md5>),
    Function(&["sha1", "sha"], 1..=1, digests::<Sha1>),
    Function(&["sha2"], 2..=2, sha2),
    Function(&["crc32"], 1..=1, |call| {
        call.typed(&[BinaryView], Int64, |args| {
            let bytes = args.bytes(0)?;
            args.map::<Int64Type>(|row| Ok(crc32fast::hash(bytes.at(row)).into()))
        })
    }),
    Function(&["hash"], 1..=MANY, |call| {
        Ok(BoundExpr::call(hashable(call)?, Int32, |args| {
            args.first(0).map_total::<Int32Type>(|row| hash_row(args, row, murmur3) as i32)
        }))
    }),
    Function(&["xxhash64"], 1..=MANY, |call| {
        Ok(BoundExpr::call(hashable(call)?, Int64, |args| {
            args.first(0).map_total::<Int64Type>(|row| hash_row(args, row, xxh64).cast_signed())
        }))
    }),
];

const SEED: u64 = 42;

/// The most digits of a decimal that Spark hashes as a `bigint`.
const LONG_DIGITS: u8 = 18;

type Hasher = fn(&[u8], u64) -> u64;

fn digest<D: Digest>(bytes: &[u8]) -> String {
    to_hex(&D::digest(bytes), LOWER_DIGITS)
}

fn digests<D: Digest>(call: Call) -> Result<BoundExpr> {
    let digest: fn(&[u8]) -> String = digest::<D>;
    call.edit(&[BinaryView], move |args| {
        let bytes = args.bytes(0)?;
        args.map_nullable_text(|row| Ok(Some(digest(bytes.at(row)))))
    })
}

/// As in Spark, an unknown number of bits gives null.
fn sha2(call: Call) -> Result<BoundExpr> {
    call.typed(&[BinaryView, Int32], Utf8View, |args| {
        let (bytes, bits) = (args.bytes(0)?, args.primitive::<Int32Type>(1)?);
        args.map_nullable_text(|row| {
            Ok(match bits.at(row) {
                224 => Some(digest::<Sha224>(bytes.at(row))),
                0 | 256 => Some(digest::<Sha256>(bytes.at(row))),
                384 => Some(digest::<Sha384>(bytes.at(row))),
                512 => Some(digest::<Sha512>(bytes.at(row))),
                _ => None,
            })
        })
    })
}

fn hashable(call: Call) -> Result<Vec<BoundExpr>> {
    match call.args.iter().find(|arg| !is_ordered(arg.data_type())) {
        Some(arg) => Err(Error::invalid(format!("cannot hash {}", type_name(arg.data_type())))),
        None => Ok(call.args),
    }
}

/// The hash of each value is the seed for the next.
fn hash_row(args: &Args, row: usize, hasher: Hasher) -> u64 {
    args.values()
        .iter()
        .fold(SEED, |seed, value| hash(value.array(), value.position(row), seed, hasher))
}

fn hash(array: &dyn Array, at: usize, seed: u64, hasher: Hasher) -> u64 {
    let int = |n: i32| hasher(&n.to_le_bytes(), seed);
    let long = |n: i64| hasher(&n.to_le_bytes(), seed);
    match array.data_type() {
        _ if array.is_null(at) => seed,
        ArrowType::Boolean => int(array.as_boolean().value(at).into()),
        ArrowType::Int8 => int(array.as_primitive::<Int8Type>().value(at).into()),
        ArrowType::Int16 => int(array.as_primitive::<Int16Type>().value(at).into()),
        Int32 => int(array.as_primitive::<Int32Type>().value(at)),
        ArrowType::Date32 => int(array.as_primitive::<Date32Type>().value(at)),
        Int64 => long(array.as_primitive::<Int64Type>().value(at)),
        ArrowType::Timestamp(..) => {
            long(array.as_primitive::<TimestampMicrosecondType>().value(at))
        }
        // Every NaN hashes as Java's, and adding zero turns -0.0 into 0.0.
        ArrowType::Float32 => match array.as_primitive::<Float32Type>().value(at) {
            x if x.is_nan() => int(0x7fc0_0000),
            x => int((x + 0.0).to_bits().cast_signed()),
        },
        ArrowType::Float64 => match array.as_primitive::<Float64Type>().value(at) {
            x if x.is_nan() => long(0x7ff8 << 48),
            x => long((x + 0.0).to_bits().cast_signed()),
        },
        ArrowType::Decimal128(precision, _) => {
            match array.as_primitive::<Decimal128Type>().value(at) {
                n if *precision <= LONG_DIGITS => long(n as i64),
                // The shortest two's complement, as Java's `BigInteger` gives it.
                n => hasher(&n.to_be_bytes()[(n.max(!n).leading_zeros() as usize - 1) / 8..], seed),
            }
        }
        Utf8View => hasher(array.as_string_view().value(at).as_bytes(), seed),
        BinaryView => hasher(array.as_binary_view().value(at), seed),
        ArrowType::List(_) => {
            let lists = array.as_list::<i32>();
            let elements = lists.value_offsets()[at]..lists.value_offsets()[at + 1];
            elements.fold(seed, |seed, at| hash(lists.values(), at as usize, seed, hasher))
        }
        ArrowType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .fold(seed, |seed, field| hash(field, at, seed, hasher)),
        _ => seed,
    }
}

/// Spark's 32-bit Murmur3. Unlike the standard one, it takes each byte of the tail for a whole
/// word.
fn murmur3(bytes: &[u8], seed: u64) -> u64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let tail = tail.iter().map(|byte| i32::from(byte.cast_signed()).cast_unsigned());
    let words = words.iter().map(|word| u32::from_le_bytes(*word)).chain(tail);
    let state = words.fold(seed as u32, |state, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (state ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    let state = state ^ bytes.len() as u32;
    let state = (state ^ state >> 16).wrapping_mul(0x85eb_ca6b);
    let state = (state ^ state >> 13).wrapping_mul(0xc2b2_ae35);
    (state ^ state >> 16).into()
}
