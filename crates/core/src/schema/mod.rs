//! A table's columns and types, as the log records them.

mod arrow_types;
mod field;
mod json;
mod logged_form;
mod names;
mod views;
mod widening;

use std::collections::HashSet;
use std::fmt;

use serde_json::{Map, Value};

pub use self::arrow_types::{is_variant, list_of, map_of, utc_timestamp, variant_type};
use self::logged_form::LoggedForm;
pub use self::names::{NameIndex, find_name};
pub use self::views::{retyped, without_views};
use crate::{Error, Result};

/// Keys of a field's metadata that the protocol defines.
#[expect(missing_docs, reason = "the protocol defines each")]
pub mod keys {
    pub const COMMENT: &str = "comment";
    pub const COLUMN_ID: &str = "delta.columnMapping.id";
    pub const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
    pub const TYPE_CHANGES: &str = "delta.typeChanges";
    pub const INVARIANTS: &str = "delta.invariants";
    pub const GENERATION_EXPRESSION: &str = "delta.generationExpression";
    pub const DEFAULT: &str = "CURRENT_DEFAULT";
    pub const IDENTITY_START: &str = "delta.identity.start";
    pub const IDENTITY_STEP: &str = "delta.identity.step";
    pub const IDENTITY_HIGH_WATER_MARK: &str = "delta.identity.highWaterMark";
    pub const IDENTITY_ALLOW_EXPLICIT: &str = "delta.identity.allowExplicitInsert";
    pub const COLLATIONS: &str = "__COLLATIONS";
    pub const CHAR_VARCHAR: &str = "__CHAR_VARCHAR_TYPE_STRING";
}

/// The type of a column. It prints as in Spark SQL.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum DataType {
    /// True or false.
    Boolean,
    /// An 8-bit integer.
    Byte,
    /// A 16-bit integer.
    Short,
    /// A 32-bit integer.
    Integer,
    /// A 64-bit integer.
    Long,
    /// A 32-bit float.
    Float,
    /// A 64-bit float.
    Double,
    /// An exact number.
    Decimal {
        /// The number of digits, from 1 to 38.
        precision: u8,
        /// How many of them follow the decimal point.
        scale: u8,
    },
    /// UTF-8 text.
    String,
    /// Bytes.
    Binary,
    /// A day in the proleptic Gregorian calendar.
    Date,
    /// An instant, in microseconds.
    Timestamp,
    /// A date and a time of day without a zone, in microseconds.
    TimestampNtz,
    /// Always null.
    Void,
    /// A semi-structured value.
    Variant,
    /// A number of months. Only other engines create such columns.
    YearMonthInterval,
    /// A length of time, in microseconds. Only other engines create such columns.
    DayTimeInterval,
    /// A shape in the plane, as well-known binary (WKB).
    Geometry {
        /// Its coordinate reference system, such as `OGC:CRS84`.
        crs: String,
    },
    /// A shape on the globe, as well-known binary (WKB).
    Geography {
        /// Its coordinate reference system, such as `OGC:CRS84`.
        crs: String,
        /// How an edge runs between its ends, such as `SPHERICAL`.
        algorithm: String,
    },
    /// A type of a later protocol, as the log spells it. Its values cannot be read or written.
    Unknown(Box<Value>),
    /// Named fields.
    Struct(Schema),
    /// A list.
    Array {
        /// The type of the elements.
        element: Box<DataType>,
        /// Whether an element may be null.
        contains_null: bool,
    },
    /// Keys with values.
    Map {
        /// The type of the keys, which are never null.
        key: Box<DataType>,
        /// The type of the values.
        value: Box<DataType>,
        /// Whether a value may be null.
        value_contains_null: bool,
    },
}

/// A column, or a field of a struct.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Field {
    /// The name that users see.
    pub name: String,
    /// The type of its values.
    pub data_type: DataType,
    /// Whether a value may be null.
    pub nullable: bool,
    /// The comment, column mapping, generation expression and the like.
    pub metadata: Map<String, Value>,
    logged: LoggedForm,
}

