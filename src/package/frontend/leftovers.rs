//! Tells the packages of a frontend's build from those that builds of other versions have left beside them.
//!
//! A frontend usually has the release's version, but it may have one of its own. Then only the fact that its command
//! wrote a file shows that the file is current.

use anyhow::{Result, anyhow};

use crate::formats::frontend::FrontendPackage;
use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::plan::version::{Versions, is_maven_prerelease};
use crate::sys::error::Help;
use crate::sys::text;

/// A package that a glob of the frontend's `artifacts` matches.
#[derive(Debug)]
pub struct Candidate {
    pub package: FrontendPackage,
    /// Whether the frontend's command created or changed the file.
    pub is_written: bool,
}

/// What the files of one version of a package have in common.
#[derive(Debug)]
struct PackageVersion<'a> {
    /// The distribution, or `group:artifact`.
    name: String,
    version: &'a str,
    /// The version without what only tells builds of it apart, such as `+cpu` or `-android`.
    base: &'a str,
    /// The release's version, as the package's ecosystem spells it.
    of_release: &'a str,
}

impl<'a> PackageVersion<'a> {
    /// Returns `None` for coordinates that have no version.
    fn of(package: &'a FrontendPackage, release: &'a Versions) -> Option<Self> {
        match &package.coordinates {
            Coordinates::Wheel { name, version } => {
                let base = version.split_once('+').map_or(version.as_str(), |(public, _)| public);
                Some(Self { name: name.clone(), version, base, of_release: &release.python })
            }
            Coordinates::Maven(maven) => Some(Self {
                name: format!("{}:{}", maven.group, maven.artifact),
                version: &maven.version,
                base: without_flavour(&maven.version),
                of_release: &release.maven,
            }),
            Coordinates::File(_) | Coordinates::Image { .. } => None,
        }
    }
}

/// Cuts a Maven version before its first word that does not mark a prerelease: `2.0-rc.1-jre` gives `2.0-rc.1`.
fn without_flavour(version: &str) -> &str {
    for (index, _) in version.match_indices('-') {
        let suffix = &version[index + 1..];
        if suffix.starts_with(char::is_alphabetic) && !is_maven_prerelease(suffix) {
            return &version[..index];
        }
    }
    version
}

/// Returns the packages that belong to the release, in the order given.
///
/// Fails if the command wrote several versions of a package, and none of them is the release's.
pub fn remove(candidates: Vec<Candidate>, release: &Versions) -> Result<Vec<FrontendPackage>> {
    let mut current = Vec::new();
    for Candidate { package, is_written } in &candidates {
        if *is_written || PackageVersion::of(package, release).is_some_and(|it| it.version == it.of_release) {
            current.push(package);
        }
    }
    let mut kept = one_version_of_each(&current, release)?;
    // A `pom.xml` among the sources is never written. It counts if a package that is kept needs it.
    while let Some(pom) = candidates.iter().find(|candidate| is_missing_pom(&candidate.package, &kept)) {
        kept.push(&pom.package);
    }
    let paths: Vec<_> = kept.iter().map(|package| package.path.clone()).collect();
    let packages = candidates.into_iter().map(|candidate| candidate.package);
    Ok(packages.filter(|package| paths.contains(&package.path)).collect())
}

/// Of a package in several versions, keeps the release's. A command such as `cp target/*.jar` writes old ones too.
fn one_version_of_each<'a>(packages: &[&'a FrontendPackage], release: &Versions) -> Result<Vec<&'a FrontendPackage>> {
    let all: Vec<_> = packages.iter().filter_map(|package| PackageVersion::of(package, release)).collect();
    let mut kept = Vec::new();
    for &package in packages {
        let Some(own) = PackageVersion::of(package, release) else { continue };
        let versions = text::unique(all.iter().filter(|other| other.name == own.name).map(|other| other.base));
        if versions.len() == 1 || own.base == own.of_release {
            kept.push(package);
        } else if !versions.contains(&own.of_release) {
            let error = anyhow!("its command made several versions of {}: {}", own.name, versions.join(", "));
            return Err(error.help("have it remove the old files first, or build directly into {out}"));
        }
    }
    Ok(kept)
}

/// Returns whether `package` is a POM that one of `kept` needs, and that they do not have yet.
fn is_missing_pom(package: &FrontendPackage, kept: &[&FrontendPackage]) -> bool {
    let is_needed = kept.iter().any(|other| other.needed_pom.as_ref() == Some(&package.coordinates));
    let is_kept = kept.iter().any(|other| is_pom(other, &package.coordinates));
    package.kind == ArtifactKind::Pom && is_needed && !is_kept
}

fn is_pom(package: &FrontendPackage, coordinates: &Coordinates) -> bool {
    package.kind == ArtifactKind::Pom && package.coordinates == *coordinates
}

/// Fails if the POM of a jar's version is not among `packages`. A POM's parent may be published elsewhere.
pub fn check_jars_have_poms(packages: &[FrontendPackage]) -> Result<()> {
    for jar in packages.iter().filter(|package| package.kind != ArtifactKind::Pom) {
        if let Some(needed) = &jar.needed_pom
            && !packages.iter().any(|package| is_pom(package, needed))
        {
            let error = anyhow!("{} has no POM", jar.file_name);
            return Err(error.help(format!("list the POM of {needed} in `artifacts`")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flavour_is_not_part_of_the_version_but_a_prerelease_is() {
        assert_eq!(without_flavour("2.0-android"), "2.0");
        assert_eq!(without_flavour("2.0-rc-1-jre"), "2.0-rc-1");
        for version in ["2.0", "2.0-1", "2.0-SNAPSHOT", "2.0-alpha-alpha.dev.3"] {
            assert_eq!(without_flavour(version), version);
        }
    }
}
