//! What changed in a [`Table`](crate::Table).
