//! Turns the output of a builder into a stage, unless the existing stage is up to date.
//!
//! A stage is the directory with one variant's products, headers and licences, which `stage.json` describes. Its
//! evidence is the record of its test runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::job::Job;
use super::link::{self, Unlinked};
use super::output::BuiltFile;
use super::output::{BuildOutput, BuiltLibrary};
use super::products::Stager;
use super::toolchain::Toolchain;
use super::used_libraries;
use super::{audit, declarations, ingredients, jni_probe, package_files, products, runtime};
use crate::plan::version::Versions;
use crate::stage::evidence::{EVIDENCE, JUNIT};
use crate::stage::origin::Origin;
use crate::stage::{self, INFO, Info, Ingredient, Stage};
use crate::sys::digest::Sha256;
use crate::sys::file_digest::Stat;
use crate::sys::version::NumericVersion;
use crate::sys::{file_digest, files};

/// The result of a build.
#[derive(Debug)]
pub struct Built {
    pub stage: Stage,
    /// Whether nothing had changed, so that the stage was left alone.
    pub fresh: bool,
}

/// Everything that a stage's contents depend on.
#[derive(Debug, Serialize)]
struct StageInputs<'a> {
    files: Vec<InputFile<'a>>,
    header_names: Vec<&'a Path>,
    unlinked: Option<&'a Unlinked>,
    built: Vec<&'a BuiltFile>,
    stable_abi: Option<&'a NumericVersion>,
    extension: Option<&'a str>,
    /// The digest of the xtask-dist executable, which includes its templates.
    tool: Sha256,
    name: &'a str,
    lib_name: &'a str,
    description: &'a str,
    repository: Option<&'a str>,
    versions: &'a Versions,
    ingredients: &'a [Ingredient],
    /// The sources and the lock file that the build is from.
    origin: &'a Origin,
    /// The digest of the complete configuration.
    config: Sha256,
    toolchain: Sha256,
}

#[derive(Debug, Serialize)]
struct InputFile<'a> {
    path: &'a Path,
    sha256: Sha256,
}

/// Writes the variant's stage from `output`, or leaves it alone if none of its inputs has changed.
pub fn update_stage(job: &Job<'_>, toolchain: &Toolchain, output: BuildOutput, origin: &Origin) -> Result<Built> {
    let dir = stage::dir(job.out, &job.variant.id(), job.options.profile);
    let stamp_path = toolchain.work.join("stage.fingerprint");
    let inputs = fingerprint(job, toolchain, &output, origin)?;
    // `Stage::open` checks every built file against its digest, so a damaged stage is written again too.
    if let Ok(current) = stamp(inputs, &dir)
        && fs_err::read_to_string(&stamp_path).is_ok_and(|recorded| recorded == current)
        && let Ok(stage) = Stage::open(&dir)
    {
        return Ok(Built { stage, fresh: true });
    }
    files::write_dir(&dir, |new_dir| {
        fill_stage(job, toolchain, output, origin, new_dir)?;
        carry_over_evidence(&dir, new_dir)
    })?;
    files::write(&stamp_path, stamp(inputs, &dir)?)?;
    Ok(Built { stage: Stage::open(&dir)?, fresh: false })
}

/// Returns the digests of the `inputs` and of the `stage.json` in `dir` as one text, which changes if either does.
fn stamp(inputs: Sha256, dir: &Path) -> Result<String> {
    Ok(format!("{inputs} {}", file_digest::sha256(&dir.join(INFO))?))
}

/// Returns the digest of everything that [`fill_stage`] reads.
fn fingerprint(job: &Job<'_>, toolchain: &Toolchain, output: &BuildOutput, origin: &Origin) -> Result<Sha256> {
    let mut paths: Vec<PathBuf> = output.headers.iter().map(|header| header.path.clone()).collect();
    paths.extend(output.licenses.iter().map(|license| license.path.clone()));
    let mut unlinked = None;
    let mut built: Vec<&BuiltFile> = output.others.iter().collect();
    match &output.library {
        None => {}
        Some(BuiltLibrary::Shared(library)) => built.push(library),
        Some(BuiltLibrary::Unlinked(library)) => {
            paths.extend(library.line.files());
            paths.extend(library.line.driver_path());
            unlinked = Some(library);
        }
    }
    paths.extend(built.iter().map(|file| file.path.clone()));
    let rust_libraries = unlinked.and_then(|library| library.krate.as_ref()).map(|krate| &krate.rust_libraries);
    let mut files = Vec::new();
    for path in &paths {
        // Rust's own libraries have a hash in their names. In a container's image, whose times cannot be trusted, their
        // 25 MB would otherwise be read in every run.
        let is_rusts =
            rust_libraries.is_some_and(|dir| path.starts_with(dir)) && path.extension() == Some("rlib".as_ref());
        let sha256 = if is_rusts { Sha256::of_value(&Stat::of(path))? } else { file_digest::sha256(path)? };
        files.push(InputFile { path, sha256 });
    }
    Sha256::of_value(&StageInputs {
        files,
        header_names: output.headers.iter().map(|header| header.name.as_path()).collect(),
        unlinked,
        built,
        stable_abi: output.stable_abi.as_ref(),
        extension: job.plan.extension().map(|module| module.as_str()),
        tool: *file_digest::THIS_PROGRAM,
        name: &job.plan.name,
        lib_name: &job.core.lib_name,
        description: &job.core.description,
        repository: job.core.repository.as_deref(),
        versions: &job.plan.versions,
        ingredients: &output.ingredients,
        origin,
        config: job.plan.settings.fingerprint,
        toolchain: toolchain.fingerprint,
    })
}

