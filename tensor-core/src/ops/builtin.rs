//! The built-in ops and their shape rules, which all backends share.

use std::ffi::CStr;

use crate::error::{Result, ensure};
use crate::shape::Shape;
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum Builtin {
    Add,
    Mul,
    Relu,
    Softmax,
    Matmul,
    Conv2d,
}

impl Builtin {
    pub const ALL: [Self; 6] = [Self::Add, Self::Mul, Self::Relu, Self::Softmax, Self::Matmul, Self::Conv2d];

    pub fn name(self) -> &'static CStr {
        match self {
            Self::Add => c"add",
            Self::Mul => c"mul",
            Self::Relu => c"relu",
            Self::Softmax => c"softmax",
            Self::Matmul => c"matmul",
            Self::Conv2d => c"conv2d",
        }
    }

    pub fn input_count(self) -> usize {
        match self {
            Self::Relu | Self::Softmax => 1,
            Self::Add | Self::Mul | Self::Matmul | Self::Conv2d => 2,
        }
    }

    pub fn output_shape(self, inputs: &[&Tensor]) -> Result<Shape> {
        let first = *inputs[0].shape();
        match self {
            Self::Add | Self::Mul => {
                let second = *inputs[1].shape();
                ensure!(first == second, "shapes {first} and {second} differ");
                Ok(first)
            }
            Self::Relu => Ok(first),
            Self::Softmax => first.last_axis().and(Ok(first)),
            Self::Matmul => {
                let Matmul { m, n, .. } = Matmul::of(inputs[0], inputs[1])?;
                Shape::new(&[m, n])
            }
            Self::Conv2d => Shape::new(&Conv2d::of(inputs[0], inputs[1])?.output),
        }
    }
}

/// The lengths in `[m, k] x [k, n]`.
#[derive(Clone, Copy)]
pub struct Matmul {
    pub m: usize,
    pub k: usize,
    pub n: usize,
}

impl Matmul {
    pub fn of(a: &Tensor, b: &Tensor) -> Result<Self> {
        let (a, b) = (a.shape(), b.shape());
        let ([m, k], [rows, n]) = (a.of_rank()?, b.of_rank()?);
        ensure!(k == rows, "cannot multiply {a} by {b}: the inner lengths differ");
        Ok(Self { m, k, n })
    }
}

/// The shapes of a convolution: NCHW, OIHW and NCHW.
pub struct Conv2d {
    pub input: [usize; 4],
    pub filter: [usize; 4],
    pub output: [usize; 4],
}

impl Conv2d {
    pub fn of(input: &Tensor, filter: &Tensor) -> Result<Self> {
        let (input, filter) = (input.shape().of_rank()?, filter.shape().of_rank()?);
        let ([n, c, h, w], [o, i, kh, kw]) = (input, filter);
        ensure!(c == i, "the input has {c} channels, but the filter is for {i}");
        ensure!((1..=h).contains(&kh) && (1..=w).contains(&kw), "a {kh} x {kw} filter does not fit a {h} x {w} image");
        Ok(Self { input, filter, output: [n, o, h - kh + 1, w - kw + 1] })
    }
}
