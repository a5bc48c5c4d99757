//! Mail to managers, when a share of the budget is spent and before a grant ends.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use crate::billing::Amount;
use crate::books::GrantShare;
use crate::job::{Name, Shown, counted};
use crate::ledger::{self, SentNotice, View};
use crate::policy::services::{MailAddress, NotifyTable};
use crate::policy::{DEFAULT_POOL, Mode, Policy};
use crate::reports::outlook::{Outlook, outlooks};
use crate::reports::{Records, Report};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Threshold,
    Expiry,
}

struct Notice {
    kind: Kind,
    occasion: String,
    urgency: i64,
    subject: String,
    /// What follows from it.
    advice: String,
}

#[derive(Serialize)]
pub struct Letter {
    pub account: Name,
    pub pool: Name,
    pub kind: Kind,
    pub to: String,
    pub subject: String,
    #[serde(skip)]
    body: String,
    #[serde(skip)]
    record: SentNotice,
}

fn in_pool(outlook: &Outlook) -> String {
    if outlook.pool == DEFAULT_POOL { String::new() } else { format!(" in pool {}", outlook.pool) }
}

/// The highest that is reached. A top-up or an extension is a new occasion.
fn threshold(outlook: &Outlook, settings: &NotifyTable) -> Option<Notice> {
    let ((start, end), standing) = (outlook.days()?, &outlook.standing);
    let percentages = settings.thresholds.iter().map(|percent| percent.get());
    let is_reached = |percent: &u16| standing.used.0 * 100 >= standing.budget.0 * i128::from(*percent);
    let percent = percentages.filter(is_reached).max().filter(|_| standing.budget > Amount::ZERO)?;
    let advice = match outlook.runs_out() {
        _ if standing.unspent() <= Amount::ZERO && outlook.mode == Mode::Enforce => {
            "Its jobs are refused until it gets a top-up.".into()
        }
        _ if standing.unspent() <= Amount::ZERO => "Nothing is left.".into(),
        Some(day) => format!("At this pace, its funds run out on {day}."),
        None => "At this pace, its funds last to the end of the grant.".into(),
    };
    Some(Notice {
        kind: Kind::Threshold,
        occasion: format!("threshold {start} {end} {}", standing.budget),
        urgency: percent.into(),
        subject: format!("{} has reached {percent}% of its budget{}", outlook.account, in_pool(outlook)),
        advice,
    })
}

/// Of `grants`, which end on one day, the nearest warning that is due.
fn expiry(outlook: &Outlook, grants: &[&GrantShare], view: &View) -> Option<Notice> {
    let (end, policy) = (grants.first()?.end, &view.policy);
    let days_left = (end - view.moment.day).get_days();
    let notice = policy.services.notify.expiry_days.iter().filter(|days| i32::from(**days) >= days_left).min()?;
    let unspent: Amount = grants.iter().map(|grant| (grant.budget - grant.used).max(Amount::ZERO)).sum();
    let sequel = match outlook.grants.iter().filter(|grant| grant.end > end).min_by_key(|grant| grant.start) {
        Some(next) => format!("Another grant runs from {} to {}.", next.start, next.end),
        None => "No other grant follows it.".into(),
    };
    let when = if days_left == 0 { "today".into() } else { format!("in {}", counted(days_left as u64, "day")) };
    Some(Notice {
        kind: Kind::Expiry,
        occasion: format!("expiry {end}"),
        urgency: -i64::from(*notice),
        subject: format!("The grant of {}{} ends on {end}", outlook.account, in_pool(outlook)),
        advice: format!("That is {when}. It has {unspent} {} unspent, which lapse then. {sequel}", policy.unit),
    })
}

fn body(notice: &Notice, outlook: &Outlook, policy: &Policy) -> String {
    let standing = &outlook.standing;
    let figures = [
        ("budget", standing.budget),
        ("used", standing.used),
        ("held", outlook.held),
        ("available", outlook.available()),
    ];
    let figures = figures.map(|(name, amount)| format!("  {name:<10}{amount:>14} {}\n", policy.unit)).concat();
    let portal = policy.services.server.url.as_ref().map(|url| format!(" or {}", url.0)).unwrap_or_default();
    let contact = policy.contact.as_ref().map(|contact| format!("For help, write to {contact}.\n")).unwrap_or_default();
    let (subject, advice, account) = (&notice.subject, &notice.advice, &outlook.account);
    format!("{subject}.\n{advice}\n\n{figures}\nSee `bursar balance -A {account}`{portal}.\n{contact}")
}

