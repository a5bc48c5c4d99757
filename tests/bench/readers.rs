//! Whether the controller notices 50 readers who ask the server as fast as it answers.

// The tests use the rest of it.
#[allow(dead_code)]
#[path = "../suite/server/running.rs"]
mod running;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jiff::{Timestamp, ToSpan};

use crate::measure::{Target, report, seconds};
use crate::support::cluster::{Cluster, Setup};
use crate::support::{TARIFFS, grant, number, policy, settles_at, wait_for};
use running::{Running, SERVER_TABLE};

const PROJECTS: usize = 2000;
const RUNS: usize = 1_000_000;
const READERS: usize = 50;
const ROUNDS: usize = 5;
const SUBMISSIONS: usize = 100;
const CHARGES: usize = 3;

/// Each reader manages two projects.
fn tables() -> String {
    let grants = (0..PROJECTS).map(|at| grant(&format!("p{at}"), "cpu", 1e9));
    let managers = (0..2 * READERS).map(|at| format!("[account.p{at}]\nmanagers = ['reader{}']\n", at % READERS));
    policy(
        "",
        &grants
            .chain(managers)
            .fold(format!("{SERVER_TABLE}{TARIFFS}{}", grant("a", "cpu", 1e9)), |all, one| all + &one),
    )
}

/// A year of runs, by three users in each project.
fn history() -> String {
    let year_ago = Timestamp::now() - (366 * 24).hours();
    let row = |at: usize| {
        let start = year_ago + ((at * 31_536_000 / RUNS) as i64).seconds();
        let [start, end] = [start, start + 1.hour()].map(|time| time.strftime("%FT%T").to_string());
        let project = at % PROJECTS;
        format!(
            "{}|p{project}|u{project}x{}|dcgp|{start}|{end}|COMPLETED|cpu=8,mem=1G,node=1\n",
            1_000_000 + at,
            at / PROJECTS % 3
        )
    };
    (0..RUNS).map(row).fold("JobIDRaw|Account|User|Partition|Start|End|State|AllocTRES\n".into(), |all, row| all + &row)
}

/// The first reader is an admin and the second Prometheus, and both read every project's books.
fn read(server: &Running, reader: usize, turn: usize) -> bool {
    let routes = [
        "/api/v1/balance".into(),
        "/api/v1/saldo".into(),
        format!("/api/v1/statement?account=p{reader}"),
        "/api/v1/report?by=month,user".into(),
        "/".into(),
    ];
    let reply = match reader {
        0 => server.get("boss", &routes[turn % routes.len()]),
        1 => server.scrape(),
        _ => server.get(&format!("reader{reader}"), &routes[turn % routes.len()]),
    };
    assert!([200, 429].contains(&reply.status), "{}", reply.text);
    reply.status == 200
}

/// The mean, in microseconds, by the plugin's own clock.
fn hook_time(cluster: &Cluster) -> f64 {
    let tally = || {
        let status = &cluster.bursar("status --json").json()["controller"];
        (number(status, "hook_calls"), number(status, "hook_seconds"))
    };
    let (calls, time) = tally();
    let submit = "sbatch -Q -o /dev/null -A a -t 1 --hold --wrap true";
    cluster.run("user1", &format!("sh -c 'for job in $(seq {SUBMISSIONS}); do {submit} || exit; done'")).ok();
    settles_at(calls + SUBMISSIONS as f64, || tally().0);
    let mean = (tally().1 - time) * 1e6 / SUBMISSIONS as f64;
    cluster.root("scancel --state=PENDING");
    mean
}

/// The mean seconds from a job's cancellation to its charge in the ledger. Each job is cancelled as the one before is
/// charged, so each waits a whole round of the bookkeeper's, and a write that is put off shows as another.
fn charging_time(cluster: &Cluster) -> f64 {
    let jobs: Vec<String> = (0..=CHARGES).map(|_| cluster.submit("-A a -t 10")).collect();
    jobs.iter().for_each(|job| cluster.await_state(job, "RUNNING"));
    let ledger = rusqlite::Connection::open(cluster.path("ledger/ledger.db")).unwrap();
    let charge = |job: &String| {
        cluster.root(&format!("scancel {job}"));
        let mut query = ledger.prepare("SELECT 1 FROM runs WHERE job = ?").unwrap();
        let is_charged = (0..12_000).any(|_| {
            thread::sleep(Duration::from_millis(10));
            query.exists([job]).unwrap()
        });
        assert!(is_charged, "job {job} was not charged");
    };
    charge(&jobs[0]);
    seconds(|| jobs[1..].iter().for_each(charge)) / CHARGES as f64
}

fn measure(cluster: &Cluster) -> [f64; 2] {
    [hook_time(cluster), charging_time(cluster)]
}

/// Also gives the answers per second.
fn measure_among_readers(cluster: &Cluster, server: &Running) -> ([f64; 2], f64) {
    let (is_over, answers, mut figures) = (AtomicBool::new(false), AtomicUsize::new(0), None);
    let time = seconds(|| {
        thread::scope(|scope| {
            for reader in 0..READERS {
                let (is_over, answers) = (&is_over, &answers);
                let turns = (reader..).take_while(|_| !is_over.load(Ordering::Relaxed));
                scope.spawn(move || {
                    turns.for_each(|turn| _ = answers.fetch_add(read(server, reader, turn).into(), Ordering::Relaxed))
                });
            }
            let measuring = scope.spawn(|| {
                wait_for("the readers", || answers.load(Ordering::Relaxed) >= READERS);
                measure(cluster)
            });
            figures = measuring.join().ok();
            is_over.store(true, Ordering::Relaxed);
        })
    });
    (figures.expect("a measurement"), answers.into_inner() as f64 / time)
}

pub fn run() {
    let cluster = Cluster::prepare(&tables(), &Setup { accounts: "a", ..Setup::default() });
    cluster.import(&history()).exits(0);
    cluster.start_controller();
    cluster.start_nodes();
    cluster.await_ledger();
    let server = Running::start(&cluster);

    let (mut quiet, mut busy, mut rates) = (vec![measure(&cluster)], Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (figures, rate) = measure_among_readers(&cluster, &server);
        busy.push(figures);
        rates.push(rate);
        quiet.push(measure(&cluster));
    }
    assert_eq!(cluster.statement("a").len(), (2 * ROUNDS + 1) * (CHARGES + 1));
    assert!(!cluster.log().contains("cannot use the ledger"), "{}", cluster.log());

    let rate = rates.iter().sum::<f64>() / ROUNDS as f64;
    println!("{READERS} readers of {PROJECTS} projects and {RUNS} runs got {rate:.0} answers a second");
    for (at, (work, unit)) in
        [("the hook's time", "µs"), ("the time to charge an ended job", "s")].into_iter().enumerate()
    {
        let noise: Vec<(f64, f64)> = quiet.windows(2).map(|pair| (pair[1][at], pair[0][at])).collect();
        let widest = noise.iter().map(|(one, other)| (one / other).max(other / one)).fold(1.0, f64::max);
        let pairs: Vec<(f64, f64)> =
            busy.iter().zip(&noise).map(|(busy, (after, before))| (busy[at], after.midpoint(*before))).collect();
        report(&format!("{work} without readers, against the round before: the noise"), unit, &noise, Target::None);
        report(
            &format!("{work} among the readers, against that without"),
            unit,
            &pairs,
            Target::AtMost((widest * 100.0).ceil() / 100.0),
        );
    }
}
