//! Real controllers that are killed, reconfigured or replaced while jobs run.

use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::RngExt;
use regex::Regex;

use super::{assert_books_match_sacct, cpu_policy, seeded};
use crate::support::cluster::{ALL_ROLES, Cluster, Setup, WITHOUT_JOBCOMP};
use crate::support::stub::unix_time;
use crate::support::{assert_near, eventually, number, settles_at, sum, wait_for};

fn assert_ledger_is_whole(cluster: &Cluster) {
    assert_eq!(query(cluster, "pragma integrity_check"), "ok");
}

/// An array, a job of two nodes and a job that fails: twelve runs of up to two seconds.
fn submit_a_dozen(cluster: &Cluster) {
    cluster.submit("-t 5 -n3 --array=0-9 --wrap 'sleep $((SLURM_ARRAY_TASK_ID % 3))'");
    cluster.sbatch_as("user2", "-t 5 -p booster -N2 --gres=gpu:1 --wrap 'sleep 2'").exits(0);
    cluster.sbatch_as("user3", "-t 5 -n7 --wrap 'sleep 1; false'").exits(0);
}

#[test]
fn a_mixed_workload_with_a_crash_in_the_middle_agrees_with_sacct() {
    let cluster = Cluster::start(&cpu_policy("", 1e6));
    let until_told = format!("--wrap 'until [ -e {} ]; do sleep 1; done'", cluster.path("told").display());
    let lasting = cluster.submit(&format!("-t 5 -n2 --array=0-7 {until_told}"));
    (0..10).for_each(|_| submit_a_dozen(&cluster));
    let waiting = cluster.submit("-t 5 -n10 --array=0-71 --begin=now+1day --wrap 'sleep 1'");

    // What Slurm itself has not stored is lost to sacct, which could then be no witness. The next test takes that risk.
    settles_at(120, || cluster.sacct("-A a", "JobID").len());
    cluster.await_saved_state();
    assert_eq!(cluster.root(&format!("squeue -h -t running -j {lasting}")).lines().count(), 8);
    cluster.stop_controller("KILL");
    cluster.write("told", "");
    cluster.start_controller();
    cluster.root(&format!("scontrol update job {waiting} StartTime=now"));

    assert_books_match_sacct(&cluster, 200);
    assert_ledger_is_whole(&cluster);
    cluster.bursar_inside("reconcile").exits(0).says("agrees with sacct");
}

/// Jobs whose end it has forgotten would fill the nodes in time, and it drains a node on which it starts a job twice.
fn tidy_up_after_slurm(cluster: &Cluster) {
    let running = cluster.root("squeue -h -t running -o '%A %M'");
    let overdue = running.lines().filter(|job| !job.contains(" 0:0")).filter_map(|job| job.split(' ').next());
    overdue.for_each(|job| _ = cluster.run("root", &format!("scancel {job}")));
    for node in cluster.root("sinfo -h -N -t drain -o %N").lines() {
        cluster.run("root", &format!("scontrol update NodeName={node} State=RESUME"));
    }
}

/// A start in the controller's log.
#[derive(Debug)]
struct Start {
    job: String,
    time: f64,
}

fn logged_starts(cluster: &Cluster) -> Vec<Start> {
    let line = Regex::new(r"\[([-\dT:.]+).*(?:Allocate|Started) JobId=(?:\S+\()?(\d+)").unwrap();
    let log = cluster.log();
    let starts = line.captures_iter(&log).map(|found| {
        let time: Timestamp = format!("{}Z", &found[1]).parse().unwrap();
        Start { job: found[2].into(), time: time.as_duration().as_secs_f64() }
    });
    starts.collect()
}

impl Start {
    /// `run` is a raw job id and a start, as `12|1780000000`. Slurm sets the start a moment before it logs it.
    fn is(&self, run: &str) -> bool {
        let (job, start) = run.split_once('|').unwrap();
        job == self.job && start.parse().is_ok_and(|start: f64| (start..start + 2.0).contains(&self.time))
    }
}

/// What outlasted one crash.
struct Crash {
    time: f64,
    /// The number of starts that had been logged.
    starts: usize,
    /// The second of the ledger's last write.
    last_write: f64,
    /// The runs in the ledger, ended or not.
    in_ledger: String,
    /// The runs that the next controller found in Slurm's state.
    in_slurm: String,
}

fn query(cluster: &Cluster, sql: &str) -> String {
    cluster.root(&format!("sqlite3 -cmd '.timeout 20000' ledger/ledger.db \"{sql}\""))
}

