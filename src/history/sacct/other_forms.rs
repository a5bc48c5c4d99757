//! Names the form of a file that is not sacct's parsable or JSON output.

use super::columns::advice;
use crate::history::swf;
use crate::input::BinaryForm;

/// Returns the cause of a refusal, if a file that begins with `head` is certainly in another form.
pub fn recognise(head: &[u8]) -> Option<String> {
    let mut lines = head.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let (first, second) = (lines.next()?, lines.next().unwrap_or_default());
    if let Some(form) = BinaryForm::of(first) {
        return Some(format!("it is {}; {}", form.name, form.advice.map_or_else(advice, String::from)));
    }
    let is_underline = second.starts_with(b"--") && second.contains(&b' ') && second.iter().all(|b| b"- ".contains(b));
    let form = if is_underline && !first.contains(&b'|') {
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
