//! Finds the functions and variables that C source text declares for other files to use.
//!
//! It reads only the top level, and needs no types: a name is declared if it stands where a declarator's name does.

use std::collections::BTreeSet;

/// The words that are followed by parentheses without being the name of a function.
const ANNOTATIONS: [&str; 14] = [
    "_Alignas",
    "_Atomic",
    "_Pragma",
    "__asm",
    "__asm__",
    "__attribute",
    "__attribute__",
    "__declspec",
    "__typeof__",
    "alignas",
    "asm",
    "noexcept",
    "throw",
    "typeof",
];
/// The words that show that a statement declares no symbol of the library.
const NOT_LINKED: [&str; 9] =
    ["_Static_assert", "__inline", "__inline__", "inline", "static", "static_assert", "template", "typedef", "using"];

/// The names that some text declares.
#[derive(Debug, Default, PartialEq)]
pub struct Names {
    pub functions: BTreeSet<String>,
    pub variables: BTreeSet<String>,
    /// The namespaces and classes of C++.
    pub scopes: BTreeSet<String>,
}

/// The language of some text. In C++, only what is `extern "C"` has a plain name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Cxx,
}

/// A token, or the tokens between a pair of brackets.
#[derive(Debug, PartialEq)]
enum Item<'a> {
    Token(&'a str),
    Group { bracket: &'a str, items: Vec<Item<'a>> },
}

/// Adds what `text` declares to `names`. Comments and preprocessor lines are skipped.
pub fn scan(text: &str, language: Language, names: &mut Names) {
    scan_block(&nest(tokens(text)), language, names);
}

/// Splits `text` into names, numbers, literals and single marks.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut tokens = Vec::new();
    let mut rest = text.trim_start_matches('\u{feff}').trim_start();
    while let Some(first) = rest.chars().next() {
        let length = if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").map_or(rest.len(), |end| end + 4)
        } else if first == '#' || rest.starts_with("//") {
            line_length(rest)
        } else if first == '"' || first == '\'' {
            literal_length(rest, first)
        } else if is_word(first) {
            rest.find(|c| !is_word(c)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        if first != '#' && !rest.starts_with("/*") && !rest.starts_with("//") {
            tokens.push(&rest[..length]);
        }
        rest = rest[length..].trim_start();
    }
    tokens
}

/// Returns the length of the line that `text` starts with. A backslash or an open comment continues it.
fn line_length(text: &str) -> usize {
    let mut length = 0;
    let mut is_in_comment = false;
    for line in text.split_inclusive('\n') {
        length += line.len();
        if text.starts_with('#') && (line.contains("/*") || line.contains("*/")) {
            is_in_comment = line.rfind("/*") > line.rfind("*/") && !line.contains('"');
        }
        if !is_in_comment && !line.trim_end().ends_with('\\') {
            break;
        }
    }
    length
}

/// Returns the length of the literal that `text` starts with. One that is not closed ends with its line.
fn literal_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == quote || character == '\n' {
            return index + 1;
        }
    }
    text.len()
}

/// Groups tokens by their brackets. A stray closing bracket is dropped, and so is whatever is nested absurdly deep.
fn nest(tokens: Vec<&str>) -> Vec<Item<'_>> {
    const MAX_DEPTH: usize = 64;
    let mut open: Vec<(&str, Vec<Item<'_>>)> = Vec::new();
    let mut items = Vec::new();
    let unclosed = std::iter::repeat_n("}", MAX_DEPTH);
    for token in tokens.into_iter().chain(unclosed) {
        match token {
            "(" | "[" | "{" if open.len() < MAX_DEPTH => open.push((token, std::mem::take(&mut items))),
            ")" | "]" | "}" => {
                if let Some((bracket, outer)) = open.pop() {
                    let inner = std::mem::replace(&mut items, outer);
                    items.push(Item::Group { bracket, items: inner });
                }
            }
            _ => items.push(Item::Token(token)),
        }
    }
    items
}

