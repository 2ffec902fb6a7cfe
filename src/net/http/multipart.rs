//! Encodes a form as `multipart/form-data`, without reading its files into memory.

use crate::archive::Blob;
use crate::sys::digest::Sha256;
use crate::sys::text;

/// The value of one field of a form.
#[derive(Debug)]
pub enum Field {
    Text(String),
    /// A file's name and its contents.
    File(String, Blob),
}

impl Field {
    /// Returns the text that the field puts in the form: its value, or its file's name.
    fn text(&self) -> &str {
        match self {
            Self::Text(value) => value,
            Self::File(file_name, _) => file_name,
        }
    }
}

/// Encodes fields, each given with its name, and returns the request's content type and the pieces of its body.
pub fn form(fields: &[(String, Field)]) -> (String, Vec<Blob>) {
    // The boundary must not occur in any field. A digest of all the fields' text cannot occur in that text. File
    // contents are not hashed or checked.
    let boundary = Sha256::of(text::join(fields.iter().map(|(_, field)| field.text()), "\n"));
    let mut pieces = Vec::new();
    for (name, field) in fields {
        let start = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        match field {
            Field::Text(value) => pieces.push(Blob::bytes(format!("{start}\r\n\r\n{value}\r\n"))),
            Field::File(file_name, contents) => {
                let file_name = text::one_line(file_name).replace('"', "%22");
                let headers = format!("{start}; filename=\"{file_name}\"\r\nContent-Type: application/octet-stream");
                pieces.push(Blob::bytes(format!("{headers}\r\n\r\n")));
                pieces.push(contents.clone());
                pieces.push(Blob::bytes("\r\n"));
            }
        }
    }
    pieces.push(Blob::bytes(format!("--{boundary}--\r\n")));
    (format!("multipart/form-data; boundary={boundary}"), pieces)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_lie_between_boundaries_and_a_file_name_cannot_leave_its_quotes() {
        let file = Field::File("a\"\r\nb".to_owned(), Blob::bytes("data"));
        let (content_type, pieces) =
            form(&[("key".to_owned(), Field::Text("value".to_owned())), ("f".to_owned(), file)]);
        let boundary = content_type.strip_prefix("multipart/form-data; boundary=").unwrap();
        let body: Vec<u8> = pieces.iter().flat_map(|piece| piece.read().unwrap()).collect();
        let expected = [
            "--B",
            "Content-Disposition: form-data; name=\"key\"",
            "",
            "value",
            "--B",
            "Content-Disposition: form-data; name=\"f\"; filename=\"a%22 b\"",
            "Content-Type: application/octet-stream",
            "",
            "data",
            "--B--",
            "",
        ];
        assert_eq!(String::from_utf8(body).unwrap().replace(boundary, "B"), expected.join("\r\n"));
    }
}
