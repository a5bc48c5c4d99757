//! Recognises files that are not text.

#[derive(Clone, Copy)]
pub struct BinaryForm {
    pub name: &'static str,
    /// This says how to get at the text in the file, if it may have one.
    pub advice: Option<&'static str>,
}

const UNPACK: Option<&str> = Some("unpack it, or use gzip");

/// The first bytes of each kind of file, its name, and the advice.
const KNOWN: &[(&[u8], &str, Option<&str>)] = &[
    (b"PK\x03\x04", "a workbook or a zip file", Some("save it as CSV, or unpack it")),
    (b"\xd0\xcf\x11\xe0", "a workbook", Some("save it as CSV")),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh9", "compressed with bzip2", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"%PDF", "a PDF", None),
];

impl BinaryForm {
    /// `None` means that a file that begins with `head` may be text.
    pub fn of(head: &[u8]) -> Option<Self> {
        match KNOWN.iter().find(|(mark, ..)| head.starts_with(mark)) {
            Some(&(_, name, advice)) => Some(Self { name, advice }),
            None if head.contains(&0) => {
                Some(Self { name: "a binary file, or UTF-16 without a byte order mark", advice: None })
            }
            None => None,
        }
    }
}
