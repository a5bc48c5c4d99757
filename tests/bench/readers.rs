//! Whether the controller notices 50 readers who ask the server as fast as it answers.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use jiff::{Timestamp, ToSpan};

use crate::controller::rig::Rig;
use crate::measure::{Target, quantile, report, seconds};
use crate::running::{Running, SERVER_TABLE};
use crate::support::cluster::{ALL_ROLES, Cluster};
use crate::support::{Said, TARIFFS, grant, policy, wait_for};

const PROJECTS: usize = 2000;
const RUNS: usize = 1_000_000;
const READERS: usize = 50;
const ROUNDS: usize = 5;
const SUBMISSIONS: usize = 500;
const CHARGES: usize = 3;
/// An account of the rig's that has no history.
const CHARGED: &str = "poor1";

/// Each reader manages two projects.
fn tables() -> String {
    let grants = (0..PROJECTS).map(|at| grant(&format!("p{at}"), "cpu", 1e9));
    let managers = (0..2 * READERS).map(|at| format!("[account.p{at}]\nmanagers = ['reader{}']\n", at % READERS));
    policy(
        "",
        &grants
            .chain(managers)
            .fold(format!("{SERVER_TABLE}{TARIFFS}{}", grant(CHARGED, "cpu", 1e9)), |all, one| all + &one),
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

/// The median and the 99th percentile, in microseconds.
fn hook_times(rig: &Rig) -> [f64; 2] {
    rig.laps("stopwatch");
    rig.submit(SUBMISSIONS);
    let laps = rig.laps("stopwatch");
    [0.5, 0.99].map(|share| quantile(&laps, share))
}

/// The mean seconds from a job's cancellation to its charge in the ledger. Each job is cancelled as the one before is
/// charged, so each waits a whole round of the bookkeeper's, and a write that is put off shows as another.
fn charging_time(cluster: &Cluster) -> f64 {
    let jobs: Vec<String> = (0..=CHARGES).map(|_| cluster.submit(&format!("-A {CHARGED} -t 10"))).collect();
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

fn measure(rig: &Rig) -> [f64; 3] {
    let [median, tail] = hook_times(rig);
    [median, tail, charging_time(&rig.0)]
}

/// As the server's unit does. The threads that it starts from now on inherit it.
fn lower_priority(thread: &str) {
    Said::by(Command::new("renice").args(["10", "-p", thread])).exits(0);
}

/// Gives the answers per second. Real readers are on other machines, so these too give way to the controller.
fn crowd(server: &Running, answers: &AtomicUsize, is_over: &AtomicBool) -> f64 {
    lower_priority(&std::fs::read_link("/proc/thread-self").unwrap().file_name().unwrap().to_string_lossy());
    let keep_reading = |reader: usize| {
        for turn in (reader..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
            answers.fetch_add(read(server, reader, turn).into(), Ordering::Relaxed);
        }
    };
    let time = seconds(|| {
        thread::scope(|scope| (0..READERS).for_each(|reader| _ = scope.spawn(move || keep_reading(reader))))
    });
    answers.load(Ordering::Relaxed) as f64 / time
}

fn measure_among_readers(rig: &Rig, server: &Running) -> ([f64; 3], f64) {
    let (is_over, answers) = (AtomicBool::new(false), AtomicUsize::new(0));
    thread::scope(|scope| {
        let rate = scope.spawn(|| crowd(server, &answers, &is_over));
        let measuring = scope.spawn(|| {
            wait_for("the readers", || answers.load(Ordering::Relaxed) >= READERS);
            measure(rig)
        });
        let figures = measuring.join();
        is_over.store(true, Ordering::Relaxed);
        (figures.unwrap(), rate.join().unwrap())
    })
}

pub fn run() {
    let roles = ALL_ROLES.replace("Plugins=bursar", "Plugins=start,bursar,stop");
    let rig = Rig::start(&tables(), &roles);
    let cluster = &rig.0;
    cluster.import(&history()).exits(0);
    cluster.start_nodes();
    let server = Running::start(cluster);
    lower_priority(&server.child.id().to_string());
    // It also waits for the controller to take in the import.
    measure(&rig);
    let alarms = || cluster.log().matches("cannot use the ledger").count();
    let earlier_alarms = alarms();

    let (mut quiet, mut busy, mut rates) = (vec![measure(&rig)], Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (figures, rate) = measure_among_readers(&rig, &server);
        busy.push(figures);
        rates.push(rate);
        quiet.push(measure(&rig));
    }
    assert_eq!((cluster.statement(CHARGED).len(), alarms()), ((2 * ROUNDS + 2) * (CHARGES + 1), earlier_alarms));

    println!(
        "{READERS} readers of {PROJECTS} projects and {RUNS} runs got {:.0} answers a second",
        quantile(&rates, 0.5)
    );
    let works = [("job_submit's median", "us"), ("job_submit's p99", "us"), ("the time to charge an ended job", "s")];
    for (at, (work, unit)) in works.into_iter().enumerate() {
        let noise: Vec<(f64, f64)> = quiet.windows(2).map(|pair| (pair[1][at], pair[0][at])).collect();
        let widest = noise.iter().map(|(one, other)| (one / other).max(other / one)).fold(1.0, f64::max);
        let pairs: Vec<(f64, f64)> =
            busy.iter().zip(&noise).map(|(busy, (after, before))| (busy[at], after.midpoint(*before))).collect();
        let work = format!(
            "{work} among the readers against that without; the target is the widest gap between two rounds without"
        );
        report(&work, unit, &pairs, Target::AtMost((widest * 100.0).ceil() / 100.0));
    }
}
