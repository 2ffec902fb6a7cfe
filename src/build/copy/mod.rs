//! A variant's private copy of the sources, in which it is built and tested.
//!
//! Whatever a build writes among the sources stays in that copy, so variants share nothing and the checkout stays as it
//! is. The copy is kept in step by content. It also shows which files a build has read, and so which edits concern it.

mod access;
mod changes;
mod git_dir;
mod place;
mod programs;
mod state;
mod surroundings;
mod update;
mod usage;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

pub use self::changes::Changes;
pub use self::place::Place;
use self::programs::SearchPath;
use self::state::State;
pub use self::state::Step;
use self::surroundings::Writes;
use super::variables::{Names, Variables};
use crate::project::tree::{SourceFile, SourceTree};
use crate::sys::digest::Sha256;
use crate::sys::{files, tree_digest};

/// The file of the work directory that holds the [`State`].
const STATE: &str = "sources.json";
/// The files of the work directory that exist while the copy is being updated, and while a build runs in it. A run that
/// finds one knows what was cut short.
const UPDATING: &str = "updating";
const BUILDING: &str = "building";
/// The build tools that compare the times of files without reading them.
const TIME_DRIVEN_TOOLS: [&str; 5] = ["make", "gmake", "ninja", "cmake", "meson"];

/// The copy of the sources in one variant's work directory.
#[derive(Debug)]
pub struct SourceCopy<'a> {
    pub place: Place,
    tree: &'a SourceTree,
    work: PathBuf,
    state: State,
    /// What the symlinks around the copy lead to.
    surroundings: Vec<PathBuf>,
    /// The directories that the tool writes, which are not part of anything outside the copy that a build uses.
    own_dirs: Vec<PathBuf>,
    /// Whether the file system records reads.
    records_reads: bool,
    /// Whether the build is told the absolute path of the sources, and so may read them unseen.
    knows_original: bool,
    /// The text of the build's command, and its `PATH`.
    command: String,
    search_path: SearchPath,
    /// When the build's present step began.
    step_began: SystemTime,
}

/// How a build is started.
#[derive(Debug)]
pub struct Recipe<'a> {
    /// The digest of all that the build is told, apart from its environment: its command or flags, and the version.
    pub digest: Sha256,
    /// The command's own text, which may mention environment variables as a script does.
    pub command: &'a [String],
    pub variables: Variables,
    /// The value of `PATH`.
    pub search_path: &'a str,
    /// The files that the project lists as its `inputs`. They count as read.
    pub inputs: &'a [PathBuf],
}

/// What a build has written among the sources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Written {
    Nothing,
    NewFiles,
    /// It has changed sources, so running it again might not give the same result.
    Sources,
}

/// What a builder must take care of after the copy was updated.
#[derive(Debug)]
pub struct Update {
    pub changes: Changes,
    /// The environment variables that differ from those of the last build.
    pub variables: Names,
    /// Whether a source was edited that the build may look at by its time alone, as make does with a prerequisite.
    pub has_newer_prerequisite: bool,
}

impl<'a> SourceCopy<'a> {
    /// Opens the copy in the work directory `work`, which may be missing or outdated. See the fields for the rest.
    pub fn open(tree: &'a SourceTree, work: &Path, own_dirs: Vec<PathBuf>, mentioned: &[PathBuf]) -> Result<Self> {
        let is_among_sources =
            |path: &PathBuf| tree.has_copied(path) && !own_dirs.iter().any(|dir| path.starts_with(dir));
        let mut copy = Self {
            place: Place::in_work_dir(work),
            tree,
            work: work.to_owned(),
            state: State::read(&work.join(STATE)),
            surroundings: Vec::new(),
            records_reads: access::is_recorded(work)?,
            knows_original: mentioned.iter().any(is_among_sources),
            own_dirs,
            command: String::new(),
            search_path: SearchPath::default(),
            step_began: SystemTime::now(),
        };
        if work.join(BUILDING).exists() {
            copy.record(Step::Library)?;
        }
        Ok(copy)
    }

    /// Returns the counterpart of the directory of `matrix.toml`.
    pub fn root(&self) -> PathBuf {
        self.place.of(&self.tree.root)
    }

    /// Returns whether the build is told the absolute path of the sources, and so may use them in place of this copy.
    pub fn knows_original(&self) -> bool {
        self.knows_original
    }

