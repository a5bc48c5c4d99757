//! What hooks have to say. They only note it; the bookkeeper words it and logs it.

use std::time::Duration;

use log::Level;

use crate::admission::Reason;
use crate::billing::{Amount, Charge, Source};
use crate::job::{Name, Shown};
use crate::ledger::VerdictKey;

/// Some seconds of the fastest flood of submissions.
const MOST_EVENTS: usize = 100_000;

pub enum Event {
    Verdict(VerdictEvent),
    Error(String),
    /// Slurm asked for fresh site factors: how many changed, and how long that held its lock.
    Update(usize, Duration),
}

pub struct VerdictEvent {
    /// For an update.
    pub job: Option<u32>,
    pub uid: u32,
    pub account: Name,
    pub is_listed: bool,
    pub partition: Name,
    pub cost: Option<Amount>,
    pub enforced: bool,
    pub objection: Option<Box<Objection>>,
}

pub struct Objection {
    pub parks: bool,
    pub reason: Reason,
    pub rule: Name,
    /// The first line of the message.
    pub cause: String,
}

#[derive(Default)]
pub struct Journal {
    events: Vec<Event>,
    dropped: u64,
}

impl Journal {
    pub fn note(&mut self, event: Event) {
        if self.events.len() < MOST_EVENTS { self.events.push(event) } else { self.dropped += 1 }
    }

    /// Leaves room for as many again, so that a hook seldom allocates.
    pub fn take(&mut self) -> Vec<Event> {
        let room = Vec::with_capacity(self.events.len().max(32));
        let mut events = std::mem::replace(&mut self.events, room);
        if self.dropped > 0 {
            events.push(Event::Error(format!(
                "{} verdicts came too fast to be logged",
                std::mem::take(&mut self.dropped)
            )));
        }
        events
    }
}

/// A value of a `key=value` line. Any that could pass for more than one value is quoted.
fn field(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text.len() <= 64
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.+".contains(letter));
    if is_plain { text.into() } else { format!("{:?}", Shown(text).to_string()) }
}

impl VerdictEvent {
    /// A job that was not priced has only the names that its user typed, at any length.
    #[cold]
    pub fn name_typed(&mut self, partition: &str) {
        self.account = self.account.chars().take(65).collect();
        if self.partition.is_empty() {
            self.partition = partition.chars().take(64).collect();
        }
    }

    pub fn log(&self) {
        let level = if self.objection.is_some() { Level::Warn } else { Level::Info };
        if !log::log_enabled!(level) {
            return;
        }
        let verdict =
            self.objection.as_ref().map_or("accept", |objection| if objection.parks { "park" } else { "reject" });
        let mut line = format!(
            "verdict={verdict} account={} uid={} partition={}",
            field(&self.account),
            self.uid,
            field(&self.partition)
        );
        line.extend(self.job.map(|job| format!(" update={job}")));
        line.extend(self.cost.map(|cost| format!(" cost={cost}")));
        line.extend((!self.enforced).then_some(" mode=shadow"));
        if let Some(objection) = &self.objection {
            line += &format!(" reason={}", objection.reason.as_str());
            line.extend((!objection.rule.is_empty()).then(|| format!(" rule={}", field(&objection.rule))));
            line += &format!(" message={}", field(&objection.cause));
        }
        log::log!(level, "{line}");
    }

    /// A mistyped account leaves no trace in the ledger. In shadow, the names that the policy lacks are what an admin wants.
    pub fn key(&self) -> VerdictKey {
        let is_named = self.is_listed || (!self.enforced && self.account.len() <= 64);
        VerdictKey {
            account: if is_named { self.account.clone() } else { "*".into() },
            reason: self.objection.as_ref().map_or("", |objection| objection.reason.as_str()).into(),
            rule: self.objection.as_ref().map(|objection| objection.rule.clone()).unwrap_or_default(),
            enforced: self.enforced,
        }
    }
}

pub fn log_charge(charge: &Charge) {
    let (run, terms) = (&charge.priced.run, &charge.priced.terms);
    log::info!(
        "charge job={} account={} user={} partition={} pool={} seconds={} rate={} amount={} state={}{}",
        run.job(),
        field(&run.account),
        field(&run.user),
        field(&run.partition),
        field(&terms.pool),
        charge.outcome.seconds,
        terms.rate,
        Amount::units(charge.amount),
        field(&charge.outcome.state),
        if charge.source == Source::Estimate { " estimated=true" } else { "" },
    );
}
