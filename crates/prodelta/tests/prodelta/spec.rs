//! The table of features in `spec/` stays true to the code.

use std::fs::read_to_string;
use std::path::Path;

use prodelta_log::protocol::Feature;

#[test]
fn every_supported_feature_is_listed_with_tests_that_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = read_to_string(root.join("../../spec/features.md")).unwrap();
    for feature in Feature::SUPPORTED {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{}` |", feature.name)));
        assert!(row.is_some_and(|row| row.contains("::")), "{} has no test", feature.name);
    }
    for (module, test) in page.split('`').filter_map(|quoted| quoted.rsplit_once("::")) {
        let file = root.join(format!("tests/prodelta/{}.rs", module.replace("::", "/")));
        assert!(read_to_string(file).unwrap().contains(&format!("fn {test}(")), "{module}::{test}");
    }
}
