//! A stage: one variant's libraries, with all that a later step or another machine must know of them.

pub mod evidence;
pub mod origin;
pub mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::elf::gpu::GpuCode;
use crate::model::library::VersionCheck;
use crate::model::variant_name::VariantName;
use crate::plan::needs::Needs;
use crate::plan::platform::Platform;
use crate::plan::variant::VariantId;
use crate::sdk::pins::Pins;
use crate::sys::digest::Sha256;
use crate::sys::error::ConfigError;
use crate::sys::file_digest;
use crate::sys::version::NumericVersion;
use crate::sys::{files, json};

const INFO: &str = "stage.json";
/// The folders that a build writes. `stage.json` has the digest of each file in them.
const BUILT: [&str; 5] = ["lib", "include", "licenses", "debug", "jni"];
/// The library through which the Java loader asks the driver and the SDK.
pub const JNI_PROBE: &str = "jni/libprobe.so";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    #[default]
    Release,
    Debug,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Info {
    pub name: String,
    pub lib_name: String,
    pub version: semver::Version,
    pub variant: VariantName,
    pub platform: Platform,
    pub axes: BTreeMap<String, String>,
    pub profile: Profile,
    pub origin: origin::Origin,
    pub needs: Needs,
    pub pins: Pins,
    pub audit: Audit,
    pub runtime: Runtime,
    /// What a program that links the static library must link too.
    pub static_link: Vec<String>,
    /// The crates and compilers that it was made from. `pins` has the SDKs.
    pub ingredients: Vec<Ingredient>,
    pub files: BTreeMap<String, Sha256>,
}

/// What the audit read from the shared library.
#[derive(Clone, Serialize, Deserialize)]
pub struct Audit {
    pub soname: String,
    pub exports: BTreeSet<String>,
    pub needed: Vec<String>,
    /// The oldest manylinux policy that it and its run-time libraries keep.
    pub manylinux: NumericVersion,
    pub gpu_code: GpuCode,
}

/// What the library needs of its SDK when it is loaded.
#[derive(Clone, Serialize, Deserialize)]
pub struct Runtime {
    /// In load order.
    pub libraries: Vec<RuntimeLibrary>,
    /// Those of its needs that come with the host, as a driver's do.
    pub host_libraries: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub checks: Vec<BuiltAgainst>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RuntimeLibrary {
    pub name: String,
    /// The dynamic loader needs it. Others are opened by name, later.
    pub linked: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BuiltAgainst {
    pub check: VersionCheck,
    pub soname: String,
    pub version: NumericVersion,
}

#[derive(Clone, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
pub struct Ingredient {
    pub kind: IngredientKind,
    pub name: String,
    pub version: String,
    pub license: Option<String>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IngredientKind {
    Crate,
    Compiler,
}

pub struct Stage {
    pub dir: PathBuf,
    pub info: Info,
}

/// Where a variant's stage lies below the output folder. Debug builds have a tree of their own.
pub fn dir(out: &Path, id: &VariantId, profile: Profile) -> PathBuf {
    out.join(if profile == Profile::Debug { "stage-debug" } else { "stage" }).join(id.to_string())
}

/// The digests of the files below some folders of `dir`. A link counts as what it leads to.
pub fn digests(dir: &Path, folders: &[&str]) -> Result<BTreeMap<String, Sha256>> {
    let mut found = BTreeMap::new();
    for folder in folders {
        for path in files::walk(&dir.join(folder))? {
            found.insert(format!("{folder}/{}", path.display()), file_digest::sha256(&dir.join(folder).join(path))?);
        }
    }
    Ok(found)
}

/// The first name on which two sets of digests differ.
fn first_difference<'a>(a: &'a BTreeMap<String, Sha256>, b: &'a BTreeMap<String, Sha256>) -> Option<&'a String> {
    a.keys().chain(b.keys()).find(|name| a.get(*name) != b.get(*name))
}

impl Stage {
    /// Completes the stage in `dir`, whose files are all there.
    pub fn seal(dir: &Path, info: Info) -> Result<()> {
        json::write(&dir.join(INFO), &Info { files: digests(dir, &BUILT)?, ..info })
    }

    pub fn is_at(dir: &Path) -> bool {
        dir.join(INFO).is_file()
    }

    /// Opens a stage that holds exactly what its build left.
    pub fn open(dir: &Path) -> Result<Self> {
        if !Self::is_at(dir) {
            let error = ConfigError::new(format!("{} is no stage: it has no {INFO}", files::display(dir)));
            return Err(error.help("give a folder such as dist/stage/linux-x86_64-cpu").into());
        }
        let stage = Self { dir: fs_err::canonicalize(dir)?, info: json::read(&dir.join(INFO))? };
        // Some ways to move a folder drop its links.
        let link = stage.dir.join(format!("lib/lib{}.so", stage.info.lib_name));
        if link.symlink_metadata().is_err() && stage.shared_library().is_file() {
            fs_err::os::unix::fs::symlink(&stage.info.audit.soname, link)?;
        }
        if let Some(name) = first_difference(&stage.info.files, &digests(dir, &BUILT)?) {
            bail!("{name} in {} is not as its build left it\nhelp: build or copy the stage again", files::display(dir));
        }
        Ok(stage)
    }

    pub fn id(&self) -> VariantId {
        VariantId { platform: self.info.platform, name: self.info.variant.clone() }
    }

    pub fn shared_library(&self) -> PathBuf {
        self.dir.join("lib").join(&self.info.audit.soname)
    }

    /// A core that is built by a command may have none.
    pub fn static_library(&self) -> Option<PathBuf> {
        Some(self.dir.join(format!("lib/lib{}.a", self.info.lib_name))).filter(|path| path.is_file())
    }

    /// The part of its pins that a host needs to run it: no tools, and no SDK that is linked in.
    pub fn pins_to_run(&self, host: Platform) -> Pins {
        let (mut pins, runtime) = (Pins { tools: Vec::new(), ..self.info.pins.clone() }, &self.info.runtime);
        if runtime.libraries.is_empty() && runtime.host_libraries.is_empty() {
            pins.drop_sdk();
        }
        if host == self.info.platform && runtime.libraries.is_empty() {
            pins.drop_platform();
        }
        pins
    }

    /// The digests that evidence must name.
    pub fn libraries(&self) -> BTreeMap<String, Sha256> {
        let names = [format!("lib/{}", self.info.audit.soname), format!("lib/lib{}.a", self.info.lib_name)];
        names.into_iter().filter_map(|name| self.info.files.get(&name).map(|digest| (name, *digest))).collect()
    }
}
