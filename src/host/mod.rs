//! What this machine has, and which variant fits it.

mod gpus;
pub mod rule;

use anyhow::{Result, anyhow};
use serde::Serialize;

use crate::model::gpu::ComputeCapability;
use crate::plan::platform::Platform;
use crate::sys::version::NumericVersion;

#[derive(Debug, Clone, Serialize)]
pub struct Host {
    pub platform: Platform,
    /// `None` with another C library, such as musl.
    pub glibc: Option<NumericVersion>,
    pub cpu_features: Vec<String>,
    pub driver: Option<NumericVersion>,
    /// The GPUs that CUDA would use. An old `nvidia-smi` cannot tell their capability.
    pub gpus: Vec<Option<ComputeCapability>>,
}

#[derive(Debug, Clone)]
pub struct Gpu {
    pub capability: Option<ComputeCapability>,
    pub uuid: String,
}

pub fn platform() -> Result<Platform> {
    format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH).parse().map_err(|message: String| anyhow!(message))
}

impl Host {
    pub fn detect() -> Result<Self> {
        let (driver, gpus) = gpus::detect().map_or((None, Vec::new()), |(driver, gpus)| (Some(driver), gpus));
        Ok(Self { driver, gpus: visible(&gpus), ..Self::without_gpus()? })
    }

    pub fn without_gpus() -> Result<Self> {
        let info = fs_err::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let line = info.lines().find(|line| line.starts_with("flags") || line.starts_with("Features"));
        let features = line.and_then(|line| line.split_once(':')).map_or("", |(_, features)| features);
        let cpu_features = features.split_whitespace().map(str::to_owned).collect();
        Ok(Self { platform: platform()?, glibc: glibc(), cpu_features, driver: None, gpus: Vec::new() })
    }
}

/// Applies `CUDA_VISIBLE_DEVICES` as CUDA does: indexes or UUID prefixes, up to the first that names no GPU.
pub fn visible(gpus: &[Gpu]) -> Vec<Option<ComputeCapability>> {
    let setting = std::env::var("CUDA_VISIBLE_DEVICES").ok().filter(|setting| !setting.starts_with("MIG-"));
    let Some(setting) = setting else { return gpus.iter().map(|gpu| gpu.capability).collect() };
    let named = |word: &str| match word.parse::<usize>() {
        Ok(index) => gpus.get(index),
        Err(_) => gpus.iter().find(|gpu| word.starts_with("GPU-") && gpu.uuid.starts_with(word)),
    };
    setting.split(',').map_while(|word| named(word.trim())).map(|gpu| gpu.capability).collect()
}

#[cfg(target_env = "gnu")]
fn glibc() -> Option<NumericVersion> {
    unsafe extern "C" {
        safe fn gnu_get_libc_version() -> *const std::ffi::c_char;
    }
    // SAFETY: glibc returns a static, NUL-terminated string.
    unsafe { std::ffi::CStr::from_ptr(gnu_get_libc_version()) }.to_str().ok()?.parse().ok()
}

/// A statically linked tool says nothing of the host's C library.
#[cfg(not(target_env = "gnu"))]
fn glibc() -> Option<NumericVersion> {
    let answer = crate::sys::process::run(std::process::Command::new("getconf").arg("GNU_LIBC_VERSION")).ok()?;
    answer.split_whitespace().nth(1)?.parse().ok()
}
