//! Reads past jobs from sacct's output or a workload trace, in the order of their submission. A job is kept small, so
//! that millions fit in memory.

use std::io::{BufRead, Read};
use std::ops::{ControlFlow, Range};
use std::rc::Rc;

use compact_str::ToCompactString;
use foldhash::HashSet;
use jiff::civil::Date;

use crate::admission::PastJob;
use crate::calendar::Calendar;
use crate::history::sacct::{self, Ended, Unreadable};
use crate::history::swf;
use crate::job::{Cluster, Count, Name, Outcome, RunKey, STATES, Submission, Text, TimeLimit, UnixTime};

const MOST_JOBS: usize = 50_000_000;
/// The replay visits every day, so one wrong date must not make it last thousands of years.
const MOST_YEARS: i64 = 50;
const DAY: i64 = 86_400;

/// A job's text fields, each with its position in [`Submission::texts`]. Jobs with the same texts share one copy.
type Texts = [(usize, Name)];

pub struct Job {
    pub submitted: UnixTime,
    pub start: UnixTime,
    pub end: UnixTime,
    /// The time that the job ran, without the time that it was suspended.
    pub seconds: u64,
    pub time_limit: TimeLimit,
    pub state: &'static str,
    pub backfilled: bool,
    pub nodes: Option<u32>,
    pub cpus: u64,
    pub memory_mb: u64,
    /// This is Slurm's figure, on the partition that the job ran on.
    pub billing: Option<u64>,
    asked_cpus: u64,
    uid: Option<u32>,
    texts: Rc<Texts>,
}

impl Job {
    /// A job without a time limit on record asks for the time that it took.
    pub fn asked_time(&self) -> TimeLimit {
        TimeLimit::Minutes(self.time_limit.seconds().unwrap_or(self.seconds).div_ceil(60).max(1))
    }

    pub fn outcome(&self) -> Outcome {
        Outcome { end: self.end, seconds: self.seconds, state: self.state.into(), backfilled: self.backfilled }
    }

    /// Makes a request for the resources that the job had.
    pub fn request(&self) -> Submission<'_> {
        let mut job = Submission::default();
        for (at, text) in self.texts.iter() {
            if !text.is_empty() {
                job.texts[*at] = Some(text.as_str().into());
            }
        }
        job[Count::Uid] = self.uid.map(u64::from);
        job[Count::TimeLimit] = Some(self.asked_time().minutes());
        job[Count::Tasks] = Some(self.asked_cpus);
        job[Count::MinNodes] = self.nodes.map(u64::from);
        job[Count::MaxNodes] = job[Count::MinNodes];
        match self.nodes {
            _ if self.memory_mb == 0 => {}
            Some(nodes) => job.set_count(Count::MemoryPerNode, self.memory_mb.div_ceil(nodes.into())),
            None => job.set_count(Count::MemoryPerCpu, self.memory_mb.div_ceil(self.cpus)),
        }
        job
    }

    /// Returns the list of generic resources that the job ran with.
    pub fn gres(&self) -> &str {
        self.text(Text::GresPerJob)
    }

    pub fn past<'a>(&'a self, cluster: Option<&'a Cluster>) -> PastJob<'a> {
        PastJob { cluster, partition: self.text(Text::Partition), billing: self.billing }
    }

    pub fn text(&self, field: Text) -> &str {
        self.texts.iter().find(|(at, _)| *at == field as usize).map_or("", |(_, text)| text)
    }
}

#[derive(Default)]
pub struct Trace {
    pub jobs: Vec<Job>,
    /// Jobs that never ran, or have not ended.
    pub skipped: u64,
    pub set_aside: u64,
    /// The number of rows that repeat an earlier row's run.
    pub repeated: u64,
    /// The number of runs whose row has no column for generic resources.
    pub lacks_gres_column: u64,
    pub is_from_slurm: bool,
    /// The trace does not say from which day its times count.
    pub is_undated: bool,
    /// The day of the first job as it is recorded, and the day to which it has been moved.
    pub moved: Option<(Date, Date)>,
}

#[derive(Default)]
struct Reader {
    trace: Trace,
    texts: HashSet<Rc<Texts>>,
    runs: HashSet<RunKey>,
    /// The time from the first submission to the last end.
    span: Option<Range<UnixTime>>,
    limit_error: Option<Unreadable>,
}

impl Reader {
    fn intern(&mut self, texts: &Texts) -> Rc<Texts> {
        self.texts.get(texts).cloned().unwrap_or_else(|| {
            let texts = Rc::from(texts);
            self.texts.insert(Rc::clone(&texts));
            texts
        })
    }

    fn add(&mut self, line: usize, job: Job) {
        let span = self.span.get_or_insert(job.submitted..job.end);
        span.start = span.start.min(job.submitted);
        span.end = span.end.max(job.end);
        if self.trace.jobs.len() == MOST_JOBS {
            self.limit_error = Some(Unreadable { line, cause: format!("a trace has at most {MOST_JOBS} jobs") });
        } else if span.end - span.start > MOST_YEARS * 366 * DAY {
            let cause = format!("this job is over {MOST_YEARS} years away from another, and a trace spans no more");
            self.limit_error = Some(Unreadable { line, cause });
        } else {
            self.trace.jobs.push(job);
        }
    }

