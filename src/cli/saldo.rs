//! CINECA's two reports, in CINECA's columns.

use std::ffi::OsString;

use clap::CommandFactory;
use nix::unistd::Uid;

use super::user::user_name;
use super::{Answer, Cli, CommandResult, GlobalOptions, output};
use crate::billing::Amount;
use crate::calendar::Calendar;
use crate::job::Shown;
use crate::reports::totals::By;
use crate::reports::{Report, Window, balance, saldo, totals};
use crate::tables::{self, Cell, Table};

#[derive(clap::Args)]
#[command(arg_required_else_help = true, group = clap::ArgGroup::new("report").required(true))]
pub struct Args {
    /// The budgets of a user's accounts [default: your own; for root, all]
    #[arg(short = 'b', long, value_name = "USER", group = "report")]
    budgets: Option<Option<String>>,
    /// An account's use by day and user
    #[arg(short, long, group = "report")]
    account: Option<String>,
    /// Only this pool; `--POOL` says the same
    #[arg(long)]
    pool: Option<String>,
    #[command(flatten)]
    window: Window,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// With -b, only the grants that are live
    #[arg(long, conflicts_with = "account")]
    live: bool,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

/// Turns `saldo -b --dcgp` into `saldo -b --pool=dcgp`.
pub fn spell_out_pools(mut words: Vec<OsString>) -> Vec<OsString> {
    if !Cli::command()
        .ignore_errors(true)
        .try_get_matches_from(&words)
        .is_ok_and(|matches| matches.subcommand_name() == Some("saldo"))
    {
        return words;
    }
    let mut command = Cli::command();
    command.build();
    let options = command.find_subcommand("saldo").into_iter().flat_map(clap::Command::get_arguments);
    let known: Vec<&str> = options
        .flat_map(|option| option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default()))
        .collect();
    for word in &mut words {
        if let Some(pool) = word
            .to_str()
            .and_then(|word| word.strip_prefix("--"))
            .filter(|name| !name.is_empty() && !name.contains('=') && !known.contains(name))
        {
            *word = format!("--pool={pool}").into();
        }
    }
    words
}

pub fn run(options: &GlobalOptions, Args { budgets, account, pool, window, at, live, csv }: Args) -> CommandResult {
    if let Some(user) = budgets {
        let user = user.or_else(|| Some(Uid::current()).filter(|uid| !uid.is_root()).map(user_name));
        let balance = balance::Query { account: None, user, pool, at, live: live.then_some(true) };
        let report = options.list(&saldo::Query { balance, window })?;
        match (options.json, csv) {
            (true, _) => output::json(&report.data),
            (_, true) => budget_table_for_csv(&report).print_csv(),
            _ => output::text(budget_tables(&report.data)),
        }?;
    } else {
        let query = totals::Query { by: vec![By::Day, By::User, By::Account], account, user: None, pool, window, at };
        let report = options.list(&query)?;
        match (options.json, csv) {
            (true, _) => output::json(&report.data),
            (_, true) => tables::reports::totals(&report, query.columns()).print_csv(),
            _ => output::text(usage_table(&report.data, &query.window)?),
        }?;
    }
    Ok(Answer::Yes)
}

fn budget_table_for_csv(report: &Report<Vec<saldo::Row>>) -> Table {
    let cells = |row: &saldo::Row| {
        let names = [
            Cell::from(&row.account),
            Cell::from(&row.pool),
            Cell::optional(Some(row.start)),
            Cell::optional(Some(row.end)),
        ];
        let amounts =
            [row.total, row.local_consumed, row.consumed, row.month_total, row.month_consumed].map(Cell::from);
        names.into_iter().chain(amounts).chain([report.unit_of(&row.pool).into()]).collect()
    };
    let headings = [
        "account",
        "pool",
        "start",
        "end",
        "total",
        "local_consumed",
        "consumed",
        "month_total",
        "month_consumed",
        "unit",
    ];
    Table::new(&headings, report.data.iter().map(cells))
}

