//! Records in the ledger's history how an edit of the policy has changed grants and caps.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::job::{Name, UnixTime};
use crate::ledger::{self, Ledger, Signature, Writer};
use crate::policy::{Allocations, FileEdit, Policy};

/// `written` is the policy that has come into force, as it is in the files.
pub fn record_edits(
    ledger: &Ledger,
    writer: &Writer<'_>,
    written: &Policy,
    now: UnixTime,
    mut user_name: impl FnMut(u32) -> Name,
) -> ledger::Result<()> {
    let digest = Allocations::digest_of(written)?;
    if ledger.policy_allocations_digest()?.is_some_and(|stored| stored == digest) {
        return Ok(());
    }
    let allocations = Allocations::of(written);
    let edits = match ledger.policy_allocations()? {
        Some(earlier) => allocations.edits_since(&earlier),
        None => allocations
            .first_seen()
            .map(|effect| FileEdit { file: written.path.as_path().into(), effect })
            .into_iter()
            .collect(),
    };
    for FileEdit { file, effect } in edits {
        // A file that is gone has no owner, so the main file's is named.
        let owner = [&*file, &written.path].into_iter().find_map(owner_of);
        let by = owner.map_or("unknown".into(), |uid| user_name(uid).into());
        writer.decide(effect, &Signature { by, at: now, reason: file.display().to_string() })?;
    }
    writer.set_policy_allocations(&allocations, &digest)
}

fn owner_of(file: &Path) -> Option<u32> {
    std::fs::metadata(file).ok().map(|found| found.uid())
}
