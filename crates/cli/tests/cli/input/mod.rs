//! Input files, as people save them.

mod binary;
mod csv;
mod folders;
mod json;
mod large;
mod rejects;
mod round_trip;
mod values;
mod whole;
mod workbooks;

use crate::support::Shell;

/// The columns of `table`, each as `name type`.
fn columns(shell: &Shell, table: &str) -> String {
    let info = shell.json(&format!("info {table}"));
    let column = |column: &serde_json::Value| {
        format!("{} {}", column["name"], column["type"]).replace('"', "")
    };
    info["columns"].as_array().unwrap().iter().map(column).collect::<Vec<_>>().join(", ")
}

/// The columns and the rows, as CSV, of a new table that is made from one file.
#[track_caller]
fn load(file: &str, bytes: impl AsRef<[u8]>, options: &str) -> (String, String) {
    let shell = Shell::new();
    shell.write(file, bytes);
    shell.ok(&format!("write t {file} {options}"));
    let rows = shell.ok("scan t");
    (columns(&shell, "t"), rows.split_once('\n').unwrap().1.to_owned())
}
