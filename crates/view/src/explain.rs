//! Drawing a view's graph.

use std::sync::Arc;

use prodelta_core::Result;
use prodelta_refs::TableHandle;
use prodelta_sql::Dialect;

use crate::graph::Node;
use crate::metadata::ViewMetadata;
use crate::plan::Query;
use crate::sources::GivenSources;
use crate::state::Run;

/// The work of `Table::explain_view`: the query, its operators with the size of their state, and
/// the versions of its sources, as text.
pub async fn explain(view: &TableHandle) -> Result<String> {
    let explained = async {
        let metadata = ViewMetadata::of(&view.latest().await?).await?;
        let query = Query::parse(&metadata.sql, metadata.dialect)?;
        let sources =
            GivenSources::default().latest(&query.tables()?, view.log(), Some(&metadata)).await?;
        let plan = query.plan(&sources, view.storage().context().now_ms()).await?;
        let is_current = plan.root.fingerprint() == metadata.fingerprint;
        let state = if is_current { metadata.state.as_slice() } else { &[] };
        let mut drawing = Drawing {
            lines: vec![metadata.sql.trim().to_owned(), String::new()],
            state,
            seen: Vec::new(),
        };
        drawing.add(&plan.root, "", "");
        let mut lines = drawing.lines;
        lines.push(String::new());
        lines.push(match &plan.why_recomputed {
            Some(why) => {
                format!("A refresh recomputes the view, and commits the difference: {why}.")
            }
            None => {
                "A refresh is incremental, unless most rows of the sources have changed.".to_owned()
            }
        });
        for (name, known) in &metadata.sources {
            let latest = sources.get(name).map_or(known.version, |snapshot| snapshot.version());
            lines.push(format!(
                "{name}: version {} of {latest}, at {}",
                known.version, known.location
            ));
        }
        if metadata.dialect == Dialect::DataFusion {
            lines.push("The query has DataFusion's literals and operators.".to_owned());
        }
        lines.extend((!is_current).then(|| "The next refresh rebuilds the view.".to_owned()));
        Ok(lines.join("\n"))
    };
    explained.await.map_err(|error: prodelta_core::Error| error.with_table(view.storage()))
}

struct Drawing<'a> {
    lines: Vec<String>,
    state: &'a [Vec<Run>],
    /// The nodes drawn so far. A node that several others read is drawn in full only once.
    seen: Vec<Arc<Node>>,
}

impl Drawing<'_> {
    /// Draws `node` and its inputs. `first` is the prefix of the node's own line, and `rest` the
    /// prefix of the lines below it.
    fn add(&mut self, node: &Arc<Node>, first: &str, rest: &str) {
        if self.seen.iter().any(|seen| Arc::ptr_eq(seen, node)) {
            return self.lines.push(format!("{first}{} (as above)", node.label));
        }
        self.seen.push(node.clone());
        self.lines.push(format!("{first}{}", node.label));
        for layout in node.operator.layouts() {
            let amount = self.state.get(layout.number).map(|runs| {
                let sum = |of: fn(&Run) -> u64| runs.iter().map(of).fold(0, u64::saturating_add);
                let (rows, bytes) = (sum(|run| run.rows), sum(|run| run.data_bytes));
                format!(": {rows} stored, in {} kB", bytes.div_ceil(1000))
            });
            self.lines.push(format!(
                "{rest}│  keeps {}{}",
                layout.holds,
                amount.unwrap_or_default()
            ));
        }
        for (at, input) in node.inputs.iter().enumerate() {
            let (branch, below) =
                if at + 1 == node.inputs.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.add(input, &format!("{rest}{branch}"), &format!("{rest}{below}"));
        }
    }
}
