//! The stand-in GPU machine, whose files are outside the project so that changing them changes no source.

use std::path::PathBuf;

use super::steps::Host;
use crate::support::Project;

const DRIVER_VERSION: &str = "418.39";
/// The device test fails while this file exists.
const BROKEN: &str = "device-is-broken";
/// The device test creates this file.
const RAN: &str = "device-test-ran";

pub struct Machine {
    files: Project,
    driver_with_device: PathBuf,
    driver_without_device: PathBuf,
}

impl Machine {
    pub fn new() -> Self {
        let files = Project::bare().with_toolkit();
        let driver_with_device = files.driver(DRIVER_VERSION, &[75]);
        let driver_without_device = files.driver(DRIVER_VERSION, &[]);
        Self { files, driver_with_device, driver_without_device }
    }

    pub fn dir(&self) -> PathBuf {
        self.files.dir.clone()
    }

    /// The stand-in toolkit, of which each project gets a copy.
    pub fn toolkit(&self) -> PathBuf {
        self.files.path("toolkit")
    }

    /// Installs the host's driver, and returns its directory.
    ///
    /// That is always the same, because a changed library path could cause a rebuild that hides a stale library.
    pub fn install_driver(&self, host: Host) -> PathBuf {
        let driver = match host {
            Host::WithDevice => &self.driver_with_device,
            Host::WithoutDevice => &self.driver_without_device,
        };
        self.remove("driver");
        std::os::unix::fs::symlink(driver, self.files.path("driver")).unwrap();
        self.files.path("driver")
    }

    pub fn break_device(&self) {
        self.files.write(BROKEN, "");
    }

    pub fn repair_device(&self) {
        self.remove(BROKEN);
    }

    /// Returns whether the device test has run since the last call.
    pub fn take_device_test_ran(&self) -> bool {
        self.remove(RAN)
    }

    /// Removes a file, and returns whether it existed.
    fn remove(&self, name: &str) -> bool {
        let path = self.files.path(name);
        let exists = path.exists();
        if exists {
            fs_err::remove_file(path).unwrap();
        }
        exists
    }
}
