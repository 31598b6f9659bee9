//! Views in format version 1, which `format_1/make.sh` stored.

use std::fs;
use std::path::Path;

use prodelta::lit;
use tempfile::TempDir;

use super::*;

fn copy(from: &Path, to: &Path, lake_url: &str) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match fs::read_to_string(&from) {
            _ if from.is_dir() => copy(&from, &to, lake_url),
            Ok(text) => fs::write(to, text.replace("file:///lake", lake_url)).unwrap(),
            Err(_) => drop(fs::copy(from, to).unwrap()),
        }
    }
}

/// A copy of the stored view `name`, and its source.
fn stored(name: &str) -> (TempDir, Table, Table) {
    let lake = TempDir::new().unwrap();
    let root = lake.path().canonicalize().unwrap();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/prodelta/views/format_1");
    copy(&fixtures, &root, &format!("file://{}", root.display()));
    (lake, Table::new(root.join(name)).unwrap(), Table::new(root.join("source")).unwrap())
}

#[tokio::test]
async fn a_view_that_was_right_keeps_its_meaning_and_its_state() {
    let (_lake, view, source) = stored("right");
    let (rows, schema) = (rows_of(&view).await, view.snapshot().await.unwrap().schema().clone());
    assert_eq!(rows[0], r#"half=1 share=0.0030 path="a\\t" one=1 rows=1"#);
    assert_sound(&view).await;
    assert!(!view.refresh_view().await.unwrap().committed);

    source.update().set("n", lit(7)).filter("id = 1").await.unwrap();
    let outcome = view.refresh_view().await.unwrap();
    assert!(!is_rebuild(&outcome) && outcome.warnings.is_empty(), "{outcome:?}");
    let wanted = [r#"half=3 share=0.0070 path="a\\t" one=1 rows=2"#];
    assert_eq!(rows_of(&view).await, wanted);
    // The record has the new format by now, and a rebuild must keep the meaning too.
    view.refresh_view().full().await.unwrap();
    assert_eq!(rows_of(&view).await, wanted);
    assert_eq!(view.snapshot().await.unwrap().schema(), &schema);
}

#[tokio::test]
async fn a_view_that_took_a_double_for_a_decimal_is_rebuilt_although_no_source_changed() {
    let (_lake, view, _) = stored("wrong");
    assert_eq!(rows_of(&view).await, [""; 0]);
    let outcome = view.refresh_view().await.unwrap();
    assert!(is_rebuild(&outcome) && outcome.warnings.len() == 1, "{outcome:?}");
    assert_eq!(rows_of(&view).await, ["half=1 price=129.95"]);
    assert_sound(&view).await;
    assert!(!view.refresh_view().await.unwrap().committed);
}

#[tokio::test]
async fn a_view_whose_integers_wrapped_around_fails() {
    let (_lake, view, _) = stored("wrapped");
    refused(view.refresh_view().await, ErrorKind::Invalid, "overflows bigint");
}
