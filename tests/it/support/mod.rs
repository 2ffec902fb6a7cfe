//! Projects to run the tool on, and ways to judge what comes out.

pub mod clients;
pub mod http;
pub mod real;
pub mod servers;
pub mod stand_ins;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub fn repository(path: &str) -> PathBuf {
    Path::new(REPOSITORY).join(path)
}

/// What a program printed.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

pub trait Run {
    fn ran(&mut self) -> Ran;

    #[track_caller]
    fn ok(&mut self) -> Ran {
        self.ran().exits(0)
    }

    #[track_caller]
    fn fails(&mut self, code: i32) -> Ran {
        self.ran().exits(code)
    }
}

impl Run for Command {
    fn ran(&mut self) -> Ran {
        let output = self
            .stdin(Stdio::null())
            .output()
            .unwrap_or_else(|error| panic!("cannot run {self:?}: {error}; ci/test installs it"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            command: format!("{self:?}"),
        }
    }
}

impl Ran {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.command, self.all());
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "`{text}` is not in the output of {}:\n{}", self.command, self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "`{text}` is in the output of {}:\n{}", self.command, self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.all()))
    }
}

/// A shell script, with its arguments as `$1` and on.
pub fn sh<const N: usize>(script: &str, arguments: [&dyn AsRef<std::ffi::OsStr>; N]) -> Command {
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script, "sh"]).args(arguments);
    command
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs_err::read_to_string(path.as_ref()).unwrap()
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs_err::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs_err::write(path.as_ref(), content).unwrap();
}

pub fn sha256(path: impl AsRef<Path>) -> String {
    Command::new("sha256sum").arg(path.as_ref()).ok().stdout.trim_start_matches('\\')[..64].to_owned()
}

/// The digest of each file below a folder.
pub fn snapshot(dir: impl AsRef<Path>) -> String {
    sh("[ ! -d \"$1\" ] || { cd \"$1\"; find . -type f -print0 | sort -z | xargs -0 -r sha256sum; }", [&dir.as_ref()])
        .ok()
        .stdout
}

