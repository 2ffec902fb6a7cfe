//! Reads what a `CMakeLists.txt` says about its project, without running CMake.
//!
//! Only literal values are understood, and variables that the same file sets to literal values.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::plan::selection::Located;
use crate::sys::error::ConfigError;
use crate::sys::{files, text, text_file};

pub const LISTS_FILE: &str = "CMakeLists.txt";

/// The keywords of `project()`.
const PROJECT_KEYWORDS: [&str; 6] =
    ["VERSION", "COMPAT_VERSION", "SPDX_LICENSE", "DESCRIPTION", "HOMEPAGE_URL", "LANGUAGES"];

/// A CMake project, as far as its top-level file shows.
#[derive(Debug, Default)]
pub struct CmakeProject {
    pub dir: PathBuf,
    pub name: Option<String>,
    pub version: Option<semver::Version>,
    pub description: Option<String>,
    pub homepage: Option<String>,
}

/// One command of a CMake file.
#[derive(Debug, PartialEq)]
pub struct Call {
    /// Its name, in lower case.
    pub name: String,
    /// Its arguments, with the variables filled in that are known.
    pub arguments: Vec<String>,
}

impl CmakeProject {
    /// Reads the project in the directory that the key `cmake` names.
    pub fn read(root: &Path, given: &Located) -> Result<Self> {
        let dir = root.join(given.text.trim_end_matches(LISTS_FILE));
        if !dir.join(LISTS_FILE).is_file() {
            let error = ConfigError::new(format!("there is no {LISTS_FILE} in `{}`", given.text)).at(&given.at);
            return Err(error.help("give its directory, relative to this file").into());
        }
        Self::in_dir(&dir)
    }

    pub fn in_dir(dir: &Path) -> Result<Self> {
        let text = text_file::read_code(&dir.join(LISTS_FILE))?;
        Ok(Self { dir: files::without_dots(dir), ..Self::parse(&text) })
    }

    fn parse(text: &str) -> Self {
        let mut project = Self::default();
        for call in calls(text).into_iter().filter(|call| call.name == "project") {
            let value = |keyword: &str| {
                let value = call.arguments.iter().skip_while(|word| *word != keyword).nth(1)?;
                (!value.contains("${") && !PROJECT_KEYWORDS.contains(&value.as_str())).then(|| value.clone())
            };
            let name = call.arguments.first().filter(|name| text::is_plain_name(name));
            // A file may call `project()` again with more to say. A call with another name is of a part.
            if project.name.is_none() || project.name.as_ref() == name {
                project.name = name.cloned();
                project.version = value("VERSION").and_then(|text| parse_version(&text)).or(project.version);
                project.description = value("DESCRIPTION").or(project.description);
                project.homepage = value("HOMEPAGE_URL").or(project.homepage);
            }
        }
        project
    }
}

/// Parses a version of up to three numbers, or of four if the last is 0.
fn parse_version(text: &str) -> Option<semver::Version> {
    let numbers: Vec<u64> = text.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let part = |index: usize| numbers.get(index).copied().unwrap_or(0);
    (numbers.len() <= 4 && part(3) == 0).then(|| semver::Version::new(part(0), part(1), part(2)))
}

/// Returns the commands of a CMake file, in order.
pub fn calls(text: &str) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut variables = Variables::default();
    let mut words: Vec<String> = Vec::new();
    let mut name = String::new();
    let mut depth = 0_usize;
    let mut rest = text;
    while let Some((token, after)) = next_token(rest) {
        rest = after;
        match token {
            Token::Open => depth += 1,
            Token::Word(word) if depth == 0 => name = word.to_lowercase(),
            Token::Word(word) => words.push(variables.expand(word)),
            Token::Close if depth == 1 => {
                depth = 0;
                let call = Call { name: std::mem::take(&mut name), arguments: std::mem::take(&mut words) };
                variables.follow(&call);
                calls.push(call);
            }
            Token::Close => depth = depth.saturating_sub(1),
        }
    }
    calls
}

/// The variables whose values are certain at some point of a file.
#[derive(Debug, Default)]
struct Variables {
    values: HashMap<String, String>,
    /// How many conditions, loops and functions enclose that point.
    blocks: usize,
}

impl Variables {
    /// The longest value that is kept, so that one which doubles on every line cannot fill the memory.
    const LONGEST_VALUE: usize = 1024;

