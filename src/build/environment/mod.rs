//! Sets up the environment variables for compiling one variant of the core, the native library that is shipped.
//!
//! A variant is one combination of axis values, such as `cuda = 12.9`. Its SDK is what it is built against.

mod cuda;

use std::path::Path;
use std::path::PathBuf;

use anyhow::Result;

use super::cargo_home;
use super::job::Job;
use super::link::line::Arg;
use super::system::{self, SystemView};
use crate::archive::Time;
use crate::plan::platform::System;
use crate::project::core::Builder;
use crate::stage::Profile;
use crate::sys::process::{self, Env};
use crate::sys::text;

/// The variables left out of the toolchain's fingerprint, so that changing one does not rebuild every dependency.
///
/// Like the user's other variables, each counts for the sources that mention it.
pub const NOT_FINGERPRINTED: [&str; 5] =
    ["PATH", "LD_LIBRARY_PATH", "SOURCE_DATE_EPOCH", "XTASK_DIST_VERSION", "XTASK_DIST_SONAME"];

/// The `LDFLAGS` of the component `gcc`.
const HIDE_STATIC_LIBRARIES: &str = "-Wl,--exclude-libs,ALL";
/// The variable with the flags that bindgen gives libclang.
const BINDGEN: &str = "BINDGEN_EXTRA_CLANG_ARGS";

/// The C tools and flags that are passed to a build.
#[derive(Debug)]
pub struct CTools<'a> {
    /// The value of `CC`.
    pub cc: String,
    /// The value of `CXX`.
    pub cxx: String,
    /// The value of `AR`.
    pub ar: String,
    /// The path of the script that nvcc is to run as its C++ compiler.
    pub nvcc_host: String,
    pub compile_flags: &'a [String],
    /// The flags that choose the system's headers, for libclang.
    pub clang_flags: &'a [String],
    pub link_flags: &'a [String],
    /// Whether libstdc++ is linked in, because it is newer than that of most hosts.
    pub seals_cxx_library: bool,
    /// The file with the linker's options for what CMake or a command links.
    pub linker_options: &'a Path,
    pub system: &'a SystemView,
}

/// Returns the environment variables to set for a build, on top of those of this process.
pub fn variables(job: &Job<'_>, tools: CTools<'_>) -> Result<Env> {
    let mut env = Env::new();
    add_variant_facts(&mut env, job)?;
    add_search_paths(&mut env, job);
    add_cross_tools(&mut env, job);
    // The `env` of the variant's axis values overrides the variables above, and also `CC`, `CXX` and `AR` below.
    for value in &job.variant.values {
        for (name, text) in &value.env {
            env.insert(name.clone(), job.expand(value, text)?);
        }
    }
    env.extend(job.variant.settings.runtime_env.clone());
    cuda::add_variables(&mut env, job, &tools.nvcc_host);
    add_package_paths(&mut env, job, tools.system);
    add_c_tools(&mut env, job, tools);
    Ok(env)
}

/// Sets the variables that tell the build what it is building: `XTASK_DIST_*`, `CUDAARCHS` and `SOURCE_DATE_EPOCH`.
fn add_variant_facts(env: &mut Env, job: &Job<'_>) -> Result<()> {
    let variant = job.variant;
    env.insert("XTASK_DIST_VARIANT".into(), variant.name.to_string());
    env.insert("XTASK_DIST_VERSION".into(), job.plan.versions.semver.to_string());
    env.insert("XTASK_DIST_PLATFORM".into(), variant.platform.to_string());
    let profile = match job.options.profile {
        Profile::Release => "release",
        Profile::Debug => "debug",
    };
    env.insert("XTASK_DIST_PROFILE".into(), profile.to_owned());
    env.insert("XTASK_DIST_SONAME".into(), job.soname());
    env.insert("XTASK_DIST_SDK".into(), job.sdk.main_root().display().to_string());
    if !variant.settings.archs.is_empty() {
        env.insert("CUDAARCHS".into(), text::join(variant.settings.archs.iter().map(|arch| arch.code()), ";"));
    }
    // Compilers use this instead of the clock for `__DATE__` and `__TIME__`. It has a fixed default.
    env.insert("SOURCE_DATE_EPOCH".into(), Time::from_environment()?.0.as_second().to_string());
    Ok(())
}

