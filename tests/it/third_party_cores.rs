//! Other people's cores, fetched from their registries.

use crate::products::consume;
use crate::support::clients::{JNA, Site, file_url, java, tool};
use crate::support::docs::example;
use crate::support::{CRATE, LIB_RS, NO_IMAGES, Project, Run, fixture, path_with, read, repository, sha256, strings};

/// The manual's example that holds this text.
fn documented(text: &str) -> String {
    example("docs/adopting.md", "toml", text)
}

#[test]
#[ignore = "needs network, pip, jdk, pkg-config, podman"]
fn rure_releases_from_init_and_its_own_c_tests_pass_against_both_libraries() {
    let project = Project::pinned();
    project.sh(fixture!("published/fetch.sh")).env("CRATE", "rure@0.2").ok();
    project.write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok();
    project.tool("release --verify").ok().says("archive jar wheel image").never_says("not checked");
    let script = fixture!("third-party/test-rure.sh");
    let ran = project.sh(script).ok().never_says("FAILED");
    assert_eq!(ran.all().matches("PASSED: test_is_match").count(), 2, "{}", ran.all());
}

const ON_CUDARC: &str = fixture!("third-party/cudarc.rs");

#[test]
#[ignore = "needs network, pip, jdk, pkg-config"]
fn full_a_crate_on_cudarc_builds_against_the_stub_and_is_untested() {
    let project = Project::pinned().with_crate(&[]);
    project.edit("Cargo.toml", "[features]", fixture!("third-party/cudarc-dependency.toml"));
    project.write("src/lib.rs", format!("{}{ON_CUDARC}", LIB_RS));
    let bundled = fixture!("matrix/bundled-archives.toml");
    let matrix = |more: &str| format!("{CRATE}{more}{}{bundled}{NO_IMAGES}", documented("curand"));
    project
        .matrix(matrix(""))
        .tool("test")
        .ok()
        .says("draws_on_the_gpu fails with the driver's stub, and counts as not run");
    project
        .matrix(matrix("device-tests = 'on_the_gpu'\n"))
        .tool("release --verify")
        .ok()
        .says("untested: 3 passed, 1 need a GPU")
        .says("not checked: it needs the driver's libcuda.so.1");
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "untested"]);
    project.sh("readelf -d dist/stage/*cu129/lib/libdemo.so").ok().says("[libcuda.so.1]").says("[libcurand.so.10]");
    project
        .sh("tar tf dist/packages/*cu129.tar.gz; find dist/stage")
        .ok()
        .says("lib/libcurand.so.10")
        .never_says("libcuda.so");
}

#[test]
#[ignore = "needs network, pip, jdk, jna, pkg-config, podman, cmake4"]
fn full_lightgbm_builds_through_cmake_keeps_the_glibc_floor_and_answers() {
    let project = Project::pinned();
    project.sh(fixture!("third-party/fetch-lightgbm.sh")).ok();
    assert_eq!(
        sha256(project.path("lightgbm-4.7.0.tar.gz")),
        "f8e20f682c9aabd000bcf4a7ed8aa6f473c1adfecccae34ec24e823d156f4af0"
    );
    let mut release = project.matrix(documented("lightgbm")).tool("release --verify");
    release.env("PATH", path_with(&tool("cmake4/bin"))).ok().never_says("not checked");
    assert!(project.artifact("wheel", "cpu").to_str().unwrap().ends_with("manylinux_2_17_x86_64.whl"));

    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["lightgbm-native[cpu]"]);
    let script = fixture!("third-party/call_lightgbm.py");
    assert_eq!(site.python().args(["-c", script]).ok().stdout, "0 0 3 True\n");
    let call = fixture!("third-party/LastError.java");
    let jars = [project.artifact("jar", ""), project.artifact("jar", "cpu"), JNA.into()];
    assert_eq!(
        java(&project.write("LastError.java", call).dir, &jars).arg("LastError.java").ok().stdout,
        "Everything is fine"
    );
}

#[test]
#[ignore = "needs network, pip, jdk, jna, pkg-config, podman, cmake, avx2"]
fn full_whisper_releases_two_variants_from_a_short_matrix_and_the_loaders_pick_by_cpu() {
    let project = Project::pinned();
    project.sh(fixture!("published/fetch.sh")).env("CRATE", "whisper-rs-sys@=0.15.0").ok();
    let matrix = example("docs/cmake.md", "toml", "whisper");
    assert!(matrix.lines().count() < 25, "{matrix}");
    project.write("smoke.c", fixture!("third-party/whisper-smoke.c")).matrix(matrix);
    project.tool("release --verify").ok().says("archive jar wheel image").never_says("not checked");

    let site = Site::install(&file_url(&project.path("dist/repo/simple")), &["whisper-native"]);
    let python = || {
        let mut python = site.python();
        python.args(["-c", fixture!("third-party/call_whisper.py")]);
        python
    };
    python().ok().says("avx2 WHISPER").says("AVX2 = 1");
    python().env("WHISPER_VARIANT", "cpu").ok().says("cpu WHISPER").never_says("AVX2 = 1");
    project.tool("select --cpu-features sse4.2,avx").ok().says("cpu fits best").says("avx2 needs a CPU with avx2");

    let mut jars = Vec::from(["", "cpu", "avx2"].map(|variant| project.artifact("jar", variant)));
    jars.push(JNA.into());
    project.write("SystemInfo.java", fixture!("third-party/SystemInfo.java"));
    java(&project.dir, &jars).arg("SystemInfo.java").ok().says("avx2 WHISPER").says("AVX2 = 1");
    assert!(consume(&project, "whisper", "whisper", "smoke.c").starts_with("WHISPER"));
}

#[test]
#[ignore = "needs network, pip, venv"]
fn full_nh3_releases_from_init_and_passes_its_own_tests_after_a_plain_install() {
    let project = Project::pinned();
    project.sh(fixture!("third-party/fetch-nh3.sh")).ok();
    project.tool("init").ok();
    project.tool("release").ok().says("38 passed").never_says("warning");
    project.sh(fixture!("third-party/test-nh3.sh")).ok().says("38 passed");
}
