//! Stands in for the GPU backend in builds without the `cuda` feature.

use crate::buffer::Buffer;
use crate::error::{Result, error};
use crate::ops::Builtin;
use crate::tensor::Tensor;

fn refuse<T>() -> Result<T> {
    let variant = env!("TENSOR_CORE_BUILD_VARIANT");
    Err(error!("cannot use the GPU: variant {variant} has no GPU backend; load a gpu variant"))
}

pub fn build_info_fields() -> Vec<String> {
    Vec::new()
}

pub fn alloc_zeroed(_bytes: usize) -> Result<*mut f32> {
    refuse()
}

pub unsafe fn free(_data: *mut f32) {}

pub unsafe fn copy(_from: &Buffer, _to: &Buffer, _bytes: usize) -> Result<()> {
    refuse()
}

pub fn run(_op: Builtin, _inputs: &[&Tensor], _out: &mut Tensor) -> Result<()> {
    refuse()
}
