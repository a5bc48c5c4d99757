//! One real cluster with its server, on which access, the pages and the metrics are all checked.

use super::{access, certificates, day, history, pages, sign_in};
use crate::support::cluster::{Cluster, NODES, Setup};
use crate::support::{TARIFFS, dated_grant, policy, settles_at, wait_for};

pub const URL: &str = "http://127.0.0.1:6880";
pub const HOSTILE_NAME: &str = "<img src=x onerror=alert(1)>|\"&";

/// user1 and user2 are in climate, which user2 manages. user3 is in fusion. All are in commons, and none in genomics.
fn start() -> Cluster {
    let grant = |account, first, last, budget| {
        dated_grant(account, "cpu", &day(first).to_string(), &day(last).to_string(), budget)
    };
    let grants = [
        grant("climate", -200, 164, 36_500.0),
        grant("climate", -565, -201, 20_000.0),
        grant("fusion", -345, 19, 987_654.0),
        grant("genomics", -100, 264, 1000.0),
    ];
    let tables = "[server]\nmetrics_token_file = 'token'\nmanagers_may = ['caps']\n[account.climate]\nmanagers = ['user2']\n\
                  [partition.trial]\nfree = true\n\
                  [[discount]]\nname = 'backfill'\nwhen = 'backfilled'\nfactor = 0.5\n\
                  [[rule]]\nwhen = 'name == \"move\"'\nset = { account = 'fusion' }\n\
                  [[rule]]\nname = 'peek'\nwhen = 'name == \"peek\"'\nreject = '{available}'\n\
                  [[throttle]]\nper = 'user'\nqueued_jobs = 1\n";
    let policy = policy("contact = 'hpc-support@example.org'", &format!("{TARIFFS}{tables}{}", grants.concat()));
    let accounting =
        ["add account climate,fusion", "add user user1,user2 account=climate", "add user user3 account=fusion"];
    let nodes = format!("{NODES}PartitionName=trial Nodes=c[1-2]");
    let cluster = Cluster::start_with(
        &policy,
        &Setup { nodes: &nodes, accounts: "commons", accounting: &accounting, ..Setup::default() },
    );
    cluster.await_ledger();

    // user1 has used 200 x 40 = 8000, user2 100 x 90 = 9000, and user4, who has left, 60 x 112 = 6720.
    let daily = |user, days: std::ops::Range<i32>, cpus| days.map(move |offset| ("climate", user, day(offset), cpus));
    let climate = daily("user1", -200..0, 40).chain(daily("user2", -100..0, 90)).chain(daily("user4", -60..0, 112));
    let genomics = (1..=9).map(|back| ("genomics", "user5", day(-back), 105));
    cluster.import(&history(climate.chain(genomics).chain([("fusion", "user3", day(-1), 77)]))).exits(0);

    cluster.write("token", "of-prometheus\n");
    cluster.write("client.toml", format!("server = '{URL}'\n"));
    cluster.sandbox.spawn("serve", "bursar serve");
    wait_for("the server", || cluster.run("root", &format!("curl -sf {URL}/healthz")).code == 0);
    cluster
}

/// 2 units are held for each of six jobs, and the throttle parks one of each user's two jobs.
fn queue_jobs(cluster: &Cluster) {
    let jobs =
        [("user1", "climate", HOSTILE_NAME), ("user2", "climate", "ocean-spinup"), ("user3", "fusion", "tokamak")];
    for (user, account, name) in jobs.into_iter().flat_map(|job| [job, job]) {
        cluster.sbatch_as(user, &format!("-A {account} -J '{name}' -t 120 --begin=now+1day")).ok();
    }
    // This job costs more than the whole budget, because the controller may not have read the import yet.
    cluster.sbatch("-A climate -n112 -t 24:00:00 --array=1-14").exits(1).says("cannot afford");
    cluster.sbatch("-A commons -t 1").exits(1);
    settles_at(3, || cluster.bursar("status --json").json()["parked"].as_array().unwrap().len());
    settles_at(8.0, || cluster.bursar("balance --json -A climate").rows()[1]["held"].clone());
}

fn metrics_pass_promtool(cluster: &Cluster) {
    let scrape = || cluster.root(&format!("curl -sf -H 'Authorization: Bearer of-prometheus' {URL}/metrics")) + "\n";
    let verdicts = [("accepted", 8), ("exhausted", 1), ("no_grant", 1)]
        .map(|(reason, count)| format!("bursar_verdicts_total{{reason=\"{reason}\",mode=\"enforce\"}} {count}\n"));
    wait_for("the verdicts", || verdicts.iter().all(|line| scrape().contains(line)));
    let text = scrape();
    let lines = [
        "bursar_used_units{account=\"climate\",pool=\"cpu\"} 23720\n",
        "bursar_available_units{account=\"climate\",pool=\"cpu\"} 12772\n",
        "bursar_parked_jobs 3\n",
        "bursar_policy_errors 0\n",
        "\nbursar_hook_seconds_count ",
        "\nbursar_pass_seconds ",
        "\nbursar_snapshot_age_seconds ",
    ];
    for line in lines.iter() {
        assert!(text.contains(line), "{line} is not in:\n{text}");
    }
    cluster.write("metrics.txt", text);
    cluster.root("sh -c 'promtool check metrics <metrics.txt'");
}

#[test]
fn users_see_their_own_projects_and_no_other_by_command_api_and_browser() {
    let cluster = start();
    queue_jobs(&cluster);
    pages::plan_for_nodes(&cluster);
    access::check(&cluster);
    metrics_pass_promtool(&cluster);
    pages::check(&cluster);
    certificates::check(&cluster);
    sign_in::check(&cluster);
}
