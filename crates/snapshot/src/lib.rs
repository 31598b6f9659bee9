//! The state of a Delta Lake table at one version, and its rows.
