//! `support`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use jiff::civil::Date;
use serde_json::json;

use super::output;
use super::shared::Shared;
use crate::lifecycle::guards::{self, Guard};
use crate::lifecycle::policy::{self, Standing};
use crate::lifecycle::test_status::TestStatuses;
use crate::model::day::Day;
use crate::pipeline::project::Project;
use crate::plan::selection::Platforms;
use crate::plan::variant::Variant;
use crate::sys::text;

#[derive(Debug, clap::Args)]
pub struct AsOf {
    /// Judge as on this day, such as 2019-06-19 [default: today, in UTC]
    #[arg(long, value_name = "DATE", value_parser = |text: &str| Day::try_from(text.to_owned()))]
    as_of: Option<Day>,
}

impl AsOf {
    pub fn day(&self) -> Date {
        self.as_of.map_or_else(|| jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date(), |day| day.0)
    }
}

#[derive(Debug, clap::Args)]
pub struct SupportArguments {
    #[command(flatten)]
    as_of: AsOf,
    /// Fail if a version is due, or past its removal date
    #[arg(long)]
    check: bool,
    /// Only list the #if guards below this folder that have one value in all GPU variants
    #[arg(long, value_name = "DIR", conflicts_with = "check")]
    guards: Option<PathBuf>,
}

pub fn run(shared: &Shared, arguments: &SupportArguments) -> Result<()> {
    let project = shared.project()?;
    if let Some(dir) = &arguments.guards {
        let guards = find_guards(
            &project,
            dir,
            &project.plan.select(&shared.variant, shared.platform.unwrap_or(Platforms::All))?,
        )?;
        if shared.json {
            return output::json(&json!({ "guards": guards }));
        }
        show_guards(&guards, "");
        return Ok(());
    }
    let today = arguments.as_of.day();
    let standings = policy::judge(&project.plan, &TestStatuses::read(&project.out), today)?;
    if shared.json {
        output::json(&json!({ "as_of": today.to_string(), "versions": standings }))?;
    } else if standings.is_empty() {
        output::line("The matrix lists no CUDA or cuDNN version.");
    } else {
        let row = |it: &Standing| {
            let [released, deprecated, removal] =
                [it.released, it.deprecated, it.dropped.or(it.removal)].map(|date| text::or_empty(date));
            [
                it.title(),
                it.state.to_string(),
                text::or_empty(it.evidence),
                released,
                deprecated,
                removal,
                it.reason.clone(),
            ]
        };
        output::table(
            ["version", "state", "tests", "released", "deprecated", "removal", "reason"],
            standings.iter().map(row),
        );
    }
    let overdue: Vec<String> = standings.iter().filter(|it| it.overdue).map(Standing::title).collect();
    if arguments.check && !overdue.is_empty() {
        bail!("overdue: {}\nhelp: run `xtask-dist prune` to see the plan", overdue.join(", "));
    }
    Ok(())
}

pub fn find_guards(project: &Project, dir: &Path, variants: &[&Variant]) -> Result<Vec<Guard>> {
    let toolkits =
        project.plan.variants.iter().flat_map(|variant| &variant.values).filter_map(|part| part.sdk.path.as_ref());
    let foreign = toolkits.map(|path| project.plan.settings.root.join(path)).chain([project.out.clone()]);
    guards::find(
        dir,
        &text::unique(foreign).into_iter().filter_map(|dir| fs_err::canonicalize(dir).ok()).collect::<Vec<_>>(),
        variants,
    )
}

pub fn show_guards(guards: &[Guard], indent: &str) {
    if guards.is_empty() {
        output::line(format!("{indent}No guard has one value in all GPU variants."));
    }
    for guard in guards {
        let lines =
            guard.dead.map(
                |(first, last)| {
                    if first == last { format!(" (line {first})") } else { format!(" (lines {first}-{last})") }
                },
            );
        let effect = match (guard.value, lines) {
            (false, lines) => format!("its branch is dead{}", lines.unwrap_or_default()),
            (true, Some(lines)) => format!("its else branch is dead{lines}"),
            (true, None) => "it can go, and its branch stay".to_owned(),
        };
        output::line(format!(
            "{indent}{}:{}: `{}` is always {}, so {effect}",
            guard.file, guard.line, guard.directive, guard.value
        ));
    }
}