/// CINECA's columns have no pool, so each pool gets a table.
fn budget_tables(rows: &[saldo::Row]) -> String {
    let width = rows.iter().map(|row| row.account.chars().count()).fold(12, usize::max);
    let line = |[account, start, end, total, local, consumed, percent, month_total, month_consumed]: [&str; 9]| {
        format!(
            "{account:<width$} {start:>9} {end:>11} {total:>13} {local:>19} {consumed:>13} {percent:>15} \
             {month_total:>14} {month_consumed:>17}"
        )
    };
    let headings = line([
        "account",
        "start",
        "end",
        "total",
        "localCluster",
        "totConsumed",
        "totConsumed",
        "monthTotal",
        "monthConsumed",
    ]);
    let units = line(["", "", "", "(local h)", "Consumed(local h)", "(local h)", "%", "(local h)", "(local h)"]);
    let rule = "-".repeat(headings.chars().count());
    let header = format!("{rule}\n{headings}\n{units}\n{rule}");
    let body = |row: &saldo::Row| {
        let [start, end] = [row.start, row.end].map(|day| day.strftime("%Y%m%d").to_string());
        let [total, local, consumed, month, month_consumed] =
            [row.total, row.local_consumed, row.consumed, row.month_total, row.month_consumed]
                .map(|amount| (amount.units().round() as i64).to_string());
        line([
            &row.account,
            &start,
            &end,
            &total,
            &local,
            &consumed,
            &format!("{:.1}", row.consumed_percent),
            &month,
            &month_consumed,
        ])
    };
    let pools: Vec<&[saldo::Row]> = rows.chunk_by(|one, other| one.pool == other.pool).collect();
    let table = |rows: &&[saldo::Row]| {
        let title = if pools.len() > 1 { format!("pool {}\n", rows[0].pool) } else { String::new() };
        rows.iter().fold(title + &header, |table, row| table + "\n" + &body(row))
    };
    if pools.is_empty() { header.clone() } else { pools.iter().map(table).collect::<Vec<String>>().join("\n\n") }
}

/// Formats an amount as hours, minutes and seconds.
fn hours(amount: Amount) -> String {
    let seconds = amount.share(1, 1000).0;
    format!(
        "{}{}:{:02}:{:02}",
        if seconds < 0 { "-" } else { "" },
        seconds.abs() / 3600,
        seconds.abs() / 60 % 60,
        seconds.abs() % 60
    )
}

fn usage_table(rows: &[totals::Row], window: &Window) -> anyhow::Result<String> {
    let day = |row: &totals::Row| row.key[&By::Day].replace('-', "");
    let month = |asked: &jiff::civil::Date, found: Option<&totals::Row>| match asked.year() {
        1970..9000 => asked.strftime("%Y%m").to_string(),
        _ => found.map_or_else(
            || jiff::Timestamp::now().strftime("%Y%m").to_string(),
            |row| day(row).chars().take(6).collect(),
        ),
    };
    let days = window.days(&Calendar::of_machine())?;
    let title =
        format!("Resources used from {} to {}", month(days.start(), rows.first()), month(days.end(), rows.last()));
    let line = |[day, user, account, hours, jobs]: [&str; 5]| {
        format!("{day:<11} {user:<11} {account:<18} {hours:>14} {jobs:>14}").trim_end().to_owned()
    };
    let body = rows.iter().map(|row| {
        let [user, account] = [By::User, By::Account]
            .map(|by| Some(Shown(&row.key[&by]).to_string()).filter(|name| !name.is_empty()).unwrap_or("-".into()));
        line([&day(row), &user, &account, &hours(row.used_locally), &row.runs.to_string()])
    });
    let header = [
        format!("{title:-^72}"),
        line(["date", "username", "account", "localCluster", "num.jobs"]),
        line(["", "", "", "Consumed/h", ""]),
        "-".repeat(72),
    ];
    Ok(header.into_iter().chain(body).chain(["-".repeat(72)]).collect::<Vec<String>>().join("\n"))
}
