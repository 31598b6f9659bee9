//! The sections of PROTOCOL.md that findings cite.

use std::fmt::Display;

use prodelta_core::Error;

/// A section of PROTOCOL.md, by its heading.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Clause(&'static str);

impl Clause {
    pub(crate) const ADD_AND_REMOVE: Self = Self("Add File and Remove File");
    pub(crate) const ADD_CDC_FILE: Self = Self("Add CDC File");
    pub(crate) const APPEND_ONLY: Self = Self("Append-only Tables");
    pub(crate) const CHANGE_DATA_FILES: Self = Self("Change Data Files");
    pub(crate) const CHANGE_METADATA: Self = Self("Change Metadata");
    pub(crate) const CHECK_CONSTRAINTS: Self = Self("CHECK Constraints");
    pub(crate) const CHECKPOINTS: Self = Self("Checkpoints");
    pub(crate) const CLUSTERED_TABLE: Self = Self("Clustered Table");
    pub(crate) const COLUMN_MAPPING: Self = Self("Column Mapping");
    pub(crate) const CONSISTENCY: Self = Self("Consistency Between Table Metadata and Data Files");
    pub(crate) const DATA_FILES: Self = Self("Data Files");
    pub(crate) const DEFAULT_COLUMNS: Self = Self("Default Columns");
    pub(crate) const DELETION_VECTORS: Self = Self("Deletion Vectors");
    pub(crate) const DOMAIN_METADATA: Self = Self("Domain Metadata");
    pub(crate) const GENERATED_COLUMNS: Self = Self("Generated Columns");
    pub(crate) const ICEBERG_V1: Self = Self("Iceberg Compatibility V1");
    pub(crate) const ICEBERG_V2: Self = Self("Iceberg Compatibility V2");
    pub(crate) const IDENTITY_COLUMNS: Self = Self("Identity Columns");
    pub(crate) const IN_COMMIT_TIMESTAMPS: Self = Self("In-Commit Timestamps");
    pub(crate) const INVARIANTS: Self = Self("Column Invariants");
    pub(crate) const LOG_ENTRIES: Self = Self("Delta Log Entries");
    pub(crate) const PARTITION_VALUES: Self = Self("Partition Value Serialization");
    pub(crate) const PROTOCOL_EVOLUTION: Self = Self("Protocol Evolution");
    pub(crate) const RECONCILIATION: Self = Self("Action Reconciliation");
    pub(crate) const ROW_TRACKING: Self = Self("Row Tracking");
    pub(crate) const SCHEMA: Self = Self("Schema Serialization Format");
    pub(crate) const STATISTICS: Self = Self("Per-file Statistics");
    pub(crate) const TABLE_FEATURES: Self = Self("Table Features");
    pub(crate) const TIMESTAMP_NTZ: Self = Self("Timestamp without timezone (TimestampNtz)");
    pub(crate) const TYPE_WIDENING: Self = Self("Type Widening");
    pub(crate) const V2_CHECKPOINT: Self = Self("V2 Checkpoint Table Feature");
    pub(crate) const VARIANT: Self = Self("Variant Data Type");
    pub(crate) const VARIANT_SHREDDING: Self = Self("Variant Shredding");
    pub(crate) const VERSION_CHECKSUM: Self = Self("Version Checksum File");

    /// The finding that `what` breaks this clause.
    pub(crate) fn broken(self, what: impl Display) -> Error {
        Error::corrupt(format!("{what} (PROTOCOL.md, \"{}\")", self.0))
    }
}

/// The outcome of some checks.
#[derive(Debug, Clone, Default)]
pub(crate) struct Findings {
    pub(crate) problems: Vec<Error>,
    /// The rules that could not be judged, each with the reason.
    pub(crate) unchecked: Vec<String>,
}

impl Findings {
    pub(crate) fn add(&mut self, clause: Clause, what: impl Display) {
        self.problems.push(clause.broken(what));
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.problems.extend(other.problems);
        self.unchecked.extend(other.unchecked);
    }

    /// Adds `context` to each problem.
    pub(crate) fn map(self, context: impl Fn(Error) -> Error) -> Self {
        Self { problems: self.problems.into_iter().map(context).collect(), ..self }
    }
}
