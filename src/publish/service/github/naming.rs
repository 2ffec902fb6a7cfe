//! The tags of a project's GitHub releases, and the addresses of their pages and assets.

use anyhow::Result;
use semver::Version;

use crate::net::http::{self, Url};
use crate::store::destination::Destination;

/// Returns the patterns of the project's tags, the preferred one first. By default a tag may lack its `v`.
fn patterns(destination: &Destination<'_>) -> Vec<String> {
    match &destination.settings.tag {
        Some(pattern) => vec![pattern.replace("{name}", &destination.plan.name)],
        None => vec!["v{version}".to_owned(), "{version}".to_owned()],
    }
}

/// Returns the tags that a version may have, the preferred one first.
pub fn tags_of(destination: &Destination<'_>, version: &Version) -> Vec<String> {
    patterns(destination).iter().map(|pattern| pattern.replace("{version}", &version.to_string())).collect()
}

/// Returns the version that a tag names, if it is one of the project's.
pub fn version_of(destination: &Destination<'_>, tag: &str) -> Option<Version> {
    patterns(destination).iter().find_map(|pattern| {
        let (start, end) = pattern.split_once("{version}")?;
        tag.strip_prefix(start)?.strip_suffix(end)?.parse().ok()
    })
}

/// Returns the address that the paths of all releases' files, `TAG/NAME`, start from.
pub fn download_root(destination: &Destination<'_>) -> Result<Url> {
    let path = format!("{}/releases/download", destination.settings.github_repository()?);
    Ok(http::below(&destination.settings.url()?.join("/")?, &path))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::plan::test_util::plan;

    #[test]
    fn a_project_knows_only_the_tags_of_its_own_pattern() {
        let versions = |more: &str| {
            let plan = plan(&format!("[publish.to]\nkind = 'github'\nurl = 'https://example.org/a/b.git'\n{more}"));
            let destination = Destination::new(&plan, Path::new("dist"), "to").unwrap();
            assert_eq!(download_root(&destination).unwrap().as_str(), "https://example.org/a/b/releases/download");
            ["v1.0.0", "1.0.0", "demo/v1.0.0"].map(|tag| version_of(&destination, tag).is_some())
        };
        assert_eq!(versions(""), [true, true, false]);
        assert_eq!(versions("tag = '{name}/v{version}'"), [false, false, true]);
    }
}
