//! Whether today's work grows with the years in the ledger, or one account's with the number of the others.

use std::fs;
use std::process::Command;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::ledger::sqlite3;
use crate::measure::{Target, report, seconds};
use crate::running::{Running, SERVER_TABLE};
use crate::support::cluster::{Cluster, NODES, Setup};
use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, dated_grant, megabytes_in, policy};

const ACCOUNTS: i32 = 5000;
const YEARS: i32 = 10;
const ROUNDS: usize = 5;
/// An account uses about 36,500 units a year.
const BUDGET: f64 = 50_000.0;
const QUOTE: &str = "quote --user u70 -A p7 -p dcgp -t 1";
/// It reads the policy, and then stops at the unknown pool.
const POLICY_ALONE: &str = "balance --pool none";

/// The seconds, and the peak memory in MB.
type Cost = [f64; 2];

/// How a site writes its yearly budgets.
#[derive(Clone, Copy)]
enum Style {
    Recurring,
    /// So many grants for each account, of which the last is live.
    Separate(i32),
}

#[derive(Clone, Copy)]
struct Site {
    accounts: i32,
    years: i32,
    style: Style,
}

fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

impl Site {
    fn ledger(self) -> String {
        format!("{}-{}.db", self.accounts, self.years)
    }

    /// The accounts' years begin on days all over the calendar.
    fn grants_of(self, account: i32) -> String {
        let start = |years_ago: i32| today() - (account % 360 + 1).days() - years_ago.years();
        let grant = |first: i32, last: i32| {
            let [first, last] = [start(first), start(last - 1) - 1.day()].map(|day| day.to_string());
            dated_grant(&format!("p{account}"), "cpu", &first, &last, BUDGET)
        };
        match self.style {
            Style::Recurring => grant(YEARS, 0) + "every = 'year'\n",
            Style::Separate(count) => (0..count).map(|years_ago| grant(years_ago, years_ago)).collect(),
        }
    }

    fn install(self, workspace: &Workspace) {
        let grants: String = (0..self.accounts).map(|account| self.grants_of(account)).collect();
        let text = policy("", &format!("{SERVER_TABLE}{TARIFFS}{grants}"));
        workspace.write("bursar.toml", text.replace("ledger/ledger.db", &self.ledger()));
    }

    /// Each account has ten members, and one of them is active on each day. The ledger has no runs, which none of this reads.
    fn make_ledger(self, workspace: &Workspace) {
        self.install(workspace);
        workspace.bursar("adjust -A p0 --amount 1 --reason 'make the ledger'").exits(0);
        let (members, days) = (10 * self.accounts, 365 * self.years);
        let numbers = |name: &str, count: i32| {
            format!("{name}(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM {name} LIMIT {count})")
        };
        let (each_member, each_turn) = (numbers("members", members), numbers("turns", days / 10 + 1));
        let (each_day, each_account) = (numbers("ago", days), numbers("accounts", self.accounts));
        let sql = format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN;
             CREATE TEMP TABLE days (ago INTEGER PRIMARY KEY, day INTEGER);
             WITH {each_day} INSERT INTO days SELECT n, strftime('%Y%m%d', 'now', -n || ' days') FROM ago;
             WITH {each_member}, {each_turn}
             INSERT INTO totals SELECT 'p' || (members.n / 10), 'cpu', 'u' || members.n, day, '', 360000000, 0, 0, 1, 1
             FROM members CROSS JOIN turns CROSS JOIN days ON ago = turns.n * 10 + members.n % 10 WHERE true ON CONFLICT DO NOTHING;
             WITH {each_account} INSERT INTO verdicts SELECT day, 'p' || n, '', '', 1, 1, '' FROM days CROSS JOIN accounts;
             WITH {each_member} INSERT INTO associations (user, details)
             SELECT 'u' || n, json_object('user', 'u' || n, 'account', 'p' || (n / 10)) FROM members;
             COMMIT"
        );
        sqlite3(workspace, &self.ledger(), &[&sql]);
    }
}

fn peak_of(status: &str) -> f64 {
    megabytes_in(status, "VmHWM").unwrap()
}

fn of_command(workspace: &Workspace, line: &str) -> Cost {
    let inner = workspace.command(line);
    let mut command = Command::new("time");
    command.args(["-q", "-f", "%M", "-o", "peak"]).arg(inner.get_program()).args(inner.get_args());
    command.current_dir(workspace.path("")).env("SLURM_CONF", workspace.path("slurm.conf"));
    let time = seconds(|| drop(Said::by(&mut command).exits(if line == POLICY_ALONE { 2 } else { 0 })));
    [time, workspace.read("peak").trim().parse::<f64>().unwrap() / 1024.0]
}

