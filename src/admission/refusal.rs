//! The facts of a refusal. Its words are in `wording`.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Offer;
use crate::billing::Amount;
use crate::books::{Standing, Term};
use crate::job::groups::GroupsUnknown;
use crate::job::{Name, NodeShape, Resources, TimeLimit, Unfit};
use crate::policy::{Listed, RefusalCode};

#[derive(Debug)]
pub enum Refusal {
    Rule {
        name: Name,
        message: String,
        code: RefusalCode,
        is_freeze: bool,
    },
    /// An empty name means that the job gave none, and that there is no default.
    UnknownPartition {
        partition: Name,
        known: Vec<Name>,
    },
    ListTooLong {
        list: Listed,
        limit: usize,
    },
    /// Slurm's own limit on the option's text, which it applies only after the hook.
    OptionTooLong {
        option: &'static str,
        limit: usize,
    },
    UnreadableArray {
        indices: Name,
    },
    NoTariff {
        partition: Name,
    },
    Closed {
        partition: Name,
    },
    AccountNotAllowed {
        partition: Name,
        account: Name,
    },
    QosNotAllowed {
        partition: Name,
        qos: Name,
        allowed: Vec<Name>,
    },
    TooLong {
        partition: Name,
        asked: TimeLimit,
        limit: TimeLimit,
    },
    NoTimeLimit {
        partition: Name,
    },
    Shape {
        partition: Name,
        asked: Resources,
        unfit: Unfit,
        shapes: Vec<NodeShape>,
        max_cpus_per_node: Option<u64>,
    },
    Ungranted {
        account: Name,
        partition: Name,
        why: Ungranted,
    },
    OutsideTerm {
        account: Name,
        parent: Option<Name>,
        partition: Name,
        term: Term,
    },
    Suspended {
        account: Name,
        /// The account that is suspended, if not the job's own.
        parent: Option<Name>,
        reason: String,
    },
    Short(Box<Shortfall>),
    FundsUnknown,
    GroupsUnknown(GroupsUnknown),
    /// Slurm itself checks this and the next two, so only `prune` looks for them.
    QosNotGranted {
        qos: Name,
        account: Name,
    },
    BeyondMaxWall {
        qos: Name,
        asked: TimeLimit,
        limit: TimeLimit,
    },
    Restricted {
        partition: Name,
        restriction: Restriction,
    },
    /// `prune` has left no entry. There is a cause for each, and `message` is the rule's own.
    NoneLeft {
        message: Option<String>,
        causes: Vec<(Name, Refusal)>,
    },
}

#[derive(Debug)]
pub enum Restriction {
    /// The job's choice of nodes leaves none in the partition.
    ChosenNodes,
    RootOnly,
    Reservation,
    Groups(Vec<Name>),
}

#[derive(Debug)]
pub enum Ungranted {
    NoAccount,
    Unknown,
    NotAMember,
    NoGrant,
    OtherPools { pool: Name, pools: Vec<Name> },
}

#[derive(Debug)]
pub struct Shortfall {
    pub account: Name,
    /// The account whose grant falls short, if not the job's own.
    pub parent: Option<Name>,
    pub capped_user: Option<Name>,
    pub offer: Offer,
    /// The figures are for this day, on which a later period pays.
    pub begin_day: Option<Date>,
    pub standing: Standing,
    pub held: Amount,
    pub holding_jobs: u64,
    /// A part of what is held may be for reservations.
    pub has_reservations: bool,
    pub holders: Vec<(u32, Amount)>,
}

/// The kind of a refusal, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Expired,
    Exhausted,
    NotStarted,
    NoGrant,
    Suspended,
    /// No partition takes the job as it is written. That covers an option that is too long or cannot be read.
    Partition,
    Rule,
    /// The ledger cannot be read, and `on_error` is "reject". Or a rule needs Unix groups that are unknown.
    Error,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::Exhausted => "exhausted",
            Self::NotStarted => "not_started",
            Self::NoGrant => "no_grant",
            Self::Suspended => "suspended",
            Self::Partition => "partition",
            Self::Rule => "rule",
            Self::Error => "error",
        }
    }
}

