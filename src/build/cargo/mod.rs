//! Builds a crate's library and tests with Cargo, set up for one variant.
//!
//! The core is the crate that is shipped as a native library. A variant is one combination of axis values, such as
//! `backend = gpu` and `cuda = 12.9`, and each value may add features and rustflags.

mod library;
mod programs;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use cargo_metadata::Package;
use cargo_metadata::{Artifact, Message};

use super::copy::{Place, SourceCopy, Step};
use super::cross::llvm;
use super::extension::ExtensionBuild;
use super::job::Job;
use super::link::record;
use super::probe::{self, RUSTFLAGS_SEPARATOR, RustSetup};
use super::remap::Remap;
use super::toolchain::Toolchain;
use super::{advice, cargo_clean, cargo_home, cargo_messages, recipe, sharing, side_effects, variables};
use crate::binary::BinaryFormat;
use crate::net::http::Url;
use crate::plan::Plan;
use crate::plan::axis_value::AxisValue;
use crate::plan::platform::{Platform, System};
use crate::plan::variant::Variant;
use crate::project::cargo::{self, Crate};
use crate::project::core::Core;
use crate::project::dependencies::Features;
use crate::stage::Profile;
use crate::sys::digest::Sha256;
use crate::sys::error::ConfigError;
use crate::sys::{files, jobs, log_file, process, text};

/// Cargo's target directory, in the variant's work directory.
const TARGET_DIR: &str = "cargo";

/// Cargo, with the features and flags of one variant.
#[derive(Debug)]
pub struct Cargo<'a> {
    job: &'a Job<'a>,
    toolchain: &'a Toolchain,
    krate: &'a Crate,
    /// The place of the variant's copy of the sources, in which Cargo runs.
    place: Place,
    /// The id of the core's package in that copy.
    package_id: String,
    /// The version and sysroot of rustc, and the project's own rustflags.
    rust: Arc<RustSetup>,
    features: Features,
    /// The settings for PyO3, if the core is an extension module.
    extension: Option<ExtensionBuild>,
    /// All the flags for rustc, the project's own included.
    rustflags: Vec<String>,
    /// The compiler that links the shipped library.
    linker: String,
    /// The wrapper of rustc through which the variant shares compiled crates with the others.
    wrapper: Option<PathBuf>,
}

/// What Cargo reports about a build of the tests.
#[derive(Debug)]
pub struct BuiltTests {
    /// The artifacts of the core's own crate.
    pub artifacts: Vec<Artifact>,
    /// The digest of the environment variables and the directories that build scripts have given Cargo.
    pub script_settings: Sha256,
}

/// Returns the Cargo features that `value` turns on. Fails if the crate lacks any of them.
pub fn features<'a>(value: &'a AxisValue, krate: &Crate) -> Result<&'a [String], ConfigError> {
    // A name with a slash is a dependency's feature, which only Cargo can check.
    let unknown = value.features.iter().find(|feature| !feature.contains('/') && !krate.features.contains(*feature));
    let Some(feature) = unknown else { return Ok(&value.features) };
    let table = value.table();
    let help = if krate.features.is_empty() {
        format!("add it to Cargo.toml, or set `features = []` in {table}")
    } else {
        format!("set `features` in {table} to those of yours that it needs: [{}]", text::join(&krate.features, ", "))
    };
    let message = format!("{} turns on the feature `{feature}`, which the crate lacks", value.title());
    Err(ConfigError::new(message).help(help))
}

/// Returns the features that a variant is built with. Fails if the crate lacks one.
///
/// An extension module gets those of maturin's settings, unless `[core]` lists its own.
pub fn variant_features(plan: &Plan, core: &Core, krate: &Crate, variant: &Variant) -> Result<Features, ConfigError> {
    let mut all = Features { default: variant.settings.default_features, named: plan.settings.core.features.clone() };
    if plan.extension().is_some() && !plan.settings.python.lists_features {
        let maturin = &core.pyproject.tool.maturin;
        all.default &= !maturin.no_default_features;
        all.named = maturin.features();
        if maturin.all_features {
            all.named.extend(krate.features.iter().cloned());
        }
    }
    for value in &variant.values {
        all.named.extend_from_slice(features(value, krate)?);
    }
    Ok(all)
}

