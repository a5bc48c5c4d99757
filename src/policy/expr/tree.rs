//! Evaluates a compiled expression for a job. The types have been checked, so evaluation cannot fail.

use foldhash::HashSet;
use regex::Regex;

use super::{Facts, host_list};
use crate::job::{Name, Submission, Text as Field, TimeLimit, folded, is_gres_of, spelling};

/// No result is larger than this, and an unlimited time has this many seconds.
pub const UNLIMITED: f64 = 1e18;

pub fn seconds(limit: TimeLimit) -> f64 {
    limit.seconds().map_or(UNLIMITED, |seconds| seconds as f64)
}

/// A condition is a number too: 1 or 0.
#[derive(Clone, Debug)]
pub enum Number {
    Constant(f64),
    Variable(fn(&Facts<'_>) -> f64),
    Given(fn(&Submission<'_>) -> bool),
    Unary(fn(f64) -> f64, Box<Number>),
    Binary(fn(f64, f64) -> f64, Box<[Number; 2]>),
    And(Box<[Number; 2]>),
    Or(Box<[Number; 2]>),
    If(Box<[Number; 3]>),
    Among(Box<(Number, Vec<Number>)>),
    OfText(Box<TextTest>),
}

#[derive(Clone, Debug)]
pub enum TextTest {
    Equal(Text, Text),
    Listed(Text, HashSet<Name>),
    Among(Text, Vec<Text>),
    /// The first text is an item of the second, which is a list such as a job's features.
    ItemOf(Text, Text),
    /// The same for a list of names, which only commas separate. The name of a group may contain any other sign.
    NameIn(Text, Text),
    /// The first text is a kind of GRES or one of its types, and the second is a list of GRES.
    GresIn(Text, Text),
    /// The first text is a node's name, and the second is a host list.
    HostIn(Text, Text),
    Matches(Text, Regex),
    Length(Text),
    Gres(Name),
    License(Name),
}

#[derive(Clone, Debug)]
pub enum Text {
    Constant(Name),
    Variable(for<'a> fn(&Facts<'a>) -> &'a str, Origin),
    If(Box<(Number, Text, Text)>),
    Capture(Box<(Text, Regex)>),
}

/// What a text comes from. That decides which of its signs keep their meaning when a rule writes it into a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Policy,
    /// The job's `output` or `error`, which is a path with Slurm's patterns.
    Pattern,
    Folder,
    AdminComment,
    Other,
}

impl Origin {
    pub fn of_variable(name: &str) -> Self {
        match name {
            "output" | "error" => Self::Pattern,
            "work_dir" => Self::Folder,
            "admin_comment" => Self::AdminComment,
            _ => Self::Other,
        }
    }
}

/// Splits a list of features, licences or names into its items, without their counts.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '&', '|', '?', '[', ']', '(', ')'])
        .map(|item| item.strip_prefix("gres:").or(item.strip_prefix("gres/")).unwrap_or(item))
        .filter_map(|item| item.split([':', '*', '=']).next())
        .filter(|item| !item.is_empty())
}

/// Compares with a tolerance, because decimal fractions are inexact in binary. Without it, `ceil(0.1 * 3 * 10)` would
/// be 4.
pub fn same(one: f64, other: f64) -> bool {
    (one - other).abs() <= 1e-14 * one.abs().max(other.abs())
}

impl Number {
    pub fn is_true(&self, facts: &Facts<'_>) -> bool {
        self.value(facts) != 0.0
    }

    pub fn value(&self, facts: &Facts<'_>) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::Variable(read) => read(facts),
            Self::Given(test) => test(facts.job).into(),
            Self::Unary(apply, operand) => apply(operand.value(facts)),
            Self::Binary(apply, operands) => {
                apply(operands[0].value(facts), operands[1].value(facts)).clamp(-UNLIMITED, UNLIMITED)
            }
            Self::And(operands) => (operands[0].is_true(facts) && operands[1].is_true(facts)).into(),
            Self::Or(operands) => (operands[0].is_true(facts) || operands[1].is_true(facts)).into(),
            Self::If(parts) => parts[if parts[0].is_true(facts) { 1 } else { 2 }].value(facts),
            Self::Among(parts) => {
                let sought = parts.0.value(facts);
                parts.1.iter().any(|item| same(sought, item.value(facts))).into()
            }
            Self::OfText(test) => test.value(facts),
        }
    }
}

impl TextTest {
    fn value(&self, facts: &Facts<'_>) -> f64 {
        match self {
            Self::Equal(one, other) => (one.value(facts) == other.value(facts)).into(),
            Self::Listed(sought, list) => list.contains(sought.value(facts)).into(),
            Self::Among(sought, list) => list.iter().any(|item| item.value(facts) == sought.value(facts)).into(),
            Self::ItemOf(sought, list) => {
                let sought = sought.value(facts);
                items(list.value(facts)).any(|item| item == sought).into()
            }
            Self::NameIn(sought, list) => {
                let sought = sought.value(facts);
                (!sought.is_empty() && list.value(facts).split(',').any(|name| name == sought)).into()
            }
            Self::GresIn(sought, list) => {
                let sought = folded(sought.value(facts));
                spelling::gres(list.value(facts)).any(|(name, _)| is_gres_of(&folded(name), &sought)).into()
            }
            Self::HostIn(sought, list) => host_list::contains(list.value(facts), sought.value(facts)).into(),
            Self::Matches(text, pattern) => pattern.is_match(text.value(facts)).into(),
            Self::Length(text) => text.value(facts).chars().count() as f64,
            Self::Gres(name) => facts.resources.gres.count(name) as f64,
            Self::License(name) => {
                let entries = spelling::licenses(facts.job.text(Field::Licenses));
                entries.filter(|(license, _)| license == name).map(|(_, count)| count as f64).sum()
            }
        }
    }
}

impl Text {
    pub fn origin(&self, facts: &Facts<'_>) -> Origin {
        match self {
            Self::Constant(_) => Origin::Policy,
            Self::Variable(_, origin) => *origin,
            Self::If(parts) => if parts.0.is_true(facts) { &parts.1 } else { &parts.2 }.origin(facts),
            Self::Capture(parts) => parts.0.origin(facts),
        }
    }

    pub fn value<'a>(&'a self, facts: &Facts<'a>) -> &'a str {
        match self {
            Self::Constant(text) => text,
            Self::Variable(read, _) => read(facts),
            Self::If(parts) => if parts.0.is_true(facts) { &parts.1 } else { &parts.2 }.value(facts),
            Self::Capture(parts) => parts
                .1
                .captures(parts.0.value(facts))
                .and_then(|groups| groups.get(1))
                .map_or("", |group| group.as_str()),
        }
    }
}