/// Scans the statements of a file, of a namespace or of an `extern` block.
fn scan_block(items: &[Item<'_>], language: Language, names: &mut Names) {
    let mut start = 0;
    for (index, item) in items.iter().enumerate() {
        let statement = &items[start..index];
        if matches!(item, Item::Group { bracket: "{", .. }) {
            names.scopes.extend(scope_name(statement, language).map(str::to_owned));
        }
        match (item, statement) {
            (Item::Token(";"), _) => {
                if language == Language::C || statement.contains(&Item::Token("\"C\"")) {
                    scan_declaration(statement, names);
                }
            }
            (Item::Group { bracket: "{", items }, [.., Item::Token("extern"), Item::Token(linkage)])
                if linkage.starts_with('"') =>
            {
                scan_block(items, if *linkage == "\"C\"" { Language::C } else { Language::Cxx }, names);
            }
            (Item::Group { bracket: "{", items }, _) if statement.contains(&Item::Token("namespace")) => {
                scan_block(items, language, names);
            }
            // This is the body of a function, which ends its statement.
            (Item::Group { bracket: "{", items }, [.., Item::Group { bracket: "(", .. }]) if !is_type(statement) => {
                let statements = items.split(|item| *item == Item::Token(";"));
                for inner in statements.filter(|inner| inner.first() == Some(&Item::Token("extern"))) {
                    scan_declaration(inner, names);
                }
            }
            _ => continue,
        }
        start = index + 1;
    }
}

/// Returns the name of the namespace or the class that a statement before a brace starts.
fn scope_name<'a>(statement: &[Item<'a>], language: Language) -> Option<&'a str> {
    match statement {
        [Item::Token("namespace" | "class"), Item::Token(name), ..] => Some(name),
        [Item::Token("struct"), Item::Token(name), ..] if language == Language::Cxx => Some(name),
        _ => None,
    }
}

/// Returns whether a statement that ends in parentheses starts a type, as `struct __attribute__((packed))` does.
fn is_type(statement: &[Item<'_>]) -> bool {
    matches!(statement, [.., Item::Token("struct" | "union" | "enum"), Item::Token(_), _])
}

/// Adds the names that one declaration declares.
fn scan_declaration(statement: &[Item<'_>], names: &mut Names) {
    if NOT_LINKED.iter().any(|word| statement.contains(&Item::Token(word))) {
        return;
    }
    for declarator in statement.split(|item| *item == Item::Token(",")) {
        let label = assembler_label(declarator);
        let (functions, variable) = declared_names(declarator);
        names.functions.extend(functions.into_iter().map(|name| label.unwrap_or(name).to_owned()));
        // Without `extern`, this may be a function whose type is a typedef.
        names.variables.extend(variable.map(|name| label.unwrap_or(name).to_owned()));
    }
}

/// Returns the symbol of a declarator that ends in `__asm__("symbol")`.
fn assembler_label<'a>(declarator: &[Item<'a>]) -> Option<&'a str> {
    declarator.windows(2).find_map(|pair| match pair {
        [Item::Token("asm" | "__asm" | "__asm__"), Item::Group { items, .. }] => match items.last()? {
            Item::Token(literal) => Some(literal.trim_matches('"')),
            Item::Group { .. } => None,
        },
        _ => None,
    })
}

