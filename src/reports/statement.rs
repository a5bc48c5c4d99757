//! A row for each ended run, refund and adjustment, with how it came about.

use serde::{Deserialize, Serialize};

use super::{Error, Records, Report, Window};
use crate::billing::{Amount, Charge, Millionths, Source, part_within};
use crate::job::{Name, UnixTime};
use crate::ledger::{Adjustment, Correction};
use crate::policy::Calendar;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// The account, with its aliases and its children
    #[arg(long, short = 'A')]
    pub account: String,
    /// Only this user's entries
    #[arg(long, short)]
    pub user: Option<String>,
    /// Only this pool
    #[arg(long)]
    pub pool: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub window: Window,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Run,
    Refund,
    Adjustment,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    pub kind: Kind,
    /// As users know it, such as `12_3`.
    pub job: Option<Name>,
    pub job_id_raw: Option<Name>,
    pub account: Name,
    pub pool: Name,
    pub user: Name,
    pub start: String,
    pub end: String,
    pub seconds: u64,
    pub rate: Option<Millionths>,
    /// The part that falls within the statement's days, and is not before `[ledger] since`.
    pub amount: Amount,
    pub explanation: String,
    #[serde(flatten)]
    pub run: Option<RunDetails>,
    #[serde(flatten)]
    pub signature: Option<Signed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunDetails {
    pub cluster: Name,
    pub partition: Name,
    pub qos: Name,
    pub resources: String,
    pub state: Name,
    pub qos_factor: Millionths,
    pub discounts: Vec<Discount>,
    pub source: Source,
    pub estimated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Discount {
    pub name: Name,
    pub factor: Millionths,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signed {
    pub by: String,
    pub entered: String,
    pub reason: String,
}

/// From a first second to before a last.
type Span = (UnixTime, UnixTime);

fn run_row(charge: &Charge, span: Span, calendar: &Calendar) -> Row {
    let (run, terms, outcome) = (&charge.priced.run, &charge.priced.terms, &charge.outcome);
    let amount = part_within(charge.amount, (run.key.start, outcome.end), span);
    let mut explanation = terms.working(outcome.seconds).to_string();
    explanation.extend(
        (amount != charge.amount).then(|| format!(" = {}, of which this part falls in these days", charge.amount)),
    );
    explanation.extend((charge.source == Source::Estimate).then_some("; its end is an estimate"));
    let details = RunDetails {
        cluster: run.key.cluster.clone(),
        partition: run.partition.clone(),
        qos: run.qos.clone(),
        resources: run.resources.to_string(),
        state: outcome.state.clone(),
        qos_factor: terms.qos_factor,
        discounts: terms
            .discounts
            .iter()
            .map(|(name, factor)| Discount { name: name.clone(), factor: *factor })
            .collect(),
        source: charge.source,
        estimated: charge.source == Source::Estimate,
    };
    Row {
        kind: Kind::Run,
        job: Some(run.job().clone()),
        job_id_raw: Some(run.key.job.clone()),
        account: run.account.clone(),
        pool: terms.pool.clone(),
        user: run.user.clone(),
        start: calendar.written(run.key.start),
        end: calendar.written(outcome.end),
        seconds: outcome.seconds,
        rate: Some(terms.rate),
        amount,
        explanation,
        run: Some(details),
        signature: None,
    }
}

fn correction_row(Correction { entry, refunded }: &Correction, span: Span, calendar: &Calendar) -> Row {
    let Adjustment { payer, day, amount, signature } = entry;
    let explanation = format!("{} ({}, {})", signature.reason, signature.by, calendar.moment(signature.at).day);
    let signature = Some(Signed {
        by: signature.by.clone(),
        entered: calendar.written(signature.at),
        reason: signature.reason.clone(),
    });
    match refunded.as_ref().map(|charge| run_row(charge, span, calendar)) {
        Some(run) => {
            Row { kind: Kind::Refund, amount: -run.amount, seconds: 0, explanation, run: None, signature, ..run }
        }
        None => {
            let (account, pool, user, start) = (
                payer.account.clone(),
                payer.pool.clone(),
                payer.user.clone(),
                calendar.written(calendar.start_of(*day)),
            );
            Row {
                kind: Kind::Adjustment,
                account,
                pool,
                user,
                end: start.clone(),
                start,
                amount: *amount,
                explanation,
                signature,
                ..Row::default()
            }
        }
    }
}

pub fn report(records: Records<'_>, query: &Query) -> Result<Report<Vec<Row>>, Error> {
    let Records { policy, ledger } = records;
    let calendar = &policy.calendar;
    let (account, days) = (records.account(&query.account)?, query.window.days()?);
    let pool = query.pool.as_deref().map(|typed| records.pool(typed)).transpose()?;
    let at = records.moment(query.at.as_deref())?;
    let from = calendar.start_of((*days.start()).max(policy.since.unwrap_or(jiff::civil::date(1970, 1, 1))));
    let span = (from, calendar.end_of(*days.end()).min(at.map_or(UnixTime::MAX, |at| at.time + 1)));

    let mut dated: Vec<(UnixTime, Row)> = Vec::new();
    ledger.read(|| {
        for name in policy.accounts.descendants(&account) {
            let charges = ledger.runs_of(&name, span.0, span.1)?;
            dated.extend(charges.iter().map(|charge| (charge.outcome.end, run_row(charge, span, calendar))));
            for correction in ledger.corrections_of(&name)? {
                let day = correction.entry.day;
                let time = match &correction.refunded {
                    Some(charge) => {
                        Some(charge.outcome.end).filter(|end| *end > span.0 && charge.priced.run.key.start < span.1)
                    }
                    None => Some(calendar.start_of(day))
                        .filter(|_| days.contains(&day) && at.is_none_or(|at| day <= at.day)),
                };
                dated.extend(time.map(|time| (time, correction_row(&correction, span, calendar))));
            }
        }
        Ok(())
    })?;
    dated.retain(|(_, row)| {
        query.user.as_ref().is_none_or(|user| row.user == user) && pool.as_ref().is_none_or(|pool| row.pool == pool)
    });
    dated.sort_by_key(|(time, row)| (*time, row.kind));
    Ok(records.report(dated.into_iter().map(|(_, row)| row).collect(), None))
}
