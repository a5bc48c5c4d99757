//! A job as it was asked for. A field that nobody gave is `None`.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::{Extra, Extras, is_gres_of, spelling};

/// Declares the keys of a table of fields, with the list of them all.
macro_rules! fields {
    ($(#[$about:meta])* $key:ident { $($(#[$note:meta])* $field:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $key { $($(#[$note])* $field,)* }

        impl $key {
            pub const ALL: &[Self] = &[$(Self::$field,)*];
        }
    };
}

fields! {
    /// The fields that hold text.
    Text {
        Account,
        Partition,
        Qos,
        User,
        Name,
        Reservation,
        Features,
        Licenses,
        WorkDir,
        Comment,
        Wckey,
        MailUser,
        NodeList,
        Exclude,
        Output,
        Error,
        SubmitHost,
        Prefer,
        /// From here on, each field has a limit on its length.
        Array,
        GresPerJob,
        GresPerNode,
        GresPerSocket,
        GresPerTask,
        CpusPerGres,
        MemoryPerGres,
    }
}

impl Text {
    /// The fields that ask for GRES.
    pub const GRES: &[Self] = &[Self::GresPerJob, Self::GresPerNode, Self::GresPerSocket, Self::GresPerTask];
}

/// This value of [`Count::TasksPerCore`] means no limit. Slurm also writes it into the record of a job that gives none.
pub const ANY_TASKS_PER_CORE: u64 = u16::MAX as u64;

fields! {
    /// The fields that hold a number. A flag is 1 or 0.
    Count {
        Uid,
        /// In minutes. 0 means no limit, as for sbatch.
        TimeLimit,
        TimeMin,
        /// An operator gave the time limit, so the partition's `MaxTime` does not apply.
        TimeByOperator,
        /// The minutes from the job's submission to its `--deadline`.
        Deadline,
        /// In seconds since 1970. Only the controller gives it, and elsewhere [`Extra::Begin`] stands for it.
        BeginTime,
        MinNodes,
        MaxNodes,
        Tasks,
        TasksPerNode,
        TasksPerSocket,
        TasksPerCore,
        TasksPerGpu,
        CpusPerTask,
        MinCpus,
        MinCpusPerNode,
        ThreadsPerCore,
        SocketsPerNode,
        CoresPerSocket,
        /// The cores or threads of each node that are kept for the system. Here 0 is a value.
        CoreSpec,
        ThreadSpec,
        /// Megabytes of temporary disk on each node.
        DiskPerNode,
        /// Whether `--distribution` fills one socket before the next. `None` leaves that to the site.
        FillsSockets,
        PlaneSize,
        Contiguous,
        EnforcesBinding,
        /// In megabytes. 0 means all that the node has, as for sbatch.
        MemoryPerNode,
        MemoryPerCpu,
        Exclusive,
        Overcommit,
        /// The job gets a node for each task, unless it gives a number of nodes.
        Spread,
        Requeue,
        Interactive,
        /// The job has a record, so Slurm has given it any default time that it gives at submission.
        Submitted,
        /// The tasks that a queued array still has to start.
        ArrayTasks,
        Arguments,
        ArgumentBytes,
    }
}

/// One table holds sbatch's options, Slurm's request, a job's record or an update, so that rules treat them alike.
#[derive(Clone, Debug, PartialEq)]
pub struct Submission<'a> {
    pub texts: [Option<Cow<'a, str>>; Text::ALL.len()],
    pub counts: [Option<u64>; Count::ALL.len()],
    pub extras: Extras,
}

impl Default for Submission<'_> {
    fn default() -> Self {
        Self { texts: [const { None }; _], counts: [None; _], extras: Extras::default() }
    }
}

impl<'a> Submission<'a> {
    /// The text is empty if nobody gave the field.
    pub fn text(&self, field: Text) -> &str {
        self[field].as_deref().unwrap_or("")
    }

    pub fn flag(&self, field: Count) -> bool {
        self[field].is_some_and(|value| value > 0)
    }

    /// Sets a count, and drops the one that it excludes.
    pub fn set_count(&mut self, field: Count, value: u64) {
        match field {
            Count::MemoryPerNode => self[Count::MemoryPerCpu] = None,
            Count::MemoryPerCpu => self[Count::MemoryPerNode] = None,
            _ => {}
        }
        self[field] = Some(value);
    }

