//! Rules and discounts in a real controller: what Slurm makes of their changes, and what `scontrol update` can do.

use super::{charge_of, field, spellings};
use crate::support::cluster::{Cluster, Setup};
use crate::support::{Said, TARIFFS, assert_near, eventually, grant, number, policy, wait_for};

fn with_rules(settings: &str, rules: &str) -> String {
    let grants = [grant("a", "cpu", 1e6), grant("a", "gpu", 1e6), grant("b", "cpu", 1e6)];
    policy(settings, &format!("{TARIFFS}{}{rules}", grants.concat()))
}

#[test]
fn a_real_controller_obeys_rules_and_agrees_with_quote() {
    let conf = format!("{}Licenses=work:100,matlab:5\n", crate::support::cluster::ALL_ROLES);
    let nodes = crate::support::cluster::NODES.replace("CPUs=112", "Features=ib,new,old CPUs=112");
    let accounting = ["add qos long", "modify account root set qos+=long"];
    let cluster = Cluster::start_with(
        &with_rules("", ""),
        &Setup { conf: &conf, nodes: &nodes, accounting: &accounting, ..Setup::default() },
    );
    cluster.await_ledger();
    every_field_that_a_rule_sets_reaches_slurm(&cluster);
    a_refusal_on_one_partition_of_a_list_refuses_the_job(&cluster);
    updates_pass_the_rules_again(&cluster);
    frozen_fields_stay_as_they_are(&cluster);
    cutting_the_limit_of_a_running_job_earns_no_discount(&cluster);
    a_node_failure_is_waived(&cluster);
    shadow_mode_sums_up_what_rules_would_have_refused(&cluster);
    cluster.set_policy(&with_rules("", &spellings::echo()));
    spellings::quote_reads_a_job_as_sbatch_does(&cluster);
}

fn update(cluster: &Cluster, user: &str, job: &str, change: &str) -> Said {
    cluster.run(user, &format!("scontrol update job {job} {change}"))
}

fn every_field_that_a_rule_sets_reaches_slurm(cluster: &Cluster) {
    cluster.root("scontrol create reservation=course start=now+1day duration=60 users=user1 nodes=c1");
    let [exclusive, shared] = if cluster.release() < 2605 {
        ["OverSubscribe=NO", "OverSubscribe=OK"]
    } else {
        ["Exclusive=NODE", "Exclusive=NO"]
    };
    // Each case has a rule's action, the job's options, and what Slurm then records.
    let cases = [
        ("set.account = '{capture(work_dir, \"^/usr/(.)\")}'", "-D /usr/bin", "Account=b"),
        ("set = { qos = 'long', partition = 'serial' }", "-p dcgp", "QOS=long Partition=serial"),
        ("append.partition = 'serial'", "", "Partition=dcgp,serial"),
        ("set = { name = '{account}-{name}', comment = 'uid {uid}' }", "", "Comment=uid"),
        ("set.mail_user = '{user}@example.org'", "--mail-type=END", "MailUser=user1@example.org"),
        ("set.reservation = 'course'", "", "Reservation=course"),
        (
            "append = { features = 'ib', licenses = 'work', exclude = 'c2' }",
            "-C 'new|old' -L matlab:2",
            "Features=(new|old)&ib Licenses=matlab:2,work ExcNodeList=c2",
        ),
        ("default = { time_min = '5m', requeue = false }", "", "TimeMin=00:05:00 Requeue=0"),
        ("default.requeue = false", "--requeue", "Requeue=1"),
        (
            "clamp.time_limit = { min = '20m', max = '2h' }",
            "-t 3:00:00 --time-min=150",
            "TimeLimit=02:00:00 TimeMin=02:00:00",
        ),
        ("clamp.time_limit = { min = '20m', max = '2h' }", "", "TimeLimit=00:20:00"),
        ("clamp.memory_per_cpu.max = '2G'", "-c2 --mem=16G", "MinMemoryCPU=2G"),
        ("set.memory = 'gpus * 60G'", "-p booster --gpus=2 --mem-per-gpu=1G", "MinMemoryNode=120G"),
        ("set.memory_per_node = 0", "--mem-per-cpu=1G", "MinMemoryNode=0"),
        ("set.nodes = 2", "", "NumNodes=2-2 NumCPUs=2"),
        ("clamp.nodes.max = 1", "-N2", "NumNodes=1-1 NumCPUs=1"),
        ("set = { tasks = 3, cpus_per_task = 4 }", "-n8", "NumTasks=3 CPUs/Task=4 NumCPUs=12"),
        ("set.tasks = 2", "--mincpus=6", "NumTasks=2 MinCPUsNode=6"),
        ("set.tasks_per_node = 4", "-N2", "NumCPUs=8"),
        ("set.tasks_per_node = 4", "-N2 --ntasks-per-node=8", "NumCPUs=8"),
        ("clamp.nodes.max = 1", "-N2 --ntasks-per-node=8", "NumNodes=1-1 NumCPUs=8"),
        ("clamp.tasks.max = 1", "-N2 -n4", "NumNodes=1-1 NumCPUs=1"),
        ("set.cpus_per_task = 2", "-p booster -G1 --cpus-per-gpu=8", "NumCPUs=2"),
        ("default = { tasks = 1, memory_per_cpu = '1G' }", "-N2 --mem=3G", "NumNodes=2-2 MinMemoryNode=3G"),
        ("set.exclusive = true", "", exclusive),
        ("set.exclusive = false", "--exclusive", shared),
    ];
    let rule = |(index, (action, ..)): (usize, (&str, &str, &str))| {
        format!("[[rule]]\nwhen = 'name == \"{index}\"'\n{action}\n")
    };
    let gpus = "[[rule]]\nwhen = 'name == \"gpus\"'\nclamp.gpus.max = 2\n[[rule]]\nwhen = 'name == \"gres\"'\nappend.gres = 'gpu:1'\n";
    cluster.set_policy(&with_rules("", &(cases.into_iter().enumerate().map(rule).collect::<String>() + gpus)));
    for (index, (action, options, expected)) in cases.into_iter().enumerate() {
        let said = cluster.sbatch(&format!("-H -J {index} -t 10 {options}"));
        assert_eq!(said.err, "", "{action}");
        let shown = cluster.root(&format!("scontrol show job {}", said.ok()));
        for pair in expected.split(' ') {
            assert!(
                shown.split_whitespace().any(|word| word == pair),
                "{action} on `{options}`: no {pair} in\n{shown}"
            );
        }
    }
    assert!(cluster.root("squeue -h -o %j").lines().any(|name| name == "a-3"));
    for (options, rate) in [("-J gpus --gres=gpu:a100:4", 16.0), ("-J gres", 8.0)] {
        let job = cluster.submit(&format!("-p booster -t 10 {options} --wrap true"));
        assert_eq!(number(&charge_of(cluster, "a", &job), "rate"), rate, "{options}");
    }
    cluster.root("scancel -u user1");
}

