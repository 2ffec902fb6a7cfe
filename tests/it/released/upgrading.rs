//! Builds the released commit from the history, lets it write each kind of file, and continues with today's binary.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::help::{self, HelpPage, TODAYS_BINARY};
use super::projects::{self, fixture};
use crate::support::{CRATE, Project, REPOSITORY, Run, folder_destination, read, sh, snapshot, strings};

const RELEASED_COMMIT: &str = "2d05e7fd65880aa176d421b98a71afcba9bc3782";
const GPU_STAGE: &str = "dist/stage/linux-x86_64-gpu-cu101";

static RELEASED_BINARY: LazyLock<PathBuf> = LazyLock::new(build_released_binary);

fn require_history() {
    let lookup = Command::new("git").args(["-C", REPOSITORY, "cat-file", "-e", RELEASED_COMMIT]).ran();
    assert!(
        lookup.code == Some(0),
        "the git history does not have commit {RELEASED_COMMIT}; in a shallow clone, run `git fetch --unshallow`\n{}",
        lookup.all()
    );
}

/// Returns the text of a file as it is in the released commit.
fn released_file(path: &str) -> String {
    require_history();
    Command::new("git").args(["-C", REPOSITORY, "show", &format!("{RELEASED_COMMIT}:{path}")]).ok().stdout
}

/// Builds the released commit in a folder that is kept between runs, and returns its binary.
fn build_released_binary() -> PathBuf {
    require_history();
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("released-{RELEASED_COMMIT:.7}"));
    // `git archive` dates each file by the commit, so unpacking it again rebuilds nothing.
    let unpack = r#"mkdir -p "$3"; git -C "$1" archive "$2" | tar -C "$3" -x"#;
    sh(unpack, [&REPOSITORY, &RELEASED_COMMIT, &dir]).ok();
    Command::new("cargo").args(["build", "--locked", "--target-dir", "target"]).current_dir(&dir).ok();
    dir.join("target/debug/xtask-dist")
}

/// Returns what `project.tool` does, but with the released binary.
fn released_tool(project: &Project, arguments: &str) -> Command {
    let todays = project.tool(arguments);
    let mut command = Command::new(&*RELEASED_BINARY);
    command.args(todays.get_args()).current_dir(&project.dir);
    for (name, value) in todays.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

/// Returns a committed project with the real sysroot and JDK, whose lock the released binary has written.
fn locked_by_the_release() -> Project {
    let project = projects::with_core(Project::pinned());
    project.write("matrix.toml", read(fixture("buildable.toml")));
    project.edit("matrix.toml", "[frontend.java]", "[maven]\ngroup = \"org.example\"\n\n[frontend.java]");
    // The commit's own lock has these pins and more, so the binary rewrites it without reading a channel's index.
    project.write("matrix.lock", released_file("matrix.lock"));
    released_tool(&project, "sdk lock").ok();
    projects::commit(&project);
    project
}

/// Returns a project whose stages the released binary has built and tested, with a GPU driver of this version.
fn tested_by_the_release(driver: &str) -> Project {
    let project = locked_by_the_release();
    let library_path = projects::library_path_with_driver(&project, driver);
    released_tool(&project, "test --locked").env("LD_LIBRARY_PATH", library_path).ok();
    project
}

/// Runs the device tests of the GPU stage with today's binary, and returns the verdict.
fn test_on_device(project: &Project) -> Value {
    let mut command = project.tool(&format!("test --json --require-device --stage {GPU_STAGE}"));
    command.env("LD_LIBRARY_PATH", projects::library_path_with_driver(project, projects::NEW_DRIVER));
    command.ok().json()["variants"][0]["tests"].clone()
}

/// Returns each flag that a page lists, with the placeholder of its value if it takes one: `--jobs <N>`, `-j <N>`.
fn flags(page: &HelpPage) -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    for line in page.text.lines().map(str::trim).filter(|line| line.starts_with('-') && !line.starts_with("- ")) {
        // Two spaces end the synopsis, such as `-j, --jobs <N>`.
        let synopsis = line.split("  ").next().unwrap();
        let names = synopsis.split(" <").next().unwrap();
        let value = if synopsis.ends_with("...") {
            " <VALUE>..."
        } else if synopsis.ends_with('>') {
            " <VALUE>"
        } else {
            ""
        };
        for name in names.split(", ") {
            flags.insert(format!("{name}{value}"));
        }
    }
    flags
}

#[test]
#[ignore = "needs network, git-history"]
fn full_every_released_command_still_takes_its_flags() {
    for released in help::all_pages(&RELEASED_BINARY) {
        let todays = HelpPage::read(Path::new(TODAYS_BINARY), &released.command);
        let released_flags = flags(&released);
        assert!(released_flags.contains("--variant <VALUE>"), "the flags were not found in:\n{}", released.text);
        let todays_flags = flags(&todays);
        let lost: Vec<&String> = released_flags.difference(&todays_flags).collect();
        assert!(lost.is_empty(), "{:?} no longer takes {lost:?}", released.command);
    }
}

