//! `make demo`: the main job, through real `sbatch` as an ordinary user, on a private Slurm.

mod support;

use jiff::ToSpan;
use support::cluster::{Cluster, Setup};
use support::{Said, TARIFFS, dated_grant, policy, settles_at, wait_for};

fn heading(text: &str) {
    println!("\n\x1b[1m{text}\x1b[0m");
}

fn show(cluster: &Cluster, user: &str, line: &str) -> Said {
    println!("{user}$ {line}");
    let said = cluster.run(user, line);
    print!("{}{}", said.err, said.out);
    said
}

fn main() {
    let first = jiff::Timestamp::now().strftime("%Y-%m-01").to_string().parse::<jiff::civil::Date>().unwrap();
    let year = |account, from: i32, budget| {
        let start = first + from.months();
        dated_grant(account, "gpu", &start.to_string(), &(start + 1.year() - 1.day()).to_string(), budget)
    };
    let grants = [
        year("climate", -3, 120_000.0),
        year("fusion", -3, 120_000.0),
        year("genomics", -3, 120_000.0),
        year("finished", -14, 50_000.0),
    ];
    let policy = policy("contact = 'hpc-support@example.org'", &(TARIFFS.to_owned() + &grants.concat()));

    heading("Starting a private Slurm with bursar in its controller");
    let cluster =
        Cluster::start_with(&policy, &Setup { accounts: "climate,fusion,genomics,finished", ..Setup::default() });
    cluster.write("job.sh", "#!/bin/sh\n#SBATCH --output=/dev/null --chdir=/tmp\nsleep 3\n");
    let user = |line: &str| show(&cluster, "user1", line);
    show(&cluster, "root", "bursar adjust -A fusion --amount 10000 --reason 'spent this month'").exits(0);
    show(
        &cluster,
        "root",
        &format!("bursar adjust -A genomics --amount 120000 --date {} --reason 'opening balance'", first - 1.month()),
    )
    .exits(0);

    heading("A job is accepted in silence, runs, and is charged for what it ran");
    user("bursar quote -A climate -p booster -n4 --gres=gpu:4 -t 3:00:00 job.sh").exits(0);
    assert_eq!(user("sbatch -A climate -p booster -n4 --gres=gpu:4 -t 3:00:00 job.sh").exits(0).err, "");
    settles_at(1, || cluster.statement("climate").len());
    user("bursar statement -A climate").says("32 an hour");

    heading("An expired grant is refused, and so is an exhausted one");
    user("sbatch -A finished -p booster -t 1:00:00 job.sh").exits(1).says("expired");
    user("sbatch -A genomics -p booster -t 1:00:00 job.sh").exits(1).says("exhausted");

    heading("The serial partition stays open after expiry");
    user("sbatch -A finished -p serial -t 10 job.sh").exits(0);
    cluster.await_empty_queue();

    heading("A project with quota left ranks above one that has spent this month's, though it came later");
    for account in ["fusion", "climate"] {
        user(&format!("sbatch -A {account} -p booster -t 1:00:00 --begin=now+1hour job.sh")).exits(0);
    }
    let queue = user("squeue --sort=-p -o '%.6i %.10a %.9Q %r'").ok();
    assert!(queue.find("climate").unwrap() < queue.find("fusion").unwrap());
    wait_for("the holds", || cluster.figure("climate", "held") > 0.0);
    user("bursar balance").exits(0);
    user("saldo -b").exits(0);
}
