use serde_json::json;

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::output::{self, Cell, Table};
use super::user::signature;
use super::{Answer, GlobalOptions, Outcome, Refused};
use crate::billing::{Amount, Charge, part_within};
use crate::calendar::BareDate;
use crate::input::suggestion;
use crate::job::{Run, Shown, UnixTime, counted, folded};
use crate::ledger::{self, Ledger};
use crate::policy::Policy;

/// Runs further apart than this are more likely two jobs that got one id than one job that was requeued.
const LONGEST_GAP: i64 = 30 * 86_400;

#[derive(clap::Args)]
pub struct Args {
    /// A job, an array's task, or a whole array
    #[arg(required_unless_present_any = ["from", "to"])]
    job: Option<String>,
    /// The start of an outage. Every run that overlaps it is refunded whole
    #[arg(long, value_name = "TIME", required_unless_present = "job")]
    from: Option<String>,
    /// Its end; a bare date is the end of that day
    #[arg(long, value_name = "TIME", required_unless_present = "job")]
    to: Option<String>,
    /// Only runs on these partitions
    #[arg(long, short, value_delimiter = ',')]
    partition: Vec<String>,
    /// Only this account's runs
    #[arg(long, short = 'A')]
    account: Option<String>,
    /// Why, for the statement
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Say what would be refunded, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn candidates(ledger: &Ledger, job: Option<&str>, from: UnixTime, to: UnixTime) -> ledger::Result<Vec<Charge>> {
    let Some(job) = job else {
        return Ok(ledger
            .accounts()?
            .iter()
            .map(|account| ledger.runs_of(account, from, to))
            .collect::<ledger::Result<Vec<_>>>()?
            .concat());
    };
    Ok(ledger
        .runs_called(job)?
        .into_iter()
        .filter(|charge| charge.outcome.end > from && charge.priced.run.key.start < to)
        .collect())
}

fn are_one_job(earlier: &Charge, later: &Charge) -> bool {
    let (one, other) = (&earlier.priced.run, &later.priced.run);
    (&one.user, &one.key.cluster) == (&other.user, &other.key.cluster)
        && other.key.start - earlier.outcome.end <= LONGEST_GAP
}

/// Refuses a job id that names no run, or more than one job.
fn check_job(policy: &Policy, args: &Args, charges: &[Charge], running: usize) -> Result<(), Refused> {
    let Some(job) = args.job.as_deref().map(Shown) else { return Ok(()) };
    if charges.is_empty() {
        let cause = if running > 0 { "; it is still running" } else { "" };
        return Err(Refused(format!("the ledger has no ended run of job {job}{cause}")));
    }
    if args.from.is_some() || args.to.is_some() || charges.windows(2).all(|pair| are_one_job(&pair[0], &pair[1])) {
        return Ok(());
    }
    let runs = charges.iter().take(10).map(|charge| &charge.priced.run);
    let days: Vec<String> =
        runs.map(|run| format!("{} on {}", run.account, policy.calendar.moment(run.key.start).day)).collect();
    Err(Refused(format!("more than one job has had the id {job} ({}); choose with --from and --to", days.join(", "))))
}

/// A name that neither the policy nor any of the runs has is probably mistyped, and would pass for an idle one.
fn check_names(policy: &Policy, args: &Args, charges: &[Charge]) -> Result<(), Refused> {
    let runs = || charges.iter().map(|charge| &charge.priced.run);
    let tariffs = || policy.tariffs.partitions.iter().map(|tariff| tariff.name.as_str());
    let is_partition = |name: &str| tariffs().any(|own| own == name) || runs().any(|run| run.partition == name);
    if let Some(name) = args.partition.iter().find(|name| !is_partition(name)) {
        return Err(Refused(format!("no such run was on partition `{}`{}", Shown(name), suggestion(name, tariffs()))));
    }
    let accounts = || policy.accounts.names().map(|name| name.as_str());
    let is_account = |name: &str| accounts().any(|own| own == name) || runs().any(|run| run.account == name);
    match args.account.as_deref().map(folded).filter(|name| !is_account(name)) {
        Some(name) => {
            Err(Refused(format!("no such run was of account `{}`{}", Shown(&name), suggestion(&name, accounts()))))
        }
        None => Ok(()),
    }
}

/// Each run that was refunded, with what the books gained.
type Refund<'a> = (&'a Run, Amount);

