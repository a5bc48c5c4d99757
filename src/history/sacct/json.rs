//! Reads `sacct --json`, one job at a time. The layout differs between releases.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::columns::{self, Cells, Column};
use super::{Row, Unreadable, row};
use crate::calendar::Calendar;
use crate::input::decoded;
use crate::job::{Shown, spelling};

/// This is twice the largest script that Slurm takes by default.
const LARGEST_VALUE: usize = 8 << 20;

const PLACES: &[(Column, &str)] = &[
    (Column::JobIdRaw, "/job_id"),
    (Column::Sluid, "/sluid"),
    (Column::Cluster, "/cluster"),
    (Column::Account, "/account"),
    (Column::User, "/user"),
    (Column::Partition, "/partition"),
    (Column::Qos, "/qos"),
    (Column::Submit, "/time/submission"),
    (Column::Start, "/time/start"),
    (Column::End, "/time/end"),
    (Column::ElapsedRaw, "/time/elapsed"),
    (Column::TimeLimitRaw, "/time/limit"),
    (Column::NodeList, "/nodes"),
    (Column::Flags, "/flags"),
    (Column::Name, "/name"),
    (Column::Constraints, "/constraints"),
    (Column::WorkDir, "/working_directory"),
    (Column::Comment, "/comment/job"),
    (Column::Wckey, "/wckey/wckey"),
];

/// Writes a value as the parsable output would. From 23.02, a number may come as `{"set": true, "number": 5}`.
fn text(value: Option<&Value>) -> String {
    match value {
        Some(Value::String(text)) => text.clone(),
        // Older releases print Slurm's numbers for "no value" and "infinite" as they are. The float 12.0 is written as
        // 12.
        Some(Value::Number(number)) => number
            .as_f64()
            .filter(|number| ![-1.0, -2.0, f64::from(u32::MAX - 1), f64::from(u32::MAX)].contains(number))
            .map_or(String::new(), |number| number.to_string()),
        Some(Value::Array(items)) => items.iter().map(|item| text(Some(item))).collect::<Vec<String>>().join(" "),
        Some(wrapped @ Value::Object(_)) if wrapped["set"] == true && wrapped["infinite"] != true => {
            text(wrapped.get("number"))
        }
        _ => String::new(),
    }
}

fn interpret(job: &Value, calendar: &Calendar) -> Row {
    let at = |pointer: &str| text(job.pointer(pointer));
    let part_of = |whole: &str, mark: char, part: &str| {
        Some((at(whole), at(part)))
            .filter(|(whole, part)| whole != "0" && !whole.is_empty() && !part.is_empty())
            .map(|(whole, part)| format!("{whole}{mark}{part}"))
    };
    let label =
        part_of("/array/job_id", '_', "/array/task_id").or_else(|| part_of("/het/job_id", '+', "/het/job_offset"));
    let entry = |tres: &Value| {
        let (kind, name, count) = (text(tres.get("type")), text(tres.get("name")), text(tres.get("count")));
        (!count.is_empty()).then(|| format!("{kind}{}{name}={count}", if name.is_empty() { "" } else { "/" }))
    };
    let allocated = job
        .pointer("/tres/allocated")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(entry)
        .collect::<Vec<String>>()
        .join(",");
    // From 23.11 the state is a list: a base state, then flags.
    let state = at("/state/current");
    let state =
        ["REQUEUED", "RESIZING"].into_iter().find(|flag| state.contains(flag)).map_or(state.clone(), String::from);

    // If a job has no reservation, 21.08 gives the number 0 as its name.
    let reservation = text(job.pointer("/reservation/name").filter(|name| name.is_string()));

    let suspended = at("/time/suspended").parse().map(spelling::clock).unwrap_or_default();

    let placed = PLACES.iter().map(|(column, pointer)| (*column, at(pointer)));
    let texts: Vec<(Column, String)> = placed
        .chain([
            (Column::JobId, label.unwrap_or_default()),
            (Column::Tres, allocated),
            (Column::State, state),
            (Column::Reservation, reservation),
            (Column::Suspended, suspended),
        ])
        .collect();
    let mut cells: Cells<'_> = [None; columns::COUNT];
    for (column, text) in &texts {
        cells[*column as usize] = Some(text);
    }
    match ["/job_id", "/time/start", "/time/end"].into_iter().find(|pointer| job.pointer(pointer).is_none()) {
        Some(lacking) => Row::Bad(format!("this job has no `{}`", lacking[1..].replace('/', "."))),
        None => row::interpret(&cells, calendar),
    }
}

/// How far the parser has read.
struct Progress {
    line: Cell<usize>,
    /// The line on which the job that is being read began.
    job_line: Cell<Option<usize>>,
    /// The bytes that the present job, step or other value may still take.
    allowance: Cell<usize>,
}

