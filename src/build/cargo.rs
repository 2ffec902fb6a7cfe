//! Builds a crate with Cargo, and reads all that is known of the result from Cargo's messages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message};

use super::probe::Rust;
use super::seal::Unsealed;
use super::toolchain::Toolchain;
use super::{Freshness, Job, Library, Output, cargo_home, environment};
use crate::plan::axis_value::AxisValue;
use crate::project::cargo::Crate;
use crate::stage::{Ingredient, IngredientKind, Profile};
use crate::sys::error::ConfigError;
use crate::sys::license;
use crate::sys::{files, jobs, process, progress, text};

pub struct Cargo<'a> {
    job: &'a Job<'a>,
    toolchain: &'a Toolchain,
    krate: &'a Crate,
    rust: Arc<Rust>,
    features: Vec<String>,
    rustflags: Vec<String>,
}

/// The features that a value turns on, which the crate must have.
pub fn features<'a>(part: &'a AxisValue, krate: &Crate) -> Result<&'a [String], ConfigError> {
    let features = &part.features[..];
    let Some(feature) = features.iter().find(|feature| !feature.contains('/') && !krate.features.contains(*feature))
    else {
        return Ok(features);
    };
    let help = match text::join(&krate.features, ", ") {
        none if none.is_empty() => format!("add it to Cargo.toml, or set `features = []` in {}", part.table()),
        known => format!("set `features` in {} to those of yours that it needs: [{known}]", part.table()),
    };
    Err(ConfigError::new(format!("{} turns on the feature `{feature}`, which the crate lacks", part.title()))
        .help(help))
}

impl<'a> Cargo<'a> {
    pub fn new(job: &'a Job<'a>, toolchain: &'a Toolchain, krate: &'a Crate) -> Result<Self> {
        let mut features = job.plan.settings.core.features.clone();
        for part in &job.variant.values {
            features.extend_from_slice(self::features(part, krate)?);
        }
        // Not through the profile: build scripts would see that, and `cc` then has nvcc turn optimisation off.
        let line_tables = (job.options.profile == Profile::Release).then(|| "-Cdebuginfo=limited".to_owned());
        let rust = job.probes.ask(job, toolchain, krate)?;
        let mut flags: Vec<String> = line_tables.into_iter().chain(rust.flags.iter().cloned()).collect();
        for part in &job.variant.values {
            for flag in part.rustflags.iter() {
                flags.push(environment::expand(job, part, flag)?);
            }
        }
        super::audit::refuse_native_cpu(&flags)?;
        flags
            .extend(toolchain.remaps.iter().map(|(dir, name)| format!("--remap-path-prefix={}={name}", dir.display())));
        flags.extend(
            job.sdk.lib_dirs().iter().chain(&job.sdk.stub_dirs()).map(|dir| format!("-Lnative={}", dir.display())),
        );
        flags.extend(toolchain.link.iter().map(|word| format!("-Clink-arg={word}")));
        if job.variant.settings.cc.is_some() {
            flags.extend(toolchain.cc.last().map(|cc| format!("-Clinker={cc}")));
        }
        Ok(Self { job, toolchain, krate, rust, features, rustflags: flags })
    }

    /// `cargo <subcommand>` for the platform and the profile.
    fn bare(&self, subcommand: &str) -> Command {
        let options = self.job.options;
        let mut command = crate::project::cargo::command();
        command.current_dir(&self.krate.dir).envs(&self.toolchain.env).arg(subcommand);
        command
            .args(["--target", self.job.variant.platform.names().triple, "--target-dir"])
            .arg(self.toolchain.work.join("cargo"));
        // A build folder from the project's config would be shared by the variants.
        command.env("CARGO_BUILD_BUILD_DIR", self.toolchain.work.join("cargo"));
        command.env("CARGO_ENCODED_RUSTFLAGS", self.rustflags.join("\x1f"));
        if options.profile == Profile::Release {
            command.arg("--release").env("CARGO_INCREMENTAL", "0");
            command.env("CARGO_PROFILE_RELEASE_STRIP", "none").env("CARGO_PROFILE_RELEASE_SPLIT_DEBUGINFO", "off");
        } else {
            command.envs([
                ("CARGO_PROFILE_DEV_OPT_LEVEL", "0"),
                ("CARGO_PROFILE_DEV_DEBUG", "full"),
                ("CARGO_PROFILE_DEV_STRIP", "none"),
            ]);
        }
        command.args(cargo_home::flags(self.krate, options));
        command.envs(options.jobs.map(|jobs| ("CARGO_BUILD_JOBS", jobs.to_string())));
        jobs::share_with(&mut command);
        command
    }

