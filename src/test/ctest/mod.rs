//! The tests of a CMake project. CTest runs them, with their fixtures and properties, and each counts on its own.
//!
//! After a build they run in its directory. A stage, the directory with one variant's build, has their commands and
//! the files that those name, so that they also run on another machine.

mod run;
mod staging;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(super) use self::run::run;
pub(super) use self::staging::CtestStaging;
use crate::plan::platform::Platform;
use crate::sdk::pins::Pins;

/// What stands for the build directory, and for the directory of CMake's programs, in a test's command and properties.
const BUILD_PLACEHOLDER: &str = "{xtask-dist-build}";
const CMAKE_PLACEHOLDER: &str = "{xtask-dist-cmake}";
/// The directory of the staged tests that has the files from the build directory.
const BUILD_FILES: &str = "build";

/// The contents of `ctest/suite.json`. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub struct CtestSuite {
    /// The CMake that the project was built with, and the platform that this runs on.
    pub pins: Pins,
    pub host: Platform,
    /// The directories below the build directory, in which a test may write.
    dirs: Vec<PathBuf>,
    /// The tests, in CTest's order.
    tests: Vec<Test>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Test {
    name: String,
    /// Its program and arguments. It is empty if the program was not built.
    command: Vec<String>,
    /// Whether the platform's emulator starts the command.
    is_emulated: bool,
    properties: Vec<Property>,
    /// Whether its program links to a library that is shipped, and does not insist on the build's own copy.
    links_to_product: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Property {
    name: String,
    /// Its value as CMake writes it, with `;` between the items of a list.
    value: String,
}
