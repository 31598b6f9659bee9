//! The grammar of types.

use prodelta_core::schema::{DataType, Field, Schema};
use prodelta_core::{Error, Result};

use super::tokens::{Parser, Token};
use crate::Padding;

impl Parser {
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        if !matches!(self.peek(0), Token::Word(_)) {
            return Err(self.expected("a type"));
        }
        let name = self.name()?.to_ascii_lowercase();
        match name.as_str() {
            "array" | "map" | "struct" => self.nested(|parser| parser.container_type(&name)),
            _ => self.simple_type(&name),
        }
    }

    fn simple_type(&mut self, name: &str) -> Result<DataType> {
        Ok(match name {
            "boolean" => DataType::Boolean,
            "tinyint" | "byte" => DataType::Byte,
            "smallint" | "short" => DataType::Short,
            "int" | "integer" => DataType::Integer,
            "bigint" | "long" => DataType::Long,
            "float" | "real" => DataType::Float,
            "double" => DataType::Double,
            "decimal" | "dec" | "numeric" => self.decimal_type()?,
            "string" => DataType::String,
            "binary" => DataType::Binary,
            "date" => DataType::Date,
            "timestamp" | "timestamp_ltz" => DataType::Timestamp,
            "timestamp_ntz" => DataType::TimestampNtz,
            "void" => DataType::Void,
            "variant" => DataType::Variant,
            "geometry" | "geography" => self.spatial_type(name)?,
            "char" | "character" | "varchar" | "interval" => {
                let hint = if name == "interval" { "Use a number." } else { "Use `string`." };
                return Err(Error::unsupported(format!("the type `{name}` is not supported"))
                    .with_hint(hint));
            }
            _ => {
                return Err(Error::invalid(format!("there is no type `{name}`")).with_hint(
                    "The types are boolean, tinyint, smallint, int, bigint, float, double, \
                     decimal(p,s), string, binary, date, timestamp, timestamp_ntz, variant, \
                     geometry(srid), geography(srid), array<t>, map<k,v> and struct<name:t>.",
                ));
            }
        })
    }

    fn spatial_type(&mut self, name: &str) -> Result<DataType> {
        self.require("(")?;
        let crs = match (name, self.whole_number()?) {
            (_, 4326) => "OGC:CRS84",
            ("geometry", 0) => "SRID:0",
            ("geometry", 3857) => "EPSG:3857",
            (_, other) => {
                return Err(Error::unsupported(format!("a {name} cannot have the SRID {other}"))
                    .with_hint("Use 4326, or for a geometry 0 or 3857."));
            }
        };
        self.require(")")?;
        DataType::from_json(&format!("{name}({crs})").into())
    }

    fn decimal_type(&mut self) -> Result<DataType> {
        if !self.eat("(") {
            return DataType::decimal(10, 0);
        }
        let precision = self.whole_number()?;
        let scale = if self.eat(",") { self.whole_number()? } else { 0 };
        self.require(")")?;
        DataType::decimal(precision, scale)
    }

    pub(super) fn whole_number(&mut self) -> Result<i64> {
        let number = match self.peek(0) {
            Token::Number(digits) => digits.parse().ok(),
            _ => None,
        };
        let number = number.ok_or_else(|| self.expected("a whole number"))?;
        self.advance();
        Ok(number)
    }

    fn container_type(&mut self, name: &str) -> Result<DataType> {
        if name == "struct" && self.eat("<>") {
            return Ok(DataType::Struct(Schema::default()));
        }
        self.require("<")?;
        let data_type = match name {
            "struct" => DataType::Struct(self.fields()?),
            "array" => {
                DataType::Array { element: Box::new(self.data_type()?), contains_null: true }
            }
            _ => {
                let key = Box::new(self.data_type()?);
                self.require(",")?;
                DataType::Map { key, value: Box::new(self.data_type()?), value_contains_null: true }
            }
        };
        self.close_angle()?;
        Ok(data_type)
    }

    /// Reads any type, and keeps only where it has `char(n)`.
    pub(super) fn padding(&mut self) -> Result<Option<Padding>> {
        let name = self.name()?.to_ascii_lowercase();
        if self.eat("(") {
            let sizes = self.separated(",", Self::whole_number)?;
            let width = usize::try_from(sizes[0]).ok().filter(|_| name == "char");
            return self.require(")").map(|()| width.map(Padding::Char));
        }
        if self.eat("<>") || !self.eat("<") {
            return Ok(None);
        }
        let mut parts = self.separated(",", |parser| {
            let field = if name == "struct" { parser.name()? } else { String::new() };
            parser.eat(":");
            Ok(parser.nested(Self::padding)?.map(|padding| (field, padding)))
        })?;
        self.close_angle()?;
        Ok(match name.as_str() {
            "struct" => Padding::of_fields(parts.into_iter().flatten().collect()),
            _ => parts.pop().flatten().map(|(_, item)| Padding::Items(item.into())),
        })
    }

    pub(super) fn fields(&mut self) -> Result<Schema> {
        self.separated(",", Self::struct_field).map(Schema::new)
    }

    fn struct_field(&mut self) -> Result<Field> {
        let name = self.name()?;
        self.eat(":");
        let mut field = Field::new(name, self.data_type()?);
        if self.eat("not") {
            self.require("null")?;
            field = field.not_null();
        }
        if self.eat("comment") {
            field = field.with_comment(self.text()?);
        }
        Ok(field)
    }
}
