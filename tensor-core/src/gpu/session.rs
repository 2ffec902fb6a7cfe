//! Starting the GPU once, and making its context current for the length of a call.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::driver::{Driver, Handle};
use super::{built, image, runtime};
use crate::error::{Result, error};

/// The first visible device.
const ORDINAL: c_int = 0;
const THREADS_PER_BLOCK: usize = 256;
/// Kernels stride over their items, so a grid need not cover them.
const MAX_BLOCKS: usize = 4096;

struct Gpu {
    driver: Driver,
    /// The primary context, which the runtime, cuBLAS and cuDNN also use.
    context: Handle,
    image: &'static image::Image,
    module: LazyHandle,
}

static GPU: LazyLock<Result<Gpu>> =
    LazyLock::new(|| Gpu::start().map_err(|reason| error!("cannot use the GPU: {reason}")));

impl Gpu {
    fn start() -> Result<Self> {
        let driver = Driver::open()?;
        driver.check("cuInit", (driver.init)(0))?;
        // The runtime's first call finds out whether the driver is new enough for it.
        let (major, minor) = built::TOOLKIT;
        runtime::check("cudaGetDeviceCount", runtime::cudaGetDeviceCount(&mut 0))
            .map_err(|reason| error!("{reason}; this variant is for CUDA {major}.{minor}"))?;

        let arch = attribute(runtime::COMPUTE_CAPABILITY_MAJOR)? * 10 + attribute(runtime::COMPUTE_CAPABILITY_MINOR)?;
        let image = image::best(built::IMAGES, arch).ok_or_else(|| {
            let archs = built::ARCHS;
            error!("its architecture is {arch}, but this variant is built for {archs:?}")
        })?;

        let (mut device, mut context) = (0, Handle::NULL);
        driver.check("cuDeviceGet", (driver.device_get)(&mut device, ORDINAL))?;
        let status = (driver.primary_context_retain)(&mut context, device);
        driver.check("cuDevicePrimaryCtxRetain", status)?;
        Ok(Self { driver, context, image, module: LazyHandle::new() })
    }
}

fn attribute(which: c_int) -> Result<u32> {
    let mut value = 0;
    let status = runtime::cudaDeviceGetAttribute(&mut value, which, ORDINAL);
    runtime::check("cudaDeviceGetAttribute", status)?;
    Ok(value.unsigned_abs())
}

/// Proof that our context is current on this thread.
///
/// Each thread has its own stack of contexts. Ours is pushed and popped, so a caller that works
/// on another device keeps it, and sessions can nest.
pub struct Session {
    gpu: &'static Gpu,
    this_thread_only: PhantomData<*const ()>,
}

impl Session {
    pub fn enter() -> Result<Self> {
        let gpu = GPU.as_ref().map_err(Clone::clone)?;
        // SAFETY: the context is retained for the life of the process.
        let status = unsafe { (gpu.driver.context_push)(gpu.context) };
        gpu.driver.check("cuCtxPushCurrent", status)?;
        Ok(Self { gpu, this_thread_only: PhantomData })
    }

    /// Waits for the work on the default stream.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: null is the default stream of the current context.
        let status = unsafe { runtime::cudaStreamSynchronize(ptr::null_mut()) };
        runtime::check("cudaStreamSynchronize", status)
    }

    /// `parameters` must point at valid values for each of the kernel's parameters.
    pub unsafe fn launch(&self, name: &CStr, items: usize, parameters: &[*const c_void]) -> Result<()> {
        let Gpu { driver, image, module, .. } = self.gpu;
        let load = |module: &mut Handle| {
            // SAFETY: the build script embeds whole images, terminated and aligned.
            let status = unsafe { (driver.module_load)(module, image.bytes.as_ptr().cast()) };
            let call = format!("loading the {:?} for architecture {}", image.format, image.arch);
            driver.check(&call, status)
        };
        let mut function = Handle::NULL;
        module.with(load, |module| {
            // SAFETY: the module is loaded in the current context.
            let status = unsafe { (driver.module_function)(&mut function, module, name.as_ptr()) };
            driver.check("cuModuleGetFunction", status)
        })?;

        let grid = items.div_ceil(THREADS_PER_BLOCK).min(MAX_BLOCKS) as c_uint;
        let block = THREADS_PER_BLOCK as c_uint;
        let (stream, parameters, extra) = (Handle::NULL, parameters.as_ptr(), ptr::null());
        // SAFETY: the caller vouches for the parameters, which are copied before this returns.
        let status = unsafe { (driver.launch_kernel)(function, grid, 1, 1, block, 1, 1, 0, stream, parameters, extra) };
        driver.check("cuLaunchKernel", status)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut popped = Handle::NULL;
        // SAFETY: `enter` pushed a context on this thread.
        unsafe { (self.gpu.driver.context_pop)(&mut popped) };
    }
}

/// A handle that is made on first use, never destroyed, and used by one thread at a time.
pub struct LazyHandle(Mutex<Option<Handle>>);

impl LazyHandle {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// A failed `create` is tried again next time: it may only have lacked memory.
    pub fn with(
        &self,
        create: impl FnOnce(&mut Handle) -> Result<()>,
        work: impl FnOnce(Handle) -> Result<()>,
    ) -> Result<()> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut handle = slot.unwrap_or(Handle::NULL);
        if slot.is_none() {
            create(&mut handle)?;
            *slot = Some(handle);
        }
        work(handle)
    }
}
