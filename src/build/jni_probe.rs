//! Compiles the small library through which the Java loader calls C, which Java 8 cannot do by itself.
//!
//! The Java loader is the generated class that picks the best variant for a machine and loads it.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::toolchain::Toolchain;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::stage::{JNI_PROBE, Runtime};
use crate::sys::{files, process, template};

/// The values of the template `c/probe.c`.
#[derive(Debug, Serialize)]
struct JniProbeValues {
    /// The Java class, as the names of JNI functions spell it.
    class: String,
}

/// Returns whether the variant is packaged as a jar, and the Java loader has to call C for it.
///
/// The loader calls C to detect GPUs, to check the versions of SDK libraries, and to set environment variables.
pub fn is_needed(plan: &Plan, variant: &Variant, runtime: &Runtime) -> bool {
    let platform_has_gpu_variants =
        plan.variants.iter().any(|other| other.platform == variant.platform && other.needs.gpu.is_some());
    let loader_calls_c = platform_has_gpu_variants || !runtime.checks.is_empty() || !runtime.env.is_empty();
    let is_packaged_as_jar = plan.names.holds(Format::Jar, variant);
    loader_calls_c && is_packaged_as_jar
}

/// Compiles the library into the stage in `dir`.
pub fn write(toolchain: &Toolchain, java_package: &str, scratch_dir: &Path, dir: &Path) -> Result<()> {
    let values = JniProbeValues { class: jni_name(&format!("{java_package}.Probe")) };
    files::write(&scratch_dir.join("probe.c"), template::render("c/probe.c", &values)?)?;
    fs_err::create_dir_all(dir.join("jni"))?;
    let mut cc = toolchain.compile()?;
    cc.current_dir(scratch_dir).args(["-shared", "-s", "probe.c", "-o"]).arg(dir.join(JNI_PROBE));
    process::run(cc.args(&toolchain.link).arg("-ldl"))?;
    Ok(())
}

/// Mangles a Java class name as JNI function names do, so that `a_b.Probe` becomes `a_1b_Probe`.
fn jni_name(class: &str) -> String {
    class.replace('_', "_1").replace('.', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jni_escapes_underscores_before_it_replaces_dots() {
        assert_eq!(jni_name("org.example.my_core.Probe"), "org_example_my_1core_Probe");
    }
}
