//! The text of every `--help`, which lists each command and flag.

use std::path::Path;
use std::process::Command;

use insta::assert_snapshot;

use crate::support::Run;

pub const TODAYS_BINARY: &str = env!("CARGO_BIN_EXE_xtask-dist");

/// The heading of the flags that every command takes.
const SHARED_OPTIONS: &str = "Shared options:";

/// The `--help` of one command.
pub struct HelpPage {
    /// The words after the program's name, such as `sdk` and `lock`. The top-level page has none.
    pub command: Vec<String>,
    pub text: String,
}

impl HelpPage {
    pub fn read(binary: &Path, command: &[String]) -> Self {
        let text = Command::new(binary).args(command).arg("--help").ok().stdout;
        Self { command: command.to_vec(), text }
    }

    /// Returns the indented lines below a heading, with the blank lines between them.
    fn section(&self, heading: &str) -> Vec<&str> {
        let below_heading = self.text.lines().skip_while(|line| *line != heading).skip(1);
        below_heading.take_while(|line| line.is_empty() || line.starts_with(' ')).collect()
    }

    /// Returns the names of the subcommands, without clap's own `help`.
    fn subcommands(&self) -> Vec<&str> {
        let names = self.section("Commands:").into_iter().filter_map(|line| line.split_whitespace().next());
        names.filter(|name| *name != "help").collect()
    }

    fn without_shared_options(&self) -> String {
        let shared_options = format!("{SHARED_OPTIONS}\n{}\n", self.section(SHARED_OPTIONS).join("\n"));
        self.text.replace(&shared_options, "")
    }

    /// Returns the shared options as words, because clap lays them out differently on a page with long help texts.
    fn words_of_shared_options(&self) -> Vec<&str> {
        self.section(SHARED_OPTIONS).into_iter().flat_map(str::split_whitespace).collect()
    }
}

/// Returns the top-level page and every page below it. They are found through the help itself, so none can be missed.
pub fn all_pages(binary: &Path) -> Vec<HelpPage> {
    pages_from(binary, &[])
}

fn pages_from(binary: &Path, command: &[String]) -> Vec<HelpPage> {
    let page = HelpPage::read(binary, command);
    let mut below = Vec::new();
    for name in page.subcommands() {
        let mut subcommand = command.to_vec();
        subcommand.push(name.to_owned());
        below.extend(pages_from(binary, &subcommand));
    }
    let mut pages = vec![page];
    pages.extend(below);
    pages
}

#[test]
fn each_command_keeps_its_help() {
    let mut text = String::new();
    for page in all_pages(Path::new(TODAYS_BINARY)) {
        let mut words = vec!["xtask-dist".to_owned()];
        words.extend(page.command.clone());
        text += &format!("==== {} --help\n{}\n\n", words.join(" "), page.without_shared_options().trim_end());
    }
    assert_snapshot!("commands", text);
}

#[test]
fn every_command_takes_the_same_shared_options() {
    let pages = all_pages(Path::new(TODAYS_BINARY));
    let top_level = &pages[0];
    for page in &pages[1..] {
        assert_eq!(page.words_of_shared_options(), top_level.words_of_shared_options(), "{:?}", page.command);
    }
    assert_snapshot!("shared_options", top_level.section(SHARED_OPTIONS).join("\n"));
}
