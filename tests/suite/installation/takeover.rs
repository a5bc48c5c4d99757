//! A site with billing weights and `GrpTRESMins` limits follows the go-live page, on a real Slurm. Slurm's own billing is
//! the expected price.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use crate::support::cluster::{Cluster, Setup};
use crate::support::{assert_near, eventually, number, repository, settles_at, sum, wait_for};

const NODES: &str = r#"
NodeName=c[1-2] NodeHostname=localhost Port=[17001-17002] Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=256000
NodeName=a NodeHostname=localhost Port=17003 Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=512000 Gres=gpu:a100:4
NodeName=v NodeHostname=localhost Port=17004 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=192000 Gres=gpu:v100:4
NodeName=l NodeHostname=localhost Port=17005 Sockets=1 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=128000 Gres=gpu:l40s:2,shard:16
PartitionName=cpu Nodes=c[1-2] MaxTime=1-0 DefMemPerCPU=2000 Default=YES TRESBillingWeights="CPU=0.5,Mem=0.125G"
PartitionName=gpu Nodes=a,v,l MaxTime=1-0 DefMemPerCPU=2000 TRESBillingWeights="CPU=0.5,Mem=0.1G,GRES/gpu=4,GRES/gpu:a100=28,GRES/gpu:v100=8,GRES/gpu:l40s=12.5,GRES/shard=2.1"
PartitionName=plain Nodes=c2 MaxTime=1-0 DefMemPerCPU=2000
PartitionName=condo Nodes=c1 MaxTime=1-0 DefMemPerCPU=2000 AllowAccounts=climate,poor TRESBillingWeights="CPU=0"
"#;

const GRES: &str = "NodeName=a Name=gpu Type=a100 File=GPUS[0-3]\nNodeName=v Name=gpu Type=v100 File=GPUS[0-3]\n\
                    NodeName=l Name=gpu Type=l40s File=GPUS[0-1]\nNodeName=l Name=shard Count=16";

const CONF: &str = "GresTypes=gpu,shard\nAccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100,gres/gpu:l40s,gres/shard\n\
                    PriorityDecayHalfLife=0\nPriorityUsageResetPeriod=YEARLY\nPreemptType=preempt/qos\nPreemptMode=REQUEUE\n";

const ACCOUNTING: &[&str] = &[
    "add qos scavenger UsageFactor=0",
    "add qos high,fusion UsageFactor=2.5",
    "modify qos fusion set UsageFactor=1 GrpTRESMins=billing=120000 Flags=NoDecay",
    "modify qos normal set Preempt=scavenger",
    "modify cluster test set QOS=normal,high,scavenger DefaultQOS=normal",
    "add account science GrpTRESMins=billing=6000000",
    "add account arts GrpTRESMins=cpu=600000",
    "modify account climate set Parent=science GrpTRESMins=billing=3000000",
    "modify account fusion set QOS+=fusion",
    "modify account poor set GrpTRESMins=billing=0",
    "modify user user2 where account=climate set GrpTRESMins=billing=6000",
];

const FACTORS: [(&str, f64); 3] = [("normal", 1.0), ("high", 2.5), ("scavenger", 0.0)];

/// There is no systemd here. Only the page's restart has an effect.
const SYSTEMCTL: &str = r#"#!/bin/sh -e
[ "$1" = restart ] || exit 0
old=$(cat slurmctld.pid)
kill "$old"
while [ -e "/proc/$old/exe" ]; do sleep 0.1; done
slurmctld -i </dev/null >>slurmctld.out 2>&1
"#;

/// Runs the `sh` blocks under a heading of the go-live page, with this cluster's folder for the machine's.
#[track_caller]
fn follow(cluster: &Cluster, heading: &str) -> String {
    let page = fs::read_to_string(repository("docs/go-live.md")).unwrap();
    let section =
        page.split("\n#").find(|section| section.trim_start_matches(['#', ' ']).starts_with(heading)).unwrap();
    let steps: String = section.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
    assert!(!steps.is_empty(), "{heading}");
    let here = cluster.path("").display().to_string();
    cluster.write("steps.sh", steps.replace("/etc/slurm/", &here).replace("/var/backups/", &here));
    let said = cluster.run("root", "timeout 120 bash -eu steps.sh").exits(0);
    println!("{heading}:\n{}{}", said.out, said.err);
    said.out
}

