//! `stage push` and `stage pull`: which store they use, which stages, and which commit.
//!
//! A stage is the directory with one variant's build output, and a store is a directory or bucket that holds stages.
//! Pulling needs only `matrix.toml`, so it works in a repository that has neither the library's sources nor Cargo.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use semver::Version;

use super::packaged::check_reachable;
use super::project::{Matrix, Project};
use super::session::{OutDir, lock_out_dir};
use super::source_tree;
use crate::model::variant_name::VariantGlob;
use crate::ownership::build_dirs;
use crate::plan::destination::DestinationSettings;
use crate::plan::selection::Platforms;
use crate::plan::settings::Settings;
use crate::plan::variant::Variant;
use crate::project::{git, identity};
use crate::publish::stages::{PushedStage, StageQuery, StageStore, StoredStage};
use crate::sdk::Network;
use crate::stage::{self, Profile, Stage};
use crate::sys::error::{ConfigError, Help};
use crate::sys::{files, text};

/// The number of hexadecimal digits in a full commit id, with git's SHA-1 and with its SHA-256.
const COMMIT_ID_LENGTHS: [usize; 2] = [40, 64];

/// The stages that `--variant` and `--platform` select.
#[derive(Clone, Copy, Debug)]
pub struct StageSelection<'a> {
    /// The patterns of `--variant`. An empty list means all variants.
    pub patterns: &'a [String],
    pub platforms: Platforms,
}

/// A stage that has been unpacked into the output directory.
#[derive(Debug)]
pub struct PulledStage {
    pub stored: StoredStage,
    pub dir: PathBuf,
}

/// An open stage store, with the output directory locked so that stages can be moved between the two.
#[derive(Debug)]
pub struct StageTransfer {
    store: StageStore,
    out: OutDir,
}

impl StageTransfer {
    /// Opens the store at the named destination, or by default at the only `dir` or `s3` destination, and locks the
    /// output directory.
    pub fn open(matrix: &Matrix, name: Option<&str>, network: Network) -> Result<Self> {
        let destination = choose_destination(&matrix.settings, name)?;
        check_reachable(&destination, network)?;
        let core_name = identity::name(&matrix.settings)?;
        let store = StageStore::open(&matrix.settings, &destination, &matrix.out, core_name)?;
        Ok(Self { store, out: lock_out_dir(&matrix.out)? })
    }

    /// Stores the selected stages of the output directory.
    pub fn push(&self, project: &Project, selection: StageSelection<'_>) -> Result<Vec<PushedStage>> {
        let stages = built_stages(project, selection)?;
        for stage in &stages {
            let what = format!("the stage of {}", stage.id());
            source_tree::warn_if_of_other_commit(&project.plan.settings.root, Some(&stage.info.origin), &what);
        }
        let scratch = files::temp_dir_beside(&self.out.path.join("push"))?;
        self.store.push(&stages, scratch.path())
    }

    /// Finds the stored stages that match `query`, and unpacks the selected ones into the output directory.
    pub fn pull(&self, query: &StageQuery, selection: StageSelection<'_>) -> Result<Vec<PulledStage>> {
        let selected = select_stored(self.store.find(query)?, selection)?;
        let ids: Vec<_> = selected.iter().map(StoredStage::id).collect();
        build_dirs::claim_stages(&self.out.path, &ids)?;
        let mut pulled = Vec::new();
        for stored in selected {
            let dir = self.store.pull(&stored, &self.out.path)?;
            pulled.push(PulledStage { stored, dir });
        }
        Ok(pulled)
    }
}

/// Turns `--commit` and `--version` into a query. Without either, it is for `HEAD` of the git repository at `root`.
pub fn query(root: &Path, commit: Option<&str>, version: Option<&Version>) -> Result<StageQuery, ConfigError> {
    if commit.is_none()
        && let Some(version) = version
    {
        return Ok(StageQuery::Version(version.clone()));
    }
    let id = resolve_commit(root, commit.unwrap_or("HEAD"))?;
    Ok(StageQuery::Commit { id, version: version.cloned() })
}

