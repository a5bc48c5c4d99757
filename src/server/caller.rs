//! Finds out who makes a request: from MUNGE or Slurm, a token, a reverse proxy that the policy trusts, or a browser's session.

use std::time::Instant;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use nix::unistd::{Uid, User};

use super::failure::{Failure, run_blocking};
use super::munge::{Decoded, NOT_FOR_BURSAR};
use super::rates::Turn;
use super::reading::in_lane;
use super::state::Shared;
use super::user::{UserKind, WebUser};
use crate::office::tokens;
use crate::policy::services::ProxyTable;
use crate::protocol::READ_PAYLOAD;
use crate::secret::{self, digest};
use crate::slurm_token::{Claims, Verified};

pub const SESSION_COOKIE: &str = "bursar_session";
const PROXY_SECRET_HEADER: &str = "x-bursar-proxy-secret";

#[derive(Clone, PartialEq)]
pub enum Proof {
    /// MUNGE or Slurm has named the user. The payload says which requests the credential is for.
    Credential {
        payload: String,
    },
    Token,
    Proxy,
    Session,
}

#[derive(Clone)]
pub struct Caller {
    pub user: WebUser,
    pub proof: Proof,
    pub turn: Turn,
}

/// A header that is given twice counts as missing, because the client may have added its own beside the proxy's.
pub fn single<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// Returns the text after `scheme` in the Authorization header.
pub fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, rest) = single(headers, header::AUTHORIZATION.as_str())?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| rest.trim())
}

pub fn session_tokens(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines
        .flat_map(|line| line.split(';'))
        .filter_map(|cookie| cookie.trim().strip_prefix(SESSION_COOKIE)?.strip_prefix('='))
}

/// The file is read each time, so that a new secret needs no restart.
pub fn knows_secret(given: Option<&str>, file: &std::path::Path) -> bool {
    given.is_some_and(|given| secret::read(file).is_ok_and(|secret| digest(&secret) == digest(given)))
}

fn by_proxy(headers: &HeaderMap, proxy: &ProxyTable) -> Option<WebUser> {
    let name = single(headers, &proxy.user_header.0).filter(|name| !name.is_empty())?;
    knows_secret(single(headers, PROXY_SECRET_HEADER), &proxy.secret_file).then(|| WebUser {
        name: name.into(),
        kind: UserKind::Ordinary,
        may_write: true,
    })
}

/// `lookup` has looked for the user whom a credential names as `named`.
fn by_credential(lookup: nix::Result<Option<User>>, named: &str, payload: String) -> Result<(WebUser, Proof), Failure> {
    let found = lookup.map_err(|error| Failure::unavailable(format!("cannot look up {named}: {error}")))?;
    let User { name, uid, .. } =
        found.ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, format!("the server knows no user with {named}")))?;
    let kind = if uid.is_root() || uid == Uid::effective() { UserKind::Superuser } else { UserKind::Ordinary };
    Ok((WebUser { name: name.into(), kind, may_write: payload != READ_PAYLOAD }, Proof::Credential { payload }))
}

/// The ledger is asked each time, so that a token stops working as soon as it is revoked.
async fn by_token(server: &Shared, secret: &str) -> Result<WebUser, Failure> {
    let invalid = || Failure::unauthorized("this token is not known, has expired or has been revoked");
    let secret = Some(secret.to_owned()).filter(|secret| secret.starts_with(tokens::PREFIX)).ok_or_else(invalid)?;
    in_lane(server, &server.user_lane, move |records| {
        let token =
            records.ledger.token_with(&secret)?.filter(|token| token.is_valid_on(records.policy.calendar.now().day));
        let token = token.ok_or_else(invalid)?;
        Ok(WebUser { name: format!("token:{}", token.name).into(), kind: UserKind::Token(token.role), may_write: true })
    })
    .await
}

async fn identify(server: &Shared, headers: &HeaderMap) -> Result<(WebUser, Proof), Failure> {
    let policy = server.policy();
    let settings = &policy.services.server;
    if let Some(credential) = authorization(headers, "Munge") {
        let Decoded { uid, payload } = server.munge.decode(credential, settings.munge_socket.as_deref()).await?;
        return run_blocking(move || by_credential(User::from_uid(uid), &format!("uid {uid}"), payload)).await;
    }
    if let Some(credential) = authorization(headers, "Slurm") {
        let Verified { claims: Claims { user, .. }, payload, .. } =
            server.jwt.check(credential, settings.jwt_key_file.as_deref(), policy.calendar.now().time)?;
        return run_blocking(move || by_credential(User::from_name(&user), &format!("the name {user}"), payload)).await;
    }
    let proxied = settings.proxy.as_ref().and_then(|proxy| by_proxy(headers, proxy));
    // A proxy may pass on a bearer token of its own sign-in.
    if let Some(secret) = authorization(headers, "Bearer").filter(|_| proxied.is_none()) {
        return Ok((by_token(server, secret).await?, Proof::Token));
    }
    let signed_in =
        || session_tokens(headers).find_map(|token| server.sessions.owner(token, policy.calendar.now().time));
    proxied
        .map(|user| (user, Proof::Proxy))
        .or_else(|| Some((signed_in()?, Proof::Session)))
        .ok_or_else(|| Failure::unauthorized("you are not signed in"))
}

impl Caller {
    /// The caller of this must check the payload of a credential.
    pub async fn of(headers: &HeaderMap, server: &Shared) -> Result<Self, Failure> {
        let (user, proof) = identify(server, headers).await?;
        let turn = server.rate_limiter.admit(&user.name, Instant::now())?;
        Ok(Self { user, proof, turn })
    }
}

impl FromRequestParts<Shared> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, server: &Shared) -> Result<Self, Failure> {
        match Self::of(&request.headers, server).await? {
            Self { proof: Proof::Credential { payload }, .. } if payload != READ_PAYLOAD => {
                Err(Failure::unauthorized(NOT_FOR_BURSAR))
            }
            caller => Ok(caller),
        }
    }
}
