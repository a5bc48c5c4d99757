//! `bursar status`

use jiff::tz::TimeZone;

use super::options::Access;
use super::output::{self, Cell, Table};
use super::{CommandResult, GlobalOptions};
use crate::billing::Amount;
use crate::calendar::Calendar;
use crate::job::{Shown, counted};
use crate::ledger::ControllerStatus;
use crate::reports::reservations::Row;
use crate::reports::status::{self, Status};

fn lines(status: &Status, controller: &ControllerStatus) -> Vec<(&'static str, String)> {
    let zone = status.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
    let calendar = zone.map_or_else(Calendar::of_machine, |zone| Calendar { zone });
    let heard = format!(
        "{} {}",
        if status.stale { "it has NOT written to the ledger since" } else { "it last wrote to the ledger at" },
        calendar.written(controller.heartbeat)
    );
    let mut lines = vec![
        (
            "controller",
            format!(
                "cluster {}, Slurm {}, bursar {}; {heard}",
                status.cluster, controller.slurm_release, controller.bursar_release
            ),
        ),
        (
            "policy",
            format!(
                "{} as loaded at {}, in mode {}",
                controller.policy_path.display(),
                calendar.written(controller.policy_loaded),
                output::word(&controller.mode)
            ),
        ),
    ];
    for error in &controller.policy_problems {
        lines.push(("bad edit", format!("not in force: {error}")));
    }
    let jobs = format!(
        "{}, {} running and {} parked",
        counted(controller.jobs, "job"),
        status.running_jobs,
        status.parked.len()
    );
    lines.push((
        "last pass",
        format!("{}, in {:.1} ms: {jobs}", calendar.written(controller.last_pass), controller.pass_seconds * 1e3),
    ));
    if status.estimates > 0 {
        lines.push((
            "estimates",
            format!("{}; `bursar reconcile` replaces them", counted(status.estimates as u64, "run")),
        ));
    }
    for Row { name, account, start, end, held, short, .. } in &status.reservations {
        let lack =
            if *short > Amount::ZERO { format!(", and its grant CANNOT PAY {short} of that") } else { String::new() };
        lines.push(("reservation", format!("{} of {account}, from {start} to {end}, holds {held}{lack}", Shown(name))));
    }
    if controller.panics > 0 {
        lines.push(("panics", format!("{}; see slurmctld's log", controller.panics)));
    }
    if controller.audit_repairs > 0 {
        let differences = counted(controller.audit_repairs, "difference");
        lines.push(("audit", format!("{differences} found and repaired; see slurmctld's log")));
    }
    lines
}

pub fn run(options: &GlobalOptions) -> CommandResult {
    let status = options.ask(options.client_unless_local(Access::Read)?, &status::Query {})?.data;
    match &status.controller {
        _ if options.json => output::json(&status)?,
        None => output::text("No controller has written to this ledger. If one should have, run `bursar doctor`.")?,
        Some(controller) => {
            for (topic, text) in lines(&status, controller) {
                output::text(format!("{topic:<12}{text}"))?;
            }
            if !status.parked.is_empty() {
                output::text("")?;
                let rows = status.parked.iter().map(|park| {
                    vec![Cell::number(park.job), (&park.account).into(), (&park.user).into(), (&park.reason).into()]
                });
                Table::new(&["parked job", "account", "user", "reason"], rows).print()?;
            }
        }
    }
    Ok(status.is_healthy().into())
}
