//! Each function gives any input to one of our parsers and uses what comes out. A panic is a finding.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, Mac};
use jiff::tz::TimeZone;

use crate::admission::JobMove;
use crate::calendar::Calendar;
use crate::history::sacct::{self, Row};
use crate::job::{
    Behaviour, BillingWeights, Combination, NodeNames, NodeSet, Sizing, SizingContext, Submission, TimeLimit,
};
use crate::job::{begin, constraint, mail_type, sbatch, spelling};
use crate::plugin::note::{Note, with_note};
use crate::policy::expr::{Context, Expression, Facts, Funds, Kind, Needs, Scope, Template};
use crate::slurm_token::verify;

/// A zone with clock changes.
fn calendar() -> Calendar {
    Calendar { zone: TimeZone::get("Europe/Rome").unwrap() }
}

pub fn expressions(text: &str) {
    let (job, calendar) = (Submission::default(), calendar());
    let facts = Facts {
        job: &job,
        account: "a",
        user: "ann",
        partition: "booster",
        qos: "normal",
        resources: &spelling::tres("cpu=8,mem=6G,node=2,gres/gpu:a100=4").unwrap(),
        tasks: 8,
        time_limit: TimeLimit::Minutes(90),
        preemptible: false,
        billing: crate::job::Billing::Known(12),
        usage_factor: 0.5,
        time: 1_782_858_600,
        calendar: &calendar,
        is_update: false,
        by_root: false,
        funds: Funds::default(),
        groups: None,
        outcome: None,
    };
    let mut list = |_: &str| Ok("ann\n".to_owned());
    for (scope, kind) in [(Scope::Rule, Kind::Duration), (Scope::Tariff, Kind::Number), (Scope::Discount, Kind::Truth)]
    {
        let mut context =
            Context { scope, needs: Needs::default(), partitions: &[], warnings: Vec::new(), list: &mut list };
        match Expression::setting(text, kind, &mut context) {
            Ok(expression) => assert!(expression.number(&facts).is_finite()),
            Err(error) => assert!(text.is_char_boundary(error.offset)),
        }
        match Template::compile(text, &mut context) {
            Ok(template) => drop(template.message(&facts)),
            Err(error) => assert!(text.is_char_boundary(error.offset)),
        }
    }
}

/// What is read must read the same once it is written again.
pub fn spellings(text: &str) {
    if let Some(seconds) = spelling::seconds(text) {
        assert_eq!(spelling::seconds(&spelling::clock(seconds)), Some(seconds));
    }
    // A float represents every count up to this one exactly.
    if let Some(megabytes) = spelling::megabytes(text).filter(|megabytes| *megabytes < 1 << 53) {
        assert_eq!(spelling::megabytes(&spelling::memory(megabytes)), Some(megabytes));
    }
    if let Some(resources) = spelling::tres(text) {
        assert_eq!(spelling::tres(&resources.to_string()), Some(resources));
    }
    assert_ne!(spelling::array_tasks(text), Some(0));
    let _ = (spelling::time_limit(text), spelling::count(text), spelling::gres(text).count(), spelling::hosts(text));
}

/// The first line is a command line, and the whole is a script.
pub fn sbatch(text: &str) {
    let from_line = sbatch::from_line(text.lines().next().unwrap_or(""));
    let from_script = sbatch::CommandLine::default().submissions(text, Behaviour::LATEST, |_| None);
    for job in from_line.into_iter().chain(from_script).flatten() {
        let _ = (job.time_limit(), Sizing::of(&job, &SizingContext::default(), &|_| 0).resources.in_words());
    }
}

pub fn sacct(bytes: &[u8]) {
    let mut last_line = 0;
    let _ = sacct::read(bytes, &calendar(), |line, row| {
        assert!(std::mem::replace(&mut last_line, line) <= line);
        if let Row::Ended(ended) = row {
            let (run, outcome) = (&ended.run, &ended.outcome);
            assert!((0..=outcome.end).contains(&run.key.start) && run.resources.cpus > 0 && !run.account.is_empty());
            assert!(outcome.seconds <= (outcome.end - run.key.start) as u64 + 3600);
        }
        ControlFlow::Continue(())
    });
}