fn balance(cluster: &Cluster, account: &str, field: &str) -> f64 {
    let rows = cluster.bursar_inside(&format!("balance --json -A {account}")).rows();
    number(rows.iter().find(|row| row["account"] == account).unwrap(), field)
}

/// Each finding of one check, as "level: finding; mend".
fn findings(cluster: &Cluster, options: &str, check: &str) -> Vec<String> {
    let all = cluster.bursar_inside(&format!("doctor --json {options}")).json();
    let own = all["findings"].as_array().unwrap().iter().filter(|found| found["check"] == check);
    own.map(|found| ["level", "finding", "mend"].map(|key| found[key].as_str().unwrap()).join(": ")).collect()
}

fn figure(allocation: &str, name: &str) -> f64 {
    allocation.split(',').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')?.parse().ok()).unwrap_or(0.0)
}

/// The hours of billing that Slurm has recorded for `accounts`.
fn billed(cluster: &Cluster, accounts: &str) -> f64 {
    let hours = |row: &Vec<String>| {
        let factor = FACTORS.iter().find(|(name, _)| *name == row[2]).unwrap().1;
        figure(&row[0], "billing") * factor * row[1].parse::<f64>().unwrap() / 3600.0
    };
    cluster.sacct(&format!("-A {accounts}"), "AllocTRES,ElapsedRaw,QOS").iter().map(hours).sum()
}

/// A whole A100 node is billed 210 an hour, so a few seconds are some minutes of billing.
fn spend(cluster: &Cluster, account: &str) {
    cluster.sbatch(&format!("-A {account} -p gpu -w a --exclusive --mem=0 -t 1 --wrap 'sleep 2'")).exits(0);
    cluster.await_empty_queue();
}

fn init_drafts_the_grants(cluster: &Cluster) {
    spend(cluster, "climate");
    let counted = || cluster.root("sshare -nP -A climate -o GrpTRESRaw");
    wait_for("Slurm's count of the use", || figure(&counted(), "billing") > 0.0);
    eventually(|| if billed(cluster, "climate") > 0.0 { Ok(()) } else { Err("sacct".into()) });
    follow(cluster, "2. Write");
    println!("{}{}{}", cluster.read("bursar.toml"), cluster.read("grants.csv"), cluster.read("opening.csv"));

    let year = jiff::Timestamp::now().strftime("%Y").to_string();
    let drafted: Vec<String> =
        cluster.read("grants.csv").lines().map(|row| row.split(',').take(4).collect::<Vec<_>>().join(" ")).collect();
    // A CPU is billed at most 1, on the partition without weights.
    let budgets = [("arts", 10_000), ("climate", 50_000), ("fusion", 2000), ("poor", 0), ("science", 100_000)];
    assert_eq!(drafted[1..], budgets.map(|(account, hours)| format!("{account} {year}-01-01 {year}-12-31 {hours}.0")));
    assert_eq!(cluster.read("grants.csv").matches("guess").count(), 2);
    let written: toml::Table = cluster.read("bursar.toml").parse().unwrap();
    assert_eq!(written["account"]["climate"]["caps"]["user2"], 100.into());
    let opening = cluster.read("opening.csv");
    let used: f64 = opening.lines().nth(1).unwrap().split(',').nth(3).unwrap().parse().unwrap();
    assert!((used * 60.0 - figure(&counted(), "billing")).abs() < 0.01, "{opening}");
}

