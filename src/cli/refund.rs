use anyhow::bail;
use serde_json::json;

use super::output::{self, Cell, Table};
use super::setting::{IfMissing, ledger_error, open_ledger, signature};
use super::{Answer, Outcome, Refused, Setting};
use crate::billing::{Amount, Charge};
use crate::job::{Shown, UnixTime, counted, folded};
use crate::ledger::{self, Ledger};

/// Runs further apart than this are more likely two jobs that got one id than one job that was requeued.
const LONGEST_GAP: i64 = 30 * 86_400;

#[derive(clap::Args)]
pub struct Args {
    /// A job, an array's task, or a whole array
    #[arg(required_unless_present_all = ["from", "to"])]
    job: Option<String>,
    /// The start of an outage. Every run that overlaps it is refunded whole
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Its end; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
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
    one.user == other.user
        && one.key.cluster == other.key.cluster
        && other.key.start - earlier.outcome.end <= LONGEST_GAP
}

pub fn run(setting: &Setting, args: &Args) -> Outcome {
    let policy = setting.policy()?;
    let (calendar, signature) = (&policy.calendar, signature(&policy, &args.reason)?);
    let time = |text: &Option<String>, late: bool| {
        text.as_deref().map(|text| calendar.parse(text, late).map_err(anyhow::Error::msg)).transpose()
    };
    let (from, to) = (
        time(&args.from, false)?.map_or(0, |moment| moment.time),
        time(&args.to, true)?.map_or(UnixTime::MAX, |moment| moment.time),
    );
    anyhow::ensure!(from < to, "--to must be after --from");
    let ledger = open_ledger(&policy, IfMissing::Fail)?;
    let failed = |error| ledger_error(&policy, error);

    let writer = ledger.write(calendar).map_err(failed)?;
    let mut charges = candidates(&ledger, args.job.as_deref(), from, to).map_err(failed)?;
    let accounts = args.account.as_deref().map(|account| policy.accounts.descendants(&folded(account)));
    let is_meant = |run: &crate::job::Run| {
        (args.partition.is_empty() || args.partition.iter().any(|name| run.partition == name))
            && accounts.as_ref().is_none_or(|names| names.contains(&run.account))
    };
    charges.retain(|charge| is_meant(&charge.priced.run));
    if let Some(job) = args.job.as_deref().map(Shown) {
        if charges.is_empty() {
            bail!(Refused(format!("the ledger has no ended run of job {job}")));
        }
        if args.from.is_none() && args.to.is_none() && !charges.windows(2).all(|pair| are_one_job(&pair[0], &pair[1])) {
            let days: Vec<String> = charges
                .iter()
                .take(10)
                .map(|charge| {
                    format!("{} on {}", charge.priced.run.account, calendar.moment(charge.priced.run.key.start).day)
                })
                .collect();
            bail!(Refused(format!(
                "more than one job has had the id {job} ({}); choose with --from and --to",
                days.join(", ")
            )));
        }
    }
    let mut refunded = Vec::new();
    for charge in charges.iter().filter(|charge| charge.amount > Amount::ZERO) {
        refunded.extend(writer.refund(charge, &signature).map_err(failed)?.then_some(charge));
    }
    let running = ledger
        .open_runs()
        .map_err(failed)?
        .iter()
        .filter(|(_, open)| args.job.is_none() && open.priced.run.key.start < to && is_meant(&open.priced.run))
        .count();
    if args.dry_run {
        drop(writer)
    } else {
        writer.commit().map_err(failed)?
    }

    if running > 0 {
        eprintln!(
            "bursar: {} of that time not ended yet; run this again later, and nothing is refunded twice",
            counted(running as u64, "run")
        );
    }
    let (total, passed) = (refunded.iter().map(|charge| charge.amount).sum::<Amount>(), charges.len() - refunded.len());
    if setting.json {
        let runs: Vec<_> = refunded.iter().map(|charge| json!({"job": charge.priced.run.job(), "account": charge.priced.run.account, "amount": charge.amount})).collect();
        return output::json(&json!({"refunded": total, "runs": runs, "passed_over": passed})).map(|()| Answer::Yes);
    }
    if !refunded.is_empty() {
        let cells = |Charge { priced, amount, .. }: &Charge| {
            vec![
                priced.run.job().into(),
                (&priced.run.account).into(),
                (&priced.run.user).into(),
                Cell::Text(calendar.written(priced.run.key.start)),
                (*amount).into(),
            ]
        };
        Table::new(&["job", "account", "user", "start", "refund"], refunded.iter().copied().map(cells)).print()?;
    }
    let passed = if passed > 0 { format!(" Free or already refunded: {passed}.") } else { String::new() };
    output::text(format!(
        "{} {total} {} for {}.{passed}",
        if args.dry_run { "Would refund" } else { "Refunded" },
        policy.unit,
        counted(refunded.len() as u64, "run")
    ))
    .map(|()| Answer::Yes)
}
