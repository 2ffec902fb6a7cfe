//! The records of a release as one document for each variant, where publishers cannot safely share one.
//!
//! A registry has no conditional writes, and it or a Maven server may accept each name only once. So each publisher
//! writes the documents of its own variants, and then reads all of them: of two that overlap, at least one sees the
//! other.

use std::fmt::Debug;

use anyhow::Result;
use serde_json::json;

use super::record::{Change, Record, RecordStore, Records};
use crate::formats::maven::repository::layout::MavenFile;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::store::StoreDir;
use crate::store::images::{self, ImageStore};
use crate::sys::digest::Sha256;
use crate::sys::{disk_cache, json, progress};

/// The annotation of an image's manifest that holds the document.
const ANNOTATION: &str = "xtask-dist.origin";

/// A place that holds one small JSON document for each variant.
pub trait Documents: Debug + Send + Sync {
    fn get(&self, plan: &Plan, variant: &Variant) -> Result<Option<String>>;

    fn put(&self, plan: &Plan, variant: &Variant, text: &str) -> Result<()>;
}

/// The records of the variants that a destination expects.
#[derive(Debug)]
pub struct PerVariant<'a> {
    pub documents: Box<dyn Documents>,
    pub plan: &'a Plan,
    pub variants: Vec<&'a Variant>,
}

impl PerVariant<'_> {
    fn write(&self, variant: &Variant, record: &Record) -> Result<()> {
        self.documents.put(self.plan, variant, &json::to_text(record)?)
    }
}

impl RecordStore for PerVariant<'_> {
    fn read(&self) -> Result<Records> {
        let mut records = Records::new();
        for variant in &self.variants {
            if let Some(text) = self.documents.get(self.plan, variant)? {
                let record = json::parse(text.as_bytes(), &format!("the record of the origin of {}", variant.id()))?;
                records.insert(variant.id().to_string(), record);
            }
        }
        Ok(records)
    }

    fn update(&self, change: Change<'_>) -> Result<()> {
        let stored = self.read()?;
        let wanted = change(&stored)?;
        if wanted == stored {
            return Ok(());
        }
        for variant in &self.variants {
            let id = variant.id().to_string();
            let Some(record) = wanted.get(&id) else { continue };
            match stored.get(&id) {
                None => self.write(variant, record)?,
                Some(old) if old == record => {}
                // On a server that accepts each name once, an old record would otherwise block the version for good.
                Some(old) => {
                    if let Err(error) = self.write(variant, record) {
                        progress::warn(format!("{id} stays recorded as from {}: {error:#}", old.origin.describe()));
                    }
                }
            }
        }
        change(&self.read()?)?;
        Ok(())
    }
}

/// Files next to the variants' jars in a Maven repository.
#[derive(Debug)]
pub struct MavenFiles(pub StoreDir<'static>);

impl Documents for MavenFiles {
    fn get(&self, plan: &Plan, variant: &Variant) -> Result<Option<String>> {
        self.0.read_text(&MavenFile::origin_of_variant(plan, variant).path(None))
    }

    fn put(&self, plan: &Plan, variant: &Variant, text: &str) -> Result<()> {
        let path = MavenFile::origin_of_variant(plan, variant).path(None);
        self.0.update_with_checksums(&path, |_| Ok(text.into()))
    }
}

/// Annotations of empty images in a registry.
#[derive(Debug)]
pub struct RegistryTags(pub Box<dyn ImageStore>);

impl RegistryTags {
    /// Returns the tag of a variant's document. It has a digest, because the variant's own tag may be of full length.
    fn tag(plan: &Plan, variant: &Variant) -> String {
        let image = format!("{}-{}", plan.names.variant_name(Format::Image, variant), variant.platform);
        format!("origin-{}", Sha256::of(image).short())
    }
}

impl Documents for RegistryTags {
    fn get(&self, plan: &Plan, variant: &Variant) -> Result<Option<String>> {
        images::read_note(self.0.as_ref(), &Self::tag(plan, variant), ANNOTATION)
    }

    fn put(&self, plan: &Plan, variant: &Variant, text: &str) -> Result<()> {
        images::put_note(self.0.as_ref(), &Self::tag(plan, variant), ANNOTATION, text)
    }
}

/// Entries in this machine's cache, for a service that holds only packages. A lost entry leaves the origin unknown.
#[derive(Debug)]
pub struct CacheEntries {
    /// The service's URL.
    pub address: String,
}

impl CacheEntries {
    fn key(&self, plan: &Plan, variant: &Variant) -> serde_json::Value {
        json!(["published origin", self.address, plan.name, plan.versions.python, variant.id().to_string()])
    }
}

impl Documents for CacheEntries {
    fn get(&self, plan: &Plan, variant: &Variant) -> Result<Option<String>> {
        Ok(disk_cache::get(&self.key(plan, variant)))
    }

    fn put(&self, plan: &Plan, variant: &Variant, text: &str) -> Result<()> {
        disk_cache::put(&self.key(plan, variant), &text);
        Ok(())
    }
}
