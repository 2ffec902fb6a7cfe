//! Copies of the repository's own project, with the real SDKs.

use std::path::Path;
use std::sync::LazyLock;

use super::{Project, REPOSITORY, Run, sh, shared_cache};

impl Project {
    /// tensor-core and its matrix, in a folder that keeps its builds. The sources are dated now, or Cargo
    /// would keep what it built from an earlier test's edit.
    pub fn tensor_core(name: &str) -> Self {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let script = r#"mkdir -p "$2"; rm -rf "$2/dist"; find "$2" -path "$2/tensor-core/target" -prune -o -type f -exec rm {} +
            tar -C "$1" --exclude target -c matrix.toml matrix.lock tensor-core examples | tar -C "$2" -x --touch"#;
        sh(script, [&REPOSITORY, &dir]).ok();
        Self { dir, cache: shared_cache(), platform: String::new(), _temporary: None }
    }
}

/// The README's nth block of shell commands.
pub fn readme_commands(nth: usize) -> String {
    super::read(super::repository("README.md"))
        .split("```sh\n")
        .nth(nth + 1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .to_owned()
}

/// The README's release, which tests only read.
pub static RELEASE: LazyLock<(Project, String)> = LazyLock::new(|| {
    let project = Project::tensor_core("release");
    let table = project.tool(&format!("{} --locked", readme_commands(0).replace("cargo run --", ""))).ok().stdout;
    (project, table)
});

/// The folders in which a stage's SDK has its libraries.
pub fn sdk_path(project: &Project, variant: &str) -> String {
    let listing = project.tool(&format!("sdk list --json --variant {variant}")).ok().json();
    let own = listing["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["file"].as_str().unwrap().contains("cu") || it["file"].as_str().unwrap().contains("mkl"));
    let script = r#"for dir in "$1"/packages/*-"${2:0:20}"; do printf '%s/lib:%s/targets/x86_64-linux/lib:' "$dir" "$dir"; done"#;
    own.map(|it| sh(script, [&project.cache, &it["sha256"].as_str().unwrap()]).ok().stdout)
        .collect::<String>()
        .trim_end_matches(':')
        .to_owned()
}
