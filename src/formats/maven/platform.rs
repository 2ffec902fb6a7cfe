//! The `-platform` artifacts, which depend on the loader and on variants, so that users need not name a classifier.
//!
//! They follow from the whole matrix, never from what a run builds. Each has a jar without classes, because Maven takes
//! a dependency for a jar unless it is told otherwise, and Central wants sources and javadoc with every jar.

use anyhow::Result;

use super::pack::{Jar, JarAttribute, loader_coordinates};
use super::pom::{self, Classifiers};
use crate::archive::Entry;
use crate::formats::packer::Packer;
use crate::formats::{selections, variants_in};
use crate::manifest::coordinates::{Coordinates, MavenCoordinates};
use crate::manifest::{Artifact, ArtifactKind};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::platform::{Platform, System};
use crate::plan::variant::{Variant, by_preference};
use crate::store::destination::Destination;
use crate::store::repository::ReleaseFile;
use crate::sys::text;

/// One of the artifacts that bring several platforms at once.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum PlatformArtifact {
    Cpu,
    /// It brings all that `Cpu` does, too.
    Gpu,
    /// The AAR, which contains its variants. `android` writes it.
    Android,
}

impl PlatformArtifact {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Gpu, Self::Android];

    /// Returns the `-platform` ones that the matrix has variants for.
    pub fn planned(plan: &Plan) -> Vec<Self> {
        [Self::Cpu, Self::Gpu].into_iter().filter(|artifact| !artifact.own_variants(plan).is_empty()).collect()
    }

    /// Returns the one that has this artifact id, if any.
    pub fn named(plan: &Plan, artifact_id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|artifact| artifact.coordinates(plan).artifact == artifact_id)
    }

    /// Returns the one that a packaged file belongs to, if any.
    pub fn of(plan: &Plan, artifact: &Artifact) -> Option<Self> {
        match &artifact.coordinates {
            Coordinates::Maven(maven) if artifact.frontend.is_none() => Self::named(plan, &maven.artifact),
            _ => None,
        }
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Cpu => "platform",
            Self::Gpu => "platform-gpu",
            Self::Android => "android",
        }
    }

    pub fn coordinates(self, plan: &Plan) -> MavenCoordinates {
        let loader = loader_coordinates(plan);
        MavenCoordinates { artifact: format!("{}-{}", loader.artifact, self.suffix()), ..loader }
    }

    /// Returns the variants that it exists for.
    fn own_variants(self, plan: &Plan) -> Vec<&Variant> {
        let mut variants = Vec::new();
        for platform in text::unique(variants_in(plan, Format::Jar).iter().map(|variant| variant.platform)) {
            variants.extend(match self {
                Self::Cpu => cpu_variants(plan, platform),
                Self::Gpu => selections::gpu_variants(plan, Format::Jar, platform),
                Self::Android if platform.system() == System::Android => {
                    Vec::from_iter(selections::baseline(plan, Format::Jar, platform))
                }
                Self::Android => Vec::new(),
            });
        }
        variants
    }

    /// Returns all the variants that it depends on.
    pub fn variants(self, plan: &Plan) -> Vec<&Variant> {
        match self {
            Self::Cpu | Self::Android => self.own_variants(plan),
            Self::Gpu => [self.own_variants(plan), Self::Cpu.own_variants(plan)].concat(),
        }
    }

    /// Returns whether a destination gets it. Like the loader, it goes wherever any of its own variants does.
    ///
    /// The AAR goes only where all of them do.
    pub fn belongs_at(self, destination: &Destination<'_>) -> bool {
        let mut taken =
            self.own_variants(destination.plan).into_iter().map(|variant| is_expected(destination, variant));
        if self == Self::Android { taken.all(|is_taken| is_taken) } else { taken.any(|is_taken| is_taken) }
    }

    /// Writes its three jars and its POM.
    pub fn write(self, packer: &Packer<'_>) -> Result<Vec<Artifact>> {
        let plan = packer.plan;
        let coordinates = self.coordinates(plan);
        let module = format!("{}.{}", plan.names.java_package, self.suffix().replace('-', "_"));
        let attributes = vec![
            JarAttribute::new("Automatic-Module-Name", module),
            JarAttribute::new("Implementation-Title", &coordinates.artifact),
        ];
        let kind = ArtifactKind::Jar;
        let jar = Jar { kind, variant: None, coordinates: coordinates.clone(), attributes, entries: Vec::new() };
        let mut artifacts = vec![jar.write(packer)?];
        let note = format!("This artifact has only dependencies. The code is in {}.\n", loader_coordinates(plan));
        for (kind, classifier) in [(ArtifactKind::Sources, "sources"), (ArtifactKind::Javadoc, "javadoc")] {
            let coordinates = coordinates.clone().with_classifier(classifier);
            let entries = vec![Entry::bytes("README.txt", note.as_str())?];
            artifacts.push(Jar { kind, variant: None, coordinates, attributes: Vec::new(), entries }.write(packer)?);
        }
        let classifiers = self.variants(plan).into_iter().map(|variant| plan.names.variant_name(Format::Jar, variant));
        artifacts.push(pom::write(packer, coordinates, Classifiers::Needed(classifiers.collect()))?);
        Ok(artifacts)
    }
}