pub fn strings(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

pub struct Project {
    pub dir: PathBuf,
    pub cache: PathBuf,
    /// Ends every matrix of the project.
    platform: String,
    _temporary: Option<tempfile::TempDir>,
}

/// A core in C, which builds in a moment.
pub const C_CORE: &str = r#"[core]
command = ["sh", "build.sh"]
name = "demo"
version = "1.0.0"
license = "MIT"
authors = ["The demo maintainers"]
repository = "https://example.org/demo"
headers = ["demo.h"]
exports = ["demo_*"]
smoke = "smoke.c"
"#;

const BUILD: &str = r#"set -e
eval "$CC $CFLAGS" -g -fPIC -DVARIANT='\"$XTASK_DIST_VARIANT\"' -c demo.c -o '"$XTASK_DIST_WORK/demo.o"'
ar rcs "$XTASK_DIST_OUT/lib/libdemo.a" "$XTASK_DIST_WORK/demo.o"
"#;

pub const DEMO_C: &str = r#"
const char *demo_variant(void) { return VARIANT; }
int demo_add(int a, int b) { return a + b; }
#ifdef WITH_SDK
unsigned long cudnnGetVersion(void);
int cublasGetProperty(int, int *), cudaRuntimeGetVersion(int *);
long demo_cudnn(void) { int part; cublasGetProperty(0, &part); cudaRuntimeGetVersion(&part); return cudnnGetVersion(); }
#else
long demo_cudnn(void) { return 0; }
#endif
"#;

pub const CRATE: &str = "[core]\ncrate = \".\"\nsmoke = \"smoke.c\"\nheaders = [\"demo.h\"]\n";

pub const LIB_RS: &str = r#"
#[unsafe(no_mangle)]
pub extern "C" fn demo_add(a: i32, b: i32) -> i32 { a + b }

#[test]
fn adds() { assert_eq!(demo_add(2, 3), 5); }
"#;

impl Project {
    fn new(name: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let root = fs_err::canonicalize(temporary.path()).unwrap();
        let project = Self {
            dir: root.join(name),
            cache: root.join(format!("{name} cache")),
            platform: String::new(),
            _temporary: Some(temporary),
        };
        project.write("demo.h", "int demo_add(int a, int b);\n");
        project.write("demo.c", DEMO_C).write("build.sh", BUILD).write("LICENSE", "The demo licence.\n");
        project.write("smoke.c", "#include <stdio.h>\n#include <demo.h>\nint main(void) { printf(\"sum %d\\n\", demo_add(2, 3)); return 0; }\n");
        project
    }

    /// Needs no network: it links against this machine's glibc, and makes no jars or images.
    pub fn bare() -> Self {
        Self::bare_in("project")
    }

    pub fn bare_in(folder: &str) -> Self {
        let glibc = Command::new("getconf").arg("GNU_LIBC_VERSION").ok().stdout.replace("glibc", "");
        let platform = format!(
            "[maven]\nenabled = false\n[image]\nenabled = false\n[variants.platform.linux-x86_64]\npackages = []\nglibc = \"{}\"\n",
            glibc.trim()
        );
        Self { platform, ..Self::new(folder) }
    }

    /// Uses the real sysroot and JDK, as the repository pins them.
    pub fn pinned() -> Self {
        Self { cache: shared_cache(), ..Self::new("project") }
    }

    /// Adds a crate that has these features.
    pub fn with_crate(self, features: &[&str]) -> Self {
        let features: String = features.iter().map(|name| format!("{name} = []\n")).collect();
        self.write("Cargo.toml", format!("[package]\nname = \"demo\"\nversion = \"1.0.0\"\nedition = \"2024\"\n[lib]\ndoctest = false\n[workspace]\n[features]\n{features}"));
        self.write("src/lib.rs", LIB_RS);
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        write(self.path(path), content);
        self
    }

    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = read(self.path(path));
        assert!(text.contains(old), "{path} has no `{old}`");
        self.write(path, text.replace(old, new))
    }

    pub fn matrix(&self, text: impl AsRef<str>) -> &Self {
        if self.platform.is_empty() {
            self.write("matrix.lock", read(repository("matrix.lock")));
        }
        self.write("matrix.toml", format!("{}\n{}", text.as_ref(), self.platform))
    }

    /// `C_CORE` and more.
    pub fn c_matrix(&self, more: impl AsRef<str>) -> &Self {
        self.matrix(format!("{C_CORE}{}", more.as_ref()))
    }

    /// The tool, with arguments that hold no spaces. It finds no credentials of the user's.
    pub fn tool(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xtask-dist"));
        command.args(arguments.split_whitespace()).current_dir(&self.dir).env("XTASK_DIST_CACHE", &self.cache);
        for name in ["XTASK_DIST_MAVEN_SETTINGS", "XTASK_DIST_PYPIRC", "AWS_SHARED_CREDENTIALS_FILE", "DOCKER_CONFIG"] {
            command.env(name, self.path("none"));
        }
        for name in [
            "CARGO_TARGET_DIR",
            "RUSTFLAGS",
            "SOURCE_DATE_EPOCH",
            "CUDA_VISIBLE_DEVICES",
            "AWS_ACCESS_KEY_ID",
            "ACTIONS_ID_TOKEN_REQUEST_URL",
        ] {
            command.env_remove(name);
        }
        command
    }

    pub fn sh(&self, script: &str) -> Command {
        let mut command = sh(script, []);
        command.current_dir(&self.dir);
        command
    }

    pub fn stage(&self, variant: &str) -> PathBuf {
        self.path(&format!("dist/stage/linux-x86_64-{variant}"))
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&read(self.path(path))).unwrap()
    }

    /// The manifest's artifact of this kind and variant. The loader's has the variant "".
    #[track_caller]
    pub fn artifact(&self, kind: &str, variant: &str) -> PathBuf {
        let manifest = self.json("dist/manifest.json");
        let found = manifest["artifacts"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["kind"] == kind && it["variant"].as_str().unwrap_or("") == variant);
        self.path("dist").join(found.unwrap()["path"].as_str().unwrap())
    }
}

pub fn shared_cache() -> PathBuf {
    std::env::var_os("XTASK_DIST_CACHE").map_or(Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"), PathBuf::from)
}

/// A generator of repeatable numbers.
pub struct Seeded(pub u64);

impl Seeded {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}
