//! Change plans and change feeds for any Delta Lake table.
