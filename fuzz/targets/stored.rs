//! See `prodelta_fuzz::stored`.
#![no_main]

libfuzzer_sys::fuzz_target!(
    init: prodelta_fuzz::let_caught_panics_pass(),
    |bytes: &[u8]| prodelta_fuzz::stored(bytes)
);
