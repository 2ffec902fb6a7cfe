//! Wheels as a static Python index, and the reading of any index's pages.

use anyhow::{Context, Result};
use serde_json::json;

use super::pack::file_stem;
use crate::archive::zip;
use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::store::Sidecars;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::no_sidecars;
use crate::store::repository::FileState;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::sys::digest::Sha256;
use crate::sys::template;

/// One `<a>` of a page.
pub struct Anchor {
    pub text: String,
    pub href: String,
    /// All of it, so that attributes such as `data-yanked` outlive a rewrite of the page.
    html: String,
}

pub fn anchors(page: &str) -> Vec<Anchor> {
    let read = |start: usize| {
        let html = &page[start..start + page[start..].find("</a>")? + "</a>".len()];
        let (_, after) = html.split_once("href=")?;
        let quote = after.chars().next().filter(|c| ['"', '\''].contains(c))?;
        let plain = |text: &str| quick_xml::escape::unescape(text).map_or(text.to_owned(), Into::into);
        let text = html.strip_suffix("</a>")?.rsplit('>').next()?.trim();
        Some(Anchor { text: plain(text), href: plain(after[1..].split(quote).next()?), html: html.to_owned() })
    };
    page.match_indices("<a ").filter_map(|(start, _)| read(start)).collect()
}

pub fn project<'a>(file: &'a ReleaseFile<'_>) -> &'a str {
    match &file.artifact.coordinates {
        Coordinates::Wheel { name, .. } => name,
        _ => "",
    }
}

/// Whether a wheel's name is that of this variant, under any glibc tag.
pub fn is_wheel_of(name: &str, plan: &Plan, variant: &Variant) -> bool {
    let stem = file_stem(&plan.names.variant_name(Format::Wheel, variant), &plan.versions.python);
    name.starts_with(&format!("{stem}-")) && name.ends_with(&format!("_{}.whl", variant.platform.names().arch))
}

/// Whether an installer could take the wheel `name` in place of `file`.
pub fn is_rival(name: &str, plan: &Plan, file: &ReleaseFile<'_>) -> bool {
    name != file.artifact.file_name()
        && plan.variants.iter().any(|variant| file.artifact.is_of(variant) && is_wheel_of(name, plan, variant))
}

pub fn metadata(file: &ReleaseFile<'_>) -> Result<String> {
    let found =
        zip::read_text(&file.path, |name| name.ends_with(".dist-info/METADATA") && name.matches('/').count() == 1);
    found.ok().flatten().with_context(|| format!("{} is no wheel with a METADATA file", file.artifact.file_name()))
}

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(Simple { target: destination, tree: dir })
}

pub struct Simple<'a> {
    pub target: &'a Destination<'a>,
    pub tree: StoreDir<'a>,
}

impl Simple<'_> {
    fn page(&self, folder: &str) -> Result<Vec<Anchor>> {
        Ok(anchors(&self.tree.text(&format!("{folder}index.html"))?.unwrap_or_default()))
    }

    /// Whether the page has the link, also under the name by which installers ask for it.
    fn lists(&self, folder: &str, wanted: impl Fn(&Anchor) -> bool) -> Result<bool> {
        let full = format!("{}{folder}index.html", self.tree.folder);
        let alias = self.tree.store.alias(&full).map(|alias| self.tree.store.read(alias)).transpose()?;
        let by_alias = alias.is_none_or(|page| {
            page.is_some_and(|page| anchors(&String::from_utf8_lossy(&page.bytes)).iter().any(&wanted))
        });
        Ok(by_alias && self.page(folder)?.iter().any(wanted))
    }

    /// Adds a link to a page, in place of those that `outdated` names.
    fn link(&self, folder: &str, link: &serde_json::Value, outdated: impl Fn(&Anchor) -> bool) -> Result<()> {
        let html = template::render("index/anchor.html", link)?;
        let merge = |old: Option<&[u8]>| {
            let mut all = anchors(&String::from_utf8_lossy(old.unwrap_or_default()));
            if all.iter().any(|anchor| anchor.href == link["href"]) {
                return Ok(old.unwrap_or_default().to_vec());
            }
            all.retain(|anchor| anchor.text != link["text"] && !outdated(anchor));
            all.extend(anchors(&html));
            all.sort_by(|a, b| a.text.cmp(&b.text));
            let title = if folder.is_empty() { "Projects" } else { folder.trim_end_matches('/') };
            let values =
                json!({ "title": title, "anchors": all.iter().map(|anchor| &anchor.html).collect::<Vec<_>>() });
            Ok(template::render("index/simple.html", &values)?.into_bytes())
        };
        self.tree.update(&format!("{folder}index.html"), merge, no_sidecars)
    }
}

fn href(file: &ReleaseFile<'_>) -> String {
    format!("{}#sha256={}", file.artifact.file_name().replace('+', "%2B"), file.artifact.sha256)
}

fn sidecars(file: &ReleaseFile<'_>) -> Result<Sidecars> {
    Ok(vec![("metadata", metadata(file)?)])
}

impl Repository for Simple<'_> {
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let folder = format!("{}/", project(file));
        if self.page(&folder)?.iter().any(|anchor| is_rival(&anchor.text, self.target.plan, file)) {
            return Ok(FileState::Other);
        }
        let state = self.tree.state(&format!("{folder}{}", file.artifact.file_name()), file, &sidecars(file)?)?;
        let is_listed = || {
            Ok::<_, anyhow::Error>(
                self.lists(&folder, |it| it.href == href(file))? && self.lists("", |it| it.href == folder)?,
            )
        };
        Ok(if state == FileState::Same && !is_listed()? { FileState::Absent } else { state })
    }

    fn has(&self, variant: &Variant) -> Result<bool> {
        let folder = format!("{}/", self.target.plan.names.variant_name(Format::Wheel, variant));
        self.lists(&folder, |anchor| is_wheel_of(&anchor.text, self.target.plan, variant))
    }

    fn check_access(&self) -> Result<()> {
        self.tree.store.check_access()
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        let (name, folder, metadata) = (file.artifact.file_name(), format!("{}/", project(file)), metadata(file)?);
        self.tree.upload(&format!("{folder}{name}"), file, &sidecars(file)?)?;
        let mut attributes = vec![("data-core-metadata", format!("sha256={}", Sha256::of(&metadata)))];
        let python =
            metadata.lines().take_while(|line| !line.is_empty()).find_map(|line| line.strip_prefix("Requires-Python:"));
        attributes.extend(python.map(|range| ("data-requires-python", range.trim().to_owned())));
        let link = json!({ "href": href(file), "text": name, "attributes": attributes });
        self.link(&folder, &link, |anchor| is_rival(&anchor.text, self.target.plan, file))?;
        self.link("", &json!({ "href": folder, "text": project(file), "attributes": [] }), |_| false)
    }
}
