//! The code that users paste into their own builds to depend on a variant.

use anyhow::Result;
use serde::Serialize;

use crate::sys::template;

/// The code that declares a dependency on a variant in one build tool.
#[derive(Debug)]
pub struct Snippet {
    /// The tool's name, such as `Gradle`.
    pub tool: &'static str,
    /// The code, without a final line break.
    pub text: String,
}

impl Snippet {
    /// Renders `templates/snippets/<template_name>` with the fields of `values`.
    pub(super) fn render(tool: &'static str, template_name: &str, values: &impl Serialize) -> Result<Self> {
        let text = template::render(&format!("snippets/{template_name}"), values)?;
        Ok(Self { tool, text: text.trim_end().to_owned() })
    }
}
