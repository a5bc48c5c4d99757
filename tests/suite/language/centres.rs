//! Each folder of conf/ on a real Slurm, with the policy and the lines of slurm.conf that it ships.

use std::fs;

use serde_json::Value;

use super::{charge_of, field};
use crate::support::cluster::{Cluster, Setup};
use crate::support::{assert_near, number, repository, settles_at, wait_for};

/// This option keeps a job in the queue, where it has a priority.
const LATER: &str = "--begin=now+1hour";

struct Centre<'a> {
    folder: &'a str,
    accounts: &'a str,
    gres: &'a str,
    /// The nodes that get a slurmd. Jobs for the other nodes only wait in the queue.
    nodes: &'a [&'a str],
}

fn shipped(folder: &str, name: &str) -> String {
    fs::read_to_string(repository(&format!("conf/{folder}/{name}"))).unwrap_or_default()
}

/// Returns the centre's policy, with the ledger in the test's own folder.
fn policy_of(folder: &str) -> String {
    shipped(folder, "bursar.toml").replace("version = 1\n", "version = 1\nledger.path = 'ledger/ledger.db'\n")
}

/// Returns the centre's slurm.conf, with every node on this machine and a scheduler that does not keep a test waiting.
fn local_conf(folder: &str) -> String {
    let local = |(line, port): (&str, u32)| match line.split_once('=') {
        Some(("NodeName", rest)) => {
            let count: u32 = rest.split(['-', ']']).nth(1).unwrap().parse().unwrap();
            format!("{line} NodeHostname=localhost Port=[{port}-{}]\n", port + count - 1)
        }
        Some(("SchedulerParameters", _)) => format!("{line},batch_sched_delay=0,bf_interval=1\n"),
        _ => format!("{line}\n"),
    };
    shipped(folder, "slurm.conf").lines().zip((17_000..).step_by(100)).map(local).collect()
}

impl Centre<'_> {
    /// Starts the cluster, and runs the policy's examples against the controller's own record of the partitions.
    fn start(&self) -> Cluster {
        let conf = local_conf(self.folder);
        let setup = Setup { conf: &conf, nodes: "", gres: self.gres, accounts: self.accounts, ..Setup::default() };
        let cluster = Cluster::prepare(&policy_of(self.folder), &setup);
        for name in ["grants.csv", "examples.toml", "sacctmgr.txt"] {
            cluster.write(name, shipped(self.folder, name));
        }
        // A QOS must exist before a partition names it, but it can limit GPUs only after a controller has registered them.
        // So a first controller runs without the centre's partitions and without bursar.
        let is_early = |line: &&str| !line.starts_with("PartitionName") && !line.contains("bursar");
        let early: Vec<&str> = conf.lines().filter(is_early).collect();
        cluster.configure(&Setup { conf: &early.join("\n"), nodes: "PartitionName=early Nodes=ALL", ..setup });
        cluster.start_controller();
        assert_eq!(cluster.run("root", "sh -c 'sacctmgr -i <sacctmgr.txt'").exits(0).err, "");
        cluster.stop_controller("TERM");
        cluster.configure(&setup);
        cluster.start_controller();
        for node in self.nodes {
            cluster.start_node(node);
        }
        for node in self.nodes {
            wait_for(node, || {
                cluster.root(&format!("sinfo -h -N -n {node} -o %t")).lines().all(|state| state == "idle")
            });
        }
        cluster.await_ledger();
        assert_eq!(cluster.bursar("check").exits(0).err, "");
        cluster
    }

    /// The shipped grants expire, so these replace them.
    fn grant(&self, cluster: &Cluster, rows: &str) {
        cluster.write("grants.csv", format!("account,pool,start,end,budget\n{rows}"));
        cluster.set_policy(&policy_of(self.folder));
    }
}

fn priority(cluster: &Cluster, job: &str) -> i64 {
    cluster.queued(job, "%Q").parse().unwrap()
}

#[track_caller]
fn assert_charged(row: &Value, per_hour: f64) {
    assert!(number(row, "seconds") > 0.0, "{row}");
    assert_near(number(row, "amount"), per_hour * number(row, "seconds") / 3600.0);
}

