//! The schema as JSON (PROTOCOL.md, "Schema Serialization Format").

use serde_json::{Map, Value, json};

use super::logged_form::keys_besides;
use super::{DataType, Field, LoggedForm, Schema};
use crate::{Error, Result};

/// Of structs, arrays and maps within a column. The JSON parser stops just beyond it.
const MAX_LEVELS: usize = 40;

const PRIMITIVES: [(&str, DataType); 16] = [
    ("boolean", DataType::Boolean),
    ("byte", DataType::Byte),
    ("short", DataType::Short),
    ("integer", DataType::Integer),
    ("long", DataType::Long),
    ("float", DataType::Float),
    ("double", DataType::Double),
    ("string", DataType::String),
    ("binary", DataType::Binary),
    ("date", DataType::Date),
    ("timestamp", DataType::Timestamp),
    ("timestamp_ntz", DataType::TimestampNtz),
    ("void", DataType::Void),
    ("variant", DataType::Variant),
    ("interval year to month", DataType::YearMonthInterval),
    ("interval day to second", DataType::DayTimeInterval),
];

/// What a spatial type has where it names nothing else.
const DEFAULT_CRS: &str = "OGC:CRS84";
const DEFAULT_ALGORITHM: &str = "SPHERICAL";

impl Schema {
    /// Parses the `schemaString` of a `metaData` action.
    pub fn from_json_string(text: &str) -> Result<Self> {
        let too_deep =
            || Error::unsupported(format!("a column nests more than {MAX_LEVELS} levels deep"));
        let value = serde_json::from_str(text).map_err(|error| match error.to_string() {
            cause if cause.starts_with("recursion limit") => too_deep(),
            cause => Error::corrupt(format!("the schema is not valid JSON: {cause}")),
        })?;
        match DataType::from_json(&value)? {
            all if levels(&all) > 1 + MAX_LEVELS => Err(too_deep()),
            DataType::Struct(schema) => Ok(schema),
            other => Err(Error::corrupt(format!("the schema is {other}, not a struct"))),
        }
    }

    /// The `schemaString` of a `metaData` action.
    pub fn to_json_string(&self) -> String {
        self.to_json().to_string()
    }

    fn to_json(&self) -> Value {
        let fields = self.fields.iter().map(|field| {
            let mut json = json!({
                "name": field.name,
                "type": field.data_type.to_json(),
                "nullable": field.nullable,
                "metadata": field.metadata,
            });
            field.logged.restore(&mut json);
            json
        });
        let known = [("type", "struct".into()), ("fields", fields.collect())];
        let known = known.into_iter().map(|(key, value)| (key.to_owned(), value));
        Value::Object(known.chain(self.unknown.clone()).collect())
    }
}

impl DataType {
    /// The type that `value` spells (PROTOCOL.md, "Schema Serialization Format").
    pub fn from_json(value: &Value) -> Result<Self> {
        if let Some(name) = value.as_str() {
            return primitive(name);
        }
        let nested = |key| Self::from_json(member(value, key)?).map(Box::new);
        let flag = |key| value.get(key).and_then(Value::as_bool).unwrap_or(true);
        match member(value, "type")?.as_str() {
            Some("struct") => {
                let fields = member(value, "fields")?.as_array();
                let fields = fields.ok_or_else(|| malformed("`fields` is not a list"))?;
                Ok(Self::Struct(Schema {
                    fields: fields.iter().map(field).collect::<Result<_>>()?,
                    is_user_defined: false,
                    unknown: keys_besides(value, &["type", "fields"]),
                }))
            }
            Some("array") => Ok(Self::Array {
                element: nested("elementType")?,
                contains_null: flag("containsNull"),
            }),
            Some("map") => Ok(Self::Map {
                key: nested("keyType")?,
                value: nested("valueType")?,
                value_contains_null: flag("valueContainsNull"),
            }),
            // Spark stores a user-defined type as the plain type that backs it.
            Some("udt") => {
                let mut stored = Self::from_json(member(value, "sqlType")?)?;
                stored.structs_mut().into_iter().for_each(|inner| inner.is_user_defined = true);
                Ok(stored)
            }
            _ => Ok(Self::Unknown(value.clone().into())),
        }
    }

    /// The type as the log spells it.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})").into(),
            Self::Geometry { crs } => format!("geometry({crs})").into(),
            Self::Geography { crs, algorithm } => format!("geography({crs}, {algorithm})").into(),
            Self::Unknown(logged) => Value::clone(logged),
            Self::Struct(schema) => schema.to_json(),
            Self::Array { element, contains_null } => json!({
                "type": "array",
                "elementType": element.to_json(),
                "containsNull": contains_null,
            }),
            Self::Map { key, value, value_contains_null } => json!({
                "type": "map",
                "keyType": key.to_json(),
                "valueType": value.to_json(),
                "valueContainsNull": value_contains_null,
            }),
            primitive => PRIMITIVES.iter().find(|(_, t)| t == primitive).map(|(n, _)| *n).into(),
        }
    }
}

fn levels(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(inner) => {
            1 + inner.fields.iter().map(|field| levels(&field.data_type)).max().unwrap_or(0)
        }
        DataType::Array { element, .. } => 1 + levels(element),
        DataType::Map { key, value, .. } => 1 + levels(key).max(levels(value)),
        _ => 0,
    }
}

