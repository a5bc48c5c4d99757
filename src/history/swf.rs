//! Reads the Standard Workload Format of the Parallel Workloads Archive, which has a line of 18 numbers for each job.

use std::io::{BufRead, Read};
use std::ops::ControlFlow;

use super::sacct::Unreadable;
use crate::job::{Shown, UnixTime};

const LONGEST_LINE: usize = 1 << 16;
const TEN_YEARS: u64 = 3653 * 86_400;
/// This time is in the year 2286.
const LAST_TIME: u64 = 10_000_000_000;
/// Slurm cannot count more CPUs than this.
const MOST_CPUS: u64 = u32::MAX as u64;
const ANY: u64 = u64::MAX;

/// The name of each field, and its largest value.
static FIELDS: [(&str, u64); 18] = [
    ("job number", ANY),
    ("submit time", LAST_TIME),
    ("wait time", TEN_YEARS),
    ("run time", TEN_YEARS),
    ("allocated processors", MOST_CPUS),
    ("average CPU time", ANY),
    ("used memory", ANY),
    ("requested processors", MOST_CPUS),
    ("requested time", ANY),
    ("requested memory", ANY),
    ("status", 5),
    ("user", ANY),
    ("group", ANY),
    ("executable", ANY),
    ("queue", ANY),
    ("partition", ANY),
    ("preceding job", ANY),
    ("think time", ANY),
];
/// The positions of the fields that are averages for each processor, and so may have fractions.
const AVERAGES: [usize; 3] = [5, 6, 9];

/// A job that ran. If its line lacks a request, the job is taken to have asked for what it used.
#[derive(Debug, PartialEq)]
pub struct Job {
    pub submitted: UnixTime,
    pub start: UnixTime,
    pub seconds: u64,
    pub cpus: u64,
    pub asked_cpus: u64,
    pub asked_seconds: u64,
    /// This is 0 if the line gives no memory.
    pub kilobytes_per_cpu: u64,
    /// The state, as sacct would name it.
    pub state: &'static str,
    pub user: Option<u64>,
    pub group: Option<u64>,
    pub queue: Option<u64>,
    pub partition: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub enum Row {
    Ran(Job),
    NeverRan,
    /// The line is one part of a job that was swapped out. Another line has the whole job.
    Part,
    /// The line cannot be read, for this cause.
    Bad(String),
}

/// Says whether a file that begins with `head` is in this format.
pub fn begins(head: &[u8]) -> bool {
    let mut lines = head.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let is_numbers = |line: &[u8]| line.iter().all(|byte| b"0123456789-., \t\r".contains(byte));
    lines
        .find(|line| !line.starts_with(b";") || line.starts_with(b"; Version:"))
        .map_or(head.contains(&b';'), |line| line.starts_with(b";") || is_numbers(line))
}

/// Calls `visit` with the line number and the meaning of each row, until `visit` breaks. It returns whether the header
/// gave the start time of the trace.
pub fn read(mut text: impl BufRead, mut visit: impl FnMut(usize, Row) -> ControlFlow<()>) -> Result<bool, Unreadable> {
    let mut origin = None;
    let mut bytes = Vec::new();
    for line in 1.. {
        let unreadable = |cause: String| Unreadable { line, cause };
        bytes.clear();
        let length = text.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut bytes);
        match (length.map_err(|error| unreadable(error.to_string()))?, bytes.trim_ascii()) {
            (0, _) => break,
            (_, content) if content.contains(&b'\r') => {
                return Err(unreadable("its lines end in a bare carriage return; save it with LF or CRLF".into()));
            }
            (LONGEST_LINE, _) => return Err(unreadable(format!("a line has at most {} KiB", LONGEST_LINE >> 10))),
            (_, []) => {}
            (_, [b';', comment @ ..]) => origin = start_time(comment).map_err(unreadable)?.or(origin),
            (_, content) => {
                let row = fields(content).and_then(|fields| row(fields, origin.unwrap_or(0)));
                if visit(line, row.unwrap_or_else(Row::Bad)).is_break() {
                    break;
                }
            }
        }
    }
    Ok(origin.is_some())
}

