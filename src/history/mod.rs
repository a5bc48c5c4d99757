//! Reads past jobs from sacct's output and from workload traces, and imports them.

mod import;
pub mod sacct;
pub mod swf;

use std::io::{self, BufRead, BufReader, Read};

pub use import::{Error as ImportError, Import, ImportEvent, Summary, follows_resize};

/// Returns the text of a file, which may be gzipped.
pub fn text<'a>(bytes: impl Read + Send + 'a) -> io::Result<impl BufRead + Send + 'a> {
    let mut bytes = BufReader::new(bytes);
    let is_gzipped = bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let plain: Box<dyn Read + Send + 'a> =
        if is_gzipped { Box::new(flate2::bufread::MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    Ok(BufReader::with_capacity(1 << 16, crate::input::decoded(plain)))
}
