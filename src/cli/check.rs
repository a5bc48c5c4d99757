//! `bursar check`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::ledger_file::{IfMissing, is_same_file, open_ledger};
use super::options::{Access, report_error};
use super::policy_file::{LoadedPolicy, load_for_comparison, with_additions};
use super::slurm::controller_policy_path;
use super::{Answer, CommandResult, GlobalOptions, output};
use crate::input::{Place, Problem, Problems, suggestion};
use crate::job::{Roster, Shown, counted};
use crate::ledger::Ledger;
use crate::policy::{Candidate, HeldBackEdit, Home, Policy, Sources, UserCap, Wildcard};
use crate::protocol::CheckQuery;
use crate::reports::diff::{self, Effect};
use crate::reports::quote::SlurmRecords;
use crate::reports::{Records, Report, examples};

#[derive(Default, clap::Args)]
pub struct Args {
    /// Try this file, of any name, in the place of one of the policy's files. Nothing is installed
    #[arg(long, value_name = "FILE")]
    candidate: Option<PathBuf>,
    /// Where the candidate will be installed. The file need not exist yet [default: the policy's main file]
    #[arg(long = "as", value_name = "LIVE", requires = "candidate")]
    place: Option<PathBuf>,
    /// Also show whom the change from this older policy affects
    #[arg(long, value_name = "OLD")]
    diff: Option<PathBuf>,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Findings {
    valid: bool,
    /// The policy's main file.
    file: PathBuf,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    #[serde(rename = "changes")]
    effects: Option<Vec<Effect>>,
    summary: String,
}

fn count_grants(policy: &Policy) -> usize {
    policy.accounts.own_grants().count()
}

/// An edit of such a grant or cap would otherwise seem to have no effect, or the wrong one.
fn overridden_by_ledger(policy: &Arc<Policy>) -> Vec<String> {
    let (written, decided, pools) = (&policy.as_written().accounts, policy.decisions(), policy.tariffs.pools());
    let mut causes = Vec::new();
    for grant in written.own_grants() {
        if let (Some(other), Home::Policy(place)) =
            (grant.id.as_ref().and_then(|id| decided.grants.get(id)), &grant.home)
        {
            let effect = if written.canonical(&other.account) == written.canonical(&grant.account) {
                "only the policy's counts"
            } else {
                "both count"
            };
            causes.push(format!(
                "the ledger has a grant with the id `{}` of the one at {place}, and {effect}",
                Shown(&grant.label())
            ));
        }
    }
    for grant in decided.grants.values().filter(|grant| !pools.contains(&grant.pool) && !grant.home.is_elsewhere()) {
        causes.push(format!(
            "no partition draws on the pool {} of the ledger's grant `{}`",
            grant.pool,
            Shown(&grant.label())
        ));
    }
    for ((account, user), caps) in &decided.caps(written) {
        if pools.iter().any(|pool| caps.in_pool(pool).is_some() && written.named_cap(account, user, pool).is_some()) {
            causes.push(format!(
                "`bursar cap` has set the cap of {user} in {account}, so the one in the policy does not count"
            ));
        }
    }
    causes.truncate(Problems::MOST);
    causes
}

/// A cap with a misspelt name binds nobody. Without Slurm's associations, that cannot be known.
fn caps_of_strangers(policy: &Policy, roster: &Roster) -> Vec<String> {
    let accounts = &policy.accounts;
    let members: BTreeSet<(&str, &str)> = (roster.associations.iter())
        .flat_map(|one| accounts.counted_in(&one.account).map(|account| (account, one.user.as_str())))
        .collect();
    let mut causes = Vec::new();
    for (_, account) in accounts.iter().skip(1).filter(|(_, account)| !members.is_empty() && !account.is_like_unlisted)
    {
        let own = || {
            members
                .range((account.name.as_str(), "")..)
                .take_while(|(own, _)| *own == account.name)
                .map(|(_, user)| *user)
        };
        for user in account.caps.iter().map(|cap| &cap.user).filter(|user| *user != UserCap::EVERYBODY) {
            if !members.contains(&(account.name.as_str(), user.as_str())) {
                let (name, hint) = (&account.name, suggestion(user, own()));
                causes.push(format!(
                    "the cap of {user} in {name} binds nobody, since Slurm has no such user there{hint}"
                ));
            }
        }
    }
    causes.dedup();
    causes.truncate(Problems::MOST);
    causes
}

fn examine(policy: &Arc<Policy>, sources: &Sources, args: &Args) -> anyhow::Result<Findings> {
    let mut warnings = policy.warnings.clone();
    let mut warn = |cause: String| warnings.push(Problem::new(Place::line(&policy.path, 0), cause));
    // A policy can be checked by somebody who may not read the ledger.
    let ledger = match open_ledger(policy, IfMissing::TakeAsEmpty) {
        Ok(ledger) => ledger,
        Err(error) => {
            warn(error.to_string());
            Ledger::scratch()?
        }
    };
    let records = Records { policy, ledger: &ledger };
    for cause in overridden_by_ledger(policy) {
        warn(cause);
    }
    let slurm = SlurmRecords::read(records).map_err(|error| report_error(policy, error))?;
    for cause in caps_of_strangers(policy, &slurm.roster) {
        warn(cause);
    }
    if let (Ok(Some(earlier)), Some(zone)) = (ledger.latest_zone(), policy.calendar.zone.iana_name())
        && earlier != zone
    {
        warn(format!(
            "the time zone changes from {earlier} to {zone}; the runs on record stay on their days of {earlier}"
        ));
    }
    let partitions = slurm.cluster.iter().flat_map(|cluster| &cluster.partitions);
    for partition in partitions.filter(|partition| policy.tariffs.partition(&partition.name).is_none()) {
        warn(format!("Slurm's partition {} has no tariff, so jobs that rules leave there are refused", partition.name));
    }
    let at = args.at.as_deref();
    let now = records.moment(at)?.unwrap_or_else(|| policy.calendar.now());
    let old = args.diff.as_deref().map(load_for_comparison).transpose()?;
    let counts = [
        (policy.tariffs.partitions.len(), "partition"),
        (count_grants(policy), "grant"),
        (policy.rules.len(), "rule"),
        (policy.examples.len(), "example"),
    ];
    Ok(Findings {
        errors: examples::failures(policy, sources, &slurm, now),
        warnings,
        effects: old
            .map(|old| diff::effects(&old, records, sources, at, now))
            .transpose()
            .map_err(|error| report_error(policy, error))?,
        summary: format!(
            "{}; mode {}",
            counts.map(|(count, noun)| counted(count as u64, noun)).join(", "),
            output::word(&policy.mode)
        ),
        ..Findings::default()
    })
}

/// A main file that is checked away from its folder finds none of the files that its wildcards are meant for.
fn check_wildcards(policy: &Policy, sources: &Sources, found: &mut Findings) {
    let live = controller_policy_path();
    let has_grants = count_grants(policy) > 0;
    let matches_beside_live = |Wildcard { folder, include }: &Wildcard| {
        Some(folder.as_path()) == policy.path.parent()
            && live.is_file()
            && !is_same_file(&live, &policy.path)
            && Sources::default().expand(&live.with_file_name(""), include).is_ok_and(|files| !files.is_empty())
    };
    for wildcard in sources.empty_wildcards() {
        let problem = |remark: &str| {
            let cause = format!("`{}` matches no file in {}{remark}", wildcard.include, wildcard.folder.display());
            Problem::new(Place::line(&policy.path, 0), cause)
        };
        if matches_beside_live(wildcard) {
            let problem = problem(&format!(
                ", though it does beside {}; to try this file in that place, give it as --candidate and not as --policy",
                live.display()
            ));
            // A file with the live name is probably in a checkout, which may rightly lack the files that are exported.
            if has_grants || policy.path.file_name() == live.file_name() {
                found.warnings.push(problem);
            } else {
                found.errors.push(problem);
            }
        } else if !has_grants {
            found.warnings.push(problem(", and the policy has no grant"));
        }
    }
}

/// Without this error, a mistyped `--as` would pass any candidate.
fn not_included(place: &Path, policy: &Policy) -> Problem {
    let cause = format!("{} does not include this file, so the candidate was not read", policy.path.display());
    Problem::new(Place::line(place, 0), cause)
}

fn would_be_held_back(edit: &HeldBackEdit) -> Problem {
    let cause = format!(
        "this edit would be held back, because it leaves {}; if that is intended, install it without this check, and run \
         `bursar accept {}`",
        edit.lost, edit.id
    );
    Problem::new(Place::line(&edit.file, 0), cause)
}

/// `place` is where the candidate will be installed, if there is one.
fn find(main: &Path, args: &Args, place: &Path) -> anyhow::Result<Findings> {
    let read = |file: &PathBuf| Candidate::read(file, place).with_context(|| format!("cannot read {}", file.display()));
    let candidate = args.candidate.as_ref().map(read).transpose()?;
    let loaded = LoadedPolicy::with_candidate(main, candidate.clone());
    let (policy, sources) = match loaded.in_files() {
        Ok(in_files) => in_files,
        Err(error) => return Ok(Findings { errors: error.downcast::<Problems>()?.0, ..Findings::default() }),
    };
    let policy = &with_additions(policy)?;
    let mut found = examine(policy, sources, args)?;
    check_wildcards(policy, sources, &mut found);
    match (&candidate, loaded.held_back()) {
        (Some(candidate), _) if !sources.paths().any(|file| candidate.stands_for(file)) => {
            found.errors.insert(0, not_included(place, policy));
        }
        (Some(_), Some(edit)) => found.errors.insert(0, would_be_held_back(edit)),
        (None, Some(edit)) => found.errors.insert(0, edit.as_error()),
        (_, None) => {}
    }
    Ok(found)
}

fn check(main: &Path, args: &Args, place: &Path) -> anyhow::Result<Findings> {
    let found = find(main, args, place)?;
    Ok(Findings { valid: found.errors.is_empty(), file: main.into(), ..found })
}

/// Checks the server's own files, for an admin who asks it.
pub fn for_server(main: &Path, at: Option<String>) -> anyhow::Result<serde_json::Value> {
    Ok(serde_json::to_value(check(main, &Args { at, ..Args::default() }, main)?)?)
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let place = std::path::absolute(args.place.clone().unwrap_or_else(|| options.policy_path()))?;
    let reads_local_files = args.candidate.is_some() || args.diff.is_some();
    let findings = match options.client_unless_local(Access::Policy)? {
        Some(client) if !reads_local_files => {
            client.get::<Report<Findings>>(CheckQuery::ROUTE, &CheckQuery { at: args.at.clone() })?.data
        }
        _ => {
            options.refuse_server()?;
            check(&options.policy_path(), args, &place)?
        }
    };
    if options.json {
        output::json(&findings)?;
        return Ok(findings.valid.into());
    }
    let Findings { file: main, errors, warnings, effects, summary, .. } = findings;
    for warning in &warnings {
        stderr_line!("warning: {warning:#}");
    }
    for error in &errors {
        stderr_line!("{error:#}");
    }
    for effect in effects.iter().flatten() {
        output::text(format!("{}: {}", effect.account.as_deref().unwrap_or("policy"), effect.change))?;
    }
    if effects.is_some_and(|effects| effects.is_empty()) {
        output::text("Nothing has changed.")?;
    }
    let with_candidate = match &args.candidate {
        Some(file) => format!(" with {} in the place of {}", file.display(), place.display()),
        None => String::new(),
    };
    if !errors.is_empty() {
        stderr_line!("bursar: {} in the policy{with_candidate}", counted(errors.len() as u64, "error"));
        return Ok(Answer::No);
    }
    output::text(format!("{} is valid{with_candidate}: {summary}.", main.display()))?;
    Ok(Answer::Yes)
}
