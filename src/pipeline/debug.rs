//! Sets gdb up for a program that uses a variant's debug build.

use std::io::Read;
use std::process::Command;

use anyhow::{Context, Result};

use super::project::Workshop;
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::sys::process;

/// `commands` run in gdb once it is set up.
pub fn gdb(shop: &Workshop<'_>, stage: &Stage, sdk: &Sdk, commands: &[String], program: &[String]) -> Result<Command> {
    let (config, plan) = (&shop.project.config, &shop.project.plan);
    let mut gdb =
        Command::new(process::find("gdb").context("cannot find gdb\nhelp: install it, or put its folder on PATH")?);
    // A script can then import the loader with no wheel installed.
    let loader = shop.out.join("stage-debug/python");
    crate::package::write_python_loader(config, plan, &loader)?;
    gdb.envs(&stage.info.runtime.env).env("PYTHONPATH", process::search_path("PYTHONPATH", &[loader]));
    gdb.env(
        "LD_LIBRARY_PATH",
        process::search_path("LD_LIBRARY_PATH", &[vec![stage.dir.join("lib")], sdk.lib_dirs()].concat()),
    );
    gdb.envs(
        [format!("{}_LIBRARY", plan.names.env_prefix), "XTASK_DIST_LIBRARY".to_owned()]
            .map(|name| (name, stage.shared_library())),
    );
    crate::sys::secrets::withhold_from(&mut gdb);

    gdb.args(["--quiet", "-ex", "set breakpoint pending on", "--directory"]).arg(&config.root);
    if let Some(script) = &config.core.gdb_script {
        gdb.arg("-x").arg(script);
    }
    gdb.args(commands.iter().flat_map(|command| ["-ex", command])).arg("--args");
    let first = program.first().context("no program is given")?;
    let path = process::find(first).with_context(|| format!("cannot find the program `{first}`"))?;
    // gdb starts only ELF files, and `python3` is often a shell script that runs the real one.
    let mut start = [0; 2];
    if fs_err::File::open(path)?.read_exact(&mut start).is_ok() && start == *b"#!" {
        gdb.arg("env");
    }
    gdb.args(program);
    Ok(gdb)
}