    /// As `bare`, for the crate with the variant's features.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = self.bare(subcommand);
        command.args(["--package", &self.krate.id]);
        command.args(self.features.iter().flat_map(|feature| ["--features", feature]));
        let defaults = self.job.variant.settings.default_features;
        command.args((!defaults).then_some("--no-default-features"));
        if subcommand == "test" {
            command.env(
                "CARGO_ENCODED_RUSTDOCFLAGS",
                self.rustflags
                    .iter()
                    .filter(|flag| !flag.starts_with("--remap"))
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("\x1f"),
            );
        }
        command
    }

    /// The artifacts of `cargo test --no-run` that are the crate's own.
    pub fn test_artifacts(&self) -> Result<Vec<Artifact>> {
        let messages = run(self.command("test").args(["--no-run", "--message-format=json"]))?;
        Ok(artifacts(&messages).filter(|artifact| artifact.package_id.repr == self.krate.id).cloned().collect())
    }

    pub(super) fn library(&self) -> Result<Output> {
        self.forget_last_build()?;
        let arguments =
            ["--lib", "--crate-type=staticlib", "--message-format=json", "--", "--print=native-static-libs"];
        let messages = run(self.command("rustc").args(arguments))?;
        let own = artifacts(&messages).filter(|artifact| artifact.package_id.repr == self.krate.id);
        let archive = own.flat_map(|artifact| &artifact.filenames).find(|path| path.extension() == Some("a"));
        let archive = archive.context("Cargo reported no static library")?;

        let (mut link, mut search, mut declared_static) = (Vec::new(), Vec::new(), Vec::new());
        for message in &messages {
            match message {
                Message::CompilerMessage(it) => {
                    let words = it.message.message.strip_prefix("native-static-libs:").unwrap_or_default();
                    link.extend(words.split_whitespace().map(str::to_owned));
                }
                Message::BuildScriptExecuted(script) if self.is_for_target(script.out_dir.as_std_path()) => {
                    let without_kind = |text: &str| {
                        text.split_once('=').filter(|(kind, _)| !kind.contains('/')).map_or(text, |it| it.1).to_owned()
                    };
                    search.extend(
                        script.linked_paths.iter().map(|path| self.krate.workspace.join(without_kind(path.as_str()))),
                    );
                    let statics = script.linked_libs.iter().filter(|name| name.as_str().starts_with("static"));
                    declared_static.extend(statics.map(|name| without_kind(name.as_str())));
                }
                _ => {}
            }
        }
        search.sort();
        search.extend(
            self.rustflags
                .iter()
                .filter_map(|flag| flag.strip_prefix("-Lnative=").or(flag.strip_prefix("native=")))
                .map(PathBuf::from),
        );
        let unsealed = Unsealed::new(
            archive.into(),
            Some(self.krate.target.clone()),
            &link,
            text::unique(search),
            &declared_static,
        );
        let mut output = Output {
            library: Library::Static(unsealed),
            headers: Vec::new(),
            licenses: Vec::new(),
            ingredients: Vec::new(),
        };
        self.add_ingredients(&messages, &mut output)?;
        Ok(output)
    }

    fn is_for_target(&self, path: &Path) -> bool {
        path.starts_with(self.toolchain.work.join("cargo").join(self.job.variant.platform.names().triple))
    }

    /// A build script may read the version without telling Cargo so.
    fn forget_last_build(&self) -> Result<()> {
        let (stamp, version) = (self.toolchain.work.join("version"), self.job.plan.versions.semver.to_string());
        if self.job.freshness == Freshness::Rebuild
            || fs_err::read_to_string(&stamp).is_ok_and(|built| built != version)
        {
            process::run(self.bare("clean").args(["--package", &self.krate.name]))?;
        }
        files::write(&stamp, version)
    }

    /// The crates that are linked in, and the standard library, with their licence texts.
    fn add_ingredients(&self, messages: &[Message], output: &mut Output) -> Result<()> {
        let linked =
            |artifact: &&Artifact| artifact.filenames.iter().any(|path| self.is_for_target(path.as_std_path()));
        for artifact in artifacts(messages).filter(linked).filter(|artifact| artifact.package_id.repr != self.krate.id)
        {
            let (id, path) = (&artifact.package_id.repr, artifact.manifest_path.as_std_path());
            let manifest: toml::Table = toml::from_str(&fs_err::read_to_string(path)?)?;
            let field = |key: &str| Some(manifest.get("package")?.get(key)?.as_str()?.to_owned());
            let name = field("name").unwrap_or(artifact.target.name.clone());
            let version = id.rsplit(['#', '@']).next().unwrap_or_default().to_owned();
            let dir = path.parent().unwrap_or(path);
            if id.starts_with("path+") && !dir.starts_with(&self.krate.workspace) {
                progress::warn(format!(
                    "this build is not reproducible in another folder: `{name}` is a path dependency outside the workspace, \
                     and Cargo hashes its absolute path into every symbol"
                ));
            }
            let texts = license::nearest_files(&[dir])?.into_iter();
            output.licenses.extend(texts.map(|path| (format!("{name}-{version}/{}", files::name(&path)), path)));
            output.ingredients.push(Ingredient {
                kind: IngredientKind::Crate,
                name,
                version,
                license: field("license"),
            });
        }
        output.licenses.sort();
        let docs = self.rust.sysroot.join("share/doc/rust");
        let texts =
            ["COPYRIGHT-library.html", "LICENSE-MIT", "LICENSE-APACHE", "licenses/MIT.txt", "licenses/Apache-2.0.txt"];
        let texts = texts.iter().map(|name| docs.join(name)).filter(|path| path.is_file());
        output.licenses.extend(texts.map(|path| (format!("rust-std/{}", files::name(&path)), path)));
        let license = Some("MIT OR Apache-2.0".to_owned());
        output.ingredients.push(Ingredient {
            kind: IngredientKind::Compiler,
            name: "rustc".to_owned(),
            version: self.rust.version.clone(),
            license,
        });
        output.ingredients.sort();
        Ok(())
    }
}

