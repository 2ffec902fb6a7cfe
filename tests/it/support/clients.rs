//! The clients with which users take packages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Run, repository, sh, write};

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

/// Resolves `group:artifact:version[:classifier]`s with strict checksums, and copies them to `dir/jars`.
/// The plugins come from Debian's repository.
pub fn maven(dir: &Path, url: &str, dependencies: &[&str]) -> Command {
    let dependency = |coordinates: &&str| {
        let tags = ["groupId", "artifactId", "version", "classifier"].iter().zip(coordinates.split(':'));
        format!(
            "<dependency>{}</dependency>",
            tags.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect::<String>()
        )
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>t</artifactId><version>1</version>
         <repositories><repository><id>ours</id><url>{url}</url></repository></repositories>
         <dependencies>{}</dependencies></project>",
        dependencies.iter().map(dependency).collect::<String>()
    );
    let settings = format!(
        "<settings><localRepository>{}/m2</localRepository>
         <mirrors><mirror><id>debian</id><mirrorOf>*,!ours</mirrorOf><url>file:///usr/share/maven-repo</url></mirror></mirrors></settings>",
        dir.display()
    );
    write(dir.join("pom.xml"), pom);
    write(dir.join("settings.xml"), settings);
    let script = r#"cd "$1"; rm -rf m2 jars; cp -rsL /usr/share/maven-repo m2 2>/dev/null || true
        plugin=org.apache.maven.plugins:maven-dependency-plugin:$(ls m2/org/apache/maven/plugins/maven-dependency-plugin | sort -V | head -n 1)
        MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -C -s settings.xml -gs settings.xml "$plugin:copy-dependencies" -DoutputDirectory=jars"#;
    sh(script, [&dir])
}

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
    let script = r#"cd "$1"; skopeo --insecure-policy copy --quiet --src-tls-verify=false "$2" oci:image:tag
        umoci unpack $([ "$(id -u)" = 0 ] || echo --rootless) --image image:tag bundle
        sed -i 's/"terminal": true/"terminal": false/' bundle/config.json
        runc --root state run --bundle bundle "test-$$""#;
    sh(script, [&dir.path(), &image]).ran()
}