    fn follow(&mut self, call: &Call) {
        match (call.name.as_str(), &call.arguments[..]) {
            ("if" | "foreach" | "while" | "function" | "macro", _) => self.blocks += 1,
            ("endif" | "endforeach" | "endwhile" | "endfunction" | "endmacro", _) => {
                self.blocks = self.blocks.saturating_sub(1);
            }
            ("set", [name, value]) if self.blocks == 0 && value.len() <= Self::LONGEST_VALUE => {
                self.values.insert(name.clone(), value.clone());
            }
            ("project", [name, ..]) => drop(self.values.insert("PROJECT_NAME".to_owned(), name.clone())),
            // Any other command that names a variable may set it.
            (_, arguments) => {
                for word in arguments {
                    self.values.remove(word);
                }
            }
        }
    }

    fn expand(&self, word: &str) -> String {
        let mut pieces = word.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((self.values.get(name)?, rest))) {
                Some((value, rest)) => expanded += &format!("{value}{rest}"),
                None => expanded += &format!("${{{piece}"),
            }
        }
        expanded
    }
}

#[derive(Debug)]
enum Token<'a> {
    Open,
    Close,
    /// A name or an argument, without its quotes.
    Word(&'a str),
}

/// Returns the first token of `text` that is not a comment, and the text after it.
fn next_token(mut text: &str) -> Option<(Token<'_>, &str)> {
    text = text.trim_start();
    while let Some(comment) = text.strip_prefix('#') {
        text = in_brackets(comment).or_else(|| comment.split_once('\n'))?.1.trim_start();
    }
    if let Some((word, rest)) = in_brackets(text) {
        return Some((Token::Word(word), rest));
    }
    match text.chars().next()? {
        '(' => Some((Token::Open, &text[1..])),
        ')' => Some((Token::Close, &text[1..])),
        '"' => {
            let end = 1 + find_unescaped(&text[1..], |c| c == '"')?;
            Some((Token::Word(&text[1..end]), &text[end + 1..]))
        }
        _ => {
            let end = find_unescaped(text, |c| c.is_whitespace() || "()#\"".contains(c)).unwrap_or(text.len());
            Some((Token::Word(&text[..end]), &text[end..]))
        }
    }
}

/// Splits a `text` that starts with `[[…]]` or `[=[…]=]` into what is inside and what follows.
fn in_brackets(text: &str) -> Option<(&str, &str)> {
    let opened = text.strip_prefix('[')?;
    let inside = opened.trim_start_matches('=');
    let end = format!("]{}]", "=".repeat(opened.len() - inside.len()));
    let inside = inside.strip_prefix('[')?;
    Some(inside.split_once(&end).unwrap_or((inside, "")))
}

/// Returns the offset of the first wanted character that does not follow a backslash.
fn find_unescaped(text: &str, is_wanted: impl Fn(char) -> bool) -> Option<usize> {
    let mut characters = text.char_indices();
    while let Some((offset, c)) = characters.next() {
        if c == '\\' {
            characters.next();
        } else if is_wanted(c) {
            return Some(offset);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Option<String> {
        CmakeProject::parse(text).version.map(|version| version.to_string())
    }

    #[test]
    fn a_project_is_read_through_comments_and_quotes() {
        let project = CmakeProject::parse(
            "# project(wrong VERSION 9)\n#[[\nproject(wrong)\n]]\nPROJECT (\"demo.cpp\" C CXX)\n\
             project(demo.cpp # the name\n VERSION 1.8 DESCRIPTION \"A (small) # demo\" LANGUAGES C)\n\
             project(part VERSION 7)",
        );
        assert_eq!(project.name.as_deref(), Some("demo.cpp"));
        assert_eq!(project.version, Some(semver::Version::new(1, 8, 0)));
        assert_eq!(project.description.as_deref(), Some("A (small) # demo"));
    }

    #[test]
    fn a_version_counts_only_if_it_is_certain() {
        assert_eq!(version("set(A 2)\nset(V \"${A}.3.4\")\nproject(x VERSION ${V})").as_deref(), Some("2.3.4"));
        assert_eq!(version("project(x VERSION 1.2.3.0)").as_deref(), Some("1.2.3"));
        for text in [
            "project(x VERSION ${V})",
            "project(x VERSION 1.2.3.4)",
            "set(V 0.0.0)\nif(GIT)\nset(V 1.0)\nendif()\nproject(x VERSION ${V})",
            "set(V 0.0.0)\nfile(READ version.txt V)\nproject(x VERSION ${V})",
            "project(x VERSION \"1",
        ] {
            assert_eq!(version(text), None, "{text}");
        }
    }
}
