//! Generated requests on generated clusters. Slurm allocates each, and plain arithmetic gives its true price.
//!
//! `BURSAR_REQUESTS` is how many Slurm must start, and `BURSAR_SEED` chooses them. Each fault names its cluster, and
//! `BURSAR_CLUSTER` repeats that part of the run alone.

use std::collections::HashMap;
use std::{fs, thread};

use super::cloud::{self, Allocation, LAST_JOB};
use super::dice::Dice;
use super::requests::Request;
use super::sites::{QOS, Site};
use crate::support::cluster::{Cluster, Setup};
use crate::support::sandbox::USERS;
use crate::support::{eventually, grant, number, policy, wait_for};

const ISLANDS: usize = 60;
/// A message shows two decimals.
const TOLERANCE: f64 = 0.011;
const SBATCH: &str = "sbatch --parsable -o /dev/null -D /tmp --wrap true";

/// Each job has an account of its own, whose balance shows what the job holds. Rounds take turns with two sets.
fn account(round: usize, island: usize) -> String {
    format!("a{}", round % 2 * ISLANDS + island)
}

fn accounts() -> impl Iterator<Item = String> {
    (0..2).flat_map(|round| (0..ISLANDS).map(move |island| account(round, island)))
}

/// `poor` can afford nothing, so that its refusals give the price. `unchecked` is refused nothing.
fn site_policy(site: &Site) -> String {
    let grants: String = accounts().map(|account| grant(&account, "default", 1e9)).collect();
    let others = grant("poor", "default", 0.001) + "[account.unchecked]\nmode = 'shadow'\n";
    policy("", &[site.tariffs(), grants, others].concat())
}

fn start_accounting() -> Cluster {
    let names: Vec<&str> = QOS.iter().map(|(name, ..)| *name).collect();
    let mut lines: Vec<String> = QOS[1..].iter().map(|(name, limits, _)| format!("add qos {name} {limits}")).collect();
    lines.extend([
        "add qos hour MaxWall=60".into(),
        "add qos shift MaxWall=480".into(),
        format!("modify cluster test set QOS={} DefaultQOS=normal", names.join(",")),
        "modify user user2 set MaxWall=100".into(),
        "modify user user3 set DefaultQOS=over".into(),
    ]);
    let accounts = ["unchecked".into(), "poor".into()].into_iter().chain(accounts()).collect::<Vec<_>>().join(",");
    let accounting: Vec<&str> = lines.iter().map(String::as_str).collect();
    Cluster::prepare("", &Setup { accounts: &accounts, accounting: &accounting, ..Setup::default() })
}

fn start_site(cluster: &Cluster, site: &Site) {
    for folder in ["state", "ledger"] {
        let _ = fs::remove_dir_all(cluster.path(folder));
    }
    fs::create_dir(cluster.path("state")).unwrap();
    cluster.write("bursar.toml", site_policy(site));
    let (conf, nodes) = (cloud::conf(&site.settings), site.nodes.clone() + LAST_JOB);
    cluster.configure(&Setup { conf: &conf, nodes: &nodes, gres: &site.gres, ..Setup::default() });
    // Each of Slurm's commands would spend most of its time reading the nodes, which it does not need.
    fs::rename(cluster.path("slurm.conf"), cluster.path("controller.conf")).unwrap();
    let lines = cluster.read("controller.conf");
    let for_clients = lines.lines().filter(|line| !line.starts_with("NodeName") && !line.starts_with("PartitionName"));
    cluster.write("slurm.conf", for_clients.collect::<Vec<_>>().join("\n") + "\n");
    cluster.start_controller_as(&format!("slurmctld -D -i -f {}", cluster.path("controller.conf").display()));
    for line in &site.reservations {
        cluster.root(&format!("scontrol {line}"));
    }
}

/// A request that Slurm started, and what bursar made of it.
struct Trial {
    request: Request,
    user: &'static str,
    got: Allocation,
    /// What sbatch printed, if bursar refused the job.
    refusal: Option<String>,
    at_submission: Option<f64>,
    while_queued: f64,
    quoted: Option<f64>,
}

struct Round<'a> {
    cluster: &'a Cluster,
    number: usize,
}

