//! How Slurm writes times, sizes, generic resources, arrays and host lists.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use compact_str::format_compact;

use super::{GresCounts, Name, Resources, TimeLimit};

fn whole(digits: &str) -> Option<u64> {
    // `parse` alone would take a leading plus sign.
    digits.starts_with(|first: char| first.is_ascii_digit()).then(|| digits.parse().ok())?
}

/// Seconds in `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn seconds(text: &str) -> Option<u64> {
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(whole(days)?), clock),
        None => (None, text),
    };
    let parts = clock.split(':').count();
    let units: &[u64] = match (days, parts) {
        (_, 4..) => return None,
        (None, 1 | 2) => &[60, 1],
        _ => &[3600, 60, 1],
    };
    let start = days.unwrap_or(0).checked_mul(86_400)?;
    clock.split(':').zip(units).try_fold(start, |sum, (part, unit)| sum.checked_add(whole(part)?.checked_mul(*unit)?))
}

/// The value of `--time`. Slurm rounds it up to minutes.
pub fn time_limit(text: &str) -> Option<TimeLimit> {
    if ["-1", "infinite", "unlimited"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(TimeLimit::Unlimited);
    }
    let minutes = u32::try_from(seconds(text)?.div_ceil(60)).ok()?;
    Some(TimeLimit::from_minutes(minutes.into()))
}

/// Seconds as `--time` takes them.
pub fn clock(seconds: u64) -> String {
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    match days {
        0 => format!("{hours}:{minutes:02}:{:02}", seconds % 60),
        _ => format!("{days}-{hours:02}:{minutes:02}:{:02}", seconds % 60),
    }
}

/// A number with an optional K, M, G, T or P, each 1024 times the last. Without one it counts `bare`s.
fn scaled(text: &str, bare: u64) -> Option<f64> {
    let (digits, suffix) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len()));
    let scale = match suffix.as_bytes() {
        [] => bare,
        [unit] | [unit, b'b' | b'B'] | [unit, b'i', b'B'] => {
            1 << (10 * (1 + b"KMGTP".iter().position(|known| known.eq_ignore_ascii_case(unit))?))
        }
        _ => return None,
    };
    Some(digits.parse::<f64>().ok()? * scale as f64)
}

/// A count as in `tmpfs:100G` or sacct's `1.50K`.
pub fn count(text: &str) -> Option<u64> {
    whole(text).or_else(|| scaled(text, 1).map(|count| count.round() as u64))
}

/// Memory, in which a bare number is megabytes.
pub fn megabytes(text: &str) -> Option<u64> {
    scaled(text, 1 << 20).map(|bytes| (bytes / f64::from(1 << 20)).ceil() as u64)
}

/// Megabytes as `--mem` takes them.
pub fn memory(megabytes: u64) -> String {
    match megabytes {
        1.. if megabytes.is_multiple_of(1024) => format!("{}G", megabytes / 1024),
        _ => format!("{megabytes}M"),
    }
}

/// The entries of a GRES list in any release's spelling: `gpu:2`, `gres:gpu:a100:2`, `gres/gpu=1`, `gpu:4(S:0-1)`.
pub fn gres(list: &str) -> impl Iterator<Item = (&str, u64)> {
    // What stands in a node's parentheses may hold commas, and leaves pieces that begin with a digit.
    list.split(',').filter(|entry| entry.starts_with(char::is_alphabetic)).filter_map(|entry| {
        let entry = &entry[..entry.bytes().position(|byte| byte == b'(').unwrap_or(entry.len())];
        let entry = entry.strip_prefix("gres:").or_else(|| entry.strip_prefix("gres/")).unwrap_or(entry);
        let last_mark = entry.bytes().rposition(|byte| matches!(byte, b':' | b'='));
        let counted = last_mark.and_then(|at| Some((&entry[..at], count(&entry[at + 1..])?)));
        let (name, count) = counted.unwrap_or((entry, 1));
        let name = name.strip_suffix(":no_consume").unwrap_or(name);
        (name != "cpu" && !name.eq_ignore_ascii_case("none") && !name.bytes().any(|byte| byte == b'/'))
            .then_some((name, count))
    })
}

