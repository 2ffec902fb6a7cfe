//! Compiles the Java loader with the pinned JDK, once for each set of sources.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::formats::packer::Packer;
use crate::plan::Plan;
use crate::sdk::cache::{Area, Cache};
use crate::sdk::installed::Sdk;
use crate::sdk::lock::LockFile;
use crate::sdk::pins::Pins;
use crate::sys::digest::Sha256;
use crate::sys::{files, process, progress, template};

pub const CLASSES: &str = "classes";
pub const JAVADOC: &str = "javadoc";

const JAVAC: [&str; 6] = ["--release=8", "-encoding", "UTF-8", "-Xlint:-options", "-d", CLASSES];
const DOCS: [&str; 9] =
    ["-locale", "en_US", "-encoding", "UTF-8", "-quiet", "-notimestamp", "-Xdoclint:none", "-d", JAVADOC];

/// Each file of the loader, by its path in the jar.
pub fn sources(plan: &Plan) -> Result<Vec<(String, String)>> {
    let package = &plan.names.java_package;
    let values = json!({ "package": package, "name": plan.name, "env_prefix": plan.names.env_prefix });
    let render = |file: String| {
        Ok((format!("{}/{file}", package.replace('.', "/")), template::render(&format!("java/{file}"), &values)?))
    };
    template::names("java").into_iter().map(render).collect()
}

/// The cache's entry for these sources, once compiled.
pub fn dir(plan: &Plan, cache: &Cache, lock: &LockFile, sources: &[(String, String)]) -> Result<PathBuf> {
    let pins = Pins::of_jdk(plan, lock)?;
    let installed = (!pins.paths.is_empty()).then(|| Sdk::install(pins.clone(), plan.host, cache)?.fingerprint());
    let key = Sha256::of_value(&(&pins, installed.transpose()?, sources, JAVAC, DOCS))?;
    Ok(cache.dir(Area::Loaders).join(key.short()))
}

/// Returns the folder of `CLASSES` and `JAVADOC`.
pub(super) fn compile(packer: &Packer<'_>, sources: &[(String, String)]) -> Result<PathBuf> {
    let (plan, cache) = (packer.plan, packer.cache);
    let dir = dir(plan, cache, packer.lock, sources)?;
    let tree = cache.tree(&dir, "the Java loader", |root| {
        let jdk = Sdk::install(Pins::of_jdk(plan, packer.lock)?, plan.host, cache)?;
        let is_fetched_tool = jdk.pins.paths.is_empty() && jdk.pins.sdk.is_empty();
        let home = if is_fetched_tool { jdk.tools.root.join("lib/jvm") } else { jdk.main_root().to_owned() };
        progress::status("Compiling", "the Java loader");
        sources.iter().try_for_each(|(name, source)| files::write(&root.join(name), source))?;
        // Fonts are a later JDK's, and would be most of the jar.
        for (tool, arguments, more) in
            [("javac", &JAVAC[..], None), ("javadoc", &DOCS[..], is_fetched_tool.then_some("--no-fonts"))]
        {
            let mut command = Command::new(home.join("bin").join(tool));
            command
                .env_clear()
                .env("LC_ALL", "C.UTF-8")
                .current_dir(root)
                .args(["-J-XX:TieredStopAtLevel=1", "-J-XX:-UsePerfData"]);
            process::run(command.args(arguments).args(more).args(sources.iter().map(|(name, _)| name)))?;
        }
        Ok(())
    });
    Ok(tree.context("cannot compile the Java loader")?.root)
}