fn artifacts(messages: &[Message]) -> impl Iterator<Item = &Artifact> {
    messages
        .iter()
        .filter_map(|message| if let Message::CompilerArtifact(artifact) = message { Some(artifact) } else { None })
}

/// Runs Cargo with JSON messages. A failure shows the compiler's errors, then Cargo's own.
pub(super) fn run(command: &mut Command) -> Result<Vec<Message>> {
    let finished = process::capture(command.env("CARGO_TERM_COLOR", "never"))?;
    let messages = Message::parse_stream(finished.stdout.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    let diagnostics = || {
        messages
            .iter()
            .filter_map(|message| if let Message::CompilerMessage(it) = message { Some(&it.message) } else { None })
    };
    if !finished.status.success() {
        let errors = diagnostics().filter(|it| matches!(it.level, DiagnosticLevel::Error | DiagnosticLevel::Ice));
        let own = finished.stderr.lines().skip_while(|line| !line.starts_with("error") && !line.starts_with("warning"));
        let errors = text::join(errors.filter_map(|it| it.rendered.as_ref()).take(10), "");
        bail!("Cargo failed ({}):\n{errors}{}", finished.status, text::tail(&text::join(own, "\n"), 80));
    }
    diagnostics()
        .filter(|it| it.level == DiagnosticLevel::Warning)
        .filter_map(|it| it.rendered.as_ref())
        .for_each(progress::detail);
    Ok(messages)
}
