//! What each package of the release is called, and which variants each format holds.

use std::collections::{BTreeMap, HashMap};

use super::retirement::Dropped;
use super::variant::{self, Variant};
use super::version::Versions;
use crate::config::Config;
use crate::config::matrix::{Base, Format, FormatKeys, Runtime, Text};
use crate::sys::error::ConfigError;

/// The Maven group of a project that has named none. Only `local` accepts it.
pub const NO_GROUP: &str = "local";

pub struct Names {
    core: String,
    version: String,
    axes: Vec<String>,
    pub soname: String,
    /// Starts the loaders' variables, such as `<PREFIX>_VARIANT`.
    pub env_prefix: String,
    pub group: String,
    pub java_package: String,
    formats: BTreeMap<Format, FormatPlan>,
    bases: Vec<(glob::Pattern, String)>,
}

struct FormatPlan {
    variants: Option<Vec<glob::Pattern>>,
    name: String,
    variant_name: String,
    runtime: Runtime,
}

/// The one normaliser, which is Python's: lower case, and one `-` for each run of `-`, `_` and `.`.
pub fn normalise(name: &str) -> String {
    crate::sys::text::join(name.to_lowercase().split(['-', '_', '.']).filter(|word| !word.is_empty()), "-")
}

/// A name as Python and Java can spell a package.
pub fn identifier(name: &str) -> String {
    const RESERVED: &str = "abstract and as assert async await boolean break byte case catch char class const continue def \
        default del do double elif else enum except extends false final finally float for from global goto if implements \
        import in instanceof int interface is lambda long native new nonlocal not null or package pass private protected \
        public raise return short static strictfp super switch synchronized this throw throws transient true try void \
        volatile while with yield";
    let name = normalise(name).replace('-', "_");
    let unfit = name.starts_with(|c: char| c.is_ascii_digit()) || RESERVED.split(' ').any(|word| word == name);
    if unfit { format!("_{name}") } else { name }
}

/// Compiles the globs of a `variants` key. One that matches nothing, and never did, is a mistake.
pub fn filter(
    patterns: &[Text],
    config: &Config,
    variants: &[Variant],
    dropped: &[Dropped],
) -> Result<Vec<glob::Pattern>, ConfigError> {
    patterns
        .iter()
        .map(|typed| known_glob(typed.get_ref(), variants, dropped).map_err(|error| error.at(&config.at(typed))))
        .collect()
}

pub fn known_glob(typed: &str, variants: &[Variant], dropped: &[Dropped]) -> Result<glob::Pattern, ConfigError> {
    let glob = variant::glob(typed)?;
    if variants.iter().any(|variant| variant.matches(&glob))
        || dropped.iter().any(|it| variant::name_matches(&it.name, &glob))
    {
        return Ok(glob);
    }
    Err(ConfigError::new(format!("no variant matches `{typed}`"))
        .suggest(typed, variants.iter().map(|variant| &variant.name)))
}

impl Names {
    pub(super) fn new(
        config: &Config,
        versions: &Versions,
        variants: &[Variant],
        dropped: &[Dropped],
    ) -> Result<Self, ConfigError> {
        let (file, core) = (&config.file, &config.core);
        let dotted = |given: &Option<Text>, what: &str, allowed: &str| match given {
            Some(text) if !text.get_ref().split('.').all(|word| is_plain(word, allowed)) => {
                Err(ConfigError::new(format!("`{}` is no {what}", text.get_ref()))
                    .at(&config.at(text))
                    .help("write it as org.example"))
            }
            _ => Ok(given.as_ref().map(|text| text.get_ref().clone())),
        };
        let group = dotted(&file.maven.group, "Maven group", "_-")?.unwrap_or(NO_GROUP.to_owned());
        let package =
            dotted(&file.maven.package, "Java package", "_")?.unwrap_or(format!("{group}.{}", identifier(&core.name)));
        let mut names = Self {
            core: core.name.clone(),
            version: versions.semver.to_string(),
            axes: config.catalog.axes.keys().cloned().collect(),
            soname: format!("lib{}.so.{}", core.lib_name, versions.abi()),
            env_prefix: identifier(&core.name).to_uppercase(),
            java_package: crate::sys::text::join(package.split('.').map(identifier), "."),
            group,
            formats: BTreeMap::new(),
            bases: Vec::new(),
        };
        let tables = [
            (
                Format::Archive,
                file.archive.keys(),
                "{name}",
                "{name}-{version}-{platform}-{variant}",
                Runtime::External,
            ),
            (Format::Jar, file.maven.keys(), "{name}-native", "{platform}-{variant}", Runtime::External),
            (Format::Wheel, file.wheel.keys(), "{name}-native", "{name}-{variant}", Runtime::External),
            (Format::Image, file.image.keys(), "{name}-runtime", "{version}-{variant}", Runtime::Bundled),
        ];
        for (format, keys, name, variant_name, runtime) in
            tables.into_iter().filter(|table| table.1.enabled != Some(false))
        {
            let given =
                |text: Option<&Text>, default: &str| text.map_or(default.to_owned(), |text| text.get_ref().clone());
            let plan = FormatPlan {
                variants: keys.variants.map(|patterns| filter(patterns, config, variants, dropped)).transpose()?,
                name: tidy(format, &given(keys.name, name).replace("{name}", &core.name)),
                variant_name: given(keys.variant_name, variant_name),
                runtime: keys.runtime.unwrap_or(runtime),
            };
            names.formats.insert(format, plan);
            names.check(format, &keys, config, variants)?;
        }
        names.bases = match &file.image.base {
            None => Vec::new(),
            Some(Base::All(base)) => vec![(variant::glob("*")?, base.clone())],
            Some(Base::ByVariant(bases)) => bases
                .iter()
                .map(|(typed, base)| Ok((known_glob(typed, variants, dropped)?, base.clone())))
                .collect::<Result<_, ConfigError>>()?,
        };
        Ok(names)
    }

