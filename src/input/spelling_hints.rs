//! Suggests the right name for one that is mistyped.

/// The known name that `typed` is probably a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name));
    distances
        .min()
        .filter(|(distance, name)| *distance <= name.len().max(typed.len()).div_ceil(4))
        .map(|(_, name)| name)
}

/// The end of a sentence about an unknown name, or nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
