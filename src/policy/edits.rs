//! Compares the grants and caps of two policies, so that the history can tell of an edit.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Policy;
use super::decisions::{CapChange, Effect, GrantChange};
use super::grant::{Grant, Home, Portion};
use crate::job::Name;

/// The grants and caps in a policy's files. The ledger keeps those that were last in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocations {
    grants: Vec<InFile<Grant>>,
    caps: Vec<InFile<Cap>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct InFile<T> {
    file: Arc<Path>,
    #[serde(flatten)]
    entry: T,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cap {
    account: Name,
    user: Name,
    pool: Option<Name>,
    limit: Portion,
}

/// One difference between two policies.
pub struct FileEdit {
    pub file: Arc<Path>,
    pub effect: Effect,
}

fn grants_of(policy: &Policy) -> impl Iterator<Item = InFile<&Grant>> {
    policy.accounts.own_grants().filter_map(|grant| match &grant.home {
        Home::Policy(place) => Some(InFile { file: place.file.clone(), entry: &**grant }),
        _ => None,
    })
}

fn caps_of(policy: &Policy) -> impl Iterator<Item = InFile<Cap>> {
    policy.accounts.iter().flat_map(|(_, account)| {
        account.caps.iter().map(|cap| InFile {
            file: account.place.file.clone(),
            entry: Cap {
                account: account.name.clone(),
                user: cap.user.clone(),
                pool: cap.pool.clone(),
                limit: cap.limit,
            },
        })
    })
}

impl Allocations {
    /// `policy` must be as it is written.
    pub fn of(policy: &Policy) -> Self {
        let copy = |InFile { file, entry }: InFile<&Grant>| InFile {
            file,
            entry: Grant { home: Home::default(), ..entry.clone() },
        };
        Self { grants: grants_of(policy).map(copy).collect(), caps: caps_of(policy).collect() }
    }

    /// It differs whenever [`Self::of`] does, and takes no copy of the grants.
    pub fn digest_of(policy: &Policy) -> serde_json::Result<String> {
        let mut hash = Sha256::new();
        grants_of(policy).try_for_each(|grant| serde_json::to_writer(&mut hash, &grant))?;
        caps_of(policy).try_for_each(|cap| serde_json::to_writer(&mut hash, &cap))?;
        Ok(format!("{:x}", hash.finalize()))
    }

    /// Tells of a policy with no earlier one to compare it with. It is `None` if there is nothing to tell.
    pub fn first_seen(&self) -> Option<Effect> {
        (*self != Self::default()).then_some(Effect::FirstPolicy { grants: self.grants.len(), caps: self.caps.len() })
    }

    pub fn edits_since(&self, earlier: &Self) -> Vec<FileEdit> {
        let mut edits = Vec::new();
        let grant_keys: [fn(&Grant) -> Option<String>; 4] = [
            |grant| serde_json::to_string(grant).ok(),
            |grant| Some(format!("{} {}", grant.account, grant.id.as_ref()?)),
            |grant| Some(format!("{} {} {}", grant.account, grant.pool, grant.start)),
            |grant| Some(format!("{} {} {}", grant.account, grant.pool, grant.end)),
        ];
        for (file, before, after) in differences(&earlier.grants, &self.grants, &grant_keys) {
            edits.push(FileEdit { file, effect: Effect::PolicyGrant(GrantChange::new(before, after)) });
        }
        let cap_key = |cap: &Cap| Some(format!("{} {} {:?}", cap.account, cap.user, cap.pool));
        for (file, before, after) in differences(&earlier.caps, &self.caps, &[cap_key]) {
            let Some(Cap { account, user, pool, .. }) = after.or(before).cloned() else { continue };
            let [before, after] = [before, after].map(|cap| cap.map(|cap| cap.limit));
            let change = CapChange { account, user, pool, before, after, is_by_manager: false };
            edits.push(FileEdit { file, effect: Effect::PolicyCap(change) });
        }
        edits
    }
}

/// Pairs old and new entries by each of `keys` in turn, and lists the pairs that differ and the entries that are left.
fn differences<'a, T: PartialEq>(
    old: &'a [InFile<T>],
    new: &'a [InFile<T>],
    keys: &[fn(&T) -> Option<String>],
) -> Vec<(Arc<Path>, Option<&'a T>, Option<&'a T>)> {
    let (mut old, mut new): (Vec<&InFile<T>>, Vec<&InFile<T>>) = (old.iter().collect(), new.iter().collect());
    let mut found = Vec::new();
    for key in keys {
        let mut by_key: BTreeMap<Option<String>, Vec<&InFile<T>>> = BTreeMap::new();
        for one in old {
            by_key.entry(key(&one.entry)).or_default().push(one);
        }
        new.retain(|after| {
            let Some(before) = key(&after.entry).and_then(|key| by_key.get_mut(&Some(key))?.pop()) else { return true };
            if before.entry != after.entry {
                found.push((after.file.clone(), Some(&before.entry), Some(&after.entry)));
            }
            false
        });
        old = by_key.into_values().flatten().collect();
    }
    found.extend(old.into_iter().map(|gone| (gone.file.clone(), Some(&gone.entry), None)));
    found.extend(new.into_iter().map(|added| (added.file.clone(), None, Some(&added.entry))));
    found
}
