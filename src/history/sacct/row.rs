//! Turns the cells of one row into a run.

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::columns::{COUNT, Cells, Column};
use super::{Ended, Row};
use crate::calendar::Calendar;
use crate::job::{
    Count, GresCounts, Name, Outcome, Resources, Run, RunKey, STATES, Shown, Submission, Text, TimeLimit, UnixTime,
    folded, spelling,
};

/// A row with a run of over ten years must be wrong.
const LONGEST_RUN: i64 = 3653 * 86_400;
/// The texts of these columns are stored, or are kept in memory for a whole batch.
const KEPT: [Column; 9] = [
    Column::JobId,
    Column::JobIdRaw,
    Column::Cluster,
    Column::Account,
    Column::User,
    Column::Uid,
    Column::Partition,
    Column::Qos,
    Column::Name,
];
const LONGEST_NAME: usize = 16 << 10;
const UNFINISHED: &[&str] = &[
    "PENDING",
    "RUNNING",
    "SUSPENDED",
    "CONFIGURING",
    "COMPLETING",
    "STOPPED",
    "SIGNALING",
    "STAGE_OUT",
    "REQUEUE_HOLD",
];

struct Reader<'a> {
    cells: &'a Cells<'a>,
    calendar: &'a Calendar,
}

/// The times that a cell can mean. They differ only in the hour that a clock change repeats.
#[derive(Clone, Copy)]
struct Readings {
    earlier: UnixTime,
    later: UnixTime,
}

impl Readings {
    fn exact(time: UnixTime) -> Self {
        Self { earlier: time, later: time }
    }

    fn plus(self, seconds: i64) -> Self {
        Self { earlier: self.earlier + seconds, later: self.later + seconds }
    }
}

pub fn interpret(cells: &Cells<'_>, calendar: &Calendar) -> Row {
    Reader { cells, calendar }.row().unwrap_or_else(Row::Bad)
}

/// Says whether sacct could have printed `text` in `column`.
pub fn could_be(column: Column, text: &str, calendar: &Calendar) -> bool {
    let mut cells: Cells<'_> = [None; COUNT];
    cells[column as usize] = Some(text);
    let reader = Reader { cells: &cells, calendar };
    match column {
        Column::JobId | Column::JobIdRaw => is_job_id(text),
        Column::Submit | Column::Start | Column::End => {
            !text.is_empty() && text != "0" && reader.time(column, "").is_ok()
        }
        Column::State => !text.is_empty() && reader.state().is_ok(),
        Column::Elapsed | Column::Suspended => duration(text).is_some(),
        _ if text.is_empty() => true,
        Column::TimeLimit | Column::TimeLimitRaw => reader.time_limit().is_ok(),
        Column::ElapsedRaw | Column::Uid | Column::Cpus | Column::Nodes => spelling::count(text).is_some(),
        Column::Tres => text.contains('='),
        _ => true,
    }
}

/// Says whether `id` is the id of a job, an array's task, a component or a step.
pub fn is_job_id(id: &str) -> bool {
    let rest = id.trim_start_matches(|digit: char| digit.is_ascii_digit());
    rest.len() < id.len()
        && (rest.is_empty() || (rest.starts_with(['_', '+', '.']) && rest.len() > 1))
        && !id.contains(' ')
}

/// Reads `[D-]H:M:S` or `M:S` as seconds. A bare number is refused, because its unit is not known.
fn duration(text: &str) -> Option<u64> {
    text.contains(':').then(|| spelling::seconds(text.split('.').next()?))?
}

impl<'a> Reader<'a> {
    fn has(&self, column: Column) -> bool {
        self.cells[column as usize].is_some()
    }

