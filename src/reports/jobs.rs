//! Lists the queued and running jobs with what each has used and holds. It reads only the ledger, and never asks Slurm.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::viewer::OTHERS;
use super::{Error, Listing, Paging, Records, Report, Viewer, staleness};
use crate::billing::{Amount, Payer, UnitSums};
use crate::books::{OpenReservation, OpenRun};
use crate::job::{Name, Run, UnixTime, counted, spelling};
use crate::ledger::{ControllerStatus, HoldRow, QueueHold, QueuedJobRow, View};
use crate::policy::Policy;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Only these accounts, with commas between them. Their aliases and children count too
    #[arg(long, short = 'A')]
    pub account: Option<String>,
    /// Only this user's jobs
    #[arg(long, short)]
    pub user: Option<String>,
    /// Only this pool
    #[arg(long)]
    pub pool: Option<String>,
}

/// A job that may run in several pools has a row for each.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// The job's id as users know it, such as `12_3`. The pending tasks of an array are one row, with the array's id.
    pub job: Name,
    pub job_id_raw: u32,
    pub name: Name,
    pub account: Name,
    pub user: Name,
    /// It is empty for a queued job that is free.
    pub pool: Name,
    pub partition: Name,
    /// PENDING, RUNNING or SUSPENDED, or RESERVATION for a reservation that is charged.
    pub state: Name,
    /// The number of an array's tasks that the row stands for, and otherwise 1.
    pub tasks: u32,
    /// The time limit, if it has one.
    pub minutes: Option<u64>,
    pub submit: Option<String>,
    pub start: Option<String>,
    /// What its present run has used. Earlier runs are in the statement.
    pub used: Amount,
    pub held: Amount,
    /// The most that it can cost in all.
    pub cost: Amount,
    pub explanation: String,
    pub parked: bool,
    /// Why it may not start. It is `None` if neither bursar nor a hold keeps it back.
    pub reason: Option<String>,
}

pub(super) fn running_row(policy: &Policy, id: u32, open: &OpenRun, until: UnixTime) -> Row {
    let (run, terms, used, held) = (&open.priced.run, &open.priced.terms, open.accrued(until), open.held(until));
    let limit = open.time_limit.seconds();
    Row {
        job: run.job().clone(),
        job_id_raw: id,
        name: run.name.clone(),
        account: run.account.clone(),
        user: run.user.clone(),
        pool: terms.pool.clone(),
        partition: run.partition.clone(),
        state: if open.suspended { "SUSPENDED" } else { "RUNNING" }.into(),
        tasks: 1,
        minutes: limit.map(|seconds| seconds / 60),
        submit: run.submitted.map(|time| policy.calendar.written(time)),
        start: Some(policy.calendar.written(run.key.start)),
        used,
        held,
        cost: used + held,
        explanation: terms
            .working(limit.map_or(open.seconds_at(until), |limit| limit.saturating_sub(open.earlier_seconds)))
            .to_string(),
        parked: false,
        reason: None,
    }
}

/// `park` is the reason of the job's park, if the controller has written one.
pub(super) fn queued_rows(policy: &Policy, id: u32, job: &QueuedJobRow, park: Option<String>) -> Vec<Row> {
    let (tasks, seconds) = (job.array_tasks.max(1), u64::from(job.minutes) * 60);
    let reason = match job.hold {
        Some(QueueHold::Parked) => park.or(Some("it is parked".into())),
        Some(QueueHold::ByUser) => Some("its owner holds it".into()),
        Some(QueueHold::ByAdmin) => Some("an admin, or Slurm, holds it".into()),
        None => None,
    };
    let row = |(pool, cost): &(Name, Amount)| {
        let hourly = cost.share(3600, i128::from(seconds.max(1)) * i128::from(tasks));
        let each = if tasks > 1 { format!(" x {tasks} tasks") } else { String::new() };
        Row {
            job: if job.labels.label.is_empty() { id.to_string().into() } else { job.labels.label.clone() },
            job_id_raw: id,
            name: job.labels.name.clone(),
            account: job.account.clone(),
            user: job.user.clone(),
            pool: pool.clone(),
            partition: job.labels.partition.clone(),
            state: "PENDING".into(),
            tasks,
            minutes: Some(job.minutes.into()).filter(|minutes| *minutes > 0),
            submit: job.submitted.map(|time| policy.calendar.written(time)),
            start: None,
            used: Amount::ZERO,
            held: if job.is_funded { *cost } else { Amount::ZERO },
            cost: *cost,
            explanation: if pool.is_empty() {
                "free".into()
            } else {
                format!("{hourly} an hour x {}{each}", spelling::clock(seconds))
            },
            parked: job.hold == Some(QueueHold::Parked),
            reason: reason.clone(),
        }
    };
    job.costs.iter().map(row).collect()
}