#[test]
fn leonardo_has_two_pools_a_free_partition_billed_tmpfs_and_monthly_pacing() {
    let centre = Centre {
        folder: "leonardo",
        accounts: "proj_a,proj_b,proj_c",
        gres: "NodeName=booster[01-04] Name=gpu Type=a100 File=GPUS[0-3]\nNodeName=dcgp[01-20] Name=tmpfs Count=3T",
        nodes: &["booster01", "dcgp01", "serial01"],
    };
    let cluster = centre.start();
    // The grant lasts 960 months, so a month's quota is 1000.
    centre.grant(
        &cluster,
        "proj_a,booster,2020-01-01,2099-12-31,960000\nproj_a,dcgp,2020-01-01,2099-12-31,960000\n\
         proj_b,booster,2020-01-01,2020-12-31,1000\nproj_c,booster,2020-01-01,2099-12-31,960000\n",
    );
    let on_booster = cluster.submit("-A proj_a -p boost_usr_prod -n4 --gres=gpu:4 -t 3:00:00 --wrap 'sleep 2'");
    let with_tmpfs = cluster.submit("-A proj_a -p dcgp_usr_prod --gres=tmpfs:1536G --wrap 'sleep 2'");
    let after_expiry = cluster.submit("-A proj_b --wrap 'sleep 1'");
    cluster.sbatch("-A proj_b -p boost_usr_prod").exits(1).says("expired");
    cluster.sbatch("-A proj_c -p dcgp_usr_prod").exits(1).says("no grant in the pool dcgp");
    cluster.sbatch("-A proj_a -n8").exits(1).says("takes up to 4 cores");
    cluster.submit(&format!("-A proj_a -p dcgp_usr_prod -q dcgp_qos_lprod -t 4-0 {LATER}"));

    for (job, pool, rate) in [(&on_booster, "booster", 32.0), (&with_tmpfs, "dcgp", 56.0)] {
        let row = charge_of(&cluster, "proj_a", job);
        assert_eq!(row["pool"], pool);
        assert_charged(&row, rate);
    }
    assert_charged(&charge_of(&cluster, "proj_b", &after_expiry), 0.0);

    // The QOS adds 20000 x 40 / 80.
    let paced = cluster.submit(&format!("-A proj_c -p boost_usr_prod {LATER}"));
    assert_eq!(priority(&cluster, &paced), 10_000 + 10_000);
    let quote = cluster.run("user1", "bursar quote -A proj_c -p boost_usr_prod").exits(0);
    quote.says("the site factor is 10000").says("1000 for age").says("20000 for QOS");
    for site_factor in [4000, 0] {
        cluster.bursar("adjust -A proj_c --pool booster --amount 600 --reason spent").exits(0);
        settles_at(10_000 + site_factor, || priority(&cluster, &paced));
    }
    cluster.submit(&format!("-A proj_c -p boost_usr_prod {LATER}"));
}

#[test]
fn blue_waters_has_its_template_queues_discounts_throttles_and_favours() {
    let centre = Centre {
        folder: "blue-waters",
        accounts: "proj_a,proj_b",
        gres: "NodeName=xk[01-08] Name=gpu File=GPUS0",
        nodes: &["xe01", "xe02", "xk01"],
    };
    let cluster = centre.start();
    centre.grant(&cluster, "proj_a,,2020-01-01,2099-12-31,1e6\nproj_b,,2020-01-01,2099-12-31,1e6\n");
    node_hours_follow_the_queue_and_no_discount_is_left(&cluster);
    // The discounts are moved to the future, and a few seconds count as an accurate use of a minute.
    let offered = policy_of(centre.folder).replace("2017-03-28", "2117-03-28").replace("2019-12-20", "2119-12-20");
    cluster.set_policy(&offered.replace("0.75 * time_limit", "time_limit / 60"));
    ten_jobs_have_reservations_and_a_short_one_backfills_for_three_discounts(&cluster);
    size_queue_and_age_raise_priority(&cluster);
    queued_jobs_and_nodes_are_throttled(&cluster);
}

