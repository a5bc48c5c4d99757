//! Replays a trace under two policies, and sets each job's two fates side by side.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use serde::Serialize;

use super::change::{Change, Evidence, Pair, SiteFactors};
use super::effect::Effect;
use super::fate::{Fate, Kind, Service};
use super::figures::Figures;
use super::losses::PoolAmount;
use super::result::{PoolTotal, Replay};
use super::trace::Job;
use super::{Trace, Trial, notes, timeline};
use crate::billing::Amount;
use crate::input::file_name;
use crate::job::{Name, Text, counted, folded};

/// All but `accounts` is about the policy that is replaced.
#[derive(Serialize)]
pub struct Comparison {
    pub policy: String,
    #[serde(flatten)]
    pub total: Figures,
    pub unit: String,
    pub pools: BTreeMap<Name, PoolTotal>,
    pub notes: Vec<String>,
    /// The accounts for which something changes, from the one that loses most jobs to the one that gains most.
    pub accounts: Vec<Change>,
}

impl Comparison {
    /// Ends a sentence that begins with "It is".
    pub fn verdicts(&self) -> String {
        let count = |effect| self.accounts.iter().filter(|change| change.effect == effect).count() as u64;
        let mut text =
            format!("a gain for {} and a loss for {}.", counted(count(Effect::Gains), "account"), count(Effect::Loses));
        let causes =
            [(Effect::Mixed, "there are both gains and losses"), (Effect::Unknown, "the figures cannot be compared")];
        for (effect, cause) in causes.into_iter().filter(|(effect, _)| count(*effect) > 0) {
            text += &format!(" For {} there is no verdict, because {cause}.", counted(count(effect), "account"));
        }
        text
    }
}

struct Comparer<'a> {
    trials: Pair<&'a Trial<'a>>,
    accounts: HashMap<Name, Evidence>,
    /// For each job of the trace, this has its account if it runs alike under both policies.
    alike: Vec<Option<Name>>,
}

impl Comparer<'_> {
    /// An alias keeps its own name unless both policies agree on it, so that no job changes hands by a renaming.
    fn name(&self, account: &str) -> Name {
        let Pair { before, after } = self.trials.map(|trial| trial.policy.accounts.canonical(account));
        if before == after { after.into() } else { account.into() }
    }

    fn evidence(&mut self, account: &Name) -> &mut Evidence {
        self.accounts.entry(account.clone()).or_default()
    }

    fn add(&mut self, id: usize, job: &Job, fates: Pair<&Fate>) {
        let (Pair { before, after }, trials) = (fates, self.trials);
        let payers = fates.map(|fate| self.name(&fate.account));
        self.evidence(&payers.before).figures.before.add(before, trials.before);
        self.evidence(&payers.after).figures.after.add(after, trials.after);

        // If a rule has another account pay, the work is still that of the account in the trace.
        let has_one_payer = payers.before == payers.after;
        let owner =
            if has_one_payer { payers.after.clone() } else { self.name(&folded(job.request().text(Text::Account))) };
        let evidence = self.evidence(&owner);
        evidence.work.before.add(before, job.cpus);
        evidence.work.after.add(after, job.cpus);
        evidence.has_other_jobs |= before.service() != after.service();
        if after.service() < before.service() {
            evidence.losses.add(&owner, after);
        }
        if before.service() != after.service() || after.service() == Service::NoRun {
            return;
        }
        evidence.site_factors.add(fates.map(|fate| fate.site_factor));
        let (before, after) = (price(before, trials.before), price(after, trials.after));
        if has_one_payer {
            evidence.add_price(before, after);
        } else {
            self.evidence(&payers.before).add_price(before, None);
            self.evidence(&payers.after).add_price(None, after);
        }
        self.alike[id] = Some(owner);
    }

    /// An account that loses jobs spends less of its quota, and the higher site factor that follows is no gain. So the
    /// site factors of such an account are taken from replays of only the jobs that run alike.
    fn compare_priority_on_equal_work(&mut self, trace: &Trace) {
        let mut affected: HashMap<&Name, &mut SiteFactors> = HashMap::default();
        for (name, evidence) in &mut self.accounts {
            if evidence.has_other_jobs && evidence.site_factors.jobs > 0 {
                evidence.site_factors = SiteFactors::default();
                affected.insert(name, &mut evidence.site_factors);
            }
        }
        if affected.is_empty() {
            return;
        }
        let factors = self.trials.map(|trial| {
            let mut factors = vec![None; trace.jobs.len()];
            let jobs = trace.jobs.iter().enumerate().filter(|(id, _)| self.alike[*id].is_some());
            timeline::play(trial, jobs, &mut |id, fate| {
                factors[id] = (fate.kind() != Some(Kind::Refused)).then_some(fate.site_factor);
            });
            factors
        });
        for (id, owner) in self.alike.iter().enumerate() {
            if let (Some(owner), Some(before), Some(after)) = (owner, factors.before[id], factors.after[id])
                && let Some(sums) = affected.get_mut(owner)
            {
                sums.add(Pair { before, after });
            }
        }
    }

    fn changes(self) -> Vec<Change> {
        let policies = self.trials.map(|trial| &*trial.policy);
        let changes = self.accounts.into_iter().map(|(account, evidence)| evidence.judge(account, policies));
        let mut changes: Vec<Change> = changes.filter(|change| change.effect != Effect::Same).collect();
        changes.sort_by_cached_key(|change| {
            let prices = change.prices.iter().filter(|price| price.after.unit == self.trials.after.unit);
            let rise: Amount = prices.filter_map(Pair::rise).sum();
            (change.more_finished(), change.effect, -rise, change.account.clone())
        });
        changes
    }
}

fn price(fate: &Fate, trial: &Trial<'_>) -> Option<PoolAmount> {
    let pool = fate.pool.as_ref().filter(|_| fate.charged != Amount::ZERO)?;
    Some(PoolAmount::new(&trial.policy, pool, fate.charged))
}

/// Replays `after`, and finds what changes when it takes the place of `before`, whose file is `path`.
pub fn compare(trace: &Trace, path: &Path, before: &Trial<'_>, after: &Trial<'_>) -> Replay {
    let mut fates = Vec::new();
    fates.resize_with(trace.jobs.len(), Fate::default);
    let old = before.replay_and_tell(trace, &mut |id, fate| fates[id] = fate);
    let mut comparer =
        Comparer { trials: Pair { before, after }, accounts: HashMap::default(), alike: vec![None; fates.len()] };
    let new = after.replay_and_tell(trace, &mut |id, fate| {
        comparer.add(id, &trace.jobs[id], Pair { before: &fates[id], after: &fate });
    });
    drop(fates);
    comparer.compare_priority_on_equal_work(trace);
    let against = Comparison {
        policy: path.display().to_string(),
        notes: notes::of_comparison(&file_name(path), [before, after], trace, &old),
        total: old.total,
        unit: old.unit,
        pools: old.pools,
        accounts: comparer.changes(),
    };
    Replay { against: Some(against), ..new }
}
