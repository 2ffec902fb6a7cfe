//! The audit and the tests find what would break where a library is loaded, and nothing else.

use super::{ASK_DEMO, CALLS_PART, PLAIN, bare_crate, pinned_crate};
use crate::support::{LIB_RS, Project, Run};

fn with_part<'a>(project: &'a Project, code: &str, flags: &str) -> &'a Project {
    project.write("part.c", code).with_script(".", &format!("c part.c {flags}; pack part"))
}

/// A `command` that links a shared library from `code`, as projects do.
fn with_command<'a>(project: &'a Project, code: &str, flags: &str) -> &'a Project {
    let link = "-shared -fPIC -Wl,-soname,$XTASK_DIST_SONAME -o \\\"\\$XTASK_DIST_OUT/lib/libdemo.so\\\"";
    project.write("demo.c", format!("int demo_add(int a, int b) {{ return a + b; }}\n{code}")).c_matrix("");
    project.write("build.sh", format!("eval \"$CC $CFLAGS $LDFLAGS demo.c {link} {flags}\""))
}

#[test]
fn an_undefined_symbol_is_named_with_advice_for_its_builder_and_none_about_glibc() {
    let code = "int absent(void); int demo_part(void) { return absent(); }";
    let ran = with_command(&Project::bare(), code, "").tool("build").fails(1);
    ran.says("defines: absent").never_says("glibc").never_says("cargo");

    let project = bare_crate(CALLS_PART);
    with_part(&project, &code.replace("demo_part", "part"), "");
    project.tool("build").fails(1).says("defines: absent").says("rustc-link-lib").never_says("glibc");
    project.matrix(format!("{PLAIN}waive = ['undefined-symbols']")).tool("build").ok().says("Waiving");
    assert_eq!(project.json("dist/stage/linux-x86_64-cpu/stage.json")["audit"]["waived"][0], "undefined-symbols");
    project.matrix(format!("{PLAIN}waive = ['everything']")).tool("list").fails(2).says("static-tls");
}

#[test]
#[ignore = "needs network"]
fn a_function_of_a_newer_glibc_is_found_although_it_has_no_version() {
    let code = "long getrandom(void *, long, int); int demo_random(int n) { return getrandom(&n, 4, 0); }";
    with_command(&Project::pinned(), code, "").tool("build").fails(1).says("`getrandom` is newer than glibc 2.17");
    let project = Project::pinned();
    with_command(&project, code, "").c_matrix("[variants.platform.linux-x86_64]\nglibc = '2.25'").tool("build").ok();
    assert_eq!(project.json("dist/stage/linux-x86_64-cpu/stage.json")["audit"]["manylinux"], "2.25");
    let weak = code.replace("long getrandom", "long __attribute__((weak)) getrandom");
    with_command(&Project::pinned(), &weak, "").tool("build").ok();
}

#[test]
fn static_thread_local_storage_must_fit_the_room_that_dlopen_has() {
    let project = bare_crate(CALLS_PART);
    let code =
        |size: u32| format!("static __thread char cache[{size}]; int at; int part(void) {{ return ++cache[at]; }}");
    with_part(&project, &code(4096), "-ftls-model=initial-exec").tool("build").fails(1).says("thread-local storage");
    with_part(&project, &code(64), "-ftls-model=initial-exec").tool("test").ok();
    with_part(&project, &code(4096), "").tool("test").ok();
}

#[test]
fn lost_unwind_tables_are_refused() {
    let project = bare_crate(CALLS_PART);
    with_part(&project, "int part(void) { return 1; }", "");
    project.tool("build").env("RUSTFLAGS", "-Clink-arg=-Wl,--no-eh-frame-hdr").fails(1).says("lost its unwind tables");
}

#[test]
fn a_library_that_dlopen_cannot_open_fails_without_a_smoke_program() {
    let project = Project::bare();
    let without_smoke = |code| with_command(&project, code, "").edit("matrix.toml", "smoke =", "# smoke =");
    without_smoke("static void __attribute__((constructor)) init(void) { __builtin_trap(); }");
    project.tool("test").fails(1).says("dlopen");
    without_smoke("").tool("test").ok().says("untested");
}

#[test]
fn the_features_of_rustflags_must_be_declared() {
    let project = bare_crate(LIB_RS);
    let line = "cpu-features = [\"avx2\", \"fma\"]";
    project.write(".cargo/config.toml", "build.rustflags = ['-C', 'target-cpu=x86-64-v3']");
    project.tool("build").fails(1).says(&format!("`{line}` in [variants.backend.cpu]"));
    project.matrix(format!("{PLAIN}[variants.backend.cpu]\n{line}")).tool("build").ok().never_says("warning");
}

#[test]
#[ignore = "needs gcc"]
fn the_features_that_a_project_gives_gcc_must_be_declared_unless_the_library_asks_the_processor() {
    let project = Project::bare();
    with_command(&project, "", "-march=native -gz")
        .tool("build")
        .fails(1)
        .says("demo.c is compiled with -march=native");
    let vectors = "void demo_scale(float *v) { for (int i = 0; i < 64; i++) v[i] *= 3; }";
    with_command(&project, vectors, "-O3 -mavx2 -g0").tool("build").ok().says("seem to be compiled for avx");
    with_command(&project, "", "-mavx2").tool("build").fails(1).says("demo.c is compiled for avx2");
    project.c_matrix("[variants.backend.cpu]\ncpu-features = ['avx2']").tool("build").ok().never_says("warning");
    with_command(&project, "", "").tool("build").env("CFLAGS", "-march=haswell").fails(1).says("avx2, fma");

    let project = bare_crate(CALLS_PART);
    project.write("fast.c", "int fast(void) { return 2; }");
    project.write("part.c", "int fast(void); int part(void) { return __builtin_cpu_supports(\"avx2\") ? fast() : 1; }");
    project
        .with_script(".", "c part.c; c fast.c -mavx2; pack part")
        .tool("build")
        .ok()
        .says("fast.c is compiled for avx2");
    project.matrix(format!("{PLAIN}waive = ['cpu-features']")).tool("build").ok().never_says("warning");
}

#[test]
#[ignore = "needs network"]
fn the_tools_own_flags_may_be_recorded_but_no_path_of_the_project() {
    let project = pinned_crate(CALLS_PART);
    let records = |text: &str| {
        let code = format!("int at; int part(void) {{ return \\\"{text}\\\"[at]; }}");
        project.with_script(".", &format!("echo \"{code}\" > part.c; c part.c; pack part"))
    };
    records("$CC $CFLAGS $LDFLAGS").tool("build").ok().says("not reproducible in another directory");
    assert_eq!(project.answer(ASK_DEMO), "99");
    records("$CFLAGS $OUT_DIR/data").tool("build").fails(1).says("contains a path of the build machine");
}
