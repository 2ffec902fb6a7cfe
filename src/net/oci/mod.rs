//! The documents of the OCI image format, and a client for registries.

mod auth;
mod documents;
pub mod registry;

pub use self::documents::{
    Annotations, CONFIG, Descriptor, INDEX, Index, LAYER, LAYOUT, MANIFEST, Manifest, VERSION, blob_path,
};
