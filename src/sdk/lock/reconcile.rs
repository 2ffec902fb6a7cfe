//! Compares a lock with what the matrix asks for, and decides which pins stay and which are missing. It does no I/O.
//!
//! A spec is a conda package requirement, such as `zlib 1.3.*`. A pin is the lock's entry for a spec or a base image on
//! one platform. A tool is a package that runs on the build host, so it is pinned for the host's platform.

use std::collections::BTreeMap;

use super::file::{LockFile, LockedImage, LockedPackage};
use crate::model::package_spec::PackageSpec;
use crate::plan::Plan;
use crate::plan::platform::Platform;
use crate::sdk::pins::CondaPackage;
use crate::sys::digest::Sha256;
use crate::sys::text;

/// What a run may do to the lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockMode {
    /// Adds the pins that are missing, and removes those that are no longer used.
    Complete,
    /// Looks up every pin again.
    Update,
    /// Reconciles as `Complete` does. The caller then fails if a pin would be added or removed.
    Locked,
}

/// Everything that a matrix needs pinned when it is built on one host.
#[derive(Debug)]
pub(super) struct Requests<'a> {
    host: Platform,
    /// Each spec once for each platform, sorted by platform and then by spec.
    packages: Vec<PackageRequest<'a>>,
    images: Vec<ImageRequest<'a>>,
}

/// A spec that needs a package on one platform.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackageRequest<'a> {
    pub spec: &'a PackageSpec,
    platform: Platform,
    /// Whether it is needed only as a program for the build host.
    is_tool: bool,
}

/// A base image that is needed on one platform.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ImageRequest<'a> {
    pub reference: &'a str,
    pub platform: Platform,
}

/// One platform's index in one channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChannelIndex<'a> {
    pub channel: &'a str,
    pub platform: Platform,
}

/// The outcome of [`reconcile`].
#[derive(Debug)]
pub(super) struct Reconciled<'a> {
    /// The pins that stay, in no particular order.
    pub kept: LockFile,
    /// The specs that must be looked up, grouped so that each index is read once.
    pub missing_packages: BTreeMap<ChannelIndex<'a>, Vec<PackageRequest<'a>>>,
    pub missing_images: Vec<ImageRequest<'a>>,
}

impl<'a> Requests<'a> {
    /// Collects the requests of all variants of the plan, including those that this run does not build.
    ///
    /// A value is a variant's choice on one axis of the matrix, such as CUDA 11.8. Its `sdk` lists tools and, unless it
    /// comes from elsewhere, packages. The JDK and CMake are values that belong to no variant.
    pub fn of(plan: &'a Plan) -> Self {
        let mut packages = BTreeMap::new();
        let tools = || plan.jdk.iter().chain(&plan.cmake);
        let all_values = plan.variants.iter().flat_map(|variant| &variant.values).chain(tools());
        // They run on the build host, so their `packages` are pinned as tools are.
        let tool_packages = tools().flat_map(|tool| tool.sdk.packages.iter().flatten());
        for spec in all_values.flat_map(|value| &value.sdk.tools).chain(tool_packages) {
            packages.insert((plan.host, spec.text()), PackageRequest { spec, platform: plan.host, is_tool: true });
        }
        let mut images = Vec::new();
        for variant in &plan.variants {
            let platform = variant.platform;
            // These come second, so that a spec that is both a tool and a package counts as a package.
            for spec in variant.values.iter().flat_map(|value| value.sdk.packages.iter().flatten()) {
                packages.insert((platform, spec.text()), PackageRequest { spec, platform, is_tool: false });
            }
            if let Some(reference) = plan.names.base_image(variant) {
                images.push(ImageRequest { reference, platform });
            }
        }
        Self { host: plan.host, packages: packages.into_values().collect(), images: text::unique(images) }
    }

    /// Checks whether the matrix still requests this pin's spec on this pin's platform.
    fn has_package(&self, locked: &LockedPackage) -> bool {
        self.packages.iter().any(|request| request.platform == locked.platform && request.spec.text() == locked.spec)
    }

    fn has_image(&self, locked: &LockedImage) -> bool {
        self.images.contains(&ImageRequest { reference: &locked.reference, platform: locked.platform })
    }

    /// Checks whether a pin is a tool for a build host of another platform. Such pins are kept, so that hosts of
    /// different platforms do not remove each other's pins.
    fn is_tool_of_other_host(&self, locked: &LockedPackage) -> bool {
        locked.is_tool && locked.platform != self.host
    }
}

impl PackageRequest<'_> {
    /// Returns the lock entry that pins this request to `package`.
    pub fn pinned_to(&self, package: CondaPackage) -> LockedPackage {
        LockedPackage { spec: self.spec.text().to_owned(), platform: self.platform, is_tool: self.is_tool, package }
    }
}

