//! Wheels as a static Python index (PEP 503): a page that lists the projects, and a directory and page for each.

pub mod anchors;
pub mod wheels;

use anyhow::Result;
use serde::Serialize;

use self::anchors::Anchor;
use crate::model::format::Format;
use crate::plan::variant::Variant;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::{FileState, ReleaseFile, Repository};
use crate::store::sidecar::Sidecar;
use crate::sys::digest::Sha256;
use crate::sys::template;

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(SimpleIndex { destination, dir })
}

/// A directory tree that pip can use as its `--index-url`.
#[derive(Debug)]
struct SimpleIndex<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
}

/// One page of the index.
#[derive(Clone, Copy, Debug)]
enum IndexPage<'a> {
    /// The page that links to each project.
    Root,
    /// The page that links to the wheels of the project with this name.
    Project(&'a str),
}

/// A link that is to be added to a page: the values of the template `index/anchor.html`.
#[derive(Debug, Serialize)]
struct NewLink {
    href: String,
    text: String,
    attributes: Vec<LinkAttribute>,
}

/// An attribute of a link other than its `href`.
#[derive(Debug, Serialize)]
struct LinkAttribute {
    name: &'static str,
    value: String,
}

/// The values of the template `index/simple.html`.
#[derive(Debug, Serialize)]
struct IndexPageValues<'a> {
    title: &'a str,
    /// The HTML of each link.
    anchors: Vec<String>,
}

impl<'a> IndexPage<'a> {
    fn path(self) -> String {
        match self {
            Self::Root => "index.html".to_owned(),
            Self::Project(name) => format!("{name}/index.html"),
        }
    }

    fn title(self) -> &'a str {
        match self {
            Self::Root => "Projects",
            Self::Project(name) => name,
        }
    }

    /// Returns the page's `stored` HTML with `link` added, or unchanged if the page already has a link to that `href`.
    ///
    /// Adding the link removes any link that has the same text or that `is_outdated` selects.
    fn with_link(self, stored: &[u8], link: &NewLink, is_outdated: impl Fn(&Anchor) -> bool) -> Result<Vec<u8>> {
        let mut links = anchors::parse(&String::from_utf8_lossy(stored));
        if links.iter().any(|anchor| anchor.href == link.href) {
            return Ok(stored.to_vec());
        }
        links.retain(|anchor| anchor.text != link.text && !is_outdated(anchor));
        links.extend(anchors::parse(&template::render("index/anchor.html", link)?));
        links.sort_by(|a, b| a.text.cmp(&b.text));
        let anchors = links.into_iter().map(|anchor| anchor.html).collect();
        Ok(template::render("index/simple.html", &IndexPageValues { title: self.title(), anchors })?.into_bytes())
    }
}

impl NewLink {
    /// Returns the root page's link to a project.
    fn to_project(name: &str) -> Self {
        Self { href: project_href(name), text: name.to_owned(), attributes: Vec::new() }
    }

    /// Returns a project page's link to a wheel. Its attributes let installers resolve versions without downloading it.
    fn to_wheel(file: &ReleaseFile<'_>, metadata: &str) -> Self {
        let metadata_digest = format!("sha256={}", Sha256::of(metadata));
        let mut attributes = vec![LinkAttribute { name: "data-core-metadata", value: metadata_digest }];
        if let Some(range) = requires_python(metadata) {
            attributes.push(LinkAttribute { name: "data-requires-python", value: range.to_owned() });
        }
        Self { href: wheel_href(file), text: file.artifact.file_name(), attributes }
    }
}

impl SimpleIndex<'_> {
    /// Returns the links of a page. A page that does not exist has none.
    fn links(&self, page: IndexPage<'_>) -> Result<Vec<Anchor>> {
        Ok(anchors::parse(&self.dir.read_text(&page.path())?.unwrap_or_default()))
    }

    /// Returns whether a page has a link that `is_wanted` selects.
    ///
    /// A bucket keeps a second copy of each page at its directory's path, the alias. That copy must have the link too.
    fn has_link(&self, page: IndexPage<'_>, is_wanted: impl Fn(&Anchor) -> bool) -> Result<bool> {
        let store_path = self.dir.store_path(&page.path());
        if let Some(alias) = self.dir.store.alias(&store_path) {
            let Some(copy) = self.dir.store.read(alias)? else { return Ok(false) };
            if !anchors::parse(&String::from_utf8_lossy(&copy.bytes)).iter().any(&is_wanted) {
                return Ok(false);
            }
        }
        Ok(self.links(page)?.iter().any(is_wanted))
    }

    /// Returns whether the project's page links to the wheel, and the root page to the project.
    fn is_listed(&self, project: &str, file: &ReleaseFile<'_>) -> Result<bool> {
        Ok(self.has_link(IndexPage::Project(project), |anchor| anchor.href == wheel_href(file))?
            && self.has_link(IndexPage::Root, |anchor| anchor.href == project_href(project))?)
    }

    /// Adds a link to a stored page, and creates the page if it is missing.
    fn add_link(&self, page: IndexPage<'_>, link: &NewLink, is_outdated: impl Fn(&Anchor) -> bool) -> Result<()> {
        self.dir.update(&page.path(), |stored| page.with_link(stored.unwrap_or_default(), link, &is_outdated))
    }

    /// Returns whether a link is to a differently named wheel of the same variant, version and architecture as `file`.
    fn is_conflicting(&self, anchor: &Anchor, file: &ReleaseFile<'_>) -> bool {
        wheels::conflicts_with(&anchor.text, self.destination.plan, file)
    }
}

