//! Reads and writes Delta Lake tables, and says what changed in them.
