//! Telling a dependency's panic on damaged bytes from a bug of ours.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::tasks::panic_message;
use crate::{Error, Result};

/// The message of a panic in our code, on its way up through a dependency.
struct OurPanic(String);

/// Calls another crate's decoder, and takes its panic for damage in the bytes that it was given.
pub fn in_decoder<T, E: Into<Error>>(decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(decoded) => decoded.map_err(Into::into),
        Err(panic) => Err(match panic.downcast_ref::<OurPanic>() {
            Some(OurPanic(message)) => bug(message),
            None => Error::corrupt(panic_message(&*panic)),
        }),
    }
}

/// Runs code of ours that a decoder calls, so that [`in_decoder`] takes its panic for our bug.
pub fn in_callback<T>(run: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        resume_unwind(Box::new(OurPanic(panic_message(&*panic).to_owned())))
    })
}

/// Runs code of ours, and reports its panic as our bug.
pub fn in_our_code<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(bug(panic_message(&*panic))))
}

fn bug(message: &str) -> Error {
    Error::internal(format!("prodelta failed while reading the file: {message}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_panic_is_damage_only_if_the_dependency_raised_it() {
        let fail = || -> Result<()> { panic!("out of range") };
        for (outcome, kind) in [
            (in_our_code(|| in_decoder(fail)), ErrorKind::Corrupt),
            (in_our_code(|| in_decoder(|| in_callback(fail))), ErrorKind::Internal),
            (in_our_code(fail), ErrorKind::Internal),
        ] {
            let error = outcome.unwrap_err();
            assert!(error.kind() == kind && error.message().ends_with("out of range"), "{error}");
        }
    }
}
