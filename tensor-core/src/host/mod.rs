//! The kernels that run on the CPU. No tensor that reaches them is empty.

#[cfg_attr(feature = "mkl", path = "mkl.rs")]
#[cfg_attr(not(feature = "mkl"), path = "simd.rs")]
mod gemm;

pub use gemm::BACKEND;

use crate::buffer::Device;
use crate::error::Result;
use crate::ops::{Builtin, Conv2d, Matmul};
use crate::shape::Shape;
use crate::tensor::Tensor;

pub fn run(op: Builtin, inputs: &[&Tensor], out: &mut Tensor) -> Result<()> {
    match op {
        Builtin::Add => combine(inputs[0], inputs[1], out, |a, b| a + b),
        Builtin::Mul => combine(inputs[0], inputs[1], out, |a, b| a * b),
        Builtin::Relu => relu(inputs[0], out),
        Builtin::Softmax => softmax(inputs[0], out)?,
        Builtin::Matmul => matmul(inputs[0], inputs[1], out)?,
        Builtin::Conv2d => conv2d(inputs[0], inputs[1], out)?,
    }
    Ok(())
}

fn combine(a: &Tensor, b: &Tensor, out: &mut Tensor, f: impl Fn(f32, f32) -> f32) {
    for ((out, &a), &b) in out.values_mut().iter_mut().zip(a.values()).zip(b.values()) {
        *out = f(a, b);
    }
}

fn relu(input: &Tensor, out: &mut Tensor) {
    for (out, &x) in out.values_mut().iter_mut().zip(input.values()) {
        // `max` would turn NaN into zero.
        *out = if x < 0.0 { 0.0 } else { x };
    }
}

fn softmax(input: &Tensor, out: &mut Tensor) -> Result<()> {
    let width = input.shape().last_axis()?;
    let rows = input.values().chunks_exact(width);
    for (out, row) in out.values_mut().chunks_exact_mut(width).zip(rows) {
        // Subtracting the largest value keeps `exp` from overflowing.
        let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let mut sum = 0.0;
        for (out, &x) in out.iter_mut().zip(row) {
            *out = (x - largest).exp();
            sum += f64::from(*out);
        }
        out.iter_mut().for_each(|out| *out /= sum as f32);
    }
    Ok(())
}

// A frame of its own gives debuggers a place to stop in optimised builds too.
#[inline(never)]
fn matmul(a: &Tensor, b: &Tensor, out: &mut Tensor) -> Result<()> {
    let lengths = Matmul::of(a, b)?;
    multiply(lengths, a.values(), b.values(), out.values_mut())
}

/// Unfolds each image into a matrix of its patches, so that the GEMM does the arithmetic.
fn conv2d(input: &Tensor, filter: &Tensor, out: &mut Tensor) -> Result<()> {
    let conv = Conv2d::of(input, filter)?;
    let ([_, c, h, w], [o, _, kh, kw], [_, _, oh, ow]) = (conv.input, conv.filter, conv.output);
    let lengths = Matmul { m: o, k: c * kh * kw, n: oh * ow };
    let mut patches = Tensor::zeros(Shape::new(&[lengths.k, lengths.n])?, Device::Cpu)?;

    let images = input.values().chunks_exact(c * h * w);
    for (out, image) in out.values_mut().chunks_exact_mut(o * oh * ow).zip(images) {
        for (tap, row) in patches.values_mut().chunks_exact_mut(oh * ow).enumerate() {
            let (channel, dy, dx) = (tap / (kh * kw), tap / kw % kh, tap % kw);
            for (y, line) in row.chunks_exact_mut(ow).enumerate() {
                line.copy_from_slice(&image[(channel * h + y + dy) * w + dx..][..ow]);
            }
        }
        multiply(lengths, filter.values(), patches.values(), out)?;
    }
    Ok(())
}

fn multiply(lengths: Matmul, a: &[f32], b: &[f32], out: &mut [f32]) -> Result<()> {
    let Matmul { m, k, n } = lengths;
    assert_eq!((a.len(), b.len(), out.len()), (m * k, k * n, m * n));
    // SAFETY: the slices have just been checked against the lengths.
    unsafe { gemm::sgemm(lengths, a.as_ptr(), b.as_ptr(), out.as_mut_ptr()) }
}
