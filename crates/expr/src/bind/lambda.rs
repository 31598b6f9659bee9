//! Lambdas, such as the `x -> x + n` in `transform(items, x -> x + n)`.
//!
//! A body is an ordinary expression over a batch of its own. That batch has a column for each
//! parameter, and then one for each outer column that the body captures.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use arrow::array::{Array, ArrayRef, UInt64Array, new_empty_array};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

use super::Binder;
use crate::bound::Op;
use crate::eval::{self, Args, Value, check_elements, weight};
use crate::syntax::{Ast, Form};
use crate::{BoundExpr, Scope};

/// A body that fails is evaluated again, so the work on an error multiplies with each level.
const MAX_LEVELS: usize = 6;

/// How many captured values are copied for one evaluation of a body.
const CHUNK_WEIGHT: usize = 1 << 20;

/// A lambda whose parameters have no types yet.
pub(crate) struct Lambda {
    parameters: Vec<String>,
    body: Ast,
    scope: Scope,
    variables: Vec<(String, BoundExpr)>,
    depth: usize,
    /// Counts the nodes of the bound body, which are no operands of the call.
    nodes: Rc<Cell<usize>>,
}

/// A bound lambda.
pub(crate) struct Closure {
    body: BoundExpr,
    parameters: usize,
    /// Where the captured columns are among the arguments of the call.
    captures: Range<usize>,
}

impl Lambda {
    pub(super) fn new(
        outer: &Binder,
        names: &[String],
        body: &Ast,
        depth: usize,
        nodes: &Rc<Cell<usize>>,
    ) -> Result<Self> {
        if levels(body) >= MAX_LEVELS {
            return Err(Error::invalid(format!(
                "lambdas are nested more than {MAX_LEVELS} levels deep"
            )));
        }
        Ok(Self {
            parameters: names.iter().map(|name| name.to_lowercase()).collect(),
            body: body.clone(),
            scope: outer.scope.clone(),
            variables: outer.variables.to_vec(),
            depth,
            nodes: nodes.clone(),
        })
    }

    pub(crate) fn parameters(&self) -> usize {
        self.parameters.len()
    }

    /// Binds the body, passes it through `convert`, and adds the columns that it captures to
    /// `args`.
    pub(crate) fn bind(
        &self,
        types: &[ArrowType],
        args: &mut Vec<BoundExpr>,
        convert: impl FnOnce(BoundExpr) -> Result<BoundExpr>,
    ) -> Result<Closure> {
        if self.parameters.len() != types.len() {
            let (expected, found) = (types.len(), self.parameters.len());
            return Err(Error::invalid(format!(
                "the lambda needs {expected} parameters, not {found}"
            )));
        }
        // Parameters are numbered down from the top, where no table has columns.
        let first = usize::MAX - self.variables.len();
        let mut variables = self.variables.clone();
        for (at, (name, data_type)) in self.parameters.iter().zip(types).enumerate() {
            if self.parameters[..at].contains(name) {
                return Err(Error::invalid(format!(
                    "the lambda has two parameters called `{name}`"
                )));
            }
            variables.push((name.clone(), BoundExpr::column(first - at, data_type.clone())));
        }
        let binder = Binder { scope: &self.scope, variables: &variables };
        let body = convert(binder.bind(&self.body, self.depth + 1)?)?;
        self.nodes.set(self.nodes.get() + body.size());

        let parameter = |column: usize| first.checked_sub(column).filter(|at| *at < types.len());
        let mut captured = columns(&body);
        captured.retain(|column, _| parameter(*column).is_none());
        let body = body.reindex(|column| {
            parameter(column).unwrap_or_else(|| types.len() + captured.range(..column).count())
        });
        let captures = args.len()..args.len() + captured.len();
        args.extend(captured.into_values());
        Ok(Closure { body, parameters: types.len(), captures })
    }
}

fn levels(ast: &Ast) -> usize {
    let inner = ast.args.iter().map(levels).max().unwrap_or(0);
    inner + usize::from(matches!(ast.form, Form::Lambda(_)))
}

fn columns(body: &BoundExpr) -> BTreeMap<usize, BoundExpr> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![body]);
    while let Some(expr) = pending.pop() {
        if let Op::Column(number) = expr.op() {
            found.insert(*number, expr.clone());
        }
        pending.extend(expr.args());
    }
    found
}

impl Closure {
    pub(crate) fn data_type(&self) -> &ArrowType {
        self.body.data_type()
    }

    /// Calls the lambda once for each of `rows`, the row of `args` from which that call captures.
    /// Surplus `parameters` are ignored.
    pub(crate) fn call(
        &self,
        args: &Args,
        rows: &[usize],
        parameters: &[ArrayRef],
    ) -> Result<ArrayRef> {
        let captured = &args.values()[self.captures.clone()];
        let (mut results, mut start, mut copied, mut made) = (Vec::new(), 0, 0, 0);
        for (at, row) in rows.iter().enumerate() {
            let weigh = |value: &Value| {
                weight(value.array(), value.position(*row)..value.position(*row) + 1)
            };
            copied += captured.iter().map(weigh).sum::<usize>();
            if copied < CHUNK_WEIGHT && at + 1 < rows.len() {
                continue;
            }
            let chunk = &rows[start..=at];
            let own = parameters.iter().take(self.parameters);
            let mut columns = Vec::from_iter(own.map(|values| values.slice(start, chunk.len())));
            for value in captured {
                let positions = chunk.iter().map(|row| value.position(*row) as u64);
                columns.push(take(value.array(), &UInt64Array::from_iter_values(positions), None)?);
            }
            let result = eval::evaluate(&self.body, &columns, chunk.len())?;
            let result = match result {
                Value::Scalar(ref one) => {
                    check_elements(weight(one, 0..1).saturating_mul(chunk.len()))?;
                    result.into_array(chunk.len())?
                }
                Value::Rows(values) => values,
            };
            made += weight(&result, 0..result.len());
            check_elements(made)?;
            results.push(result);
            (start, copied) = (at + 1, 0);
        }
        if results.is_empty() {
            return Ok(new_empty_array(self.data_type()));
        }
        Ok(concat(&Vec::from_iter(results.iter().map(AsRef::as_ref)))?)
    }
}
