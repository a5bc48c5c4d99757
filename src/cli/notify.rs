//! `bursar notify`

use super::setting::{IfMissing, open_ledger};
use super::{Outcome, Setting, output};
use crate::job::Shown;
use crate::reports::Records;
use crate::server::notify;

#[derive(clap::Args)]
pub struct Args {
    /// List the mail that is due, and send none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(setting: &Setting, args: &Args) -> Outcome {
    let due = setting.report(IfMissing::Fail, |records| Ok(notify::due(records)?))?.data;
    let (policy, _) = setting.policy_in_force()?;
    let records = Records { policy: &policy, ledger: &open_ledger(&policy, IfMissing::Fail)? };
    let (mut sent, mut has_failed) = (Vec::new(), false);
    for letter in due {
        match if args.dry_run { Ok(true) } else { letter.send(records) } {
            Ok(is_sent) => sent.extend(is_sent.then_some(letter)),
            Err(error) => {
                eprintln!("bursar: cannot mail {} about {}: {error:#}", Shown(&letter.to), letter.account);
                has_failed = true;
            }
        }
    }
    if setting.json {
        output::json(&sent)?;
    } else if sent.is_empty() && args.dry_run {
        output::text("No mail is due.")?;
    } else {
        let verb = if args.dry_run { "would mail" } else { "mailed" };
        sent.iter().try_for_each(|letter| output::text(format!("{verb} {}: {}", Shown(&letter.to), letter.subject)))?;
    }
    Ok((!has_failed).into())
}