/// The fields of a request that the hooks read, and the partition's weights.
pub fn fields(text: &str) {
    let (now, zone) = (1_782_858_600, calendar().zone);
    if let Some(time) = begin::parse(text, now, &zone) {
        assert_eq!(begin::parse(&begin::written(time.as_second()), now, &zone), Some(time));
    }
    if let Some(bits) = mail_type::bits(text).filter(|bits| *bits != 0) {
        assert_eq!(mail_type::bits(&mail_type::names(bits)), Some(bits));
    }

    let features = [("a", 0..4), ("b", 4..8), ("ib", 2..6)];
    let features: BTreeMap<_, _> = features.map(|(name, nodes)| (name.into(), NodeSet::from_iter([nodes]))).into();
    let narrower = constraint::nodes(&format!("({text})&a"), &features);
    if let (Some(nodes), Some(narrower)) = (constraint::nodes(text, &features), narrower) {
        assert_eq!(narrower, nodes.intersection(&features["a"]));
    }
    assert!(constraint::counts(text).count() <= text.matches('*').count());

    let names = NodeNames::new((0..).zip(["n08", "n09", "n10", "n9", "r1n1", "r1n2", "r2n1", "login", "g1x", "g2x"]));
    if let Some(nodes) = names.find(text).filter(|nodes| !nodes.is_empty()) {
        assert_eq!(names.find(&names.list(&nodes)), Some(nodes));
    }

    let (weights, licenses) = text.split_once('\n').unwrap_or((text, ""));
    let resources = spelling::tres("cpu=8,mem=6G,node=2,gres/gpu:a100=4").unwrap();
    for combination in [Combination::Sum, Combination::MaxTres, Combination::MaxTresGres] {
        let Some(weights) = BillingWeights::parse(weights, combination) else { continue };
        // The controller leaves the weights in the ledger, for `quote`.
        let stored: BillingWeights = serde_json::from_str(&serde_json::to_string(&weights).unwrap()).unwrap();
        assert_eq!(stored.weighted().count(), weights.weighted().count());
        let _ = weights.billing(&resources, licenses);
    }
}

/// The notes in `SystemComment` and `AdminComment` are read back as they were written, and can be taken out.
pub fn notes(text: &str) {
    if let Some(note) = Note::read(text) {
        assert_eq!(Note::read(&with_note(text, Some(&note))), Some(note));
    }
    let note = Note::overridden(crate::billing::Amount(7), 1, text);
    assert_eq!(Note::read(&with_note(text, Some(&note))), Some(note));

    if let Some(moved) = JobMove::read(text) {
        assert_eq!(JobMove::read(&JobMove::in_comment(text, Some(&moved))), Some(moved));
    }
    assert_eq!(JobMove::read(&JobMove::in_comment(text, None)), None);
}

/// The text is taken as a credential, and then as the claims and the message of one that is truly signed.
pub fn credentials(text: &str) {
    assert!(verify(text, b"key").is_none());
    let sign = |key: &[u8], text: &str| {
        Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes()
    };
    let Some((claims, message)) = text.split_once('\n') else { return };
    let (token, encoded) =
        (format!("e30.{}", BASE64_URL_SAFE_NO_PAD.encode(claims)), BASE64_URL_SAFE_NO_PAD.encode(message));
    let tag = BASE64_URL_SAFE_NO_PAD.encode(sign(&sign(b"key", &token), &encoded));
    let credential = format!("{token}.{encoded}.{tag}");
    if let Some(verified) = verify(&credential, b"key") {
        assert!(message.ends_with(&verified.payload));
    }
    assert!(verify(&credential, b"another key").is_none());
}
