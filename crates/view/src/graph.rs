//! A query as a graph of operators. A graph runs once.

use std::fmt::Write;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use prodelta_core::Context;
use prodelta_core::tasks::TryStream;
use prodelta_zset::ZSet;

use crate::change_size::ChangeSize;
use crate::sources::Snapshots;
use crate::state::{ArrangementLayout, ViewState};

/// The change of a node's output, as batches of weighted rows.
///
/// Batches may cancel each other, but every row in them belongs to the old or to the new output. So
/// an expression over them fails only where a recomputation would.
pub(crate) type Changes = TryStream<ZSet>;

pub(crate) trait Operator: Send + Sync {
    /// Turns the changes of the inputs into the changes of the output. No work is done until the
    /// stream is polled, and the state is complete only once the stream has been read to its end.
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes;

    /// The arrangements that the operator keeps between refreshes.
    fn layouts(&self) -> Vec<&ArrangementLayout> {
        Vec::new()
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    /// Describes the operator in `explain`. The fingerprint hashes it, so it must have every detail
    /// that affects the result.
    pub(crate) label: String,
    pub(crate) schema: SchemaRef,
    pub(crate) operator: Arc<dyn Operator>,
    pub(crate) inputs: Vec<Arc<Node>>,
}

/// One run of a graph.
pub(crate) struct Pass {
    pub(crate) sources: Snapshots,
    /// The source snapshots that the stored state reflects. `None` if the view is built from
    /// scratch, and the sources are read whole.
    pub(crate) old_sources: Option<Snapshots>,
    pub(crate) change_size: ChangeSize,
    pub(crate) state: Arc<ViewState>,
    pub(crate) context: Context,
}

impl Pass {
    pub(crate) fn new(
        sources: Snapshots,
        old_sources: Option<Snapshots>,
        state: Arc<ViewState>,
        context: &Context,
    ) -> Arc<Self> {
        let (change_size, context) = (ChangeSize::default(), context.clone());
        Arc::new(Self { sources, old_sources, change_size, state, context })
    }
}

impl Node {
    pub(crate) fn start(&self, pass: &Arc<Pass>) -> Changes {
        let inputs = self.inputs.iter().map(|input| input.start(pass)).collect();
        self.operator.clone().start(inputs, pass)
    }

    pub(crate) fn types(&self) -> Vec<DataType> {
        self.schema.fields().iter().map(|field| field.data_type().clone()).collect()
    }

    pub(crate) fn width(&self) -> usize {
        self.schema.fields().len()
    }

    /// A hash of the graph. A refresh reuses the stored state only if the fingerprint is unchanged.
    pub(crate) fn fingerprint(&self) -> String {
        // Another release of DataFusion may give a function other results.
        let mut text = datafusion::DATAFUSION_VERSION.split('.').take(1).collect();
        self.spell(&mut text);
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()))
    }

    fn spell(&self, text: &mut String) {
        let kept = Vec::from_iter(self.operator.layouts().iter().map(|layout| layout.number));
        let _infallible = write!(text, "({:?} {:?} {kept:?}", self.label, self.types());
        self.inputs.iter().for_each(|input| input.spell(text));
        text.push(')');
    }
}

/// The schema of a node. Within a graph, columns are known by position, and all are nullable.
pub(crate) fn schema_of(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields =
        types.into_iter().enumerate().map(|(at, of)| Field::new(format!("c{at}"), of, true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}
