//! `select`

use anyhow::{Result, bail};
use serde_json::json;

use super::output;
use super::shared::Shared;
use crate::config::definition::Arch;
use crate::config::destination::Kind;
use crate::config::matrix::Format;
use crate::host::{self, Gpu, Host, rule};
use crate::pipeline::project::Project;
use crate::plan::Platforms;
use crate::plan::names::{identifier, normalise};
use crate::plan::needs::kernel_name;
use crate::plan::variant::Variant;
use crate::sys::error::ConfigError;
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// What is not given is taken from this host.
#[derive(clap::Args)]
pub struct Arguments {
    /// The NVIDIA driver's version, or `none`
    #[arg(long, value_name = "VERSION", value_parser = version_or_none)]
    driver: Option<Absent<NumericVersion>>,
    /// Each GPU's compute capability, such as 7.5, or `unknown`; repeatable
    #[arg(long, value_name = "CAPABILITY", value_delimiter = ',', requires = "driver", value_parser = capability)]
    gpu: Vec<Absent<Arch>>,
    /// The glibc version, or `musl`
    #[arg(long, value_name = "VERSION", value_parser = version_or_none)]
    glibc: Option<Absent<NumericVersion>>,
    /// All CPU features, such as avx2,fma
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    cpu_features: Option<Vec<String>>,
}

/// A value that the user may say the host lacks.
#[derive(Clone)]
struct Absent<T>(Option<T>);

fn version_or_none(text: &str) -> Result<Absent<NumericVersion>, String> {
    if ["none", "musl"].contains(&text) {
        Ok(Absent(None))
    } else {
        text.trim().parse().map(|version| Absent(Some(version)))
    }
}

fn capability(text: &str) -> Result<Absent<Arch>, String> {
    if text == "unknown" { Ok(Absent(None)) } else { text.parse().map(|arch| Absent(Some(arch))) }
}

fn described(shared: &Shared, arguments: &Arguments) -> Result<Host> {
    let mut host = match &arguments.driver {
        None => Host::detect()?,
        Some(Absent(driver)) => {
            let gpus: Vec<Gpu> = arguments
                .gpu
                .iter()
                .map(|Absent(capability)| Gpu { capability: *capability, uuid: String::new() })
                .collect();
            Host { driver: driver.clone(), gpus: host::visible(&gpus), ..Host::without_gpus()? }
        }
    };
    match shared.platform {
        Some(Platforms::All) => {
            return Err(ConfigError::new("a host has one platform").help("name it in place of `all`").into());
        }
        Some(Platforms::One(platform)) => host.platform = platform,
        None => {}
    }
    host.glibc = arguments.glibc.clone().map_or(host.glibc, |Absent(glibc)| glibc);
    host.cpu_features = arguments
        .cpu_features
        .as_ref()
        .map_or(host.cpu_features, |names| names.iter().map(|name| kernel_name(name)).collect());
    Ok(host)
}

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let (project, host) = (shared.project()?, described(shared, arguments)?);
    let mut choice = rule::choose(project.plan.select(&shared.variant, Platforms::All)?, &host);
    choice.rejected.extend(rule::only_dropped(&project.plan, &host));
    let (best, fitting) =
        (choice.fitting.first(), choice.fitting.iter().map(|variant| &variant.name).collect::<Vec<_>>());
    let snippets = best.map(|variant| snippets(&project, variant)).unwrap_or_default();
    if shared.json {
        let snippets: std::collections::BTreeMap<_, _> = snippets.into_iter().collect();
        output::json(
            &json!({ "variant": fitting.first(), "notice": best.and_then(|it| it.notice.as_ref()), "fitting": fitting, "rejected": choice.rejected, "host": host, "snippets": snippets }),
        )?;
    } else {
        let or_none = |text: String| if text.is_empty() { "none".to_owned() } else { text };
        let gpus =
            text::join(host.gpus.iter().map(|gpu| gpu.map_or("unknown".to_owned(), |arch| arch.to_string())), ", ");
        let [glibc, driver, gpus] =
            [text::or_empty(host.glibc.as_ref()), text::or_empty(host.driver.as_ref()), gpus].map(or_none);
        output::line(fitting.first().map_or("none", |name| name.as_str()));
        output::line(format!("\nHost: {}, glibc {glibc}, driver {driver}, GPUs: {gpus}", host.platform));
        let fits = fitting
            .iter()
            .enumerate()
            .map(|(rank, name)| format!("  {name} {}", if rank == 0 { "fits best" } else { "fits" }));
        fits.chain(choice.rejected.iter().map(|it| format!("  {} {}", it.name, it.reason))).for_each(output::line);
        best.and_then(|it| Some(format!("\n{} {}", it.name, it.notice.as_ref()?))).into_iter().for_each(output::line);
        snippets
            .iter()
            .for_each(|(tool, snippet)| output::line(format!("\n{tool}:\n  {}", snippet.replace('\n', "\n  "))));
    }
    if best.is_none() {
        bail!("no variant fits this host");
    }
    Ok(())
}

