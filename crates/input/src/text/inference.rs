//! Inferring from text which columns there are, and what they hold.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::TryStreamExt;
use prodelta::connector::{NameIndex, compute};
use prodelta::{DataType, Field, Result, Schema};

use super::arrays::Columns;
use super::cell::{Cell, Path};
use super::chunk::Chunk;
use super::evidence::{CellContext, Evidence};
use super::records::TextFile;
use super::screen::Screen;
use super::search::is_same;
use super::spelling::Spelling;
use super::tape::Tape;
use super::time::DateOrder;
use super::{Remark, TextOptions};
use crate::words::count;
use crate::{Target, all_rejected, empty_replacement};

/// How deep JSON may nest. Each level is a recursive call, here and in every reader of the table.
pub(super) const MAX_LEVELS: usize = 64;
/// The most fields that a struct may have. With more, the keys are probably data, and a column for
/// each would exhaust memory.
const MAX_FIELDS: usize = 10_000;

pub(super) struct SchemaInference {
    columns: Fields,
    order: Option<DateOrder>,
    replaces_rows: bool,
    /// Takes out the rows that will be rejected.
    pub(super) screen: Option<Screen>,
}

/// What is known of the file that is being read.
pub(super) struct FilePass {
    name: Arc<str>,
    /// For each field of a CSV, the position of its column.
    header: Option<Vec<usize>>,
    screened: Option<Columns>,
    names_a_column: bool,
    has_bad_rows: bool,
}

/// The fields of a row or a struct that the input has, in the order in which they appear.
#[derive(Default)]
struct Fields {
    known: Schema,
    known_names: NameIndex,
    seen: Vec<(String, InferredColumn)>,
    /// For each spelling of a name, its position in `seen`.
    positions: HashMap<String, usize>,
}

struct InferredColumn {
    shape: Shape,
    is_known: bool,
}

enum Shape {
    /// Only nulls so far.
    Unseen,
    Scalar(Box<Evidence>),
    Struct(Box<Fields>),
    List(Box<InferredColumn>),
    Map {
        key: Box<InferredColumn>,
        value: Box<InferredColumn>,
    },
}

impl SchemaInference {
    pub(super) fn new(target: &Target, options: &TextOptions, screen: Option<Screen>) -> Self {
        let columns = Fields::of_known(&target.columns);
        Self { columns, order: options.date_order, replaces_rows: target.replaces_rows, screen }
    }

    /// Takes in every value of `file`, while another thread splits its rows.
    pub(super) async fn read(mut self, file: &TextFile, remarks: &mut Vec<Remark>) -> Result<Self> {
        let (mut pass, (mut chunks, empty_rows)) = (self.start(file), file.chunks());
        while let Some(mut chunk) = chunks.try_next().await? {
            let observe = move || self.observe(&mut chunk, &mut pass).map(|()| (self, pass));
            (self, pass) = compute(observe).await?;
        }
        self.end(&pass, empty_rows.load(Relaxed), remarks).map(|()| self)
    }

    pub(super) fn start(&mut self, file: &TextFile) -> FilePass {
        let header = file
            .header()
            .map(|names| names.iter().map(|name| self.columns.position(name)).collect::<Vec<_>>());
        FilePass {
            name: file.name.clone(),
            screened: self.screen.as_ref().map(|screen| screen.columns(file)),
            names_a_column: header.is_some(),
            has_bad_rows: false,
            header,
        }
    }

    /// If rows are to be replaced, the file must have named a column, in a header or as a key.
    pub(super) fn end(
        &self,
        pass: &FilePass,
        empty_rows: u64,
        remarks: &mut Vec<Remark>,
    ) -> Result<()> {
        if empty_rows > 0 {
            remarks.push(Remark::Warning(format!(
                "skipped {} of `{}`. To read them as nulls, give --keep-empty-rows.",
                count(empty_rows, "empty row"),
                pass.name
            )));
        }
        match self.replaces_rows && !pass.names_a_column {
            true if pass.has_bad_rows => Err(all_rejected()),
            true => Err(empty_replacement()),
            false => Ok(()),
        }
    }

