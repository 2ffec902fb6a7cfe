//! Writes a stage's libraries, and the files through which build systems and Java use them.
//!
//! A stage is the directory with one variant's built files, from which every package is made. The Java loader is the
//! generated class that picks the best variant for a machine and loads it.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::job::Job;
use super::toolchain::Toolchain;
use crate::elf::Dynamic;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::plan::version::abi_series;
use crate::project::core::Core;
use crate::stage::{Info, JNI_PROBE, Profile, Runtime};
use crate::sys::error::Help;
use crate::sys::{files, process, template};

/// The libraries in a new stage.
#[derive(Debug)]
pub struct StagedLibraries {
    pub shared: PathBuf,
    /// The static library, unless the build produced only a shared one.
    pub archive: Option<PathBuf>,
    /// The shared library's debug information, if it was split off.
    pub debug: Option<PathBuf>,
    /// The shared library's SONAME, dependencies and exports, read from its ELF headers.
    pub dynamic: Dynamic,
}

/// The values of the pkg-config and CMake templates.
#[derive(Debug, Serialize)]
struct BuildSystemValues<'a> {
    name: &'a str,
    lib_name: &'a str,
    description: &'a str,
    url: Option<&'a str>,
    version: &'a semver::Version,
    /// The version without a pre-release, which CMake cannot compare.
    numeric_version: String,
    /// The part of the version that compatible releases share.
    abi: String,
    variant: &'a str,
    soname: &'a str,
    has_headers: bool,
    has_static: bool,
    static_link: &'a [String],
}

/// The values of the template `c/probe.c`.
#[derive(Debug, Serialize)]
struct JniProbeValues {
    /// The Java class, as the names of JNI functions spell it.
    class: String,
}

/// Copies the shared library `linked` into the stage in `dir`, and makes a static library from `object` if given.
///
/// `object` is the whole library as one object file, with only its exports global. A release build's libraries are
/// stripped, and the debug information goes where gdb looks for it by build id. Fails if the SONAME is unsuitable.
pub fn libraries(
    job: &Job<'_>,
    toolchain: &Toolchain,
    linked: &Path,
    object: Option<&Path>,
    dir: &Path,
) -> Result<StagedLibraries> {
    let name = &job.core.lib_name;
    let profile = job.options.profile;
    let link_name = format!("lib{name}.so");
    let dynamic = Dynamic::read(linked)?;
    let soname = checked_soname(dynamic.soname.as_deref(), &link_name)?;
    let lib_dir = dir.join("lib");
    fs_err::create_dir_all(&lib_dir)?;

    let debug = match profile {
        Profile::Release => split_debug_info(toolchain, linked, dynamic.build_id.as_deref(), dir)?,
        Profile::Debug => None,
    };
    let shared = lib_dir.join(soname);
    copy_for_profile(toolchain, profile, linked, &shared)?;
    if soname != link_name {
        fs_err::os::unix::fs::symlink(soname, lib_dir.join(&link_name))?;
    }

    let mut archive = None;
    if let Some(object) = object {
        let member = object.with_file_name(format!("lib{name}.o"));
        let path = lib_dir.join(format!("lib{name}.a"));
        copy_for_profile(toolchain, profile, object, &member)?;
        // `D` leaves times and owners out, so that the archive is reproducible.
        process::run(toolchain.tool("ar").arg("rcsD").args([&path, &member]))?;
        archive = Some(path);
    }
    Ok(StagedLibraries { shared, archive, debug, dynamic })
}

/// Returns `soname` if it is a file name that starts with `link_name`, such as `libdemo.so.1` for `libdemo.so`.
fn checked_soname<'a>(soname: Option<&'a str>, link_name: &str) -> Result<&'a str> {
    let found = match soname {
        Some(soname) if soname.starts_with(link_name) && !soname.contains('/') => return Ok(soname),
        Some(soname) => format!("the SONAME {soname}"),
        None => "no SONAME".to_owned(),
    };
    Err(anyhow!("the audit failed: {link_name} has {found}").help("link it with -Wl,-soname,$XTASK_DIST_SONAME"))
}

