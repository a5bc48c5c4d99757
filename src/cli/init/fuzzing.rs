//! Runs `init` on answers that a fuzzer has made up.

use std::path::Path;

use super::{Conf, Draft, LiveCluster, Starter, opening};
use crate::cli::slurm::MADE_UP_ANSWER;

/// Each of Slurm's commands is taken to print `answer`. Its reader passes over the lines that are meant for the others.
pub fn starter_policy(conf: &Path, answer: &str) -> String {
    MADE_UP_ANSWER.set(Some(answer.into()));
    let (live, today) = (LiveCluster::query().unwrap(), jiff::civil::date(2026, 7, 1));
    let draft = Draft::new(&live, today);
    draft.grants_sheet().unwrap();
    opening::sheet(&draft, &live, today).unwrap();
    let conf = &Conf::at(conf).unwrap_or_default();
    Starter { conf, live: &live, draft: &draft, grants_file: None, opening_file: None, today }.text()
}
