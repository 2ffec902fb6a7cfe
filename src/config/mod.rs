//! `matrix.toml` and `variants/` as written, with the spans that errors point at.

pub mod catalog;
pub mod core;
pub mod definition;
pub mod destination;
pub mod matrix;
mod parse;
pub mod support;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use self::catalog::Catalog;
use self::core::Core;
use self::matrix::MatrixFile;
use crate::sys::digest::Sha256;
use crate::sys::error::{ConfigError, Location, Source};
use crate::sys::text_file;
use crate::sys::{files, text};

const FILE: &str = "matrix.toml";

/// All that a project says about its release.
pub struct Config {
    /// The folder of `matrix.toml`, with links resolved.
    pub root: PathBuf,
    pub path: PathBuf,
    source: Arc<Source>,
    pub file: MatrixFile,
    pub core: Core,
    pub catalog: Catalog,
}

impl Config {
    /// Reads the given file, or else the nearest `matrix.toml` at or above the working folder.
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let path = match given {
            Some(path) if path.is_file() => std::path::absolute(path)?,
            Some(path) => {
                let message = format!("there is no file {}", files::display(path));
                return Err(ConfigError::new(message).help("give --matrix the path of a matrix.toml").into());
            }
            None => {
                std::env::current_dir()?.ancestors().map(|dir| dir.join(FILE)).find(|path| path.is_file()).ok_or_else(
                    || {
                        ConfigError::new("there is no matrix.toml in this folder or above it")
                            .help("run `xtask-dist init` in the crate's folder, or name the file with --matrix")
                    },
                )?
            }
        };
        let root = fs_err::canonicalize(path.parent().unwrap_or(Path::new("/")))?;
        Self::parse(root.join(files::name(&path)), root, text_file::read(&path)?)
    }

    /// The project as it would be if its `matrix.toml` held `text`.
    pub fn with_text(&self, text: &str) -> Result<Self> {
        let source = Source { name: format!("{}, as it would be", self.source.name), text: text.to_owned() };
        Self::parse(self.path.clone(), self.root.clone(), Arc::new(source))
    }

    fn parse(path: PathBuf, root: PathBuf, source: Arc<Source>) -> Result<Self> {
        let mut file: MatrixFile = parse::parse(&source)?;
        file.check(&source)?;
        let catalog = Catalog::load(&root, std::mem::take(&mut file.variants), &source)?;
        let core = Core::resolve(&file.core, &root, &source)?;
        Ok(Self { path, root, source, file, core, catalog })
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    pub fn at<T>(&self, value: &toml::Spanned<T>) -> Location {
        self.source.at(value.span())
    }

    /// Changes with any text that defines the matrix.
    pub fn fingerprint(&self) -> Sha256 {
        let layers =
            self.catalog.axes.values().flat_map(|axis| axis.values().into_iter().flat_map(|value| axis.layers(value)));
        Sha256::of(text::join(
            layers.map(|layer| &layer.origin.source).chain([&self.source]).map(|source| &source.text),
            "\0",
        ))
    }

    pub fn lock_path(&self) -> PathBuf {
        self.path.with_extension("lock")
    }
}
