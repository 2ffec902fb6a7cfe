//! Compiles a variant's tests into its stage.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::SourceTests;
use crate::build::Job;
use crate::build::cargo::Cargo;
use crate::build::toolchain::Toolchain;
use crate::project::core::Builder;
use crate::stage::Stage;
use crate::stage::suite::{FILES, Program, SMOKE_SHARED, SMOKE_STATIC, Suite, TESTS};
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::{files, process};

/// In the help text of libtest, and of the harnesses that take its arguments.
const LIBTEST: &[u8] = b"List all tests and benchmarks";

/// Brings the stage's tests up to date.
pub fn stage<'a>(job: &'a Job<'a>, toolchain: &'a Toolchain, stage: &Stage) -> Result<(Suite, SourceTests<'a>)> {
    let (core, table, root) = (job.sources, &job.plan.settings.core.tests, &job.plan.settings.root);
    let mut sources = SourceTests { root, env: &toolchain.env, doctests: None };
    let (mut programs, mut inputs, mut working_dir) = (BTreeMap::new(), Vec::<PathBuf>::new(), PathBuf::new());
    if let (Builder::Cargo(krate), None) = (&job.core.builder, &table.command) {
        let cargo = Cargo::new(job, toolchain, krate)?;
        for artifact in cargo.test_artifacts().context("cannot build the tests")? {
            match artifact.executable.filter(|_| artifact.profile.test) {
                Some(path) => {
                    let kind = artifact.target.kind.first().filter(|_| !artifact.target.is_test());
                    let name =
                        kind.map_or(artifact.target.name.clone(), |kind| format!("{kind}.{}", artifact.target.name));
                    programs.insert(name + ".test", PathBuf::from(path));
                }
                // The library's metadata holds its documentation.
                None => inputs.extend(
                    artifact
                        .filenames
                        .into_iter()
                        .filter(|path| krate.has_doctests && path.extension() == Some("rlib"))
                        .map(PathBuf::from),
                ),
            }
        }
        if krate.has_doctests && !toolchain.is_cross() {
            sources.doctests.insert(cargo.command("test")).arg("--doc");
        }
        working_dir = krate.dir.strip_prefix(root).unwrap_or(Path::new("")).to_owned();
    }
    inputs.extend(programs.values().chain(&core.smoke).chain(&core.test_files).cloned());
    let commands = table.command.iter().chain(&table.device_command).flatten();
    let scripts: Vec<PathBuf> =
        commands.map(|word| root.join(word)).filter(|path| path.starts_with(root) && path.is_file()).collect();
    // The library's own bytes may stay the same when the SDK that it loads does not.
    inputs.extend(stage.info.runtime.libraries.iter().filter_map(|it| job.sdk.library(&it.name)));
    let digests = inputs.iter().chain(&scripts).map(|path| file_digest::sha256(path)).collect::<Result<Vec<_>>>()?;
    let fingerprint = Sha256::of_value(&(digests, &stage.info.files, job.plan.settings.fingerprint))?;
    if let Some(suite) = Suite::open(stage).ok().filter(|suite| suite.fingerprint == fingerprint) {
        return Ok((suite, sources));
    }

    files::write_dir(&stage.dir.join(TESTS), |dir| {
        let mut suite = Suite {
            fingerprint,
            programs: Vec::new(),
            working_dir,
            device_filter: table.device_filter.clone(),
            command: table.command.clone(),
            device_command: table.device_command.clone(),
            runner: job.variant.settings.runner.clone(),
            sysroot: job.variant.settings.sysroot.clone(),
            files: BTreeMap::new(),
        };
        for (name, path) in programs {
            toolchain.strip("--strip-debug", &path, &dir.join(&name))?;
            suite
                .programs
                .push(Program { name, libtest: memchr::memmem::find(&files::map(&path)?, LIBTEST).is_some() });
        }
        for path in core.test_files.iter().chain(&scripts) {
            let place = path.strip_prefix(root).ok().filter(|place| files::is_below(place));
            let place = place
                .with_context(|| format!("the test file {} lies outside the folder of matrix.toml", path.display()))?;
            files::copy(path, &dir.join(FILES).join(place))?;
        }
        core.smoke.iter().try_for_each(|source| link_smoke(toolchain, stage, source, dir))?;
        suite.seal(dir)
    })?;
    Ok((Suite::open(stage)?, sources))
}

/// Links the program to each shipped library, as a user of the stage would.
fn link_smoke(toolchain: &Toolchain, stage: &Stage, source: &Path, dir: &Path) -> Result<()> {
    let link = |name: &str, library: &Path, flags: &[String]| {
        let mut cc = toolchain.compile()?;
        cc.arg("-I").arg(stage.dir.join("include")).args([source, library]).args(&toolchain.link);
        cc.args(["-s", "-Wl,--as-needed,--disable-new-dtags,-rpath,$ORIGIN/../lib"]).args(flags).arg("-lm");
        process::run(cc.arg("-o").arg(dir.join(name)))
            .with_context(|| format!("cannot link the smoke program to {}", files::name(library)))
    };
    link(SMOKE_SHARED, &stage.shared_library(), &[])?;
    stage.static_library().map(|library| link(SMOKE_STATIC, &library, &stage.info.static_link)).transpose().map(drop)
}