fn crash_and_restart(cluster: &Cluster) -> Crash {
    cluster.stop_controller("KILL");
    let (time, starts) = (Timestamp::now().as_duration().as_secs_f64(), logged_starts(cluster).len());
    assert_ledger_is_whole(cluster);
    let last_write = query(cluster, "SELECT value ->> 'heartbeat' FROM meta WHERE key = 'controller'").parse().unwrap();
    let sql = "SELECT job, start FROM runs UNION ALL SELECT job, run ->> '$.priced.run.key.start' FROM open_runs";
    let in_ledger = query(cluster, sql);
    cluster.start_controller();
    let jobs = cluster.root("env SLURM_TIME_FORMAT=%s squeue -h -t all -o '%A|%S %T'");
    let started = jobs.lines().filter(|job| !job.ends_with("PENDING")).filter_map(|job| job.split(' ').next());
    Crash { time, starts, last_write, in_ledger, in_slurm: started.collect::<Vec<&str>>().join("\n") }
}

/// A start may be missing only if it came after the last pass before a crash, and Slurm had not saved it either.
fn assert_missing_starts_were_never_saved(cluster: &Cluster, crashes: &[Crash]) {
    let runs = query(cluster, "SELECT job, start FROM runs");
    let mut unmatched: Vec<&str> = runs.lines().collect();
    let (mut missing, mut longest) = (0, 0.0_f64);
    // A job that is started again within two seconds would match its earlier start too, so the latest come first.
    for (index, start) in logged_starts(cluster).iter().enumerate().rev() {
        if let Some(at) = unmatched.iter().rposition(|run| start.is(run)) {
            unmatched.remove(at);
            continue;
        }
        missing += 1;
        let crash = crashes.iter().find(|crash| index < crash.starts);
        let crash = crash.unwrap_or_else(|| panic!("{start:?} is missing, and no crash followed it"));
        assert!(!crash.in_ledger.lines().any(|run| start.is(run)), "the ledger had {start:?}, and lost it");
        assert!(!crash.in_slurm.lines().any(|run| start.is(run)), "Slurm kept {start:?}, and it was not charged");
        // A write in the second after a start may come from a scan before it.
        assert!(crash.last_write < start.time + 1.0, "a write after {start:?} left it out");
        let lifetime = crash.time - start.time;
        assert!(lifetime < 10.0, "the controller had {lifetime} seconds to write {start:?}");
        longest = longest.max(lifetime);
    }
    // If Slurm starts a job again in a row that has an end, sacct shows that end as the start too. Nothing ran then.
    let empty_rows = query(cluster, "SELECT job, start FROM runs WHERE source = 1 AND seconds = 0");
    unmatched.retain(|run| !empty_rows.lines().any(|row| row == *run));
    assert_eq!(unmatched, [""; 0], "Slurm never started these runs");
    println!("{missing} starts are missing. The earliest was {longest:.2} seconds before its crash");
}

/// `BURSAR_CRASHES` says how often. A killed Slurm forgets its last few seconds: it runs some jobs again, waits for
/// the end of others that have ended, and never tells accounting of yet others. So its log is a second witness.
#[test]
fn crashes_at_random_moments_leave_a_whole_ledger_that_agrees_with_sacct() {
    let crashes: u32 = std::env::var("BURSAR_CRASHES").map_or(3, |count| count.parse().unwrap());
    // 26.05 logs a start by backfill only with these settings.
    let conf = format!("{ALL_ROLES}DebugFlags=Hetjob\nSlurmctldDebug=verbose");
    let cluster = Cluster::start_with(&cpu_policy("", 1e6), &Setup { conf: &conf, ..Setup::default() });
    let starts = || logged_starts(&cluster).len();
    let (mut random, mut kills) = (seeded(1), Vec::new());
    submit_a_dozen(&cluster);
    assert_books_match_sacct(&cluster, 12);
    for crash in 0..crashes {
        tidy_up_after_slurm(&cluster);
        let before = starts();
        submit_a_dozen(&cluster);
        wait_for("a start", || starts() > before);
        // Every third crash follows the start at once, when neither Slurm nor the ledger may have it yet.
        if crash % 3 != 0 {
            thread::sleep(Duration::from_millis(random.random_range(0..6000)));
        }
        kills.push(crash_and_restart(&cluster));
    }
    tidy_up_after_slurm(&cluster);
    cluster.root("scancel -A a");
    cluster.await_empty_queue();
    settles_at(0.0, || cluster.figure("a", "held"));
    wait_for("accounting", || cluster.root("sdiag").contains("DBD Agent queue size: 0"));

    let mended = cluster.bursar_inside("reconcile").out;
    assert_missing_starts_were_never_saved(&cluster, &kills);
    let (runs, mut rows) = (cluster.statement("a"), cluster.sacct("-A a", "JobID,Start,ElapsedRaw,NodeList"));
    // Of a job whose start it never heard of, sacct may still have the end.
    rows.retain(|row| row[3] != "None assigned" && row[1].parse::<i64>().is_ok());
    let mut exact = 0;
    for row in &rows {
        let [start, elapsed] = [1, 2].map(|field| row[field].parse::<i64>().unwrap());
        let same: Vec<_> = runs
            .iter()
            .filter(|run| run["job"] == row[0] && unix_time(run["start"].as_str().unwrap()) == start)
            .collect();
        let [run] = same[..] else { panic!("sacct's {row:?} is in the ledger as {same:?}") };
        let ends = start + number(run, "seconds") as i64..start + elapsed;
        let slurm_lost_the_end = kills.iter().any(|kill| (ends.start..=ends.end).contains(&(kill.time as i64)));
        exact += usize::from(number(run, "seconds") == elapsed as f64);
        assert!(number(run, "seconds") == elapsed as f64 || slurm_lost_the_end, "{row:?} against {run}");
    }
    println!(
        "{} starts; {} runs in the ledger and {} in sacct, {exact} of them alike\n{mended}",
        starts(),
        runs.len(),
        rows.len()
    );
    assert!(exact >= 12);
}

