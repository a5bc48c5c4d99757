//! Applies the policy's rules to a job.

use super::request::Request;
use super::{Desk, Occasion, Refusal, Review};
use crate::job::{Count, Name, Shown, Submission, Text, spelling};
use crate::policy::expr::{Facts, Kind, MEGABYTE, Target, UNLIMITED, items};
use crate::policy::{Action, Change, Edit};

/// What one rule did.
#[derive(Debug)]
pub struct Step {
    pub rule: Name,
    pub changes: Vec<(&'static str, Value)>,
    pub warning: Option<String>,
    pub stopped: bool,
}

#[derive(Debug)]
pub enum Value {
    Text(String),
    Number(Kind, f64),
}

impl std::fmt::Display for Value {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => write!(out, "{}", Shown(text)),
            Self::Number(kind, number) => out.write_str(&kind.show(*number)),
        }
    }
}

/// A rule applies if its condition holds on any of the job's partitions, and takes its values from the first such.
pub fn apply<'a>(
    desk: &Desk<'a>,
    job: &mut Submission<'_>,
    request: &mut Request<'a>,
    occasion: Occasion<'_>,
    review: &mut Review,
) -> Result<(), Box<Refusal>> {
    let mut rules = &desk.policy().rules[..];
    while !rules.is_empty() {
        let mut next = None;
        for placement in &request.placements {
            let facts = request.facts(desk, job, placement, occasion);
            let ahead = &rules[..next.as_ref().map_or(rules.len(), |(at, _)| *at)];
            next = ahead
                .iter()
                .position(|rule| rule.when.as_ref().is_none_or(|when| when.holds(&facts)))
                .map(|at| (at, facts))
                .or(next);
        }
        let Some((at, facts)) = next else { break };
        let action = &rules[at].action;
        rules = if action.stop { &[] } else { &rules[at + 1..] };

        refuse(action, &facts, occasion)?;
        let may_change = !occasion.update.is_some_and(|update| update.is_running);
        let values: Vec<(&Edit, Value)> =
            action.edits.iter().filter(|_| may_change).filter_map(|edit| Some((edit, value(edit, &facts)?))).collect();
        let warning = action.warn.as_ref().map(|text| text.message(&facts));
        let nodes = facts.resources.nodes;
        if !values.is_empty() {
            values.iter().for_each(|(edit, value)| write(job, edit, value, nodes));
            *request = Request::new(desk, job, false);
            review.changed = true;
        }
        if !values.is_empty() || warning.is_some() || action.stop {
            let changes = values.into_iter().map(|(edit, value)| (edit.field.name, value)).collect();
            review.steps.push(Step { rule: action.name.clone(), changes, warning, stopped: action.stop });
        }
    }
    Ok(())
}

fn refuse(action: &Action, facts: &Facts<'_>, occasion: Occasion<'_>) -> Result<(), Box<Refusal>> {
    let own_words = || action.reject.as_ref().map(|text| text.message(facts));
    let message = if action.frozen.is_empty() {
        own_words()
    } else {
        let changed = |target: Target| occasion.update.is_some_and(|update| differs(target, update.before, facts.job));
        let thawed = action.frozen.iter().find(|field| field.target.is_some_and(changed));
        thawed.map(|field| {
            own_words().unwrap_or(format!(
                "A job's {} cannot be changed once it is submitted. Cancel it and submit a new one.",
                field.name
            ))
        })
    };
    message.map_or(Ok(()), |message| {
        Err(Box::new(Refusal::Rule { name: action.name.clone(), message, code: action.code }))
    })
}

fn differs(target: Target, before: &Submission<'_>, after: &Submission<'_>) -> bool {
    let (texts, counts): (&[Text], &[Count]) = match &target {
        Target::Text(field) | Target::List(field, _) => (std::slice::from_ref(field), &[]),
        Target::Count(field) => (&[], std::slice::from_ref(field)),
        Target::Nodes => (&[], &[Count::MinNodes, Count::MaxNodes]),
        Target::Memory => (&[Text::MemoryPerGres], &[Count::MemoryPerNode, Count::MemoryPerCpu]),
        Target::Gpus => (GPU_FIELDS, &[]),
    };
    texts.iter().any(|field| before[*field] != after[*field])
        || counts.iter().any(|field| before[*field] != after[*field])
}

