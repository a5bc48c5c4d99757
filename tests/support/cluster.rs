//! A real Slurm in a [`Sandbox`]: munged, MariaDB, slurmdbd, slurmctld and slurmd.
//! It is the one under `SLURM_PREFIX`, or else the distribution's.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::LazyLock;

use super::built::{plugins_folder, slurm_plugins, slurm_release};
use super::sandbox::{Sandbox, USERS};
use super::workspace::Workspace;
use super::{Said, command_path, eventually, settles_at, wait_for};

/// Two nodes are like those of Leonardo's Booster, and two like those of its DCGP.
pub const NODES: &str = "
NodeName=b[1-2] NodeHostname=localhost Port=[17001-17002] CPUs=32 Sockets=1 CoresPerSocket=32 RealMemory=512000 Gres=gpu:a100:4
NodeName=c[1-2] NodeHostname=localhost Port=[17003-17004] CPUs=112 Sockets=2 CoresPerSocket=56 RealMemory=512000
PartitionName=booster Nodes=b[1-2] MaxTime=24:00:00 DefMemPerCPU=16000
PartitionName=dcgp Nodes=c[1-2] MaxTime=24:00:00 DefMemPerCPU=4000 Default=YES
PartitionName=serial Nodes=c2 MaxTime=4:00:00 DefMemPerCPU=4000
";

pub const ALL_ROLES: &str =
    "JobSubmitPlugins=bursar\nPrioritySiteFactorPlugin=site_factor/bursar\nJobCompType=jobcomp/bursar\n";
pub const WITHOUT_JOBCOMP: &str = "JobSubmitPlugins=bursar\nPrioritySiteFactorPlugin=site_factor/bursar\n";
pub const LINKS: [&str; 3] = ["job_submit_bursar.so", "site_factor_bursar.so", "jobcomp_bursar.so"];

/// The name of a job that is only there to make Slurm save its state.
const SAVER: &str = "saver";

pub struct Setup<'a> {
    /// Lines of slurm.conf. They override the harness's own.
    pub conf: &'a str,
    pub nodes: &'a str,
    /// gres.conf, in which `GPUS` stands for the stem of eight device files.
    pub gres: &'a str,
    /// Every user is in each of these accounts, and the first is their default.
    pub accounts: &'a str,
    /// Lines for sacctmgr, run before the controller starts.
    pub accounting: &'a [&'a str],
    /// Without slurmd, jobs only queue.
    pub with_nodes: bool,
}

impl Default for Setup<'_> {
    fn default() -> Self {
        Self {
            conf: ALL_ROLES,
            nodes: NODES,
            gres: "NodeName=b[1-2] Name=gpu Type=a100 File=GPUS[0-3]",
            accounts: "a,b,c",
            accounting: &[],
            with_nodes: true,
        }
    }
}

impl Setup<'_> {
    /// Start such a cluster with [`Cluster::start_controller_pair`].
    pub fn with_backup() -> Self {
        static CONF: LazyLock<String> = LazyLock::new(|| {
            format!(
                "{ALL_ROLES}SlurmctldHost=primary(127.0.0.1)\nSlurmctldHost=backup(127.0.0.2)\nSlurmctldTimeout=6\n\
                 CommunicationParameters=NoCtldInAddrAny\nMessageTimeout=10"
            )
        });
        Self { conf: &CONF, ..Self::default() }
    }
}

/// Only a Slurm that was configured with `--enable-multiple-slurmd` lets nodes share a host name. So each node with
/// `NodeHostname=localhost` gets a loopback address of its own in place of that, made from its port.
fn with_own_addresses(line: &str) -> String {
    let Some(ports) = line.split(' ').find_map(|word| word.strip_prefix("Port=")) else { return line.into() };
    let ends: Vec<u16> = ports.trim_matches(['[', ']']).split('-').map(|port| port.parse().unwrap()).collect();
    let addresses: Vec<String> =
        (ends[0]..=ends[ends.len() - 1]).map(|port| format!("127.1.{}.{}", port / 256, port % 256)).collect();
    line.replace("NodeHostname=localhost", &format!("NodeAddr={}", addresses.join(",")))
}

