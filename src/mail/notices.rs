//! Decides which mail is due, and writes its text.

use std::collections::BTreeSet;

use super::letter::{Kind, Letter};
use crate::billing::Amount;
use crate::books::GrantShare;
use crate::job::{Name, counted};
use crate::ledger::{self, SentNotice, View};
use crate::policy::services::NotifyTable;
use crate::policy::{DEFAULT_POOL, Mode, Policy};
use crate::reports::outlook::{Outlook, outlooks};
use crate::reports::{Records, Report};

struct Notice {
    kind: Kind,
    occasion: String,
    urgency: i64,
    subject: String,
    /// What the notice means for the account.
    advice: String,
}

fn in_pool(outlook: &Outlook) -> String {
    if outlook.pool == DEFAULT_POOL { String::new() } else { format!(" in pool {}", outlook.pool) }
}

/// Makes the notice for the highest threshold that is reached. A top-up or an extension starts a new occasion.
fn threshold(outlook: &Outlook, settings: &NotifyTable) -> Option<Notice> {
    let (days, standing) = (outlook.live_days()?, &outlook.standing);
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
        occasion: format!("threshold {} {} {}", days.start(), days.end(), standing.budget),
        urgency: percent.into(),
        subject: format!("{} has reached {percent}% of its budget{}", outlook.account, in_pool(outlook)),
        advice,
    })
}

/// Makes the most urgent notice that is due for `grants`, which all end on the same day.
fn expiry(outlook: &Outlook, grants: &[&GrantShare], view: &View) -> Option<Notice> {
    let (end, policy) = (grants.first()?.end, &view.policy);
    let days_left = (end - view.moment.day).get_days();
    let notice = policy.services.notify.expiry_days.iter().filter(|days| i32::from(**days) >= days_left).min()?;
    let unspent: Amount = grants.iter().map(|grant| (grant.budget - grant.used).max(Amount::ZERO)).sum();
    let next_grant = match outlook.grants.iter().filter(|grant| grant.end > end).min_by_key(|grant| grant.start) {
        Some(next) => format!("Another grant runs from {} to {}.", next.start, next.end),
        None => "No other grant follows it.".into(),
    };
    let when = if days_left == 0 { "today".into() } else { format!("in {}", counted(days_left as u64, "day")) };
    Some(Notice {
        kind: Kind::Expiry,
        occasion: format!("expiry {end}"),
        urgency: -i64::from(*notice),
        subject: format!("The grant of {}{} ends on {end}", outlook.account, in_pool(outlook)),
        advice: format!("That is {when}. It has {unspent} {} unspent, which lapse then. {next_grant}", policy.unit),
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

/// Lists the addresses of the account's managers, and of those who get a copy. If the account has no manager, those of
/// its nearest parent that has any are used.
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

/// Lists the letters that are due and have not been sent. Accounts in shadow mode get none, because that mode changes
/// nothing for users.
pub fn due(records: Records<'_>) -> ledger::Result<Report<Vec<Letter>>> {
    let Records { policy, ledger } = records;
    let view = ledger.view(policy, None, None)?;
    let mut letters = Vec::new();
    let mut without_recipients = BTreeSet::new();
    for outlook in outlooks(&view).iter().filter(|outlook| outlook.mode != Mode::Shadow) {
        let live: Vec<&GrantShare> = outlook.live().collect();
        let expiries =
            live.chunk_by(|one, other| one.end == other.end).filter_map(|grants| expiry(outlook, grants, &view));
        for notice in threshold(outlook, &policy.services.notify).into_iter().chain(expiries) {
            let recipients = recipients(policy, &outlook.account);
            if recipients.is_empty() {
                without_recipients.insert(outlook.account.clone());
            }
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
    if let Some(first) = without_recipients.first() {
        report.notes.push(format!(
            "nobody gets the mail that is due for {}, such as {first}; name their `managers`, or a `copy` under [notify]",
            counted(without_recipients.len() as u64, "account")));
    }
    Ok(report)
}
