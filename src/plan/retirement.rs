//! What the records of `[support]` mean for variants. Packages go by these, and never by the clock.

use jiff::civil::Date;

use super::needs::{GpuNeeds, Needs};
use super::resolve::title;
use super::variant::Variant;
use crate::config::Config;
use crate::config::support::{AXES, DroppedVariant, Record};
use crate::sys::error::ConfigError;
use crate::sys::version::NumericVersion;

/// The record of one version.
pub struct Retirement {
    pub axis: &'static str,
    pub version: String,
    pub record: Record,
}

/// A variant that only earlier releases have.
pub struct Dropped {
    pub name: String,
    pub needs: Needs,
    pub last_release: semver::Version,
}

impl Retirement {
    /// `variants` are the matrix's.
    pub(super) fn all(config: &Config, variants: &[Variant]) -> Result<Vec<Self>, ConfigError> {
        let mut all = Vec::new();
        for axis in AXES {
            for (typed, record) in config.file.support.records(axis) {
                let (at, known) = (config.at(typed), config.catalog.axis(axis, &config.at(typed))?);
                // The definition of a dropped version may be gone.
                let version = match record.dropped {
                    Some(_) => known.find(typed.get_ref()).unwrap_or(typed.get_ref()),
                    None => known.value(axis, typed.get_ref(), &at)?,
                };
                let is_listed = variants.iter().any(|variant| variant.has(axis, version));
                let fault = match record {
                    Record { dropped: Some(_), .. } if is_listed => {
                        Some(("is dropped, and [matrix] lists it", "remove it there, or remove this record"))
                    }
                    Record { dropped: Some(_), last_release: None, .. } => {
                        Some(("is dropped with no `last-release`", "add the last version that had it"))
                    }
                    Record { dropped: None, removal: None, .. } => Some((
                        "has neither `removal` nor `dropped`",
                        "add the date, or let `xtask-dist prune` write the record",
                    )),
                    Record { dropped: None, .. } if !is_listed => Some((
                        "is deprecated, and [matrix] does not list it",
                        "list it again and let `xtask-dist prune` drop it, or remove this record",
                    )),
                    _ => None,
                };
                if let Some((fault, help)) = fault {
                    return Err(ConfigError::new(format!("{} {fault}", title(axis, version))).at(&at).help(help));
                }
                for variant in &record.variants {
                    needs_of(variant).map_err(|message| ConfigError::new(message).at(&at))?;
                }
                all.push(Self { axis, version: version.to_owned(), record: record.clone() });
            }
        }
        Ok(all)
    }

    pub fn title(&self) -> String {
        title(self.axis, &self.version)
    }

    /// The day on which a version that is still listed will go.
    pub fn removal(&self) -> Option<Date> {
        self.record.removal.filter(|_| self.record.dropped.is_none()).map(|day| day.0)
    }

    pub fn dropped(&self) -> impl Iterator<Item = Dropped> {
        self.record.variants.iter().filter_map(|variant| {
            Some(Dropped {
                name: variant.name.clone(),
                needs: needs_of(variant).ok()?,
                last_release: self.record.last_release.clone()?,
            })
        })
    }
}

impl Dropped {
    /// A sentence that lacks only the variant's name. The loaders say the same.
    pub fn reason(&self) -> String {
        format!("was dropped, and the last release that has it is {}", self.last_release)
    }
}

fn needs_of(variant: &DroppedVariant) -> Result<Needs, String> {
    let gpu = GpuNeeds {
        native: variant.native.clone(),
        ptx: variant.ptx,
        newest: variant.newest_gpu,
        native_driver: variant.native_driver.clone().unwrap_or(variant.driver.clone()),
        ptx_driver: variant.driver.clone(),
    };
    Ok(Needs {
        platform: variant.platform.parse()?,
        glibc: variant.glibc.clone(),
        cpu_features: variant.cpu_features.clone(),
        gpu: Some(gpu),
    })
}

/// What a record keeps of a GPU variant.
pub fn remember(variant: &Variant) -> Option<DroppedVariant> {
    let (needs, gpu) = (&variant.needs, variant.needs.gpu.as_ref()?);
    Some(DroppedVariant {
        name: variant.name.clone(),
        platform: needs.platform.to_string(),
        glibc: needs.glibc.clone(),
        cpu_features: needs.cpu_features.clone(),
        native: gpu.native.clone(),
        ptx: gpu.ptx,
        newest_gpu: gpu.newest,
        driver: gpu.ptx_driver.clone(),
        native_driver: Some(gpu.native_driver.clone()).filter(|driver| *driver != gpu.ptx_driver),
    })
}

/// Of `staying`, the GPU variant that is most like `variant`: the same but for the next newer versions, if there is one.
pub fn successor<'a>(variant: &Variant, staying: impl IntoIterator<Item = &'a Variant>) -> Option<&'a Variant> {
    let versions =
        |it: &Variant| AXES.map(|axis| it.axes.get(axis).and_then(|value| value.parse::<NumericVersion>().ok()));
    let differences = |it: &Variant| {
        variant.axes.iter().filter(|(axis, value)| !AXES.contains(&axis.as_str()) && !it.has(axis, value)).count()
    };
    let candidates = staying.into_iter().filter(|it| it.platform == variant.platform && it.needs.gpu.is_some());
    candidates.min_by_key(|it| (versions(it) < versions(variant), differences(it), versions(it), &it.name))
}

/// Gives each deprecated variant its notice, a sentence that lacks only its name.
pub(super) fn give_notice(variants: &mut [Variant], retirements: &[Retirement]) {
    let first_to_go = |variant: &Variant| {
        retirements
            .iter()
            .filter(|it| variant.has(it.axis, &it.version))
            .filter_map(|it| Some((it.removal()?, it.title())))
            .min()
    };
    let notice = |variant: &Variant| {
        let (removal, title) = first_to_go(variant)?;
        let next = successor(variant, variants.iter().filter(|it| first_to_go(it).is_none()));
        Some(format!(
            "is deprecated: {title} will be removed on {removal}{}",
            next.map(|it| format!(", and its successor is {}", it.name)).unwrap_or_default()
        ))
    };
    let notices: Vec<Option<String>> = variants.iter().map(notice).collect();
    for (variant, notice) in variants.iter_mut().zip(notices) {
        variant.notice = notice;
    }
}
