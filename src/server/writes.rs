//! The routes that write, and the one way in which the API and the portal make a write.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::caller::{Caller, Proof, single};
use super::failure::Failure;
use super::reading::in_lane;
use super::state::Shared;
use crate::office::{self, Order, Request, Role};
use crate::protocol::{IDEMPOTENCY_KEY, READ_PAYLOAD, write_payload};
use crate::reports::Report;

/// Only the office sends spreadsheets. Other callers have [`super::LARGEST_BODY`].
pub const LARGEST_UPLOAD: usize = 8 << 20;

/// The outer error is the server's own. The inner one is about the request.
pub async fn submit<R: Request>(
    server: &Shared,
    caller: &Caller,
    order: Order<R>,
    key: Option<String>,
) -> Result<Result<Report<R::Outcome>, office::Error>, Failure> {
    if !caller.user.may_write {
        let cause = "this session only reads, because its link was made by an older bursar or with a credential for reading; \
                     upgrade bursar on the login node, and run `bursar portal` again";
        return Err(Failure::new(StatusCode::FORBIDDEN, cause));
    }
    let (_turn, user) = (caller.turn.lock().await, caller.user.clone());
    let work = move |records: crate::reports::Records<'_>| {
        Ok(office::submit(records, &user.actor(records.policy), &order, key.as_deref()))
    };
    in_lane(server, &server.write_lane, work).await
}

pub async fn write<R: Request>(
    State(server): State<Shared>,
    request: axum::extract::Request,
) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let caller = Caller::of(&parts.headers, &server).await?;
    // A browser sends its cookie, and a proxy its header, with a request that another site has made up.
    if matches!(caller.proof, Proof::Session | Proof::Proxy) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "a write through the API needs a MUNGE credential, one from Slurm, or a token",
        ));
    }
    let (policy, key) = (server.policy(), single(&parts.headers, IDEMPOTENCY_KEY).map(String::from));
    if key.is_none() && parts.headers.contains_key(IDEMPOTENCY_KEY) {
        return Err(Failure::bad_request("give one Idempotency-Key, in ASCII"));
    }
    let actor = caller.user.actor(&policy);
    let limit = if actor.role == Role::Office { LARGEST_UPLOAD } else { super::LARGEST_BODY };
    actor.check_may(R::MANAGER_RIGHT, &policy)?;
    let body = axum::body::to_bytes(body, limit).await.map_err(|_| Failure::too_large(limit))?;
    if matches!(&caller.proof, Proof::Credential { payload } if *payload != write_payload(R::ROUTE, &body, key.as_deref()))
    {
        return Err(Failure::unauthorized(format!(
            "the credential was not made for this request: its payload must be `{READ_PAYLOAD} {} SHA256`, with the \
             body's digest, and then any idempotency key",
            R::ROUTE
        )));
    }
    let unreadable = |error| Failure::bad_request(format!("the body is not a JSON object: {error}"));
    let order = Order::<R>::from_json(serde_json::from_slice(&body).map_err(unreadable)?)?;
    Ok(Json(submit(&server, &caller, order, key).await??).into_response())
}