/// Copies the old stage's test results. Each run names what it tested, so it is ignored if that has changed.
fn carry_over_evidence(old_dir: &Path, new_dir: &Path) -> Result<()> {
    for name in [EVIDENCE, JUNIT] {
        if old_dir.join(name).is_file() {
            files::copy(&old_dir.join(name), &new_dir.join(name))?;
        }
    }
    Ok(())
}

/// Writes a complete stage into the empty directory `dir`.
fn fill_stage(
    job: &Job<'_>,
    toolchain: &Toolchain,
    mut output: BuildOutput,
    origin: &Origin,
    dir: &Path,
) -> Result<()> {
    let scratch = files::temp_dir_beside(&toolchain.work.join("seal"))?;
    // These are written rather than copied, so that they do not keep their sources' permissions.
    for header in &output.headers {
        files::write(&dir.join("include").join(&header.name), fs_err::read(&header.path)?)?;
    }
    let info = stage_products(job, toolchain, &mut output, origin, scratch.path(), dir)?;
    for license in &output.licenses {
        files::write(&dir.join("licenses").join(&license.name), fs_err::read(&license.path)?)?;
    }
    package_files::write(job, toolchain, &output, &info, dir)?;
    // The JNI probe is a small C library through which the generated Java package examines the host.
    if jni_probe::is_needed(job.plan, job.variant, &info.runtime) {
        jni_probe::write(job, toolchain, &job.plan.names.java_package, scratch.path(), dir)?;
    }
    Stage::write_info(dir, info)
}

/// Links the libraries if the builder has not, puts all products into the stage in `dir`, and audits them.
///
/// Returns the contents of `stage.json`, with the list of files still empty. Adds to the licences of `output`.
fn stage_products(
    job: &Job<'_>,
    toolchain: &Toolchain,
    output: &mut BuildOutput,
    origin: &Origin,
    scratch: &Path,
    dir: &Path,
) -> Result<Info> {
    let declared = declarations::read(job, toolchain, &dir.join("include"), scratch)?;
    let mut runtime_files = runtime::read_libraries(job)?;
    // A copy that the build installs takes the place of the SDK's own.
    runtime_files.retain(|file| output.others.iter().all(|built| built.file_name() != file.soname));
    let (main, linked) = match &output.library {
        None => (None, None),
        Some(BuiltLibrary::Shared(library)) => (Some(library.clone()), None),
        Some(BuiltLibrary::Unlinked(unlinked)) => {
            let linked = link::link(job, toolchain, unlinked, &declared, &runtime_files, scratch)?;
            (Some(products::linked_library(job, &linked)), Some(linked))
        }
    };
    // Code from these static libraries may have been linked in, so their licences ship too.
    for archive in linked.iter().flat_map(|linked| &linked.sdk_archives) {
        output.licenses.extend(job.sdk.licenses_of(archive)?);
    }
    output.licenses.extend(ingredients::runtime_licenses(job, &toolchain.cc)?);
    let objects = linked.as_ref().map_or(&[][..], |linked| &linked.objects);
    let stager = Stager { job, toolchain, prefix: output.prefix.as_deref(), dir };
    let staged = stager.stage_all(main.as_ref(), objects, &output.others)?;
    let runtime_files = used_libraries::choose(job, &staged, runtime_files)?;
    let audit = audit::audit(&audit::Subject {
        job,
        toolchain,
        products: &staged,
        main: main.as_ref().and(staged.first()),
        prefix: output.prefix.as_deref(),
        linked: linked.as_ref(),
        declared: &declared,
        runtime_files: &runtime_files,
        dependency_dirs: &output.dependency_dirs,
        scratch,
    })?;
    let mut ingredients = output.ingredients.clone();
    ingredients.extend(toolchain.compiler_ingredient()?);
    ingredients.sort();
    let variant = job.variant;
    Ok(Info {
        name: job.plan.name.clone(),
        lib_name: job.core.lib_name.clone(),
        version: job.plan.versions.semver.clone(),
        variant: variant.name.clone(),
        platform: variant.platform,
        axes: variant.axes.clone(),
        profile: job.options.profile,
        origin: origin.clone(),
        made_with: Some(toolchain.made_with),
        needs: variant.needs.clone(),
        pins: job.sdk.pins.clone(),
        products: staged.iter().map(|staged| staged.product.clone()).collect(),
        stable_abi: output.stable_abi.clone(),
        audit,
        runtime: runtime::describe(
            &runtime::needed_by(&staged),
            &runtime_files,
            &variant.settings,
            &job.host_libraries(),
        ),
        static_link: linked.map(|linked| linked.link_flags).unwrap_or_default(),
        ingredients,
        files: BTreeMap::new(),
    })
}
