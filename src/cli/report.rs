//! `report`

use anyhow::Result;

use super::output;
use super::shared::Shared;
use super::support::AsOf;
use crate::lifecycle::proof::Proofs;
use crate::lifecycle::{policy, report};
use crate::sys::{files, template};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    as_of: AsOf,
    /// Print the tables as Markdown, rather than write report.html
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let (project, today) = (shared.project()?, arguments.as_of.day());
    let proofs = Proofs::read(&project.out);
    let standings = policy::judge(&project.config, &project.plan, &proofs, today)?;
    let mut values = report::values(&project.config, &project.plan, &proofs, &standings, today)?;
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
