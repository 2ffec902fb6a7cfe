//! Cores that the pinned CMake builds, and that CTest tests.

use crate::products::consume;
use crate::support::clients::{Site, file_url};
use crate::support::{NO_IMAGES, Project, Run, fixture, read, repository, sha256};

const SHAPES: &str = fixture!("cmake/shapes.toml");
const STAGE: &str = "dist/stage/linux-x86_64-cpu";

fn shapes(more: &str) -> Project {
    let project = Project::pinned_in("a project");
    project.copy_fixture("cmake/shapes").matrix(format!("{SHAPES}{more}"));
    project
}

/// Checks that the last run of a stage passed the five tests that can pass, four of them on the shipped library.
#[track_caller]
fn assert_all_passed(project: &Project, stage: &str) {
    let evidence = project.json(&format!("{stage}/evidence.json"));
    let counts = ["passed_on_shipped", "passed_on_source", "ignored"].map(|key| evidence[key].as_u64().unwrap());
    assert_eq!((evidence["verdict"].as_str().unwrap(), counts), ("passed", [4, 1, 3]), "{evidence}");
    assert!(read(project.path(&format!("{stage}/junit.xml"))).contains("square (of 3)"));
}

#[test]
#[ignore = "needs network, cmake, pkg-config, pip"]
fn each_variant_gets_its_arguments_and_the_projects_own_package_files_work_elsewhere() {
    let project = shapes(fixture!("cmake/fast.toml"));
    project.tool("release --verify").ok().never_says("warning").never_says("not checked");
    assert_all_passed(&project, STAGE);
    project.sh("dist/stage/*-fast/bin/area").ok().says("9 fast=1 zlib=0");
    project.tool("release").ok().says("cpu       fresh").never_says("Testing");
    project.sh("! grep -rF -e \"$PWD\" -e sysroot -e /opt dist/stage/*-cpu/lib/{cmake,pkgconfig}").ok();
    assert_eq!(consume(&project, "shapes", "own::shapes", "area.c"), "9 fast=0 zlib=0\n");
    project.sh("PKG_CONFIG_PATH=unpacked/lib/pkgconfig pkg-config --libs shapes").ok().says("-lshapes -lm");
}

#[test]
#[ignore = "needs network"]
fn a_copied_stage_runs_ctests_tests_without_sources_or_a_build() {
    let project = shapes("");
    project.tool("test --no-run").ok();
    project.sh("mv dist/stage/*-cpu .moved; rm -r ./*; find .moved -type f -exec chmod 644 {} +").ok();
    project.tool("test --stage .moved").ok().says("5 passed");
    assert_all_passed(&project, ".moved");
}

#[test]
#[ignore = "needs network"]
fn each_failure_is_named_and_stands_and_an_edit_is_built() {
    let project = shapes("");
    project
        .edit("units.c", "return 1", "return 2")
        .tool("package")
        .fails(1)
        .says("tests failed: square (of 3), prints, copied");
    project.tool("test --only refuses").ok().says("only a run of all tests counts");
    project.tool("test --only prints").fails(1).says("18 fast=0");
    project.edit("units.c", "return 2", "return 1").tool("package").ok().says("5 passed");

    project.append("tests/CMakeLists.txt", "add_test(NAME absent COMMAND no-such-program)\nadd_test(hangs sleep 60)");
    project.edit("matrix.toml", "device-tests", "test-timeout = '3s'\ndevice-tests");
    project.tool("test").fails(1).says("tests failed: absent, hangs").says("Timeout");
}

#[test]
#[ignore = "needs network"]
fn neither_an_earlier_run_of_the_tests_nor_an_earlier_configuration_counts() {
    let project = shapes("");
    project.append("CMakeLists.txt", fixture!("cmake/leftovers.txt")).tool("test").ok().says("9 passed");
    project.tool("test").ok().says("9 passed").says("its tests have changed files of its build");
    project.edit("CMakeLists.txt", "add_test(NAME spoils", "# ").tool("test").ok().says("8 passed");
    project.tool("test").ok().says("8 passed").never_says("Cleaning");
    project.tool(&format!("test --stage {STAGE}")).ok().says("8 passed");
    project.edit("units.c", "return 1;", "return 1; // changed").tool("build").ok();
    assert!(read(project.path(STAGE).join("include/seen.h")).contains("changed"));
}

