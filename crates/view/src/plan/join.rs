//! Lowering joins.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, DFSchema, NullEquality, ScalarValue};
use datafusion::logical_expr::{self, Expr, JoinType, lit};
use prodelta_core::Result;
use prodelta_sql::from_datafusion;

use super::builder::{Builder, Value, column_at, extend, node, project, scope_of, select, shared};
use super::obstacles::cannot_maintain;
use crate::graph::{Node, schema_of};
use crate::operators::{Filter, Join, JoinInput, RowsAlone, Sides};
use crate::state::Key;

/// Names for the columns that `IN` adds, which no table of a query is likely to have.
const CANDIDATES: &str = "IN candidates";
const EQUALS: &str = "IN equals";

/// How two nodes are joined.
pub(super) struct Condition {
    pub(super) kind: JoinType,
    /// The expressions of each side that must be equal, pair by pair.
    pub(super) keys: Sides<Vec<Value>>,
    pub(super) nulls_match: bool,
    /// A further condition, over the columns of both sides.
    pub(super) filter: Option<Value>,
}

impl Builder<'_> {
    pub(super) fn join(&mut self, join: &logical_expr::Join) -> Result<Arc<Node>> {
        let (left, right) = (join.left.schema(), join.right.schema());
        let filter = join
            .filter
            .as_ref()
            .map(|filter| self.condition(filter, &left.join(right).map_err(from_datafusion)?));
        let condition = Condition {
            kind: join.join_type,
            keys: Sides {
                left: self.values(join.on.iter().map(|(key, _)| key), left)?,
                right: self.values(join.on.iter().map(|(_, key)| key), right)?,
            },
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            filter: filter.transpose()?,
        };
        let inputs = [self.lower(&join.left)?, self.lower(&join.right)?];
        if !join.null_aware {
            return Ok(self.joined(inputs, condition));
        }
        match (join.join_type, join.on.len(), join.null_aware_value_keys) {
            (JoinType::LeftAnti, 1, ..=1) if join.filter.is_none() => {
                self.not_in(inputs, condition)
            }
            (JoinType::LeftAnti | JoinType::LeftMark, 1, 0)
            | (JoinType::LeftAnti | JoinType::LeftMark, 1.., 1) => {
                self.three_valued_in(join, inputs, condition)
            }
            _ => Err(cannot_maintain("this IN or NOT IN, whose subquery may give null")),
        }
    }

    /// `x IN (ys)` is true if a y equals x, else null if x or a y is null and there is a y, and else
    /// false. The first key is `x = y`, and the rest of the condition chooses the ys.
    fn three_valued_in(
        &mut self,
        join: &logical_expr::Join,
        [left, right]: [Arc<Node>; 2],
        equal: Condition,
    ) -> Result<Arc<Node>> {
        let (width, right, (x, y)) = (left.width(), shared(right), join.on[0].clone());
        let mut keys =
            Sides { left: equal.keys.left[1..].to_vec(), right: equal.keys.right[1..].to_vec() };
        let marked =
            self.joined([left, right.clone()], Condition { kind: JoinType::LeftMark, ..equal });
        let (ys, y_scope, y_is_null) = if join.filter.is_some() {
            (right, DFSchema::clone(join.right.schema()), y.is_null())
        } else {
            // Only whether some y is null counts, which leaves two rows for each key.
            let count = keys.right.len();
            keys.right.push(self.value(&y.is_null(), join.right.schema())?);
            let ys = self.distinct(project(right, keys.right));
            keys.right = (0..count).map(|at| Value::column(&ys, at)).collect();
            let scope = DFSchema::try_from_qualified_schema(CANDIDATES, &ys.schema)
                .map_err(from_datafusion)?;
            (ys, scope, Expr::Column(Column::new(Some(CANDIDATES), format!("c{count}"))))
        };
        let mark = DFSchema::try_from_qualified_schema(EQUALS, &schema_of([DataType::Boolean]));
        let both = mark.and_then(|mark| join.left.schema().join(&mark)?.join(&y_scope));
        let unknown = join.filter.iter().cloned().fold(x.is_null().or(y_is_null), Expr::and);
        let filter = Some(self.condition(&unknown, &both.map_err(from_datafusion)?)?);
        let on = Condition { kind: JoinType::LeftMark, keys, nulls_match: false, filter };
        let marked = self.joined([marked, ys], on);
        let (is_in, scope) = (
            column_at(width).or(column_at(width + 1).and(lit(ScalarValue::Boolean(None)))),
            scope_of(&marked)?,
        );
        Ok(if join.join_type == JoinType::LeftMark {
            let columns = (0..width).map(|at| Value::column(&marked, at));
            project(marked.clone(), columns.chain([self.value(&is_in, &scope)?]).collect())
        } else {
            select(self.filter(marked, &is_in.is_false(), &scope)?, 0..width)
        })
    }

    pub(super) fn joined(&mut self, [left, right]: [Arc<Node>; 2], on: Condition) -> Arc<Node> {
        use RowsAlone::{Marked, Matched, Never, Unmatched};
        let (name, has_pairs, left_alone, right_alone) = match on.kind {
            JoinType::Inner => ("Inner", true, Never, Never),
            JoinType::Left => ("Left", true, Unmatched, Never),
            JoinType::Right => ("Right", true, Never, Unmatched),
            JoinType::Full => ("Full", true, Unmatched, Unmatched),
            JoinType::LeftSemi => ("Semi", false, Matched, Never),
            JoinType::RightSemi => ("Right semi", false, Never, Matched),
            JoinType::LeftAnti => ("Anti", false, Unmatched, Never),
            JoinType::RightAnti => ("Right anti", false, Never, Unmatched),
            JoinType::LeftMark => ("Mark", false, Marked, Never),
            JoinType::RightMark => ("Right mark", false, Never, Marked),
        };
        let label = format!("{name} join{}", on.text());
        let pair_schema = schema_of([left.types(), right.types()].concat());
        let shown = if left_alone == Never { right.types() } else { left.types() };
        let mark = (left_alone == Marked || right_alone == Marked).then_some(DataType::Boolean);
        let schema = match has_pairs {
            true => pair_schema.clone(),
            false => schema_of(shown.into_iter().chain(mark)),
        };
        let Sides { left: left_keys, right: mut right_keys } = on.keys;
        for (right, left) in right_keys.iter_mut().zip(&left_keys) {
            right.data_type.clone_from(&left.data_type);
        }
        let mut side = |input: Arc<Node>, keys, alone, holds| {
            let width = input.width();
            let (input, columns) = extend(input, keys);
            let layout =
                self.layout(holds, &input.schema, Key { columns, nulls_match: on.nulls_match });
            (input, JoinInput { layout, width, alone })
        };
        let (left_node, left) = side(left, left_keys, left_alone, "left rows");
        let (right_node, right) = side(right, right_keys, right_alone, "right rows");
        let filter = on.filter.map(|filter| Filter(filter.expr));
        let sides = Sides { left, right };
        let join = Join { sides, has_pairs, filter, pair_schema, schema: schema.clone() };
        node(label, &schema, join, [left_node, right_node])
    }

    /// `x NOT IN (ys)` holds if no y equals x, no y is null, and x is not null or there is no y.
    fn not_in(&mut self, [left, right]: [Arc<Node>; 2], equal: Condition) -> Result<Arc<Node>> {
        let (x, y) = (equal.keys.left[0].clone(), equal.keys.right[0].clone());
        let right = shared(right);
        let ys = project(right.clone(), vec![y]);
        let is_null = self.value(&column_at(0).is_null(), &scope_of(&ys)?)?;
        let kinds = self.distinct(project(ys, vec![is_null]));
        let width = left.width();
        let (unequal, positions) = extend(self.joined([left, right], equal), vec![x]);
        let both = DFSchema::try_from(schema_of([unequal.types(), kinds.types()].concat()));
        let [x, y_is_null] = [positions[0], unequal.width()].map(column_at);
        let mut unknown =
            self.value(&x.is_null().or(y_is_null), &both.map_err(from_datafusion)?)?;
        unknown.text = "a null on either side of NOT IN".to_owned();
        let (kind, keys) = (JoinType::LeftAnti, Default::default());
        let on = Condition { kind, keys, nulls_match: true, filter: Some(unknown) };
        Ok(select(self.joined([unequal, kinds], on), 0..width))
    }
}

impl Condition {
    fn text(&self) -> String {
        let sign = if self.nulls_match { "<=>" } else { "=" };
        let keys = self.keys.left.iter().zip(&self.keys.right);
        let keys = keys.map(|(left, right)| format!("{} {sign} {}", left.text, right.text));
        let terms =
            Vec::from_iter(keys.chain(self.filter.iter().map(|filter| filter.text.clone())));
        if terms.is_empty() { String::new() } else { format!(" on {}", terms.join(" AND ")) }
    }
}