/// Writes a library's debug information into the stage in `dir`, and returns the file's path.
///
/// Does nothing if the library has no build id, because gdb finds the file by that id.
fn split_debug_info(
    toolchain: &Toolchain,
    library: &Path,
    build_id: Option<&str>,
    dir: &Path,
) -> Result<Option<PathBuf>> {
    let Some((first_byte, rest)) = build_id.and_then(|id| id.split_at_checked(2)) else { return Ok(None) };
    let debug_dir = dir.join("debug/.build-id").join(first_byte);
    let path = debug_dir.join(format!("{rest}.debug"));
    fs_err::create_dir_all(&debug_dir)?;
    toolchain.strip("--only-keep-debug", library, &path)?;
    Ok(Some(path))
}

/// Copies a library or an object, and strips it if this is a release build.
fn copy_for_profile(toolchain: &Toolchain, profile: Profile, from: &Path, to: &Path) -> Result<()> {
    match profile {
        Profile::Release => toolchain.strip("--strip-unneeded", from, to),
        Profile::Debug => files::copy(from, to),
    }
}

/// Writes the pkg-config file and the CMake package. Both use relative paths, so that the stage can be moved.
pub fn build_system_files(core: &Core, info: &Info, dir: &Path) -> Result<()> {
    let name = &info.name;
    let version = &info.version;
    let values = BuildSystemValues {
        name,
        lib_name: &core.lib_name,
        description: &core.description,
        url: core.repository.as_deref(),
        version,
        numeric_version: format!("{}.{}.{}", version.major, version.minor, version.patch),
        abi: abi_series(version),
        variant: &info.variant,
        soname: info.audit.soname.as_deref().unwrap_or_default(),
        has_headers: dir.join("include").is_dir(),
        has_static: dir.join(format!("lib/lib{}.a", core.lib_name)).is_file(),
        static_link: &info.static_link,
    };
    files::write(&dir.join(format!("lib/pkgconfig/{name}.pc")), template::render("c/library.pc", &values)?)?;
    for file in ["Config.cmake", "ConfigVersion.cmake"] {
        let text = template::render(&format!("c/{file}"), &values)?;
        files::write(&dir.join(format!("lib/cmake/{name}/{name}{file}")), text)?;
    }
    Ok(())
}

/// Returns whether the variant is packaged as a jar, and the Java loader has to call C for it.
///
/// The loader calls C to detect GPUs, to check the versions of SDK libraries, and to set environment variables.
pub fn needs_jni_probe(plan: &Plan, variant: &Variant, runtime: &Runtime) -> bool {
    let platform_has_gpu_variants =
        plan.variants.iter().any(|other| other.platform == variant.platform && other.needs.gpu.is_some());
    let loader_calls_c = platform_has_gpu_variants || !runtime.checks.is_empty() || !runtime.env.is_empty();
    let is_packaged_as_jar = plan.names.holds(Format::Jar, variant);
    loader_calls_c && is_packaged_as_jar
}

/// Compiles the small library through which the Java loader calls C, which Java 8 cannot do by itself.
pub fn jni_probe(toolchain: &Toolchain, java_package: &str, scratch_dir: &Path, dir: &Path) -> Result<()> {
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
    fn a_soname_must_be_a_file_name_of_the_cores_library() {
        assert_eq!(checked_soname(Some("libdemo.so.1"), "libdemo.so").unwrap(), "libdemo.so.1");
        for soname in [None, Some("libother.so.1"), Some("libdemo.so/../x")] {
            assert!(checked_soname(soname, "libdemo.so").is_err(), "{soname:?}");
        }
    }

    #[test]
    fn jni_escapes_underscores_before_it_replaces_dots() {
        assert_eq!(jni_name("org.example.my_core.Probe"), "org_example_my_1core_Probe");
    }
}
