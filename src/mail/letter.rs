//! One mail to one recipient, and how it is sent exactly once.

use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::sendmail;
use crate::job::{Name, Shown};
use crate::ledger::SentNotice;
use crate::policy::services::{MailAddress, NotifyTable};
use crate::reports::Records;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Threshold,
    Expiry,
    /// A grant cannot pay for a reservation.
    Reservation,
    Statement,
}

#[derive(Serialize)]
pub struct Letter {
    pub account: Name,
    pub pool: Name,
    pub kind: Kind,
    pub to: String,
    pub subject: String,
    #[serde(skip)]
    pub(super) body: String,
    #[serde(skip)]
    pub(super) record: SentNotice,
}

/// Encodes a header's text as RFC 2047 requires, unless it is printable ASCII.
fn header_text(text: &str) -> String {
    if text.chars().all(|letter| letter == ' ' || letter.is_ascii_graphic()) {
        return text.into();
    }
    let letters: Vec<char> = text.chars().collect();
    let words =
        letters.chunks(11).map(|part| format!("=?utf-8?B?{}?=", BASE64_STANDARD.encode(String::from_iter(part))));
    words.collect::<Vec<String>>().join("\n ")
}

impl Letter {
    /// Returns false if another run has sent this letter. The letter is recorded before it is sent, so that two runs at
    /// the same time cannot both send it.
    pub fn send(&self, Records { policy, ledger }: Records<'_>) -> anyhow::Result<bool> {
        let writer = ledger.write(&policy.calendar)?;
        if ledger.has_sent(&self.record)? {
            return Ok(false);
        }
        writer.record_notice(&self.record, policy.calendar.now().time)?;
        writer.commit()?;
        if let Err(error) = self.run_sendmail(&policy.services.notify) {
            let writer = ledger.write(&policy.calendar)?;
            writer.withdraw_notice(&self.record)?;
            writer.commit()?;
            return Err(error);
        }
        Ok(true)
    }

    fn run_sendmail(&self, settings: &NotifyTable) -> anyhow::Result<()> {
        let to = MailAddress::try_from(self.to.clone())
            .map_err(|_| anyhow!("`{}` is no mail address; give one in [notify] addresses", Shown(&self.to)))?;
        let message = format!(
            "{}To: {}\nSubject: {}\nAuto-Submitted: auto-generated\nMIME-Version: 1.0\n\
             Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n{}",
            settings.from.as_ref().map(|from| format!("From: {}\n", from.0)).unwrap_or_default(),
            to.0,
            header_text(&self.subject),
            self.body
        );
        Ok(sendmail::run(settings, &to, &message)?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_subject_that_is_not_plain_is_encoded() {
        assert_eq!(["a b", "é\n"].map(super::header_text), ["a b", "=?utf-8?B?w6kK?="]);
    }
}
