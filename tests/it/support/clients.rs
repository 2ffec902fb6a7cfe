//! The clients with which users take packages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, fill, fixture, repository, sh, write};

/// The interpreter itself, as a shim for it needs the user's environment.
pub static PYTHON: LazyLock<String> =
    LazyLock::new(|| Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).ok().stdout);

/// What `ci/test` installed into `.tools/`.
pub fn tool(path: &str) -> PathBuf {
    repository(".tools").join(path)
}

pub fn file_url(path: &Path) -> String {
    format!("file://{}", path.display())
}

/// A command that sees no variable of ours but PATH.
pub fn clean(program: impl AsRef<std::ffi::OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .env("HOME", home)
        .env("LC_ALL", "C.UTF-8")
        .current_dir(home);
    command
}

/// A folder of installed wheels.
pub struct Site(pub tempfile::TempDir);

impl Site {
    pub fn install(index: &str, requirements: &[&str]) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.pip(index).args(requirements).ok();
        site
    }

    pub fn pip(&self, index: &str) -> Command {
        let mut pip = clean(&*PYTHON, self.0.path());
        pip.env("PIP_CONFIG_FILE", "/dev/null").args([
            "-m",
            "pip",
            "install",
            "--disable-pip-version-check",
            "--no-cache-dir",
            "--no-compile",
        ]);
        pip.args(["--index-url", index, "--target"]).arg(self.0.path());
        pip
    }

    pub fn python(&self) -> Command {
        let mut python = clean(&*PYTHON, self.0.path());
        python.arg("-S").env("PYTHONPATH", self.0.path());
        python
    }
}

pub fn class_path(jars: &[PathBuf]) -> std::ffi::OsString {
    std::env::join_paths(jars).unwrap()
}

pub fn java(home: &Path, jars: &[PathBuf]) -> Command {
    let mut java = clean("java", home);
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]).arg(class_path(jars));
    java
}

fn dependency_xml(coordinates: &str) -> String {
    let tags = ["groupId", "artifactId", "version", "classifier"].iter().zip(coordinates.split(':'));
    let elements: String = tags.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect();
    format!("<dependency>{elements}</dependency>")
}

/// Resolves `group:artifact:version[:classifier]`s with strict checksums, and copies them to `dir/jars`.
/// The plugins come from Debian's repository.
pub fn maven(dir: &Path, url: &str, dependencies: &[&str]) -> Command {
    let dependencies: String = dependencies.iter().map(|coordinates| dependency_xml(coordinates)).collect();
    write(dir.join("pom.xml"), fill(fixture!("clients/pom.xml"), &[("url", &url), ("dependencies", &dependencies)]));
    write(dir.join("settings.xml"), fill(fixture!("clients/settings.xml"), &[("folder", &dir.display())]));
    sh(fixture!("clients/resolve-with-maven.sh"), [&dir])
}

/// JNA, as Debian installs it.
pub const JNA: &str = "/usr/share/java/jna.jar";

pub fn jars_in(dir: &Path) -> Vec<PathBuf> {
    let mut jars: Vec<PathBuf> = fs_err::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    jars.sort();
    jars
}

pub fn skopeo() -> Command {
    let mut skopeo = Command::new("skopeo");
    skopeo.arg("--insecure-policy");
    skopeo
}

/// Runs an image's default command under runc. `image` is as skopeo names it.
pub fn run_image(image: &str) -> super::Ran {
    let dir = tempfile::tempdir().unwrap();
    let script = fixture!("clients/run-image.sh");
    sh(script, [&dir.path(), &image]).ran()
}
