//! The walk-through of `docs/getting-started.md`, run as it is written, and compared with the output that it shows.

use std::path::Path;

use crate::support::docs::{code_blocks, example};
use crate::support::{Project, Run, path_with, read, repository, sh};

const PAGE: &str = "docs/getting-started.md";

/// Makes output comparable between machines: durations, sizes and the project's directory become fixed words.
fn comparable(output: &str, dir: &str) -> Vec<String> {
    let output = output.replace(dir, "DIR");
    let mut words: Vec<String> = output.split_whitespace().map(str::to_owned).collect();
    for index in 1..words.len() {
        if ["s", "KiB)", "MiB)"].contains(&words[index].as_str()) {
            words[index - 1] = "N".to_owned();
        }
    }
    words
}

/// Runs the commands of a `console` block in `dir`, and checks that they print the block's other lines.
#[track_caller]
fn run_block(project: &Project, dir: &Path, block: &str) {
    let (commands, shown): (Vec<&str>, Vec<&str>) = block.lines().partition(|line| line.starts_with("$ "));
    let script: Vec<&str> = commands.iter().map(|line| &line[2..]).collect();
    let tool_dir = Path::new(env!("CARGO_BIN_EXE_xtask-dist")).parent().unwrap();
    let ran = sh(&script.join("\n"), [])
        .current_dir(dir)
        .env("PATH", path_with(tool_dir))
        .env("XTASK_DIST_CACHE", &project.cache)
        .env_remove("CARGO_TARGET_DIR")
        .ok();
    assert_eq!(comparable(&ran.stdout, dir.to_str().unwrap()), comparable(&shown.join("\n"), "/home/me/adder"));
}

#[test]
#[ignore = "needs network, venv, avx2"]
fn the_walk_through_gives_the_output_that_it_shows() {
    let project = Project::pinned();
    let page = read(repository(PAGE));
    let [create, init, rest @ ..] = &code_blocks(&page, "console")[..] else { panic!("{PAGE} has too few commands") };
    run_block(&project, &project.dir, create);
    project.write("adder/src/lib.rs", example(PAGE, "rust", "adder_add"));
    project.write("adder/include/adder.h", example(PAGE, "c", "adder_add"));
    let crate_dir = project.path("adder");
    run_block(&project, &crate_dir, init);
    project.edit("adder/matrix.toml", "[matrix]\nbackend = [\"cpu\"]\n", &example(PAGE, "toml", "[matrix]"));
    // This saves downloading the channel's index. The tool drops the pins that the matrix does not use.
    project.write("adder/matrix.lock", read(repository("matrix.lock")));
    assert_eq!(rest.len(), 3);
    for block in rest {
        run_block(&project, &crate_dir, block);
    }
}