pub struct Cluster {
    // This field is first, so that the daemons end before their folder is removed.
    pub sandbox: Sandbox,
    pub workspace: Workspace,
}

impl std::ops::Deref for Cluster {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Cluster {
    pub fn start(policy: &str) -> Self {
        Self::start_with(policy, &Setup::default())
    }

    pub fn start_with(policy: &str, setup: &Setup<'_>) -> Self {
        let cluster = Self::prepare(policy, setup);
        cluster.start_controller();
        if setup.with_nodes {
            cluster.start_nodes();
        }
        cluster
    }

    /// Starts accounting, but no controller.
    pub fn prepare(policy: &str, setup: &Setup<'_>) -> Self {
        let workspace = Workspace::new(policy);
        fs::set_permissions(workspace.path(""), Permissions::from_mode(0o755)).unwrap();
        let cluster = Self { sandbox: Sandbox::new(&workspace.path("")), workspace };
        cluster.install();
        cluster.configure(setup);
        cluster.start_accounting(setup);
        cluster
    }

    /// Copies the command and the plugin, since ordinary users may be unable to read the build's own folder.
    fn install(&self) {
        for folder in ["bin", "state"] {
            fs::create_dir(self.path(folder)).unwrap();
        }
        self.root(&format!("cp {} bin/bursar", command_path().display()));
        symlink("bursar", self.path("bin/saldo")).unwrap();
        self.root(&format!("cp -RP {} plugins", plugins_folder().display()));
        (0..8).for_each(|index| drop(self.root(&format!("mknod gpu{index} c 1 3"))));
    }

    /// The year and month of the installed release, such as 2205.
    pub fn release(&self) -> u32 {
        slurm_release()
    }

    pub fn configure(&self, setup: &Setup<'_>) {
        let here = self.path("").display().to_string();
        let stock = slurm_plugins().display().to_string();
        let own = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmUser=root\nAuthInfo=socket={here}munge.socket\n\
             SlurmctldPidFile={here}slurmctld.pid\nSlurmctldLogFile={here}slurmctld.log\nStateSaveLocation={here}state\n\
             SlurmdPidFile={here}slurmd-%n.pid\nSlurmdLogFile={here}slurmd-%n.log\nSlurmdSpoolDir={here}spool-%n\n\
             PluginDir={stock}:{here}plugins\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\n\
             MailProg=/bin/true\nSlurmdParameters=config_overrides\nReturnToService=2\nMaxJobCount=200000\nMessageTimeout=60\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory\nGresTypes=gpu\nAccountingStorageTRES=gres/gpu\n\
             AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=127.0.0.1\nAccountingStoragePass={here}munge.socket\n\
             AccountingStorageEnforce=associations,limits,qos\nPriorityType=priority/multifactor\nBatchStartTimeout=120\n\
             SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=2"
        );
        let key = |line: &str| line.split('=').next().unwrap_or("").to_owned();
        let kept: Vec<&str> =
            own.lines().filter(|line| !setup.conf.lines().any(|given| key(given) == key(line))).collect();
        let given: Vec<String> = setup.conf.lines().chain(setup.nodes.lines()).map(with_own_addresses).collect();
        self.write("slurm.conf", format!("{}\n{}\n", kept.join("\n"), given.join("\n")));
        self.write("gres.conf", setup.gres.replace("GPUS", &format!("{here}gpu")) + "\n");
        self.write(
            "cgroup.conf",
            if self.release() < 2311 { "CgroupPlugin=cgroup/v1\n" } else { "CgroupPlugin=disabled\n" },
        );
    }