fn a_refusal_on_one_partition_of_a_list_refuses_the_job(cluster: &Cluster) {
    let rules = r#"
        [[rule]]
        when = 'partition == "booster" && cpus > 8 * gpus'
        reject = "booster allows 8 CPUs per GPU; {name} asks for {cpus} with {gpus}"
        code = "gres"
        [[rule]]
        name = "batch only"
        when = "interactive"
        reject = "no script"
        [[rule]]
        when = "time_limit > 1h"
        warn = "{time_limit} is long"
    "#;
    cluster.set_policy(&with_rules("", rules));
    for list in ["booster,dcgp", "dcgp,booster"] {
        let said = cluster.sbatch(&format!("-p {list} -n9 -t 10 -J '%s{{x}}\nsecond'")).exits(1);
        said.says("booster allows 8 CPUs per GPU; %s{x}?second asks for 9 with 0").says("Invalid generic resource");
    }
    assert_eq!(cluster.sbatch("-H -p dcgp,serial -n9 -t 61").exits(0).err, "sbatch: 1:01:00 is long\n");
    cluster.run("user1", "salloc -t 10 true").exits(1).says("no script");
}

fn updates_pass_the_rules_again(cluster: &Cluster) {
    let rules = r#"
        [[rule]]
        when = "by_root"
        stop = true
        [[rule]]
        when = 'partition == "serial" && cpus > 4 || name == "forbidden"'
        reject = "no"
        [[rule]]
        clamp.time_limit.max = "2h"
        [[rule]]
        when = "time_limit > 1h"
        set.qos = "long"
    "#;
    cluster.set_policy(&with_rules("", rules));
    let job = cluster.submit("-H -n8 -t 10");
    update(cluster, "user1", &job, "Partition=serial").exits(1);
    assert_eq!(field(cluster, &job, "Partition"), "dcgp");
    update(cluster, "user1", &job, "TimeLimit=180").exits(0);
    assert_eq!(cluster.queued(&job, "%l %q"), "2:00:00 long");
    update(cluster, "root", &job, "TimeLimit=180 Partition=serial").exits(0);
    assert_eq!(cluster.queued(&job, "%l %P"), "3:00:00 serial");
    // The job now breaks a rule, but its owner can still hold, release and cancel it.
    cluster.run("user1", &format!("scontrol hold {job}")).exits(0);
    cluster.run("user1", &format!("scancel {job}")).exits(0);

    let running = cluster.submit("-t 10");
    cluster.await_state(&running, "RUNNING");
    update(cluster, "user1", &running, "JobName=forbidden").exits(1);
    update(cluster, "root", &running, "TimeLimit=180").exits(0);
    update(cluster, "user1", &running, "JobName=allowed").exits(0);
    assert_eq!(cluster.queued(&running, "%j %l %q"), "allowed 3:00:00 normal");
    cluster.root("scancel -u user1");
}

