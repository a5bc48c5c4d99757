//! Works out the value of a rule's edit, and writes it into the job.

use super::lists::appended;
use super::{Value, gpus};
use crate::admission::Occasion;
use crate::admission::park::PREFIX;
use crate::job::{Behaviour, Count, Extra, Submission, Text, mail_type};
use crate::policy::expr::{Facts, Kind, MEGABYTE, Target, Template, UNLIMITED};
use crate::policy::{Change, Edit};

/// The job's totals before the rule.
#[derive(Clone, Copy)]
pub struct Totals {
    pub nodes: u64,
    pub tasks: u64,
    pub gpus: u64,
}

/// The field's new value. `None` means that the edit leaves it as it is.
pub fn value(edit: &Edit, facts: &Facts<'_>) -> Option<Value> {
    let is_given = edit.field.is_given(facts.job);
    if edit.only_if_not_given && (is_given || is_given_otherwise(edit.target, facts.job)) {
        return None;
    }
    let current = match edit.target {
        Target::Text(field) | Target::List(field, _) => facts.job.text(field),
        Target::Extra(field) => facts.job.extras.get(field).unwrap_or(""),
        _ => "",
    };
    let number = match &edit.change {
        Change::Text(template) if edit.target == Target::GpuType => return Some(Value::Text(template.value(facts))),
        Change::Text(template) => {
            return text(template, edit.target, facts).filter(|text| text != current).map(Value::Text);
        }
        Change::Append(template, separator) => {
            let is_default = current.is_empty() && edit.target == Target::List(Text::Partition, ',');
            let list = if is_default { facts.partition } else { current };
            return appended(list, &template.value(facts), edit.target, *separator).map(Value::Text);
        }
        Change::Number(expression) => {
            // A range of nodes, or memory by the CPU, may come to the same figure now and to another later.
            let is_fixed = match edit.target {
                Target::Nodes => facts.job[Count::MinNodes] == facts.job[Count::MaxNodes],
                Target::Memory => facts.job[Count::MemoryPerNode].is_some(),
                Target::CpusPerGpu | Target::GpusPerNode => false,
                _ => true,
            };
            Some(expression.number(facts))
                .filter(|number| !is_given || !is_fixed || *number != edit.field.number(facts))
        }
        Change::Clamp { min, max } => {
            let now = edit.field.number(facts);
            let raised = min.as_ref().map_or(now, |min| now.max(min.number(facts)));
            Some(max.as_ref().map_or(raised, |max| raised.min(max.number(facts)))).filter(|bounded| *bounded != now)
        }
    };
    number.map(|number| Value::Number(edit.field.kind, writable(edit, number, facts.resources.nodes)))
}

/// Rounds a number up to one that the field can have.
fn writable(edit: &Edit, number: f64, nodes: u64) -> f64 {
    // Slurm reads a 0 as "no limit" or "all of it", which neither rounding nor a clamp may bring about.
    let whole = |unit: f64| (number / unit).ceil().max(1.0) * unit;
    match (edit.field.kind, edit.target) {
        (Kind::Truth, _) => f64::from(number != 0.0),
        (Kind::Duration, _) if number >= UNLIMITED => number,
        (Kind::Duration, _) => whole(60.0),
        (Kind::Size, _) if number == 0.0 && !matches!(edit.change, Change::Clamp { .. }) => 0.0,
        (Kind::Size, Target::Memory) => whole(MEGABYTE * nodes.max(1) as f64),
        (Kind::Size, _) => whole(MEGABYTE),
        (_, Target::Extra(Extra::Nice)) => number.ceil().clamp(-Extra::MOST_NICE as f64, Extra::MOST_NICE as f64),
        (_, Target::Extra(_)) => number.ceil().clamp(0.0, Extra::MOST_NICE as f64),
        (_, Target::Gpus | Target::GpusPerNode | Target::Count(Count::CoreSpec)) => number.ceil().max(0.0),
        _ => whole(1.0),
    }
}

fn text(template: &Template, target: Target, facts: &Facts<'_>) -> Option<String> {
    Some(match target {
        Target::Text(Text::Output | Text::Error) => template.path(facts),
        // The comment must not pass for one of bursar's own notes.
        Target::Extra(Extra::AdminComment) => match template.comment(facts) {
            text if text.starts_with(PREFIX) => format!(" {text}"),
            text => text,
        },
        Target::Extra(Extra::MailType) => match template.value(facts) {
            text if text.is_empty() => text,
            text => mail_type::names(mail_type::bits(&text)?),
        },
        _ => template.value(facts),
    })
}