impl Round<'_> {
    fn user(&self, island: usize) -> &'static str {
        USERS[(island + self.number) % USERS.len()]
    }

    /// Runs a line for each island as its user, in one shell for each user. Returns what each line printed.
    fn run_each(&self, lines: impl Iterator<Item = (usize, String)>) -> HashMap<usize, String> {
        let mut scripts: HashMap<&str, String> = HashMap::new();
        for (island, line) in lines {
            *scripts.entry(self.user(island)).or_default() += &format!("echo '@@{island}'; {{ {line}; }} 2>&1\n");
        }
        let run = |user: &str, script: &str| {
            self.cluster.write(&format!("{user}.sh"), script);
            self.cluster.run(user, &format!("sh {user}.sh")).out
        };
        let printed: String = thread::scope(|scope| {
            let shells: Vec<_> = scripts.iter().map(|(user, script)| scope.spawn(|| run(user, script))).collect();
            shells.into_iter().map(|shell| shell.join().unwrap()).collect()
        });
        let parts = printed.split("@@").filter_map(|part| part.split_once('\n'));
        parts.map(|(island, text)| (island.parse().unwrap(), text.into())).collect()
    }

    /// What each of these islands' jobs holds, once all are in the ledger.
    fn holds(&self, islands: &[usize]) -> HashMap<usize, f64> {
        eventually(|| {
            let said = self.cluster.bursar("balance --json");
            let rows = if said.code == 0 { said.rows() } else { return Err(said.err) };
            let held = |island: &usize| {
                let row = rows.iter().find(|row| row["account"] == account(self.number, *island)).unwrap();
                let held = number(row, "held");
                if held > 0.0 { Ok((*island, held)) } else { Err(format!("nothing is held on island {island}")) }
            };
            islands.iter().map(held).collect()
        })
    }

    /// Ends the job that all others wait for, and returns what they get.
    fn open_gate(&self, gate: &str) -> HashMap<String, Allocation> {
        self.cluster.root(&format!("scancel {gate}"));
        let all = cloud::allocations_after_last_job(self.cluster);
        // A pending job may take the nodes of one that is cancelled, but is then cancelled too.
        self.run_each((0..USERS.len()).map(|island| (island, format!("scancel -u {}", self.user(island)))));
        all
    }

    fn play(&self, requests: Vec<Request>) -> Vec<Trial> {
        let gate = self.cluster.run(USERS[0], &format!("{SBATCH} -H -A unchecked -t 1")).ok();
        let sbatch = format!("{SBATCH} --dependency=afterany:{gate}");
        let submit = |(island, request): (usize, &Request)| {
            let line = format!("{sbatch} -J {island} {}", request.options);
            let account = account(self.number, island);
            (island, format!("{line} -A {account} && echo accepted || {line} -A unchecked"))
        };
        let verdicts = self.run_each(requests.iter().enumerate().map(submit));
        self.cluster.run(USERS[0], &format!("{sbatch} -J last -A unchecked -t 1 --nice=1000000")).ok();
        let accepted: Vec<usize> = (0..ISLANDS).filter(|island| verdicts[island].ends_with("accepted\n")).collect();
        let holds = self.holds(&accepted);
        let mut allocations = self.open_gate(&gate);

        let started =
            || requests.iter().enumerate().filter(|(island, _)| allocations.contains_key(&island.to_string()));
        let ask = |program: &str| {
            self.run_each(started().map(|(island, request)| (island, format!("{program} {}", request.options))))
        };
        let (refusals, quotes) = (ask(&format!("{SBATCH} -H -A poor")), ask("bursar 2>/dev/null quote --json -A a0"));
        wait_for("an empty queue", || self.cluster.root("squeue -h").is_empty());

        let trial = |(island, request): (usize, Request)| {
            let got = allocations.remove(&island.to_string())?;
            let quote: serde_json::Value = serde_json::from_str(&quotes[&island]).unwrap_or_default();
            Some(Trial {
                request,
                user: self.user(island),
                got,
                refusal: (!accepted.contains(&island)).then(|| verdicts[&island].clone()),
                at_submission: cloud::cost_in(&refusals[&island]),
                while_queued: holds.get(&island).copied().unwrap_or(0.0),
                quoted: quote["cost"].as_f64().filter(|_| quote["verdict"] == "accept"),
            })
        };
        requests.into_iter().enumerate().filter_map(trial).collect()
    }
}

