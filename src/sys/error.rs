//! Errors in what the user typed or configured. They exit with code 2; all others with 1.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// A text file that errors can point into.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Location {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl Source {
    pub fn at(self: &Arc<Self>, span: Range<usize>) -> Location {
        Location { source: Arc::clone(self), span }
    }
}

#[derive(Debug)]
pub struct Invalid {
    message: String,
    location: Option<Box<Location>>,
    label: String,
    help: Option<String>,
}

impl Invalid {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, label: String::new(), help: None }
    }

    pub fn at(mut self, location: &Location) -> Self {
        self.location = Some(Box::new(location.clone()));
        self
    }

    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Helps with the nearest of `known`, or else with all of them.
    pub fn suggest<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let fold = |text: &str| text.to_lowercase().replace('_', "-");
        let nearest = known
            .iter()
            .map(|name| (strsim::damerau_levenshtein(&fold(typed), &fold(name)), name))
            .min_by_key(|(distance, _)| *distance)
            .filter(|(distance, _)| *distance <= (typed.len() / 3).max(1));
        match nearest {
            Some((_, name)) => self.help(format!("did you mean `{name}`?")),
            None if known.is_empty() => self,
            None => self.help(format!("expected one of: {}", known[..known.len().min(60)].join(", "))),
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            None => f.write_str(&self.message)?,
            Some(location) => {
                let text = &location.source.text;
                let boundary =
                    |at: usize| (0..=at.min(text.len())).rev().find(|&i| text.is_char_boundary(i)).unwrap_or(0);
                let span = boundary(location.span.start)..boundary(location.span.end);
                let label = Some(self.label.as_str()).filter(|label| !label.is_empty());
                let snippet = Snippet::source(text)
                    .path(&location.source.name)
                    .annotation(AnnotationKind::Primary.span(span).label(label));
                let report = [Level::ERROR.no_name().primary_title(&self.message).element(snippet)];
                f.write_str(Renderer::plain().render(&report).trim_end())?;
            }
        }
        match &self.help {
            Some(help) => write!(f, "\nhelp: {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Invalid {}