impl ImageRequest<'_> {
    /// Returns the lock entry that pins this request to the image manifest with this digest.
    pub fn pinned_to(&self, sha256: Sha256) -> LockedImage {
        LockedImage { reference: self.reference.to_owned(), platform: self.platform, sha256 }
    }
}

/// Keeps each pin of the `old` lock that a request still needs, and lists the requests without a pin as missing.
///
/// In [`LockMode::Update`], every request counts as missing, as one whose pin is from another channel always does.
/// Tools of other hosts are kept in every mode.
pub(super) fn reconcile<'a>(old: &'a LockFile, requests: &Requests<'a>, mode: LockMode) -> Reconciled<'a> {
    let mut kept = LockFile::empty(&old.default_channel);
    // A pin that this host also requests is left to the next loop, so that it is not added twice.
    for locked in &old.packages {
        if requests.is_tool_of_other_host(locked) && !requests.has_package(locked) {
            kept.packages.push(locked.clone());
        }
    }
    let mut missing_packages: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for request in &requests.packages {
        let index = ChannelIndex { channel: old.channel_of(request.spec), platform: request.platform };
        match old.package(request.spec, request.platform) {
            Some(package) if mode != LockMode::Update => kept.packages.push(request.pinned_to(package.clone())),
            _ => missing_packages.entry(index).or_default().push(*request),
        }
    }
    let mut missing_images = Vec::new();
    for request in &requests.images {
        match old.image(request.reference, request.platform) {
            Some(sha256) if mode != LockMode::Update => kept.images.push(request.pinned_to(sha256)),
            _ => missing_images.push(*request),
        }
    }
    Reconciled { kept, missing_packages, missing_images }
}

impl Reconciled<'_> {
    /// Returns the specs and then the image references that have no pin.
    pub fn missing_names(&self) -> Vec<&str> {
        let specs = self.missing_packages.values().flatten().map(|request| request.spec.text());
        specs.chain(self.missing_images.iter().map(|request| request.reference)).collect()
    }

    /// Checks whether any of the pins of the `old` lock was not kept.
    pub fn drops_pins_of(&self, old: &LockFile) -> bool {
        self.kept.packages.len() != old.packages.len() || self.kept.images.len() != old.images.len()
    }
}

impl LockFile {
    /// Returns this lock without the pins that `plan` does not use, except for the tools of other hosts. Nothing is
    /// looked up or added.
    pub fn trimmed(self, plan: &Plan) -> Self {
        self.trimmed_to(&Requests::of(plan))
    }

    fn trimmed_to(mut self, requests: &Requests<'_>) -> Self {
        self.packages.retain(|locked| requests.has_package(locked) || requests.is_tool_of_other_host(locked));
        self.images.retain(|locked| requests.has_image(locked));
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    const HOST: Platform = Platform::LinuxX86_64;
    const OTHER: Platform = Platform::LinuxAarch64;
    const BASE: ImageRequest<'_> = ImageRequest { reference: "example.org/base:1", platform: HOST };

    fn spec(text: &str) -> PackageSpec {
        PackageSpec::try_from(text.to_owned()).unwrap()
    }

    fn library(spec: &PackageSpec, platform: Platform) -> PackageRequest<'_> {
        PackageRequest { spec, platform, is_tool: false }
    }