#[derive(Debug, Default)]
struct Tally {
    started: usize,
    with_one_price: usize,
    /// These have no price, and must be refused.
    unlimited: usize,
    /// These are refused because Slurm could have started them without a time limit, although it gave them one.
    may_be_unlimited: usize,
    refused: usize,
    too_low: usize,
    too_high: usize,
    held_otherwise: usize,
    quoted_otherwise: usize,
}

impl Tally {
    fn add(&mut self, site: &Site, trial: &Trial) {
        let Trial { request, user, got, refusal, at_submission, while_queued, quoted } = trial;
        let cost = site.cost(got);
        let note = |count: &mut usize, fault: &str| {
            *count += 1;
            println!("{fault} on cluster {}: {user}: {}", site.turn, request.options);
            println!("  got {got:?}, which costs {cost:?}");
            println!("  priced at {at_submission:?}, holds {while_queued}, quoted at {quoted:?}");
            println!("{}\n  {}", site.lines_about(&got.partition), refusal.as_deref().unwrap_or("").trim());
        };
        let Some(cost) = cost else {
            self.unlimited += 1;
            if refusal.is_none() {
                note(&mut self.too_low, "too low");
            }
            return;
        };
        if request.may_be_unlimited && refusal.as_ref().is_some_and(|text| text.contains("has no time limit")) {
            self.may_be_unlimited += 1;
            return;
        }
        self.started += 1;
        self.with_one_price += usize::from(request.has_one_price);
        let Some(price) = at_submission.filter(|_| refusal.is_none()) else {
            return note(&mut self.refused, "refused");
        };
        if price.min(*while_queued) < cost - TOLERANCE {
            note(&mut self.too_low, "too low");
        } else if request.has_one_price && price > cost + TOLERANCE {
            note(&mut self.too_high, "too high");
        }
        if *while_queued > price + TOLERANCE || (*while_queued < price - TOLERANCE && !request.may_turn_exclusive) {
            note(&mut self.held_otherwise, "held at another price");
        }
        if quoted.is_none_or(|quoted| (quoted - price).abs() > TOLERANCE) {
            note(&mut self.quoted_otherwise, "quoted at another price");
        }
    }

    fn check(&self) {
        println!("{self:#?}");
        let faults = [self.refused, self.too_low, self.held_otherwise, self.quoted_otherwise];
        assert!(faults == [0; 4] && self.too_high <= self.with_one_price.div_ceil(100), "{self:?}");
    }
}

#[test]
fn generated_requests_are_priced_as_slurm_allocates_them() {
    let setting = |name: &str| std::env::var(name).ok().map(|value| value.parse::<usize>().unwrap());
    let (wanted, only) = (setting("BURSAR_REQUESTS").unwrap_or(130), setting("BURSAR_CLUSTER"));
    let mut dice = Dice::new(setting("BURSAR_SEED").unwrap_or(1) as u64);
    let (cluster, mut tally) = (start_accounting(), Tally::default());
    for turn in 0.. {
        let site = Site::new(&mut dice, cluster.release(), turn, ISLANDS);
        let mut draw = |_| site.islands.iter().map(|island| Request::new(&mut dice, &site, island)).collect();
        let rounds: Vec<Vec<Request>> = (0..(wanted / 1000).clamp(1, 5)).map(&mut draw).collect();
        if only.is_some_and(|only| only != turn) {
            continue;
        }
        start_site(&cluster, &site);
        let before = tally.started;
        for (number, requests) in rounds.into_iter().enumerate() {
            for trial in (Round { cluster: &cluster, number }).play(requests) {
                tally.add(&site, &trial);
            }
        }
        assert!(tally.started > before, "Slurm started nothing with\n{}", site.settings);
        if tally.started >= wanted || only.is_some() {
            break;
        }
        cluster.stop_controller("KILL");
    }
    tally.check();
}
