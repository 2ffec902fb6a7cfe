//! The README's release of tensor-core with the real SDKs, taken as its users would take it.

use std::process::Command;

use crate::support::clients::{JNA, PYTHON, Site, clean, file_url, jars_in, java, maven, run_image};
use crate::support::docs::readme_commands;
use crate::support::real::{RELEASE, Release, sdk_path};
use crate::support::{CRATE, Project, Run, fixture, read, repository, sh, strings};

const PRODUCT: &str = "[58.0, 64.0, 139.0, 154.0]";

fn site(extras: &str) -> Site {
    Site::install(&file_url(&RELEASE.project.path("dist/repo/simple")), &[&format!("tensor-core-native[{extras}]")])
}

/// A folder with the `cpu` archive and its symbols unpacked into `core/`.
fn unpacked() -> Project {
    let user = Project::bare();
    let project = &RELEASE.project;
    let script = r#"mkdir core; for archive; do tar -C core --strip-components 1 -xf "$archive"; done"#;
    sh(script, [&project.artifact("archive", "cpu"), &project.artifact("debug", "cpu")]).current_dir(&user.dir).ok();
    user
}

#[test]
#[ignore = "needs network"]
fn the_release_has_every_format_and_is_honest_about_the_gpu() {
    let Release { project, table } = &*RELEASE;
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed", "untested"]);
    assert!(table.matches("archive jar wheel image").count() == 3, "{table}");
    assert!(table.contains("need a GPU"), "{table}");
    let library = project.stage("gpu-cu101").join("lib/libtensor_core.so");
    sh(r#"readelf -d "$1"; grep -ao '\.version 6\.[0-9]' "$1" | sort -u | xargs"#, [&library])
        .ok()
        .says("[libcudart.so.10.1]")
        .says("\n.version 6.4\n");
    sh(r#"readelf -d "$1""#, [&project.stage("mkl").join("lib/libtensor_core.so")]).ok().never_says("libmkl");
    sh(r#"tar tf "$1""#, [&project.artifact("archive", "mkl")]).ok().says("licenses/mkl-static/");
}

#[test]
#[ignore = "needs network, pip, wheel, auditwheel"]
fn pip_installs_wheels_that_multiply_and_auditwheel_agrees_with_their_tags() {
    for (extras, variant) in [("cpu", "cpu"), ("cpu,mkl,gpu-cu101", "mkl")] {
        assert_eq!(
            site(extras).python().arg(repository("examples/python/multiply.py")).ok().all(),
            format!("{variant} {PRODUCT}\n")
        );
        let wheel = RELEASE.project.artifact("wheel", variant);
        let shown = Command::new("auditwheel")
            .arg("show")
            .arg(&wheel)
            .ok()
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(shown.contains("platform tag: \"manylinux_2_17_x86_64\""), "{shown}");
        assert!(wheel.to_str().unwrap().ends_with("manylinux_2_17_x86_64.whl"), "{shown}");
        // It checks each hash of RECORD.
        Command::new("wheel").arg("unpack").arg(&wheel).arg("--dest").arg(tempfile::tempdir().unwrap().path()).ok();
    }
}

#[test]
#[ignore = "needs network, venv"]
fn the_readmes_way_to_try_the_release_works() {
    let venv = tempfile::tempdir().unwrap();
    let script =
        format!("python3 -m venv \"$1\"; . \"$1/bin/activate\"\n{}", readme_commands("examples/python/multiply.py"));
    sh(&script, [&venv.path()]).current_dir(&RELEASE.project.dir).ok().says(&format!("cpu {PRODUCT}"));
}

#[test]
#[ignore = "needs network, jdk, maven, jna"]
fn maven_resolves_a_classifier_that_multiplies_in_a_jvm() {
    let user = Project::bare();
    let loader = "dev.tensorcore:tensor-core-native:1.5.0";
    maven(
        &user.dir,
        &file_url(&RELEASE.project.path("dist/repo/maven")),
        &[loader, &format!("{loader}:linux-x86_64-mkl")],
    )
    .ok();
    let jars = [jars_in(&user.path("jars")), vec![JNA.into()]].concat();
    assert_eq!(
        java(&user.dir, &jars).arg(repository("examples/java/Multiply.java")).ok().stdout,
        format!("mkl {PRODUCT}\n")
    );
}

#[test]
#[ignore = "needs network, skopeo, umoci, runc"]
fn the_images_run_their_smoke_program() {
    for (tag, build) in [("1.5.0-cpu", "\"cpu\""), ("latest-gpu-cu101", "7605")] {
        run_image(&format!("oci:{}:{tag}", RELEASE.project.path("dist/repo/oci").display()))
            .exits(0)
            .says("matmul: 58 64 139 154")
            .says(build);
    }
}

#[test]
#[ignore = "needs network, pkg-config, cmake"]
fn c_programs_link_through_pkg_config_and_cmake() {
    let script = fixture!("tensor-core/link-c-programs.sh");
    assert_eq!(
        sh(script, [&repository("examples/c")]).current_dir(&unpacked().dir).ok().stdout,
        "58 64 139 154\n".repeat(4)
    );
}

#[test]
#[ignore = "needs network"]
fn the_library_runs_under_the_loader_of_glibc_2_17() {
    let script = fixture!("tensor-core/run-on-glibc-2.17.sh");
    sh(script, [&RELEASE.project.cache, &RELEASE.project.stage("cpu")])
        .ok()
        .says("sysroot/lib64/libc.so.6")
        .says("matmul: 58 64 139 154");
}

#[test]
#[ignore = "needs network"]
fn the_static_library_links_beside_another_rust_library() {
    let user = unpacked();
    let other = Project::bare().with_crate(&[]);
    other.matrix(CRATE).edit(
        "src/lib.rs",
        "a + b",
        "std::panic::catch_unwind(|| format!(\"{}\", a + b).parse().unwrap()).unwrap()",
    );
    other.sh("cargo rustc --quiet --crate-type staticlib --target-dir target").ok();
    user.write("both.c", fixture!("tensor-core/both.c"));
    let script = r#"cc both.c -I core/include core/lib/libtensor_core.a "$1" -lm -o both; ./both"#;
    assert_eq!(sh(script, [&other.path("target/debug/libdemo.a")]).current_dir(&user.dir).ok().stdout, "5 add");
}

#[test]
#[ignore = "needs network, pip, gcc, clang"]
fn a_plugin_that_is_built_once_from_the_wheel_loads_into_every_variant() {
    let site = site("cpu,mkl,gpu-cu101");
    let sdk = sdk_path(&RELEASE.project, "gpu-cu101");
    let flags = site.python().args(["-m", "tensor_core_native", "--cflags", "--libs"]).ok().stdout;
    let script = fixture!("tensor-core/run_plugin.py");
    for compiler in ["gcc", "clang"] {
        let mut cc = clean(compiler, site.0.path());
        cc.args(["-shared", "-fPIC", "-o", "square.so"])
            .arg(repository("examples/plugin/square.c"))
            .args(flags.split_whitespace())
            .ok();
        for variant in ["cpu", "mkl", "gpu-cu101"] {
            assert_eq!(
                site.python().env("LD_LIBRARY_PATH", &sdk).args(["-c", script, variant]).ok().stdout,
                format!("{variant} [9.0, 16.0]\n")
            );
        }
    }
}

#[test]
#[ignore = "needs network, gdb"]
fn gdb_finds_the_symbols_of_the_shipped_library_by_build_id() {
    let script = fixture!("tensor-core/backtrace.sh");
    sh(script, [&repository("examples/c/multiply.c")]).current_dir(&unpacked().dir).ok().says("c_api.rs:");
}

#[test]
#[ignore = "needs network, gdb, python"]
fn debug_stops_in_a_kernel_that_python_calls_and_prints_the_tensor() {
    let project = Project::tensor_core("debug");
    let mut debug = project.tool("debug --variant cpu --break tensor_core::host::matmul --ex run --ex bt");
    let ran = debug.args(["--ex", "print a", "--ex", "continue", "--", "python3", "examples/python/multiply.py"]).ok();
    let ran = ran
        .says("at src/host/mod.rs:")
        .says("c_api.rs:")
        .says("Tensor(shape=[2, 3], device=cpu, refs=1, buffer=0x")
        .says("values=[1, 2, 3, 4, 5, 6])");
    ran.says(PRODUCT);
    assert!(!project.path("dist/stage").exists());
}

#[test]
#[ignore = "needs network, pip"]
fn the_example_frontend_is_released_and_a_broken_kernel_is_not() {
    let project = Project::tensor_core("frontend");
    // The script's docstring has a summary, and then the table that adds the frontend to a matrix.
    let source = read(repository("examples/frontend/build.py"));
    let docstring = source.split(r#"""""#).nth(1).unwrap();
    let (_summary, table) = docstring.split_once("\n\n").unwrap();
    project.append("matrix.toml", &table.replace("python3", &PYTHON)).tool("release --variant cpu").ok();
    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["tensor[cpu]"]);
    let script = "from tensor import Tensor as T; a = T([2, 2], [1, 2, 3, 4]); print(a @ a + a)";
    assert_eq!(site.python().args(["-c", script]).ok().stdout, "Tensor([2, 2], [8.0, 12.0, 18.0, 26.0])\n");

    project.sh("rm -r dist/repo").ok();
    project
        .edit("tensor-core/src/host/mod.rs", "if x < 0.0", "if x < 0.5")
        .tool("release --variant cpu")
        .fails(1)
        .says("tests failed: ")
        .says("host::relu");
    assert!(!project.path("dist/repo").exists());
}
