//! The report's list of what is published: for each destination, how to install its release, and links to the files.

use anyhow::{Result, anyhow};
use semver::Version;
use serde::Serialize;

use crate::lifecycle::published::{DestinationReleases, PublishedReleases};
use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::model::destination::DestinationKind;
use crate::net::http::{self, Url};
use crate::plan::names::normalize;
use crate::publish::github_download_root;
use crate::store::destination::Destination;
use crate::store::release::{Release, ReleaseState, StoredArtifact, Wave};
use crate::store::s3;
use crate::sys::{files, process, template, text};

/// One destination's release.
#[derive(Debug, Serialize)]
pub struct PublishedSection {
    destination: String,
    version: Version,
    commands: Vec<InstallCommand>,
    variants: Vec<PublishedVariant>,
}

/// How one tool installs the release.
#[derive(Debug, Serialize)]
struct InstallCommand {
    tool: &'static str,
    text: String,
}

/// The links to the files of one variant.
#[derive(Debug, Serialize)]
struct PublishedVariant {
    name: String,
    platform: String,
    links: Vec<Link>,
}

#[derive(Debug, Serialize)]
struct Link {
    kind: ArtifactKind,
    url: String,
}

/// Says at which destinations `version` is yanked or partial.
pub fn warnings(published: &PublishedReleases<'_>, version: &Version) -> Vec<String> {
    let mut warnings = Vec::new();
    for found in &published.destinations {
        let Some(release) = found.releases.iter().find(|release| release.version == *version) else { continue };
        let name = &found.destination.name;
        match (release.state(), release.yanked.as_deref().unwrap_or_default()) {
            (ReleaseState::Complete, _) => {}
            (ReleaseState::Partial, _) => warnings.push(format!("{version} is only partly at {name}")),
            (ReleaseState::Yanked, "") => warnings.push(format!("{version} is yanked at {name}")),
            (ReleaseState::Yanked, reason) => warnings.push(format!("{version} is yanked at {name}: {reason}")),
        }
    }
    warnings
}

/// Describes `version` at each destination that has it, and else the destination's own newest release.
pub fn sections(published: &PublishedReleases<'_>, version: &Version) -> Result<Vec<PublishedSection>> {
    let mut sections = Vec::new();
    for found in &published.destinations {
        let newest = || found.usable().rfind(|release| release.version.pre.is_empty()).or(found.usable().next_back());
        if let Some(release) = found.usable().find(|release| release.version == *version).or_else(newest) {
            sections.push(PublishedSection::new(found, release)?);
        }
    }
    Ok(sections)
}

impl PublishedSection {
    fn new(found: &DestinationReleases<'_>, release: &Release) -> Result<Self> {
        let destination = &found.destination;
        let root = public_root(destination)?;
        let mut variants = Vec::new();
        for id in release.variant_ids() {
            let files = release.stored().filter(|artifact| artifact.variant_id().as_ref() == Some(&id));
            let links: Vec<Link> = files.filter_map(|artifact| Link::to(artifact, &root)).collect();
            if !links.is_empty() {
                variants.push(PublishedVariant { name: id.name.to_string(), platform: id.platform.to_string(), links });
            }
        }
        let mut commands = Vec::new();
        for kind in [ArtifactKind::Wheel, ArtifactKind::Jar, ArtifactKind::Image, ArtifactKind::Archive] {
            if let Some(package) = example_package(destination, release, kind) {
                commands.extend(InstallCommand::new(destination, release, package, &root)?);
            }
        }
        Ok(Self { destination: destination.name.clone(), version: release.version.clone(), commands, variants })
    }
}

impl Link {
    fn to(artifact: &StoredArtifact, root: &Url) -> Option<Self> {
        let url = match artifact.path.parse::<Url>() {
            _ if artifact.kind == ArtifactKind::Image => return None,
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => http::below(root, &artifact.path),
        };
        Some(Self { kind: artifact.kind, url: url.to_string() })
    }
}

