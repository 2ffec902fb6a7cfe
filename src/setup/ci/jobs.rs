//! The jobs of a pipeline that build, test and publish, as the engines' templates take them.

use anyhow::Result;
use serde::Serialize;

use super::access::Access;
use super::platform_runners::PlatformRunner;
use super::{Engine, Generator, gpu_runners, render_commands};
use crate::build::sharing;
use crate::model::destination::DestinationKind;
use crate::plan::ci::{Channel, ChannelSettings};
use crate::plan::destination::DestinationSettings;
use crate::plan::platform::{Platform, System};
use crate::plan::variant::Variant;
use crate::sys::process;

/// Cargo's target directory in a job that caches compiled crates, whatever the project's own is.
const TARGET_DIR: &str = ".xtask-dist/target";

/// The build job of one variant, and its device job, which runs the tests that need a GPU, Windows or macOS.
#[derive(Debug, Serialize)]
pub(super) struct VariantJobs {
    /// The name of the variant's stage.
    id: String,
    /// The same name without dots, which GitHub does not allow in the name of a job.
    key: String,
    platform: Platform,
    /// The directory of compiled crates, if the build job caches it.
    crates_dir: Option<String>,
    /// The commands of the build job.
    script: Vec<String>,
    /// The commands of the device job.
    on_device: Vec<String>,
    /// The labels of the device job's runner. Without any, there is no device job.
    device_labels: Vec<String>,
    /// That runner, if it has Windows or macOS.
    pub foreign: Option<PlatformRunner>,
}

/// What the commands of a device job are filled in with.
#[derive(Debug, Serialize)]
struct DeviceValues<'a> {
    id: &'a str,
    /// The SDK mirror, quoted for the shell. The job has no matrix to read it from.
    mirror: Option<String>,
    is_macos: bool,
}

/// What the command that packs a stage is filled in with.
#[derive(Debug, Serialize)]
struct StageValues<'a> {
    id: &'a str,
}

/// What the command that installs an emulator is filled in with.
#[derive(Debug, Serialize)]
struct EmulatorValues {
    /// The emulator's name, quoted for the shell.
    program: String,
    /// The arguments of `apt-get install`.
    packages: &'static str,
}

impl VariantJobs {
    pub(super) fn new(generator: &Generator<'_>, variant: &Variant) -> Result<Self> {
        let id = variant.id().to_string();
        let mirror = generator.plan.settings.sdk_mirror.as_deref().filter(|mirror| !is_in_checkout(mirror));
        let device = DeviceValues {
            id: &id,
            mirror: mirror.map(|mirror| process::quote([mirror])),
            is_macos: variant.platform.system() == System::Macos,
        };
        let mut device_labels = gpu_runners::labels(generator.plan, variant)?;
        let mut foreign = PlatformRunner::of(generator, variant.platform);
        if variant.needs.gpu.is_some() {
            foreign = foreign.map(|runner| runner.with_gpu(&device_labels));
        }
        if let Some(runner) = &foreign {
            device_labels.clone_from(&runner.labels);
        }
        let has_device_job = !device_labels.is_empty();
        Ok(Self {
            key: id.replace('.', "_"),
            platform: variant.platform,
            crates_dir: generator.plan.settings.ci.cache_crates.then(|| format!("{TARGET_DIR}/{}", sharing::STORE)),
            script: build_commands(generator, variant, &id, has_device_job)?,
            on_device: render_commands("test-on-device.sh", &device)?,
            device_labels,
            foreign: if has_device_job { foreign } else { None },
            id,
        })
    }

    pub(super) fn has_device_job(&self) -> bool {
        !self.device_labels.is_empty()
    }
}

/// Returns the commands that build and test a variant, and pack its stage, which is called `id`.
fn build_commands(generator: &Generator<'_>, variant: &Variant, id: &str, has_device_job: bool) -> Result<Vec<String>> {
    let name = variant.name.as_str();
    let platform = variant.platform.names().name;
    let mut commands = Vec::new();
    // This `runner` is the command that runs another platform's programs, not a CI runner.
    let needed = match (variant.settings.runner.first().map(String::as_str), variant.platform) {
        (Some(runner @ "qemu-arm"), Platform::LinuxArmv7) => {
            vec![(runner, "qemu-user"), ("/usr/arm-linux-gnueabihf/lib/ld-linux-armhf.so.3", "libc6-armhf-cross")]
        }
        (Some(runner), _) if runner.starts_with("qemu-") => vec![(runner, "qemu-user")],
        (Some("wine"), _) if !has_device_job => vec![("wine", "--no-install-recommends wine wine64")],
        (None, Platform::LinuxX86_64Musl) => vec![("/lib/ld-musl-x86_64.so.1", "musl")],
        _ => Vec::new(),
    };
    for (program, packages) in needed {
        commands.extend(render_commands(
            "install-emulator.sh",
            &EmulatorValues { program: process::quote([program]), packages },
        )?);
    }
    let building = |arguments: &[&str]| {
        let command = generator.versioned_command(arguments);
        let caches_crates = generator.plan.settings.ci.cache_crates;
        if caches_crates { format!("CARGO_TARGET_DIR=\"$PWD/{TARGET_DIR}\" {command}") } else { command }
    };
    if generator.plan.settings.core.abi_baseline.exists() {
        commands.push(building(&["abi", "check", "--variant", name, "--platform", platform]));
    }
    commands.push(building(&["test", "--variant", name, "--platform", platform]));
    commands.extend(render_commands("pack-stage.sh", &StageValues { id })?);
    Ok(commands)
}

