//! The embedded GPU code, and which piece of it suits a device.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// Text that the driver compiles, for this architecture or any later one.
    Ptx,
    /// Machine code, for this architecture or a later one of the same major version.
    #[allow(dead_code, reason = "builds for CUDA 9 and 10 hold none")]
    Cubin,
}

/// All kernels, compiled for one architecture.
pub struct Image {
    pub format: Format,
    /// The compute capability, as in `75` for 7.5.
    pub arch: u32,
    /// PTX ends in NUL, and a cubin is 8-byte aligned, as the driver requires.
    pub bytes: &'static [u8],
}

/// The best image that runs on `arch`: a cubin before PTX, and then the newest.
pub fn best(images: &[Image], arch: u32) -> Option<&Image> {
    images
        .iter()
        .filter(|image| image.arch <= arch)
        .filter(|image| image.format == Format::Ptx || image.arch / 10 == arch / 10)
        .max_by_key(|image| (image.format, image.arch))
}