    fn tool(spec: &PackageSpec, platform: Platform) -> PackageRequest<'_> {
        PackageRequest { spec, platform, is_tool: true }
    }

    fn requests<'a>(packages: &[PackageRequest<'a>], images: &[ImageRequest<'a>]) -> Requests<'a> {
        Requests { host: HOST, packages: packages.to_vec(), images: images.to_vec() }
    }

    /// A lock that answers these requests from its default channel, `main`.
    fn lock(packages: &[PackageRequest<'_>], images: &[ImageRequest<'_>]) -> LockFile {
        let mut lock = LockFile::empty("main");
        for request in packages {
            let file = format!("{}/{}-1-0.conda", request.platform, request.spec.name());
            let sha256 = Sha256::of(&file);
            let package = CondaPackage { channel: "main".to_owned(), file, size: 1, sha256, license: None };
            lock.packages.push(request.pinned_to(package));
        }
        for request in images {
            lock.images.push(request.pinned_to(Sha256::of(request.reference)));
        }
        lock
    }

    #[test]
    fn a_pin_stays_while_it_is_requested() {
        let kit = spec("kit");
        let old = lock(&[library(&kit, HOST)], &[BASE]);
        for mode in [LockMode::Complete, LockMode::Locked] {
            let reconciled = reconcile(&old, &requests(&[library(&kit, HOST)], &[BASE]), mode);
            assert_eq!(reconciled.kept, old);
            assert!(reconciled.missing_names().is_empty());
            assert!(!reconciled.drops_pins_of(&old));
        }
    }

    #[test]
    fn a_package_or_image_that_is_no_longer_requested_is_dropped() {
        let kit = spec("kit");
        for old in [lock(&[library(&kit, OTHER)], &[]), lock(&[tool(&kit, HOST)], &[]), lock(&[], &[BASE])] {
            let reconciled = reconcile(&old, &requests(&[], &[]), LockMode::Complete);
            assert_eq!(reconciled.kept, lock(&[], &[]));
            assert!(reconciled.drops_pins_of(&old));
        }
    }

    #[test]
    fn a_pin_does_not_answer_another_spec_or_platform() {
        let kit = spec("kit");
        let narrower = spec("kit 1");
        let old = lock(&[library(&kit, HOST)], &[BASE]);
        let wanted =
            requests(&[library(&narrower, HOST), library(&kit, OTHER)], &[ImageRequest { platform: OTHER, ..BASE }]);
        let reconciled = reconcile(&old, &wanted, LockMode::Complete);
        assert_eq!(reconciled.kept, lock(&[], &[]));
        assert_eq!(reconciled.missing_names(), ["kit 1", "kit", "example.org/base:1"]);
    }

    #[test]
    fn changing_the_default_channel_pins_again() {
        let kit = spec("kit");
        let mut old = lock(&[library(&kit, HOST)], &[]);
        old.default_channel = "vendor".to_owned();
        let reconciled = reconcile(&old, &requests(&[library(&kit, HOST)], &[]), LockMode::Complete);
        assert!(reconciled.kept.packages.is_empty());
        assert_eq!(reconciled.missing_packages[&ChannelIndex { channel: "vendor", platform: HOST }].len(), 1);
    }

    #[test]
    fn missing_specs_are_grouped_by_the_index_that_has_them() {
        let specs = [spec("a"), spec("vendor::b"), spec("c")];
        let old = lock(&[], &[]);
        let packages = specs.each_ref().map(|spec| library(spec, HOST));
        let reconciled = reconcile(&old, &requests(&packages, &[]), LockMode::Complete);
        let channels: Vec<&str> = reconciled.missing_packages.keys().map(|index| index.channel).collect();
        assert_eq!(channels, ["main", "vendor"]);
        assert_eq!(reconciled.missing_names(), ["a", "c", "vendor::b"]);
    }

    #[test]
    fn an_update_looks_up_everything_but_the_tools_of_another_host() {
        let jdk = spec("jdk");
        let old = lock(&[tool(&jdk, HOST), tool(&jdk, OTHER)], &[BASE]);
        let reconciled = reconcile(&old, &requests(&[tool(&jdk, HOST)], &[BASE]), LockMode::Update);
        assert_eq!(reconciled.kept, lock(&[tool(&jdk, OTHER)], &[]));
        assert_eq!(reconciled.missing_names(), ["jdk", "example.org/base:1"]);
    }

    #[test]
    fn a_tool_of_another_host_that_becomes_a_library_is_pinned_once() {
        let kit = spec("kit");
        let old = lock(&[tool(&kit, OTHER)], &[]);
        let reconciled = reconcile(&old, &requests(&[library(&kit, OTHER)], &[]), LockMode::Complete);
        assert_eq!(reconciled.kept, lock(&[library(&kit, OTHER)], &[]));
    }

    #[test]
    fn trimming_removes_unused_pins_and_adds_none() {
        let kit = spec("kit");
        let jdk = spec("jdk");
        let old = lock(&[library(&kit, HOST), library(&kit, OTHER), tool(&jdk, OTHER)], &[BASE]);
        let trimmed = old.trimmed_to(&requests(&[library(&kit, HOST), tool(&jdk, HOST)], &[]));
        assert_eq!(trimmed, lock(&[library(&kit, HOST), tool(&jdk, OTHER)], &[]));
    }

    #[test]
    fn tools_are_requested_for_the_host_and_packages_for_each_platform() {
        let plan = plan(
            "[matrix]
            backend = ['cpu']
            platform = ['linux-x86_64', 'linux-aarch64']
            [variants.backend.cpu]
            packages = ['kit-both']
            tools = ['kit-both', 'kit-tool']",
        );
        let requests = Requests::of(&plan);
        let kits = requests.packages.iter().filter(|request| request.spec.name().starts_with("kit-"));
        let found: Vec<_> = kits.map(|request| (request.platform, request.spec.text(), request.is_tool)).collect();
        assert_eq!(found, [(HOST, "kit-both", false), (HOST, "kit-tool", true), (OTHER, "kit-both", false)]);
    }

    #[test]
    fn the_packages_of_the_jdk_are_requested_for_the_host() {
        let plan = plan("[variants.tool.jdk]\npackages = ['my-jdk 21.*']");
        let requests = Requests::of(&plan);
        let jdks = requests.packages.iter().filter(|request| request.spec.name() == "my-jdk");
        let found: Vec<_> = jdks.map(|request| (request.platform, request.is_tool)).collect();
        assert_eq!(found, [(HOST, true)]);
    }
}
