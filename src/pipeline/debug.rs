//! Sets gdb up for a program that uses a variant's debug build.
//!
//! The stage is the directory with that build. A loader is our generated Python or Java package that loads the library.

use std::io::Read;
use std::process::Command;

use anyhow::{Context, Result};

use super::project::Project;
use super::session::OutDir;
use super::variants::BuiltVariant;
use crate::formats::wheel;
use crate::ownership::build_dirs;
use crate::plan::variant::Variant;
use crate::sys::error::Help;
use crate::sys::{process, secrets};

/// The directory below the output directory to which the Python loader is written.
const PYTHON_DIR: &str = "stage-debug/python";

/// What the user wants gdb to do.
#[derive(Debug)]
pub struct DebugRequest<'a> {
    /// The places to stop at, which may be in a library that is not loaded yet.
    pub breakpoints: &'a [String],
    /// gdb commands, which run after the breakpoints are set.
    pub commands: &'a [String],
    /// The program to debug, and its arguments.
    pub program: &'a [String],
}

/// Fails if the debug build or the Python loader would replace files of the user's.
pub fn claim_dirs(project: &Project, variant: &Variant) -> Result<()> {
    build_dirs::claim_python_loader(&project.out.join(PYTHON_DIR).join(wheel::loader_module(&project.plan)))?;
    project.claim_build_dirs(&[variant])
}

/// Builds the gdb command, with an environment in which the program finds the debug build.
pub fn gdb(project: &Project, out: &OutDir, built: &BuiltVariant, request: &DebugRequest<'_>) -> Result<Command> {
    let path = process::find("gdb").context("cannot find gdb").help("install it, or add its directory to PATH")?;
    let mut gdb = Command::new(path);
    set_environment(&mut gdb, project, out, built)?;
    gdb.args(["--quiet", "-ex", "set breakpoint pending on", "--directory"]).arg(&project.plan.settings.root);
    if let Some(script) = &project.sources()?.gdb_script {
        gdb.arg("-x").arg(script);
    }
    for place in request.breakpoints {
        gdb.args(["-ex", &format!("break {place}")]);
    }
    for command in request.commands {
        gdb.args(["-ex", command]);
    }
    gdb.arg("--args");
    let (name, arguments) = request.program.split_first().context("no program is given")?;
    let own = built.stage.info.commands().find(|command| command.names().any(|own| own == name));
    let program = own.map_or(name.clone(), |_| built.stage.dir.join("bin").join(name).display().to_string());
    // gdb starts only ELF files, and `python3` is often a shell script that runs the real one.
    if is_script(&program)? {
        gdb.arg("env");
    }
    gdb.arg(program).args(arguments);
    Ok(gdb)
}

/// Points the dynamic loader, our own loaders and Python's imports at the debug build.
///
/// This also writes the Python loader to `stage-debug/python`, and removes credentials from the environment.
fn set_environment(gdb: &mut Command, project: &Project, out: &OutDir, built: &BuiltVariant) -> Result<()> {
    let stage = &built.stage;
    // With the loader on its path, a Python script needs no installed wheel.
    let python_dir = out.path.join(PYTHON_DIR);
    wheel::write_loader(&project.plan, &python_dir)?;
    let mut library_dirs = vec![stage.dir.join("lib")];
    library_dirs.extend(built.sdk.lib_dirs());
    gdb.envs(&stage.info.runtime.env)
        .env("PYTHONPATH", process::search_path("PYTHONPATH", &[python_dir]))
        .env("LD_LIBRARY_PATH", process::search_path("LD_LIBRARY_PATH", &library_dirs));
    if let Some(library) = stage.shared_library() {
        gdb.env(format!("{}_LIBRARY", project.plan.names.env_prefix), &library).env("XTASK_DIST_LIBRARY", &library);
    }
    secrets::withhold_from(gdb);
    Ok(())
}

/// Returns whether the named program starts with `#!`.
fn is_script(program: &str) -> Result<bool> {
    let path = process::find(program).with_context(|| format!("cannot find the program `{program}`"))?;
    let mut start = [0; 2];
    Ok(fs_err::File::open(path)?.read_exact(&mut start).is_ok() && start == *b"#!")
}
