//! Compiled crates that the variants share, and those that they must not.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::support::{Project, Run, fixture, read, snapshot};

const VARIANTS: [&str; 2] = ["cpu-a", "cpu-b"];
/// The dependencies that are the same with any SDK.
const EQUAL: [&str; 3] = ["facade", "plain", "same_script"];
/// Those that get the SDK's flavour, each in its own way.
const FLAVOURED: [&str; 7] =
    ["by_archive", "by_cfg", "by_dependency", "by_far_macro", "by_file", "by_macro", "by_variable"];
const STORE: &str = "target/xtask-dist/shared";

pub fn flavoured(folder: &str) -> Project {
    let project = Project::bare_in(folder);
    project.copy_fixture("sharing").matrix(fixture!("sharing/core.toml"));
    project.sh("sh make-sdk.sh a sweet; sh make-sdk.sh b sour").ok();
    project
}

/// Gives the project a stand-in for sccache, which notes each crate that it is to compile.
pub fn log_calls(project: &Project) {
    project.write("../sccache", fixture!("sharing/logging-wrapper.sh")).sh("chmod +x ../sccache").ok();
    project.append(".cargo/config.toml", &format!("[build]\nrustc-wrapper = {:?}", project.path("../sccache")));
}

pub fn times_compiled(project: &Project, name: &str) -> usize {
    read(project.path("../sccache.log")).lines().filter(|line| *line == name).count()
}

fn rlib(project: &Project, variant: &str, name: &str) -> PathBuf {
    let deps = format!("target/xtask-dist/linux-x86_64-{variant}/cargo/x86_64-unknown-linux-gnu/release/deps");
    let pattern = format!("{}/lib{name}-*.rlib", glob::Pattern::escape(project.path(&deps).to_str().unwrap()));
    glob::glob(&pattern).unwrap().next().unwrap().unwrap()
}

/// The dependencies of which both variants have the very same file.
fn shared(project: &Project) -> Vec<&'static str> {
    let inode = |variant, name| rlib(project, variant, name).metadata().unwrap().ino();
    let names = BTreeSet::from_iter(EQUAL.into_iter().chain(FLAVOURED));
    names.into_iter().filter(|name| inode(VARIANTS[0], name) == inode(VARIANTS[1], name)).collect()
}

#[track_caller]
fn assert_has_flavour(project: &Project, variant: &str, flavour: &str) {
    let run = r#"cc print.c -L"$1/lib" -ldemo -o ../print; LD_LIBRARY_PATH=$1/lib ../print"#;
    let printed = project.sh(run).arg(project.stage(variant)).ok().stdout;
    assert_eq!(printed.trim(), format!("plain {}", [flavour; FLAVOURED.len()].join(" ")), "{variant}");
}

fn libraries(project: &Project) -> [String; 2] {
    VARIANTS.map(|variant| snapshot(project.stage(variant).join("lib")))
}

#[test]
fn only_what_is_equal_is_shared_however_a_dependency_reads_the_sdk() {
    let project = flavoured("a project");
    project.tool("test").ok().says("2 passed");
    assert_eq!(shared(&project), EQUAL);
    assert_has_flavour(&project, "cpu-a", "sweet");
    assert_has_flavour(&project, "cpu-b", "sour");
    let is_expanded_by_each = |name| {
        let record = read(rlib(&project, "cpu-b", name).with_extension("shared"));
        serde_json::from_str::<serde_json::Value>(&record).unwrap()["expansion"].is_string()
    };
    assert_eq!(["plain", "same_script", "facade"].map(is_expanded_by_each), [false, false, true]);

    project.tool("test").ok();
    for variant in VARIANTS {
        let log = read(project.path(&format!("dist/logs/linux-x86_64-{variant}/build-tests.log")));
        assert!(!(project.build_log(variant) + &log).contains("Compiling"), "{variant} is not up to date:\n{log}");
    }

    // The store still has what was compiled from the old files at the same path.
    project.sh("sh make-sdk.sh b bitter").ok();
    project.tool("test").ok();
    assert_has_flavour(&project, "cpu-b", "bitter");
    project.sh("sh make-sdk.sh b sweet").ok();
    project.tool("test").ok();
    assert_has_flavour(&project, "cpu-b", "sweet");
    assert!(shared(&project).contains(&"by_macro") && !shared(&project).contains(&"by_archive"));
}