fn doctor_finds_drift(cluster: &Cluster) {
    let own = cluster.read("bursar.toml");
    let with = |old: &str, new: &str, check: &str| {
        assert!(own.contains(old), "{old}");
        cluster.write("other.toml", own.replace(old, new));
        findings(cluster, "--policy other.toml", check).join("\n")
    };
    let by_node = "[partition.gpu]\nnode = { cpus = 64, gpus = 4, memory = '500G' }\n[partition.\"*\"]";
    let found = with("[partition.\"*\"]", by_node, "billing");
    assert!(
        found.starts_with("problem: on partition gpu") && found.contains("costs 64, and Slurm bills 210"),
        "{found}"
    );
    let found = with("[partition.\"*\"]", by_node, "free_resource");
    assert!(found.starts_with("problem: on partition gpu, a job pays nothing for shard:"), "{found}");
    for check in ["billing", "free_resource"] {
        assert_eq!(with("[partition.\"*\"]", &by_node.replacen('\n', "\nown_price = true\n", 1), check), "");
    }
    // The same formula, written out, differs only by the fraction that Slurm drops.
    assert_eq!(
        with("[partition.\"*\"]", "[partition.cpu]\nrate = 'cpus / 2 + memory / 8G'\n[partition.\"*\"]", "billing"),
        ""
    );
    assert!(
        with("factor = \"usage_factor\"", "", "usage_factor")
            .contains("QOS high has the factor 1 in the policy, and the UsageFactor 2.5")
    );
    let moved = own.replace("accounts = true", "").replace("[account.climate]", "[account.climate]\nparent = 'arts'");
    let found = with(&own, &moved, "parent");
    assert!(
        found.starts_with("problem") && found.contains("climate (below arts here, and science in Slurm)"),
        "{found}"
    );
}

/// Each comes with whether only one price can occur.
fn generated_jobs(count: usize) -> Vec<(String, bool)> {
    let mut random = fastrand::Rng::with_seed(std::env::var("BURSAR_SEED").map_or(13, |seed| seed.parse().unwrap()));
    let job = |_| {
        let (tasks, each, gpus) = (random.u64(1..=4), random.u64(1..=3), random.u64(1..=2));
        let memory = match random.u8(..4) {
            0 => format!("--mem={}M", random.u64(100..60_000)),
            1 => format!("--mem-per-cpu={}M", random.u64(100..3000)),
            _ => String::new(),
        };
        let kind = random.choice(["a100", "v100", "l40s"]).unwrap();
        let (place, has_one_price) = match random.u8(..10) {
            0 => (format!("-p cpu -N2 --ntasks-per-node={tasks}"), true),
            1 => (format!("-p cpu -N1 -n{tasks} {}", ["--exclusive", "--hint=nomultithread"][random.usize(..2)]), true),
            2 => (format!("-p {} -N1 -n{tasks}", ["plain", "condo", "cpu"][random.usize(..3)]), true),
            3 | 4 => (format!("-p gpu -N1 -n{tasks} --gres=gpu:{kind}:{gpus}"), true),
            5 => (format!("-p gpu -N1 -n{tasks} --gpus={kind}:{gpus}"), true),
            6 => (format!("-p gpu -N1 -n{tasks} --gres=shard:{}", random.u64(1..=8)), true),
            7 => (format!("-p gpu -N1 -n{tasks} --gres=gpu:{gpus}"), false),
            8 => (format!("-p cpu,plain -N1 -n{tasks}"), false),
            _ => (format!("-p cpu -N1 -n{tasks}"), true),
        };
        let qos = FACTORS[[0, 0, 0, 1, 2][random.usize(..5)]].0;
        (format!("{place} -c{each} {memory} --qos={qos} -t 60"), has_one_price)
    };
    (0..count).map(job).collect()
}

