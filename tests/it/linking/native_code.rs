//! C++, OpenMP, CUDA and system libraries, against the real sysroot.

use std::process::Command;

use super::{ASK_DEMO, CALLS_PART, PLAIN, bare_crate, pinned_crate};
use crate::support::{C_CORE, NO_IMAGES, Project, Run, fixture, read, repository};

const GCC: &str = "[variants.platform._defaults]\ncomponents = ['gcc']\n";
const LINKS_CXX: &str = "cxx part.cc; pack part; echo cargo:rustc-link-lib=stdc++";

fn cxx_user_prints(project: &Project) -> String {
    project.write("user.cc", fixture!("linking/user.cc"));
    let mut cxx = Command::new("c++");
    cxx.current_dir(&project.dir).args(["-O2", "user.cc", "-o", "../user"]).arg(project.library("a"));
    cxx.args(project.static_link()).ok();
    project.sh("../user").ok().stdout
}

#[test]
#[ignore = "needs g++"]
fn a_static_library_with_cxx_links_into_a_cxx_program() {
    let project = bare_crate(CALLS_PART);
    project.write("part.cc", fixture!("linking/part.cc")).with_script(".", LINKS_CXX).tool("build").ok();
    assert_eq!(project.exports(), "demo_answer");
    assert_eq!(cxx_user_prints(&project), "42");
}

#[test]
#[ignore = "needs network, g++"]
fn cxx_of_a_crate_is_told_the_component_that_seals_libstdcxx_in() {
    let project = pinned_crate(CALLS_PART);
    project.write("part.cc", fixture!("linking/part.cc")).with_script(".", LINKS_CXX);
    let cure = "components = [\"gcc\"]";
    project.tool("build").fails(1).says(cure);
    project.tool("doctor").ran().says("the crate demo uses C++").says(cure);

    project.sh("rm matrix.toml demo.h").ok();
    project.tool("init").ok();
    project.tool("doctor").ran().never_says("C++");
    project.tool("test").ok().never_says("warning");
    assert_eq!(project.json("dist/stage/linux-x86_64-cpu/stage.json")["audit"]["manylinux"], "2.17");
    assert_eq!(project.answer_like_cargo(ASK_DEMO), "42");
    assert_eq!(project.exports(), "demo_answer");
    assert_eq!(cxx_user_prints(&project), "42");
}

/// A `command` that makes a static library with C++ and OpenMP.
fn cxx_command() -> Project {
    let project = Project::pinned();
    project.write("part.cc", fixture!("linking/part.cc").replace("part()", "cxx_part()"));
    project.write("threads.c", fixture!("linking/threads.c"));
    let code =
        "int part(void), cxx_part(void); int demo_add(int a, int b) { return a + b + part() + cxx_part() - 45; }";
    let script = "OUT_DIR=$XTASK_DIST_OUT/lib; c demo.c; c threads.c -fopenmp; cxx part.cc; pack demo";
    project.write("demo.c", code).write("build.sh", format!("set -e\n{}{script}", fixture!("linking/functions.sh")));
    project
}

#[test]
#[ignore = "needs network"]
fn a_static_library_of_a_command_may_use_cxx_and_openmp() {
    let project = cxx_command();
    project.c_matrix("").tool("doctor").ran().says("part.cc uses C++");
    project.c_matrix(GCC).tool("build").fails(1).says("components = [\"gcc\", \"openmp\"]");
    project.c_matrix(GCC.replace("'gcc'", "'gcc', 'openmp'")).tool("test").ok().says("2 passed");
    project.sh("readelf -d dist/stage/*/lib/libdemo.so").ok().says("libgomp.so.1").never_says("libstdc++");
}

#[test]
#[ignore = "needs network, qemu"]
fn full_cxx_and_openmp_work_on_arm() {
    let arm = format!("[matrix]\nplatform = ['linux-aarch64']\n{}{NO_IMAGES}", GCC.replace("'gcc'", "'gcc', 'openmp'"));
    cxx_command().c_matrix(&arm).tool("test --platform linux-aarch64").ok().says("2 passed");

    let project = pinned_crate(CALLS_PART);
    project.write("part.cc", fixture!("linking/part.cc"));
    let tools = "for name in CXX CXXFLAGS AR; do eval \"$name=\\$${name}_aarch64_unknown_linux_gnu\"; done";
    project.with_script(".", &format!("{tools}\n{LINKS_CXX}")).matrix(format!("{PLAIN}{arm}"));
    project.tool("test --platform linux-aarch64").ok().says("1 passed");
    project.sh("readelf -d dist/stage/*/lib/libdemo.so").ok().never_says("libstdc++");
}

#[test]
#[ignore = "needs network"]
fn a_shared_library_whose_exports_the_flags_have_hidden_is_refused() {
    let project = Project::pinned();
    let link =
        "eval \"$CC $LDFLAGS -shared -Wl,-soname,libdemo.so.1,--whole-archive libdemo.a -Wl,--no-whole-archive\"";
    let script =
        format!("OUT_DIR=.; c demo.c -DVARIANT=0; pack demo; {link}; cp a.out \"$XTASK_DIST_OUT/lib/libdemo.so\"");
    project.write("build.sh", format!("{}{script}", fixture!("linking/functions.sh")));
    project.matrix(format!("{}{GCC}", C_CORE.replace("exports =", "# exports =")));
    project.tool("build").fails(1).says("exports nothing").says("--exclude-libs").never_says("no_mangle");
}

