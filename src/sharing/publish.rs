//! Copies this ledger's figures to the shared database. That database records how much has been copied.

use std::collections::BTreeMap;

use super::database::{Database, Published};
use super::hold_changes::hold_changes;
use super::naming::OwnCluster;
use crate::billing::{Amount, Payer};
use crate::books::FundsHold;
use crate::job::UnixTime;
use crate::ledger::{self, HoldRow};
use crate::policy::services::SharingTable;
use crate::reports::Records;
use crate::secret;

/// What a running job has used and what is held for it always have the same sum. So the two are updated only this
/// often.
const ACCRUAL_SECONDS: i64 = 30;

/// Sums the funds that are held for queued and running jobs and for reservations, with a row for each payer.
fn holds(Records { policy, ledger }: Records<'_>, cluster: &str, now: UnixTime) -> ledger::Result<Vec<HoldRow>> {
    let until = now - now % ACCRUAL_SECONDS;
    let queued = ledger.holds()?.into_iter().filter(|row| row.origin.is_empty());
    let mut sums: BTreeMap<Payer, (FundsHold, Amount)> =
        queued.map(|row| (row.payer, (row.hold, Amount::ZERO))).collect();
    for (_, open) in ledger.open_runs()? {
        let (hold, accrued) = sums.entry(open.priced.payer()).or_default();
        *hold += FundsHold::one(open.held(until));
        *accrued += open.accrued(until);
    }
    for open in ledger.open_reservations()?.list {
        // A row that counts no job is not kept.
        for hold in open.holds(policy, until).into_iter().filter(|hold| hold.key.later_day.is_none()) {
            let (sum, _) = sums.entry(hold.key.payer).or_default();
            *sum = FundsHold { amount: sum.amount + hold.amount, jobs: sum.jobs.max(1) };
        }
        for (payer, _, share) in open.accrued_by_day(policy, until) {
            let (sum, accrued) = sums.entry(payer).or_default();
            (sum.jobs, *accrued) = (sum.jobs.max(1), *accrued + share);
        }
    }
    Ok(sums
        .into_iter()
        .map(|(payer, (hold, accrued))| HoldRow { origin: cluster.into(), payer, hold, accrued })
        .collect())
}

/// The ledger is read before any row is locked, because MariaDB ends a write that pauses.
pub fn publish(records: Records<'_>, settings: &SharingTable, database: &mut Database) -> anyhow::Result<()> {
    let Records { policy, ledger } = records;
    let cluster = OwnCluster::of(ledger, settings)?;
    let (name, found) = (&cluster.name, database.reading()?.own_row(&cluster)?);
    let (now, mut totals, mut decisions) = (policy.calendar.now().time, Vec::new(), Vec::new());
    let (generation, revision, before, holds, last_known) = ledger.read(|| {
        let (generation, revision) = (ledger.generation()?, ledger.revision()?);
        // After a restore, the ledger may no longer have what was published, so everything is published again.
        let before = found.as_ref().filter(|before| before.generation == generation && before.revision <= revision);
        let published = before.map_or(0, |before| before.revision);
        decisions = ledger.own_decisions_after(published)?;
        ledger.totals_after(published, |total| {
            if total.origin.is_empty() {
                totals.push(total);
            }
        })?;
        let silent = ledger.controller_status()?.filter(|status| status.is_stale(now));
        let last_known = silent.map_or(now, |status| status.heartbeat);
        Ok((generation, revision, before, holds(records, name, last_known)?, last_known))
    })?;
    let edition = match before {
        Some(before) => before.edition.clone(),
        None => format!("{} {}", cluster.ledger, secret::random()?),
    };
    let own = Published { name: name.clone(), ledger: cluster.ledger.clone(), generation, edition, revision };
    database.write(|shared| {
        // The other server of a failover pair may have published in the meantime.
        if shared.lock_own_row(&cluster)? != found {
            return Ok(());
        }
        if before.is_none() {
            shared.clear(name)?;
        }
        shared.set_totals(&own, &totals)?;
        shared.add_decisions(&own, &decisions)?;
        let changes = hold_changes(shared.holds(name)?, holds);
        shared.set_holds(name, &changes)?;
        Ok(shared.set_cluster(&own, policy.calendar.now().time - last_known)?)
    })
}
