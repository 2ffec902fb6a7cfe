//! A tensor: a shape and a share in a buffer.

use std::slice;
use std::sync::Arc;

use crate::buffer::{Buffer, Device};
use crate::error::Result;
use crate::shape::Shape;

/// What a `tc_tensor *` points at. A clone shares the buffer.
#[derive(Clone)]
#[repr(C)]
pub struct Tensor {
    shape: Shape,
    buffer: Arc<Buffer>,
}

// `gdb/printers.py` reads these words by position, since a C frame has no type for them.
const _: () = assert!(std::mem::offset_of!(Tensor, buffer) == 9 * size_of::<usize>());

impl Tensor {
    pub(crate) fn zeros(shape: Shape, device: Device) -> Result<Self> {
        let buffer = Arc::new(Buffer::zeros(shape.elements(), device)?);
        Ok(Self { shape, buffer })
    }

    pub(crate) fn copy_to(&self, device: Device) -> Result<Self> {
        let buffer = Arc::new(self.buffer.copy_to(device)?);
        Ok(Self { shape: self.shape, buffer })
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.elements()
    }

    pub(crate) fn device(&self) -> Device {
        self.buffer.device()
    }

    pub(crate) fn data(&self) -> *mut f32 {
        self.buffer.data()
    }

    /// The elements of a CPU tensor.
    pub(crate) fn values(&self) -> &[f32] {
        assert!(self.device() == Device::Cpu);
        // SAFETY: a host buffer holds `len` initialised elements, which the header forbids
        // writing during a call.
        unsafe { slice::from_raw_parts(self.data(), self.len()) }
    }

    /// The elements of a CPU tensor that has not been shared.
    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        assert!(self.device() == Device::Cpu && Arc::strong_count(&self.buffer) == 1);
        // SAFETY: as in `values`, and this is the only handle.
        unsafe { slice::from_raw_parts_mut(self.data(), self.len()) }
    }
}
