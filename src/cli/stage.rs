//! `stage push|pull`

use anyhow::{Result, bail};
use serde_json::json;

use super::output;
use super::shared::Shared;
use crate::model::variant_name::VariantGlob;
use crate::pipeline::project::Project;
use crate::pipeline::session::lock_out_dir;
use crate::plan::selection::Platforms;
use crate::plan::variant::Variant;
use crate::publish::stages::{Entry, StageStore, Wanted};
use crate::stage::{self, Profile, Stage, origin};
use crate::sys::error::ConfigError;
use crate::sys::files;

#[derive(Debug, clap::Subcommand)]
pub enum StageCommand {
    /// Store the stages in the output folder, with their evidence
    Push {
        /// A `dir` or `s3` destination [default: the only one]
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
    },
    /// Verify stored stages, and unpack them into the output folder
    Pull {
        /// A `dir` or `s3` destination [default: the only one]
        #[arg(long, alias = "to", value_name = "NAME")]
        from: Option<String>,
        /// A whole commit id, or any name for it that this repository knows [default: HEAD]
        #[arg(long)]
        commit: Option<String>,
        /// The last commit that was pushed with this version
        #[arg(long, value_parser = super::shared::parse_version)]
        version: Option<semver::Version>,
    },
}

pub fn run(shared: &Shared, command: &StageCommand) -> Result<()> {
    let matrix = shared.load_matrix()?;
    let (StageCommand::Push { to: name } | StageCommand::Pull { from: name, .. }) = command;
    let stores: Vec<&String> =
        matrix.settings.destinations.iter().filter(|it| it.kind.holds_plain_files()).map(|it| &it.name).collect();
    let name = name.as_ref().or(stores.first().copied().filter(|_| stores.len() == 1));
    let name = name.ok_or_else(|| {
        ConfigError::new("no stage store is named").help("name a `dir` or `s3` destination with --to or --from")
    })?;
    let target = matrix.settings.destination(name)?;
    crate::pipeline::packaged::check_reachable(&target, shared.network())?;
    let core_name = crate::project::identity::name(&matrix.settings)?;
    let store = StageStore::open(&matrix.settings, &target, &matrix.out, &core_name)?;
    let out_dir = lock_out_dir(&matrix.out)?;
    let out = &out_dir.path;
    let rows = match command {
        StageCommand::Push { .. } => {
            let pushed = store
                .push(&staged(shared, &shared.plan(matrix)?)?, files::temp_dir_beside(&out.join("push"))?.path())?;
            pushed
                .into_iter()
                .map(|(entry, is_new)| (entry, if is_new { "pushed" } else { "already there" }.to_owned()))
                .collect()
        }
        StageCommand::Pull { commit, version, .. } => {
            let entries =
                chosen(shared, store.find(&wanted(&matrix.settings.root, commit.as_deref(), version.clone())?)?)?;
            entries
                .into_iter()
                .map(|entry| store.pull(&entry, &out).map(|dir| (entry, files::display(&dir))))
                .collect::<Result<Vec<_>>>()?
        }
    };
    if shared.json {
        return output::json(&json!({ "stages": rows.iter().map(|(entry, _)| entry).collect::<Vec<_>>() }));
    }
    let row = |(it, result): (Entry, String)| {
        [it.id().to_string(), it.version.to_string(), format!("{:.12}", it.commit), it.tests.to_string(), result]
    };
    output::table(["stage", "version", "commit", "tests", ""], rows.into_iter().map(row));
    Ok(())
}

/// Each variant that is named must have a stage. With none named, those that have one.
fn staged(shared: &Shared, project: &Project) -> Result<Vec<Stage>> {
    let variants = project.plan.select(&shared.variant, shared.platform.unwrap_or(Platforms::All))?;
    let dir = |variant: &Variant| stage::dir(&project.out, &variant.id(), Profile::Release);
    let (built, others): (Vec<_>, Vec<_>) = variants.into_iter().partition(|variant| Stage::is_at(&dir(variant)));
    let is_missed = |it: &&&Variant| {
        built.is_empty() || (!shared.variant.is_empty() && built.iter().all(|other| other.name != it.name))
    };
    if let Some(variant) = others.iter().find(is_missed) {
        bail!("there is no stage of {}\nhelp: run `xtask-dist test` first", variant.id());
    }
    built.into_iter().map(|variant| Stage::open(&dir(variant))).collect()
}

fn wanted(root: &std::path::Path, commit: Option<&str>, version: Option<semver::Version>) -> Result<Wanted> {
    let name = match (commit, &version) {
        (None, Some(version)) => return Ok(Wanted::Version(version.clone())),
        _ => commit.unwrap_or("HEAD"),
    };
    let is_whole = [40, 64].contains(&name.len()) && name.chars().all(|c| c.is_ascii_hexdigit());
    let id = if is_whole { Some(name.to_lowercase()) } else { origin::resolve(root, name) };
    let id = id.ok_or_else(|| {
        ConfigError::new(format!("git knows no commit `{name}` here"))
            .help("give --commit its whole id, or use --version")
    })?;
    Ok(Wanted::Commit { id, version })
}

/// By the stored names, as the matrix may have changed since.
fn chosen(shared: &Shared, mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
    entries.retain(|entry| !matches!(shared.platform, Some(Platforms::One(platform)) if platform != entry.platform));
    let globs = shared.variant.iter().map(|typed| VariantGlob::new(typed)).collect::<Result<Vec<_>, _>>()?;
    if let Some(glob) = globs.iter().find(|glob| !entries.iter().any(|entry| glob.matches_name(&entry.variant))) {
        bail!("the store has no stage of `{glob}` for this commit and platform");
    }
    entries.retain(|entry| globs.is_empty() || globs.iter().any(|glob| glob.matches_name(&entry.variant)));
    anyhow::ensure!(!entries.is_empty(), "the store has no stage for this commit and platform");
    Ok(entries)
}
