//! Reads the examples of the README and the manual, so that the tests run what users are told to.

use super::{read, repository};

/// The fenced blocks of one language in a Markdown text.
pub fn code_blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fence = format!("```{language}\n");
    markdown.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// The one block of a page that contains `text`.
#[track_caller]
pub fn example(page: &str, language: &str, text: &str) -> String {
    let markdown = read(repository(page));
    let mut blocks = code_blocks(&markdown, language);
    blocks.retain(|block| block.contains(text));
    assert_eq!(blocks.len(), 1, "{page} must have exactly one {language} block with `{text}`");
    blocks[0].to_owned()
}

/// The README's block of shell commands that has this command.
#[track_caller]
pub fn readme_commands(command: &str) -> String {
    example("README.md", "sh", command)
}