fn node_hours_follow_the_queue_and_no_discount_is_left(cluster: &Cluster) {
    let queues = [("-q high -N2", 4.0), ("-q normal -C xk", 1.0), ("-q low --time-min=1", 0.5), ("-q debug", 1.0)];
    let jobs = queues.map(|(options, _)| cluster.submit(&format!("{options} --wrap 'sleep 1.1'")));
    assert_eq!(jobs.each_ref().map(|job| cluster.queued(job, "%f")), ["xe", "xk", "xe", "xe"]);
    for (job, (_, per_hour)) in jobs.iter().zip(queues) {
        assert_charged(&charge_of(cluster, "proj_a", job), per_hour);
    }
    assert_eq!(cluster.queued(&jobs[1], "%N"), "xk01");
    let rounded = cluster.submit("-N13 -H");
    assert_eq!(cluster.queued(&rounded, "%D"), "16");
    cluster.root(&format!("scancel {rounded}"));
}

fn ten_jobs_have_reservations_and_a_short_one_backfills_for_three_discounts(cluster: &Cluster) {
    cluster.await_state(&cluster.submit("-t 60"), "RUNNING");
    let waiting: Vec<String> = (0..12).map(|_| cluster.submit("-N2 -t 60")).collect();
    let short = cluster.submit("-q low -t 1 --wrap 'sleep 2'");
    let row = charge_of(cluster, "proj_a", &short);
    assert_charged(&row, 0.5 * 0.75 * 0.75 * 0.75);
    for discount in ["accurate wall time", "backfill", "preemptible or flexible"] {
        assert!(row["explanation"].as_str().unwrap().contains(&format!("x 0.75 ({discount})")), "{row}");
    }
    let planned = || waiting.iter().map(|job| cluster.queued(job, "%S") != "N/A").collect::<Vec<bool>>();
    settles_at([[true; 10].as_slice(), &[false; 2]].concat(), planned);
    cluster.root("scancel -u user1");
    cluster.await_empty_queue();
}

fn size_queue_and_age_raise_priority(cluster: &Cluster) {
    let [small, large, urgent] = ["-N4", "-N16", "-N4 -q high"].map(|job| cluster.submit(&format!("{job} {LATER}")));
    assert!(priority(cluster, &small) < priority(cluster, &large));
    assert!(priority(cluster, &large) < priority(cluster, &urgent));
    // Only two nodes are up, so the job waits. An update makes Slurm calculate its priority again.
    let waiting = cluster.submit("-N4");
    wait_for("a priority that has grown with age", || {
        cluster.root(&format!("scontrol update job {waiting} Nice=0"));
        priority(cluster, &waiting) > priority(cluster, &small)
    });
    cluster.root("scancel -u user1");
    cluster.await_empty_queue();
}

fn queued_jobs_and_nodes_are_throttled(cluster: &Cluster) {
    let submit = |user: &str, count: u32, options: &str| {
        let sbatch = format!("sbatch --parsable -o /dev/null {LATER} {options} --wrap true");
        let ids = cluster.run(user, &format!("sh -c 'for _ in $(seq {count}); do {sbatch}; done'")).ok();
        ids.lines().map(String::from).collect::<Vec<String>>()
    };
    // 31 jobs are one too many for a user, and 41 are one too many for an account. 16 x 64 nodes are too many for a
    // user.
    let many = submit("user1", 31, "-A proj_a");
    let colleague = submit("user2", 11, "-A proj_a");
    let wide = submit("user3", 16, "-A proj_b -N64");
    let parked = || {
        let queue = cluster.root("squeue -h -S i -o '%i %r'");
        queue.lines().filter(|line| line.contains("throttled")).map(String::from).collect::<Vec<String>>()
    };
    let per_user = "bursar: throttled to 30 jobs and 1000 nodes queued per user";
    let per_account = "bursar: throttled to 40 jobs and 1500 nodes queued per account";
    let expected = [(&many[30], per_user), (&colleague[10], per_account), (&wide[15], per_user)];
    settles_at(expected.map(|(job, reason)| format!("{job} {reason}")), parked);
    cluster.root(&format!("scancel {} {} {}", many[0], many[1], wide[0]));
    settles_at(0, || parked().len());
}

