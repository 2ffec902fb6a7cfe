//! A second run does little, and never gives what a first run would not.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{CRATE, Project, Run, Seeded, fixture, folder_destination, read, sh, sha256, snapshot};

const CUDNN: &str = "toolkit/lib/libcudnn.so.7.6.5";
const BUNDLED: &str = fixture!("incremental/bundled.toml");

/// Gives the stand-in cuDNN several blocks of text, which deflate has choices about.
fn with_large_library(project: Project) -> Project {
    let project = project.with_toolkit();
    let mut random = Seeded(8);
    let mut bytes = fs_err::read(project.path(CUDNN)).unwrap();
    bytes.extend((0..600_000).flat_map(|_| format!("{} ", random.below(5000)).into_bytes()));
    project.write(CUDNN, bytes);
    project
}

/// A project whose archives and wheels ship the large library, with the folder destination `shelf`.
fn bundling() -> Project {
    let project = with_large_library(Project::bare());
    project.c_matrix(format!("{GPU_MATRIX}{BUNDLED}{}allow-untested = true", folder_destination("shelf")));
    project
}

/// Changes a file in place, and leaves its size and its time as they were.
fn edit_unseen(path: &Path, edit: impl FnOnce(&mut [u8])) {
    let meta = fs_err::metadata(path).unwrap();
    let mut bytes = fs_err::read(path).unwrap();
    edit(&mut bytes);
    assert_eq!(bytes.len() as u64, meta.len());
    fs_err::write(path, bytes).unwrap();
    fs_err::File::open(path).unwrap().file().set_modified(meta.modified().unwrap()).unwrap();
}

fn flip(bytes: &mut [u8]) {
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
}

