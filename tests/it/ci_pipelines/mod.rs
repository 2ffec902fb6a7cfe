//! `ci generate`: what it refuses, and the projects whose pipelines the two submodules run.

mod github;
mod gitlab;

use std::path::{Path, PathBuf};

use crate::sharing;
use crate::stages::committed;
use crate::support::real::{matrix_table, matrix_without_core};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{C_CORE, Project, Run, destination, fill, fixture, read, repository};

/// The directory of the program under test.
fn tool_directory() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_xtask-dist")).with_file_name("")
}

/// A machine with a GPU, the toolkit and shared storage, outside of any job's checkout.
struct Machine {
    files: Project,
    driver: PathBuf,
}

impl Machine {
    fn new() -> Self {
        let files = Project::bare().with_toolkit();
        Self { driver: files.driver("418.39", &[75]), files }
    }

    /// The rest of a matrix with the variants `cpu` and `gpu-cu101`.
    fn gpu_matrix(&self) -> String {
        let matrix = GPU_MATRIX.replace("\"toolkit\"", &format!("{:?}", self.files.path("toolkit")));
        format!("device-test-command = ['true']\n{matrix}")
    }

    /// The tables of a pipeline that publishes each channel to its own folder here.
    fn three_folders(&self) -> String {
        fill(fixture!("ci/three-folders.toml"), &[("folder", &self.files.dir.display())])
    }

    /// The tables of a pipeline that logs in to this server as the job, and writes its AWS identity to `seen`.
    fn logins(&self, kind: &str, url: &str) -> String {
        fill(fixture!("ci/logins.toml"), &[("folder", &self.files.dir.display()), ("kind", &kind), ("url", &url)])
    }

    /// Each loader's wheel in the three folders, as in `staging 1.0.0rc1`.
    fn published(&self) -> Vec<String> {
        let mut found = Vec::new();
        for folder in ["production", "staging", "nightlies"] {
            let pattern = self.files.path(&format!("{folder}/**/demo_native-*.whl"));
            for wheel in glob::glob(pattern.to_str().unwrap()).unwrap() {
                let wheel = wheel.unwrap();
                let version = wheel.file_name().unwrap().to_str().unwrap().split('-').nth(1).unwrap();
                found.push(format!("{folder} {version}"));
            }
        }
        found
    }
}

/// A crate with two variants whose pipeline caches compiled crates. Like a registry's, they are not in the checkout.
fn caching_crates() -> Project {
    let project = sharing::flavoured("project");
    let outside = project.dir.with_file_name("").display().to_string();
    project.sh("mv vendor ..").ok();
    project.edit(".cargo/config.toml", "directory = \"", &format!("directory = \"{outside}"));
    project.edit("matrix.toml", "../", &outside).append("matrix.toml", "[ci]\ninstall = []\ncache-crates = true");
    project.sh("cargo generate-lockfile --offline").ok();
    sharing::log_calls(&project);
    project
}

#[test]
fn check_fails_on_a_stale_pipeline_and_a_foreign_file_is_kept() {
    let project = committed(Project::bare(), "[ci]\ninstall = []");
    project.tool("ci generate --engine gitlab --check").fails(1).says(".gitlab-ci.yml is stale");
    project.tool("ci generate --engine gitlab").ok().never_says("warning");
    project.tool("ci generate --engine gitlab --check").ok();
    project.edit("matrix.toml", "install = []", "install = []\ngpu-runner = ['turing']");
    project.tool("ci generate --engine gitlab --check").fails(1).says("stale");
    project
        .write(".gitlab-ci.yml", "ours: {script: [make]}")
        .tool("ci generate --engine gitlab")
        .fails(1)
        .says("--output");
    assert_eq!(read(project.path(".gitlab-ci.yml")), "ours: {script: [make]}");
}