fn jobs_are_priced_as_slurm_bills_them(cluster: &Cluster) {
    let submit = |(index, (options, _)): &(usize, (String, bool))| {
        let said = cluster.sbatch(&format!("--no-requeue -J job{index} -A climate {options} --wrap 'sleep 1'"));
        // 22.05 cannot place some jobs with GPUs and an odd number of CPUs for each task.
        let is_slurms = said.err.lines().count() == 1 && said.err.contains("node configuration is not available");
        assert!(said.code == 0 || is_slurms, "{options}: {}", said.err);
        said.code == 0
    };
    let jobs: HashMap<usize, (String, bool)> =
        generated_jobs(250).into_iter().enumerate().filter(submit).take(200).collect();
    assert_eq!(jobs.len(), 200);
    // The queue is long, and each wait gives up after a minute without progress.
    let queued = || cluster.root("squeue -h").lines().count();
    while let before @ 1.. = queued() {
        wait_for("a job's end", || queued() < before);
    }

    let (recorded, charged) = eventually(|| {
        let mut recorded = cluster.sacct("-A climate", "JobID,JobName,AllocTRES,ElapsedRaw,QOS");
        // Slurm also records the jobs that it has refused.
        recorded
            .retain(|row| row[1].strip_prefix("job").is_some_and(|index| jobs.contains_key(&index.parse().unwrap())));
        let runs = cluster.bursar_inside("statement --json -A climate").rows().into_iter();
        let charged: HashMap<String, Value> = runs.filter_map(|run| Some((run["job"].as_str()?.into(), run))).collect();
        let is_whole = recorded.len() == jobs.len() && recorded.iter().all(|row| charged.contains_key(&row[0]));
        if is_whole { Ok((recorded, charged)) } else { Err(format!("{} in sacct", recorded.len())) }
    });
    for row in recorded {
        let index: usize = row[1]["job".len()..].parse().unwrap();
        let (options, has_one_price) = &jobs[&index];
        // `poor` can afford nothing, so its refusal gives the price at submission. It is accepted if the job is free.
        let refusal = cluster.sbatch(&format!("--test-only -A poor {options}")).err;
        let cost = refusal.split_once("may cost ").map(|(_, rest)| rest.split(' ').next().unwrap().parse().unwrap());
        let predicted: f64 = cost.unwrap_or(0.0);
        let hourly = figure(&row[2], "billing") * FACTORS.iter().find(|(name, _)| *name == row[4]).unwrap().1;
        let is_right = if *has_one_price { predicted == hourly } else { predicted >= hourly };
        assert!(is_right, "{options} was priced at {predicted}, and got {}:\n{refusal}", row[2]);
        assert_near(number(&charged[&row[0]], "amount"), hourly * row[3].parse::<f64>().unwrap() / 3600.0);
    }
}

fn sacctmgr_needs_no_edit_of_the_policy(cluster: &Cluster) {
    let sacctmgr = |line: &str| cluster.root(&format!("sacctmgr -i {line}"));
    let (policy, science) = (cluster.read("bursar.toml"), balance(cluster, "science", "used"));
    sacctmgr("add account ocean parent=science");
    sacctmgr("add user user1 account=ocean");
    wait_for("Slurm's news of the member", || {
        cluster.root("scontrol show assoc_mgr flags=assoc").contains("Account=ocean UserName=user1")
    });
    spend(cluster, "ocean");
    let settles_near = |expected: &dyn Fn() -> f64, account: &str| {
        eventually(|| {
            let (got, expected) = (balance(cluster, account, "used"), expected());
            if expected > 0.0 && (got - expected).abs() < 1e-4 {
                Ok(())
            } else {
                Err(format!("{account}: {got} for {expected}"))
            }
        });
    };
    let before_move = eventually(|| Some(billed(cluster, "ocean")).filter(|hours| *hours > 0.0).ok_or("sacct".into()));
    settles_near(&|| science + before_move, "science");

    sacctmgr("modify account ocean set parent=arts");
    // Slurm would allow this, and arts cannot pay for it.
    let large = "--test-only -A ocean -p gpu -w a --exclusive --mem=0 -t 1-0 --qos=high";
    wait_for("the new parent", || cluster.sbatch(large).err.contains("arts, which funds ocean, cannot afford"));
    spend(cluster, "ocean");
    // Until its end is written, a run may count for a second more than it ran.
    wait_for("the second charge", || cluster.bursar_inside("statement --json -A ocean").rows().len() == 2);
    settles_near(&|| billed(cluster, "ocean") - before_move, "arts");
    let arts = balance(cluster, "arts", "used");

    sacctmgr("delete user user1 account=ocean");
    sacctmgr("delete account ocean");
    cluster.root("systemctl restart slurmctld");
    wait_for("the controller", || cluster.sbatch("--test-only -A poor -t 60").err.contains("cannot afford"));
    assert!((balance(cluster, "science", "used") - science - before_move).abs() < 1e-4);
    assert_eq!(balance(cluster, "arts", "used"), arts);
    assert_near(sum(&cluster.bursar_inside("statement --json -A arts").rows(), "amount"), arts);
    assert_eq!(cluster.read("bursar.toml"), policy);
}

