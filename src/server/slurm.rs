//! What the pages need from Slurm itself. However many read them, the controller is seldom asked.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::job::{UnixTime, spelling};
use crate::secret;

const LASTS: Duration = Duration::from_secs(30);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
/// More than any cluster has.
const MOST_NODES: u64 = 1 << 20;

pub struct QueueInfo {
    /// For each partition that is up, when each of its idle nodes is next needed.
    pub idle: BTreeMap<String, Vec<Option<UnixTime>>>,
    /// Of pending jobs.
    pub job_names: HashMap<u32, String>,
}

type Answer = Result<Arc<QueueInfo>, String>;

#[derive(Default)]
pub struct QueueCache {
    kept: Arc<tokio::sync::Mutex<Option<(Instant, Answer)>>>,
}

impl QueueCache {
    pub async fn latest(&self) -> Answer {
        let refresh = async {
            let mut kept = self.kept.clone().lock_owned().await;
            // It keeps the lock until Slurm answers, even if nobody waits any more.
            let asking = tokio::task::spawn_blocking(move || match &*kept {
                Some((time, answer)) if time.elapsed() < LASTS => answer.clone(),
                _ => {
                    let answer = ask().map(Arc::new).map_err(|error| format!("{error:#}"));
                    *kept = Some((Instant::now(), answer.clone()));
                    answer
                }
            });
            asking.await.ok()
        };
        tokio::time::timeout(ANSWER_TIMEOUT, refresh).await.ok().flatten().unwrap_or(Err("it does not answer".into()))
    }
}

fn slurm(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let output = Command::new(program).args(arguments).env("SLURM_TIME_FORMAT", "%s").output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    anyhow::ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The nodes of `a[01-03,7]x[1-2],b`.
fn hosts(list: &str) -> Option<Vec<String>> {
    spelling::hosts(list).filter(|count| *count <= MOST_NODES)?;
    let (mut all, mut stems, mut rest) = (Vec::new(), vec![String::new()], list);
    loop {
        let (plain, marked) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
        stems.iter_mut().for_each(|stem| stem.push_str(plain));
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

fn ask() -> anyhow::Result<QueueInfo> {
    let nodes = slurm("sinfo", &["--noheader", "--Node", "--format=%R|%a|%t|%N"])?;
    // A job's name may hold line breaks, and anything else that its owner can foresee.
    let mark = format!("@{}@", secret::random()?);
    let jobs = slurm("squeue", &["--noheader", "--all", "--states=PENDING", &format!("--format={mark}%A|%S|%Y|%j")])?;
    let reservations = slurm("scontrol", &["--oneliner", "show", "reservation"])?;

    let mut needed: HashMap<String, UnixTime> = HashMap::new();
    let mut plan = |start: &str, list: &str| {
        let Some((start, nodes)) = start.parse::<UnixTime>().ok().and_then(|start| Some((start, hosts(list)?))) else {
            return;
        };
        nodes
            .into_iter()
            .for_each(|node| _ = needed.entry(node).and_modify(|time| *time = start.min(*time)).or_insert(start));
    };
    let mut job_names = HashMap::new();
    for job in jobs.split(&mark) {
        if let [id, start, nodes, name] = job.splitn(4, '|').collect::<Vec<&str>>()[..] {
            plan(start, nodes);
            job_names.extend(id.parse::<u32>().ok().map(|id| (id, name.trim_end().to_owned())));
        }
    }
    for line in reservations.lines() {
        let field = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)).unwrap_or("");
        plan(field("StartTime="), field("Nodes="));
    }
    let mut idle: BTreeMap<String, Vec<Option<UnixTime>>> = BTreeMap::new();
    for line in nodes.lines() {
        if let [partition, "up", state, node] = line.split('|').collect::<Vec<&str>>()[..] {
            let own = idle.entry(partition.into()).or_default();
            own.extend(["idle", "plnd"].contains(&state).then(|| needed.get(node).copied()));
        }
    }
    Ok(QueueInfo { idle, job_names })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_list_is_spelt_out_as_scontrol_does() {
        assert_eq!(hosts("a[08-10,7],b,r[1-2]n[3-4]").unwrap().join(" "), "a08 a09 a10 a7 b r1n3 r1n4 r2n3 r2n4");
    }
}