#[test]
fn bih_routes_jobs_and_counts_licences_without_any_budget() {
    let centre = Centre {
        folder: "bih",
        accounts: "lab",
        gres: "NodeName=gpu[1-2] Name=gpu File=GPUS[0-3]",
        nodes: &["old1", "new1"],
    };
    let cluster = centre.start();
    let routes = [
        ("-t 60", "debug"),
        ("-t 61", "short"),
        ("", "short"),
        ("-t 7-0", "medium"),
        ("-p standard -t 7-0:1", "long"),
        ("--mem=351G -t 10", "highmem"),
        ("-n4 --mem-per-cpu=100G", "highmem"),
        ("--gpus=1 --mem=360G -t 10", "gpu"),
        ("-p critical -t 10", "critical"),
        ("-p mpi -N2", "mpi"),
    ];
    for (options, partition) in routes {
        assert_eq!(cluster.queued(&cluster.submit(&format!("-H {options}")), "%P"), partition, "{options}");
    }
    for several in ["-N2", "-n40", "-p long -N2", "-p mpi,short -N2"] {
        cluster.sbatch(several).exits(1).says("only the partition mpi gives more than one");
    }
    cluster.sbatch("-t 15-0").exits(1).says("long allows at most 14-00:00:00");
    cluster.sbatch("-L matlab").exits(1).says("The only one is matlab_r2016b");
    cluster.sbatch("-C haswell,skylake").exits(1).says("No node has both");

    let first = cluster.submit("-L matlab_r2016b:2 -C skylake");
    cluster.await_state(&first, "RUNNING");
    let second = cluster.submit("-L matlab_r2016b -C haswell");
    settles_at("PENDING Licenses", || cluster.queued(&second, "%T %r"));
    cluster.root(&format!("scancel {first}"));
    cluster.await_state(&second, "RUNNING");
    assert_eq!([&first, &second].map(|job| field(&cluster, job, "NodeList")), ["new1", "old1"]);
    assert_eq!(number(&charge_of(&cluster, "lab", &first), "amount"), 0.0);
}

#[test]
fn bwhpc_paces_by_university_and_shares_nodes_in_three_ways() {
    let centre = Centre {
        folder: "bwhpc",
        accounts: "a_chemistry,a_physics,b_biology",
        gres: "",
        nodes: &["node1", "node2", "node3"],
    };
    let cluster = centre.start();
    // The grant lasts 960 months, so a month's share is a million.
    centre.grant(&cluster, "university_a,,2020-01-01,2099-12-31,96e7\nuniversity_b,,2020-01-01,2099-12-31,96e7\n");
    let submit = |user: &str, options: &str| cluster.sbatch_as(user, options).ok();

    let policies = [
        ("shared", ["RUNNING"; 3]),
        ("single_user", ["RUNNING", "RUNNING", "PENDING"]),
        ("single_job", ["RUNNING", "PENDING", "PENDING"]),
    ];
    for (partition, expected) in policies {
        let jobs = ["user1", "user1", "user2"].map(|user| submit(user, &format!("-A a_chemistry -p {partition}")));
        for (job, state) in jobs.iter().zip(expected) {
            // A job has a reason once the scheduler has passed over it.
            wait_for(partition, || {
                let seen = cluster.queued(job, "%T %r");
                seen.starts_with(state) && seen != "PENDING None"
            });
        }
    }
    cluster.sbatch("-H -p single_job").exits(0).says("whole nodes");
    wait_for("some use", || cluster.figure("university_a", "used") > 0.02);
    cluster.root("scancel --state=PENDING");
    cluster.root("scancel --state=RUNNING");
    cluster.await_empty_queue();

    // Slurm weighs usage every five minutes, and when it starts.
    cluster.stop_controller("TERM");
    cluster.start_controller();
    let [heavy, light] = ["user1", "user3"].map(|user| submit(user, &format!("-A a_chemistry {LATER}")));
    assert!(priority(&cluster, &heavy) < priority(&cluster, &light));

    let [physics, biology] =
        ["a_physics", "b_biology"].map(|account| submit("user3", &format!("-A {account} {LATER}")));
    let [before, other] = [&physics, &biology].map(|job| priority(&cluster, job));
    cluster.bursar("adjust -A a_chemistry --amount 1e9 --reason 'more than the whole share'").exits(0);
    settles_at(before - 20_000, || priority(&cluster, &physics));
    assert_eq!(priority(&cluster, &biology), other);
    cluster.await_state(&submit("user3", "-A a_physics"), "RUNNING");
}
