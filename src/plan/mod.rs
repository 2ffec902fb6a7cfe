//! From axes to variants, names, versions and expected artifacts. No I/O and no clock.

mod expand;
pub mod names;
pub mod needs;
mod pattern;
pub mod platform;
mod resolve;
pub mod variant;
pub mod version;

use self::names::Names;
use self::platform::Platform;
use self::variant::{Part, Variant};
use self::version::Versions;
use crate::config::Config;
use crate::sys::error::Invalid;
use crate::sys::text;

pub struct Plan {
    pub host: Platform,
    /// Every variant on every platform.
    pub variants: Vec<Variant>,
    pub versions: Versions,
    pub names: Names,
    /// The JDK that compiles the Java loader.
    pub jdk: Part,
}

#[derive(Clone, Copy)]
pub enum Platforms {
    One(Platform),
    All,
}

impl Plan {
    pub fn new(config: &Config, host: Platform, version: Option<semver::Version>) -> Result<Self, Invalid> {
        let variants = expand::variants(config, host)?;
        let versions = Versions::new(version.unwrap_or_else(|| config.core.version.clone()))?;
        let names = Names::new(config, &versions, &variants)?;
        Ok(Self { host, variants, versions, names, jdk: resolve::tool(&config.catalog, "jdk", host) })
    }

    /// The variants that `--variant` and `--platform` mean.
    pub fn select(&self, patterns: &[String], platforms: Platforms) -> Result<Vec<&Variant>, Invalid> {
        let here = |variant: &&Variant| match platforms {
            Platforms::One(platform) => variant.platform == platform,
            Platforms::All => true,
        };
        let globs = patterns.iter().map(|typed| variant::glob(typed)).collect::<Result<Vec<_>, _>>()?;
        for (typed, glob) in patterns.iter().zip(&globs) {
            let matching: Vec<&Variant> = self.variants.iter().filter(|variant| variant.matches(glob)).collect();
            if matching.is_empty() {
                let names = text::unique(self.variants.iter().map(|variant| &variant.name));
                return Err(Invalid::new(format!("no variant matches `{typed}`")).suggest(typed, names));
            }
            if !matching.iter().any(here) {
                return Err(elsewhere(&format!("`{typed}` is not built"), &matching));
            }
        }
        let wanted = |variant: &&Variant| globs.is_empty() || globs.iter().any(|glob| variant.matches(glob));
        let chosen: Vec<&Variant> = self.variants.iter().filter(here).filter(wanted).collect();
        if chosen.is_empty() {
            return Err(elsewhere("the matrix has no variant", &self.variants.iter().collect::<Vec<_>>()));
        }
        Ok(chosen)
    }

    pub fn variant(&self, name: &str, platform: Platform) -> Option<&Variant> {
        self.variants.iter().find(|variant| variant.name == name && variant.platform == platform)
    }
}

fn elsewhere(what: &str, variants: &[&Variant]) -> Invalid {
    let platforms = text::join(text::unique(variants.iter().map(|variant| variant.platform)), " or ");
    Invalid::new(format!("{what} for this platform"))
        .help(format!("pass --platform {platforms}, or list it in `platform`"))
}
