//! The variables that a core's build sees, and the folders that must not reach its output.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::toolchain::Toolchain;
use super::{Job, cargo_home};
use crate::plan::axis_value::AxisValue;
use crate::project::core::Builder;
use crate::stage::Profile;
use crate::sys::env;
use crate::sys::process::{self, Env};
use crate::sys::text;

/// A change in these is no reason to rebuild every dependency.
pub const UNSTEADY: [&str; 4] = ["PATH", "LD_LIBRARY_PATH", "XTASK_DIST_VERSION", "XTASK_DIST_SONAME"];

pub fn sysroot(job: &Job<'_>) -> Option<PathBuf> {
    job.sdk.sysroot(job.variant.settings.sysroot.as_deref())
}

/// Fills the placeholders and `${VARIABLE}`s of a text in `part`'s definition.
pub fn expand(job: &Job<'_>, part: &AxisValue, text: &str) -> Result<String> {
    let shown = |path: &Path| path.display().to_string();
    let places = [
        ("{sdk}", shown(job.sdk.root_of(part))),
        ("{tools}", shown(&job.sdk.tools.root)),
        ("{sysroot}", shown(&sysroot(job).unwrap_or("/".into()))),
        ("{value}", part.value.clone()),
    ];
    Ok(places.iter().fold(env::expand(text)?, |text, (name, value)| text.replace(name, value)))
}

pub fn remaps(job: &Job<'_>, work: &Path) -> Result<Vec<(PathBuf, &'static str)>> {
    let mut remaps =
        vec![(job.plan.settings.root.clone(), "/src"), (work.to_owned(), "/target"), (job.cache.to_owned(), "/cache")];
    remaps.extend(job.sdk.roots().into_iter().map(|root| (root.to_owned(), "/sdk")));
    remaps.extend([(job.sdk.base_root().to_owned(), "/platform"), (job.sdk.tools.root.clone(), "/tools")]);
    if let Builder::Cargo(krate) = &job.core.builder {
        remaps.extend(
            (!krate.workspace.starts_with(&job.plan.settings.root)).then(|| (krate.workspace.clone(), "/workspace")),
        );
        // The folder of a registry is named after its address, which a mirror changes.
        remaps.extend(cargo_home::registries()?.into_iter().map(|dir| (dir, "/crates")));
        remaps.extend(cargo_home::dir().map(|home| (home, "/cargo")));
    }
    remaps.sort_by_key(|(dir, name)| (dir.components().count(), *name));
    Ok(remaps)
}

pub fn variables(job: &Job<'_>, toolchain: &Toolchain, cxx: &[String]) -> Result<Env> {
    let (variant, sdk) = (job.variant, job.sdk);
    let mut env = Env::new();
    let mut set = |name: &str, value: String| env.insert(name.to_owned(), value);
    set("XTASK_DIST_VARIANT", variant.name.to_string());
    set("XTASK_DIST_VERSION", job.plan.versions.semver.to_string());
    set("XTASK_DIST_PLATFORM", variant.platform.to_string());
    set("XTASK_DIST_PROFILE", if job.options.profile == Profile::Debug { "debug" } else { "release" }.to_owned());
    set("XTASK_DIST_SONAME", job.core.soname.clone());
    set("XTASK_DIST_SDK", sdk.main_root().display().to_string());
    if !variant.settings.archs.is_empty() {
        set("CUDAARCHS", text::join(variant.settings.archs.iter().map(|arch| arch.0), ";"));
    }
    let tools = (!toolchain.is_cross()).then(|| sdk.tools.root.join("bin")).filter(|dir| dir.is_dir());
    set("PATH", process::search_path("PATH", &sdk.bin_dirs().into_iter().chain(tools).collect::<Vec<_>>()));
    if !sdk.lib_dirs().is_empty() && !toolchain.is_cross() {
        set("LD_LIBRARY_PATH", process::search_path("LD_LIBRARY_PATH", &sdk.lib_dirs()));
    }
    // `__DATE__` and its like follow this, and would otherwise follow the clock.
    set("SOURCE_DATE_EPOCH", crate::archive::Time::from_environment()?.0.as_second().to_string());
    for part in &variant.values {
        for (name, value) in &part.env {
            env.insert(name.clone(), expand(job, part, value)?);
        }
    }
    env.extend(variant.settings.runtime_env.clone());

    // A cross build also compiles for the host, so there the `cc` crate is told by target.
    let by_target = toolchain.is_cross() && matches!(job.core.builder, Builder::Cargo(_));
    let suffix =
        if by_target { format!("_{}", variant.platform.names().triple.replace('-', "_")) } else { String::new() };
    env.entry(format!("CC{suffix}")).or_insert(toolchain.cc.join(" "));
    env.entry(format!("CXX{suffix}")).or_insert(cxx.join(" "));
    env.entry(format!("AR{suffix}")).or_insert(toolchain.binutil("ar"));
    let includes = sdk.include_dirs().into_iter().map(|dir| format!("-I{}", dir.display()));
    let debug = if job.options.profile == Profile::Debug { "-g" } else { "-g1" };
    let cflags: Vec<String> = toolchain.cflags.iter().cloned().chain(includes).chain([debug.to_owned()]).collect();
    let mut append = |name: String, ours: &[String]| {
        let theirs = env.remove(&name).or_else(|| std::env::var(&name).ok());
        env.insert(name, text::join([process::quote(ours)].into_iter().chain(theirs), " "));
    };
    append(format!("CFLAGS{suffix}"), &cflags);
    append(format!("CXXFLAGS{suffix}"), &cflags);
    if matches!(job.core.builder, Builder::Command(_)) {
        append("LDFLAGS".to_owned(), &toolchain.link);
    }
    env.insert("CC_SHELL_ESCAPED_FLAGS".to_owned(), "1".to_owned());
    Ok(env)
}
