//! Random lives of jobs in the stub, against a model that shares no code with bursar. Amounts are CPU-seconds.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::{cpu_policy, seeded};
use crate::support::stub::Stub;
use crate::support::{grant, number};

const ACCOUNTS: [&str; 2] = ["a", "b"];
const BUDGET: i64 = 600 * 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Pending,
    Running,
    Suspended,
    Ended,
}

#[derive(Debug)]
struct Job {
    id: i64,
    account: usize,
    cpus: i64,
    minutes: i64,
    submitted: i64,
    state: State,
    started: i64,
    seconds: i64,
}

impl Job {
    fn cost(&self) -> i64 {
        self.cpus * self.minutes * 60
    }
}

struct World {
    stub: Stub,
    random: TestRng,
    jobs: Vec<Job>,
    /// Of runs that have ended.
    charged: [i64; 2],
    /// Those runs, as sacct would list them.
    history: Vec<String>,
}

impl World {
    fn of(&self, account: usize) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(move |job| job.account == account)
    }

    fn live(&self, account: usize) -> impl Iterator<Item = &Job> {
        self.of(account).filter(|job| matches!(job.state, State::Running | State::Suspended))
    }

    fn used(&self, account: usize) -> i64 {
        self.charged[account] + self.live(account).map(|job| job.cpus * job.seconds).sum::<i64>()
    }

    /// What is held, and which pending jobs are funded: in the order of submission, each that still fits.
    fn held(&self, account: usize) -> (i64, Vec<i64>) {
        let mut held = self.live(account).map(|job| (job.cost() - job.cpus * job.seconds).max(0)).sum();
        let mut pending: Vec<&Job> = self.of(account).filter(|job| job.state == State::Pending).collect();
        pending.sort_by_key(|job| (job.submitted, job.id));
        pending.retain(|job| {
            let fits = self.used(account) + held + job.cost() <= BUDGET;
            held += if fits { job.cost() } else { 0 };
            fits
        });
        (held, pending.iter().map(|job| job.id).collect())
    }

    fn available(&self, account: usize) -> i64 {
        BUDGET - self.used(account) - self.held(account).0
    }

    fn is_funded(&self, job: &Job) -> bool {
        self.held(job.account).1.contains(&job.id)
    }

    fn submit(&mut self) {
        let (account, cpus, minutes) =
            (self.random.random_range(0..2), self.random.random_range(1..60), self.random.random_range(1..200));
        let is_test = self.random.random_ratio(1, 8);
        let options =
            format!("-A {} -n{cpus} -t {minutes} {}", ACCOUNTS[account], if is_test { "--test-only" } else { "" });
        let reply = self.stub.ask(&format!("submit user1 {options}"));
        assert_eq!(reply.error == 0, cpus * minutes * 60 <= self.available(account), "{options}: {reply:?}");
        if reply.error == 0 && is_test {
            self.jobs.retain(|job| job.state != State::Ended);
        } else if reply.error == 0 {
            let (id, submitted) = (reply.result, self.stub.now);
            self.jobs.push(Job {
                id,
                account,
                cpus,
                minutes,
                submitted,
                state: State::Pending,
                started: 0,
                seconds: 0,
            });
        }
    }

    fn edit(&mut self, at: usize) {
        let (account, minutes, job) =
            (self.random.random_range(0..2), self.random.random_range(1..200), &self.jobs[at]);
        let (cost, is_same) = (job.cpus * minutes * 60, account == job.account);
        let own = if is_same && self.is_funded(job) { job.cost() } else { 0 };
        let passes = (is_same && cost <= job.cost()) || cost <= self.available(account) + own;
        let reply =
            self.stub.ask(&format!("update user1 {} Account={} TimeLimit={minutes}", job.id, ACCOUNTS[account]));
        assert_eq!(reply.error == 0, passes, "{job:?} to {minutes} minutes of {}", ACCOUNTS[account]);
        if passes {
            (self.jobs[at].account, self.jobs[at].minutes) = (account, minutes);
        }
    }

    fn note_run(&mut self, id: i64, account: usize, cpus: i64, start: i64, seconds: i64) {
        self.charged[account] += cpus * seconds;
        let [start, end] =
            [start, self.stub.now].map(|time| jiff::Timestamp::from_second(time).unwrap().strftime("%FT%T"));
        let account = ACCOUNTS[account];
        self.history
            .push(format!("{id}|{account}|user1|dcgp|{start}|{end}|{seconds}|cpu={cpus},mem=1M,node=1|COMPLETED\n"));
    }

    fn drive(&mut self, at: usize, event: &str, state: State) {
        let Job { id, account, cpus, started, seconds, state: before, .. } = self.jobs[at];
        self.stub.ask(&format!("{event} {id}"));
        if matches!((before, state), (State::Running | State::Suspended, State::Ended | State::Pending)) {
            self.note_run(id, account, cpus, started, seconds);
        }
        let job = &mut self.jobs[at];
        job.state = state;
        match event {
            "start" => (job.started, job.seconds) = (self.stub.now, 0),
            "requeue" => job.submitted = 0,
            _ => {}
        }
    }

    /// Some runs that are known already, and perhaps one that is not.
    fn import(&mut self) {
        if self.random.random_ratio(1, 2) {
            let (account, cpus) = (self.random.random_range(0..2), self.random.random_range(1..20));
            self.note_run(1_000_000 + self.history.len() as i64, account, cpus, self.stub.now - 900, 900);
        }
        let recent = self.history[self.history.len().saturating_sub(8)..].concat();
        self.stub
            .import(&format!("JobID|Account|User|Partition|Start|End|ElapsedRaw|AllocTRES|State\n{recent}"))
            .exits(0);
    }

    fn pass_time(&mut self, seconds: i64) {
        self.jobs.iter_mut().filter(|job| job.state == State::Running).for_each(|job| job.seconds += seconds);
        self.stub.tick(seconds);
    }

    fn step(&mut self) {
        let (kind, at) = (self.random.random_range(0..20), self.random.random_range(0..self.jobs.len().max(1)));
        match (kind, self.jobs.get(at).map(|job| job.state)) {
            (0..5, _) | (_, None) => self.submit(),
            (5..7, _) => {
                let seconds = self.random.random_range(1..4000);
                self.pass_time(seconds);
            }
            (7, _) => self.import(),
            (8, _) => {
                self.stub.ask("purge");
                self.jobs.retain(|job| job.state != State::Ended);
            }
            (9, _) => {
                self.stub.ask("save");
                if self.random.random_ratio(1, 2) {
                    self.stub.kill()
                } else {
                    assert_eq!(self.stub.stop(), Some(0))
                }
                self.stub.boot();
            }
            (10..13, Some(State::Pending)) => self.edit(at),
            (13..19, Some(State::Pending)) if self.is_funded(&self.jobs[at]) => self.drive(at, "start", State::Running),
            (10..12, Some(State::Running)) => self.drive(at, "suspend", State::Suspended),
            (10..16, Some(State::Suspended)) => self.drive(at, "resume", State::Running),
            (12..14, Some(State::Running | State::Ended)) => self.drive(at, "requeue", State::Pending),
            (_, Some(State::Ended)) => {}
            _ => self.drive(at, "end", State::Ended),
        }
    }

    fn check(&mut self) {
        self.pass_time(1);
        for (account, row) in self.stub.bursar("balance --json").rows().iter().enumerate() {
            let got = ["used", "held"].map(|field| (number(row, field) * 3600.0).round() as i64);
            assert_eq!(got, [self.used(account), self.held(account).0], "{:#?}", self.jobs);
        }
        for at in (0..self.jobs.len()).filter(|at| self.jobs[*at].state == State::Pending) {
            let priority = self.stub.ask(&format!("show {}", self.jobs[at].id)).result;
            assert_eq!(priority > 0, self.is_funded(&self.jobs[at]), "{:?}", self.jobs[at]);
        }
    }
}

/// `BURSAR_SEEDS` says how many.
#[test]
fn in_the_stub_used_and_held_agree_with_a_simple_model_at_each_step() {
    for seed in 0..std::env::var("BURSAR_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut stub = Stub::prepare(&(cpu_policy("", 600.0) + &grant("b", "cpu", 600.0)));
        stub.with_jobcomp = seed % 2 == 0;
        stub.boot();
        let mut world = World { stub, random: seeded(seed), jobs: Vec::new(), charged: [0; 2], history: Vec::new() };
        for _ in 0..200 {
            world.step();
            world.check();
        }
        for at in 0..world.jobs.len() {
            if world.jobs[at].state != State::Ended {
                world.drive(at, "end", State::Ended);
            }
        }
        world.check();
        assert!(world.history.len() > 5 && ACCOUNTS.iter().all(|account| world.stub.figure(account, "held") == 0.0));
    }
}
