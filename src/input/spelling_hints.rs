//! Suggests the right name for one that is mistyped.

/// Makes a set of the characters of `name`. Characters that share a bit only make two names look more alike.
fn letters(name: &str) -> u64 {
    name.chars().fold(0, |set, letter| set | 1 << (u32::from(letter).wrapping_sub('0'.into()) % 64))
}

/// Finds the known name that was probably meant by `typed`. Of equally near ones, it is the first in the alphabet.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(64).flat_map(char::to_lowercase).collect();
    let (typed_letters, typed_length) = (letters(&typed), typed.chars().count());
    let mut best: Option<(usize, &str)> = None;
    for name in known {
        let is_best = |distance: usize| {
            distance <= name.len().max(typed.len()).div_ceil(4) && best.is_none_or(|best| (distance, name) < best)
        };
        // The distance is slow to work out. It is at least the number of letters that only one of the two has.
        let folded = name.to_lowercase();
        let own_letters = letters(&folded);
        let unshared = (own_letters & !typed_letters).count_ones().max((typed_letters & !own_letters).count_ones());
        if is_best(typed_length.abs_diff(folded.chars().count()).max(unshared as usize)) {
            let distance = strsim::damerau_levenshtein(&typed, &folded);
            if is_best(distance) {
                best = Some((distance, name));
            }
        }
    }
    best.map(|(_, name)| name)
}

/// Returns "; did you mean ...?", for the end of a message about an unknown name. It is empty if no name is near.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
