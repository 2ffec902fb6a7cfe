//! Published crates, taken through `init` and `build`. Both libraries must answer as Cargo's own does.

use super::ASK_DEMO;
use crate::support::{Project, Ran, Run, fixture, read, repository};

fn fetched(name_and_version: &str) -> Project {
    let project = Project::pinned();
    project.sh(fixture!("published/fetch.sh")).env("CRATE", name_and_version).ok();
    project
}

/// A small core of ours, from a folder of `published/`.
fn core_on(folder: &str) -> Project {
    let project = Project::pinned();
    project.sh("rm ./*").ok();
    project.copy_fixture(&format!("published/{folder}"));
    project
}

fn init_and_build(project: &Project) -> Ran {
    project.write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok().never_says("warning");
    project.tool("test").ran()
}

/// Builds a core of ours, which must export only its own function, and returns its answer.
fn answer_of(folder: &str) -> String {
    let project = core_on(folder);
    init_and_build(&project).exits(0);
    assert_eq!(project.exports(), "demo_answer");
    project.answer_like_cargo(ASK_DEMO)
}

#[test]
#[ignore = "needs network, cmake, g++"]
fn full_rustls_ffi() {
    let project = fetched("rustls-ffi@0.15");
    project.write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok();
    project.tool("build").ok().never_says("headers declare");
    assert!(project.exports().split(' ').all(|name| name.starts_with("rustls_") || name.starts_with("RUSTLS_")));
    assert!(project.answer_like_cargo(fixture!("published/ask-rustls.c")).starts_with("rustls-ffi/0.15"));
}

#[test]
#[ignore = "needs network"]
fn libz_rs_sys_cdylib_which_only_re_exports() {
    let project = fetched("libz-rs-sys-cdylib@0.6");
    project.write("matrix.lock", read(repository("matrix.lock"))).tool("init").ok().never_says("warning");
    // Its default features leave out the functions for gzip files.
    project.tool("build").ok().says("the headers declare gzbuffer,");
    let answer = project.answer_like_cargo(fixture!("published/ask-zlib.c"));
    assert!(answer.contains("zlib-rs") && answer.ends_with(" 0"), "{answer}");
}

#[test]
#[ignore = "needs network"]
fn inventory_and_linkme() {
    assert_eq!(answer_of("registries"), "321");
}

#[test]
#[ignore = "needs network"]
fn two_static_libraries_keep_their_tables_apart() {
    let [first, second] = ["demo", "other"].map(|name| {
        let project = core_on("registries");
        project.edit("src/lib.rs", "demo_answer", &format!("{name}_answer"));
        init_and_build(project.edit("Cargo.toml", "\"demo\"", &format!("\"{name}\""))).exits(0);
        project
    });
    let program = ASK_DEMO.replace("demo_answer(void)", "demo_answer(void), other_answer(void)");
    let flags = [vec![second.library("a").display().to_string()], first.static_link()].concat();
    let both = program.replace("demo_answer()", "1000 * demo_answer() + other_answer()");
    assert_eq!(first.ask(&both, &first.library("a"), &flags), "321321");
}

#[test]
#[ignore = "needs network"]
fn full_zstd_sys() {
    assert!((100..1000).contains(&answer_of("zstd").parse::<i64>().unwrap()));
}

#[test]
#[ignore = "needs network"]
fn full_bundled_sqlite() {
    assert_eq!(answer_of("sqlite"), "5050");
}

#[test]
#[ignore = "needs network, make, perl"]
fn full_vendored_openssl() {
    assert_ne!(answer_of("openssl"), "0");
}

#[test]
#[ignore = "needs network"]
fn full_blake3_which_chooses_its_code_at_run_time() {
    assert!(answer_of("blake3").parse::<u8>().is_ok());
}

#[test]
#[ignore = "needs network, make"]
fn full_jemalloc_is_refused_with_a_cure_that_works() {
    let project = core_on("jemalloc");
    let cure = "disable_initial_exec_tls";
    init_and_build(&project).exits(1).says("static thread-local storage").says(cure);
    project.edit("Cargo.toml", "\"0.6\"", &format!("{{ version = '0.6', features = ['{cure}'] }}")).tool("test").ok();
    assert_eq!(project.answer_like_cargo(ASK_DEMO), "1280");
}

#[test]
#[ignore = "needs network, cmake, g++"]
fn full_parity_snappy_sys_which_builds_cxx_with_cmake() {
    let project = core_on("snappy");
    // CMake 4 refuses its old CMakeLists.txt without this, under plain Cargo too.
    project.write(".cargo/config.toml", "env.CMAKE_POLICY_VERSION_MINIMUM = '3.5'");
    init_and_build(&project).exits(0);
    assert!(!project.static_link().contains(&"-lstdc++".to_owned()));
    assert!((100..2000).contains(&project.answer_like_cargo(ASK_DEMO).parse::<i64>().unwrap()));
}
