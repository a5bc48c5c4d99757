//! What the controller would say to a job, with each step explained.

mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nix::unistd::User;
use serde::{Deserialize, Serialize};

use super::{Error, Records, Report, Viewer};
use crate::admission::{Admission, Decision, Occasion, Reason, Refusal, Review, Verdict};
use crate::billing::{Amount, Millionths};
use crate::books::{Books, Extent, FundsHold, Grants, HoldKey};
use crate::calendar::Moment;
use crate::job::sbatch::{self, CommandLine};
use crate::job::{Behaviour, Cluster, Count, Directory, Name, Objection, Roster, Submission, Text, folded};
use crate::policy::Policy;
use crate::policy::expr::Target;

/// What sbatch would be given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// The options, then the script's name and its arguments.
    pub arguments: Vec<String>,
    /// The script's text, at least as far as its first command.
    pub script: String,
    /// The `SBATCH_` variables.
    pub environment: BTreeMap<String, String>,
    pub work_dir: PathBuf,
    pub user: String,
    pub at: Option<String>,
}

impl Query {
    /// Returns a submission for each component of the job, with what sbatch itself fills in.
    pub fn components(&self, behaviour: Behaviour) -> Result<Vec<Submission<'static>>, Error> {
        let line = CommandLine::from_words(&self.arguments)
            .map_err(|error| Error::BadJob { script: None, cause: error.into() })?;
        let path = line.script.first().map(Path::new);
        let jobs = line.submissions(&self.script, behaviour, |name| self.environment.get(name).cloned());
        let mut jobs = jobs.map_err(|error| match (&error, path) {
            (sbatch::Error::Script { .. }, Some(path)) => {
                Error::BadJob { script: Some(path.into()), cause: error.into() }
            }
            _ => Error::BadJob { script: None, cause: error.into() },
        })?;
        let uid = User::from_name(&self.user).ok().flatten().map(|found| found.uid.as_raw().into());
        for job in &mut jobs {
            (job[Text::User], job[Count::Uid]) = (Some(self.user.clone().into()), uid);
            job[Text::Name].get_or_insert_with(|| {
                path.and_then(Path::file_name).map_or("sbatch".into(), |name| name.display().to_string().into())
            });
            let folder: PathBuf = self.work_dir.join(job.text(Text::WorkDir)).components().collect();
            job[Text::WorkDir] = Some(folder.display().to_string().into());
        }
        Ok(jobs)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Quote {
    /// "accept" or "reject".
    pub verdict: String,
    pub reason: Option<Reason>,
    /// What sbatch would print.
    pub message: String,
    /// If the job names several partitions, this is the dearest.
    pub partition: Option<Name>,
    pub rate: Option<Millionths>,
    pub cost: Option<Amount>,
    pub site_factor: u32,
    pub rule: Option<Name>,
    /// The job would be queued, but parked until funds return.
    pub parked: bool,
    /// `[exhausted]` would move the job, and the other figures are those after the move.
    #[serde(default)]
    pub moved: bool,
    /// In shadow mode, why it would have been refused.
    pub shadow_reason: Option<Reason>,
    pub account: Name,
    pub qos: Name,
    pub pool: Option<Name>,
    pub nodes: Option<u64>,
    pub cpus: Option<u64>,
    pub gpus: Option<u64>,
    pub memory_mb: Option<u64>,
    pub minutes: Option<u64>,
    pub features: String,
    pub licenses: String,
    /// Each step comes with its topic: rule, request, price, funds or priority.
    pub steps: Vec<(Name, String)>,
}

/// The controller's record of its partitions and associations, where there is one.
#[derive(Default)]
pub struct SlurmRecords {
    pub cluster: Option<Cluster>,
    pub roster: Roster,
}

impl SlurmRecords {
    pub fn read(records: Records<'_>) -> Result<Self, Error> {
        Self::with_roster(records, records.ledger.roster()?)
    }

    fn with_roster(records: Records<'_>, roster: Roster) -> Result<Self, Error> {
        let cluster = records.ledger.cluster()?;
        Ok(Self { roster: roster.with_partitions_of(cluster.as_ref()), cluster })
    }

