//! `bursar shadow`

use jiff::civil::Date;

use super::ledger_file::IfMissing;
use super::output::{self, Cell, Table};
use super::{Answer, CommandResult, GlobalOptions};
use crate::ledger::VerdictCount;

#[derive(clap::Args)]
pub struct Args {
    /// From this day on
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
    /// Show what was really refused instead
    #[arg(long)]
    enforced: bool,
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let mut rows = options
        .report(IfMissing::Fail, |records| {
            Ok(records.report(records.ledger.verdicts(args.since.unwrap_or(Date::ZERO))?, None))
        })?
        .data;
    rows.retain(|row| row.key.enforced == args.enforced);
    let count = |rows: &[VerdictCount]| rows.iter().map(|row| row.count).sum::<u64>();
    let all = count(&rows);
    rows.retain(|row| !row.key.reason.is_empty());
    if options.json {
        output::json(&rows)?;
        return Ok(Answer::Yes);
    }
    if !rows.is_empty() {
        let cells = |row: &VerdictCount| {
            vec![
                Cell::number(row.count),
                (&row.key.account).into(),
                (&row.key.reason).into(),
                (&row.key.rule).into(),
                (&row.example).into(),
            ]
        };
        Table::new(&["jobs", "account", "reason", "rule", "latest message"], rows.iter().map(cells))
            .hide_column_if("rule", rows.iter().all(|row| row.key.rule.is_empty()))
            .print()?;
    }
    output::text(format!(
        "{} of {all} submissions {}.",
        count(&rows),
        if args.enforced { "were refused" } else { "in shadow mode would have been refused" }
    ))?;
    Ok(Answer::Yes)
}
