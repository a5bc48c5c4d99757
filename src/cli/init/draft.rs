//! Turns Slurm's `GrpTRESMins` limits into a draft of grants, caps and opening balances.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::dates::Dates;
use crate::cli::slurm::{AssociationKey, Limits, LiveCluster};
use crate::job::{Name, ROOT_ACCOUNT};

/// Amounts are in minutes of billing and for one of Slurm's periods, as in Slurm.
pub struct DraftGrant {
    pub budget: f64,
    pub used: u64,
    /// It says where the figures come from.
    pub note: String,
    /// Slurm lets the use decay, so `used` is less than what really ran.
    pub has_decayed: bool,
}

pub struct Draft {
    pub dates: Dates,
    pub grants: BTreeMap<Name, DraftGrant>,
    /// For each account, the hours that each user may spend.
    pub caps: BTreeMap<Name, BTreeMap<Name, f64>>,
    /// The limits that nothing stands for, as a person would name them.
    pub left_out: Vec<String>,
}

pub fn hours(minutes: f64) -> f64 {
    (minutes / 60.0 * 1e4).round() / 1e4
}

/// Returns `None` if no limit is on a resource that costs anything.
fn grant(limits: &Limits, live: &LiveCluster) -> Option<DraftGrant> {
    let source = limits.as_set();
    let has_decayed =
        live.conf.get("PriorityDecayHalfLife").is_some_and(|time| time.contains(|digit| ('1'..='9').contains(&digit)));
    // Without weights, Slurm bills the CPUs.
    let exact = limits.tres.get("billing").or(limits.tres.get("cpu").filter(|_| !live.has_weights()));
    if let Some(minutes) = exact {
        let has_others = limits.tres.len() > 1 || limits.wall.is_some();
        let note = format!("from {source}{}", if has_others { ", of which only one limit counts" } else { "" });
        return Some(DraftGrant { budget: minutes.limit as f64, used: minutes.used, note, has_decayed });
    }
    let weighted = limits.tres.iter().map(|(tres, minutes)| (live.highest_weight(tres), minutes));
    let priced = weighted.filter(|(weight, _)| *weight > 0.0);
    let left = priced
        .map(|(weight, minutes)| weight * minutes.limit.saturating_sub(minutes.used) as f64)
        .reduce(|sum, one| sum + one)?;
    let note = format!("a guess from {source}: what is used, and what is left at the highest weights");
    Some(DraftGrant { budget: limits.billed as f64 + left, used: limits.billed, note, has_decayed })
}

impl Draft {
    pub fn new(live: &LiveCluster, today: Date) -> Self {
        let mut draft = Self {
            dates: Dates::new(live.conf.get("PriorityUsageResetPeriod").unwrap_or(""), today),
            grants: BTreeMap::new(),
            caps: BTreeMap::new(),
            left_out: Vec::new(),
        };
        draft.add_accounts(live);
        draft.add_qos(live);
        draft.add_users(live);
        draft
    }

    fn add_accounts(&mut self, live: &LiveCluster) {
        let own =
            live.accounting.associations.iter().filter(|(key, own)| key.user.is_empty() && !own.limits.is_empty());
        for (AssociationKey { account, .. }, own) in own {
            match grant(&own.limits, live).filter(|_| account != ROOT_ACCOUNT) {
                Some(grant) => _ = self.grants.insert(account.clone(), grant),
                None => self.left_out.push(format!("account {account}")),
            }
        }
    }

    fn add_qos(&mut self, live: &LiveCluster) {
        let (accounting, users) = (&live.accounting, live.accounting.accounts_by_qos());
        for (name, qos) in accounting.qos.iter().filter(|(_, qos)| !qos.limits.is_empty()) {
            let owner = users.get(name.as_str()).and_then(|accounts| accounting.owner(accounts));
            match (owner.filter(|owner| !self.grants.contains_key(*owner)), grant(&qos.limits, live)) {
                (Some(owner), Some(grant)) => {
                    let note =
                        format!("{}, of QOS {name}; it is a guess that this QOS is the account's budget", grant.note);
                    let has_decayed = grant.has_decayed && !qos.has_no_decay;
                    self.grants.insert(owner.into(), DraftGrant { note, has_decayed, ..grant });
                }
                _ => self.left_out.push(format!("QOS {name}")),
            }
        }
    }

    fn add_users(&mut self, live: &LiveCluster) {
        for (key, member) in live.accounting.members().filter(|(_, member)| !member.limits.is_empty()) {
            let AssociationKey { account, user, partition } = key;
            // A cap holds on every partition, and only beside a grant.
            match grant(&member.limits, live).filter(|_| partition.is_empty() && self.is_funded(account, live)) {
                Some(cap) => {
                    let hours = self.hours_in_all(&cap);
                    self.caps.entry(account.clone()).or_default().insert(user.clone(), hours);
                }
                None => self.left_out.push(format!("{user} in {account}")),
            }
        }
    }

    /// Returns the hours that a limit allows in all of the draft's days.
    fn hours_in_all(&self, grant: &DraftGrant) -> f64 {
        hours(grant.budget * f64::from(self.dates.resets))
    }

    pub fn is_funded(&self, account: &str, live: &LiveCluster) -> bool {
        live.accounting.tree.lineage(account).any(|above| self.grants.contains_key(above))
    }

    pub fn grants_sheet(&self) -> anyhow::Result<Vec<u8>> {
        let mut sheet = csv::Writer::from_writer(Vec::new());
        sheet.write_record(["account", "start", "end", "budget", "note"])?;
        let Dates { days, resets, .. } = &self.dates;
        let times = if *resets > 1 { format!("; that is taken {resets} times") } else { String::new() };
        for (account, grant) in &self.grants {
            let note = format!("{}{times}; {} used so far", grant.note, hours(grant.used as f64));
            sheet.serialize((account, days.start(), days.end(), self.hours_in_all(grant), note))?;
        }
        Ok(sheet.into_inner()?)
    }
}
