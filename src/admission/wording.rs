//! What users read: the cause, the figures and the next step.

use super::cheaper::Cheaper;
use super::refusal::{Restriction, Shortfall, Ungranted};
use super::smaller::Smaller;
use super::{Admission, Identity, Occasion, Refusal, Review};
use crate::billing::Amount;
use crate::books::{Term, period};
use crate::input::nearest;
use crate::job::groups::GroupsUnknown;
use crate::job::{Name, NodeShape, Resources, Shown, Submission, Unfit, counted};
use crate::policy::{Listed, Policy};

const BALANCE: &str = "See `bursar balance`";

/// The parts of a refusal's message.
struct Words {
    cause: String,
    figures: Vec<String>,
    /// The advice is in whole sentences.
    advice: String,
    /// The next step. The message offers `other_step`, and writing to the site's contact, as alternatives.
    step: String,
    other_step: Option<&'static str>,
    /// The advice ends with a free partition, if the user may use one.
    offers_free_partition: bool,
}

fn words(cause: String, step: impl Into<String>) -> Words {
    Words {
        cause,
        figures: Vec::new(),
        advice: String::new(),
        step: step.into(),
        other_step: None,
        offers_free_partition: false,
    }
}

impl Words {
    fn or(self, other_step: &'static str) -> Self {
        Self { other_step: Some(other_step), ..self }
    }

    fn message(self, policy: &Policy) -> String {
        let Self { cause, figures, advice, step, other_step, .. } = self;
        let close = match (step.as_str(), other_step, &policy.contact) {
            ("", _, None) => String::new(),
            ("", _, Some(contact)) => format!("For help, write to {contact}."),
            (step, None, None) => format!("{step}."),
            (step, Some(other), None) => format!("{step}, or {other}."),
            (step, None, Some(contact)) => format!("{step}, or write to {contact}."),
            (step, Some(other), Some(contact)) => format!("{step}, {other}, or write to {contact}."),
        };
        let last = format!("{advice}{close}");
        figures.iter().chain([&last]).filter(|line| !line.is_empty()).fold(cause, |text, line| text + "\n  " + line)
    }
}

impl Admission<'_> {
    /// The refusal's message. A new job that is too dear also learns of an option that would make it affordable.
    pub(super) fn explain(
        &self,
        refusal: &Refusal,
        job: &Submission<'_>,
        occasion: Occasion<'_>,
        review: &Review,
    ) -> String {
        let mut words = match refusal {
            Refusal::Short(short) => {
                shortfall(self.policy(), short, refusal.is_for_holds(), self.smaller(short, job, occasion))
            }
            _ => refusal.words(self.policy()),
        };
        if words.offers_free_partition
            && let Some(name) = self.free_partition_for(job, &review.identity.account)
        {
            words.advice += &format!("Partition {name} is free, and stays open. ");
        }
        if matches!(refusal, Refusal::Short(_))
            && occasion.update.is_none()
            && let Some(Cheaper { options, cost, pool }) = self.cheaper(job, occasion, review)
        {
            let (options, cost) = (Shown(&options), cost.in_unit(self.policy().unit_of(&pool)));
            words
                .figures
                .push(format!("That is the most that Slurm could give it. With {options} it fits, at {cost}."));
        }
        words.message(self.policy())
    }
}

impl Refusal {
    /// The lines that sbatch prints, without the advice that has to be tried on the job.
    pub fn message(&self, policy: &Policy) -> String {
        self.words(policy).message(policy)
    }

    /// The first line of the message.
    pub fn cause(&self, policy: &Policy) -> String {
        self.words(policy).cause
    }