/// A project with the repository's variants and lock, whose `[ci]` is replaced by these tables.
fn with_the_repositorys_variants(tables: &str) -> Project {
    let project = Project::bare();
    let mut matrix: toml_edit::DocumentMut = matrix_without_core().parse().unwrap();
    matrix.remove("ci").unwrap();
    project.write("matrix.toml", format!("{C_CORE}device-test-command = ['true']\n{matrix}\n{tables}"));
    project.write("matrix.lock", read(repository("matrix.lock"))).sh("git init -q").ok();
    project
}

#[test]
fn defaults_that_cannot_pass_are_refused_with_a_cure_that_works() {
    let project = with_the_repositorys_variants("");
    let refused = project.tool("ci generate --engine github").fails(2).says("install = [").says("no GPU runs all");
    assert!(!project.path(".github").exists());
    let runners = refused.stderr.split('`').find(|span| span.starts_with("gpu-runner = ")).unwrap();
    project.append("matrix.toml", "[ci]").tool("ci generate --engine github").ok().says("warning: no GPU runs all");
    project.append("matrix.toml", &format!("install = []\n{runners}"));
    project.tool("ci generate --engine github").ok().never_says("warning");
}

#[test]
fn the_repositorys_runners_serve_its_variants_and_a_newer_gpu_would_not() {
    let project = with_the_repositorys_variants(&matrix_table("ci"));
    project.tool("ci generate --engine gitlab").ok().never_says("warning");
    project.edit("matrix.toml", "capability = \"7.5\"", "capability = \"9.0\"");
    project.tool("ci generate --engine gitlab").fails(2).says("labelled `turing`").says("gpu-cu101 has");
}

#[test]
fn what_would_fail_only_at_the_release_is_named_at_generation() {
    let project = Project::bare().with_toolkit();
    let generate = |tables: &str| {
        project.c_matrix(format!("{GPU_MATRIX}\n[ci]\ninstall = []\n{tables}"));
        project.tool("ci generate --engine gitlab").ran()
    };
    generate("").exits(0).says("no test that needs a GPU");
    let index = destination("index", "pypi", "https://gitlab.example.org/packages");
    generate(&format!("gpu-runner = []\n{index}")).exits(0).says("no device job tests gpu-cu101").says("job-token");
    generate(&format!("gpu-runner = []\nlogin.index.job-token = true\n{index}variants = ['cpu']"))
        .exits(0)
        .never_says("warning");
    generate("[publish.here]\nkind = 'dir'\npath = 'here'").exits(0).says("does not outlive the job");
    generate("setup = [{ uses = 'example/setup@v1' }]").exits(2).says("GitLab cannot run");
}

#[test]
fn a_cargo_lock_that_the_jobs_would_lack_is_named() {
    let project = Project::bare().with_crate(&[]);
    project.matrix("core.crate = '.'\nci.install = []").lock_and_commit();
    project.tool("ci generate --engine github").ok().says("cargo generate-lockfile");
    project.write(".gitignore", "Cargo.lock").sh("cargo generate-lockfile --offline").ok();
    project.tool("ci generate --engine github").ok().says("remove it from .gitignore");
    project.write(".gitignore", "").tool("ci generate --engine github").ok().never_says("warning");
}

#[test]
fn only_an_xtask_that_depends_on_the_tool_counts_as_embedding_it() {
    let project = Project::bare();
    project.copy_fixture("ci/embedded").c_matrix("");
    project.write("Cargo.toml", "workspace.members = ['xtask']");
    for alias in ["'run --release --package xtask --'", "['run', '-p', 'xtask', '--']", "'run --bin=xtask --'"] {
        project.write(".cargo/config.toml", format!("\u{feff}[alias]\r\nxtask = {alias}\r\n"));
        project.tool("ci generate --engine gitlab").ok().never_says("warning");
        assert!(read(project.path(".gitlab-ci.yml")).contains("cargo xtask ci copy-tool"), "{alias}");
    }
    project.edit("xtask/Cargo.toml", "xtask-dist.path", "# xtask-dist.path");
    project.tool("ci generate --engine gitlab").fails(2).says("no `install`");
}
