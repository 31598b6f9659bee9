//! The commands that only read.

use crate::support::Shell;

#[test]
fn a_missing_table_fails_and_a_wrong_option_is_a_usage_error() {
    Shell::new().check(
        "
        $ prodelta scan nowhere
        ! Error: [..]nowhere[..]
        ! Hint: [..]
        [exit 1]
        $ prodelta scan t --limit many
        ! Error: invalid value 'many' for '--limit <N>': invalid digit found in string
        !
        ! For more information, try '--help'.
        [exit 2]
        ",
    );
}
