//! Functions on strings. Positions and lengths count characters, from 1.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, StringViewBuilder};
use arrow::compute::kernels::comparison::{contains, ends_with};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use arrow::datatypes::DataType::{self as ArrowType, BinaryView, Boolean, Int32, Utf8View};
use arrow::datatypes::Int32Type;
use arrow::error::ArrowError;
use prodelta_core::{Error, Result};

use super::{Call, Function, MANY, regex};
use crate::BoundExpr;
use crate::bind::argument;
use crate::bound::Op;
use crate::eval::Args;
use crate::types::type_name;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["upper", "ucase"], 1..=1, |call| call.edit(&[Utf8View], upper)),
    Function(&["lower", "lcase"], 1..=1, |call| call.edit(&[Utf8View], lower)),
    Function(&["reverse"], 1..=1, |call| call.edit(&[Utf8View], reverse)),
    Function(&["length", "len", "char_length", "character_length"], 1..=1, length),
    Function(&["trim"], 1..=2, |call| trim(call, true, true)),
    Function(&["ltrim"], 1..=2, |call| trim(call, true, false)),
    Function(&["rtrim"], 1..=2, |call| trim(call, false, true)),
    Function(&["substring", "substr"], 2..=3, |call| {
        call.or_default(2, i32::MAX).edit(&[Utf8View, Int32], substring)
    }),
    Function(&["left"], 2..=2, |mut call| {
        call.args.insert(1, BoundExpr::literal(1));
        call.edit(&[Utf8View, Int32], substring)
    }),
    Function(&["right"], 2..=2, |call| call.edit(&[Utf8View, Int32], right)),
    Function(&["concat"], 0..=MANY, concat),
    Function(&["concat_ws"], 1..=MANY, |call| call.edit(&[Utf8View], concat_with_separator)),
    Function(&["replace"], 2..=3, |call| call.or_default(2, "").edit(&[Utf8View], replace)),
    Function(&["repeat"], 2..=2, |call| call.edit(&[Utf8View, Int32], repeat)),
    Function(&["lpad"], 2..=3, |call| pad(call, true)),
    Function(&["rpad"], 2..=3, |call| pad(call, false)),
    Function(&["instr"], 2..=2, |call| call.on_text()?.typed(&[Utf8View], Int32, position)),
    Function(&["startswith"], 2..=2, |call| {
        let args = call.on_text()?.args.into_iter().map(|arg| argument(arg, &Utf8View));
        Ok(BoundExpr::predicate(Op::StartsWith, args.collect::<Result<_>>()?))
    }),
    Function(&["endswith"], 2..=2, |call| search(call, ends_with)),
    Function(&["contains"], 2..=2, |call| search(call, contains)),
    Function(&["rlike", "regexp", "regexp_like"], 2..=2, regex::rlike),
];

impl Call {
    /// Refuses the types on which Spark would work by bytes or by elements.
    fn on_text(self) -> Result<Self> {
        let mut types = self.args.iter().map(BoundExpr::data_type);
        match types.find(|data_type| matches!(data_type, BinaryView | ArrowType::List(_))) {
            Some(other) => {
                Err(Error::unsupported(format!("{} is not supported", type_name(other)))
                    .with_hint("This function takes strings."))
            }
            None => Ok(self),
        }
    }

    fn edit(
        self,
        parameters: &[ArrowType],
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<BoundExpr> {
        self.on_text()?.typed(parameters, Utf8View, kernel)
    }
}

/// Builds each string from the first argument.
fn rewrite(args: &Args, write: impl Fn(usize, &str, &mut String)) -> Result<ArrayRef> {
    let texts = args.text(0)?;
    args.map_text(|row, out| {
        write(row, texts.at(row), out);
        Ok(())
    })
}

fn upper(args: &Args) -> Result<ArrayRef> {
    rewrite(args, |_, text, out| out.push_str(&text.to_uppercase()))
}

pub(crate) fn lower(args: &Args) -> Result<ArrayRef> {
    rewrite(args, |_, text, out| out.push_str(&text.to_lowercase()))
}

fn reverse(args: &Args) -> Result<ArrayRef> {
    rewrite(args, |_, text, out| out.extend(text.chars().rev()))
}

fn length(call: Call) -> Result<BoundExpr> {
    if *call.args[0].data_type() == BinaryView {
        return call.typed(&[BinaryView], Int32, |args| {
            Ok(arrow::compute::kernels::length::length(&args.array(0)?)?)
        });
    }
    call.typed(&[Utf8View], Int32, |args| {
        let texts = args.text(0)?;
        args.map_checked::<Int32Type>(|row| texts.at(row).chars().count().try_into().ok())
    })
}

/// The characters to remove come first, and are a space unless given.
fn trim(mut call: Call, leading: bool, trailing: bool) -> Result<BoundExpr> {
    call.args.reverse();
    call.or_default(1, " ").edit(&[Utf8View], move |args| {
        let unwanted = args.text(1)?;
        rewrite(args, |row, text, out| {
            let is_unwanted = |c| unwanted.at(row).contains(c);
            let text = if leading { text.trim_start_matches(is_unwanted) } else { text };
            out.push_str(if trailing { text.trim_end_matches(is_unwanted) } else { text });
        })
    })
}

/// A count of characters, where a negative one means none.
fn count(n: impl TryInto<usize>) -> usize {
    n.try_into().unwrap_or(0)
}

/// Splits after `chars` characters, or at the end.
fn split(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at))
}

