//! Rows as weighted Arrow batches: equality, consolidation and spilling.
