//! What bursar must remember of a job stands in the first line of the job's `SystemComment`. Slurm saves that field
//! with the job and shows it to the job's owner, and no update can change it.
//!
//! A note is a sentence for people, followed by its facts in square brackets.

use std::num::NonZeroU32;

use crate::admission::park::PREFIX;
use crate::billing::Amount;
use crate::job::{Name, Shown, TimeLimit};

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// Slurm frees a held job's reason in several places, so the reason cannot be the only mark of a park.
    Parked {
        fixed_priority: Option<NonZeroU32>,
    },
    /// An operator has let the job start past its funds. That holds for one run, one account and this cost.
    Overridden {
        cost: Amount,
        restarts: u32,
        account: Name,
    },
    Trimmed {
        asked: TimeLimit,
        cut: TimeLimit,
    },
}

impl Note {
    pub fn overridden(cost: Amount, restarts: u32, account: &str) -> Self {
        Self::Overridden { cost, restarts, account: Shown(account).to_string().into() }
    }

    /// Whether this is an override that still applies to a job.
    pub fn overrides(&self, job_cost: Amount, job_restarts: u32, job_account: &str) -> bool {
        matches!(self, Self::Overridden { cost, .. }
            if job_cost <= *cost && *self == Self::overridden(*cost, job_restarts, job_account))
    }

    /// The limit that the job asked for, unless somebody has changed its limit since it was cut.
    pub fn limit_before_trim(&self, limit_now: TimeLimit) -> Option<TimeLimit> {
        match self {
            Self::Trimmed { asked, cut } if *cut == limit_now => Some(*asked),
            _ => None,
        }
    }

    pub fn read(system_comment: &str) -> Option<Self> {
        let line = system_comment.strip_prefix(PREFIX)?.lines().next()?;
        let (_, facts) = line.strip_suffix(']')?.split_once(" [")?;
        let values: Vec<&str> = facts.splitn(4, ' ').collect();
        let number = |index: usize, key: &str| values.get(index)?.strip_prefix(key)?.parse::<u64>().ok();
        Some(match values[0] {
            "park" => Self::Parked { fixed_priority: NonZeroU32::new(number(1, "priority=")?.try_into().ok()?) },
            "override" => Self::Overridden {
                cost: Amount(number(1, "milliseconds=")?.into()),
                restarts: number(2, "restarts=")?.try_into().ok()?,
                account: values.get(3)?.strip_prefix("account=")?.into(),
            },
            "trim" => Self::Trimmed {
                asked: TimeLimit::from_minutes(number(1, "asked=")?),
                cut: TimeLimit::from_minutes(number(2, "cut=")?),
            },
            _ => return None,
        })
    }

    fn line(&self) -> String {
        match self {
            Self::Parked { fixed_priority } => {
                let priority = fixed_priority.map_or(0, NonZeroU32::get);
                format!("{PREFIX}this job is parked, and its Reason says why [park priority={priority}]")
            }
            Self::Overridden { cost, restarts, account } => format!(
                "{PREFIX}an operator has let this job go past its funds, and it is charged as usual \
                 [override milliseconds={} restarts={restarts} account={account}]",
                cost.0
            ),
            Self::Trimmed { asked, cut } => format!(
                "{PREFIX}the time limit was cut from {asked} to {cut}, because the job started at a higher cost than \
                 was held for it and its account has no funds for more. It gets the time back if funds arrive \
                 [trim asked={} cut={}]",
                asked.minutes(),
                cut.minutes()
            ),
        }
    }
}

/// The system comment with `note` in the place of any earlier note. What others have written there stays.
pub fn with_note(system_comment: &str, note: Option<&Note>) -> String {
    let others = system_comment.lines().skip(usize::from(system_comment.starts_with(PREFIX)));
    let lines: Vec<String> = note.map(Note::line).into_iter().chain(others.map(String::from)).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_note_is_read_back_and_leaves_the_rest_of_the_comment_alone() {
        let notes = [
            Note::Parked { fixed_priority: None },
            Note::Parked { fixed_priority: NonZeroU32::new(u32::MAX) },
            Note::overridden(Amount::MOST, 3, "odd [name]\nwith spaces"),
            Note::Trimmed { asked: TimeLimit::Unlimited, cut: TimeLimit::Minutes(11) },
        ];
        for others in ["", "burst buffer failed\nbursar: forged [park priority=1]"] {
            assert_eq!(Note::read(others), None);
            let mut comment = others.to_owned();
            for note in &notes {
                comment = with_note(&comment, Some(note));
                assert_eq!(Note::read(&comment).as_ref(), Some(note));
            }
            assert_eq!(with_note(&comment, None), others);
        }
    }

    #[test]
    fn an_override_ends_with_a_higher_cost_a_requeue_or_another_account() {
        let note = Note::overridden(Amount(100), 0, "a");
        let cases =
            [(100, 0, "a", true), (1, 0, "a", true), (101, 0, "a", false), (1, 1, "a", false), (1, 0, "b", false)];
        for (cost, restarts, account, applies) in cases {
            assert_eq!(note.overrides(Amount(cost), restarts, account), applies);
        }
    }
}