    fn start_accounting(&self, setup: &Setup<'_>) {
        let here = self.path("").display().to_string();
        self.write(
            "slurmdbd.conf",
            format!(
                "AuthInfo=socket={here}munge.socket\nDbdHost=localhost\nDbdAddr=127.0.0.1\nSlurmUser=root\nPidFile={here}slurmdbd.pid\n\
                 LogFile={here}slurmdbd.log\nStorageType=accounting_storage/mysql\nStorageHost=127.0.0.1\nStorageUser=root\nMessageTimeout=60\n"
            ),
        );
        self.root("sh -c 'head -c 128 /dev/urandom >munge.key && chmod 600 munge.key slurmdbd.conf'");
        self.start_munged("munge");
        let storage = format!(
            "--no-defaults --datadir={here}db --tmpdir={here} --user=root --innodb-flush-method=nosync --innodb-log-file-size=8M"
        );
        self.root(&format!("mariadb-install-db {storage} --skip-test-db"));
        // With some client libraries, slurmdbd dies after it has made its database itself.
        fs::create_dir(self.path("db/slurm_acct_db")).unwrap();
        self.sandbox.spawn("mariadb", &format!("mariadbd {storage} --skip-grant-tables --bind-address=127.0.0.1 --socket={here}db.socket --debug-no-sync"));
        wait_for("MariaDB", || self.path("db.socket").exists());
        self.sandbox.spawn("slurmdbd", "slurmdbd -D");
        wait_for("slurmdbd", || self.run("root", "sacctmgr -n show cluster").code == 0);
        let (accounts, default) = (setup.accounts, setup.accounts.split(',').next().unwrap());
        let members = format!("add user {} account={accounts} defaultaccount={default}", USERS.join(","));
        for line in ["add cluster test", &format!("add account {accounts}"), &members].iter().chain(setup.accounting) {
            self.root(&format!("sacctmgr -i {line}"));
        }
    }

    pub fn start_controller(&self) {
        self.start_controller_as("slurmctld -D -i");
    }

    pub fn start_controller_as(&self, line: &str) {
        self.sandbox.spawn("slurmctld", line);
        eventually(|| {
            if self.run("root", "scontrol ping").out.lines().next().is_some_and(|line| line.ends_with("UP")) {
                Ok(())
            } else {
                Err(self.read("slurmctld.out"))
            }
        });
        // The controller answers a ping before it has loaded its jobs.
        self.root("squeue");
    }

    fn controller_on(&self, host: &str, conf: &str) -> String {
        let conf = self.path(conf);
        format!("unshare --uts sh -c 'hostname {host} && SLURM_CONF={} exec slurmctld -D -i'", conf.display())
    }

    pub fn start_primary(&self) {
        self.start_controller_as(&self.controller_on("primary", "slurm.conf"));
    }

    /// Starts a primary controller and its backup, whose output goes to `backup.out`.
    pub fn start_controller_pair(&self) {
        self.write("backup.conf", self.read("slurm.conf").replace("slurmctld.pid", "backup.pid"));
        self.write("hosts", "127.0.0.1 localhost primary\n127.0.0.2 backup\n");
        self.root("mount --bind hosts /etc/hosts");
        self.start_primary();
        self.sandbox.spawn("backup", &self.controller_on("backup", "backup.conf"));
        settles_at(2, || self.run("root", "scontrol ping").out.matches("UP").count());
    }

    /// Starts a munged that listens on `NAME.socket`. All have the same key.
    pub fn start_munged(&self, name: &str) {
        let (stem, key) = (self.path(name).display().to_string(), self.path("munge.key").display().to_string());
        let files = format!("--socket={stem}.socket --key-file={key} --pid-file={stem}.pid --seed-file={stem}.seed");
        self.sandbox.spawn(name, &format!("munged -F -f {files}"));
        wait_for("munged", || self.path(&format!("{name}.socket")).exists());
    }

    /// Each node has its own munged, as on a real cluster. A shared one would take a credential that is sent to two
    /// nodes for a replay.
    pub fn start_node(&self, node: &str) {
        self.start_munged(&format!("munge-{node}"));
        let script = format!("mount --bind munge-{node}.socket munge.socket && exec slurmd -D -N {node}");
        self.sandbox.spawn(node, &format!("unshare --mount sh -c '{script}'"));
    }

