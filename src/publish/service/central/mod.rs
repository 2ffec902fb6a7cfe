//! Maven Central, which takes a release as one signed bundle, validates it, and serves its files about an hour later.
//!
//! The Portal is Central's publishing API, and a deployment is a bundle that has been uploaded to it. It is validated
//! before any other destination is sent a file, and published after all of them.

mod bundle;
mod portal;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use self::portal::{DeploymentState, Portal};
use crate::formats::maven::platform;
use crate::formats::maven::repository::layout::{MavenFile, by_module};
use crate::model::format::Format;
use crate::plan::destination::DestinationSettings;
use crate::plan::variant::Variant;
use crate::publish::credentials::Credentials;
use crate::store::destination::Destination;
use crate::store::http::HttpStore;
use crate::store::release::StoredArtifact;
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sign::Signer;
use crate::store::{Access, Store};
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{files, progress, text};

/// How long the Portal may take to validate a bundle.
const VALIDATION_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);
/// The pause between two requests for a deployment's status starts at this, and doubles up to [`LONGEST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// The states of a deployment that has passed validation. In all but the first, it has been released.
const ACCEPTED: [DeploymentState; 3] =
    [DeploymentState::Validated, DeploymentState::Publishing, DeploymentState::Published];
const VALIDATION_HELP: &str = "Central needs the `group` of [maven] to be a namespace that is verified in the Portal, \
    and the public key of [sign] on a key server: see `gpg --send-keys`";

/// A destination of the kind `central`.
#[derive(Debug)]
pub struct Central<'a> {
    destination: &'a Destination<'a>,
    portal: Portal,
    signer: &'a Signer,
    /// The repository of `public-url`, where published files can be read.
    public_repository: Option<HttpStore>,
    /// The directory with a receipt for each file that was sent, which contains the id of its deployment.
    ///
    /// They let a run find the deployment of an earlier one, whatever its name, before its files can be read.
    receipts_dir: PathBuf,
    /// The name of this release's deployment. It has a digest of all the files, so that any machine can find it.
    deployment_name: String,
    /// The id of the deployment that has these files, once there is one.
    deployment: OnceLock<String>,
}

/// Returns the repository of `public-url`, where published files can be read, if the matrix names one.
pub fn public_repository(settings: &DestinationSettings) -> Result<Option<HttpStore>> {
    let credentials_help = "`public-url` must be readable by anyone".to_owned();
    Ok(settings.parsed_public_url()?.map(|url| HttpStore { url, auth: None, credentials_help }))
}

impl<'a> Central<'a> {
    /// Finds the Portal's credentials, and sends no request. `out` is the output directory.
    pub fn new(
        destination: &'a Destination<'a>,
        credentials: &Credentials<'_>,
        signer: Option<&'a Signer>,
        out: &Path,
    ) -> Result<Self> {
        let settings = &destination.settings;
        let url = settings.url()?;
        let signer = signer
            .context("Central wants a signature for every file")
            .help("add [sign] to matrix.toml, with the `key` that gpg knows")?;
        let auth = credentials.central(&url)?.context("it has no credentials").help(credentials.maven_help())?;
        Ok(Self {
            destination,
            portal: Portal::new(url, auth, credentials.maven_help()),
            signer,
            public_repository: public_repository(settings)?,
            receipts_dir: out.join("deployments").join(&destination.name),
            deployment_name: String::new(),
            deployment: OnceLock::new(),
        })
    }

