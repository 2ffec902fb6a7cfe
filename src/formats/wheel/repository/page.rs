//! The pages of a static Python index, and how their links are changed.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::anchors::{self, Anchor};
use crate::store::StoreDir;
use crate::store::release::StoredArtifact;
use crate::sys::template;

/// One page of the index.
#[derive(Clone, Copy, Debug)]
pub enum IndexPage<'a> {
    /// The page that links to each project.
    Root,
    /// The page that links to the wheels of the project with this name.
    Project(&'a str),
}

/// The links of a page, by their texts. Each is kept as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Links(BTreeMap<String, Anchor>);

/// A link that is to be added to a page: the values of the template `index/anchor.html`.
#[derive(Debug, Serialize)]
pub struct NewLink {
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
    pub fn path(self) -> String {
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

    /// Returns the links of the stored page. A page that does not exist has none.
    pub fn links(self, dir: &StoreDir<'_>) -> Result<Vec<Anchor>> {
        Ok(anchors::parse(&dir.read_text(&self.path())?.unwrap_or_default()))
    }

    /// Returns the links that all clients see. A bucket keeps a second copy of a page at its directory's path.
    pub fn served_links(self, dir: &StoreDir<'_>) -> Result<Vec<Anchor>> {
        let mut links = self.links(dir)?;
        if let Some(alias) = dir.store.alias(&dir.store_path(&self.path())) {
            let copy = dir.store.read(alias)?.map(|file| file.bytes).unwrap_or_default();
            let copied: HashSet<String> =
                anchors::parse(&String::from_utf8_lossy(&copy)).into_iter().map(|link| link.href).collect();
            links.retain(|link| copied.contains(&link.href));
        }
        Ok(links)
    }

    /// Applies `change` to the links of the stored page, and creates the page if it is missing.
    pub fn update(self, dir: &StoreDir<'_>, change: impl Fn(&mut Links) -> Result<()>) -> Result<()> {
        dir.update(&self.path(), |stored| self.changed(stored.unwrap_or_default(), &change))
    }

    /// Returns the page's HTML after `change`. If no link changes, that is the `stored` HTML.
    fn changed(self, stored: &[u8], change: impl Fn(&mut Links) -> Result<()>) -> Result<Vec<u8>> {
        let anchors = anchors::parse(&String::from_utf8_lossy(stored));
        let before = Links(anchors.into_iter().map(|anchor| (anchor.text.clone(), anchor)).collect());
        let mut after = before.clone();
        change(&mut after)?;
        if after == before && !stored.is_empty() {
            return Ok(stored.to_vec());
        }
        let anchors = after.0.into_values().map(|anchor| anchor.html).collect();
        Ok(template::render("index/simple.html", &IndexPageValues { title: self.title(), anchors })?.into_bytes())
    }
}

impl Links {
    /// Returns the link with this text.
    pub fn get(&self, text: &str) -> Option<&Anchor> {
        self.0.get(text)
    }

    /// Returns whether there is a link with the text and the target of `link`.
    pub fn has(&self, link: &NewLink) -> bool {
        self.get(&link.text).is_some_and(|anchor| link.is_target_of(anchor))
    }

    /// Adds a link, in place of any that has its text.
    pub fn set(&mut self, link: &NewLink) -> Result<()> {
        for anchor in anchors::parse(&template::render("index/anchor.html", link)?) {
            self.0.insert(anchor.text.clone(), anchor);
        }
        Ok(())
    }

    pub fn remove(&mut self, is_removed: impl Fn(&Anchor) -> bool) {
        self.0.retain(|_, anchor| !is_removed(anchor));
    }
}

impl NewLink {
    /// Returns the root page's link to a project.
    pub fn to_project(name: &str) -> Self {
        Self { href: format!("{name}/"), text: name.to_owned(), attributes: Vec::new() }
    }

    /// Returns a project page's link to a wheel. Its attributes let installers resolve versions without downloading it.
    pub fn to_wheel(wheel: &StoredArtifact, yanked: Option<&str>) -> Self {
        let mut attributes = Vec::new();
        if let Some(facts) = &wheel.wheel {
            let value = format!("sha256={}", facts.metadata_sha256);
            attributes.push(LinkAttribute { name: "data-core-metadata", value });
            if let Some(range) = &facts.requires_python {
                attributes.push(LinkAttribute { name: "data-requires-python", value: range.clone() });
            }
        }
        if let Some(reason) = yanked {
            attributes.push(LinkAttribute { name: "data-yanked", value: reason.to_owned() });
        }
        let mut href = wheel.file_name().replace('+', "%2B");
        if let Some(digest) = wheel.sha256 {
            href += &format!("#sha256={digest}");
        }
        Self { href, text: wheel.file_name().to_owned(), attributes }
    }

    pub fn is_target_of(&self, anchor: &Anchor) -> bool {
        anchor.href == self.href
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_wheel_b(stored: &str) -> String {
        let attributes = vec![LinkAttribute { name: "data-requires-python", value: ">=3.8".to_owned() }];
        let link = NewLink { href: "b.whl#new".to_owned(), text: "b.whl".to_owned(), attributes };
        let add = |links: &mut Links| if links.has(&link) { Ok(()) } else { links.set(&link) };
        String::from_utf8(IndexPage::Project("demo").changed(stored.as_bytes(), add).unwrap()).unwrap()
    }

    #[test]
    fn a_rewritten_page_keeps_other_links_as_they_were_written() {
        let page = with_wheel_b(
            "<A HREF='c.whl' data-yanked>c.whl</A><a href='b.whl#old'>b.whl</a><a\nhref='a.whl'>a.whl</a>",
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
}