/// Prepends the SDK's directories to `PATH` and, except in a cross build, to `LD_LIBRARY_PATH`.
///
/// The fetched build tools are added to `PATH` too, except in a cross build.
fn add_search_paths(env: &mut Env, job: &Job<'_>) {
    let mut bin_dirs = job.sdk.bin_dirs();
    let tools_dir = job.sdk.tools.root.join("bin");
    if !job.is_cross() && tools_dir.is_dir() {
        bin_dirs.push(tools_dir);
    }
    env.insert("PATH".into(), process::search_path("PATH", &bin_dirs));

    let lib_dirs = job.sdk.lib_dirs();
    if !job.is_cross() && !lib_dirs.is_empty() {
        env.insert("LD_LIBRARY_PATH".into(), process::search_path("LD_LIBRARY_PATH", &lib_dirs));
    }
}

/// Sets the variables that name the pinned Rust and, for macOS, the SDK and the oldest release.
fn add_cross_tools(env: &mut Env, job: &Job<'_>) {
    if let Some(root) = &job.cross.rust {
        env.insert("RUSTC".into(), root.join("bin/rustc").display().to_string());
        env.insert("RUSTDOC".into(), root.join("bin/rustdoc").display().to_string());
    }
    if job.system() == System::Macos {
        env.insert("MACOSX_DEPLOYMENT_TARGET".into(), job.variant.needs.floor.version().to_string());
        env.extend(job.sysroot().map(|sdk| ("SDKROOT".to_owned(), sdk.display().to_string())));
    }
}

/// Returns what the names of the C tools' variables end in.
///
/// A cross build with Cargo also compiles for the host. Crates apply a variable such as `CC_<target>` to that target
/// only.
fn target_suffix(job: &Job<'_>) -> String {
    if job.is_cross() && matches!(job.core.builder, Builder::Cargo(_)) {
        format!("_{}", job.triple().replace('-', "_"))
    } else {
        String::new()
    }
}

/// Makes pkg-config and CMake find the SDK's packages first, and pkg-config find no undeclared library of this machine.
fn add_package_paths(env: &mut Env, job: &Job<'_>, system: &SystemView) {
    let suffix = target_suffix(job);
    prepend_dirs(env, job, &format!("PKG_CONFIG_PATH{suffix}"), std::slice::from_ref(&system.sdk_packages));
    let mut prefixes: Vec<PathBuf> = job.sdk.roots().into_iter().map(PathBuf::from).collect();
    prefixes.extend(job.sysroot().map(|sysroot| sysroot.join("usr")));
    if job.sysroot().is_some() || job.system() == System::Windows {
        let name = format!("PKG_CONFIG_LIBDIR{suffix}");
        if users_value(env, job, &name).is_none() {
            env.insert(name, system.host_packages.display().to_string());
        }
    }
    prepend_dirs(env, job, &format!("CMAKE_PREFIX_PATH{suffix}"), &prefixes);
    if system::shows_host_headers(job) {
        prepend_dirs(env, job, "CMAKE_INCLUDE_PATH", std::slice::from_ref(&system.headers));
        prepend_dirs(env, job, "CMAKE_LIBRARY_PATH", std::slice::from_ref(&system.last_libraries));
    }
    if !suffix.is_empty() {
        env.entry("PKG_CONFIG_ALLOW_CROSS".to_owned()).or_insert("1".to_owned());
    }
}