fn replace(old: &'static str, new: &'static str) -> impl FnOnce(&mut [u8]) {
    move |bytes| {
        let at = memchr::memmem::find(bytes, old.as_bytes()).unwrap();
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
}

fn entries(dir: PathBuf) -> Vec<PathBuf> {
    fs_err::read_dir(dir).map_or(Vec::new(), |entries| entries.map(|entry| entry.unwrap().path()).collect())
}

fn inode(path: impl AsRef<Path>) -> u64 {
    fs_err::metadata(path.as_ref()).unwrap().ino()
}

/// The subjects of the run's steps of this kind.
fn steps(command: &mut Command, step: &str) -> Vec<String> {
    let json = command.args(["--json", "--timings"]).ok().json();
    let of_kind = json["timings"].as_array().unwrap().iter().filter(|it| it["step"] == step);
    of_kind.map(|it| it["subject"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_change_in_turn_gives_what_a_run_from_nothing_gives() {
    let project = with_large_library(Project::bare().with_crate(&["cuda", "cudnn", "more"]));
    project.append("src/lib.rs", fixture!("incremental/cfg.rs"));
    project.matrix(format!("{CRATE}opens = ['libcudnn']\nfeatures = []\n{GPU_MATRIX}{BUNDLED}"));
    project.append("matrix.toml", fixture!("incremental/no-rustflags.toml"));
    project.write("bin/compiler", fixture!("incremental/cc.sh"));
    project.write("bin/rust", fixture!("incremental/rustc.sh"));
    sh(r#"cp "$1" bin/tool; chmod +x bin/*"#, [&project.tool("").get_program()]).current_dir(&project.dir).ok();
    let release = |state: &str| {
        let script = fixture!("incremental/release.sh");
        project.sh(script).env("STATE", project.path(state)).ok();
        let published = project.sh(&format!("cd {state}/dist/repo; sha256sum archives/*.tar.gz simple/*/*.whl")).ok();
        snapshot(project.path(state).join("dist/packages")) + &published.stdout
    };

    let changes: [(&str, &dyn Fn()); 8] = [
        ("source", &|| _ = project.edit("src/lib.rs", "10 +", "20 +")),
        ("header", &|| edit_unseen(&project.path("demo.h"), replace("int b", "int c"))),
        ("template", &|| edit_unseen(&project.path("bin/tool"), replace("Cflags: -I", "CFlags: -I"))),
        ("feature", &|| _ = project.edit("matrix.toml", "features = []", "features = ['more']")),
        ("flag", &|| _ = project.edit("matrix.toml", "rustflags = []", "rustflags = ['--cfg=flagged']")),
        ("sdk", &|| edit_unseen(&project.path(CUDNN), flip)),
        ("c-compiler", &|| edit_unseen(&project.path("bin/compiler"), replace("0x1", "0x2"))),
        ("rustc", &|| _ = project.write("bin/rust", fixture!("incremental/next-rustc.sh"))),
    ];
    let mut last = release("kept");
    for (what, change) in changes {
        // Once more, so that all that can be remembered is.
        assert_eq!(release("kept"), last, "before the {what}");
        change();
        let now = release("kept");
        assert_ne!(now, last, "{what}");
        assert_eq!(now, release(what), "{what}");
        last = now;
    }
}

#[test]
fn another_sdk_is_tested_anew_though_the_library_comes_out_the_same() {
    let project = bundling();
    let library = project.stage("gpu-cu101").join("lib/libdemo.so");
    assert_eq!(steps(&mut project.tool("package -j1"), "test"), ["cpu", "gpu-cu101"]);
    let before = sha256(&library);
    edit_unseen(&project.path(CUDNN), flip);
    assert_eq!(steps(&mut project.tool("package"), "test"), ["gpu-cu101"]);
    assert_eq!(sha256(&library), before);
}

#[test]
fn with_nothing_changed_cargo_is_asked_and_nothing_is_written_again() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE).tool("release").ok();
    let files = || {
        project
            .sh("find dist/{stage,packages,repo} -type f ! -name SHA256SUMS -printf '%p %i %T@\n' | sort")
            .ok()
            .stdout
    };
    let before = files();
    project
        .tool("release -v")
        .ok()
        .says("cargo rustc")
        .says("cargo test")
        .says("fresh")
        .says("0 files")
        .never_says("Testing");
    assert_eq!(files(), before);
}

#[test]
fn a_library_is_compressed_once_for_all_formats_and_versions_until_gc_frees_it() {
    let project = bundling();
    let compressed = |arguments: &str| steps(&mut project.tool(arguments), "compress");
    assert_eq!(compressed("package"), ["libcudnn.so.7.6.5"]);
    assert_eq!(compressed("package --set-version 1.0.1"), [""; 0]);
    project
        .sh("tar xOf dist/packages/*1.0.1*cu101.tar.gz --wildcards '*/libcudnn.so.7' | cmp - toolkit/lib/libcudnn.so.7")
        .ok();

    let size = fs_err::metadata(&entries(project.cache.join("streams"))[0]).unwrap().len();
    assert!(project.tool("sdk gc --json").ok().json()["bytes"].as_u64().unwrap() >= size);
    assert_eq!(snapshot(project.cache.join("streams")) + &snapshot(project.cache.join("memos")), "");
    assert_eq!(compressed("package"), ["libcudnn.so.7.6.5"]);
}

#[test]
fn neither_the_job_count_nor_any_damage_to_the_cache_changes_a_byte() {
    let project = bundling();
    let package = |arguments: &str| {
        project.sh("rm -rf dist/packages").ok();
        project.tool(arguments).ok();
        snapshot(project.path("dist/packages"))
    };
    let clean = package("package -j1");
    let streams = project.cache.join("streams");
    let memos = project.cache.join("memos/1");
    // The last digit of a memo is part of its answer.
    let miscount = |bytes: &mut [u8]| *bytes.iter_mut().rfind(|byte| byte.is_ascii_digit()).unwrap() ^= 1;
    let damages: [(&str, &dyn Fn()); 6] = [
        ("no streams", &|| fs_err::remove_dir_all(&streams).unwrap()),
        ("a changed stream", &|| edit_unseen(&entries(streams.clone())[0], flip)),
        ("a cut stream", &|| fs_err::write(&entries(streams.clone())[0], "").unwrap()),
        ("changed memos", &|| {
            for memo in entries(memos.clone()) {
                edit_unseen(&memo, miscount);
            }
        }),
        ("swapped memos", &|| {
            for pair in entries(memos.clone()).windows(2) {
                fs_err::copy(&pair[1], &pair[0]).unwrap();
            }
        }),
        ("memos that cannot be written", &|| _ = sh(r#"rm -r "$1"; touch "$1""#, [&memos]).ok()),
    ];
    for (what, damage) in damages {
        damage();
        assert_eq!(package("package -j7"), clean, "{what}");
    }
}

#[test]
fn an_edited_package_is_refused_and_then_made_again() {
    let project = bundling();
    project.tool("release --to local,shelf").ok();
    let wheel = project.artifact("wheel", "gpu-cu101");
    let below = Path::new("simple/demo-native-gpu-cu101").join(wheel.file_name().unwrap());
    let preview = project.path("dist/repo").join(&below);
    let shelved = project.path("shelf").join(&below);
    let sound = sha256(&wheel);
    assert!(inode(&preview) == inode(&wheel));
    assert!(inode(&shelved) != inode(&wheel));

    edit_unseen(&wheel, flip);
    project.tool("publish").fails(1).says("has changed since it was packaged");
    project.tool("release").ok();
    assert_eq!([&wheel, &preview, &shelved].map(sha256), [sound.as_str(); 3]);
    edit_unseen(&shelved, flip);
    let refusal = format!("changed since they were published: {}", below.display());
    project.tool("publish --to shelf").fails(1).says(&refusal).says("delete them there");
    fs_err::remove_file(&shelved).unwrap();
    project.tool("publish --to shelf").ok();
    assert_eq!(sha256(&shelved), sound);
}

#[test]
fn the_first_build_on_a_machine_has_the_bytes_of_the_second() {
    let project = Project::bare().with_crate(&[]);
    project.depend_on("dep = '1'");
    project.edit("src/lib.rs", "a + b", "dep::add(a, b)").matrix(CRATE);
    project.copy_fixture("incremental/local-registry");
    project.sh("mkdir registry; tar czf registry/dep-1.0.0.crate dep-1.0.0; rm -r dep-1.0.0").ok();
    let sum = sha256(project.path("registry/dep-1.0.0.crate"));
    let record = serde_json::json!({ "name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum });
    project.write("registry/index/3/d/dep", record.to_string());

    let build = || {
        project.tool("build").env("CARGO_HOME", project.path("../home")).ok();
        read(project.stage("cpu").join("stage.json"))
    };
    assert_eq!(build(), build());
    project.sh("grep -a /crates/dep-1.0.0/src/lib.rs dist/stage/*/lib/libdemo.so").ok();
}

#[test]
fn timings_show_each_step_also_of_a_run_that_fails() {
    let project = bundling();
    let ran = project.tool("release --timings --json --variant gpu-cu101").ok();
    let timings = ran.json()["timings"].as_array().unwrap().clone();
    let span = |step: &str| {
        let found = timings.iter().find(|it| it["step"] == step).unwrap_or_else(|| panic!("no {step}"));
        let is_shown = ran.stderr.contains(&format!("\n{step}  "));
        assert!(is_shown || found["seconds"].as_f64().unwrap() < 0.005, "{}", ran.stderr);
        let start = found["start"].as_f64().unwrap();
        (start, start + found["seconds"].as_f64().unwrap())
    };
    let order =
        ["configure", "sdk", "compile", "seal and audit", "compile tests", "test", "compress", "wheel", "upload"];
    assert!(order.map(span).windows(2).all(|pair| pair[0].0 < pair[0].1 && pair[0].1 <= pair[1].0), "{}", ran.stderr);
    assert!(project.tool("release --json").ok().never_says("total").json()["timings"].is_null());
    project.write("demo.c", "oops").tool("build --timings -q").fails(1).says("\ncompile  ").says("\ntotal  ");
}
