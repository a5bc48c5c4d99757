//! A real controller that only queues, with the benchmarks' own programs beside it.

use std::process::Command;

use crate::support::cluster::{Cluster, NODES, Setup};
use crate::support::{Said, TARIFFS, grant, megabytes_in, policy, repository};

/// Slurm knows this many accounts, and jobs go to each in turn.
pub const ACCOUNTS: usize = 200;

/// These join the test cluster, with its A100 and plain nodes, as the partition of the mixed case.
const MIXED_NODES: &str =
    "NodeName=l[1-2] NodeHostname=localhost Port=[17005-17006] CPUs=64 RealMemory=256000 Gres=gpu:l40s:4
PartitionName=mixed Nodes=b[1-2],l[1-2],c[1-2] DefaultTime=60 MaxTime=24:00:00 DefMemPerCPU=4000";
pub const MIXED_TARIFF: &str = r#"[partition.mixed]
pool = "cpu"
rate = 'cpus + memory / 8G + 60 * gres("gpu:a100") + 25 * gres("gpu:l40s")'
"#;

pub struct Rig(pub Cluster);

/// `p1` and its like have ample grants. `poor1` can afford one job.
pub fn policy_with(grants: usize, rules: &str) -> String {
    let ample: String = (1..=grants).map(|number| grant(&format!("p{number}"), "cpu", 1e9)).collect();
    policy("", &format!("{TARIFFS}{rules}{ample}{}", grant("poor1", "cpu", 1.5)))
}

impl Rig {
    pub fn start(policy: &str, conf: &str) -> Self {
        Self::start_on(&Setup { conf, ..Setup::default() }, policy, include_str!("job_submit.lua"))
    }

    pub fn start_mixed(policy: &str, conf: &str) -> Self {
        let nodes = &format!("{NODES}{MIXED_NODES}");
        Self::start_on(&Setup { conf, nodes, ..Setup::default() }, policy, include_str!("mixed.lua"))
    }

    pub fn start_on(setup: &Setup<'_>, policy: &str, lua: &str) -> Self {
        let accounts: String = (1..=ACCOUNTS).map(|number| format!("p{number},")).chain(["poor1".into()]).collect();
        // Slurm's own pace of scheduling, and not the tests' hurried one.
        let conf = &format!("{}\nSchedulerParameters=batch_sched_delay=3", setup.conf);
        let cluster = Cluster::prepare(policy, &Setup { conf, accounts: &accounts, ..*setup });
        if !policy.is_empty() {
            cluster.bursar("check").exits(0);
        }
        let folder = cluster.path("").display().to_string();
        let compile = |source: &str, options: &str| {
            let mut compiler = Command::new("cc");
            compiler.current_dir(&folder).arg(repository("tests/bench/controller").join(source));
            compiler.args([
                "-O2",
                &format!("-DSTOPWATCH_FOLDER=\"{folder}\""),
                "-isystem",
                &crate::support::built::slurm_tree().to_string_lossy(),
            ]);
            Said::by(compiler.args(options.split(' '))).exits(0);
        };
        compile("submit.c", "-o bin/submit -lslurm");
        compile("stopwatch.c", "-shared -fPIC -DSTART -o plugins/job_submit_start.so");
        compile(
            "stopwatch.c",
            "-shared -fPIC -o plugins/job_submit_stop.so -Lplugins -l:job_submit_start.so -Wl,-rpath,$ORIGIN",
        );
        cluster.write("job_submit.lua", lua);
        // Slurm makes a folder and two files for each job, and a disk would set the pace.
        cluster.root("mount -t tmpfs tmpfs state");
        cluster.start_controller();
        Self(cluster)
    }

    /// Submissions a second.
    pub fn submit(&self, count: usize) -> f64 {
        self.flood(&format!("{count} p {ACCOUNTS}"), count, count)
    }

    pub fn flood(&self, arguments: &str, count: usize, accepted: usize) -> f64 {
        let said = self.0.run("user1", &format!("submit {arguments}")).ok();
        let (taken, seconds) = said.split_once(' ').unwrap();
        assert_eq!(taken.parse(), Ok(accepted));
        count as f64 / seconds.parse::<f64>().unwrap()
    }

    /// What the stopwatch has added to one of its files since this was last called, in microseconds.
    pub fn laps(&self, file: &str) -> Vec<f64> {
        let laps = self.0.read(file).lines().map(|line| line.parse::<f64>().unwrap() / 1e3).collect();
        self.0.write(file, "");
        laps
    }

    /// Once it has taken a job, and the plugin has had time for some passes.
    pub fn megabytes_after_restart(&self) -> f64 {
        self.0.stop_controller("TERM");
        self.0.start_controller();
        self.submit(1);
        std::thread::sleep(std::time::Duration::from_secs(12));
        self.megabytes()
    }

    pub fn megabytes(&self) -> f64 {
        let status = self.0.root(&format!("cat /proc/{}/status", self.0.read("slurmctld.pid").trim()));
        megabytes_in(&status, "VmRSS").unwrap()
    }
}