    pub fn start_nodes(&self) {
        let mut nodes: Vec<String> = self.root("sinfo -h -N -o %N").lines().map(String::from).collect();
        nodes.dedup();
        for node in &nodes {
            self.start_node(node);
        }
        wait_for("idle nodes", || self.root("sinfo -h -o %t").lines().all(|state| state == "idle"));
    }

    /// Sends the controller a signal, and waits until it is gone.
    pub fn stop_controller(&self, signal: &str) {
        let pid = self.read("slurmctld.pid");
        self.root(&format!("sh -c 'kill -{signal} {}'", pid.trim()));
        wait_for("the controller's end", || self.run("root", &format!("test -e /proc/{}/exe", pid.trim())).code != 0);
    }

    /// Slurm writes its jobs to disk within seconds of a change, and a crash before that forgets them.
    pub fn await_saved_state(&self) {
        let asked = std::time::SystemTime::now();
        // The job is held, since a crash during its launch would leave it requeued.
        self.root(&format!("sbatch -J {SAVER} --hold -o /dev/null -p serial -t 1 --wrap true"));
        wait_for("Slurm's state file", || {
            fs::metadata(self.path("state/job_state")).and_then(|file| file.modified()).is_ok_and(|time| time > asked)
        });
    }

    pub fn run(&self, user: &str, line: &str) -> Said {
        self.sandbox.run(user, line)
    }

    /// Runs the command inside the sandbox, where it can reach Slurm.
    pub fn bursar_inside(&self, line: &str) -> Said {
        self.run("root", &format!("bursar {line}"))
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn root(&self, line: &str) -> String {
        self.run("root", line).ok()
    }

    /// Submits a job that runs until it is cancelled, unless `options` has a `--wrap` of its own.
    pub fn sbatch_as(&self, user: &str, options: &str) -> Said {
        let script = if options.contains("--wrap") { "" } else { "--wrap 'sleep 3600'" };
        self.run(user, &format!("sbatch --parsable -o /dev/null -D /tmp {options} {script}"))
    }

    pub fn sbatch(&self, options: &str) -> Said {
        self.sbatch_as(USERS[0], options)
    }

    /// The id of a job that must be accepted.
    #[track_caller]
    pub fn submit(&self, options: &str) -> String {
        self.sbatch(options).ok()
    }

    /// squeue's fields of a job, ended or not.
    pub fn queued(&self, job: &str, format: &str) -> String {
        self.run("root", &format!("squeue -h -t all -j {job} -o '{format}'")).out.trim().into()
    }

    #[track_caller]
    pub fn await_state(&self, job: &str, state: &str) {
        settles_at(state, || self.queued(job, "%T"));
    }

    #[track_caller]
    pub fn await_empty_queue(&self) {
        let jobs = || self.root("squeue -h -o '%j %i %T %r'");
        settles_at("", || jobs().lines().filter(|job| !job.starts_with(SAVER)).collect::<Vec<&str>>().join("; "));
    }

    /// sacct's fields for each run that has ended. Times are seconds since 1970.
    pub fn sacct(&self, options: &str, fields: &str) -> Vec<Vec<String>> {
        let rows = self.root(&format!(
            "env SLURM_TIME_FORMAT=%s sacct -aXDnP --noconvert -S 2020-01-01 -o End,{fields} {options}"
        ));
        let ended = rows.lines().filter(|row| !row.starts_with("Unknown"));
        ended.map(|row| row.split('|').skip(1).map(String::from).collect()).collect()
    }

    pub fn log(&self) -> String {
        self.read("slurmctld.log")
    }

    /// Replaces the policy, and waits until it is in force.
    pub fn set_policy(&self, policy: &str) {
        let loads = || self.log().matches("bursar: policy loaded").count();
        let before = loads();
        self.write("bursar.toml", policy);
        eventually(|| if loads() > before { Ok(()) } else { Err(self.bursar("check").err) });
    }

    #[track_caller]
    pub fn await_ledger(&self) {
        wait_for("the controller's first write", || self.bursar("status").out.starts_with("controller"));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "The end of slurmctld's log:\n{}",
                log.lines().rev().take(25).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join("\n")
            );
        }
    }
}