/// An allocation as sacct and the job record write it: `cpu=4,mem=62.50G,node=1,gres/gpu=4`.
pub fn tres(list: &str) -> Option<Resources> {
    let mut resources = Resources { nodes: 1, cpus: 0, memory_mb: 0, gres: GresCounts::default() };
    for entry in list.split(',') {
        let (name, value) = entry.trim().split_once('=')?;
        if name.eq_ignore_ascii_case("cpu") {
            resources.cpus = count(value)?;
        } else if name.eq_ignore_ascii_case("mem") {
            resources.memory_mb = megabytes(value)?;
        } else if name.eq_ignore_ascii_case("node") {
            resources.nodes = count(value)?;
        } else if name.eq_ignore_ascii_case("billing") {
            count(value)?;
        } else if let Some((_, kind)) = name.split_once('/').filter(|(class, _)| class.eq_ignore_ascii_case("gres")) {
            resources.gres.add(kind, count(value)?);
        }
    }
    (resources.cpus > 0).then_some(resources)
}

/// The figure `billing` of an allocation. Slurm leaves it out if it is 0.
pub fn billing(list: &str) -> Option<u64> {
    let mut entries = list.split(',').filter_map(|entry| entry.trim().split_once('='));
    count(entries.find(|(name, _)| name.eq_ignore_ascii_case("billing"))?.1)
}

/// The entries of `--licenses`, such as `matlab:3,idl`.
pub fn licenses(list: &str) -> impl Iterator<Item = (&str, u64)> {
    let entries = list.split([',', ';', '|']).map(|entry| entry.split_once([':', '*']).unwrap_or((entry, "1")));
    entries.map(|(name, digits)| (name, count(digits).unwrap_or(1)))
}

/// Slurm's MaxArraySize cannot be set higher.
const INDICES: u64 = 4_000_001;

/// The first, last and step of each part of `1,3-9:2`. Slurm lets each have brackets, signs, spaces and a `%` limit.
fn ranges(list: &str) -> impl Iterator<Item = Option<(u64, u64, u64)>> {
    let number = |text: &str| whole(text.trim_start_matches(['[', '+', ' ']).trim_end_matches(']'));
    list.split(',').filter(|part| !part.is_empty()).map(move |part| {
        let part = part.split('%').next()?;
        let (span, step) = part.split_once(':').map_or(Some((part, 1)), |(span, step)| Some((span, number(step)?)))?;
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        let (first, last) = (number(first)?, number(last)?);
        (first <= last && last < INDICES && (1..INDICES).contains(&step)).then_some((first, last, step))
    })
}

/// An index named twice counts twice.
fn indices_written(list: &str) -> Option<u64> {
    let counts = ranges(list).map(|range| range.map(|(first, last, step)| (last - first) / step + 1));
    counts.sum::<Option<u64>>().filter(|count| *count > 0)
}

/// How many tasks `--array` makes. An index named twice is one task.
pub fn array_tasks(indices: &str) -> Option<u64> {
    /// Past this many, tasks are counted as written, so that one request cannot keep the controller busy.
    const MOST_MARKS: u64 = 1 << 15;
    let written = indices_written(indices)?;
    if !indices.contains(',') || written > MOST_MARKS {
        return Some(written.min(INDICES));
    }
    let every = ranges(indices).flatten().flat_map(|(first, last, step)| (first..=last).step_by(step as usize));
    let mut every: Vec<u64> = every.collect();
    every.sort();
    every.dedup();
    Some(every.len() as u64)
}

/// Each of these ends a name in a host list, or begins a bracket.
const HOST_MARKS: [char; 5] = ['[', ',', ' ', '\t', '\n'];

/// The numbers of `01-03` or `7`, and their least digits, which the first number gives.
fn host_numbers(range: &str) -> Option<(RangeInclusive<u64>, usize)> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let number = |text: &str| whole(text.trim_start_matches(['+', ' ']));
    Some((number(first)?..=number(last)?, first.len())).filter(|(numbers, _)| !numbers.is_empty())
}

/// The ranges of a list of CPUs, such as `0-1,14`.
pub fn cpu_ranges(list: &str) -> impl Iterator<Item = RangeInclusive<u64>> {
    list.split(',').filter_map(host_numbers).map(|(numbers, _)| numbers)
}

/// How many names `a[1-3,7],b` stands for. A node that is named twice counts twice.
pub fn hosts_written(list: &str) -> Option<u64> {
    let add_range = |sum: u64, range: &str| {
        let (numbers, _) = host_numbers(range)?;
        sum.checked_add(numbers.end() - numbers.start())?.checked_add(1)
    };
    let (mut total, mut names, mut rest) = (0_u64, 0_u64, list);
    loop {
        let (text, after) = rest.split_at(rest.find(HOST_MARKS).unwrap_or(rest.len()));
        if let Some(after) = after.strip_prefix('[') {
            let (ranges, after) = after.split_once(']')?;
            (names, rest) = (names.max(1).checked_mul(ranges.split(',').try_fold(0, add_range)?)?, after);
            continue;
        }
        total = total.checked_add(names.max((!text.is_empty()).into()))?;
        match after.get(1..) {
            Some(after) => (names, rest) = (0, after),
            None => return Some(total),
        }
    }
}

