//! Has the linker pack the program's relocations, where it can and the C library loads them that way.
//!
//! Unpacked they are several megabytes, which every start must read and which then stay in memory.
//! Packed, they need glibc 2.36. To build for an older one, set `PRODELTA_PORTABLE`.

use std::env::var;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

const FLAG: &str = "-Wl,-z,pack-relative-relocs";
const OPT_OUT: &str = "PRODELTA_PORTABLE";

fn main() -> io::Result<()> {
    writeln!(io::stdout(), "cargo::rerun-if-env-changed={OPT_OUT}")?;
    let is_native = var("HOST") == var("TARGET");
    let is_gnu_linux = var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu"));
    if var(OPT_OUT).is_err() && is_native && is_gnu_linux && works() == Some(true) {
        writeln!(io::stdout(), "cargo::rustc-link-arg-bins={FLAG}")?;
    }
    Ok(())
}

/// Whether a small program links with the flag, and then runs.
fn works() -> Option<bool> {
    let program = Path::new(&var("OUT_DIR").ok()?).join("trial");
    let source = program.with_extension("rs");
    std::fs::write(&source, r#"fn main() { print!("sound") }"#).ok()?;
    let mut rustc = Command::new(var("RUSTC").ok()?);
    rustc.arg(source).arg("-o").arg(&program).arg(format!("-Clink-arg={FLAG}"));
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").ok()?.split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let links = rustc.output().ok()?.status.success();
    Some(links && Command::new(program).output().ok()?.stdout == b"sound")
}
