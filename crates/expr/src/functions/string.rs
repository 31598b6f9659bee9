//! Functions on strings. Positions and lengths count characters, from 1.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use arrow::datatypes::DataType::{self as ArrowType, BinaryView, Int32, Utf8View};
use arrow::datatypes::Int32Type;
use prodelta_core::Result;
use prodelta_core::schema::list_of;

use super::{Call, Function, MANY, array};
use crate::BoundExpr;
use crate::eval::Args;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["upper", "ucase"], 1..=1, |call| call.edit(&[Utf8View], upper)),
    Function(&["lower", "lcase"], 1..=1, |call| call.edit(&[Utf8View], lower)),
    Function(&["reverse"], 1..=1, |call| match call.type_of(0) {
        ArrowType::List(_) => array::reverse(call),
        _ => call.on_bytes_too(&[0], |call| call.edit(&[Utf8View], reverse)),
    }),
    Function(&["length", "len", "char_length", "character_length"], 1..=1, length),
    Function(&["octet_length"], 1..=1, |call| size_in(call, 1)),
    Function(&["bit_length"], 1..=1, |call| size_in(call, 8)),
    Function(&["trim"], 1..=2, |call| trim(call, true, true)),
    Function(&["ltrim"], 1..=2, |call| trim(call, true, false)),
    Function(&["rtrim"], 1..=2, |call| trim(call, false, true)),
    Function(&["btrim"], 1..=2, |mut call| {
        call.args.reverse();
        trim(call, true, true)
    }),
    Function(&["substring", "substr"], 2..=3, |call| {
        call.or_default(2, i32::MAX)
            .on_bytes_too(&[0], |call| call.edit(&[Utf8View, Int32], substring))
    }),
    Function(&["left"], 2..=2, |mut call| {
        call.args.insert(1, BoundExpr::literal(1));
        call.on_bytes_too(&[0], |call| call.edit(&[Utf8View, Int32], substring))
    }),
    Function(&["right"], 2..=2, |call| call.edit(&[Utf8View, Int32], right)),
    Function(&["overlay"], 3..=4, |call| {
        call.or_default(3, -1)
            .on_bytes_too(&[0, 1], |call| call.edit(&[Utf8View, Utf8View, Int32], overlay))
    }),
    Function(&["concat"], 0..=MANY, concat),
    Function(&["concat_ws"], 1..=MANY, concat_with_separator),
    Function(&["replace"], 2..=3, |call| call.or_default(2, "").edit(&[Utf8View], replace)),
    Function(&["repeat"], 2..=2, |call| call.edit(&[Utf8View, Int32], repeat)),
    Function(&["space"], 1..=1, |mut call| {
        call.args.insert(0, BoundExpr::literal(" "));
        call.edit(&[Utf8View, Int32], repeat)
    }),
    Function(&["lpad"], 2..=3, |call| pad(call, true)),
    Function(&["rpad"], 2..=3, |call| pad(call, false)),
];

