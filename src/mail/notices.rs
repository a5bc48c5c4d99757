//! Decides which mail is due, and writes its text.

use std::collections::BTreeSet;

use super::letter::{Kind, Letter};
use super::statements;
use crate::billing::Amount;
use crate::books::{GrantShare, Grants, Standing};
use crate::job::{Name, Shown, counted};
use crate::ledger::{SentNotice, View};
use crate::policy::{Mode, Policy};
use crate::reports::outlook::{Outlook, outlooks};
use crate::reports::{Error, Records, Report, in_pool, reservations};

pub struct Notice {
    pub account: Name,
    pub pool: Name,
    pub kind: Kind,
    pub occasion: String,
    pub urgency: i64,
    pub subject: String,
    /// What the notice means for the account.
    pub advice: String,
}

/// Makes the notice for the highest threshold that is reached. A top-up, an extension or a new period starts a new
/// occasion.
fn threshold(outlook: &Outlook, policy: &Policy) -> Option<Notice> {
    let (days, standing) = (outlook.live_days()?, &outlook.standing);
    let percentages = policy.services.notify.thresholds.iter().map(|percent| percent.get());
    let is_reached = |percent: &u16| standing.used.0 * 100 >= standing.budget.0 * i128::from(*percent);
    let percent = percentages.filter(is_reached).max().filter(|_| standing.budget > Amount::ZERO)?;
    let renewal = standing.renews.map(|day| format!(" Its budget is renewed on {day}.")).unwrap_or_default();
    let advice = match standing.unspent() <= Amount::ZERO {
        true if outlook.mode == Mode::Enforce => {
            let until = if renewal.is_empty() { "a top-up" } else { "more" };
            match &policy.exhausted {
                Some(to) => {
                    format!("Until it gets {until}, its jobs are moved to {to}, or refused if they may not go there.")
                }
                None => format!("Its jobs are refused until it gets {until}."),
            }
        }
        true => "Nothing is left.".into(),
        false => format!("At this pace, it {}.", outlook.prospect.words),
    } + &renewal;
    // A late charge changes what was carried over, which is no new occasion.
    let own_budget: Amount = outlook.live().map(|share| share.budget - share.carried).sum();
    let renewed = outlook.live().filter(|share| share.grant.every.is_some()).map(|share| share.period.start).max();
    let since = renewed.unwrap_or(*days.start());
    Some(Notice {
        account: outlook.account.clone(),
        pool: outlook.pool.clone(),
        kind: Kind::Threshold,
        occasion: format!("threshold {} {} {}", since, days.end(), own_budget),
        urgency: percent.into(),
        subject: format!("{} has reached {percent}% of its budget{}", outlook.account, in_pool(&outlook.pool)),
        advice,
    })
}

/// Makes the most urgent notice that is due for `grants`, which all end on the same day.
fn expiry(outlook: &Outlook, grants: &[&GrantShare], view: &View) -> Option<Notice> {
    let (end, policy) = (grants.first()?.grant.end, &view.policy);
    let days_left = (end - view.moment.day).get_days();
    let notice = policy.services.notify.expiry_days.iter().filter(|days| i32::from(**days) >= days_left).min()?;
    let unspent: Amount = grants.iter().map(|grant| (grant.budget - grant.used).max(Amount::ZERO)).sum();
    let later = outlook.grants.iter().map(|share| &share.grant).filter(|grant| grant.end > end);
    let next_grant = match later.min_by_key(|grant| grant.start) {
        Some(next) => format!("Another grant runs from {} to {}.", next.start, next.end),
        None => "No other grant follows it.".into(),
    };
    let when = if days_left == 0 { "today".into() } else { format!("in {}", counted(days_left as u64, "day")) };
    Some(Notice {
        account: outlook.account.clone(),
        pool: outlook.pool.clone(),
        kind: Kind::Expiry,
        occasion: format!("expiry {end}"),
        urgency: -i64::from(*notice),
        subject: format!("The grant of {}{} ends on {end}", outlook.account, in_pool(&outlook.pool)),
        advice: format!(
            "That is {when}. It has {unspent} {} unspent, which lapse then. {next_grant}",
            policy.unit_of(&outlook.pool)
        ),
    })
}