/// Resolves a name to a full commit id. A full id is accepted without asking git, as it may be from another repository.
fn resolve_commit(root: &Path, name: &str) -> Result<String, ConfigError> {
    if COMMIT_ID_LENGTHS.contains(&name.len()) && name.chars().all(|c| c.is_ascii_hexdigit()) {
        return Ok(name.to_lowercase());
    }
    let Some(id) = git::resolve(root, name) else {
        let error = ConfigError::new(format!("git cannot find the commit `{name}` here"));
        return Err(error.help("give --commit the full id, or use --version"));
    };
    Ok(id)
}

/// Returns the named destination. Without a name, there must be exactly one `dir` or `s3` destination.
fn choose_destination(settings: &Settings, name: Option<&str>) -> Result<DestinationSettings, ConfigError> {
    if let Some(name) = name {
        return settings.destination(name);
    }
    let stores: Vec<&DestinationSettings> =
        settings.destinations.iter().filter(|destination| destination.kind.holds_plain_files()).collect();
    match stores[..] {
        [only] => Ok(only.clone()),
        [] => {
            let error = ConfigError::new("the matrix has no destination that can store stages");
            Err(error.help("add a [publish.NAME] table whose `kind` is `dir` or `s3`"))
        }
        _ => {
            let names = text::join(stores.iter().map(|store| &store.name), ", ");
            let error = ConfigError::new(format!("several destinations can store stages: {names}"));
            Err(error.help("choose one with `stage push --to NAME` or `stage pull --from NAME`"))
        }
    }
}

/// Opens the stages that the selected variants have in the output directory.
///
/// There must be at least one. If `--variant` is given, each variant that it selects must have one on some platform.
fn built_stages(project: &Project, selection: StageSelection<'_>) -> Result<Vec<Stage>> {
    let stage_dir = |variant: &Variant| stage::dir(&project.out, &variant.id(), Profile::Release);
    let selected = project.plan.select(selection.patterns, selection.platforms)?;
    let built: Vec<&Variant> = selected.iter().copied().filter(|variant| Stage::is_at(&stage_dir(variant))).collect();
    // If nothing is built, the loop fails on the first selected variant.
    let needs_every_variant = built.is_empty() || !selection.patterns.is_empty();
    if needs_every_variant {
        for variant in selected {
            if !built.iter().any(|other| other.name == variant.name) {
                return Err(anyhow!("there is no stage of {}", variant.id()).help("run `xtask-dist test` first"));
            }
        }
    }
    built.into_iter().map(|variant| Stage::open(&stage_dir(variant))).collect()
}

