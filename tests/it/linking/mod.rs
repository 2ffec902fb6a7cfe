//! A shipped library behaves as the one that Cargo links does.

mod arguments;
mod audit;
mod exports;
mod native_code;
mod published;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Project, Run, fixture};

/// The `[core]` of a crate with no headers and no smoke program.
const PLAIN: &str = "[core]\ncrate = '.'\n";
/// A program that prints what `demo_answer` returns.
const ASK_DEMO: &str = fixture!("published/ask-demo.c");
/// A crate whose `demo_answer` returns what the C function `part` does.
const CALLS_PART: &str = fixture!("linking/calls-part.rs");

impl Project {
    /// Gives the crate in `dir` a build script that runs `script`, with the functions of `linking/functions.sh`.
    fn with_script(&self, dir: &str, script: &str) -> &Self {
        self.write(&format!("{dir}/build.rs"), fixture!("linking/build.rs"));
        self.write(&format!("{dir}/native.sh"), format!("{}{script}\n", fixture!("linking/functions.sh")))
    }

    /// Adds a crate of this name in a directory of its own, and makes the core depend on it.
    fn with_dependency(&self, name: &str, source: &str) -> &Self {
        let manifest = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n");
        self.write(&format!("{name}/Cargo.toml"), manifest).write(&format!("{name}/src/lib.rs"), source);
        self.append("Cargo.toml", &format!("[dependencies.{name}]\npath = '{name}'"))
    }

    fn library(&self, extension: &str) -> PathBuf {
        let info = self.json("dist/stage/linux-x86_64-cpu/stage.json");
        self.stage("cpu").join(format!("lib/lib{}.{extension}", info["lib_name"].as_str().unwrap()))
    }

    /// The flags with which a program links the static library.
    fn static_link(&self) -> Vec<String> {
        serde_json::from_value(self.json("dist/stage/linux-x86_64-cpu/stage.json")["static_link"].clone()).unwrap()
    }

    /// What the C `program` prints if it is linked with `library` and `flags`.
    #[track_caller]
    fn ask(&self, program: &str, library: &Path, flags: &[String]) -> String {
        let dir = tempfile::tempdir().unwrap();
        crate::support::write(dir.path().join("ask.c"), program);
        let mut cc = Command::new("cc");
        cc.current_dir(dir.path()).args(["ask.c", "-o", "ask", "-I"]).arg(self.stage("cpu").join("include"));
        cc.arg(library).args(flags).ok();
        let mut ask = Command::new(dir.path().join("ask"));
        ask.env("LD_LIBRARY_PATH", library.parent().unwrap()).ok().stdout.trim_end().to_owned()
    }

    /// What the C `program` prints with the shared library, which must be what it prints with the static one.
    #[track_caller]
    fn answer(&self, program: &str) -> String {
        let answer = self.ask(program, &self.library("so"), &[]);
        assert_eq!(self.ask(program, &self.library("a"), &self.static_link()), answer, "with the static library");
        answer
    }

    /// Works like `answer`, and also compares with a fully static program, and with Cargo's own library.
    #[track_caller]
    fn answer_like_cargo(&self, program: &str) -> String {
        let answer = self.answer(program);
        let flags = [self.static_link(), vec!["-static".to_owned()]].concat();
        assert_eq!(self.ask(program, &self.library("a"), &flags), answer, "in a fully static program");
        let plain = self.dir.with_file_name("plain");
        self.sh("cargo rustc -q --release --lib --crate-type cdylib").env("CARGO_TARGET_DIR", &plain).ok();
        let cargos = plain.join("release").join(self.library("so").file_name().unwrap());
        assert_eq!(self.ask(program, &cargos, &[]), answer, "with Cargo's library");
        answer
    }

    /// The symbols of the shared library, which must be those of the static one, without their versions.
    #[track_caller]
    fn exports(&self) -> String {
        let of = |extension: &str, option: &str| {
            let mut nm = Command::new("nm");
            let listed = nm.args([option, "--defined-only", "--format=just-symbols"]).arg(self.library(extension)).ok();
            let mut names: Vec<&str> = listed.stdout.lines().filter_map(|line| line.split('@').next()).collect();
            names.dedup();
            names.join(" ")
        };
        assert_eq!(of("a", "-g"), of("so", "-D"));
        of("so", "-D")
    }
}

/// A crate that needs no network, with the matrix `PLAIN` and this source.
fn bare_crate(source: &str) -> Project {
    let project = Project::bare().with_crate(&["cuda"]);
    project.write("src/lib.rs", source).matrix(PLAIN);
    project
}

/// The same on the real sysroot.
fn pinned_crate(source: &str) -> Project {
    let project = Project::pinned().with_crate(&[]);
    project.write("src/lib.rs", source).matrix(PLAIN);
    project
}
