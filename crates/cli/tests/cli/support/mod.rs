//! Running the binary in a temporary folder.

// Each test module uses only a part of this.
#![allow(dead_code)]

mod transcript;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A temporary folder in which commands run.
pub(crate) struct Shell(TempDir);

impl Shell {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder whose table `t` is a copy of `testdata/tables/NAME`.
    pub(crate) fn with_table(name: &str) -> Self {
        let shell = Self::new();
        copy_folder(&testdata(&format!("tables/{name}")), &shell.path("t"));
        shell
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(file)
    }

    pub(crate) fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(file), bytes).unwrap();
    }

    pub(crate) fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap()
    }

    /// `prodelta ARGUMENTS`, ready to start. Quotes group words, as in a shell.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_prodelta"));
        command.args(words(arguments)).current_dir(self.0.path());
        command.env_remove("COLUMNS").env_remove("CLICOLOR_FORCE");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Runs a command with `input` in a pipe to its standard input.
    pub(crate) fn pipe(&self, input: &[u8], arguments: &str) -> Output {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A command that fails need not read all of its input.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap()
        })
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{arguments}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    /// Runs a command that must exit with 1, and say `message` among other things.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str, message: &str) {
        let output = self.run(arguments);
        let said = text(&output.stderr);
        assert!(said.contains(message), "{arguments}: `{message}` is not in: {said}");
        assert_eq!(output.status.code(), Some(1), "{arguments}: {said}");
    }

    /// The lines that a command prints, sorted, since the order of rows is free.
    #[track_caller]
    pub(crate) fn sorted_lines(&self, arguments: &str) -> Vec<String> {
        let mut lines: Vec<_> = self.ok(arguments).lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// The report of a command, with `--json` added.
    #[track_caller]
    pub(crate) fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }
}

/// A path within `testdata/`.
pub(crate) fn testdata(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../testdata").join(path)
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in line.chars() {
        match (c, quote) {
            (' ', None) => words.extend(word.take()),
            ('\'' | '"', None) => (word, quote) = (word.or(Some(String::new())), Some(c)),
            _ if quote == Some(c) => quote = None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}