    /// Brings the copy in line with the sources.
    ///
    /// `decide` is given what has changed and what the last build wrote, and says what that means for its builder. For
    /// [`Changes::Any`], all that was written is removed. The builder must then clean up, and call [`Self::begin`].
    pub fn update(&mut self, recipe: &Recipe<'_>, decide: impl FnOnce(Changes, Written) -> Changes) -> Result<Update> {
        self.command = recipe.command.join(" ");
        self.search_path = SearchPath::parse(recipe.search_path);
        let sources = self.sources();
        let contents = self.place.contents(self.tree)?;
        let variables = recipe.variables.changed_since(&self.state.variables);
        let counts_as_read = |file: &SourceFile| self.may_be_read_unseen(file);
        let comparison = changes::compare(&sources, &contents, &self.state, &variables, counts_as_read);
        let found = if self.needs_reset(recipe, &variables)? { Changes::Any } else { comparison.changes };
        let changes = decide(found, self.written());

        let is_current = changes == Changes::None && comparison.outdated.is_empty() && comparison.strays.is_empty();
        if changes != Changes::None || !variables.is_empty() {
            files::write(&self.work.join(UPDATING), "")?;
        }
        let writes = if changes == Changes::Any { Writes::Remove } else { Writes::Keep };
        self.surroundings = surroundings::link(&self.place, &self.tree.tops, writes)?;
        if changes == Changes::Any {
            update::reset(&self.place, self.tree, &sources, &comparison.outdated, &contents, &mut self.state)?;
            self.state.outside.clear();
            self.state.programs.clear();
            self.state.git_was_read = false;
        } else {
            update::refresh(&self.place, &comparison.outdated, &comparison.strays, &contents, &mut self.state)?;
            update::make_dirs(&self.place, self.tree)?;
        }
        let has_new_git_dir = self.update_git_dir(&changes)?;
        let contents = if is_current && !has_new_git_dir { contents } else { self.place.contents(self.tree)? };
        let has_new_tokens = self.forget_reads_among(contents, Some(Step::Library))?;

        self.state.recipe = Some(recipe.digest);
        self.state.variables = recipe.variables.clone();
        let has_new_inputs = self.count_as_read(recipe.inputs)?;
        if !is_current || has_new_git_dir || has_new_tokens || has_new_inputs || !variables.is_empty() {
            self.save()?;
        }
        let goes_by_times = TIME_DRIVEN_TOOLS.iter().any(|name| self.state.programs.contains_key(*name));
        let has_newer_prerequisite = goes_by_times && comparison.outdated.iter().any(|file| !file.is_bystander());
        Ok(Update { changes, variables, has_newer_prerequisite })
    }

    /// Notes that a step of the build starts. It must be followed by [`Self::record`] or [`Self::record_nothing`].
    pub fn begin(&mut self) -> Result<()> {
        self.step_began = SystemTime::now();
        files::remove(&self.work.join(UPDATING))?;
        files::write(&self.work.join(BUILDING), "")
    }

    /// Ends a step in which nothing ran, which saves looking at every file.
    pub fn record_nothing(&self) -> Result<()> {
        files::remove(&self.work.join(BUILDING))
    }

    /// Returns the sources that are copied one by one, which is all of them but the checkout's `.git`.
    fn sources(&self) -> Vec<&'a SourceFile> {
        let git_dir = self.tree.git.checkout().map(|checkout| checkout.top.join(".git"));
        self.tree.files.iter().filter(|file| Some(&file.path) != git_dir.as_ref()).collect()
    }

    /// Returns whether a build may have read `file` without leaving a trace in the copy.
    fn may_be_read_unseen(&self, file: &SourceFile) -> bool {
        // A path dependency may be named by its absolute path.
        let is_outside_project = !file.path.starts_with(&self.tree.tops[0]);
        !file.is_bystander() && (!self.records_reads || self.knows_original || is_outside_project)
    }

    /// Returns whether anything but the copied files has changed in a way that the build may have seen.
    fn needs_reset(&self, recipe: &Recipe<'_>, variables: &Names) -> Result<bool> {
        let git = self.tree.git.checkout().map(|checkout| checkout.state);
        let may_have_asked_git = self.state.git_was_read || !self.records_reads || self.knows_original;
        if self.work.join(UPDATING).exists()
            || self.state.recipe != Some(recipe.digest)
            || variables.are_in(self.command.as_bytes())
            || self.state.git.is_some() != git.is_some()
            // Whether `make` regenerates a source depends on which files are committed; see `update::reset`.
            || (self.state.git != git && (may_have_asked_git || self.written() == Written::Sources))
            || self.state.programs.iter().any(|(name, digest)| self.search_path.digest_of(name) != Some(*digest))
        {
            return Ok(true);
        }
        for (path, digest) in &self.state.outside {
            if self.digest_of_outside(path)? != *digest {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns what the builds since the last reset have written among the sources.
    pub fn written(&self) -> Written {
        if changes::overwrites_sources(self.tree, &self.state) {
            Written::Sources
        } else if self.state.has_writes() {
            Written::NewFiles
        } else {
            Written::Nothing
        }
    }

    /// Writes the copy's `.git` if it is missing or outdated, and returns whether it did.
    fn update_git_dir(&mut self, changes: &Changes) -> Result<bool> {
        let Some(checkout) = self.tree.git.checkout() else {
            self.state.git = None;
            return Ok(false);
        };
        let head = git_dir::head(&self.place, checkout);
        if *changes != Changes::Any && self.state.git == Some(checkout.state) && head.exists() {
            return Ok(false);
        }
        git_dir::write(&self.place, checkout)?;
        access::arm(&head)?;
        self.state.git = Some(checkout.state);
        Ok(true)
    }

    /// Returns the digest of a file or directory that the copy only has a symlink to.
    fn digest_of_outside(&self, path: &Path) -> Result<Sha256> {
        let skipped: Vec<&Path> = self.own_dirs.iter().map(PathBuf::as_path).collect();
        tree_digest::of_path(path, &skipped)
    }

    fn save(&self) -> Result<()> {
        self.state.write(&self.work.join(STATE))
    }
}

impl Drop for SourceCopy<'_> {
    fn drop(&mut self) {
        surroundings::unlink(&self.place, &self.surroundings);
    }
}
