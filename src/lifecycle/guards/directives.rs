//! Finds the preprocessor directives of a source file. It understands comments, literals and continued lines.

/// The prefixes that make a C++ string literal a raw one.
const RAW_STRING_PREFIXES: [&str; 5] = ["R", "LR", "uR", "UR", "u8R"];

/// One directive, such as `#if A > 1`.
#[derive(Debug)]
pub struct Directive {
    /// The line of its `#`, counted from 1.
    pub line: usize,
    /// The line on which it ends.
    pub last_line: usize,
    /// The word after the `#`.
    pub name: String,
    /// The text after the name, with a space in place of each comment.
    pub arguments: String,
}

/// A source text in which each line that ends in a backslash is joined to the next.
#[derive(Debug)]
struct JoinedText {
    /// The joined text, which always ends in a newline.
    text: String,
    /// The offset in `text` at which each original line starts.
    line_starts: Vec<usize>,
}

impl JoinedText {
    fn new(source: &str) -> Self {
        let mut text = String::new();
        let mut line_starts = Vec::new();
        for line in source.lines() {
            line_starts.push(text.len());
            // Compilers also join lines that have white space after the backslash.
            if let Some(continued) = line.trim_end().strip_suffix('\\') {
                text.push_str(continued);
            } else {
                text.push_str(line);
                text.push('\n');
            }
        }
        text.push('\n');
        Self { text, line_starts }
    }

    /// Returns the number of the original line that contains `offset`.
    fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// Parses the `code` of one joined line, which lies between the offsets `start` and `end`, if it is a directive.
    fn directive(&self, code: &str, start: usize, end: usize) -> Option<Directive> {
        // `%:` is the digraph for `#`.
        let body = code.strip_prefix('#').or(code.strip_prefix("%:"))?.trim();
        let (name, arguments) = body.split_at(body.find(|c| !is_identifier_char(c)).unwrap_or(body.len()));
        Some(Directive {
            line: self.line_at(start),
            last_line: self.line_at(end),
            name: name.to_owned(),
            arguments: arguments.trim().to_owned(),
        })
    }
}

/// Returns the directives of a source text, in order.
pub fn scan(source: &str) -> Vec<Directive> {
    let joined = JoinedText::new(source);
    let mut directives = Vec::new();
    // The current line so far, from its first token on, and the offset of that token.
    let mut code = String::new();
    let mut code_start = 0;
    let mut offset = 0;
    while let Some(next) = joined.text[offset..].chars().next() {
        let rest = &joined.text[offset..];
        if next == '\n' {
            directives.extend(joined.directive(&code, code_start, offset));
            code.clear();
            offset += 1;
        } else if let Some(length) = comment_length(rest) {
            if !code.is_empty() {
                code.push(' ');
            }
            offset += length;
        } else if code.is_empty() && next.is_whitespace() {
            offset += next.len_utf8();
        } else {
            if code.is_empty() {
                code_start = offset;
            }
            let length = literal_length(rest, &code).unwrap_or(next.len_utf8());
            code.push_str(&rest[..length]);
            offset += length;
        }
    }
    directives
}

fn is_identifier_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Returns the length of the comment at the start of `rest`, if there is one.
fn comment_length(rest: &str) -> Option<usize> {
    if rest.starts_with("//") {
        return rest.find('\n');
    }
    match rest.strip_prefix("/*")?.find("*/") {
        Some(body_length) => Some(body_length + "/**/".len()),
        // A comment that is never closed runs up to the text's final newline.
        None => Some(rest.len() - 1),
    }
}

/// Returns the length of the string or character literal at the start of `rest`, if there is one.
///
/// `before` is the line up to `rest`. It reveals a raw string's prefix, or a `'` that separates digits, as in `1'000`.
fn literal_length(rest: &str, before: &str) -> Option<usize> {
    let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let word_before = before.rsplit(|c| !is_identifier_char(c) && c != '\'').next().unwrap_or_default();
    let is_digit_separator = quote == '\'' && word_before.starts_with(|c: char| c.is_ascii_digit());
    if is_digit_separator {
        None
    } else if quote == '"' && RAW_STRING_PREFIXES.contains(&word_before) {
        raw_string_length(rest)
    } else {
        quoted_length(rest, quote)
    }
}

/// Returns the length of the `"delimiter(…)delimiter"` at the start of `rest`.
fn raw_string_length(rest: &str) -> Option<usize> {
    let delimiter = rest[1..].split('(').next()?;
    let closing = format!("){delimiter}\"");
    Some(rest.find(&closing)? + closing.len())
}

/// Returns the length of the literal at the start of `rest`, which runs to the next `quote` that is not escaped.
fn quoted_length(rest: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    for (offset, c) in rest.char_indices().skip(1) {
        if is_escaped {
            is_escaped = false;
        } else if c == '\\' {
            is_escaped = true;
        } else if c == quote {
            return Some(offset + 1);
        } else if c == '\n' {
            // A quote that is never closed, such as an apostrophe in an `#error`, ends with its line.
            return Some(offset);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(directive: &Directive) -> String {
        format!("{}-{} {}: {}", directive.line, directive.last_line, directive.name, directive.arguments)
    }

    fn found(source: &str) -> Vec<String> {
        scan(source).iter().map(describe).collect()
    }

    #[test]
    fn a_directive_spans_continued_lines_and_comments() {
        let source = "int a;\n /* x */ # if(A) \\  \n&& B/* y\n*/C // z\n%:endif";
        assert_eq!(found(source), ["2-4 if: (A) && B C", "5-5 endif: "]);
    }

    #[test]
    fn a_hash_in_a_comment_or_a_literal_starts_no_directive() {
        for source in ["/*\n#if A\n*/", "// \\\n#if A", "s = R\"x(\n#if A )\"\n#if B\n)x\";", "a #if A", "/*\n#if A"] {
            assert_eq!(found(source), [""; 0], "{source}");
        }
    }

    #[test]
    fn a_literal_hides_a_comment_opener_and_a_stray_quote_hides_no_later_line() {
        for line in ["s = \"\\\"/*\";", "c = '\"'; s = \"/*\";", "n = 1'000; s = \"'/*\";", "it's"] {
            assert_eq!(found(&format!("{line}\n#else")), ["2-2 else: "], "{line}");
        }
    }
}
