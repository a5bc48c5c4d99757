//! The expression language. Types are checked when the policy loads. It has no loops, no I/O and no definitions.

mod facts;
mod functions;
mod host_list;
mod lexer;
mod parser;
mod template;
#[cfg(test)]
mod tests;
mod tree;
mod value;
mod variables;

use std::{fmt, io};

pub use facts::{Facts, Funds, OwnerGroups};
pub use lexer::duration;
pub use template::Template;
pub use tree::{UNLIMITED, items};
pub use variables::{MEGABYTE, Target, VARIABLES, Variable};

use crate::input::suggestion;
use crate::job::{ExtraSet, Name, spelling};
use parser::Parser;
use tree::Number;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Number,
    Truth,
    Duration,
    Size,
    Date,
    Text,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Number => "a number",
            Self::Truth => "a condition",
            Self::Duration => "a duration",
            Self::Size => "a size",
            Self::Date => "a date",
            Self::Text => "a text",
        })
    }
}

/// The part of the policy that an expression is in. It decides which names the expression may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Rule,
    Tariff,
    Discount,
    /// The price of a pool.
    Money,
}

/// The facts that an expression uses, of those that are slow to look up or not always known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    /// The first name that reads something of the request that the ledger does not keep with a run.
    pub request_name: Option<&'static str>,
    pub user: bool,
    pub qos: bool,
    pub books: bool,
    pub cost: bool,
    pub outcome: bool,
    pub billing: bool,
    pub usage_factor: bool,
    pub preemptible: bool,
    pub groups: bool,
    pub extras: ExtraSet,
}

impl Needs {
    pub fn include(&mut self, other: Self) {
        *self = Self {
            request_name: self.request_name.or(other.request_name),
            user: self.user | other.user,
            qos: self.qos | other.qos,
            books: self.books | other.books,
            cost: self.cost | other.cost,
            outcome: self.outcome | other.outcome,
            billing: self.billing | other.billing,
            usage_factor: self.usage_factor | other.usage_factor,
            preemptible: self.preemptible | other.preemptible,
            groups: self.groups | other.groups,
            extras: self.extras | other.extras,
        };
    }
}

#[derive(Debug)]
pub struct Error {
    /// The byte of the expression at which the error is.
    pub offset: usize,
    pub cause: String,
}

fn fail<T>(offset: usize, cause: impl Into<String>) -> Result<T, Error> {
    Err(Error { offset, cause: cause.into() })
}

pub struct Context<'a> {
    pub scope: Scope,
    pub needs: Needs,
    /// The partitions that have a tariff. The list is empty if `"*"` gives one to every partition.
    pub partitions: &'a [Name],
    pub warnings: Vec<Error>,
    /// This function reads a list file.
    pub list: &'a mut dyn FnMut(&str) -> io::Result<String>,
}

impl Context<'_> {
    fn note_request_name(&mut self, name: &'static str) {
        self.needs.request_name.get_or_insert(name);
    }

    /// This is only a warning, because a rule may route jobs away from a partition that never runs any.
    pub fn warn_if_no_tariff(&mut self, name: &str, offset: usize) {
        if !self.partitions.is_empty() && !self.partitions.iter().any(|known| known == name) {
            let hint = suggestion(name, self.partitions.iter().map(Name::as_str));
            self.warnings.push(Error { offset, cause: format!("partition `{name}` has no tariff{hint}") });
        }
    }
}

/// An expression of any kind but text. A duration is in seconds, and a size is in bytes.
#[derive(Clone, Debug)]
pub struct Expression {
    tree: Number,
    needs: Needs,
}

impl Expression {
    /// The whole expression may be enclosed in braces, as it would be in a message.
    pub fn compile(text: &str, kind: Kind, context: &mut Context<'_>) -> Result<Self, Error> {
        let braced = text.trim_start().starts_with('{');
        let start = if braced { text.find('{').map_or(0, |brace| brace + 1) } else { 0 };
        let (value, end) = Parser::read(text, start, braced, context)?;
        if !text[end..].trim().is_empty() {
            return fail(end, "nothing may follow the closing brace");
        }
        Ok(Self { tree: value.number(kind)?, needs: context.needs })
    }

    pub fn condition(text: &str, context: &mut Context<'_>) -> Result<Self, Error> {
        Self::compile(text, Kind::Truth, context)
    }

    /// Compiles the value of a job's field, which may also be spelt as for sbatch.
    pub fn setting(text: &str, kind: Kind, context: &mut Context<'_>) -> Result<Self, Error> {
        let spelt = match kind {
            Kind::Duration => spelling::time_limit(text).map(tree::seconds),
            Kind::Size => spelling::megabytes(text).map(|megabytes| megabytes as f64 * MEGABYTE),
            _ => None,
        };
        spelt.map_or_else(
            || Self::compile(text, kind, context),
            |value| Ok(Self { tree: Number::Constant(value), needs: Needs::default() }),
        )
    }

    pub fn needs(&self) -> Needs {
        self.needs
    }

    pub fn constant(&self) -> Option<f64> {
        if let Number::Constant(value) = self.tree { Some(value) } else { None }
    }

    pub fn number(&self, facts: &Facts<'_>) -> f64 {
        self.tree.value(facts)
    }

    pub fn is_true(&self, facts: &Facts<'_>) -> bool {
        self.tree.is_true(facts)
    }
}
