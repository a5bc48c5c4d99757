//! Takes a form that has been sent, and makes its write.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart};
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::{Action, proof_of_origin, sentence};
use crate::input::text_of;
use crate::job::counted;
use crate::office::corrections::EntryRow;
use crate::office::{self, Order, Request, apply, caps, closing, grants, suspension, transfer};
use crate::reports::{Report, history};
use crate::secret::{digest, hex_digest};
use crate::server::caller::{Caller, Proof, single};
use crate::server::failure::Failure;
use crate::server::portal::grouped;
use crate::server::state::Shared;
use crate::server::writes::{self, LARGEST_UPLOAD};

/// A result lists no more changes than this. The history has them all.
const MOST_LINES: usize = 10;

pub struct Sent {
    pub action: Action,
    /// A file's text is under `file`, in base64, because a browser would change its line ends. Its name is `file_name`.
    typed: BTreeMap<String, String>,
    pub status: StatusCode,
    /// Each error comes with the field that it is about.
    pub errors: Vec<(Option<&'static str>, String)>,
    /// What was done, in sentences.
    pub done: Vec<String>,
    pub notes: Vec<String>,
    pub preview: Option<Preview>,
}

/// What a spreadsheet would change.
pub struct Preview {
    pub changes: Vec<history::Row>,
    pub digest: String,
}

async fn read_fields(request: axum::extract::Request) -> Result<BTreeMap<String, String>, Failure> {
    if !single(request.headers(), header::CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("multipart/")) {
        let body =
            Bytes::from_request(request, &()).await.map_err(|error| Failure::new(error.status(), error.body_text()))?;
        return serde_urlencoded::from_bytes(&body).map_err(Failure::bad_request);
    }
    let unreadable = |error: axum::extract::multipart::MultipartError| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::too_large(LARGEST_UPLOAD),
        _ => Failure::bad_request(error),
    };
    let (mut parts, mut typed) =
        (Multipart::from_request(request, &()).await.map_err(Failure::bad_request)?, BTreeMap::new());
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        let (name, file_name) = (part.name().unwrap_or("").to_owned(), part.file_name().map(String::from));
        let text = text_of(&*part.bytes().await.map_err(unreadable)?).map_err(Failure::bad_request)?;
        if text.len() > LARGEST_UPLOAD {
            return Err(Failure::too_large(LARGEST_UPLOAD));
        }
        typed.insert(name, if file_name.is_some() { BASE64_URL_SAFE_NO_PAD.encode(text) } else { text });
        if let Some(file_name) = file_name {
            typed.insert("file_name".into(), file_name);
        }
    }
    Ok(typed)
}

fn check_is_from_browser(caller: &Caller, headers: &HeaderMap) -> Result<(), Failure> {
    // A credential for reading must not become one for writing.
    if !matches!(caller.proof, Proof::Session | Proof::Proxy) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "a form is for a browser that is signed in; a program uses the API",
        ));
    }
    match headers.get("sec-fetch-site") {
        Some(site) if site != "same-origin" && site != "none" => {
            Err(Failure::new(StatusCode::FORBIDDEN, "this form came from another site, so nothing was changed"))
        }
        _ => Ok(()),
    }
}

/// An error in what was typed is part of the result, so that the page can show it beside its field.
pub async fn receive(server: &Shared, caller: &Caller, request: axum::extract::Request) -> Result<Sent, Failure> {
    check_is_from_browser(caller, request.headers())?;
    let typed = read_fields(request).await?;
    let given = |name: &str| typed.get(name).map_or("", String::as_str);
    if digest(given("proof")) != digest(&proof_of_origin(server, caller)) {
        let cause = "this form is from another site, or from before the server was restarted, so nothing was changed; \
                     load its page again";
        return Err(Failure::new(StatusCode::FORBIDDEN, cause));
    }
    let action = Action::from_str(given("action"), false).map_err(|_| Failure::bad_request("there is no such form"))?;
    let mut sent = Sent {
        action,
        typed,
        status: StatusCode::OK,
        errors: Vec::new(),
        done: Vec::new(),
        notes: Vec::new(),
        preview: None,
    };
    let fields = sent.read();
    if !sent.has_failed() {
        sent.perform(server, caller, fields).await?;
    }
    Ok(sent)
}

