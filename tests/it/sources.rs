//! Each variant's copy of the sources: what a build may write and read there, and which changes it notices.

use crate::support::{C_CORE, CRATE, Project, Run, fixture, path_with, read, sh, snapshot};

const KITS: &str = concat!("[matrix]\nkit = ['a', 'b']\n", fixture!("matrix/two-kits.toml"));

#[track_caller]
fn assert_library_has(project: &Project, variant: &str, text: &str) {
    let library = fs_err::read(project.stage(variant).join("lib/libdemo.so")).unwrap();
    assert!(memchr::memmem::find(&library, text.as_bytes()).is_some(), "the library of {variant} lacks {text}");
}

#[test]
fn each_variant_ships_what_its_own_build_script_wrote() {
    let project = Project::bare().with_crate(&[]);
    project.write("build.rs", fixture!("sources/generating-build.rs"));
    project.append("src/lib.rs", fixture!("sources/generated-text.rs"));
    project.matrix(CRATE.replace("\"demo.h\"", "'demo.h', 'include/*.h', '{out-dir}/config.h'") + KITS);
    project.tool("doctor").ok().says("no file matches `include/*.h`, so the build must write one");
    for arguments in ["build -j2", "build -j1", "build --variant cpu-a"] {
        project.tool(arguments).ok().never_says("warning");
        for variant in ["cpu-a", "cpu-b"] {
            assert_library_has(&project, variant, &format!("<{variant}>"));
            for header in ["include/generated.h", "include/config.h"] {
                assert_eq!(read(project.stage(variant).join(header)), format!("// {variant}"));
            }
        }
    }
    assert!(!project.path("include").exists() && !project.path("src/generated.rs").exists());

    project.edit("build.rs", "include/generated.h", "generated.h");
    project.tool("build").fails(2).says("no file matches `include/*.h`");
}

#[test]
#[ignore = "needs make"]
fn an_in_tree_make_builds_each_variant_and_ignores_the_users_own_leftovers() {
    let project = Project::bare();
    project.write("Makefile", fixture!("sources/Makefile.in"));
    project.sh("XTASK_DIST_VARIANT=mine make libdemo.a").ok();
    project.matrix(C_CORE.replace("[\"sh\", \"build.sh\"]", "['make']") + KITS).tool("sdk lock").ok();
    let users_library = fs_err::read(project.path("libdemo.a")).unwrap();
    for arguments in ["build -j2", "build -j1"] {
        project.tool(arguments).ok();
        assert_library_has(&project, "cpu-a", "<cpu-a>");
        assert_library_has(&project, "cpu-b", "<cpu-b>");
    }
    assert!(fs_err::read(project.path("libdemo.a")).unwrap() == users_library);
}

#[test]
fn git_submodules_ignored_files_outside_files_and_variables_all_work_and_all_count() {
    let project = Project::bare().with_crate(&[]);
    project.write("build.rs", fixture!("sources/reading-build.rs"));
    project.append("src/lib.rs", fixture!("sources/env-text.rs")).matrix(CRATE);
    project.sh(fixture!("sources/add-submodule.sh")).ok();
    project.sh("cargo generate-lockfile --offline").ok();
    project.lock_and_commit();
    let builds = |change: &str, flavour: &str, text: &str| {
        project.sh(change).ok();
        project.tool("build").env("DEMO_FLAVOUR", flavour).ok();
        assert_library_has(&project, "cpu", text);
    };
    builds("git tag v1", "a", "<v1 ign-1 sub-1 out-1 a>");
    project.tool("build").env("DEMO_FLAVOUR", "a").env("UNRELATED", "1").ok().says("fresh");
    builds("git tag -d v1; git tag v2", "a", "<v2 ign-1 sub-1 out-1 a>");
    builds("echo ign-2 >ignored.txt", "a", "<v2 ign-2 sub-1 out-1 a>");
    builds("echo out-2 >../outside/file.txt", "a", "<v2 ign-2 sub-1 out-2 a>");
    builds("true", "b", "<v2 ign-2 sub-1 out-2 b>");
    builds("echo sub-2 >vendor/module/file.txt", "b", "<v2-dirty ign-2 sub-2 out-2 b>");
}

