//! `schema_of_json`, which infers a type from one constant.

use std::collections::BTreeMap;

use prodelta_core::{Error, Result};

use crate::BoundExpr;
use crate::functions::Call;
use crate::functions::options::Options;
use crate::json::{Dialect, Json, is_space};
use crate::types::MAX_PRECISION;

/// The digits that Spark reserves for a `bigint` among decimals.
const LONG_DIGITS: usize = 20;

enum Inferred {
    Unknown,
    Boolean,
    Long,
    Decimal(usize),
    Double,
    Text,
    Array(Box<Self>),
    Struct(BTreeMap<String, Self>),
}

pub(super) fn bind(mut call: Call) -> Result<BoundExpr> {
    Options::of(&mut call, 1)?.finish()?;
    let text = call.option(0)?;
    let inferred = match Json::parse(text, Dialect::Record)? {
        Some(json) => Inferred::of(&json)?,
        None if text.chars().all(is_space) => Inferred::Unknown,
        None => return Err(Error::invalid(format!("'{text:.100}' is not JSON"))),
    };
    let name = match &inferred {
        Inferred::Array(element)
            if matches!(**element, Inferred::Struct(_)) && element.name().is_none() =>
        {
            "ARRAY<STRUCT<>>".to_owned()
        }
        Inferred::Struct(_) => inferred.name().unwrap_or_else(|| "STRUCT<>".to_owned()),
        _ => inferred.name().unwrap_or_else(|| "ARRAY<STRING>".to_owned()),
    };
    Ok(BoundExpr::literal(name))
}

impl Inferred {
    fn of(json: &Json) -> Result<Self> {
        Ok(match json {
            Json::Null => Self::Unknown,
            Json::Boolean(_) => Self::Boolean,
            Json::Integer(digits) if digits.parse::<i64>().is_ok() => Self::Long,
            Json::Integer(digits) => match digits.trim_start_matches('-').len() {
                precision if precision <= MAX_PRECISION.into() => Self::Decimal(precision),
                _ => Self::Double,
            },
            Json::Real(_) => Self::Double,
            Json::Text(text) if text.is_empty() => Self::Unknown,
            Json::Text(_) | Json::Unpaired => Self::Text,
            Json::Array(items) => Self::Array(
                items
                    .iter()
                    .try_fold(Self::Unknown, |all, item| {
                        Self::of(item).map(|item| all.merge(item))
                    })?
                    .into(),
            ),
            Json::Object(entries) => {
                let fields =
                    entries.iter().map(|(key, value)| Ok((key.to_string(), Self::of(value)?)));
                let fields = fields.collect::<Result<BTreeMap<_, _>>>()?;
                if fields.len() < entries.len() {
                    return Err(Error::unsupported(
                        "an object with a repeated key is not supported",
                    ));
                }
                Self::Struct(fields)
            }
        })
    }

    fn merge(self, other: Self) -> Self {
        use Inferred::{Array, Boolean, Decimal, Double, Long, Struct, Text, Unknown};
        match (self, other) {
            (Unknown, known)
            | (known, Unknown)
            | (known @ Boolean, Boolean)
            | (known @ Long, Long) => known,
            (Decimal(digits), Long) | (Long, Decimal(digits)) => Decimal(digits.max(LONG_DIGITS)),
            (Decimal(left), Decimal(right)) => Decimal(left.max(right)),
            (Long | Decimal(_) | Double, Long | Decimal(_) | Double) => Double,
            (Array(left), Array(right)) => Array(left.merge(*right).into()),
            (Struct(mut fields), Struct(others)) => {
                for (name, other) in others {
                    let merged = fields.remove(&name).unwrap_or(Unknown).merge(other);
                    fields.insert(name, merged);
                }
                Struct(fields)
            }
            _ => Text,
        }
    }

    /// Spark drops an empty struct, and whatever has nothing else in it.
    fn name(&self) -> Option<String> {
        Some(match self {
            Self::Unknown | Self::Text => "STRING".to_owned(),
            Self::Boolean => "BOOLEAN".to_owned(),
            Self::Long => "BIGINT".to_owned(),
            Self::Decimal(precision) => format!("DECIMAL({precision},0)"),
            Self::Double => "DOUBLE".to_owned(),
            Self::Array(element) => format!("ARRAY<{}>", element.name()?),
            Self::Struct(fields) => {
                let named = fields.iter().filter(|(name, _)| !name.is_empty());
                let fields = Vec::from_iter(named.filter_map(|(name, field)| {
                    Some(format!("{}: {}", quoted(name), field.name()?))
                }));
                (!fields.is_empty()).then(|| format!("STRUCT<{}>", fields.join(", ")))?
            }
        })
    }
}

fn quoted(name: &str) -> String {
    let is_plain = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
