//! Names the form of a file that is not sacct's parsable or JSON output.

use super::columns::advice;
use crate::history::swf;

/// The first bytes of each kind of file that must be unpacked or saved anew, and what to do with it.
const PACKED: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "it is a zip file or a workbook; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is a workbook; save it as CSV"),
    (b"\xfd7zXZ\0", "it is compressed with xz; unpack it, or use gzip"),
    (b"BZh9", "it is compressed with bzip2; unpack it, or use gzip"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it, or use gzip"),
];

/// Returns the cause of a refusal, if a file that begins with `head` is certainly in another form.
pub fn recognise(head: &[u8]) -> Option<String> {
    if let Some((_, cause)) = PACKED.iter().find(|(mark, _)| head.starts_with(mark)) {
        return Some((*cause).into());
    }
    let mut lines = head.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let (first, second) = (lines.next()?, lines.next().unwrap_or_default());
    let is_underline = second.starts_with(b"--") && second.contains(&b' ') && second.iter().all(|b| b"- ".contains(b));
    let form = if first.contains(&0) {
        "it is not text"
    } else if is_underline && !first.contains(&b'|') {
        "it has columns of fixed width, in which sacct cuts long values short"
    } else if first == b"[" || first.starts_with(b"[{") {
        "it is a JSON list, and sacct --json prints an object"
    } else if first.starts_with(b"JobId=") {
        "it is a job completion log or the output of scontrol"
    } else if first.starts_with(b";") && swf::begins(head) {
        "it is a workload trace, which only `bursar replay` reads"
    } else {
        return None;
    };
    Some(format!("{form}; {}", advice()))
}