fn decisions_in_words(report: &Report<Vec<history::Row>>) -> Vec<String> {
    let line = |row: &history::Row| match &row.account {
        Some(account) => sentence(&format!("{} for {account}: {}", row.what, row.change)),
        None => sentence(&row.change),
    };
    match report.data.len() {
        0 => vec!["Nothing changes.".into()],
        1..=MOST_LINES => report.data.iter().map(line).collect(),
        count => vec![format!("Entered {}. The history lists them.", counted(count as u64, "decision"))],
    }
}

fn transfer_in_words(report: &Report<Vec<EntryRow>>) -> Vec<String> {
    let line = |(row, verb): (&EntryRow, &str)| {
        let (amount, unit) = (grouped(row.amount.max(-row.amount)), report.unit_of(&row.pool));
        format!(
            "{} {verb} {amount} {unit}, and its budget is now {}.",
            row.account,
            grouped(row.budget.unwrap_or_default())
        )
    };
    report.data.iter().zip(["gave", "got"]).map(line).collect()
}

impl Sent {
    pub fn typed(&self, name: &str) -> &str {
        self.typed.get(name).map_or("", String::as_str)
    }

    pub fn has_failed(&self) -> bool {
        !self.errors.is_empty()
    }

    pub(super) fn error_in(&self, name: &str) -> Option<String> {
        self.errors.iter().find(|(field, _)| *field == Some(name)).map(|(_, error)| error.clone())
    }

    fn fail(&mut self, status: StatusCode, field: Option<&'static str>, cause: &str) {
        self.status = status;
        self.errors.push((field, sentence(cause)));
    }

    fn read(&mut self) -> Map<String, Value> {
        let mut fields = Map::new();
        for field in self.action.fields() {
            match field.read(self.typed(field.name)) {
                Ok(Some(value)) => _ = fields.insert(field.name.into(), value),
                Ok(None) => {}
                Err(cause) => self.fail(StatusCode::BAD_REQUEST, Some(field.name), &cause),
            }
        }
        if let Some(file) = fields.get_mut("file") {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(self.typed("file")).unwrap_or_default();
            *file = json!({"name": self.typed("file_name"), "text": String::from_utf8_lossy(&bytes)});
        }
        fields.insert("dry_run".into(), (self.action == Action::Upload).into());
        fields
    }

    async fn perform(&mut self, server: &Shared, caller: &Caller, fields: Map<String, Value>) -> Result<(), Failure> {
        let report = match self.action {
            Action::Transfer => {
                let report = self.write::<transfer::Transfer>(server, caller, fields).await?;
                self.done = report.iter().flat_map(transfer_in_words).collect();
                return Ok(());
            }
            Action::Upload => {
                let report = self.write::<apply::Apply>(server, caller, fields).await?;
                self.preview =
                    report.map(|report| Preview { digest: apply::digest_of(&report.data), changes: report.data });
                return Ok(());
            }
            Action::Confirm => self.write::<apply::Apply>(server, caller, fields).await?,
            Action::Cap => self.write::<caps::SetCap>(server, caller, fields).await?,
            Action::AddGrant => self.write::<grants::Add>(server, caller, fields).await?,
            Action::ChangeGrant => self.write::<grants::Change>(server, caller, fields).await?,
            Action::Suspend => self.write::<suspension::Suspend>(server, caller, fields).await?,
            Action::Resume => self.write::<suspension::Resume>(server, caller, fields).await?,
            Action::Close => self.write::<closing::Close>(server, caller, fields).await?,
        };
        self.done = report.iter().flat_map(decisions_in_words).collect();
        Ok(())
    }

    /// `None` means that the write was refused.
    async fn write<R: Request>(
        &mut self,
        server: &Shared,
        caller: &Caller,
        fields: Map<String, Value>,
    ) -> Result<Option<Report<R::Outcome>>, Failure> {
        // Somebody may go back to a form and send it with other values, which is a new write.
        let key = hex_digest(format!("{} {} {}", self.typed("key"), R::ROUTE, json!(fields)).as_bytes());
        let result = match Order::<R>::from_json(fields) {
            Ok(order) => writes::submit(server, caller, order, Some(key)).await?,
            Err(error) => Err(error),
        };
        match result {
            Ok(report) => {
                self.notes = report.notes.iter().map(|note| sentence(note)).collect();
                return Ok(Some(report));
            }
            Err(office::Error::Rows(problems)) => {
                self.status = StatusCode::UNPROCESSABLE_ENTITY;
                self.errors.extend(problems.0.iter().map(|problem| (None, problem.to_string())));
            }
            Err(error) => {
                let failure = Failure::from(error);
                self.fail(failure.status, failure.field, &failure.message);
            }
        }
        Ok(None)
    }
}
