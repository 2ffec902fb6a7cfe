//! Turns tested stages into the packages of every format, and records them in the manifest.
//!
//! A stage is the directory with one variant's built files. The native packages are those that this tool generates:
//! each variant's, and the loaders, which pick a variant on the user's machine. Frontends are packages that the
//! project's own commands build on top of the loaders.

mod frontend;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::archive::Time;
use crate::formats::packer;
use crate::formats::packer::{PACKAGES_DIR, Packer, Tested};
use crate::formats::{self, sbom};
use crate::manifest::{Artifact, Manifest, Packaged};
use crate::model::format::Format;
use crate::os;
use crate::ownership::packages::{self, CHECKSUMS};
use crate::plan::Plan;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sdk::cache::Cache;
use crate::sdk::lock::LockFile;
use crate::stage::origin::Origin;
use crate::sys::file_digest::FileDigest;
use crate::sys::{files, jobs, progress, text, timings};

/// The files that one run has written.
#[derive(Debug)]
struct WrittenPackages {
    artifacts: Vec<Artifact>,
    /// The digest of each file, by its name.
    digests: BTreeMap<String, FileDigest>,
}

/// Replaces the packages and the manifest in the output directory `out`. After a failure, there is no manifest.
///
/// The caller must have claimed them with [`packages::claim`].
pub fn package(
    plan: &Plan,
    core: &Core,
    sources: &Sources,
    cache: &Cache,
    lock: &LockFile,
    variants: &[Tested<'_>],
    out: &Path,
) -> Result<Manifest> {
    Manifest::remove(out)?;
    let packages_dir = &out.join(PACKAGES_DIR);
    let streams = cache.streams();
    let time = Time::from_environment()?;
    let digests = Mutex::default();
    // The packages are written to a temporary directory, and moved on success. Until then, `packages_dir` still has the
    // previous run's packages, which the packer reuses if they would come out identical. A symlink is followed first,
    // because files cannot be moved between file systems.
    let temp = files::temp_dir_beside(&os::canonicalize(packages_dir).unwrap_or(packages_dir.clone()))?;
    let dir = temp.path();
    let programs = packer::program_names(variants);
    let packer =
        Packer { core, sources, plan, cache, lock, programs, streams, time, dir, previous_dir: packages_dir, digests };
    let written = write_all(&packer, variants)?;
    packages::replace(out, dir, &written.digests)?;
    drop(temp);
    // Digests are cached by file state, which the move may change. Updating the cache avoids hashing the files again.
    for (file_name, digest) in &written.digests {
        digest.moved_to(&packages_dir.join(file_name));
    }
    let manifest = Manifest {
        name: plan.name.clone(),
        version: plan.versions.semver.clone(),
        origin: origin_of_release(variants),
        variants: variants.iter().map(manifest_entry).collect(),
        artifacts: written.artifacts,
    };
    manifest.write(out)?;
    Ok(manifest)
}

/// Returns the sources of all the variants together.
fn origin_of_release(variants: &[Tested<'_>]) -> Option<Origin> {
    let mut origin = variants.first()?.stage.info.origin.clone();
    for tested in variants {
        origin.merge(&tested.stage.info.origin);
    }
    Some(origin)
}

/// Returns a variant's entry in the manifest.
fn manifest_entry(tested: &Tested<'_>) -> Packaged {
    let info = &tested.stage.info;
    Packaged {
        name: tested.variant.name.clone(),
        platform: tested.variant.platform,
        tests: tested.verdict,
        unbundled_tests: Some(tested.unbundled_verdict).filter(|verdict| *verdict != tested.verdict),
        host_libs: info.runtime.host_libraries.clone(),
        programs_alone: info.main_library().is_none(),
        programs: info.commands().filter(|it| !it.needed.is_empty()).map(|it| it.file_name().to_owned()).collect(),
    }
}

/// Writes the native packages, then the frontends, whose builds may use them, and last `SHA256SUMS` for all files.
fn write_all(packer: &Packer<'_>, variants: &[Tested<'_>]) -> Result<WrittenPackages> {
    let mut artifacts = jobs::in_pool(|| write_native_packages(packer, variants))?;
    artifacts.extend(frontend::build_all(packer, &artifacts)?);
    let mut checksums = String::new();
    for artifact in &artifacts {
        checksums += &format!("{}  {}\n", artifact.sha256, artifact.file_name());
    }
    let digest = FileDigest::write(&packer.dir.join(CHECKSUMS), |writer| Ok(writer.write_all(checksums.as_bytes())?))?;
    let mut digests = jobs::lock(&packer.digests).clone();
    digests.insert(CHECKSUMS.to_owned(), digest);
    Ok(WrittenPackages { artifacts, digests })
}

/// Writes the variants' packages and the loaders, all in parallel.
fn write_native_packages(packer: &Packer<'_>, variants: &[Tested<'_>]) -> Result<Vec<Artifact>> {
    let (loaders, of_variants) = rayon::join(
        || timings::step("loaders", "", || write_loaders(packer)),
        || write_in_parallel(variants, |tested| write_variant(packer, tested)),
    );
    let mut artifacts = of_variants?;
    artifacts.extend(loaders?);
    for format in Format::all() {
        artifacts.extend(formats::of(format).pack_combined(packer, variants)?);
    }
    Ok(artifacts)
}

