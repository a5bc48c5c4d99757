//! The names that an expression may use, and the fields that a rule may change.

use std::collections::BTreeSet;

use super::facts::{Facts, civil_seconds};
use super::tree::seconds;
use super::{Kind, Needs};
use crate::job::{Count, Extra, ExtraSet, GresCounts, Submission, Text, TimeLimit, begin};

pub const MEGABYTE: f64 = (1 << 20) as f64;

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub kind: Kind,
    pub read: Reader,
    pub given: Option<fn(&Submission<'_>) -> bool>,
    pub target: Option<Target>,
    pub needs: Needs,
    /// A freeze compares these fields of the request, since an update can change them and leave the totals alike.
    stored_in: &'static [Field],
}

/// A part of a request.
#[derive(Clone, Copy, Debug)]
enum Field {
    Text(Text),
    Count(Count),
    /// The figure for GPUs in a list of GRES.
    GpusIn(Text),
}

impl Field {
    fn differs(self, one: &Submission<'_>, other: &Submission<'_>) -> bool {
        match self {
            Self::Text(field) => one[field] != other[field],
            Self::Count(field) => one[field] != other[field],
            Self::GpusIn(field) => gpus_in(one, field) != gpus_in(other, field),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Reader {
    Number(fn(&Facts<'_>) -> f64),
    Text(for<'a> fn(&Facts<'a>) -> &'a str),
}

/// The field of a job that a rule's value is written to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Text(Text),
    /// The field is a list, and this character separates its items.
    List(Text, char),
    Count(Count),
    Nodes,
    /// The rule gives a total, and Slurm takes a size for each node.
    Memory,
    Gpus,
    GpusPerNode,
    GpuType,
    CpusPerGpu,
    Extra(Extra),
}

const NOTHING: Needs = Needs {
    request_name: None,
    user: false,
    qos: false,
    books: false,
    cost: false,
    outcome: false,
    billing: false,
    usage_factor: false,
    preemptible: false,
    groups: false,
    extras: ExtraSet::EMPTY,
};
const USER: Needs = Needs { user: true, ..NOTHING };
const QOS: Needs = Needs { qos: true, ..NOTHING };
const BOOKS: Needs = Needs { books: true, ..NOTHING };
const COST: Needs = Needs { cost: true, ..NOTHING };
const BILLING: Needs = Needs { billing: true, ..NOTHING };
const USAGE_FACTOR: Needs = Needs { usage_factor: true, ..QOS };
const PREEMPTIBLE: Needs = Needs { preemptible: true, ..QOS };
const GROUPS: Needs = Needs { groups: true, ..NOTHING };
const OUTCOME: Needs = Needs { outcome: true, ..NOTHING };

const fn quantity(name: &'static str, kind: Kind, read: fn(&Facts<'_>) -> f64) -> Variable {
    Variable { name, kind, read: Reader::Number(read), given: None, target: None, needs: NOTHING, stored_in: &[] }
}

const fn number(name: &'static str, read: fn(&Facts<'_>) -> f64) -> Variable {
    quantity(name, Kind::Number, read)
}

const fn text(name: &'static str, read: for<'a> fn(&Facts<'a>) -> &'a str) -> Variable {
    Variable {
        name,
        kind: Kind::Text,
        read: Reader::Text(read),
        given: None,
        target: None,
        needs: NOTHING,
        stored_in: &[],
    }
}

impl Variable {
    const fn given(self, test: fn(&Submission<'_>) -> bool) -> Self {
        Self { given: Some(test), ..self }
    }

    const fn sets(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    const fn needs(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    const fn stored_in(self, stored_in: &'static [Field]) -> Self {
        Self { stored_in, ..self }
    }

    /// A run's record may lack these, or they may change without a change of the job, so no price may depend on them.
    pub fn is_for_rules_only(&self) -> bool {
        self.needs.books
            || self.needs.cost
            || self.needs.groups
            || !self.needs.extras.is_empty()
            || ["update", "by_root"].contains(&self.name)
    }

    pub fn is_given(&self, job: &Submission<'_>) -> bool {
        self.given.is_some_and(|test| test(job))
    }

    /// Says whether its value can be found again for a run in the ledger. Any other name reads the request.
    pub fn is_known_of_stored_run(&self) -> bool {
        const NAMES: &str = "account backfilled billing cpus cpus_per_gpu cpus_per_node date elapsed gpu_type gpus \
                             gpus_per_node memory memory_per_cpu memory_per_gpu memory_per_node nodes now partition \
                             preemptible qos state time_limit usage_factor user";
        NAMES.split(' ').any(|name| name == self.name)
    }

    pub fn can_be_frozen(&self) -> bool {
        self.given.is_some() && self.target != Some(Target::Extra(Extra::Hold))
    }

    /// Whether an update changes the variable, as a freeze sees it.
    pub fn differs(&self, before: &Facts<'_>, after: &Facts<'_>) -> bool {
        let differs = |field: Field| field.differs(before.job, after.job);
        self.stored_in.iter().copied().any(differs)
            || match (self.target, self.read) {
                (Some(Target::Text(field) | Target::List(field, _)), _) => differs(Field::Text(field)),
                (Some(Target::Count(field)), _) => differs(Field::Count(field)),
                (Some(Target::Nodes | Target::Memory | Target::Gpus), _) => false,
                (Some(Target::GpuType), _) => {
                    before.job.asked_gpus().collect::<BTreeSet<&str>>() != after.job.asked_gpus().collect()
                }
                (_, Reader::Number(read)) => read(before) != read(after),
                (_, Reader::Text(read)) => read(before) != read(after),
            }
    }

    /// Returns the variable's value, or 0 if the variable is a text.
    pub fn number(&self, facts: &Facts<'_>) -> f64 {
        if let Reader::Number(read) = self.read { read(facts) } else { 0.0 }
    }
}

/// Makes the test for `given(name)`, which is true if any of these fields is given.
macro_rules! any_of {
    ($($field:expr),+) => { |job| $(job[$field].is_some())||+ };
}

/// Declares a variable that has a text field's value exactly as the user gave it.
macro_rules! field {
    ($name:literal, $field:expr) => {
        text($name, |facts| facts.job.text($field)).given(any_of!($field))
    };
}

/// Declares a variable for a field that hooks read only on demand. Without a kind, it is a text.
macro_rules! extra {
    ($name:literal, $field:expr) => {
        extra!(text($name, |facts| facts.job.extras.get($field).unwrap_or("")) => $field)
    };
    ($name:literal, $field:expr, $kind:expr) => {
        extra!(quantity($name, $kind, |facts| facts.job.extras.number($field) as f64) => $field)
    };
    ($variable:expr => $field:expr) => {
        $variable.given(|job| job.extras.has($field)).needs(Needs { extras: ExtraSet::of($field), ..NOTHING })
    };
}

fn per(total: u64, parts: u64) -> f64 {
    if parts == 0 { 0.0 } else { total as f64 / parts as f64 }
}

fn count(facts: &Facts<'_>, field: Count) -> f64 {
    facts.job[field].unwrap_or(0) as f64
}

fn gpus_in(job: &Submission<'_>, field: Text) -> u64 {
    GresCounts::parse(job.text(field)).count("gpu")
}

fn has_gpus(job: &Submission<'_>, fields: &[Text]) -> bool {
    fields.iter().any(|field| gpus_in(job, *field) > 0)
}

/// A job may begin now, unless it names a later time.
fn begin_time(facts: &Facts<'_>) -> f64 {
    let asked =
        facts.job.extras.get(Extra::Begin).and_then(|text| begin::parse(text, facts.time, &facts.calendar.zone));
    civil_seconds(facts.calendar.local(asked.map_or(facts.time, |time| time.as_second().max(facts.time))))
}

pub static VARIABLES: &[Variable] = &[
    number("cpus", |facts| facts.resources.cpus as f64)
        .given(any_of!(Count::Tasks, Count::CpusPerTask, Count::TasksPerNode, Count::TasksPerGpu, Text::CpusPerGres))
        // From 24.11, `NumCPUs` changes the record although the job's tasks keep their CPUs. On 22.05,
        // `NumTasks` does so although the job gets no more.
        .stored_in(&[Field::Count(Count::MinCpus), Field::Count(Count::Tasks)]),
    number("gpus", |facts| facts.resources.gpus() as f64)
        .given(|job| has_gpus(job, &[Text::GresPerJob, Text::GresPerNode, Text::GresPerSocket, Text::GresPerTask]))
        .sets(Target::Gpus)
        .stored_in(&[
            Field::Text(Text::GresPerJob),
            Field::Text(Text::GresPerNode),
            Field::Text(Text::GresPerSocket),
            Field::Text(Text::GresPerTask),
        ]),
    quantity("memory", Kind::Size, |facts| facts.resources.memory_mb as f64 * MEGABYTE)
        .given(any_of!(Count::MemoryPerNode, Count::MemoryPerCpu, Text::MemoryPerGres))
        .sets(Target::Memory)
        .stored_in(&[
            Field::Text(Text::MemoryPerGres),
            Field::Count(Count::MemoryPerNode),
            Field::Count(Count::MemoryPerCpu),
        ]),
    number("nodes", |facts| facts.resources.nodes as f64)
        .given(any_of!(Count::MinNodes, Count::MaxNodes))
        .sets(Target::Nodes)
        .stored_in(&[Field::Count(Count::MinNodes), Field::Count(Count::MaxNodes)]),
    number("tasks", |facts| facts.tasks as f64).given(any_of!(Count::Tasks)).sets(Target::Count(Count::Tasks)),
    number("cpus_per_task", |facts| count(facts, Count::CpusPerTask).max(1.0))
        .given(any_of!(Count::CpusPerTask))
        .sets(Target::Count(Count::CpusPerTask)),
    number("tasks_per_node", |facts| per(facts.tasks, facts.resources.nodes))
        .given(any_of!(Count::TasksPerNode))
        .sets(Target::Count(Count::TasksPerNode)),
    number("cpus_per_node", |facts| per(facts.resources.cpus, facts.resources.nodes)),
    number("cpus_per_gpu", |facts| per(facts.resources.cpus, facts.resources.gpus()))
        .given(any_of!(Text::CpusPerGres))
        .sets(Target::CpusPerGpu)
        .stored_in(&[Field::GpusIn(Text::CpusPerGres), Field::Count(Count::MinCpus)]),
    number("gpus_per_node", |facts| per(facts.resources.gpus(), facts.resources.nodes))
        .given(|job| has_gpus(job, &[Text::GresPerNode]))
        .sets(Target::GpusPerNode)
        .stored_in(&[Field::GpusIn(Text::GresPerNode)]),
    number("gpus_per_task", |facts| per(facts.resources.gpus(), facts.tasks))
        .given(|job| has_gpus(job, &[Text::GresPerTask]))
        .stored_in(&[Field::GpusIn(Text::GresPerTask)]),
    text("gpu_type", |facts| facts.resources.gres.iter().find_map(|(name, _)| name.strip_prefix("gpu:")).unwrap_or(""))
        .given(|job| job.asked_gpus().any(|name| name.contains(':')))
        .sets(Target::GpuType),
    number("threads_per_core", |facts| count(facts, Count::ThreadsPerCore)).given(any_of!(Count::ThreadsPerCore)),
    number("core_spec", |facts| count(facts, Count::CoreSpec))
        .given(any_of!(Count::CoreSpec))
        .sets(Target::Count(Count::CoreSpec)),
    extra!("switches", Extra::Switches, Kind::Number).sets(Target::Extra(Extra::Switches)),
    quantity("memory_per_node", Kind::Size, |facts| per(facts.resources.memory_mb, facts.resources.nodes) * MEGABYTE)
        .given(any_of!(Count::MemoryPerNode))
        .sets(Target::Count(Count::MemoryPerNode)),
    quantity("memory_per_cpu", Kind::Size, |facts| per(facts.resources.memory_mb, facts.resources.cpus) * MEGABYTE)
        .given(any_of!(Count::MemoryPerCpu))
        .sets(Target::Count(Count::MemoryPerCpu)),
    quantity("memory_per_gpu", Kind::Size, |facts| per(facts.resources.memory_mb, facts.resources.gpus()) * MEGABYTE)
        .given(any_of!(Text::MemoryPerGres))
        .stored_in(&[Field::GpusIn(Text::MemoryPerGres)]),
    quantity("all_memory", Kind::Truth, |facts| {
        (facts.job[Count::MemoryPerNode].or(facts.job[Count::MemoryPerCpu]) == Some(0)).into()
    }),
    text("account", |facts| facts.account).given(any_of!(Text::Account)).sets(Target::Text(Text::Account)),
    text("partition", |facts| facts.partition).given(any_of!(Text::Partition)).sets(Target::List(Text::Partition, ',')),
    text("qos", |facts| facts.qos).given(any_of!(Text::Qos)).sets(Target::Text(Text::Qos)).needs(QOS),
    text("user", |facts| facts.user).needs(USER),
    number("uid", |facts| facts.job[Count::Uid].map_or(-1.0, |uid| uid as f64)),
    text("groups", |facts| facts.groups.map_or("", |groups| groups.names(facts.job))).needs(GROUPS),
    field!("name", Text::Name).sets(Target::Text(Text::Name)),
    field!("reservation", Text::Reservation).sets(Target::Text(Text::Reservation)),
    field!("features", Text::Features).sets(Target::List(Text::Features, '&')),
    field!("licenses", Text::Licenses).sets(Target::List(Text::Licenses, ',')),
    field!("gres", Text::GresPerNode).sets(Target::List(Text::GresPerNode, ',')),
    field!("exclude", Text::Exclude).sets(Target::List(Text::Exclude, ',')),
    field!("nodelist", Text::NodeList),
    field!("comment", Text::Comment).sets(Target::Text(Text::Comment)),
    field!("wckey", Text::Wckey).sets(Target::Text(Text::Wckey)),
    field!("mail_user", Text::MailUser).sets(Target::Text(Text::MailUser)),
    field!("work_dir", Text::WorkDir),
    field!("output", Text::Output).sets(Target::Text(Text::Output)),
    field!("error", Text::Error).sets(Target::Text(Text::Error)),
    extra!("admin_comment", Extra::AdminComment).sets(Target::Extra(Extra::AdminComment)),
    extra!("mail_type", Extra::MailType).sets(Target::Extra(Extra::MailType)),
    extra!("dependency", Extra::Dependency),
    extra!(quantity("begin", Kind::Date, begin_time) => Extra::Begin),
    extra!("nice", Extra::Nice, Kind::Number).sets(Target::Extra(Extra::Nice)),
    extra!("hold", Extra::Hold, Kind::Truth).sets(Target::Extra(Extra::Hold)),
    field!("submit_host", Text::SubmitHost),
    number("arguments", |facts| count(facts, Count::Arguments)),
    number("argument_bytes", |facts| count(facts, Count::ArgumentBytes)),
    quantity("time_limit", Kind::Duration, |facts| seconds(facts.time_limit))
        .given(any_of!(Count::TimeLimit))
        .sets(Target::Count(Count::TimeLimit)),
    quantity("time_min", Kind::Duration, |facts| {
        seconds(facts.job[Count::TimeMin].map_or(facts.time_limit, TimeLimit::from_minutes))
    })
    .given(any_of!(Count::TimeMin))
    .sets(Target::Count(Count::TimeMin)),
    quantity("exclusive", Kind::Truth, |facts| count(facts, Count::Exclusive))
        .given(any_of!(Count::Exclusive))
        .sets(Target::Count(Count::Exclusive)),
    quantity("requeue", Kind::Truth, |facts| count(facts, Count::Requeue))
        .given(any_of!(Count::Requeue))
        .sets(Target::Count(Count::Requeue)),
    quantity("interactive", Kind::Truth, |facts| count(facts, Count::Interactive)),
    number("array_tasks", |facts| facts.job.array_tasks() as f64).given(any_of!(Text::Array, Count::ArrayTasks)),
    quantity("preemptible", Kind::Truth, |facts| facts.preemptible.into()).needs(PREEMPTIBLE),
    number("billing", |facts| facts.billing.of(facts.resources, facts.job.text(Text::Licenses)) as f64).needs(BILLING),
    number("usage_factor", |facts| facts.usage_factor).needs(USAGE_FACTOR),
    quantity("update", Kind::Truth, |facts| facts.is_update.into()),
    quantity("by_root", Kind::Truth, |facts| facts.by_root.into()),
    number("available", |facts| facts.funds.available).needs(BOOKS),
    number("balance", |facts| facts.funds.balance).needs(BOOKS),
    number("cost", |facts| facts.funds.cost).needs(COST),
    number("quota_spent", |facts| facts.funds.quota_spent).needs(BOOKS),
    quantity("date", Kind::Date, |facts| civil_seconds(facts.calendar.moment(facts.time).day.into())),
    quantity("now", Kind::Date, |facts| civil_seconds(facts.calendar.local(facts.time))),
    quantity("elapsed", Kind::Duration, |facts| facts.outcome.map_or(0.0, |outcome| outcome.seconds as f64))
        .needs(OUTCOME),
    quantity("backfilled", Kind::Truth, |facts| facts.outcome.is_some_and(|outcome| outcome.backfilled).into())
        .needs(OUTCOME),
    text("state", |facts| facts.outcome.map_or("", |outcome| &outcome.state)).needs(OUTCOME),
];