fn field(value: &Value) -> Result<Field> {
    let name = member(value, "name")?.as_str().ok_or_else(|| malformed("a name is not text"))?;
    let data_type = member(value, "type").and_then(DataType::from_json);
    Ok(Field {
        name: name.to_owned(),
        data_type: data_type
            .map_err(|e| e.prefixed(format!("column `{name}`")).with_column(name))?,
        nullable: value.get("nullable").and_then(Value::as_bool).unwrap_or(true),
        metadata: value
            .get("metadata")
            .and_then(Value::as_object)
            .map_or_else(Map::new, Map::clone),
        logged: LoggedForm::of(value),
    })
}

fn primitive(name: &str) -> Result<DataType> {
    if let Some((_, found)) = PRIMITIVES.iter().find(|(known, _)| *known == name) {
        return Ok(found.clone());
    }
    let arguments = |prefix| name.strip_prefix(prefix)?.strip_suffix(')');
    let digits = arguments("decimal(").and_then(|arguments| {
        let (precision, scale) = arguments.split_once(',')?;
        Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
    });
    match (name, digits) {
        (_, Some((precision, scale))) => {
            DataType::decimal(precision, scale).map_err(Error::into_corrupt)
        }
        // Spellings of early Spark versions.
        ("decimal", _) => DataType::decimal(10, 0),
        ("null", _) => Ok(DataType::Void),
        _ if arguments("varchar(").or(arguments("char(")).is_some() => Ok(DataType::String),
        _ => Ok((interval(name).or_else(|| spatial(name)))
            .unwrap_or_else(|| DataType::Unknown(Value::from(name).into()))),
    }
}

/// A narrower interval, such as `interval hour to minute`, is stored like the whole of its kind.
fn interval(name: &str) -> Option<DataType> {
    let range = name.strip_prefix("interval ")?;
    let spans = |units: &[&str]| {
        let place = |unit| units.iter().position(|known| *known == unit);
        match range.split_once(" to ") {
            Some((first, last)) => place(first).zip(place(last)).is_some_and(|(a, b)| a < b),
            None => place(range).is_some(),
        }
    };
    let months = spans(&["year", "month"]).then_some(DataType::YearMonthInterval);
    months.or(spans(&["day", "hour", "minute", "second"]).then_some(DataType::DayTimeInterval))
}

fn spatial(name: &str) -> Option<DataType> {
    let (kind, arguments) = match name.split_once('(') {
        Some((kind, rest)) => (kind, rest.strip_suffix(')')?.split(',').map(str::trim).collect()),
        None => (name, Vec::new()),
    };
    let geography = |crs: &str, algorithm: &str| DataType::Geography {
        crs: crs.into(),
        algorithm: algorithm.into(),
    };
    Some(match (kind, &arguments[..]) {
        ("geometry", []) => DataType::Geometry { crs: DEFAULT_CRS.into() },
        ("geometry", [crs]) => DataType::Geometry { crs: (*crs).into() },
        ("geography", []) => geography(DEFAULT_CRS, DEFAULT_ALGORITHM),
        ("geography", [crs]) if crs.contains(':') => geography(crs, DEFAULT_ALGORITHM),
        ("geography", [algorithm]) => geography(DEFAULT_CRS, algorithm),
        ("geography", [crs, algorithm]) => geography(crs, algorithm),
        _ => return None,
    })
}

fn member<'a>(value: &'a Value, key: &str) -> Result<&'a Value> {
    value.get(key).ok_or_else(|| malformed(&format!("`{key}` is missing")))
}

fn malformed(why: &str) -> Error {
    Error::corrupt(format!("the schema is malformed: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn one_column(data_type: &str) -> Result<Schema> {
        Schema::from_json_string(&format!(
            r#"{{"type":"struct","fields":[{{"name":"c","type":{data_type},"nullable":false,"metadata":{{"z":1,"a":[]}}}}]}}"#
        ))
    }

    #[test]
    fn nested_types_and_metadata_survive_a_round_trip() {
        let schema = one_column(
            r#"{"type":"map","keyType":"decimal(5, 2)","valueContainsNull":false,
                "valueType":{"type":"array","elementType":"timestamp_ntz","containsNull":true}}"#,
        )
        .unwrap();
        assert_eq!(
            schema.fields[0].data_type.to_string(),
            "map<decimal(5,2),array<timestamp_ntz>>"
        );
        assert_eq!(Schema::from_json_string(&schema.to_json_string()).unwrap(), schema);
    }

    #[test]
    fn rarer_types_are_understood_and_keep_their_spelling() {
        for (logged, understood) in [
            (r#""interval hour to minute""#, "interval day to second"),
            (r#""interval year""#, "interval year to month"),
            (r#""geometry""#, "geometry(OGC:CRS84)"),
            (r#""geography(EPSG:4269)""#, "geography(EPSG:4269, SPHERICAL)"),
        ] {
            let schema = one_column(logged).unwrap();
            assert_eq!(schema.fields[0].data_type.to_string(), understood);
            assert!(schema.to_json_string().contains(logged));
        }
    }

    #[test]
    fn an_unknown_type_is_kept_and_names_itself_and_its_column() {
        for logged in [r#""interval second to day""#, r#"{"type":"tensor","rank":2}"#] {
            let schema = one_column(logged).unwrap();
            assert!(schema.to_json_string().contains(logged));
            let error = schema.fields[0].check_known_type().unwrap_err();
            let name = logged.trim_matches('"');
            assert_eq!(error.message(), format!("column `c`: the type `{name}` is not supported"));
        }
        assert_eq!(one_column(r#""decimal(39,0)""#).unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
