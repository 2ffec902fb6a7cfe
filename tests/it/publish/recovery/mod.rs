//! Recovery from interruptions: real servers behind a proxy that fails at random, and the tool killed at random.

mod faults;
mod reader;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use self::faults::{Faults, answer_with_faults, kill_after, step_through};
use self::reader::{KINDS, MAVEN, OCI, PYPI, Reader, S3};
use crate::support::http::Server;
use crate::support::servers::{Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{MAVEN_GROUP, Project, Run, Seeded, destination, sh};

/// The four servers, each behind a proxy, and a project that publishes to them.
struct Rig {
    servers: [Daemon; 4],
    proxies: [Server; 4],
    faults: Arc<Faults>,
    project: Project,
}

/// A command as it went without faults.
struct CleanRun {
    arguments: &'static str,
    writes: usize,
    result: Outcome,
}

/// What clients see after a command, and which files nginx and MinIO then have.
#[derive(Debug, PartialEq)]
struct Outcome {
    seen: BTreeMap<String, String>,
    files: String,
}

impl Rig {
    fn start() -> Self {
        let servers = [Daemon::nginx(), Daemon::pypiserver(), Daemon::registry(), Daemon::minio()];
        let faults = Arc::new(Faults::default());
        let proxies = servers.each_ref().map(|server| {
            let (faults, port) = (faults.clone(), server.port);
            Server::start(move |request| answer_with_faults(&faults, request, port))
        });
        Self { servers, proxies, faults, project: Project::pinned().with_toolkit() }
    }

    /// The tool, with destinations that are set apart for `run`, and the bucket `source` that all runs share.
    fn tool(&self, run: &str, arguments: &str) -> Command {
        let paths = [format!("/{run}"), String::new(), format!("/{run}"), format!("/releases/{run}")];
        let table = |at: usize| destination(KINDS[at], KINDS[at], &format!("{}{}", self.proxies[at].url(), paths[at]));
        let source = destination("source", "s3", &format!("{}/releases/source", self.proxies[S3].url()));
        self.project
            .c_matrix(format!("{GPU_MATRIX}{MAVEN_GROUP}{}{source}", [MAVEN, PYPI, OCI, S3].map(table).concat()));
        let mut command = logged_in(logged_in(self.project.tool(arguments), &KINDS), &["source"]);
        command.env("XTASK_DIST_HTTP_TIMEOUT", "2");
        command
    }

    /// Starts a run. The Python index has no paths that could set one apart, so it is emptied.
    fn begin_run(&self) {
        sh(r#"rm -f "$1"/*"#, [&self.servers[PYPI].data()]).ok();
        for proxy in &self.proxies {
            proxy.take_log();
        }
    }

    fn read(&self, run: &str) -> Outcome {
        let seen =
            Reader { ports: self.servers.each_ref().map(|server| server.port), run, seen: BTreeMap::new() }.all();
        let folders = [self.servers[MAVEN].data().join(run), self.servers[S3].data().join("releases").join(run)];
        let list = r#"for folder in "$1" "$2"; do mkdir -p "$folder"; find "$folder" -type f ! -name 'part.*' -printf '%P\n'; done"#;
        let files = sh(&format!("({list}) | sort"), [&folders[0], &folders[1]]).ok().stdout;
        Outcome { seen, files }
    }

    fn run_cleanly(&self, arguments: &'static str) -> CleanRun {
        let before = self.faults.writes.load(Ordering::SeqCst);
        self.tool("clean", arguments).ok();
        CleanRun { arguments, writes: self.faults.writes.load(Ordering::SeqCst) - before, result: self.read("clean") }
    }

    /// Interrupts a command twice, checks that clients never see a broken repository, and that a rerun repairs all.
    fn interrupt(&self, run: &str, clean: &CleanRun, random: &mut Seeded) {
        *self.faults.random.lock().unwrap() = Some(Seeded(random.below(u64::MAX)));
        // One run is killed, and the next gives up at its first fault unless it is killed first.
        for retries in ["5", "0"] {
            let mut command = self.tool(run, clean.arguments);
            command.env("XTASK_DIST_HTTP_RETRIES", retries);
            kill_after(command, 1 + random.below(clean.writes as u64) as usize, &self.faults);
            self.read(run);
        }
        *self.faults.random.lock().unwrap() = None;
        self.tool(run, clean.arguments).ok();
        assert_eq!(self.read(run), clean.result, "{run}: {}", clean.arguments);
    }
}

fn check_publishing(seeds: std::ops::Range<u64>) {
    let rig = Rig::start();
    rig.tool("clean", "package").ok();
    let clean = rig.run_cleanly("publish --allow-untested --to maven,pypi,oci,s3");
    assert!(clean.result.seen.len() == 66, "{:#?}", clean.result.seen);
    for seed in seeds {
        rig.begin_run();
        rig.interrupt(&format!("seed{seed}"), &clean, &mut Seeded(seed));
    }
}

/// Interrupts a promotion, then the yank of that release, and then the expiry of a nightly that shares its layers.
fn check_managing(seeds: std::ops::Range<u64>) {
    let rig = Rig::start();
    for version in ["0.9.0", "1.0.0-dev.1", "1.0.0"] {
        rig.tool("clean", &format!("release --allow-untested --to source --set-version {version}")).ok();
    }
    let set_up = |run: &str| {
        rig.begin_run();
        for version in ["0.9.0", "1.0.0-dev.1"] {
            rig.tool(run, &format!("promote {version} --allow-untested --from source --to maven,pypi,oci,s3")).ok();
        }
    };
    set_up("clean");
    let steps = [
        "promote 1.0.0 --allow-untested --from source --to maven,pypi,oci,s3",
        "yank 1.0.0 --from maven,oci,s3",
        "expire --keep 0 --apply --from maven,oci,s3",
    ]
    .map(|arguments| rig.run_cleanly(arguments));
    let [promoted, yanked, expired] = steps.each_ref().map(|step| &step.result);
    assert_eq!(promoted.seen["latest-cpu"], promoted.seen["1.0.0-cpu"]);
    assert_eq!(yanked.seen["latest-cpu"], yanked.seen["0.9.0-cpu"]);
    assert!(yanked.files.contains("dev.1") && !expired.files.contains("dev"), "{}", expired.files);

    for seed in seeds {
        let run = format!("seed{seed}");
        set_up(&run);
        let mut random = Seeded(seed);
        for step in &steps {
            rig.interrupt(&run, step, &mut random);
        }
    }
}

#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn a_rerun_after_faults_and_kills_gives_what_a_clean_publish_does() {
    check_publishing(0..4);
}

#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn a_rerun_after_faults_and_kills_finishes_promote_yank_and_expire() {
    check_managing(0..3);
}

/// A random kill seldom falls between two given writes.
#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn full_no_write_of_any_command_leaves_clients_a_broken_repository() {
    let rig = Rig::start();
    for version in ["1.0.0", "1.0.0-dev.1"] {
        rig.tool("steps", &format!("release --allow-untested --to source --set-version {version}")).ok();
    }
    for arguments in [
        "publish --allow-untested --to maven,pypi,oci,s3 --set-version 1.0.0-dev.1",
        "promote 1.0.0 --allow-untested --from source --to maven,pypi,oci,s3",
        "yank 1.0.0 --from maven,oci,s3",
        "expire --keep 0 --apply --from maven,oci,s3",
    ] {
        let writes = step_through(rig.tool("steps", arguments), &rig.faults, || drop(rig.read("steps")));
        assert!(writes > 0, "{arguments}");
    }
}

/// Each seed is two interrupted runs and their rerun.
#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn full_two_hundred_interrupted_runs_each_end_as_a_clean_publish_does() {
    check_publishing(4..104);
}

/// Each seed is two interrupted runs of each of the three commands, and their reruns.
#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn full_interrupted_runs_of_promote_yank_and_expire_each_end_as_clean_ones_do() {
    check_managing(3..33);
}