    /// Refuses names that the format cannot hold, and two packages under one name.
    fn check(
        &self,
        format: Format,
        keys: &FormatKeys<'_>,
        config: &Config,
        variants: &[Variant],
    ) -> Result<(), ConfigError> {
        let error = |message: String, text: Option<&Text>| match text {
            Some(text) => ConfigError::new(message).at(&config.at(text)),
            None => ConfigError::new(message),
        };
        let unfit = |name: &str, text| {
            error(format!("`{name}` cannot name a {format}"), text)
                .help("use letters, digits, `.`, `_`, `-` and the placeholders {name}, {version}, {variant}, {platform} and {<axis>}")
        };
        if !is_plain(self.name(format), "._-") {
            return Err(unfit(self.name(format), keys.name));
        }
        let mut taken = HashMap::new();
        for variant in variants.iter().filter(|variant| self.holds(format, variant)) {
            let name = self.variant_name(format, variant);
            if !is_plain(&name, "._-") || (format == Format::Image && name.len() > 100) {
                return Err(unfit(&name, keys.variant_name));
            }
            // A wheel's or image's name is shared by a variant's platforms. Other files need one each.
            let owner =
                if matches!(format, Format::Wheel | Format::Image) { variant.name.clone() } else { variant.id() };
            let other = if name == self.name(format) {
                Some("the loader".to_owned())
            } else {
                taken.insert(name.clone(), owner.clone())
            };
            if let Some(other) = other.filter(|other| *other != owner) {
                return Err(error(
                    format!("{other} and {owner} would both be the {format} `{name}`"),
                    keys.variant_name,
                )
                .help("put {variant} in `variant-name`, and for jars and archives {platform} too"));
            }
        }
        Ok(())
    }

    pub fn holds(&self, format: Format, variant: &Variant) -> bool {
        let globs = self.formats.get(&format).map(|plan| plan.variants.as_ref());
        globs.is_some_and(|globs| globs.is_none_or(|globs| globs.iter().any(|glob| variant.matches(glob))))
    }

    pub fn bundles(&self, format: Format) -> bool {
        self.formats.get(&format).is_some_and(|plan| plan.runtime == Runtime::Bundled)
    }

    /// The loader wheel, the Maven artifact, the image's repository, or the start of the archives' names.
    pub fn name(&self, format: Format) -> &str {
        self.formats.get(&format).map_or(&self.core, |plan| &plan.name)
    }

    /// The variant's wheel, classifier, image tag, or archive name without its ending.
    pub fn variant_name(&self, format: Format, variant: &Variant) -> String {
        self.variant_name_at(format, variant, &self.version)
    }

    /// As `variant_name`, with another text in the place of the version.
    pub fn variant_name_at(&self, format: Format, variant: &Variant, version: &str) -> String {
        let pattern = self.formats.get(&format).map_or("{platform}-{variant}", |plan| &plan.variant_name);
        let platform = variant.platform.names();
        let mut name = String::new();
        for (index, piece) in pattern.split(['{', '}']).enumerate() {
            name += match piece {
                _ if index % 2 == 0 => piece,
                "name" => self.name(format),
                "version" => version,
                "variant" => &variant.name,
                "platform" if format == Format::Jar => platform.maven,
                "platform" => platform.name,
                axis if self.axes.iter().any(|known| known == axis) => {
                    variant.labels.get(axis).map_or("", String::as_str)
                }
                _ => return pattern.to_owned(),
            };
        }
        let name = crate::sys::text::join(name.split('-').filter(|word| !word.is_empty()), "-");
        if format == Format::Wheel { normalise(&name) } else { name }
    }

    /// Of the Java loader. A variant adds its classifier.
    pub fn maven_coordinates(&self, version: &str) -> String {
        format!("{}:{}:{version}", self.group, self.name(Format::Jar))
    }

    pub fn python_module(&self) -> String {
        identifier(self.name(Format::Wheel))
    }

    /// The variant's base image: that of the longest glob that matches it.
    pub fn base(&self, variant: &Variant) -> Option<&str> {
        variant::most_exact(&self.bases, variant).filter(|_| self.holds(Format::Image, variant)).map(String::as_str)
    }
}

fn tidy(format: Format, name: &str) -> String {
    if matches!(format, Format::Wheel | Format::Image) { normalise(name) } else { name.to_owned() }
}

fn is_plain(name: &str, allowed: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || allowed.contains(c))
}
