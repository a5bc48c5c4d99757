//! The routes under `/api/v1/`, with one for each report and each write.

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any, get, post};
use axum::{Json, Router};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::caller::{Caller, Proof};
use super::failure::Failure;
use super::openapi::{Description, Shape};
use super::reading::read_as;
use super::state::Shared;
use super::{tokens, writes};
use crate::job::Shown;
use crate::office::{Request, apply, caps, closing, corrections, grants, suspension, transfer};
use crate::protocol::{API_ROOT, CheckQuery, Link, READ_PAYLOAD};
use crate::reports::{
    self, Listing, Paging, Question, balance, entries, history, ondemand, quote, saldo, shadow, statement, status,
    totals,
};

const DEFAULT_LIMIT: usize = 1000;

/// Each route is added together with its description.
struct Api {
    router: Router<Shared>,
    description: Description,
}

impl Api {
    fn route(&mut self, route: &str, handler: MethodRouter<Shared>) {
        self.router =
            std::mem::take(&mut self.router).route(&format!("{API_ROOT}/{route}"), handler.fallback(wrong_method));
    }

    fn listing<Q: Listing>(&mut self, summary: &str) {
        self.description.add_query::<Q>(Q::ROUTE, summary, Shape::Pages);
        self.route(Q::ROUTE, get(list::<Q>));
    }

    fn question<Q: Question>(&mut self, summary: &str) {
        self.description.add_query::<Q>(Q::ROUTE, summary, Shape::One);
        self.route(Q::ROUTE, get(answer::<Q>));
    }

    fn write<R: Request>(&mut self, summary: &str) {
        self.description.add_write::<R>(summary);
        self.route(R::ROUTE, post(writes::write::<R>));
    }
}

pub fn routes() -> Router<Shared> {
    let mut api = Api { router: Router::new(), description: Description::new() };
    api.listing::<balance::Query>("Each grant with what is used, held and available");
    api.listing::<saldo::Query>("The budgets in CINECA's columns");
    api.listing::<statement::Query>("An account's runs, refunds and adjustments");
    api.listing::<totals::Query>("Use and money, summed by the keys of `by`");
    api.listing::<reports::jobs::Query>("The queued and running jobs, with what each has used and holds");
    api.question::<reports::job::Query>("One job, live or ended");
    api.listing::<reports::members::Query>("What each member has used, holds and can still spend");
    api.listing::<reports::grants::Query>("The grants of the policy and of the ledger");
    api.listing::<history::Query>("Every decision, the oldest first");
    api.listing::<entries::Query>("Every charge and correction, each with a lasting id; for admins");
    api.question::<status::Query>("The controller's status; for admins");
    api.question::<shadow::Query>("The refusals that were made or waived; for admins");
    api.description.add_query::<CheckQuery>(CheckQuery::ROUTE, "Check the server's policy; for admins", Shape::One);
    api.route(CheckQuery::ROUTE, get(check));
    api.description.add_query::<ondemand::Query>(ondemand::Query::ROUTE, "Open OnDemand's balance file", Shape::Bare);
    api.route(ondemand::Query::ROUTE, get(balance_file));

    let (text, texts) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
    let fields = json!({"arguments": texts, "script": text, "environment": {"type": "object"}, "work_dir": text, "user": text, "at": text});
    api.description.add_post(
        "quote",
        "The verdict and the cost of a job",
        json!({"type": "object", "properties": fields}),
        true,
    );
    api.route("quote", post(price));
    api.description.add_post(
        Link::ROUTE,
        "A link that signs a browser in; it needs a credential from MUNGE or Slurm",
        json!({}),
        false,
    );
    api.route(Link::ROUTE, post(link));

    api.write::<grants::Add>("Add a grant");
    api.write::<grants::Change>("Change a grant");
    api.write::<grants::Remove>("Remove a grant that has paid nothing");
    api.write::<apply::Apply>("Make the grants with these ids as they are given");
    api.write::<transfer::Transfer>("Move budget");
    api.write::<caps::SetCap>("Set a member's cap");
    api.write::<suspension::Suspend>("Suspend an account");
    api.write::<suspension::Resume>("Resume an account");
    api.write::<closing::Close>("Close a month");
    api.write::<corrections::Adjust>("Charge or credit an account");
    api.write::<corrections::Refund>("Refund a job or an outage");

    let description = Json(api.description.finish());
    api.router
        .route(&format!("{API_ROOT}/openapi.json"), get(async move || description))
        .route("/api/{*rest}", any(async |_: Caller| Failure::new(StatusCode::NOT_FOUND, "there is no such route")))
}

async fn wrong_method(_: Caller) -> Failure {
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, "quote, link and the writes take POST, and the reports GET")
}