/// The field's new value, or nothing if the edit leaves it as it is.
fn value(edit: &Edit, facts: &Facts<'_>) -> Option<Value> {
    let is_given = edit.field.is_given(facts.job);
    if edit.only_if_not_given && is_given {
        return None;
    }
    let current = match edit.target {
        Target::Text(field) | Target::List(field, _) => facts.job.text(field),
        _ => "",
    };
    let number = match &edit.change {
        Change::Text(template) => return Some(template.value(facts)).filter(|text| text != current).map(Value::Text),
        Change::Append(template, separator) => {
            let item = template.value(facts);
            let is_there = items(&item).all(|new| items(current).any(|old| old == new));
            let joined = match (current, separator) {
                ("", _) => item,
                // Slurm reads `a|b&c` from the left only in some releases.
                (_, '&') if current.contains('|') && !current.contains(['(', '[']) => format!("({current})&{item}"),
                _ => format!("{current}{separator}{item}"),
            };
            return (!is_there).then_some(Value::Text(joined));
        }
        Change::Number(expression) => Some(expression.number(facts))
            .filter(|number| !is_given || *number != edit.field.number(facts) || edit.target == Target::Nodes),
        Change::Clamp { min, max } => {
            let now = edit.field.number(facts);
            let raised = min.as_ref().map_or(now, |min| now.max(min.number(facts)));
            Some(max.as_ref().map_or(raised, |max| raised.min(max.number(facts)))).filter(|bounded| *bounded != now)
        }
    };
    number.map(|number| Value::Number(edit.field.kind, number))
}

const GPU_FIELDS: &[Text] = &[Text::GresPerJob, Text::GresPerNode, Text::GresPerSocket, Text::GresPerTask];

fn write(job: &mut Submission<'_>, edit: &Edit, value: &Value, nodes: u64) {
    let number = match (value, edit.target) {
        (Value::Text(text), Target::Text(field) | Target::List(field, _)) => {
            return job[field] = (!text.is_empty()).then(|| text.clone().into());
        }
        (Value::Text(_), _) => return,
        (Value::Number(_, number), _) => *number,
    };
    // Slurm reads a 0 as "no limit" or "all of it", which rounding must not bring about.
    let whole = |scale: f64| (number / scale).ceil().max(1.0) as u64;
    let count = match edit.field.kind {
        Kind::Duration if number >= UNLIMITED => 0,
        Kind::Duration => whole(60.0),
        Kind::Size if number == 0.0 => 0,
        Kind::Size => whole(MEGABYTE),
        Kind::Truth => u64::from(number != 0.0),
        _ => whole(1.0),
    };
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
        Target::Gpus => {
            let asked = GPU_FIELDS
                .iter()
                .flat_map(|field| spelling::gres(job.text(*field)))
                .find(|(name, _)| name.starts_with("gpu:"));
            let total = format!("{}:{count}", asked.map_or("gpu", |(typed, _)| typed));
            GPU_FIELDS.iter().for_each(|field| drop_entries(job, *field, "gpu"));
            job[Text::GresPerJob] = (number > 0.0).then(|| total.into());
        }
        Target::Text(_) | Target::List(..) => {}
    }
}

/// Also mends what sbatch derived from the old value.
fn set_count(job: &mut Submission<'_>, field: Count, count: u64) {
    job.set_count(field, count);
    match field {
        Count::MemoryPerNode | Count::MemoryPerCpu => job[Text::MemoryPerGres] = None,
        Count::TimeLimit if count > 0 => job[Count::TimeMin] = job[Count::TimeMin].map(|least| least.min(count)),
        Count::Tasks | Count::CpusPerTask | Count::TasksPerNode => {
            let each = job[Count::CpusPerTask].unwrap_or(1);
            job[Count::MinCpus] = Some(job[Count::Tasks].or(job[Count::MinNodes]).unwrap_or(1).saturating_mul(each));
            job[Count::MinCpusPerNode] = Some(job[Count::TasksPerNode].unwrap_or(1).saturating_mul(each));
            if field == Count::CpusPerTask {
                drop_entries(job, Text::GresPerTask, "cpu");
            }
        }
        _ => {}
    }
}

fn drop_entries(job: &mut Submission<'_>, field: Text, kind: &str) {
    let kept: Vec<&str> = job
        .text(field)
        .split(',')
        .filter(|entry| !entry.is_empty() && !entry.split([':', '/', '=']).take(2).any(|part| part == kind))
        .collect();
    job[field] = (!kept.is_empty()).then(|| kept.join(",").into());
}
