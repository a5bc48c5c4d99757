//! The parts of a policy by name, so that two policies can be compared. Grants are compared by their effect.

use std::collections::BTreeMap;

use super::compile::{File, entries};

pub fn of(files: &[File]) -> BTreeMap<String, String> {
    let mut found: BTreeMap<String, String> = BTreeMap::new();
    let mut add =
        |name: String, value: &dyn std::fmt::Debug| found.entry(name).or_default().push_str(&format!("{value:?}"));
    macro_rules! settings {
        ($($key:ident),*) => {
            $(files.iter().filter_map(|file| file.document.$key.as_ref()).for_each(|value| add(stringify!($key).into(), value));)*
        };
    }
    settings!(
        timezone,
        unit,
        contact,
        mode,
        on_error,
        short_of_funds,
        warnings,
        ledger,
        pacing,
        log,
        server,
        notify,
        sharing
    );
    entries(files, |document| &document.partition)
        .for_each(|(_, (name, table))| add(format!("partition {}", **name), table));
    entries(files, |document| &document.qos).for_each(|(_, (name, table))| add(format!("QOS {}", **name), table));
    entries(files, |document| &document.account)
        .for_each(|(_, (name, table))| add(format!("account {}", **name), table));
    entries(files, |document| &document.throttle).for_each(|(_, throttle)| add("throttles".into(), throttle));
    for (_, discount) in entries(files, |document| &document.discount) {
        add(discount.name.as_ref().map_or("unnamed discounts".into(), |name| format!("discount \"{name}\"")), discount);
    }
    for (_, rule) in entries(files, |document| &document.rule) {
        add(rule.name.as_ref().map_or("unnamed rules".into(), |name| format!("rule \"{name}\"")), rule);
        add("the sequence of rules".into(), &rule.name);
    }
    found
}
