//! The projects on which the released behaviour is checked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Project, Run, read, repository, sh, stand_ins};

/// A driver on which the device tests of CUDA 10.1 run.
pub const NEW_DRIVER: &str = "418.39";
/// A driver that is too old for CUDA 10.1, so that its variant stays untested even on a machine with a GPU.
pub const OLD_DRIVER: &str = "390.46";

/// Returns the path of a file or folder in `fixtures/`.
pub fn fixture(name: &str) -> PathBuf {
    repository("tests/it/released/fixtures").join(name)
}

/// Returns the path of a version-1 sample, which the released binary wrote or accepted.
pub fn sample(name: &str) -> PathBuf {
    repository("tests/data/v1").join(name)
}

/// Copies the contents of one folder into another, which is created if necessary.
pub fn copy_contents(from: &Path, to: &Path) {
    sh(r#"mkdir -p "$2"; cp -R "$1"/. "$2""#, [&from, &to]).ok();
}

/// Commits the whole project, because only the stages of a clean commit can be pushed.
pub fn commit(project: &Project) {
    project.sh("git init --quiet; git add .").ok();
    project.sh("git -c user.name=test -c user.email=test@example.org commit --quiet --message test").ok();
}

/// Returns a project whose matrix uses every table. It is for the commands that build and fetch nothing.
pub fn with_every_table() -> Project {
    let project = Project::bare();
    copy_contents(&sample("every-table"), &project.dir);
    project
}

/// Adds a C core that has a struct in its API, and the stand-in toolkit and driver stub that its GPU variant links to.
pub fn with_core(project: Project) -> Project {
    let project = project.with_toolkit();
    copy_contents(&fixture("core"), &project.dir);
    let stubs = project.path("toolkit/lib/stubs");
    stand_ins::library(&stubs, "libcuda.so.1", "libcuda.so.1", "int cuInit(int flags) { return 0; }");
    project
}

/// Returns a project that releases the variants `cpu` and `gpu-cu101` as archives and wheels, with no network.
pub fn buildable() -> Project {
    let project = with_core(Project::bare());
    project.matrix(read(fixture("buildable.toml")));
    project
}

/// Returns a library path on which a GPU appears, with a driver of this version.
///
/// The toolkit's stub of `libcuda` comes first, because the stand-in driver's own aborts when it is loaded.
pub fn library_path_with_driver(project: &Project, version: &str) -> String {
    let stubs = project.path("toolkit/lib/stubs");
    let driver = project.driver(version, &[75]);
    format!("{}:{}", stubs.display(), driver.display())
}

/// Returns the digest of each tag in the `index.json` of an OCI layout.
pub fn image_tags(index: &Value) -> BTreeMap<String, Value> {
    let mut tags = BTreeMap::new();
    for manifest in index["manifests"].as_array().unwrap() {
        let tag = manifest["annotations"]["org.opencontainers.image.ref.name"].as_str().unwrap();
        tags.insert(tag.to_owned(), manifest["digest"].clone());
    }
    tags
}
