//! What a variant needs of a host, flat enough that a loader only compares, and which variant is preferred.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::platform::Platform;
use super::variant::{Part, Variant, archs};
use crate::config::definition::{Arch, Definition, GpuCode};
use crate::sys::text;
use crate::sys::version::NumericVersion;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub platform: Platform,
    pub glibc: NumericVersion,
    pub cpu_features: Vec<String>,
    pub gpu: Option<GpuNeeds>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuNeeds {
    /// The architectures with native code. With neither this nor `ptx`, any GPU will do.
    pub native: Vec<Arch>,
    /// The oldest GPU that its PTX serves.
    pub ptx: Option<Arch>,
    /// The newest GPU that it may run on: cuDNN fails on GPUs that its toolkit does not know.
    pub newest: Option<Arch>,
    pub native_driver: NumericVersion,
    pub ptx_driver: NumericVersion,
}

impl Needs {
    pub(super) fn of(platform: Platform, parts: &[Part]) -> Self {
        let definitions = || parts.iter().map(|part| &*part.definition);
        let highest = |key: fn(&Definition) -> Option<&NumericVersion>| {
            definitions().filter_map(key).max().cloned().unwrap_or(NumericVersion::new(&[0]))
        };
        let gpu = definitions().any(|it| it.device == Some(true)).then(|| {
            let archs = archs(parts);
            let code =
                definitions().rev().find_map(|it| it.gpu_code.as_deref()).unwrap_or(&[GpuCode::Native, GpuCode::Ptx]);
            let is_native = code.contains(&GpuCode::Native);
            let ptx = if is_native { archs.last() } else { archs.first() }.copied();
            let ptx_driver = highest(|it| it.driver.as_ref());
            GpuNeeds {
                ptx: ptx.filter(|_| code.contains(&GpuCode::Ptx)),
                newest: definitions()
                    .filter_map(|it| it.newest_gpu)
                    .min()
                    .filter(|_| parts.iter().any(|part| part.axis == "cudnn")),
                native: if is_native { archs } else { Vec::new() },
                native_driver: if is_native {
                    highest(|it| it.native_driver.as_ref().or(it.driver.as_ref()))
                } else {
                    ptx_driver.clone()
                },
                ptx_driver,
            }
        });
        let cpu_features =
            text::unique(definitions().flat_map(|it| it.cpu_features.iter().flatten()).map(|name| kernel_name(name)));
        Self { platform, glibc: highest(|it| it.glibc.as_ref()), cpu_features, gpu }
    }
}

/// A CPU feature as `/proc/cpuinfo` spells it, given that or rustc's spelling.
pub fn kernel_name(feature: &str) -> String {
    let name = feature.trim().to_lowercase().replace('.', "_");
    let renamed = [
        ("sse3", "pni"),
        ("neon", "asimd"),
        ("dotprod", "asimddp"),
        ("lzcnt", "abm"),
        ("cmpxchg16b", "cx16"),
        ("avx512vnni", "avx512_vnni"),
        ("avx512bf16", "avx512_bf16"),
    ];
    renamed.iter().find(|(rustc, _)| *rustc == name).map_or(name.clone(), |(_, kernel)| (*kernel).to_owned())
}

/// Sorts the best first. Whether a GPU runs native code depends on the host, so the rule adds that.
pub fn by_preference<'a>(variants: impl IntoIterator<Item = &'a Variant>) -> Vec<&'a Variant> {
    let mut variants: Vec<&Variant> = variants.into_iter().collect();
    variants.sort_by_cached_key(|variant| {
        let version = |axis: &str| variant.axes.get(axis).and_then(|value| value.parse::<NumericVersion>().ok());
        let priority: u64 =
            variant.parts.iter().filter_map(|part| part.definition.priority).map(|it| u64::from(it.0)).sum();
        (
            Reverse((variant.needs.gpu.is_some(), version("cuda"), priority, version("cudnn"))),
            variant.name.clone(),
            variant.platform,
        )
    });
    variants
}
