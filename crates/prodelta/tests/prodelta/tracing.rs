//! The spans and events that a subscriber sees.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Event, Instrument, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::{LookupSpan, Scope};

use crate::support::{Folder, Place, ids, scan};

const ROOT: &str = "this test";

/// Lines such as `write > commit: version=0`, of what happens within the span [`ROOT`].
#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<String>>>);

impl Lines {
    fn note<S: for<'a> LookupSpan<'a>>(
        &self,
        scope: Option<Scope<'_, S>>,
        record: impl FnOnce(&mut dyn tracing::field::Visit),
    ) {
        let names =
            Vec::from_iter(scope.into_iter().flat_map(Scope::from_root).map(|span| span.name()));
        if let [ROOT, within @ ..] = names.as_slice() {
            let mut line = within.join(" > ") + ":";
            record(&mut |field: &Field, value: &dyn Debug| line += &format!(" {field}={value:?}"));
            self.0.lock().unwrap().push(line);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        self.note(context.span_scope(id), |visitor| span.record(visitor));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        self.note(context.event_scope(event), |visitor| event.record(visitor));
    }
}

#[tokio::test]
async fn each_operation_is_a_span_that_reaches_into_its_worker_threads() {
    let lines = Lines::default();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines.clone()))
        .unwrap();
    let folder = Folder::empty(Place::Memory);
    let work = async {
        let table = folder.table();
        table.append(ids([1, 2, 3])).await?;
        scan(&table).await?;
        table.changes().stream().await?.into_batches().await?;
        table.checkpoint().await?;
        table.vacuum().await
    };
    work.instrument(tracing::info_span!(ROOT)).await.unwrap();
    let (lines, table) = (lines.0.lock().unwrap().clone(), format!("table={}", folder.url()));
    for expected in [
        "write: TABLE",
        "write > read_log: TABLE",
        "write: rows_written=3",
        "write > commit: operation=\"WRITE\"",
        "write > commit: message=committed version=0",
        "scan: TABLE version=0",
        "scan: rows_read=3",
        "plan_changes: TABLE",
        "read_changes: rows_read=3",
        "checkpoint: TABLE version=0",
        "vacuum: TABLE",
    ] {
        assert!(
            lines.contains(&expected.replace("TABLE", &table)),
            "no `{expected}` in {lines:#?}"
        );
    }
}
