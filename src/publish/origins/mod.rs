//! Keeps a release that several runs publish from being a mix of sources.
//!
//! An origin identifies the sources of a build. Each run records the origin of its variants before it uploads them, and
//! compares it with the records of the variants that it does not have. Its own variants are compared by digest instead.
//!
//! A record without files may be that of a run that died, which must not block, or of one that is still uploading. So
//! the records are compared again after the upload, and the run that finishes last is refused before it sends a loader.

pub mod per_variant;
pub mod record;
pub mod shared_file;

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use self::record::{Record, RecordStore, Records};
use super::route::{Route, RoutedFile};
use crate::model::destination::DestinationKind;
use crate::plan::variant::Variant;
use crate::stage::origin::Origin;
use crate::store::destination::Destination;
use crate::store::repository::PublishOptions;
use crate::sys::error::Diagnostic;
use crate::sys::{progress, text};

/// The origin of this run and the recorded ones at one destination.
#[derive(Debug)]
pub struct OriginGuard<'a> {
    destination: &'a Destination<'a>,
    /// The destination's routes. A route is one format there, with this run's files.
    routes: Vec<&'a Route<'a>>,
    /// The origin in the manifest, which the oldest manifests lack.
    origin: Option<&'a Origin>,
    options: PublishOptions,
    store: Box<dyn RecordStore + 'a>,
    /// The records as they were before this run changed anything.
    surveyed: Records,
}

/// A variant that a route expects, and of which this run has no file for it.
#[derive(Debug)]
struct OtherVariant<'a> {
    route: &'a Route<'a>,
    variant: &'a Variant,
}

impl OtherVariant<'_> {
    fn id(&self) -> String {
        self.variant.id().to_string()
    }

    fn is_published(&self) -> Result<bool> {
        self.route.repository.has_variant(self.variant)
    }
}

impl<'a> OriginGuard<'a> {
    /// Reads the records of a destination.
    pub fn new(
        destination: &'a Destination<'a>,
        routes: Vec<&'a Route<'a>>,
        origin: Option<&'a Origin>,
        options: PublishOptions,
        store: Box<dyn RecordStore + 'a>,
    ) -> Result<Self> {
        let surveyed = store.read()?;
        Ok(Self { destination, routes, origin, options, store, surveyed })
    }

    /// Fails if the destination has variants of other sources. It changes nothing.
    pub fn check(&self) -> Result<()> {
        self.refuse_mix(&self.surveyed, OtherVariant::is_published)
    }

    /// Warns if this run completes the release with variants whose sources cannot be compared with its own.
    pub fn warn_of_unknown_origins(&self) {
        if self.options.partial {
            return;
        }
        let mut unknown: BTreeSet<String> = self.other_variants().iter().map(OtherVariant::id).collect();
        if self.origin.is_some() {
            unknown.retain(|id| !self.surveyed.contains_key(id));
        }
        if !unknown.is_empty() {
            progress::warn(format!(
                "{}: cannot check that what an earlier run published is from the same sources: {}. To be sure, package \
                 all variants together with `xtask-dist package --stages`",
                self.destination.name,
                text::join(unknown, ", ")
            ));
        }
    }

    /// Records the origin of this run's variants. Fails if a publisher of other sources has started since the survey.
    pub fn before_upload(&self) -> Result<()> {
        let Some(origin) = self.origin else { return Ok(()) };
        let name = &self.destination.name;
        if !self.has_uploads() {
            // A run that has nothing to upload needs no permission to write.
            if let Err(error) = self.store.update(&|stored| Ok(self.with_own_records(stored, origin))) {
                progress::warn(format!("{name}: cannot record the origin of the release: {error:#}"));
            }
            return Ok(());
        }
        let result = self.store.update(&|stored| {
            let is_new = |other: &OtherVariant<'_>| stored.get(&other.id()) != self.surveyed.get(&other.id());
            self.refuse_mix(stored, |other| Ok(is_new(other) || other.is_published()?))?;
            Ok(self.with_own_records(stored, origin))
        });
        result.with_context(|| format!("nothing was published: {name}"))
    }

