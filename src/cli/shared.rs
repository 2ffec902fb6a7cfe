//! The flags that all commands take.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::output;
use crate::config::Config;
use crate::config::core::parse_version;
use crate::config::destination::Kind;
use crate::package::manifest::Manifest;
use crate::pipeline::project::Project;
use crate::plan::variant::Variant;
use crate::plan::{Plan, Platforms};
use crate::publish::credentials;
use crate::publish::target::Target;
use crate::sdk::Network;
use crate::stage::Profile;
use crate::sys::error::ConfigError;
use crate::sys::timings;
use crate::{build, host};

/// Idle threads of the pool look for work in each other, which for thousands of them takes minutes.
const MOST_THREADS: usize = 256;

#[derive(clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// Variants by name, glob or short form such as cu101 [default: all]
    #[arg(long, global = true, value_name = "NAMES", value_delimiter = ',')]
    pub variant: Vec<String>,
    /// A platform such as linux-aarch64, or `all` [default: this host's]
    #[arg(long, global = true, value_parser = platforms)]
    pub platform: Option<Platforms>,
    /// The matrix [default: the nearest matrix.toml at or above this folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub matrix: Option<PathBuf>,
    /// Release under this version, such as 1.5.0-dev.20190619
    #[arg(long, global = true, value_name = "VERSION", value_parser = parse_version)]
    set_version: Option<semver::Version>,
    /// The output folder [default: dist, beside the matrix]
    #[arg(long, global = true, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Fetch nothing
    #[arg(long, global = true)]
    offline: bool,
    /// Fail if matrix.lock or Cargo.lock would change
    #[arg(long, global = true)]
    locked: bool,
    /// How many compilers, tests or compressors run at once [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", value_parser = job_count)]
    jobs: Option<NonZeroUsize>,
    /// At the end, show where the time went
    #[arg(long, global = true)]
    timings: bool,
    /// Show no progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Show each command and request
    #[arg(short, long, global = true)]
    verbose: bool,
}

fn platforms(text: &str) -> Result<Platforms, String> {
    if text == "all" { Ok(Platforms::All) } else { text.parse().map(Platforms::One) }
}

fn job_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a whole number, 1 or more")
}

impl Shared {
    pub(super) fn apply(&self) {
        output::start(if self.quiet {
            output::Level::Quiet
        } else if self.verbose {
            output::Level::Verbose
        } else {
            output::Level::Normal
        });
        if self.timings {
            timings::start();
        }
        credentials::withhold(None);
        // A program that embeds the tool may have set the pool up, and then that one serves.
        let _ = self
            .jobs
            .map(|jobs| rayon::ThreadPoolBuilder::new().num_threads(jobs.get().min(MOST_THREADS)).build_global());
    }

    pub fn network(&self) -> Network {
        if self.offline { Network::Offline } else { Network::Online }
    }

    pub fn may_reach(&self, target: &Target<'_>) -> Result<(), ConfigError> {
        if self.offline && target.table.kind != Kind::Dir {
            return Err(ConfigError::new(format!("--offline forbids reaching `{}`", target.name)).help("leave it out"));
        }
        Ok(())
    }

    pub fn project(&self) -> Result<Project> {
        let config = timings::step("configure", "", || Config::load(self.matrix.as_deref()))?;
        credentials::withhold(Some(&config));
        let host = host::platform()?;
        let plan = timings::step("plan", "", || Plan::new(&config, host, self.set_version.clone()))?;
        let options = build::Options {
            profile: Profile::Release,
            network: self.network(),
            locked: self.locked,
            jobs: self.jobs.map(NonZeroUsize::get),
        };
        let out = self.out.as_ref().map_or(Ok(config.root.join("dist")), std::path::absolute)?;
        Ok(Project { config, plan, options, out })
    }

    pub fn variants<'a>(&self, project: &'a Project) -> Result<Vec<&'a Variant>, ConfigError> {
        project.plan.select(&self.variant, self.platform.unwrap_or(Platforms::One(project.plan.host)))
    }

    /// The one variant that is meant, or with `--variant` left out the first.
    pub fn one_variant<'a>(&self, project: &'a Project) -> Result<&'a Variant, ConfigError> {
        match self.variants(project)?[..] {
            [_, _, ..] if !self.variant.is_empty() => {
                Err(ConfigError::new("--variant matches several variants").help("name one"))
            }
            ref variants => Ok(variants[0]),
        }
    }

    /// The manifest, cut down to `--variant` and `--platform`. The project takes its version.
    pub fn manifest(&self, project: &mut Project) -> Result<Manifest> {
        let mut manifest = Manifest::read(&project.out)?;
        let (core, held) = (&project.config.core, &manifest.version);
        if manifest.name != core.name || self.set_version.as_ref().is_some_and(|version| version != held) {
            let message = format!(
                "the manifest is that of {} {held}, not {} {}",
                manifest.name, core.name, project.plan.versions.semver
            );
            return Err(ConfigError::new(message).help("run `xtask-dist package` first").into());
        }
        project.plan = Plan::new(&project.config, project.plan.host, Some(held.clone()))?;
        if let Some(artifact) = manifest.outdated(&project.plan) {
            let message = format!("the manifest has {}, which the matrix no longer gives", artifact.coordinates);
            return Err(ConfigError::new(message).help("run `xtask-dist package` again").into());
        }
        let chosen = project.plan.select(&self.variant, self.platform.unwrap_or(Platforms::All))?;
        manifest
            .variants
            .retain(|it| chosen.iter().any(|variant| variant.name == it.name && variant.platform == it.platform));
        manifest
            .artifacts
            .retain(|artifact| artifact.variant.is_none() || chosen.iter().any(|variant| artifact.is_of(variant)));
        if manifest.variants.is_empty() {
            return Err(ConfigError::new("the manifest has none of these variants")
                .help("run `xtask-dist package` for them first")
                .into());
        }
        Ok(manifest)
    }
}
