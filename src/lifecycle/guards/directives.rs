//! Finds the preprocessor directives of a source, past comments, strings and continued lines.

pub struct Directive {
    /// The line of its `#`, and that on which it ends.
    pub line: usize,
    pub last_line: usize,
    pub name: String,
    /// With a space in the place of each comment.
    pub rest: String,
}

pub fn scan(source: &str) -> Vec<Directive> {
    // Compilers also join lines that have white space after the backslash.
    let (mut text, mut starts) = (String::new(), Vec::new());
    for line in source.lines() {
        starts.push(text.len());
        text += &line.trim_end().strip_suffix('\\').map_or_else(|| format!("{line}\n"), str::to_owned);
    }
    text.push('\n');
    let line_at = |offset: usize| starts.partition_point(|start| *start <= offset);

    let (mut found, mut code, mut first, mut at) = (Vec::new(), String::new(), 0, 0);
    while let Some(next) = text[at..].chars().next() {
        let rest = &text[at..];
        let comment = match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n'),
            [b'/', b'*', ..] => Some(rest[2..].find("*/").map_or(rest.len() - 1, |end| end + 4)),
            _ => None,
        };
        let length = comment.or_else(|| literal(rest, &code)).unwrap_or(next.len_utf8());
        if next == '\n' {
            let line = std::mem::take(&mut code);
            if let Some(body) = line.strip_prefix('#').or(line.strip_prefix("%:")).map(str::trim) {
                let (name, rest) =
                    body.split_at(body.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(body.len()));
                found.push(Directive {
                    line: line_at(first),
                    last_line: line_at(at),
                    name: name.to_owned(),
                    rest: rest.trim().to_owned(),
                });
            }
        } else if !code.is_empty() {
            code += if comment.is_some() { " " } else { &rest[..length] };
        } else if comment.is_none() && !next.is_whitespace() {
            (first, code) = (at, rest[..length].to_owned());
        }
        at += length;
    }
    found
}

/// The length of the string or character literal that starts `rest`, which follows `before` on its line.
fn literal(rest: &str, before: &str) -> Option<usize> {
    let quote = rest.chars().next().filter(|c| ['"', '\''].contains(c))?;
    let word = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '\'').next().unwrap_or_default();
    if quote == '\'' && word.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    if quote == '"' && ["R", "LR", "uR", "UR", "u8R"].contains(&word) {
        let closing = format!("){}\"", rest[1..].split('(').next()?);
        return rest.find(&closing).map(|end| end + closing.len());
    }
    let mut chars = rest.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            // An apostrophe in an #error, say.
            '\n' => return Some(at),
            _ if c == quote => return Some(at + 1),
            _ => {}
        }
    }
    None
}
