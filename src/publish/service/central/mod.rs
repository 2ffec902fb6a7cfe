//! Maven Central, which takes a release as one signed bundle, validates it, and serves its files about an hour later.
//!
//! The Portal is Central's publishing API, and a deployment is a bundle that has been uploaded to it.

mod bundle;
mod portal;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use self::portal::{DeploymentState, Portal, PublishingType};
use crate::formats::maven::repository::layout::{MavenFile, by_module};
use crate::plan::variant::Variant;
use crate::publish::credentials::Credentials;
use crate::store::Store;
use crate::store::destination::Destination;
use crate::store::http::HttpStore;
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sign::Signer;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{files, progress, text};

/// How long the Portal may take to validate a bundle.
const VALIDATION_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);
/// The pause between two requests for a deployment's status starts at this, and doubles up to [`LONGEST_PAUSE`].
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A destination of the kind `central`.
#[derive(Debug)]
pub struct Central<'a> {
    destination: &'a Destination<'a>,
    portal: Portal,
    publishing_type: PublishingType,
    signer: &'a Signer,
    /// The repository of `public-url`, where published files can be read.
    public_repository: Option<HttpStore>,
    /// The directory with a receipt for each file that was sent, which contains the id of its deployment.
    ///
    /// Receipts let a run find the deployment of an earlier one, in the hour before its files can be read.
    receipts_dir: PathBuf,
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
        let credentials_help = "`public-url` must be readable by anyone".to_owned();
        let public_repository =
            settings.parsed_public_url()?.map(|url| HttpStore { url, auth: None, credentials_help });
        Ok(Self {
            destination,
            portal: Portal::new(url, auth, credentials.maven_help()),
            publishing_type: if settings.auto_publish {
                PublishingType::Automatic
            } else {
                PublishingType::UserManaged
            },
            signer,
            public_repository,
            receipts_dir: out.join("deployments").join(&destination.name),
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

    /// Returns the id of the deployment on a file's receipt, unless that deployment failed or the Portal dropped it.
    fn find_deployment(&self, file: &ReleaseFile<'_>) -> Result<Option<String>> {
        let Ok(id) = fs_err::read_to_string(self.receipt_path(file)) else { return Ok(None) };
        match self.portal.status(&id)? {
            Some(status) if status.state != DeploymentState::Failed => Ok(Some(id)),
            _ => Ok(None),
        }
    }

    /// Uploads the files as one bundle, writes their receipts, and returns the id of the deployment.
    fn deploy(&self, files: &[&ReleaseFile<'_>]) -> Result<String> {
        let scratch = files::temp_dir_beside(&self.receipts_dir.join("bundle"))?;
        let bundle = bundle::write(files, self.signer, scratch.path())?;
        let modules = by_module(files)?;
        let name = text::join(modules.keys().map(|module| format!("{}-{}", module.artifact, module.version)), ",");
        let id = self.portal.upload(&bundle, &name, self.publishing_type)?;
        for file in files {
            files::write(&self.receipt_path(file), &id)?;
        }
        Ok(id)
    }

    /// Waits until the Portal has accepted the deployment of `files`. Fails if it is refused, lost or timed out.
    fn wait_for_validation(&self, id: &str, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let start = Instant::now();
        let mut pause = FIRST_PAUSE;
        while start.elapsed() < VALIDATION_TIMEOUT {
            let status = self.portal.status(id)?.with_context(|| format!("the Portal has lost the deployment {id}"))?;
            match status.state {
                DeploymentState::Publishing | DeploymentState::Published => return Ok(()),
                DeploymentState::Validated if self.publishing_type == PublishingType::UserManaged => {
                    progress::status("Validated", format!("the deployment {id}; publish it in the Portal"));
                    return Ok(());
                }
                // If the response to an upload was lost, its retry fails because the first attempt succeeded.
                DeploymentState::Failed if self.are_all_public(files) => return Ok(()),
                DeploymentState::Failed => bail!("the Portal refuses the deployment {id}: {}", status.errors),
                DeploymentState::Validated | DeploymentState::InProgress => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        bail!("the Portal has not finished validating the deployment {id} in two hours")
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
        Ok(())
    }

    /// Compares a file with its public copy. A file that is not public yet counts as the same if it has been deployed.
    ///
    /// Fails if Central has published the file's module, but there is no copy or receipt to compare the file with.
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let public_state = self.public_state(file)?;
        if public_state != FileState::Missing {
            return Ok(public_state);
        }
        if self.find_deployment(file)?.is_some() {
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

    /// Checks the credentials by asking whether our module is published. Any request would do, so the answer is unused.
    fn check_access(&self) -> Result<()> {
        let plan = self.destination.plan;
        self.portal.is_published(&MavenFile::of_variant(plan, &plan.variants[0]).module)?;
        Ok(())
    }

    /// Does nothing, because `commit` sends all the files in one bundle.
    fn upload(&self, _: &ReleaseFile<'_>) -> Result<()> {
        Ok(())
    }

    /// Deploys the files unless they are public or one deployment has them all, and waits for the Portal's verdict.
    fn commit(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        // For each file that is not public yet, this has its deployment, or `None` if it still has to be sent.
        let mut deployments = Vec::new();
        for file in files {
            if self.public_state(file)? == FileState::Missing {
                deployments.push(self.find_deployment(file)?);
            }
        }
        let id = match text::unique(deployments).as_slice() {
            // Every file is public.
            [] => return Ok(()),
            // An earlier run sent all the remaining files in one deployment.
            [Some(id)] => id.clone(),
            _ => self.deploy(files)?,
        };
        self.wait_for_validation(&id, files)
    }
}
