//! Spark's aggregates and generators, spelled with the functions that DataFusion has.

use datafusion::sql::sqlparser::ast::FunctionArg::Unnamed;
use datafusion::sql::sqlparser::ast::FunctionArgExpr::Expr as Arg;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArgumentClause, FunctionArguments,
    Ident, OrderByExpr, OrderBySort, Value,
};
use prodelta_core::Result;

use super::syntax::call;

pub(super) fn respell(mut function: Function) -> Result<Expr> {
    let name = function.name.to_string().to_lowercase();
    let FunctionArguments::List(list) = &mut function.args else {
        return Ok(Expr::Function(function));
    };
    Ok(match (name.as_str(), &list.args[..]) {
        ("variance", _) => renamed(function, "var_samp"),
        ("explode", _) => renamed(function, "unnest"),
        ("count_if", [Unnamed(Arg(test))]) => {
            let true_or_null = call("nullif", [test.clone(), Expr::value(Value::Boolean(false))])?;
            list.args = vec![Unnamed(true_or_null.into())];
            renamed(function, "count")
        }
        ("collect_list" | "collect_set", [Unnamed(Arg(value))]) => {
            let value = value.clone();
            if name == "collect_set" {
                list.duplicate_treatment = Some(DuplicateTreatment::Distinct);
            }
            // Of no values, `array_agg` gives null and Spark an empty array.
            let values = renamed(skipping_nulls(function, value), "array_agg");
            call("coalesce", [values, call("make_array", [])?])?
        }
        ("max_by" | "min_by", [_, Unnamed(Arg(key))])
            if function.over.is_none() && list.clauses.is_empty() =>
        {
            let (key, mut order) = (key.clone(), OrderByExpr::from(Ident::new("")));
            let direction = if name == "min_by" { OrderBySort::Asc } else { OrderBySort::Desc };
            (order.expr, order.options.sort) = (key.clone(), Some(direction));
            list.args.truncate(1);
            list.clauses.push(FunctionArgumentClause::OrderBy(vec![order]));
            renamed(skipping_nulls(function, key), "first_value")
        }
        _ => Expr::Function(function),
    })
}

fn renamed(function: Function, name: &str) -> Expr {
    Expr::Function(Function { name: Ident::new(name).into(), ..function })
}

/// `aggregate`, without the rows in which `value` is null.
fn skipping_nulls(mut aggregate: Function, value: Expr) -> Function {
    let mut filter = Expr::IsNotNull(value.into());
    if let Some(own) = aggregate.filter.take() {
        let (left, right) = (filter.into(), Expr::Nested(own).into());
        filter = Expr::BinaryOp { left, op: BinaryOperator::And, right };
    }
    Function { filter: Some(filter.into()), ..aggregate }
}
