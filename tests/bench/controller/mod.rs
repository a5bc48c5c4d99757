//! What bursar costs a real slurmctld. Each variant has a controller of its own, and they take turns in every round.

pub mod rig;
pub mod search;

use std::os::unix::net::UnixDatagram;
use std::thread::sleep;
use std::time::Duration;

use crate::measure::{Target, quantile, report};
use rig::{ACCOUNTS, MIXED_TARIFF, Rig, policy_with};

const ROLES: &str = "PrioritySiteFactorPlugin=site_factor/bursar\nJobCompType=jobcomp/bursar";

/// Five kinds that sites have, ten of each. Each is tried on every job, and none applies.
fn fifty_rules() -> String {
    let five = |at: usize| {
        [
            format!("when = 'gpus > {at} && !given(partition)'\nset = {{ partition = 'booster' }}"),
            format!(
                "when = 'partition == \"booster\" && cpus > {} * gpus'\nreject = 'too many CPUs: {{cpus}}'",
                8 + at
            ),
            format!(
                "when = 'account in [\"x{at}\", \"y{at}\", \"z{at}\"]'\nclamp = {{ time_limit = {{ max = '12h' }} }}"
            ),
            format!("when = 'memory / nodes > {}G'\nwarn = 'that is much memory'", 100 + at),
            format!("when = 'time_limit > {}h && nodes < 2'\ndefault = {{ qos = 'normal' }}", 4 + at),
        ]
    };
    (0..10).flat_map(five).map(|rule| format!("[[rule]]\n{rule}\n")).collect()
}

/// The stopwatch's two plugins stand around the one that is timed.
fn timed(plugin: &str) -> String {
    format!("JobSubmitPlugins=start,{plugin}stop\n{}", if plugin == "bursar," { ROLES } else { "" })
}

/// The time of each call on each rig, round by round. The first round only warms up.
fn laps_by_round(rigs: &[Rig], submit: impl Fn(&Rig) -> f64) -> Vec<Vec<Vec<f64>>> {
    const ROUNDS: usize = 5;
    // The turns are short, so that changes in the machine's speed fall on all rigs alike.
    let round = |_| {
        for rig in rigs.iter().cycle().take(10 * rigs.len()) {
            submit(rig);
        }
        rigs.iter().map(|rig| rig.laps("stopwatch")).collect()
    };
    (0..=ROUNDS).map(round).skip(1).collect()
}

fn report_laps(work: &str, rounds: &[Vec<Vec<f64>>], [ours, baseline]: [usize; 2], share: f64, target: Target) {
    let pair = |laps: &Vec<Vec<f64>>| (quantile(&laps[ours], share), quantile(&laps[baseline], share));
    report(work, "us", &rounds.iter().map(pair).collect::<Vec<(f64, f64)>>(), target);
}

pub fn mixed_hook() {
    let rigs =
        [Rig::start_mixed(&policy_with(2000, MIXED_TARIFF), &timed("bursar,")), Rig::start_mixed("", &timed("lua,"))];
    let rounds = laps_by_round(&rigs, |rig| rig.flood(&format!("{ACCOUNTS} p 1 mixed"), ACCOUNTS, ACCOUNTS));
    report_laps(
        "job_submit of a GPU job on mixed nodes against Lua, median",
        &rounds,
        [0, 1],
        0.5,
        Target::AtMost(0.4),
    );
}

pub fn hook() {
    let rigs = [
        Rig::start("", &timed("")),
        Rig::start("", &timed("lua,")),
        Rig::start(&policy_with(2000, ""), &timed("bursar,")),
        Rig::start(&policy_with(2000, &fifty_rules()), &timed("bursar,")),
        Rig::start(&policy_with(20_000, ""), &timed("bursar,")),
    ];
    let rounds = laps_by_round(&rigs, |rig| rig.submit(ACCOUNTS));
    let [floor, lua, plain, ruled, large] = [0, 1, 2, 3, 4];
    for (work, ours, baseline, share, target) in [
        ("job_submit with 2,000 grants against Lua, median", plain, lua, 0.5, Target::AtMost(0.25)),
        ("the same, p99", plain, lua, 0.99, Target::AtMost(0.5)),
        ("with 50 rules against Lua, median", ruled, lua, 0.5, Target::AtMost(0.5)),
        ("with 20,000 grants against 2,000, median", large, plain, 0.5, Target::AtMost(1.2)),
        ("the stopwatch alone against Lua, median", floor, lua, 0.5, Target::None),
    ] {
        report_laps(work, &rounds, [ours, baseline], share, target);
    }
}