/// How each tool depends on the variant.
fn snippets(project: &Project, variant: &Variant) -> Vec<(&'static str, String)> {
    let (names, versions, mut snippets) = (&project.plan.names, &project.plan.versions, Vec::new());
    if names.holds(Format::Wheel, variant) {
        snippets.push((
            "pip",
            format!("pip install '{}[{}]=={}'", names.name(Format::Wheel), normalise(&variant.name), versions.python),
        ));
    }
    if names.holds(Format::Jar, variant) {
        let (group, artifact, version, classifier) =
            (&names.group, names.name(Format::Jar), &versions.maven, names.variant_name(Format::Jar, variant));
        let maven = format!(
            "<dependency>\n  <groupId>{group}</groupId>\n  <artifactId>{artifact}</artifactId>\n  <version>{version}</version>\n"
        );
        let (gradle, sbt) = (
            names.maven_coordinates(version),
            format!("libraryDependencies += \"{group}\" % \"{artifact}\" % \"{version}\""),
        );
        let lein = format!("[{group}/{artifact} \"{version}\"");
        snippets.extend([
            ("Maven", format!("{maven}</dependency>\n{maven}  <classifier>{classifier}</classifier>\n</dependency>")),
            ("Gradle", format!("implementation(\"{gradle}\")\nruntimeOnly(\"{gradle}:{classifier}\")")),
            ("sbt", format!("{sbt}\n{sbt} classifier \"{classifier}\"")),
            ("Leiningen", format!("{lein}]\n{lein} :classifier \"{classifier}\"]")),
        ]);
    }
    if names.holds(Format::Image, variant) {
        let registry = project
            .config
            .file
            .publish
            .values()
            .filter(|table| table.kind == Kind::Oci)
            .find_map(|table| table.public_url.as_ref().or(table.url.as_ref()));
        let registry = registry
            .and_then(|url| url.rsplit("://").next())
            .map(|place| format!("{}/", place.trim_end_matches('/')))
            .unwrap_or_default();
        let gpus = if variant.needs.gpu.is_some() { " --gpus all" } else { "" };
        snippets.push((
            "docker",
            format!(
                "docker run --rm{gpus} {registry}{}:{}",
                names.name(Format::Image),
                names.variant_name(Format::Image, variant)
            ),
        ));
    }
    if names.holds(Format::Archive, variant) {
        let (name, tag) = (identifier(&project.config.core.name), variant.name.replace('-', "_").to_lowercase());
        let library =
            format!("{}/lib/lib{}.so", names.variant_name(Format::Archive, variant), project.config.core.lib_name);
        let julia = format!(
            "using Pkg.Artifacts, Base.BinaryPlatforms  # with the repository's archives/Artifacts.toml\n\
             platform = HostPlatform(); platform[\"variant\"] = \"{tag}\"\n\
             library = joinpath(ensure_artifact_installed(\"{name}\", \"Artifacts.toml\"; platform), \"{library}\")"
        );
        snippets.push(("Julia", julia));
    }
    snippets
}
