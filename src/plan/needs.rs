//! What a variant needs of a host, flat enough that a loader only has to compare.
//!
//! A loader is the generated package that picks a variant on the user's machine. Native GPU code runs only on the GPU
//! generation that it was built for. PTX is compiled by the driver, and so also runs on all newer GPUs.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::merge::MergedValue;
use super::platform::Platform;
use crate::config::definition::Definition;
use crate::model::gpu::{ComputeCapability, GpuCodeKind};
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// What a host must have to run a variant. `stage.json` and `list --json` have it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub platform: Platform,
    /// The oldest glibc.
    pub glibc: NumericVersion,
    /// CPU features, as `/proc/cpuinfo` spells them.
    pub cpu_features: Vec<String>,
    /// What it needs of a GPU, if it needs one.
    pub gpu: Option<GpuNeeds>,
}

/// The GPUs and drivers on which a variant runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuNeeds {
    /// The GPUs for which it has native code. With neither this nor `ptx`, any GPU will do.
    pub native: Vec<ComputeCapability>,
    /// The oldest GPU that its PTX serves.
    pub ptx: Option<ComputeCapability>,
    /// The newest GPU that it may run on. cuDNN fails on GPUs that its toolkit does not know.
    pub newest: Option<ComputeCapability>,
    /// The oldest driver that runs its native code.
    pub native_driver: NumericVersion,
    /// The oldest driver that compiles its PTX.
    pub ptx_driver: NumericVersion,
}

impl Needs {
    /// Combines the needs of a variant's axis values, keeping the strictest of each.
    pub(super) fn new(platform: Platform, values: &[Rc<MergedValue>]) -> Self {
        let features = values.iter().flat_map(|merged| merged.definition.cpu_features.iter().flatten());
        let needs_gpu = values.iter().any(|merged| merged.definition.device == Some(true));
        Self {
            platform,
            glibc: highest(values, |definition| definition.glibc.as_ref()),
            cpu_features: text::unique(features.map(|feature| cpuinfo_name(feature))),
            gpu: if needs_gpu { Some(GpuNeeds::new(values)) } else { None },
        }
    }
}

impl GpuNeeds {
    /// Derives the supported GPUs and drivers from the architectures and the kinds of GPU code that are built.
    fn new(values: &[Rc<MergedValue>]) -> Self {
        let archs = archs(values);
        // The last value that sets `gpu-code` wins.
        let kinds = values.iter().rev().find_map(|merged| merged.definition.gpu_code.as_deref());
        let kinds = kinds.unwrap_or(&[GpuCodeKind::Native, GpuCodeKind::Ptx]);
        let ptx_driver = highest(values, |definition| definition.driver.as_ref());
        // Without native code, PTX for the oldest GPU serves them all.
        let mut needs = Self {
            native: Vec::new(),
            ptx: archs.first().copied(),
            newest: None,
            native_driver: ptx_driver.clone(),
            ptx_driver,
        };
        if kinds.contains(&GpuCodeKind::Native) {
            // PTX is then only for the GPUs that are newer than all of the native code.
            needs.ptx = archs.last().copied();
            needs.native = archs;
            needs.native_driver =
                highest(values, |definition| definition.native_driver.as_ref().or(definition.driver.as_ref()));
        }
        if !kinds.contains(&GpuCodeKind::Ptx) {
            needs.ptx = None;
        }
        if values.iter().any(|merged| merged.value.axis == "cudnn") {
            needs.newest = values.iter().filter_map(|merged| merged.definition.newest_gpu).min();
        }
        needs
    }
}

/// Returns the highest version that any of the values gives for a key, or 0 if none does.
fn highest(values: &[Rc<MergedValue>], key: fn(&Definition) -> Option<&NumericVersion>) -> NumericVersion {
    let highest = values.iter().filter_map(|merged| key(&merged.definition)).max();
    highest.cloned().unwrap_or_else(|| NumericVersion::new(&[0]))
}

/// Returns the GPU architectures to build for, oldest first. A value on the `sm` axis selects them. Without one, they
/// are the union of all values' `archs`.
pub(super) fn archs(values: &[Rc<MergedValue>]) -> Vec<ComputeCapability> {
    let has_sm = values.iter().any(|merged| merged.value.axis == "sm");
    let mut archs = Vec::new();
    for merged in values {
        if !has_sm || merged.value.axis == "sm" {
            archs.extend(merged.definition.archs.iter().flatten());
        }
    }
    archs.sort();
    archs.dedup();
    archs
}

/// Converts a CPU feature from rustc's spelling to that of `/proc/cpuinfo`. A name already in that spelling is kept.
pub fn cpuinfo_name(feature: &str) -> String {
    let name = feature.trim().trim_start_matches('+').to_lowercase().replace(['.', '-'], "_");
    let renamed = match name.as_str() {
        "sse3" => "pni",
        "neon" => "asimd",
        "dotprod" => "asimddp",
        "lzcnt" => "abm",
        "cmpxchg16b" => "cx16",
        "avx512vnni" => "avx512_vnni",
        "avx512bf16" => "avx512_bf16",
        "avx512fp16" => "avx512_fp16",
        "avx512bitalg" => "avx512_bitalg",
        "avx512vbmi2" => "avx512_vbmi2",
        "avx512vpopcntdq" => "avx512_vpopcntdq",
        "avx512vp2intersect" => "avx512_vp2intersect",
        "avxvnni" => "avx_vnni",
        "sha" => "sha_ni",
        "crc" => "crc32",
        "lse" => "atomics",
        "rcpc" => "lrcpc",
        "rdm" => "asimdrdm",
        "fhm" => "asimdfhm",
        "fp16" => "asimdhp",
        same => same,
    };
    renamed.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    fn gpu_needs(lines: &str) -> GpuNeeds {
        plan(&format!("[matrix]\nbackend = 'gpu'\n{lines}")).variants[0].needs.gpu.clone().unwrap()
    }

    #[test]
    fn a_ptx_only_toolkit_serves_every_gpu_from_its_oldest() {
        let needs = gpu_needs("cuda = 10.1");
        assert_eq!(needs.native, []);
        assert_eq!(needs.ptx, Some(ComputeCapability(30)));
        assert_eq!(needs.native_driver.to_string(), "418.39");
    }

    #[test]
    fn beside_native_code_ptx_is_for_newer_gpus_and_needs_the_newer_driver() {
        let needs = gpu_needs("cuda = 12.9");
        assert_eq!(needs.native.first(), Some(&ComputeCapability(50)));
        assert_eq!(needs.ptx, Some(ComputeCapability(120)));
        assert!(needs.native_driver < needs.ptx_driver);
    }

    #[test]
    fn an_sm_value_narrows_the_build_to_its_own_gpu() {
        let needs = gpu_needs("cuda = 12.9\nsm = 80");
        assert_eq!(needs.native, [ComputeCapability(80)]);
        assert_eq!(needs.ptx, None);
    }

    #[test]
    fn only_cudnn_limits_the_newest_gpu() {
        assert_eq!(gpu_needs("cuda = 10.1").newest, None);
        assert_eq!(gpu_needs("cuda = 10.1\ncudnn = 7").newest, Some(ComputeCapability(75)));
    }
}
