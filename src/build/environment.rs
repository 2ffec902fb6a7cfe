//! Sets up the environment variables for compiling one variant of the core, the native library that is shipped.
//!
//! A variant is one combination of axis values, such as `cuda = 12.9`. Its SDK is what it is built against.

use anyhow::Result;

use super::job::Job;
use crate::archive::Time;
use crate::project::core::Builder;
use crate::stage::Profile;
use crate::sys::process::{self, Env};
use crate::sys::text;

/// The variables left out of the toolchain's fingerprint, so that changing one does not rebuild every dependency.
///
/// Like the user's other variables, each counts for the sources that mention it.
pub const NOT_FINGERPRINTED: [&str; 5] =
    ["PATH", "LD_LIBRARY_PATH", "SOURCE_DATE_EPOCH", "XTASK_DIST_VERSION", "XTASK_DIST_SONAME"];

/// The C tools and flags that are passed to a build.
#[derive(Debug)]
pub struct CTools<'a> {
    /// The value of `CC`.
    pub cc: String,
    /// The value of `CXX`.
    pub cxx: String,
    /// The value of `AR`.
    pub ar: String,
    pub compile_flags: &'a [String],
    pub link_flags: &'a [String],
}

/// Returns the environment variables to set for a build, on top of those of this process.
pub fn variables(job: &Job<'_>, tools: CTools<'_>) -> Result<Env> {
    let mut env = Env::new();
    add_variant_facts(&mut env, job)?;
    add_search_paths(&mut env, job);
    // The `env` of the variant's axis values overrides the variables above, and also `CC`, `CXX` and `AR` below.
    for value in &job.variant.values {
        for (name, text) in &value.env {
            env.insert(name.clone(), job.expand(value, text)?);
        }
    }
    env.extend(job.variant.settings.runtime_env.clone());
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
    env.insert("XTASK_DIST_SONAME".into(), job.core.soname.clone());
    env.insert("XTASK_DIST_SDK".into(), job.sdk.main_root().display().to_string());
    if !variant.settings.archs.is_empty() {
        env.insert("CUDAARCHS".into(), text::join(variant.settings.archs.iter().map(|arch| arch.0), ";"));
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

/// Sets `CC`, `CXX` and `AR` unless `env` has them, and prepends to `CFLAGS`, `CXXFLAGS` and, without Cargo, `LDFLAGS`.
fn add_c_tools(env: &mut Env, job: &Job<'_>, tools: CTools<'_>) {
    let is_cargo = matches!(job.core.builder, Builder::Cargo(_));
    // A cross build with Cargo also compiles for the host. The `cc` crate applies `CC_<target>` to that target only.
    let suffix =
        if job.is_cross() && is_cargo { format!("_{}", job.triple().replace('-', "_")) } else { String::new() };
    env.entry(format!("CC{suffix}")).or_insert(tools.cc);
    env.entry(format!("CXX{suffix}")).or_insert(tools.cxx);
    env.entry(format!("AR{suffix}")).or_insert(tools.ar);

    let mut flags = tools.compile_flags.to_vec();
    for dir in job.sdk.include_dirs() {
        flags.push(format!("-I{}", dir.display()));
    }
    let debug_level = match job.options.profile {
        Profile::Release => "-g1",
        Profile::Debug => "-g",
    };
    flags.push(debug_level.to_owned());
    prepend_flags(env, format!("CFLAGS{suffix}"), &flags);
    prepend_flags(env, format!("CXXFLAGS{suffix}"), &flags);
    if !is_cargo {
        prepend_flags(env, "LDFLAGS".into(), tools.link_flags);
    }
    // This makes the `cc` crate understand the quotes around flags that have spaces in them.
    env.insert("CC_SHELL_ESCAPED_FLAGS".into(), "1".into());
}

/// Sets `name` to `flags`, followed by the user's own: those in `env`, or else those of this process.
fn prepend_flags(env: &mut Env, name: String, flags: &[String]) {
    let mut value = process::quote(flags);
    if let Some(users_flags) = env.remove(&name).or_else(|| std::env::var(&name).ok()) {
        value.push(' ');
        value.push_str(&users_flags);
    }
    env.insert(name, value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_flags_come_last_and_are_not_quoted_again() {
        let mut env = Env::from([("CFLAGS".to_owned(), "-O3 -DA='b c'".to_owned())]);
        prepend_flags(&mut env, "CFLAGS".to_owned(), &["-I/my sdk".to_owned(), "-g1".to_owned()]);
        assert_eq!(env["CFLAGS"], "'-I/my sdk' -g1 -O3 -DA='b c'");
    }
}
