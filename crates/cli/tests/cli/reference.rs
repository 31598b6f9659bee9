//! `docs/commands.md` is the help text. `PRODELTA_BLESS=1 cargo test --workspace` rewrites it.

use std::path::Path;

use crate::support::Shell;

const INTRODUCTION: &str = "# Command reference\n\n\
    This page is generated from `--help`. [Command line](cli.md) explains how the commands behave.\n";

/// The help of `command` and of all below it. Only the first shows the global options.
fn sections(shell: &Shell, command: &str) -> String {
    let help = shell.ok(&format!("{command} -h"));
    let is_new = |paragraph: &&str| command.is_empty() || !paragraph.starts_with("Global options:");
    let paragraphs: Vec<_> = help.trim_end().split("\n\n").filter(is_new).collect();
    let text =
        Vec::from_iter(paragraphs.join("\n\n").lines().map(|line| line.trim_end().to_owned()));
    let level = if command.matches(' ').count() > 1 { "###" } else { "##" };
    let mut page = format!("\n{level} prodelta{command}\n\n```text\n{}\n```\n", text.join("\n"));

    let lists =
        paragraphs.iter().filter(|it| it.starts_with("Commands:") || it.starts_with("Changes:"));
    let names =
        lists.flat_map(|list| list.lines().filter_map(|l| l.strip_prefix("  ")?.split(' ').next()));
    for name in names.filter(|name| !["", "help"].contains(name)) {
        page += &sections(shell, &format!("{command} {name}"));
    }
    page
}

#[test]
fn the_command_reference_is_current() {
    let page = INTRODUCTION.to_owned() + &sections(&Shell::new(), "");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/commands.md");
    if std::env::var_os("PRODELTA_BLESS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(stored == page, "docs/commands.md is stale: run this test with PRODELTA_BLESS=1");
}
