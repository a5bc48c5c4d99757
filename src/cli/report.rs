//! `bursar report`

use super::output::{self, Cell, Table};
use super::{Answer, CommandResult, GlobalOptions};
use crate::billing::Amount;
use crate::reports::totals::{Query, Row};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    query: Query,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(options: &GlobalOptions, Args { query, csv }: &Args) -> CommandResult {
    let report = options.list(query)?;
    let columns = query.columns();
    let cells = |row: &Row| {
        let key = columns.iter().map(|by| Cell::from(&row.key[by]));
        key.chain([Cell::number(row.runs)])
            .chain([row.charged, row.refunded, row.adjusted, row.used].map(Cell::from))
            .collect()
    };
    let headings =
        columns.iter().map(output::word).chain(["runs", "charged", "refunded", "adjusted", "used"].map(String::from));
    let table = Table { headings: headings.collect(), rows: report.data.iter().map(cells).collect() };
    if options.json {
        output::json(&report.data)?;
    } else if *csv {
        table.print_csv()?;
    } else {
        table.print()?;
        output::text(format!("In all {} {}.", report.data.iter().map(|row| row.used).sum::<Amount>(), report.unit))?;
    }
    Ok(Answer::Yes)
}
