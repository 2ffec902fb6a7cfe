//! Compiles a crate once for all the variants in which it is the same.
//!
//! Each variant keeps its own Cargo target directory, and runs every build script itself. This program stands in as
//! Cargo's rustc wrapper, and takes a compiled crate from a store only if the flags, the dependencies, the files that
//! rustc read and the code that macros write are all equal.

mod assembly;
mod call;
mod inputs;
mod key;
mod macros;
mod outputs;
mod settings;
mod store;
mod wrapper;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use self::settings::{Settings, WRAPPER_DIR};
pub use self::wrapper::act_as_rustc;
use super::cargo_home;
use super::job::Job;
use super::probe::RustSetup;
use super::toolchain::Toolchain;
use super::variables;
use crate::project::cargo::Crate;
use crate::stage::Profile;
use crate::sys::files;

/// The directory of the compiled crates, below the project's Cargo target directory.
pub const STORE: &str = "xtask-dist/shared";
/// The one wrapper of the user's that is known to give what rustc gives. Any other may treat each variant differently.
const SCCACHE: &str = "sccache";

/// The path of this program, if it can be started as the wrapper. One that only embeds the tool cannot.
static WRAPPER_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Says that this program calls [`act_as_rustc`] before it does anything else.
pub fn enable() {
    if let Ok(program) = std::env::current_exe() {
        WRAPPER_PROGRAM.get_or_init(|| program);
    }
}

/// Prepares the wrapper of a variant whose Cargo target directory is `target_dir`, and returns its path.
///
/// Returns `None` if this build shares nothing.
pub(super) fn set_up(
    job: &Job<'_>,
    toolchain: &Toolchain,
    krate: &Crate,
    rust: &RustSetup,
    target_dir: &Path,
) -> Result<Option<PathBuf>> {
    let users_wrapper = cargo_home::rustc_wrapper(&krate.dir, &variables::seen_with(&toolchain.env));
    let is_known = users_wrapper.as_ref().is_none_or(|program| files::name(program) == SCCACHE);
    let of_platform = job.plan.variants.iter().filter(|variant| variant.platform == job.variant.platform);
    let has_partner = of_platform.take(2).count() == 2 || job.plan.settings.ci.cache_crates;
    let is_wanted = is_known && has_partner && job.options.profile == Profile::Release;

    let dir = toolchain.work.join(WRAPPER_DIR);
    let Some(program) = WRAPPER_PROGRAM.get().filter(|program| is_wanted && program.exists()) else {
        // Only the wrapper can use what it has left in the target directory.
        if dir.exists() {
            files::remove(target_dir)?;
            files::remove(&dir)?;
        }
        return Ok(None);
    };
    // The `cc` crate uses sccache for C too, if it finds that name.
    let link = dir.join(if users_wrapper.is_some() { SCCACHE } else { "rustc-wrapper" });
    let settings = Settings {
        work: toolchain.work.clone(),
        target_dir: target_dir.to_owned(),
        store: krate.target_dir.join(STORE),
        users_wrapper,
        rustc_banner: rust.banner.clone(),
        sdk: toolchain.made_with.sdk,
    };
    settings.install(&link, program)?;
    Ok(Some(link))
}

/// Removes the compiled crates that no variant's target directory has any more.
pub fn remove_unused(krate: &Crate) -> Result<()> {
    store::remove_unused(&krate.target_dir.join(STORE))
}