fn start_time(comment: &[u8]) -> Result<Option<u64>, String> {
    let comment = String::from_utf8_lossy(comment);
    let entry = comment.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case("UnixStartTime"));
    let Some(value) = entry.map(|(_, value)| value.trim()) else { return Ok(None) };
    let time = value.parse().ok().filter(|time| *time <= LAST_TIME);
    time.map(Some).ok_or_else(|| format!("UnixStartTime `{}` is not a number of seconds since 1970", Shown(value)))
}

/// Returns `None` if `word` is no number, and `Some(None)` for an unknown value. The format writes that as -1, and some
/// traces use other negative numbers.
fn number(word: &[u8], may_have_fraction: bool) -> Option<Option<u64>> {
    if word == b"-1" {
        return Some(None);
    }
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let (whole, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let is_number = match rest {
        [] | b".0" | b".00" => true,
        [b'.', fraction @ ..] => may_have_fraction && fraction.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    let value = || whole.iter().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'));
    (is_number && (1..=18).contains(&whole.len())).then(|| (unsigned.len() == word.len()).then(value))
}

/// Traces pad their columns, so splitting at each space would mostly yield empty words.
fn words(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (word, after) = rest.split_at(rest.iter().position(|byte| *byte <= b' ').unwrap_or(rest.len()));
        rest = &after[after.iter().position(|byte| *byte > b' ').unwrap_or(after.len())..];
        (!word.is_empty()).then_some(word)
    })
}

fn fields(line: &[u8]) -> Result<[Option<u64>; 18], String> {
    let mut values = [None; 18];
    let mut unread = words(line);
    for (at, value) in values.iter_mut().enumerate() {
        let read = unread.next().and_then(|word| number(word, AVERAGES.contains(&at)));
        *value = read.filter(|value| *value <= Some(FIELDS[at].1)).ok_or_else(|| describe_error(line, at))?;
    }
    unread.next().map_or(Ok(values), |_| Err(describe_error(line, 0)))
}

#[cold]
fn describe_error(line: &[u8], at: usize) -> String {
    let words: Vec<&[u8]> = words(line).collect();
    if words.len() != FIELDS.len() {
        return format!("a job has 18 fields with spaces between them, and this line has {}", words.len());
    }
    let (name, most) = FIELDS[at];
    let cause = match number(words[at], AVERAGES.contains(&at)) {
        Some(_) => format!("and may be at most {most}"),
        None => "which is not a whole number".into(),
    };
    format!("field {} ({name}) is `{}`, {cause}", at + 1, Shown(&String::from_utf8_lossy(words[at])))
}

fn row(fields: [Option<u64>; 18], origin: u64) -> Result<Row, String> {
    let [_, submit, wait, run, cpus, _, memory, asked_cpus, asked_time, asked_memory, status, ..] = fields;
    let [.., user, group, _, queue, partition, _, _] = fields;
    let known = |value: Option<u64>| value.filter(|value| *value > 0);
    let state = match status {
        Some(2..=4) => return Ok(Row::Part),
        Some(0) => "FAILED",
        Some(5) => "CANCELLED",
        _ => "COMPLETED",
    };
    let (Some(seconds), Some(cpus)) = (known(run), known(cpus.or(asked_cpus))) else { return Ok(Row::NeverRan) };
    let submitted = origin + submit.ok_or("it ran, but has no submit time")?;
    Ok(Row::Ran(Job {
        submitted: submitted as UnixTime,
        start: (submitted + wait.unwrap_or(0)) as UnixTime,
        seconds,
        cpus,
        asked_cpus: known(asked_cpus).unwrap_or(cpus),
        // Converters write "no limit" as the largest integer that they have.
        asked_seconds: known(asked_time).filter(|seconds| *seconds <= TEN_YEARS).unwrap_or(seconds),
        kilobytes_per_cpu: known(asked_memory).or(memory).unwrap_or(0),
        state,
        user,
        group,
        queue,
        partition,
    }))
}
