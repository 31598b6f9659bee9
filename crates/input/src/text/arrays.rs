//! Cells become Arrow arrays, one column at a time.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType as ArrowType, Schema as ArrowSchema};
use prodelta::{DataType, Error, Field, Result, Schema};

use super::cell::{Cell, Path, is_null_word};
use super::chunk::Chunk;
use super::inference::MAX_LEVELS;
use super::search::is_same;
use super::spelling::Spelling;
use super::tape::Tape;
use super::{quote, scalars, variant};

/// The columns to take from the rows of a file.
pub(super) enum Columns {
    /// Each with the index of its CSV field.
    Csv(Vec<(usize, Field)>),
    Json(Schema),
}

impl Columns {
    /// All columns of a file with this `header`, with their types in `schema`.
    pub(super) fn all(header: Option<&[String]>, schema: &Schema) -> Result<Self> {
        let Some(names) = header else { return Ok(Self::Json(schema.clone())) };
        let known = schema.name_index();
        let fields = names.iter().enumerate().map(|(index, name)| {
            let at = known.find(name).map_or_else(|| schema.require(name), Ok)?;
            Ok((index, schema.fields[at].clone()))
        });
        fields.collect::<Result<_>>().map(Self::Csv)
    }

    /// Only those that `known` has.
    pub(super) fn known(header: Option<&[String]>, known: &Schema) -> Self {
        let Some(names) = header else { return Self::Json(known.clone()) };
        let (fields, index) = (names.iter().enumerate(), known.name_index());
        Self::Csv(
            fields
                .filter_map(|(at, name)| Some((at, known.fields[index.find(name)?].clone())))
                .collect(),
        )
    }

