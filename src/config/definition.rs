//! One axis value as a file of `variants/` or an overlay defines it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use rattler_conda_types::{MatchSpec, ParseStrictness};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::sys::digest::Sha256;
use crate::sys::text::serde_as_text;
use crate::sys::version::NumericVersion;

/// For each axis, the values or version ranges that are meant.
pub type Conditions = BTreeMap<Spanned<String>, Vec<Spanned<String>>>;

/// Declares the keys that an overlay replaces and those that it merges, so that neither list can miss one.
macro_rules! definition {
    (replaced { $($key:ident: $type:ty,)* } merged { $($map:ident: $map_type:ty,)* }) => {
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct Definition {
            $(pub $key: Option<$type>,)*
            $(pub $map: $map_type,)*
            /// Overlays by axis and pattern, for the variants that match.
            pub when: BTreeMap<Spanned<String>, BTreeMap<Spanned<String>, Definition>>,
        }

        impl Definition {
            fn replace_keys(&mut self, over: &Self) {
                $(if over.$key.is_some() {
                    self.$key.clone_from(&over.$key);
                })*
                $(self.$map.extend(over.$map.clone());)*
            }
        }
    };
}

definition! {
    replaced {
        label: String,
        aliases: Vec<String>,
        released: Day,
        generation: String,
        lacks: String,
        macros: Macros,
        extends: Vec<Spanned<String>>,
        uses: Vec<String>,
        priority: Count,
        device: bool,
        features: Vec<String>,
        default_features: bool,
        rustflags: Vec<String>,
        packages: Vec<PackageSpec>,
        tools: Vec<PackageSpec>,
        components: Vec<String>,
        url: String,
        sha256: Sha256,
        path: String,
        version_files: Vec<String>,
        cc: String,
        cxx: String,
        sysroot: String,
        runner: Vec<String>,
        runtime_libs: Vec<LibraryName>,
        host_libs: Vec<LibraryName>,
        version_checks: Vec<VersionCheck>,
        wheels: Vec<String>,
        wheel_dirs: Vec<String>,
        archs: Vec<Arch>,
        newest_gpu: Arch,
        gpu_code: Vec<GpuCode>,
        ptx_version: NumericVersion,
        driver: NumericVersion,
        native_driver: NumericVersion,
        glibc: NumericVersion,
        cpu_features: Vec<String>,
    }
    merged {
        requires: Conditions,
        defaults: BTreeMap<String, String>,
        env: BTreeMap<String, String>,
        runtime_env: BTreeMap<String, String>,
        image_env: BTreeMap<String, String>,
        component: BTreeMap<String, Definition>,
    }
}

impl Definition {
    /// Lays `over` on this, key by key. A new source of the SDK takes the place of the old one.
    pub fn overlay(&mut self, over: &Self) {
        if over.packages.is_some() || over.url.is_some() || over.path.is_some() {
            (self.packages, self.url, self.path) = (None, None, None);
        }
        self.replace_keys(over);
    }
}

/// The preprocessor macros that tell a toolkit's version, each as a formula of `major`, `minor`, `patch` and `arch`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Macros {
    /// Those that its headers define.
    pub header: BTreeMap<String, String>,
    /// Those that its compiler defines.
    pub compiler: BTreeMap<String, String>,
    /// Those that its compiler defines only for device code.
    pub device: BTreeMap<String, String>,
}

/// How a loader asks a run-time library for its version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VersionCheck {
    pub title: String,
    /// The library's name up to `.so`.
    pub library: String,
    /// Without one, or when it fails, the version is read from the file's name.
    pub function: Option<String>,
    #[serde(default)]
    pub call: Call,
    /// What one major, minor and patch step count. The first set that gives a major above 0 is used.
    /// Versions are compared in as many parts as a set has.
    pub units: Vec<Vec<Count>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Call {
    /// `size_t f(void)`
    #[default]
    Value,
    /// `int f(int *version)`, 0 on success
    Pointer,
    /// `int f(int part, int *value)`, read as major × 1000 + minor
    Property,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuCode {
    Native,
    Ptx,
}

/// A whole number. The parser hands every number on as text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Count(pub u32);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is no whole number of 0 or more"))
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Count);

/// A GPU's compute capability: 75 is 7.5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arch(pub u32);

impl Arch {
    /// Native code for X.y runs on X.z where z is at least y, and on nothing else.
    pub fn runs_on(self, gpu: Self) -> bool {
        self.0 / 10 == gpu.0 / 10 && self <= gpu
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_start_matches("sm_").trim_start_matches("sm").trim_start_matches("compute_");
        let number = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse().ok(),
            Some(_) => None,
            None => digits.parse().ok(),
        };
        let known = number.filter(|number| (20..1000).contains(number));
        known.map(Self).ok_or_else(|| format!("`{text}` is no compute capability: write it as 7.5 or 75"))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

serde_as_text!(Arch);

/// A day. One known only by its month counts from the first.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Day(pub jiff::civil::Date);

impl TryFrom<String> for Day {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let date = text.parse().or_else(|_| format!("{text}-01").parse());
        date.map(Self).map_err(|_| format!("`{text}` is no date: write it as 2019-02 or 2019-02-27"))
    }
}

/// The file name under which a shared library is loaded.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct LibraryName(pub String);

impl TryFrom<String> for LibraryName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
        if plain && text.contains(".so") {
            return Ok(Self(text));
        }
        Err(format!("`{text}` is no library name: write its SONAME with no folder, such as libz.so.1"))
    }
}

/// A conda match spec that names one package, with an optional `channel::` before it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PackageSpec(std::sync::Arc<(String, String)>);

impl PackageSpec {
    pub fn text(&self) -> &str {
        &self.0.0
    }

    pub fn name(&self) -> &str {
        &self.0.1
    }

    pub fn channel(&self) -> Option<&str> {
        self.text().split_once("::").map(|(channel, _)| channel)
    }

    pub fn matcher(&self) -> Result<MatchSpec, String> {
        matcher(self.text())
    }
}

fn matcher(text: &str) -> Result<MatchSpec, String> {
    let spec = text.split_once("::").map_or(text, |(_, spec)| spec);
    MatchSpec::from_str(spec, ParseStrictness::Lenient)
        .map_err(|error| format!("`{text}` is no conda package spec: {error}"))
}

impl TryFrom<String> for PackageSpec {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (channel, spec) = text.split_once("::").unwrap_or(("", &text));
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !channel.chars().all(|c| plain(c) || c == '/') {
            return Err(format!("`{channel}` is no channel name; a host belongs in `[sdk] mirror`"));
        }
        let name = spec.trim().split(|c| !plain(c)).next().unwrap_or_default().to_lowercase();
        if name.is_empty() {
            return Err(format!("`{text}` names no package: write it as \"name version build\""));
        }
        Ok(Self((text, name).into()))
    }
}
