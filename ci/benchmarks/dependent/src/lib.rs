//! A small library with the dependencies of an ordinary numeric one.

use std::ffi::{CStr, CString, c_char};

use half::f16;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Request {
    values: Vec<f32>,
    scale: f32,
}

#[derive(Serialize)]
struct Answer {
    sum: f32,
    variant: &'static str,
    has_gpu: bool,
}

fn answer(request: &str) -> serde_json::Result<String> {
    let Request { values, scale } = serde_json::from_str(request)?;
    let sum = values.par_iter().map(|value| f16::from_f32(value * scale).to_f32()).sum();
    serde_json::to_string(&Answer { sum, variant: env!("VARIANT"), has_gpu: cfg!(feature = "cuda") })
}

/// Returns the answer to a request in JSON, or null if that is not valid.
///
/// # Safety
///
/// `request` must end in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dependent_answer(request: *const c_char) -> *mut c_char {
    let request = unsafe { CStr::from_ptr(request) }.to_string_lossy();
    let text = answer(&request).ok().and_then(|text| CString::new(text).ok());
    text.map_or(std::ptr::null_mut(), CString::into_raw)
}

#[test]
fn values_are_scaled_and_added() {
    assert!(answer(r#"{"values": [1, 2], "scale": 2}"#).unwrap().starts_with(r#"{"sum":6.0"#));
}
