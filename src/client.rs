//! The HTTP client, with which the command asks a server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use ureq::http::{Method, Request, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use crate::input::read_text;
use crate::policy::services::Url;
use crate::protocol::{API_ROOT, ErrorBody, Link, MUNGE_PAYLOAD, REQUEST_TIMEOUT, munge_command};
use crate::reports::{ErrorKind, Listing, Paging, Report, quote};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: u64 = 256 << 20;
/// A request is sent at most this many times while the server answers "too many requests".
const MOST_TRIES: u32 = 5;

/// The settings in `client.toml`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub server: Option<String>,
    /// A file with the certificate authorities to trust, in place of the public ones.
    pub ca_file: Option<PathBuf>,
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
    munge_socket: Option<PathBuf>,
}

fn authorities(path: &Path) -> anyhow::Result<RootCerts> {
    let items: Vec<PemItem<'_>> = ureq::tls::parse_pem(&std::fs::read(path)?).collect::<Result<_, _>>()?;
    let certificates: Vec<_> = items
        .into_iter()
        .filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None })
        .collect();
    anyhow::ensure!(!certificates.is_empty(), "it has no certificate in PEM form");
    Ok(RootCerts::new_with_certs(&certificates))
}

/// A credential is good for one request.
fn munge_credential(socket: Option<&Path>) -> anyhow::Result<String> {
    let output =
        munge_command("munge", socket).args(["--string", MUNGE_PAYLOAD]).output().context("cannot run `munge`")?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Client {
    pub fn new(url: &str, config: Config) -> anyhow::Result<Self> {
        let url = Url::try_from(url.trim_end_matches('/').trim_end_matches(API_ROOT).to_owned())
            .map_err(|expected| anyhow!("cannot use `{url}` as the server: {expected}"))?;
        let roots = config.ca_file.map(|path| authorities(&path).with_context(|| path.display().to_string()));
        let tls = TlsConfig::builder().root_certs(roots.transpose()?.unwrap_or(RootCerts::WebPki)).build();
        // A credential must reach only the server, so web proxies and redirects are not used.
        let agent = ureq::Agent::config_builder().proxy(None).max_redirects(0).tls_config(tls);
        let agent = agent.http_status_as_error(false).timeout_connect(Some(CONNECT_TIMEOUT));
        let agent = agent.timeout_global(Some(REQUEST_TIMEOUT)).build().new_agent();
        Ok(Self { url: url.0, agent, munge_socket: config.munge_socket })
    }

    pub fn list<Q: Listing>(&self, query: &Q) -> anyhow::Result<Report<Vec<Q::Row>>> {
        let filters = serde_urlencoded::to_string(query)?;
        Paging::all_pages(Paging::MOST_ROWS, |paging| {
            let route = format!("{}?{}&{filters}", Q::ROUTE, serde_urlencoded::to_string(paging)?);
            self.ask(Method::GET, &route, &[])
        })
    }

    pub fn quote(&self, query: &quote::Query) -> anyhow::Result<Report<quote::Quote>> {
        self.post("quote", query)
    }

    /// Gets a link that signs a browser in, and the number of seconds for which it is valid.
    pub fn link(&self) -> anyhow::Result<(String, i64)> {
        let Link { url, path, seconds } = self.post("link", &())?;
        Ok((format!("{}{path}", url.as_ref().unwrap_or(&self.url).trim_end_matches('/')), seconds))
    }

    fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> anyhow::Result<T> {
        self.ask(Method::POST, route, &serde_json::to_vec(body)?)
    }

    fn exchange(&self, method: &Method, route: &str, body: &[u8]) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let url = &self.url;
        let credential = munge_credential(self.munge_socket.as_deref())
            .map_err(|error| anyhow!("cannot ask the server {url} without a MUNGE credential: {error:#}"))?;
        let request = Request::builder().method(method).uri(format!("{url}{API_ROOT}/{route}"));
        let request = request.header("Authorization", format!("Munge {credential}"));
        let answer =
            self.agent.run(request.header("Content-Type", "application/json").body(body)?).and_then(|mut answer| {
                Ok((answer.status(), answer.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec()?))
            });
        answer.map_err(|error| anyhow!("cannot reach the server {url}: {error}; no figures are known without it"))
    }

    /// A query that the server refuses gives a [`QueryError`].
    fn ask<T: DeserializeOwned>(&self, method: Method, route: &str, body: &[u8]) -> anyhow::Result<T> {
        let mut tries = 1;
        let (status, answer) = loop {
            let (status, answer) = self.exchange(&method, route, body)?;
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
        Err(match (status, serde_json::from_slice(&answer)) {
            (StatusCode::BAD_REQUEST, Ok(ErrorBody { error })) => {
                QueryError { kind: ErrorKind::BadQuery, message: error }.into()
            }
            (StatusCode::FORBIDDEN, Ok(ErrorBody { error })) => {
                QueryError { kind: ErrorKind::Forbidden, message: error }.into()
            }
            (StatusCode::NOT_FOUND, Ok(ErrorBody { error })) => {
                QueryError { kind: ErrorKind::NotFound, message: error }.into()
            }
            (_, Ok(ErrorBody { error })) => anyhow!("the server {url} gives no answer: {error}"),
            (_, Err(_)) => anyhow!("{url} answers {status}: the server is down, or that is not its address"),
        })
    }
}