/// The memory is that of a server which has answered nothing else.
fn of_page(workspace: &Workspace, path: &str, due: &str) -> Cost {
    let server = Running::start(workspace);
    let ask = || if path == "/metrics" { server.scrape() } else { server.get("boss", path) };
    let time = seconds(|| drop(ask().is(200, due)));
    [time, peak_of(&fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap())]
}

/// From starting slurmctld to sbatch's answer for a job that only the books can refuse: it costs a whole budget.
fn of_start(cluster: &Cluster) -> Cost {
    let _ = fs::remove_file(cluster.path("state/bursar.ledger-id"));
    let _ = fs::remove_file(cluster.path("state/bursar.policy"));
    let time = seconds(|| {
        cluster.start_controller();
        cluster.sbatch("--hold -A p300 -p dcgp -N 2 --exclusive -t 223:00:00").exits(1).says("available");
    });
    let status = cluster.root(&format!("cat /proc/{}/status", cluster.read("slurmctld.pid").trim()));
    cluster.stop_controller("TERM");
    [time, peak_of(&status)]
}

/// The first round only fills the system's cache of files.
fn side_by_side<T>(workspace: &Workspace, sites: [Site; 2], measure: impl Fn() -> T) -> Vec<[T; 2]> {
    let of_site = |site: Site| {
        site.install(workspace);
        measure()
    };
    (0..=ROUNDS).map(|_| sites.map(of_site)).skip(1).collect()
}

fn compare(workspace: &Workspace, sites: [Site; 2], work: &str, measure: impl Fn() -> Cost) {
    let rounds = side_by_side(workspace, sites, measure);
    for (at, (what, unit)) in [("time", "s"), ("memory", "MB")].into_iter().enumerate() {
        let pairs: Vec<(f64, f64)> = rounds.iter().map(|[ours, baseline]| (ours[at], baseline[at])).collect();
        report(&format!("{work}: {what}"), unit, &pairs, Target::AtMost(1.5));
    }
}

fn compare_years(cluster: &Cluster, sites: [Site; 2]) {
    let month = |months_ago: i32| format!("report --month {}", (today() - months_ago.months()).strftime("%Y-%m"));
    for line in [QUOTE, "saldo -b u70", "balance --live", &month(1)] {
        compare(cluster, sites, &format!("`{line}`"), || of_command(cluster, line));
    }
    compare(cluster, sites, "a scrape", || of_page(cluster, "/metrics", "account=\"p4999\""));
    compare(cluster, sites, "a project's page", || of_page(cluster, "/project?account=p300", "u3001"));
}

fn compare_accounts(workspace: &Workspace, sites: [Site; 2]) {
    for line in [QUOTE, "balance -A p7"] {
        let rounds = side_by_side(workspace, sites, || {
            let quickest = |line: &str| (0..9).map(|_| of_command(workspace, line)[0] * 1e3).fold(f64::MAX, f64::min);
            (quickest(line), quickest(POLICY_ALONE))
        });
        let less_policy =
            |[(many, many_policy), (few, few_policy)]: [(f64, f64); 2]| (many - (many_policy - few_policy), few);
        let work = format!("`{line}` with {ACCOUNTS} accounts against 50, less the longer reading of the policy");
        report(&work, "ms", &rounds.into_iter().map(less_policy).collect::<Vec<(f64, f64)>>(), Target::AtMost(2.0));
    }
}

pub fn run() {
    let nodes = &NODES.replace("MaxTime=24:00:00", "MaxTime=UNLIMITED");
    let cluster = Cluster::prepare("", &Setup { accounts: "p300", nodes, ..Setup::default() });
    let site = |accounts, years| Site { accounts, years, style: Style::Recurring };
    let (long, short, small) = (site(ACCOUNTS, YEARS), site(ACCOUNTS, 1), site(50, 1));
    [long, short, small].into_iter().for_each(|site| site.make_ledger(&cluster));
    compare_accounts(&cluster, [short, small]);

    let separate = [Site { style: Style::Separate(YEARS + 1), ..long }, Site { style: Style::Separate(2), ..short }];
    let cases =
        [("one recurring grant for each account", [long, short]), ("each year's grant still in the policy", separate)];
    for (case, sites) in cases {
        println!("== Ten years against one, with {case}");
        compare_years(&cluster, sites);
    }
    // The controller comes last, since it replaces the associations with Slurm's.
    for (case, sites) in cases {
        compare(&cluster, sites, &format!("slurmctld to its first verdict, with {case}"), || of_start(&cluster));
    }
}