fn substring(args: &Args) -> Result<ArrayRef> {
    let (positions, lengths) = (args.primitive::<Int32Type>(1)?, args.primitive::<Int32Type>(2)?);
    rewrite(args, |row, text, out| {
        let start = match i64::from(positions.at(row)) {
            from_end @ ..0 => text.chars().count() as i64 + from_end,
            position => (position - 1).max(0),
        };
        let end = start + i64::from(lengths.at(row));
        out.push_str(split(split(text, count(start)).1, count(end - start.max(0))).0);
    })
}

fn right(args: &Args) -> Result<ArrayRef> {
    let lengths = args.primitive::<Int32Type>(1)?;
    rewrite(args, |row, text, out| {
        out.push_str(split(text, text.chars().count().saturating_sub(count(lengths.at(row)))).1);
    })
}

fn concat(call: Call) -> Result<BoundExpr> {
    let mut types = call.args.iter().map(BoundExpr::data_type).filter(|t| !t.is_null()).peekable();
    if types.peek().is_some() && types.all(|data_type| *data_type == BinaryView) {
        return call.typed(&[BinaryView], BinaryView, |args| {
            (1..args.values().len()).try_fold(args.array(0)?, |joined, index| {
                Ok(concat_elements_dyn(&joined, &args.array(index)?)?)
            })
        });
    }
    call.edit(&[Utf8View], |args| {
        let parts = (0..args.values().len()).map(|index| args.text(index));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        args.map_text(|row, out| {
            out.extend(parts.iter().map(|part| part.at(row)));
            Ok(())
        })
    })
}

/// Null parts are left out. Only a null separator gives null.
fn concat_with_separator(args: &Args) -> Result<ArrayRef> {
    let mut joined = StringViewBuilder::with_capacity(args.len());
    let mut parts = Vec::new();
    for row in 0..args.len() {
        let mut texts = args.values().iter().map(|value| {
            let (texts, row) = (value.array().as_string_view(), value.position(row));
            texts.is_valid(row).then(|| texts.value(row))
        });
        let Some(separator) = texts.next().flatten() else {
            joined.append_null();
            continue;
        };
        parts.clear();
        parts.extend(texts.flatten());
        Args::check_text_size(separator.len().saturating_mul(parts.len()))?;
        joined.try_append_value(parts.join(separator))?;
    }
    Ok(Arc::new(joined.finish()))
}

fn replace(args: &Args) -> Result<ArrayRef> {
    let (texts, old, new) = (args.text(0)?, args.text(1)?, args.text(2)?);
    args.map_text(|row, out| {
        let (text, old, new) = (texts.at(row), old.at(row), new.at(row));
        if old.is_empty() {
            out.push_str(text);
        } else {
            Args::check_text_size(text.matches(old).count().saturating_mul(new.len()))?;
            out.push_str(&text.replace(old, new));
        }
        Ok(())
    })
}

fn repeat(args: &Args) -> Result<ArrayRef> {
    let (texts, times) = (args.text(0)?, args.primitive::<Int32Type>(1)?);
    args.map_text(|row, out| {
        let (text, times) = (texts.at(row), count(times.at(row)));
        Args::check_text_size(text.len().saturating_mul(times))?;
        *out = text.repeat(times);
        Ok(())
    })
}

/// Fills up to a width, or cuts down to it.
fn pad(call: Call, in_front: bool) -> Result<BoundExpr> {
    call.or_default(2, " ").edit(&[Utf8View, Int32, Utf8View], move |args| {
        let (texts, widths, fills) =
            (args.text(0)?, args.primitive::<Int32Type>(1)?, args.text(2)?);
        args.map_text(|row, out| {
            let width = count(widths.at(row));
            Args::check_text_size(width)?;
            let kept = split(texts.at(row), width).0;
            out.extend(fills.at(row).chars().cycle().take(width - kept.chars().count()));
            out.insert_str(if in_front { out.len() } else { 0 }, kept);
            Ok(())
        })
    })
}

fn position(args: &Args) -> Result<ArrayRef> {
    let (texts, wanted) = (args.text(0)?, args.text(1)?);
    args.map_checked::<Int32Type>(|row| {
        let before = texts.at(row).split_once(wanted.at(row)).map(|(before, _)| before);
        before.map_or(0, |before| before.chars().count() + 1).try_into().ok()
    })
}

type Search = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

fn search(call: Call, kernel: Search) -> Result<BoundExpr> {
    call.on_text()?.typed(&[Utf8View], Boolean, move |args| {
        Ok(Arc::new(kernel(args.value(0)?, args.value(1)?)?))
    })
}
