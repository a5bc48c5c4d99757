//! Suggests the right name for one that is mistyped.

/// Finds the known name that was probably meant by `typed`.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name));
    distances
        .min()
        .filter(|(distance, name)| *distance <= name.len().max(typed.len()).div_ceil(4))
        .map(|(_, name)| name)
}

/// Returns "; did you mean ...?", for the end of a message about an unknown name. It is empty if no name is near.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