fn copy_slurms_state(cluster: &Cluster, running_job: &str) {
    settles_at("RUNNING", || cluster.root(&format!("sacct -nXP -j {running_job} -o State")));
    // The second wait is for a state that has the job's row in accounting.
    (0..2).for_each(|_| cluster.await_saved_state());
    cluster.root("cp state/job_state copy");
}

/// Slurm forgets all that has happened since [`copy_slurms_state`].
fn crash_back_to_the_copy(cluster: &Cluster) {
    cluster.stop_controller("KILL");
    cluster.root("cp copy state/job_state");
    cluster.start_controller();
}

#[test]
fn a_job_whose_resize_slurm_forgets_pays_for_each_second_once() {
    let cluster = Cluster::start(&cpu_policy("", 100.0));
    let job = cluster.submit("-t 60 -p booster -N2 --exclusive");
    copy_slurms_state(&cluster, &job);
    cluster.root(&format!("scontrol update job={job} NumNodes=1"));
    wait_for("the run after the resize", || (1.0..=32.0).contains(&cluster.figure("a", "held")));
    crash_back_to_the_copy(&cluster);
    assert_eq!(cluster.queued(&job, "%T %D"), "RUNNING 2");
    cluster.await_state(&cluster.submit("-t 1 -p serial --wrap 'sleep 2'"), "COMPLETED");
    cluster.root(&format!("scancel {job}"));
    settles_at(0.0, || cluster.figure("a", "held"));

    let times = cluster.root(&format!("env SLURM_TIME_FORMAT=%s squeue -h -t all -j {job} -o '%S %e'"));
    let times: Vec<f64> = times.split(' ').map(|time| time.parse().unwrap()).collect();
    let runs: Vec<_> = cluster.statement("a").into_iter().filter(|run| run["job"] == job).collect();
    assert_eq!(runs.iter().map(|run| number(run, "rate")).collect::<Vec<f64>>(), [64.0, 32.0]);
    assert_eq!(sum(&runs, "seconds"), times[1] - times[0]);
}

#[test]
fn a_run_whose_end_slurm_forgets_counts_once_and_holds_nothing() {
    let cluster = Cluster::start(&cpu_policy("", 100.0));
    let job = cluster.submit("-t 60 -n60");
    wait_for("the run", || cluster.figure("a", "used") > 0.0);
    copy_slurms_state(&cluster, &job);
    cluster.root(&format!("scancel {job}"));
    settles_at(1, || cluster.statement("a").len());
    let first_end = eventually(|| cluster.sacct("-A a", "End").pop().ok_or("no end in sacct".into()));
    let charged = 60.0 * number(&cluster.statement("a")[0], "seconds") / 3600.0;
    crash_back_to_the_copy(&cluster);

    // Each of these jobs would not fit beside a hold of 60.
    for hold in [45.0, 90.0] {
        eventually(|| Some(cluster.sbatch("-t 60 -n45 --hold")).filter(|said| said.code == 0).ok_or("refused".into()));
        settles_at(hold, || cluster.figure("a", "held"));
        assert_near(cluster.figure("a", "used"), charged);
        cluster.set_policy(&cpu_policy(&format!("# {hold}"), 100.0));
    }
    assert_eq!(cluster.queued(&job, "%T"), "RUNNING");
    cluster.root(&format!("scancel {job}"));
    wait_for("the second end", || cluster.sacct("-A a", "End").iter().any(|end| *end > first_end));
    cluster.bursar_inside("reconcile").exits(0).says("Slurm ended the run a second time");
    assert_near(cluster.figure("a", "used"), charged);
}

