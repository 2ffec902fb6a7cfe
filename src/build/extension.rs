//! What is particular to a core that is a Python extension module: the stable ABI, and how PyO3 is set up.
//!
//! A module on the stable ABI (abi3) works with every CPython from some version on, so a variant is built only once.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, anyhow};

use super::cargo::variant_features;
use super::link::line::Arg;
use super::toolchain::Toolchain;
use super::{BuildOptions, Job, cargo_home};
use crate::binary::BinaryFormat;
use crate::os;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::project::cargo::{self, Crate};
use crate::project::core::Core;
use crate::project::dependencies::Features;
use crate::project::python::PYO3_CRATES;
use crate::sys::error::{ConfigError, Help};
use crate::sys::process::Env;
use crate::sys::version::NumericVersion;
use crate::sys::{files, process};

/// The oldest Python that the generated loader runs on.
pub const OLDEST_PYTHON: &[u64] = &[3, 9];
/// The linker script that stands for Python's library in the crate's tests. The module itself must not link to it.
pub const TEST_LIBRARY: &str = "xtask-dist-python";
/// Prints the interpreter's path and version, and the path of its shared library if it has one.
const DESCRIBE_PYTHON: &str = "import sys, sysconfig; v = sysconfig.get_config_var; print(sys.executable); \
    print('%d.%d' % sys.version_info[:2]); print('%s/%s' % (v('LIBDIR'), v('INSTSONAME')))";

/// The stable ABI that a crate is compiled for.
#[derive(Debug, PartialEq)]
enum StableAbi {
    /// That of the version which a feature such as `abi3-py39` names.
    Since(NumericVersion),
    /// That of the interpreter which PyO3 is shown.
    OfInterpreter,
}

/// How one variant's extension module is built.
#[derive(Debug)]
pub struct ExtensionBuild {
    pub stable_abi: NumericVersion,
    /// The environment variables for Cargo.
    pub env: Env,
    /// The arguments with which a test program gets the symbols that the interpreter gives the module.
    pub test_link_arguments: Vec<String>,
}

/// The `python3` of this machine.
#[derive(Debug)]
struct Interpreter {
    path: String,
    version: NumericVersion,
    library: PathBuf,
}

/// Returns whether the interpreter defines `symbol` for the modules that it loads.
pub fn is_python_symbol(symbol: &str) -> bool {
    symbol.starts_with("Py") || symbol.starts_with("_Py")
}

/// Returns the oldest Python that the project supports, for a module that does not say which ABI it needs.
pub fn oldest_python(core: &Core) -> NumericVersion {
    let clauses = core.pyproject.project.requires_python.as_deref().unwrap_or_default().split(',').map(str::trim);
    let floors = clauses.filter_map(|clause| clause.strip_prefix(">=").or(clause.strip_prefix("~=")));
    let versions = floors.filter_map(|text| text.trim().parse::<NumericVersion>().ok());
    let minors = versions.map(|version| NumericVersion::new(&[version.part(0), version.part(1)]));
    minors.fold(NumericVersion::new(OLDEST_PYTHON), Ord::max)
}

/// Returns the latest Python that a `-DPy_LIMITED_API` in the compilers' `commands` names.
pub fn limited_api(commands: &str) -> Option<NumericVersion> {
    let values = commands.split("-DPy_LIMITED_API=0x").skip(1);
    let digits = values.filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next());
    let latest = digits.filter_map(|digits| u32::from_str_radix(digits, 16).ok()).max()?;
    let [major, minor, ..] = latest.to_be_bytes();
    Some(NumericVersion::new(&[major.into(), minor.into()]))
}

/// Fails if the core is a crate and an extension module, and the variant is not built for the stable ABI.
pub fn check(plan: &Plan, core: &Core, variant: &Variant, options: BuildOptions) -> Result<()> {
    if let Some(krate) = core.builder.krate().filter(|_| plan.extension().is_some()) {
        stable_abi(core, krate, variant, &variant_features(plan, core, krate, variant)?, options)?;
    }
    Ok(())
}

/// Asks Cargo which stable ABI the crate is compiled for with these `features`. Fails if it is not for one.
fn stable_abi(
    core: &Core,
    krate: &Crate,
    variant: &Variant,
    features: &Features,
    options: BuildOptions,
) -> Result<StableAbi> {
    let mut tree = cargo::command();
    tree.current_dir(&krate.dir).args(["tree", "--edges=normal", "--prefix=none", "--format={f} {p}", "--target"]);
    tree.arg(variant.platform.names().triple).args(cargo_home::flags(krate, options));
    tree.args(features.named.iter().flat_map(|name| ["--features", name]));
    let listing = process::run(tree.args((!features.default).then_some("--no-default-features")))?;
    if let Some(abi) = parse_tree(&listing, oldest_python(core)) {
        return Ok(abi);
    }
    let oldest = oldest_python(core);
    let error =
        ConfigError::new(format!("the extension module of {} is not built for Python's stable ABI", variant.name));
    Err(error
        .help(format!(
            "add `features = [\"abi3-py3{}\"]` to the dependency pyo3 in Cargo.toml; one build then serves Python \
             {oldest} and all later versions",
            oldest.part(1)
        ))
        .into())
}

