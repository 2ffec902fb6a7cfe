//! `report`

use anyhow::Result;

use super::output;
use super::shared::Shared;
use super::support::AsOf;
use crate::lifecycle::test_status::TestStatuses;
use crate::lifecycle::{policy, report};
use crate::sys::{files, template};

#[derive(Debug, clap::Args)]
pub struct ReportArguments {
    #[command(flatten)]
    as_of: AsOf,
    /// Print the tables as Markdown, rather than write report.html
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(shared: &Shared, arguments: &ReportArguments) -> Result<()> {
    let (project, today) = (shared.project()?, arguments.as_of.day());
    let proofs = TestStatuses::read(&project.out);
    let standings = policy::judge(&project.plan, &proofs, today)?;
    let mut values = report::values(&project.plan, project.core()?, &proofs, &standings, today)?;
    if arguments.markdown {
        output::line(template::render("report/tables.md", &values)?.trim_end());
        return Ok(());
    }
    let path = project.out.join("report.html");
    files::write(&path, template::render("report/page.html", &values)?)?;
    if shared.json {
        values["path"] = files::display(&path).into();
        return output::json(&values);
    }
    output::line(files::display(&path));
    Ok(())
}
