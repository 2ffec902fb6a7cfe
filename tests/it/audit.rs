//! Each audit, with a library that is bad on purpose.

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{CRATE, DEMO_C, Project, Ran, Run, fill, fixture, stand_ins};

/// Builds a core that leaves only a shared library, linked with these flags.
fn build_shared(project: &Project, code: &str, flags: &str) -> Ran {
    project.write("demo.c", format!("int demo_add(int a, int b) {{ return a + b; }}\n{code}"));
    project.write("build.sh", format!("cc -shared -fPIC demo.c -o \"$XTASK_DIST_OUT/lib/libdemo.so\" {flags}"));
    project.tool("build").ran()
}

const SONAME: &str = "-Wl,-soname,$XTASK_DIST_SONAME";

fn c_project() -> Project {
    let project = Project::bare();
    project.c_matrix("");
    project
}

/// Promises glibc 2.17, and still links this machine's.
fn promising_glibc_2_17() -> Project {
    let project = c_project();
    project.sh("sed -i 's/^glibc = .*/glibc = \"2.17\"/' matrix.toml").ok();
    project
}

#[test]
fn a_sound_shared_library_passes_as_it_is() {
    let project = c_project();
    build_shared(&project, "", &format!("{SONAME} '-Wl,-rpath,$ORIGIN'")).exits(0);
    project.tool("package").ok().says("1 passed");
    assert!(project.artifact("wheel", "cpu").to_str().unwrap().ends_with("manylinux_2_17_x86_64.whl"));
}

#[test]
fn a_symbol_of_a_newer_glibc_is_named_or_raises_the_wheels_tag() {
    let code = fixture!("audit/getrandom.c");
    build_shared(&promising_glibc_2_17(), code, SONAME).exits(1).says("glibc 2.17 lacks: getrandom@GLIBC_2.25");
    let project = c_project();
    build_shared(&project, code, SONAME).exits(0);
    project.tool("package").ok();
    assert!(project.artifact("wheel", "cpu").to_str().unwrap().ends_with("none-manylinux_2_28_x86_64.whl"));
}

#[test]
fn a_symbol_of_a_newer_libstdcxx_is_named() {
    let code = fixture!("audit/new-libstdcxx.c");
    build_shared(&promising_glibc_2_17(), code, &format!("{SONAME} -l:libstdc++.so.6"))
        .exits(1)
        .says("_ZSt24__throw_out_of_range_fmtPKcz@GLIBCXX_3.4.20");
}

#[test]
fn a_library_that_is_not_declared_is_named() {
    let project = c_project();
    stand_ins::library(&project.path("extra"), "libextra.so.3", "libextra.so.3", "int extra(void) { return 1; }");
    let code = fixture!("audit/calls-extra.c");
    let flags = format!("{SONAME} -Lextra -lextra");
    build_shared(&project, code, &flags).exits(1).says("needs libextra.so.3, which not every Linux has");
    build_shared(project.c_matrix("host-libs = ['libextra.so.3']"), code, &flags).exits(0);
}

#[test]
fn a_stray_export_a_search_path_and_a_missing_soname_fail() {
    let project = c_project();
    build_shared(&project, "int stray;", SONAME).exits(1).says("exports what `exports` does not list: stray");
    build_shared(&project, "", &format!("{SONAME} -Wl,-rpath,/opt/kit/lib"))
        .exits(1)
        .says("outside its own directory: /opt/kit/lib");
    build_shared(&project, "", "").exits(1).says("has no SONAME");
}

#[test]
fn an_executable_stack_fails() {
    let project = c_project();
    build_shared(&project, "", &format!("{SONAME} -Wl,-z,execstack")).exits(1).says("executable stack");
    let sealed = c_project();
    sealed.edit("build.sh", "-g -fPIC", "-g -fPIC -Wa,--execstack").tool("build").fails(1).says("executable stack");
}

