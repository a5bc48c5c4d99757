//! The policy language, and the centres in conf/.

mod advice;
mod centres;
mod check;
mod diff;
mod filters;
mod manual;
mod pacing;
mod quote;
mod rules;
mod spellings;
mod tariffs;

use crate::support::cluster::Cluster;

/// The heading of the rows that [`run`] makes.
const SACCT: &str = "JobID|Account|User|Partition|QOS|Start|End|Timelimit|State|AllocTRES|Flags\n";

/// Makes a row of sacct's output for ann. `rest` has the time limit, the state, the allocation and the flags.
fn run(job: u32, account_partition_qos: &str, start: &str, seconds: i64, rest: &str) -> String {
    let (account, partition_qos) = account_partition_qos.split_once('|').unwrap();
    let start: jiff::civil::DateTime = start.parse().unwrap();
    format!("{job}|{account}|ann|{partition_qos}|{start}|{}|{rest}\n", start + jiff::SignedDuration::from_secs(seconds))
}

/// One of the fields that `scontrol show job` prints.
#[track_caller]
fn field(cluster: &Cluster, job: &str, name: &str) -> String {
    let shown = cluster.root(&format!("scontrol show job {job}"));
    let value = shown.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name} in {shown}")).into()
}

/// The row of the statement for a job, once it has ended.
#[track_caller]
fn charge_of(cluster: &Cluster, account: &str, job: &str) -> serde_json::Value {
    crate::support::eventually(|| {
        let row = cluster.statement(account).into_iter().find(|row| row["job"].to_string().trim_matches('"') == job);
        row.ok_or_else(|| format!("job {job} is {}", cluster.queued(job, "%T %r")))
    })
}