#[test]
fn the_bytes_depend_on_neither_the_order_nor_the_jobs_nor_the_store() {
    let project = flavoured("project");
    project.tool("build -j 4").ok();
    let expected = libraries(&project);

    // Both variants start again, from a store whose files are all damaged.
    let damage = r#"rm -r dist target/xtask-dist/linux-*/; for file in "$1"/*/*/compiled; do echo >>"$file"; done"#;
    project.sh(damage).arg(STORE).ok();
    project.tool("build -j 1 --variant cpu-b").ok();
    project.tool("build -j 1 --variant cpu-a").ok();
    assert_eq!(libraries(&project), expected);
    assert_eq!(shared(&project), EQUAL);

    // A wrapper that is not known turns sharing off, and Cargo must then do without what was shared.
    project.append("src/lib.rs", "").tool("build").env("RUSTC_WRAPPER", "env").ok();
    assert_eq!(shared(&project), [""; 0]);
    assert_eq!(libraries(&project), expected);
    assert_eq!(fs_err::read_dir(project.path(STORE)).unwrap().count(), 0, "what no variant uses is removed");
}

#[test]
fn a_copy_of_the_store_serves_another_variant_in_a_later_job() {
    let project = flavoured("project");
    project.tool("build --variant cpu-a").ok();
    // Like a CI service's cache, this keeps no links, times or modes.
    let through_cache =
        r#"mv "$1" ../cached; rm -r target dist; mkdir -p "$1"; cp -R --no-preserve=all ../cached/* "$1""#;
    project.sh(through_cache).arg(STORE).ok();
    // Further links keep the numbers of removed files from being used again.
    let inodes = project.sh(r#"cp -al "$1" ../held; stat -c %i "$1"/*/*/compiled"#).arg(STORE).ok().stdout;
    let restored: Vec<u64> = inodes.lines().map(|inode| inode.parse().unwrap()).collect();
    project.tool("build --variant cpu-b").ok();
    assert_has_flavour(&project, "cpu-b", "sour");
    let log = project.build_log("cpu-b");
    assert!(log.contains("Shared plain") && !log.contains("Shared by_file"), "{log}");
    assert!(log.contains("Shared the build script of by"), "{log}");
    assert!(restored.contains(&rlib(&project, "cpu-b", "plain").metadata().unwrap().ino()));
}

#[test]
fn sccache_gets_the_calls_that_are_not_shared_and_a_warning_reaches_every_variant() {
    let project = flavoured("project");
    log_calls(&project);
    project.write("local/Cargo.toml", "package = { name = 'local', edition = '2021' }");
    project.write("local/src/lib.rs", "fn unused() {}");
    project.edit("Cargo.toml", "[dependencies]", "[dependencies]\nlocal.path = 'local'");
    project.tool("build").ok();
    assert_eq!(["plain", "local", "macros", "by_file"].map(|name| times_compiled(&project, name)), [1, 1, 1, 2]);
    for variant in VARIANTS {
        assert!(project.build_log(variant).contains("function `unused` is never used"), "{variant}");
    }
}

#[test]
fn a_file_that_only_the_assembler_reads_is_never_taken_from_the_store() {
    let project = Project::bare();
    project.copy_fixture("sharing-assembly").matrix(fixture!("sharing/core.toml"));
    project.sh("mkdir ../sdk-a ../sdk-b").ok();
    for text in ["<first blob>", "<later blob>"] {
        project.write("blob", text).tool("build").ok();
        for variant in VARIANTS {
            let library = fs_err::read(project.stage(variant).join("lib/libdemo.so")).unwrap();
            assert!(String::from_utf8_lossy(&library).contains(text), "{variant} lacks {text}");
        }
    }
}
