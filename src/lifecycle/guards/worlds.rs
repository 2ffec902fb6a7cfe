//! The values that a toolkit's macros have in each way in which a source may be compiled.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::expression::{Macro, evaluate, tokens};
use crate::model::macros::Macros;
use crate::plan::axis_value::AxisValue;
use crate::plan::variant::Variant;
use crate::sys::error::ConfigError;
use crate::sys::version::NumericVersion;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    /// The host's own compiler, which a header or a C++ file may be given to.
    HostCompiler,
    /// The device compiler reads a file once for the host, and once for each architecture.
    HostCode,
    DeviceCode(Option<u32>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct World {
    pass: Pass,
    macros: BTreeMap<String, Macro>,
}

impl World {
    pub fn get(&self, name: &str) -> Macro {
        self.macros.get(name).copied().unwrap_or(Macro::Unknown)
    }
}

pub struct Worlds {
    all: BTreeSet<World>,
    /// These are there only once the toolkit's header is included.
    of_headers: BTreeSet<String>,
}

/// A value's version, as exactly as its packages give it.
fn version(part: &AxisValue) -> Vec<i64> {
    let Ok(value) = part.value.parse::<NumericVersion>() else { return Vec::new() };
    let pinned = part.sdk.packages.iter().flatten().filter_map(|spec| spec.text().split(' ').nth(1));
    let exact = pinned
        .into_iter()
        .find(|it| it.parse::<NumericVersion>().is_ok_and(|it| it.refines(&value)))
        .unwrap_or(&part.value);
    exact.split('.').filter_map(|number| number.parse().ok()).collect()
}

impl Worlds {
    pub fn of(variants: &[&Variant]) -> Result<Self, ConfigError> {
        let mut worlds = Self { all: BTreeSet::new(), of_headers: BTreeSet::new() };
        for variant in variants.iter().filter(|variant| variant.needs.gpu.is_some()) {
            let archs: Vec<Option<u32>> = variant.settings.archs.iter().map(|arch| Some(arch.0)).collect();
            let device = if archs.is_empty() { vec![None] } else { archs }.into_iter().map(Pass::DeviceCode);
            for pass in [Pass::HostCompiler, Pass::HostCode].into_iter().chain(device) {
                let mut macros = BTreeMap::new();
                for (part, Macros { header, compiler, device }) in
                    variant.values.iter().filter_map(|part| Some((part, part.macros.as_ref()?)))
                {
                    worlds.of_headers.extend(header.keys().cloned());
                    for (formulas, defined) in [
                        (header, true),
                        (compiler, pass != Pass::HostCompiler),
                        (device, matches!(pass, Pass::DeviceCode(_))),
                    ] {
                        for (name, formula) in formulas {
                            macros.insert(
                                name.clone(),
                                if defined { value(part, pass, formula)? } else { Macro::Undefined },
                            );
                        }
                    }
                }
                worlds.all.insert(World { pass, macros });
            }
        }
        Ok(worlds)
    }

    pub fn for_file(&self, path: &Path) -> Vec<&World> {
        let is_cuda = path.extension().is_some_and(|extension| extension == "cu");
        self.all.iter().filter(|world| !is_cuda || world.pass != Pass::HostCompiler).collect()
    }

    pub fn knows(&self, name: &str) -> bool {
        self.all.iter().any(|world| world.macros.contains_key(name))
    }

    /// Whether it uses a known macro's value, and does not only ask if that is defined.
    pub fn compares_a_version(&self, condition: &[&str]) -> bool {
        (0..condition.len()).any(|at| self.knows(condition[at]) && !is_asked_for(condition, at))
    }

    /// A condition that asks whether a header's macro is defined must have its value without that header too.
    pub fn evaluate(&self, condition: &[&str], macros: &dyn Fn(&str) -> Macro) -> Option<bool> {
        let asked =
            (0..condition.len()).filter(|at| is_asked_for(condition, *at) && self.of_headers.contains(condition[*at]));
        let doubted: Vec<&str> = crate::sys::text::unique(asked.map(|at| condition[at]));
        let mut values = (0..1_u32.checked_shl(doubted.len() as u32)?).map(|absent| {
            let is_absent =
                |name: &str| doubted.iter().position(|it| *it == name).is_some_and(|bit| absent >> bit & 1 == 1);
            evaluate(condition, &|name| if is_absent(name) { Macro::Undefined } else { macros(name) })
                .map(|value| value != 0)
        });
        let first = values.next()??;
        values.all(|value| value == Some(first)).then_some(first)
    }
}

fn is_asked_for(condition: &[&str], at: usize) -> bool {
    condition[..at].ends_with(&["defined"]) || condition[..at].ends_with(&["defined", "("])
}

fn value(part: &AxisValue, pass: Pass, formula: &str) -> Result<Macro, ConfigError> {
    let (version, tokens, names) = (version(part), tokens(formula), ["major", "minor", "patch", "arch"]);
    if evaluate(&tokens, &|name| if names.contains(&name) { Macro::Is(1) } else { Macro::Unknown }).is_none() {
        return Err(ConfigError::new(format!("`{formula}` in the `macros` of {} is no formula", part.table()))
            .help("compute with major, minor, patch and arch"));
    }
    let input = |name: &str| match pass {
        Pass::DeviceCode(arch) if name == "arch" => arch.map(i64::from),
        _ => version.get(names[..3].iter().position(|it| *it == name)?).copied(),
    };
    Ok(evaluate(&tokens, &|name| input(name).map_or(Macro::Unknown, Macro::Is)).map_or(Macro::Unknown, Macro::Is))
}
