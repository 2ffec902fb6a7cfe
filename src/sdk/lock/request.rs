//! What a matrix asks the lock for.
//!
//! A spec is a package requirement, such as `zlib 1.3.*`. A request is a spec with all that decides which build it
//! gets: the platform, and the variant's CUDA version and glibc floor. A tool is a package that runs on the build host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::package_spec::PackageSpec;
use crate::plan::Plan;
use crate::plan::axis_value::AxisValue;
use crate::plan::platform::Platform;
use crate::plan::variant::Variant;
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// What a package's build must fit, besides the platform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target<'a> {
    pub cuda: Option<&'a str>,
    pub glibc: Option<&'a NumericVersion>,
}

/// The directory that a package is merged into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Prefix {
    Sysroot,
    Sdk,
    Tools,
    Rust,
}

/// A spec that needs a package.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackageRequest<'a> {
    pub spec: &'a PackageSpec,
    pub platform: Platform,
    pub target: Target<'a>,
    pub prefix: Prefix,
    /// Whether it is needed only as a program for the build host.
    pub is_tool: bool,
}

/// What tells one request from another. Each has one pin.
pub(super) type RequestKey<'a> = (Platform, &'a str, Target<'a>);

impl<'a> PackageRequest<'a> {
    pub fn key(&self) -> RequestKey<'a> {
        (self.platform, self.spec.text(), self.target)
    }

    /// Returns whether its build must agree with those of the variant's other packages. A platform's packages and the
    /// exact builds of the built-in definitions are taken as they are.
    pub fn is_solved(&self) -> bool {
        self.prefix != Prefix::Sysroot && !(self.spec.is_built_in && self.spec.is_exact())
    }
}

/// Where the packages of some axis values are used.
#[derive(Clone, Copy, Debug)]
pub(super) struct Requester<'a> {
    platform: Platform,
    host: Platform,
    target: Target<'a>,
    /// Whether the values are a tool of their own, as the JDK is.
    is_tool: bool,
}

impl<'a> Requester<'a> {
    pub fn variant(variant: &'a Variant, host: Platform) -> Self {
        let target = Target { cuda: variant.cuda_version(), glibc: variant.needs.floor.glibc() };
        Self { platform: variant.platform, host, target, is_tool: false }
    }

    pub fn tool(host: Platform) -> Self {
        Self { platform: host, host, target: Target::default(), is_tool: true }
    }

    /// Returns the requests of one value, in the order in which their packages are merged.
    pub fn requests(&self, value: &'a AxisValue) -> Vec<PackageRequest<'a>> {
        let own_prefix = if value.is_platform() { Prefix::Sysroot } else { Prefix::Sdk };
        let mut requests = Vec::new();
        for spec in value.sdk.packages.iter().flatten() {
            requests.push(self.request(spec, own_prefix, self.is_tool));
        }
        for spec in &value.sdk.host_packages {
            requests.push(self.request(spec, own_prefix, true));
        }
        for spec in &value.sdk.tools {
            requests.push(self.request(spec, Prefix::Tools, true));
        }
        for spec in &value.sdk.rust {
            requests.push(self.request(spec, Prefix::Rust, true));
        }
        requests
    }

    fn request(&self, spec: &'a PackageSpec, prefix: Prefix, is_tool: bool) -> PackageRequest<'a> {
        let platform = if is_tool { self.host } else { self.platform };
        let mut request = PackageRequest { spec, platform, target: Target::default(), prefix, is_tool };
        // The glibc floor says nothing about the build host.
        if !is_tool && (request.is_solved() || spec.is_wheel()) {
            request.target.glibc = self.target.glibc;
        }
        if spec.is_wheel() {
            // A wheel is for a major version of CUDA.
            request.target.cuda = self.target.cuda.and_then(|cuda| cuda.split('.').next());
        } else if request.is_solved() {
            request.target.cuda = self.target.cuda;
        }
        request
    }
}

/// A base image that is needed on one platform.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) struct ImageRequest<'a> {
    pub reference: &'a str,
    pub platform: Platform,
}

/// The requests of one variant or tool.
#[derive(Debug)]
pub(super) struct RequestSet<'a> {
    pub cuda: Option<&'a str>,
    pub members: Vec<PackageRequest<'a>>,
}

