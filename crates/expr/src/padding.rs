//! Columns of type `char(n)`, whose values are filled up with blanks to `n` characters.
//!
//! A table stores them as strings, and has the declared type in the column's metadata. Its files
//! may hold the values with or without the blanks.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, make_array};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Fields, Schema as ArrowSchema};
use prodelta_core::schema::{DataType, Field, Schema, find_name, keys};
use prodelta_core::{Error, Result};

use crate::BoundExpr;
use crate::bound::Op;
use crate::eval::Args;
use crate::syntax::{parse_padding, quote_name};

/// Where a type has `char(n)`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Padding {
    /// The value itself, with its width in characters.
    Char(usize),
    /// Those fields of a struct that have any.
    Fields(Vec<(String, Padding)>),
    /// The elements of an array, or the values of a map.
    Items(Box<Padding>),
}

/// `schema` in Arrow, with each column [marked](Padding::mark) that has a `char(n)`. One with a
/// collation gets a mark too, which [`check_comparable`](crate::check_comparable) finds.
pub fn schema_with_padding(schema: &Schema) -> ArrowSchema {
    let fields = schema.fields.iter().map(|field| {
        let mut marked = match Padding::of_column(field) {
            Some(padding) => padding.mark(field.to_arrow()),
            None => field.to_arrow(),
        };
        if field.has_collation() {
            marked.metadata_mut().insert(keys::COLLATIONS.to_owned(), String::new());
        }
        marked
    });
    ArrowSchema::new(fields.collect::<Fields>())
}

/// The canonical `values` of `field` with each `char(n)` padded, as Spark reads and writes them.
/// Equal values are then equal bytes, whoever wrote them.
pub fn padded(values: ArrayRef, field: &Field) -> Result<ArrayRef> {
    match Padding::of_column(field) {
        Some(padding) => padding.fill(&values),
        None => Ok(values),
    }
}

impl Padding {
    fn fill(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(match (self, values.data_type()) {
            (Self::Char(width), ArrowType::Utf8View) => {
                let missing = |text: &str| width.saturating_sub(text.chars().count());
                let texts = values.as_string_view();
                if texts.iter().flatten().all(|text| missing(text) == 0) {
                    return Ok(values.clone());
                }
                Args::check_text_size(width.saturating_mul(texts.len()))?;
                let pad = |text: &str| text.to_owned() + &" ".repeat(missing(text));
                Arc::new(StringViewArray::from_iter(texts.iter().map(|text| text.map(pad))))
            }
            (Self::Fields(_), ArrowType::Struct(fields)) => {
                with_children(values, |at, child| match self.part(fields[at].name()) {
                    Some(padding) => padding.fill(&child),
                    None => Ok(child),
                })?
            }
            (Self::Items(item), ArrowType::List(_)) => {
                with_children(values, |_, elements| item.fill(&elements))?
            }
            (Self::Items(item), ArrowType::Map(..)) => with_children(values, |_, entries| {
                with_children(
                    &entries,
                    |at, part| if at == 0 { Ok(part) } else { item.fill(&part) },
                )
            })?,
            _ => values.clone(),
        })
    }

    /// The padding of a table's column, or of a field within one.
    pub fn of_column(field: &Field) -> Option<Self> {
        let declared = field.metadata_text(keys::CHAR_VARCHAR).and_then(parse_padding);
        declared.or_else(|| Self::within(&field.data_type))
    }

    /// The padding of a struct that has the columns of `schema`.
    pub fn of_row(schema: &Schema) -> Option<Self> {
        let padded = |field: &Field| Some((field.name.clone(), Self::of_column(field)?));
        Self::of_fields(schema.fields.iter().filter_map(padded).collect())
    }

    /// The padding that `field` is [marked](Self::mark) with.
    pub fn of_marked(field: &ArrowField) -> Option<Self> {
        parse_padding(field.metadata().get(keys::CHAR_VARCHAR)?)
    }

    pub(crate) fn of_fields(fields: Vec<(String, Self)>) -> Option<Self> {
        (!fields.is_empty()).then_some(Self::Fields(fields))
    }