    /// Returns `None` if the column is missing or the cell is empty.
    fn text(&self, column: Column) -> Option<&'a str> {
        self.cells[column as usize].filter(|text| !text.is_empty())
    }

    fn value<T>(
        &self,
        column: Column,
        name: &str,
        what: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.text(column)
            .map(|text| read(text).ok_or_else(|| format!("{name} `{}` is not {what}", Shown(text))))
            .transpose()
    }

    fn name(&self, column: Column, name: &str) -> Result<&'a str, String> {
        let text = self.text(column).ok_or_else(|| format!("{name} is empty"))?;
        if text.contains(|letter: char| letter.is_control() || letter == '\u{fffd}') {
            Err(format!("{name} `{}` is not a name", Shown(text)))
        } else {
            Ok(text)
        }
    }

    fn time(&self, column: Column, name: &str) -> Result<Option<Readings>, String> {
        if self
            .text(column)
            .is_some_and(|text| ["unknown", "none", "0"].iter().any(|word| text.eq_ignore_ascii_case(word)))
        {
            return Ok(None);
        }
        self.value(column, name, "a time such as 2026-06-30T18:00:00", |text| {
            if !text.contains(':') {
                return text
                    .parse()
                    .ok()
                    .filter(|seconds| (100_000_000..10_000_000_000).contains(seconds))
                    .map(Readings::exact);
            }
            if let Some(instant) = (text.len() > 19).then(|| text.parse::<Timestamp>().ok()).flatten() {
                return (instant.as_second() >= 0).then(|| Readings::exact(instant.as_second()));
            }
            let local = text.parse::<DateTime>().or_else(|_| DateTime::strptime("%Y/%m/%d %H:%M:%S", text)).ok()?;
            let readings = self.calendar.zone.to_ambiguous_timestamp(local);
            let (earlier, later) = (readings.earlier().ok()?.as_second(), readings.later().ok()?.as_second());
            (earlier >= 0).then_some(Readings { earlier, later })
        })
    }

    /// Returns `None` if the job is unfinished, and an empty text if the row has no state.
    fn state(&self) -> Result<Option<&'static str>, String> {
        let word = self.text(Column::State).unwrap_or("").split([' ', '+']).next().unwrap_or("");
        if UNFINISHED.iter().any(|state| state.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        let known =
            STATES.iter().find(|state| state.eq_ignore_ascii_case(word)).copied().or(word.is_empty().then_some(""));
        known.map(Some).ok_or_else(|| format!("State `{}` is not one of Slurm's", Shown(word)))
    }

    /// Returns `None` if the row shows no allocation.
    fn resources(&self) -> Result<Option<Resources>, String> {
        if let Some(resources) =
            self.value(Column::Tres, "AllocTRES", "an allocation such as cpu=4,mem=8G,node=1", spelling::tres)?
        {
            return Ok(Some(resources));
        }
        let count = |column: Column, name: &str| {
            // sacct writes a fraction only with a suffix, as in 1.5K. In a bare fraction, the dot is a spreadsheet's
            // separator of thousands.
            let is_whole = |text: &str| {
                text.parse::<f64>()
                    .ok()
                    .is_none_or(|_| !text.contains('.') || text.ends_with(".0") || text.ends_with(".00"))
            };
            self.value(column, name, "a count", |text| spelling::count(text).filter(|_| is_whole(text)))
        };
        let Some(cpus) = count(Column::Cpus, "AllocCPUS")?.filter(|cpus| *cpus > 0) else { return Ok(None) };
        let nodes = count(Column::Nodes, "NNodes")?.unwrap_or(1);
        let memory = self.value(Column::Memory, "ReqMem", "a size", |text| {
            let times = if text.ends_with('c') {
                cpus
            } else if text.ends_with('n') {
                nodes
            } else {
                1
            };
            Some(spelling::megabytes(text.trim_end_matches(['c', 'n', '?']))?.saturating_mul(times))
        });
        Ok(Some(Resources {
            nodes,
            cpus,
            memory_mb: memory?.unwrap_or(0),
            gres: GresCounts::parse(self.text(Column::Gres).unwrap_or("")),
        }))
    }

    fn time_limit(&self) -> Result<TimeLimit, String> {
        let column = if self.has(Column::TimeLimitRaw) { Column::TimeLimitRaw } else { Column::TimeLimit };
        let is_word = |text: &str| ["partition_limit", "invalid"].iter().any(|word| text.eq_ignore_ascii_case(word));
        let limit = self.value(column, "Timelimit", "a time limit", |text| {
            if is_word(text) { Some(TimeLimit::Unlimited) } else { spelling::time_limit(text) }
        });
        Ok(limit?.unwrap_or(TimeLimit::Unlimited))
    }

    fn row(&self) -> Result<Row, String> {
        let id = |column: Column, name: &str| {
            self.value(column, name, "a job id", |id| is_job_id(id).then(|| Name::from(id)))
        };
        let (label, raw) = (id(Column::JobId, "JobID")?, id(Column::JobIdRaw, "JobIDRaw")?);
        let job = raw.or(label.clone()).ok_or("JobID is empty")?;
        match (label.as_ref().unwrap_or(&job).contains('.'), job.contains('.')) {
            (true, _) => return Ok(Row::Step),
            (false, true) => return Err(format!("JobIDRaw `{}` is a step's, but JobID is a job's", Shown(&job))),
            (false, false) => {}
        }
        let (submitted, start, end) =
            (self.time(Column::Submit, "Submit")?, self.time(Column::Start, "Start")?, self.time(Column::End, "End")?);
        let Some(state) = self.state()?.filter(|_| end.is_some() || !self.has(Column::End)) else {
            return Ok(Row::Unfinished);
        };
        let elapsed = match self
            .value(Column::ElapsedRaw, "ElapsedRaw", "a number of seconds", |text| text.parse::<u32>().ok())?
        {
            Some(seconds) => Some(i64::from(seconds)),
            None => self
                .value(Column::Elapsed, "Elapsed", "a time such as 1-02:03:04", |text| {
                    u32::try_from(duration(text)?).ok()
                })?
                .map(i64::from),
        };
        let suspended = self
            .value(Column::Suspended, "Suspended", "a time such as 00:01:00", |text| {
                u32::try_from(duration(text)?).ok()
            })?
            .map_or(0, i64::from);
        let Some(starts) = start else {
            return if elapsed.is_some_and(|seconds| seconds > 0) {
                Err("it ran, but Start is empty".into())
            } else {
                Ok(Row::NeverRan)
            };
        };
        let ends =
            end.or(elapsed.map(|seconds| starts.plus(seconds + suspended))).ok_or("End and Elapsed are both empty")?;

        // In the hour that a clock change repeats, a time has two readings. The elapsed time decides between them, or
        // else Submit does.
        let pairs = [
            (starts.earlier, ends.earlier),
            (starts.later, ends.later),
            (starts.earlier, ends.later),
            (starts.later, ends.earlier),
        ];
        let mismatch = |(start, end): &(UnixTime, UnixTime)| {
            let gap = elapsed.map_or(0, |seconds| (end - start - suspended - seconds).abs());
            (end < start, gap, submitted.is_some_and(|submitted| *start < submitted.earlier))
        };
        let (first_start, end) = pairs.into_iter().min_by_key(mismatch).unwrap_or(pairs[0]);
        if end < first_start || end - first_start > LONGEST_RUN {
            return Err(format!(
                "it ends {} it starts",
                if end < first_start { "before" } else { "over ten years after" }
            ));
        }
        // After a resize, the new row may keep the first Start, and gives the time of the resize as Submit.
        let resized = submitted.map(|submitted| submitted.earlier).filter(|time| (first_start..=end).contains(time));
        let start = resized.unwrap_or(first_start);
        let seconds = match elapsed {
            Some(seconds) => (seconds - (start - first_start)).max(0),
            None => (end - start - suspended).max(0),
        };
        // An extra hour is allowed, for output that was made in another time zone across a clock change.
        if seconds > end - start + 3600 {
            return Err(format!(
                "its Elapsed of {} is longer than the time from Start to End",
                spelling::clock(seconds as u64)
            ));
        }

        let has_no_nodes = self.text(Column::NodeList).is_some_and(|nodes| nodes.eq_ignore_ascii_case("None assigned"));
        let has_lost_time = end > start && suspended > end - first_start;
        let is_empty_resize = state == "RESIZING" && !has_lost_time;
        if seconds == 0 && (self.text(Column::Tres).is_none() || has_no_nodes || is_empty_resize) {
            return Ok(Row::NeverRan);
        }
        if let Some(text) = KEPT.iter().filter_map(|column| self.text(*column)).find(|text| text.len() > LONGEST_NAME) {
            return Err(format!("`{}` is too long: a name has at most {LONGEST_NAME} bytes", Shown(text)));
        }
        let run = Run {
            key: RunKey { cluster: folded(self.text(Column::Cluster).unwrap_or("")), job, start },
            label: label.filter(|label| label.contains(['_', '+'])),
            account: folded(self.name(Column::Account, "Account")?),
            user: self.text(Column::User).or(self.text(Column::Uid)).unwrap_or("").into(),
            partition: self.name(Column::Partition, "Partition")?.into(),
            qos: folded(self.text(Column::Qos).unwrap_or("normal")),
            resources: self.resources()?.ok_or("it ran, but shows no CPUs")?,
            time_limit: self.time_limit()?,
            billing: self.text(Column::Tres).map(|allocation| spelling::billing(allocation).unwrap_or(0)),
            usage_factor: None,
            submitted: submitted.map(|submitted| submitted.earlier),
            sluid: self.text(Column::Sluid).and_then(spelling::sluid),
            name: self.text(Column::Name).unwrap_or("").into(),
        };
        let backfilled = self.text(Column::Flags).is_some_and(|flags| flags.to_ascii_lowercase().contains("backfill"));
        let nodes = self.text(Column::NodeList).filter(|_| run.partition.contains(',')).map(String::from);
        Ok(Row::Ended(Box::new(Ended {
            nodes,
            has_lost_time,
            run,
            job: self.request(),
            outcome: Outcome { end, seconds: seconds as u64, state: Name::const_new(state), backfilled },
            other_start: (starts.earlier != starts.later).then(|| starts.earlier + starts.later - first_start),
            lacks_gres_column: self.text(Column::Tres).is_none() && !self.has(Column::Gres),
        })))
    }

    fn request(&self) -> Submission<'static> {
        let mut job = Submission::default();
        let texts = [
            (Column::Name, Text::Name),
            (Column::Reservation, Text::Reservation),
            (Column::Constraints, Text::Features),
            (Column::WorkDir, Text::WorkDir),
            (Column::Comment, Text::Comment),
            (Column::Wckey, Text::Wckey),
        ];
        for (column, field) in texts {
            job[field] = self.text(column).map(|text| text.to_owned().into());
        }
        job[Count::Uid] = self.text(Column::Uid).and_then(|uid| uid.parse().ok());
        job
    }
}