const SYSTEM_OPENSSL: &str = "#include <openssl/crypto.h>\nint part(void) { return OpenSSL_version_num() >> 28; }";

#[test]
#[ignore = "needs network, pkg-config, libssl"]
fn a_library_of_this_machine_is_seen_only_if_it_is_declared() {
    let project = pinned_crate(CALLS_PART);
    let link = "for flag in $(pkg-config --libs-only-l libcrypto); do echo \"cargo:rustc-link-lib=${flag#-l}\"; done";
    let search = "echo \"cargo:rustc-link-search=$(pkg-config --variable=libdir libcrypto)\"";
    let script = format!("pkg-config --cflags libcrypto; c part.c; pack part; {link}; {search}");
    project.write("part.c", SYSTEM_OPENSSL).with_script(".", &script);
    let line = "host-libs = [\"libcrypto.so.3\"]";
    project.tool("build").fails(1).says(line).says("`packages` in [variants.backend.cpu]");
    project
        .with_script(".", "c part.c")
        .tool("build")
        .fails(1)
        .says("host-libs = [\"libssl.so.3\", \"libcrypto.so.3\"]");

    for compiler in ["", GCC] {
        project.with_script(".", &script).matrix(format!("{PLAIN}{line}\n{compiler}")).tool("test").ok();
        assert_eq!(project.json("dist/stage/linux-x86_64-cpu/stage.json")["audit"]["manylinux"], "2.17");
        assert_eq!(project.answer(ASK_DEMO), "3");
    }
}

#[test]
#[ignore = "needs network, cmake, libssl"]
fn cmake_finds_a_declared_library_of_this_machine_with_the_fetched_gcc() {
    let project = Project::pinned();
    project.write("demo.c", SYSTEM_OPENSSL.replace("int part", "long demo_answer"));
    project.write("CMakeLists.txt", fixture!("linking/openssl-cmake.txt"));
    let core = fixture!("linking/cuda-cmake.toml").split("[matrix]").next().unwrap();
    project.matrix(format!("{core}host-libs = ['libcrypto.so.3']\n{GCC}")).tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "3");
}

const ZSTD: &str = "[variants.backend.cpu]\npackages = ['zstd 1.5.7 hb78ec9c_7']\nruntime-libs = ['libzstd.so.1']\n";

#[test]
#[ignore = "needs network, pkg-config"]
fn pkg_config_finds_a_library_of_the_sdk() {
    let project = pinned_crate(CALLS_PART);
    project.write("part.c", "#include <zstd.h>\nint part(void) { return ZSTD_versionNumber(); }");
    let check = "test \"$(pkg-config --variable=includedir libzstd)/zstd.h\" -ef \"$XTASK_DIST_SDK/include/zstd.h\"";
    project.with_script(".", &format!("{check}; c part.c; pack part; echo cargo:rustc-link-lib=zstd"));
    project.matrix(format!("{PLAIN}{ZSTD}")).tool("test").ok().says("1 passed");
}

#[test]
#[ignore = "needs network, libclang, g++"]
fn full_bindgen_reads_the_sysroot_the_sdk_and_the_projects_own_flags() {
    let project = Project::pinned();
    project
        .copy_fixture("linking/bindgen")
        .write(".cargo/config.toml", "env.BINDGEN_EXTRA_CLANG_ARGS = '-DOWN_FLAG=5'");
    for compiler in ["", GCC] {
        project.matrix(format!("{PLAIN}{ZSTD}{compiler}")).tool("build").ok();
        assert_eq!(project.answer(ASK_DEMO), "1715");
    }
}

#[test]
#[ignore = "needs network, cmake"]
fn full_nvcc_gets_the_fetched_compiler_the_sysroot_and_the_path_maps() {
    let project = Project::pinned();
    project.write("saxpy.cu", fixture!("linking/saxpy.cu")).write("CMakeLists.txt", fixture!("linking/cuda-cmake.txt"));
    project.matrix(fixture!("linking/cuda-cmake.toml")).tool("test").ok().says("no newer GPU gets it");
    project.sh("strings dist/stage/*/lib/libdemo.so").ok().says("/src/saxpy.cu");
    project.sh("readelf -d dist/stage/*/lib/libdemo.so").ok().never_says("libstdc++");
    project.edit("matrix.toml", ", \"gcc\"]", "]").tool("build").fails(1).says("components = [\"gcc\"]");
}

#[test]
#[ignore = "needs network"]
fn full_a_crate_on_cudarc_and_candles_kernel_builder_builds_from_init() {
    let project = Project::pinned();
    project.sh("rm ./*").ok();
    project.copy_fixture("linking/kernels").write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok();
    project.tool("test").ok().never_says("warning");
    let chosen = |gpu: &str| project.tool(&format!("select --json --driver 600 --gpu {gpu}")).ok().json();
    assert_eq!(
        ["7.5", "8.6", "9.0"].map(|gpu| chosen(gpu)["variant"].clone()),
        ["gpu-cu130-sm75", "gpu-cu130-sm80", "gpu-cu130-sm80"]
    );
}

#[test]
#[ignore = "needs network"]
fn full_candle_builds_its_kernels_from_init() {
    let project = Project::pinned();
    project.sh("rm ./*").ok();
    project.copy_fixture("linking/candle").write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok();
    project.tool("test --variant gpu-cu130-sm80").ok().says("1 passed");
    project.sh("strings dist/stage/*/lib/libdemo.so | grep '^.target' | sort -u").ok().says(".target sm_80");
}
