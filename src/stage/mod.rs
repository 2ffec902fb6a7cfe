//! A stage: the directory with one variant's built libraries, headers and tests, which `stage.json` describes.
//!
//! Packages are made from a stage, and it can be copied to another machine for testing. Its pins identify the exact
//! SDKs, platform packages (the sysroot) and tools that it was built with. Its evidence is the record of its test runs.

pub mod digests;
pub mod evidence;
mod info;
pub mod origin;
pub mod run;
pub mod suite;
pub mod verdict;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

pub use self::info::{
    Audit, BuiltAgainst, Info, Ingredient, IngredientKind, MadeWith, Profile, Runtime, RuntimeLibrary,
};
use crate::plan::platform::Platform;
use crate::plan::variant::VariantId;
use crate::sdk::pins::Pins;
use crate::sys::digest::Sha256;
use crate::sys::error::{ConfigError, Help};
use crate::sys::{files, json};

/// The file that describes a stage.
pub const INFO: &str = "stage.json";
/// The JNI library through which the generated Java package queries the GPU driver and the SDK's libraries.
pub const JNI_PROBE: &str = "jni/libprobe.so";
/// The directory with the output of each test of a copied stage.
pub const LOGS: &str = "logs";
/// The file with the C API of the libraries, if the project has a baseline to compare it with.
pub const API: &str = "api.toml";
/// The directories that a build writes. `stage.json` has the digest of each file in them.
const BUILT_DIRS: [&str; 5] = ["lib", "include", "licenses", "debug", "jni"];

/// A stage whose files have been checked against its `stage.json`.
#[derive(Debug)]
pub struct Stage {
    /// The stage's directory, as a canonical path.
    pub dir: PathBuf,
    pub info: Info,
}

/// Returns the directory of a variant's stage below the output directory `out`. Debug builds have a separate tree.
pub fn dir(out: &Path, id: &VariantId, profile: Profile) -> PathBuf {
    let tree = match profile {
        Profile::Release => "stage",
        Profile::Debug => "stage-debug",
    };
    out.join(tree).join(id.to_string())
}

impl Stage {
    /// Writes `stage.json` with the digests of the files in `dir`. This is the last step in making a stage.
    pub fn write_info(dir: &Path, info: Info) -> Result<()> {
        json::write(&dir.join(INFO), &Info { files: digests::of_files(dir, &BUILT_DIRS)?, ..info })
    }

    /// Returns whether `dir` has a `stage.json`.
    pub fn is_at(dir: &Path) -> bool {
        dir.join(INFO).is_file()
    }

    /// Opens the stage in `dir`, and checks that the files in [`BUILT_DIRS`] are exactly those that the build wrote.
    ///
    /// This may write to the stage: it recreates the `lib<name>.so` symlink if that is missing.
    pub fn open(dir: &Path) -> Result<Self> {
        if !Self::is_at(dir) {
            let error = ConfigError::new(format!("{} is not a stage: it has no {INFO}", files::display(dir)));
            return Err(error.help("give a directory such as dist/stage/linux-x86_64-cpu").into());
        }
        let stage = Self { dir: fs_err::canonicalize(dir)?, info: json::read(&dir.join(INFO))? };
        stage.restore_symlink()?;
        if let Some(name) = digests::first_difference(&stage.info.files, &digests::of_files(dir, &BUILT_DIRS)?) {
            let error = anyhow!("{name} in {} is not as its build left it", files::display(dir));
            return Err(error.help("build or copy the stage again"));
        }
        Ok(stage)
    }

    /// Creates `lib<name>.so` if it is missing, since some ways of moving a directory drop its symlinks.
    fn restore_symlink(&self) -> Result<()> {
        let symlink = self.dir.join(format!("lib/lib{}.so", self.info.lib_name));
        if symlink.symlink_metadata().is_err() && self.shared_library().is_file() {
            fs_err::os::unix::fs::symlink(&self.info.audit.soname, symlink)?;
        }
        Ok(())
    }

    pub fn id(&self) -> VariantId {
        VariantId { platform: self.info.platform, name: self.info.variant.clone() }
    }

    /// Returns the path of the shared library, under its SONAME.
    pub fn shared_library(&self) -> PathBuf {
        self.dir.join("lib").join(&self.info.audit.soname)
    }

    /// Returns the path of the static library, or `None` if the project's build command produced only a shared one.
    pub fn static_library(&self) -> Option<PathBuf> {
        let path = self.dir.join(format!("lib/lib{}.a", self.info.lib_name));
        path.is_file().then_some(path)
    }

    /// Returns the pins that `host` must install to run the library.
    ///
    /// Build tools are always left out, and so are the SDKs if the library loads no SDK or driver library.
    pub fn pins_to_run(&self, host: Platform) -> Pins {
        let runtime = &self.info.runtime;
        let mut pins = Pins { tools: Vec::new(), ..self.info.pins.clone() };
        if runtime.libraries.is_empty() && runtime.host_libraries.is_empty() {
            pins.drop_sdk();
        }
        // The platform's packages are needed by an emulator, and may hold a run-time library such as libgomp.
        if host == self.info.platform && runtime.libraries.is_empty() {
            pins.drop_platform();
        }
        pins
    }

    /// Returns the digests of the shared and the static library, by their paths in the stage.
    pub fn libraries(&self) -> BTreeMap<String, Sha256> {
        let mut libraries = BTreeMap::new();
        for name in [format!("lib/{}", self.info.audit.soname), format!("lib/lib{}.a", self.info.lib_name)] {
            if let Some(digest) = self.info.files.get(&name) {
                libraries.insert(name, *digest);
            }
        }
        libraries
    }
}
