//! From a core's sources to an audited stage.

mod audit;
pub mod cargo;
pub mod cargo_home;
mod command;
pub mod compiler;
mod environment;
mod exports;
mod install;
pub mod probe;
mod runtime;
mod seal;
pub mod toolchain;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::probe::Probes;
use self::toolchain::Toolchain;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::project::core::Builder;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sdk::Network;
use crate::sdk::installed::Sdk;
use crate::stage::evidence::{EVIDENCE, JUNIT};
use crate::stage::origin::Origin;
use crate::stage::{self, Info, Ingredient, Profile, Stage};
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::{files, timings};

/// What every step needs to know of one variant's build.
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub core: &'a Core,
    pub sources: &'a Sources,
    pub variant: &'a Variant,
    pub sdk: &'a Sdk,
    pub cache: &'a Path,
    pub out: &'a Path,
    pub origin: &'a Origin,
    pub probes: &'a Probes,
    pub options: BuildOptions,
    pub freshness: Freshness,
}

/// Whether the crate's last build may stand.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    AskCargo,
    Rebuild,
}

#[derive(Clone, Copy, Debug)]
pub struct BuildOptions {
    pub profile: Profile,
    pub network: Network,
    pub locked: bool,
    pub jobs: Option<usize>,
}

/// What a builder leaves.
struct Output {
    library: Library,
    /// Each header's place below `include/`, and its source.
    headers: Vec<(PathBuf, PathBuf)>,
    /// Each licence text's place below `licenses/`, and its source.
    licenses: Vec<(String, PathBuf)>,
    ingredients: Vec<Ingredient>,
}

enum Library {
    Static(seal::Unsealed),
    /// Shipped as it is, but for its debug information.
    Shared(PathBuf),
}

pub struct Built {
    pub stage: Stage,
    /// Nothing had changed, so the stage was left alone.
    pub fresh: bool,
}

pub fn build(job: &Job<'_>, toolchain: &Toolchain) -> Result<Built> {
    // Before a compile that may take long.
    runtime::files(job)?;
    let mut output = timings::step("compile", &job.variant.name, || match &job.core.builder {
        Builder::Cargo(krate) => cargo::Cargo::new(job, toolchain, krate)?.library(),
        Builder::Command(words) => command::build(job, toolchain, words, &job.sources.inputs),
    })?;
    output.headers.extend(job.sources.headers.iter().map(|it| (it.name.clone(), it.path.clone())));
    output.licenses.extend(job.sources.license_files.iter().map(|path| (files::name(path), path.clone())));

    timings::step("seal and audit", &job.variant.name, || stage(job, toolchain, output))
}

/// Leaves the stage alone if it is what `output` would give.
fn stage(job: &Job<'_>, toolchain: &Toolchain, output: Output) -> Result<Built> {
    let dir = stage::dir(job.out, &job.variant.id(), job.options.profile);
    let (record, inputs) = (toolchain.work.join("stage.fingerprint"), fingerprint(job, toolchain, &output)?);
    let state = || Ok::<_, anyhow::Error>(format!("{inputs} {}", file_digest::sha256(&dir.join("stage.json"))?));
    if state().is_ok_and(|state| fs_err::read_to_string(&record).is_ok_and(|recorded| recorded == state))
        && let Ok(stage) = Stage::open(&dir)
    {
        return Ok(Built { stage, fresh: true });
    }
    files::write_dir(&dir, |new| {
        fill(job, toolchain, output, new)?;
        // Evidence names the libraries' digests, so it holds if they came out the same.
        [EVIDENCE, JUNIT]
            .iter()
            .filter(|name| dir.join(name).is_file())
            .try_for_each(|name| files::copy(&dir.join(name), &new.join(name)))
    })?;
    files::write(&record, state()?)?;
    Ok(Built { stage: Stage::open(&dir)?, fresh: false })
}

/// Covers all that `fill` reads. The configuration counts as a whole, as does this program with its templates.
fn fingerprint(job: &Job<'_>, toolchain: &Toolchain, output: &Output) -> Result<Sha256> {
    let core = &job.core;
    let (Library::Static(seal::Unsealed { archive: library, .. }) | Library::Shared(library)) = &output.library;
    let (link, others) = match &output.library {
        Library::Static(unsealed) => (Some((&unsealed.link, &unsealed.search)), unsealed.companions.as_slice()),
        Library::Shared(_) => (None, [].as_slice()),
    };
    let sources = output.headers.iter().map(|(_, path)| path).chain(output.licenses.iter().map(|(_, path)| path));
    let digests = sources
        .chain([library])
        .chain(others)
        .map(|path| Ok((path, file_digest::sha256(path)?)))
        .collect::<Result<Vec<_>>>()?;
    let described =
        (&job.plan.name, &core.lib_name, &core.description, &core.repository, &job.plan.versions, &output.ingredients);
    Sha256::of_value(&(
        digests,
        link,
        *file_digest::THIS_PROGRAM,
        described,
        job.origin,
        job.plan.settings.fingerprint,
        toolchain.fingerprint,
    ))
}

fn fill(job: &Job<'_>, toolchain: &Toolchain, mut output: Output, dir: &Path) -> Result<()> {
    let (core, variant) = (&job.core, job.variant);
    let scratch = files::temp_dir_beside(&toolchain.work.join("seal"))?;
    let (linked, sealed, expected, static_link) = match &output.library {
        Library::Shared(path) => (path.clone(), None, None, Vec::new()),
        Library::Static(unsealed) => {
            let sealed = seal::seal(job, toolchain, unsealed, scratch.path())?;
            for archive in &sealed.sdk_archives {
                output.licenses.extend(job.sdk.licenses_of(archive)?.into_iter().map(|text| (text.name, text.path)));
            }
            (sealed.shared, Some(sealed.object), Some(sealed.exports), sealed.link)
        }
    };
    let libraries = install::libraries(job, toolchain, &linked, sealed.as_deref(), dir)?;
    let (runtime, runtime_files) = runtime::resolve(job, &libraries.dynamic)?;
    let audit = audit::audit(job, toolchain, &libraries, expected, &runtime_files)?;
    output.ingredients.extend(toolchain.compiler_ingredient()?);
    output.ingredients.sort();
    let info = Info {
        name: job.plan.name.clone(),
        lib_name: core.lib_name.clone(),
        version: job.plan.versions.semver.clone(),
        variant: variant.name.clone(),
        platform: variant.platform,
        axes: variant.axes.clone(),
        profile: job.options.profile,
        origin: job.origin.clone(),
        needs: variant.needs.clone(),
        pins: job.sdk.pins.clone(),
        audit,
        runtime,
        static_link,
        ingredients: output.ingredients,
        files: Default::default(),
    };
    for (place, source) in &output.headers {
        files::write(&dir.join("include").join(place), fs_err::read(source)?)?;
    }
    for (place, source) in &output.licenses {
        files::write(&dir.join("licenses").join(place), fs_err::read(source)?)?;
    }
    install::build_system_files(core, &info, dir)?;
    install::jni_probe(job, toolchain, &info, scratch.path(), dir)?;
    Stage::seal(dir, info)
}
