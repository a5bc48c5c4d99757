//! The page on which a manager or the office changes one project.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::{RawQuery, Request, State};
use axum::http::StatusCode;
use axum::response::Html;

use super::forms::{Action, Form, Forms, Sent, add_grant, receive};
use super::lines::{Figures, Line, is_named, link};
use super::{ErrorPage, Frame, Page, Parameters, grouped, with_whole_days};
use crate::billing::Amount;
use crate::books::Grants;
use crate::job::Name;
use crate::office::Role;
use crate::policy::services::ManagerRight;
use crate::policy::{Policy, Portion, UserCap};
use crate::reports::{Records, Viewer, grants, staleness};
use crate::server::caller::Caller;
use crate::server::failure::Failure;
use crate::server::reading::read_as;
use crate::server::state::Shared;

#[derive(Template)]
#[template(path = "manage.html")]
struct Manage<'a> {
    frame: Frame,
    forms: &'a Forms,
    account: &'a str,
    lines: Vec<Line<'a>>,
    caps: &'a [UserCap],
    set_cap: Option<Form>,
    transfer: Option<Form>,
    office: Option<OfficeForms>,
}

struct OfficeForms {
    /// A grant that can be changed here comes with its form.
    grants: Vec<(grants::Row, Option<Form>)>,
    add_grant: Form,
    is_suspended: bool,
    suspend_or_resume: Form,
}

fn cap_in_words(cap: &UserCap) -> String {
    match cap.limit {
        Portion::Units(units) => grouped(Amount::from(units)),
        Portion::Percent(_) => format!("{} of the budget", cap.limit),
    }
}

fn office_forms(forms: &Forms, policy: &Policy, account: &str) -> OfficeForms {
    let (accounts, own) = (&policy.accounts, [("account", account)]);
    let id = accounts.id(account);
    let with_form = |row: grants::Row| {
        let id = row.grant.id.as_ref().filter(|_| row.can_be_changed() && !row.grant.is_default());
        let form = id.map(|id| forms.form(Action::ChangeGrant, &[("id", id)]));
        (row, form)
    };
    let is_suspended = accounts.get(id).suspension.as_ref().is_some_and(|suspension| suspension.account == id);
    OfficeForms {
        grants: accounts.get(id).grants.iter().rev().map(|grant| grants::Row::of(grant)).map(with_form).collect(),
        add_grant: add_grant(forms, &own, &policy.tariffs.pools()),
        is_suspended,
        suspend_or_resume: forms.form(if is_suspended { Action::Resume } else { Action::Suspend }, &own),
    }
}

fn draw(records: Records<'_>, viewer: &Viewer, caller: &Caller, forms: &Forms, typed: &str) -> Result<String, Failure> {
    let (policy, account) = (records.policy, viewer.account(records, typed)?);
    let (actor, accounts, pools) = (caller.user.actor(policy), &policy.accounts, policy.tariffs.pools());
    if !actor.may_change(&account, policy) {
        return Err(Failure::new(StatusCode::FORBIDDEN, format!("you may not change anything in {account}")));
    }
    let view = records.balances(None, Some(&BTreeSet::from([account.clone()])), Grants::All)?;
    let books = view.books();
    let figures = Figures::new(&view, &books);
    let in_account = records.memberships(&view)?.into_iter().filter(|(own, _)| accounts.counts_for(own, &account));
    let members: BTreeSet<Name> = in_account.map(|(_, user)| user).collect();
    let set_cap = forms.form(Action::Cap, &[("account", &account)]).with_pools(&pools).suggest("user", members);

    let is_receiver = |name: &&Name| **name != account && actor.manages(name, policy);
    let funded = accounts.iter().skip(1).filter(|(id, _)| accounts.funders(*id).next().is_some());
    let receivers: BTreeSet<&Name> = funded.map(|(_, other)| &other.name).filter(is_receiver).collect();
    let transfer = forms.form(Action::Transfer, &[("from", &account)]).with_pools(&pools);
    let transfer = match actor.role {
        Role::Office => Some(transfer.suggest("to", receivers)),
        _ => (!receivers.is_empty()).then(|| transfer.choose("to", receivers)),
    };
    let may = |right| actor.may_in(Some(right), &account, policy);
    let page = Manage {
        frame: Frame::new(caller, policy, staleness(&view)).of_account(policy, &account),
        forms,
        account: &account,
        lines: figures.lines_of(&account, ""),
        caps: &accounts.get(accounts.id(&account)).caps,
        set_cap: may(ManagerRight::Caps).then_some(set_cap),
        transfer: transfer.filter(|_| may(ManagerRight::Transfer)),
        office: (actor.role == Role::Office).then(|| office_forms(forms, policy, &account)),
    };
    Ok(page.to_string())
}

async fn show(server: &Shared, caller: Caller, query: Option<String>, sent: Option<Sent>) -> Page {
    let (forms, typed) = (Forms::new(server, &caller, sent)?, Parameters::of(query).get("account").to_owned());
    Ok(Html(
        read_as(server, caller.clone(), move |records, viewer| draw(records, viewer, &caller, &forms, &typed)).await?,
    ))
}

pub async fn page(State(server): State<Shared>, caller: Result<Caller, Failure>, RawQuery(query): RawQuery) -> Page {
    show(&server, caller?, query, None).await
}

pub async fn send(
    State(server): State<Shared>,
    caller: Result<Caller, Failure>,
    RawQuery(query): RawQuery,
    request: Request,
) -> Result<(StatusCode, Html<String>), ErrorPage> {
    let caller = caller?;
    let sent = receive(&server, &caller, request).await?;
    Ok((sent.status, show(&server, caller, query, Some(sent)).await?))
}