#[test]
#[ignore = "needs network, git-history"]
fn full_a_released_lock_is_kept_as_it_is() {
    let project = locked_by_the_release();
    let lock = read(project.path("matrix.lock"));
    assert!(lock.contains("[[package]]"), "{lock}");
    for arguments in ["build --locked", "sdk lock"] {
        project.tool(arguments).ok();
        assert_eq!(read(project.path("matrix.lock")), lock, "{arguments}");
    }
}

#[test]
#[ignore = "needs network, git-history"]
fn full_a_released_abi_baseline_passes_and_catches_a_break() {
    let project = locked_by_the_release();
    released_tool(&project, "abi update").ok();
    let same = project.tool("abi check --json").ok().json();
    assert_eq!(same["breaks"], json!([]));
    assert_eq!(same["additions"], json!([]));

    project.edit("demo.h", "int flags;", "float flags;");
    let changed = project.tool("abi check --json").fails(1).json();
    assert!(changed["breaks"][0].as_str().unwrap().contains("demo_view"), "{changed}");
}

#[test]
#[ignore = "needs network, git-history"]
fn full_released_stages_are_tested_and_packaged_with_their_evidence() {
    let project = tested_by_the_release(projects::OLD_DRIVER);
    let released = released_tool(&project, "package --json --stages dist/stage").ok().json();
    let todays = project.tool("package --json --locked --stages dist/stage").ok().json();
    assert_eq!(strings(&todays["variants"], "tests"), ["passed", "untested"]);
    let mut paths = strings(&todays["artifacts"], "path");
    // The release is older than the `-platform` artifacts.
    paths.retain(|path| !path.contains("-platform-"));
    assert_eq!(paths, strings(&released["artifacts"], "path"));

    assert_eq!(test_on_device(&project), "passed");
    let tested = project.tool("package --json --locked --stages dist/stage").ok().json();
    assert_eq!(strings(&tested["variants"], "tests"), ["passed", "passed"]);
}

#[test]
#[ignore = "needs network, git-history"]
fn full_the_rust_tests_in_a_released_stage_give_the_same_evidence() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE);
    let released = released_tool(&project, "test --json").ok().json();
    fs_err::remove_file(project.stage("cpu").join("evidence.json")).unwrap();
    let todays = project.tool("test --json --stage dist/stage/linux-x86_64-cpu").ok().json();
    assert_eq!(todays["variants"][0]["evidence"]["passed_on_source"], 1);
    assert_eq!(todays["variants"][0]["evidence"], released["variants"][0]["evidence"]);
}

#[test]
#[ignore = "needs network, git-history"]
fn full_a_released_stage_store_is_pulled_from_and_pushed_to() {
    let project = tested_by_the_release(projects::OLD_DRIVER);
    released_tool(&project, "stage push").ok();
    let pushed = snapshot(project.path("dist/stage"));
    fs_err::remove_dir_all(project.path("dist")).unwrap();
    let pulled = project.tool("stage pull --json").ok().json();
    assert_eq!(strings(&pulled["stages"], "tests"), ["passed", "untested"]);
    assert_eq!(snapshot(project.path("dist/stage")), pushed);

    assert_eq!(test_on_device(&project), "passed");
    project.tool("stage push").ok();
    let updated = project.tool("stage pull --json --version 1.0.0").ok().json();
    assert_eq!(updated["stages"][0], pulled["stages"][0]);
    assert_eq!(strings(&updated["stages"], "tests"), ["passed", "passed"]);
}

#[test]
#[ignore = "needs network, git-history"]
fn full_a_released_manifest_is_published_as_the_release_would() {
    let project = tested_by_the_release(projects::NEW_DRIVER);
    released_tool(&project, "package --stages dist/stage").ok();
    let sent = project.tool("publish --json --to shared").ok().json();
    let sent_files = &sent["destinations"][0]["files"];
    let manifest = project.json("dist/manifest.json");
    assert_eq!(strings(sent_files, "action"), vec!["upload"; manifest["artifacts"].as_array().unwrap().len()]);

    let published = snapshot(project.path("../published"));
    released_tool(&project, "publish --to shared").ok();
    assert_eq!(snapshot(project.path("../published")), published, "the released binary found something left to do");
}

