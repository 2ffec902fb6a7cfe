//! What a project tells its linker holds for both libraries.

use super::{ASK_DEMO, CALLS_PART, PLAIN, bare_crate};
use crate::support::{Project, Run, fixture};

/// A C file that adds `amount` to `count` when the library is loaded, and that nothing refers to.
fn constructor(amount: u32) -> String {
    format!("extern int count; static void __attribute__((constructor)) init(void) {{ count += {amount}; }}")
}

const COUNTER: &str = "int count; int part(void) { return count; }";

fn with_rustflags<'a>(project: &'a Project, flags: &str) -> &'a Project {
    project.write(".cargo/config.toml", format!("build.rustflags = '{flags}'"))
}

#[test]
fn link_arguments_of_rustflags_and_of_the_build_script_are_kept() {
    let project = bare_crate(CALLS_PART);
    project
        .write("part.c", "int inner(void); int part(void) { return inner(); } int __wrap_inner(void) { return 42; }");
    project.write("inner.c", "int inner(void) { return 1; }");
    project.with_script(".", "c part.c; c inner.c; pack part; echo cargo:rustc-link-arg=-Wl,--wrap=inner");
    with_rustflags(&project, "-C link-arg=-Wl,-z,nodelete -Clink-arg=-Wl,-rpath,/opt/kit -Cstrip=symbols");
    project.tool("build").ok().says("the search path (RPATH) /opt/kit is left out");
    assert_eq!(project.answer_like_cargo(ASK_DEMO), "42");
    project.sh("readelf -d dist/stage/*/lib/libdemo.so").ok().says("NODELETE").says("[$ORIGIN]");
    project.sh("readelf -S dist/stage/*/debug/.build-id/*/*").ok().says(".debug_line");
}

#[test]
fn a_whole_archive_and_unreferenced_constructors_each_run_once() {
    let project = bare_crate(CALLS_PART);
    project.write("part.c", COUNTER).write("whole.c", constructor(1)).write("unreferenced.c", constructor(20));
    let script = "c whole.c; pack whole static:+whole-archive,-bundle; c part.c; c unreferenced.c; pack part";
    project.with_script(".", script).tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "21");
}

#[test]
fn a_library_that_two_crates_bundle_is_linked_once() {
    let project = bare_crate(&format!("use a as _;\nuse b as _;\n{CALLS_PART}"));
    for name in ["a", "b"] {
        project.with_dependency(name, "").with_script(name, &format!("c part.c; c more.c; pack {name}"));
        project.write(&format!("{name}/part.c"), format!("{COUNTER} {}", constructor(1)));
        project.write(&format!("{name}/more.c"), constructor(20));
    }
    project.tool("build").ok().never_says("warning");
    assert_eq!(project.answer(ASK_DEMO), "21");
}

#[test]
fn a_constructor_that_cannot_be_linked_is_left_out_as_by_cargo_and_named() {
    let project = bare_crate(CALLS_PART);
    project.write("part.c", "int part(void) { return 42; }").write("unused.c", constructor(1));
    project.with_script(".", "c part.c; c unused.c; pack part").tool("build").ok().says("libpart.a(unused.c.o)");
    assert_eq!(project.answer_like_cargo(ASK_DEMO), "42");
}

#[test]
fn a_table_of_c_code_survives_in_both_libraries() {
    let project = bare_crate(CALLS_PART);
    let entries = "static const int __attribute__((used, retain, section(\"table\"))) one = 1, two = 2;";
    let reader =
        "extern const int __start_table[], __stop_table[]; int part(void) { return __stop_table - __start_table; }";
    project.write("part.c", format!("{entries}\n{reader}")).with_script(".", "c part.c; pack part").tool("build").ok();
    assert_eq!(project.answer_like_cargo(ASK_DEMO), "2");
    assert_eq!(project.exports(), "demo_answer");
}

#[test]
fn symbol_versions_are_kept_and_the_static_library_has_the_default_ones() {
    let project = bare_crate(fixture!("linking/versions.rs"));
    project.write("demo.map", "DEMO_1 { }; DEMO_2 { } DEMO_1;");
    project.with_script(".", "echo \"cargo:rustc-link-arg=-Wl,--version-script=$PWD/demo.map\"").tool("build").ok();
    assert_eq!(project.answer_like_cargo(ASK_DEMO), "2");
    let listed = project.sh("nm -D dist/stage/*/lib/libdemo.so").ok();
    listed.says("demo_answer@DEMO_1").says("demo_answer@@DEMO_2").says("demo_retired@DEMO_1");

    project.write("demo.map", "DEMO_0 { }; DEMO_1 { } DEMO_0; DEMO_2 { } DEMO_1;").tool("build").ok();
    project.sh("readelf -V dist/stage/*/lib/libdemo.so").ok().says("DEMO_0");
}

