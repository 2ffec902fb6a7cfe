//! An author as Cargo writes one, `Name <address>`, split into the two fields that wheels and POMs have.

use serde::Serialize;

use crate::sys::text;

#[derive(Debug, PartialEq, Serialize)]
pub struct Author {
    pub name: String,
    pub email: Option<String>,
}

impl Author {
    /// Splits off the address. All of the text is the name unless the address is a plain one, as PyPI refuses others.
    pub fn parse(author: &str) -> Self {
        match author.trim().strip_suffix('>').and_then(|start| start.rsplit_once('<')) {
            Some((name, email)) if !name.trim().is_empty() && is_plain_address(email) => {
                Self { name: name.trim().to_owned(), email: Some(email.to_owned()) }
            }
            _ => Self { name: author.to_owned(), email: None },
        }
    }
}

fn is_plain_address(address: &str) -> bool {
    let Some((user, domain)) = address.split_once('@') else { return false };
    let is_label = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_plain_user = user.split(['.', '+']).all(text::is_plain_name);
    is_plain_user && domain.contains('.') && domain.split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_address_is_split_off() {
        let author = Author::parse("The Demo Team <demo+ci@example.org>");
        assert_eq!(author, Author { name: "The Demo Team".into(), email: Some("demo+ci@example.org".into()) });
        for text in ["Team", "Team <https://example.org>", "Team <a at example.org>", "Team <a..b@example.org>"] {
            assert_eq!(Author::parse(text), Author { name: text.into(), email: None });
        }
    }
}
