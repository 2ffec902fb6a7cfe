//! A value's layers and `when` tables as one definition, which the variants that get the same tables share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::pattern::Pattern;
use crate::config::catalog::{Axis, Catalog};
use crate::config::definition::Definition;

pub struct Merged<'a> {
    /// Each layer in turn, and after each its `when` tables with the fact that they ask about.
    overlays: Vec<(Option<(&'a str, Pattern<'a>)>, &'a Definition)>,
    /// By which of the overlays hold.
    made: RefCell<HashMap<Vec<bool>, Arc<Definition>>>,
}

impl<'a> Merged<'a> {
    pub fn new(axis: &'a Axis, value: &str, catalog: &'a Catalog) -> Self {
        let mut overlays = Vec::new();
        for layer in axis.layers(value) {
            overlays.push((None, &layer.definition));
            for (name, cases) in &layer.definition.when {
                let name = name.get_ref().as_str();
                let known = catalog.axes.get(if name == "host" { "platform" } else { name });
                for (text, case) in cases {
                    overlays.extend(Pattern::parse(text.get_ref(), known).map(|pattern| (Some((name, pattern)), case)));
                }
            }
        }
        Self { overlays, made: RefCell::default() }
    }

    pub fn given(&self, facts: &[(&str, &str)]) -> Arc<Definition> {
        let holds = |(name, pattern): &(&str, Pattern<'_>)| {
            facts.iter().any(|(fact, value)| fact == name && pattern.matches(value))
        };
        let holding = self.overlays.iter().map(|(condition, _)| condition.as_ref().is_none_or(holds)).collect();
        let merge = |holding: &Vec<bool>| {
            let mut merged = Definition::default();
            for ((_, overlay), _) in self.overlays.iter().zip(holding).filter(|(_, holds)| **holds) {
                merged.overlay(overlay);
            }
            Arc::new(merged)
        };
        Arc::clone(self.made.borrow_mut().entry(holding).or_insert_with_key(merge))
    }
}