impl<'a> Cargo<'a> {
    /// Works out the variant's features and rustflags. Fails on an unknown feature.
    pub fn new(job: &'a Job<'a>, toolchain: &'a Toolchain, krate: &'a Crate) -> Result<Self> {
        let features = variant_features(job.plan, job.core, krate, job.variant)?;
        let extension =
            job.plan.extension().map(|_| ExtensionBuild::new(job, toolchain, krate, &features)).transpose()?;
        let rust = job.probes.rust_setup(krate, job.variant.platform, &toolchain.env, &toolchain.work)?;
        let mut rustflags = codegen_flags(job, &rust.flags)?;
        // These `--remap-path-prefix` flags keep this machine's directories out of the library.
        rustflags.extend(toolchain.remaps.iter().map(Remap::rust_flag));
        rustflags.extend(link_flags(job, toolchain, &rustflags));
        let for_tests = extension.iter().flat_map(|extension| &extension.test_link_arguments);
        rustflags.extend(for_tests.map(|argument| format!("-Clink-arg={argument}")));
        let has_own_compiler = job.variant.settings.cc.is_some() || job.cross.kit.is_some();
        let variants_linker = has_own_compiler.then(|| toolchain.linker_program());
        let chosen = variants_linker.or_else(|| probe::linker(&rust, &rustflags));
        let of_tests = chosen.as_deref().unwrap_or("cc");
        // Under the name `cc`, the fetched gcc is told to use rustc's own lld wherever the host's compiler would be.
        let is_fetched = Path::new(&toolchain.cc.program).starts_with(&job.sdk.tools.root);
        let script = record::write_script(&toolchain.work, of_tests, if is_fetched { "cc" } else { of_tests })?;
        let linker = chosen.unwrap_or_else(|| toolchain.linker_program());
        rustflags.push(format!("-Clinker={}", script.display()));
        let place = Place::in_work_dir(&toolchain.work);
        let package_id = package_id(&place, &krate.package)?;
        let wrapper = sharing::set_up(job, toolchain, krate, &rust, &toolchain.work.join(TARGET_DIR))?;
        Ok(Self { job, toolchain, krate, place, package_id, rust, features, extension, rustflags, linker, wrapper })
    }

    /// Returns the variant's own target directory.
    fn target_dir(&self) -> PathBuf {
        self.toolchain.work.join(TARGET_DIR)
    }

    /// Returns the name of the Cargo profile that is built.
    fn profile(&self) -> &str {
        let of_maturin = self.job.core.pyproject.tool.maturin.profile.as_deref().filter(|_| self.extension.is_some());
        match self.job.options.profile {
            Profile::Release => self.job.plan.settings.core.profile.as_deref().or(of_maturin).unwrap_or("release"),
            Profile::Debug => "dev",
        }
    }

    /// Returns the directory in which Cargo puts the crate's binaries.
    pub fn profile_dir(&self) -> PathBuf {
        let name = match self.profile() {
            "dev" | "test" => "debug",
            "bench" => "release",
            name => name,
        };
        self.target_dir().join(self.job.triple()).join(name)
    }

    /// Returns `cargo <subcommand>` for the variant's platform and profile, with no package or features chosen.
    fn base_command(&self, subcommand: &str) -> Command {
        let options = self.job.options;
        let mut command = cargo::command();
        process::run_in(&mut command, &self.place.of(&self.krate.dir)).envs(&self.toolchain.env).arg(subcommand);
        command.envs(self.extension.iter().flat_map(|extension| &extension.env));
        // rustup may have chosen the toolchain by the original's directory.
        if self.rust.sysroot.parent().is_some_and(|dir| dir.ends_with("toolchains"))
            && !variables::seen_with(&self.toolchain.env).contains_key("RUSTUP_TOOLCHAIN")
        {
            command.env("RUSTUP_TOOLCHAIN", files::name(&self.rust.sysroot));
        }
        command.args(["--target", self.job.triple(), "--target-dir"]).arg(self.target_dir());
        // A build directory from the project's config would be shared by the variants.
        command.env("CARGO_BUILD_BUILD_DIR", self.target_dir());
        command.env("CARGO_ENCODED_RUSTFLAGS", self.rustflags.join(RUSTFLAGS_SEPARATOR));
        command.envs(self.wrapper.iter().map(|wrapper| ("RUSTC_WRAPPER", wrapper)));
        // This puts a hash into the name of a `cdylib`, as of other libraries. Without it, the one that is built for
        // the tests and the one that is shipped would replace each other, and both be compiled again in every run.
        command.env("__CARGO_DEFAULT_LIB_METADATA", "xtask-dist");
        let setting = |key: &str| format!("CARGO_PROFILE_{}_{key}", self.profile().to_uppercase().replace('-', "_"));
        match options.profile {
            Profile::Release => {
                command.args(["--profile", self.profile()]).env("CARGO_INCREMENTAL", "0");
                command.env(setting("SPLIT_DEBUGINFO"), "off");
                // Build scripts and macros are not shipped, and each variant has a copy of them.
                command.env(setting("BUILD_OVERRIDE_STRIP"), "debuginfo");
            }
            Profile::Debug => drop(command.env(setting("OPT_LEVEL"), "0").env(setting("DEBUG"), "full")),
        }
        command.env(setting("STRIP"), "none");
        let offline_and_locked = cargo_home::flags(self.krate, options);
        command.args(offline_and_locked).args(cargo_home::local_registry_flags(&self.krate.dir));
        if let Some(count) = options.jobs {
            command.env("CARGO_BUILD_JOBS", count.to_string());
        }
        // Cargo joins this run's job server, so that parallel builds share one limit on jobs.
        jobs::share_with(&mut command);
        command
    }

