//! Finding a column, or something nested in it, by a path such as `orders.element.price`.

use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_expr::parse_column_path;

/// Splits `text` into a path. A top-level column's name, or a text with no dot or backtick, is a
/// single name and is not parsed.
pub(crate) fn column_path(schema: &Schema, text: &str) -> Result<Vec<String>> {
    match schema.field(text).is_some() || !text.contains(['.', '`']) {
        true => Ok(vec![text.to_owned()]),
        false => parse_column_path(text),
    }
}

/// Whether `path` is `ancestor` or lies within it. Case does not matter.
pub(crate) fn is_within(path: &[String], ancestor: &[String]) -> bool {
    let same = |(a, b): (&String, &String)| a.to_lowercase() == b.to_lowercase();
    path.len() >= ancestor.len() && path.iter().zip(ancestor).all(same)
}

/// Whether `path` is the top-level column `name`.
pub(crate) fn is_column(name: &str, path: &[String]) -> bool {
    is_within(&[name.to_owned()], path)
}

/// The parent struct of the field at `path`, and the field's name. The field need not exist.
pub(crate) fn parent_of<'a, 'p>(
    schema: &'a mut Schema,
    path: &'p [String],
) -> Result<(&'a mut Schema, &'p str)> {
    let (name, parents) =
        path.split_last().ok_or_else(|| Error::invalid("a column has no name"))?;
    let Some((column, steps)) = parents.split_first() else { return Ok((schema, name)) };
    let index = schema.require(column)?;
    match type_below(&mut schema.fields[index].data_type, steps)? {
        DataType::Struct(inner) => Ok((inner, name)),
        other => Err(has_no(other, name)),
    }
}

pub(crate) fn field_at<'a>(schema: &'a mut Schema, path: &[String]) -> Result<&'a mut Field> {
    let (parent, name) = parent_of(schema, path)?;
    let index = parent.require(name)?;
    Ok(&mut parent.fields[index])
}

pub(crate) fn type_below<'a>(top: &'a mut DataType, steps: &[String]) -> Result<&'a mut DataType> {
    steps.iter().try_fold(top, |parent, step| {
        let missing = has_no(parent, step);
        match (parent, step.to_lowercase().as_str()) {
            (DataType::Struct(inner), _) => {
                let index = inner.require(step)?;
                Ok(&mut inner.fields[index].data_type)
            }
            (DataType::Array { element: inner, .. }, "element")
            | (DataType::Map { key: inner, .. }, "key")
            | (DataType::Map { value: inner, .. }, "value") => Ok(&mut **inner),
            _ => Err(missing),
        }
    })
}

fn has_no(data_type: &DataType, name: &str) -> Error {
    Error::invalid(format!("a value of type {data_type} has no field `{name}`"))
        .with_hint("A path enters an array by `element`, and a map by `key` or `value`.")
}

/// `path` in SQL syntax, with backticks around any name that has more than letters and `_`.
pub(crate) fn quoted(path: &[String]) -> String {
    let quote = |name: &String| match name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
        true => name.clone(),
        false => format!("`{}`", name.replace('`', "``")),
    };
    path.iter().map(quote).collect::<Vec<_>>().join(".")
}
