//! The abbreviated location paths of XPath 1.0. As in Spark, names match whatever their namespace.

use roxmltree::{Document, Node};

/// How deep predicates may nest.
const MAX_DEPTH: usize = 4;

pub(super) enum Query {
    Nodes(Path),
    Count(Path),
    Sum(Path),
    /// Whether a node has this text.
    Equals(Path, String),
}

pub(super) struct Path(Vec<(Step, Vec<Predicate>)>);

/// A name of `*` matches any.
enum Step {
    Root,
    Itself,
    Parent,
    /// The node and all below it, which `//` stands for.
    Descendants,
    Text,
    Element(String),
    Attribute(String),
}

enum Predicate {
    Position(usize),
    Last,
    /// The path leads to a node, which has the text if one is given.
    Has(Path, Option<String>),
}

/// A node, or one of its attributes.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    node: Node<'a, 'a>,
    /// The name and the value.
    attribute: Option<(&'a str, &'a str)>,
}

pub(super) enum Answer<'a> {
    Nodes(Vec<Item<'a>>),
    Number(f64),
    Boolean(bool),
}

fn eat(rest: &mut &str, wanted: &str) -> bool {
    rest.trim_start().strip_prefix(wanted).map(|after| *rest = after).is_some()
}

fn word<'a>(rest: &mut &'a str, is_part: fn(char) -> bool) -> Option<&'a str> {
    let start = rest.trim_start();
    let (word, after) = start.split_at(start.find(|c| !is_part(c)).unwrap_or(start.len()));
    (!word.is_empty()).then(|| *rest = after).map(|()| word)
}

fn name(rest: &mut &str) -> Option<String> {
    if eat(rest, "*") {
        return Some("*".to_owned());
    }
    let name = word(rest, |c| c.is_alphanumeric() || "_-.".contains(c))?;
    name.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| name.to_owned())
}

fn literal(rest: &mut &str) -> Option<String> {
    let quote = ["'", "\""].into_iter().find(|quote| eat(rest, quote))?;
    let (text, after) = rest.split_once(quote)?;
    *rest = after;
    Some(text.to_owned())
}

impl Query {
    pub(super) fn parse(mut text: &str) -> Option<Self> {
        let rest = &mut text;
        let query = if eat(rest, "count(") {
            Self::Count(Path::parse(rest, 0).filter(|_| eat(rest, ")"))?)
        } else if eat(rest, "sum(") {
            Self::Sum(Path::parse(rest, 0).filter(|_| eat(rest, ")"))?)
        } else {
            let path = Path::parse(rest, 0)?;
            if eat(rest, "=") { Self::Equals(path, literal(rest)?) } else { Self::Nodes(path) }
        };
        rest.trim().is_empty().then_some(query)
    }

    pub(super) fn evaluate<'a>(&self, document: &'a Document<'a>) -> Answer<'a> {
        let root = Item { node: document.root(), attribute: None };
        match self {
            Self::Nodes(path) => Answer::Nodes(path.follow(root)),
            Self::Equals(path, text) => {
                Answer::Boolean(path.follow(root).iter().any(|item| item.text() == *text))
            }
            Self::Count(path) => Answer::Number(path.follow(root).len() as f64),
            Self::Sum(path) => Answer::Number(
                path.follow(root).iter().fold(0.0, |sum, item| sum + number(&item.text())),
            ),
        }
    }
}

impl Path {
    fn parse(rest: &mut &str, depth: usize) -> Option<Self> {
        (depth < MAX_DEPTH).then_some(())?;
        let mut steps = Vec::new();
        if rest.trim_start().starts_with('/') {
            steps.push((Step::Root, Vec::new()));
        }
        loop {
            if eat(rest, "//") {
                steps.push((Step::Descendants, Vec::new()));
            } else if !steps.is_empty() && !eat(rest, "/") {
                return Some(Self(steps));
            }
            let fixed = [("..", Step::Parent), (".", Step::Itself), ("text()", Step::Text)];
            let step = match fixed.into_iter().find(|(token, _)| eat(rest, token)) {
                Some((_, step)) => step,
                None if eat(rest, "@") => Step::Attribute(name(rest)?),
                None => Step::Element(name(rest)?),
            };
            let mut predicates = Vec::new();
            while eat(rest, "[") {
                predicates.push(Predicate::parse(rest, depth + 1).filter(|_| eat(rest, "]"))?);
            }
            steps.push((step, predicates));
        }
    }

