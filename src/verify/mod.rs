//! Uses the packages as users would: with their own clients, in clean folders.

mod clients;
mod container;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::config::matrix::Format;
use crate::host::{Host, rule};
use crate::package::manifest::{Kind, Manifest};
use crate::plan::Plan;
use crate::plan::platform::Platform;
use crate::plan::variant::Variant;
use crate::sdk::installed::Sdk;
use crate::sys::{process, progress, text};

#[derive(Serialize)]
pub struct Check {
    pub variant: String,
    pub platform: Platform,
    pub format: Format,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "result", content = "reason", rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed(String),
    NotChecked(String),
}

/// One package, and the clean folder in which it is tried.
struct Trial<'a> {
    config: &'a Config,
    plan: &'a Plan,
    variant: &'a Variant,
    package: PathBuf,
    /// The loader's package of the same format.
    loader: Option<PathBuf>,
    dir: &'a Path,
    /// Only for a package that says that it needs an SDK.
    sdk_dirs: Vec<PathBuf>,
    /// This host would not choose the variant, as it has no GPU for it.
    must_be_named: bool,
}

pub fn verify(
    config: &Config,
    plan: &Plan,
    manifest: &Manifest,
    out: &Path,
    sdk_of: impl Fn(&Variant) -> Result<Sdk>,
) -> Result<Vec<Check>> {
    let (host, mut checks) = (Host::detect()?, Vec::new());
    for artifact in
        manifest.artifacts.iter().filter(|it| [Kind::Archive, Kind::Jar, Kind::Wheel, Kind::Image].contains(&it.kind))
    {
        let Some(variant) = plan.variants.iter().find(|variant| artifact.is_of(variant)) else { continue };
        let format = artifact.kind.format();
        let attempt = || {
            if let Err(reason) = rule::fit_without_gpu(&variant.needs, &host) {
                return Ok(Outcome::NotChecked(format!("it {reason}")));
            }
            let packaged =
                manifest.variants.iter().find(|it| it.name == variant.name && it.platform == variant.platform);
            let mut of_host = packaged.into_iter().flat_map(|it| &it.host_libs);
            // An image gets the driver's libraries only from a runtime that is asked for a GPU.
            if let Some(name) = of_host
                .next()
                .filter(|_| variant.needs.gpu.is_some() && (host.driver.is_none() || format == Format::Image))
            {
                return Ok(Outcome::NotChecked(format!("it needs the driver's {name}")));
            }
            progress::status("Verifying", artifact.file_name());
            let loader = manifest
                .artifacts
                .iter()
                .find(|it| it.kind == artifact.kind && it.variant.is_none() && it.frontend.is_none());
            let needs_sdk = !variant.runtime_libs().is_empty() && !plan.names.bundles(format);
            // Beside the packages, as the temporary folder may be small or noexec.
            let dir = crate::sys::files::temp_dir_beside(&out.join("verify"))?;
            let trial = Trial {
                config,
                plan,
                variant,
                package: Manifest::checked(out, artifact)?.0,
                loader: loader.map(|it| Manifest::checked(out, it)).transpose()?.map(|(path, _)| path),
                dir: dir.path(),
                sdk_dirs: if needs_sdk {
                    sdk_of(variant)?.runtime_dirs(variant.runtime_libs().into_iter())
                } else {
                    Vec::new()
                },
                must_be_named: rule::fit(&variant.needs, &host).is_err(),
            };
            [clients::c, clients::java, clients::pip, container::run][format as usize](&trial)
        };
        let outcome = attempt().unwrap_or_else(|error: anyhow::Error| Outcome::Failed(format!("{error:#}")));
        checks.push(Check { variant: variant.name.clone(), platform: variant.platform, format, outcome });
    }
    Ok(checks)
}

impl Trial<'_> {
    /// A command that sees nothing of the user's environment but where programs are.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir).env_clear().env("HOME", self.dir).env("LC_ALL", "C.UTF-8");
        command.envs(
            ["PATH", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        if !self.sdk_dirs.is_empty() {
            command.env("LD_LIBRARY_PATH", text::join(self.sdk_dirs.iter().map(|dir| dir.display()), ":"));
        }
        if self.must_be_named {
            command.env(format!("{}_VARIANT", self.plan.names.env_prefix), &self.variant.name);
        }
        command
    }

    /// Runs a loader, which must print the variant's name.
    fn load(&self, command: &mut Command) -> Result<Outcome> {
        let printed = process::run(command)?;
        anyhow::ensure!(printed.trim() == self.variant.name, "the loader chose `{}`", printed.trim());
        Ok(Outcome::Passed)
    }
}

fn missing(client: &str) -> Result<Outcome> {
    Ok(Outcome::NotChecked(format!("{client} is not installed")))
}
