//! The parts of a policy by name, so that two policies can be compared. Grants are compared by their effect.

use std::collections::BTreeMap;
use std::io;

use toml::{Table, Value};

use super::Policy;
use crate::input::read_text;

/// Each part's keys with their values. A part that is a single value has it under the empty key.
pub type Definitions = BTreeMap<String, BTreeMap<String, String>>;

impl Policy {
    /// Read again from the files, since a controller has no use for them.
    pub fn definitions(&self) -> io::Result<Definitions> {
        let mut found = Definitions::new();
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for path in &self.files {
            let document: Table = read_text(path)?.parse().map_err(io::Error::other)?;
            for (kind, value) in document {
                let parts = match (kind.as_str(), value) {
                    ("version" | "include" | "grant" | "example", _) => Vec::new(),
                    ("partition" | "qos" | "account", Value::Table(named)) => {
                        named.into_iter().map(|(name, part)| (format!("{kind} {name}"), part)).collect()
                    }
                    (_, Value::Array(list)) => {
                        let title = |part: Value| {
                            let name = part.get("name").map_or(kind.clone(), |name| format!("{kind} {name}"));
                            let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
                            (if *count == 1 && name != kind { name } else { format!("{name} {count}") }, part)
                        };
                        list.into_iter().map(title).collect()
                    }
                    (_, value) => vec![(kind, value)],
                };
                for (title, part) in parts {
                    flatten("", &part, found.entry(title).or_default());
                }
            }
        }
        Ok(found)
    }
}

fn flatten(key: &str, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Table(table) => {
            for (inner, value) in table {
                flatten(format!("{key}.{inner}").trim_start_matches('.'), value, into);
            }
        }
        _ => {
            into.insert(key.into(), value.to_string());
        }
    }
}
