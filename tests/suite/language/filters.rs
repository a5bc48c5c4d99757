//! What sites' filters do beyond a job's size, in a real controller: GPU types, holds, Unix groups and pruned lists.

use std::fs;

use super::{charge_of, field};
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::{Said, grant, number, policy, settles_at, wait_for};

const NODES: &str = "
NodeName=g1 NodeHostname=localhost Port=17001 CPUs=32 Sockets=1 CoresPerSocket=32 RealMemory=64000 Gres=gpu:a100:4
NodeName=g2 NodeHostname=localhost Port=17002 CPUs=32 Sockets=1 CoresPerSocket=32 RealMemory=64000 Gres=gpu:v100:4
NodeName=c1 NodeHostname=localhost Port=17003 CPUs=16 Sockets=1 CoresPerSocket=16 RealMemory=64000 Gres=cpufreq:4
PartitionName=DEFAULT MaxTime=24:00:00 DefMemPerCPU=1000
PartitionName=cpu Nodes=c1 Default=YES
PartitionName=gpu Nodes=g[1-2]
PartitionName=short Nodes=c1 MaxTime=1:00:00
PartitionName=condo Nodes=c1 AllowGroups=chem
PartitionName=theirs Nodes=c1 AllowAccounts=b,all
PartitionName=booked Nodes=c1 ReqResv=YES
PartitionName=admin Nodes=c1 RootOnly=YES
PartitionName=unfunded Nodes=c1
";

fn with_rules(settings: &str, rules: &str) -> String {
    let tariffs = r#"
        [partition."*"]
        pool = "all"
        rate = 'cpus + 100 * gres("gpu:v100") + 1000 * gres("gpu:a100")'
        [partition.unfunded]
        pool = "other"
        rate = 1
    "#;
    policy(settings, &format!("{tariffs}{}{}{rules}", grant("a", "all", 1e6), grant("c", "all", 10.0)))
}

fn start() -> Cluster {
    let conf = format!(
        "{ALL_ROLES}AllowSpecResourcesUsage=YES\nEnforcePartLimits=ALL\nGresTypes=gpu,cpufreq\n\
         AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:v100\n"
    );
    let gres = "NodeName=g1 Name=gpu Type=a100 File=GPUS[0-3]\nNodeName=g2 Name=gpu Type=v100 File=GPUS[4-7]\n\
                NodeName=c1 Name=cpufreq Count=4 Flags=CountOnly";
    let accounting = [
        "add qos brief maxwall=30",
        "add qos long",
        "add qos secret",
        "modify account root set qos+=brief,long",
        "add account all",
        "add user user1 account=all partition=theirs defaultqos=long",
    ];
    let setup = Setup { conf: &conf, nodes: NODES, gres, accounting: &accounting, ..Setup::default() };
    let cluster = Cluster::prepare(&with_rules("", ""), &setup);
    set_members(&cluster, "user2");
    cluster.start_controller();
    cluster.start_nodes();
    cluster.await_ledger();
    cluster
}

/// The sandbox has this file as its /etc/group.
fn set_members(cluster: &Cluster, members: &str) {
    let all = cluster.read("group");
    let others: Vec<&str> = all.lines().filter(|line| !line.contains(":x:6200")).collect();
    cluster.write("group", format!("{}\nchem:x:62001:{members}\nchem&co:x:62002:user3\n", others.join("\n")));
}

fn update(cluster: &Cluster, user: &str, job: &str, change: &str) -> Said {
    cluster.run(user, &format!("scontrol update job {job} {change}"))
}

#[track_caller]
fn assert_shows(cluster: &Cluster, job: &str, expected: &str) {
    let shown = cluster.root(&format!("scontrol show job {job}"));
    for pair in expected.split_whitespace() {
        assert!(shown.split_whitespace().any(|word| word == pair), "no {pair} in\n{shown}");
    }
}