    /// The items that the path leads to, in the order of the document.
    fn follow<'a>(&self, start: Item<'a>) -> Vec<Item<'a>> {
        self.0.iter().fold(vec![start], |items, (step, predicates)| {
            let from = |item| {
                predicates.iter().fold(step.take(item), |found, predicate| predicate.filter(found))
            };
            let mut found = Vec::from_iter(items.into_iter().flat_map(from));
            let key = |item: &Item<'a>| (item.node.id().get(), item.attribute);
            found.sort_by_key(key);
            found.dedup_by_key(|item| key(item));
            found
        })
    }
}

impl Step {
    fn take<'a>(&self, item: Item<'a>) -> Vec<Item<'a>> {
        let (node, plain) = (item.node, |node| Item { node, attribute: None });
        let is_named = |wanted: &str, name: &str| wanted == "*" || wanted == name;
        match (self, item.attribute) {
            (Self::Root, _) => vec![plain(node.document().root())],
            (Self::Itself, _) | (Self::Descendants, Some(_)) => vec![item],
            (Self::Parent, Some(_)) => vec![plain(node)],
            (_, Some(_)) => Vec::new(),
            (Self::Parent, _) => node.parent().into_iter().map(plain).collect(),
            (Self::Descendants, _) => node.descendants().map(plain).collect(),
            (Self::Text, _) => node.children().filter(Node::is_text).map(plain).collect(),
            (Self::Element(wanted), _) => node
                .children()
                .filter(|child| child.is_element() && is_named(wanted, child.tag_name().name()))
                .map(plain)
                .collect(),
            // Java keeps attributes in the order of their names.
            (Self::Attribute(wanted), _) => {
                let pairs =
                    node.attributes().map(|attribute| (attribute.name(), attribute.value()));
                let mut found = Vec::from_iter(pairs.filter(|(name, _)| is_named(wanted, name)));
                found.sort_unstable();
                found.into_iter().map(|pair| Item { node, attribute: Some(pair) }).collect()
            }
        }
    }
}

impl Predicate {
    fn parse(rest: &mut &str, depth: usize) -> Option<Self> {
        if eat(rest, "last()") {
            return Some(Self::Last);
        }
        if let Some(digits) = word(rest, |c| c.is_ascii_digit()) {
            return digits.parse().ok().map(Self::Position);
        }
        let path = Path::parse(rest, depth)?;
        Some(Self::Has(path, if eat(rest, "=") { Some(literal(rest)?) } else { None }))
    }

    fn filter<'a>(&self, items: Vec<Item<'a>>) -> Vec<Item<'a>> {
        let last = items.len();
        let kept = items.into_iter().zip(1..).filter(|(item, position)| match self {
            Self::Position(wanted) => position == wanted,
            Self::Last => *position == last,
            Self::Has(path, text) => path
                .follow(*item)
                .iter()
                .any(|found| text.as_ref().is_none_or(|text| found.text() == *text)),
        });
        kept.map(|(item, _)| item).collect()
    }
}

impl<'a> Item<'a> {
    /// The value of an attribute or of a text. An element has none.
    pub(super) fn own_value(&self) -> Option<&'a str> {
        self.attribute
            .map(|(_, value)| value)
            .or_else(|| self.node.text().filter(|_| self.node.is_text()))
    }

    fn text(&self) -> String {
        match self.own_value() {
            Some(value) => value.to_owned(),
            None => self
                .node
                .descendants()
                .filter(Node::is_text)
                .filter_map(|node| node.text())
                .collect(),
        }
    }
}

impl Answer<'_> {
    pub(super) fn text(&self) -> String {
        match self {
            Self::Nodes(nodes) => nodes.first().map(Item::text).unwrap_or_default(),
            Self::Boolean(flag) => flag.to_string(),
            Self::Number(x) => x.to_string().replace("inf", "Infinity"),
        }
    }

    pub(super) fn number(&self) -> f64 {
        match self {
            Self::Nodes(_) => number(&self.text()),
            Self::Boolean(flag) => (*flag).into(),
            Self::Number(x) => *x,
        }
    }
}

/// XPath's numbers have no exponent and no plus sign.
fn number(text: &str) -> f64 {
    let text = text.trim_matches(|c| c <= ' ');
    text.parse()
        .ok()
        .filter(|_| text.chars().all(|c| c.is_ascii_digit() || c == '-' || c == '.'))
        .unwrap_or(f64::NAN)
}
