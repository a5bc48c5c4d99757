//! Closes months, after which their report never changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::WriteContext;
use super::{Error, Request};
use crate::billing::{Amount, Payer};
use crate::books::{Extent, Grants};
use crate::calendar::day_after;
use crate::job::counted;
use crate::ledger::{self, ControllerStatus, Ledger, Signature, Writer};
use crate::policy::Policy;
use crate::policy::decisions::{Closed, Effect};
use crate::reports::{self, history, lines};

/// Closes a month and all before it. It cannot be undone.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    /// The month, such as 2026-06, or `last`
    pub month: String,
}

fn closed_up_to(last_day: Date, policy: &Policy) -> Closed {
    Closed { first_open_day: day_after(last_day), since: policy.since }
}

/// Stores the report of the days that `closed` closes, as the policy has it now.
fn close(policy: &Arc<Policy>, ledger: &Ledger, writer: &Writer<'_>, closed: Closed) -> ledger::Result<()> {
    let first_day = ledger.closed()?.map_or(Date::MIN, |earlier| earlier.first_open_day);
    writer.close(closed)?;
    let view = ledger.view(&ledger.up_to_date(policy)?, None, None, Extent::from(first_day, Grants::Live))?;
    let days = first_day..=closed.first_open_day.saturating_sub(1.day());
    for (heading, lines) in lines::lines(&view, ledger, &days, lines::Detail { by_grant: true, by_kind: true })? {
        writer.keep_lines(&heading, &lines)?;
    }
    Ok(())
}

/// Closes the days that another cluster has closed. That one's report could not have what jobs that are running here
/// used in those days, so it is booked later here too.
pub fn follow_peer(policy: &Arc<Policy>, ledger: &Ledger, writer: &Writer<'_>, last_day: Date) -> ledger::Result<()> {
    match ledger.closed()? {
        Some(closed) if closed.first_open_day > last_day => Ok(()),
        _ => close(policy, ledger, writer, closed_up_to(last_day, policy)),
    }
}

/// The report has always had what running jobs and paid reservations have used so far, so closing a month must not take
/// that out of it.
fn accrue_running_jobs(context: &WriteContext<'_>, closed: Closed) -> ledger::Result<()> {
    let WriteContext { policy, ledger, writer, signature, .. } = context;
    let until = ControllerStatus::last_known(ledger.controller_status()?.as_ref(), signature.at);
    let accrue = |payer: &Payer, shares: Vec<(Date, Amount)>, what: String| {
        let booked = shares.into_iter().map(|(day, share)| (policy.decisions().booking_day(day), share));
        let shares: Vec<(Date, Amount)> = booked.filter(|(day, _)| closed.booking_day(*day) != *day).collect();
        let reason = format!("{what} was still running when the month was closed");
        writer.accrue(payer, &shares, closed.first_open_day, &Signature { reason, ..signature.clone() })
    };
    for (_, open) in ledger.open_runs()? {
        let shares = open.accrued_by_day(&policy.calendar, until).collect();
        accrue(&open.priced.payer(), shares, format!("job {}", open.priced.run.job()))?;
    }
    for open in ledger.open_reservations()?.list {
        let mut by_payer = BTreeMap::<Payer, Vec<(Date, Amount)>>::new();
        for (payer, day, share) in open.accrued_by_day(policy, until) {
            by_payer.entry(payer).or_default().push((day, share));
        }
        for (payer, shares) in by_payer {
            accrue(&payer, shares, format!("reservation {}", open.name))?;
        }
    }
    Ok(())
}

fn check_peers(context: &WriteContext<'_>) -> Result<(), Error> {
    let (Some(sharing), peers) = (&context.policy.services.sharing, context.ledger.peers()?) else { return Ok(()) };
    let stale =
        peers.list.iter().find(|peer| !sharing.is_retired(&peer.name) && peers.is_stale(peer, context.signature.at));
    stale.map_or(Ok(()), |peer| Err(Error::PeerIsStale { cluster: peer.name.clone() }))
}

impl Request for Close {
    const ROUTE: &str = "close";
    type Outcome = Vec<history::Row>;

    fn perform(&self, context: &mut WriteContext<'_>) -> Result<Self::Outcome, Error> {
        let bad_month = || Error::BadMonth { typed: self.month.clone() }.in_field("month");
        let last_day = *reports::month(self.month.trim(), context.today).ok_or_else(bad_month)?.end();
        let month = last_day.strftime("%Y-%m").to_string();
        if last_day >= context.today {
            return Err(Error::MonthIsNotOver { month }.in_field("month"));
        }
        let before = context.policy.decisions().closed.map(|closed| closed.first_open_day.saturating_sub(1.day()));
        if before >= Some(last_day) {
            context.note(format!("{month} is closed already"));
            return Ok(Vec::new());
        }
        check_peers(context)?;
        let (closed, calendar) = (closed_up_to(last_day, &context.policy), context.policy.calendar.clone());
        let estimates = context.ledger.estimates()?;
        if let count @ 1.. = estimates.iter().filter(|run| run.time().start < calendar.end_of(last_day)).count() {
            let runs = counted(count as u64, "run");
            context.note(format!(
                "the end of {runs} is an estimate; what `bursar reconcile` corrects later is booked on {}",
                closed.first_open_day
            ));
        }
        accrue_running_jobs(context, closed)?;
        close(&context.policy, context.ledger, context.writer, closed)?;
        Ok(vec![context.decide(Effect::Close { before, last_day })?])
    }
}
