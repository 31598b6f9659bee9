//! A function for each fuzz target. It panics if prodelta does wrong by the bytes.

// A panic is how a target reports a finding.
#![allow(clippy::panic, clippy::unwrap_used)]

mod harness;
mod history;
mod log;
mod pages;
mod stored;
mod text;
mod values;

pub use self::harness::let_caught_panics_pass;
pub use self::history::history;
pub use self::log::{checkpoint, commit, crc, schema};
pub use self::pages::pages;
pub use self::stored::stored;
pub use self::text::{csv, expression};
pub use self::values::{deletion_vector, partition_value, statistics};

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    macro_rules! replay {
        ($($target:ident)*) => {$(
            #[test]
            fn $target() {
                let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus");
                let inputs = Vec::from_iter(fs::read_dir(corpus.join(stringify!($target))).unwrap());
                assert!(!inputs.is_empty());
                for input in inputs.into_iter().map(|entry| entry.unwrap().path()) {
                    println!("{}", input.display());
                    super::$target(&fs::read(input).unwrap());
                }
            }
        )*};
    }

    replay!(checkpoint commit crc csv deletion_vector expression history pages partition_value schema statistics stored);
}