    pub fn admission<'a>(&'a self, books: &'a Books, now: Moment) -> Admission<'a> {
        Admission {
            books,
            cluster: self.cluster.as_ref(),
            directory: &self.roster as &dyn Directory,
            now,
            funds_known: true,
            past_job: None,
        }
    }
}

const NOT_CHECKED: &str =
    "Slurm may still refuse the job for what quote does not know: limits of accounts and QOS, groups and licences.";
const NO_CONTROLLER: &str =
    "No controller has described the cluster yet, so quote does not know its nodes, defaults, limits or QOS.";

/// The quote for one component, and the job as the rules left it.
struct Part<'a> {
    quote: Quote,
    job: Submission<'a>,
}

impl Part<'_> {
    /// A policy's examples skip this, since they must hold on any cluster.
    fn foresee_slurm(&mut self, slurm: &SlurmRecords) {
        let quote = &mut self.quote;
        if quote.reason.is_none()
            && let Some(objection) = Objection::find(&self.job, &quote.account, slurm.cluster.as_ref(), &slurm.roster)
        {
            (quote.verdict, quote.reason, quote.parked) = ("reject".into(), Some(Reason::Partition), false);
            quote.message = format!("Slurm would refuse this job: {objection}.");
        }
    }
}

/// The accounts whose books the verdict may depend on. `None` means that a rule may choose any.
fn possible_accounts(policy: &Policy, own: &Roster, components: &[Submission<'_>]) -> Option<BTreeSet<Name>> {
    let mut edits = policy.rules.iter().flat_map(|rule| &rule.action.edits);
    if edits.any(|edit| edit.target == Target::Text(Text::Account)) {
        return None;
    }
    // Unless Slurm enforces associations, even a job that names an account may get the default one.
    let defaults = own.associations.iter().filter(|one| one.is_default).map(|one| one.account.as_str());
    Some(components.iter().map(|job| job.text(Text::Account)).chain(defaults).map(folded).collect())
}

pub fn report(records: Records<'_>, viewer: &Viewer, query: &Query) -> Result<Report<Quote>, Error> {
    if viewer.name().is_some_and(|own| own != query.user) {
        return Err(Error::QuoteForAnotherUser);
    }
    let slurm = SlurmRecords::with_roster(records, records.ledger.roster_of(&query.user)?)?;
    let components = query.components(slurm.cluster.as_ref().map_or(Behaviour::LATEST, |cluster| cluster.behaviour))?;
    let at = records.moment(query.at.as_deref())?;
    let accounts = match possible_accounts(records.policy, &slurm.roster, &components) {
        None => viewer.accounts(records)?,
        known => known,
    };
    let view = records.view(at, accounts.as_ref(), Extent::from(records.day(at), Grants::Live))?;
    let mut parts = parts(&mut view.books(), &slurm, view.moment, &components);
    for part in &mut parts {
        part.foresee_slurm(&slurm);
    }
    // A rule may move the job to another account, and tell of the books of either.
    let named = components
        .iter()
        .map(|job| job.text(Text::Account))
        .chain(parts.iter().map(|part| part.quote.account.as_str()));
    for account in named.filter(|account| !account.is_empty() && viewer.name().is_some()) {
        viewer.account(records, account)?;
    }
    let mut report = records.report(whole(parts), Some(&view));
    if report.data.reason.is_none() {
        report.notes.push(if slurm.cluster.is_some() { NOT_CHECKED } else { NO_CONTROLLER }.into());
    }
    Ok(report)
}

pub fn quote(books: &mut Books, slurm: &SlurmRecords, now: Moment, components: &[Submission<'_>]) -> Quote {
    whole(parts(books, slurm, now, components))
}

/// Each component claims its cost before the next is tried.
fn parts<'a>(books: &mut Books, slurm: &SlurmRecords, now: Moment, components: &[Submission<'a>]) -> Vec<Part<'a>> {
    let (mut parts, mut earlier) = (Vec::new(), Vec::new());
    for (index, job) in components.iter().enumerate() {
        let (mut part, review) = component(&slurm.admission(books, now), job, &earlier);
        for offer in review.paid_offers() {
            let (who, pool) = (&review.identity, &offer.terms.pool);
            books.claim(who.spender(pool), who.later_day(books.policy(), pool, now.day), FundsHold::one(offer.cost));
            earlier.push((review.hold_key(offer, books.policy(), now.day), offer.cost));
        }
        if components.len() > 1 {
            for (_, text) in &mut part.quote.steps {
                text.insert_str(0, &format!("component {index}: "));
            }
        }
        parts.push(part);
    }
    parts
}

