//! Applies the policy's rules to a job.

use super::request::Request;
use super::{Admission, Occasion, Refusal, Review};
use crate::job::{Count, Name, Shown, Submission, Text, spelling};
use crate::policy::expr::{Facts, Kind, MEGABYTE, Target, UNLIMITED, Variable, items};
use crate::policy::{Action, Change, Edit, Rule};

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

/// Finds the first of `rules` whose condition is true for any of the job's partitions and QOS. The facts are those of
/// the first placement for which it is true.
fn first_match<'f>(
    rules: &[Rule],
    admission: &Admission<'f>,
    job: &'f Submission<'f>,
    request: &'f Request<'_>,
    occasion: Occasion<'_>,
) -> Option<(usize, Facts<'f>)> {
    let mut next = None;
    for placement in request.placements.iter().filter(|_| !rules.is_empty()) {
        let facts = request.facts(admission, job, placement, occasion);
        let ahead = &rules[..next.as_ref().map_or(rules.len(), |(at, _)| *at)];
        let found = ahead.iter().position(|rule| rule.when.as_ref().is_none_or(|when| when.is_true(&facts)));
        next = found.map(|at| (at, facts)).or(next);
    }
    next
}

pub fn apply<'a>(
    admission: &Admission<'a>,
    job: &mut Submission<'_>,
    request: &mut Request<'a>,
    occasion: Occasion<'_>,
    review: &mut Review,
) -> Result<(), Box<Refusal>> {
    if let Some(update) = occasion.update {
        keep_frozen(admission, update.before, job, request, occasion)?;
    }
    let mut rules = &admission.policy().rules[..];
    while let Some((at, facts)) = first_match(rules, admission, job, request, occasion) {
        let action = &rules[at].action;
        rules = if action.stop { &[] } else { &rules[at + 1..] };
        if let Some(reject) = action.reject.as_ref().filter(|_| action.frozen.is_empty()) {
            return Err(refusal(action, reject.message(&facts)));
        }
        let may_change = !occasion.update.is_some_and(|update| update.is_running);
        let values: Vec<(&Edit, Value)> =
            action.edits.iter().filter(|_| may_change).filter_map(|edit| Some((edit, value(edit, &facts)?))).collect();
        let warning = action.warn.as_ref().map(|text| text.message(&facts));
        let nodes = facts.resources.nodes;
        if !values.is_empty() {
            for (edit, value) in &values {
                write(job, edit, value, nodes);
            }
            *request = Request::new(admission, job, false);
            review.changed = true;
        }
        if !values.is_empty() || warning.is_some() || action.stop {
            let changes = values.into_iter().map(|(edit, value)| (edit.field.name, value)).collect();
            review.steps.push(Step { rule: action.name.clone(), changes, warning, stopped: action.stop });
        }
    }
    Ok(())
}

fn refusal(action: &Action, message: String) -> Box<Refusal> {
    Box::new(Refusal::Rule {
        name: action.name.clone(),
        message,
        code: action.code,
        is_freeze: !action.frozen.is_empty(),
    })
}

/// Judges the user's own edit, before rules add theirs. A freeze applies if its condition is true before the edit or
/// after it. Otherwise a user could change a field by also making the condition false.
fn keep_frozen<'a>(
    admission: &Admission<'a>,
    before: &Submission<'_>,
    after: &Submission<'_>,
    request: &Request<'a>,
    occasion: Occasion<'_>,
) -> Result<(), Box<Refusal>> {
    let all = &admission.policy().rules[..];
    let Some(last) = all.iter().rposition(|rule| !rule.action.frozen.is_empty()) else { return Ok(()) };
    let earlier = Request::new(admission, before, false);
    let sides = [(before, &earlier), (after, request)];
    let [old, new] = sides.map(|(job, request)| request.facts(admission, job, &request.placements[0], occasion));
    let is_changed = |field: &&&Variable| match field.target {
        Some(target) => differs(target, before, after),
        // From 24.11, `NumCPUs` changes the record although the job's tasks keep their CPUs.
        None if field.name == "cpus" && before[Count::MinCpus] != after[Count::MinCpus] => true,
        None => !field.is_alike(&old, &new),
    };
    for (job, request) in sides {
        let mut rules = &all[..=last];
        while let Some((at, facts)) = first_match(rules, admission, job, request, occasion) {
            let action = &rules[at].action;
            if let Some(Variable { name, .. }) = action.frozen.iter().find(is_changed) {
                let plain = || {
                    format!("A job's {name} cannot be changed once it is submitted. Cancel it and submit a new one.")
                };
                return Err(refusal(action, action.reject.as_ref().map_or_else(plain, |text| text.message(&facts))));
            }
            rules = if action.stop { &[] } else { &rules[at + 1..] };
        }
    }
    Ok(())
}

fn differs(target: Target, before: &Submission<'_>, after: &Submission<'_>) -> bool {
    let (texts, counts): (&[Text], &[Count]) = match &target {
        Target::Text(field) | Target::List(field, _) => (std::slice::from_ref(field), &[]),
        Target::Count(field) => (&[], std::slice::from_ref(field)),
        Target::Nodes => (&[], &[Count::MinNodes, Count::MaxNodes]),
        Target::Memory => (&[Text::MemoryPerGres], &[Count::MemoryPerNode, Count::MemoryPerCpu]),
        Target::Gpus => (Text::GRES, &[]),
    };
    texts.iter().any(|field| before[*field] != after[*field])
        || counts.iter().any(|field| before[*field] != after[*field])
}

