//! The matrix product in pure Rust, which picks its SIMD instructions at run time.

use crate::error::Result;
use crate::ops::Matmul;

pub const BACKEND: &str = "cpu";

/// The pointers must be to dense row-major matrices of these lengths.
pub unsafe fn sgemm(lengths: Matmul, a: *const f32, b: *const f32, out: *mut f32) -> Result<()> {
    let Matmul { m, k, n } = lengths;
    let (a_row, b_row) = (k.cast_signed(), n.cast_signed());
    // SAFETY: these are the strides of the matrices that the caller vouches for.
    unsafe { matrixmultiply::sgemm(m, k, n, 1.0, a, a_row, 1, b, b_row, 1, 0.0, out, b_row, 1) };
    Ok(())
}
