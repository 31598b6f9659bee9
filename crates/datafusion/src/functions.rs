//! The table functions `table_at`, `changes`, `net_changes` and `diff`.
//!
//! DataFusion asks for a function's columns without waiting, and we must read the log for them.
//! So in a session, a call that is not known yet fails the planning, which is tried again once it
//! is. In another context, the call blocks.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use prodelta::{Changes, Diff, Error, Ref, Result};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::catalog::{Catalog, Name};
use crate::feed::{Feed, Request};
use crate::heads::Heads;
use crate::{DeltaProvider, external};

/// Each function's name, and what it takes after the table. Those after `|` may be left out.
const SIGNATURES: [(&str, &str); 4] = [
    ("table_at", "state |"),
    ("changes", "| since until key"),
    ("net_changes", "| since until key"),
    ("diff", "from to | key"),
];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    function: &'static str,
    table: Name,
    /// `None` stands for the default.
    arguments: Vec<Option<String>>,
}

/// The calls of one statement.
#[derive(Debug, Default)]
pub(crate) struct Calls {
    known: HashMap<Call, Arc<dyn TableProvider>>,
    unknown: Option<Call>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Functions(Arc<Mutex<Calls>>);

#[derive(Debug)]
struct Function {
    name: &'static str,
    parameters: &'static str,
    opener: Opener,
}

#[derive(Debug)]
enum Opener {
    BetweenPlannings(Functions),
    Blocking(Box<Catalog>),
}

/// Registers the functions in a context that plans each statement only once.
pub(crate) fn register_blocking(context: &SessionContext, catalog: &Catalog) {
    for (name, parameters) in SIGNATURES {
        let opener = Opener::Blocking(catalog.clone().into());
        context.register_udtf(name, Arc::new(Function { name, parameters, opener }));
    }
}

impl Functions {
    pub(crate) fn register(state: &mut SessionState) -> Self {
        let calls = Self::default();
        for (name, parameters) in SIGNATURES {
            let opener = Opener::BetweenPlannings(calls.clone());
            state.register_udtf(name, Arc::new(Function { name, parameters, opener }));
        }
        calls
    }

    /// The call that stopped the planning, if one did.
    pub(crate) fn take_unknown(&self) -> Option<Call> {
        self.lock().unknown.take()
    }

    pub(crate) async fn learn(
        &self,
        call: Call,
        catalog: &Catalog,
        heads: &mut Heads,
    ) -> Result<()> {
        let provider = call.open(catalog, heads).await?;
        self.lock().known.insert(call, provider);
        Ok(())
    }

    /// What the known calls of `function` give.
    pub(crate) fn known(&self, function: &str) -> Vec<Arc<dyn TableProvider>> {
        let calls = self.lock();
        let known = calls.known.iter().filter(|(call, _)| call.function == function);
        known.map(|(_, provider)| provider.clone()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Calls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call {
    async fn open(&self, catalog: &Catalog, heads: &mut Heads) -> Result<Arc<dyn TableProvider>> {
        let (table, _) = catalog.table(&self.table)?;
        let argument = |at: usize| self.arguments.get(at).cloned().flatten();
        let state = |at, default| argument(at).map_or(Ok(default), |text| text.parse());
        let key = argument(2)
            .map(|key| Vec::from_iter(key.split(',').map(|name| name.trim().to_owned())));
        let (first, second) = (state(0, Ref::empty())?, state(1, Ref::latest())?);
        if self.function == "table_at" {
            return Ok(Arc::new(DeltaProvider::among(heads, &table, &first).await?));
        }
        let request = |first, second| {
            if self.function == "diff" {
                return Request::Diff(key.into_iter().fold(table.diff(first, second), Diff::key));
            }
            let changes = table.changes().since(first).until(second);
            let changes = key.into_iter().fold(changes, Changes::key);
            Request::Changes(if self.function == "changes" { changes } else { changes.net() })
        };
        Feed::between(heads, &table, [first, second], request).await
    }

    fn open_blocking(&self, catalog: &Catalog) -> Result<Arc<dyn TableProvider>> {
        match Handle::try_current() {
            Ok(runtime) if runtime.runtime_flavor() == RuntimeFlavor::MultiThread => {
                tokio::task::block_in_place(|| {
                    runtime.block_on(self.open(catalog, &mut Heads::default()))
                })
            }
            _ => Err(Error::unsupported(format!(
                "outside a session, {} needs Tokio's multi-threaded runtime",
                self.function
            ))),
        }
    }
}

impl Function {
    fn parse(&self, arguments: &[Expr]) -> Option<Call> {
        let (needed, optional) = self.parameters.split_once('|')?;
        let [needed, optional] = [needed, optional].map(|names| names.split_whitespace().count());
        let is_quoted = matches!(arguments.first()?, Expr::Literal(..));
        let mut arguments = arguments.iter().map(|argument| match argument {
            Expr::Column(bare) => Some(Some(bare.flat_name())),
            Expr::Literal(value, _) => Some((!value.is_null()).then(|| value.to_string())),
            _ => None,
        });
        let (table, arguments) = (arguments.next()???, arguments.collect::<Option<Vec<_>>>()?);
        let has_needed = arguments.iter().take(needed).flatten().count() == needed;
        (has_needed && arguments.len() <= needed + optional).then_some(Call {
            function: self.name,
            table: if is_quoted { Name::Path(table) } else { Name::Given(table) },
            arguments,
        })
    }
}

impl TableFunctionImpl for Function {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        let call = self.parse(arguments.exprs()).ok_or_else(|| {
            let parameters = self.parameters.split_whitespace().filter(|name| *name != "|");
            let usage = format!("{}(table, {})", self.name, Vec::from_iter(parameters).join(", "));
            external(Error::invalid(format!("write the call as {usage}, with constants")))
        })?;
        let mut calls = match &self.opener {
            Opener::Blocking(catalog) => return call.open_blocking(catalog).map_err(external),
            Opener::BetweenPlannings(calls) => calls.lock(),
        };
        calls.known.get(&call).cloned().ok_or_else(|| {
            calls.unknown = Some(call);
            external(Error::internal("a table function was planned too early"))
        })
    }
}
