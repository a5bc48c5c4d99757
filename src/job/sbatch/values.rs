//! What each option does to a submission.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::options::adds_up;
use super::{Error, Setting};
use crate::job::{
    ANY_TASKS_PER_CORE, Behaviour, Count, Extra, Submission, Text, TimeLimit, begin, mail_type, spelling,
};

const MEMORY: [&str; 3] = ["mem", "mem-per-cpu", "mem-per-gpu"];
const TIME_FORMS: &str = "a time such as 16:00, now+1hour or 2027-01-20T12:00";

/// The options that a component of a heterogeneous job takes from the one before it.
const INHERITED: &str = "account array begin chdir comment dependency error exclude hold job-name mem nice no-requeue \
    output qos requeue reservation time time-min wckey wrap";

/// The last value of each option, and whether it was typed: on the command line or in the script.
#[derive(Default)]
pub(super) struct Chosen(Vec<(Setting, bool)>);

impl Chosen {
    pub fn begin_component(&mut self) {
        self.0.retain(|((option, _), _)| INHERITED.split(' ').any(|inherited| inherited == *option));
    }

    pub fn take(&mut self, settings: &[Setting], is_typed: bool) {
        self.0.retain(|((earlier, _), _)| adds_up(earlier) || !settings.iter().any(|(option, _)| option == earlier));
        self.0.extend(settings.iter().map(|setting| (setting.clone(), is_typed)));
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|((option, _), _)| *option == name).map(|((_, value), _)| value.as_str())
    }

    pub fn submission(&mut self, behaviour: Behaviour) -> Result<Submission<'static>, Error> {
        if self.0.iter().any(|((option, _), is_typed)| *is_typed && MEMORY.contains(option)) {
            self.0.retain(|((option, _), is_typed)| *is_typed || !MEMORY.contains(option));
        }
        if MEMORY.iter().filter_map(|option| self.value(option)).count() > 1 {
            return Err(Error::Usage("--mem, --mem-per-cpu and --mem-per-gpu exclude each other".into()));
        }
        let has_any = |options: &[&str]| options.iter().any(|option| self.value(option).is_some());
        if has_any(&["threads-per-core", "ntasks-per-core", "extra-node-info"])
            || (behaviour.prefers_layout_to_hint && has_any(&["sockets-per-node", "cores-per-socket"]))
        {
            self.0.retain(|((option, _), _)| *option != "hint");
        } else if has_any(&["hint"]) {
            self.0.retain(|((option, _), _)| !["sockets-per-node", "cores-per-socket"].contains(option));
        }
        let mut job = Submission::default();
        // sbatch applies a hint after every other option.
        self.0.sort_by_key(|((option, _), _)| *option == "hint");
        for (setting, _) in &self.0 {
            if setting.0 == "mail-type" && behaviour.keeps_last_mail_type {
                job.extras.set(Extra::MailType, None);
            }
            apply(&mut job, setting)?;
        }
        self.derive(&mut job, behaviour);
        Ok(job)
    }

    /// What sbatch works out once it has every option.
    fn derive(&self, job: &mut Submission<'static>, behaviour: Behaviour) {
        job[Count::MinNodes] = job[Count::MinNodes].or(job[Text::NodeList].as_deref().and_then(spelling::hosts));
        let is_range = job[Count::MaxNodes].is_some() && job[Count::MaxNodes] > job[Count::MinNodes];
        let layout = self.value("extra-node-info");
        if let Some(tasks) = job[Count::Tasks] {
            if job[Count::MinNodes] > Some(tasks) {
                (job[Count::MinNodes], job[Count::MaxNodes]) = (Some(tasks), Some(tasks));
            }
            job[Count::MaxNodes] = job[Count::MaxNodes].map(|nodes| nodes.min(tasks));
            if behaviour.counts_nodes_for_tasks
                && let (None, Some(each @ 1..)) = (job[Count::MinNodes], job[Count::TasksPerNode])
            {
                job[Count::MinNodes] = Some(tasks.div_ceil(each));
                // sbatch has counted the CPUs of an overcommitted job by then, for one node.
                job[Count::MinCpus] = job.flag(Count::Overcommit).then_some(1);
            }
        } else if !is_range
            && job[Count::TasksPerNode].is_none()
            && (job[Count::MinNodes].is_some() || layout.is_some())
        {
            let each = [job[Count::SocketsPerNode], job[Count::CoresPerSocket], job[Count::ThreadsPerCore]]
                .into_iter()
                .flatten();
            let nodes = job[Count::MinNodes].unwrap_or(1);
            job[Count::Tasks] = each.reduce(u64::saturating_mul).map(|each| each.saturating_mul(nodes));
        }
        job[Count::MinCpusPerNode] = job[Count::MinCpusPerNode].max(job[Count::CpusPerTask]);

        if self.value("wrap").is_some() {
            job[Text::Name].get_or_insert("wrap".into());
        }
    }
}

pub(super) fn check(setting: &Setting) -> Result<(), Error> {
    apply(&mut Submission::default(), setting)
}

