//! The matrix product by cuBLAS.

use std::ffi::c_int;

use super::built;
use super::driver::Handle;
use super::session::{LazyHandle, Session};
use crate::error::{Result, error};
use crate::ops::Matmul;
use crate::shape::to_c_int;

const OP_N: c_int = 0;
const DEFAULT_MATH: c_int = 0;
const PEDANTIC_MATH: c_int = 2;

/// CUDA 11 brought TF32, and with it the mode that rules out any shortcut in precision.
const FULL_PRECISION: c_int = if built::TOOLKIT.0 >= 11 { PEDANTIC_MATH } else { DEFAULT_MATH };

unsafe extern "C" {
    safe fn cublasCreate_v2(handle: &mut Handle) -> c_int;
    fn cublasSetMathMode(handle: Handle, mode: c_int) -> c_int;
    fn cublasSgemm_v2(
        handle: Handle,
        trans_a: c_int,
        trans_b: c_int,
        m: c_int,
        n: c_int,
        k: c_int,
        alpha: &f32,
        a: *const f32,
        lda: c_int,
        b: *const f32,
        ldb: c_int,
        beta: &f32,
        c: *mut f32,
        ldc: c_int,
    ) -> c_int;
}

static HANDLE: LazyHandle = LazyHandle::new();

/// The pointers must be to dense row-major matrices of these lengths, on the device.
pub unsafe fn sgemm(_session: &Session, lengths: Matmul, a: *const f32, b: *const f32, out: *mut f32) -> Result<()> {
    let (m, k, n) = (to_c_int(lengths.m)?, to_c_int(lengths.k)?, to_c_int(lengths.n)?);
    let create = |handle: &mut Handle| check("cublasCreate", cublasCreate_v2(handle));
    // SAFETY: the handle is of the current context, and the caller vouches for the matrices.
    HANDLE.with(create, |handle| unsafe {
        check("cublasSetMathMode", cublasSetMathMode(handle, FULL_PRECISION))?;
        // cuBLAS is column-major and so sees each matrix transposed: (AB)' is B'A'.
        let status = cublasSgemm_v2(handle, OP_N, OP_N, n, m, k, &1.0, b, n, a, k, &0.0, out, n);
        check("cublasSgemm", status)
    })
}

fn check(call: &str, status: c_int) -> Result<()> {
    // cuBLAS can name its statuses only from CUDA 11.4 on.
    let reason = match status {
        0 => return Ok(()),
        1 => "not initialised",
        3 => "out of memory",
        7 => "invalid value",
        8 => "the GPU's architecture is not supported",
        13 => "execution failed",
        15 => "not supported",
        _ => "internal error",
    };
    Err(error!("{call} failed: {reason} (cuBLAS status {status})"))
}