#[test]
fn a_path_of_the_build_machine_fails() {
    let project = Project::bare().with_crate(&[]);
    project.write("src/lib.rs", fixture!("audit/manifest-dir.rs"));
    project
        .matrix(CRATE)
        .tool("build")
        .fails(1)
        .says(&format!("contains a path of the build machine: {}", project.dir.display()));
}

#[test]
fn code_for_the_build_machines_processor_fails() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE).write(".cargo/config.toml", "build.rustflags = ['-C', 'target-cpu=native']");
    project.tool("build").fails(1).says("`target-cpu=native` builds for this machine's processor alone");
    c_project().tool("build").env("CFLAGS", "-O2 -march=native").fails(1).says("`-march=native`");
}

#[test]
fn variants_must_export_the_same() {
    let project = Project::bare().with_toolkit();
    project.c_matrix(GPU_MATRIX).edit("demo.c", "#ifdef WITH_SDK", "#ifdef WITH_SDK\nint demo_gpu_only;");
    project.tool("build").fails(1).says("only one of cpu and gpu-cu101 exports demo_gpu_only");
}

fn native_code_for(archs: &str) -> String {
    fill(fixture!("audit/native-code.toml"), &[("archs", &archs)])
}

/// Builds `gpu-cu101` with these bytes in it, claiming what `keys` say.
fn with_gpu_code(bytes: &[u8], keys: &str) -> Ran {
    let project = Project::bare().with_toolkit();
    let list: String = bytes.iter().map(|byte| format!("{byte},")).collect();
    project.write("demo.c", format!("{DEMO_C}const unsigned char demo_code[] = {{ {list} }};"));
    project.c_matrix(GPU_MATRIX.replace("env =", &format!("{keys}\nenv ="))).tool("build --variant cu101").ran()
}

#[test]
fn gpu_code_must_be_what_the_variant_claims() {
    with_gpu_code(b".version 6.4\n.target sm_30\n", "").exits(0);
    with_gpu_code(b".version 6.4\n.target sm_70\n", "").exits(1).says("lacks PTX for sm_30");
    with_gpu_code(b".version 7.0\n.target sm_30\n", "")
        .exits(1)
        .says("has PTX of version 7.0, and the driver of CUDA 10.1 reads up to 6.4");

    // An ELF header whose machine is CUDA and whose flags say sm_70.
    let mut cubin = [0; 64];
    cubin[..9].copy_from_slice(b"\x7fELF\x02\x01\x01\x33\x07");
    cubin[18] = 190;
    cubin[48] = 70;
    with_gpu_code(&cubin, &native_code_for("[70, 75]")).exits(0);
    with_gpu_code(&cubin, &native_code_for("[60, 70]")).exits(1).says("lacks native code for sm_60");
}

#[test]
fn libraries_that_the_sdk_opens_by_name_ship_and_the_drivers_never_do() {
    let project = Project::bare().with_toolkit();
    stand_ins::library(&project.path("toolkit/lib"), "libkernels.so.7.6", "libkernels.so.7", "int kernels;");
    stand_ins::library(
        &project.path("toolkit/lib/stubs"),
        "libcuda.so.1",
        "libcuda.so.1",
        "int cuInit(int flags) { return 34; }",
    );
    project.sh("cp toolkit/lib/stubs/libcuda.so.1 toolkit/lib").ok();
    let libs = "runtime-libs = ['libcudnn.so.7', 'libkernels.so.7', 'libcuda.so.1']\n";
    project.c_matrix(format!("{GPU_MATRIX}{libs}{}", fixture!("matrix/bundled-archives.toml")));
    project.tool("package --variant cu101").ok().says("libcuda.so.1 comes with the host's driver");
    let listing = project.sh("tar tf dist/packages/*cu101.tar.gz").ok();
    listing
        .says("lib/libkernels.so.7\n")
        .says("licenses/cuda-10.1/EULA.txt")
        .never_says("libcuda.so")
        .never_says("stubs");
    project
        .edit("matrix.toml", "libkernels", "libgone")
        .tool("build --variant cu101")
        .fails(1)
        .says("lists libgone.so.7, which the SDK");
}
