//! The command line. Each command has a file that parses its arguments, calls `pipeline` or another module to do the
//! work, and renders the result. This is the only code that prints or exits.

mod abi;
mod build;
mod ci;
mod debug;
mod doctor;
mod init;
mod list;
mod manage;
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
use crate::build::sharing;
use crate::config::schema;
use crate::sys::error::Diagnostic;
use crate::sys::{interrupt, signals};

/// Builds one native library in many variants, tests it, and ships it as jars, wheels, images and C archives.
#[derive(Debug, Parser)]
#[command(name = "xtask-dist", version, after_help = "Example: xtask-dist release --variant cpu,gpu-cu130")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Write a matrix.toml for the crate or the CMake project in this directory
    #[command(after_help = "Example: xtask-dist init && xtask-dist release")]
    Init,
    /// Report what this host lacks to release the variants, and how to fix it
    #[command(after_help = "Example: xtask-dist doctor --variant 'gpu-*'")]
    Doctor,
    /// Show the variants, their classifiers and SDKs
    #[command(after_help = "Example: xtask-dist list --platform all --json")]
    List,
    /// Pin, fetch, list and clean up SDKs
    #[command(subcommand, after_help = "Example: xtask-dist sdk fetch --variant 'gpu-*' --locked")]
    Sdk(sdk::SdkCommand),
    /// Build and audit the static and shared library of each variant
    #[command(after_help = "Example: xtask-dist build --variant cpu,cu101")]
    Build(build::BuildArguments),
    /// Run the core's tests and the smoke program on the built libraries
    #[command(after_help = "Example: xtask-dist test --stage dist/stage/linux-x86_64-gpu-cu130 --require-device")]
    Test(test::TestArguments),
    /// Make archives, jars, wheels, images and manifest.json
    #[command(after_help = "Example: xtask-dist package --platform all")]
    Package(release::PackageArguments),
    /// Share tested stages through a `dir` or `s3` destination
    #[command(subcommand, after_help = "Example: xtask-dist stage pull --from bucket --version 1.5.0")]
    Stage(stage::StageCommand),
    /// Install the packages with their users' own clients, and run them
    #[command(after_help = "Example: xtask-dist verify --variant cpu")]
    Verify,
    /// Upload the packages that manifest.json lists
    #[command(after_help = "Example: xtask-dist publish --to releases --dry-run")]
    Publish(publish::PublishArguments),
    /// Build, test, package and publish
    #[command(after_help = "Example: xtask-dist release --variant cpu --verify")]
    Release(release::ReleaseArguments),
    /// Show the releases that each destination holds
    #[command(after_help = "Example: xtask-dist status --from staging")]
    Status(manage::StatusArguments),
    /// Publish a release that one destination holds to another, as the same bytes
    #[command(after_help = "Example: xtask-dist promote 1.5.0 --from staging --to production")]
    Promote(manage::PromoteArguments),
    /// Withdraw a release from resolvers, and delete nothing
    #[command(after_help = "Example: xtask-dist yank 1.5.0 --from production --reason 'wrong results on sm_90'")]
    Yank(manage::YankArguments),
    /// Delete all but the newest prereleases
    #[command(after_help = "Example: xtask-dist expire --from nightly --keep 7 --apply")]
    Expire(manage::ExpireArguments),
    /// Show which variant a host gets, why, and how to depend on it
    #[command(after_help = "Example: xtask-dist select --driver 418.39 --gpu 7.5")]
    Select(select::SelectArguments),
    /// Show where each CUDA and cuDNN version stands under the support policy
    #[command(after_help = "Example: xtask-dist support --check")]
    Support(support::SupportArguments),
    /// Deprecate or drop the toolkit versions that the support policy no longer keeps
    #[command(after_help = "Example: xtask-dist prune --cuda 9.2 --apply")]
    Prune(prune::PruneArguments),
    /// Write a report on the variants, support windows and GPUs
    #[command(after_help = "Example: xtask-dist report --markdown >> notes.md")]
    Report(report::ReportArguments),
    /// Compare the C API with its baseline, or write the baseline
    #[command(subcommand, after_help = "Example: xtask-dist abi check --variant cpu")]
    Abi(abi::AbiCommand),
    /// Start gdb on a program, with a variant's debug build
    #[command(after_help = "Example: xtask-dist debug --variant cpu --break my_kernel -- python3 script.py")]
    Debug(debug::DebugArguments),
    /// Write a GitHub Actions or GitLab pipeline
    #[command(subcommand, after_help = "Example: xtask-dist ci generate --engine gitlab --check")]
    Ci(ci::CiCommand),
    /// Print a completion script for a shell
    #[command(after_help = "Example: source <(xtask-dist completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of matrix.toml
    #[command(after_help = "Example: xtask-dist schema > matrix.schema.json")]
    Schema,
}

