//! What `pip install` brings, and the Python loader in the places that it is used in.

use std::process::Command;

use crate::support::clients::{PYTHON, Site, file_url};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, fixture};

const DEFAULT: &str = "[wheel]\ndefault = 'cpu'\n";

fn released(more: &str) -> Project {
    let project = Project::bare().with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}{more}")).tool("release").ok();
    project
}

fn install(project: &Project, requirement: &str) -> Site {
    Site::install(&file_url(&project.path("dist/repo/simple")), &[requirement])
}

#[test]
#[ignore = "needs pip"]
fn the_default_and_the_extras_install_what_they_say_and_nothing_on_another_platform() {
    let project = released(DEFAULT);
    let available = |requirement| {
        install(&project, requirement)
            .python()
            .args(["-c", "import demo_native as it; print(*it.available())"])
            .ok()
            .stdout
    };
    assert_eq!(
        ["demo-native", "demo-native[gpu]", "demo-native[all]"].map(available),
        ["cpu\n", "gpu-cu101 cpu\n", "gpu-cu101 cpu\n"]
    );
    let required = |machine: [&str; 3]| {
        let mut python = Command::new(&*PYTHON);
        python
            .args(["-c", fixture!("python/required_wheels.py")])
            .arg(project.artifact("wheel", ""))
            .args(machine)
            .ok()
            .stdout
    };
    assert_eq!(required(["linux", "x86_64", "gpu"]), "demo-native-cpu demo-native-gpu-cu101\n");
    for machine in [["linux", "aarch64", "gpu"], ["darwin", "x86_64", "all"], ["win32", "AMD64", ""]] {
        assert_eq!(required(machine), "\n", "{machine:?}");
    }
    project.edit("matrix.toml", "default = 'cpu'", "default = 'cpu'\nvariants = ['gpu-*']");
    project.tool("list").fails(2).says("`cpu` is the default, but this release has no such wheel");
}

#[test]
#[ignore = "needs pip"]
fn the_loader_and_select_print_the_same_command_which_keeps_a_cpu_fallback() {
    let project = released("");
    let site = install(&project, "demo-native");
    let command = |driver: &std::path::Path| {
        site.python().args(["-m", "demo_native", "--install"]).env("LD_LIBRARY_PATH", driver).ok().stdout
    };
    assert_eq!(command(&project.dir), "pip install 'demo-native[cpu]==1.0.0'\n");
    let for_gpu = command(&project.driver("550.54", &[75]));
    assert_eq!(for_gpu, "pip install 'demo-native[gpu-cu101,cpu]==1.0.0'\n");
    assert_eq!(project.tool("select --json --driver 550.54 --gpu 7.5").ok().json()["snippets"]["pip"], for_gpu.trim());
    let installed = install(&project, for_gpu.split('\'').nth(1).unwrap());
    assert_eq!(installed.python().args(["-m", "demo_native"]).ok().stdout, "cpu\n");
}

#[test]
#[ignore = "needs python"]
fn a_variant_inside_a_zip_is_named_as_the_cause() {
    let project = released("");
    let wheels = std::env::join_paths(["", "cpu"].map(|variant| project.artifact("wheel", variant))).unwrap();
    let mut python = Command::new(&*PYTHON);
    python
        .args(["-S", "-m", "demo_native"])
        .env("PYTHONPATH", wheels)
        .fails(1)
        .says("is inside the zip file")
        .says("demo_native_cpu-1.0.0");
}

#[test]
#[ignore = "needs pip"]
fn a_child_that_is_forked_during_a_load_can_load() {
    let project = released("");
    let path = project.nvidia_smi(": >asked; sleep 1");
    let site = install(&project, "demo-native[all]");
    assert_eq!(site.python().args(["-c", fixture!("python/fork_during_load.py")]).env("PATH", path).ok().stdout, "5\n");
}

#[test]
#[ignore = "needs network, pip, venv"]
fn an_application_that_pyinstaller_freezes_has_every_product() {
    let project = Project::bare();
    project.copy_fixture("products/suite").matrix(format!("{}{DEFAULT}", fixture!("products/core.toml")));
    project.write("app.py", fixture!("products/use_wheel.py")).tool("release").ok();
    assert_eq!(project.sh(fixture!("python/freeze.sh")).arg("top-native").ok().stdout, "cpu 41 42\nwords True\n");
}