/// A heterogeneous job is refused or moved with its first such component, and costs the sum of them all.
fn whole(parts: Vec<Part<'_>>) -> Quote {
    let joined = |earlier: Quote, part: Quote| {
        let cost = earlier.cost.into_iter().chain(part.cost).reduce(|one, other| one + other);
        let rate =
            earlier.rate.into_iter().chain(part.rate).reduce(|one, other| Millionths(one.0.saturating_add(other.0)));
        let steps = [&earlier.steps[..], &part.steps].concat();
        let is_news = part.reason.is_some() || (part.moved && !earlier.moved);
        Quote { cost, rate, steps, ..if earlier.reason.is_none() && is_news { part } else { earlier } }
    };
    parts.into_iter().map(|part| part.quote).reduce(joined).unwrap_or_default()
}

fn component<'a>(
    admission: &Admission<'_>,
    submitted: &Submission<'a>,
    earlier_components: &[(HoldKey, Amount)],
) -> (Part<'a>, Review) {
    let mut job = submitted.clone();
    let by_root = job[Count::Uid] == Some(0);
    // Root, and an admin whom Slurm does not know, ask on behalf of the account's members.
    let may_see_any_account = by_root || admission.directory.association(&job, None).is_none();
    let (Decision { verdict, waived, message, .. }, review) = admission
        .decide(&mut job, Occasion { by_root, may_see_any_account, earlier_components, ..Occasion::default() });
    let site_factor = admission.site_factor(&review);
    let steps = steps::explain(admission, &review, &verdict, waived.as_ref(), site_factor);

    let refusal = if let Verdict::Refuse(refusal) = &verdict { Some(refusal) } else { None };
    let offer = review.dearest();
    let quote = Quote {
        verdict: if refusal.is_some() { "reject" } else { "accept" }.into(),
        reason: refusal.map(|refusal| refusal.reason()),
        message: message.unwrap_or_default(),
        partition: offer.map(|offer| offer.partition.clone()).or(job[Text::Partition].as_deref().map(Name::from)),
        rate: offer.map(|offer| offer.terms.rate),
        cost: offer.map(|offer| offer.cost),
        site_factor,
        rule: refusal.and_then(|refusal| refusal.rule().cloned()),
        parked: matches!(verdict, Verdict::Park(_)),
        moved: review.is_moved,
        shadow_reason: waived.as_ref().and_then(Verdict::refusal).map(Refusal::reason),
        account: review.identity.account.clone(),
        qos: review.identity.qos.clone(),
        pool: offer.map(|offer| offer.terms.pool.clone()),
        nodes: offer.map(|offer| offer.resources.nodes),
        cpus: offer.map(|offer| offer.resources.cpus),
        gpus: offer.map(|offer| offer.resources.gpus()),
        memory_mb: offer.map(|offer| offer.resources.memory_mb),
        minutes: offer.map(|offer| offer.time_limit.minutes()),
        features: job.text(Text::Features).into(),
        licenses: job.text(Text::Licenses).into(),
        steps: steps.into_iter().map(|(topic, text)| (topic.into(), text)).collect(),
    };
    (Part { quote, job }, review)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Association;

    #[test]
    fn the_books_are_read_of_each_account_that_the_job_may_get() {
        let member = |account: &str, is_default| Association {
            user: "ann".into(),
            account: account.into(),
            partition: "gpu".into(),
            is_default,
            ..Association::default()
        };
        let roster = Roster { associations: vec![member("other", false), member("home", true)], ..Roster::default() };
        for (typed, expected) in [(Some("Guest"), ["guest", "home"]), (None, ["", "home"])] {
            let mut job = Submission::default();
            (job[Text::User], job[Text::Account]) = (Some("ann".into()), typed.map(Into::into));
            assert_eq!(possible_accounts(&Policy::of(""), &roster, &[job]), Some(expected.map(Name::from).into()));
        }
    }
}
