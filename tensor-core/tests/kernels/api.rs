//! The C API as the headers declare it, and a safe handle on top of it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::LazyLock;
use std::{env, ptr, slice};

use libloading::Library;
use tensor_core as _;

use crate::reference::Array;

pub const CPU: i32 = 0;
pub const GPU: i32 = 1;

pub type Outcome<T> = Result<T, String>;
type Handle = *mut c_void;

macro_rules! api {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        pub static API: LazyLock<Api> = LazyLock::new(|| {
            unsafe extern "C" {
                $(fn $name($($parameter: $type),*) $(-> $result)?;)*
            }
            let Some(path) = env::var_os("XTASK_DIST_LIBRARY") else {
                return Api { $($name,)* };
            };
            // SAFETY: the types are those of the headers, and the library is never unloaded.
            unsafe {
                let library = ManuallyDrop::new(Library::new(path).unwrap());
                Api { $($name: *library.get(stringify!($name).as_bytes()).unwrap(),)* }
            }
        });
    };
}

api! {
    fn tc_abi_version() -> u32;
    fn tc_build_info() -> *const c_char;
    fn tc_last_error() -> *const c_char;
    fn tc_tensor_new(shape: *const usize, rank: usize, values: *const f32) -> Handle;
    fn tc_tensor_share(tensor: Handle) -> Handle;
    fn tc_tensor_free(tensor: Handle);
    fn tc_tensor_rank(tensor: Handle) -> usize;
    fn tc_tensor_shape(tensor: Handle) -> *const usize;
    fn tc_tensor_len(tensor: Handle) -> usize;
    fn tc_tensor_data(tensor: Handle) -> *mut f32;
    fn tc_tensor_device(tensor: Handle) -> i32;
    fn tc_tensor_to(tensor: Handle, device: i32) -> Handle;
    fn tc_op_count() -> usize;
    fn tc_op_name(index: usize) -> *const c_char;
    fn tc_op_run(name: *const c_char, inputs: *const Handle, count: usize) -> Handle;
    fn tc_op_register(op: *const c_void) -> i32;
    fn tc_plugin_load(path: *const c_char) -> i32;
}

/// `text` must be null, which fails the test, or a C string.
pub unsafe fn string(text: *const c_char) -> String {
    assert!(!text.is_null());
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap().to_owned()
}

pub fn last_error() -> String {
    // SAFETY: the function takes nothing and returns a C string.
    unsafe { string((API.tc_last_error)()) }
}

pub fn op_names() -> Vec<String> {
    // SAFETY: each index is below the count, which never falls.
    unsafe { (0..(API.tc_op_count)()).map(|index| string((API.tc_op_name)(index))).collect() }
}

pub fn run(op: &str, inputs: &[&Tensor]) -> Outcome<Tensor> {
    let op = CString::new(op).unwrap();
    let handles: Vec<_> = inputs.iter().map(|input| input.0).collect();
    // SAFETY: the name is a C string, and the handles are alive.
    Tensor::adopt(unsafe { (API.tc_op_run)(op.as_ptr(), handles.as_ptr(), handles.len()) })
}

#[track_caller]
pub fn assert_fails<T>(outcome: Outcome<T>, expected: &str) {
    let Err(message) = outcome else { panic!("succeeded, but should fail with {expected:?}") };
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

pub struct Tensor(Handle);

// SAFETY: the header allows any call on any thread.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Tensor {
    pub fn adopt(handle: Handle) -> Outcome<Self> {
        if handle.is_null() { Err(last_error()) } else { Ok(Self(handle)) }
    }

    pub fn new(shape: &[usize], values: &[f32]) -> Self {
        assert_eq!(values.len(), shape.iter().product());
        // SAFETY: there is one value per element.
        let handle = unsafe { (API.tc_tensor_new)(shape.as_ptr(), shape.len(), values.as_ptr()) };
        Self::adopt(handle).unwrap()
    }

    pub fn zeros(shape: &[usize]) -> Outcome<Self> {
        // SAFETY: the values may be null.
        Self::adopt(unsafe { (API.tc_tensor_new)(shape.as_ptr(), shape.len(), ptr::null()) })
    }

    pub fn share(&self) -> Self {
        // SAFETY: the handle is alive.
        Self::adopt(unsafe { (API.tc_tensor_share)(self.0) }).unwrap()
    }

    pub fn to(&self, device: i32) -> Outcome<Self> {
        // SAFETY: the handle is alive.
        Self::adopt(unsafe { (API.tc_tensor_to)(self.0, device) })
    }

    pub fn device(&self) -> i32 {
        // SAFETY: the handle is alive.
        unsafe { (API.tc_tensor_device)(self.0) }
    }

    pub fn data(&self) -> *mut f32 {
        // SAFETY: the handle is alive.
        unsafe { (API.tc_tensor_data)(self.0) }
    }

    /// The shape and values, from either device.
    pub fn read(&self) -> Array<f32> {
        if self.device() == GPU {
            return self.to(CPU).unwrap().read();
        }
        // SAFETY: the handle is alive, and its arrays are on the host and as long as it says.
        unsafe {
            let (rank, len) = ((API.tc_tensor_rank)(self.0), (API.tc_tensor_len)(self.0));
            Array {
                shape: slice::from_raw_parts((API.tc_tensor_shape)(self.0), rank).to_vec(),
                values: slice::from_raw_parts(self.data(), len).to_vec(),
            }
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and is not used again.
        unsafe { (API.tc_tensor_free)(self.0) }
    }
}