#[test]
fn jobs_that_slurm_forgets_leave_no_hold_and_their_ids_are_charged_again() {
    let cluster = Cluster::start(&cpu_policy("", 100.0));
    let first = cluster.submit("-t 60 -n60");
    wait_for("the run", || cluster.figure("a", "used") > 0.0);
    cluster.stop_controller("KILL");
    cluster.root("sh -c 'rm -f state/job_state*'");
    cluster.start_controller();
    settles_at(0.0, || cluster.figure("a", "held"));
    cluster.bursar("status").says("estimates");

    let second = cluster.submit("-t 60 -n32 -p booster --wrap 'sleep 1'");
    assert_eq!(first, second);
    settles_at(vec![60.0, 32.0], || cluster.statement("a").iter().map(|run| number(run, "rate")).collect::<Vec<f64>>());
}

#[test]
fn without_jobcomp_a_requeue_is_an_estimate_that_reconcile_mends() {
    let cluster = Cluster::start_with(&cpu_policy("", 100.0), &Setup { conf: WITHOUT_JOBCOMP, ..Setup::default() });
    let (requeued, plain) = (cluster.submit("-t 60 -n8"), cluster.submit("-t 60 -n2"));
    cluster.submit("-t 60 --wrap true");
    [&requeued, &plain].into_iter().for_each(|job| cluster.await_state(job, "RUNNING"));
    wait_for("both runs", || cluster.bursar("status").out.contains("2 running"));
    cluster.root(&format!("scontrol requeue {requeued}"));
    wait_for("the estimate", || cluster.bursar("status").out.contains("estimates"));
    cluster.stop_controller("TERM");
    cluster.start_controller();
    cluster.root("scancel -u user1");
    settles_at(3, || cluster.statement("a").len());
    wait_for("the mend", || {
        cluster.bursar_inside("reconcile");
        !cluster.bursar("status").out.contains("estimates")
    });
    assert_books_match_sacct(&cluster, 3);
}

#[test]
fn reconfiguring_in_a_loop_loses_nothing() {
    let cluster = Cluster::start(&cpu_policy("", 100.0));
    let running = cluster.submit("-t 60 -n60");
    cluster.await_state(&running, "RUNNING");
    for _ in 0..5 {
        cluster.root("scontrol reconfigure");
        cluster.sbatch("-t 60 -n41").exits(1).says(&format!("job {running} holds"));
        cluster.submit("-t 1 --wrap true");
    }
    // This unloads a role while the controller holds its write locks.
    for conf in ["JobCompType=jobcomp/bursar\nPrioritySiteFactorPlugin=site_factor/bursar", ALL_ROLES] {
        cluster.configure(&Setup { conf, ..Setup::default() });
        cluster.root("scontrol reconfigure");
    }
    cluster.sbatch("-t 60 -n41").exits(1).says("cannot afford");
    cluster.root(&format!("scancel {running}"));
    assert_books_match_sacct(&cluster, 6);
    // This loads the jobcomp link into a process that is no controller.
    cluster.run("root", "sacct -c").exits(0);
}

#[test]
fn a_backup_takes_over_the_shared_ledger_and_hands_it_back() {
    let cluster = Cluster::prepare(&cpu_policy("", 100.0), &Setup::with_backup());
    cluster.start_controller_pair();
    cluster.start_nodes();
    let [first, second] = ["-t 60 -n30", "-t 60 -n40"].map(|options| cluster.submit(options));
    cluster.await_state(&second, "RUNNING");
    cluster.await_saved_state();

    cluster.stop_controller("KILL");
    wait_for("the takeover", || cluster.read("backup.out").contains("Running as primary"));
    cluster.sbatch("-t 60 -n31").exits(1).says("30 are available");
    cluster.root(&format!("scancel {first}"));
    let third = cluster.submit("-t 60 -n50");
    cluster.await_state(&third, "RUNNING");
    settles_at(1, || cluster.statement("a").len());
    // In 26.05.3 a backup sends nothing to slurmdbd until it is reconfigured, and what is unsent at the return is lost.
    if cluster.release() >= 2605 {
        cluster.root("scontrol reconfigure");
    }
    settles_at("RUNNING", || cluster.root(&format!("sacct -nXP -j {third} -o State")));

    cluster.start_primary();
    cluster.sbatch("-t 60 -n11").exits(1).says(&format!("job {third} holds"));
    cluster.root("scancel -u user1");
    assert_books_match_sacct(&cluster, 3);
}
