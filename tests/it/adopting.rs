//! Installing the tool, `init` and `doctor`.

use std::path::Path;

use crate::support::real::readme_commands;
use crate::support::{LIB_RS, Project, REPOSITORY, Run, read, repository, sh, strings};

fn with_tool_on_path(project: &Project, script: &str, program: &Path) -> std::process::Command {
    let mut shell = project.sh(script);
    shell.env("PATH", format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap()));
    shell.env("XTASK_DIST_CACHE", &project.cache).env_remove("CARGO_TARGET_DIR");
    shell
}

/// A crate with no matrix, and with pins that spare it the channel's index.
fn newcomer() -> Project {
    let project = Project::pinned().with_crate(&[]);
    project.write("matrix.lock", read(repository("matrix.lock")));
    project
}

#[test]
#[ignore = "needs network"]
fn the_readmes_three_commands_release_a_crate() {
    let project = newcomer();
    with_tool_on_path(&project, &readme_commands(3), env!("CARGO_BIN_EXE_xtask-dist").as_ref())
        .ok()
        .says("1 passed")
        .says("archive jar wheel image");
    assert!(
        project.stage("cpu").join("include/demo.h").exists() && project.stage("cpu").join("licenses/LICENSE").exists()
    );
}

#[test]
fn init_finds_the_member_with_a_c_api_and_its_backends_and_never_overwrites() {
    let project = Project::bare();
    project.tool("init").fails(2).says("there is no Cargo.toml");
    project.write("Cargo.toml", "[workspace]\nmembers = ['a', 'the \"ffi\"']\nresolver = '3'");
    project.write("a/Cargo.toml", "[package]\nname = 'a'\nedition = '2024'").write("a/src/lib.rs", "");
    let features = "default = ['fast', 'logs']\nfast = ['use-nvidia']\nlogs = []\nuse-nvidia = []\nwith_cudnn = []\nintel-mkl = []\nno-cuda = []";
    project
        .write("the \"ffi\"/Cargo.toml", format!("[package]\nname = 'ffi'\nedition = '2024'\n[features]\n{features}"));
    project.write(
        "the \"ffi\"/src/lib.rs",
        format!(
            "#[cfg(any(feature = \"use-nvidia\", not(feature = \"logs\")))] compile_error!(\"features\");\n{LIB_RS}"
        ),
    );
    project
        .write("the \"ffi\"/include/ffi/api.h", "")
        .write("the \"ffi\"/tests/private.h", "")
        .write("the \"ffi\"/kernels/add.cu", "");
    project.tool("init").ok();
    assert_eq!(strings(&project.tool("list --json").ok().json()["variants"], "name"), ["cpu", "mkl", "gpu-cu130"]);
    let matrix = read(project.path("matrix.toml"));
    for line in [
        "features = [\"use-nvidia\"]\ncomponents = [\"nvcc\"]",
        "features = [\"with_cudnn\"]",
        "features = [\"intel-mkl\"]",
        "# license =",
    ] {
        assert!(matrix.contains(line), "{matrix}");
    }
    project.tool("doctor").ok();
    project.tool("init").fails(2).says("already exists");
    assert_eq!(read(project.path("matrix.toml")), matrix);

    // Without the SDKs, so that this needs no network.
    let plain =
        matrix.replace(", \"mkl\", \"gpu\"", "").replace("\ncuda =", "\n# cuda =").replace("\ncudnn =", "\n# cudnn =");
    project.matrix(plain).tool("release").ok();
    assert_eq!(project.sh("cd dist/stage/*/include; find . -type f").ok().stdout, "./ffi/api.h\n");
}

#[test]
fn doctor_reports_everything_at_once() {
    let project = Project::bare().with_crate(&["cuda"]);
    let paths = "[variants.cuda.'10.0']\npath = '/nonexistent/cuda'\n[variants.cuda.'10.2']\npath = '${NOT_SET}'";
    project.matrix(format!("[core]\ncrate = '.'\n[matrix]\nbackend = ['gpu', 'mkl']\ncuda = ['9.0', '10.0', '10.1', '10.2']\n{paths}\n[sign]"));
    project.sh("mkdir bin; ln -s \"$(command -v cargo)\" \"$(command -v rustc)\" \"$(command -v ar)\" bin").ok();
    let ran = project.tool("doctor").env("PATH", project.path("bin")).fails(1).never_says("`ar`");
    let expected = [
        "missing: `cc` is not installed",
        "missing: `objcopy` is not installed",
        "missing: `gpg` is not installed",
        "missing (mkl): backend mkl turns on the feature `mkl`, which the crate lacks",
        "missing (gpu-cu90): there is no package of CUDA 9.0",
        "missing (gpu-cu100): there is no SDK at /nonexistent/cuda",
        "missing (gpu-cu102): `${NOT_SET}` needs the variable NOT_SET",
        "note (gpu-cu101): the CUDA 10.1 that is fetched has no nvcc",
        "note (gpu-cu90, gpu-cu100, gpu-cu101, gpu-cu102): it stays untested here",
        "fix: run `xtask-dist sdk lock`",
    ];
    expected.into_iter().fold(ran, |ran, line| ran.says(line));
}

#[test]
#[ignore = "needs network"]
fn full_an_installed_or_embedded_tool_releases_with_no_checkout_around() {
    let (tools, target) = (Project::bare(), Path::new(env!("CARGO_TARGET_TMPDIR")).join("installs"));
    let script = r#"mkdir clone; git -C "$1" ls-files -z --cached --others --exclude-standard | tar -C "$1" --null -T - --ignore-failed-read -c | tar -C clone -x
        cd clone; git init -q; git add .; git -c user.name=test -c user.email=test@example.org commit -qm test
        export CARGO_TARGET_DIR=$2; cargo package -q --no-verify --locked; cd ..
        cargo install -q --debug --locked --git "file://$PWD/clone" --root from-git
        tar xf "$2"/package/xtask-dist-*.crate; cargo install -q --debug --locked --path xtask-dist-* --root from-package; rm -rf clone"#;
    sh(script, [&REPOSITORY, &target]).current_dir(&tools.dir).ok();
    for root in ["from-git", "from-package"] {
        with_tool_on_path(&newcomer(), &readme_commands(3), &tools.path(root).join("bin/xtask-dist"))
            .ok()
            .says("archive jar wheel image");
    }

    let (project, page) = (newcomer(), read(repository("docs/adopting.md")));
    let block = |language: &str| {
        page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().to_owned()
    };
    let profile = read(repository("Cargo.toml")).split_once("[profile.dev]").unwrap().1.to_owned();
    project.edit("Cargo.toml", "[workspace]", &format!("[workspace]\nmembers = ['xtask']\n[profile.dev]{profile}"));
    let source = tools.sh("echo -n \"$PWD\"/xtask-dist-*").ok().stdout;
    project.write(
        "xtask/Cargo.toml",
        format!("[package]\nname = 'xtask'\nedition = '2024'\n[dependencies]\nxtask-dist.path = '{source}'"),
    );
    // In the dev profile and with the same lock, the dependencies that were compiled above serve.
    project
        .write("xtask/src/main.rs", block("rust"))
        .write(".cargo/config.toml", block("ini").replace("--release ", ""))
        .write("Cargo.lock", read(repository("Cargo.lock")));
    let mut shell = project.sh("cargo xtask init; cargo xtask release");
    shell.env("CARGO_TARGET_DIR", &target).env("XTASK_DIST_CACHE", &project.cache).ok().says("archive jar wheel image");
}
