//! Expands Slurm's short spelling of a list of nodes.

use crate::job::spelling;

/// No cluster has this many nodes.
const MOST_NODES: u64 = 1 << 20;

/// Lists the nodes in a text such as `a[01-03,7]x[1-2],b`.
pub fn expand(list: &str) -> Option<Vec<String>> {
    spelling::hosts_written(list).filter(|count| *count <= MOST_NODES)?;
    let (mut all, mut stems, mut rest) = (Vec::new(), vec![String::new()], list);
    loop {
        let (plain, marked) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
        for stem in &mut stems {
            stem.push_str(plain);
        }
        let Some((ranges, after)) = marked.strip_prefix('[').and_then(|inside| inside.split_once(']')) else {
            all.extend(std::mem::replace(&mut stems, vec![String::new()]));
            match marked.strip_prefix(',') {
                Some(after) => rest = after,
                None => return Some(all),
            }
            continue;
        };
        let mut numbers = Vec::new();
        for (low, high) in ranges.split(',').map(|range| range.split_once('-').unwrap_or((range, range))) {
            let width = low.len();
            numbers.extend((low.parse::<u64>().ok()?..=high.parse().ok()?).map(|number| format!("{number:0width$}")));
        }
        stems = stems.iter().flat_map(|stem| numbers.iter().map(move |number| format!("{stem}{number}"))).collect();
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_list_is_spelt_out_as_scontrol_does() {
        assert_eq!(expand("a[08-10,7],b,r[1-2]n[3-4]").unwrap().join(" "), "a08 a09 a10 a7 b r1n3 r1n4 r2n3 r2n4");
    }
}