fn frozen_fields_stay_as_they_are(cluster: &Cluster) {
    let rules = r#"
        [[rule]]
        when = "!by_root"
        freeze = ["account", "cpus", "nodelist"]
        [[rule]]
        when = 'partition == "serial"'
        freeze = ["partition", "time_limit", "memory"]
        reject = "A serial job stays one."
    "#;
    cluster.set_policy(&with_rules("", rules));
    let (job, serial) = (cluster.submit("-H -n2 -t 10"), cluster.submit("-H -p serial -t 10"));
    // Before 23.02, more tasks bring no more CPUs.
    let more_tasks = if cluster.release() >= 2302 { "NumTasks=4" } else { "NumTasks=4 NumCPUs=4" };
    for change in ["Account=b", "NumCPUs=4", more_tasks, "ReqNodeList=c1", "Partition=serial"] {
        let said = update(cluster, "user1", &job, change).exits(1);
        // Before 23.02 Slurm has no way to pass on a message.
        if cluster.release() >= 2302 && change == "Account=b" {
            said.says("A job's account cannot be changed");
        }
    }
    for change in ["Partition=dcgp", "TimeLimit=20", "MinMemoryNode=100"] {
        update(cluster, "user1", &serial, change).exits(1);
    }
    assert_eq!([&job, &serial].map(|job| cluster.queued(job, "%a %C %P %l")), ["a 2 dcgp 10:00", "a 1 serial 10:00"]);
    update(cluster, "user1", &job, "TimeLimit=20 Account=a").exits(0);
    update(cluster, "user1", &serial, "JobName=other").exits(0);
    update(cluster, "root", &job, "Account=b").exits(0);
    assert_eq!(cluster.queued(&job, "%a %l"), "b 20:00");
    cluster.root("scancel -u user1");
}

fn cutting_the_limit_of_a_running_job_earns_no_discount(cluster: &Cluster) {
    // One second of a minute counts as accurate here, which keeps the test short.
    cluster.set_policy(&with_rules("", "[[discount]]\nwhen = 'elapsed >= time_limit / 60'\nfactor = 0.75"));
    let [honest, cut] = [1, 600].map(|minutes| cluster.submit(&format!("-t {minutes}")));
    cluster.await_state(&cut, "RUNNING");
    update(cluster, "user1", &cut, "TimeLimit=1").exits(0);
    wait_for("two seconds of each", || [&honest, &cut].iter().all(|job| cluster.queued(job, "%M").as_str() >= "0:02"));
    cluster.root("scancel -u user1");
    for (job, factor) in [(honest, 0.75), (cut, 1.0)] {
        let row = charge_of(cluster, "a", &job);
        assert_near(number(&row, "amount"), factor * number(&row, "seconds") / 3600.0);
    }
}

fn a_node_failure_is_waived(cluster: &Cluster) {
    cluster.set_policy(&with_rules(
        "",
        "[[discount]]\nname = 'node failure'\nwhen = 'state == \"NODE_FAIL\"'\nfactor = 0",
    ));
    let job = cluster.submit("-p booster -w b2 --exclusive --no-requeue -t 10");
    wait_for("a second", || cluster.queued(&job, "%M").as_str() >= "0:01");
    cluster.root("scontrol update node=b2 state=down reason=test");
    let row = charge_of(cluster, "a", &job);
    assert_eq!((number(&row, "rate"), number(&row, "amount")), (32.0, 0.0));
    assert!(row["explanation"].as_str().unwrap().contains("x 0 (node failure)"), "{row}");
}

fn shadow_mode_sums_up_what_rules_would_have_refused(cluster: &Cluster) {
    let rules =
        "[[rule]]\nname = 'small'\nwhen = 'cpus > 4'\nreject = '{cpus} are too many'\n[[rule]]\nset.qos = 'long'";
    cluster.set_policy(&with_rules("mode = 'shadow'", rules));
    for options in ["-n5", "-n6", "-A c", "-n1"] {
        assert_eq!(cluster.queued(&cluster.submit(&format!("-H -t 10 {options}")), "%q"), "normal");
    }
    let table = eventually(|| {
        Some(cluster.bursar("shadow").ok()).filter(|table| table.contains("3 of 4")).ok_or("the verdicts".into())
    });
    let lines: Vec<String> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[1], "2 a rule small 6 are too many");
    assert!(lines[2].starts_with("1 c no_grant Account c is not known"), "{table}");
    assert_eq!(lines[3], "3 of 4 submissions in shadow mode would have been refused.");
    assert_eq!(cluster.bursar("shadow --json").rows()[0]["count"], 2);
    assert!(cluster.bursar("shadow --json --since 2200-01-01").rows().is_empty());
    cluster.bursar("shadow --enforced").exits(0).says("no script").says("were refused");
}