impl Call {
    /// Binds a function that makes a string.
    pub(super) fn edit(
        self,
        parameters: &[ArrowType],
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<BoundExpr> {
        self.typed(parameters, Utf8View, kernel)
    }
}

/// Builds each string from the first argument.
pub(super) fn rewrite(args: &Args, write: impl Fn(usize, &str, &mut String)) -> Result<ArrayRef> {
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

fn size_in(call: Call, units_per_byte: usize) -> Result<BoundExpr> {
    call.with_bytes()?.typed(&[BinaryView], Int32, move |args| {
        let bytes = args.bytes(0)?;
        args.map_checked::<Int32Type>(|row| (bytes.at(row).len() * units_per_byte).try_into().ok())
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
pub(super) fn count(n: impl TryInto<usize>) -> usize {
    n.try_into().unwrap_or(0)
}

/// Splits after `chars` characters, or at the end.
pub(super) fn split(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at))
}

fn part(text: &str, position: i64, length: i64) -> &str {
    let start = match position {
        from_end @ ..0 => text.chars().count() as i64 + from_end,
        position => (position - 1).max(0),
    };
    split(split(text, count(start)).1, count(start + length - start.max(0))).0
}

fn substring(args: &Args) -> Result<ArrayRef> {
    let (positions, lengths) = (args.primitive::<Int32Type>(1)?, args.primitive::<Int32Type>(2)?);
    rewrite(args, |row, text, out| {
        out.push_str(part(text, positions.at(row).into(), lengths.at(row).into()))
    })
}

/// A negative length stands for that of the new text.
fn overlay(args: &Args) -> Result<ArrayRef> {
    let (new, positions, lengths) =
        (args.text(1)?, args.primitive::<Int32Type>(2)?, args.primitive::<Int32Type>(3)?);
    rewrite(args, |row, text, out| {
        let (new, position) = (new.at(row), positions.at(row));
        let length = if lengths.at(row) < 0 { new.chars().count() as i32 } else { lengths.at(row) };
        let before = part(text, 1, position.wrapping_sub(1).into());
        out.extend([
            before,
            new,
            part(text, position.wrapping_add(length).into(), i32::MAX.into()),
        ]);
    })
}

fn right(args: &Args) -> Result<ArrayRef> {
    let lengths = args.primitive::<Int32Type>(1)?;
    rewrite(args, |row, text, out| {
        out.push_str(split(text, text.chars().count().saturating_sub(count(lengths.at(row)))).1);
    })
}

fn concat(call: Call) -> Result<BoundExpr> {
    if call.args.iter().any(|arg| matches!(arg.data_type(), ArrowType::List(_))) {
        return array::concat(call);
    }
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

/// Null parts are left out, and an array counts as its elements. Only a null separator gives null.
fn concat_with_separator(call: Call) -> Result<BoundExpr> {
    let types = call.args.iter().enumerate().map(|(index, arg)| match arg.data_type() {
        ArrowType::List(_) if index > 0 => list_of(Utf8View),
        _ => Utf8View,
    });
    let types = Vec::from_iter(types);
    call.edit(&types, |args| {
        let separators = args.text(0)?;
        let parts = Vec::from_iter(
            args.values()[1..].iter().map(|part| (part, part.array().as_list_opt::<i32>())),
        );
        args.first(1).map_text(|row, out| {
            let texts = parts.iter().flat_map(|(part, lists)| {
                let at = part.position(row);
                let (texts, range) = match lists {
                    Some(lists) if lists.is_null(at) => (lists.values(), 0..0),
                    Some(lists) => (
                        lists.values(),
                        lists.value_offsets()[at] as usize..lists.value_offsets()[at + 1] as usize,
                    ),
                    None => (part.array(), at..at + 1),
                };
                let texts = texts.as_string_view();
                range.filter(|at| texts.is_valid(*at)).map(|at| texts.value(at))
            });
            join(out, texts, separators.at(row))
        })
    })
}

pub(super) fn join<'a>(
    out: &mut String,
    parts: impl Iterator<Item = &'a str>,
    separator: &str,
) -> Result<()> {
    for (index, part) in parts.enumerate() {
        out.extend([if index > 0 { separator } else { "" }, part]);
        Args::check_text_size(out.len())?;
    }
    Ok(())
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
    let call = match call.type_of(0) {
        BinaryView => call.or_default(2, vec![0_u8]),
        _ => call.or_default(2, " "),
    };
    let kernel = move |args: &Args| {
        let (texts, widths, fills) =
            (args.text(0)?, args.primitive::<Int32Type>(1)?, args.text(2)?);
        args.map_text(|row, out| {
            let width = count(widths.at(row));
            Args::check_text_size(width)?;
            let kept = split(texts.at(row), width).0;
            let (fill, missing) = (fills.at(row), width - kept.chars().count());
            if let Some(times) = missing.checked_div(fill.chars().count()) {
                Args::check_text_size(fill.len().saturating_mul(times))?;
                *out = fill.repeat(times) + split(fill, missing % fill.chars().count()).0;
            }
            out.insert_str(if in_front { out.len() } else { 0 }, kept);
            Ok(())
        })
    };
    call.on_bytes_too(&[0, 2], |call| call.edit(&[Utf8View, Int32, Utf8View], kernel))
}