fn reservation_rows(policy: &Policy, open: &OpenReservation, until: UnixTime) -> Vec<Row> {
    let mut by_pool = BTreeMap::<Name, (Amount, Amount)>::new();
    for (payer, _, used) in open.accrued_by_day(policy, until) {
        by_pool.entry(payer.pool).or_default().0 += used;
    }
    for hold in open.holds(policy, until) {
        by_pool.entry(hold.key.payer.pool).or_default().1 += hold.amount;
    }
    let row = |(pool, (used, held))| Row {
        job: format!("{}{}", Run::RESERVATION_PREFIX, open.name).into(),
        name: open.name.clone(),
        account: open.booking.account.clone(),
        pool,
        state: "RESERVATION".into(),
        tasks: 1,
        start: Some(policy.calendar.written(open.booking.start)),
        used,
        held,
        cost: used + held,
        explanation: format!("its nodes until {}", policy.calendar.written(open.booking.end)),
        ..Row::default()
    };
    by_pool.into_iter().map(row).collect()
}

/// The accounts that were asked about, and the controller's snapshot. One transaction reads it, so that a job which
/// starts meanwhile is either among the holds or among the open runs.
struct Scope<'a> {
    /// They are in order. `None` means every account.
    names: Option<&'a [Name]>,
    controller: Option<ControllerStatus>,
    open_runs: Vec<(u32, OpenRun)>,
    holds: Vec<HoldRow>,
    /// Use is known up to this time.
    until: UnixTime,
}

impl<'a> Scope<'a> {
    fn read(Records { policy, ledger }: Records<'_>, names: Option<&'a [Name]>) -> Result<Self, Error> {
        let (controller, open_runs, holds) =
            ledger.read(|| Ok((ledger.controller_status()?, ledger.open_runs()?, ledger.holds()?)))?;
        let until = ControllerStatus::last_known(controller.as_ref(), policy.calendar.now().time);
        Ok(Self { names, controller, open_runs, holds, until })
    }

    fn has(&self, account: &Name) -> bool {
        self.names.is_none_or(|names| names.binary_search(account).is_ok())
    }
}

/// Lists the live jobs whose raw ids are above `after`, in order. There are at least `count` if there are that many, and
/// reservations come with the first.
fn live_rows(
    Records { policy, ledger }: Records<'_>,
    scope: &Scope<'_>,
    after: u32,
    count: usize,
    is_wanted: impl Fn(&Row) -> bool,
) -> Result<Vec<Row>, Error> {
    let Scope { names, ref open_runs, until, .. } = *scope;
    let (reservations, parks) = ledger.read(|| Ok((ledger.open_reservations()?, ledger.parked_jobs()?)))?;
    let running = open_runs.iter().filter(|(id, open)| *id > after && scope.has(&open.priced.run.account));
    let mut rows: Vec<Row> = running.map(|(id, open)| running_row(policy, *id, open, until)).collect();
    for open in reservations.list.iter().filter(|open| after == 0 && scope.has(&open.booking.account)) {
        rows.extend(reservation_rows(policy, open, until));
    }
    rows.retain(&is_wanted);
    // A job that has just started may still have its row among the pending ones.
    let running: BTreeSet<u32> = open_runs.iter().map(|(id, _)| *id).collect();
    let (mut parks, most) =
        (BTreeMap::from_iter(parks.into_iter().map(|park| (park.job, park.reason))), count.saturating_add(rows.len()));
    ledger.visit_queued_jobs(names, after, |id, job| {
        if !running.contains(&id) {
            rows.extend(queued_rows(policy, id, &job, parks.remove(&id)).into_iter().filter(&is_wanted));
        }
        rows.len() <= most
    })?;
    rows.sort_by_key(|row| row.job_id_raw);
    Ok(rows)
}