/// Returns a platform's baseline, after the variants that the loader prefers to it on a CPU with more features.
///
/// A variant that needs an SDK is left out, as it is either large or of no use until the SDK is installed.
fn cpu_variants(plan: &Plan, platform: Platform) -> Vec<&Variant> {
    let Some(baseline) = selections::baseline(plan, Format::Jar, platform) else { return Vec::new() };
    let mut variants = by_preference(variants_in(plan, Format::Jar));
    variants.retain(|variant| variant.platform == platform && variant.needs.gpu.is_none());
    let preferred = variants.into_iter().take_while(|variant| variant.name != baseline.name);
    let tuned = preferred.filter(|it| !it.needs.cpu_features.is_empty() && it.settings.runtime_libs.is_empty());
    tuned.chain([baseline]).collect()
}

fn is_expected(destination: &Destination<'_>, variant: &Variant) -> bool {
    destination.expected_variants(Format::Jar).iter().any(|expected| expected.id() == variant.id())
}

/// Warns of each `-platform` artifact among `uploads` that depends on variants which the destination does not take.
pub fn warnings(destination: &Destination<'_>, uploads: &[&ReleaseFile<'_>]) -> Vec<String> {
    let plan = destination.plan;
    let mut warnings = Vec::new();
    for artifact in text::unique(uploads.iter().filter_map(|file| PlatformArtifact::of(plan, file.artifact))) {
        let mut absent = artifact.variants(plan);
        absent.retain(|variant| !is_expected(destination, variant));
        if !absent.is_empty() {
            warnings.push(format!(
                "{} depends on {}, which the `variants` of {} leave out. It resolves only with a repository that has \
                 them",
                artifact.coordinates(plan).artifact,
                text::short_list(absent.iter().map(|variant| variant.id())),
                destination.name
            ));
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::{names, plan};

    const TUNED: &str = "[variants.backend.avx2]\ncpu-features = ['avx2']\n[variants.backend.other]\npriority = 1\n\
        [variants.backend.blas]\ncpu-features = ['avx2']\nruntime-libs = ['libblas.so']";

    #[test]
    fn the_cpu_variants_are_the_baseline_and_those_that_only_need_a_better_cpu() {
        let plan = plan(&format!("[matrix]\nbackend = ['cpu', 'avx2', 'other', 'blas', 'gpu']\ncuda = 10.1\n{TUNED}"));
        assert_eq!(names(PlatformArtifact::Cpu.variants(&plan)), ["avx2", "cpu"]);
        assert_eq!(names(PlatformArtifact::Gpu.variants(&plan)), ["gpu-cu101", "avx2", "cpu"]);
    }

    #[test]
    fn each_exists_only_if_the_jars_have_variants_for_it() {
        let planned = |text: &str| PlatformArtifact::planned(&plan(text));
        assert_eq!(planned("[matrix]\nbackend = 'gpu'\ncuda = 10.1"), [PlatformArtifact::Gpu]);
        let only_cpu_jars = "[matrix]\nbackend = ['cpu', 'gpu']\ncuda = 10.1\n[maven]\nvariants = ['cpu']";
        assert_eq!(planned(only_cpu_jars), [PlatformArtifact::Cpu]);
    }
}
