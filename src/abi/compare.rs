//! Which changes of an API break the programs that were built against it.

use serde::Serialize;

use super::{Api, UNDECLARED};
use crate::plan::version::abi_series;

#[derive(Serialize)]
pub struct Comparison {
    pub baseline: semver::Version,
    pub version: semver::Version,
    pub breaks: Vec<String>,
    pub additions: Vec<String>,
    /// The step between the versions gives a new SONAME, and so allows breaks.
    pub breaks_allowed: bool,
}

/// Qualifiers and the names of members are no part of the binary interface.
fn essence(spelled: &str) -> String {
    let unqualified = spelled.replace("const ", "");
    let pieces: Vec<&str> = unqualified.split(" @ ").collect();
    let without_name = |piece: &&str| piece.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').to_owned();
    pieces[..pieces.len() - 1].iter().map(without_name).collect::<String>() + pieces[pieces.len() - 1]
}

pub fn compare(old: &Api, new: &Api) -> Comparison {
    let (mut breaks, mut additions) = (Vec::new(), Vec::new());
    for (name, was) in &old.symbols {
        match new.symbols.get(name) {
            None => breaks.push(format!("{name} is removed")),
            Some(is) if was == UNDECLARED || essence(is) == essence(was) => {}
            Some(is) => breaks.push(format!("{name} was `{was}`, and is `{is}`")),
        }
    }
    additions.extend(new.symbols.keys().filter(|name| !old.symbols.contains_key(*name)).cloned());
    for (name, was) in &old.types {
        let Some(is) = new.types.get(name) else {
            breaks.push(format!("{name} is no longer defined"));
            continue;
        };
        if is.size != was.size {
            breaks.push(format!("{name} had {} bytes, and has {}", was.size, is.size));
        }
        let lacks = |members: &[String], member: &str| members.iter().all(|other| essence(other) != essence(member));
        let own_name = |member: &str| member.split(' ').next().unwrap_or_default().to_owned();
        for member in &was.members {
            // Two members of one type that swap places leave the layout as it was.
            match is.members.iter().find(|other| own_name(other) == own_name(member) && own_name(member) != "_") {
                Some(now) if essence(now) != essence(member) => {
                    breaks.push(format!("{name} had `{member}`, and has `{now}`"))
                }
                None if lacks(&is.members, member) => breaks.push(format!("{name} no longer has `{member}`")),
                _ => {}
            }
        }
        let added = is.members.iter().filter(|member| {
            lacks(&was.members, member) && was.members.iter().all(|it| own_name(it) != own_name(member))
        });
        // A struct's new member may lie in what was padding, which old callers leave unset.
        let list = if name.starts_with("struct") { &mut breaks } else { &mut additions };
        list.extend(added.map(|member| format!("{name} has the new `{member}`")));
    }
    additions.extend(new.types.keys().filter(|name| !old.types.contains_key(*name)).cloned());
    let breaks_allowed = new.version > old.version && abi_series(&new.version) != abi_series(&old.version);
    Comparison { baseline: old.version.clone(), version: new.version.clone(), breaks, additions, breaks_allowed }
}

impl Comparison {
    pub fn refusal(&self) -> Option<String> {
        let (old, new) = (&self.baseline, &self.version);
        let next = if old.major == 0 { format!("0.{}.0", old.minor + 1) } else { format!("{}.0.0", old.major + 1) };
        (!self.breaks.is_empty() && !self.breaks_allowed).then(|| {
            format!(
                "version {new} breaks the C API of {old}:\n- {}\nhelp: undo that, or release it as {next}. If {old} was never \
                 published, run `xtask-dist abi update`",
                self.breaks.join("\n- ")
            )
        })
    }
}