/// The members of a parent see what a child's reservation holds, but neither its name nor the child's.
fn hide_foreign_reservation(policy: &Policy, viewer: &Viewer, row: &mut Row) {
    let lineage: Vec<Name> = policy.accounts.counted_in(&row.account).map(Name::from).collect();
    let shown = viewer.account_shown(policy, &lineage);
    if shown != lineage[0] {
        (row.job, row.name, row.account) =
            (format!("{}{OTHERS}", Run::RESERVATION_PREFIX).into(), OTHERS.into(), shown);
    }
}

/// Says what is held by the jobs that the list cannot show.
fn unseen_holds(
    records: Records<'_>,
    viewer: &Viewer,
    scope: &Scope<'_>,
    pool: Option<&Name>,
) -> Result<Vec<String>, Error> {
    let (Records { policy, ledger }, Scope { controller, open_runs, holds, until, .. }) = (records, scope);
    let running = open_runs.iter().map(|(_, open)| (open.priced.payer(), false, open.held(*until), 1));
    let queued = holds.iter().map(|row| (row.payer.clone(), !row.origin.is_empty(), row.hold.amount, row.hold.jobs));
    let mut unseen = BTreeMap::<&str, (UnitSums, i64)>::new();
    let is_asked = |payer: &Payer| scope.has(&payer.account) && pool.is_none_or(|pool| payer.pool == *pool);
    for (payer, is_elsewhere, held, jobs) in
        running.chain(queued).filter(|(payer, _, held, _)| is_asked(payer) && *held > Amount::ZERO)
    {
        if is_elsewhere || !viewer.sees_entries(policy, &payer.account, &payer.user) {
            let (sums, count) =
                unseen.entry(if is_elsewhere { "on other clusters" } else { "of other members" }).or_default();
            sums.add(policy.unit_of(&payer.pool), held);
            *count += jobs;
        }
    }
    let note = |(whose, (sums, jobs)): (&str, (UnitSums, i64))| {
        format!("not listed: {} {whose}, holding {}", counted(jobs as u64, "job"), sums.shown(""))
    };
    let view =
        View { controller: controller.clone(), peers: ledger.peers()?, ..View::empty(policy, policy.calendar.now()) };
    Ok(staleness(&view).into_iter().chain(unseen.into_iter().map(note)).collect())
}

impl Listing for Query {
    const ROUTE: &str = "jobs";
    type Row = Row;

    fn page(&self, records: Records<'_>, viewer: &Viewer, paging: &Paging) -> Result<Report<Vec<Row>>, Error> {
        let (policy, named) = (records.policy, viewer.named_accounts(records, self.account.as_deref())?);
        if let Some(user) = &self.user {
            viewer.may_ask_about_in(records, user, named.as_ref())?;
        }
        let pool = self.pool.as_deref().map(|typed| records.pool(typed)).transpose()?;
        let accounts = if named.is_some() { named } else { viewer.accounts(records)? };
        let names = accounts
            .map(|accounts| records.ledger.names_counting_for(policy, &accounts).map(|names| (names, accounts)));
        let names: Option<Vec<Name>> = names.transpose()?.map(|(names, accounts)| {
            names
                .into_iter()
                .filter(|name| policy.accounts.counted_in(name).any(|above| accounts.contains(above)))
                .collect()
        });
        let is_wanted = |row: &Row| {
            self.user.as_ref().is_none_or(|user| row.user == user)
                && pool.as_ref().is_none_or(|pool| row.pool == pool)
                && (row.user.is_empty() || viewer.sees_entries(policy, &row.account, &row.user))
        };
        let scope = Scope::read(records, names.as_deref())?;
        let mut rows = live_rows(records, &scope, paging.position()?.unwrap_or(0), paging.limit, is_wanted)?;
        // Reservations have the id 0, and a cursor of 0 would list them again.
        let last = rows.get(paging.limit - 1).map(|row| row.job_id_raw.max(1));
        let length = last.map_or(rows.len(), |last| rows.partition_point(|row| row.job_id_raw <= last));
        let next = last.filter(|_| length < rows.len()).map(|last| Paging::cursor(&last));
        rows.truncate(length);
        for reservation in rows.iter_mut().filter(|row| row.user.is_empty()) {
            hide_foreign_reservation(policy, viewer, reservation);
        }
        let notes = if self.user.is_none() && paging.cursor.is_none() {
            unseen_holds(records, viewer, &scope, pool.as_ref())?
        } else {
            Vec::new()
        };
        Ok(Report { next, notes, ..records.report(rows, None) })
    }
}
