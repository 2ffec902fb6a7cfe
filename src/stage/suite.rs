//! The tests that a stage carries in `tests/`, so that they can run without sources or a compiler.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Stage, digests, first_difference};
use crate::sys::digest::Sha256;
use crate::sys::{files, json};

pub const TESTS: &str = "tests";
/// Below `tests/`: the project's `test-files`, laid out as in the project.
pub const FILES: &str = "files";
pub const SMOKE_SHARED: &str = "smoke-shared";
pub const SMOKE_STATIC: &str = "smoke-static";
const SUITE: &str = "suite.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Suite {
    /// Of all that the tests were made from.
    pub fingerprint: Sha256,
    pub programs: Vec<Program>,
    /// Where the programs run, relative to the project.
    pub working_dir: PathBuf,
    /// A test whose name holds this needs the device.
    pub device_filter: Option<String>,
    pub command: Option<Vec<String>>,
    pub device_command: Option<Vec<String>>,
    /// What starts a program of the stage's platform on another.
    pub runner: Vec<String>,
    /// The platform's `sysroot` key, for the runner.
    pub sysroot: Option<String>,
    pub files: BTreeMap<String, Sha256>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    /// Its name in `tests/`.
    pub name: String,
    /// It takes libtest's `--list` and `--exact`. Otherwise it is one test.
    pub libtest: bool,
}

fn own_digests(tests: &Path) -> Result<BTreeMap<String, Sha256>> {
    let mut found = digests(tests, &["."])?;
    found.remove(&format!("./{SUITE}"));
    Ok(found)
}

impl Suite {
    /// Completes the suite in `tests`, whose files are all there.
    pub fn seal(self, tests: &Path) -> Result<()> {
        json::write(&tests.join(SUITE), &Self { files: own_digests(tests)?, ..self })
    }

    pub fn open(stage: &Stage) -> Result<Self> {
        let (tests, shown) = (stage.dir.join(TESTS), files::display(&stage.dir));
        if !tests.join(SUITE).is_file() {
            bail!("{shown} holds no tests\nhelp: run `xtask-dist test --no-run` where it is built, then copy it");
        }
        let suite: Self = json::read(&tests.join(SUITE))?;
        let mut found = own_digests(&tests)?;
        // Tests may leave files of their own.
        found.retain(|name, _| suite.files.contains_key(name));
        if let Some(name) = first_difference(&suite.files, &found) {
            bail!("{name} in {shown}/{TESTS} is not as it was staged\nhelp: stage or copy the tests again");
        }
        Ok(suite)
    }
}

/// A smoke program of the stage, if the core has one.
pub fn smoke(stage: &Stage, name: &str) -> Option<PathBuf> {
    Some(stage.dir.join(TESTS).join(name)).filter(|path| path.is_file())
}
