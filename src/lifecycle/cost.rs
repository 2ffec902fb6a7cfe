//! What users lose, and what the project saves, once a prune's versions are gone.

use serde::Serialize;

use super::gpus::{self};
use super::prune::{Action, Request, Step};
use super::test_status::TestStatuses;
use crate::model::format::Format;
use crate::model::gpu::ComputeCapability;
use crate::plan::Plan;
use crate::plan::known_values::KnownGpu;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::retirement::successor;
use crate::plan::variant::Variant;
use crate::sdk::lock::LockFile;
use crate::sdk::pins::{Pin, Pins};
use crate::sys::text;
use crate::sys::version::NumericVersion;

#[derive(Serialize)]
pub struct Cost {
    pub variants: Vec<Going>,
    /// They get no GPU variant, with any driver.
    pub lost_gpus: Vec<KnownGpu>,
    pub lost_drivers: Vec<Drivers>,
    /// Their variant goes, and they cannot run its successor.
    pub moved_gpus: Vec<Moved>,
    /// No remaining variant is built for them.
    pub architectures: Vec<ComputeCapability>,
    /// Of SDK packages that nothing else needs. `None` without a lock.
    pub sdk_bytes: Option<u64>,
    /// Of the variants' artifacts, as far as the manifest has them.
    pub artifact_bytes: u64,
    pub release_notes: String,
}

#[derive(Serialize)]
pub struct Going {
    pub name: String,
    pub platform: String,
    pub artifacts: Vec<String>,
    pub successor: Option<String>,
}

/// With these GPUs, the drivers from `from` to below `below` get no GPU variant.
#[derive(Serialize)]
pub struct Drivers {
    pub gpus: Vec<KnownGpu>,
    pub from: NumericVersion,
    pub below: NumericVersion,
}

#[derive(Serialize)]
pub struct Moved {
    pub gpu: KnownGpu,
    pub variant: String,
}

fn artifacts(plan: &Plan, variant: &Variant) -> Vec<String> {
    Format::all()
        .filter(|format| plan.names.holds(*format, variant))
        .map(|format| crate::formats::of(format).coordinates(plan, variant).to_string())
        .collect()
}

impl Cost {
    pub fn of<'a>(plan: &'a Plan, proofs: &TestStatuses<'_>, steps: &[Step], request: &Request) -> Self {
        let all: Vec<&Variant> = plan.variants.iter().collect();
        let (going, staying): (Vec<&Variant>, Vec<&Variant>) =
            all.iter().partition(|variant| steps.iter().any(|step| step.takes(variant)));
        let (mut lost_gpus, mut lost_drivers) = (Vec::new(), Vec::<Drivers>::new());
        let next = |variant: &Variant| successor(variant, staying.iter().copied().filter(|it| it.notice.is_none()));
        let mut moved_gpus = Vec::new();
        for gpu in plan.known_values.gpus() {
            let best =
                |variants: &[&'a Variant]| gpus::by_driver(variants, gpu.capability).pop().map(|(_, variant)| variant);
            let advised = best(&all).filter(|had| going.iter().any(|it| it.name == had.name)).and_then(next);
            if let Some(left) = best(&staying).filter(|_| advised.is_some_and(|it| best(&[it]).is_none())) {
                moved_gpus.push(Moved { gpu: gpu.clone(), variant: left.name.to_string() });
            }
            let oldest = |variants: &[&Variant]| {
                gpus::by_driver(variants, gpu.capability).into_iter().next().map(|(driver, _)| driver)
            };
            match (oldest(&all), oldest(&staying)) {
                (Some(_), None) => lost_gpus.push(gpu),
                (Some(from), Some(below)) if from < below => {
                    match lost_drivers.iter_mut().find(|it| it.from == from && it.below == below) {
                        Some(same) => same.gpus.push(gpu),
                        None => lost_drivers.push(Drivers { gpus: vec![gpu], from, below }),
                    }
                }
                _ => {}
            }
        }
        let mut architectures = text::unique(
            going
                .iter()
                .flat_map(|it| it.settings.archs.clone())
                .filter(|arch| !staying.iter().any(|it| it.settings.archs.clone().contains(arch))),
        );
        architectures.sort();
        let pins = |variants: &[&Variant]| -> Option<Vec<Pin>> {
            let lock = LockFile::read(&plan.settings).ok()?;
            let each = variants
                .iter()
                .map(|it| Pins::of(&it.values, it.platform, plan.host, &lock).ok())
                .collect::<Option<Vec<_>>>()?;
            Some(text::unique(each.iter().flat_map(Pins::all).cloned()))
        };
        let saved = |(going, staying): (Vec<Pin>, Vec<Pin>)| {
            going.iter().filter(|pin| !staying.contains(pin)).filter_map(|pin| Some(pin.package()?.size)).sum()
        };
        let describe = |variant: &&Variant| Going {
            name: variant.name.to_string(),
            platform: variant.platform.to_string(),
            artifacts: artifacts(plan, variant),
            successor: next(variant).map(|it| it.name.to_string()),
        };
        let mut cost = Self {
            variants: going.iter().map(describe).collect(),
            sdk_bytes: pins(&going).zip(pins(&staying)).map(saved),
            artifact_bytes: going
                .iter()
                .flat_map(|variant| proofs.artifacts(variant))
                .map(|artifact| artifact.size)
                .sum(),
            release_notes: String::new(),
            lost_gpus,
            lost_drivers,
            moved_gpus,
            architectures,
        };
        cost.release_notes = cost.paragraph(steps, request);
        cost
    }

