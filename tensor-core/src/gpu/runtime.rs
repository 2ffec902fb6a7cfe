//! Bindings to libcudart, written out because the CUDA 9 and 10 packages have no headers.

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::error::{Result, error};

pub const MEMCPY_HOST_TO_HOST: c_int = 0;
pub const MEMCPY_HOST_TO_DEVICE: c_int = 1;
pub const MEMCPY_DEVICE_TO_HOST: c_int = 2;
pub const MEMCPY_DEVICE_TO_DEVICE: c_int = 3;
pub const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub const COMPUTE_CAPABILITY_MINOR: c_int = 76;

unsafe extern "C" {
    pub safe fn cudaGetDeviceCount(count: &mut c_int) -> c_int;
    pub safe fn cudaDeviceGetAttribute(value: &mut c_int, attribute: c_int, device: c_int) -> c_int;
    pub fn cudaMalloc(data: *mut *mut c_void, bytes: usize) -> c_int;
    pub fn cudaFree(data: *mut c_void) -> c_int;
    pub fn cudaMemset(data: *mut c_void, byte: c_int, bytes: usize) -> c_int;
    pub fn cudaMemcpy(to: *mut c_void, from: *const c_void, bytes: usize, kind: c_int) -> c_int;
    pub fn cudaStreamSynchronize(stream: *mut c_void) -> c_int;
    safe fn cudaGetLastError() -> c_int;
    safe fn cudaGetErrorString(status: c_int) -> *const c_char;
}

pub fn check(call: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // The runtime also keeps the error, where the next user of it on this thread would find it.
    cudaGetLastError();
    // SAFETY: the runtime has a static string for every status, known or not.
    let reason = unsafe { CStr::from_ptr(cudaGetErrorString(status)) }.to_string_lossy();
    Err(error!("{call} failed: {reason} (CUDA error {status})"))
}