/// Each occurrence of a reservation, and each change of its times, is a new occasion.
fn unpaid_reservation(row: &reservations::Row, policy: &Policy) -> Notice {
    let reservations::Row { account, pool, start, end, held, short, .. } = row;
    let (name, unit) = (Shown(&row.name), policy.unit_of(pool));
    Notice {
        account: account.clone(),
        pool: pool.clone(),
        kind: Kind::Reservation,
        occasion: format!("reservation {name} {start} {end}"),
        urgency: 0,
        subject: format!("{account} cannot pay for reservation {name}{}", in_pool(pool)),
        advice: format!(
            "It lasts from {start} to {end}, and has yet to cost {held} {unit}, of which the grants lack {short}. \
             It is charged all the same, unless an admin shortens or deletes it."
        ),
    }
}

/// An account without a grant of its own has no outlook.
fn body(notice: &Notice, outlook: Option<&Outlook>, policy: &Policy) -> String {
    let figures = |outlook: &Outlook| {
        let Standing { budget, overdraft, used, .. } = outlook.standing;
        let mut figures = vec![
            ("budget", budget),
            ("overdraft", overdraft),
            ("used", used),
            ("held", outlook.held),
            ("available", outlook.available()),
        ];
        figures.retain(|(name, amount)| *name != "overdraft" || *amount > Amount::ZERO);
        let line = |(name, amount)| format!("  {name:<10}{amount:>14} {}\n", policy.unit_of(&outlook.pool));
        figures.into_iter().map(line).collect::<String>() + "\n"
    };
    let figures = outlook.map(figures).unwrap_or_default();
    let portal = policy.services.server.url.as_ref().map(|url| format!(" or {}", url.0)).unwrap_or_default();
    let contact = policy.contact.as_ref().map(|contact| format!("For help, write to {contact}.\n")).unwrap_or_default();
    let (subject, advice, account) = (&notice.subject, &notice.advice, &notice.account);
    format!("{subject}.\n{advice}\n\n{figures}See `bursar balance -A {account}`{portal}.\n{contact}")
}

/// Lists the addresses of the account's managers, and of those who get a copy. If the account has no manager, those of
/// its nearest parent that has any are used.
fn recipients(policy: &Policy, account: &str) -> BTreeSet<String> {
    let (accounts, settings) = (&policy.accounts, &policy.services.notify);
    let address = |user: &Name| match (settings.addresses.get(user.as_str()), &settings.domain) {
        (Some(address), _) => address.0.clone(),
        (None, Some(domain)) if !user.contains('@') => format!("{user}@{}", domain.0),
        (None, _) => user.to_string(),
    };
    accounts
        .nearest_managers(account)
        .iter()
        .map(address)
        .chain(settings.copy.iter().map(|address| address.0.clone()))
        .collect()
}

/// Lists the letters that are due and have not been sent. Accounts in shadow mode get none, because that mode changes
/// nothing for users.
pub fn due(records: Records<'_>) -> Result<Report<Vec<Letter>>, Error> {
    let Records { policy, ledger } = records;
    let view = records.balances(None, None, Grants::Live)?;
    let (all, mut notices) = (outlooks(&view), Vec::new());
    for outlook in &all {
        // The end of a period is no news, since the next one follows.
        let mut live: Vec<&GrantShare> = outlook.live().collect();
        live.sort_by_key(|share| share.grant.end);
        let ending_together = live.chunk_by(|one, other| one.grant.end == other.grant.end);
        let expiries = ending_together.filter_map(|grants| expiry(outlook, grants, &view));
        notices.extend(threshold(outlook, policy).into_iter().chain(expiries).map(|notice| (notice, Some(outlook))));
    }
    for row in reservations::rows(&view).iter().filter(|row| row.short > Amount::ZERO) {
        let outlook = all.iter().find(|one| (&one.account, &one.pool) == (&row.account, &row.pool));
        notices.push((unpaid_reservation(row, policy), outlook));
    }
    if policy.services.notify.statements {
        notices.extend(statements::due(records)?.into_iter().map(|notice| (notice, None)));
    }
    notices.retain(|(notice, _)| policy.accounts.get(policy.accounts.id(&notice.account)).mode != Mode::Shadow);

    let mut letters = Vec::new();
    let mut without_recipients = BTreeSet::new();
    for (notice, outlook) in notices {
        let recipients = recipients(policy, &notice.account);
        if recipients.is_empty() {
            without_recipients.insert(notice.account.clone());
        }
        for to in recipients {
            let (account, pool) = (notice.account.clone(), notice.pool.clone());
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
    let mut report = records.report(letters, Some(&view));
    if let Some(first) = without_recipients.first() {
        report.notes.push(format!(
            "there is no recipient for the notices of {}, such as {first}; name their `managers`, or a `copy` under [notify]",
            counted(without_recipients.len() as u64, "account")));
    }
    Ok(report)
}