/// Finds the ABI in lines of the form `feature,feature name vVERSION`. A crate without PyO3 is taken at its word.
fn parse_tree(listing: &str, promised: NumericVersion) -> Option<StableAbi> {
    let mut features = Vec::new();
    for (list, rest) in listing.lines().filter_map(|line| line.split_once(' ')) {
        if PYO3_CRATES.iter().any(|name| rest.starts_with(&format!("{name} v"))) {
            features.extend(list.split(','));
        }
    }
    if features.is_empty() {
        return Some(StableAbi::Since(promised));
    }
    match features.iter().filter_map(|feature| feature.strip_prefix("abi3-py3")?.parse().ok()).min() {
        Some(minor) => Some(StableAbi::Since(NumericVersion::new(&[3, minor]))),
        None => features.contains(&"abi3").then_some(StableAbi::OfInterpreter),
    }
}

impl ExtensionBuild {
    pub fn new(job: &Job<'_>, toolchain: &Toolchain, krate: &Crate, features: &Features) -> Result<Self> {
        let interpreter = Interpreter::find();
        let mut env = Env::from([("PYO3_BUILD_EXTENSION_MODULE".to_owned(), "1".to_owned())]);
        let stable_abi = match (stable_abi(job.core, krate, job.variant, features, job.options)?, &interpreter) {
            (StableAbi::Since(version), _) => {
                // The module then does not depend on this machine's Python, and can be cross-built.
                env.insert("PYO3_NO_PYTHON".to_owned(), "1".to_owned());
                version
            }
            (StableAbi::OfInterpreter, Some(interpreter)) if !job.is_cross() => {
                env.insert("PYO3_PYTHON".to_owned(), interpreter.path.clone());
                env.insert("PYO3_ENVIRONMENT_SIGNATURE".to_owned(), interpreter.version.to_string());
                interpreter.version.clone()
            }
            (StableAbi::OfInterpreter, _) => {
                let error =
                    anyhow!("PyO3's feature `abi3` takes its version from a Python, and there is none for this");
                return Err(error.help("name the oldest version in its place, such as `abi3-py39`"));
            }
        };
        let library = interpreter.map(|interpreter| interpreter.library).filter(|_| !job.is_cross());
        let is_elf = job.format() == BinaryFormat::Elf;
        let test_link_arguments = if is_elf { link_to_python(toolchain, library)? } else { Vec::new() };
        Ok(Self { stable_abi, env, test_link_arguments })
    }
}

/// Returns the arguments that link a program to Python's shared `library`, if there is one and the program needs it.
///
/// They name only the work directory, so that the dependencies are not compiled again for another interpreter.
fn link_to_python(toolchain: &Toolchain, library: Option<PathBuf>) -> Result<Vec<String>> {
    let dir = toolchain.work.join("python");
    let mut script = "/* This machine has no shared library of Python. */\n".to_owned();
    if let Some(library) = library.filter(|path| path.is_file() && files::name(path).contains(".so")) {
        let link = dir.join(files::name(&library));
        files::create_parent(&link)?;
        files::remove(&link)?;
        os::symlink(&library, &link)?;
        script = format!("INPUT(AS_NEEDED(\"{}\"))\n", link.display());
    }
    files::write(&dir.join(format!("lib{TEST_LIBRARY}.so")), script)?;
    let mut args = vec![format!("-L{}", dir.display()), format!("-l{TEST_LIBRARY}")];
    args.extend(Arg::linker(["-rpath", &dir.display().to_string()]).words());
    Ok(args)
}

impl Interpreter {
    fn find() -> Option<Self> {
        let printed = process::run(Command::new("python3").args(["-I", "-c", DESCRIBE_PYTHON])).ok()?;
        let [path, version, library] = printed.lines().collect::<Vec<_>>()[..] else { return None };
        Some(Self { path: path.to_owned(), version: version.parse().ok()?, library: library.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_limited_api_counts_however_it_is_spelt() {
        let version = |commands: &str| limited_api(commands).map(|version| version.to_string());
        assert_eq!(version("-DPy_LIMITED_API=0x03090000 -DPy_LIMITED_API=0x30C00f0\n").as_deref(), Some("3.12"));
        assert_eq!(version("-DPy_LIMITED_API=3 -DOTHER=0x030c0000"), None);
    }

    fn abi(listing: &str) -> Option<StableAbi> {
        parse_tree(listing, NumericVersion::new(&[3, 11]))
    }

    #[test]
    fn the_oldest_version_that_a_feature_names_counts() {
        let listing = " demo v1.0.0\nabi3,abi3-py310,abi3-py39,default pyo3 v0.25.1\nabi3 pyo3-ffi v0.25.1";
        assert_eq!(abi(listing), Some(StableAbi::Since(NumericVersion::new(&[3, 9]))));
        assert_eq!(abi("abi3,default pyo3 v0.25.1"), Some(StableAbi::OfInterpreter));
        assert_eq!(abi(" demo v1.0.0"), Some(StableAbi::Since(NumericVersion::new(&[3, 11]))));
    }

    #[test]
    fn only_the_features_of_pyo3_count() {
        assert_eq!(abi("abi3 demo v1.0.0\nabi3 pyo3-log v1.0.0\ndefault,macros pyo3 v0.25.1"), None);
        assert_eq!(abi(" pyo3-ffi v0.25.1"), None);
    }
}