/// An unknown parameter is an error. Otherwise a misspelt filter would be ignored, and the answer would have too many
/// rows.
fn parameters<Q: Serialize + DeserializeOwned>(route: &str, text: Option<String>) -> Result<(Q, Paging), Failure> {
    let text = &text.unwrap_or_default();
    let pairs = |text: &str| serde_urlencoded::from_str::<Vec<(String, String)>>(text).map_err(Failure::bad_request);
    let query: Q = serde_urlencoded::from_str(text).map_err(Failure::bad_request)?;
    let taken = pairs(&serde_urlencoded::to_string(&query).map_err(Failure::bad_request)?)?;
    let mut paging = Paging { cursor: None, limit: DEFAULT_LIMIT };
    for (name, value) in pairs(text)? {
        match name.as_str() {
            "cursor" => paging.cursor = Some(value),
            "limit" => {
                let limit = value.parse().ok().filter(|limit| (1..=Paging::MOST_ROWS).contains(limit));
                let range = || Failure::bad_request(format!("`limit` takes a number from 1 to {}", Paging::MOST_ROWS));
                paging.limit = limit.ok_or_else(range)?;
            }
            _ if taken.iter().any(|(known, _)| *known == name) => {}
            _ => return Err(Failure::bad_request(format!("{route} has no parameter `{}`", Shown(&name)))),
        }
    }
    Ok((query, paging))
}

async fn list<Q: Listing>(
    State(server): State<Shared>,
    caller: Caller,
    RawQuery(text): RawQuery,
) -> Result<Response, Failure> {
    let (query, paging) = parameters::<Q>(Q::ROUTE, text)?;
    let has_bad_edit = !server.policy_errors().is_empty();
    read_as(&server, caller, move |records, viewer| {
        let mut report = query.page(records, viewer, &paging)?;
        // The error itself is not given, because it may name somebody's project.
        let note = "an edit of the policy is not in force (see `bursar check`); using the last good policy";
        if has_bad_edit && viewer.name().is_none() {
            report.notes.push(note.into());
        }
        Ok(Json(report).into_response())
    })
    .await
}

async fn answer<Q: Question>(
    State(server): State<Shared>,
    caller: Caller,
    RawQuery(text): RawQuery,
) -> Result<Response, Failure> {
    let (query, _) = parameters::<Q>(Q::ROUTE, text)?;
    read_as(&server, caller, move |records, viewer| Ok(Json(query.answer(records, viewer)?).into_response())).await
}

async fn balance_file(
    State(server): State<Shared>,
    caller: Caller,
    RawQuery(text): RawQuery,
) -> Result<Response, Failure> {
    let (query, _) = parameters(ondemand::Query::ROUTE, text)?;
    read_as(&server, caller, move |records, viewer| {
        Ok(Json(ondemand::report(records, viewer, &query)?.data).into_response())
    })
    .await
}

async fn check(State(server): State<Shared>, caller: Caller, RawQuery(text): RawQuery) -> Result<Response, Failure> {
    let ((CheckQuery { at }, _), check_policy) = (parameters(CheckQuery::ROUTE, text)?, server.check_policy);
    read_as(&server, caller, move |records, viewer| {
        viewer.require_admin("a check of the policy")?;
        records.moment(at.as_deref())?;
        let findings =
            check_policy(&records.policy.path, at).map_err(|error| Failure::unavailable(format!("{error:#}")))?;
        Ok(Json(records.report(findings, None)).into_response())
    })
    .await
}

async fn price(
    State(server): State<Shared>,
    caller: Caller,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Failure> {
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::too_large(super::LARGEST_BODY),
        status => Failure::new(status, rejection.body_text()),
    })?;
    let mut query: quote::Query = serde_json::from_slice(&body).map_err(Failure::bad_request)?;
    if query.user.is_empty() {
        query.user = caller.user.name.to_string();
    }
    read_as(&server, caller, move |records, viewer| Ok(Json(quote::report(records, viewer, &query)?).into_response()))
        .await
}

async fn link(State(server): State<Shared>, headers: HeaderMap) -> Result<Json<Link>, Failure> {
    let caller = Caller::of(&headers, &server).await?;
    let Proof::Credential { payload } = &caller.proof else {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "a link needs a MUNGE credential, or one from Slurm: a session cannot renew itself",
        ));
    };
    // The first release asks with a credential for reading, and gets a session that only reads.
    if payload != READ_PAYLOAD && *payload != Link::payload() {
        let cause = format!("the credential was not made for this request: its payload must be `{}`", Link::payload());
        return Err(Failure::unauthorized(cause));
    }
    let policy = server.policy();
    let token = server.links.issue(caller.user, policy.calendar.now().time)?;
    let url = policy.services.server.url.as_ref().map(|url| url.0.clone());
    Ok(Json(Link { url, path: format!("/sign-in?token={token}"), seconds: tokens::LINK_SECONDS }))
}