/// `BURSAR_JOBS` says how many are queued.
pub fn queue() {
    const ROUNDS: usize = 5;
    const BURST: usize = 200;
    let jobs = std::env::var("BURSAR_JOBS").map_or(100_000, |count| count.parse().unwrap());
    let cycle = "PriorityCalcPeriod=1";
    let rigs = [
        Rig::start(&policy_with(2000, ""), &format!("JobSubmitPlugins=bursar\n{ROLES}\n{cycle}")),
        Rig::start("", cycle),
    ];
    let [ours, bare] = &rigs;
    std::thread::scope(|scope| rigs.iter().for_each(|rig| _ = scope.spawn(|| rig.submit(jobs))));
    // Accounting takes in the jobs for a good while yet.
    for rig in &rigs {
        while !rig.0.root("sdiag").contains("DBD Agent queue size: 0") {
            sleep(Duration::from_secs(2));
        }
    }
    let memory = format!("the controller's memory with {jobs} jobs queued against no filter");
    report(&memory, "MB", &[(ours.megabytes(), bare.megabytes())], Target::AtMost(1.1));
    // What the flood left in Slurm's heap differs from run to run by as much as bursar takes.
    let restarted: Vec<(f64, f64)> = (0..3).map(|_| rigs.each_ref().map(Rig::megabytes_after_restart).into()).collect();
    report("the same after a restart", "MB", &restarted, Target::AtMost(1.1));

    // Slurm stalls for a second whenever it saves so many jobs, so a round has many short turns.
    let side_by_side = |turns: usize, work: &dyn Fn(&Rig, bool) -> f64| -> Vec<(f64, f64)> {
        let round = |_| {
            let mut seconds = [0.0; 2];
            for side in [0, 1, 1, 0].into_iter().cycle().take(2 * turns) {
                seconds[side] += 1.0 / work(&rigs[side], side == 0);
            }
            seconds.map(|each| turns as f64 / each).into()
        };
        (0..ROUNDS).map(round).collect()
    };
    let rates = side_by_side(20, &|rig, _| rig.submit(BURST));
    report("submissions there against no filter", "a second", &rates, Target::AtLeast(0.95));

    ours.flood("1 poor 1", 1, 1);
    let rates =
        side_by_side(6, &|rig, is_ours| rig.flood(&format!("{BURST} poor 1"), BURST, if is_ours { 0 } else { BURST }));
    report("refusals for funds there against submissions with no filter", "a second", &rates, Target::AtLeast(0.9));
    let rates = side_by_side(6, &|rig, is_ours| {
        rig.flood(&format!("{BURST} {} 1", if is_ours { "poor" } else { "nobody" }), BURST, 0)
    });
    report("the same against Slurm's own refusals of an unknown account", "a second", &rates, Target::None);

    let [ours, bare] = rigs;
    drop(bare);
    longest_lock(&ours);
}

/// Each round changes every job's site factor twice: by a step so small that it waits for Slurm's periodic update,
/// and by one that a pass applies at once. The plugin logs how long each held the lock.
fn longest_lock(rig: &Rig) {
    let cluster = &rig.0;
    let syslog = UnixDatagram::bind(cluster.path("log")).unwrap();
    cluster.set_policy(&format!("log = {{ socket = 'log', level = 'debug' }}\n{}", cluster.read("bursar.toml")));
    cluster.write("slurm.conf", cluster.read("slurm.conf").replace("Plugins=bursar", "Plugins=bursar,start,stop"));
    cluster.root("scontrol reconfigure");
    let spend = |amount: u32| {
        let rows: String = (1..=ACCOUNTS).map(|number| format!("p{number},{amount}\n")).collect();
        cluster.write("use.csv", format!("account,amount\n{rows}"));
        cluster.bursar("adjust --file use.csv --reason benchmark").exits(0);
    };
    let next_hold = |kind: &str| loop {
        let mut line = [0; 1000];
        let length = syslog.recv(&mut line).unwrap();
        let line = String::from_utf8_lossy(&line[..length]);
        if line.contains(kind) && !line.contains("jobs=0") {
            break line.rsplit('=').next().unwrap().trim().parse::<f64>().unwrap() * 1e3;
        }
    };
    let (mut updates, mut passes) = (Vec::new(), Vec::new());
    // The monthly quota is a little over a million.
    for round in 0..3 {
        spend(1000 + round);
        let update = next_hold(": update ");
        spend(100_000 + round);
        let walk_and_pass = |_| {
            cluster.submit("-A p1 -J walk -t 1 --begin=now+7days");
            next_hold(": pass ")
        };
        let pass = (0..15).map(walk_and_pass).fold(0.0, f64::max);
        let bare = quantile(&rig.laps("walks"), 0.5) / 1e3;
        updates.push((update, bare));
        passes.push((pass, bare));
    }
    report("the longest hold of the job lock by a pass against a bare walk", "ms", &passes, Target::AtMost(2.0));
    report("the same by an update of every site factor", "ms", &updates, Target::AtMost(2.0));
}
