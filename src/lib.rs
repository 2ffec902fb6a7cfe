//! Builds one native library in many variants, tests those bytes, and ships them as Maven jars, wheels,
//! runtime images and C archives. [`main`] and [`run`] are the whole command line, for a project's own `xtask`.

mod abi;
mod archive;
mod binary;
mod build;
mod cli;
mod config;
mod formats;
mod host;
mod lifecycle;
mod manifest;
mod model;
mod net;
mod os;
mod ownership;
mod package;
mod pipeline;
mod plan;
mod project;
mod publish;
mod sdk;
mod setup;
mod stage;
mod store;
mod sys;
mod test;
mod verify;

/// Runs `xtask-dist` with the arguments of this process, whose `main` must do nothing else.
///
/// Builds start the program again as their rustc wrapper, through which variants share compiled dependencies.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// Runs `xtask-dist` with these arguments, the first of which is the program's name.
///
/// Unlike with [`main`], each variant compiles its own dependencies.
pub fn run(args: impl IntoIterator<Item = impl Into<std::ffi::OsString> + Clone>) -> std::process::ExitCode {
    cli::run(args)
}