#[test]
fn the_projects_own_linker_links_the_library_however_it_is_set() {
    for config in ["target.x86_64-unknown-linux-gnu.linker = './my-gcc'", "build.rustflags = ['-C', 'linker=./my-gcc']"]
    {
        let project = bare_crate(crate::support::LIB_RS);
        project.write("my-gcc", "#!/bin/sh\nexec cc \"$@\" -Wl,-z,nodelete\n").sh("chmod +x my-gcc").ok();
        project.write(".cargo/config.toml", config).tool("test").ok();
        project.sh("readelf -d dist/stage/*/lib/libdemo.so").ok().says("NODELETE");
    }
}

#[test]
fn a_comma_or_a_space_in_the_projects_path_changes_nothing() {
    let project = Project::bare_in("my lib, v2").with_crate(&[]);
    project.write("src/lib.rs", CALLS_PART).write("part.c", COUNTER).write("more.c", constructor(42));
    project.with_script(".", "c part.c; c more.c; pack part").matrix(PLAIN).tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "42");
}

#[test]
fn a_commands_static_library_takes_what_it_needs_from_those_beside_it() {
    let project = Project::bare();
    project.write("demo.c", "extern int shared; long demo_answer(void) { return shared; }");
    project
        .write("helper.c", "int shared = 42;")
        .matrix("[core]\ncommand = ['sh', 'build.sh']\nname = 'demo'\nversion = '1.0.0'");
    let script =
        "for n in demo helper; do eval \"$CC $CFLAGS -c $n.c\"; ar rcs \"$XTASK_DIST_OUT/lib/lib$n.a\" $n.o; done";
    project.write("build.sh", script).tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "42");
    assert_eq!(project.exports(), "demo_answer");
}

#[test]
fn code_from_a_newer_assembler_survives_a_users_older_linker() {
    let project = bare_crate(CALLS_PART);
    project.write("push.s", fixture!("linking/push.s")).with_script(".", "c push.s; pack part").tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "42");
    project.sh("readelf -rW dist/stage/*/lib/libdemo.a | grep -w trap").ok().says("R_X86_64_GOTPCREL ");
}

fn with_c_lto(project: &Project) -> &Project {
    project.write("part.c", COUNTER).write("unreferenced.c", constructor(42));
    project.write("extra.c", "int demo_extra(void) { return 1; }").write("api.h", "int demo_extra(void);");
    project.with_script(".", "c part.c -flto; c unreferenced.c -flto; c extra.c -flto; pack part")
}

#[test]
#[ignore = "needs gcc"]
fn c_code_may_use_the_link_time_optimisation_of_gcc() {
    let project = bare_crate(CALLS_PART);
    with_rustflags(with_c_lto(&project), "-Clinker=gcc").matrix(format!("{PLAIN}headers = ['api.h']"));
    project.tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "42");
    assert_eq!(project.exports(), "demo_answer demo_extra");
}

#[test]
#[ignore = "needs clang"]
fn rust_and_c_may_be_optimised_together_by_the_linker() {
    let project = bare_crate(CALLS_PART);
    with_rustflags(with_c_lto(&project), "-Clinker-plugin-lto").matrix(format!("{PLAIN}headers = ['api.h']"));
    project.tool("build").env("CC", "clang").ok();
    assert_eq!(project.answer(ASK_DEMO), "42");
    assert_eq!(project.exports(), "demo_answer demo_extra");
}

#[test]
fn the_matrix_chooses_cargos_profile() {
    let source = "#[unsafe(no_mangle)] extern \"C\" fn demo_answer() -> i64 { cfg!(panic = \"abort\").into() }
        #[test] fn t() {}";
    let project = bare_crate(source);
    project
        .append("Cargo.toml", "[profile.for-users]\ninherits = 'release'\npanic = 'abort'\nlto = true\nstrip = true");
    project.tool("build").ok();
    assert_eq!(project.answer(ASK_DEMO), "0");
    project.matrix(format!("{PLAIN}profile = 'for-users'")).tool("test").ok().says("1 passed");
    assert_eq!(project.answer(ASK_DEMO), "1");
    project.matrix(format!("{PLAIN}profile = 'missing'")).tool("build").fails(1).says("correct `profile` in [core]");
    project.matrix(format!("{PLAIN}profile = '../x'")).tool("list").fails(2).says("not the name of a Cargo profile");
}

#[test]
fn the_tests_and_the_library_of_a_cdylib_do_not_make_each_other_stale() {
    let project = bare_crate(crate::support::LIB_RS);
    project.edit("Cargo.toml", "[lib]", "[lib]\ncrate-type = ['cdylib', 'rlib']");
    let finds_it = "assert!(std::env::current_exe().unwrap().with_file_name(\"libdemo.so\").exists())";
    project.write("tests/api.rs", format!("use demo as _;\n#[test] fn finds_the_library() {{ {finds_it} }}"));
    project.tool("test").ok();
    project.tool("test").ok();
    project.sh("cat dist/logs/*/build*.log").ok().never_says("Compiling");
}