/// Returns the address at which users read a destination.
fn public_root(destination: &Destination<'_>) -> Result<Url> {
    let settings = &destination.settings;
    if let Some(url) = settings.parsed_public_url()? {
        return Ok(url);
    }
    match settings.kind {
        DestinationKind::Dir => Url::from_file_path(files::without_dots(&destination.dir))
            .map_err(|()| anyhow!("{} cannot be written as a URL", destination.dir.display())),
        DestinationKind::S3 => s3::bucket_url(settings),
        DestinationKind::Pypi => Ok(settings.simple_api()?),
        DestinationKind::Github => github_download_root(destination),
        DestinationKind::Maven | DestinationKind::Central | DestinationKind::Oci => Ok(settings.url()?),
    }
}

/// Picks the package of a kind that most machines can run: one for this platform that needs no GPU, if there is one.
fn example_package<'a>(
    destination: &Destination<'_>,
    release: &'a Release,
    kind: ArtifactKind,
) -> Option<&'a StoredArtifact> {
    let plan = destination.plan;
    let packages = release.stored_of(kind).filter(|artifact| artifact.wave() == Wave::Variants);
    packages.min_by_key(|package| {
        let needs = plan.variants.iter().find(|variant| package.is_of(variant)).map(|variant| &variant.needs);
        let demands = needs.map(|needs| (needs.gpu.is_some(), needs.cpu_features.len()));
        (package.platform != Some(plan.host), demands.is_none(), demands)
    })
}

impl InstallCommand {
    fn new(
        destination: &Destination<'_>,
        release: &Release,
        package: &StoredArtifact,
        root: &Url,
    ) -> Result<Option<Self>> {
        let holds_all_formats = destination.settings.kind.holds_plain_files();
        let repository = |dir: &str| if holds_all_formats { http::below(root, dir) } else { root.clone() };
        let command = match &package.coordinates {
            Coordinates::Wheel { .. } => {
                let mut loaders = release.stored_of(ArtifactKind::Wheel).filter(|wheel| wheel.wave() == Wave::Loaders);
                let Some(Coordinates::Wheel { name, version }) = loaders.next().map(|loader| &loader.coordinates)
                else {
                    return Ok(None);
                };
                let requirement =
                    format!("{name}[{}]=={version}", normalize(&text::or_empty(package.variant.as_ref())));
                Self {
                    tool: "pip",
                    text: process::quote([
                        "pip",
                        "install",
                        "--index-url",
                        repository("simple").as_str(),
                        &requirement,
                    ]),
                }
            }
            Coordinates::Maven(coordinates) => {
                let values = serde_json::json!({
                    "url": repository("maven").as_str(),
                    "group": coordinates.group,
                    "artifact": coordinates.artifact,
                    "version": coordinates.version,
                    "classifiers": coordinates.classifier.as_slice(),
                });
                let repository = template::render("snippets/maven-repository.xml", &values)?;
                let dependencies = template::render("snippets/maven.xml", &values)?;
                Self { tool: "Maven", text: format!("{repository}{}", dependencies.trim_end()) }
            }
            Coordinates::Image { repository, tag } if !holds_all_formats => {
                let image = format!("{}{}/{repository}:{tag}", root.authority(), root.path().trim_end_matches('/'));
                Self { tool: "docker", text: process::quote(["docker", "pull", &image]) }
            }
            Coordinates::Image { repository, tag } => {
                // A layout can be read only from a directory.
                let Ok(layout) = http::below(root, package.path.trim_end_matches('/')).to_file_path() else {
                    return Ok(None);
                };
                let source = format!("oci:{}:{tag}", layout.display());
                Self {
                    tool: "skopeo",
                    text: process::quote(["skopeo", "copy", &source, &format!("docker-daemon:{repository}:{tag}")]),
                }
            }
            Coordinates::File(_) => {
                let download = process::quote(["curl", "-fL", http::below(root, &package.path).as_str()]);
                Self { tool: "curl", text: format!("{download} | tar -xz") }
            }
        };
        Ok(Some(command))
    }
}