/// Runs the command that this process was given, or acts as rustc if a build has started it for that.
pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    match sharing::act_as_rustc(&words) {
        Some(Ok(true)) => ExitCode::SUCCESS,
        Some(Ok(false)) => ExitCode::FAILURE,
        Some(Err(error)) => {
            output::error(&Diagnostic::of(&error));
            ExitCode::FAILURE
        }
        None => {
            sharing::enable();
            run(words)
        }
    }
}

/// Parses the arguments, runs the command, and reports its error. The exit code is 2 for bad usage or configuration.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    let arguments = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        // clap also returns `--help` and `--version` as errors, which print to stdout.
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { 2 } else { 0 });
        }
    };
    let result = dispatch(&arguments);
    // After Ctrl-C this blocks until the signal handler exits, so errors caused by the interruption are not reported.
    interrupt::checkpoint();
    timings::show();
    let Err(error) = result else { return ExitCode::SUCCESS };
    let error = Diagnostic::of(&error);
    output::error(&error);
    ExitCode::from(if error.is_config_error { 2 } else { 1 })
}

/// Ends the process after Ctrl-C or SIGTERM. It ends by that same signal, which tells a calling shell to stop too.
fn exit_by_signal(signal: i32) {
    output::error(&Diagnostic::new("interrupted"));
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "xtask-dist", &mut script);
    output::line(String::from_utf8(script)?.trim_end());
    Ok(())
}

fn print_schema() -> Result<()> {
    output::line(serde_json::to_string_pretty(&schema::generate())?);
    Ok(())
}

/// Sets up the process-wide state and the signal handlers, and runs the command.
fn dispatch(Arguments { command, shared }: &Arguments) -> Result<()> {
    shared.start_run()?;
    signals::watch(exit_by_signal)?;
    match command {
        Command::List => list::run(shared),
        Command::Sdk(command) => sdk::run(shared, command),
        Command::Build(arguments) => build::run(shared, arguments),
        Command::Test(arguments) => test::run(shared, arguments),
        Command::Package(arguments) => release::package(shared, arguments),
        Command::Stage(command) => stage::run(shared, command),
        Command::Init => init::run(shared),
        Command::Doctor => doctor::run(shared),
        Command::Ci(command) => ci::run(shared, command),
        Command::Completions { shell } => print_completions(*shell),
        Command::Schema => print_schema(),
        Command::Verify => verify::run(shared),
        Command::Publish(arguments) => publish::run(shared, arguments),
        Command::Release(arguments) => release::release(shared, arguments),
        Command::Status(arguments) => manage::status(shared, arguments),
        Command::Promote(arguments) => manage::promote(shared, arguments),
        Command::Yank(arguments) => manage::yank(shared, arguments),
        Command::Expire(arguments) => manage::expire(shared, arguments),
        Command::Select(arguments) => select::run(shared, arguments),
        Command::Support(arguments) => support::run(shared, arguments),
        Command::Prune(arguments) => prune::run(shared, arguments),
        Command::Report(arguments) => report::run(shared, arguments),
        Command::Abi(command) => abi::run(shared, command),
        Command::Debug(arguments) => debug::run(shared, arguments),
    }
}