fn coordinators_and_operators_see_what_slurm_lets_them_manage(cluster: &Cluster) {
    cluster.sandbox.spawn("server", "bursar serve --listen 127.0.0.1:6880");
    let ask = |user: &str, line: &str| cluster.run(user, &format!("bursar --server http://127.0.0.1:6880 {line}"));
    let sees_user1 = |user: &str| ask(user, "report -A climate --by user").out.contains("user1");
    wait_for("the server", || sees_user1("user1"));
    assert!(!sees_user1("user2") && !sees_user1("user3"));
    for (user, grant, revoke) in [
        ("user2", "add coordinator account=science names=user2", "delete coordinator account=science names=user2"),
        ("user3", "modify user user3 set AdminLevel=Operator", "modify user user3 set AdminLevel=None"),
    ] {
        cluster.root(&format!("sacctmgr -i {grant}"));
        settles_at(true, || sees_user1(user));
        assert_eq!(ask(user, "balance -A arts").code == 0, user == "user3");
        cluster.root(&format!("sacctmgr -i {revoke}"));
        settles_at(true, || ask(user, "report -A climate --by user").out.contains("(others)"));
    }
}

#[test]
fn without_weights_init_prices_shards_mps_and_mig_and_gives_advice_that_slurm_can_follow() {
    let node = |name: &str, port: u16, gres: &str| {
        format!("NodeName={name} NodeHostname=localhost Port={port} CPUs=28 RealMemory=512000 Gres={gres}\n")
    };
    let nodes = node("s", 17001, "gpu:a100:2,shard:16")
        + &node("m", 17002, "gpu:a100:2,mps:200")
        + &node("i", 17003, "gpu:1g.10gb:1,gpu:3g.40gb:2")
        + "PartitionName=parts Nodes=s,m Default=YES\nPartitionName=mig Nodes=i";
    let conf = "GresTypes=gpu,shard,mps\nAccountingStorageTRES=gres/gpu,gres/gpu:3g.40gb,gres/shard,gres/mps";
    let cluster =
        Cluster::start_with("", &Setup { conf, nodes: &nodes, gres: "", with_nodes: false, ..Setup::default() });
    let init = || {
        fs::remove_file(cluster.path("bursar.toml")).unwrap();
        cluster.bursar_inside("init").exits(0);
        cluster.write("bursar.toml", cluster.read("bursar.toml").replace("/var/lib/bursar", "ledger"));
    };
    init();
    // These are a quarter of a node of 28 CPUs twice, and three of its seven slices.
    for (options, cost) in
        [("parts --gres=shard:4", 7.0), ("parts --gres=mps:50", 7.0), ("mig --gres=gpu:3g.40gb:1", 12.0)]
    {
        let quote = cluster.bursar_inside(&format!("quote --json -A a -t 60 -p {options}")).json();
        assert_near(number(&quote, "cost"), cost);
    }
    for check in ["free_resource", "node_shape", "tres"] {
        assert_eq!(findings(&cluster, "", check), [""; 0]);
    }

    cluster.stop_controller("TERM");
    let conf = cluster.read("slurm.conf");
    let kept: Vec<&str> = conf.lines().filter(|line| !line.starts_with("AccountingStorage")).collect();
    cluster.write("slurm.conf", kept.join("\n") + "\n");
    cluster.root("sh -c 'rm -r state/*'");
    cluster.start_controller();
    init();
    assert!(cluster.read("bursar.toml").contains("set up slurmdbd"));
    let found = findings(&cluster, "", "free_resource").join("\n");
    assert!(found.contains("set up slurmdbd, then add gres/mps to AccountingStorageTRES, or"), "{found}");
}

