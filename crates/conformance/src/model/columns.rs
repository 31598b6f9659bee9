//! The columns of a case. Each has a few values, no two of them equal, and a row holds their places.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Schema as ArrowSchema};
use arrow::json::ReaderBuilder;
use parquet::variant::json_to_variant;
use prodelta::{DataType, Error, Field, Result, Schema};

use super::{Dice, Feature};

#[derive(Debug, Clone)]
pub(super) struct ModelColumn {
    /// Stays through a rename, and is not used again after a drop.
    pub(super) number: usize,
    pub(super) name: String,
    pub(super) data_type: DataType,
    /// Null comes first.
    pub(super) values: ArrayRef,
    pub(super) is_partition: bool,
    /// What it can be widened to, and a value that needs that.
    pub(super) wider: Option<(DataType, &'static str)>,
}

const TEXTS: &[&str] = &[
    r#""a""#,
    r#""""#,
    r#""é雪 🎉""#,
    r#""a text of more than 32 characters, cut in statistics""#,
];
const INTEGERS: &[&str] = &["0", "7", "-2147483648", "2147483647"];
const FLOATS: &[&str] = &["-0.0", "1.5", "0.1", r#""NaN""#, r#""-inf""#];
const DATES: &[&str] =
    &[r#""1970-01-01""#, r#""1969-12-31""#, r#""2024-02-29""#, r#""9999-12-31""#];
const TIMES: &[&str] = &[
    r#""1970-01-01T00:00:00""#,
    r#""1969-12-31T23:59:59.999999""#,
    r#""2024-03-10T02:30:00.000001""#,
];
const CENTS: &[&str] = &["0.00", "-0.01", "9999999.99"];

impl ModelColumn {
    /// `values` are JSON.
    fn new(name: &str, data_type: DataType, values: &[&str]) -> Result<Self> {
        let values = match data_type {
            DataType::Variant => variants(values)?,
            _ => parsed(&data_type, values)?,
        };
        let name = name.to_owned();
        Ok(Self { number: 0, name, data_type, values, is_partition: false, wider: None })
    }

    fn widening(self, to: DataType, value: &'static str) -> Self {
        Self { wider: Some((to, value)), ..self }
    }

    pub(super) fn added(name: &str, number: usize, dice: &mut Dice<'_>) -> Result<Self> {
        let column = match dice.one_in(2) {
            true => Self::new(name, DataType::String, TEXTS)?,
            false => Self::new(name, DataType::Integer, INTEGERS)?,
        };
        Ok(Self { number, ..column })
    }

    pub(super) fn widened(&self) -> Result<Self> {
        let Some((data_type, wide)) = self.wider.clone() else { return Ok(self.clone()) };
        let old = cast(&self.values, &data_type.to_arrow())?;
        let values = concat(&[&old, &parsed(&data_type, &[wide])?.slice(1, 1)])?;
        Ok(Self { data_type, values, wider: None, ..self.clone() })
    }
}

/// The columns that a table with `features` starts with, after `id`.
pub(super) fn first_columns(features: &[Feature], dice: &mut Dice<'_>) -> Result<Vec<ModelColumn>> {
    let mut columns = vec![
        ModelColumn::new("text", DataType::String, TEXTS)?,
        ModelColumn::new("number", DataType::Integer, INTEGERS)?,
    ];
    for feature in features {
        columns.extend(match feature {
            Feature::PrimitiveTypes => primitive_columns()?,
            Feature::NestedTypes => nested_columns()?,
            Feature::Partitions => partition_columns(dice)?,
            Feature::TypeWidening => narrow_columns()?,
            Feature::TimestampNtz => {
                vec![ModelColumn::new("local", DataType::TimestampNtz, TIMES)?]
            }
            Feature::VariantType => {
                let values = &["1", r#""a""#, "[true,[],{}]", r#"{"b":null,"a":{"c":"é"}}"#];
                vec![ModelColumn::new("loose", DataType::Variant, values)?]
            }
            _ => Vec::new(),
        });
    }
    Ok(columns.into_iter().enumerate().map(|(number, c)| ModelColumn { number, ..c }).collect())
}

fn primitive_columns() -> Result<Vec<ModelColumn>> {
    let huge = "\"-99999999999999999999.999999999999999999\"";
    Ok(vec![
        ModelColumn::new("flag", DataType::Boolean, &["true", "false"])?,
        ModelColumn::new("tiny", DataType::Byte, &["-128", "127"])?,
        ModelColumn::new("small", DataType::Short, &["-32768", "32767"])?,
        ModelColumn::new("big", DataType::Long, &["-9223372036854775808", "9223372036854775807"])?,
        ModelColumn::new("single", DataType::Float, FLOATS)?,
        ModelColumn::new("real", DataType::Double, FLOATS)?,
        ModelColumn::new("price", DataType::decimal(9, 2)?, CENTS)?,
        ModelColumn::new("exact", DataType::decimal(38, 18)?, &["1", huge])?,
        ModelColumn::new("bytes", DataType::Binary, &[r#""""#, r#""00ff80""#])?,
        ModelColumn::new("day", DataType::Date, DATES)?,
        ModelColumn::new("instant", DataType::Timestamp, TIMES)?,
    ])
}

fn nested_columns() -> Result<Vec<ModelColumn>> {
    let array = |element| DataType::Array { element: Box::new(element), contains_null: true };
    let point = DataType::Struct(Schema::new([
        Field::new("x", DataType::Integer),
        Field::new("tags", array(DataType::String)),
    ]));
    let (key, value) = (Box::new(DataType::String), Box::new(array(DataType::Long)));
    let map = DataType::Map { key, value, value_contains_null: true };
    Ok(vec![
        ModelColumn::new(
            "point",
            point.clone(),
            &["{}", r#"{"x":1,"tags":["a",null]}"#, r#"{"tags":[]}"#],
        )?,
        ModelColumn::new("path", array(point), &["[]", "[null]", r#"[{"x":2},{"tags":["b"]}]"#])?,
        ModelColumn::new("lookup", map, &["{}", r#"{"":null}"#, r#"{"b":[1,null],"a":[]}"#])?,
    ])
}

/// One of text, and one of another type.
fn partition_columns(dice: &mut Dice<'_>) -> Result<Vec<ModelColumn>> {
    let (data_type, values) = match dice.below(5) {
        0 => (DataType::Integer, INTEGERS),
        1 => (DataType::Date, DATES),
        2 => (DataType::Timestamp, TIMES),
        3 => (DataType::decimal(9, 2)?, CENTS),
        _ => (DataType::Boolean, &["true", "false"][..]),
    };
    let odd = &[r#""a b/c=d""#, r#""50%25 + é:""#];
    let columns = [
        ModelColumn::new("zone", DataType::String, odd)?,
        ModelColumn::new("slot", data_type, values)?,
    ];
    Ok(columns.map(|column| ModelColumn { is_partition: true, ..column }).into())
}

fn narrow_columns() -> Result<Vec<ModelColumn>> {
    Ok(vec![
        ModelColumn::new("count", DataType::Integer, INTEGERS)?
            .widening(DataType::Long, "9007199254740993"),
        ModelColumn::new("ratio", DataType::Float, FLOATS)?.widening(DataType::Double, "1e300"),
        ModelColumn::new("cost", DataType::decimal(9, 2)?, CENTS)?
            .widening(DataType::decimal(20, 4)?, r#""-9999999999999999.9999""#),
    ])
}

fn parsed(data_type: &DataType, values: &[&str]) -> Result<ArrayRef> {
    let lines: String = ["null"].iter().chain(values).map(|v| format!("{{\"v\":{v}}}\n")).collect();
    let schema = ArrowSchema::new(vec![ArrowField::new("v", data_type.to_arrow(), true)]);
    let batches = ReaderBuilder::new(Arc::new(schema)).build(lines.as_bytes())?;
    let batches = batches.collect::<Result<Vec<_>, _>>()?;
    Ok(concat(&Vec::from_iter(batches.iter().map(|batch| batch["v"].as_ref())))?)
}

fn variants(values: &[&str]) -> Result<ArrayRef> {
    let texts: StringArray = [None].into_iter().chain(values.iter().map(Some)).collect();
    let made = ArrayRef::from(json_to_variant(&(Arc::new(texts) as ArrayRef))?);
    let (made, ArrowType::Struct(fields)) = (made.as_struct(), DataType::Variant.to_arrow()) else {
        return Err(Error::internal("a variant is no struct"));
    };
    let parts = fields.iter().map(|field| cast(&made[field.name()], field.data_type()));
    let parts = parts.collect::<Result<_, _>>()?;
    Ok(Arc::new(StructArray::try_new(fields, parts, made.nulls().cloned())?))
}
