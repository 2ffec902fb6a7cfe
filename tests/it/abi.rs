//! The ABI gate.

use crate::support::{C_CORE, Project, Run, fixture, read};

/// The changes below edit this by its text, and `declare` takes each prototype from one line.
const HEADER: &str = fixture!("abi/demo.h");

/// Each edit of the header as old and new text, and what the refusal names if it breaks callers.
const CHANGES: [(&str, &str, Option<&str>); 14] = [
    ("void demo_close(demo_handle *handle);", "", Some("demo_close is removed")),
    ("int b)", "long b)", Some("demo_add was `fn(int, int) -> int`, and is `fn(int, long) -> int`")),
    ("int b)", "int b, int c)", Some("demo_add was")),
    ("int demo_add", "double demo_add", Some("-> double")),
    ("int rank;", "long rank;", Some("had `rank @ 0: int`, and has `rank @ 0: long`")),
    ("int rank; int flags;", "int flags; int rank;", Some("had `rank @ 0: int`, and has `rank @ 4: int`")),
    ("shape[4]", "shape[8]", Some("struct demo_view had 56 bytes, and has 88")),
    ("low : 3", "low : 4", Some("had `high @ bits 323+5: unsigned int`, and has `high @ bits 324+5")),
    ("(*scale)(float)", "(*scale)(double)", Some("*fn(double) -> float")),
    ("DEMO_CPU, DEMO_GPU", "DEMO_GPU, DEMO_CPU", Some("had `DEMO_CPU = 0`, and has `DEMO_CPU = 1`")),
    ("DEMO_GPU }", "DEMO_GPU, DEMO_TPU }", None),
    ("int a, int b", "int left, int right", None),
    ("int flags;", "int options;", None),
    ("void demo_close", "int demo_new(void);\nvoid demo_close", None),
];

/// Gives the core this header, and a function for each of its prototypes.
fn declare(project: &Project, header: &str) {
    let prototypes = header.lines().filter(|line| line.ends_with(");") && !line.starts_with("typedef"));
    let bodies: String = prototypes.map(|line| line.replace(");", ") { __builtin_trap(); }\n")).collect();
    project.write("demo.h", header).write("demo.c", format!("#include \"demo.h\"\n{bodies}"));
}

fn with_baseline() -> Project {
    let project = Project::bare();
    declare(project.matrix(C_CORE.replace("smoke = \"smoke.c\"\n", "")), HEADER);
    project.tool("abi check").fails(2).says("abi update");
    project.tool("abi update").ok();
    project
}

#[test]
fn each_break_is_refused_by_name_and_nothing_else_is() {
    let project = with_baseline();
    for (old, new, named) in CHANGES {
        declare(&project, &HEADER.replace(old, new));
        match named {
            Some(message) => project.tool("abi check").fails(1).says(message),
            None => project.tool("abi check").ok().says("keeps the C API of 1.0.0"),
        };
    }
}

#[test]
fn a_release_may_break_only_with_a_new_soname() {
    let project = with_baseline();
    declare(&project, &HEADER.replace("int b)", "long b)"));
    project.tool("release --set-version 1.1.0").fails(1).says("release it as 2.0.0");
    assert!(!project.path("dist/repo").exists());
    project.tool("release --set-version 2.0.0").ok();

    project.tool("abi update --set-version 0.3.0").ok();
    declare(&project, HEADER);
    project.tool("abi check --set-version 0.3.1").fails(1).says("release it as 0.4.0");
    project.tool("abi check --set-version 0.4.0").ok();
}

#[test]
fn package_is_guarded_too_whether_it_builds_or_gathers() {
    let project = with_baseline();
    declare(&project, &HEADER.replace("int b)", "long b)"));
    project.tool("package").fails(1).says("demo_add was");
    project.tool("test").ok();
    project.tool("package --stages dist/stage").env("CC", "/nonexistent").fails(1).says("demo_add was");

    declare(&project, &HEADER.replace("void demo_close(demo_handle *handle);", ""));
    project.tool("test").ok();
    project.sh("rm dist/stage/*/api.toml").ok();
    project.tool("package --stages dist/stage").fails(1).says("only the names").says("demo_close is removed");
}

#[test]
fn a_baseline_of_an_older_major_version_is_said_to_guard_nothing() {
    let project = with_baseline();
    project.tool("package --set-version 1.1.0").ok().never_says("warning");
    project.tool("package --set-version 2.1.0").ok().says("abi.toml is of an older major version, 1.0.0");
}

#[test]
#[ignore = "needs abidiff, clang"]
fn the_verdicts_are_abidiffs_and_do_not_depend_on_the_compiler() {
    let project = with_baseline();
    let by_gcc = read(project.path("abi.toml"));
    project.tool("abi update").env("CC", "clang").ok();
    assert_eq!(read(project.path("abi.toml")), by_gcc);

    project.sh("cc -g -shared -fPIC demo.c -o old.so").ok();
    for (old, new, _) in CHANGES {
        declare(&project, &HEADER.replace(old, new));
        let theirs = project.sh("cc -g -shared -fPIC demo.c -o new.so; abidiff --no-added-syms old.so new.so").ran();
        assert!(matches!(theirs.code, Some(0 | 4 | 12)), "{}", theirs.all());
        assert_eq!(
            project.tool("abi check").ran().code == Some(1),
            theirs.code != Some(0),
            "{old} to {new}: {}",
            theirs.all()
        );
    }
}
