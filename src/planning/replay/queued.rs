//! A job of a replay before it starts, and the run that it then makes.

use jiff::civil::Date;

use super::Trial;
use super::fate::{Fate, Kind, Setback};
use super::trace::Job;
use crate::admission::{Reason, Review};
use crate::billing::{PricedRun, Source};
use crate::job::{GresCounts, Name, Outcome, Resources, Run, RunKey, Submission};

pub struct Queued<'a> {
    pub job: &'a Job,
    /// The request is as the rules left it.
    pub request: Submission<'a>,
    pub review: Review,
    /// The day of its submission, unless it was parked then and so holds nothing.
    pub funded_on: Option<Date>,
    pub site_factor: u32,
    pub was_moved: bool,
    /// The last rule that changed the time limit. It is kept here because a move makes a new review.
    retimed_by: Option<Name>,
}

impl<'a> Queued<'a> {
    pub fn new(job: &'a Job, request: Submission<'a>, review: Review) -> Self {
        let retiming = review.steps.iter().rfind(|step| step.changes.iter().any(|(field, _)| *field == "time_limit"));
        let retimed_by = retiming.map(|step| step.rule.clone());
        Self { job, request, was_moved: review.is_moved, review, funded_on: None, site_factor: 0, retimed_by }
    }

    pub fn move_to(&mut self, request: Submission<'a>, review: Review) {
        self.request = request;
        self.review = Review { changed: true, ..review };
        self.funded_on = None;
        self.was_moved = true;
    }

    /// Prices the recorded run, under the account, partition, QOS and time limit that the rules gave the job.
    pub fn price(&self, trial: &Trial<'_>) -> Option<PricedRun> {
        let (job, who, offer) = (self.job, &self.review.identity, self.review.offers.first()?);
        let is_retimed = self.review.changed && job.asked_time() != offer.time_limit;
        let run = Run {
            key: RunKey { cluster: Name::default(), job: Name::default(), start: job.start },
            label: None,
            account: who.account.clone(),
            user: who.user.clone(),
            partition: offer.partition.clone(),
            qos: if who.qos.is_empty() { Name::const_new("normal") } else { who.qos.clone() },
            resources: Resources {
                nodes: job.nodes.map_or(offer.resources.nodes, u64::from),
                cpus: job.cpus,
                memory_mb: job.memory_mb,
                gres: GresCounts::parse(job.gres()),
            },
            time_limit: if is_retimed { offer.time_limit } else { job.time_limit },
            billing: job.past(trial.cluster).billing_on(&offer.partition),
            usage_factor: None,
            submitted: None,
            sluid: None,
            name: Default::default(),
        };
        PricedRun::new(&trial.policy, trial.cluster, run, &self.request).ok()
    }

    /// Returns the time after which a lowered limit ends the run, if that is before its recorded end.
    fn cut_after(&self) -> Option<u64> {
        let limit = self.review.offers.first().filter(|_| self.review.changed)?.time_limit;
        limit.seconds().filter(|seconds| limit < self.job.asked_time() && *seconds < self.job.seconds)
    }

    pub fn outcome(&self) -> Outcome {
        let recorded = self.job.outcome();
        match self.cut_after() {
            Some(seconds) => {
                Outcome { end: self.job.start + seconds as i64, seconds, state: "TIMEOUT".into(), ..recorded }
            }
            None => recorded,
        }
    }

    /// Returns the fate of a job that has run, without its charge.
    pub fn fate_of_run(&self) -> Fate {
        let cut_after = self.cut_after();
        let setback = if cut_after.is_some() {
            let reason = if self.retimed_by.is_some() { Reason::Rule } else { Reason::Partition };
            Some(Setback { kind: Kind::Cut, reason, rule: self.retimed_by.clone() })
        } else if self.review.is_moved {
            Some(Setback { kind: Kind::Moved, reason: Reason::Exhausted, rule: None })
        } else {
            None
        };
        Fate { seconds: cut_after.unwrap_or(self.job.seconds), ..self.fate(setback) }
    }

    pub fn fate(&self, setback: Option<Setback>) -> Fate {
        let account = self.review.identity.account.clone();
        Fate { account, setback, was_moved: self.was_moved, site_factor: self.site_factor, ..Fate::default() }
    }

    /// Adds to `fate` what the whole recorded run would have cost, beyond what is charged.
    pub fn with_forgone(&self, trial: &Trial<'_>, fate: Fate) -> Fate {
        let Some(priced) = self.price(trial) else { return fate };
        let charge = priced.close(&trial.policy, &self.request, self.job.outcome(), Source::Import);
        let whole = charge.part_within(&trial.policy.charged_time());
        Fate { pool: Some(charge.priced.terms.pool), forgone: whole.max(fate.charged) - fate.charged, ..fate }
    }
}
