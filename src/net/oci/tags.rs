//! Lists the tags of a registry's repository, and deletes its manifests.

use anyhow::{Result, anyhow, ensure};

use super::registry::{RegistryClient, TagPage};
use crate::net::http::{Method, Request};
use crate::net::retry::retry;
use crate::sys::error::Help;

/// The statuses with which a registry says that it does not delete.
const UNSUPPORTED: [u16; 3] = [400, 405, 501];

impl RegistryClient {
    /// Lists all tags. A repository that does not exist has none.
    pub fn tags(&self) -> Result<Vec<String>> {
        let mut tags = Vec::new();
        let mut next = Some(self.url("tags/list"));
        while let Some(url) = next.take() {
            let request = Request::get(url.clone());
            let page: Option<TagPage> = retry(|_| {
                let Some(response) = self.send(&request)?.found()? else { return Ok(None) };
                next = response.next_page();
                response.json().map(Some)
            })?;
            ensure!(next.as_ref() != Some(&url), "the registry's list of tags never ends");
            tags.extend(page.and_then(|page| page.tags).unwrap_or_default());
        }
        Ok(tags)
    }

    /// Deletes a manifest or an index by its digest, and with it every tag that points at it.
    pub fn delete_manifest(&self, digest: &str) -> Result<()> {
        let request = Request::new(Method::DELETE, self.manifest_url(digest));
        let response = retry(|_| self.unless_refused(self.send_with(&self.delete_grant, &request)?))
            .help("the account needs the permission to delete")?;
        if UNSUPPORTED.contains(&response.status) {
            let error = anyhow!("the registry does not delete through its API: {}", response.describe());
            return Err(error.help("enable deletion in the registry, or use its own web interface or retention policy"));
        }
        response.found()?;
        Ok(())
    }
}
