//! Jobs in Slurm's terms: what was asked, what Slurm will give, and what ran.

mod account_tree;
pub mod begin;
mod cluster;
pub mod constraint;
mod directory;
mod extras;
pub mod groups;
pub mod mail_type;
mod node_set;
mod objection;
mod reservation;
mod resources;
mod run;
pub mod sbatch;
mod sizing;
pub mod spelling;
mod submission;
mod weights;

use std::fmt;

pub use account_tree::{AccountTree, Branch, ROOT_ACCOUNT};
pub use cluster::{Behaviour, Cluster, Grain, NodeShape, Partition};
pub use directory::{Association, Directory, Qos, Roster};
pub use extras::{Extra, ExtraSet, Extras};
pub use node_set::{NodeNames, NodeSet};
pub use objection::Objection;
pub use reservation::{Booking, Repeat, Reservation};
pub use resources::{GresCounts, Resources, gres_kind, is_gres_of};
pub use run::{Outcome, Run, RunKey, STATES};
pub use sizing::{NodeChoice, Sizing, SizingContext, Unfit};
use submission::ANY_TASKS_PER_CORE;
pub use submission::{Count, Submission, Text, TimeLimit};
pub use weights::{Billing, BillingWeights, Combination, Tres};

/// Short names are stored inline, so that a hook need not allocate for them.
pub type Name = compact_str::CompactString;

/// Seconds since 1970, as Slurm counts them.
pub type UnixTime = i64;

/// The form in which account, QOS and pool names are compared: Slurm lowers them too.
pub fn folded(name: &str) -> Name {
    let mut name = Name::new(name);
    name.make_ascii_lowercase();
    name
}

/// Whether it is a control character, or a mark that would reverse the figures that follow it.
pub fn disturbs_line(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A user's text made fit for one line of a message: short, and without control characters.
pub struct Shown<'a>(pub &'a str);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 200;
        let mut letters = self.0.chars();
        for letter in letters.by_ref().take(LONGEST) {
            fmt::Write::write_char(out, if disturbs_line(letter) { '?' } else { letter })?;
        }
        letters.next().map_or(Ok(()), |_| out.write_str("..."))
    }
}

/// A count with its noun: "1 node", "2 nodes".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