/// How many different nodes a host list names.
pub fn hosts(list: &str) -> Option<u64> {
    /// Past this many, names are counted as written, so that one request cannot keep the controller busy.
    const MOST_COMPARED: u64 = 1024;
    let may_repeat = list.contains(&HOST_MARKS[1..]);
    let names = may_repeat.then(|| host_names(list, MOST_COMPARED)).flatten();
    names.map(|names| names.len() as u64).or_else(|| hosts_written(list))
}

/// The different names of a host list, unless it writes more than `most`.
pub fn host_names(list: &str, most: u64) -> Option<BTreeSet<Name>> {
    hosts_written(list).filter(|written| *written <= most)?;
    Some(host_ranges(list)?.iter().flat_map(HostRange::names).collect())
}

/// The names that one range of a host list stands for, such as `gpu[01-04]-ib`.
pub struct HostRange {
    prefix: Name,
    pub numbers: RangeInclusive<u64>,
    /// The least digits of a number. It is 0 for a name without brackets.
    width: usize,
    pub suffix: Name,
}

impl HostRange {
    pub fn name(&self, number: u64) -> Name {
        let Self { prefix, width, suffix, .. } = self;
        if *width == 0 { suffix.clone() } else { format_compact!("{prefix}{number:0width$}{suffix}") }
    }

    fn names(&self) -> impl Iterator<Item = Name> {
        self.numbers.clone().map(|number| self.name(number))
    }

    /// The last number of the range that has as many digits as `number`.
    pub fn last_as_wide_as(&self, number: u64) -> u64 {
        let digits = (number.checked_ilog10().unwrap_or(0) + 1).max(self.width as u32);
        (10_u64.saturating_pow(digits) - 1).clamp(number, *self.numbers.end())
    }
}

/// Splits a host list into ranges. Where a name has several brackets, all but the last are expanded, so the caller
/// bounds the number of names with [`hosts_written`].
pub fn host_ranges(list: &str) -> Option<Vec<HostRange>> {
    const LONGEST_NAME: usize = 255;
    /// Each bracket writes all the names again.
    const MOST_BRACKETS: usize = 5;
    let no_name = || vec![HostRange { prefix: Name::default(), numbers: 0..=0, width: 0, suffix: Name::default() }];
    let (mut all, mut entry, mut brackets, mut rest) = (Vec::new(), no_name(), 0, list);
    loop {
        let (text, after) = rest.split_at(rest.find(HOST_MARKS).unwrap_or(rest.len()));
        for range in &mut entry {
            range.suffix = (range.prefix.len() + range.width + text.len() <= LONGEST_NAME).then(|| text.into())?;
        }
        if let Some(after) = after.strip_prefix('[') {
            let (numbers, after) = after.split_once(']').filter(|_| brackets < MOST_BRACKETS)?;
            (entry, brackets, rest) = (with_numbers(&entry, numbers)?, brackets + 1, after);
            continue;
        }
        if brackets > 0 || !text.is_empty() {
            all.extend(std::mem::replace(&mut entry, no_name()));
        }
        match after.get(1..) {
            Some(after) => (brackets, rest) = (0, after),
            None => return Some(all),
        }
    }
}

/// Each name of `stems`, followed by each range of `01-03,7`.
fn with_numbers(stems: &[HostRange], ranges: &str) -> Option<Vec<HostRange>> {
    let mut longer = Vec::new();
    for range in ranges.split(',') {
        let (numbers, width) = host_numbers(range)?;
        for prefix in stems.iter().flat_map(HostRange::names) {
            longer.push(HostRange { prefix, numbers: numbers.clone(), width, suffix: Name::default() });
        }
    }
    Some(longer)
}

