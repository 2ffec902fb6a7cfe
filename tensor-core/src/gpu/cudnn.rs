//! Convolution by cuDNN, through the calls that versions 7, 8 and 9 have in common.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::driver::Handle;
use super::session::{LazyHandle, Session};
use crate::buffer::{Buffer, Device};
use crate::error::{Result, error};
use crate::ops::Conv2d;
use crate::shape::to_c_int;

const DATA_FLOAT: c_int = 0;
const TENSOR_NCHW: c_int = 0;
const CROSS_CORRELATION: c_int = 1;
const FMA_MATH: c_int = 3;
/// The one algorithm that takes every NCHW shape, and sums the products as they are.
const ALGO_IMPLICIT_GEMM: c_int = 0;

unsafe extern "C" {
    pub safe fn cudnnGetVersion() -> usize;
    safe fn cudnnGetErrorString(status: c_int) -> *const c_char;
    safe fn cudnnCreate(handle: &mut Handle) -> c_int;
    safe fn cudnnCreateTensorDescriptor(descriptor: &mut Handle) -> c_int;
    safe fn cudnnCreateFilterDescriptor(descriptor: &mut Handle) -> c_int;
    safe fn cudnnCreateConvolutionDescriptor(descriptor: &mut Handle) -> c_int;
    fn cudnnDestroyTensorDescriptor(descriptor: Handle) -> c_int;
    fn cudnnDestroyFilterDescriptor(descriptor: Handle) -> c_int;
    fn cudnnDestroyConvolutionDescriptor(descriptor: Handle) -> c_int;
    fn cudnnSetTensor4dDescriptor(
        descriptor: Handle,
        format: c_int,
        data_type: c_int,
        n: c_int,
        c: c_int,
        h: c_int,
        w: c_int,
    ) -> c_int;
    fn cudnnSetFilter4dDescriptor(
        descriptor: Handle,
        data_type: c_int,
        format: c_int,
        k: c_int,
        c: c_int,
        h: c_int,
        w: c_int,
    ) -> c_int;
    fn cudnnSetConvolution2dDescriptor(
        descriptor: Handle,
        pad_h: c_int,
        pad_w: c_int,
        stride_h: c_int,
        stride_w: c_int,
        dilation_h: c_int,
        dilation_w: c_int,
        mode: c_int,
        compute_type: c_int,
    ) -> c_int;
    fn cudnnSetConvolutionMathType(descriptor: Handle, math_type: c_int) -> c_int;
    fn cudnnGetConvolutionForwardWorkspaceSize(
        handle: Handle,
        x: Handle,
        w: Handle,
        convolution: Handle,
        y: Handle,
        algorithm: c_int,
        bytes: &mut usize,
    ) -> c_int;
    fn cudnnConvolutionForward(
        handle: Handle,
        alpha: &f32,
        x: Handle,
        x_data: *const f32,
        w: Handle,
        w_data: *const f32,
        convolution: Handle,
        algorithm: c_int,
        workspace: *mut c_void,
        workspace_bytes: usize,
        beta: &f32,
        y: Handle,
        y_data: *mut f32,
    ) -> c_int;
}

static HANDLE: LazyHandle = LazyHandle::new();

/// The pointers must be to dense tensors of these shapes, on the device.
pub unsafe fn conv2d(
    session: &Session,
    shapes: &Conv2d,
    input: *const f32,
    filter: *const f32,
    out: *mut f32,
) -> Result<()> {
    let descriptors = [
        Descriptor::tensor(shapes.input)?,
        Descriptor::filter(shapes.filter)?,
        Descriptor::convolution()?,
        Descriptor::tensor(shapes.output)?,
    ];
    let [x, w, conv, y] = descriptors.each_ref().map(|descriptor| descriptor.handle);
    let algo = ALGO_IMPLICIT_GEMM;
    let create = |handle: &mut Handle| check("cudnnCreate", cudnnCreate(handle));
    HANDLE.with(create, |handle| {
        let mut bytes = 0;
        // SAFETY: the handle is of the current context, and the descriptors are alive.
        check("cudnnGetConvolutionForwardWorkspaceSize", unsafe {
            cudnnGetConvolutionForwardWorkspaceSize(handle, x, w, conv, y, algo, &mut bytes)
        })?;
        let workspace = Buffer::zeros(bytes.div_ceil(size_of::<f32>()), Device::Gpu)?;
        let scratch = workspace.data().cast();
        // SAFETY: the caller vouches for the tensors, and the workspace outlives the work.
        check("cudnnConvolutionForward", unsafe {
            cudnnConvolutionForward(handle, &1.0, x, input, w, filter, conv, algo, scratch, bytes, &0.0, y, out)
        })?;
        session.wait()
    })
}

struct Descriptor {
    handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> c_int,
}

impl Descriptor {
    fn new(
        create: extern "C" fn(&mut Handle) -> c_int,
        destroy: unsafe extern "C" fn(Handle) -> c_int,
    ) -> Result<Self> {
        let mut handle = Handle::NULL;
        check("creating a cuDNN descriptor", create(&mut handle))?;
        Ok(Self { handle, destroy })
    }

    fn tensor(shape: [usize; 4]) -> Result<Self> {
        let [n, c, h, w] = shape.map(to_c_int);
        let new = Self::new(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)?;
        // SAFETY: the handle is a tensor descriptor.
        check("cudnnSetTensor4dDescriptor", unsafe {
            cudnnSetTensor4dDescriptor(new.handle, TENSOR_NCHW, DATA_FLOAT, n?, c?, h?, w?)
        })?;
        Ok(new)
    }

    fn filter(shape: [usize; 4]) -> Result<Self> {
        let [o, i, h, w] = shape.map(to_c_int);
        let new = Self::new(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)?;
        // SAFETY: the handle is a filter descriptor.
        check("cudnnSetFilter4dDescriptor", unsafe {
            cudnnSetFilter4dDescriptor(new.handle, DATA_FLOAT, TENSOR_NCHW, o?, i?, h?, w?)
        })?;
        Ok(new)
    }

    fn convolution() -> Result<Self> {
        let new = Self::new(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)?;
        let mode = CROSS_CORRELATION;
        // SAFETY: the handle is a convolution descriptor.
        unsafe {
            let status = cudnnSetConvolution2dDescriptor(new.handle, 0, 0, 1, 1, 1, 1, mode, DATA_FLOAT);
            check("cudnnSetConvolution2dDescriptor", status)?;
            // From version 8 on the default allows TF32. Version 7 has neither it nor this type.
            if cudnnGetVersion() >= 8000 {
                let status = cudnnSetConvolutionMathType(new.handle, FMA_MATH);
                check("cudnnSetConvolutionMathType", status)?;
            }
        }
        Ok(new)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: `destroy` is the counterpart of the function that made the handle.
        unsafe { (self.destroy)(self.handle) };
    }
}

fn check(call: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: cuDNN has a static string for every status, known or not.
    let reason = unsafe { CStr::from_ptr(cudnnGetErrorString(status)) }.to_string_lossy();
    Err(error!("{call} failed: {reason}"))
}