/// Whether a rule may make this edit in an update. Slurm would deny the whole update to a caller who may not make it.
pub fn is_allowed(edit: &Edit, value: &Value, occasion: Occasion<'_>, behaviour: Behaviour) -> bool {
    let Some(update) = occasion.update else { return true };
    match (edit.target, value) {
        _ if update.is_running => false,
        (Target::Count(Count::CoreSpec), _) => occasion.by_operator,
        (Target::Extra(Extra::Nice), Value::Number(_, nice)) => {
            occasion.by_operator || *nice >= 0.0 || *nice == update.before.extras.number(Extra::Nice) as f64
        }
        (Target::GpuType, Value::Text(model)) if !behaviour.updates_gres_type => {
            update.before.asked_gpus().all(|name| name.strip_prefix("gpu:").unwrap_or("") == model)
        }
        // No rule releases a job, and none holds a job against an operator, who could release it anyway.
        (Target::Extra(Extra::Hold), Value::Number(_, holds)) => *holds != 0.0 && !occasion.by_operator,
        _ => true,
    }
}

/// Whether the job asks for the same thing by another option, which a default must not undo.
fn is_given_otherwise(target: Target, job: &Submission<'_>) -> bool {
    let any = |fields: &[Count]| fields.iter().any(|field| job[*field].is_some());
    match target {
        Target::Count(Count::MemoryPerNode | Count::MemoryPerCpu) => {
            any(&[Count::MemoryPerNode, Count::MemoryPerCpu]) || job[Text::MemoryPerGres].is_some()
        }
        Target::Count(Count::Tasks) => {
            any(&[Count::TasksPerNode, Count::TasksPerGpu]) || job[Count::MinNodes] > Some(1)
        }
        Target::Count(Count::TasksPerNode) => any(&[Count::Tasks, Count::TasksPerGpu]),
        Target::Count(Count::CpusPerTask) => job[Text::CpusPerGres].is_some(),
        Target::Count(Count::CoreSpec) => any(&[Count::ThreadSpec]),
        Target::CpusPerGpu => any(&[Count::CpusPerTask]),
        Target::GpusPerNode => any(&[Count::TasksPerGpu]) || job.asked_gpus().next().is_some(),
        _ => false,
    }
}

/// Returns false if the edit turns out to leave the job as it is.
pub fn write(job: &mut Submission<'_>, edit: &Edit, value: &Value, totals: Totals, occasion: Occasion<'_>) -> bool {
    let given = |text: &String| (!text.is_empty()).then(|| text.clone());
    match (value, edit.target) {
        (Value::Text(text), Target::Text(field) | Target::List(field, _)) => job[field] = given(text).map(Into::into),
        (Value::Text(text), Target::Extra(field)) => job.extras.set(field, given(text)),
        (Value::Text(model), _) => return gpus::set_type(job, model, totals.gpus),
        (Value::Number(_, number), Target::Extra(field)) => return write_extra(job, field, *number as i64),
        (Value::Number(_, number), Target::GpusPerNode) => {
            return gpus::set_per_node(job, *number as u64, totals.nodes);
        }
        (Value::Number(_, number), Target::CpusPerGpu) => {
            return set_cpus_per_gpu(job, edit, *number as u64, totals, occasion);
        }
        (Value::Number(_, number), _) => write_number(job, edit, *number, totals.nodes),
    }
    true
}

fn write_extra(job: &mut Submission<'_>, field: Extra, number: i64) -> bool {
    let is_changed = number != job.extras.number(field);
    job.extras.set(field, (number != 0 || field == Extra::Nice).then(|| number.to_string()));
    is_changed
}

