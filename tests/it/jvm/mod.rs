//! What users of the JVM get: JNI cores, programs and data in jars, and the `-platform` artifacts.

mod class_loaders;
mod platform;
mod products;

use std::path::PathBuf;

use crate::support::clients::tool;
use crate::support::{Project, Run, fixture, sh};

/// The tables that leave only archives and jars.
const ONLY_JARS: &str = concat!(fixture!("matrix/no-images.toml"), fixture!("matrix/no-wheels.toml"));

/// The loader's jar and that of `cpu`.
fn jars(project: &Project) -> Vec<PathBuf> {
    ["", "cpu"].map(|variant| project.artifact("jar", variant)).into()
}

/// Java 8, this machine's Java, and the newest one, with which the project's loader was compiled.
fn every_java(project: &Project) -> [PathBuf; 3] {
    let newest = sh(fixture!("jvm/newest-java.sh"), [&project.cache]).ok().stdout;
    [tool("java8/bin/java"), "java".into(), newest.trim().into()]
}
