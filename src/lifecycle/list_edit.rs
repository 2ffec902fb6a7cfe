//! Removes values from the lists of `[matrix]` as text, so that the comments and layout around them stay.

use std::cmp::Reverse;
use std::ops::Range;

use crate::plan::settings::{ListSpans, MatrixText};

/// The white space of TOML within a line.
const BLANKS: [char; 2] = [' ', '\t'];

/// Returns the text without the values for which `is_removed(axis, value)` is true. If a list becomes empty, its key is
/// removed too.
pub fn remove_values(matrix: &MatrixText, is_removed: impl Fn(&str, &str) -> bool) -> String {
    let mut text = matrix.source.text.clone();
    let mut cuts = Vec::new();
    for list in &matrix.lists {
        let removed = list.items.iter().filter(|item| is_removed(&list.axis, &item.value));
        let spans: Vec<Range<usize>> = removed.map(|item| item.span.clone()).collect();
        match spans.last() {
            Some(last) if spans.len() == list.items.len() => cuts.push(key_and_list(&text, list, last)),
            _ => cuts.extend(spans),
        }
    }
    // Cutting from the end keeps the earlier spans valid.
    cuts.sort_by_key(|span| Reverse(span.start));
    for span in cuts {
        text = cut(&text, span);
    }
    text
}

/// Returns the span of `key = [a, b]`, or of `key = a`, given the span of its last value.
fn key_and_list(text: &str, list: &ListSpans, last_value: &Range<usize>) -> Range<usize> {
    let has_brackets = text[list.key.end..last_value.start].contains('[');
    let end = if has_brackets { after_closing_bracket(text, last_value.end) } else { last_value.end };
    list.key.start..end
}

/// Returns the position after the first `]` from `start` on that is not in a comment.
fn after_closing_bracket(text: &str, start: usize) -> usize {
    let mut line_start = start;
    for line in text[start..].split_inclusive('\n') {
        let code = line.split_once('#').map_or(line, |(code, _comment)| code);
        if let Some(column) = code.find(']') {
            return line_start + column + 1;
        }
        line_start += line.len();
    }
    line_start
}

/// Returns the text without `span`, without the comma that belongs to it, and without its line if nothing else is left
/// there.
fn cut(text: &str, span: Range<usize>) -> String {
    let before = &text[..span.start];
    let after = &text[span.end..];
    let trimmed_before = before.trim_end_matches(BLANKS);
    let after_comma = after.trim_start_matches(BLANKS).strip_prefix(',');
    let rest = after_comma.unwrap_or(after).trim_start_matches(BLANKS);

    let is_alone_on_its_line = trimmed_before.ends_with('\n') && rest.starts_with('\n');
    if is_alone_on_its_line {
        format!("{trimmed_before}{}", &rest[1..])
    } else if after_comma.is_none() {
        // This is the last value of its list, so remove the comma before it instead.
        format!("{}{after}", trimmed_before.strip_suffix(',').unwrap_or(before))
    } else if rest.starts_with('\n') {
        format!("{trimmed_before}{rest}")
    } else {
        format!("{before}{rest}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    const START: &str = "[matrix]\nbackend = 'gpu'\n";

    /// What is left of some lines of `[matrix]` without CUDA 9.2 and cuDNN 7.
    fn edited(lines: &str) -> String {
        let matrix = plan(&format!("{START}{lines}")).settings.matrix_file;
        let text = remove_values(&matrix, |_, value| value == "9.2" || value == "7");
        text.split_once(START).unwrap().1.to_owned()
    }

    #[test]
    fn a_value_takes_one_comma_with_it() {
        assert_eq!(edited("cuda = [9.2, 10.0, 10.1] # ours"), "cuda = [10.0, 10.1] # ours");
        assert_eq!(edited("cuda = [10.0,9.2,10.1]"), "cuda = [10.0,10.1]");
        assert_eq!(edited("cuda = [ 10.0, 9.2 ]"), "cuda = [ 10.0 ]");
        assert_eq!(edited("cuda = [10.0, 9.2,\n  10.1]"), "cuda = [10.0,\n  10.1]");
    }

    #[test]
    fn every_spelling_of_a_value_goes() {
        assert_eq!(edited("cuda = [9, 10.0, '9.2', \"9\"]"), "cuda = [10.0]");
    }

    #[test]
    fn a_line_goes_unless_it_has_a_comment() {
        assert_eq!(edited("cuda = [\n\t9.2,\n\t10.0,\n]"), "cuda = [\n\t10.0,\n]");
        assert_eq!(edited("cuda = [\n  10.0,\n  9.2\n]"), "cuda = [\n  10.0,\n]");
        assert_eq!(edited("cuda = [\n  9.2, # old\n  10.0,\n]"), "cuda = [\n  # old\n  10.0,\n]");
    }

    #[test]
    fn an_empty_list_goes_with_its_key() {
        for list in ["7", "[7]", "[\n  7, # see [1]\n]"] {
            assert_eq!(edited(&format!("cudnn = {list}\ncuda = [9.2, 10.0]\n")), "cuda = [10.0]\n");
        }
    }
}