#[test]
fn a_site_goes_from_slurms_weights_and_limits_to_enforcing_by_the_go_live_page() {
    let accounts = "climate,fusion,poor";
    let setup = Setup { conf: CONF, nodes: NODES, gres: GRES, accounts, accounting: ACCOUNTING, with_nodes: true };
    let cluster = Cluster::start_with("", &setup);
    fs::remove_file(cluster.path("bursar.toml")).unwrap();
    cluster.write("bin/systemctl", SYSTEMCTL);
    // The ledger's usual folder is hidden from the machine.
    cluster.root(
        "sh -ec 'chmod +x bin/systemctl; mount -t tmpfs -o mode=755 none /var/lib; mkdir -m 750 /var/lib/bursar'",
    );

    init_drafts_the_grants(&cluster);
    follow(&cluster, "4. Load");
    assert!(findings(&cluster, "", "slurm_limit").iter().all(|found| found.starts_with("note")));
    follow(&cluster, "From Slurm's limits");
    // The run before `init` counts once, for its account and for the parent.
    for account in ["climate", "science"] {
        assert!((balance(&cluster, account, "used") - billed(&cluster, "climate")).abs() < 0.02, "{account}");
    }
    follow(&cluster, "6. Watch");
    doctor_finds_drift(&cluster);

    follow(&cluster, "7. Enforce");
    assert_eq!(cluster.read("clear-limits.sh").lines().count(), 6, "{}", cluster.read("old-limits.txt"));
    settles_at(0, || cluster.bursar_inside("doctor").code);
    for entity in ["associations", "qos"] {
        assert_eq!(cluster.root(&format!("sacctmgr -nP show {entity} format=GrpTRESMins")), "");
    }
    follow(&cluster, "8. Reconcile");
    wait_for("enforcement", || cluster.sbatch("--test-only -A poor -t 60").err.contains("cannot afford"));
    cluster.sbatch_as("root", "--wait -t 1 --wrap true").exits(0);
    cluster.sbatch_as("user2", "-A climate -n64 -t 10:00:00").exits(1).says("user2");

    jobs_are_priced_as_slurm_bills_them(&cluster);
    sacctmgr_needs_no_edit_of_the_policy(&cluster);
    coordinators_and_operators_see_what_slurm_lets_them_manage(&cluster);
}

#[test]
fn a_weekly_limit_is_granted_once_for_each_week_of_the_draft() {
    let setup = Setup { conf: "PriorityUsageResetPeriod=WEEKLY", with_nodes: false, ..Setup::default() };
    let cluster = Cluster::start_with("", &setup);
    cluster.root("sacctmgr -i modify user user1 where account=a set GrpTRESMins=billing=600");
    cluster.root("sacctmgr -i modify account a set GrpTRESMins=billing=6000");
    let draft = eventually(|| {
        let draft = cluster.bursar_inside("init --dry-run --json").json();
        if draft["grants"].is_null() { Err(draft.to_string()) } else { Ok(draft) }
    });
    let row: Vec<&str> = draft["grants"]["text"].as_str().unwrap().lines().nth(1).unwrap().split(',').collect();
    let [start, end] = [row[1], row[2]].map(|day| day.parse::<jiff::civil::Date>().unwrap());
    let weeks = f64::from((end - start).get_days() + 1) / 7.0;
    assert_eq!((start.weekday(), weeks.fract()), (jiff::civil::Weekday::Sunday, 0.0));
    assert_eq!(row[3].parse::<f64>().unwrap(), 100.0 * weeks);
    let policy = draft["policy"].as_str().unwrap();
    assert!(policy.contains("WEEKLY") && policy.contains(&format!("user1 = {} ", 10.0 * weeks)), "{policy}");
}