/// A crate that takes a text from a path dependency beside it.
fn with_path_dependency() -> Project {
    let project = Project::bare().with_crate(&[]);
    project.write("../dep/Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'\nedition = '2024'");
    project.write("../dep/src/lib.rs", "pub const TEXT: &str = \"<first>\";").depend_on("dep = { path = '../dep' }");
    project
        .append("src/lib.rs", &fixture!("sources/generated-text.rs").replace("mod generated", "use dep as generated"));
    project.matrix(CRATE);
    project
}

#[test]
fn an_edit_with_an_old_time_is_seen_in_a_path_dependency() {
    let project = with_path_dependency();
    project.tool("build").ok();
    project.edit("../dep/src/lib.rs", "first", "other").sh("touch -d 2020-01-01 ../dep/src/lib.rs").ok();
    project.tool("build").ok();
    assert_library_has(&project, "cpu", "<other>");
}

#[test]
fn a_restored_ci_cache_is_used_and_gives_what_a_clean_clone_gives() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE).tool("package").ok();
    project.sh(fixture!("sources/restore-cache.sh")).ok();
    project.tool("package").ok().says("fresh");

    project.edit("src/lib.rs", "a + b", "(a + b).max(-7)").sh(fixture!("sources/restore-cache.sh")).ok();
    project.tool("package").ok().never_says("fresh");
    let from_cache = snapshot(project.path("dist/packages"));
    project.sh("rm -r dist target").ok();
    project.tool("package").ok();
    assert_eq!(snapshot(project.path("dist/packages")), from_cache);
}

#[test]
fn neither_a_new_source_date_nor_a_file_that_was_never_read_compiles_anything() {
    let project = with_path_dependency();
    project.write("README.md", "first").tool("build").ok();
    let compiled = || project.build_log("cpu").contains("Compiling");
    assert!(compiled());
    project.write("README.md", "second").tool("build").env("SOURCE_DATE_EPOCH", "1700000000").ok();
    assert!(!compiled());
}

#[test]
fn a_command_with_inputs_is_skipped_only_while_all_that_it_read_is_unchanged() {
    let project = Project::bare();
    project.edit("build.sh", "-g -fPIC", "-g -fPIC -DEXTRA=$DEMO_EXTRA -include unlisted.h").write("unlisted.h", "");
    project.append("build.sh", "echo run >>\"$RUNS\"").c_matrix("inputs = ['demo.c']");
    let runs_after = |arguments: &str, extra: &str| {
        project.tool(arguments).env("RUNS", project.dir.with_file_name("runs")).env("DEMO_EXTRA", extra).ok();
        read(project.dir.with_file_name("runs")).lines().count()
    };
    assert_eq!([runs_after("build", "1"), runs_after("build", "1"), runs_after("build", "2")], [1, 1, 2]);
    project.write("unlisted.h", "int unlisted(void);");
    assert_eq!([runs_after("build", "2"), runs_after("build --set-version 1.1.0", "2")], [3, 4]);
}

#[test]
fn a_glob_of_any_depth_finds_no_copies_and_no_symlink_leads_out_of_the_project_afterwards() {
    let project = Project::bare();
    project.c_matrix("inputs = ['**/*.c']\nlicense-files = ['**/LICENSE']").tool("build").ok();
    project.write("LICENSE", "The new licence.").tool("build").ok();
    assert_eq!(read(project.stage("cpu").join("licenses/LICENSE")), "The new licence.");
    assert_eq!(project.sh("find dist/work -type l").ok().stdout, "");
}

