//! The project on disk, with an SDK of its own next to it, and how each step is carried out there.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::expected::BAD_FIXTURE;
use super::machine::Machine;
use super::steps::{Input, Invocation, Values};
use crate::support::{Project, Ran, Run, fill, fixture, read, sh, sha256, strings, write};

/// The SDK's run-time library that steps change.
const SDK_LIBRARY: &str = "lib/libcudart.so.10.1.243";
/// A time long ago, in seconds since 1970.
const LONG_AGO: u64 = 1_500_000_000;

/// How the library is built. Each writes a header for its variant among the sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Core {
    Crate,
    /// An in-tree `make` without header dependencies.
    Make,
    /// The same, with `inputs` in the matrix.
    MakeWithInputs,
}

/// What stays the same during a sequence.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub core: Core,
    /// Whether the first state of the project is committed to git.
    pub has_git: bool,
}

pub struct Checkout<'a> {
    project: Project,
    core: Core,
    machine: &'a Machine,
    values: Values,
}

impl<'a> Checkout<'a> {
    /// Writes the project into a new directory called `name`, with every input at 0 and nothing built or cached.
    pub fn new(name: &str, setup: Setup, machine: &'a Machine) -> Self {
        let project = Project::bare_in(name);
        project.sh("rm demo.c demo.h build.sh smoke.c").ok();
        sh(r#"cp -a "$1" "$2""#, [&machine.toolkit(), &project.path("../toolkit")]).ok();
        let core_table = match setup.core {
            Core::Crate => fixture!("model/crate/core.toml"),
            Core::Make => fixture!("model/make/core.toml"),
            Core::MakeWithInputs => &[fixture!("model/make/core.toml"), fixture!("model/make/inputs.toml")].concat(),
        };
        project.matrix(format!("{core_table}{}", fixture!("model/common/variants.toml")));
        if setup.core == Core::Crate {
            project.write("Cargo.toml", fixture!("model/crate/Cargo.toml.in"));
            project.write("build.rs", fixture!("model/crate/build.rs")).copy_fixture("model/crate/dependency");
        } else {
            project.write("Makefile", fixture!("model/make/Makefile.in"));
        }
        let mut checkout = Self { project, core: setup.core, machine, values: Values::default() };
        checkout.set_all(Values::default());
        if setup.has_git {
            checkout.commit();
        }
        checkout
    }

    /// Commits at a fixed time, so that every checkout of a sequence has the same commit.
    fn commit(&self) {
        self.project.write(".gitignore", fixture!("model/common/ignored.txt"));
        let date = format!("{LONG_AGO} +0000");
        let mut commit = self.project.sh(fixture!("demo/commit.sh"));
        commit.env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date).ok();
    }

    pub fn set_all(&mut self, values: Values) {
        for input in Input::ALL {
            self.set(input, values.get(input));
        }
    }

    /// Changes an input. All values of a file give it the same size.
    pub fn set(&mut self, input: Input, value: u64) {
        self.values.set(input, value);
        if input.is_file() {
            write(self.path(input), self.contents(input, value));
        }
    }

    fn path(&self, input: Input) -> PathBuf {
        let is_crate = self.core == Core::Crate;
        self.project.path(match input {
            Input::Source if is_crate => "src/lib.rs",
            Input::Source => "demo.c",
            Input::Test if is_crate => "src/tests.rs",
            Input::Test => "check.sh",
            Input::Header => "include/demo.h",
            Input::Fixture => "data/input",
            Input::SdkHeader => "../toolkit/include/near.h",
            Input::SdkDeepHeader => "../toolkit/include/vendor/detail/impl/deep.h",
            Input::SdkData => "../toolkit/share/vendor/tables/data.h",
            Input::SdkLibrary => return self.project.path("../toolkit").join(SDK_LIBRARY),
            Input::Variable | Input::Version | Input::SourceDateEpoch => panic!("{input:?} is not a file"),
        })
    }

    fn contents(&self, input: Input, value: u64) -> Vec<u8> {
        let is_crate = self.core == Core::Crate;
        let machine = self.machine.dir();
        let source = |template| fill(template, &[("value", &value)]);
        let sdk_header = |name: &str| fill(fixture!("model/common/sdk.h.in"), &[("name", &name), ("value", &value)]);
        let test = |template| {
            fill(template, &[("value", &value), ("machine", &machine.display()), ("bad_fixture", &BAD_FIXTURE)])
        };
        let text = match input {
            Input::Source if is_crate => source(fixture!("model/crate/lib.rs.in")),
            Input::Source => source(fixture!("model/make/demo.c.in")),
            Input::Test if is_crate => test(fixture!("model/crate/tests.rs.in")),
            Input::Test => test(fixture!("model/make/check.sh.in")),
            Input::Header => source(fixture!("model/common/demo.h.in")),
            Input::Fixture => value.to_string(),
            Input::SdkHeader => sdk_header("NEAR"),
            Input::SdkDeepHeader => sdk_header("DEEP"),
            Input::SdkData => sdk_header("DATA"),
            // A library still loads with a byte after its end.
            Input::SdkLibrary => {
                let library = fs_err::read(self.machine.toolkit().join(SDK_LIBRARY)).unwrap();
                return [library, value.to_string().into_bytes()].concat();
            }
            Input::Variable | Input::Version | Input::SourceDateEpoch => panic!("{input:?} is not a file"),
        };
        text.into_bytes()
    }

    pub fn set_time_back(&self, input: Input) {
        let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(LONG_AGO);
        fs_err::File::open(self.path(input)).unwrap().into_file().set_modified(long_ago).unwrap();
    }

    pub fn delete_dist(&self) {
        self.project.sh("rm -rf dist").ok();
    }

    /// Runs the tool. An input that is not a file is left unset while its value is 0.
    pub fn run(&self, Invocation { subcommand, jobs, host }: Invocation) -> Ran {
        let mut tool = self.project.tool(&format!("{subcommand:?} --json -j{jobs}").to_lowercase());
        tool.env("LD_LIBRARY_PATH", self.machine.install_driver(host));
        if let minor @ 1.. = self.values.get(Input::Version) {
            tool.args(["--set-version", &format!("1.{minor}.0")]);
        }
        if let setting @ 1.. = self.values.get(Input::Variable) {
            tool.env("MODEL_SETTING", setting.to_string());
        }
        if let hours @ 1.. = self.values.get(Input::SourceDateEpoch) {
            tool.env("SOURCE_DATE_EPOCH", (LONG_AGO + hours * 3600).to_string());
        }
        tool.ran()
    }

    /// Returns the text with this `start` in which a variant's staged library names what it was built from.
    pub fn staged_description(&self, variant: &str, start: &str) -> String {
        let library = fs_err::read(self.project.stage(variant).join("lib/libdemo.so")).unwrap();
        let text = String::from_utf8_lossy(&library);
        let start = text.find(start).expect("the library has a description");
        text[start..].split_inclusive('>').next().unwrap().to_owned()
    }

    /// Returns the value that a variant's staged header defines, if the stage has that header.
    pub fn staged_define(&self, variant: &str, header: &str) -> Option<String> {
        let path = self.project.stage(variant).join("include").join(header);
        path.exists().then(|| read(path).split('"').nth(1).unwrap().to_owned())
    }

    /// Returns the path and the digest of each package that the manifest lists.
    pub fn packages(&self) -> Vec<String> {
        let paths = strings(&self.project.json("dist/manifest.json")["artifacts"], "path");
        paths.iter().map(|path| format!("{path} {}", sha256(self.project.path("dist").join(path)))).collect()
    }
}
