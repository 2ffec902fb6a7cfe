//! Errors, and how they reach a C caller.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A message for the user: the C API has no error codes to tell kinds apart.
#[derive(Clone, Debug)]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! error {
    ($($format:tt)*) => { $crate::error::Error(format!($($format)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::error::error!($($format)*));
        }
    };
}

pub(crate) use {ensure, error};

thread_local! {
    // Reached by `try_with`, because C can call in from an exit handler, when this is gone.
    static LAST: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of a C function. An error or a panic is recorded, and gives `on_failure`.
pub fn guard<T>(on_failure: T, body: impl FnOnce() -> Result<T>) -> T {
    let error = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return value,
        Ok(Err(error)) => error,
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let text = formatted.or(panic.downcast_ref::<&str>().copied());
            error!("bug in tensor-core: {}", text.unwrap_or("a panic"))
        }
    };
    let message = CString::new(error.0.replace('\0', "\\0")).ok();
    let _ = LAST.try_with(|last| last.replace(message));
    on_failure
}

/// This thread's latest error as a C string, empty if there is none.
pub fn last() -> *const c_char {
    LAST.try_with(|last| last.borrow().as_ref().map(|message| message.as_ptr())).ok().flatten().unwrap_or(c"".as_ptr())
}

/// Removes and returns this thread's latest error.
pub fn take_last() -> Option<Error> {
    let message = LAST.try_with(RefCell::take).ok()??;
    Some(Error(message.to_string_lossy().into_owned()))
}
