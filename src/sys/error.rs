//! Errors that say what is wrong, where, and what to do about it.
//!
//! Help is always a field, and never part of a message. `Display` leaves it out, so that errors can be nested in
//! each other's messages, and [`Diagnostic::render`] is the one place that prints it.

use std::collections::HashSet;
use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use super::text;

/// The help for any error that a full disk caused.
pub const DISK_FULL_HELP: &str = "the disk is full. `xtask-dist sdk gc` frees the cache, and XTASK_DIST_CACHE, --out \
    and TMPDIR move the tool's directories to another disk";

/// The most names that a help line lists.
const MOST_NAMES: usize = 60;

/// A text file that errors can point into.
#[derive(Debug)]
pub struct Source {
    /// The file's name as messages show it.
    pub name: String,
    pub text: String,
}

impl Source {
    /// Returns the location of a range of bytes in this file.
    pub fn at(self: &Arc<Self>, span: Range<usize>) -> Location {
        Location { source: Arc::clone(self), span }
    }
}

/// A range of bytes in a text file.
#[derive(Clone)]
pub struct Location {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl fmt::Debug for Location {
    /// Leaves out the file's text, which would bury the value that is being debugged.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", self.source.name, self.span)
    }
}

/// A mistake in what the user configured or typed. It ends a run with exit code 2, and any other error with 1.
#[derive(Debug)]
pub struct ConfigError {
    message: String,
    location: Option<Box<Location>>,
    label: Option<String>,
    help: Option<String>,
}

impl ConfigError {
    /// Starts an error with a message that says what is wrong.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, label: None, help: None }
    }

    /// Points the error at a place in a file, whose line is then quoted.
    pub fn at(mut self, location: &Location) -> Self {
        self.location = Some(Box::new(location.clone()));
        self
    }

    /// Sets the text that is shown next to the marked location.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }

    /// Sets the help, which says what the user can do about the error.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Sets the help to the name in `choices` that `typed` is probably a typo of, or else to a list of them all.
    pub fn suggest<S: AsRef<str>>(self, typed: &str, choices: impl IntoIterator<Item = S>) -> Self {
        let choices: Vec<S> = choices.into_iter().collect();
        let mut names: Vec<&str> = choices.iter().map(AsRef::as_ref).collect();
        if let Some(name) = nearest(typed, &names) {
            return self.help(format!("did you mean `{name}`?"));
        }
        if names.is_empty() {
            return self;
        }
        names.truncate(MOST_NAMES);
        self.help(format!("expected one of: {}", names.join(", ")))
    }
}

/// Returns the name that is most like `typed`, unless more than a third of the characters would have to change.
fn nearest<'a>(typed: &str, names: &[&'a str]) -> Option<&'a str> {
    let fold = |text: &str| text.to_lowercase().replace('_', "-");
    let distance = |name: &str| strsim::damerau_levenshtein(&fold(typed), &fold(name));
    let best = names.iter().copied().min_by_key(|name| distance(name))?;
    let limit = (typed.len() / 3).max(1);
    if distance(best) <= limit { Some(best) } else { None }
}

impl fmt::Display for ConfigError {
    /// Prints the message and, if the error has a location, the line that it points at.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(location) = &self.location else { return f.write_str(&self.message) };
        let text = &location.source.text;
        let span = char_boundary(text, location.span.start)..char_boundary(text, location.span.end);
        let mark = AnnotationKind::Primary.span(span).label(self.label.as_deref());
        let snippet = Snippet::source(text).path(&location.source.name).annotation(mark);
        let report = [Level::ERROR.no_name().primary_title(&self.message).element(snippet)];
        f.write_str(Renderer::plain().render(&report).trim_end())
    }
}

impl std::error::Error for ConfigError {}

/// Returns the last position at or before `offset` at which `text` can be cut.
fn char_boundary(text: &str, offset: usize) -> usize {
    (0..=offset.min(text.len())).rev().find(|&index| text.is_char_boundary(index)).unwrap_or(0)
}

/// Any error as the user will see it: one message, the problems that it lists, and the help.
///
/// Unlike `anyhow::Error` it can be cloned, compared and put in a list without losing its help or its exit code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    pub message: String,
    /// The separate problems that the message introduces, if there are several to report at once.
    pub items: Vec<Diagnostic>,
    /// What the user can do, the most specific advice first.
    pub help: Vec<String>,
    /// Whether a [`ConfigError`] caused it.
    pub is_config_error: bool,
}

