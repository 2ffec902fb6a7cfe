//! Finds the `#if`s and `#elif`s whose condition has one value in all of some GPU variants.

mod directives;
mod expression;
mod worlds;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use self::directives::Directive;
use self::expression::{Macro, tokens};
use self::worlds::{World, Worlds};
use crate::plan::variant::Variant;
use crate::sys::error::ConfigError;
use crate::sys::text_file;
use crate::sys::{files, progress, text};

const SOURCES: [&str; 15] =
    ["c", "cc", "cpp", "cxx", "c++", "cu", "h", "hh", "hpp", "hxx", "h++", "cuh", "inl", "ipp", "tcc"];
/// A larger file is generated data.
const LIMIT: u64 = 16 << 20;

#[derive(Serialize)]
pub struct Guard {
    pub file: String,
    pub line: usize,
    pub directive: String,
    pub value: bool,
    /// The first and last line that are never compiled. A true condition with no other branch has none.
    pub dead: Option<(usize, usize)>,
}

/// `skipped` are folders that hold no sources of the project.
pub fn find(dir: &Path, skipped: &[PathBuf], variants: &[&Variant]) -> Result<Vec<Guard>> {
    if !dir.exists() {
        return Err(ConfigError::new(format!("there is no folder {}", files::display(dir)))
            .help("name the one that holds the sources")
            .into());
    }
    let is_own = |entry: &walkdir::DirEntry| {
        let (path, name) = (entry.path(), files::name(entry.path()));
        entry.depth() == 0
            || !(name.starts_with('.') || path.join("CACHEDIR.TAG").exists() || skipped.iter().any(|it| it == path))
    };
    let mut sources = BTreeMap::new();
    for entry in walkdir::WalkDir::new(fs_err::canonicalize(dir)?).into_iter().filter_entry(is_own) {
        let entry = entry?;
        let extension = entry.path().extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if !entry.file_type().is_file() || !SOURCES.contains(&extension.as_str()) {
            continue;
        }
        if entry.metadata()?.len() > LIMIT {
            progress::warn(format!(
                "{} is not searched for guards: it is over the limit of {}",
                files::display(entry.path()),
                text::size(LIMIT)
            ));
            continue;
        }
        sources.insert(entry.path().to_owned(), directives::scan(&text_file::read_code(entry.path())?));
    }
    let worlds = Worlds::of(variants)?;
    let redefined = redefinitions(&sources, &worlds);
    Ok(sources.iter().flat_map(|(path, directives)| in_file(path, directives, &worlds, &redefined)).collect())
}

/// The known macros that a directive defines or undefines, itself or through the file that it includes.
fn changes<'a>(
    directive: &'a Directive,
    worlds: &Worlds,
    by_name: &'a BTreeMap<String, BTreeSet<String>>,
) -> Vec<&'a str> {
    match directive.name.as_str() {
        "define" | "undef" => tokens(&directive.rest).into_iter().take(1).filter(|name| worlds.knows(name)).collect(),
        "include" => {
            let name = directive.rest.trim_matches(['"', '<', '>']).rsplit('/').next().unwrap_or_default();
            by_name.get(name).into_iter().flatten().map(String::as_str).collect()
        }
        _ => Vec::new(),
    }
}

/// By the name of a file, the known macros that including it may change.
fn redefinitions(sources: &BTreeMap<PathBuf, Vec<Directive>>, worlds: &Worlds) -> BTreeMap<String, BTreeSet<String>> {
    let mut by_name = BTreeMap::new();
    loop {
        let mut next: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (path, directives) in sources {
            next.entry(files::name(path))
                .or_default()
                .extend(directives.iter().flat_map(|it| changes(it, worlds, &by_name)).map(str::to_owned));
        }
        if next == by_name {
            return by_name;
        }
        by_name = next;
    }
}

/// An open `#if`.
struct Group<'a> {
    /// In these, the group may be reached.
    outer: Vec<&'a World>,
    /// In these, no branch so far is sure to be taken.
    rest: Vec<&'a World>,
    /// The guard whose dead lines are being passed, and the first of those once it is known.
    open: Option<(usize, Option<usize>)>,
}

fn in_file(
    path: &Path,
    directives: &[Directive],
    worlds: &Worlds,
    redefined: &BTreeMap<String, BTreeSet<String>>,
) -> Vec<Guard> {
    let (mut guards, mut groups, mut changed) = (Vec::<Guard>::new(), Vec::<Group<'_>>::new(), BTreeSet::new());
    let mut reached = worlds.for_file(path);
    for directive in directives {
        changed.extend(changes(directive, worlds, redefined));
        let name = directive.name.as_str();
        if ["if", "ifdef", "ifndef"].contains(&name) {
            groups.push(Group { outer: reached.clone(), rest: reached.clone(), open: None });
        }
        let condition = match name.trim_start_matches("el") {
            "if" => tokens(&directive.rest),
            "ifdef" => [vec!["defined"], tokens(&directive.rest)].concat(),
            "ifndef" => [vec!["!", "defined"], tokens(&directive.rest)].concat(),
            _ if name == "else" || name == "endif" => vec!["1"],
            _ => continue,
        };
        let Some(group) = groups.last_mut() else { continue };
        // A false guard's dead lines end with its branch. A true one's start there, and end with the group.
        if let Some((index, first)) = group.open {
            if guards[index].value && name != "endif" {
                group.open = Some((index, first.or(Some(directive.line))));
            } else {
                guards[index].dead =
                    first.map(|first| (first, directive.line - 1)).filter(|(first, last)| first <= last);
                group.open = None;
            }
        }
        if name == "endif" {
            reached = groups.pop().map(|group| group.outer).unwrap_or_default();
            continue;
        }
        let judge = |world: &&World| {
            worlds.evaluate(&condition, &|name| if changed.contains(name) { Macro::Unknown } else { world.get(name) })
        };
        let values: Vec<Option<bool>> = group.rest.iter().map(judge).collect();
        let unless = |value: bool| {
            group.rest.iter().zip(&values).filter(|(_, it)| **it != Some(value)).map(|(world, _)| *world).collect()
        };
        (reached, group.rest) = (unless(false), unless(true));
        if let [Some(value)] = text::unique(values)[..]
            && worlds.compares_a_version(&condition)
        {
            group.open = Some((guards.len(), (!value).then_some(directive.last_line + 1)));
            let spelled = format!("#{name} {}", text::one_line(&directive.rest));
            guards.push(Guard {
                file: files::display(path),
                line: directive.line,
                directive: spelled,
                value,
                dead: None,
            });
        }
    }
    guards
}
