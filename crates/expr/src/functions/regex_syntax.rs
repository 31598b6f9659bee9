//! Java's syntax for regular expressions, rewritten in that of the `regex` crate.

use std::fmt::Write;

const MAX_GROUP_DEPTH: usize = 50;

/// Java's `$` also matches before a last line end. The crate cannot look ahead, so this consumes
/// the line end, after an empty group that marks where the match really ends.
const END: &str = r"()(?:\r\n|[\r\x{85}\x{2028}\x{2029}]|(?mR:$)\n)?\z";
const NOT_LINE_END: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank",
    "Cntrl", "XDigit", "Space",
];

/// A pattern in the crate's syntax.
#[derive(Default)]
pub(super) struct Translation {
    pub(super) rust: String,
    /// The crate's number for each of Java's groups, from group 0.
    pub(super) groups: Vec<usize>,
    /// The groups that mark a `$`.
    pub(super) ends: Vec<usize>,
    pub(super) has_word_boundary: bool,
}

/// Unless the caller `needs_extent`, only the presence of a match is sure to be as in Java.
pub(super) fn translate(java: &str, needs_extent: bool) -> Translated<Translation> {
    let out = Translation { groups: vec![0], ..Translation::default() };
    let mut translator = Translator { rest: java, out, needs_extent };
    translator.alternatives(Flags::default(), 0)?;
    if translator.rest.is_empty() { Ok(translator.out) } else { Err("an unmatched `)`") }
}

/// What a pattern has that cannot be translated.
type Translated<T> = std::result::Result<T, &'static str>;

#[derive(Clone, Copy, Default)]
struct Flags {
    /// `(?i)`, which in Java is for ASCII letters only.
    ignore_case: bool,
    /// `(?s)`
    dot_matches_all: bool,
}

/// What is known about a part of a pattern.
#[derive(Clone, Copy, Default)]
struct Shape {
    may_be_empty: bool,
    has_end: bool,
}

enum Escape {
    Char(char),
    /// A class, in the crate's syntax.
    Class(String),
}

struct Translator<'a> {
    rest: &'a str,
    out: Translation,
    needs_extent: bool,
}

impl<'a> Translator<'a> {
    fn eat(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Translated<char> {
        let c = self.rest.chars().next().ok_or("an unfinished class or escape")?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn until(&mut self, end: char) -> Translated<&'a str> {
        let (inside, rest) = self.rest.split_once(end).ok_or("an unclosed bracket")?;
        self.rest = rest;
        Ok(inside)
    }

    fn next_group(&self) -> usize {
        self.out.groups.len() + self.out.ends.len()
    }

    /// Reads up to a `)` or the end.
    fn alternatives(&mut self, mut flags: Flags, depth: usize) -> Translated<Shape> {
        let start = Shape { may_be_empty: true, has_end: false };
        let (mut all, mut branch) = (Shape::default(), start);
        loop {
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                all = Shape {
                    may_be_empty: all.may_be_empty || branch.may_be_empty,
                    has_end: all.has_end || branch.has_end,
                };
                if !self.eat("|") {
                    return Ok(all);
                }
                self.out.rust.push('|');
                branch = start;
            } else if branch.has_end {
                return Err("something after a `$`");
            } else if let Some(atom) = self.atom(&mut flags, depth)? {
                let item = self.repetition(atom)?;
                branch = Shape {
                    may_be_empty: branch.may_be_empty && item.may_be_empty,
                    has_end: item.has_end,
                };
            }
        }
    }

