//! Tables in memory with random rows, and results as text.

use std::sync::Arc;

use fastrand::Rng;
use prodelta::arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringArray,
};
use prodelta::arrow::util::display::{ArrayFormatter, FormatOptions};
use prodelta::object_store::memory::InMemory;
use prodelta::{Result, Table, TableOptions};
use prodelta_datafusion::Session;

pub(crate) struct Lake {
    options: TableOptions,
    pub(crate) random: Rng,
    next_id: i64,
}

impl Lake {
    pub(crate) fn new(seed: u64, options: TableOptions) -> Self {
        let options = options.object_store(Arc::new(InMemory::new()));
        Self { options, random: Rng::with_seed(seed), next_id: 0 }
    }

    /// A lake whose table `a` has the rows of a query.
    pub(crate) async fn of(sql: &str) -> Self {
        let lake = Self::new(0, TableOptions::new());
        lake.table("a").append(Session::new().rows(sql).await.unwrap()).await.unwrap();
        lake
    }

    /// The rows of a query on `a` and `b`, which a view of it must have too.
    pub(crate) async fn queried_and_viewed(&mut self, sql: &str) -> Result<Vec<String>> {
        let name = format!("view{}", self.random.u64(..));
        let (session, view) = (self.session(&name), self.table(&name).create_view(sql));
        let view = view.source("a", &self.table("a")).source("b", &self.table("b"));
        let (queried, created) = (answer(&session, sql).await, view.await);
        assert_eq!(queried.is_ok(), created.is_ok(), "{sql}: {queried:?} {created:?}");
        let queried = queried?;
        assert_eq!(answer(&session, "SELECT * FROM v").await?, queried, "{sql}");
        Ok(queried)
    }

    pub(crate) fn table(&self, name: &str) -> Table {
        Table::with_options(format!("memory://lake/{name}"), self.options.clone()).unwrap()
    }

    /// A session that opens the paths `memory://lake/NAME`.
    pub(crate) fn open_session(&self) -> Session {
        self.session("v").paths(self.options.clone())
    }

    /// A session with the tables `a` and `b`, and the view `v`.
    pub(crate) fn session(&self, view: &str) -> Session {
        let session = Session::new().table("v", &self.table(view));
        session.table("a", &self.table("a")).table("b", &self.table("b"))
    }

    /// Rows with a fresh `id`. The other columns have few values and some nulls, but `k` has `keys`.
    pub(crate) fn rows(&mut self, count: i64, keys: i64) -> RecordBatch {
        self.next_id += count;
        let mut values = |most: i64| -> Vec<Option<i64>> {
            (0..count)
                .map(|_| (self.random.u8(..8) > 0).then(|| self.random.i64(0..most)))
                .collect()
        };
        let words = ["", "red", "a rather long text, which is not inlined", "é"];
        let price = Decimal128Array::from_iter(values(999).into_iter().map(|n| n.map(i128::from)));
        let columns: [(&str, ArrayRef); 6] = [
            ("k", Arc::new(Int64Array::from(values(keys)))),
            (
                "n",
                Arc::new(Int32Array::from_iter(values(9).into_iter().map(|n| Some(n? as i32 - 2)))),
            ),
            // Quarters add up exactly, in any order.
            (
                "x",
                Arc::new(Float64Array::from_iter(
                    values(40).into_iter().map(|n| Some(n? as f64 / 4.0)),
                )),
            ),
            ("Price", Arc::new(price.with_precision_and_scale(8, 2).unwrap())),
            (
                "s",
                Arc::new(StringArray::from_iter(
                    values(4).into_iter().map(|n| Some(words[n? as usize])),
                )),
            ),
            (
                "day",
                Arc::new(Date32Array::from_iter(
                    values(5).into_iter().map(|n| Some(n? as i32 + 20_000)),
                )),
            ),
        ];
        let ids = Arc::new(Int64Array::from_iter_values(self.next_id - count..self.next_id)) as _;
        let columns = [("id", ids)].into_iter().chain(columns);
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, of)| (name, of, true)))
            .unwrap()
    }
}

/// Each row of a statement's result as text, sorted.
pub(crate) async fn answer(session: &Session, sql: &str) -> Result<Vec<String>> {
    let (mut rows, options) = (Vec::new(), FormatOptions::new().with_null("null"));
    for batch in session.rows(sql).await?.into_batches().await? {
        let columns =
            batch.columns().iter().map(|values| ArrayFormatter::try_new(values, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let row = |at| Vec::from_iter(columns.iter().map(|column| column.value(at).to_string()));
        rows.extend((0..batch.num_rows()).map(|at| row(at).join("|")));
    }
    rows.sort();
    Ok(rows)
}