impl Diagnostic {
    /// Starts an error with a message that says what is wrong.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), items: Vec::new(), help: Vec::new(), is_config_error: false }
    }

    /// Reports several problems at once, as a list under `heading`. It is a config error if each of them is.
    pub fn list(heading: impl Into<String>, items: Vec<Self>) -> Self {
        let is_config_error = !items.is_empty() && items.iter().all(|item| item.is_config_error);
        Self { items, is_config_error, ..Self::new(heading) }
    }

    /// Flattens an error and its causes: their messages are joined by colons, and their help is collected.
    pub fn of(error: &anyhow::Error) -> Self {
        let mut flat = Self::new("");
        let mut messages = Vec::new();
        for cause in error.chain() {
            // An error that is already flattened brings its own items, help and `is_config_error`.
            if let Some(inner) = cause.downcast_ref::<Self>() {
                messages.push(inner.message.clone());
                flat = inner.clone();
                continue;
            }
            messages.push(cause.to_string());
            if let Some(mistake) = cause.downcast_ref::<ConfigError>() {
                flat.is_config_error = true;
                flat.help.extend(mistake.help.clone());
            }
            if cause.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::StorageFull) {
                flat = flat.help(DISK_FULL_HELP);
            }
        }
        flat.message = messages.join(": ");
        flat
    }

    /// Adds a line that says what the user can do, unless it is already there.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        let help = help.into();
        if !self.help.contains(&help) {
            self.help.push(help);
        }
        self
    }

    /// Puts `subject: ` before the message, to say what the error is about.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    /// Returns the full text for the user. Items with the same help are listed together, and that help follows them
    /// once. Duplicate items are listed once.
    pub fn render(&self) -> String {
        let mut rendered = self.message.clone();
        let mut listed = HashSet::new();
        for help in text::unique(self.items.iter().map(|item| &item.help)) {
            for item in &self.items {
                if item.help == *help && listed.insert(item) {
                    rendered += &bullet(item);
                }
            }
            rendered += &indent(&help_lines(help));
        }
        rendered + &help_lines(&self.help)
    }
}

/// Formats one item of a list, on a new line.
fn bullet(item: &Diagnostic) -> String {
    format!("\n- {}", indent(&item.to_string()))
}

/// Indents every line but the first.
fn indent(text: &str) -> String {
    text.replace('\n', "\n  ")
}

fn help_lines(help: &[String]) -> String {
    help.iter().map(|line| format!("\nhelp: {line}")).collect()
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for item in &self.items {
            f.write_str(&bullet(item))?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

impl From<ConfigError> for Diagnostic {
    fn from(error: ConfigError) -> Self {
        Self::of(&error.into())
    }
}

/// Attaches help to an error, or to the error of a `Result`.
///
/// The error becomes a [`Diagnostic`], so it can no longer be downcast to its original type.
pub trait Help {
    type Output;

    /// Adds a line that says what the user can do.
    fn help(self, help: impl Into<String>) -> Self::Output;
}

impl Help for anyhow::Error {
    type Output = Self;

    fn help(self, help: impl Into<String>) -> Self {
        Diagnostic::of(&self).help(help).into()
    }
}

impl<T> Help for anyhow::Result<T> {
    type Output = Self;

    fn help(self, help: impl Into<String>) -> Self {
        self.map_err(|error| error.help(help))
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn help_comes_last_however_deep_it_was_attached() {
        let error = anyhow!("no pin").help("run lock").context("cannot fetch").help("try again").context("cpu");
        assert_eq!(format!("{error:#}"), "cpu: cannot fetch: no pin");
        assert_eq!(Diagnostic::of(&error).render(), "cpu: cannot fetch: no pin\nhelp: run lock\nhelp: try again");
    }

    #[test]
    fn a_config_error_stays_one_through_help_context_and_lists() {
        let error = anyhow::Error::from(ConfigError::new("bad key").help("fix it")).help("more").context("loading");
        let mistake = Diagnostic::of(&error);
        assert!(mistake.is_config_error);
        assert_eq!(mistake.help, ["fix it", "more"]);
        assert!(Diagnostic::list("all:", vec![mistake.clone()]).is_config_error);
        assert!(!Diagnostic::list("all:", vec![mistake, Diagnostic::new("timeout")]).is_config_error);
    }

    #[test]
    fn a_list_shows_each_item_and_each_help_once() {
        let big = |name: &str| Diagnostic::new(format!("{name} is too big")).help("raise the limit");
        let items = vec![big("a"), Diagnostic::new("two\nlines"), big("b"), big("a")];
        assert_eq!(
            Diagnostic::list("refused:", items).render(),
            "refused:\n- a is too big\n- b is too big\n  help: raise the limit\n- two\n  lines"
        );
    }

    #[test]
    fn a_full_disk_is_recognised_by_its_error_kind() {
        let error = anyhow::Error::from(io::Error::from(io::ErrorKind::StorageFull)).context("cannot write");
        assert_eq!(Diagnostic::of(&error).help, [DISK_FULL_HELP]);
        assert!(Diagnostic::of(&anyhow!("No space left on device")).help.is_empty());
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        let help = |typed| ConfigError::new("").suggest(typed, ["smoke", "device-tests"]).help.unwrap();
        assert_eq!(help("smoek"), "did you mean `smoke`?");
        assert_eq!(help("DEVICE_TESTS"), "did you mean `device-tests`?");
        assert_eq!(help("other"), "expected one of: smoke, device-tests");
    }
}
