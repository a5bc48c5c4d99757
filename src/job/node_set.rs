//! Sets of nodes, and their names.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Name, spelling};

/// Nodes by their places in Slurm's node table. The ranges are in order, and no two of them touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeSet(Vec<Range<u32>>);

impl NodeSet {
    pub fn everything() -> Self {
        std::iter::once(0..u32::MAX).collect()
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|range| range.len() as u64).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|range| range.start)
    }

    pub fn first_nodes(&self, mut count: u64) -> Self {
        let mut first = Self::default();
        for range in &self.0 {
            let taken = count.min(range.len() as u64);
            first.push(range.start..range.start + taken as u32);
            count -= taken;
        }
        first
    }

    /// Adds nodes that begin no earlier than the last range that was added.
    pub fn push(&mut self, nodes: Range<u32>) {
        match self.0.last_mut() {
            _ if nodes.is_empty() => {}
            Some(last) if nodes.start <= last.end => last.end = last.end.max(nodes.end),
            _ => self.0.push(nodes),
        }
    }

    /// The parts of this set that lie within `nodes`.
    fn within(&self, nodes: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        let later = &self.0[self.0.partition_point(|range| range.end <= nodes.start)..];
        let overlapping = later.iter().take_while(move |range| range.start < nodes.end);
        overlapping.map(move |range| range.start.max(nodes.start)..range.end.min(nodes.end))
    }

    fn common(&self, other: &Self) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().flat_map(|range| other.within(range.clone()))
    }

    pub fn count_common(&self, other: &Self) -> u64 {
        self.common(other).map(|range| range.len() as u64).sum()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.common(other).collect())
    }

    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    pub fn complement(&self) -> Self {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end));
        let ends = self.0.iter().map(|range| range.start).chain([u32::MAX]);
        starts.zip(ends).map(|(start, end)| start..end).collect()
    }

    /// Every node from the first of these to the last.
    pub fn without_gaps(&self) -> Self {
        self.0.first().zip(self.0.last()).map(|(first, last)| first.start..last.end).into_iter().collect()
    }
}

impl FromIterator<Range<u32>> for NodeSet {
    fn from_iter<I: IntoIterator<Item = Range<u32>>>(ranges: I) -> Self {
        let mut ranges: Vec<Range<u32>> = ranges.into_iter().collect();
        ranges.sort_by_key(|range| range.start);
        let mut set = Self::default();
        for range in ranges {
            set.push(range);
        }
        set
    }
}

/// A name, split at its last number. `gpu07-ib` has the prefix `gpu`, two digits, the number 7 and the suffix `-ib`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Numbered {
    prefix: Name,
    suffix: Name,
    digits: usize,
    number: u32,
}

impl Numbered {
    fn of(name: &str) -> Self {
        let is_digit = |letter: char| letter.is_ascii_digit();
        let (head, suffix) = name.split_at(name.rfind(is_digit).map_or(0, |last| last + 1));
        let (prefix, digits) = head.split_at(head.trim_end_matches(is_digit).len());
        match digits.parse() {
            Ok(number) => Self { prefix: prefix.into(), suffix: suffix.into(), digits: digits.len(), number },
            Err(_) => Self { prefix: name.into(), suffix: Name::default(), digits: 0, number: 0 },
        }
    }

    /// How far the number of `other` is past this one, if the names are otherwise alike.
    fn distance_to(&self, other: &Self) -> Option<u32> {
        let is_alike = (&self.prefix, &self.suffix, self.digits) == (&other.prefix, &other.suffix, other.digits);
        other.number.checked_sub(self.number).filter(|_| is_alike)
    }
}

/// Neighbours in the node table whose names count up from `first`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Series {
    first: Numbered,
    nodes: Range<u32>,
}

/// The names of a cluster's nodes, sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeNames(Vec<Series>);