    /// Returns `cargo <subcommand>` for the core's crate, with the variant's features.
    fn crate_command(&self, subcommand: &str) -> Command {
        let mut command = self.base_command(subcommand);
        command.args(["--package", &self.package_id]);
        for feature in &self.features.named {
            command.args(["--features", feature]);
        }
        if !self.features.default {
            command.arg("--no-default-features");
        }
        command
    }

    /// Returns `cargo test` for the core's crate. Doctests get rustc's flags too, except for the path remapping.
    pub fn test_command(&self) -> Command {
        let rustdoc_flags = self.rustflags.iter().filter(|flag| !flag.starts_with("--remap"));
        let mut command = self.crate_command("test");
        command.env("CARGO_ENCODED_RUSTDOCFLAGS", text::join(rustdoc_flags, RUSTFLAGS_SEPARATOR));
        command
    }

    /// Compiles the tests without running them.
    pub fn build_tests(&self, copy: &mut SourceCopy<'_>) -> Result<BuiltTests> {
        let messages = self.run(self.test_command().args(["--no-run", "--message-format=json"]), copy, Step::Tests)?;
        let artifacts = cargo_messages::artifacts(&messages).filter(|artifact| self.is_core(artifact));
        restore_plain_names(&messages, self.job.variant.platform)?;
        Ok(BuiltTests {
            artifacts: artifacts.cloned().collect(),
            script_settings: cargo_messages::script_settings(&messages)?,
        })
    }

    fn is_core(&self, artifact: &Artifact) -> bool {
        artifact.manifest_path == self.place.of(&self.krate.dir).join("Cargo.toml")
    }

    /// Brings the copy of the sources up to date, and makes Cargo forget what it built from earlier ones.
    fn update_sources(&self, copy: &mut SourceCopy<'_>) -> Result<()> {
        let mut settings = variables::seen_with(&self.toolchain.env);
        settings.retain(|name, _| name.starts_with("CARGO_PROFILE_"));
        let Features { named, default } = &self.features;
        let flags = (named, default, &self.rustflags, &self.rust.version, &self.krate.dir, settings);
        let flags = (flags, self.profile());
        let update = copy.update(&recipe::of(self.job, self.toolchain, &flags)?, cargo_clean::decide)?;
        let stale = cargo_clean::stale_packages(self.krate, &update, &self.toolchain.work);
        if !stale.is_empty() && self.target_dir().exists() {
            let mut clean = self.base_command("clean");
            for name in stale {
                clean.args(["--package", &name]);
            }
            if !process::capture(&mut clean)?.status.success() {
                files::remove(&self.target_dir())?;
            }
        }
        Ok(())
    }

    /// Runs one `step` of the build, records what it did to the copy of the sources, and returns Cargo's messages.
    fn run(&self, command: &mut Command, copy: &mut SourceCopy<'_>, step: Step) -> Result<Vec<Message>> {
        let name = &self.job.variant.name;
        let (title, log_name) = match step {
            Step::Library => (format!("the build of {name}"), "build.log"),
            Step::Tests => (format!("the build of the tests of {name}"), "build-tests.log"),
        };
        self.run_logged(command, copy, step, title, log_name)
    }

