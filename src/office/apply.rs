//! Makes the grants of a spreadsheet, or of a list in JSON, as it says: all or none.

use std::collections::BTreeMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::context::WriteContext;
use super::grants::{GrantsById, PaidGrants, check_budget, checked, note_surprises};
use super::{Error, Request, Upload};
use crate::input::{Place, Problem, Problems};
use crate::job::{Name, Shown, counted};
use crate::policy::decisions::{Effect, GrantChange};
use crate::policy::{Grant, GrantRow, GrantSheet, GrantTable, read_grant_sheet};
use crate::reports::history;
use crate::secret::hex_digest;

const MOST_GRANTS: usize = 50_000;

/// Makes the grants with these ids as they are given, all or none. Other grants are left alone.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// The grants, each with an `id`.
    #[serde(default)]
    pub grants: Vec<GrantTable>,
    /// A spreadsheet of grants, or such a list as a JSON text.
    pub file: Option<Upload>,
    /// The portal gives a digest of the changes that it has shown. If they would be others now, nothing is changed.
    pub preview: Option<String>,
}

pub fn digest_of(changes: &[history::Row]) -> String {
    hex_digest(changes.iter().map(|row| format!("{} {}\n", row.before, row.after)).collect::<String>().as_bytes())
}

/// What `grant list --json` prints can be edited and applied, so the fields that it adds are passed over.
fn table_of(json: &str) -> Result<GrantTable, String> {
    let mut value: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !["moved", "source", "place", "cluster"].contains(&name.as_str()));
    }
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// The list may stand alone, or under the key `grants`.
fn read_json(path: &Path, text: &str) -> GrantSheet {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Wrapped<'a> {
        #[serde(borrow)]
        grants: Vec<&'a RawValue>,
    }
    let list = match text.trim_start().starts_with('{') {
        true => serde_json::from_str::<Wrapped<'_>>(text).map(|wrapped| wrapped.grants),
        false => serde_json::from_str(text),
    };
    let without_place = |error: &dyn ToString| error.to_string().split(" at line ").next().unwrap_or("").to_owned();
    let mut sheet = GrantSheet::default();
    let list = list.unwrap_or_else(|error| {
        let cause = format!("this is not a list of grants in JSON: {}", without_place(&error));
        sheet.errors.push(Problem::new(Place::line(path, error.line()), cause));
        Vec::new()
    });
    let (mut line, mut counted) = (1, 0);
    for raw in list.into_iter().map(RawValue::get) {
        let offset = raw.as_ptr().addr() - text.as_ptr().addr();
        line += text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count();
        match table_of(raw) {
            Ok(table) => sheet.rows.push(GrantRow::of_table(Place::line(path, line), &table)),
            Err(error) => sheet.errors.push(Problem::new(Place::line(path, line), without_place(&error))),
        }
        if sheet.errors.len() == Problems::MOST {
            break;
        }
    }
    sheet
}

fn is_json(text: &str) -> bool {
    let mut signs = text.chars().filter(|sign| !sign.is_whitespace());
    // The title of a spreadsheet may begin with a bracket too.
    matches!((signs.next(), signs.next()), (Some('['), Some('{' | ']')) | (Some('{'), Some('"' | '}')))
}

impl Apply {
    fn read(&self) -> GrantSheet {
        let mut sheet = match &self.file {
            Some(Upload { name, text }) if is_json(text) => read_json(Path::new(name), text),
            Some(Upload { name, text }) => read_grant_sheet(Path::new(name), text),
            None => GrantSheet::default(),
        };
        let listed =
            (1..).zip(&self.grants).map(|(number, table)| GrantRow::of_table(Place::line("grants", number), table));
        sheet.rows.extend(listed);
        sheet
    }
}

/// Works out what each row changes.
struct Plan<'a> {
    existing: GrantsById<'a>,
    seen: BTreeMap<Name, Place>,
    changes: Vec<(Option<&'a Grant>, Grant)>,
    /// The grants that go to another account or pool, each with its row.
    leaving: Vec<(&'a Grant, Place)>,
}

impl Plan<'_> {
    fn add(&mut self, context: &WriteContext<'_>, row: GrantRow) -> Result<(), Error> {
        let place = row.place.clone();
        let mut grant = checked(row, &context.policy)?;
        let no_id = "this grant has no `id`, by which it would be found again; give each its own, in a column `id`";
        let id = grant.id.clone().ok_or(Error::BadGrant(no_id.into()))?;
        if let Some(first) = self.seen.insert(id.clone(), place.clone()) {
            return Err(Error::BadGrant(format!("the grant at {first} has the id `{}` too", Shown(&id))));
        }
        let before = self.existing.changeable(&id)?;
        if let Some(before) = before {
            // The grant may have been made under a name that is now an alias.
            if context.policy.accounts.canonical(&before.account) == grant.account {
                grant.account = before.account.clone();
            }
            if grant.has_terms_of(before) {
                return Ok(());
            }
            check_budget(&context.policy, before, &grant)?;
            if (&before.account, &before.pool) != (&grant.account, &grant.pool) {
                self.leaving.push((before, place));
            }
        }
        self.changes.push((before, grant));
        Ok(())
    }
}

impl Request for Apply {
    const ROUTE: &str = "grant/apply";
    type Outcome = Vec<history::Row>;

    fn perform(&self, context: &mut WriteContext<'_>) -> Result<Self::Outcome, Error> {
        let (GrantSheet { rows, mut errors, mut warnings }, policy) = (self.read(), context.policy.clone());
        if rows.len() > MOST_GRANTS {
            return Err(Error::BadGrant(format!("at most {MOST_GRANTS} grants are applied at once")));
        }
        let mut plan =
            Plan { existing: GrantsById::of(&policy), seen: BTreeMap::new(), changes: Vec::new(), leaving: Vec::new() };
        for row in rows {
            let place = row.place.clone();
            warnings.extend(row.fraction_warning().map(|cause| Problem::new(place.clone(), cause)));
            if let Err(error) = plan.add(context, row) {
                errors.push(Problem::new(place, error.to_string()));
            }
            if errors.len() >= Problems::MOST {
                break;
            }
        }
        let paid = PaidGrants::among(context, &plan.leaving.iter().map(|(grant, _)| *grant).collect::<Vec<_>>())?;
        for (grant, place) in &plan.leaving {
            if let Err(error) = paid.check_is_unused(&policy, grant) {
                errors.push(Problem::new(place.clone(), error.to_string()));
            }
        }
        Problems::unless_empty(errors)?;
        for warning in warnings.iter().take(Problems::MOST) {
            context.note(warning);
        }
        let added: Vec<&Grant> =
            plan.changes.iter().filter(|(before, _)| before.is_none()).map(|(_, new)| new).collect();
        note_surprises(context, &added)?;
        if let unchanged @ 1.. = plan.seen.len() - plan.changes.len() {
            context.note(format!("already as given, and left alone: {}", counted(unchanged as u64, "grant")));
        }
        let decide = |(before, after): &(Option<&Grant>, Grant)| {
            context.decide(Effect::Grant(GrantChange::new(*before, Some(after))))
        };
        let changes = plan.changes.iter().map(decide).collect::<Result<Vec<_>, _>>()?;
        match &self.preview {
            Some(shown) if *shown != digest_of(&changes) => Err(Error::PreviewIsOutdated),
            _ => Ok(changes),
        }
    }
}
