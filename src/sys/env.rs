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
    expand_with(text, var)
}

/// Works like [`expand`], with `lookup` in place of the environment. An unset variable is an error.
fn expand_with(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, ConfigError> {
    let value_of = |name: &str| {
        lookup(name).ok_or_else(|| {
            ConfigError::new(format!("`{text}` needs the environment variable {name}"))
                .help(format!("set {name}, or write `$${{{name}}}` to keep that text as it is"))
        })
    };
    let mut expanded = String::new();
    let mut rest = text;
    if text.starts_with("~/") {
        expanded += &value_of("HOME")?;
        rest = &text[1..];
    }
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(literal) = before.strip_suffix('$') {
            expanded += literal;
            expanded += "${";
            rest = after;
            continue;
        }
        let Some((name, after_name)) = after.split_once('}') else {
            let error = ConfigError::new(format!("`{text}` has a `${{` without a `}}`"));
            return Err(error.help("close it, or write `$${` for a literal `${`"));
        };
        expanded += before;
        expanded += &value_of(name)?;
        rest = after_name;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Result<String, ConfigError> {
        expand_with(text, |name| match name {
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
}