    /// Works like [`Self::run`]. Messages call the step `title`, and its output goes to the log `log_name`.
    fn run_logged(
        &self,
        command: &mut Command,
        copy: &mut SourceCopy<'_>,
        step: Step,
        title: String,
        log_name: &str,
    ) -> Result<Vec<Message>> {
        copy.begin()?;
        let log = self.job.log_dir().join(log_name);
        let result = cargo_messages::run(command, &self.place, title, &log);
        if result.as_ref().is_ok_and(|messages| cargo_messages::are_fresh(messages)) {
            copy.record_nothing()?;
        } else {
            side_effects::check_shared_writes(self.job, &copy.record(step)?)?;
        }
        result.map_err(|error| advice::for_output(self.job, error, log_file::lines(&log).into_iter().flatten()))
    }
}

/// Returns the id that a member of the workspace has in the copy of the sources at `place`.
fn package_id(place: &Place, package: &Package) -> Result<String> {
    let dir = package.manifest_path.parent().context("a crate has no directory")?;
    let url = Url::from_file_path(place.of(dir.as_ref())).ok().context("the crate's path is not absolute")?;
    Ok(format!("path+{url}#{}@{}", package.name, package.version))
}

/// Gives each `cdylib` of the project the name that it has under `cargo test`, by which a test may open it.
fn restore_plain_names(messages: &[Message], platform: Platform) -> Result<()> {
    for artifact in cargo_messages::artifacts(messages).filter(|artifact| artifact.target.is_cdylib()) {
        let plain = platform.unversioned_name(&artifact.target.name.replace('-', "_"));
        for path in artifact.filenames.iter().filter(|path| path.extension() == Some(platform.shared_extension())) {
            if artifact.package_id.repr.starts_with("path+") && path.file_name() != Some(&plain) {
                files::hard_link(path.as_ref(), path.with_file_name(&plain).as_ref())?;
            }
        }
    }
    Ok(())
}

/// Returns the code generation flags: xtask-dist's, then the project's, then the variant's. Later flags win.
fn codegen_flags(job: &Job<'_>, project_flags: &[String]) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    if job.options.profile == Profile::Release {
        // This is not set through the profile: build scripts would see that, and the `cc` crate would then make nvcc
        // turn optimisation off.
        flags.push("-Cdebuginfo=limited".to_owned());
    }
    match job.system() {
        // A shared library needs the shared C library.
        System::Musl => flags.push("-Ctarget-feature=-crt-static".to_owned()),
        System::Windows => flags.push(format!("-Cdlltool={}", llvm::find(job.sdk, "llvm-dlltool")?.display())),
        // The debug information stays in the object files, until a dSYM is made from them.
        System::Macos => flags.push("-Csplit-debuginfo=unpacked".to_owned()),
        System::Glibc | System::Android => {}
    }
    flags.extend_from_slice(project_flags);
    if job.plan.extension().is_some() {
        flags.extend_from_slice(&job.core.pyproject.tool.maturin.rustc_args);
    }
    for value in &job.variant.values {
        for flag in &value.rustflags {
            flags.push(job.expand(value, flag)?);
        }
    }
    Ok(flags)
}

/// Returns the flags that make rustc link against the SDK and the sysroot.
fn link_flags(job: &Job<'_>, toolchain: &Toolchain, codegen_flags: &[String]) -> Vec<String> {
    let mut flags = vec![format!("-Lnative={}", toolchain.system.first_libraries.display())];
    // Stubs are the SDK's link-time stand-ins for the GPU driver's libraries.
    for dir in job.sdk.lib_dirs().into_iter().chain(job.sdk.stub_dirs()) {
        flags.push(format!("-Lnative={}", dir.display()));
    }
    for flag in &toolchain.link {
        flags.push(format!("-Clink-arg={flag}"));
    }
    // A program finds bundled libraries by its search path, and gdb finds its debug information by its build id.
    if !job.plan.settings.core.programs.is_empty() && job.format() == BinaryFormat::Elf {
        flags.push("-Clink-arg=-Wl,--build-id=sha1".to_owned());
        if !codegen_flags.iter().any(|flag| flag.contains("+crt-static")) {
            flags.push("-Clink-arg=-Wl,-rpath,$ORIGIN/../lib".to_owned());
        }
    }
    flags
}