impl Progress {
    /// Reads a value that has an allowance of its own, and costs the value around it nothing.
    fn separately<T>(&self, read: impl FnOnce() -> T) -> T {
        let outer = self.allowance.replace(LARGEST_VALUE);
        let value = read();
        self.allowance.set(outer);
        value
    }
}

/// The parser keeps a whole string in memory before anybody sees it, so the limit is enforced on its input.
struct Watched<'a, R> {
    text: R,
    progress: &'a Progress,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, Progress { line, job_line, allowance }) = (self.text.read(buffer)?, self.progress);
        let too_large =
            || io::Error::other(format!("a job, a step or any other value has at most {} MiB", LARGEST_VALUE >> 20));
        allowance.set(allowance.get().checked_sub(count).ok_or_else(too_large)?);
        for byte in &buffer[..count] {
            if *byte == b'\n' {
                line.set(line.get() + 1);
            } else if *byte == b'{' && job_line.get().is_none() {
                job_line.set(Some(line.get()));
            }
        }
        Ok(count)
    }
}

/// Visits the document, and then its list of jobs, which it counts.
struct Jobs<'a> {
    calendar: &'a Calendar,
    progress: &'a Progress,
    visit: &'a mut dyn FnMut(usize, Row) -> ControlFlow<()>,
    /// `visit` wants no more jobs. Only an error can stop the parser, and that error is not reported.
    is_stopped: bool,
}

impl<'de> DeserializeSeed<'de> for &mut Jobs<'_> {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<usize, D::Error> {
        source.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut Jobs<'_> {
    type Value = usize;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("the output of sacct --json, with its list of jobs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut document: A) -> Result<usize, A::Error> {
        let (mut jobs, mut errors, progress) = (None, Value::Null, self.progress);
        while let Some(key) = document.next_key::<String>()? {
            match key.as_str() {
                "jobs" => jobs = Some(document.next_value_seed(&mut *self)?),
                "errors" => errors = progress.separately(|| document.next_value())?,
                _ => progress.separately(|| document.next_value::<IgnoredAny>()).map(drop)?,
            }
        }
        match (jobs, errors.get(0)) {
            (None | Some(0), Some(error)) => {
                Err(Error::custom(format!("it has no jobs, and sacct's error {}", Shown(&error.to_string()))))
            }
            (None, None) => Err(Error::custom("it has no `jobs`, so it is not the output of sacct --json")),
            (Some(count), _) => Ok(count),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<usize, A::Error> {
        let (mut count, progress) = (0, self.progress);
        progress.job_line.set(None);
        while let Some(job) = progress.separately(|| jobs.next_element_seed(WithoutSteps(progress)))? {
            if count == 0 && job.get("job_state").is_some() && job.get("time").is_none() {
                return Err(Error::custom("it is the output of squeue or scontrol, and not of sacct --json"));
            }
            count += 1;
            if (self.visit)(progress.job_line.take().unwrap_or(0), interpret(&job, self.calendar)).is_break() {
                self.is_stopped = true;
                return Err(Error::custom("stopped"));
            }
        }
        Ok(count)
    }
}

/// Reads one job. It may have a million steps, and none is charged.
struct WithoutSteps<'a>(&'a Progress);

impl<'de> DeserializeSeed<'de> for WithoutSteps<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        source.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for WithoutSteps<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a job")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut job: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = job.next_key::<String>()? {
            match key.as_str() {
                "steps" => job.next_value_seed(Steps(self.0))?,
                _ => drop(fields.insert(key, job.next_value()?)),
            }
        }
        Ok(Value::Object(fields))
    }
}

/// Passes over a job's steps.
struct Steps<'a>(&'a Progress);

impl<'de> DeserializeSeed<'de> for Steps<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Steps<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of steps")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut steps: A) -> Result<(), A::Error> {
        while self.0.separately(|| steps.next_element::<IgnoredAny>())?.is_some() {}
        Ok(())
    }
}

pub fn read(
    text: impl Read,
    calendar: &Calendar,
    mut visit: impl FnMut(usize, Row) -> ControlFlow<()>,
) -> Result<(), Unreadable> {
    // A job's name may be in any encoding. A byte order mark makes the decoder replace what is not UTF-8.
    let text = BufReader::new(decoded("\u{feff}".as_bytes().chain(text)));
    let progress = &Progress { line: Cell::new(1), job_line: Cell::new(None), allowance: Cell::new(LARGEST_VALUE) };
    let mut source = serde_json::Deserializer::from_reader(Watched { text, progress });
    let mut jobs = Jobs { calendar, progress, visit: &mut visit, is_stopped: false };
    match source.deserialize_map(&mut jobs).and_then(|_| source.end()) {
        Err(error) if !jobs.is_stopped => Err(Unreadable { line: progress.line.get(), cause: error.to_string() }),
        _ => Ok(()),
    }
}