impl NodeNames {
    /// Each name comes with its place in the node table.
    pub fn new<N: AsRef<str>>(nodes: impl IntoIterator<Item = (u32, N)>) -> Self {
        let mut all: Vec<Series> = Vec::new();
        for (index, name) in nodes {
            let name = Numbered::of(name.as_ref());
            match all.last_mut() {
                Some(last)
                    if last.nodes.end == index && last.first.distance_to(&name) == Some(index - last.nodes.start) =>
                {
                    last.nodes.end += 1;
                }
                _ => all.push(Series { first: name, nodes: index..index + 1 }),
            }
        }
        all.sort_by(|one, other| one.first.cmp(&other.first));
        Self(all)
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|series| series.nodes.len() as u64).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The node with this name, and the rest of its series.
    fn series_from(&self, name: &str) -> Option<Range<u32>> {
        let name = Numbered::of(name);
        let series = self.0[..self.0.partition_point(|series| series.first <= name)].last()?;
        Some(series.nodes.clone().nth(series.first.distance_to(&name)? as usize)?..series.nodes.end)
    }

    /// The nodes of a list such as `a[1-3],b`. `None` if a name is unknown, or the list is longer than the cluster.
    pub fn find(&self, list: &str) -> Option<NodeSet> {
        // A list may name a node once for each task, so a short one is read even on a small cluster.
        if spelling::hosts_written(list)? > self.len().max(1024) {
            return None;
        }
        let mut found = Vec::new();
        for range in spelling::host_ranges(list)? {
            let has_later_number = range.suffix.contains(|letter: char| letter.is_ascii_digit());
            let mut number = *range.numbers.start();
            while range.numbers.contains(&number) {
                let series = self.series_from(&range.name(number))?;
                let last = if has_later_number { number } else { range.last_as_wide_as(number) };
                let count = (last - number + 1).min(series.len() as u64);
                found.push(series.start..series.start + count as u32);
                number += count;
            }
        }
        Some(found.into_iter().collect())
    }

    /// A list that `--exclude` takes.
    pub fn list(&self, nodes: &NodeSet) -> String {
        let mut entries = Vec::new();
        for Series { first: Numbered { prefix, suffix, digits, number }, nodes: all } in &self.0 {
            for part in nodes.within(all.clone()) {
                let [first, last] = [part.start, part.end - 1].map(|index| index - all.start + number);
                entries.push(match part.len() {
                    _ if *digits == 0 => prefix.to_string(),
                    1 => format!("{prefix}{first:0digits$}{suffix}"),
                    _ => format!("{prefix}[{first:0digits$}-{last:0digits$}]{suffix}"),
                });
            }
        }
        entries.join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_combine_as_their_members_do() {
        let (one, other) = (NodeSet::from_iter([5..9, 0..2, 2..3]), NodeSet::from_iter([1..6, 8..20]));
        assert_eq!(one.intersection(&other), NodeSet(vec![1..3, 5..6, 8..9]));
        assert_eq!((one.count_common(&other), one.union(&other).len()), (4, 20));
        assert_eq!(one.complement().intersection(&other), NodeSet(vec![3..5, 9..20]));
        assert_eq!(one.without_gaps().len(), 9);
    }

    #[test]
    fn a_host_list_finds_its_nodes_and_is_written_back() {
        let names = NodeNames::new((0..).zip("n8 n9 n10 n11 login r1c01 r1c02 r2c01 r2c02 g1-ib g2-ib".split(' ')));
        let found = names.find("n[9-10],login,r[1-2]c02,g[1-2]-ib,n9").unwrap();
        assert_eq!(found, NodeSet(vec![1..3, 4..5, 6..7, 8..11]));
        assert_eq!(names.list(&found), "g[1-2]-ib,login,n9,n10,r1c02,r2c02");
        assert_eq!(names.find("r[1-2]c01,n1[0-1]"), Some(NodeSet(vec![2..4, 5..6, 7..8])));
        for unknown in ["n12", "n[8-12]", "n1[0-10]", "n09", "r1c1", "n[1-4000000]", "n[9"] {
            assert_eq!(names.find(unknown), None, "{unknown}");
        }
    }

    #[test]
    fn ten_thousand_numbered_nodes_take_one_entry() {
        let names = NodeNames::new((0..10_000).map(|index| (index, format!("cn{index:05}"))));
        assert!(serde_json::to_string(&names).unwrap().len() < 120);
        assert_eq!(names.find("cn[00100-09999]").unwrap().len(), 9900);
    }
}
