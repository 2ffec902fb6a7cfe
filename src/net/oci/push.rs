//! Pushes blobs to a registry, by mounting or uploading them, and checks that the credentials may push.
//!
//! To mount a blob is to have the registry link it from another of its repositories, which saves the upload.

use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, bail};

use super::documents::{Annotations, CONFIG, Descriptor, ImageManifest, MANIFEST};
use super::registry::{Grant, MountSource, RegistryClient};
use crate::archive::Blob;
use crate::net::access::Access;
use crate::net::http::{Method, Request, Response, Url};
use crate::net::retry::{Transient, retry};
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{progress, text};

const BINARY: &str = "application/octet-stream";

/// The size of a chunk. GitHub's registry refuses chunks over 4 MiB.
const CHUNK_SIZE: u64 = 4_000_000;
/// The time after which GitHub's registry ends an upload.
const GHCR_UPLOAD_SECONDS: u64 = 600;

/// This machine's bandwidth. Uploads of large blobs share it, and one that is being repeated takes all of it.
static BANDWIDTH: RwLock<()> = RwLock::new(());

/// How a blob is uploaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum UploadMode {
    /// One request, beside other uploads. Every registry accepts that.
    Shared,
    /// One request, while no other large blob is uploaded, so that it can finish within a registry's time limit.
    Alone,
    /// Many short requests, for a limit on the time of each one.
    Chunked,
}

impl UploadMode {
    /// Picks the mode for a blob whose upload has failed `failures` times.
    ///
    /// Chunks only take turns with the single request, since Artifact Registry refuses them and ECR needs larger ones.
    fn choose(size: u64, failures: u32) -> Self {
        if failures == 0 || size <= CHUNK_SIZE {
            Self::Shared
        } else if failures.is_multiple_of(2) {
            Self::Chunked
        } else {
            Self::Alone
        }
    }
}

impl RegistryClient {
    /// Checks that the credentials have permission to push, and writes nothing.
    ///
    /// It pushes a manifest that no registry can store, since its digest is wrong and its config is missing. A registry
    /// checks the permission first. Starting an upload would leave one open, as few credentials may cancel it.
    pub fn check_push(&self) -> Result<Access> {
        let config = Descriptor::of(CONFIG, b"a config that is never pushed");
        let manifest = serde_json::to_vec(&ImageManifest::new(config, Vec::new(), Annotations::new()))?;
        let url = self.manifest_url(&format!("sha256:{}", Sha256::of("another manifest")));
        let request = Request::new(Method::PUT, url).body(MANIFEST, vec![Blob::bytes(manifest)]);
        let reason = match retry(|_| self.send_with(&self.grant, &request)) {
            Ok(response) if response.status == 400 => return Ok(Access::Granted),
            Ok(response) => self.unless_refused(response)?.describe(),
            Err(error) => format!("{error:#}"),
        };
        Ok(Access::NotChecked(reason))
    }

