//! `sdk lock|fetch|list|gc`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::json;

use super::output;
use super::shared::Shared;
use crate::pipeline::session::Session;
use crate::plan::selection::Platforms;
use crate::plan::variant::Variant;
use crate::sdk::Remote;
use crate::sdk::cache::Cache;
use crate::sdk::lock::LockMode;
use crate::sdk::pins::{Pin, Pins};
use crate::sys::error::ConfigError;
use crate::sys::{files, text};

#[derive(Debug, clap::Subcommand)]
pub enum SdkCommand {
    /// Pin what the whole matrix needs in matrix.lock
    LockFile {
        /// Move each pin to the newest package or image that fits
        #[arg(long)]
        update: bool,
    },
    /// Fill the cache, so that --offline works
    Fetch,
    /// Show each package, who needs it, and whether it is cached
    List,
    /// Remove from the cache all that this matrix, or --variant, does not need
    Gc {
        /// Remove everything
        #[arg(long)]
        all: bool,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(shared: &Shared, command: &SdkCommand) -> Result<()> {
    if let SdkCommand::Gc { all: true, dry_run } = command {
        let here = std::env::current_dir()?;
        return collect(
            shared,
            Cache::open(Remote::new(shared.network(), None, &here)?, &here)?,
            &BTreeSet::new(),
            *dry_run,
        );
    }
    let project = shared.project()?;
    let mode = match (command, if project.options.locked { LockMode::Locked } else { LockMode::Complete }) {
        (SdkCommand::LockFile { update: true }, LockMode::Locked) => {
            return Err(ConfigError::new("--locked forbids --update").help("pass one of them").into());
        }
        (SdkCommand::LockFile { update: true }, _) => LockMode::Update,
        (_, mode) => mode,
    };
    let session = Session::open_with(&project, mode)?;
    match command {
        SdkCommand::LockFile { .. } => {
            let path = files::display(&project.plan.settings.lock_path);
            if shared.json {
                return output::json(&json!({ "lock": path }));
            }
            output::line(format!("{path} pins all that the matrix needs."));
            Ok(())
        }
        SdkCommand::Fetch => {
            let variants = shared.variants(&project)?;
            session.fetch(&variants)?;
            list(shared, &session, &variants)
        }
        SdkCommand::List => list(shared, &session, &shared.variants(&project)?),
        SdkCommand::Gc { dry_run, .. } => {
            let keep = session
                .cache_entries(&project.plan.select(&shared.variant, shared.platform.unwrap_or(Platforms::All))?)?;
            collect(shared, session.cache, &keep, *dry_run)
        }
    }
}

fn list(shared: &Shared, session: &Session<'_>, variants: &[&Variant]) -> Result<()> {
    let mut users = variants
        .iter()
        .map(|variant| Ok((variant.name.as_str(), session.pins(variant)?)))
        .collect::<Result<Vec<_>>>()?;
    users.push(("the Java loader", Pins::of_jdk(&session.project.plan, &session.lock)?));
    let (mut packages, mut paths) = (BTreeMap::<_, (&Pin, Vec<&str>)>::new(), BTreeMap::<&str, Vec<&str>>::new());
    for (name, pins) in &users {
        pins.all()
            .for_each(|pin| packages.entry((pin.file_name(), pin.sha256())).or_insert((pin, Vec::new())).1.push(name));
        pins.paths.values().for_each(|path| paths.entry(path).or_default().push(name));
    }
    let size = |pin: &Pin| pin.package().map(|package| package.size);
    if shared.json {
        let one = |(pin, users): &(&Pin, Vec<&str>)| json!({ "file": pin.file_name(), "sha256": pin.sha256(), "size": size(pin), "cached": session.cache.has(pin), "needed_by": text::unique(users) });
        return output::json(
            &json!({ "cache": session.cache.root, "packages": packages.values().map(one).collect::<Vec<_>>(), "paths": paths }),
        );
    }
    let who = |users: &[&str]| match text::unique(users) {
        users if users.len() > 3 => format!("{} and {} more", users[0], users.len() - 1),
        users => text::join(users, ", "),
    };
    let fetched = packages.values().map(|(pin, users)| {
        let state = if session.cache.has(pin) { "cached" } else { "absent" };
        [pin.file_name().to_owned(), size(pin).map(text::size).unwrap_or_default(), state.to_owned(), who(users)]
    });
    let installed =
        paths.iter().map(|(path, users)| [(*path).to_owned(), String::new(), "installed".to_owned(), who(users)]);
    output::table(["package", "download", "state", "needed by"], fetched.chain(installed));
    output::line(format!("\nThe cache is {}.", session.cache.root.display()));
    Ok(())
}

fn collect(shared: &Shared, cache: Cache, keep: &BTreeSet<std::path::PathBuf>, dry_run: bool) -> Result<()> {
    let garbage = if dry_run { cache.garbage(keep)? } else { cache.collect(keep)? };
    if shared.json {
        return output::json(&json!({ "removed": !dry_run, "entries": garbage.entries, "bytes": garbage.bytes }));
    }
    garbage.entries.iter().filter(|_| dry_run).for_each(|path| output::line(path.display().to_string()));
    output::line(format!(
        "{} {} in {} entries.",
        if dry_run { "Would free" } else { "Freed" },
        text::size(garbage.bytes),
        garbage.entries.len()
    ));
    Ok(())
}
