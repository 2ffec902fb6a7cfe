//! From axes to variants, names, versions and expected artifacts. No I/O and no clock.

mod expand;
mod merged;
pub mod names;
pub mod needs;
mod pattern;
pub mod platform;
mod resolve;
pub mod retirement;
pub mod variant;
pub mod version;

use self::names::Names;
use self::platform::Platform;
pub use self::resolve::title;
use self::retirement::{Dropped, Retirement};
use self::variant::{Part, Variant};
use self::version::Versions;
use crate::config::Config;
use crate::config::matrix::Format;
use crate::sys::error::ConfigError;
use crate::sys::text;

pub struct Plan {
    pub host: Platform,
    /// Every variant on every platform.
    pub variants: Vec<Variant>,
    pub versions: Versions,
    pub names: Names,
    /// The JDK that compiles the Java loader, if any jar is made.
    pub jdk: Option<Part>,
    pub retirements: Vec<Retirement>,
    /// Those of the latest release first.
    pub dropped: Vec<Dropped>,
}

#[derive(Clone, Copy)]
pub enum Platforms {
    One(Platform),
    All,
}

impl Plan {
    pub fn new(config: &Config, host: Platform, version: Option<semver::Version>) -> Result<Self, ConfigError> {
        let mut variants = expand::variants(config, host)?;
        let retirements = Retirement::all(config, &variants)?;
        retirement::give_notice(&mut variants, &retirements);
        let mut dropped: Vec<Dropped> = retirements.iter().flat_map(Retirement::dropped).collect();
        dropped.sort_by_key(|it| {
            std::cmp::Reverse((it.last_release.clone(), it.needs.gpu.as_ref().map(|gpu| gpu.ptx_driver.clone())))
        });
        let versions = Versions::new(version.unwrap_or_else(|| config.core.version.clone()))?;
        let names = Names::new(config, &versions, &variants, &dropped)?;
        let has_jars = variants.iter().any(|variant| names.holds(Format::Jar, variant));
        let jdk = has_jars.then(|| resolve::tool(&config.catalog, "jdk", host));
        Ok(Self { host, variants, versions, names, jdk, retirements, dropped })
    }

    /// The variants that `--variant` and `--platform` mean.
    pub fn select(&self, patterns: &[String], platforms: Platforms) -> Result<Vec<&Variant>, ConfigError> {
        let here = |variant: &&Variant| match platforms {
            Platforms::One(platform) => variant.platform == platform,
            Platforms::All => true,
        };
        let globs = patterns.iter().map(|typed| variant::glob(typed)).collect::<Result<Vec<_>, _>>()?;
        for (typed, glob) in patterns.iter().zip(&globs) {
            let matching: Vec<&Variant> = self.variants.iter().filter(|variant| variant.matches(glob)).collect();
            if matching.is_empty() {
                if let Some(gone) = self.dropped.iter().find(|it| variant::name_matches(&it.name, glob)) {
                    return Err(ConfigError::new(format!("{} {}", gone.name, gone.reason()))
                        .help("build it from that release's sources"));
                }
                let names = text::unique(self.variants.iter().map(|variant| &variant.name));
                return Err(ConfigError::new(format!("no variant matches `{typed}`")).suggest(typed, names));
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

    /// How a variant's package is asked for.
    pub fn coordinates(&self, format: Format, variant: &Variant) -> String {
        let own = self.names.variant_name(format, variant);
        match format {
            Format::Archive => format!("{own}.tar.gz"),
            Format::Jar => format!("{}:{own}", self.names.maven_coordinates(&self.versions.maven)),
            Format::Wheel => format!("{own}=={}", self.versions.python),
            Format::Image => format!("{}:{own}", self.names.name(format)),
        }
    }

    pub fn variant(&self, name: &str, platform: Platform) -> Option<&Variant> {
        self.variants.iter().find(|variant| variant.name == name && variant.platform == platform)
    }
}

fn elsewhere(what: &str, variants: &[&Variant]) -> ConfigError {
    let platforms = text::join(text::unique(variants.iter().map(|variant| variant.platform)), " or ");
    ConfigError::new(format!("{what} for this platform"))
        .help(format!("pass --platform {platforms}, or list it in `platform`"))
}
