//! Transcripts: commands, each followed by what it prints.

use super::{Shell, text};

const PROMPT: &str = "$ prodelta ";
const SORT: &str = " | sort-rows";

impl Shell {
    /// Runs the commands of a transcript, and compares the whole of it with what happens.
    ///
    /// ```text
    /// $ prodelta scan t --where "name = 'a'" | sort-rows
    /// standard output, sorted below its first line if the command ends as above
    /// ! standard error
    /// [exit 1]
    /// ```
    ///
    /// The first line's indentation is removed from all, and the exit status is shown unless it
    /// is 0. `[..]` matches any text within a line. The temporary folder's path is left out.
    #[track_caller]
    pub(crate) fn check(&self, transcript: &str) {
        let transcript = transcript.trim_start_matches('\n').trim_end();
        let indent = transcript.len() - transcript.trim_start().len();
        let wanted: Vec<_> = transcript.lines().map(|l| l.get(indent..).unwrap_or("")).collect();
        let commands = wanted.iter().filter_map(|line| line.strip_prefix(PROMPT));
        let got: Vec<_> = commands.flat_map(|command| self.record(command)).collect();
        let first_difference = (0..wanted.len().max(got.len())).find(|&index| {
            !wanted.get(index).zip(got.get(index)).is_some_and(|(line, got)| matches(line, got))
        });
        if let Some(index) = first_difference {
            let wanted = wanted.get(index).unwrap_or(&"the end");
            panic!("line {} should be `{wanted}` in:\n{}\n", index + 1, got.join("\n"));
        }
    }

    /// Checks the `console` block of a page, which first shows its input files with `cat`.
    #[track_caller]
    pub(crate) fn check_page(&self, page: &str) {
        let example = page.split("```").find_map(|block| block.strip_prefix("console")).unwrap();
        let (files, transcript) = example.split_at(example.find(PROMPT).unwrap());
        let files = files.split("$ cat ").skip(1).filter_map(|file| file.split_once('\n'));
        files.for_each(|(name, content)| self.write(name, content));
        self.check(transcript);
    }

    fn record(&self, command: &str) -> Vec<String> {
        let output = self.run(command.strip_suffix(SORT).unwrap_or(command));
        let root = self.path("").display().to_string();
        let shown = |bytes| text(bytes).replace(&format!("file://{root}"), "").replace(&root, "");
        let mut lines = vec![format!("{PROMPT}{command}")];
        lines.extend(shown(&output.stdout).lines().map(str::to_owned));
        if let (true, Some(rows)) = (command.ends_with(SORT), lines.get_mut(2..)) {
            rows.sort();
        }
        lines.extend(shown(&output.stderr).lines().map(|line| format!("! {line}")));
        match output.status.code() {
            Some(0) => {}
            Some(code) => lines.push(format!("[exit {code}]")),
            None => lines.push(format!("[{}]", output.status)),
        }
        lines
    }
}

fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once("[..]") else {
        return pattern.trim_end() == line.trim_end();
    };
    line.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).any(|skip| rest.get(skip..).is_some_and(|rest| matches(pattern, rest)))
    })
}

#[test]
fn a_wildcard_matches_within_a_line() {
    assert!(matches("a[..]c[..]", "abbc"));
    assert!(!matches("a[..]c", "abcd") && !matches("a", "ab"));
}
