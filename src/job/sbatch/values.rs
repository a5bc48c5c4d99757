//! What each option does to a submission.

use super::{Error, Setting};
use crate::job::{Count, Submission, Text, TimeLimit, spelling};

/// Applies the settings of one source.
pub(super) fn apply(job: &mut Submission<'static>, settings: &[Setting]) -> Result<(), Error> {
    let memory: Vec<&str> = settings
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| ["mem", "mem-per-cpu", "mem-per-gpu"].contains(name))
        .collect();
    if memory.iter().any(|name| *name != memory[0]) {
        return Err(Error::Usage("--mem, --mem-per-cpu and --mem-per-gpu exclude each other".into()));
    }
    if !memory.is_empty() {
        (job[Count::MemoryPerNode], job[Count::MemoryPerCpu], job[Text::MemoryPerGres]) = (None, None, None);
    }
    settings.iter().try_for_each(|(option, value)| {
        set(job, option, value).map_err(|expected| Error::Value { option, value: value.clone(), expected })
    })
}

/// The error says what the option takes.
fn set(job: &mut Submission<'static>, option: &str, value: &str) -> Result<(), &'static str> {
    let count =
        || spelling::count(value).filter(|count| (1..=u32::MAX.into()).contains(count)).ok_or("a count above 0");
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
        "nodes" => {
            let range = value.split(':').next().unwrap_or(value);
            let counts: Option<Vec<u64>> = range.split(['-', ',']).map(spelling::count).collect();
            let counts = counts.filter(|counts| counts.is_sorted()).ok_or("a count, or MIN-MAX")?;
            (job[Count::MinNodes], job[Count::MaxNodes]) = (counts.first().copied(), counts.last().copied());
        }
        "ntasks" => job[Count::Tasks] = Some(count()?),
        "ntasks-per-node" | "tasks-per-node" => job[Count::TasksPerNode] = Some(count()?),
        "ntasks-per-gpu" | "ntasks-per-tres" => job[Count::TasksPerGpu] = Some(count()?),
        "cpus-per-task" => job[Count::CpusPerTask] = Some(count()?),
        "mincpus" => job[Count::MinCpusPerNode] = Some(count()?),
        "threads-per-core" => job[Count::ThreadsPerCore] = Some(count()?),
        "hint" if ["nomultithread", "compute_bound", "memory_bound"].contains(&value) => {
            job[Count::ThreadsPerCore] = Some(1)
        }
        "sockets-per-node" => job[Count::SocketsPerNode] = Some(count()?),
        "mem" => job[Count::MemoryPerNode] = Some(megabytes()?),
        "mem-per-cpu" => job[Count::MemoryPerCpu] = Some(megabytes()?),
        "mem-per-gpu" => job[Text::MemoryPerGres] = Some(format!("gpu:{}", megabytes()?).into()),
        "cpus-per-gpu" => job[Text::CpusPerGres] = Some(format!("gpu:{}", count()?).into()),
        "gpus" => job[Text::GresPerJob] = Some(gpus()?.into()),
        "gpus-per-socket" => job[Text::GresPerSocket] = Some(gpus()?.into()),
        "gpus-per-task" => job[Text::GresPerTask] = Some(gpus()?.into()),
        "gpus-per-node" => replace_gres(job, &gpus()?, |entry| !entry.starts_with("gpu")),
        "gres" => replace_gres(job, value, |entry| entry.starts_with("gpu") && !value.contains("gpu")),
        "tres-per-task" => {
            let cpus = value.split(',').find_map(|entry| spelling::count(entry.strip_prefix("cpu")?.get(1..)?));
            job[Count::CpusPerTask] = cpus.or(job[Count::CpusPerTask]);
            job[Text::GresPerTask] = Some(value.to_owned().into());
        }
        "exclusive" => job[Count::Exclusive] = Some(u64::from(!["user", "mcs", "oversubscribe"].contains(&value))),
        "oversubscribe" => job[Count::Exclusive] = Some(0),
        "overcommit" => job[Count::Overcommit] = Some(1),
        "requeue" | "no-requeue" => job[Count::Requeue] = Some(u64::from(option == "requeue")),
        "wrap" => job[Text::Name] = job[Text::Name].take().or(Some("wrap".into())),
        _ => {}
    }
    Ok(())
}

fn text_field(option: &str) -> Option<Text> {
    Some(match option {
        "account" => Text::Account,
        "partition" => Text::Partition,
        "qos" => Text::Qos,
        "job-name" => Text::Name,
        "reservation" => Text::Reservation,
        "constraint" => Text::Features,
        "licenses" => Text::Licenses,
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

/// `--gres` and `--gpus-per-node` fill one field, and each replaces only its own part of it.
fn replace_gres(job: &mut Submission<'static>, new: &str, keep: impl Fn(&str) -> bool) {
    let kept = job.text(Text::GresPerNode).split(',').filter(|entry| !entry.is_empty() && keep(entry));
    job[Text::GresPerNode] = Some(kept.chain([new]).collect::<Vec<&str>>().join(",").into());
}

/// What a component of a heterogeneous job takes from the one before it.
pub(super) fn inherited(earlier: &Submission<'static>) -> Submission<'static> {
    let mut job = Submission::default();
    for field in [
        Text::Account,
        Text::Qos,
        Text::Name,
        Text::Reservation,
        Text::WorkDir,
        Text::Comment,
        Text::Wckey,
        Text::MailUser,
    ] {
        job[field] = earlier[field].clone();
    }
    for field in [Count::TimeLimit, Count::TimeMin, Count::Requeue] {
        job[field] = earlier[field];
    }
    job
}

/// What sbatch works out once it has every option.
pub(super) fn finish(job: &mut Submission<'static>) {
    if job[Count::MinNodes].is_none() {
        job[Count::MinNodes] = job[Text::NodeList].as_deref().and_then(spelling::hosts);
    }
    if let Some(tasks) = job[Count::Tasks] {
        for field in [Count::MinNodes, Count::MaxNodes] {
            job[field] = job[field].map(|nodes| nodes.min(tasks));
        }
    }
}
