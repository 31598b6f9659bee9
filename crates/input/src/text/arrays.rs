//! Cells become Arrow arrays, one column at a time.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType as ArrowType, Schema as ArrowSchema};
use prodelta::{DataType, Error, Field, Result, Schema};

use super::cell::{Cell, CellKind, Entry, Path, is_null_word};
use super::chunk::Chunk;
use super::inference::MAX_LEVELS;
use super::spelling::Spelling;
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
        let fields = names.iter().enumerate();
        let fields =
            fields.map(|(index, name)| Ok((index, schema.fields[schema.require(name)?].clone())));
        fields.collect::<Result<_>>().map(Self::Csv)
    }

    /// Only those that `known` has.
    pub(super) fn known(header: Option<&[String]>, known: &Schema) -> Self {
        let Some(names) = header else { return Self::Json(known.clone()) };
        let fields = names.iter().enumerate();
        Self::Csv(fields.filter_map(|(at, name)| Some((at, known.field(name)?.clone()))).collect())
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
            Columns::Json(schema) => self.fields(&chunk.cells(0, rows), schema),
            Columns::Csv(fields) => (fields.iter())
                .map(|(index, field)| self.field(&chunk.cells(*index, rows.clone()), field))
                .collect(),
        }
    }

    fn field(&self, cells: &[Cell<'_>], field: &Field) -> Result<ArrayRef> {
        self.child(&field.name).array(cells, &field.data_type)
    }

    /// One array for each field of the `objects`.
    fn fields(&self, objects: &[Cell<'_>], schema: &Schema) -> Result<Vec<ArrayRef>> {
        let mut columns = vec![Vec::with_capacity(objects.len()); schema.fields.len()];
        for (row, object) in objects.iter().enumerate() {
            let (mut next, mut new_entries) = (0, Vec::new());
            for (key, value) in object.entries(self.path)?.into_iter().flatten() {
                // Keys mostly come in the same order in every row.
                let is_next = schema.fields.get(next).is_some_and(|field| field.name == key);
                if self.allows_new_keys && !is_next && schema.field(&key).is_none() {
                    new_entries.push((key, value));
                    continue;
                }
                let index = if is_next { next } else { schema.require(&key)? };
                if columns[index].len() > row {
                    return Err(self.repeated(*object, &key));
                }
                columns[index].push(value);
                next = index + 1;
            }
            if !new_entries.is_empty() {
                self.check_untyped(*object, &new_entries)?;
            }
            columns.iter_mut().for_each(|column| column.resize(row + 1, object.null()));
        }
        columns.iter().zip(&schema.fields).map(|(cells, field)| self.field(cells, field)).collect()
    }

    /// Fails for `entries` of `object` that no inferred type could hold.
    fn check_untyped(&self, object: Cell<'_>, entries: &[Entry<'_>]) -> Result<()> {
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
            Some(b'{') => self.check_untyped(value, &value.entries(self.path)?.unwrap_or_default()),
            Some(b'[') => (value.items(self.path)?.into_iter().flatten())
                .try_for_each(|item| self.child("element").check_untyped_value(item)),
            _ => value.text(self.path).map(drop),
        }
    }

    fn child<'a>(&'a self, name: &'a str) -> Parser<'a> {
        let Self { spelling, allows_new_keys, .. } = *self;
        Parser { spelling, path: self.path.child(name), allows_new_keys }
    }

    fn array(&self, cells: &[Cell<'_>], data_type: &DataType) -> Result<ArrayRef> {
        Ok(match (data_type, data_type.to_arrow()) {
            (DataType::Struct(schema), ArrowType::Struct(fields)) => {
                let objects =
                    cells.iter().map(|cell| cell.to_json(self.path)).collect::<Result<Vec<_>>>()?;
                let nulls = objects.iter().map(|object| !object.is_null()).collect();
                Arc::new(StructArray::try_new(fields, self.fields(&objects, schema)?, Some(nulls))?)
            }
            (DataType::Array { element, .. }, ArrowType::List(field)) => {
                let (items, offsets, nulls) = flatten(cells, |cell| cell.items(self.path))?;
                let values = self.child("element").array(&items, element)?;
                Arc::new(ListArray::try_new(field, offsets, values, Some(nulls))?)
            }
            (DataType::Map { key, value, .. }, ArrowType::Map(field, _)) => {
                let (entries, offsets, nulls) = flatten(cells, |cell| self.entries(cell, key))?;
                let keys = entries.iter().map(|(key, value)| Cell {
                    kind: CellKind::Field,
                    raw: key,
                    ..*value
                });
                let keys = self.child("key").array(&keys.collect::<Vec<_>>(), key)?;
                let values: Vec<_> = entries.iter().map(|(_, value)| *value).collect();
                let values = self.child("value").array(&values, value)?;
                let ArrowType::Struct(pair) = field.data_type().clone() else {
                    return Err(Error::internal("a map's entries are not pairs"));
                };
                let pairs = StructArray::try_new(pair, vec![keys, values], None)?;
                Arc::new(MapArray::try_new(field, offsets, pairs, Some(nulls), false)?)
            }
            (DataType::Variant, ArrowType::Struct(fields)) => {
                variant::parse(cells, fields, self.path)?
            }
            _ => scalars::parse(cells, data_type, self.spelling, self.path)?,
        })
    }

    /// The entries of a map, whose keys are neither repeated nor null.
    fn entries<'c>(&self, map: Cell<'c>, key_type: &DataType) -> Result<Option<Vec<Entry<'c>>>> {
        let entries = map.entries(self.path)?;
        let mut keys = HashSet::new();
        for (key, _) in entries.iter().flatten() {
            if !keys.insert(key) {
                return Err(self.repeated(map, key));
            }
            if !matches!(key_type, DataType::String | DataType::Binary) && is_null_word(key.trim())
            {
                return Err(map.error(self.path, "the key of a map cannot be null"));
            }
        }
        drop(keys);
        Ok(entries)
    }

    fn repeated(&self, object: Cell<'_>, key: &str) -> Error {
        object.error(self.path, format_args!("the key {} appears twice", quote(key)))
    }
}

/// The parts of all `cells` end to end, where each cell's start, and which cells are null.
fn flatten<'a, T>(
    cells: &[Cell<'a>],
    parts_of: impl Fn(Cell<'a>) -> Result<Option<Vec<T>>>,
) -> Result<(Vec<T>, OffsetBuffer<i32>, NullBuffer)> {
    let rows = cells.iter().map(|cell| parts_of(*cell)).collect::<Result<Vec<_>>>()?;
    let offsets =
        OffsetBuffer::from_lengths(rows.iter().map(|row| row.as_ref().map_or(0, Vec::len)));
    let nulls = rows.iter().map(Option::is_some).collect();
    Ok((rows.into_iter().flatten().flatten().collect(), offsets, nulls))
}
