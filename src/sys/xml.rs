//! XML files that people write, such as POMs and Maven's `settings.xml`.

use std::path::Path;

use anyhow::{Result, anyhow};
use encoding_rs::{Encoding, UTF_8};
use quick_xml::DeError;
use quick_xml::de::Deserializer;
use quick_xml::events::Event;
use serde::de::DeserializeOwned;

use super::error::ConfigError;
use super::{files, text_file};

/// Reads a file in the encoding that its byte-order mark or its XML declaration names, or else as UTF-8.
///
/// No error quotes the file, because it may contain passwords.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let name = files::display(path);
    let Some(xml) = decode(&text_file::read_bytes(path)?) else {
        let error = ConfigError::new(format!("{name} is not UTF-8 text, nor text in an encoding that it declares"));
        return Err(error.help("save it as UTF-8, or name its encoding in the XML declaration").into());
    };
    parse(&xml, &name)
}

/// Decodes a document. Returns `None` if its encoding is unknown, or its bytes are not valid in that encoding.
fn decode(bytes: &[u8]) -> Option<String> {
    let encoding = match declared_encoding(bytes) {
        // A declaration that was readable as ASCII cannot really be UTF-16, so `output_encoding` maps UTF-16 to UTF-8.
        Some(label) if !bytes.is_ascii() => Encoding::for_label(label.as_bytes())?.output_encoding(),
        _ => UTF_8,
    };
    // A byte-order mark overrides `encoding`.
    let (xml, _, is_malformed) = encoding.decode(bytes);
    // XML allows no NUL. A file with one is usually UTF-16 without a byte-order mark.
    if is_malformed || xml.contains('\0') { None } else { Some(xml.into_owned()) }
}

/// Returns the `encoding` of the XML declaration at the start of a document.
fn declared_encoding(bytes: &[u8]) -> Option<String> {
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(bytes).read_event() else { return None };
    Some(declaration.encoding()?.ok()?.into_owned())
}

/// Parses a document. The parser's own error messages are replaced, because they could quote a password.
fn parse<T: DeserializeOwned>(xml: &str, name: &str) -> Result<T> {
    let mut deserializer = Deserializer::from_str(xml);
    let error = match T::deserialize(&mut deserializer) {
        Ok(document) => return Ok(document),
        Err(error) => error,
    };
    let offset = deserializer.get_ref().get_ref().buffer_position() as usize;
    let line = 1 + xml.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    Err(match error {
        DeError::MissingField(element) => anyhow!("{name} is missing the element <{element}>"),
        DeError::DuplicateField(element) => anyhow!("{name} repeats the element <{element}> near line {line}"),
        DeError::InvalidXml(_) | DeError::UnexpectedEof => anyhow!("{name} is not well-formed XML near line {line}"),
        _ => anyhow!("{name} has unexpected content near line {line}"),
    })
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Person {
        name: String,
    }

    fn name_in(bytes: &[u8]) -> Result<String> {
        let dir = files::private_temp_dir()?;
        let path = dir.path().join("person.xml");
        files::write(&path, bytes)?;
        Ok(read::<Person>(&path)?.name)
    }

    #[test]
    fn the_declaration_or_the_byte_order_mark_decides_the_encoding() {
        let latin1 = b"<?xml version='1.0' encoding='ISO-8859-1'?><p><name>Ren\xe9</name></p>";
        let marked = "\u{feff}<?xml version='1.0' encoding='UTF-16'?><p><name>René</name></p>";
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [latin1.as_slice(), &utf16, marked.as_bytes(), "<p><name>René</name></p>".as_bytes()] {
            assert_eq!(name_in(bytes).unwrap(), "René");
        }
    }

    #[test]
    fn an_encoding_is_never_guessed() {
        let undeclared = b"<p><name>Ren\xe9</name></p>";
        let unknown = b"<?xml version='1.0' encoding='other'?><p><name>Ren\xe9</name></p>";
        for bytes in [undeclared.as_slice(), unknown] {
            assert!(name_in(bytes).unwrap_err().to_string().contains("is not UTF-8 text"));
        }
    }

    #[test]
    fn an_error_names_the_line_or_the_element_and_quotes_nothing() {
        let message = |xml| format!("{:#}", parse::<Person>(xml, "a.xml").unwrap_err());
        assert_eq!(message("<p>\n<name>a</secret></p>"), "a.xml is not well-formed XML near line 2");
        assert_eq!(message("<p><name>a&secret;</name></p>"), "a.xml is not well-formed XML near line 1");
        assert_eq!(message("<p><other>secret</other></p>"), "a.xml is missing the element <name>");
    }
}