#[test]
#[ignore = "needs network, git-history"]
fn full_the_next_version_joins_a_released_one_in_every_index() {
    let project = tested_by_the_release(projects::NEW_DRIVER);
    released_tool(&project, "package --stages dist/stage").ok();
    released_tool(&project, "publish --to shared").ok();
    let shared = project.path("../published");
    let released_files = snapshot(&shared);
    let released_tags = projects::image_tags(&project.json("../published/oci/index.json"));
    project.tool("publish --to shared").ok();
    let with_records = snapshot(&shared);
    assert!(released_files.lines().all(|line| with_records.contains(line)), "publishing it again changed a file");

    let library_path = projects::library_path_with_driver(&project, projects::NEW_DRIVER);
    project.tool("release --locked --set-version 1.1.0 --to shared").env("LD_LIBRARY_PATH", library_path).ok();

    let todays_files = snapshot(&shared);
    for digest_and_path in released_files.lines().filter(|line| !is_index(line)) {
        assert!(todays_files.contains(digest_and_path), "changed or removed: {digest_and_path}");
    }
    let metadata = read(shared.join("maven/org/example/demo-native/maven-metadata.xml"));
    for element in ["<version>1.0.0</version>", "<version>1.1.0</version>", "<release>1.1.0</release>"] {
        assert!(metadata.contains(element), "{element} is not in {metadata}");
    }
    for distribution in ["demo-native", "demo-native-cpu", "demo-native-gpu-cu101"] {
        let page = read(shared.join("simple").join(distribution).join("index.html"));
        assert!(page.contains("-1.0.0-") && page.contains("-1.1.0-"), "{page}");
    }
    assert_eq!(read(shared.join("archives/Artifacts.toml")), read(shared.join("archives/demo-1.1.0.Artifacts.toml")));
    let tags = projects::image_tags(&project.json("../published/oci/index.json"));
    for variant in ["cpu", "gpu-cu101"] {
        assert_eq!(tags[&format!("1.0.0-{variant}")], released_tags[&format!("1.0.0-{variant}")]);
        assert_eq!(tags[&format!("latest-{variant}")], tags[&format!("1.1.0-{variant}")]);
    }
}

#[test]
#[ignore = "needs network, git-history"]
fn full_a_released_repository_is_adopted_whole() {
    let project = locked_by_the_release();
    project.edit(
        "frontend.xml",
        "</project>",
        "<dependencies><dependency><artifactId>demo-native</artifactId></dependency></dependencies></project>",
    );
    let library_path = projects::library_path_with_driver(&project, projects::NEW_DRIVER);
    let shared = project.path("../published");
    let mut after_the_releases = String::new();
    for version in ["0.9.0", "1.0.0", "1.1.0-nightly.1", "1.2.0-SNAPSHOT"] {
        let mut release = released_tool(&project, &format!("release --to shared --set-version {version}"));
        release.env("LD_LIBRARY_PATH", &library_path).ok();
        if version == "1.0.0" {
            after_the_releases = snapshot(&shared);
        }
    }
    let releases = project.tool("status --json").ok().json()["destinations"][0]["releases"].clone();
    assert_eq!(strings(&releases, "version"), ["1.2.0-SNAPSHOT", "1.1.0-nightly.1", "1.0.0", "0.9.0"]);
    assert_eq!(strings(&releases, "state"), ["complete"; 4]);
    assert_eq!(releases[2]["variants"], json!(["cpu", "gpu-cu101"]));

    project.append("matrix.toml", &folder_destination("copy")).tool("promote 1.0.0 --from shared --to copy").ok();
    let copied = snapshot(project.path("copy"));
    for line in after_the_releases.lines().filter(|line| line.contains("1.0.0") && !line.contains("Artifacts.toml")) {
        assert!(copied.contains(line), "not promoted: {line}");
    }

    // Without the prereleases, exactly the files are left that were there before them.
    project.tool("expire --from shared --keep 0 --apply").ok();
    let packages = |files: &str| -> Vec<String> {
        files
            .lines()
            .filter(|line| !is_index(line) && !line.contains("/releases/") && !line.ends_with("/demo.Artifacts.toml"))
            .map(str::to_owned)
            .collect()
    };
    let mut left = packages(&snapshot(&shared));
    left.retain(|line| !line.ends_with("/project.json"));
    assert_eq!(left, packages(&after_the_releases));

    project.tool("yank 1.0.0 --from shared").ok();
    let tags = projects::image_tags(&project.json("../published/oci/index.json"));
    assert_eq!(tags["latest-gpu-cu101"], tags["0.9.0-gpu-cu101"]);
    assert!(read(shared.join("maven/org/example/demo-native/maven-metadata.xml")).contains("<release>0.9.0<"));
    assert_eq!(read(shared.join("archives/Artifacts.toml")), read(shared.join("archives/demo-0.9.0.Artifacts.toml")));
    assert_eq!(read(shared.join("simple/demo-native-cpu/index.html")).matches("data-yanked").count(), 1);
}

/// Says whether a published file lists the releases, and so may change with the next one.
fn is_index(path: &str) -> bool {
    ["/maven-metadata.xml", "/index.html", "/index.json", "/Artifacts.toml"].iter().any(|name| path.contains(name))
}
