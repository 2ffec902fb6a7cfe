//! The `report` command, which describes the variants, their test results, support windows and GPUs.

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use super::support::AsOf;
use crate::lifecycle::policy;
use crate::lifecycle::report::MatrixReport;
use crate::lifecycle::test_status::TestStatuses;
use crate::pipeline::published;
use crate::sys::files;

#[derive(Debug, clap::Args)]
pub struct ReportArguments {
    #[command(flatten)]
    as_of: AsOf,
    /// Print the tables as Markdown, instead of writing report.html
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

/// The JSON document of `report`.
#[derive(Debug, Serialize)]
struct ReportJson<'a> {
    /// The path of the HTML page.
    path: String,
    #[serde(flatten)]
    report: MatrixReport<'a>,
}

/// Writes the report as an HTML page and shows its path, or prints it as Markdown.
pub fn run(shared: &Shared, arguments: &ReportArguments) -> Result<()> {
    let project = shared.project()?;
    let today = arguments.as_of.day();
    let published = published::read(&project);
    let (version, statuses) =
        TestStatuses::for_report(&project.plan, &project.out, shared.set_version.as_ref(), &published);
    // Where each CUDA and cuDNN version stands under the support policy.
    let standings = policy::standings(&project.plan, &statuses, today)?;
    let report = MatrixReport::new(&project.plan, project.core()?, &version, &statuses, &published, &standings, today)?;
    if arguments.markdown {
        output::line(report.to_markdown()?.trim_end());
        return Ok(());
    }
    let path = files::display(&report.write_page(&project.out)?);
    if shared.json {
        return output::json(&ReportJson { path, report });
    }
    output::line(path);
    Ok(())
}
