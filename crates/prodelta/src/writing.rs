//! The operations that change a [`Table`](crate::Table).