    /// Takes in the next chunk of a file, which loses the rows that the screen takes out.
    pub(super) fn observe(&mut self, chunk: &mut Chunk, pass: &mut FilePass) -> Result<()> {
        let (context, root) =
            (CellContext { file: &pass.name, order: self.order }, Path::default());
        if let Some((screen, columns)) = self.screen.as_mut().zip(pass.screened.as_ref()) {
            let num_rows = chunk.len() + chunk.bad_rows.len();
            *chunk = screen.apply(std::mem::take(chunk), columns)?;
            pass.has_bad_rows |= chunk.len() < num_rows;
        }
        let cells = |column| {
            (0..chunk.len()).map({
                let tape = &chunk.tape;
                move |row| tape.cell(column, row)
            })
        };
        let Some(positions) = &pass.header else {
            for row in cells(0) {
                self.columns.observe(row, root, &context)?;
                pass.names_a_column = pass.names_a_column || row.entries(root)?.next().is_some();
            }
            return Ok(());
        };
        for (index, position) in positions.iter().enumerate() {
            let (name, column) = &mut self.columns.seen[*position];
            if column.is_open() {
                cells(index)
                    .try_for_each(|cell| column.observe(cell, root.child(name), &context))?;
            }
        }
        Ok(())
    }

    /// The evidence of every column and nested field.
    pub(super) fn evidence(&self) -> Vec<&Evidence> {
        self.columns.seen.iter().flat_map(|(_, column)| column.evidence()).collect()
    }

    pub(super) fn schema(&self, spelling: Spelling, remarks: &mut Vec<Remark>) -> Schema {
        self.columns.schema(spelling, remarks)
    }
}

impl Fields {
    fn of_known(known: &Schema) -> Self {
        Self { known: known.clone(), known_names: known.name_index(), ..Self::default() }
    }

    /// The position in `seen` of the field `name`, whatever its case. A new field is added.
    fn position(&mut self, name: &str) -> usize {
        if let Some(position) = self.positions.get(name) {
            return *position;
        }
        let position = *self.positions.entry(name.to_lowercase()).or_insert(self.seen.len());
        if position == self.seen.len() {
            self.seen.push(match self.known_names.find(name).map(|at| &self.known.fields[at]) {
                Some(field) => (field.name.clone(), InferredColumn::of_known(&field.data_type)),
                None => (name.to_owned(), InferredColumn::unknown()),
            });
        }
        self.positions.insert(name.to_owned(), position);
        position
    }

    fn observe(
        &mut self,
        object: Cell<'_>,
        path: Path<'_>,
        context: &CellContext<'_>,
    ) -> Result<()> {
        let mut next = 0;
        for (key, value) in object.entries(path)? {
            let key = key.text(path)?;
            // Keys mostly come in the same order in every row.
            let is_next = self.seen.get(next).is_some_and(|(name, _)| is_same(name, &key));
            let position = if is_next { next } else { self.position(&key) };
            next = position + 1;
            if position >= MAX_FIELDS {
                let problem = format!("the objects have more than {MAX_FIELDS} different keys");
                return Err(object.error(path, problem).with_hint(AS_ONE_VALUE));
            }
            self.seen[position].1.observe(value, path.child(&key), context)?;
        }
        Ok(())
    }

    fn schema(&self, spelling: Spelling, remarks: &mut Vec<Remark>) -> Schema {
        let field = |(name, column): &(String, InferredColumn)| {
            Field::new(name, column.data_type(spelling, remarks))
        };
        Schema::new(self.seen.iter().map(field))
    }
}

const AS_ONE_VALUE: &str = "With --type, make the column a string, a map or a variant.";

impl InferredColumn {
    fn unknown() -> Self {
        Self { shape: Shape::Unseen, is_known: false }
    }

    fn of_known(data_type: &DataType) -> Self {
        let shape = match data_type {
            DataType::Struct(known) => {
                // A struct has all its fields, even if the input never names one.
                let mut fields = Fields::of_known(known);
                known.fields.iter().for_each(|field| _ = fields.position(&field.name));
                Shape::Struct(Box::new(fields))
            }
            DataType::Array { element, .. } => Shape::List(Box::new(Self::of_known(element))),
            DataType::Map { key, value, .. } => Shape::Map {
                key: Box::new(Self::of_known(key)),
                value: Box::new(Self::of_known(value)),
            },
            scalar => Shape::Scalar(Box::new(Evidence::of_known(scalar.clone()))),
        };
        Self { shape, is_known: true }
    }

