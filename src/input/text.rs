//! Reads files of limited size, and turns bytes into text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

const LARGEST_FILE: u64 = 32 << 20;

/// The bytes are read as UTF-8, unless a byte order mark names another encoding.
pub fn decoded<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes)
}

pub fn read_at_most(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    // The kind of file is checked first, because opening a pipe would wait for a writer.
    let file = fs::metadata(path)?;
    if !file.is_file() || file.len() > most_bytes {
        return Err(io::Error::other(format!("it is not a file of at most {} MiB", most_bytes >> 20)));
    }
    let mut bytes = Vec::new();
    File::open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    read_at_most(path, LARGEST_FILE)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    text_of(&*read_bytes(path)?)
}

pub fn text_of(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(source).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