    fn within(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Struct(inner) => Self::of_row(inner),
            DataType::Array { element: item, .. } | DataType::Map { value: item, .. } => {
                Some(Self::Items(Self::within(item)?.into()))
            }
            _ => None,
        }
    }

    /// `field` with this as its metadata, where a [`Scope`](crate::Scope) finds it.
    pub fn mark(&self, field: ArrowField) -> ArrowField {
        field.with_metadata(HashMap::from([(keys::CHAR_VARCHAR.to_owned(), self.to_string())]))
    }

    /// The padding of the struct field called `name`, or else that of any element or map value.
    pub fn part(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Char(_) => None,
            Self::Fields(fields) => {
                Some(&fields[find_name(fields.iter().map(|(name, _)| name.as_str()), name)?].1)
            }
            Self::Items(item) => Some(item),
        }
    }
}

/// `parent`, with each of its child arrays mapped.
fn with_children(
    parent: &ArrayRef,
    map: impl Fn(usize, ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let data = parent.to_data();
    let children = data.child_data().iter().enumerate();
    let children = children.map(|(at, child)| Ok(map(at, make_array(child.clone()))?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

impl fmt::Display for Padding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Char(width) => write!(f, "char({width})"),
            Self::Fields(fields) => {
                let fields = fields.iter().map(|(name, of)| format!("{}:{of}", quote_name(name)));
                write!(f, "struct<{}>", Vec::from_iter(fields).join(","))
            }
            Self::Items(item) => write!(f, "array<{item}>"),
        }
    }
}

/// Fills text up with blanks to `width` characters.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pad {
    pub(crate) width: usize,
    /// Whether longer text loses the blanks at its end.
    pub(crate) trims: bool,
}

impl Pad {
    pub(crate) fn of(self, text: BoundExpr) -> BoundExpr {
        BoundExpr::new(Op::Pad(self), vec![text], ArrowType::Utf8View)
    }

    pub(crate) fn apply(self, args: &Args) -> Result<ArrayRef> {
        let (given, texts) = (args.value(0)?.array(), args.text(0)?);
        if given.as_string_view().iter().flatten().all(|text| text.chars().count() == self.width) {
            return Ok(given.clone());
        }
        args.map_text(|row, out| {
            Args::check_text_size(self.width)?;
            out.push_str(if self.trims {
                texts.at(row).trim_end_matches(' ')
            } else {
                texts.at(row)
            });
            out.extend(std::iter::repeat_n(' ', self.width.saturating_sub(out.chars().count())));
            Ok(())
        })
    }

    /// Turns lower bounds of unpadded text into lower bounds of the padded text.
    pub(crate) fn lower_bounds(self, minimums: &ArrayRef) -> Result<ArrayRef> {
        map_bounds(minimums, |min| min.chars().take(self.width).collect())
    }

    /// Turns upper bounds of unpadded text into upper bounds of the padded text.
    pub(crate) fn upper_bounds(self, maximums: &ArrayRef) -> Result<ArrayRef> {
        // `a` sorts before `a\t`, but after it once it is padded. So a bound is cut at its first
        // control character and ended with `!`, the character after the blank.
        map_bounds(maximums, |max| match max.split_once(|c| c < ' ') {
            Some((start, _)) => format!("{start}!"),
            None if max.chars().count() >= self.width => max.to_owned(),
            None => format!("{max}!"),
        })
    }
}

fn map_bounds(bounds: &ArrayRef, map: impl Fn(&str) -> String) -> Result<ArrayRef> {
    let bounds =
        bounds.as_string_view_opt().ok_or_else(|| Error::internal("a bound is no text"))?;
    Ok(Arc::new(StringViewArray::from_iter(bounds.iter().map(|bound| bound.map(&map)))))
}

/// Gives the sides of a comparison one width if one is a `char(n)`, so that blanks at their ends
/// do not count.
pub(crate) fn pad_alike(sides: Vec<BoundExpr>) -> Vec<BoundExpr> {
    let width_of = |side: &BoundExpr| match side.op() {
        Op::Pad(pad) => Some(pad.width),
        _ => None,
    };
    let Some(declared) = sides.iter().filter_map(width_of).max() else { return sides };
    let constants = sides.iter().filter_map(BoundExpr::as_text);
    let lengths = constants.map(|text| text.trim_end_matches(' ').chars().count());
    let pad = Pad { width: lengths.fold(declared, usize::max), trims: true };
    let padded = |side| if width_of(&side) == Some(pad.width) { side } else { pad.of(side) };
    sides.into_iter().map(padded).collect()
}