    fn words(&self, policy: &Policy) -> Words {
        match self {
            Self::Rule { message, .. } => words(message.clone(), ""),
            Self::UnknownPartition { partition, known } => {
                let cause = match partition.as_str() {
                    "" => "This job names no partition, and no default is known.".into(),
                    name => format!("There is no partition called {}.", Shown(name)),
                };
                let advice = nearest(partition, known.iter().map(Name::as_str))
                    .map(|name| format!("Did you mean {name}? "))
                    .unwrap_or_default();
                let choices = if known.is_empty() { String::new() } else { format!(": {}", listed(known)) };
                Words { advice, ..words(cause, format!("Choose one with --partition{choices}")) }
            }
            Self::ListTooLong { list, limit } => {
                let what = if *list == Listed::Qos { "QOS" } else { "partitions" };
                words(format!("This job names more than {limit} {what}."), "Name fewer")
            }
            Self::OptionTooLong { option, limit } => {
                words(format!("This job's {option} has more than {limit} characters."), "Write it shorter")
            }
            Self::UnreadableArray { indices } => words(
                format!("The array's indices cannot be read: {}", Shown(indices)),
                "Write them as in --array=0-99:2%5, each at most 4000000",
            ),
            Self::NoTariff { partition } => words(
                format!("Partition {} has no tariff in the site's policy, so it takes no jobs.", Shown(partition)),
                "Choose another with --partition",
            ),
            Self::Closed { partition } => {
                words(format!("Partition {partition} is closed to new jobs."), "See `sinfo` for one that is up")
            }
            Self::AccountNotAllowed { partition, account } => words(
                format!("Account {} may not use partition {partition}.", Shown(account)),
                "Choose another --account or --partition",
            ),
            Self::QosNotAllowed { partition, qos, allowed } => {
                let step = if allowed.is_empty() {
                    "Choose another --qos".into()
                } else {
                    format!("Choose one with --qos: {}", listed(allowed))
                };
                words(format!("QOS {} may not be used on partition {partition}.", Shown(qos)), step)
            }
            Self::TooLong { partition, asked, limit } => words(
                format!("This job asks for {asked}, and {partition} allows at most {limit}."),
                format!("Ask for --time={limit} or less"),
            ),
            Self::NoTimeLimit { partition } => words(
                format!("This job has no time limit, and none is known for {partition}, so its cost has no bound."),
                "Give one with --time, such as --time=2:00:00",
            ),
            Self::Shape { partition, asked, unfit, shapes, max_cpus_per_node } => {
                shape(partition, asked, unfit, shapes, *max_cpus_per_node)
            }
            Self::Ungranted { account, partition, why } => ungranted(policy, Shown(account), partition, why),
            Self::OutsideTerm { account, parent, partition, term } => {
                let owner = parent
                    .as_ref()
                    .map_or(Shown(account).to_string(), |parent| format!("{parent}, which funds {},", Shown(account)));
                let words = match term {
                    Term::NotStarted(start) => words(
                        format!("The grant of {owner} for {partition} has not started: its first day is {start}."),
                        format!("Add --begin={start} to queue the job now"),
                    ),
                    Term::Ended(end) | Term::Live(end) => words(
                        format!("The grant of {owner} for {partition} has expired: its last day was {end}."),
                        "Use another --account",
                    )
                    .or("ask for an extension"),
                };
                Words { offers_free_partition: true, ..words }
            }
            Self::Suspended { account, parent, reason } => {
                let cause = match parent {
                    Some(parent) => format!("{parent}, which {} belongs to, is suspended", Shown(account)),
                    None => format!("{} is suspended", Shown(account)),
                };
                let cause = format!("{cause}: {}.", Shown(reason.trim_end_matches('.')));
                Words {
                    offers_free_partition: true,
                    ..words(cause, "Use another --account").or("ask for it to be resumed")
                }
            }
            Self::Short(short) => shortfall(policy, short, self.is_for_holds(), Smaller::default()),
            Self::GroupsUnknown(GroupsUnknown::Pending) => words(
                "This job depends on its owner's Unix groups, which are being looked up.".into(),
                "Try again in a moment if the command does not do so itself",
            ),
            Self::GroupsUnknown(cause) => words(
                format!("This job depends on its owner's Unix groups, which cannot be looked up: {cause}."),
                "Try again later",
            ),
            Self::QosNotGranted { qos, account } => words(
                format!("You have no QOS called {} in account {}.", Shown(qos), Shown(account)),
                "Choose another --qos",
            ),
            Self::BeyondMaxWall { qos, asked, limit } => words(
                format!("This job asks for {asked}, and with QOS {} it may have at most {limit}.", Shown(qos)),
                format!("Ask for --time={limit} or less"),
            ),
            Self::Restricted { partition, restriction } => {
                let cause = match restriction {
                    Restriction::ChosenNodes => {
                        "has no node that this job's constraint, node list and reservation allow".into()
                    }
                    Restriction::RootOnly => "takes only jobs that root submits".into(),
                    Restriction::Reservation => "takes only jobs that have a reservation".into(),
                    Restriction::Groups(groups) => format!("is only for the Unix groups {}", listed(groups)),
                };
                words(format!("Partition {partition} {cause}."), "Choose another --partition")
            }
            Self::NoneLeft { message, causes } => none_left(policy, message.as_deref(), causes),
            Self::FundsUnknown => {
                words("Budgets cannot be checked just now, so only free jobs are taken.".into(), "Try again later")
            }
        }
    }
}

fn listed(names: &[Name]) -> String {
    const MOST: usize = 12;
    names[..names.len().min(MOST)].join(", ") + if names.len() > MOST { ", ..." } else { "" }
}

