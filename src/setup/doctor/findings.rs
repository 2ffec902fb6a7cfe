//! What `doctor` has found, with each problem listed once however many variants have it.

use serde::Serialize;

use crate::model::variant_name::VariantName;
use crate::plan::variant::Variant;
use crate::sys::error::Diagnostic;

/// How much a finding matters. The more serious level sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// A release would fail.
    Missing,
    /// A release would work, but the user should know.
    Note,
}

/// One problem, and the variants that have it.
#[derive(Debug)]
pub struct Finding {
    pub level: Level,
    /// What is wrong. Its help is the fix.
    pub problem: Diagnostic,
    /// The variants that it concerns. If there are none, it concerns all.
    pub variants: Vec<VariantName>,
}

/// What a problem concerns.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scope<'a> {
    All,
    Variant(&'a Variant),
}

/// The findings so far, in the order in which they were first made.
#[derive(Debug, Default)]
pub(super) struct Findings {
    list: Vec<Finding>,
}

impl Findings {
    /// Records a problem. If a finding with the same message exists, it keeps its level and only gains the variant.
    pub fn add(&mut self, level: Level, scope: Scope<'_>, problem: Diagnostic) {
        let earlier = self.list.iter().position(|finding| finding.problem.message == problem.message);
        let index = earlier.unwrap_or(self.list.len());
        if earlier.is_none() {
            self.list.push(Finding { level, problem, variants: Vec::new() });
        }
        let variants = &mut self.list[index].variants;
        if let Scope::Variant(variant) = scope
            && !variants.contains(&variant.name)
        {
            variants.push(variant.name.clone());
        }
    }

    /// Returns the value of `result`, or else records its error as something that would fail a release.
    pub fn check<T, E: Into<anyhow::Error>>(&mut self, scope: Scope<'_>, result: Result<T, E>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.add(Level::Missing, scope, Diagnostic::of(&error.into()));
                None
            }
        }
    }

    /// Returns all findings, with the notes last.
    pub fn into_sorted(mut self) -> Vec<Finding> {
        self.list.sort_by_key(|finding| finding.level);
        self.list
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::{plan, variant};
    use crate::sys::error::ConfigError;
    use crate::sys::text;

    #[test]
    fn a_problem_is_listed_once_with_each_of_its_variants() {
        let plan = plan("[matrix]\nbackend = ['cpu', 'mkl']");
        let mut findings = Findings::default();
        for name in ["mkl", "cpu", "mkl"] {
            findings.add(Level::Note, Scope::Variant(variant(&plan, name)), Diagnostic::new("slow"));
        }
        let found = findings.into_sorted();
        assert_eq!(found.len(), 1);
        assert_eq!(text::join(&found[0].variants, " "), "mkl cpu");
    }

    #[test]
    fn an_error_keeps_its_help_apart_and_comes_before_the_notes() {
        let mut findings = Findings::default();
        findings.add(Level::Note, Scope::All, Diagnostic::new("slow"));
        assert_eq!(findings.check(Scope::All, anyhow::Ok(7)), Some(7));
        assert_eq!(findings.check(Scope::All, Err::<(), _>(ConfigError::new("no SDK").help("install it"))), None);
        let found = findings.into_sorted();
        assert_eq!(found.iter().map(|finding| finding.level).collect::<Vec<_>>(), [Level::Missing, Level::Note]);
        assert_eq!(found[0].problem.message, "no SDK");
        assert_eq!(found[0].problem.help, ["install it"]);
    }
}