    /// Compares a file with the public repository's copy. Without a `public-url`, every file counts as missing.
    fn public_state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let Some(repository) = &self.public_repository else { return Ok(FileState::Missing) };
        Ok(match repository.digest(&MavenFile::of(file)?.path(None))? {
            None => FileState::Missing,
            Some(digest) if digest == file.artifact.sha256 => FileState::Same,
            Some(_) => FileState::Different,
        })
    }

    /// Returns whether the public repository is known to serve all these files.
    fn are_all_public(&self, files: &[&ReleaseFile<'_>]) -> bool {
        files.iter().all(|file| matches!(self.public_state(file), Ok(FileState::Same)))
    }

    /// Returns the path of the receipt for sending these contents to this Portal.
    fn receipt_path(&self, file: &ReleaseFile<'_>) -> PathBuf {
        let key = Sha256::of(format!("{} {}", self.portal.api_url, file.artifact.sha256));
        self.receipts_dir.join(key.short())
    }

    /// Returns the files that the public repository does not serve yet.
    fn unpublished<'f>(&self, files: &[&'f ReleaseFile<'f>]) -> Result<Vec<&'f ReleaseFile<'f>>> {
        let mut unpublished = Vec::new();
        for file in files {
            if self.public_state(file)? == FileState::Missing {
                unpublished.push(*file);
            }
        }
        Ok(unpublished)
    }

    /// Finds an earlier run's deployment of `files` that has not failed: by their receipts, or else by its name.
    fn find_deployment(&self, files: &[&ReleaseFile<'_>]) -> Result<Option<String>> {
        let receipts = text::unique(files.iter().map(|file| fs_err::read_to_string(self.receipt_path(file)).ok()));
        if let [Some(id)] = receipts.as_slice()
            && self.portal.status(id)?.is_some_and(|status| status.state != DeploymentState::Failed)
        {
            return Ok(Some(id.clone()));
        }
        self.portal.find(&self.deployment_name)
    }

    /// Uploads the files as one bundle, writes their receipts, and returns the id of the deployment.
    fn deploy(&self, files: &[&ReleaseFile<'_>]) -> Result<String> {
        progress::status("Uploading", format!("a bundle of {} files to {}", files.len(), self.destination.name));
        let scratch = files::temp_dir_beside(&self.receipts_dir.join("bundle"))?;
        let bundle = bundle::write(files, self.signer, scratch.path())?;
        let id = self.portal.upload(&bundle, &self.deployment_name)?;
        for file in files {
            files::write(&self.receipt_path(file), &id)?;
        }
        Ok(id)
    }

    /// Waits until a deployment of `files` is in one of the `wanted` states. Fails if it is refused, lost or timed out.
    fn wait_for(&self, id: &str, files: &[&ReleaseFile<'_>], wanted: &[DeploymentState]) -> Result<DeploymentState> {
        let start = Instant::now();
        let mut pause = FIRST_PAUSE;
        while start.elapsed() < VALIDATION_TIMEOUT {
            let status = self.portal.status(id)?.with_context(|| format!("the Portal has lost the deployment {id}"))?;
            if wanted.contains(&status.state) {
                return Ok(status.state);
            }
            if status.state == DeploymentState::Failed {
                // It fails if another deployment of the same files has been published meanwhile.
                if self.are_all_public(files) {
                    return Ok(DeploymentState::Published);
                }
                return Err(anyhow!("the Portal refuses the deployment {id}: {}", status.errors).help(VALIDATION_HELP));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        bail!("the Portal has not finished with the deployment {id} in two hours")
    }
}

impl Repository for Central<'_> {
    /// Fails if Central would refuse the files: a module is incomplete or a SNAPSHOT, or the bundle is too large.
    fn prepare(&mut self, files: &[&ReleaseFile<'_>], options: PublishOptions) -> Result<()> {
        // `--partial` is refused elsewhere. It leaves out the POM, which would only cause a second, misleading error.
        if !options.partial {
            for (module, module_files) in by_module(files)? {
                bundle::check_module(&module, &module_files)?;
            }
        }
        if let Some(limit) = self.destination.size_limit() {
            bundle::check_size(files, limit)?;
        }
        let plan = self.destination.plan;
        let digests: BTreeSet<Sha256> = files.iter().map(|file| file.artifact.sha256).collect();
        let digest = Sha256::of_value(&digests)?.short();
        self.deployment_name = format!("{}-{}-{digest}", plan.names.name(Format::Jar), plan.versions.maven);
        let unpublished = self.unpublished(files)?;
        if !unpublished.is_empty()
            && let Some(id) = self.find_deployment(&unpublished)?
        {
            self.deployment = OnceLock::from(id);
        }
        Ok(())
    }

    /// Compares a file with its public copy. A file that is not public yet counts as the same if it has been deployed.
    ///
    /// Fails if Central has published the file's module, but there is no copy or deployment to compare the file with.
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let public_state = self.public_state(file)?;
        if public_state != FileState::Missing {
            return Ok(public_state);
        }
        if self.deployment.get().is_some() {
            return Ok(FileState::Same);
        }
        let module = MavenFile::of(file)?.module;
        if self.portal.is_published(&module)? {
            let name = format!("{} {}", module.artifact, module.version);
            let help =
                "set `public-url` to the repository that serves it, and wait until it does; or raise the version";
            return Err(anyhow!("{name} is published, and its files cannot be compared with these").help(help));
        }
        Ok(FileState::Missing)
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let Some(repository) = &self.public_repository else { return Ok(false) };
        repository.exists(&MavenFile::of_variant(self.destination.plan, variant).path(None))
    }

    fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact> {
        Ok(StoredArtifact::of(file.artifact, MavenFile::of(file)?.path(None)))
    }

    /// Proves no more than the survey's own requests have, which is that the Portal accepts the login.
    fn check_access(&self) -> Result<Access> {
        let reason = "the Portal accepts the login, but judges the namespace and the signing key only when it \
            validates a bundle. A real run has it do so before anything is published";
        Ok(Access::NotChecked(reason.to_owned()))
    }

    fn warnings(&self, uploads: &[&ReleaseFile<'_>]) -> Vec<String> {
        let is_nightly = self.destination.plan.versions.python.contains(".dev");
        let mut warnings = platform::warnings(self.destination, uploads);
        warnings.extend(bundle::allowance_warning(uploads, is_nightly));
        warnings
    }

    /// Deploys the files that are not public, unless an earlier run has, and waits until the Portal has validated them.
    fn begin(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let unpublished = self.unpublished(files)?;
        if unpublished.is_empty() {
            return Ok(());
        }
        let id = match self.deployment.get() {
            Some(id) => id.clone(),
            None => self.deploy(&unpublished)?,
        };
        self.wait_for(self.deployment.get_or_init(|| id), files, &ACCEPTED)?;
        Ok(())
    }

    /// Does nothing, because `begin` has sent all the files in one bundle.
    fn upload(&self, _: &ReleaseFile<'_>) -> Result<()> {
        Ok(())
    }

    /// Publishes the validated deployment, unless the user wants to do that in the Portal.
    fn finish(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let Some(id) = self.deployment.get() else { return Ok(()) };
        if self.wait_for(id, files, &ACCEPTED)? != DeploymentState::Validated {
            return Ok(());
        }
        if !self.destination.settings.auto_publish {
            progress::status("Validated", format!("the deployment {id}; publish it in the Portal"));
            return Ok(());
        }
        // If the response to the request was lost, its retry is refused, so the deployment's state decides.
        if let Err(error) = self.portal.publish(id)
            && self.wait_for(id, files, &ACCEPTED)? == DeploymentState::Validated
        {
            return Err(error);
        }
        self.wait_for(id, files, &ACCEPTED[1..])?;
        Ok(())
    }
}
