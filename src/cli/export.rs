//! `bursar export`

use std::io::{self, BufWriter, Write};

use serde_json::Value;

use super::ledger_file::IfMissing;
use super::options::print_notes;
use super::output::{self, Cell, ListArgs};
use super::{Answer, CommandResult, GlobalOptions};
use crate::reports::{Viewer, entries, ondemand};

const COLUMNS: [&str; 27] = [
    "id",
    "cursor",
    "kind",
    "cluster",
    "account",
    "user",
    "pool",
    "amount",
    "unit",
    "date",
    "booked",
    "job",
    "job_id_raw",
    "name",
    "partition",
    "qos",
    "state",
    "submit",
    "start",
    "end",
    "seconds",
    "nodes",
    "resources",
    "estimated",
    "by",
    "entered",
    "reason",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the balance file that Open OnDemand reads
    Ondemand(ondemand::Query),
    /// Print every charge and correction, each with a lasting id, as a list in JSON
    Runs(ListArgs<entries::Query>),
}

fn balance_file(options: &GlobalOptions, query: &ondemand::Query) -> anyhow::Result<()> {
    output::json(&match options.client()? {
        Some(client) => client.get(ondemand::Query::ROUTE, query)?,
        None => options.report(IfMissing::Fail, |records| ondemand::report(records, &Viewer::Admin, query))?.data,
    })
}

fn cell(value: &Value) -> Cell {
    match value {
        Value::Null => Cell::Missing,
        Value::String(text) => text.into(),
        other => Cell::number(other),
    }
}

/// Each page is printed as it is read, so memory does not grow with the ledger.
fn runs(options: &GlobalOptions, args: &ListArgs<entries::Query>) -> anyhow::Result<()> {
    let (mut out, mut count) = (BufWriter::new(io::stdout().lock()), 0);
    let (is_csv, mut is_first_page) = (args.csv && !options.json, true);
    options.each_page(&args.query, |page| {
        if std::mem::take(&mut is_first_page) {
            write!(out, "{}", if is_csv { COLUMNS.join(",") + "\n" } else { "[".into() })?;
        }
        for row in print_notes(page).data {
            let row = serde_json::to_value(row)?;
            match is_csv {
                true => out.write_all(&output::csv_line(COLUMNS.map(|column| cell(&row[column])))?)?,
                false => write!(out, "{}\n{row}", if count == 0 { "" } else { "," })?,
            }
            count += 1;
        }
        Ok(())
    })?;
    if !is_csv {
        writeln!(out, "\n]")?;
    }
    Ok(out.flush()?)
}

pub fn run(options: &GlobalOptions, command: &Command) -> CommandResult {
    match command {
        Command::Ondemand(query) => balance_file(options, query),
        Command::Runs(args) => output::unless_closed(runs(options, args)),
    }?;
    Ok(Answer::Yes)
}
