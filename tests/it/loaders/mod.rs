//! The generated Python and Java loaders, on releases that these tests share.

mod both;
mod java;
mod python;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::clients::{Site, file_url, java};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{NO_IMAGES, Project, Run, fixture};

/// A release of `cpu` and `gpu-cu101` on the stand-in toolkit, with its wheels installed.
struct Released {
    project: Project,
    site: Site,
}

fn release(more: &str) -> Released {
    let project = Project::pinned().with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}{NO_IMAGES}{more}")).tool("release").ok();
    Released {
        site: Site::install(&file_url(&project.path("dist/repo/simple")), &["demo-native[cpu,gpu-cu101]"]),
        project,
    }
}

/// Leaves the SDK to the user.
static EXTERNAL: LazyLock<Released> = LazyLock::new(|| release(""));
/// Ships the SDK in its wheels and jars.
static BUNDLED: LazyLock<Released> = LazyLock::new(|| release(fixture!("matrix/bundled-wheels-and-jars.toml")));

const MAIN: &str = "local.demo.NativeLoader";

impl Released {
    fn jars(&self) -> Vec<PathBuf> {
        ["", "cpu", "gpu-cu101"].map(|variant| self.project.artifact("jar", variant)).into()
    }

    /// Each loader as a program that prints its variant, with these folders on the library path.
    fn loaders(&self, dirs: &[PathBuf]) -> [Command; 2] {
        let mut python = self.site.python();
        let mut java = java(&self.project.dir, &self.jars());
        python.args(["-m", "demo_native"]);
        java.arg(MAIN);
        [python, java].map(|mut loader| {
            loader.env("LD_LIBRARY_PATH", std::env::join_paths(dirs).unwrap());
            loader
        })
    }
}