    fn paragraph(&self, steps: &[Step], request: &Request) -> String {
        let mut sentences = Vec::new();
        let versions = || steps.iter().filter(|step| SUPPORTED_AXES.contains(&step.axis.as_str()));
        for (action, removal) in text::unique(versions().map(|step| (step.action, step.removal))) {
            let titles: Vec<String> =
                versions().filter(|step| (step.action, step.removal) == (action, removal)).map(Step::title).collect();
            let (titles, [is, it]) =
                (text::join_with_and(&titles), if titles.len() == 1 { ["is", "it"] } else { ["are", "them"] });
            sentences.push(match action {
                Action::Deprecate => {
                    format!("{titles} {is} deprecated, and will be removed on {}.", text::join(removal, ""))
                }
                Action::Drop => format!(
                    "{titles} {is} no longer supported. The last release that has {it} is {}, which stays available.",
                    request.last_release
                ),
            });
        }
        for next in text::unique(self.variants.iter().filter_map(|it| it.successor.as_ref())) {
            let names = text::unique(
                self.variants.iter().filter(|it| it.successor.as_ref() == Some(next)).map(|it| it.name.to_string()),
            );
            sentences.push(format!("Move from {} to {next}.", text::join_with_and(&names)));
        }
        let when = if steps.iter().any(|step| step.action == Action::Deprecate) { "will then" } else { "now" };
        for variant in text::unique(self.moved_gpus.iter().map(|it| &it.variant)) {
            let gpus: Vec<KnownGpu> =
                self.moved_gpus.iter().filter(|it| it.variant == *variant).map(|it| it.gpu.clone()).collect();
            sentences.push(format!("{} GPUs cannot run that, and {when} get {variant}.", gpus::named(&gpus)));
        }
        if !self.lost_gpus.is_empty() {
            sentences.push(format!("{} GPUs {when} have no GPU variant.", gpus::named(&self.lost_gpus)));
        }
        for driver in text::unique(self.lost_drivers.iter().map(|it| &it.below)) {
            let gpus: Vec<KnownGpu> =
                self.lost_drivers.iter().filter(|it| it.below == *driver).flat_map(|it| it.gpus.clone()).collect();
            sentences.push(format!("{} GPUs {when} need driver {driver} or newer.", gpus::named(&gpus)));
        }
        sentences.join(" ")
    }
}