/// Sets `CC`, `CXX` and `AR` unless `env` has them, and prepends to the flags of the compilers, the linker and bindgen.
fn add_c_tools(env: &mut Env, job: &Job<'_>, tools: CTools<'_>) {
    let suffix = target_suffix(job);
    let refusal =
        job.cross.kit.as_ref().and_then(|kit| kit.refusing_compiler.as_ref()).map(|path| path.display().to_string());
    env.entry(format!("CC{suffix}")).or_insert(refusal.clone().unwrap_or(tools.cc));
    env.entry(format!("CXX{suffix}")).or_insert(refusal.unwrap_or(tools.cxx));
    env.entry(format!("AR{suffix}")).or_insert(tools.ar);

    let includes: Vec<String> = job.sdk.include_dirs().iter().map(|dir| format!("-I{}", dir.display())).collect();
    // bindgen reads only the most specific of these that is set.
    let specific =
        [job.triple().to_owned(), job.triple().replace('-', "_")].map(|triple| format!("{BINDGEN}_{triple}"));
    let name = specific.into_iter().find(|name| users_value(env, job, name).is_some());
    let name = name.unwrap_or_else(|| format!("{BINDGEN}{suffix}"));
    if let Some(general) = users_value(env, job, BINDGEN).filter(|_| users_value(env, job, &name).is_none()) {
        env.insert(name.clone(), general);
    }
    prepend_flags(env, job, &name, &[tools.clang_flags, &includes].concat());

    let mut flags = [tools.compile_flags, &includes].concat();
    let debug_level = match job.options.profile {
        Profile::Release => "-g1",
        Profile::Debug => "-g",
    };
    flags.push(debug_level.to_owned());
    let mut link_flags = tools.link_flags.to_vec();
    if job.core.builder.krate().is_none() {
        // An installed static library may become a shared one.
        flags.push("-fPIC".to_owned());
        link_flags.extend(Arg::linker([&format!("@{}", tools.linker_options.display())]).words());
    }
    prepend_flags(env, job, &format!("CFLAGS{suffix}"), &flags);
    prepend_flags(env, job, &format!("CXXFLAGS{suffix}"), &flags);
    if tools.seals_cxx_library && job.cross.kit.is_none() {
        link_flags.push("-static-libstdc++".to_owned());
    }
    // A CMake project exports what it would anywhere else, which may come from static libraries of its own.
    if job.cmake.is_some() && env.get("LDFLAGS").is_some_and(|flags| flags == HIDE_STATIC_LIBRARIES) {
        env.remove("LDFLAGS");
    }
    // With these, a configure script finds the functions of the sysroot's glibc, and not those of this machine's.
    if suffix.is_empty() {
        prepend_flags(env, job, "LDFLAGS", &link_flags);
    }
    // This makes the `cc` crate understand the quotes around flags that have spaces in them.
    env.insert("CC_SHELL_ESCAPED_FLAGS".into(), "1".into());
}

/// Returns the user's own value of a variable: that of `env`, or else of this process, or else of Cargo's config.
fn users_value(env: &Env, job: &Job<'_>, name: &str) -> Option<String> {
    let configured = || cargo_home::configured_variable(&job.core.builder.krate()?.dir, name);
    env.get(name).cloned().or_else(|| std::env::var(name).ok()).or_else(configured)
}

/// Sets `name` to `flags`, followed by the user's own.
fn prepend_flags(env: &mut Env, job: &Job<'_>, name: &str, flags: &[String]) {
    env.insert(name.to_owned(), with_users_flags(flags, users_value(env, job, name)));
}

fn with_users_flags(flags: &[String], users_flags: Option<String>) -> String {
    text::join([process::quote(flags)].into_iter().chain(users_flags), " ")
}

/// Sets the search path `name` to `dirs`, followed by the user's own.
fn prepend_dirs(env: &mut Env, job: &Job<'_>, name: &str, dirs: &[PathBuf]) {
    let users_dirs = users_value(env, job, name).filter(|dirs| !dirs.is_empty());
    env.insert(name.to_owned(), text::join(dirs.iter().map(|dir| dir.display().to_string()).chain(users_dirs), ":"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_flags_come_last_and_are_not_quoted_again() {
        let flags = with_users_flags(&["-I/my sdk".to_owned(), "-g1".to_owned()], Some("-O3 -DA='b c'".to_owned()));
        assert_eq!(flags, "'-I/my sdk' -g1 -O3 -DA='b c'");
    }
}