/// Returns the functions that a declarator names or, if there are none, its variable.
///
/// It has one function at most, unless macros that were not expanded look like further ones.
fn declared_names<'a>(declarator: &[Item<'a>]) -> (Vec<&'a str>, Option<&'a str>) {
    let mut functions = Vec::new();
    let mut last_name = None;
    let mut items = declarator.iter().peekable();
    while let Some(item) = items.next() {
        let next = items.peek().copied();
        match item {
            Item::Token(word) if ANNOTATIONS.contains(word) => drop(items.next_if(|next| is_parenthesis(next))),
            Item::Token("struct" | "union" | "enum") => {
                last_name = None;
                while items.next_if(|next| matches!(next, Item::Token(word) if ANNOTATIONS.contains(word))).is_some() {
                    items.next();
                }
                items.next_if(|tag| matches!(tag, Item::Token(_)));
            }
            Item::Token(word) if word.starts_with(|c: char| c.is_alphabetic() || c == '_') => last_name = Some(*word),
            // In `int (*handler)(int)` and `int (open)(int)`, the first parentheses hold the name.
            Item::Group { bracket: "(", items: inner } if next.is_some_and(is_suffix) => {
                let (inner_functions, name) = declared_names(inner);
                if !inner_functions.is_empty() || inner.first() == Some(&Item::Token("*")) {
                    return (inner_functions, name);
                }
                last_name = name;
            }
            Item::Group { bracket: "(", .. } => functions.extend(last_name.take()),
            _ => {}
        }
    }
    let variable = last_name.filter(|_| functions.is_empty());
    (functions, variable)
}

fn is_parenthesis(item: &Item<'_>) -> bool {
    matches!(item, Item::Group { bracket: "(", .. })
}

/// Returns whether an item makes a function or an array of what stands before it.
fn is_suffix(item: &Item<'_>) -> bool {
    match item {
        // `[[` starts an attribute.
        Item::Group { bracket: "[", items } => !matches!(items.first(), Some(Item::Group { bracket: "[", .. })),
        _ => is_parenthesis(item),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::{test_util, text};

    /// Shows the functions, a bar, and the variables.
    fn declared(source: &str, language: Language) -> String {
        let mut names = Names::default();
        scan(source, language, &mut names);
        format!("{}|{}", text::join(names.functions, " "), text::join(names.variables, " "))
    }

    const HEADER: &str = r#"
        #define CALL(x) \
            hidden(x);
        #define LIMIT 1 /* not_this(); and
            nor_this(); */
        /* commented(); */ // also();
        typedef int (*callback)(int read);
        typedef struct { int (*member)(void); } table;
        struct __attribute__((packed)) point { int x; };
        enum mode { FAST = (1 << 2), SLOW };
        static inline int helper(int a) { extern int f(void); return inner(a, "}"); }
        callback_type y;
        struct forward;
        __attribute__((visibility("default"))) const struct point *a(callback f, int crc32), *b(void) [[deprecated]];
        int (c)(int) __attribute__((nonnull(1)));
        void (*d(int, void (*old)(int)))(int);
        int renamed(void) __asm__("" "e");
        extern const char *v, w[LIMIT];
        extern int (*x)(int);
        _Static_assert(sizeof(int) == 4, "int");
    "#;

    #[test]
    fn only_what_a_program_can_link_to_is_declared() {
        assert_eq!(declared(HEADER, Language::C), "a b c d e f|v w x y");
    }

    #[test]
    fn in_cxx_only_c_linkage_counts() {
        let source = r#"int mangled(); class k { void m(); }; inline void i() {} extern "C" int one();
            namespace n { extern "C" { int two() noexcept; extern "C++" { int three(); } } }"#;
        assert_eq!(declared(source, Language::Cxx), "one two|");
    }

    #[test]
    fn macros_that_are_not_expanded_do_not_hide_a_function() {
        let source =
            "#ifdef __cplusplus\nextern \"C\" {\n#endif\nBEGIN API(int) f(void) NONNULL(1);\nAPI int CALL g();";
        assert_eq!(declared(source, Language::C), "API NONNULL f g|");
    }

    #[test]
    fn damaged_text_never_yields_a_name_that_it_does_not_hold() {
        for damaged in test_util::mutate(HEADER.as_bytes(), 2000) {
            let source = String::from_utf8_lossy(&damaged);
            let mut names = Names::default();
            scan(&source, Language::C, &mut names);
            assert!(names.functions.iter().chain(&names.variables).all(|name| source.contains(name.as_str())));
        }
        assert_eq!(declared(&"(".repeat(1_000_000), Language::C), "|");
    }
}
