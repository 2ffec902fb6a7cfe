//! The options that all commands take.
//!
//! Its methods load the project that those options name. The core is the native library that is released.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::output::{self, Verbosity};
use crate::build::BuildOptions;
use crate::host;
use crate::pipeline::packaged::PackagedProject;
use crate::pipeline::project::{Matrix, Project};
use crate::plan::selection::Platforms;
use crate::plan::variant::Variant;
use crate::plan::version;
use crate::publish::credentials;
use crate::sdk::Network;
use crate::stage::Profile;
use crate::sys::error::{ConfigError, Diagnostic};
use crate::sys::{disk_cache, jobs, timings};

// The doc comments of the fields are the help text.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// Variants by name, glob or short form such as cu101 [default: all]
    #[arg(long, global = true, value_name = "NAMES", value_delimiter = ',')]
    pub variant: Vec<String>,
    /// A platform such as linux-aarch64, or `all` [default: this host's; all for publish, verify, stage, sdk gc and --stages]
    #[arg(long, global = true, value_parser = parse_platforms)]
    pub platform: Option<Platforms>,
    /// The matrix file [default: the nearest matrix.toml in or above the working directory]
    #[arg(long, global = true, value_name = "FILE")]
    pub matrix: Option<PathBuf>,
    /// Release under this version, such as 1.5.0-dev.20190619
    #[arg(long, global = true, value_name = "VERSION", value_parser = parse_version)]
    pub set_version: Option<semver::Version>,
    /// The output directory [default: dist, next to the matrix]
    #[arg(long, global = true, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Do not use the network
    #[arg(long, global = true)]
    offline: bool,
    /// Fail if matrix.lock or Cargo.lock would change
    #[arg(long, global = true)]
    locked: bool,
    /// How many compilers, tests or compressors run at once [default: the number of cores]
    #[arg(short, long, global = true, value_name = "N", value_parser = parse_job_count)]
    jobs: Option<NonZeroUsize>,
    /// At the end, show how long each step took
    #[arg(long, global = true)]
    timings: bool,
    /// Show no progress
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Show each command and request
    #[arg(short, long, global = true)]
    verbose: bool,
}

fn parse_platforms(text: &str) -> Result<Platforms, String> {
    if text == "all" { Ok(Platforms::All) } else { text.parse().map(Platforms::One) }
}

fn parse_job_count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "give a whole number, 1 or more")
}

/// Parses a version for clap, which prints only the text of an error.
pub fn parse_version(text: &str) -> Result<semver::Version, String> {
    version::parse(text).map_err(|error| Diagnostic::from(error).render())
}

impl Shared {
    /// Sets all process-wide state from these options, so that nothing is left from an earlier run in this process.
    pub(super) fn start_run(&self) -> Result<()> {
        let verbosity = if self.quiet {
            Verbosity::Quiet
        } else if self.verbose {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        output::start(verbosity);
        if self.timings {
            timings::start();
        } else {
            timings::stop();
        }
        // The disk cache stays off until the SDK cache is opened.
        disk_cache::set_dirs(Vec::new());
        // Hide the well-known credential variables from child processes. Loading the matrix may add more.
        credentials::withhold(&[]);
        jobs::start(self.jobs.map(NonZeroUsize::get))
    }

    pub fn network(&self) -> Network {
        if self.offline { Network::Offline } else { Network::Online }
    }

    fn build_options(&self) -> BuildOptions {
        BuildOptions {
            profile: Profile::Release,
            network: self.network(),
            locked: self.locked,
            jobs: self.jobs.map(NonZeroUsize::get),
        }
    }

    /// Reads the matrix, and nothing else of the project.
    pub fn load_matrix(&self) -> Result<Matrix> {
        Matrix::load(self.matrix.as_deref(), self.out.as_deref())
    }

    /// Plans the release of the core's own version, or of `--set-version`.
    pub fn plan(&self, matrix: Matrix) -> Result<Project> {
        let identity = matrix.identity(self.set_version.as_ref())?;
        matrix.into_project(identity, self.build_options())
    }

    /// Reads the matrix and plans the release, which is how most commands start.
    pub fn project(&self) -> Result<Project> {
        self.plan(self.load_matrix()?)
    }

    /// Plans `version` for a command that works on whole published releases. It needs only the core's name.
    pub fn published_project(&self, version: Option<&semver::Version>) -> Result<Project> {
        if !self.variant.is_empty() || self.platform.is_some() || self.set_version.is_some() {
            let error = ConfigError::new("this command works on whole releases, as they were published");
            return Err(error.help("leave out --variant, --platform and --set-version").into());
        }
        let matrix = self.load_matrix()?;
        // Without a version, the plan serves only for the names of the packages.
        let identity = matrix.identity(Some(version.unwrap_or(&semver::Version::new(0, 0, 0))))?;
        matrix.into_project(identity, self.build_options())
    }

    /// Opens the release that `manifest.json` lists, filtered by `--variant` and `--platform`.
    pub fn packaged_project(&self, matrix: Matrix) -> Result<PackagedProject> {
        let mut packaged = PackagedProject::open(matrix, self.build_options(), self.set_version.as_ref())?;
        packaged.narrow(&self.variant, self.platforms_or_all())?;
        Ok(packaged)
    }

    /// Returns the value of `--platform`, or all platforms. That is the default for commands that build nothing.
    pub fn platforms_or_all(&self) -> Platforms {
        self.platform.unwrap_or(Platforms::All)
    }

    /// Returns the variants that `--variant` and `--platform` select. The platform defaults to this host's.
    pub fn variants<'a>(&self, project: &'a Project) -> Result<Vec<&'a Variant>, ConfigError> {
        let plan = &project.plan;
        // On a machine that cannot build, the plan is that of one which can.
        let own = host::platform().ok().filter(|own| plan.variants.iter().any(|variant| variant.platform == *own));
        plan.select(&self.variant, self.platform.unwrap_or(Platforms::One(own.unwrap_or(plan.host))))
    }

    /// Returns the one variant that `--variant` matches, and fails if it matches several. Without that option, returns
    /// the first variant.
    pub fn one_variant<'a>(&self, project: &'a Project) -> Result<&'a Variant, ConfigError> {
        let variants = self.variants(project)?;
        if variants.len() > 1 && !self.variant.is_empty() {
            return Err(ConfigError::new("--variant matches several variants").help("name one"));
        }
        // `variants` fails rather than return an empty list.
        Ok(variants[0])
    }
}
