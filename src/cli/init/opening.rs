//! The opening balances: what Slurm has counted against the limits that become grants.

use std::collections::BTreeMap;

use jiff::civil::Date;

use super::draft::{Draft, hours};
use crate::cli::slurm::{LiveCluster, MinutesByMember};
use crate::job::Name;

const TAKEN_BACK: &str = "Slurm's figure has today's runs, which are charged one by one";

/// Lists the minutes that each member has used. A row without a user brings an account's sum to Slurm's figure for it,
/// which also has what former members used.
fn used_so_far(draft: &Draft, live: &LiveCluster) -> MinutesByMember {
    let (mut rows, mut sums) = (MinutesByMember::new(), BTreeMap::<&str, f64>::new());
    let tree = &live.accounting.tree;
    let mut enter = |sums: &mut BTreeMap<_, f64>, account: &Name, user: &str, minutes: f64| {
        *rows.entry((account.clone(), user.into())).or_default() += minutes;
        for (funder, _) in tree.lineage(account).filter_map(|above| draft.grants.get_key_value(above)) {
            *sums.entry(funder.as_str()).or_default() += minutes;
        }
    };
    for (key, member) in live.accounting.members().filter(|(key, _)| draft.is_funded(&key.account, live)) {
        enter(&mut sums, &key.account, &key.user, member.limits.billed as f64);
    }
    let mut lowest_first: Vec<_> = draft.grants.iter().collect();
    lowest_first.sort_by_cached_key(|(account, _)| std::cmp::Reverse(tree.lineage(account).count()));
    for (account, grant) in lowest_first {
        let rest = grant.used as f64 - sums.get(account.as_str()).unwrap_or(&0.0);
        enter(&mut sums, account, "", rest);
    }
    rows.retain(|_, minutes| *minutes != 0.0);
    rows
}

/// It is `None` if nothing has been used. `[ledger] since` is a whole day, so what ran today is taken back again.
pub fn sheet(draft: &Draft, live: &LiveCluster, today: Date) -> anyhow::Result<Option<Vec<u8>>> {
    let rows = used_so_far(draft, live);
    if rows.is_empty() {
        return Ok(None);
    }
    let (day, mut sheet) = (draft.dates.days.start(), csv::Writer::from_writer(Vec::new()));
    sheet.write_record(["account", "user", "date", "amount", "reason"])?;
    for ((account, user), minutes) in &rows {
        sheet.serialize((account, user, day, hours(*minutes), "opening balance"))?;
    }
    for (member, minutes) in live.accounting.query_use_since(today)? {
        // Slurm counts a run some minutes late, so it may not have all of this yet.
        let counted = hours(minutes.min(rows.get(&member).copied().unwrap_or(0.0)));
        if counted > 0.0 {
            sheet.serialize((member.0, member.1, day, -counted, TAKEN_BACK))?;
        }
    }
    Ok(Some(sheet.into_inner()?))
}
