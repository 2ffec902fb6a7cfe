//! Many machines: generated pipelines, gathered stages and the stage store.

use crate::support::clients::tool;
use crate::support::servers::{Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{CRATE, Project, Run, read, repository, snapshot, strings};

fn commit(project: &Project) -> String {
    let script = "git init -q -b main; git add .; git -c user.name=test -c user.email=test@example.org commit -q --allow-empty -m test; git rev-parse HEAD";
    project.tool("sdk lock").ok();
    project.sh(script).ok().stdout.trim().to_owned()
}

/// The variants `cpu` and `gpu-cu101`, committed.
fn committed(project: Project, more: &str) -> Project {
    let project = project.with_toolkit();
    project.c_matrix(format!("device-test-command = ['true']\n{GPU_MATRIX}{more}"));
    commit(&project);
    project
}

#[test]
fn gathered_stages_give_one_machines_packages_with_nothing_rebuilt() {
    let project = committed(Project::bare(), "");
    project.tool("test --variant cpu --out dist/a").ok();
    project.tool("test --variant cu101 --out dist/b").ok();
    project.sh("cp -r dist/b/stage dist/c").ok();
    let driver = project.driver("418.39", &[75]);
    project.tool("test --stage dist/c/linux-x86_64-gpu-cu101").env("LD_LIBRARY_PATH", &driver).ok();
    let mut gather = project.tool("package --stages dist/a dist/b/stage dist/c/linux-x86_64-gpu-cu101");
    gather.env("CC", "/nonexistent").ok().never_says("Building").never_says("Testing");
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed"]);
    project.tool("package --out dist/one").env("LD_LIBRARY_PATH", &driver).ok();
    assert_eq!(snapshot(project.path("dist/packages")), snapshot(project.path("dist/one/packages")));
}

#[test]
fn stages_that_are_not_one_release_are_refused() {
    let project = committed(Project::bare(), "");
    let refused = |message: &str| drop(project.tool("package --stages dist/a dist/b").fails(1).says(message));
    project.tool("test --variant cpu --out dist/a").ok();
    project.tool("package --stages dist/a").fails(1).says("there is no stage of linux-x86_64-gpu-cu101");
    project.tool("test --variant cu101 --out dist/b --set-version 1.0.1").ok();
    refused("is of version 1.0.1");
    project.write("LICENSE", "Changed.").tool("test --variant cu101 --out dist/b").ok();
    refused("with changes, and dist/a/stage/linux-x86_64-cpu of commit");
    let second = commit(&project);
    project.tool("test --variant cu101 --out dist/b").ok();
    refused(&format!("is of commit {}", &second[..12]));
    project.tool("test --variant cpu --out dist/a").ok();
    project.tool("package --stages dist/a dist/b").ok();
    project.sh("sed -i -E 's/\"lock\": \"......../\"lock\": \"00000000/' dist/b/stage/*/stage.json").ok();
    refused("was built with another matrix.lock");
    assert!(!project.path("dist/manifest.json").exists());
}

fn shares_stages(destination: &str) {
    let project = committed(Project::bare(), &format!("[publish.it]\n{destination}"));
    let stage =
        |project: &Project, arguments: &str| logged_in(project.tool(&format!("stage {arguments}")), &["it"]).ran();
    project.write("LICENSE", "Changed.").tool("test").ok();
    stage(&project, "push --to it").exits(1).says("only a clean commit's stages are stored");
    let id = commit(&project);
    project.tool("test").ok();
    stage(&project, "push --to it").exits(0).says("untested   pushed");
    project.tool("test --variant cu101").env("LD_LIBRARY_PATH", project.driver("418.39", &[75])).ok();
    stage(&project, "push").exits(0).says("passed   already there").says("passed   pushed");
    let pushed = snapshot(project.path("dist/stage"));
    project.sh("rm -r dist").ok();
    project.tool("test").ok();
    stage(&project, "push").exits(0).never_says("pushed");
    project.tool("test").env("CFLAGS", "-O3").ok();
    stage(&project, "push").exits(1).says("the store has other libraries");

    let frontend = Project::bare();
    frontend
        .matrix(format!("[core]\ncommand = ['false']\nname = 'demo'\nversion = '9.0.0'\n[publish.it]\n{destination}"));
    stage(&frontend, "pull --version 2.0.0").exits(1).says("no stage of version 2.0.0");
    stage(&frontend, "pull --version 1.0.0 --variant cu101").exits(0);
    assert!(!frontend.stage("cpu").exists());
    stage(&frontend, &format!("pull --from it --commit {id}")).exits(0);
    assert_eq!(snapshot(frontend.path("dist/stage")), pushed);
    stage(&project, "pull").exits(0);
    project.tool("package --stages dist/stage").ok().never_says("untested");
}

#[test]
fn a_folder_stores_the_stages_of_a_clean_commit_and_damage_is_noticed() {
    let store = Project::bare();
    let destination = format!("kind = 'dir'\npath = '{}'\n", store.dir.display());
    shares_stages(&destination);
    store.sh("for file in stages/demo/archives/*; do echo >> \"$file\"; done").ok();
    store
        .c_matrix(format!("[publish.it]\n{destination}"))
        .tool("stage pull --version 1.0.0")
        .fails(1)
        .says("is damaged");
    assert_eq!(snapshot(store.path("dist/stage")), "");
}

#[test]
#[ignore = "needs minio"]
fn a_bucket_stores_stages() {
    let minio = Daemon::minio();
    shares_stages(&format!("kind = 's3'\nurl = '{}/releases'\n", minio.url()));
}

#[test]
#[ignore = "needs sccache"]
fn a_rustc_wrapper_keeps_working() {
    let project = Project::bare().with_crate(&[]);
    let cached = |mut command: std::process::Command| {
        command
            .env("SCCACHE_DIR", project.path("../sccache"))
            .env("SCCACHE_SERVER_UDS", project.path("../socket"))
            .env("SCCACHE_IDLE_TIMEOUT", "60");
        command.env("RUSTC_WRAPPER", "sccache").ok()
    };
    project.matrix(CRATE).edit("Cargo.toml", "[features]", "[dependencies]\ndep.path = 'dep'\n[features]");
    project.write("dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2024'").write("dep/src/lib.rs", "");
    let builds = [(); 2].map(|()| {
        project.sh("rm -rf target dist").ok();
        cached(project.tool("test"));
        snapshot(project.stage("cpu").join("lib"))
    });
    let stats = cached(project.sh("sccache --show-stats --stats-format json; sccache --stop-server >&2")).json();
    assert!(builds[0] == builds[1] && stats["stats"]["cache_hits"]["counts"]["Rust"].as_u64() > Some(0), "{stats}");
}

#[test]
fn check_fails_on_a_stale_pipeline_and_a_foreign_file_is_kept() {
    let project = committed(Project::bare(), "");
    project.tool("ci generate --engine gitlab --check").fails(1).says(".gitlab-ci.yml is stale");
    project.tool("ci generate --engine gitlab").ok();
    project.tool("ci generate --engine gitlab --check").ok();
    project
        .edit("matrix.toml", "[matrix]", "[ci]\ngpu-runner = ['turing']\n[matrix]")
        .tool("ci generate --engine gitlab --check")
        .fails(1)
        .says("stale");
    project
        .write(".gitlab-ci.yml", "ours: {script: [make]}")
        .tool("ci generate --engine gitlab")
        .fails(1)
        .says("--output");
    assert_eq!(read(project.path(".gitlab-ci.yml")), "ours: {script: [make]}");
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflow_for_the_repositorys_matrix() {
    let (project, matrix) = (Project::bare(), read(repository("matrix.toml")));
    let more = "[ci]\ninstall = ['echo \"a: b\" # c']\ngpu-runner = { '*' = ['self-hosted', 'linux'], cu92 = [] }\n[sign]\n[publish.my-index]\nkind = 'pypi'\nurl = 'https://example.org'";
    project.write(
        "native/matrix.toml",
        format!(
            "[core]\ncommand = ['true']\nname = 'demo'\nversion = '1.0.0'\n{}{more}",
            &matrix[matrix.find("[matrix]").unwrap()..]
        ),
    );
    project.write("native/matrix.lock", read(repository("matrix.lock"))).sh("git init -q").ok();
    project.tool("ci generate --engine github --matrix native/matrix.toml").ok();
    project.sh("actionlint").ok();
    let workflow = read(project.path(".github/workflows/xtask-dist.yml"));
    assert_eq!((workflow.matches("\n  build-").count(), workflow.matches("--require-device").count()), (12, 7));
    for text in [
        "hashFiles('native/matrix.lock')",
        "--matrix native/matrix.toml",
        "secrets.XTASK_DIST_MY_INDEX_TOKEN",
        "if: startsWith(github.ref, 'refs/tags/')",
    ] {
        assert!(workflow.contains(text), "{text}");
    }
}

#[test]
#[ignore = "needs network, gitlab-ci-local"]
fn the_gitlab_pipeline_gives_the_bytes_of_a_release_on_one_machine() {
    // The GPU runner has the toolkit and a driver, and no checkout.
    let (project, machine) = (Project::pinned(), Project::bare().with_toolkit());
    let driver = machine.driver("418.39", &[75]);
    project.c_matrix(format!(
        "device-test-command = ['true']\n{}",
        GPU_MATRIX.replace("\"toolkit\"", &format!("{:?}", machine.path("toolkit")))
    ));
    project.tool("ci generate --engine gitlab").ok();
    commit(&project);
    let path = [
        tool("nodejs/bin"),
        tool("gitlab-ci-local/node_modules/.bin"),
        std::path::Path::new(env!("CARGO_BIN_EXE_xtask-dist")).with_file_name(""),
    ];
    let pipeline = |arguments: &str| {
        let mut shell = project.sh(&format!("gitlab-ci-local --home ../home --force-shell-executor --shell-isolation --variable \"LD_LIBRARY_PATH=$DRIVER\" {arguments}"));
        shell.env(
            "PATH",
            format!("{}:{}", std::env::join_paths(&path).unwrap().display(), std::env::var("PATH").unwrap()),
        );
        shell.env("XTASK_DIST_CACHE", &project.cache).env("DRIVER", &driver).ok()
    };
    pipeline("--list").says("device-linux-x86_64-gpu-cu101").never_says("release");
    pipeline("--variable CI_COMMIT_TAG=v1.0.0");
    project.tool("release --out ../alone").env("LD_LIBRARY_PATH", &driver).ok();
    assert_eq!(snapshot(project.path("dist/packages")), snapshot(project.path("../alone/packages")));
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed"]);
}
