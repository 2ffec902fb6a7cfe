//! Plans from the text of a matrix, for unit tests.

use super::names::NamingRules;
use super::platform::Platform;
use super::variant::Variant;
use super::{Identity, Plan};
use crate::config::Config;
use crate::model::format::{Format, RuntimeMode};
use crate::sys::error::Diagnostic;

/// Rules that suit any format, as the real ones belong to a later layer.
fn plain_naming(_: Format) -> NamingRules {
    NamingRules {
        default_name: "{name}-native",
        default_variant_name: "{platform}-{variant}",
        default_runtime: RuntimeMode::External,
        platform_name: |platform| platform.names().name,
        normalizes_name: false,
        normalizes_variant_name: false,
        is_shared_by_platforms: false,
        longest_variant_name: usize::MAX,
    }
}

fn try_plan(tables: &str) -> anyhow::Result<Plan> {
    let config = Config::from_text(&format!("[core]\n{tables}"))?;
    let identity = Identity { name: "demo".to_owned(), version: semver::Version::new(1, 5, 0) };
    Ok(Plan::new(&config, identity, None, Platform::LinuxX86_64, plain_naming)?)
}

/// The plan of `demo` 1.5.0 on an x86-64 host, for a `matrix.toml` that is the line `[core]` and then `tables`.
#[track_caller]
pub fn plan(tables: &str) -> Plan {
    match try_plan(tables) {
        Ok(plan) => plan,
        Err(error) => panic!("{}", Diagnostic::of(&error).render()),
    }
}

/// The error, with its help, by which such a matrix is refused.
#[track_caller]
pub fn plan_error(tables: &str) -> String {
    let Err(error) = try_plan(tables) else { panic!("this was accepted:\n{tables}") };
    Diagnostic::of(&error).render()
}

/// The first variant with this name.
#[track_caller]
pub fn variant<'a>(plan: &'a Plan, name: &str) -> &'a Variant {
    plan.variants.iter().find(|variant| variant.name.as_str() == name).unwrap()
}

/// The names of some variants, in order.
pub fn names<'a>(variants: impl IntoIterator<Item = &'a Variant>) -> Vec<&'a str> {
    variants.into_iter().map(|variant| variant.name.as_str()).collect()
}