    /// The value of `--mincpus`. Slurm keeps the CPUs of one task, or of a node's tasks, in the same field.
    pub fn own_min_cpus(&self) -> Option<u64> {
        let each = self[Count::CpusPerTask].unwrap_or(1);
        let derived = [each, self[Count::TasksPerNode].unwrap_or(1).saturating_mul(each)];
        self[Count::MinCpusPerNode].filter(|cpus| !derived.contains(cpus))
    }

    /// The name in each entry of its requests for GRES.
    pub fn asked_gres(&self) -> impl Iterator<Item = &str> {
        Text::GRES.iter().flat_map(|field| spelling::gres(self.text(*field))).map(|(name, _)| name)
    }

    /// The name in each entry that asks for GPUs, such as `gpu` or `gpu:a100`.
    pub fn asked_gpus(&self) -> impl Iterator<Item = &str> {
        self.asked_gres().filter(|name| is_gres_of(name, "gpu"))
    }

    /// An association may be for one partition, and Slurm looks for that of the first one that the job names.
    pub fn first_partition(&self) -> Option<&str> {
        self[Text::Partition].as_deref()?.split(',').find(|name| !name.is_empty())
    }

    pub fn time_limit(&self) -> Option<TimeLimit> {
        self[Count::TimeLimit].map(TimeLimit::from_minutes)
    }

    pub fn array_tasks(&self) -> u64 {
        self[Count::ArrayTasks].or_else(|| spelling::array_tasks(self[Text::Array].as_deref()?)).unwrap_or(1)
    }

    /// An update can name the nodes that a job must have, and Slurm then leaves its count of nodes as it was.
    pub fn count_named_nodes(&mut self) {
        if self[Count::MaxNodes].is_none() {
            let named = self[Text::NodeList].as_deref().and_then(spelling::hosts).filter(|named| *named > 1);
            self[Count::MinNodes] = self[Count::MinNodes].max(named);
        }
    }

    /// This job as `edit` would leave it. In an edit, an empty text clears its field.
    pub fn edited(&self, edit: &Self) -> Self {
        let mut job = self.clone();
        for &field in Text::ALL {
            if let Some(text) = &edit[field] {
                job[field] = (!text.is_empty()).then(|| text.clone());
            }
        }
        for &field in Count::ALL {
            if let Some(value) = edit[field] {
                job.set_count(field, value);
            }
        }
        for field in Extra::ALL {
            if let Some(text) = edit.extras.get(field) {
                job.extras.set(field, (!text.is_empty()).then(|| text.into()));
            }
        }
        if edit[Count::TimeLimit].is_some() {
            job[Count::TimeByOperator] = None;
        }
        // Slurm lifts the top of a node range to a new bottom.
        job[Count::MaxNodes] = job[Count::MaxNodes].map(|top| top.max(job[Count::MinNodes].unwrap_or(0)));
        job.count_named_nodes();
        job
    }
}

impl<'a> Index<Text> for Submission<'a> {
    type Output = Option<Cow<'a, str>>;

    fn index(&self, field: Text) -> &Self::Output {
        &self.texts[field as usize]
    }
}

impl IndexMut<Text> for Submission<'_> {
    fn index_mut(&mut self, field: Text) -> &mut Self::Output {
        &mut self.texts[field as usize]
    }
}

impl Index<Count> for Submission<'_> {
    type Output = Option<u64>;

    fn index(&self, field: Count) -> &Self::Output {
        &self.counts[field as usize]
    }
}

impl IndexMut<Count> for Submission<'_> {
    fn index_mut(&mut self, field: Count) -> &mut Self::Output {
        &mut self.counts[field as usize]
    }
}

/// Limits are ordered by their length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TimeLimit {
    Minutes(u64),
    Unlimited,
}

impl TimeLimit {
    pub fn from_minutes(minutes: u64) -> Self {
        if minutes == 0 { Self::Unlimited } else { Self::Minutes(minutes) }
    }

    /// The inverse of [`Self::from_minutes`].
    pub fn minutes(self) -> u64 {
        self.seconds().map_or(0, |seconds| seconds / 60)
    }

    pub fn seconds(self) -> Option<u64> {
        match self {
            Self::Minutes(minutes) => Some(minutes.saturating_mul(60)),
            Self::Unlimited => None,
        }
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.seconds().map_or("unlimited time".into(), spelling::clock))
    }
}
