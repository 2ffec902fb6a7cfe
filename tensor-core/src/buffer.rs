//! Owned f32 memory, on the host or the GPU.

use std::alloc::{self, Layout};
use std::ptr;

use crate::error::{Error, Result, ensure, error};
use crate::gpu;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i32)]
pub enum Device {
    Cpu = 0,
    Gpu = 1,
}

impl TryFrom<i32> for Device {
    type Error = Error;

    fn try_from(number: i32) -> Result<Self> {
        match number {
            0 => Ok(Self::Cpu),
            1 => Ok(Self::Gpu),
            _ => Err(error!("unknown device {number}: use TC_DEVICE_CPU or TC_DEVICE_GPU")),
        }
    }
}

/// `gdb/printers.py` reads the first two fields by their position.
#[repr(C)]
pub struct Buffer {
    data: *mut f32,
    device: Device,
    layout: Layout,
}

// SAFETY: the buffer owns its memory, and either kind can be freed on any thread.
unsafe impl Send for Buffer {}
// SAFETY: the library writes to a buffer only before it is shared.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeros(len: usize, device: Device) -> Result<Self> {
        // Never empty, so that a null data pointer always means failure.
        let layout = Layout::array::<f32>(len.max(1)).map_err(|_| error!("{len} elements are too many"))?;
        let data = match device {
            // SAFETY: the layout's size is not zero.
            Device::Cpu => unsafe { alloc::alloc_zeroed(layout) }.cast(),
            Device::Gpu => gpu::alloc_zeroed(layout.size())?,
        };
        ensure!(!data.is_null(), "out of memory for {} bytes", layout.size());
        Ok(Self { data, device, layout })
    }

    pub fn data(&self) -> *mut f32 {
        self.data
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn copy_to(&self, device: Device) -> Result<Self> {
        let len = self.layout.size() / size_of::<f32>();
        let copy = Self::zeros(len, device)?;
        // SAFETY: the buffers are distinct, and each holds `len` elements on its device.
        unsafe {
            match (self.device, device) {
                (Device::Cpu, Device::Cpu) => ptr::copy_nonoverlapping(self.data, copy.data, len),
                _ => gpu::copy(self, &copy, self.layout.size())?,
            }
        }
        Ok(copy)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `zeros` got the pointer from this allocator, with this layout.
        unsafe {
            match self.device {
                Device::Cpu => alloc::dealloc(self.data.cast(), self.layout),
                Device::Gpu => gpu::free(self.data),
            }
        }
    }
}
