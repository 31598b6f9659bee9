//! Working around what DataFusion 56 gets wrong.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{DFSchema, NullEquality, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinConstraint, JoinType, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use prodelta_core::{Error, Result};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// An optimizer rule that is skipped for the plans that it would get wrong.
#[derive(Debug)]
struct Guarded {
    rule: Rule,
    must_skip: Guard,
}

/// Whether to leave a plan as it is. It fails if the plan cannot be run without the rule.
type Guard = fn(&LogicalPlan) -> DataFusionResult<bool>;

pub(super) fn guarded(rule: Rule) -> Rule {
    let must_skip: Guard = match rule.name() {
        // These two would mix the keys of `=` with those of `IS NOT DISTINCT FROM`.
        "extract_equijoin_predicate" => |plan| Ok(matches_nulls(plan)),
        "eliminate_cross_join" => |plan| {
            Ok(any_step(plan, |step| {
                matches_nulls(step)
                    && matches!(step, LogicalPlan::Join(join) if join.join_type == JoinType::Inner)
            }))
        },
        "decorrelate_predicate_subquery" => |plan| super::exists::check(plan).map(|()| false),
        _ => return rule,
    };
    Arc::new(Guarded { rule, must_skip })
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> DataFusionResult<Transformed<LogicalPlan>> {
        if (self.must_skip)(&plan)? {
            Ok(Transformed::no(plan))
        } else {
            self.rule.rewrite(plan, config)
        }
    }
}

fn matches_nulls(step: &LogicalPlan) -> bool {
    matches!(step, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull)
}

fn any_step(plan: &LogicalPlan, holds: impl Fn(&LogicalPlan) -> bool) -> bool {
    let next =
        |step: &_| if holds(step) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
    matches!(plan.apply_with_subqueries(|step| Ok(next(step))), Ok(TreeNodeRecursion::Stop))
}

/// Refuses the outer joins with `USING` whose key DataFusion would lose. It takes the key from one
/// side only, so the key is null in the other side's unmatched rows. That side is the left one,
/// except under `SELECT *`.
pub(super) fn check_using(plan: &LogicalPlan, selects_all: bool) -> Result<()> {
    let loses_keys = any_step(plan, |step| match step {
        LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using => {
            matches!(join.join_type, JoinType::Right | JoinType::Full)
                || (join.join_type == JoinType::Left && selects_all)
        }
        _ => false,
    });
    match loses_keys {
        true => Err(Error::unsupported("this outer join with USING or NATURAL is not supported")
            .with_hint(
                "DataFusion would lose the key of an unmatched row. Write the join with ON.",
            )),
        false => Ok(()),
    }
}

/// Gives the text in `map['key']` the type of our maps' keys.
#[derive(Debug)]
pub(super) struct MapKeys;

impl FunctionRewrite for MapKeys {
    fn name(&self) -> &'static str {
        "map_keys_as_views"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> DataFusionResult<Transformed<Expr>> {
        let mut is_changed = false;
        if let Expr::ScalarFunction(call) = &mut expr
            && call.name() == "get_field"
            && let [parent, path @ ..] = call.args.as_mut_slice()
            && let Ok(mut within) = parent.get_type(schema)
        {
            for step in path {
                let Expr::Literal(key, _) = step else { break };
                let name = key.try_as_str().flatten().map(str::to_owned);
                within = match &within {
                    DataType::Map(entries, _)
                        if let DataType::Struct(pair) = entries.data_type() =>
                    {
                        if name.is_some() && *pair[0].data_type() == DataType::Utf8View {
                            (*key, is_changed) = (ScalarValue::Utf8View(name), true);
                        }
                        pair[1].data_type().clone()
                    }
                    DataType::Struct(fields)
                        if let Some((_, field)) = name.and_then(|name| fields.find(&name)) =>
                    {
                        field.data_type().clone()
                    }
                    _ => break,
                };
            }
        }
        Ok(Transformed::new_transformed(expr, is_changed))
    }
}