/// A job that gathers the stages, packages them and publishes the packages.
#[derive(Debug, Serialize)]
pub(super) struct PublishJob {
    /// The channels that it runs for. The first is its name.
    channels: Vec<Channel>,
    /// The CI service's deployment environment.
    environment: Option<String>,
    /// The commands that gather and package.
    package: Vec<String>,
    access: Access,
    /// The actions that log in, as YAML.
    login_actions: String,
    /// The command that publishes.
    publish: String,
    /// Whether the packages exist only as an artifact of this job.
    has_only_copy: bool,
    /// Whether the packages are kept as an artifact.
    keeps_packages: bool,
}

impl PublishJob {
    /// Returns a job for each channel, so that none gets another's credentials. Prereleases share the job of releases
    /// if they go to the same place.
    pub(super) fn all(generator: &Generator<'_>) -> Result<Vec<Self>> {
        let channels = &generator.plan.settings.ci.channels;
        let mut jobs: Vec<Self> = Vec::new();
        for channel in channels {
            let job = Self::new(generator, channel)?;
            match jobs.first_mut() {
                Some(release) if job.can_be_part_of(release) => release.channels.push(channel.channel),
                _ => jobs.push(job),
            }
        }
        Ok(jobs)
    }

    fn can_be_part_of(&self, release: &Self) -> bool {
        self.channels == [Channel::Prerelease]
            && self.publish == release.publish
            && self.environment == release.environment
    }

    fn new(generator: &Generator<'_>, channel: &ChannelSettings) -> Result<Self> {
        let destinations = generator.destinations(channel)?;
        let mut publish = vec!["publish"];
        for destination in &destinations {
            publish.extend(["--to", &destination.name]);
        }
        let mut package = render_commands("gather-stages.sh", &())?;
        package.push(generator.versioned_command(&["package", "--stages", "gathered/stages"]));
        let access = Access::new(generator, &destinations)?;
        let has_only_copy = destinations.iter().all(|destination| ends_with_the_job(&destination.settings));
        // GitLab fails a job whose artifacts are too large, and by then the release is out. Nightlies would fill the
        // storage of either service.
        let has_room = generator.engine == Engine::Github && channel.channel != Channel::Nightly;
        Ok(Self {
            channels: vec![channel.channel],
            environment: channel.environment.clone(),
            package,
            login_actions: generator.steps_as_yaml(&access.actions)?,
            access,
            publish: generator.versioned_command(&publish),
            has_only_copy,
            keeps_packages: generator.plan.settings.ci.keep_packages.unwrap_or(has_only_copy || has_room),
        })
    }
}

/// Returns whether a destination is a directory in the job's checkout, as `local` is.
pub(super) fn ends_with_the_job(destination: &DestinationSettings) -> bool {
    destination.kind == DestinationKind::Dir && is_in_checkout(&destination.address)
}

/// Returns whether an address in the matrix is a path in the project's directory.
fn is_in_checkout(address: &str) -> bool {
    !address.contains("://") && !["/", "~/", "${", "../"].iter().any(|start| address.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::plan::test_util::{plan, variant};

    fn generator(plan: &Plan, engine: Engine) -> Generator<'_> {
        Generator { plan, engine, repository: &plan.settings.root }
    }

    #[test]
    fn a_cross_compiled_variant_gets_its_emulator_first_and_packs_its_stage_last() {
        let plan = plan("[matrix]\nbackend = ['cpu']\nplatform = ['linux-aarch64']");
        let jobs = VariantJobs::new(&generator(&plan, Engine::Github), variant(&plan, "cpu")).unwrap();
        let expected = [
            "command -v qemu-aarch64 || $(command -v sudo) sh -c 'apt-get update && apt-get install -y qemu-user'",
            "xtask-dist test --variant cpu --platform linux-aarch64 --locked --out dist",
            "mkdir -p stages && tar -C dist/stage -czf stages/linux-aarch64-cpu.tar.gz linux-aarch64-cpu",
        ];
        assert_eq!(jobs.script, expected);
        assert!(jobs.device_labels.is_empty());
    }

    #[test]
    fn a_device_job_fetches_its_sdk_from_the_mirror_of_the_matrix() {
        let plan = plan("[matrix]\nbackend = 'gpu'\ncuda = 10.1\n[sdk]\nmirror = 'https://example.org/conda'");
        let jobs = VariantJobs::new(&generator(&plan, Engine::Github), variant(&plan, "gpu-cu101")).unwrap();
        let expected = "XTASK_DIST_MIRROR=${XTASK_DIST_MIRROR:-https://example.org/conda} \
            xtask-dist test --stage dist/stage/linux-x86_64-gpu-cu101 --require-device";
        assert_eq!(jobs.on_device[1], expected);
    }

    #[test]
    fn without_a_destination_one_job_publishes_every_tag_to_local_and_keeps_the_packages() {
        let plan = plan("[matrix]\nbackend = ['cpu']");
        let jobs = PublishJob::all(&generator(&plan, Engine::Gitlab)).unwrap();
        let [job] = &jobs[..] else { panic!("{jobs:?}") };
        assert_eq!(job.channels, [Channel::Release, Channel::Prerelease]);
        assert_eq!(job.publish, "xtask-dist publish --to local --locked --out dist");
        assert!(job.keeps_packages);
    }

    #[test]
    fn published_packages_are_kept_only_for_tags_on_github() {
        let plan = plan("[publish.a]\nkind = 'oci'\nurl = 'example.org/a'\n[ci]\nto = ['a']\nnightly-to = ['a']");
        let kept = |engine| -> Vec<bool> {
            PublishJob::all(&generator(&plan, engine)).unwrap().iter().map(|job| job.keeps_packages).collect()
        };
        assert_eq!(kept(Engine::Github), [true, false]);
        assert_eq!(kept(Engine::Gitlab), [false, false]);
    }
}