fn apply(job: &mut Submission<'static>, (option, value): &Setting) -> Result<(), Error> {
    set(job, option, value).map_err(|expected| Error::Value { option, value: value.clone(), expected })
}

/// The error says what the option takes.
fn set(job: &mut Submission<'static>, option: &str, value: &str) -> Result<(), &'static str> {
    let count = || value.parse::<u32>().ok().filter(|count| *count > 0).map(u64::from).ok_or("a whole number above 0");
    let megabytes =
        || spelling::megabytes(value).filter(|_| !value.contains('.')).ok_or("a whole size such as 500M or 4G");
    let minutes = || spelling::time_limit(value).map(TimeLimit::minutes).ok_or("minutes, H:M:S or D-H:M:S");
    let gpus = || {
        let entry = |entry: &str| spelling::count(entry.rsplit(':').next()?).map(|_| format!("gpu:{entry}"));
        Some(value.split(',').map(entry).collect::<Option<Vec<String>>>()?.join(","))
    };
    let gpus = || gpus().ok_or("a count, or TYPE:COUNT");
    if let Some(field) = text_field(option) {
        job[field] = (!value.is_empty()).then(|| value.to_owned().into());
        return Ok(());
    }
    match option {
        "array" => {
            job[Text::Array] =
                Some(spelling::array_tasks(value).map(|_| value.to_owned().into()).ok_or("indices such as 0-99:2%5")?)
        }
        "time" => job[Count::TimeLimit] = Some(minutes()?),
        "time-min" => job[Count::TimeMin] = Some(minutes()?),
        "deadline" => job[Count::Deadline] = Some(minutes_until(value).ok_or(TIME_FORMS)?),
        "nodes" => {
            let range = value.split(':').next().unwrap_or(value);
            let counts: Option<Vec<u64>> = range.split(['-', ',']).map(spelling::count).collect();
            let counts = counts.filter(|counts| counts.is_sorted()).ok_or("a count, or MIN-MAX")?;
            (job[Count::MinNodes], job[Count::MaxNodes]) = (counts.first().copied(), counts.last().copied());
        }
        "ntasks" => job[Count::Tasks] = Some(count()?),
        "ntasks-per-node" | "tasks-per-node" => job[Count::TasksPerNode] = Some(count()?),
        "ntasks-per-socket" => job[Count::TasksPerSocket] = Some(count()?),
        "ntasks-per-core" => job[Count::TasksPerCore] = Some(count()?),
        "ntasks-per-gpu" | "ntasks-per-tres" => job[Count::TasksPerGpu] = Some(count()?),
        "cpus-per-task" => job[Count::CpusPerTask] = Some(count()?),
        "mincpus" => job[Count::MinCpusPerNode] = Some(count()?),
        "threads-per-core" => job[Count::ThreadsPerCore] = Some(count()?),
        "hint" => take_hints(job, value),
        "extra-node-info" => {
            // Each of sockets:cores:threads may be a range, of which the least counts, or `*` for any.
            let least = |at: usize| spelling::count(value.split(':').nth(at)?.split('-').next()?);
            for (at, field) in
                [Count::SocketsPerNode, Count::CoresPerSocket, Count::ThreadsPerCore].into_iter().enumerate()
            {
                job[field] = least(at);
            }
        }
        "nodefile" => return Err("a file that bursar does not read; name the nodes with --nodelist"),
        "sockets-per-node" => job[Count::SocketsPerNode] = Some(count()?),
        "cores-per-socket" => job[Count::CoresPerSocket] = Some(count()?),
        "core-spec" => job[Count::CoreSpec] = Some(value.parse::<u16>().map_err(|_| "a whole number")?.into()),
        "thread-spec" => job[Count::ThreadSpec] = Some(count()?),
        "tmp" => job[Count::DiskPerNode] = Some(megabytes()?),
        "contiguous" => job[Count::Contiguous] = Some(1),
        "gres-flags" => job[Count::EnforcesBinding] = Some(value.contains("enforce-binding").into()),
        "distribution" => take_distribution(job, value),
        "reboot" => job[Count::Exclusive] = Some(1),
        "mem" => job[Count::MemoryPerNode] = Some(megabytes()?),
        "mem-per-cpu" => job[Count::MemoryPerCpu] = Some(megabytes()?),
        "mem-per-gpu" => job[Text::MemoryPerGres] = Some(format!("gpu:{}", megabytes()?).into()),
        "cpus-per-gpu" => job[Text::CpusPerGres] = Some(format!("gpu:{}", count()?).into()),
        "gpus" => job[Text::GresPerJob] = Some(gpus()?.into()),
        "gpus-per-socket" => job[Text::GresPerSocket] = Some(gpus()?.into()),
        "gpus-per-task" => job[Text::GresPerTask] = joined(job.text(Text::GresPerTask), &gpus()?),
        "gpus-per-node" => job[Text::GresPerNode] = joined(&gpus()?, job.text(Text::GresPerNode)),
        "gres" if !value.eq_ignore_ascii_case("none") => {
            job[Text::GresPerNode] = joined(job.text(Text::GresPerNode), value)
        }
        "licenses" => job[Text::Licenses] = joined(value, job.text(Text::Licenses)),
        "resources" => job[Text::Licenses] = joined(job.text(Text::Licenses), value),
        "tres-per-task" => {
            let cpus = value.split(',').find_map(|entry| spelling::count(entry.strip_prefix("cpu")?.get(1..)?));
            job[Count::CpusPerTask] = cpus.or(job[Count::CpusPerTask]);
            job[Text::GresPerTask] = joined(value, job.text(Text::GresPerTask));
        }
        "exclusive" => match value.to_lowercase().as_str() {
            "" | "exclusive" => job[Count::Exclusive] = Some(1),
            "user" | "mcs" | "topo" | "oversubscribe" => job[Count::Exclusive] = Some(0),
            _ => return Err("no value, or user, mcs or topo"),
        },
        "oversubscribe" => job[Count::Exclusive] = Some(0),
        "begin" => {
            begin::parse(value, 0, &TimeZone::UTC).ok_or(TIME_FORMS)?;
            job.extras.set(Extra::Begin, Some(value.into()));
        }
        "dependency" => job.extras.set(Extra::Dependency, (!value.is_empty()).then(|| value.into())),
        "hold" => job.extras.set(Extra::Hold, Some("1".into())),
        "mail-type" => {
            let bits = mail_type::bits(value).ok_or("events such as BEGIN, END, FAIL or ALL")?;
            let bits = bits | job.extras.get(Extra::MailType).and_then(mail_type::bits).unwrap_or(0);
            job.extras.set(Extra::MailType, (bits > 0).then(|| mail_type::names(bits)));
        }
        "nice" => {
            let nice = if value.is_empty() { Some(100) } else { value.parse::<i64>().ok() };
            let nice = nice.filter(|nice| (-Extra::MOST_NICE..=Extra::MOST_NICE).contains(nice));
            job.extras.set(Extra::Nice, Some(nice.ok_or("a whole number within 2147483645 of 0")?.to_string()));
        }
        "switches" => {
            let count = value.split('@').next().and_then(|count| count.parse::<u32>().ok());
            let count = count.ok_or("a count, or COUNT@TIME")?;
            job.extras.set(Extra::Switches, (count > 0).then(|| count.to_string()));
        }
        "spread-job" => job[Count::Spread] = Some(1),
        "overcommit" => job[Count::Overcommit] = Some(1),
        "requeue" | "no-requeue" => job[Count::Requeue] = Some(u64::from(option == "requeue")),
        _ => {}
    }
    Ok(())
}

/// sbatch reads a deadline by the clock and the time zone of its own host.
fn minutes_until(deadline: &str) -> Option<u64> {
    let now = Timestamp::now().as_second();
    let seconds = begin::parse(deadline, now, &TimeZone::system())?.as_second() - now;
    Some(seconds.max(1).unsigned_abs().div_ceil(60))
}

fn text_field(option: &str) -> Option<Text> {
    Some(match option {
        "account" => Text::Account,
        "partition" => Text::Partition,
        "qos" => Text::Qos,
        "job-name" => Text::Name,
        "reservation" => Text::Reservation,
        "constraint" => Text::Features,
        "prefer" => Text::Prefer,
        "chdir" => Text::WorkDir,
        "comment" => Text::Comment,
        "wckey" => Text::Wckey,
        "mail-user" => Text::MailUser,
        "nodelist" => Text::NodeList,
        "exclude" => Text::Exclude,
        "output" => Text::Output,
        "error" => Text::Error,
        _ => return None,
    })
}

/// Two options may fill one field. sbatch puts them in a fixed order, whichever was typed first.
fn joined(first: &str, second: &str) -> Option<Cow<'static, str>> {
    let both = format!("{first},{second}").trim_matches(',').to_owned();
    (!both.is_empty()).then(|| both.into())
}

fn take_hints(job: &mut Submission<'static>, hints: &str) {
    for hint in hints.split(',') {
        match hint {
            "multithread" => job[Count::TasksPerCore] = Some(ANY_TASKS_PER_CORE),
            "nomultithread" => job[Count::ThreadsPerCore] = Some(1),
            "memory_bound" => (job[Count::CoresPerSocket], job[Count::ThreadsPerCore]) = (Some(1), Some(1)),
            "compute_bound" => {
                (job[Count::SocketsPerNode], job[Count::CoresPerSocket]) = (None, None);
                job[Count::ThreadsPerCore] = Some(1);
            }
            _ => {}
        }
    }
}

/// The value is `plane=SIZE`, or `NODES[:SOCKETS[:CORES]]`. Either may end in `,Pack`.
fn take_distribution(job: &mut Submission<'static>, value: &str) {
    let methods = value.split(',').next().unwrap_or(value);
    job[Count::PlaneSize] = methods.strip_prefix("plane=").and_then(spelling::count);
    job[Count::FillsSockets] = match methods.split(':').nth(1) {
        _ if job[Count::PlaneSize].is_some() => Some(1),
        Some(sockets) => Some(sockets.eq_ignore_ascii_case("block").into()),
        None => None,
    };
}