impl Refusal {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Rule { .. } => Reason::Rule,
            Self::Ungranted { .. } => Reason::NoGrant,
            Self::OutsideTerm { term: Term::NotStarted(_), .. } => Reason::NotStarted,
            Self::OutsideTerm { .. } => Reason::Expired,
            Self::Suspended { .. } => Reason::Suspended,
            Self::Short(_) => Reason::Exhausted,
            Self::FundsUnknown | Self::GroupsUnknown(_) => Reason::Error,
            Self::NoneLeft { causes, .. } => {
                let reasons = causes.iter().map(|(_, cause)| cause.reason());
                reasons
                    .reduce(|one, other| if one == other { one } else { Reason::Partition })
                    .unwrap_or(Reason::Partition)
            }
            _ => Reason::Partition,
        }
    }

    pub fn rule(&self) -> Option<&Name> {
        if let Self::Rule { name, .. } = self { Some(name) } else { None }
    }

    pub fn is_freeze(&self) -> bool {
        matches!(self, Self::Rule { is_freeze: true, .. })
    }

    /// Slurm adds the text of an error code to the message, so this is the code whose text fits best.
    pub fn code(&self) -> RefusalCode {
        match self {
            Self::Rule { code, .. } => *code,
            Self::UnknownPartition { .. }
            | Self::ListTooLong { list: Listed::Partition, .. }
            | Self::NoTariff { .. } => RefusalCode::Partition,
            Self::Closed { .. } => RefusalCode::PartitionClosed,
            Self::AccountNotAllowed { .. } | Self::Ungranted { .. } => RefusalCode::Account,
            Self::QosNotAllowed { .. } | Self::QosNotGranted { .. } | Self::ListTooLong { list: Listed::Qos, .. } => {
                RefusalCode::Qos
            }
            Self::Restricted { restriction: Restriction::ChosenNodes, .. } => RefusalCode::Shape,
            Self::Restricted { .. } => RefusalCode::Access,
            Self::NoneLeft { causes, .. } => causes.first().map_or(RefusalCode::Policy, |(_, cause)| cause.code()),
            Self::GroupsUnknown(GroupsUnknown::Pending) => RefusalCode::TryAgain,
            Self::TooLong { .. } | Self::BeyondMaxWall { .. } => RefusalCode::TimeLimit,
            Self::NoTimeLimit { .. } => RefusalCode::TimeMissing,
            Self::Shape { unfit: Unfit::Node(_) | Unfit::Packing { .. }, .. } => RefusalCode::Shape,
            Self::Shape { .. } => RefusalCode::Nodes,
            Self::OptionTooLong { .. }
            | Self::UnreadableArray { .. }
            | Self::OutsideTerm { .. }
            | Self::Suspended { .. }
            | Self::Short(_)
            | Self::GroupsUnknown(_)
            | Self::FundsUnknown => RefusalCode::Policy,
        }
    }

    /// Whether the job would be affordable if other jobs held no funds.
    pub fn is_for_holds(&self) -> bool {
        matches!(self, Self::Short(short) if super::funds::affords(short.standing.unspent(), Amount::ZERO, short.offer.cost))
    }

    /// Of the refusals in several pools, the lowest counts. It is the one that waiting is least likely to cure.
    pub(super) fn precedence(&self) -> u8 {
        match self {
            Self::Short(_) if self.is_for_holds() => 3,
            Self::FundsUnknown => 2,
            Self::Short(_) => 1,
            _ => 0,
        }
    }

    /// Whether the message tells of an account's grants, which only its members should learn.
    pub fn reveals_grants(&self) -> bool {
        if let Self::NoneLeft { causes, .. } = self {
            return causes.iter().any(|(_, cause)| cause.reveals_grants());
        }
        matches!(
            self,
            Self::Short(_)
                | Self::OutsideTerm { .. }
                | Self::Suspended { .. }
                | Self::Ungranted { why: Ungranted::OtherPools { .. }, .. }
        )
    }

    pub fn not_a_member(account: Name) -> Self {
        Self::Ungranted { account, partition: Name::default(), why: Ungranted::NotAMember }
    }
}