#[test]
#[ignore = "needs network, gcc"]
fn the_pinned_gcc_keeps_the_projects_exports_and_can_share_libstdcxx() {
    let project = Project::pinned();
    project.copy_fixture("cmake/cxx");
    let matrix = |more: &str| format!("[core]\ncmake = '.'\n{more}[variants.platform._defaults]\ncomponents = ['gcc']");
    let ran = project.matrix(matrix("")).tool("build").ok();
    ran.says("libexec/parts/helper calls C++ functions of libparts.so").says("lib/libparts_lto.a holds bytecode");
    project
        .sh("nm -DC --defined-only dist/stage/*/lib/libparts.so")
        .ok()
        .says("parts::greet")
        .never_says("__cxa_throw");
    project.sh("cmp dist/stage/*/lib/libparts_lto.a dist/work/*/scratch/libparts_lto.a").ok();
    project.sh("dist/stage/*/libexec/parts/helper").ok().says("hello");
    project.matrix(matrix("host-libs = ['libstdc++.so.6']\n")).tool("build").ok().never_says("calls C++");
    project
        .sh("readelf -d dist/stage/*/lib/libparts.so")
        .ok()
        .says("[libstdc++.so.6]")
        .says("[$ORIGIN:$ORIGIN/../lib]");
    project.tool("build --profile debug").ok();
}

#[test]
#[ignore = "needs network"]
fn the_packages_do_not_depend_on_the_directory() {
    let digests = [shapes(""), shapes("")].map(|project| {
        project.tool("package").ok();
        [project.artifact("archive", "cpu"), project.artifact("debug", "cpu")].map(sha256)
    });
    assert_eq!(digests[0], digests[1]);
}

#[test]
#[ignore = "needs network, cmake"]
fn static_libraries_give_a_shared_one_too_and_a_misspelt_option_is_named() {
    let project = shapes("");
    project.edit(
        "matrix.toml",
        "cmake-args = [",
        "smoke = 'area.c'\ncmake-args = ['-DBUILD_SHARED_LIBS=OFF', '-DSHAPES_FSAT=ON', ",
    );
    project.tool("package").ok().says("does not use SHAPES_FSAT").says("6 passed");
    project.sh("nm -D --defined-only dist/stage/*/lib/libshapes.so").ok().says("shapes_square").never_says("unit");
    assert_eq!(consume(&project, "shapes", "own::shapes", "area.c"), "9 fast=0 zlib=0\n");
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn init_recognises_a_cmake_project_and_a_plain_install_works() {
    let project = Project::pinned();
    project.copy_fixture("cmake/shapes").edit("tests/CMakeLists.txt", "add_test(NAME on_gpu COMMAND false)", "");
    project.write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok();
    project.tool("release").ok().says("5 passed");
    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["shapes-native==2.1.0"]);
    let script = "import shapes_native; print(shapes_native.load().shapes_square(4))";
    assert_eq!(site.python().args(["-c", script]).ok().stdout, "16\n");
}

#[test]
fn a_mistake_in_the_key_or_a_version_that_cannot_be_read_names_the_cure() {
    let project = Project::bare();
    project.matrix("[core]\ncmake = 'source'").tool("list").fails(2).says("no CMakeLists.txt in `source`");
    project.write("source/CMakeLists.txt", "project(demo VERSION ${FROM_GIT})\n");
    project.tool("list").fails(2).says("set `version` in [core]");
    project.matrix("[core]\ncmake = 'source'\ncrate = '.'").tool("list").fails(2).says("both `crate` and `cmake`");
    project.c_matrix("cmake-args = ['-DA=1']").tool("list").ok().says("`cmake-args` in [core] has no effect");
}

#[test]
#[ignore = "needs network, qemu"]
fn full_a_cross_build_is_tested_under_the_emulator() {
    let project = shapes("[matrix]\nplatform = ['linux-aarch64']\n");
    project.tool("test --platform linux-aarch64").ok().says("5 passed");
    project.sh("readelf -h dist/stage/*/bin/area; mv dist/stage/* moved; rm -r dist").ok().says("AArch64");
    project.tool("test --stage moved").ok().says("5 passed");
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn full_a_library_with_a_static_cudart_loads_with_no_toolkit() {
    let project = Project::pinned();
    project
        .write("CMakeLists.txt", fixture!("cmake/static-cudart.txt"))
        .write("saxpy.cu", fixture!("linking/saxpy.cu"));
    project.tool("init").ok();
    project.append("matrix.toml", NO_IMAGES).tool("release").ok().says("Omitting libcudart.so.13");
    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["demo-native-gpu-cu130[sdk]"]);
    assert_eq!(site.python().args(["-m", "demo_native"]).env("DEMO_VARIANT", "gpu-cu130").ok().stdout, "gpu-cu130\n");
}