/// Reads a SLUID, which is `s` and 13 digits of Crockford's base 32.
pub fn sluid(text: &str) -> Option<u64> {
    let digit = |letter: char| "0123456789ABCDEFGHJKMNPQRSTVWXYZ".find(letter.to_ascii_uppercase());
    let digits = text.strip_prefix(['s', 'S']).filter(|digits| digits.len() == 13)?;
    digits.chars().try_fold(0, |value: u64, letter| Some(value.checked_mul(32)? + digit(letter)? as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_follow_the_six_forms_of_the_sbatch_manual() {
        let forms = [
            ("90", 5400),
            ("90:30", 5430),
            ("1:30:05", 5405),
            ("2-3", 183_600),
            ("2-3:04", 183_840),
            ("1-0:0:1", 86_401),
        ];
        for (text, expected) in forms {
            assert_eq!(seconds(text), Some(expected), "{text}");
        }
        for bad in ["", "1h", "1:2:3:4", "-5", "+5", "1-", "99999999999999999999"] {
            assert_eq!(seconds(bad), None, "{bad}");
        }
        assert_eq!(time_limit("0:01"), Some(TimeLimit::Minutes(1)));
        assert_eq!(time_limit("0"), Some(TimeLimit::Unlimited));
        assert_eq!(clock(56_220), "15:37:00");
        assert_eq!(clock(90_061), "1-01:01:01");
    }

    #[test]
    fn memory_is_in_powers_of_1024() {
        for (text, expected) in
            [("100", 100), ("2g", 2048), ("62.50G", 64_000), ("2252800K", 2200), ("1TB", 1 << 20), ("1K", 1)]
        {
            assert_eq!(megabytes(text), Some(expected), "{text}");
        }
        assert_eq!(megabytes("2X"), None);
    }

    #[test]
    fn gres_reads_alike_in_every_release() {
        let read = |list| gres(list).collect::<Vec<_>>();
        assert_eq!(read("gres:gpu:a100:2"), [("gpu:a100", 2)]);
        assert_eq!(read("cpu=2,gres/gpu=1"), [("gpu", 1)]);
        assert_eq!(read("gpu,gres/gpu:a100,tmpfs:2K"), [("gpu", 1), ("gpu:a100", 1), ("tmpfs", 2048)]);
        assert_eq!(read("gpu:1g.5gb:4(S:0,2-3),gpu:2080ti"), [("gpu:1g.5gb", 4), ("gpu:2080ti", 1)]);
    }

    #[test]
    fn a_typed_gpu_beside_the_total_counts_once() {
        assert_eq!(tres("cpu=1,gres/gpu:a100=1,gres/gpu:v100=1").unwrap().gpus(), 2);
        assert_eq!(tres("cpu=1,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=80G").unwrap().gpus(), 2);
    }

    #[test]
    fn arrays_count_their_tasks_whatever_the_limit() {
        for (text, expected) in
            [("0-99%5", 100), ("0-99:2", 50), ("1,3,5-7", 5), ("1-5,3-8", 8), ("7", 1), ("0-4000000", 4_000_001)]
        {
            assert_eq!(array_tasks(text), Some(expected), "{text}");
        }
        for text in ["0-999,", "+0-999", "0-9, 10-999", "[0-9],[10-999]", "0-9%2,10-999"] {
            assert_eq!(array_tasks(text), Some(1000), "{text}");
        }
        for bad in ["5-1", "1-5:0", "", "x", "0-4000001"] {
            assert_eq!(array_tasks(bad), None, "{bad}");
        }
    }

    #[test]
    fn host_lists_count_their_nodes() {
        for (list, expected) in [
            ("a[01-03,7],b,r[1-2]n[1-3]", 11),
            ("c1,", 1),
            (",c1,,c1", 1),
            ("c1 c2", 2),
            ("c[1-3],c2,c[3-4],c04", 5),
            ("n[10000001-10000004]", 4),
            ("n[1-2000],n1", 2001),
        ] {
            assert_eq!(hosts(list), Some(expected), "{list}");
        }
        for bad in ["n[2-1]", "n[]", "n[1", "n[0-18446744073709551615]"] {
            assert_eq!(hosts(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_host_list_is_spelt_out_as_scontrol_does() {
        let names = Vec::from_iter(host_names("a[08-10,7],b,r[1-2]n[3-4]", 9).unwrap());
        assert_eq!(names.join(" "), "a08 a09 a10 a7 b r1n3 r1n4 r2n3 r2n4");
        assert_eq!(host_names("a[1-10]", 9), None);
    }

    #[test]
    fn a_name_with_too_many_brackets_is_counted_but_not_expanded() {
        let list = |brackets: usize| format!("n[1-3]{}", "[1]".repeat(brackets - 1));
        assert_eq!(host_ranges(&format!("{},{}", list(5), list(5))).map(|ranges| ranges.len()), Some(6));
        assert!(host_ranges(&list(6)).is_none());
        assert_eq!(hosts(&list(241)), Some(3));
    }
}
