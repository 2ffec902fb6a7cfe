//! Reads the log of a child process. A log may have any size, so only a bounded part is ever in memory.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::Result;

use super::digest::Sha256;
use super::text;

/// The most bytes that are taken as one line. A longer line is split.
const LONGEST_LINE: u64 = 4096;
/// The most bytes that are read from the end of a log.
const LONGEST_TAIL: u64 = 64 << 10;
/// How many bytes of a log are searched for secrets at once.
const MASKED_AT_ONCE: usize = 1 << 20;
/// The most characters that the name of a log takes from its subject.
const LONGEST_NAME: usize = 150;
/// How many lines an excerpt shows before the first error, and from it on.
const LINES_BEFORE: usize = 3;
const LINES_AFTER: usize = 15;
/// What compilers, linkers, build tools and shells print with an error.
const ERROR_MARKS: [&str; 11] = [
    "error:",
    "error[",
    "Error:",
    "ERROR:",
    "CMake Error",
    "undefined reference",
    "panicked at",
    ": not found",
    "command not found",
    "Traceback (most recent call last)",
    ": *** ",
];

/// Returns the file name for the log of `subject`, such as a test, which may be of any length and have any character.
pub fn name(subject: &str) -> String {
    let dotted = subject.replace("::", ".");
    let plain: String = dotted.chars().filter(|c| text::is_name_char(*c)).take(LONGEST_NAME).collect();
    if plain == dotted { format!("{plain}.log") } else { format!("{plain}-{}.log", Sha256::of(subject).short()) }
}

/// Reads the next line, with its line break if it has one. Returns `None` at the end.
pub fn next_line(reader: &mut impl BufRead) -> Option<String> {
    let mut bytes = Vec::new();
    let count = reader.take(LONGEST_LINE).read_until(b'\n', &mut bytes).ok()?;
    if count == 0 { None } else { Some(String::from_utf8_lossy(&bytes).into_owned()) }
}

/// Returns the lines of a log one by one, without their line breaks.
pub fn lines(path: &Path) -> Result<impl Iterator<Item = String> + use<>> {
    let mut reader = BufReader::new(fs_err::File::open(path)?);
    Ok(std::iter::from_fn(move || Some(next_line(&mut reader)?.trim_end_matches(['\r', '\n']).to_owned())))
}

/// Returns the end of a log, exactly as it was written.
pub fn end(path: &Path) -> Result<String> {
    let mut file = fs_err::File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(LONGEST_TAIL);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(LONGEST_TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the last `count` lines of a log, or fewer if they are very long.
pub fn tail(path: &Path, count: usize) -> Result<String> {
    Ok(text::tail(&end(path)?, count))
}

/// Overwrites each of the `secrets` in a log with asterisks, since CI jobs upload their logs.
pub fn mask(path: &Path, secrets: &[String]) -> Result<()> {
    let Some(longest) = secrets.iter().map(String::len).max() else { return Ok(()) };
    let mut file = fs_err::OpenOptions::new().read(true).write(true).open(path)?;
    // Each piece is read with the start of the next, as a secret may lie across the boundary.
    for start in (0..file.metadata()?.len()).step_by(MASKED_AT_ONCE) {
        let mut piece = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        (&mut file).take((MASKED_AT_ONCE + longest) as u64).read_to_end(&mut piece)?;
        for secret in secrets {
            for offset in memchr::memmem::find_iter(&piece, secret) {
                file.seek(SeekFrom::Start(start + offset as u64))?;
                file.write_all("*".repeat(secret.len()).as_bytes())?;
            }
        }
    }
    Ok(())
}

/// Returns the first error among `lines` with a few lines around it or, if no line looks like an error, the last lines.
pub fn first_error(mut lines: impl Iterator<Item = String>) -> String {
    let mut recent = VecDeque::new();
    while let Some(line) = lines.next() {
        if ERROR_MARKS.iter().any(|mark| line.contains(mark)) {
            let before = recent.split_off(recent.len().saturating_sub(LINES_BEFORE));
            let excerpt = before.into_iter().chain([line]).chain(lines.take(LINES_AFTER - 1));
            return text::join(excerpt, "\n").trim_end().to_owned();
        }
        if recent.len() == LINES_AFTER {
            recent.pop_front();
        }
        recent.push_back(line);
    }
    text::join(recent, "\n").trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_it_lies() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let filler = "x".repeat(MASKED_AT_ONCE - 10);
        fs_err::write(log.path(), format!("hunter2{filler}hunter2 hunter2")).unwrap();
        mask(log.path(), &["hunter2".to_owned()]).unwrap();
        assert!(fs_err::read_to_string(log.path()).unwrap() == format!("*******{filler}******* *******"));
    }

    #[test]
    fn each_subject_gets_a_plain_file_name_of_its_own() {
        assert_eq!(name("math::adds"), "math.adds.log");
        assert_ne!(name("a/b"), name("a b"));
        assert!(text::is_plain_name(&name(&"a/../".repeat(200))) && name(&"a".repeat(999)).len() < 255);
    }

    fn numbered(range: std::ops::Range<u32>) -> impl Iterator<Item = String> {
        range.map(|number| format!("line {number}"))
    }

    #[test]
    fn the_first_error_is_shown_however_much_follows_it() {
        let errors = ["a.c:1:1: error: first".to_owned()].into_iter().chain(numbered(100..900));
        let excerpt = first_error(numbered(0..50).chain(errors).chain(["b.c:1:1: error: second".to_owned()]));
        assert!(excerpt.starts_with("line 47\nline 48\nline 49\na.c:1:1: error: first\nline 100\n"), "{excerpt}");
        assert!(excerpt.ends_with("line 113"), "{excerpt}");
    }

    #[test]
    fn a_log_without_a_recognised_error_gives_its_end() {
        assert_eq!(first_error(numbered(0..50)), text::join(numbered(35..50), "\n"));
    }

    #[test]
    fn an_endless_line_is_read_in_pieces() {
        let mut reader = BufReader::new(std::io::repeat(b'x'));
        assert_eq!(next_line(&mut reader).unwrap().len(), 4096);
    }
}
