//! A warm cache that the user can only read, as in a CI image.

use std::process::Command;

use crate::support::{Project, Run, fixture, snapshot};

/// Takes the right to write from the cache for as long as it lives.
struct ReadOnly<'a>(&'a Project);

impl<'a> ReadOnly<'a> {
    fn new(project: &'a Project) -> Self {
        project.sh(r#"chmod -R a+rX,a-w "$1""#).arg(&project.cache).ok();
        Self(project)
    }

    fn tool(&self, arguments: &str) -> Command {
        let tool = self.0.tool(arguments);
        let mut shell = self.0.sh(fixture!("sdk/without-root.sh"));
        shell.arg(tool.get_program()).args(tool.get_args()).env("XTASK_DIST_CACHE", &self.0.cache);
        shell
    }
}

impl Drop for ReadOnly<'_> {
    fn drop(&mut self) {
        self.0.sh(r#"chmod -R u+w "$1""#).arg(&self.0.cache).ran();
    }
}

#[test]
#[ignore = "needs network"]
fn what_sdk_fetch_leaves_is_enough_for_the_same_release_in_every_format() {
    let project = Project::with_own_cache();
    project.c_matrix("").tool("sdk fetch").ok();
    let before = snapshot(&project.cache);

    let cache = ReadOnly::new(&project);
    cache.tool("release --offline --locked").ok().says("archive jar wheel image");
    cache.tool("test --offline --stage dist/stage/linux-x86_64-cpu").ok();
    let packages = snapshot(project.path("dist/packages"));
    assert_eq!(snapshot(&project.cache), before);
    drop(cache);

    project.sh("rm -r dist").ok();
    project.tool("release --offline --locked").ok();
    assert_eq!(snapshot(project.path("dist/packages")), packages);
}

#[test]
fn a_cache_without_its_lock_files_serves_and_what_it_lacks_is_named() {
    let project = Project::bare();
    project.c_matrix("").tool("release").ok();
    project.sh(r#"rm -r dist "$1/locks""#).arg(&project.cache).ok();
    let cache = ReadOnly::new(&project);
    cache.tool("release --offline").ok();
    cache.tool("sdk gc").fails(1).says("is read-only");

    let digest = "0".repeat(64);
    project.c_matrix(format!("[variants.backend.cpu]\nurl = 'kit.tar.gz'\nsha256 = '{digest}'"));
    cache.tool("build").fails(1).says("is read-only, and has no intact copy of kit.tar.gz").says("sdk fetch");
}
