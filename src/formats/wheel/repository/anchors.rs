//! Reads the links of a Python index's HTML pages, which any server or person may have written.

const CLOSING_TAG: &str = "</a>";
const HREF: &str = "href=";
const YANKED: &str = "data-yanked";

/// One `<a>` element of a page.
#[derive(Clone, Debug, PartialEq)]
pub struct Anchor {
    /// The text of the link, which is the name of a file or a project.
    pub text: String,
    pub href: String,
    /// The reason of `data-yanked`, if the link has that attribute. It may be empty.
    pub yanked: Option<String>,
    /// The element as it was written, so that attributes such as `data-yanked` survive a rewrite of the page.
    pub html: String,
}

/// Finds the links of a page, in order. Tags and attributes may be in either case.
pub fn parse(page: &str) -> Vec<Anchor> {
    // Only ASCII letters change, so an offset in this copy is also one in the page.
    let lowercase = page.to_ascii_lowercase();
    let mut anchors = Vec::new();
    for (start, opening) in lowercase.match_indices("<a") {
        // Without whitespace after it, this is another tag such as `<abbr>`, or an anchor that is not a link.
        if !lowercase[start + opening.len()..].starts_with(|c: char| c.is_ascii_whitespace()) {
            continue;
        }
        let Some(length) = lowercase[start..].find(CLOSING_TAG) else { break };
        anchors.extend(parse_element(&page[start..start + length + CLOSING_TAG.len()]));
    }
    anchors
}

/// Parses one element from its `<a` to its `</a>`. Returns `None` if it has no quoted `href`.
fn parse_element(html: &str) -> Option<Anchor> {
    let lowercase = html.to_ascii_lowercase();
    let href = quoted(&html[lowercase.find(HREF)? + HREF.len()..])?;
    let yanked = lowercase.find(YANKED).map(|start| {
        let value = html[start + YANKED.len()..].strip_prefix('=').and_then(quoted);
        unescape(value.unwrap_or_default())
    });
    // An attribute such as `data-requires-python` may contain a `>`, so the text starts after the last one.
    let text = html[..html.len() - CLOSING_TAG.len()].rsplit('>').next()?;
    Some(Anchor { text: unescape(text.trim()), href: unescape(href), yanked, html: html.to_owned() })
}

/// Returns what is between the quote that `text` starts with and the next one.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    text[1..].split(quote).next()
}

/// Replaces references such as `&amp;`. Text with an invalid one stays as it is.
fn unescape(text: &str) -> String {
    match quick_xml::escape::unescape(text) {
        Ok(unescaped) => unescaped.into_owned(),
        Err(_) => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(page: &str) -> Vec<String> {
        parse(page).iter().map(|anchor| format!("{} -> {}", anchor.text, anchor.href)).collect()
    }

    #[test]
    fn a_link_may_be_in_upper_case_or_span_lines() {
        let page = "É<A HREF=\"One.whl\">One.whl</A><br>\n<a\n  href='two.whl'>\n two.whl\n</a><a\thref=\"3\">3</a>";
        assert_eq!(links(page), ["One.whl -> One.whl", "two.whl -> two.whl", "3 -> 3"]);
        assert_eq!(parse(page)[0].html, "<A HREF=\"One.whl\">One.whl</A>");
    }

    #[test]
    fn references_are_replaced_and_other_attributes_are_kept() {
        let element = r#"<a href="a.whl?x=1&amp;y=2" data-requires-python=">=3.8" data-yanked>a&#43;b.whl</a>"#;
        assert_eq!(links(element), ["a+b.whl -> a.whl?x=1&y=2"]);
        assert_eq!(parse(element)[0].html, element);
        assert_eq!(parse(element)[0].yanked.as_deref(), Some(""));
        assert_eq!(parse("<a href='a' data-yanked='a &lt; b'>a</a>")[0].yanked.as_deref(), Some("a < b"));
    }

    #[test]
    fn other_tags_and_anchors_without_a_link_are_ignored() {
        let page = r#"<abbr title="x">x</abbr><a name="top">top</a><a href="a">a</a><a href="unclosed">"#;
        assert_eq!(links(page), ["a -> a"]);
    }
}
