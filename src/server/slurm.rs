//! Asks Slurm for what the pages need. The answer is cached, so the controller is seldom asked, however many people
//! read the pages.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::host_list;
use crate::job::UnixTime;
use crate::secret;

const CACHE_LIFETIME: Duration = Duration::from_secs(30);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(4);

pub struct QueueInfo {
    /// For each partition that is up, this has the time at which each of its idle nodes is next needed.
    pub idle: BTreeMap<String, Vec<Option<UnixTime>>>,
    /// The names of the pending jobs.
    pub job_names: HashMap<u32, String>,
}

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
    let nodes = slurm("sinfo", &["--noheader", "--Node", "--format=%R|%a|%t|%N"])?;
    // A job's name may contain line breaks, or any mark that its owner can predict. So a random mark separates the
    // jobs.
    let mark = format!("@{}@", secret::random()?);
    let jobs = slurm("squeue", &["--noheader", "--all", "--states=PENDING", &format!("--format={mark}%A|%S|%Y|%j")])?;
    let reservations = slurm("scontrol", &["--oneliner", "show", "reservation"])?;

    let mut needed: HashMap<String, UnixTime> = HashMap::new();
    let mut note_needed = |start: &str, list: &str| {
        let Ok(start) = start.parse::<UnixTime>() else { return };
        for node in host_list::expand(list).unwrap_or_default() {
            let earliest = needed.entry(node).or_insert(start);
            *earliest = start.min(*earliest);
        }
    };
    let mut job_names = HashMap::new();
    for job in jobs.split(&mark) {
        if let [id, start, nodes, name] = job.splitn(4, '|').collect::<Vec<&str>>()[..] {
            note_needed(start, nodes);
            if let Ok(id) = id.parse::<u32>() {
                job_names.insert(id, name.trim_end().to_owned());
            }
        }
    }
    for line in reservations.lines() {
        let field = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)).unwrap_or("");
        note_needed(field("StartTime="), field("Nodes="));
    }
    let mut idle: BTreeMap<String, Vec<Option<UnixTime>>> = BTreeMap::new();
    for line in nodes.lines() {
        if let [partition, "up", state, node] = line.split('|').collect::<Vec<&str>>()[..] {
            let own = idle.entry(partition.into()).or_default();
            if ["idle", "plnd"].contains(&state) {
                own.push(needed.get(node).copied());
            }
        }
    }
    Ok(QueueInfo { idle, job_names })
}