#[test]
fn a_real_controller_takes_what_a_filter_sets() {
    let cluster = start();
    gpus_are_allocated_and_priced_as_the_rules_left_them(&cluster);
    updates_get_the_gpus_that_rules_set(&cluster);
    other_fields_reach_the_record_and_do_not_fail_a_users_update(&cluster);
    a_users_text_stays_text(&cluster);
    only_the_fields_that_a_policy_names_make_an_update_run_its_rules(&cluster);
    freezes_see_changes_that_leave_the_totals_alike(&cluster);
    a_rules_hold_is_no_park(&cluster);
    shadow_mode_changes_nothing(&cluster);
    a_gres_whose_name_begins_with_cpu_is_a_gres(&cluster);
    a_job_has_the_association_that_slurm_gives_it(&cluster);
    pruning_only_the_qos_has_groups_looked_up(&cluster);
}

#[test]
fn a_real_controller_knows_unix_groups_and_prunes_lists() {
    let cluster = start();
    a_hung_name_service_stops_only_the_jobs_that_need_it(&cluster);
    rules_follow_a_users_groups(&cluster);
    lists_keep_what_the_job_may_use_and_fits(&cluster);
}

fn gpus_are_allocated_and_priced_as_the_rules_left_them(cluster: &Cluster) {
    let typed = "set.gpu_type = 'v100'";
    // Each case has a rule's action, the job's options, and its rate: 1 for a CPU, 100 for a v100, 1000 for an a100.
    let cases = [
        (typed, "--gres=gpu", 101.0),
        (typed, "--gres=gpu:a100:2", 201.0),
        (typed, "--gpus=3", 301.0),
        (typed, "--gpus-per-node=a100:2", 201.0),
        (typed, "--gpus-per-task=1 -n2 -c3", 206.0),
        (typed, "--gpus-per-socket=2 --sockets-per-node=1", 201.0),
        (typed, "--gpus=a100:2 --cpus-per-gpu=3 --mem-per-gpu=5G", 206.0),
        (typed, "-n4 --ntasks-per-gpu=2", 204.0),
        (typed, "", 1.0),
        ("default.gpu_type = 'v100'", "--gpus=a100:1", 1001.0),
        ("set = { gpus = 2, gpu_type = 'v100', cpus_per_gpu = 4 }", "", 208.0),
        ("set.cpus_per_gpu = 4", "--gres=gpu:v100:2 -c20", 208.0),
        ("clamp.cpus_per_gpu.max = 4", "--gpus=v100:2 --cpus-per-gpu=10", 208.0),
        ("default.cpus_per_gpu = 4", "--gpus=v100:2 -c3", 203.0),
        ("set.cpus_per_gpu = 4", "-c2", 2.0),
        ("default.cpus_per_task = 2", "-p cpu --mincpus=6", 6.0),
        ("set.cpus_per_task = 2", "-p cpu -c6", 2.0),
        ("default.cpus_per_gpu = 2", "--gres=gpu:v100:1 --mincpus=6", 106.0),
        ("clamp.cpus_per_gpu.max = 2", "--gres=gpu:v100:2 --mincpus=6", 204.0),
        ("set.gpus_per_node = 4", "--gpus=v100:1", 401.0),
        ("set.gpus_per_node = 0", "--gpus=1 --cpus-per-gpu=2 -n3", 3.0),
        ("default.gpus_per_node = 1", "-N2", 1102.0),
        ("default.gpus_per_node = 4", "--gpus=v100:1", 101.0),
        // Slurm gives such a job the whole node, and charges the specialised cores too.
        ("set.core_spec = 2", "-p cpu", 16.0),
    ];
    let rules =
        cases.iter().enumerate().map(|(at, (action, ..))| format!("[[rule]]\nwhen = 'name == \"{at}\"'\n{action}\n"));
    cluster.set_policy(&with_rules("", &rules.collect::<String>()));
    let options = |at: usize| format!("-J {at} -p gpu -t 10 {} --wrap true", cases[at].1);
    let jobs: Vec<String> = (0..cases.len()).map(|at| cluster.submit(&options(at))).collect();
    let mut differences = Vec::new();
    for (at, (action, given, rate)) in cases.iter().enumerate() {
        let quoted = number(&cluster.run("user1", &format!("bursar quote --json {}", options(at))).json(), "rate");
        let charged = number(&charge_of(cluster, "a", &jobs[at]), "rate");
        if [quoted, charged] != [*rate; 2] {
            differences.push(format!("{action} on `{given}`: quoted {quoted}, charged {charged}, expected {rate}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    let memory = cluster.root(&format!("sacct -XnP -j {} -o AllocTRES", jobs[6]));
    assert!(memory.contains("mem=10G"), "{memory}");
    cluster.run("user1", &format!("bursar quote {}", options(1))).says("sets gpu_type to v100");
}

fn updates_get_the_gpus_that_rules_set(cluster: &Cluster) {
    let rule = "[[rule]]\nwhen = 'name == \"ruled\"'\nset = { gpu_type = 'v100', cpus_per_gpu = 4 }";
    cluster.set_policy(&with_rules("", rule));
    // Slurm 22.05 cannot change the type in an update, so the job keeps its A100s.
    let retyped = if cluster.release() < 2302 { 2008.0 } else { 208.0 };
    for (options, change, rate) in [
        ("--gres=gpu:a100:2", "JobName=ruled", retyped),
        ("--gpus=a100:2 -c3", "JobName=ruled", retyped),
        ("--gres=gpu:1 -J ruled", "Gres=gpu:a100:2", 208.0),
    ] {
        let job = cluster.submit(&format!("-H -p gpu -t 10 {options} --wrap true"));
        update(cluster, "user1", &job, change).exits(0);
        cluster.run("user1", &format!("scontrol release {job}")).exits(0);
        assert_eq!(number(&charge_of(cluster, "a", &job), "rate"), rate, "{options} {change}");
    }
}

fn other_fields_reach_the_record_and_do_not_fail_a_users_update(cluster: &Cluster) {
    let rules = r#"
        [[rule]]
        when = 'time_limit < 1h'
        set = { nice = -50, core_spec = 1 }
        [[rule]]
        when = 'time_limit >= 2h'
        set = { nice = "time_limit / 1m", mail_type = "{mail_type},FAIL" }
        [[rule]]
        default.switches = 1
        set.admin_comment = "limit={time_limit}"
    "#;
    cluster.set_policy(&with_rules("", rules));
    let brief = cluster.submit("-H -t 10 --nice=7");
    assert_shows(cluster, &brief, "Nice=-50 CoreSpec=1 AdminComment=limit=0:10:00");
    assert!(field(cluster, &brief, "Switches").starts_with("1@"));
    update(cluster, "user1", &brief, "Nice=3").exits(0);
    assert_shows(cluster, &brief, "Nice=-50");

    let long = cluster.submit("-H -t 120 --switches=2 --mail-type=END");
    assert_shows(cluster, &long, "Nice=120 MailType=END,FAIL AdminComment=limit=2:00:00");
    assert!(field(cluster, &long, "Switches").starts_with("2@"));
    // Slurm lets only an operator lower the nice value below 0, or change the specialised cores.
    update(cluster, "user1", &long, "TimeLimit=20").exits(0);
    assert_shows(cluster, &long, "TimeLimit=00:20:00 Nice=120 CoreSpec=* AdminComment=limit=0:20:00");
    update(cluster, "root", &long, "TimeLimit=30 AdminComment=mine").exits(0);
    assert_shows(cluster, &long, "Nice=-50 CoreSpec=1 AdminComment=limit=0:30:00");

    let parts = cluster.run("user1", "sbatch --parsable -H -D /tmp -t 10 : -p gpu -t 180 --wrap true").ok();
    assert_shows(cluster, &format!("{parts}+0"), "Nice=-50 AdminComment=limit=0:10:00");
    assert_shows(cluster, &format!("{parts}+1"), "Nice=180 AdminComment=limit=3:00:00");
    cluster.root("scancel -u user1");
}

fn a_users_text_stays_text(cluster: &Cluster) {
    let rule = r#"
        [[rule]]
        default.output = "{work_dir}/{name}-%j.out"
        set.admin_comment = "{comment}"
    "#;
    cluster.set_policy(&with_rules("", rule));
    cluster.root("install -d -o user1 out%j");
    let folder = cluster.path("out%j");
    let options = format!("-D {} -J '../%u\\' --comment='bursar: \"a|b\n' -t 1", folder.display());
    let job = cluster.run("user1", &format!("sbatch --parsable {options} --wrap 'echo ran'")).ok();
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(fs::read_to_string(folder.join(format!(".._%u_-{job}.out"))).unwrap(), "ran\n");
    cluster.run("root", &format!("scontrol show job {job}")).says("AdminComment= bursar: ?a?b?");
}

fn only_the_fields_that_a_policy_names_make_an_update_run_its_rules(cluster: &Cluster) {
    cluster.set_policy(&with_rules("", ""));
    let (first, job) = (cluster.submit("-H -t 10"), cluster.submit("-H -t 10 -J banned"));
    let changes = [
        ("nice > 5", "Nice=6".to_owned()),
        ("begin > now + 1d", "StartTime=now+2days".into()),
        ("\"afterok\" in dependency", format!("Dependency=afterok:{first}")),
        ("\"begin\" in mail_type", "MailType=ALL".into()),
    ];
    let rules = changes.iter().map(|(when, _)| format!("[[rule]]\nwhen = '{when}'\nreject = 'no'\n"));
    cluster.set_policy(&with_rules("", &rules.collect::<String>()));
    for (_, change) in &changes {
        update(cluster, "user1", &job, change).exits(1);
    }
    update(cluster, "user1", &job, "Nice=5 StartTime=now+1hour MailType=END Dependency=singleton").exits(0);

    cluster.set_policy(&with_rules("", "[[rule]]\nwhen = 'name == \"banned\"'\nreject = 'no'"));
    for (_, change) in &changes {
        update(cluster, "user1", &job, change).exits(0);
    }
    cluster.root("scancel -u user1");
}

fn freezes_see_changes_that_leave_the_totals_alike(cluster: &Cluster) {
    let frozen = "['gpus_per_node', 'gpu_type', 'nice', 'begin', 'dependency', 'mail_type', 'switches']";
    cluster.set_policy(&with_rules("", &format!("[[rule]]\nfreeze = {frozen}")));
    let job = cluster.submit("-H -t 10 -p gpu --exclusive --gres=gpu:v100:1 -d singleton -b now+1day --mail-type=END");
    for change in
        ["Gres=gpu:v100:2", "Gres=gpu:1", "Nice=1", "StartTime=now", "Dependency=", "MailType=NONE", "Switches=1"]
    {
        assert_eq!(update(cluster, "user1", &job, change).code, 1, "{change}");
    }
    update(cluster, "user1", &job, "JobName=other Nice=0 MailType=END Gres=gpu:v100:1").exits(0);
    cluster.root("scancel -u user1");
}

fn a_rules_hold_is_no_park(cluster: &Cluster) {
    let rules = r#"
        [[rule]]
        name = "review"
        when = 'name == "review"'
        set.hold = true
        [[rule]]
        when = 'name == "once" && !update'
        set.hold = true
    "#;
    cluster.set_policy(&with_rules("short_of_funds = 'park'", rules));
    let release = |user: &str, job: &str| cluster.run(user, &format!("scontrol release {job}"));
    let await_park = |job: &str| wait_for("a park", || cluster.queued(job, "%r").starts_with("bursar:"));

    // The account c can pay for one of these jobs at a time.
    let first = cluster.submit("-A c -t 6:00:00");
    cluster.await_state(&first, "RUNNING");
    let (held, moved) = (cluster.submit("-A c -t 6:00:00 -J review"), cluster.submit("-A c -t 6:00:00"));
    await_park(&moved);
    update(cluster, "user1", &moved, "JobName=review").exits(0);
    let witness = cluster.submit("-A c -t 6:00:00");
    await_park(&witness);
    cluster.set_policy(&with_rules("short_of_funds = 'park'", &format!("{}{rules}", grant("c", "all", 100.0))));
    cluster.await_state(&witness, "RUNNING");
    for job in [&held, &moved] {
        let said = release("user1", job).exits(1);
        if cluster.release() >= 2302 {
            said.says("The rule \"review\" holds this job, so only an operator can release it.");
        }
        assert_eq!(cluster.queued(job, "%T %r"), "PENDING JobHeldUser");
        release("root", job).exits(0);
        cluster.await_state(job, "RUNNING");
    }

    let once = cluster.submit("-t 10 -J once");
    assert_eq!(cluster.queued(&once, "%r"), "JobHeldUser");
    release("user1", &once).exits(0);
    cluster.await_state(&once, "RUNNING");

    let parts = cluster.run("user1", "sbatch --parsable -D /tmp -t 10 -J a : -p gpu -J review --wrap true").ok();
    assert_shows(cluster, &format!("{parts}+1"), "Reason=JobHeldUser");
    release("user1", &parts).exits(1);
    assert_shows(cluster, &format!("{parts}+1"), "Priority=0");
    cluster.root("scancel -u user1");
}

fn shadow_mode_changes_nothing(cluster: &Cluster) {
    let rule = "[[rule]]\nset = { hold = true, nice = 9, admin_comment = 'ruled', gpu_type = 'v100' }";
    cluster.set_policy(&with_rules("mode = 'shadow'", rule));
    let job = cluster.submit("-H -p gpu -t 10 --gpus=a100:1 --wrap true");
    update(cluster, "user1", &job, "JobName=other").exits(0);
    let shown = cluster.root(&format!("scontrol show job {job}"));
    assert!(shown.contains("Nice=0") && !shown.contains("ruled"), "{shown}");
    cluster.run("user1", &format!("scontrol release {job}")).exits(0);
    assert_eq!(number(&charge_of(cluster, "a", &job), "rate"), 1001.0);
}

fn a_gres_whose_name_begins_with_cpu_is_a_gres(cluster: &Cluster) {
    cluster.set_policy(&with_rules("", "[[rule]]\nappend.gres = 'cpufreq:1'"));
    let asked = field(cluster, &cluster.submit("-H -t 10"), "TresPerNode");
    assert!(["gres:cpufreq:1", "gres/cpufreq:1"].contains(&&*asked), "{asked}");
}

/// user1 is in the account `all` only on the partition `theirs`, which lists that account after another.
fn a_job_has_the_association_that_slurm_gives_it(cluster: &Cluster) {
    cluster.root("scontrol create reservation=course start=now+1day duration=60 users=user1 nodes=c1 partition=theirs");
    cluster.set_policy(&with_rules("", &(grant("all", "all", 1e6) + "[[rule]]\nwarn = 'The QOS is {qos}.'")));
    for place in ["-p theirs", "-p ,theirs", "--reservation=course"] {
        let options = format!("-H -t 10 -A all {place}");
        assert_eq!(field(cluster, &cluster.sbatch(&options).says("The QOS is long.").ok(), "QOS"), "long");
        wait_for(place, || cluster.run("user1", &format!("bursar quote {options}")).out.contains("The QOS is long."));
    }
}

/// No earlier policy of this cluster has had a use for groups.
fn pruning_only_the_qos_has_groups_looked_up(cluster: &Cluster) {
    cluster.set_policy(&with_rules("", "[[rule]]\nprune = ['qos']"));
    assert_eq!(field(cluster, &cluster.sbatch_as("user2", "-H -t 10 -p condo -q secret,long").ok(), "QOS"), "long");
    let too_many = format!("-t 10 -q {}", ["long"; 17].join(","));
    cluster.sbatch(&too_many).exits(1).says("more than 16 QOS").says("Invalid qos specification");
}

const FOR_CHEMISTS: &str = r#"
    [[rule]]
    when = 'name == "lab" && !("chem" in groups)'
    reject = "only for chem, not for {groups}"
"#;

/// Whoever opens a pipe in the place of /etc/group waits until somebody writes to it.
fn a_hung_name_service_stops_only_the_jobs_that_need_it(cluster: &Cluster) {
    cluster.root("sh -c 'mkfifo -m 644 pipe && mount --bind pipe /etc/group'");
    cluster.set_policy(&with_rules("", FOR_CHEMISTS));
    let sbatch = |name: &str| {
        // The usual way to become a user would read /etc/group.
        let as_user2 = "timeout 60 nsenter --setuid 61002 --setgid 61002";
        cluster.run("root", &format!("{as_user2} sbatch -H -D /tmp -t 1 -J {name} --wrap true"))
    };
    sbatch("other").exits(0);
    sbatch("lab").exits(1).says("are being looked up").says("cannot be looked up: the name service does not answer");
    wait_for("the log's error", || cluster.log().contains("cannot look up the Unix groups of uid 61002"));
    cluster.set_policy(&with_rules("unit = 'credits'", FOR_CHEMISTS));
    cluster.root("sh -c 'umount -l /etc/group && : >pipe'");
    settles_at(0, || sbatch("lab").code);
}

fn rules_follow_a_users_groups(cluster: &Cluster) {
    let lab = "-H -t 1 -J lab --wrap true";
    let verdicts = |user: &str| [cluster.sbatch_as(user, lab), cluster.run(user, &format!("bursar quote {lab}"))];
    for (user, groups) in [("user1", "user1"), ("user3", "user3,chem&co")] {
        let message = format!("only for chem, not for {groups}\n");
        wait_for(&message, || verdicts(user).iter().all(|said| format!("{}{}", said.out, said.err).contains(&message)));
    }
    // The owner's groups count, whoever makes the update.
    let [outsider, chemist] = ["user1", "user2"].map(|user| cluster.sbatch_as(user, "-H -t 1").ok());
    update(cluster, "root", &outsider, "JobName=lab").exits(1);
    update(cluster, "root", &chemist, "JobName=lab").exits(0);

    set_members(cluster, "user1");
    settles_at([[0, 0], [1, 1]], || ["user1", "user2"].map(|user| verdicts(user).map(|said| said.code)));
    set_members(cluster, "user2");
    settles_at([1, 0], || ["user1", "user2"].map(|user| cluster.sbatch_as(user, lab).code));

    // A user whom accounting lacks has not been looked up, so sbatch tries again by itself.
    cluster.write("passwd", cluster.read("passwd") + "late:x:61009:62001::/tmp:/bin/sh\n");
    cluster.set_policy(&with_rules("", "[[rule]]\nreject = 'a member of {groups}'"));
    let as_late = "setpriv --reuid 61009 --regid 61001 --clear-groups";
    cluster.run("root", &format!("{as_late} sbatch {lab}")).says("are being looked up").says("a member of chem\n");
}

fn lists_keep_what_the_job_may_use_and_fits(cluster: &Cluster) {
    let rules = r#"
        [[rule]]
        default.partition = "short,condo,cpu,gpu"
        [[rule]]
        when = 'partition == "gpu" && !given(gpus)'
        drop = "partition"
        reject = "gpu is for jobs with GPUs."
        [[rule]]
        name = "usable"
        prune = ["partition", "qos"]
    "#;
    cluster.set_policy(&with_rules("", rules));
    let sorted = |list: &str| {
        let mut names: Vec<&str> = list.split(',').collect();
        names.sort_unstable();
        names.join(",")
    };
    for (user, options, expected) in [
        ("user1", "-t 10", "cpu,short"),
        ("user2", "-t 10", "condo,cpu,short"),
        ("user1", "-t 120", "cpu"),
        ("user1", "-t 10 --gpus=1", "gpu"),
        ("user1", "-t 10 -p nowhere,theirs,booked,admin,unfunded,cpu", "cpu"),
        ("user1", "-t 10 -p cpu,gpu -w g1 --gpus=1", "gpu"),
    ] {
        let job = cluster.sbatch_as(user, &format!("-H {options}")).ok();
        assert_eq!(sorted(&field(cluster, &job, "Partition")), expected, "{user} {options}");
        cluster.run(user, &format!("bursar quote {options}")).exits(0);
    }
    let job = cluster.submit("-H -t 60 -q secret,brief,none,long");
    assert_eq!(field(cluster, &job, "QOS"), "long");
    let several = field(cluster, &cluster.submit("-H -t 10 -q secret,brief,long"), "QOS");
    assert_eq!(sorted(&several), if cluster.release() < 2411 { "brief" } else { "brief,long" });
    update(cluster, "user1", &job, "Partition=theirs,short,condo").exits(0);
    assert_eq!(field(cluster, &job, "Partition"), "short");

    cluster.sbatch("-t 10 -p gpu").exits(1).says("gpu is for jobs with GPUs.");
    let hopeless = "-t 120 -p short,condo,unfunded";
    for said in [cluster.sbatch(hopeless), cluster.run("user1", &format!("bursar quote {hopeless}"))] {
        said.exits(1)
            .says("can run on none of the partitions")
            .says("short: This job asks for 2:00:00, and short allows at most 1:00:00.")
            .says("condo: Partition condo is only for the Unix groups chem.")
            .says("unfunded: a has no grant in the pool other");
    }
    let quote = cluster.run("user1", "bursar quote -t 120 -q brief,long");
    quote.says("\"usable\" drops brief: This job asks for 2:00:00, and with QOS brief it may have at most 0:30:00.");
}