fn none_left(policy: &Policy, message: Option<&str>, causes: &[(Name, Refusal)]) -> Words {
    const MOST: usize = 8;
    let line = |(entry, cause): &(Name, Refusal)| format!("{}: {}", Shown(entry), cause.cause(policy));
    let mut figures: Vec<String> = causes.iter().take(MOST).map(line).collect();
    if causes.len() > MOST {
        figures.push(format!("There are {} more.", causes.len() - MOST));
    }
    let cause = message.unwrap_or("This job can run on none of the partitions and QOS that it lists.").into();
    Words { figures, ..words(cause, "Change the job so that one of them takes it") }
}

fn ungranted(policy: &Policy, account: Shown<'_>, partition: &str, why: &Ungranted) -> Words {
    match why {
        Ungranted::NoAccount => words(
            format!("This job names no account, and {partition} needs one with a grant."),
            "Name your project with --account",
        ),
        Ungranted::Unknown => words(
            format!("Account {account} is not known to the allocation office: it has no grant."),
            "Check --account against `bursar balance`",
        ),
        Ungranted::NotAMember => {
            words(format!("You are not a member of account {account}."), "Check --account against `bursar balance`")
        }
        Ungranted::NoGrant => Words {
            offers_free_partition: true,
            ..words(format!("{account} has no grant, and {partition} needs one."), "Use another --account")
        },
        Ungranted::OtherPools { pool, pools } => {
            let paid_for =
                policy.tariffs.partitions.iter().filter(|tariff| !tariff.free && pools.contains(&tariff.pool));
            let partitions: Vec<Name> = paid_for.map(|tariff| tariff.name.clone()).filter(|name| name != "*").collect();
            let cause = format!(
                "{account} has no grant in the pool {pool}, which {partition} draws on; it has one in {}.",
                listed(pools)
            );
            if partitions.is_empty() {
                words(cause, "Choose another --partition")
            } else {
                words(cause, format!("Choose a --partition of that pool: {}", listed(&partitions)))
            }
        }
    }
}

fn shape(partition: &str, asked: &Resources, unfit: &Unfit, shapes: &[NodeShape], max_cpus: Option<u64>) -> Words {
    const ANOTHER_PARTITION: &str = "choose another --partition";
    let total = asked.in_words();
    let nodes = |count: &u64| counted(*count, "node");
    let words = match unfit {
        Unfit::Node(least) => words(
            format!("No node of {partition} can hold this job: it needs {} on one node.", least.in_words()),
            "Ask for less on each node",
        )
        .or(ANOTHER_PARTITION),
        Unfit::Packing { needed, asked } => words(
            format!("This job does not fit on {} of {partition}: it needs {total}.", nodes(asked)),
            format!("Ask for --nodes={needed} or for less"),
        ),
        Unfit::TooManyNodes { needed, limit } => {
            return words(
                format!("This job needs {}, and {partition} allows at most {limit}.", nodes(needed)),
                "Ask for fewer",
            )
            .or(ANOTHER_PARTITION);
        }
        Unfit::TooFewNodes { asked, limit } => {
            return words(
                format!("This job asks for {}, and {partition} takes no job of fewer than {limit}.", nodes(asked)),
                "Ask for more",
            )
            .or(ANOTHER_PARTITION);
        }
        Unfit::Cpus { needed, all } => words(
            format!(
                "This job needs {needed} CPUs, and the nodes of {partition} that could serve have {all} between them."
            ),
            "Ask for less",
        )
        .or(ANOTHER_PARTITION),
        Unfit::Capacity { needed, suitable } => words(
            format!(
                "This job needs {} for {total}, and {partition} has only {suitable} that could serve.",
                nodes(needed)
            ),
            "Ask for less",
        )
        .or(ANOTHER_PARTITION),
    };
    let figures = shapes
        .iter()
        .take(4)
        .map(|shape| format!("{partition} has {} with {}", nodes(&shape.count), shape.resources().in_words()));
    let limit = max_cpus.filter(|most| shapes.iter().any(|shape| shape.cpus > *most));
    let limit = limit.map(|most| format!("{partition} may use at most {} of each node", counted(most, "CPU")));
    Words { figures: figures.chain(limit).collect(), ..words }
}

