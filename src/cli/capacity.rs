//! `bursar capacity`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::output::{self, Cell, Table};
use super::page::PageFile;
use super::{Answer, CommandResult, GlobalOptions};
use crate::input::{Place, Problem, Problems, file_name, read_text};
use crate::planning::capacity::{Forecast, Model, Page};

#[derive(clap::Args)]
pub struct Args {
    /// The inventory, the model of retirement, the need and the price of cores, in TOML
    file: PathBuf,
    #[command(flatten)]
    page: PageFile,
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let file = &args.file;
    let text = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
    let model = Model::read(file, &text)?;
    let policy = model.uses_grants().then(|| options.policy()).transpose()?;
    let accounts = match policy.as_ref().filter(|policy| !policy.accounts.default_grants.is_empty()) {
        Some(policy) => open_ledger(policy, IfMissing::TakeAsEmpty)?
            .known_accounts()
            .map_err(|error| ledger_error(policy, error))?,
        None => BTreeSet::new(),
    };
    let forecast =
        model.forecast(policy, &accounts).map_err(|cause| Problems::from(Problem::new(Place::line(file, 0), cause)))?;
    args.page.write(Page { file: &file_name(file), forecast: &forecast })?;
    if options.json { output::json(&forecast) } else { print(&forecast) }?;
    Ok(Answer::Yes)
}

fn whole(number: f64) -> String {
    format!("{number:.0}")
}

fn print(forecast: &Forecast) -> anyhow::Result<()> {
    let years = forecast.years.iter().map(|year| {
        let units =
            [year.inventory, year.capacity, year.average_need, year.need, year.shortfall].map(whole).map(Cell::Number);
        let purchase = [Cell::number(year.cores), Cell::Number(forecast.money(&whole(year.cost)))];
        [Cell::Text(year.date.to_string())].into_iter().chain(units).chain(purchase).collect()
    });
    let headings = ["on", "inventory", "capacity", "average need", "need", "shortfall", "cores to buy", "cost"];
    Table::new(&headings, years).print()?;
    output::text("Capacity includes earlier purchases, and need includes headroom. Both are cores x CPU factor.\n")?;
    if let Some(unit) = forecast.unit.as_ref().filter(|_| !forecast.granted_months().is_empty()) {
        let months = forecast.granted_months().iter().map(|month| {
            let amounts = [month.promised, month.deliverable, month.deliverable_with_purchases];
            let fits = if month.overcommitted { "no" } else { "yes" };
            let name = Cell::Text(month.month.strftime("%Y-%m").to_string());
            [name, fits.into()].into_iter().chain(amounts.map(|amount| Cell::Number(whole(amount.units())))).collect()
        });
        Table::new(&["month", "fits", "quotas", "deliverable", "with purchases"], months).print()?;
        output::text(format!("Amounts are in {unit}, with every core busy.\n"))?;
    }
    forecast.findings(whole).iter().chain(&forecast.notes).try_for_each(output::text)
}