    fn is_open(&self) -> bool {
        !matches!(&self.shape, Shape::Scalar(evidence) if !evidence.is_open())
    }

    #[inline(always)]
    fn observe(&mut self, cell: Cell<'_>, path: Path<'_>, context: &CellContext<'_>) -> Result<()> {
        let is_settled = match &mut self.shape {
            _ if cell.is_null() => true,
            Shape::Scalar(evidence) => !evidence.is_open() || evidence.count_if_usual(cell),
            _ => false,
        };
        if is_settled { Ok(()) } else { self.examine(cell, path, context) }
    }

    fn examine(&mut self, cell: Cell<'_>, path: Path<'_>, context: &CellContext<'_>) -> Result<()> {
        if !self.is_known {
            self.take_shape_of(cell, path)?;
        }
        match &mut self.shape {
            Shape::Unseen => Ok(()),
            Shape::Scalar(evidence) => evidence.observe(cell, path, context),
            _ if cell.is_field() => {
                self.observe(Tape::of_json_in(&[cell], path)?.cell(0, 0), path, context)
            }
            Shape::Struct(fields) => fields.observe(cell, path, context),
            Shape::List(element) => (cell.items(path)?)
                .try_for_each(|item| element.observe(item, path.child("element"), context)),
            Shape::Map { key: keys, value: values } => {
                cell.entries(path)?.try_for_each(|(key, value)| {
                    keys.observe(key, path.child("key"), context)?;
                    values.observe(value, path.child("value"), context)
                })
            }
        }
    }

    fn take_shape_of(&mut self, cell: Cell<'_>, path: Path<'_>) -> Result<()> {
        match (&self.shape, cell.json_start()) {
            (Shape::Unseen, Some(b'{' | b'[')) if path.depth() > MAX_LEVELS => {
                let problem = format!("the value nests more than {MAX_LEVELS} levels deep");
                return Err(cell.error(Path::default(), problem));
            }
            (Shape::Unseen, Some(b'{')) => self.shape = Shape::Struct(Box::default()),
            (Shape::Unseen, Some(b'[')) => self.shape = Shape::List(Box::new(Self::unknown())),
            (Shape::Unseen, _) => self.shape = Shape::Scalar(Box::default()),
            (Shape::Struct(_), Some(b'{')) | (Shape::List(_), Some(b'[')) => {}
            (Shape::Struct(_) | Shape::List(_), _) | (_, Some(b'{' | b'[')) => {
                return Err(cell
                    .is_not(path, "of the same kind as the values before it")
                    .with_hint(AS_ONE_VALUE));
            }
            _ => {}
        }
        Ok(())
    }

    fn evidence(&self) -> Vec<&Evidence> {
        match &self.shape {
            Shape::Unseen => Vec::new(),
            Shape::Scalar(evidence) => vec![evidence],
            Shape::Struct(fields) => {
                fields.seen.iter().flat_map(|(_, field)| field.evidence()).collect()
            }
            Shape::List(element) => element.evidence(),
            Shape::Map { key, value } => [key.evidence(), value.evidence()].concat(),
        }
    }

    fn data_type(&self, spelling: Spelling, remarks: &mut Vec<Remark>) -> DataType {
        let mut type_of = |column: &Self| Box::new(column.data_type(spelling, remarks));
        let map = |key, value| DataType::Map { key, value, value_contains_null: true };
        match &self.shape {
            Shape::Unseen => DataType::String,
            Shape::Scalar(evidence) => evidence.data_type(spelling, remarks),
            // Parquet has no struct without fields.
            Shape::Struct(fields) if fields.seen.is_empty() => {
                map(DataType::String.into(), DataType::String.into())
            }
            Shape::Struct(fields) => DataType::Struct(fields.schema(spelling, remarks)),
            Shape::List(element) => {
                DataType::Array { element: type_of(element), contains_null: true }
            }
            Shape::Map { key, value } => map(type_of(key), type_of(value)),
        }
    }
}
