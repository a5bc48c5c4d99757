//! What a job has, or will have, in total.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Name, Shown, counted, folded, spelling};

/// The totals of an allocation, which is all that `sacct` keeps of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub nodes: u64,
    pub cpus: u64,
    pub memory_mb: u64,
    pub gres: GresCounts,
}

impl Resources {
    pub fn gpus(&self) -> u64 {
        self.gres.count("gpu")
    }

    /// Describes the CPUs, memory and GRES for a person.
    pub fn in_words(&self) -> String {
        let memory = (self.memory_mb > 0).then(|| format!("{} of memory", spelling::memory(self.memory_mb)));
        let gres = self.gres.iter().filter(|(_, count)| *count > 0).take(8).map(|(name, count)| match count {
            _ if count.is_multiple_of(1 << 20) => format!("{} of {}", spelling::memory(count >> 20), Shown(name)),
            _ => format!("{count} {}", Shown(name)),
        });
        [counted(self.cpus, "CPU")].into_iter().chain(memory).chain(gres).collect::<Vec<String>>().join(", ")
    }
}

/// It uses the spelling that [`spelling::tres`] reads.
impl fmt::Display for Resources {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "cpu={},mem={}M,node={}", self.cpus, self.memory_mb, self.nodes)?;
        self.gres.iter().try_for_each(|(name, count)| write!(out, ",gres/{name}={count}"))
    }
}

/// Generic resources by name: a kind such as `gpu`, or one of its types such as `gpu:a100`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GresCounts(SmallVec<[(Name, u64); 1]>);

/// Whether `name` is `wanted`, or one of its types.
pub fn is_gres_of(name: &str, wanted: &str) -> bool {
    name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// The name without its type.
pub fn gres_kind(name: &str) -> &str {
    name.split_once(':').map_or(name, |(kind, _)| kind)
}

impl GresCounts {
    /// No node has more kinds than this, and the bound keeps a hostile list from taking quadratic time.
    pub const MOST_NAMES: usize = 64;

    /// Entries of one name add up, as in a node's list.
    pub fn parse(list: &str) -> Self {
        let mut counts = Self::default();
        for (name, count) in spelling::gres(list) {
            counts.add(name, count);
        }
        counts
    }

    pub fn add(&mut self, name: &str, count: u64) {
        self.update(name, |old| old.saturating_add(count));
    }

    pub fn raise(&mut self, name: &str, count: u64) {
        self.update(name, |old| old.max(count));
    }

    fn update(&mut self, name: &str, change: impl FnOnce(u64) -> u64) {
        match self.0.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some(at) => self.0[at].1 = change(self.0[at].1),
            None if self.0.len() < Self::MOST_NAMES => self.0.push((folded(name), change(0))),
            None => {}
        }
    }

    /// Slurm may list a kind's total beside its types, so the two are not added.
    pub fn count(&self, wanted: &str) -> u64 {
        let (mut exact, mut typed) = (0, 0_u64);
        for (name, count) in self.iter().filter(|(name, _)| is_gres_of(name, wanted)) {
            if name.len() == wanted.len() {
                exact = count;
            } else {
                typed = typed.saturating_add(count);
            }
        }
        exact.max(typed)
    }

    /// How many of `wanted` a node with these could give, if its untyped ones may be of any type.
    pub fn could_give(&self, wanted: &str) -> u64 {
        let untyped = self.iter().find(|(name, _)| *name == gres_kind(wanted)).map_or(0, |(_, count)| count);
        self.count(wanted).max(untyped)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> + Clone {
        self.0.iter().map(|(name, count)| (name.as_str(), *count))
    }
}
