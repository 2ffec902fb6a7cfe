//! Uses the packages as users would: with their own clients, in clean folders.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::formats;
use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::host::{Host, rule};
use crate::manifest::ArtifactKind;
use crate::manifest::Manifest;
use crate::model::format::Format;
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::platform::Platform;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sdk::installed::Sdk;
use crate::sys::error::Diagnostic;
use crate::sys::progress;

#[derive(Debug, Serialize)]
pub struct Check {
    pub variant: VariantName,
    pub platform: Platform,
    pub format: Format,
    #[serde(flatten)]
    pub outcome: CheckResult,
}

pub fn verify(
    plan: &Plan,
    core: &Core,
    sources: &Sources,
    manifest: &Manifest,
    out: &Path,
    sdk_of: impl Fn(&Variant) -> Result<Sdk>,
) -> Result<Vec<Check>> {
    let (host, mut checks) = (Host::detect()?, Vec::new());
    for artifact in manifest.artifacts.iter().filter(|it| {
        [ArtifactKind::Archive, ArtifactKind::Jar, ArtifactKind::Wheel, ArtifactKind::Image].contains(&it.kind)
    }) {
        let Some(variant) = plan.variants.iter().find(|variant| artifact.is_of(variant)) else { continue };
        let format = artifact.kind.format();
        let attempt = || {
            if let Err(reason) = rule::fit_without_gpu(&variant.needs, &host) {
                return Ok(CheckResult::NotChecked(format!("it {reason}")));
            }
            let packaged =
                manifest.variants.iter().find(|it| it.name == variant.name && it.platform == variant.platform);
            let mut of_host = packaged.into_iter().flat_map(|it| &it.host_libs);
            // An image gets the driver's libraries only from a runtime that is asked for a GPU.
            if let Some(name) = of_host
                .next()
                .filter(|_| variant.needs.gpu.is_some() && (host.driver.is_none() || format == Format::Image))
            {
                return Ok(CheckResult::NotChecked(format!("it needs the driver's {name}")));
            }
            progress::status("Verifying", artifact.file_name());
            let loader = manifest
                .artifacts
                .iter()
                .find(|it| it.kind == artifact.kind && it.variant.is_none() && it.frontend.is_none());
            let needs_sdk = !variant.settings.runtime_libs.is_empty() && !plan.names.bundles(format);
            // Beside the packages, as the temporary folder may be small or noexec.
            let dir = crate::sys::files::temp_dir_beside(&out.join("verify"))?;
            let trial = Trial {
                core,
                sources,
                plan,
                variant,
                package: Manifest::checked(out, artifact)?.0,
                loader: loader.map(|it| Manifest::checked(out, it)).transpose()?.map(|(path, _)| path),
                dir: dir.path(),
                sdk_dirs: if needs_sdk {
                    sdk_of(variant)?.runtime_dirs(variant.settings.runtime_libs.iter().map(String::as_str))
                } else {
                    Vec::new()
                },
                must_be_named: rule::fit(&variant.needs, &host).is_err(),
            };
            formats::of(format).verify(&trial)
        };
        let outcome =
            attempt().unwrap_or_else(|error: anyhow::Error| CheckResult::Failed(Diagnostic::of(&error).render()));
        checks.push(Check { variant: variant.name.clone(), platform: variant.platform, format, outcome });
    }
    Ok(checks)
}
