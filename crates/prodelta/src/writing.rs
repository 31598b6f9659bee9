//! The operations that change a [`Table`]'s rows.

pub use prodelta_write::{
    Clause, Create, Delete, Ingest, Ingested, Input, Merge, Outcome, Rejected, RowOperation,
    StagedFiles, StreamWriter, Transaction, Update, Write, WriteMode,
};

use crate::{Expr, Result, Schema, Snapshot, Table};

/// Gives a [`Snapshot`] the method `begin`.
pub trait Begin {
    /// Starts a transaction at this state. Every commit since is checked against what it reads
    /// and changes, so it cannot lose an update.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |table, _| {
    /// use prodelta::Begin;
    ///
    /// let mut transaction = table.snapshot().await?.begin();
    /// transaction.run(table.append(orders(&[(4, "open", 42)]))).await?;
    /// transaction.run(table.update().set("status", "'paid'").filter("id = 4")).await?;
    /// assert_eq!(transaction.message("order 4").await?.version, 1);
    /// # Ok(()) });
    /// ```
    fn begin(&self) -> Transaction;
}

impl Begin for Snapshot {
    fn begin(&self) -> Transaction {
        prodelta_write::begin(self)
    }
}

impl Table {
    /// Creates an empty table. Writing rows creates one too, but only a `schema` can declare
    /// NOT NULL, defaults, generated columns and identity columns.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |_, folder| {
    /// use prodelta::{DataType, Field, Schema, Table};
    ///
    /// let schema = Schema::new([
    ///     Field::new("id", DataType::Long).not_null(),
    ///     Field::new("status", DataType::String).with_default("'open'"),
    /// ]);
    /// let table = Table::new(format!("{folder}/empty"))?;
    /// assert_eq!(table.create(schema).partition_by(["status"]).await?.version, 0);
    /// # Ok(()) });
    /// ```
    pub fn create(&self, schema: Schema) -> Create {
        prodelta_write::create(&self.handle, schema)
    }

    /// Appends `rows`, and creates the table if there is none.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |table, _| {
    /// let batch = orders(&[(4, "open", 42)]);
    /// assert!(table.append(batch.clone()).txn("ingest", 7).await?.committed);
    /// // A job that is run again adds nothing.
    /// assert!(!table.append(batch).txn("ingest", 7).await?.committed);
    /// # Ok(()) });
    /// ```
    pub fn append(&self, rows: impl Into<Input>) -> Write {
        prodelta_write::write(&self.handle, rows.into())
    }

    /// Replaces all the table's rows with `rows`, and creates the table if there is none.
    pub fn overwrite(&self, rows: impl Into<Input>) -> Write {
        self.write(rows).mode(WriteMode::Overwrite)
    }

    /// Writes `rows` in a [mode](Write::mode) of the caller's choice.
    pub fn write(&self, rows: impl Into<Input>) -> Write {
        self.append(rows)
    }

    /// Deletes the rows for which `predicate` is true.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # doc::run(async |table, _| {
    /// use prodelta::{col, lit};
    ///
    /// table.delete("amount > 100").await?;
    /// let from_a_user = "void";
    /// let outcome = table.delete(col("status").eq(lit(from_a_user))).await?;
    /// assert_eq!(outcome.metrics["numDeletedRows"], 1);
    /// # Ok(()) });
    /// ```
    pub fn delete(&self, predicate: impl Into<Expr>) -> Delete {
        prodelta_write::delete(&self.handle, predicate.into())
    }

    /// Updates rows. Say how with [`set`](Update::set), and which with [`filter`](Update::filter).
    pub fn update(&self) -> Update {
        prodelta_write::update(&self.handle)
    }

    /// Merges `source` into the table. In `on`, the table is `t` and the source is `s`.
    ///
    /// ```
    /// # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
    /// # use doc::orders;
    /// # doc::run(async |table, _| {
    /// use prodelta::Clause;
    ///
    /// let outcome = table
    ///     .merge(orders(&[(1, "paid", 5), (2, "void", 0), (4, "open", 42)]), "t.id = s.id")
    ///     .when_matched(Clause::delete().when("s.status = 'void'"))
    ///     .when_matched(Clause::update().set("amount", "t.amount + s.amount"))
    ///     .when_not_matched(Clause::insert_all())
    ///     .await?;
    /// assert_eq!(outcome.metrics["numTargetRowsUpdated"], 1);
    /// # Ok(()) });
    /// ```
    pub fn merge(&self, source: impl Into<Input>, on: impl Into<Expr>) -> Merge {
        prodelta_write::merge(&self.handle, source.into(), Some(on.into()))
    }

    /// Merges `source` by the columns of `key`, in which null equals null. Without any, the key is
    /// the table's `prodelta.key`.
    ///
    /// The key `_row_id` writes the rows of a [scan with IDs](crate::Scan::row_ids) back.
    pub fn merge_on_key(
        &self,
        source: impl Into<Input>,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> Merge {
        prodelta_write::merge_on_key(
            &self.handle,
            source.into(),
            key.into_iter().map(Into::into).collect(),
        )
    }

    /// Updates the rows whose `key` is in `source` with the columns that it has, and inserts the
    /// rest of `source`. It creates the table if there is none, with `key` as its `prodelta.key`.
    pub fn upsert(
        &self,
        source: impl Into<Input>,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> Merge {
        let merge = self.merge_on_key(source, key);
        merge.when_matched(Clause::update_all()).when_not_matched(Clause::insert_all())
    }

    /// Writes `rows` to data files, without committing them. Any number of workers may do so, and
    /// hand their files to one [`transaction`](Self::transaction).
    pub async fn stage(&self, rows: impl Into<Input>) -> Result<StagedFiles> {
        prodelta_write::stage(&self.handle, rows.into()).await
    }

    /// Stages Parquet files that the caller has put into the table's folder.
    ///
    /// `paths` are relative to it, with a `column=value` folder for each partition column. The
    /// files' columns must have the table's types, and their rows must satisfy its constraints.
    pub async fn stage_parquet(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<StagedFiles> {
        prodelta_write::stage_parquet(&self.handle, paths.into_iter().map(Into::into).collect())
            .await
    }

    /// Starts a [`StreamWriter`] that appends messages exactly once. It goes on where the last one
    /// with the same `name` left off.
    pub fn ingest(&self, name: impl Into<String>) -> Ingest {
        prodelta_write::ingest(&self.handle, name.into())
    }

    /// Starts a transaction at the state that is the latest when it is first used.
    pub fn transaction(&self) -> Transaction {
        prodelta_write::transaction(&self.handle)
    }
}
