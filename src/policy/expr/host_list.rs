//! Finds a node's name in a host list such as `n[01-03,7],gpu1`. A user writes the list, so it is never expanded.

use smallvec::{SmallVec, smallvec};

/// A number with more digits than this may not fit in 64 bits.
const MOST_DIGITS: usize = 19;

pub fn contains(list: &str, name: &str) -> bool {
    let mut is_in_brackets = false;
    let ends_entry = |letter: char| {
        is_in_brackets = letter == '[' || (is_in_brackets && letter != ']');
        !is_in_brackets && (letter == ',' || letter.is_whitespace())
    };
    !name.is_empty() && list.split(ends_entry).any(|entry| stands_for(entry, name))
}

fn stands_for(mut entry: &str, name: &str) -> bool {
    // Brackets may follow each other, so the part of the entry that has been read may fit the name in several ways.
    let mut rests: SmallVec<[&str; 4]> = smallvec![name];
    while let Some((text, after)) = entry.split_once('[')
        && let Some((ranges, after)) = after.split_once(']')
        && !rests.is_empty()
    {
        let fitting = rests.iter().filter_map(|rest| rest.strip_prefix(text));
        rests = fitting.flat_map(|rest| after_number(rest, ranges)).collect();
        rests.sort_unstable_by_key(|rest| rest.len());
        rests.dedup();
        entry = after;
    }
    rests.contains(&entry)
}

/// Lists what is left of `text` after each number of `ranges` with which it begins.
fn after_number<'a>(text: &'a str, ranges: &str) -> impl Iterator<Item = &'a str> {
    let digits = text.bytes().take(MOST_DIGITS).take_while(u8::is_ascii_digit).count();
    let splits = (1..=digits).map(|length| text.split_at(length));
    splits.filter(|(number, _)| ranges.split(',').any(|range| is_in_range(number, range))).map(|(_, rest)| rest)
}

/// Slurm pads each number with zeros to the width of the range's first one.
fn is_in_range(digits: &str, range: &str) -> bool {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let has_width = digits.len() == first.len() || (digits.len() > first.len() && !digits.starts_with('0'));
    match [first, digits, last].map(str::parse::<u64>) {
        [Ok(first), Ok(number), Ok(last)] => has_width && (first..=last).contains(&number),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_contains_the_names_that_scontrol_spells_out_and_no_others() {
        let cases = [
            ("n[01-03]", "n01 n02 n03", "n n2 n04 n002 n021 01"),
            ("n[01,03],gpu1", "n01 n03 gpu1", "n n02 03 gpu"),
            ("n[8-11]", "n8 n10 n11", "n08 n1 n12"),
            ("r[1-2]n[1-3] b", "r1n3 r2n1 b", "r3n1 r1 r1n"),
            ("n[1-12][1-12]", "n11 n112 n1212", "n1 n1313 n101x"),
            ("", "", "n"),
        ];
        for (list, present, absent) in cases {
            for (names, expected) in [(present, true), (absent, false)] {
                for name in names.split_whitespace() {
                    assert_eq!(contains(list, name), expected, "{name} in {list}");
                }
            }
        }
        assert!(!contains("", ""));
        assert!(!contains(&"[1-99999]".repeat(60), &("1".repeat(100) + "x")));
    }
}
