//! A small f32 tensor library. Its interface is the C API that `include/` declares.

mod buffer;
mod build_info;
pub mod c_api;
mod error;
#[cfg_attr(not(feature = "cuda"), path = "gpu/absent.rs")]
mod gpu;
mod host;
mod ops;
mod plugin;
mod shape;
mod tensor;