impl Repository for SimpleIndex<'_> {
    /// Compares a wheel with the index. A wheel that is stored but not linked from the pages counts as missing.
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let project = wheels::project(file)?;
        if self.links(IndexPage::Project(project))?.iter().any(|anchor| self.is_conflicting(anchor, file)) {
            return Ok(FileState::Different);
        }
        let sidecar = metadata_sidecar(wheels::metadata(file)?);
        let state = self.dir.state(&wheel_path(project, file), file, &[sidecar])?;
        if state == FileState::Same && !self.is_listed(project, file)? {
            return Ok(FileState::Missing);
        }
        Ok(state)
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let plan = self.destination.plan;
        let project = plan.names.variant_name(Format::Wheel, variant);
        self.has_link(IndexPage::Project(&project), |anchor| wheels::is_of_variant(&anchor.text, plan, variant))
    }

    fn check_access(&self) -> Result<()> {
        self.dir.store.check_access()
    }

    /// Sends a wheel, then links to it from its project's page, and then links to that page from the root page.
    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        let project = wheels::project(file)?;
        let metadata = wheels::metadata(file)?;
        let link = NewLink::to_wheel(file, &metadata);
        self.dir.upload(&wheel_path(project, file), file, &[metadata_sidecar(metadata)])?;
        self.add_link(IndexPage::Project(project), &link, |anchor| self.is_conflicting(anchor, file))?;
        self.add_link(IndexPage::Root, &NewLink::to_project(project), |_| false)
    }
}

fn wheel_path(project: &str, file: &ReleaseFile<'_>) -> String {
    format!("{project}/{}", file.artifact.file_name())
}

fn project_href(project: &str) -> String {
    format!("{project}/")
}

/// Returns the address of a wheel relative to its project's page, with the digest that installers check.
fn wheel_href(file: &ReleaseFile<'_>) -> String {
    format!("{}#sha256={}", file.artifact.file_name().replace('+', "%2B"), file.artifact.sha256)
}

/// Returns the copy of a wheel's metadata that installers fetch in place of the wheel (PEP 658).
fn metadata_sidecar(metadata: String) -> Sidecar {
    Sidecar { extension: "metadata", text: metadata }
}

/// Returns the `Requires-Python` header of a wheel's metadata. The headers end at the first empty line.
fn requires_python(metadata: &str) -> Option<&str> {
    let mut headers = metadata.lines().take_while(|line| !line.is_empty());
    headers.find_map(|line| line.strip_prefix("Requires-Python:")).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_wheel_b(stored: &str) -> String {
        let attributes = vec![LinkAttribute { name: "data-requires-python", value: ">=3.8".to_owned() }];
        let link = NewLink { href: "b.whl#new".to_owned(), text: "b.whl".to_owned(), attributes };
        let page = IndexPage::Project("demo").with_link(stored.as_bytes(), &link, |anchor| anchor.text == "old.whl");
        String::from_utf8(page.unwrap()).unwrap()
    }

    #[test]
    fn a_rewritten_page_keeps_other_links_as_they_were_written() {
        let page = with_wheel_b(
            "<A HREF='c.whl' data-yanked>c.whl</A><a href='b.whl#old'>b.whl</a>\
             <a href='old.whl'>old.whl</a><a\nhref='a.whl'>a.whl</a>",
        );
        let expected = "<body>\n<a\nhref='a.whl'>a.whl</a><br>\n\
            <a href=\"b.whl#new\" data-requires-python=\"&gt;=3.8\">b.whl</a><br>\n\
            <A HREF='c.whl' data-yanked>c.whl</A><br>\n</body>";
        assert!(page.contains(expected), "{page}");
    }

    #[test]
    fn a_page_that_has_the_link_is_not_rewritten() {
        let page = "<h1>Ours</h1><a href='b.whl#new'>b.whl</a>";
        assert_eq!(with_wheel_b(page), page);
    }

    #[test]
    fn the_python_requirement_is_read_from_the_headers_only() {
        assert_eq!(requires_python("Name: a\nRequires-Python: >=3.8\n\nText"), Some(">=3.8"));
        assert_eq!(requires_python("Name: a\n\nRequires-Python: >=3.8"), None);
    }
}