    /// Gives nothing for what cannot be repeated, such as flags.
    fn atom(&mut self, flags: &mut Flags, depth: usize) -> Translated<Option<Shape>> {
        let anchor = Shape { may_be_empty: true, has_end: false };
        let simple = [("^", r"\A"), (r"\A", r"\A"), (r"\z", r"\z"), (r"\b", r"\b"), (r"\B", r"\B")];
        if let Some((_, rust)) = simple.iter().find(|(java, _)| self.eat(java)) {
            self.out.has_word_boundary |= rust.ends_with(['b', 'B']);
            self.out.rust.push_str(rust);
            return Ok(Some(anchor));
        }
        if self.eat("$") || self.eat(r"\Z") {
            self.out.ends.push(self.next_group());
            let _ = write!(self.out.rust, "(?:{END})");
            return Ok(Some(Shape { has_end: true, ..anchor }));
        }
        if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|c| self.literal(c, *flags));
            return Ok((!quoted.is_empty()).then(Shape::default));
        }
        match self.next()? {
            '(' => return self.group(flags, depth),
            '[' => self.class(*flags)?,
            '.' => {
                self.out.rust.push_str(if flags.dot_matches_all { "(?s:.)" } else { NOT_LINE_END })
            }
            '*' | '+' | '?' | '{' => return Err("possessive, doubled or dangling repetition"),
            '\\' => match self.escape(*flags)? {
                Escape::Char(c) => self.literal(c, *flags),
                Escape::Class(class) => self.out.rust.push_str(&class),
            },
            c => self.literal(c, *flags),
        }
        Ok(Some(Shape::default()))
    }

    fn group(&mut self, outer: &mut Flags, depth: usize) -> Translated<Option<Shape>> {
        if depth == MAX_GROUP_DEPTH {
            return Err("too deeply nested groups");
        }
        let mut flags = *outer;
        if ["?=", "?!", "?<=", "?<!", "?>"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("look-around or an atomic group");
        } else if self.eat("?<") {
            let name = self.until('>')?;
            if !name.chars().all(|c| c.is_ascii_alphanumeric()) {
                return Err("a malformed group name");
            }
            self.out.groups.push(self.next_group());
            let _ = write!(self.out.rust, "(?<{name}>");
        } else if self.eat("?") {
            let mut is_on = true;
            while !self.eat(":") {
                match self.next()? {
                    'i' => flags.ignore_case = is_on,
                    's' => flags.dot_matches_all = is_on,
                    '-' if is_on => is_on = false,
                    ')' => {
                        *outer = flags;
                        return Ok(None);
                    }
                    _ => return Err("a flag other than `i` and `s`"),
                }
            }
            self.out.rust.push_str("(?:");
        } else {
            self.out.groups.push(self.next_group());
            self.out.rust.push('(');
        }
        let shape = self.alternatives(flags, depth + 1)?;
        self.out.rust.push(')');
        if self.eat(")") { Ok(Some(shape)) } else { Err("an unclosed group") }
    }

    fn repetition(&mut self, atom: Shape) -> Translated<Shape> {
        let symbols = [("?", "0,1"), ("*", "0,"), ("+", "1,")];
        let counts = match symbols.iter().find(|(symbol, _)| self.eat(symbol)) {
            Some((_, counts)) => counts,
            None if self.eat("{") => self.until('}')?,
            None => return Ok(atom),
        };
        let (least, most) = counts.split_once(',').unwrap_or((counts, counts));
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let least: u32 = least
            .parse()
            .ok()
            .filter(|_| is_number(least) && is_number(most))
            .ok_or("a malformed repetition")?;
        // The two engines end such a loop at different points.
        if most != "1" && (atom.has_end || (atom.may_be_empty && self.needs_extent)) {
            return Err("repetition of what may be empty");
        }
        let lazy = if self.eat("?") { "?" } else { "" };
        let _ = write!(self.out.rust, "{{{counts}}}{lazy}");
        Ok(Shape { may_be_empty: atom.may_be_empty || least == 0, ..atom })
    }

    fn literal(&mut self, c: char, flags: Flags) {
        self.out.rust.push('[');
        self.range(c, c, flags);
        self.out.rust.push(']');
    }

    fn range(&mut self, first: char, last: char, flags: Flags) {
        let _ = write!(self.out.rust, r"\x{{{:x}}}-\x{{{:x}}}", u32::from(first), u32::from(last));
        let letters = (first.max('A')..=last.min('z'))
            .filter(|c| flags.ignore_case && c.is_ascii_alphabetic());
        self.out
            .rust
            .extend(letters.flat_map(|c| [c.to_ascii_lowercase(), c.to_ascii_uppercase()]));
    }

    fn class(&mut self, flags: Flags) -> Translated<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.rust.push_str(opening);
        loop {
            match self.class_member(flags)? {
                Escape::Class(class) => self.out.rust.push_str(&class),
                Escape::Char(first) if !self.rest.starts_with("-]") && self.eat("-") => {
                    match self.class_member(flags)? {
                        Escape::Char(last) => self.range(first, last, flags),
                        Escape::Class(_) => return Err("a range that ends in a class"),
                    }
                }
                Escape::Char(c) => self.range(c, c, flags),
            }
            if self.eat("]") {
                self.out.rust.push(']');
                return Ok(());
            }
        }
    }

    fn class_member(&mut self, flags: Flags) -> Translated<Escape> {
        match self.next()? {
            '[' => Err("a class within a class"),
            '&' if self.rest.starts_with('&') => Err("an intersection of classes"),
            '\\' => self.escape(flags),
            c => Ok(Escape::Char(c)),
        }
    }

    fn escape(&mut self, flags: Flags) -> Translated<Escape> {
        let c = self.next()?;
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        let class = |members: &str| Ok(Escape::Class(format!("[{negation}{members}]")));
        Ok(Escape::Char(match c {
            // In Java these classes are ASCII only.
            'd' | 'D' => return class("0-9"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            's' | 'S' => return class(r" \t-\r"),
            'p' | 'P' if !flags.ignore_case && self.eat("{") => {
                return match self.until('}')? {
                    name if POSIX_CLASSES.contains(&name) => {
                        class(&format!("[:{}:]", name.to_lowercase()))
                    }
                    name if matches!(
                        name.as_bytes(),
                        [b'A'..=b'Z']
                            | [b'L' | b'M' | b'N' | b'P' | b'S' | b'Z' | b'C', b'a'..=b'z']
                    ) =>
                    {
                        class(&format!(r"\p{{gc={name}}}"))
                    }
                    _ => Err("a property that is no general category or POSIX class"),
                };
            }
            't' => '\t',
            'n' => '\n',
            'r' => '\r',
            'f' => '\x0c',
            'a' => '\x07',
            'e' => '\x1b',
            'x' if self.eat("{") => code_point(self.until('}')?, 16)?,
            'x' => self.code(2, 16)?,
            'u' => self.code(4, 16)?,
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                self.code(self.rest.chars().take(most).take_while(|c| c.is_digit(8)).count(), 8)?
            }
            '1'..='9' | 'k' => return Err("a back-reference"),
            _ if c.is_ascii_alphabetic() => return Err("an escape that only Java has"),
            _ => c,
        }))
    }

    fn code(&mut self, length: usize, radix: u32) -> Translated<char> {
        let (digits, rest) = self.rest.split_at_checked(length).ok_or("an unfinished escape")?;
        self.rest = rest;
        code_point(digits, radix)
    }
}

fn code_point(digits: &str, radix: u32) -> Translated<char> {
    let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    code.and_then(char::from_u32).ok_or("an escape that is no whole character")
}
