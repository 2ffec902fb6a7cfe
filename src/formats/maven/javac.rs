//! Generates the Java loader's sources, and compiles them with the pinned JDK. The result is kept in the cache.
//!
//! The loader is the Java package that picks the best variant of the native library for a machine and loads it. A pin
//! is the exact version and digest of a download, as recorded in `matrix.lock`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::formats::loader_sources::{self, LoaderSource};
use crate::plan::Plan;
use crate::sdk::cache::{Area, Cache};
use crate::sdk::installed::Sdk;
use crate::sdk::lock::LockFile;
use crate::sdk::pins::Pins;
use crate::sys::digest::Sha256;
use crate::sys::{process, progress};

/// The directory of the class files, below the one that [`compile`] returns.
pub(super) const CLASSES_DIR: &str = "classes";
/// The directory of the HTML documentation, below the one that [`compile`] returns.
pub(super) const JAVADOC_DIR: &str = "javadoc";

const JAVAC_ARGUMENTS: [&str; 6] = ["--release=8", "-encoding", "UTF-8", "-Xlint:-options", "-d", CLASSES_DIR];
const JAVADOC_ARGUMENTS: [&str; 9] =
    ["-locale", "en_US", "-encoding", "UTF-8", "-quiet", "-notimestamp", "-Xdoclint:none", "-d", JAVADOC_DIR];
/// Options for the JVM that runs a tool: start quickly, and write no statistics to the temporary directory.
const JVM_ARGUMENTS: [&str; 2] = ["-J-XX:TieredStopAtLevel=1", "-J-XX:-UsePerfData"];

/// The values of the templates in `templates/java/`.
#[derive(Debug, Serialize)]
struct JavaLoaderValues<'a> {
    /// The Java package of the loader's classes.
    package: &'a str,
    /// The name of the native library.
    name: &'a str,
    env_prefix: &'a str,
}

/// Renders the loader's source files.
pub fn sources(plan: &Plan) -> Result<Vec<LoaderSource>> {
    let package = &plan.names.java_package;
    let values = JavaLoaderValues { package, name: &plan.name, env_prefix: &plan.names.env_prefix };
    loader_sources::render("java", &package.replace('.', "/"), &values)
}

/// Returns the loader's class that has a `main` method, which loads the best variant and prints its name.
pub(super) fn main_class(plan: &Plan) -> String {
    format!("{}.NativeLoader", plan.names.java_package)
}

/// Returns the cache directory for the compiled form of these sources. The directory may not exist yet.
pub fn dir(plan: &Plan, cache: &Cache, lock: &LockFile, sources: &[LoaderSource]) -> Result<PathBuf> {
    let pins = Pins::of_jdk(plan, lock)?;
    // A JDK that is given by its path has no digest in the lock, so a digest of its files detects changes.
    let mut installed_jdk = None;
    if !pins.paths.is_empty() {
        installed_jdk = Some(Sdk::install(pins.clone(), plan.host, cache)?.digest(&[])?);
    }
    let sources: Vec<[&String; 2]> = sources.iter().map(|source| [&source.name, &source.text]).collect();
    let key = Sha256::of_value(&(&pins, installed_jdk, sources, JAVAC_ARGUMENTS, JAVADOC_ARGUMENTS))?;
    Ok(cache.writable_dir(Area::Loaders).join(key.short()))
}

/// Compiles the sources unless the cache has the result, and returns the directory that holds it.
pub(super) fn compile(plan: &Plan, cache: &Cache, lock: &LockFile, sources: &[LoaderSource]) -> Result<PathBuf> {
    let dir = dir(plan, cache, lock, sources)?;
    let compiled = cache.tree(&dir, "the Java loader", |root| compile_into(root, plan, cache, lock, sources));
    Ok(compiled.context("cannot compile the Java loader")?.root)
}

/// Writes the sources below `root`, and runs `javac` and `javadoc` there.
fn compile_into(root: &Path, plan: &Plan, cache: &Cache, lock: &LockFile, sources: &[LoaderSource]) -> Result<()> {
    let jdk = Sdk::install(Pins::of_jdk(plan, lock)?, plan.host, cache)?;
    // A JDK that comes from `tools`, and not from `path`, `packages` or `url`, is conda's, with its home in `lib/jvm`.
    let is_conda_tool = jdk.pins.paths.is_empty() && jdk.pins.sdk.is_empty();
    let java_home = if is_conda_tool { jdk.tools.root.join("lib/jvm") } else { jdk.main_root().to_owned() };
    progress::status("Compiling", "the Java loader");
    loader_sources::write(sources, root)?;
    let source_names: Vec<&String> = sources.iter().map(|source| &source.name).collect();

    let mut javac = jdk_command(&java_home, "javac", root);
    process::run(javac.args(JAVAC_ARGUMENTS).args(&source_names))?;

    let mut javadoc = jdk_command(&java_home, "javadoc", root);
    javadoc.args(JAVADOC_ARGUMENTS);
    // A recent JDK adds fonts, which would be most of the jar. The user's own JDK may be too old for this option.
    if is_conda_tool {
        javadoc.arg("--no-fonts");
    }
    process::run(javadoc.args(&source_names))?;
    Ok(())
}

/// Makes a command for one of the JDK's tools, which runs in `dir` and sees nothing of the user's environment.
fn jdk_command(java_home: &Path, tool: &str, dir: &Path) -> Command {
    let mut command = Command::new(java_home.join("bin").join(tool));
    command.env_clear().env("LC_ALL", "C.UTF-8").current_dir(dir).args(JVM_ARGUMENTS);
    command
}
