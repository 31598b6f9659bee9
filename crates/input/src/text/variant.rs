//! JSON as variants. As in Spark's `parse_json`, a number with a fraction is an exact decimal.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, StructArray};
use arrow::datatypes::Fields;
use parquet::variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4,
    VariantDecimal8, VariantDecimal16,
};
use prodelta::Result;

use super::arrays::nulls_of;
use super::cell::{Cell, Path};
use super::inference::MAX_LEVELS;
use super::number::{DecimalMark, Number};

pub(super) fn parse(cells: &[Cell<'_>], fields: Fields, path: Path<'_>) -> Result<ArrayRef> {
    let (mut metadata, mut values) = (BinaryBuilder::new(), BinaryBuilder::new());
    for cell in cells {
        let mut builder = VariantBuilder::new();
        append(*cell, &mut builder, path, 0)?;
        let encoded = builder.finish();
        metadata.append_value(encoded.0);
        values.append_value(encoded.1);
    }
    let parts: Vec<ArrayRef> = vec![Arc::new(metadata.finish()), Arc::new(values.finish())];
    Ok(Arc::new(StructArray::try_new(fields, parts, nulls_of(cells))?))
}

fn append(
    json: Cell<'_>,
    builder: &mut impl VariantBuilderExt,
    path: Path<'_>,
    depth: usize,
) -> Result<()> {
    match json.json_start() {
        None => builder.append_value(Variant::Null),
        Some(b'[' | b'{') if depth > MAX_LEVELS => {
            return Err(json
                .error(path, format_args!("the value nests more than {MAX_LEVELS} levels deep")));
        }
        Some(b'[') => {
            let mut list = builder.try_new_list()?;
            for item in json.items(path)? {
                append(item, &mut list, path, depth + 1)?;
            }
            list.finish();
        }
        Some(b'{') => {
            let mut object = builder.try_new_object()?;
            for (key, value) in json.entries(path)? {
                let key = key.text(path)?;
                append(value, &mut ObjectFieldBuilder::new(&key, &mut object), path, depth + 1)?;
            }
            object.finish();
        }
        Some(b'"') => builder.append_value(&*json.text(path)?),
        Some(b't' | b'f') => builder.append_value(json.raw() == "true"),
        Some(_) => builder.append_value(
            number(json.raw())
                .ok_or_else(|| json.is_not(path, "a number that a variant can hold"))?,
        ),
    }
    Ok(())
}

/// In the smallest type that holds it.
fn number(text: &str) -> Option<Variant<'static, 'static>> {
    let integer = (text.parse().map(Variant::Int8))
        .or_else(|_| text.parse().map(Variant::Int16))
        .or_else(|_| text.parse().map(Variant::Int32))
        .or_else(|_| text.parse().map(Variant::Int64));
    let number = Number::parse(text, DecimalMark::Point)?;
    let decimal = || {
        let scale = u8::try_from(number.places().1).ok().filter(|_| !text.contains(['e', 'E']))?;
        let digits = number.scaled(scale)?;
        let short = || Some(VariantDecimal4::try_new(digits.try_into().ok()?, scale).ok()?.into());
        let long = || Some(VariantDecimal8::try_new(digits.try_into().ok()?, scale).ok()?.into());
        short()
            .or_else(long)
            .or_else(|| Some(VariantDecimal16::try_new(digits, scale).ok()?.into()))
    };
    integer.ok().or_else(decimal).or_else(|| number.to_float().map(Variant::Double))
}
