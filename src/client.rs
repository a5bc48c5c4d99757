//! The HTTP client, with which the command asks a server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::{Method, Request, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use crate::input::read_text;
use crate::office::{self, Order};
use crate::policy::services::Url;
use crate::protocol::{
    API_ROOT, ErrorBody, IDEMPOTENCY_KEY, Link, READ_PAYLOAD, REQUEST_TIMEOUT, munge_command, write_payload,
};
use crate::reports::{ErrorKind, Listing, Paging, Report, quote};
use crate::slurm_token::SlurmToken;
use crate::{certificates, secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: u64 = 256 << 20;
/// A request is sent at most this many times while the server answers "too many requests".
const MOST_TRIES: u32 = 5;

/// How the command proves who its user is.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    #[default]
    Munge,
    /// It uses a token from `scontrol token`.
    Jwt,
}

/// The settings in `client.toml`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub server: Option<String>,
    /// A file with the certificate authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub auth: Auth,
    pub munge_socket: Option<PathBuf>,
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = || path.display().to_string();
        let config: Self = toml::from_str(&read_text(path).with_context(name)?).with_context(name)?;
        let anchored = |own: Option<PathBuf>| own.map(|own| path.with_file_name("").join(own));
        Ok(Self { ca_file: anchored(config.ca_file), munge_socket: anchored(config.munge_socket), ..config })
    }
}

/// The server has refused a query. Its API gives only the kind of error and a message.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct QueryError {
    pub kind: ErrorKind,
    pub message: String,
}

pub struct Client {
    url: String,
    agent: ureq::Agent,
    auth: Auth,
    munge_socket: Option<PathBuf>,
}

/// One request to the server.
struct Call {
    method: Method,
    route: String,
    body: Vec<u8>,
    /// The payload of its credential.
    payload: String,
    /// Only a write has an idempotency key.
    key: Option<String>,
}

impl Call {
    fn reading(method: Method, route: String, body: Vec<u8>) -> Self {
        Self { method, route, body, payload: READ_PAYLOAD.into(), key: None }
    }

    fn effect_of_no_answer(&self) -> String {
        match &self.key {
            Some(key) => format!("it may or may not have been done, so repeat it with --idempotency-key={key}"),
            None => "no figures are known without it".into(),
        }
    }
}