    /// Fails if variants of other sources have arrived during the upload, and otherwise settles this run's records.
    pub fn after_upload(&self) -> Result<()> {
        let Some(origin) = self.origin else { return Ok(()) };
        if !self.has_uploads() {
            return Ok(());
        }
        let result = self.store.update(&|stored| {
            self.refuse_mix(stored, OtherVariant::is_published)?;
            let mut records = stored.clone();
            for id in self.own_variants() {
                // The files are now known to be ours, even if a publisher that lost the race has recorded its origin.
                if let Some(record) = records.get_mut(&id)
                    && (record.replacing || self.surveyed.get(&id) != Some(record))
                {
                    *record = Record { origin: origin.clone(), replacing: false };
                }
            }
            Ok(records)
        });
        result.with_context(|| format!("cannot complete the release at {}", self.destination.name))
    }

    /// Fails if the record of a variant that is not in this run has other sources, and `counts` accepts the variant.
    fn refuse_mix(&self, records: &Records, counts: impl Fn(&OtherVariant<'a>) -> Result<bool>) -> Result<()> {
        let Some(origin) = self.origin else { return Ok(()) };
        for other in self.other_variants() {
            let Some(record) = records.get(&other.id()) else { continue };
            if let Some(difference) = difference(record, origin)
                && counts(&other)?
            {
                let message = format!("the release would mix sources: {} {difference}", other.id());
                return Err(Diagnostic::new(message).help(self.mix_help()).into());
            }
        }
        Ok(())
    }

    fn mix_help(&self) -> &'static str {
        if self.destination.can_replace_files() {
            "replace the SNAPSHOT with all its variants in one run"
        } else {
            "build all variants from the same sources, or raise the version or pass --set-version"
        }
    }

    /// Returns `stored` with the records of this run's variants as they must be during the upload.
    fn with_own_records(&self, stored: &Records, origin: &Origin) -> Records {
        let may_replace = self.destination.can_replace_files() && self.has_uploads();
        let mut records = stored.clone();
        for id in self.own_variants() {
            let replacing = match self.surveyed.get(&id) {
                Some(old) => may_replace && difference(old, origin).is_some(),
                None if self.adds_records() || stored.contains_key(&id) => false,
                None => continue,
            };
            records.insert(id, Record { origin: origin.clone(), replacing });
        }
        records
    }

    /// Returns whether this run adds records. If not, it only corrects those that exist.
    fn adds_records(&self) -> bool {
        // Users browse these repositories, so they get records only if the release comes in parts.
        let is_among_packages = matches!(self.destination.settings.kind, DestinationKind::Maven | DestinationKind::Oci);
        self.options.partial || (self.has_uploads() && !is_among_packages)
    }

    fn has_uploads(&self) -> bool {
        self.routes.iter().any(|route| route.files.iter().any(RoutedFile::needs_upload))
    }

    /// Returns the ids of the variants of which this run has files for the destination.
    fn own_variants(&self) -> BTreeSet<String> {
        let mut ids = BTreeSet::new();
        for route in &self.routes {
            for variant in self.destination.expected_variants(route.format) {
                if route.has_files_of(variant) {
                    ids.insert(variant.id().to_string());
                }
            }
        }
        ids
    }

    fn other_variants(&self) -> Vec<OtherVariant<'a>> {
        let mut others = Vec::new();
        for &route in &self.routes {
            for variant in self.destination.expected_variants(route.format) {
                if !route.has_files_of(variant) {
                    others.push(OtherVariant { route, variant });
                }
            }
        }
        others
    }
}

/// Says why a recorded variant does not belong with this run's, if it does not, as a sentence without its subject.
fn difference(record: &Record, origin: &Origin) -> Option<String> {
    if record.replacing {
        return Some("is being replaced by a run that has not finished".to_owned());
    }
    record.origin.mismatch(origin, "this run")
}
