//! Which variant a host gets. The Python and Java loaders have the same rule, word for word.

use serde::Serialize;

use super::Host;
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::needs::GpuNeeds;
use crate::plan::needs::Needs;
use crate::plan::variant::Variant;
use crate::plan::variant::by_preference;

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Native,
    /// The driver must compile PTX for a GPU.
    Compiled,
    NoGpu,
}

#[derive(Debug, Serialize)]
pub struct Rejection {
    pub name: VariantName,
    pub reason: String,
}

pub struct Choice<'a> {
    /// Best first.
    pub fitting: Vec<&'a Variant>,
    pub rejected: Vec<Rejection>,
}

pub fn choose<'a>(variants: impl IntoIterator<Item = &'a Variant>, host: &Host) -> Choice<'a> {
    let mut rows = by_preference(variants);
    // Each name is judged once, by its build for this platform if it has one.
    rows.sort_by_key(|variant| variant.platform != host.platform);
    let mut seen = std::collections::HashSet::new();
    let (mut fitting, mut rejected) = (Vec::new(), Vec::new());
    for variant in rows.into_iter().filter(|variant| seen.insert(&variant.name)) {
        match fit(&variant.needs, host) {
            Ok(fit) => fitting.push((fit as u8, variant)),
            Err(reason) => rejected.push(Rejection { name: variant.name.clone(), reason }),
        }
    }
    fitting.sort_by_key(|(fit, _)| *fit);
    Choice { fitting: fitting.into_iter().map(|(_, variant)| variant).collect(), rejected }
}

/// The dropped variant that would serve a host whose GPUs no variant of the matrix does.
pub fn only_dropped(plan: &Plan, host: &Host) -> Option<Rejection> {
    let is_served =
        plan.variants.iter().any(|variant| variant.needs.gpu.is_some() && fit(&variant.needs, host).is_ok());
    let gone = plan.dropped.iter().find(|it| !is_served && fit(&it.needs, host).is_ok())?;
    Some(Rejection { name: gone.name.clone(), reason: format!("fits this host, but {}", gone.reason()) })
}

pub fn fit(needs: &Needs, host: &Host) -> Result<Fit, String> {
    fit_without_gpu(needs, host)?;
    needs.gpu.as_ref().map_or(Ok(Fit::NoGpu), |gpu| fit_gpus(gpu, host))
}

pub fn fit_without_gpu(needs: &Needs, host: &Host) -> Result<(), String> {
    if needs.platform != host.platform {
        return Err(format!("is built for {}, not {}", needs.platform, host.platform));
    }
    if host.glibc.as_ref().is_none_or(|glibc| *glibc < needs.glibc) {
        let has = host.glibc.as_ref().map_or("another C library".to_owned(), ToString::to_string);
        return Err(format!("needs glibc {} or newer, and this host has {has}", needs.glibc));
    }
    match needs.cpu_features.iter().find(|feature| !host.cpu_features.contains(feature)) {
        Some(feature) => Err(format!("needs a CPU with {feature}")),
        None => Ok(()),
    }
}

fn fit_gpus(needs: &GpuNeeds, host: &Host) -> Result<Fit, String> {
    let Some(driver) = &host.driver else { return Err("needs an NVIDIA GPU, and no driver was found".to_owned()) };
    if host.gpus.is_empty() {
        return Err("needs an NVIDIA GPU, and none is visible".to_owned());
    }
    if *driver < needs.native_driver {
        return Err(format!("needs driver {} or newer, and this host has {driver}", needs.native_driver));
    }
    let mut fit = Fit::Native;
    for gpu in host.gpus.iter().filter(|_| !needs.native.is_empty() || needs.ptx.is_some()) {
        let Some(gpu) = *gpu else { return Err("cannot be matched to a GPU of unknown compute capability".to_owned()) };
        if let Some(newest) = needs.newest.filter(|newest| gpu > *newest) {
            return Err(format!("has a cuDNN that knows GPUs up to {newest}, not {gpu}"));
        }
        if needs.native.iter().any(|arch| arch.runs_on(gpu)) {
            continue;
        }
        if needs.ptx.is_none_or(|ptx| gpu < ptx) {
            return Err(format!("has no code for GPU {gpu}"));
        }
        if *driver < needs.ptx_driver {
            return Err(format!(
                "has only PTX for GPU {gpu}, which needs driver {} or newer, and this host has {driver}",
                needs.ptx_driver
            ));
        }
        fit = Fit::Compiled;
    }
    Ok(fit)
}