    pub(super) fn to_arrow(&self) -> ArrowSchema {
        match self {
            Self::Csv(fields) => Schema::new(fields.iter().map(|(_, it)| it.clone())).to_arrow(),
            Self::Json(schema) => schema.to_arrow(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    spelling: Spelling,
    path: Path<'a>,
    allows_new_keys: bool,
}

impl Parser<'_> {
    pub(super) fn new(spelling: Spelling) -> Self {
        Self { spelling, path: Path::default(), allows_new_keys: false }
    }

    /// A parser for the time before new columns have a type. It checks their JSON, and drops them.
    pub(super) fn for_screening(spelling: Spelling) -> Self {
        Self { allows_new_keys: true, ..Self::new(spelling) }
    }

    /// One array for each of the `columns`.
    pub(super) fn rows(
        &self,
        chunk: &Chunk,
        rows: Range<usize>,
        columns: &Columns,
    ) -> Result<Vec<ArrayRef>> {
        match columns {
            Columns::Json(schema) => self.fields(&chunk.tape.cells(0, rows), schema),
            Columns::Csv(fields) => (fields.iter())
                .map(|(index, field)| self.field(&chunk.tape.cells(*index, rows.clone()), field))
                .collect(),
        }
    }

    fn field(&self, cells: &[Cell<'_>], field: &Field) -> Result<ArrayRef> {
        self.child(&field.name).array(cells, &field.data_type)
    }

    /// One array for each field of the `objects`.
    fn fields(&self, objects: &[Cell<'_>], schema: &Schema) -> Result<Vec<ArrayRef>> {
        let Some(null) = objects.first().map(|object| object.null()) else {
            return schema.fields.iter().map(|field| self.field(&[], field)).collect();
        };
        let mut columns = vec![vec![null; objects.len()]; schema.fields.len()];
        // For each field, how many rows there were up to the last that had it.
        let (mut filled, names) =
            (vec![0; schema.fields.len()], LazyCell::new(|| schema.name_index()));
        for (row, object) in objects.iter().enumerate() {
            let (mut next, mut new_entries) = (0, Vec::new());
            for (key, value) in object.entries(self.path)? {
                let key = key.text(self.path)?;
                // Keys mostly come in the same order in every row.
                let is_next =
                    schema.fields.get(next).is_some_and(|field| is_same(&field.name, &key));
                let index = match if is_next { Some(next) } else { names.find(&key) } {
                    Some(index) => index,
                    None if self.allows_new_keys => {
                        new_entries.push((key, value));
                        continue;
                    }
                    None => schema.require(&key)?,
                };
                if filled[index] > row {
                    return Err(self.repeated(*object, &key));
                }
                (columns[index][row], filled[index], next) = (value, row + 1, index + 1);
            }
            if !new_entries.is_empty() {
                self.check_untyped(*object, &new_entries)?;
            }
        }
        columns.iter().zip(&schema.fields).map(|(cells, field)| self.field(cells, field)).collect()
    }

    /// Fails for `entries` of `object` that no inferred type could hold.
    fn check_untyped(&self, object: Cell<'_>, entries: &[(Cow<'_, str>, Cell<'_>)]) -> Result<()> {
        let mut keys = HashSet::new();
        entries.iter().try_for_each(|(key, value)| match keys.insert(key.to_lowercase()) {
            true => self.child(key).check_untyped_value(*value),
            false => Err(self.repeated(object, key)),
        })
    }

    fn check_untyped_value(&self, value: Cell<'_>) -> Result<()> {
        match value.json_start() {
            Some(b'{' | b'[') if self.path.depth() > MAX_LEVELS => {
                let problem = format!("the value nests more than {MAX_LEVELS} levels deep");
                Err(value.error(Path::default(), problem))
            }
            Some(b'{') => {
                let named =
                    value.entries(self.path)?.map(|(key, value)| Ok((key.text(self.path)?, value)));
                self.check_untyped(value, &named.collect::<Result<Vec<_>>>()?)
            }
            Some(b'[') => (value.items(self.path)?)
                .try_for_each(|item| self.child("element").check_untyped_value(item)),
            _ => value.text(self.path).map(drop),
        }
    }

    fn child<'a>(&'a self, name: &'a str) -> Parser<'a> {
        let Self { spelling, allows_new_keys, .. } = *self;
        Parser { spelling, path: self.path.child(name), allows_new_keys }
    }

    fn array(&self, cells: &[Cell<'_>], data_type: &DataType) -> Result<ArrayRef> {
        let arrow_type = data_type.to_arrow();
        if arrow_type.is_nested() && cells.iter().any(|cell| cell.is_field()) {
            let json = Tape::of_json_in(cells, self.path)?;
            return self.array(&json.cells(0, 0..json.len()), data_type);
        }
        Ok(match (data_type, arrow_type) {
            (DataType::Struct(schema), ArrowType::Struct(fields)) => Arc::new(
                StructArray::try_new(fields, self.fields(cells, schema)?, nulls_of(cells))?,
            ),
            (DataType::Array { element, .. }, ArrowType::List(field)) => {
                let (items, offsets) = flatten(cells, |cell| cell.items(self.path))?;
                let values = self.child("element").array(&items, element)?;
                Arc::new(ListArray::try_new(field, offsets, values, nulls_of(cells))?)
            }
            (DataType::Map { key, value, .. }, ArrowType::Map(field, _)) => {
                let (entries, offsets) = flatten(cells, |cell| {
                    self.check_keys(cell, key).and_then(|()| cell.entries(self.path))
                })?;
                let (keys, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
                let keys = self.child("key").array(&keys, key)?;
                let values = self.child("value").array(&values, value)?;
                let ArrowType::Struct(pair) = field.data_type().clone() else {
                    return Err(Error::internal("a map's entries are not pairs"));
                };
                let pairs = StructArray::try_new(pair, vec![keys, values], None)?;
                Arc::new(MapArray::try_new(field, offsets, pairs, nulls_of(cells), false)?)
            }
            (DataType::Variant, ArrowType::Struct(fields)) => {
                variant::parse(cells, fields, self.path)?
            }
            _ => scalars::parse(cells, data_type, self.spelling, self.path)?,
        })
    }

    /// Fails if a key of `map` is repeated or null.
    fn check_keys(&self, map: Cell<'_>, key_type: &DataType) -> Result<()> {
        let mut keys = HashSet::new();
        for (key, _) in map.entries(self.path)? {
            let key = key.text(self.path)?;
            if !matches!(key_type, DataType::String | DataType::Binary) && is_null_word(key.trim())
            {
                return Err(map.error(self.path, "the key of a map cannot be null"));
            }
            if let Some(key) = keys.replace(key) {
                return Err(self.repeated(map, &key));
            }
        }
        Ok(())
    }

    fn repeated(&self, object: Cell<'_>, key: &str) -> Error {
        object.error(self.path, format_args!("the key {} appears twice", quote(key)))
    }
}

pub(super) fn nulls_of(cells: &[Cell<'_>]) -> Option<NullBuffer> {
    let valid = BooleanBuffer::collect_bool(cells.len(), |row| !cells[row].is_null());
    Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
}

/// The parts of all `cells` end to end, and where each cell's start.
fn flatten<'a, P: Iterator>(
    cells: &[Cell<'a>],
    parts_of: impl Fn(Cell<'a>) -> Result<P>,
) -> Result<(Vec<P::Item>, OffsetBuffer<i32>)> {
    let (mut parts, mut offsets) = (Vec::with_capacity(cells.len()), vec![0]);
    for cell in cells {
        parts.extend(parts_of(*cell)?);
        offsets.push(parts.len() as i32);
    }
    Ok((parts, OffsetBuffer::new(offsets.into())))
}
