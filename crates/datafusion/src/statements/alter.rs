//! `ALTER TABLE`

use prodelta::{Alter, Error, Result, Snapshot};

use super::cursor::{Cursor, column_path};
use crate::Answer;
use crate::planner::Planner;

pub(super) async fn run(cursor: &mut Cursor<'_>, planner: &mut Planner<'_>) -> Result<Answer> {
    let target = planner.provider(&cursor.table()?, None).await?;
    let outcome = if cursor.eat("DROP FEATURE") {
        let name = cursor.property_text()?;
        cursor.end()?;
        target.writable()?.drop_feature(name).await?
    } else {
        let alter = change(cursor, target.writable()?.alter(), target.state())?;
        cursor.end()?;
        alter.await?
    };
    planner.number("version", outcome.version, Some(outcome))
}

fn change(cursor: &mut Cursor<'_>, alter: Alter, state: &Snapshot) -> Result<Alter> {
    Ok(if cursor.eat("ADD CONSTRAINT") {
        let name = cursor.name()?;
        cursor.require("CHECK")?;
        alter.add_constraint(name, cursor.filter_in_brackets()?)
    } else if cursor.eat("DROP CONSTRAINT") {
        alter.drop_constraint(cursor.name()?)
    } else if cursor.eat("ADD") {
        let added = columns(cursor, |cursor| {
            let (path, data_type) = (column(cursor)?, cursor.data_type()?);
            Ok((path, data_type, cursor.eat("COMMENT").then(|| cursor.string()).transpose()?))
        });
        added?.into_iter().fold(alter, |alter, (path, data_type, comment)| {
            let alter = alter.add_column(&path, data_type);
            comment.into_iter().fold(alter, |alter, text| alter.set_comment(&path, text))
        })
    } else if cursor.eat("DROP") {
        columns(cursor, column)?.into_iter().fold(alter, Alter::drop_column)
    } else if cursor.eat("RENAME COLUMN") {
        let old = column(cursor)?;
        cursor.require("TO")?;
        alter.rename_column(old, cursor.name()?)
    } else if cursor.eat("ALTER") || cursor.eat("CHANGE") {
        cursor.eat("COLUMN");
        change_column(cursor, alter, state)?
    } else if cursor.eat("SET TBLPROPERTIES") {
        cursor.properties()?.into_iter().fold(alter, |it, (key, value)| it.set_property(key, value))
    } else if cursor.eat("UNSET TBLPROPERTIES") {
        cursor.list(Cursor::property_text)?.into_iter().fold(alter, Alter::unset_property)
    } else if cursor.eat("CLUSTER BY") {
        alter.cluster_by(if cursor.eat("NONE") { Vec::new() } else { cursor.list(column)? })
    } else {
        return Err(cursor.expected(
            "ADD, DROP, RENAME COLUMN, ALTER COLUMN, SET or UNSET TBLPROPERTIES, or CLUSTER BY",
        ));
    })
}

fn change_column(cursor: &mut Cursor<'_>, alter: Alter, state: &Snapshot) -> Result<Alter> {
    let names = cursor.path()?;
    let path = column_path(&names);
    Ok(if cursor.eat("TYPE") || cursor.eat("SET DATA TYPE") {
        let new = cursor.data_type()?;
        let is_enabled = state.properties().get("delta.enableTypeWidening");
        let old = state.schema().resolve(&names).ok().and_then(|mut fields| fields.pop());
        // Widening spares the rewrite. A path into an array or a map has no field.
        match is_enabled.is_some_and(|it| it.eq_ignore_ascii_case("true"))
            && old.is_none_or(|old| old.data_type.widens_to(&new))
        {
            true => alter.widen_column(path, new),
            false => alter.retype_column(path, new),
        }
    } else if cursor.eat("SET NOT NULL") {
        alter.set_not_null(path)
    } else if cursor.eat("DROP NOT NULL") {
        alter.drop_not_null(path)
    } else if cursor.eat("SET DEFAULT") {
        alter.set_default(path, cursor.filter_until(&[])?)
    } else if cursor.eat("DROP DEFAULT") {
        alter.drop_default(path)
    } else if cursor.eat("COMMENT") {
        alter.set_comment(path, cursor.string()?)
    } else {
        return Err(cursor.expected("TYPE, SET or DROP NOT NULL, SET or DROP DEFAULT, or COMMENT"));
    })
}

fn column(cursor: &mut Cursor<'_>) -> Result<String> {
    cursor.path().map(|names| column_path(&names))
}

/// `[COLUMN | COLUMNS]` and some items, with or without brackets.
fn columns<'a, T>(
    cursor: &mut Cursor<'a>,
    item: impl FnMut(&mut Cursor<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let _is_optional = cursor.eat("COLUMNS") || cursor.eat("COLUMN");
    if cursor.sees("IF NOT EXISTS") || cursor.sees("IF EXISTS") {
        return Err(Error::unsupported("a column takes no IF EXISTS or IF NOT EXISTS"));
    }
    if cursor.sees("(") { cursor.list(item) } else { cursor.separated(",", item) }
}