/// Slurm takes either this or `--cpus-per-task`, and takes this only from a job that asks for GPUs.
fn set_cpus_per_gpu(job: &mut Submission<'_>, edit: &Edit, count: u64, totals: Totals, occasion: Occasion<'_>) -> bool {
    let has_gpus = job.asked_gpus().next().is_some() || job.flag(Count::TasksPerGpu);
    // Later releases never start a job whose `--mincpus` is above the CPUs of a node's GPUs. So one of the two must go.
    let cpus_per_node = count.saturating_mul((totals.gpus / totals.nodes.max(1)).max(1));
    let asks_for_more = job.own_min_cpus() > Some(cpus_per_node);
    if !has_gpus || (asks_for_more && edit.only_if_not_given) {
        return false;
    }
    if asks_for_more {
        job[Count::MinCpusPerNode] = Some(cpus_per_node);
    }
    if gpus::asked_in(job, Text::CpusPerGres) == count && job[Count::CpusPerTask].is_none() {
        return asks_for_more;
    }
    if occasion.update.is_some_and(|update| update.before[Count::CpusPerTask].is_some()) {
        // No update can take `--cpus-per-task` from a job, so that gives it the same CPUs.
        let each = (count.saturating_mul(totals.gpus) / totals.tasks.max(1)).max(1);
        set_count(job, Count::CpusPerTask, each);
        return true;
    }
    set_count(job, Count::CpusPerTask, 1);
    job[Count::CpusPerTask] = None;
    job[Text::CpusPerGres] = Some(format!("gpu:{count}").into());
    true
}

fn write_number(job: &mut Submission<'_>, edit: &Edit, number: f64, nodes: u64) {
    let count = match edit.field.kind {
        Kind::Duration if number >= UNLIMITED => 0.0,
        Kind::Duration => number / 60.0,
        Kind::Size => number / MEGABYTE,
        _ => number,
    } as u64;
    // sbatch works a count of tasks out from --ntasks-per-node, and it must follow a change of either factor.
    let implied = |job: &Submission<'_>| {
        job[Count::TasksPerNode].map(|each| each.saturating_mul(job[Count::MinNodes].unwrap_or(1)))
    };
    let tasks_follow = matches!(edit.target, Target::Nodes | Target::Count(Count::TasksPerNode))
        && job[Count::Tasks].is_some()
        && job[Count::Tasks] == implied(job);
    match edit.target {
        Target::Count(field) => set_count(job, field, count),
        Target::Memory => set_count(job, Count::MemoryPerNode, count.div_ceil(nodes.max(1))),
        Target::Nodes => {
            let keeps_range = matches!(edit.change, Change::Clamp { .. }) && count < nodes;
            job[Count::MinNodes] =
                Some(job[Count::MinNodes].filter(|_| keeps_range).map_or(count, |least| least.min(count)));
            job[Count::MaxNodes] = Some(count);
            // Slurm gives no more nodes than there are tasks.
            if job[Count::Tasks].is_some_and(|tasks| tasks < count) {
                set_count(job, Count::Tasks, count);
            } else if job[Count::Tasks].is_none() {
                job[Count::MinCpus] = job[Count::MinNodes];
            }
        }
        Target::Gpus => gpus::set_count(job, Text::GresPerJob, count),
        _ => {}
    }
    if let Some(tasks) = implied(job).filter(|_| tasks_follow) {
        set_count(job, Count::Tasks, tasks);
    }
}

/// Sets a count, and fixes what sbatch derived from its old value.
fn set_count(job: &mut Submission<'_>, field: Count, count: u64) {
    let own_min_cpus = job.own_min_cpus();
    job.set_count(field, count);
    match field {
        Count::MemoryPerNode | Count::MemoryPerCpu => job[Text::MemoryPerGres] = None,
        Count::CoreSpec => job[Count::ThreadSpec] = None,
        Count::TimeLimit if count > 0 => job[Count::TimeMin] = job[Count::TimeMin].map(|least| least.min(count)),
        Count::Tasks | Count::CpusPerTask | Count::TasksPerNode => {
            if field == Count::Tasks {
                for nodes in [Count::MinNodes, Count::MaxNodes] {
                    job[nodes] = job[nodes].map(|nodes| nodes.min(count));
                }
            }
            let each = job[Count::CpusPerTask].unwrap_or(1);
            job[Count::MinCpus] = Some(job[Count::Tasks].or(job[Count::MinNodes]).unwrap_or(1).saturating_mul(each));
            job[Count::MinCpusPerNode] =
                own_min_cpus.max(Some(job[Count::TasksPerNode].unwrap_or(1).saturating_mul(each)));
            if field == Count::CpusPerTask {
                gpus::drop_entries(job, Text::GresPerTask, "cpu");
                job[Text::CpusPerGres] = None;
            }
        }
        _ => {}
    }
}