    /// Makes sure that the repository has a blob, by mounting it or else by uploading it.
    ///
    /// Registries differ in the status that they give for each step, so only a lookup of the digest counts as success.
    pub fn push_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        let mut failures = 0;
        let result = retry(|_| {
            if self.has_blob(digest)? || (failures == 0 && self.try_mount(digest)?) {
                return Ok(());
            }
            let mode = UploadMode::choose(blob.size(), failures);
            self.try_upload(digest, blob, mode).inspect_err(|_| failures += 1)
        });
        if failures > 1 && blob.size() > CHUNK_SIZE { result.help(time_limit_help(blob.size())) } else { result }
    }

    /// Asks the registry to mount a blob from each mount source in turn, and returns whether any attempt worked.
    ///
    /// A mount only saves time, so no failure of one is an error. Harbor refuses a source that the user cannot read.
    fn try_mount(&self, digest: Sha256) -> Result<bool> {
        for MountSource { name, grant } in &self.mount_sources {
            let mut url = self.uploads_url();
            url.query_pairs_mut().append_pair("mount", &format!("sha256:{digest}")).append_pair("from", name);
            match retry(|_| self.start_upload(grant, url.clone())) {
                Ok(_) if self.has_blob(digest)? => return Ok(true),
                // A registry that cannot mount the blob starts an ordinary upload instead.
                Ok(response) => self.cancel_upload(response.location()),
                Err(error) => progress::detail(format!("cannot mount {} from {name}: {error:#}", digest.short())),
            }
        }
        Ok(false)
    }

    /// Makes one attempt to upload a blob.
    fn try_upload(&self, digest: Sha256, blob: &Blob, mode: UploadMode) -> Result<()> {
        match mode {
            UploadMode::Shared if blob.size() <= CHUNK_SIZE => self.upload_at_once(digest, blob),
            UploadMode::Shared => {
                let _shared = BANDWIDTH.read().unwrap_or_else(PoisonError::into_inner);
                self.upload_at_once(digest, blob)
            }
            UploadMode::Alone => {
                let _alone = BANDWIDTH.write().unwrap_or_else(PoisonError::into_inner);
                self.upload_at_once(digest, blob)
            }
            UploadMode::Chunked => {
                let _alone = BANDWIDTH.write().unwrap_or_else(PoisonError::into_inner);
                // Whatever the registry has against chunks, the next attempt is a single request again.
                let result = self.upload_in_chunks(digest, blob);
                result.map_err(|error| Transient::error(format!("the upload in chunks failed: {error:#}")))
            }
        }
    }

    fn upload_at_once(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        let upload = self.start_upload(&self.grant, self.uploads_url())?;
        self.finish_upload(next_url(&upload)?, digest, blob)
    }

    fn upload_in_chunks(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        let mut url = next_url(&self.start_upload(&self.grant, self.uploads_url())?)?;
        for index in 0..blob.size().div_ceil(CHUNK_SIZE) {
            let start = index * CHUNK_SIZE;
            let chunk = blob.range(start, CHUNK_SIZE);
            let range = format!("{start}-{}", start + chunk.size() - 1);
            let request =
                Request::new(Method::PATCH, url.clone()).header("content-range", range).body(BINARY, vec![chunk]);
            let response = retry(|_| self.send(&request)?.success()).inspect_err(|_| self.cancel_upload(Some(url)))?;
            url = next_url(&response)?;
        }
        self.finish_upload(url, digest, &Blob::bytes(""))
    }

    /// Sends the `rest` of a blob to the upload at `url`, and checks that the registry then has the blob.
    fn finish_upload(&self, mut url: Url, digest: Sha256, rest: &Blob) -> Result<()> {
        url.query_pairs_mut().append_pair("digest", &format!("sha256:{digest}"));
        let response = self.send(&Request::new(Method::PUT, url).body(BINARY, vec![rest.clone()]))?;
        if self.has_blob(digest)? {
            return Ok(());
        }
        match response.status {
            // The registry has lost the upload, or a part of it.
            200..300 | 404 | 416 => Err(Transient::error(format!("the blob did not arrive: {}", response.describe()))),
            _ => bail!(response.describe()),
        }
    }

    /// Posts to the URL for new uploads. The `Location` of the response is where the upload continues.
    fn start_upload(&self, grant: &Grant, url: Url) -> Result<Response> {
        let response = self.send_with(grant, &Request::new(Method::POST, url).body(BINARY, Vec::new()))?;
        self.unless_refused(response)?.success()
    }

    /// Cancels an upload. A failure is ignored, since a registry eventually drops an upload that was left open.
    fn cancel_upload(&self, url: Option<Url>) {
        if let Some(url) = url {
            let _ = self.send(&Request::new(Method::DELETE, url));
        }
    }

    fn uploads_url(&self) -> Url {
        self.url("blobs/uploads/")
    }
}

/// Returns the URL at which an upload continues after this response.
fn next_url(response: &Response) -> Result<Url> {
    response.location().context("the registry accepted an upload, but gave no Location")
}

/// Returns the help for a large blob whose upload has failed again and again.
fn time_limit_help(size: u64) -> String {
    let megabits_per_second = (size * 8).div_ceil(GHCR_UPLOAD_SECONDS * 1_000_000);
    format!(
        "a registry may end an upload after a fixed time, as GitHub's does after 10 minutes. This layer of {} then \
         needs an upload speed of {megabits_per_second} Mbit/s, so publish from a faster connection, such as a CI job",
        text::size(size)
    )
}

#[cfg(test)]
mod tests {
    use super::UploadMode::{Alone, Chunked, Shared};
    use super::*;

    #[test]
    fn only_a_large_blob_that_failed_twice_is_chunked_and_never_twice_in_a_row() {
        let modes = |size| [0, 1, 2, 3, 4, 5].map(|failures| UploadMode::choose(size, failures));
        assert_eq!(modes(1 << 30), [Shared, Alone, Chunked, Alone, Chunked, Alone]);
        assert_eq!(modes(CHUNK_SIZE), [Shared; 6]);
    }

    #[test]
    fn the_help_has_the_speed_that_a_layer_needs() {
        assert!(time_limit_help(1 << 30).contains("1.00 GiB then needs an upload speed of 15 Mbit/s"));
    }
}