    fn add_swf(&mut self, line: usize, job: swf::Job) {
        let name = |field: Text, number: Option<u64>, unknown: &'static str| {
            (field as usize, number.map_or(Name::const_new(unknown), |number| number.to_compact_string()))
        };
        let texts = [
            // An unknown group or user is called -1, as in the file, so that a policy can name it.
            name(Text::Account, job.group, "-1"),
            name(Text::User, job.user, "-1"),
            name(Text::Qos, job.queue, ""),
            name(Text::Partition, job.partition, ""),
        ];
        let job = Job {
            submitted: job.submitted,
            start: job.start,
            end: job.start + job.seconds as i64,
            seconds: job.seconds,
            time_limit: TimeLimit::Minutes(job.asked_seconds.div_ceil(60)),
            state: job.state,
            backfilled: false,
            nodes: None,
            cpus: job.cpus,
            memory_mb: job.kilobytes_per_cpu.saturating_mul(job.cpus).div_ceil(1024),
            asked_cpus: job.asked_cpus,
            uid: None,
            billing: None,
            texts: self.intern(&texts),
        };
        self.add(line, job);
    }

    fn add_sacct(&mut self, line: usize, Ended { run, mut job, outcome, lacks_gres_column, .. }: Ended) {
        if !self.runs.insert(run.key.clone()) {
            self.trace.repeated += 1;
            return;
        }
        self.trace.lacks_gres_column += u64::from(lacks_gres_column);
        let gres: Vec<String> = run.resources.gres.iter().map(|(name, count)| format!("{name}:{count}")).collect();
        let own = [
            (Text::Account, run.account),
            (Text::User, run.user),
            (Text::Partition, run.partition),
            (Text::Qos, run.qos),
            (Text::GresPerJob, gres.join(",").into()),
        ];
        for (field, text) in own {
            job[field] = Some(text.into_string().into());
        }
        let texts = job.texts.iter().enumerate().filter_map(|(at, text)| Some((at, text.as_deref()?.into())));
        let job = Job {
            submitted: run.submitted.map_or(run.key.start, |time| time.min(run.key.start)),
            start: run.key.start,
            end: outcome.end,
            seconds: outcome.seconds,
            time_limit: run.time_limit,
            state: STATES.iter().find(|state| **state == outcome.state).unwrap_or(&""),
            backfilled: outcome.backfilled,
            nodes: Some(u32::try_from(run.resources.nodes).unwrap_or(u32::MAX).max(1)),
            cpus: run.resources.cpus,
            memory_mb: run.resources.memory_mb,
            billing: run.billing,
            asked_cpus: run.resources.cpus,
            uid: job[Count::Uid].and_then(|uid| uid.try_into().ok()),
            texts: self.intern(&texts.collect::<Vec<_>>()),
        };
        self.add(line, job);
    }

    fn flow(&self) -> ControlFlow<()> {
        if self.limit_error.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Trace {
    /// `on_set_aside` is given the line and the cause of each of the first rows that are set aside.
    pub fn read(
        mut text: impl BufRead,
        calendar: &Calendar,
        mut on_set_aside: impl FnMut(usize, &str),
    ) -> Result<Self, Unreadable> {
        const MOST_REPORTED: u64 = 100;
        let mut set_aside = |trace: &mut Self, line: usize, cause: String| {
            trace.set_aside += 1;
            if trace.set_aside <= MOST_REPORTED {
                on_set_aside(line, &cause);
            }
        };
        let mut head = Vec::new();
        let peeked = text.by_ref().take(1 << 16).read_to_end(&mut head);
        peeked.map_err(|error| Unreadable { line: 1, cause: error.to_string() })?;
        if head.trim_ascii().is_empty() {
            return Err(Unreadable { line: 1, cause: "it is empty".into() });
        }
        let text = head.as_slice().chain(text);

        let mut reader = Reader::default();
        if swf::begins(&head) {
            reader.trace.is_undated = !swf::read(text, |line, row| {
                match row {
                    swf::Row::Ran(job) => reader.add_swf(line, job),
                    swf::Row::NeverRan => reader.trace.skipped += 1,
                    swf::Row::Part => {}
                    swf::Row::Bad(cause) => set_aside(&mut reader.trace, line, cause),
                }
                reader.flow()
            })?;
        } else {
            reader.trace.is_from_slurm = true;
            sacct::read(text, calendar, |line, row| {
                match row {
                    sacct::Row::Ended(ended) => reader.add_sacct(line, *ended),
                    sacct::Row::NeverRan | sacct::Row::Unfinished => reader.trace.skipped += 1,
                    sacct::Row::Step => {}
                    sacct::Row::Bad(cause) => set_aside(&mut reader.trace, line, cause),
                }
                reader.flow()
            })?;
        }
        reader.trace.jobs.sort_by_key(|job| job.submitted);
        reader.limit_error.map_or(Ok(reader.trace), Err)
    }

    /// Moves every job by the same number of days, so that the first is submitted on `day`. A submission and a start keep
    /// their time on the clock, and a run keeps its length.
    pub fn move_to(&mut self, day: Date, calendar: &Calendar) {
        let Some(first) = self.jobs.first().map(|job| calendar.moment(job.submitted).day) else { return };
        if first == day {
            return;
        }
        let days = day.duration_since(first);
        let moved = |time: UnixTime| {
            let on_the_clock = calendar.local(time).saturating_add(days);
            calendar.zone.to_timestamp(on_the_clock).map_or(time + days.as_secs(), |instant| instant.as_second())
        };
        for job in &mut self.jobs {
            let length = job.end - job.start;
            job.submitted = moved(job.submitted);
            job.start = moved(job.start).max(job.submitted);
            job.end = job.start + length;
        }
        // The hour in which the clocks change can put jobs out of order.
        self.jobs.sort_by_key(|job| job.submitted);
        self.moved = Some((first, day));
    }
}