/// Everything that a matrix needs pinned when it is built on one host.
#[derive(Debug)]
pub(super) struct Requests<'a> {
    pub host: Platform,
    /// Whether the matrix lists no platform, and so has that of whichever host reads it.
    pub follows_host: bool,
    /// Each request once, in the order of their keys.
    pub packages: Vec<PackageRequest<'a>>,
    /// The requests that are installed together, each such set once.
    pub sets: Vec<RequestSet<'a>>,
    pub images: Vec<ImageRequest<'a>>,
}

impl<'a> Requests<'a> {
    /// Collects the requests of all variants of the plan, including those that this run does not build.
    pub fn of(plan: &'a Plan) -> Self {
        let mut users: Vec<(Requester<'a>, &'a [Arc<AxisValue>])> = Vec::new();
        let mut images = Vec::new();
        for tool in [&plan.jdk, &plan.cmake] {
            users.push((Requester::tool(plan.host), tool.as_slice()));
        }
        for variant in &plan.variants {
            users.push((Requester::variant(variant, plan.host), &variant.values));
            if let Some(reference) = plan.names.base_image(variant) {
                images.push(ImageRequest { reference, platform: variant.platform });
            }
        }
        let mut packages = BTreeMap::new();
        let mut sets = Vec::new();
        let mut seen = BTreeSet::new();
        for (requester, values) in users {
            let members: Vec<_> = values.iter().flat_map(|value| requester.requests(value)).collect();
            for request in &members {
                let known = packages.entry(request.key()).or_insert(*request);
                // A spec that is both a tool and a package counts as a package, and one that the project repeats as its
                // own.
                known.is_tool &= request.is_tool;
                if !request.spec.is_built_in {
                    known.spec = request.spec;
                }
            }
            let cuda = requester.target.cuda;
            if seen.insert((cuda, Vec::from_iter(members.iter().map(|request| (request.key(), request.prefix))))) {
                sets.push(RequestSet { cuda, members });
            }
        }
        let follows_host = plan.settings.matrix_file.lists.iter().all(|list| list.axis != "platform");
        Self {
            host: plan.host,
            follows_host,
            packages: packages.into_values().collect(),
            sets,
            images: text::unique(images),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    /// Describes the requests for packages whose names start with `kit`.
    fn kits(matrix: &str) -> Vec<String> {
        let describe = |request: &PackageRequest<'_>| {
            let (cuda, glibc) = (text::or_empty(request.target.cuda), text::or_empty(request.target.glibc));
            let kind = if request.is_tool { "tool" } else { "" };
            text::one_line(&format!("{} {} {cuda} {glibc} {kind}", request.platform, request.spec.text()))
        };
        let plan = plan(matrix);
        Requests::of(&plan).packages.iter().filter(|it| it.spec.name().starts_with("kit")).map(describe).collect()
    }

    #[test]
    fn tools_are_requested_for_the_host_and_packages_for_each_platform() {
        let found = kits(
            "[matrix]\nplatform = ['linux-x86_64', 'linux-aarch64']
            [variants.backend.cpu]\npackages = ['kit']\ntools = ['kit-tool']
            [variants.tool.jdk]\npackages = ['kit-jdk']",
        );
        let expected = [
            "linux-x86_64 kit 2.17",
            "linux-x86_64 kit-jdk tool",
            "linux-x86_64 kit-tool tool",
            "linux-aarch64 kit 2.17",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_conda_package_is_requested_for_each_toolkit_and_a_wheel_for_each_major_version() {
        let found = kits(
            "[matrix]\nbackend = 'gpu'\ncuda = [12.8, 12.9]\n[variants.backend.gpu]\npackages = ['kit', 'pypi::kit']",
        );
        assert_eq!(
            found,
            ["linux-x86_64 kit 12.8 2.28", "linux-x86_64 kit 12.9 2.28", "linux-x86_64 pypi::kit 12 2.28"]
        );
    }
}
