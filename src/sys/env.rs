//! Environment variables: reading them, and expanding them in configured text.

use super::error::ConfigError;

/// Returns the value of an environment variable. An empty variable counts as unset.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads a credential from an environment variable, without the line break that secret stores often add.
pub fn credential(name: &str) -> Option<String> {
    let value = var(name)?;
    let trimmed = value.trim_end_matches(['\r', '\n']);
    if trimmed.is_empty() { None } else { Some(trimmed.to_owned()) }
}

/// Replaces each `${NAME}` with that environment variable, and a leading `~/` with the home directory.
///
/// `$${` stands for a literal `${`.
pub fn expand(text: &str) -> Result<String, ConfigError> {
    expand_with(text, &[], var)
}

/// A name in braces that configured text may contain, and what it stands for.
#[derive(Clone, Copy, Debug)]
pub struct Placeholder<'a> {
    /// The name with its braces, such as `{sdk}`.
    pub name: &'a str,
    pub value: &'a str,
}

/// Works like [`expand`], and also fills in the `placeholders`.
///
/// Both happen in one pass, so that neither an inserted value nor an escaped `$${sdk}` is expanded again.
pub fn expand_with_placeholders(text: &str, placeholders: &[Placeholder<'_>]) -> Result<String, ConfigError> {
    expand_with(text, placeholders, var)
}

/// Works like [`expand_with_placeholders`], with `lookup` in place of the environment. An unset variable is an error.
fn expand_with(
    text: &str,
    placeholders: &[Placeholder<'_>],
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<String, ConfigError> {
    let value_of = |name: &str| lookup(name).ok_or_else(|| unset_variable(text, name));
    let mut expanded = String::new();
    let mut rest = text;
    if text.starts_with("~/") {
        expanded += &value_of("HOME")?;
        rest = &text[1..];
    }
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(literal) = before.strip_suffix('$') {
            expanded += &fill_in(literal, placeholders);
            expanded += "${";
            rest = after;
            continue;
        }
        let Some((name, after_name)) = after.split_once('}') else {
            let error = ConfigError::new(format!("`{text}` has a `${{` without a `}}`"));
            return Err(error.help("close it, or write `$${` for a literal `${`"));
        };
        expanded += &fill_in(before, placeholders);
        expanded += &value_of(name)?;
        rest = after_name;
    }
    Ok(expanded + &fill_in(rest, placeholders))
}

/// Replaces the `placeholders` in `text`. Any other braces stay as they are.
fn fill_in(text: &str, placeholders: &[Placeholder<'_>]) -> String {
    let mut filled = String::new();
    let mut rest = text;
    while let Some(start) = rest.find('{') {
        filled += &rest[..start];
        rest = &rest[start..];
        match placeholders.iter().find(|placeholder| rest.starts_with(placeholder.name)) {
            Some(placeholder) => {
                filled += placeholder.value;
                rest = &rest[placeholder.name.len()..];
            }
            None => {
                filled.push('{');
                rest = &rest[1..];
            }
        }
    }
    filled + rest
}

/// Returns the error for a `${name}` in `text` that has no value. `name` may be a shell's `NAME:-default`.
fn unset_variable(text: &str, name: &str) -> ConfigError {
    let escape = format!("write `$${{{name}}}` to keep that text as it is");
    match name.split_once(":-").or_else(|| name.split_once(":=")) {
        Some((variable, _)) => {
            ConfigError::new(format!("`{text}` gives {variable} a default, and defaults are not supported"))
                .help(format!("write `${{{variable}}}` and set {variable}, or {escape}"))
        }
        None => ConfigError::new(format!("`{text}` needs the environment variable {name}"))
            .help(format!("set {name}, or {escape}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, ConfigError> {
        let placeholders =
            [Placeholder { name: "{sdk}", value: "/{value}" }, Placeholder { name: "{value}", value: "cpu" }];
        expand_with(text, &placeholders, |name| match name {
            "TRICK" => Some("{value}".to_owned()),
            "HOME" => Some("/home/me".to_owned()),
            "NESTED" => Some("${HOME}".to_owned()),
            _ => None,
        })
    }

    #[test]
    fn variables_and_the_home_directory_expand_once() {
        assert_eq!(expanded("~/sdk:${HOME}/lib:$HOME").unwrap(), "/home/me/sdk:/home/me/lib:$HOME");
        assert_eq!(expanded("${NESTED}").unwrap(), "${HOME}");
    }

    #[test]
    fn a_doubled_dollar_keeps_the_text() {
        assert_eq!(expanded("-rpath,$${ORIGIN}/lib ${HOME}").unwrap(), "-rpath,${ORIGIN}/lib /home/me");
    }

    #[test]
    fn an_unset_or_unclosed_variable_is_an_error() {
        assert!(expanded("${ORIGIN}").is_err());
        assert!(expanded("${HOME").is_err());
    }

    #[test]
    fn a_doubled_dollar_keeps_the_name_of_a_placeholder() {
        assert_eq!(expanded("{value} $${value} $${sdk} $${A:-{value}}").unwrap(), "cpu ${value} ${sdk} ${A:-cpu}");
    }

    #[test]
    fn inserted_text_is_not_searched_for_placeholders() {
        assert_eq!(expanded("{sdk} ${TRICK} {{value}} {other}").unwrap(), "/{value} {value} {cpu} {other}");
    }

    #[test]
    fn a_default_is_reported_as_unsupported() {
        let message = expanded("${HOME:-x}").unwrap_err().to_string();
        assert!(message.contains("gives HOME a default, and defaults are not supported"), "{message}");
    }
}