/// A credential is good for one request.
fn munge_credential(socket: Option<&Path>, payload: &str) -> anyhow::Result<String> {
    let output = munge_command("munge", socket).args(["--string", payload]).output().context("cannot run `munge`")?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Client {
    pub fn new(url: &str, config: Config) -> anyhow::Result<Self> {
        let url = Url::try_from(url.trim_end_matches('/').trim_end_matches(API_ROOT).to_owned())
            .map_err(|expected| anyhow!("cannot use `{url}` as the server: {expected}"))?;
        let roots = match &config.ca_file {
            Some(path) => certificates::read(path)?,
            None if url.0.starts_with("https:") => certificates::of_system(),
            None => Vec::new(),
        };
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).build();
        // A credential must reach only the server, so web proxies and redirects are not used.
        let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).tls_config(tls);
        let agent = agent.http_status_as_error(false).timeout_connect(Some(CONNECT_TIMEOUT));
        let agent = agent.timeout_global(Some(REQUEST_TIMEOUT)).build().new_agent();
        Ok(Self { url: url.0, agent, auth: config.auth, munge_socket: config.munge_socket })
    }

    pub fn list<Q: Listing>(&self, query: &Q) -> anyhow::Result<Report<Vec<Q::Row>>> {
        Paging::all_pages(Paging::MOST_ROWS, |paging| self.page(query, paging))
    }

    pub fn page<Q: Listing>(&self, query: &Q, paging: &Paging) -> anyhow::Result<Report<Vec<Q::Row>>> {
        let route =
            format!("{}?{}&{}", Q::ROUTE, serde_urlencoded::to_string(paging)?, serde_urlencoded::to_string(query)?);
        self.ask(&Call::reading(Method::GET, route, Vec::new()))
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, query: &impl Serialize) -> anyhow::Result<T> {
        self.ask(&Call::reading(Method::GET, format!("{route}?{}", serde_urlencoded::to_string(query)?), Vec::new()))
    }

    /// A write without a `key` gets a random one, with which the user can repeat it if its answer is lost.
    pub fn submit<R: office::Request>(
        &self,
        order: &Order<R>,
        key: Option<&str>,
    ) -> anyhow::Result<Report<R::Outcome>> {
        let (body, key) = (serde_json::to_vec(order)?, key.map_or_else(secret::random, |key| Ok(key.into()))?);
        let payload = write_payload(R::ROUTE, &body, Some(&key));
        self.ask(&Call { method: Method::POST, route: R::ROUTE.into(), body, payload, key: Some(key) })
    }

    pub fn quote(&self, query: &quote::Query) -> anyhow::Result<Report<quote::Quote>> {
        self.ask(&Call::reading(Method::POST, "quote".into(), serde_json::to_vec(query)?))
    }

    /// Gets a link that signs a browser in, and the number of seconds for which it is valid.
    pub fn link(&self) -> anyhow::Result<(String, i64)> {
        let call = Call::reading(Method::POST, Link::ROUTE.into(), Vec::new());
        let Link { url, path, seconds } = self.ask(&Call { payload: Link::payload(), ..call })?;
        Ok((format!("{}{path}", url.as_ref().unwrap_or(&self.url).trim_end_matches('/')), seconds))
    }

    /// Makes the Authorization header of one request.
    fn authorization(&self, payload: &str) -> anyhow::Result<String> {
        let url = &self.url;
        match self.auth {
            Auth::Munge => match munge_credential(self.munge_socket.as_deref(), payload) {
                Ok(credential) => Ok(format!("Munge {credential}")),
                Err(error) => Err(anyhow!(
                    "cannot ask the server {url} without a MUNGE credential: {error:#}; on a cluster that has no MUNGE, \
                     set auth = \"jwt\" in client.toml"
                )),
            },
            Auth::Jwt => match SlurmToken::from_scontrol() {
                Ok(token) => Ok(format!("Slurm {}", token.credential(payload)?)),
                Err(error) => Err(anyhow!(
                    "cannot ask the server {url} without a token from Slurm: {error:#}; slurmctld must be up, with \
                     AuthAltTypes=auth/jwt"
                )),
            },
        }
    }

    fn exchange(
        &self,
        call @ Call { method, route, body, payload, key }: &Call,
    ) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let url = &self.url;
        let request = Request::builder().method(method).uri(format!("{url}{API_ROOT}/{route}"));
        let mut request = request.header("Authorization", self.authorization(payload)?);
        if let Some(key) = key {
            request = request.header(IDEMPOTENCY_KEY, key);
        }
        let answer = self.agent.run(request.header("Content-Type", "application/json").body(&body[..])?).and_then(
            |mut answer| Ok((answer.status(), answer.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec()?)),
        );
        answer.map_err(|error| {
            let next = certificates::advice(&error.to_string(), "client.toml");
            anyhow!("cannot reach the server {url}: {error}; {}", next.unwrap_or_else(|| call.effect_of_no_answer()))
        })
    }

    /// A query that the server refuses gives a [`QueryError`].
    fn ask<T: DeserializeOwned>(&self, call: &Call) -> anyhow::Result<T> {
        let mut tries = 1;
        let (status, answer) = loop {
            let (status, answer) = self.exchange(call)?;
            if status != StatusCode::TOO_MANY_REQUESTS || tries == MOST_TRIES {
                break (status, answer);
            }
            tries += 1;
            std::thread::sleep(Duration::from_secs(1));
        };
        let url = &self.url;
        if status.is_success() {
            return serde_json::from_slice(&answer).with_context(|| format!("{url} does not answer as bursar would"));
        }
        let kind = match status {
            StatusCode::BAD_REQUEST => Some(ErrorKind::BadQuery),
            StatusCode::FORBIDDEN => Some(ErrorKind::Forbidden),
            StatusCode::NOT_FOUND => Some(ErrorKind::NotFound),
            StatusCode::UNPROCESSABLE_ENTITY => Some(ErrorKind::Refused),
            _ => None,
        };
        Err(match (kind, serde_json::from_slice(&answer)) {
            (Some(kind), Ok(ErrorBody { error, .. })) => QueryError { kind, message: error }.into(),
            (None, Ok(ErrorBody { error, .. })) => anyhow!("the server {url} gives no answer: {error}"),
            (_, Err(_)) => anyhow!(
                "{url} answers {status}: the server is down, or that is not its address; {}",
                call.effect_of_no_answer()
            ),
        })
    }
}
