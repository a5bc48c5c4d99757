//! Sends requests to the API and the portal, and checks who has changed the ledger.

use axum::body::Body;
use axum::http::{Request, StatusCode, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::may_name_other_files;
use super::site::{POLICY, PROXY_SECRET, START, Site, write};
use crate::input::text_of;
use crate::protocol::IDEMPOTENCY_KEY;
use crate::secret::hex_digest;

const MOST_REQUESTS: usize = 6;
const MAY_WRITE: [&str; 3] = ["office-token", "office", "manager"];

/// Cursors and uploads are in base64, which mutation would only spoil. So an input has them as `<<text>>`.
fn with_base64(text: &str) -> String {
    let mut parts = text.split("<<");
    let mut encoded = parts.next().unwrap_or("").to_owned();
    for part in parts {
        let (inside, after) = part.split_once(">>").unwrap_or((part, ""));
        encoded += &(BASE64_URL_SAFE_NO_PAD.encode(inside) + after);
    }
    encoded
}

fn request(who: &str, method: &str, address: &str, key: Option<&str>, body: &str) -> Option<Request<Body>> {
    let mut request = Request::builder().method(method).uri(with_base64(address));
    request = match who {
        "office-token" => request.header(header::AUTHORIZATION, format!("Bearer {}", START.office_token)),
        "reader-token" => request.header(header::AUTHORIZATION, format!("Bearer {}", START.reader_token)),
        "office" | "manager" | "member" => request.header("X-User", who).header("X-Bursar-Proxy-Secret", PROXY_SECRET),
        made_up => request.header(header::AUTHORIZATION, format!("Bearer {made_up}")).header(header::COOKIE, made_up),
    };
    if let Some(key) = key {
        request = request.header(IDEMPOTENCY_KEY, key);
    }
    if body.starts_with("--") {
        request = request.header(header::CONTENT_TYPE, "multipart/form-data; boundary=B");
    }
    let body = with_base64(body).replace("PROOF", &hex_digest(format!("{who} ").as_bytes()));
    // That page would run Slurm's commands.
    request.body(body.into()).ok().filter(|request: &Request<Body>| request.uri().path() != "/nodes")
}

/// The first line is `WHO METHOD ADDRESS [IDEMPOTENCY_KEY]`, and the rest is the body. Says whether the ledger has changed.
fn send(site: &Site, text: &str) -> bool {
    let (head, body) = text.split_once('\n').unwrap_or((text, ""));
    let [who, method, address, ref key @ ..] = head.splitn(4, ' ').collect::<Vec<&str>>()[..] else { return false };
    let (key, before) = (key.first().copied(), site.ledger());
    let Some(first) = request(who, method, address, key, body) else { return false };
    let is_api = first.uri().path().starts_with("/api/");
    let (status, answer) = site.answer(first);
    assert!(!status.is_server_error(), "{status}: {answer}");
    assert!(is_api || !status.is_success() || address.contains("/download") || !answer.contains("<script"), "{answer}");
    let after = site.ledger();
    if after == before {
        return false;
    }
    let is_dry_run = serde_json::from_str::<Value>(body).is_ok_and(|fields| fields["dry_run"] == true);
    assert!(MAY_WRITE.contains(&who) && method == "POST" && !is_dry_run, "{head} has changed the ledger");
    assert!(status.is_success(), "a write got {status}, and has changed the ledger: {answer}");
    if key.is_some() || !is_api {
        let (status, answer) = site.answer(request(who, method, address, key, body).unwrap());
        assert!(status.is_success() && site.ledger() == after, "a repeated write got {status}: {answer}");
    }
    true
}

fn read_the_books(site: &Site) {
    for address in
        ["/api/v1/balance", "/api/v1/grants", "/api/v1/history", "/api/v1/report?by=grant", "/project?account=a"]
    {
        let (status, answer) = site.answer(request("office", "GET", address, None, "").unwrap());
        assert_eq!(status, StatusCode::OK, "{address}: {answer}");
    }
}

/// A line `%%` stands between two requests.
pub fn script(text: &str) {
    static CAN_WRITE: std::sync::Once = std::sync::Once::new();
    // If no write got through, every other check would pass.
    CAN_WRITE.call_once(|| {
        let site = Site::new(START.policy.clone());
        assert!(send(&site, "office-token POST /api/v1/suspend\n{\"account\": \"a\", \"reason\": \"r\"}"));
        assert!(send(&site, "office POST /office\nproof=PROOF&action=resume&account=a&reason=r"));
    });
    let site = Site::new(START.policy.clone());
    let mut has_written = false;
    for request in text.split("\n%%\n").take(MOST_REQUESTS) {
        has_written |= send(&site, request);
    }
    if has_written {
        read_the_books(&site);
    }
}

/// Asks for figures and a verdict. Another policy may refuse each, so only a panic counts.
fn try_policy(site: &Site) {
    let job = json!({"arguments": ["-A", "a", "-p", "cpu", "-n4", "--gres=gpu:1", "-t", "90"], "user": "member"});
    for (method, address) in [("GET", "/api/v1/balance"), ("GET", "/api/v1/saldo"), ("POST", "/api/v1/quote")] {
        site.answer(request("office-token", method, address, None, &job.to_string()).unwrap());
    }
}

pub fn policy(text: &str) {
    // An escape could spell a path too.
    if may_name_other_files(text) || text.contains('\\') {
        return;
    }
    let path = write("candidate.toml", text);
    if let Some(site) = Site::with_policy(&path) {
        // This runs the policy's examples.
        let _ = crate::cli::check_policy(&path, None);
        try_policy(&site);
    }
}

/// The bytes are an included sheet of grants, and the file of `grant apply` and of `adjust`.
pub fn sheets(bytes: &[u8]) {
    write("grants.csv", bytes);
    if let Some(site) = Site::with_policy(&write("candidate.toml", format!("include = ['grants.csv']\n{POLICY}"))) {
        try_policy(&site);
    }
    let Ok(text) = text_of(bytes) else { return };
    let body = json!({"file": {"name": "sheet.csv", "text": text}, "reason": "r"});
    script(&["grant/apply", "adjust"].map(|route| format!("office-token POST /api/v1/{route}\n{body}")).join("\n%%\n"));
}
