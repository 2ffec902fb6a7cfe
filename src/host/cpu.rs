//! Finds this machine's CPU features, under the names that Linux gives them.

use crate::plan::needs::cpuinfo_name;
use crate::plan::platform::Platform;

pub(super) fn features(platform: Platform) -> Vec<String> {
    if !platform.is_linux() {
        let names = detected().into_iter().chain(platform.cpu_baseline().iter().copied());
        return names.map(cpuinfo_name).collect();
    }
    let mut features = parse_cpu_features(&fs_err::read_to_string("/proc/cpuinfo").unwrap_or_default());
    // 32-bit Arm has another name for it.
    if features.iter().any(|name| name == "neon") {
        features.push("asimd".to_owned());
    }
    features
}

/// Lists those of the features that the standard library's macro `detect` finds.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! those_detected {
    ($detect:ident: $($name:tt)*) => {
        [$(std::arch::$detect!($name).then_some($name)),*].into_iter().flatten().collect()
    };
}

#[cfg(target_arch = "x86_64")]
fn detected() -> Vec<&'static str> {
    those_detected!(is_x86_feature_detected:
        "sse" "sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "cmpxchg16b" "avx" "avx2" "fma" "f16c" "bmi1"
        "bmi2" "lzcnt" "movbe" "adx" "aes" "pclmulqdq" "sha" "gfni" "vaes" "vpclmulqdq" "avxvnni" "avx512f" "avx512bw"
        "avx512cd" "avx512dq" "avx512vl" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vnni" "avx512bf16" "avx512fp16"
        "avx512bitalg" "avx512vpopcntdq")
}

#[cfg(target_arch = "aarch64")]
fn detected() -> Vec<&'static str> {
    those_detected!(is_aarch64_feature_detected: "crc" "lse" "rdm" "i8mm" "bf16")
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn detected() -> Vec<&'static str> {
    Vec::new()
}

/// Returns the first CPU's features from the text of `/proc/cpuinfo`. x86 calls them `flags`, and ARM `Features`.
fn parse_cpu_features(cpuinfo: &str) -> Vec<String> {
    let line = cpuinfo.lines().find(|line| line.starts_with("flags") || line.starts_with("Features"));
    match line.and_then(|line| line.split_once(':')) {
        Some((_, features)) => features.split_whitespace().map(str::to_owned).collect(),
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_features_are_those_of_the_first_processor() {
        let x86 = "processor\t: 0\nflags\t\t: fpu avx2\nvmx flags\t: vnmi\n\nprocessor\t: 1\nflags\t\t: fpu\n";
        assert_eq!(parse_cpu_features(x86), ["fpu", "avx2"]);
        assert_eq!(parse_cpu_features("processor\t: 0\nFeatures\t: fp asimd\n"), ["fp", "asimd"]);
        assert!(parse_cpu_features("").is_empty());
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn what_the_processor_reports_has_the_names_that_linux_gives_it() {
        let of_linux = features(Platform::LinuxX86_64);
        assert!(!detected().is_empty());
        for name in detected().into_iter().map(cpuinfo_name) {
            assert!(of_linux.contains(&name), "{name}");
        }
    }
}