fn shortfall(policy: &Policy, short: &Shortfall, is_for_holds: bool, smaller: Smaller) -> Words {
    let Shortfall { standing, offer, .. } = short;
    let (account, unit, partition, cost) =
        (Shown(&short.account), policy.unit_of(&offer.terms.pool), &offer.partition, offer.cost);
    // This uses the figures as they are shown, so that they add up.
    let available =
        standing.budget.rounded() + standing.overdraft.rounded() - standing.used.rounded() - short.held.rounded();
    let job = if offer.array_tasks > 1 {
        format!("these {} array tasks on {partition}: they", offer.array_tasks)
    } else {
        format!("this job on {partition}: it")
    };
    let (payer, limit) = match (&short.capped_user, &short.parent) {
        (Some(user), parent) => {
            (format!("{user}, whose share of {} is capped,", parent.as_ref().unwrap_or(&short.account)), "cap")
        }
        (None, Some(parent)) => (format!("{parent}, which funds {account},"), "budget"),
        (None, None) => (account.to_string(), "budget"),
    };
    let is_spent = standing.unspent() <= Amount::ZERO;
    let figures = format!(
        "may cost {} and {available} {} available",
        cost.in_unit(unit),
        if available == Amount::from(1.0) { "is" } else { "are" }
    );
    let cause = match is_spent {
        true if cost == Amount::ZERO => format!(
            "{payer} has exhausted its {limit}. A job on {partition} needs a {limit} that is not used up, even if it costs nothing."
        ),
        true => format!("{payer} has exhausted its {limit} and cannot afford {job} {figures}."),
        false => format!("{payer} cannot afford {job} {figures}."),
    };
    let overdraft =
        if standing.overdraft > Amount::ZERO { format!(", overdraft {}", standing.overdraft) } else { String::new() };
    let held = match short.holding_jobs {
        0 if short.has_reservations => format!("held {} by reservations", short.held),
        0 => format!("held {}", short.held),
        jobs if short.has_reservations => format!("held {} by reservations and {}", short.held, counted(jobs, "job")),
        jobs => format!("held {} by {}", short.held, counted(jobs, "queued or running job")),
    };
    let on_day = short.begin_day.map(|day| format!("on {day}, when it begins: ")).unwrap_or_default();
    let mut figures = vec![format!("{on_day}{limit} {}{overdraft}, used {}, {held}", standing.budget, standing.used)];
    if let Some(day) = standing.renews {
        figures.push(format!("The {limit} is renewed on {day}. A job with --begin={day} draws on that period."));
    }
    if is_for_holds && !short.holders.is_empty() {
        figures.push(
            short
                .holders
                .iter()
                .map(|(job, amount)| format!("job {job} holds {}", amount.in_unit(unit)))
                .collect::<Vec<String>>()
                .join(", "),
        );
    }
    let fitting = what_fits(smaller);
    let mut advice = match &fitting {
        Some(advice) => advice,
        None if is_for_holds && short.has_reservations => "Jobs inside a reservation are paid for by it. ",
        None if is_for_holds => "It may fit when those jobs end or are cancelled. ",
        None if is_spent && (standing.renews.is_some() || short.capped_user.is_some()) => "",
        None if is_spent => "It needs a top-up. ",
        None => "Ask for fewer resources. ",
    }
    .to_owned();
    if short.capped_user.is_some() {
        advice += &who_raises_cap(policy, short.parent.as_ref().unwrap_or(&short.account));
    }
    Words { cause, figures, advice, step: BALANCE.into(), other_step: None, offers_free_partition: is_spent }
}

fn what_fits(smaller: Smaller) -> Option<String> {
    let ways = [
        smaller.time_limit.map(|limit| format!("with --time={limit} or less")),
        smaller.array_tasks.map(|tasks| format!("with at most {}", counted(tasks, "task"))),
    ];
    let ways: Vec<String> = ways.into_iter().flatten().collect();
    (!ways.is_empty()).then(|| format!("It fits {}. ", ways.join(", or ")))
}

fn who_raises_cap(policy: &Policy, account: &str) -> String {
    let managers = policy.accounts.nearest_managers(account);
    if managers.is_empty() {
        "Ask for a higher cap. ".into()
    } else {
        format!("For a higher cap, ask a manager of {account}: {}. ", listed(managers))
    }
}

/// What `warnings = true` tells a user whose job was accepted.
pub fn cautions(admission: &Admission<'_>, who: &Identity, pool: &str) -> Vec<String> {
    const NOTICE_DAYS: i32 = 30;
    let (books, policy) = (admission.books, admission.policy());
    let mut lines = Vec::new();
    for budget in books.chain(who.spender(pool).without_user()) {
        let (standing, account) = (books.standing(budget, admission.now.day), who.name_of_owner(budget));
        let Term::Live(end) = standing.term else { continue };
        if standing.quota_used >= standing.quota {
            let until = period(admission.now.day, policy.pacing.period)
                .map(|days| format!(" for the period to {}", days.end()))
                .unwrap_or_default();
            lines.push(format!(
                "{account} has spent its quota{until} ({} of {} {}), so its jobs have a lower priority.",
                standing.quota_used,
                standing.quota,
                policy.unit_of(pool)
            ));
        }
        if (end - admission.now.day).get_days() < NOTICE_DAYS {
            lines.push(format!(
                "The grant of {account} ends on {end}, with {} left.",
                standing.unspent().in_unit(policy.unit_of(pool))
            ));
        }
    }
    lines
}