/// The columns of a table, or the fields of a struct.
#[derive(Debug, Clone, PartialEq, Default)]
#[non_exhaustive]
pub struct Schema {
    /// The fields, in order.
    pub fields: Vec<Field>,
    /// Whether this is how a user-defined type is stored. Its class then fixes the fields, which
    /// get no column mapping.
    is_user_defined: bool,
    /// The keys of its JSON that we do not know, to be written back.
    unknown: Vec<(String, Value)>,
}

/// How the columns of the schema are found in data files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnMapping {
    /// By the name that users see.
    None,
    /// By physical name.
    Name,
    /// By Parquet field ID.
    Id,
}

impl DataType {
    /// A decimal type, if the protocol allows its precision and scale.
    pub fn decimal(precision: i64, scale: i64) -> Result<Self> {
        match (u8::try_from(precision), u8::try_from(scale)) {
            (Ok(precision @ 1..=38), Ok(scale)) if scale <= precision => {
                Ok(Self::Decimal { precision, scale })
            }
            _ => Err(Error::invalid(format!("decimal({precision},{scale}) is not a valid type"))
                .with_hint("The precision goes from 1 to 38, and the scale from 0 to it.")),
        }
    }

    /// The types directly within this one: a struct's fields, an array's element, or a map's key
    /// and value.
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Struct(inner) => inner.fields.iter().map(|field| &field.data_type).collect(),
            Self::Array { element, .. } => vec![element],
            Self::Map { key, value, .. } => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// The types at any depth that have no [parts](Self::parts), in the order of the schema.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::Struct(_) | Self::Array { .. } | Self::Map { .. } => {
                self.parts().into_iter().flat_map(Self::leaves).collect()
            }
            leaf => vec![leaf],
        }
    }

    /// Whether it is a geometry or a geography.
    pub fn is_spatial(&self) -> bool {
        matches!(self, Self::Geometry { .. } | Self::Geography { .. })
    }

    /// Whether it is an interval of either kind.
    pub fn is_interval(&self) -> bool {
        matches!(self, Self::YearMonthInterval | Self::DayTimeInterval)
    }

    /// Whether `test` holds for this type or one nested in it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts().into_iter().any(|part| part.contains(test))
    }

    /// The structs directly below this type, looking through arrays and maps, but not into a
    /// user-defined type.
    pub fn structs(&self) -> Vec<&Schema> {
        match self {
            Self::Struct(inner) if !inner.is_user_defined => vec![inner],
            Self::Array { element, .. } => element.structs(),
            Self::Map { key, value, .. } => [key.structs(), value.structs()].concat(),
            _ => Vec::new(),
        }
    }

    /// Like [`Self::structs`], for changing them.
    pub fn structs_mut(&mut self) -> Vec<&mut Schema> {
        match self {
            Self::Struct(inner) if !inner.is_user_defined => vec![inner],
            Self::Array { element, .. } => element.structs_mut(),
            Self::Map { key, value, .. } => {
                key.structs_mut().into_iter().chain(value.structs_mut()).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte => f.write_str("tinyint"),
            Self::Short => f.write_str("smallint"),
            Self::Integer => f.write_str("int"),
            Self::Long => f.write_str("bigint"),
            Self::Array { element, .. } => write!(f, "array<{element}>"),
            Self::Map { key, value, .. } => write!(f, "map<{key},{value}>"),
            Self::Struct(inner) => {
                let fields = inner.fields.iter().map(|f| format!("{}:{}", f.name, f.data_type));
                write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(","))
            }
            other => match other.to_json() {
                Value::String(name) => f.write_str(&name),
                json => json.fmt(f),
            },
        }
    }
}

impl Schema {
    /// A schema of `fields`.
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Self {
        Self { fields: fields.into_iter().collect(), ..Self::default() }
    }