fn print(
    options: &GlobalOptions,
    policy: &Policy,
    refunds: &[Refund<'_>],
    passed: usize,
    dry_run: bool,
) -> anyhow::Result<()> {
    let total: Amount = refunds.iter().map(|(_, amount)| *amount).sum();
    let start = |run: &Run| policy.calendar.written(run.key.start);
    if options.json {
        let row = |(run, amount): &Refund<'_>| json!({"job": run.job(), "account": run.account, "user": run.user, "start": start(run), "amount": amount});
        let runs: Vec<_> = refunds.iter().map(row).collect();
        return output::json(&json!({"refunded": total, "runs": runs, "passed_over": passed}));
    }
    if !refunds.is_empty() {
        let cells = |(run, amount): &Refund<'_>| {
            vec![run.job().into(), (&run.account).into(), (&run.user).into(), Cell::Text(start(run)), (*amount).into()]
        };
        Table::new(&["job", "account", "user", "start", "refund"], refunds.iter().map(cells)).print()?;
    }
    let verb = if dry_run { "Would refund" } else { "Refunded" };
    let passed = if passed > 0 { format!(" Free or already refunded: {passed}.") } else { String::new() };
    output::text(format!("{verb} {total} {} for {}.{passed}", policy.unit, counted(refunds.len() as u64, "run")))
}

pub fn run(options: &GlobalOptions, args: &Args) -> Outcome {
    let policy = options.policy()?;
    let (calendar, signature) = (&policy.calendar, signature(&policy, &args.reason)?);
    let time = |text: &Option<String>, late: BareDate, otherwise: UnixTime| {
        let moment = text.as_deref().map(|text| calendar.parse(text, late)).transpose().map_err(anyhow::Error::msg)?;
        anyhow::Ok(moment.map_or(otherwise, |moment| moment.time))
    };
    let (from, to) = (time(&args.from, BareDate::StartOfDay, 0)?, time(&args.to, BareDate::EndOfDay, UnixTime::MAX)?);
    anyhow::ensure!(from < to, "--to must be after --from");
    let is_meant = |run: &Run| {
        (args.partition.is_empty() || args.partition.iter().any(|name| run.partition == name))
            && args.account.as_ref().is_none_or(|account| policy.accounts.counts_for(&run.account, &folded(account)))
    };
    let is_named = |run: &Run| {
        let whole = run.job().split(['_', '+']).next();
        args.job.as_deref().is_none_or(|job| run.key.job == job || run.job() == job || whole == Some(job))
    };
    let ledger = open_ledger(&policy, IfMissing::Fail)?;
    let failed = |error| ledger_error(&policy, error);

    let writer = ledger.write(calendar).map_err(failed)?;
    let mut charges = candidates(&ledger, args.job.as_deref(), from, to).map_err(failed)?;
    check_names(&policy, args, &charges)?;
    charges.retain(|charge| is_meant(&charge.priced.run));
    let open = ledger.open_runs().map_err(failed)?;
    let open = open.iter().map(|(_, open)| &open.priced.run);
    let running = open.filter(|run| run.key.start < to && is_meant(run) && is_named(run)).count();
    check_job(&policy, args, &charges, running)?;

    let since = policy.since.map_or(UnixTime::MIN, |day| calendar.start_of(day));
    let mut refunds = Vec::new();
    for charge in &charges {
        let run = &charge.priced.run;
        let amount = part_within(charge.amount, (run.key.start, charge.outcome.end), (since, UnixTime::MAX));
        if amount > Amount::ZERO && writer.refund(charge, &signature).map_err(failed)? {
            refunds.push((run, amount));
        }
    }
    if args.dry_run {
        drop(writer)
    } else {
        writer.commit().map_err(failed)?
    }

    if running > 0 {
        eprintln!(
            "bursar: still running, and so not refunded: {running}; repeat this later, and nothing is refunded twice"
        );
    }
    print(options, &policy, &refunds, charges.len() - refunds.len(), args.dry_run).map(|()| Answer::Yes)
}
