//! Asks Slurm for what the pages need. The answer is cached, so the controller is seldom asked, however many people
//! read the pages.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::job::{Name, UnixTime, spelling};

const CACHE_LIFETIME: Duration = Duration::from_secs(30);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);
/// No cluster has this many nodes.
const MOST_NODES: u64 = 1 << 20;

pub struct QueueInfo {
    pub read_at: UnixTime,
    /// For each partition that is up, this has its idle nodes by their size.
    pub idle: BTreeMap<String, BTreeMap<String, NextNeeded>>,
}

/// The time at which each of some idle nodes is next needed.
pub type NextNeeded = Vec<Option<UnixTime>>;

type Answer = Result<Arc<QueueInfo>, String>;

#[derive(Default)]
pub struct QueueCache {
    cached: Arc<tokio::sync::Mutex<Option<(Instant, Answer)>>>,
}

impl QueueCache {
    pub async fn latest(&self) -> Answer {
        let refresh = async {
            let mut cached = self.cached.clone().lock_owned().await;
            // The task keeps the lock until Slurm answers, even if no request waits for it any more.
            let asking = tokio::task::spawn_blocking(move || match &*cached {
                Some((time, answer)) if time.elapsed() < CACHE_LIFETIME => answer.clone(),
                _ => {
                    let answer = ask().map(Arc::new).map_err(|error| format!("{error:#}"));
                    *cached = Some((Instant::now(), answer.clone()));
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

fn ask() -> anyhow::Result<QueueInfo> {
    let read_at = jiff::Timestamp::now().as_second();
    let nodes = slurm("sinfo", &["--noheader", "--all", "--Node", "--format=%R|%a|%t|%N|%c|%m|%G"])?;
    let jobs = slurm("squeue", &["--noheader", "--all", "--states=PENDING", "--format=%S|%Y"])?;
    let reservations = slurm("scontrol", &["--oneliner", "show", "reservation"])?;

    let mut needed: HashMap<Name, UnixTime> = HashMap::new();
    let mut note_needed = |start: &str, list: &str| {
        let Ok(start) = start.parse::<UnixTime>() else { return };
        for node in spelling::host_names(list, MOST_NODES).unwrap_or_default() {
            let earliest = needed.entry(node).or_insert(start);
            *earliest = start.min(*earliest);
        }
    };
    for (start, nodes) in jobs.lines().filter_map(|job| job.split_once('|')) {
        note_needed(start, nodes);
    }
    for line in reservations.lines() {
        let field = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)).unwrap_or("");
        note_needed(field("StartTime="), field("Nodes="));
    }
    let mut idle: BTreeMap<String, BTreeMap<String, NextNeeded>> = BTreeMap::new();
    for line in nodes.lines() {
        if let [partition, "up", state, node, cpus, megabytes, gres] = line.split('|').collect::<Vec<&str>>()[..] {
            let own = idle.entry(partition.into()).or_default();
            if ["idle", "plnd"].contains(&state) {
                own.entry(size_in_words(cpus, megabytes, gres)).or_default().push(needed.get(node).copied());
            }
        }
    }
    Ok(QueueInfo { read_at, idle })
}

/// sinfo adds the sockets of a GRES in brackets.
fn size_in_words(cpus: &str, megabytes: &str, gres: &str) -> String {
    let gres: String = gres.split(['(', ')']).step_by(2).collect();
    let gigabytes = megabytes.parse::<u64>().unwrap_or(0) / 1024;
    format!("{cpus} CPUs, {gigabytes}G{}{}", if gres.is_empty() { "" } else { ", " }, gres.replace(',', ", "))
}
