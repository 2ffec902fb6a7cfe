//! Tries an image with podman, in a store of its own, or else with Docker.

use std::process::Command;

use anyhow::{Context, Result};

use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::formats::trial::missing;
use crate::model::format::Format;
use crate::sys::{files, process, text};

/// What both exit with when they, and not the container, fail.
const ENGINE_FAILURE: i32 = 125;

pub fn run(trial: &Trial<'_>) -> Result<CheckResult> {
    let Some(program) = ["podman", "docker"].into_iter().find(|program| process::find(program).is_some()) else {
        return missing("podman or docker");
    };
    // podman takes only a short path for its state.
    let state = files::private_temp_dir()?;
    let engine = || {
        let mut command = Command::new(program);
        if program == "podman" {
            // It would fail on a DOCKER_CONFIG with no file, and needs no registry.
            command
                .env_remove("DOCKER_CONFIG")
                .arg("--root")
                .arg(trial.dir.join("store"))
                .arg("--runroot")
                .arg(state.path())
                .arg("--tmpdir")
                .arg(state.path());
            command.args(["--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none"]);
            // crun refuses hosts with hybrid cgroups.
            command.args(process::find("runc").map(|_| "--runtime=runc"));
        }
        command
    };
    let info = process::capture(engine().arg("info"))?;
    if !info.status.success() {
        return Ok(CheckResult::NotChecked(format!("{program} does not work here: {}", text::tail(&info.stderr, 1))));
    }
    let names = &trial.plan.names;
    let image = format!("{}:{}", names.name(Format::Image), names.variant_name(Format::Image, trial.variant));
    let was_there = process::capture(engine().args(["image", "inspect", &image]))?.status.success();
    // podman reads a colon in a path as the start of a tag.
    fs_err::os::unix::fs::symlink(&trial.package, state.path().join("image.tar"))?;
    process::run(engine().args(["load", "--input"]).arg(state.path().join("image.tar")))
        .context("cannot load the image")?;

    let mut run = engine();
    run.args([
        "run",
        "--rm",
        "--pull=never",
        "--network=none",
        "--ulimit=nofile=1024:1024",
        "--ulimit=nproc=1024:1024",
    ]);
    if !trial.sdk_dirs.is_empty() {
        let mounts: Vec<String> = (0..trial.sdk_dirs.len()).map(|index| format!("/sdk/{index}")).collect();
        run.args(
            trial.sdk_dirs.iter().zip(&mounts).map(|(dir, mount)| format!("--volume={}:{mount}:ro", dir.display())),
        );
        run.arg(format!("--env=LD_LIBRARY_PATH=/opt/{}/lib:{}", trial.plan.name, mounts.join(":")));
    }
    let core = &trial.core;
    match trial.sources.smoke {
        Some(_) => run.args([&format!("--entrypoint=/opt/{}/bin/smoke", trial.plan.name), &image]),
        None => run.arg(format!("--entrypoint=/{}", trial.variant.platform.names().loader)).args([
            &image,
            "--list",
            &format!("/opt/{}/lib/lib{}.so", trial.plan.name, core.lib_name),
        ]),
    };
    let finished = process::capture(&mut run)?;
    if !was_there {
        process::capture(engine().args(["rmi", &image]))?;
    }
    Ok(match finished.status.code() {
        Some(0) => CheckResult::Passed,
        Some(ENGINE_FAILURE) => CheckResult::NotChecked(format!(
            "{program} cannot start a container here: {}",
            text::tail(&finished.stderr, 1)
        )),
        _ => CheckResult::Failed(format!("its program failed ({}):\n{}", finished.status, finished.output())),
    })
}