#[test]
#[ignore = "needs namespaces"]
fn without_access_times_every_file_counts_as_read() {
    let project = Project::bare();
    project.edit("build.sh", "-g -fPIC", "-g -fPIC -include unlisted.h").c_matrix("inputs = ['demo.c']");
    project.write(".gitignore", "dist").lock_and_commit();
    project.write("stray.txt", "text");
    let mut runs = sh(fixture!("sources/without-access-times.sh"), [&project.tool("").get_program()]);
    assert_eq!(
        runs.current_dir(&project.dir).env("XTASK_DIST_CACHE", &project.cache).ok().stdout,
        "<first>\n<other>\n"
    );
    assert_eq!(project.json("manifest.json")["origin"]["untracked"], serde_json::json!(["unlisted.h"]));
}

/// A project that the in-tree makefile builds, with these rules added and the text `TEXT` in its library.
fn with_makefile(rules: &str) -> Project {
    let project = Project::bare();
    project.write("Makefile", format!("{}{rules}", fixture!("sources/Makefile.in"))).write(".gitignore", "config.h");
    project.append("demo.c", "#include \"config.h\"\nconst char *demo_text = TEXT;");
    project.matrix(C_CORE.replace("[\"sh\", \"build.sh\"]", "['make']\ninputs = ['demo.c']") + KITS);
    project
}

#[test]
#[ignore = "needs make"]
fn an_edit_that_the_makefile_overlooks_is_still_built() {
    let project = with_makefile("demo.o: config.h\nconfig.h:\n\tcat copied.c >$@\n");
    project.write("copied.c", "#define TEXT \"<a>\" MORE\n#include \"included.c\"");
    project.write("included.c", "#define MORE \"<x>\"").tool("build").ok();
    project.edit("copied.c", "<a>", "<b>").tool("build").ok();
    assert_library_has(&project, "cpu-a", "<b><x>");
    project.edit("included.c", "<x>", "<y>").tool("build").ok();
    assert_library_has(&project, "cpu-a", "<b><y>");
}

#[test]
#[ignore = "needs make"]
fn a_new_generator_on_path_is_run_and_a_header_that_was_left_by_hand_is_named() {
    let project = with_makefile("demo.o: config.h\nconfig.h:\n\tgenerate >$@\n");
    project.lock_and_commit();
    let build = || project.tool("build").env("PATH", path_with(&project.dir.with_file_name("bin"))).ok();
    for text in ["<first>", "<other>"] {
        project.write("../bin/generate", format!("#!/bin/sh\necho '#define TEXT \"{text}\"'"));
        project.sh("chmod +x ../bin/generate").ok();
        build().never_says("warning");
        assert_library_has(&project, "cpu-a", text);
    }
    build().says("fresh");
    project.write("config.h", "#define TEXT \"<by hand>\"");
    build().says("the build read files that git ignores, so a clean clone may give other libraries: config.h");
}

#[test]
#[ignore = "needs make"]
fn a_committed_generated_file_follows_an_uncommitted_edit_and_is_then_as_in_a_clean_clone() {
    let project = with_makefile("demo.o: config.h\nconfig.h: text.c\n\tcp $< $@\n");
    project.write("text.c", "#define TEXT \"<first>\"").write(".gitignore", "").sh("cp text.c config.h").ok();
    project.lock_and_commit();
    project.tool("build").ok();
    project.edit("text.c", "first", "other").tool("build").ok();
    assert_library_has(&project, "cpu-a", "<other>");
    project.lock_and_commit();
    project.tool("build").ok();
    assert_library_has(&project, "cpu-a", "<first>");
}

#[test]
fn variants_that_compile_into_one_directory_outside_the_project_are_refused() {
    let project = Project::bare();
    project.write("../build/README", "").edit("build.sh", "$XTASK_DIST_WORK", "../build").c_matrix(KITS);
    project.tool("build -j1").fails(1).says("demo.o, which all variants share");
    project.c_matrix("").tool("build").ok().says("warning: the build wrote");
}