    /// The field called `name`. As in Spark, case does not matter.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.index_of(name).map(|index| &self.fields[index])
    }

    /// The position of the field called `name`. Case does not matter.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        find_name(self.fields.iter().map(|field| field.name.as_str()), name)
    }

    /// The names of the fields, for looking up many.
    pub fn name_index(&self) -> NameIndex {
        NameIndex::new(self.fields.iter().map(|field| &field.name))
    }

    /// Like [`Self::index_of`], with an error that lists the columns.
    pub fn require(&self, name: &str) -> Result<usize> {
        let names = self.fields.iter().map(|field| field.name.as_str());
        self.index_of(name).ok_or_else(|| unknown_column(name, names))
    }

    /// The fields along `path`: a column, then fields of structs.
    pub fn resolve(&self, path: &[String]) -> Result<Vec<&Field>> {
        let mut fields: Vec<&Field> = Vec::new();
        for name in path {
            let parent = match fields.last() {
                None => self,
                Some(Field { data_type: DataType::Struct(inner), .. }) => inner,
                Some(other) => {
                    let message = format!("`{}` is no struct, so it has no `{name}`", other.name);
                    return Err(Error::invalid(message).with_column(path.join(".")));
                }
            };
            fields.push(&parent.fields[parent.require(name)?]);
        }
        Ok(fields)
    }

    /// The name of the column at position `column`, then those of the struct `fields` below it.
    pub fn names_at(&self, column: usize, fields: &[usize]) -> Vec<String> {
        let (mut names, mut parent) = (Vec::new(), self);
        for &index in [column].iter().chain(fields) {
            let field = &parent.fields[index];
            names.push(field.name.clone());
            let DataType::Struct(inner) = &field.data_type else { break };
            parent = inner;
        }
        names
    }

    /// Every field at any depth, parents before their children.
    pub fn all_fields(&self) -> Vec<&Field> {
        let mut all = Vec::new();
        for field in &self.fields {
            all.push(field);
            all.extend(field.data_type.structs().into_iter().flat_map(Self::all_fields));
        }
        all
    }

    /// Calls `edit` on every field at any depth, parents before their children.
    pub fn edit_fields(&mut self, edit: &mut impl FnMut(&mut Field)) {
        for field in &mut self.fields {
            edit(field);
            field.data_type.structs_mut().into_iter().for_each(|inner| inner.edit_fields(edit));
        }
    }

    /// Whether `test` holds for the type of any field, at any depth.
    pub fn contains_type(&self, test: impl Fn(&DataType) -> bool) -> bool {
        self.fields.iter().any(|field| field.data_type.contains(&test))
    }

    /// Refuses two sibling fields whose names differ at most in case.
    pub fn check_unique_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for field in &self.fields {
            if !seen.insert(field.name.to_lowercase()) {
                let message = format!("column `{}` is there twice, ignoring case", field.name);
                return Err(Error::invalid(message).with_column(&field.name));
            }
            field.data_type.structs().into_iter().try_for_each(Self::check_unique_names)?;
        }
        Ok(())
    }

    /// Fails if two fields of one struct would be read from the same column of a file.
    pub fn check_stored_apart(&self, mapping: ColumnMapping) -> Result<()> {
        let (mut names, mut ids) = (HashSet::new(), HashSet::new());
        for field in &self.fields {
            let id = field.column_id().filter(|_| mapping == ColumnMapping::Id);
            if !names.insert(field.physical_name(mapping)) || id.is_some_and(|id| !ids.insert(id)) {
                let message =
                    format!("column `{}` has the physical name or the ID of another", field.name);
                return Err(Error::corrupt(message).with_column(&field.name));
            }
            field.data_type.structs().iter().try_for_each(|s| s.check_stored_apart(mapping))?;
        }
        Ok(())
    }
}

/// The error for a column that is not among `known`.
pub fn unknown_column<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    const MAX_LISTED: usize = 50;
    let mut known = known.into_iter().map(|name| format!("`{name}`"));
    let listed = known.by_ref().take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    let hint = match known.count() {
        0 if listed.is_empty() => "No column can be used here.".to_owned(),
        0 => format!("The columns are {listed}."),
        more => format!("The columns are {listed} and {more} more."),
    };
    Error::invalid(format!("there is no column `{name}`")).with_column(name).with_hint(hint)
}
