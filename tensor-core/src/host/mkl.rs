//! The matrix product by Intel MKL, sequential and with 32-bit integers.

use std::ffi::c_int;

use crate::error::Result;
use crate::ops::Matmul;
use crate::shape::to_c_int;

pub const BACKEND: &str = "mkl";

const CBLAS_ROW_MAJOR: c_int = 101;
const CBLAS_NO_TRANS: c_int = 111;

unsafe extern "C" {
    fn cblas_sgemm(
        layout: c_int,
        trans_a: c_int,
        trans_b: c_int,
        m: c_int,
        n: c_int,
        k: c_int,
        alpha: f32,
        a: *const f32,
        lda: c_int,
        b: *const f32,
        ldb: c_int,
        beta: f32,
        c: *mut f32,
        ldc: c_int,
    );
}

/// The pointers must be to dense row-major matrices of these lengths.
pub unsafe fn sgemm(lengths: Matmul, a: *const f32, b: *const f32, out: *mut f32) -> Result<()> {
    #[cfg(mkl_dynamic)]
    select_layers()?;
    let (m, k, n) = (to_c_int(lengths.m)?, to_c_int(lengths.k)?, to_c_int(lengths.n)?);
    let (layout, plain) = (CBLAS_ROW_MAJOR, CBLAS_NO_TRANS);
    // SAFETY: these are the strides of the matrices that the caller vouches for.
    unsafe { cblas_sgemm(layout, plain, plain, m, n, k, 1.0, a, k, b, n, 0.0, out, n) };
    Ok(())
}

/// `mkl_rt` defaults to Intel's OpenMP layer, and ends the process if that is not installed.
#[cfg(mkl_dynamic)]
fn select_layers() -> Result<()> {
    const MKL_INTERFACE_LP64: c_int = 0;
    const MKL_INTERFACE_ILP64: c_int = 1;
    const MKL_THREADING_SEQUENTIAL: c_int = 1;
    unsafe extern "C" {
        safe fn MKL_Set_Interface_Layer(code: c_int) -> c_int;
        safe fn MKL_Set_Threading_Layer(code: c_int) -> c_int;
    }

    // The first choice in a process holds, and it may be another library's. Any threading
    // layer will do then, but the width of integers must be ours.
    static INTERFACE: std::sync::LazyLock<c_int> = std::sync::LazyLock::new(|| {
        MKL_Set_Threading_Layer(MKL_THREADING_SEQUENTIAL);
        MKL_Set_Interface_Layer(MKL_INTERFACE_LP64)
    });
    crate::error::ensure!(
        *INTERFACE & MKL_INTERFACE_ILP64 == 0,
        "this process already uses MKL with 64-bit integers: use a statically linked variant"
    );
    Ok(())
}
