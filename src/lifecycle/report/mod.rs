//! The report on a matrix: test statuses and package sizes, support periods, and the variant that each GPU gets.

mod gpu_table;
mod grid;
mod published;
mod timeline;

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::civil::Date;
use serde::Serialize;

use self::gpu_table::GpuRow;
use self::grid::Grid;
use self::published::PublishedSection;
use self::timeline::Timeline;
use super::policy::Standing;
use super::published::PublishedReleases;
use super::test_status::TestStatuses;
use crate::ownership::documents;
use crate::plan::Plan;
use crate::project::core::Core;
use crate::sys::{files, template};

/// The values of the templates in `templates/report/`. This is also the report's public JSON form.
#[derive(Debug, Serialize)]
pub struct MatrixReport<'a> {
    name: &'a str,
    version: &'a semver::Version,
    description: &'a str,
    /// The day that the report describes.
    as_of: String,
    grid: Grid<'a>,
    timeline: Timeline<'a>,
    gpus: Vec<GpuRow<'a>>,
    published: Vec<PublishedSection>,
    /// Where `version` is yanked or partial.
    warnings: Vec<String>,
}

impl<'a> MatrixReport<'a> {
    /// Collects the report's contents. `standings` give each toolkit version's support state as of `today`.
    ///
    /// `version` is the one that `statuses` describe.
    pub fn new(
        plan: &'a Plan,
        core: &'a Core,
        version: &'a semver::Version,
        statuses: &TestStatuses,
        published: &PublishedReleases<'_>,
        standings: &'a [Standing],
        today: Date,
    ) -> Result<Self> {
        Ok(Self {
            name: &plan.name,
            version,
            description: &core.description,
            as_of: today.to_string(),
            grid: Grid::new(plan, statuses),
            timeline: Timeline::new(standings, today)?,
            gpus: gpu_table::rows(plan),
            published: published::sections(published, version)?,
            warnings: published::warnings(published, version),
        })
    }

    /// Renders the report's tables as Markdown.
    pub fn to_markdown(&self) -> Result<String> {
        template::render("report/tables.md", self)
    }

    /// Writes the report as one HTML page in the output directory `out`, and returns its path.
    pub fn write_page(&self, out: &Path) -> Result<PathBuf> {
        let path = out.join("report.html");
        documents::claim_report(&path)?;
        files::write(&path, template::render("report/page.html", self)?)?;
        Ok(path)
    }
}
