//! Takes parsed TOML apart and puts it together. An entry is a key of a table with its value, or an item of a list.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeString, DeValue};

pub type Value<'t> = Spanned<DeValue<'t>>;
/// An item of a list has no key.
type Key<'t> = Option<Spanned<DeString<'t>>>;

/// Counts `value` and all that is within it.
pub fn count_values(value: &Value<'_>) -> usize {
    1 + match value.get_ref() {
        DeValue::Table(table) => table.values().map(count_values).sum(),
        DeValue::Array(items) => items.iter().map(count_values).sum(),
        _ => 0,
    }
}

/// Leaves `parent` empty.
pub fn take_entries<'t>(parent: &mut Value<'t>) -> Vec<(Key<'t>, Value<'t>)> {
    match parent.get_mut() {
        DeValue::Table(table) => std::mem::take(table).into_iter().map(|(key, value)| (Some(key), value)).collect(),
        DeValue::Array(items) => {
            std::mem::replace(items, [].into_iter().collect()).into_iter().map(|item| (None, item)).collect()
        }
        _ => Vec::new(),
    }
}

pub fn with_one_entry<'t>(span: Range<usize>, key: Key<'t>, value: Value<'t>) -> Value<'t> {
    match key {
        Some(key) => Spanned::new(span, DeValue::Table([(key, value)].into_iter().collect())),
        None => Spanned::new(span, DeValue::Array([value].into_iter().collect())),
    }
}

/// The two are both tables, or both lists.
pub fn move_entries<'t>(mut from: Value<'t>, to: &mut Value<'t>) {
    for (key, value) in take_entries(&mut from) {
        match (to.get_mut(), key) {
            (DeValue::Table(table), Some(key)) => _ = table.insert(key, value),
            (DeValue::Array(items), None) => items.push(value),
            _ => {}
        }
    }
}

/// An entry that was removed because of an error.
pub struct Removed {
    pub table: Range<usize>,
    pub key: String,
}

/// Removes the innermost entry of `parent` at `error_span`.
pub fn prune(parent: &mut Value<'_>, error_span: &Range<usize>) -> Option<Removed> {
    let own = parent.span();
    match parent.get_mut() {
        DeValue::Table(table) => table.iter_mut().find_map(|(_, value)| prune(value, error_span)).or_else(|| {
            let (key, _) =
                table.iter().find(|(key, value)| key.span() == *error_span || value.span() == *error_span)?;
            let key = key.clone();
            table.remove(&key);
            Some(Removed { table: own, key: key.get_ref().to_string() })
        }),
        DeValue::Array(items) => items.iter_mut().find_map(|item| prune(item, error_span)).or_else(|| {
            let at = items.iter().position(|item| item.span() == *error_span)?;
            *items = items.iter().enumerate().filter(|(index, _)| *index != at).map(|(_, item)| item.clone()).collect();
            Some(Removed { table: own, key: String::new() })
        }),
        _ => None,
    }
}
