//! The CUDA backend: device memory, and which library or kernel runs each op.
//!
//! All work goes to the default stream, and is waited for before a call returns, so that a
//! fault is reported by the op that caused it.

mod cublas;
#[cfg(feature = "cudnn")]
mod cudnn;
mod driver;
mod image;
mod runtime;
mod session;

use std::ffi::{CStr, c_void};
use std::ptr;

use crate::buffer::{Buffer, Device};
use crate::error::Result;
use crate::ops::{Builtin, Conv2d, Matmul};
use crate::tensor::Tensor;
use runtime::check;
use session::Session;

/// What the build script compiled: `TOOLKIT`, `ARCHS` and `IMAGES`.
mod built {
    include!(concat!(env!("OUT_DIR"), "/gpu_code.rs"));
}

pub fn build_info_fields() -> Vec<String> {
    let (major, minor) = built::TOOLKIT;
    let archs: Vec<_> = built::ARCHS.iter().map(u32::to_string).collect();
    vec![
        format!(r#""cuda":"{major}.{minor}""#),
        format!(r#""archs":[{}]"#, archs.join(",")),
        #[cfg(feature = "cudnn")]
        format!(r#""cudnn":{}"#, cudnn::cudnnGetVersion()),
    ]
}

pub fn alloc_zeroed(bytes: usize) -> Result<*mut f32> {
    let session = Session::enter()?;
    let mut data = ptr::null_mut();
    // SAFETY: only the `bytes` just allocated are written, and nothing else knows of them.
    unsafe {
        check("cudaMalloc", runtime::cudaMalloc(&mut data, bytes))?;
        check("cudaMemset", runtime::cudaMemset(data, 0, bytes))
            .and_then(|()| session.wait())
            .inspect_err(|_| free(data.cast()))?;
    }
    Ok(data.cast())
}

/// `data` must come from `alloc_zeroed`, and not be used again.
pub unsafe fn free(data: *mut f32) {
    // Freeing fails only when the context is lost or the process ends, and the memory with it.
    if let Ok(_session) = Session::enter() {
        // SAFETY: the caller vouches for the pointer.
        unsafe { runtime::cudaFree(data.cast()) };
    }
}

/// Both buffers must hold `bytes`, and nothing else may be using `to`.
pub unsafe fn copy(from: &Buffer, to: &Buffer, bytes: usize) -> Result<()> {
    let kind = match (from.device(), to.device()) {
        (Device::Cpu, Device::Cpu) => runtime::MEMCPY_HOST_TO_HOST,
        (Device::Cpu, Device::Gpu) => runtime::MEMCPY_HOST_TO_DEVICE,
        (Device::Gpu, Device::Cpu) => runtime::MEMCPY_DEVICE_TO_HOST,
        (Device::Gpu, Device::Gpu) => runtime::MEMCPY_DEVICE_TO_DEVICE,
    };
    let session = Session::enter()?;
    // SAFETY: the caller vouches for the size, and `kind` says where each buffer is.
    let status = unsafe { runtime::cudaMemcpy(to.data().cast(), from.data().cast(), bytes, kind) };
    check("cudaMemcpy", status)?;
    session.wait()
}

/// All tensors are on the GPU and not empty, and `out` has the op's output shape.
pub fn run(op: Builtin, inputs: &[&Tensor], out: &mut Tensor) -> Result<()> {
    let session = Session::enter()?;
    let kernel = |name, items, lengths: &[usize]| {
        // SAFETY: each use below follows that kernel's parameter list in `kernels/`, with
        // lengths that are the tensors' own.
        unsafe { launch(&session, name, items, inputs, out, lengths) }
    };
    let len = out.len();
    match op {
        Builtin::Add => kernel(c"add_f32", len, &[len])?,
        Builtin::Mul => kernel(c"mul_f32", len, &[len])?,
        Builtin::Relu => kernel(c"relu_f32", len, &[len])?,
        Builtin::Softmax => {
            let width = out.shape().last_axis()?;
            kernel(c"softmax_f32", len / width, &[len / width, width])?;
        }
        Builtin::Matmul => {
            let lengths = Matmul::of(inputs[0], inputs[1])?;
            let (a, b) = (inputs[0].data(), inputs[1].data());
            // SAFETY: the lengths are those of these device buffers.
            unsafe { cublas::sgemm(&session, lengths, a, b, out.data()) }?;
        }
        #[cfg(feature = "cudnn")]
        Builtin::Conv2d => {
            let conv = Conv2d::of(inputs[0], inputs[1])?;
            let (input, filter) = (inputs[0].data(), inputs[1].data());
            // SAFETY: the shapes are those of these device buffers.
            unsafe { cudnn::conv2d(&session, &conv, input, filter, out.data()) }?;
        }
        #[cfg(not(feature = "cudnn"))]
        Builtin::Conv2d => {
            let conv = Conv2d::of(inputs[0], inputs[1])?;
            let ([n, c, h, w], [o, _, kh, kw]) = (conv.input, conv.filter);
            kernel(c"conv2d_f32", len, &[n, c, h, w, o, kh, kw])?;
        }
    }
    session.wait()
}

/// The kernel's parameters must be the inputs, the output and `lengths`, in that order.
unsafe fn launch(
    session: &Session,
    name: &CStr,
    items: usize,
    inputs: &[&Tensor],
    out: &Tensor,
    lengths: &[usize],
) -> Result<()> {
    let buffers: Vec<_> = inputs.iter().chain([&out]).map(|tensor| tensor.data()).collect();
    let mut parameters: Vec<*const c_void> = Vec::new();
    parameters.extend(buffers.iter().map(|data| ptr::from_ref(data).cast()));
    parameters.extend(lengths.iter().map(|length| ptr::from_ref(length).cast()));
    // SAFETY: each entry points at a live value, and the caller vouches for their order.
    unsafe { session.launch(name, items, &parameters) }
}