/// The field's new value. `None` means that the edit leaves it as it is.
fn value(edit: &Edit, facts: &Facts<'_>) -> Option<Value> {
    let is_given = edit.field.is_given(facts.job);
    if edit.only_if_not_given && (is_given || is_given_otherwise(edit.target, facts.job)) {
        return None;
    }
    let current = match edit.target {
        Target::Text(field) | Target::List(field, _) => facts.job.text(field),
        _ => "",
    };
    let number = match &edit.change {
        Change::Text(template) => return Some(template.value(facts)).filter(|text| text != current).map(Value::Text),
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
    number.map(|number| Value::Number(edit.field.kind, number))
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
        _ => false,
    }
}

/// Splits a list, but not within brackets or parentheses.
fn parts<'a>(list: &'a str, separators: &'static [char]) -> impl Iterator<Item = &'a str> {
    let mut depth = 0_i32;
    let ends_part = move |letter: char| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        depth == 0 && separators.contains(&letter)
    };
    list.split(ends_part).filter(|part| !part.is_empty())
}

/// Adds the new items that the list lacks. `None` means that it lacks none. A licence or a GRES keeps the count that it has.
fn appended(list: &str, new: &str, target: Target, separator: char) -> Option<String> {
    let is_counted = matches!(target, Target::List(Text::Licenses | Text::GresPerNode, _));
    let alike = |old: &str, new: &str| if is_counted { items(old).next() == items(new).next() } else { old == new };
    // `a|b` does not demand `a`, and Slurm reads `a|b&c` from the left only in some releases.
    let grouped =
        |list: &str| match separator == '&' && parts(list, &['|']).nth(1).is_some() && !list.contains(['(', '[']) {
            true => format!("({list})"),
            false => list.to_owned(),
        };
    let (list, new) = (grouped(list), grouped(new));
    let old = || parts(&list, &[',', '&']);
    let lacking: Vec<&str> = parts(&new, &[',', '&']).filter(|new| !old().any(|old| alike(old, new))).collect();
    let whole = [list.as_str()].into_iter().filter(|list| !list.is_empty()).chain(lacking.iter().copied());
    (!lacking.is_empty()).then(|| whole.collect::<Vec<&str>>().join(&separator.to_string()))
}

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
        Target::Gpus => {
            let asked = Text::GRES
                .iter()
                .flat_map(|field| spelling::gres(job.text(*field)))
                .find(|(name, _)| name.starts_with("gpu:"));
            let total = format!("{}:{count}", asked.map_or("gpu", |(typed, _)| typed));
            for &field in Text::GRES {
                drop_entries(job, field, "gpu");
            }
            job[Text::GresPerJob] = (number > 0.0).then(|| total.into());
        }
        Target::Text(_) | Target::List(..) => {}
    }
    if let Some(tasks) = implied(job).filter(|_| tasks_follow) {
        set_count(job, Count::Tasks, tasks);
    }
}

/// Sets a count, and fixes what sbatch derived from its old value.
fn set_count(job: &mut Submission<'_>, field: Count, count: u64) {
    job.set_count(field, count);
    match field {
        Count::MemoryPerNode | Count::MemoryPerCpu => job[Text::MemoryPerGres] = None,
        Count::TimeLimit if count > 0 => job[Count::TimeMin] = job[Count::TimeMin].map(|least| least.min(count)),
        Count::Tasks | Count::CpusPerTask | Count::TasksPerNode => {
            if field == Count::Tasks {
                for nodes in [Count::MinNodes, Count::MaxNodes] {
                    job[nodes] = job[nodes].map(|nodes| nodes.min(count));
                }
            }
            let each = job[Count::CpusPerTask].unwrap_or(1);
            job[Count::MinCpus] = Some(job[Count::Tasks].or(job[Count::MinNodes]).unwrap_or(1).saturating_mul(each));
            job[Count::MinCpusPerNode] = Some(job[Count::TasksPerNode].unwrap_or(1).saturating_mul(each));
            if field == Count::CpusPerTask {
                drop_entries(job, Text::GresPerTask, "cpu");
                job[Text::CpusPerGres] = None;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appending_adds_only_what_the_job_does_not_demand_already() {
        let cases = [
            (Text::Features, "", "ib", Some("ib")),
            (Text::Features, "xe&ib", "ib", None),
            (Text::Features, "xe,ib", "ib", None),
            (Text::Features, "ib|eth", "ib", Some("(ib|eth)&ib")),
            (Text::Features, "(ib|eth)&ib", "ib", None),
            (Text::Features, "ib", "xe|xk", Some("ib&(xe|xk)")),
            (Text::Licenses, "work:2", "work:1,home", Some("work:2,home")),
            (Text::GresPerNode, "gres:tmpfs:5G", "tmpfs:1G", None),
            (Text::GresPerNode, "gres/gpu:2", "tmpfs:1G", Some("gres/gpu:2,tmpfs:1G")),
            (Text::Exclude, "c[5],b[1-2]", "c[1-2]", Some("c[5],b[1-2],c[1-2]")),
            (Text::Exclude, "b1,c[1,3]", "c[1,3]", None),
            (Text::Licenses, "work", "", None),
        ];
        for (field, list, new, expected) in cases {
            let separator = if field == Text::Features { '&' } else { ',' };
            assert_eq!(
                appended(list, new, Target::List(field, separator), separator).as_deref(),
                expected,
                "{list} {new}"
            );
        }
    }
}