/// Keeps the selected stages, and fails if a pattern matches none.
///
/// Patterns are matched against the stored names, because the matrix may have changed since, or list no variants.
fn select_stored(mut stages: Vec<StoredStage>, selection: StageSelection<'_>) -> Result<Vec<StoredStage>> {
    let available = text::join(stages.iter().map(|stored| format!("{} ({})", stored.variant, stored.platform)), ", ");
    let help = format!("the stored variants are: {available}");
    if let Platforms::One(platform) = selection.platforms {
        stages.retain(|stored| stored.platform == platform);
    }
    let mut globs = Vec::new();
    for pattern in selection.patterns {
        globs.push(VariantGlob::new(pattern)?);
    }
    for glob in &globs {
        if !stages.iter().any(|stored| glob.matches_name(&stored.variant)) {
            return Err(anyhow!("the store has no stage of `{glob}` for this commit and platform").help(help));
        }
    }
    if !globs.is_empty() {
        stages.retain(|stored| globs.iter().any(|glob| glob.matches_name(&stored.variant)));
    }
    if stages.is_empty() {
        return Err(anyhow!("the store has no stage for this commit and platform").help(help));
    }
    Ok(stages)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::platform::Platform;
    use crate::plan::test_util::plan;
    use crate::sys::digest::Sha256;
    use crate::sys::error::Diagnostic;

    fn stored(platform: &str, variant: &str) -> StoredStage {
        let fields = json!({
            "variant": variant, "platform": platform, "commit": "abc", "version": "1.0.0", "tests": "passed",
            "libraries": Sha256::of(""), "sha256": Sha256::of(""),
        });
        serde_json::from_value(fields).unwrap()
    }

    fn selected(patterns: &[&str], platforms: Platforms) -> Result<Vec<String>> {
        let stages =
            vec![stored("linux-x86_64", "cpu"), stored("linux-x86_64", "gpu-cu101"), stored("linux-aarch64", "cpu")];
        let patterns: Vec<String> = patterns.iter().map(ToString::to_string).collect();
        let stages = select_stored(stages, StageSelection { patterns: &patterns, platforms })?;
        Ok(stages.iter().map(|stage| stage.id().to_string()).collect())
    }

    #[test]
    fn stored_stages_are_selected_by_platform_and_by_short_form() {
        let arm = Platforms::One("linux-aarch64".parse::<Platform>().unwrap());
        assert_eq!(selected(&[], arm).unwrap(), ["linux-aarch64-cpu"]);
        assert_eq!(selected(&["cu101"], Platforms::All).unwrap(), ["linux-x86_64-gpu-cu101"]);
        assert!(selected(&["cpu", "cu101"], arm).unwrap_err().to_string().contains("no stage of `cu101`"));
    }

    #[test]
    fn a_variant_that_is_not_stored_is_reported_with_those_that_are() {
        let help = Diagnostic::of(&selected(&["mkl"], Platforms::All).unwrap_err()).help.concat();
        assert_eq!(help, "the stored variants are: cpu (linux-x86_64), gpu-cu101 (linux-x86_64), cpu (linux-aarch64)");
    }

    #[test]
    fn the_default_store_is_the_only_destination_that_can_be_one() {
        let one = "[publish.a]\nkind = 'pypi'\nurl = 'https://example.org'\n[publish.b]\nkind = 'dir'\npath = 'b'";
        assert_eq!(choose_destination(&plan(one).settings, None).unwrap().name, "b");
        let two = plan(&format!("{one}\n[publish.c]\nkind = 'dir'\npath = 'c'"));
        let error = |settings: &Settings| choose_destination(settings, None).unwrap_err().to_string();
        assert_eq!(error(&two.settings), "several destinations can store stages: b, c");
        assert_eq!(error(&plan("").settings), "the matrix has no destination that can store stages");
        assert_eq!(choose_destination(&two.settings, Some("c")).unwrap().name, "c");
    }

    #[test]
    fn a_full_commit_id_needs_no_git_repository() {
        let found = query(Path::new("missing"), Some(&"AB".repeat(20)), None).unwrap();
        assert_eq!(found, StageQuery::Commit { id: "ab".repeat(20), version: None });
    }

    #[test]
    fn pulling_reaches_the_store_with_only_a_name_and_a_destination() {
        let root = files::private_temp_dir().unwrap();
        let path = root.path().join("matrix.toml");
        files::write(&path, "[core]\nname = 'demo'\n[publish.share]\nkind = 'dir'\npath = 'share'").unwrap();
        let matrix = Matrix::load(Some(&path), None).unwrap();
        let transfer = StageTransfer::open(&matrix, None, Network::Offline).unwrap();
        let query = query(root.path(), None, Some(&Version::new(1, 0, 0))).unwrap();
        let error = transfer.pull(&query, StageSelection { patterns: &[], platforms: Platforms::All }).unwrap_err();
        let share = files::display(&matrix.settings.root.join("share"));
        assert_eq!(
            error.to_string(),
            format!("the store at {share} has no stage of version 1.0.0 for the core `demo`")
        );
    }
}
