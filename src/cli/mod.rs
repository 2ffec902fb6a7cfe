//! The command line: the only code that prints or exits.

mod abi;
mod build;
mod ci;
mod debug;
mod doctor;
mod init;
mod list;
mod outcomes;
mod output;
mod prune;
mod publish;
mod release;
mod report;
mod sdk;
mod select;
mod shared;
mod stage;
mod support;
mod test;
mod timings;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::shared::Shared;
use crate::sys::{interrupt, template};

/// Builds one native library in many variants, tests it, and ships it as jars, wheels, images and C archives.
#[derive(Parser)]
#[command(name = "xtask-dist", version, after_help = "Example: xtask-dist release --variant cpu,gpu-cu130")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Write a matrix.toml for the crate in this folder
    #[command(after_help = "Example: xtask-dist init && xtask-dist release")]
    Init,
    /// Say all that the variants need and this host lacks, with the fix
    #[command(after_help = "Example: xtask-dist doctor --variant 'gpu-*'")]
    Doctor,
    /// Show the variants, their classifiers and SDKs
    #[command(after_help = "Example: xtask-dist list --platform all --json")]
    List,
    /// Pin, fetch, show and free SDKs
    #[command(subcommand, after_help = "Example: xtask-dist sdk fetch --variant 'gpu-*' --locked")]
    Sdk(sdk::Command),
    /// Build and audit the static and shared library of each variant
    #[command(after_help = "Example: xtask-dist build --variant cpu,cu101")]
    Build(build::Arguments),
    /// Run the core's tests and the smoke program on the built libraries
    #[command(after_help = "Example: xtask-dist test --stage dist/stage/linux-x86_64-gpu-cu130 --require-device")]
    Test(test::Arguments),
    /// Make archives, jars, wheels, images and manifest.json
    #[command(after_help = "Example: xtask-dist package --platform all")]
    Package(release::Stages),
    /// Share tested stages through a `dir` or `s3` destination
    #[command(subcommand, after_help = "Example: xtask-dist stage pull --from bucket --version 1.5.0")]
    Stage(stage::Command),
    /// Install the packages with their users' own clients, and run them
    #[command(after_help = "Example: xtask-dist verify --variant cpu")]
    Verify,
    /// Upload what manifest.json lists
    #[command(after_help = "Example: xtask-dist publish --to releases --dry-run")]
    Publish(publish::Arguments),
    /// Build, test, package and publish
    #[command(after_help = "Example: xtask-dist release --variant cpu --verify")]
    Release(release::Arguments),
    /// Say which variant a host gets, why, and how to depend on it
    #[command(after_help = "Example: xtask-dist select --driver 418.39 --gpu 7.5")]
    Select(select::Arguments),
    /// Show where each CUDA and cuDNN version stands under the support policy
    #[command(after_help = "Example: xtask-dist support --check")]
    Support(support::Arguments),
    /// Plan or do the retirement of versions that are due
    #[command(after_help = "Example: xtask-dist prune --cuda 9.2 --apply")]
    Prune(prune::Arguments),
    /// Write one page on the variants, support windows and GPUs
    #[command(after_help = "Example: xtask-dist report --markdown >> notes.md")]
    Report(report::Arguments),
    /// Compare the C API with its baseline, or write the baseline
    #[command(subcommand, after_help = "Example: xtask-dist abi check --variant cpu")]
    Abi(abi::Command),
    /// Start gdb on a program, with a variant's debug build
    #[command(after_help = "Example: xtask-dist debug --variant cpu --break my_kernel -- python3 script.py")]
    Debug(debug::Arguments),
    /// Write a GitHub Actions or GitLab pipeline
    #[command(subcommand, after_help = "Example: xtask-dist ci generate --engine gitlab --check")]
    Ci(ci::Command),
    /// Print a shell's completions
    #[command(after_help = "Example: source <(xtask-dist completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of matrix.toml
    #[command(after_help = "Example: xtask-dist schema > matrix.schema.json")]
    Schema,
}

pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let arguments = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { 2 } else { 0 });
        }
    };
    let result = dispatch(&arguments);
    // What an interruption causes is no error to report.
    drop(interrupt::hold());
    timings::show();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let error = crate::sys::error::Diagnostic::of(&error);
            output::error(&error.render());
            ExitCode::from(if error.is_config_error { 2 } else { 1 })
        }
    }
}

fn dispatch(Arguments { command, shared }: &Arguments) -> Result<()> {
    shared.apply();
    crate::sys::signals::watch(|signal| {
        output::error("interrupted");
        // Ending by the signal tells a calling shell to stop too.
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    })?;
    match command {
        Command::List => list::run(shared),
        Command::Sdk(command) => sdk::run(shared, command),
        Command::Build(arguments) => build::run(shared, arguments),
        Command::Test(arguments) => test::run(shared, arguments),
        Command::Package(stages) => release::package(shared, stages),
        Command::Stage(command) => stage::run(shared, command),
        Command::Init => init::run(shared),
        Command::Doctor => doctor::run(shared),
        Command::Ci(command) => ci::run(shared, command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "xtask-dist", &mut script);
            output::line(String::from_utf8_lossy(&script).trim_end());
            Ok(())
        }
        Command::Schema => {
            template::render("setup/schema.json", &serde_json::json!({})).map(|schema| output::line(schema.trim_end()))
        }
        Command::Verify => verify::run(shared),
        Command::Publish(arguments) => publish::run(shared, arguments),
        Command::Release(arguments) => release::run(shared, arguments),
        Command::Select(arguments) => select::run(shared, arguments),
        Command::Support(arguments) => support::run(shared, arguments),
        Command::Prune(arguments) => prune::run(shared, arguments),
        Command::Report(arguments) => report::run(shared, arguments),
        Command::Abi(command) => abi::run(shared, command),
        Command::Debug(arguments) => debug::run(shared, arguments),
    }
}
