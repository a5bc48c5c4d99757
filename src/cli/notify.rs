//! `bursar notify`

use super::ledger_file::{IfMissing, open_ledger};
use super::options::{print_notes, report_error};
use super::{CommandResult, GlobalOptions, output};
use crate::job::Shown;
use crate::mail::{self, SendmailError};
use crate::reports::Records;

/// After this many, the fault is hardly that of one recipient, and each further mail would take minutes to fail.
const MOST_HUNG_IN_A_ROW: u32 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// List the mail that is due, and send none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let loaded = options.load_policy()?;
    let policy = loaded.in_force()?;
    let records = Records { policy: &policy, ledger: &open_ledger(&policy, IfMissing::Fail)? };
    let mut due = mail::due(records).map_err(|error| report_error(&policy, error))?;
    due.notes.extend(loaded.note());
    let mut sent = Vec::new();
    let mut has_failed = false;
    let mut hung_in_a_row = 0;
    for letter in print_notes(due).data {
        if hung_in_a_row == MOST_HUNG_IN_A_ROW {
            stderr_line!("bursar: sendmail keeps hanging, so the rest of the mail is left for the next run");
            break;
        }
        let result = if args.dry_run { Ok(true) } else { letter.send(records) };
        let has_hung =
            matches!(&result, Err(error) if matches!(error.downcast_ref(), Some(SendmailError::Hung { .. })));
        hung_in_a_row = if has_hung { hung_in_a_row + 1 } else { 0 };
        match result {
            Ok(true) => sent.push(letter),
            // Another run has sent it in the meantime.
            Ok(false) => {}
            Err(error) => {
                stderr_line!("bursar: cannot mail {} about {}: {error:#}", Shown(&letter.to), letter.account);
                has_failed = true;
            }
        }
    }
    if options.json {
        output::json(&sent)?;
    } else if sent.is_empty() && args.dry_run {
        output::text("No mail would be sent.")?;
    } else {
        let verb = if args.dry_run { "would mail" } else { "mailed" };
        for letter in &sent {
            output::text(format!("{verb} {}: {}", Shown(&letter.to), letter.subject))?;
        }
    }
    Ok((!has_failed).into())
}
