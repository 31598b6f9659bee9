//! Input columns of Arrow's null type. As `void` columns they would lock DuckDB out of the table.

use prodelta_core::{DataType, Schema};

use super::TransactionState;

impl TransactionState {
    /// `incoming` without the columns and fields that have no type yet, with a warning for each
    /// that is not `known`. They hold only nulls, and a later write with values adds them.
    pub(crate) fn without_untyped(&mut self, mut incoming: Schema, known: &Schema) -> Schema {
        let mut left_out = Vec::new();
        remove_from_struct(&mut incoming, &[], &mut left_out);
        for path in left_out.into_iter().filter(|path| known.resolve(path).is_err()) {
            let name = path.join(".");
            self.warn(format!("column `{name}` has only nulls and no type, so it is left out"));
        }
        incoming
    }
}

fn remove_from_struct(schema: &mut Schema, parent: &[String], left_out: &mut Vec<Vec<String>>) {
    // With nothing else in it, the struct is refused later, and by its fields' lack of a type.
    if schema.fields.iter().all(|field| field.data_type == DataType::Void) {
        return;
    }
    schema.fields.retain_mut(|field| {
        let path = [parent, std::slice::from_ref(&field.name)].concat();
        remove_within(&mut field.data_type, &path, left_out);
        let is_untyped = field.data_type == DataType::Void;
        left_out.extend(is_untyped.then_some(path));
        !is_untyped
    });
}

fn remove_within(data_type: &mut DataType, path: &[String], left_out: &mut Vec<Vec<String>>) {
    match data_type {
        DataType::Struct(inner) => remove_from_struct(inner, path, left_out),
        DataType::Array { element: inner, .. } | DataType::Map { value: inner, .. } => {
            remove_within(inner, path, left_out);
        }
        _ => {}
    }
}