/// The account's managers, or else those of its nearest parent that has any, and whoever gets a copy.
fn recipients(policy: &Policy, account: &str) -> BTreeSet<String> {
    let (accounts, settings) = (&policy.accounts, &policy.services.notify);
    let managers =
        accounts.lineage(accounts.id(account)).map(|id| &accounts.get(id).managers).find(|own| !own.is_empty());
    let address = |user: &Name| match (settings.addresses.get(user.as_str()), &settings.domain) {
        (Some(address), _) => address.0.clone(),
        (None, Some(domain)) if !user.contains('@') => format!("{user}@{}", domain.0),
        (None, _) => user.to_string(),
    };
    managers.into_iter().flatten().map(address).chain(settings.copy.iter().map(|address| address.0.clone())).collect()
}

/// What is due and has not been sent. Shadow mode changes nothing for users, so it sends them nothing.
pub fn due(records: Records<'_>) -> ledger::Result<Report<Vec<Letter>>> {
    let Records { policy, ledger } = records;
    let (view, mut letters, mut unheard) = (ledger.view(policy, None, None)?, Vec::new(), BTreeSet::new());
    for outlook in outlooks(&view).iter().filter(|outlook| outlook.mode != Mode::Shadow) {
        let live: Vec<&GrantShare> = outlook.live().collect();
        let expiries =
            live.chunk_by(|one, other| one.end == other.end).filter_map(|grants| expiry(outlook, grants, &view));
        for notice in threshold(outlook, &policy.services.notify).into_iter().chain(expiries) {
            let recipients = recipients(policy, &outlook.account);
            unheard.extend(recipients.is_empty().then(|| outlook.account.clone()));
            for to in recipients {
                let (account, pool) = (outlook.account.clone(), outlook.pool.clone());
                let record = SentNotice {
                    account: account.clone(),
                    pool: pool.clone(),
                    occasion: notice.occasion.clone(),
                    recipient: to.clone(),
                    urgency: notice.urgency,
                };
                if !ledger.has_sent(&record)? {
                    let (subject, body) = (notice.subject.clone(), body(&notice, outlook, policy));
                    letters.push(Letter { account, pool, kind: notice.kind, to, subject, body, record });
                }
            }
        }
    }
    let mut report = records.report(letters, Some(&view));
    report.notes.extend(unheard.first().map(|first| {
        format!(
            "nobody gets the mail that is due for {}, such as {first}; name their `managers`, or a `copy` under [notify]",
            counted(unheard.len() as u64, "account")
        )
    }));
    Ok(report)
}

/// As RFC 2047 has it, unless it is plain.
fn header_text(text: &str) -> String {
    if text.chars().all(|letter| letter == ' ' || letter.is_ascii_graphic()) {
        return text.into();
    }
    let letters: Vec<char> = text.chars().collect();
    let words =
        letters.chunks(11).map(|part| format!("=?utf-8?B?{}?=", BASE64_STANDARD.encode(String::from_iter(part))));
    words.collect::<Vec<String>>().join("\n ")
}

impl Letter {
    /// It is on record before it leaves, so that two runs at once cannot both send it. False if the other did.
    pub fn send(&self, Records { policy, ledger }: Records<'_>) -> anyhow::Result<bool> {
        let writer = ledger.write(&policy.calendar)?;
        if ledger.has_sent(&self.record)? {
            return Ok(false);
        }
        writer.record_notice(&self.record, policy.calendar.now().time)?;
        writer.commit()?;
        if let Err(error) = self.hand_over(&policy.services.notify) {
            let writer = ledger.write(&policy.calendar)?;
            writer.withdraw_notice(&self.record)?;
            writer.commit()?;
            return Err(error);
        }
        Ok(true)
    }

    fn hand_over(&self, settings: &NotifyTable) -> anyhow::Result<()> {
        let to = MailAddress::try_from(self.to.clone())
            .map_err(|_| anyhow!("`{}` is no mail address; give one in [notify] addresses", Shown(&self.to)))?;
        let program = settings.sendmail.clone().unwrap_or("sendmail".into());
        let path = std::env::var("PATH").map_or("/usr/sbin".into(), |path| path + ":/usr/sbin");
        let mut command = Command::new(&program);
        command.env("PATH", path).arg("-i").args(settings.from.iter().flat_map(|from| ["-f", &from.0])).arg(&to.0);
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {}", program.display()))?;
        let message = format!(
            "{}To: {}\nSubject: {}\nAuto-Submitted: auto-generated\nMIME-Version: 1.0\n\
             Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n{}",
            settings.from.as_ref().map(|from| format!("From: {}\n", from.0)).unwrap_or_default(),
            to.0,
            header_text(&self.subject),
            self.body
        );
        let written = child.stdin.take().map(|mut input| input.write_all(message.as_bytes()));
        let output = child.wait_with_output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        anyhow::ensure!(
            output.status.success(),
            "{} failed ({}): {}",
            program.display(),
            output.status,
            complaint.trim()
        );
        Ok(written.transpose().map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_subject_that_is_not_plain_is_encoded() {
        assert_eq!(["a b", "é\n"].map(super::header_text), ["a b", "=?utf-8?B?w6kK?="]);
    }
}