/// Calls `write` for all items in parallel, and returns their artifacts in the order of the items.
///
/// If several items fail, it returns the error of the earliest in `items`, regardless of timing.
fn write_in_parallel<T: Sync>(
    items: &[T],
    write: impl Fn(&T) -> Result<Vec<Artifact>> + Send + Sync,
) -> Result<Vec<Artifact>> {
    let results: Vec<Result<Vec<Artifact>>> = items.par_iter().with_max_len(1).map(write).collect();
    let mut artifacts = Vec::new();
    for result in results {
        artifacts.extend(result?);
    }
    Ok(artifacts)
}

/// Writes the loader of each format that any variant of the matrix is packaged in.
fn write_loaders(packer: &Packer<'_>) -> Result<Vec<Artifact>> {
    let mut artifacts = Vec::new();
    for format in Format::all() {
        if !formats::variants_in(packer.plan, format).is_empty() {
            artifacts.extend(formats::of(format).pack_loader(packer)?);
        }
    }
    Ok(artifacts)
}

/// Writes a variant's packages in all its formats, and its SBOM.
fn write_variant(packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Vec<Artifact>> {
    let name = &tested.variant.name;
    let platform = tested.variant.platform;
    progress::status(
        "Packaging",
        if platform == packer.plan.host { name.to_string() } else { format!("{name} for {platform}") },
    );
    let formats = formats::formats_of(packer.plan, tested.variant);
    // The bundled libraries are large, so they are compressed up front, in parallel. All formats reuse the result.
    let sdk_libraries = bundled_files(packer, tested, &formats);
    packer
        .streams
        .prepare(&sdk_libraries)
        .with_context(|| format!("cannot compress the SDK libraries that are bundled with {name}"))?;
    // An image is hashed twice before it can be written, so it starts first.
    let (images, others): (Vec<Format>, Vec<Format>) = formats.iter().partition(|format| **format == Format::Image);
    let write = |formats: &[Format]| write_in_parallel(formats, |format| write_package(packer, tested, *format));
    let (of_images, of_others) = rayon::join(|| write(&images), || write(&others));
    let mut artifacts = of_others?;
    artifacts.extend(of_images?);
    artifacts.push(sbom::write(packer, tested)?);
    Ok(artifacts)
}

/// Returns the paths of the SDK's run-time libraries, such as CUDA's, that any of `formats` bundles with a variant.
fn bundled_files(packer: &Packer<'_>, tested: &Tested<'_>, formats: &[Format]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for format in formats {
        // A missing library is reported later, as an error of the format that needs it.
        let libraries = packer.bundled_libraries(*format, tested).unwrap_or_default();
        paths.extend(libraries.into_iter().map(|library| library.path));
    }
    text::unique(paths)
}

/// Writes a variant's package in one format, and the files that go with it.
fn write_package(packer: &Packer<'_>, tested: &Tested<'_>, format: Format) -> Result<Vec<Artifact>> {
    let name = &tested.variant.name;
    let tested = &tested.in_format(format, packer.plan);
    let artifacts = timings::step(format, name, || formats::of(format).pack(packer, tested));
    artifacts.with_context(|| format!("cannot create the {format} package of the variant {name}"))
}
