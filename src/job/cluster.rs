//! What the controller knows of its partitions and nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Billing, BillingWeights, GresCounts, Name, NodeNames, NodeSet, Qos, Reservation, Resources, Run, TimeLimit,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub name: Name,
    pub partitions: Vec<Partition>,
    pub default_partition: Option<Name>,
    /// If this is false, Slurm moves a job from an account that its user lacks to their default one.
    pub enforces_associations: bool,
    pub preemptible_qos: Vec<Name>,
    /// The most that each of Slurm's own factors adds to a priority.
    pub priority_weights: Vec<(Name, u32)>,
    pub behaviour: Behaviour,
    pub node_names: NodeNames,
    /// The nodes that have each feature.
    pub features: BTreeMap<Name, NodeSet>,
    pub reservations: Vec<Reservation>,
    /// A copy for the hooks that may not take the accounting lock. It can be some seconds old.
    pub qos: Vec<Qos>,
}

/// Where Slurm's releases allocate differently. The shim knows which release does what.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Behaviour {
    /// `--nodelist` may name more nodes than `--nodes` asks for, and Slurm chooses among them.
    pub chooses_among_named_nodes: bool,
    /// A node offers a job without GRES only the CPUs of whole tasks.
    pub offers_whole_tasks: bool,
    /// A node's CPUs go with its GPUs: it gives the CPUs that come with them, and takes no more tasks than those can run.
    pub gives_gpus_their_cpus: bool,
    /// The job's least number of CPUs is raised to what its GPUs need.
    pub counts_cpus_of_gpus: bool,
    /// `MaxMemPerCPU` raises the CPUs of each task of a job that gives `--mem`.
    pub widens_tasks_for_memory: bool,
    /// CPUs are given for the job's own number of tasks, and not for as many tasks as its least CPUs could run.
    pub keeps_task_count: bool,
    /// An exclusive job that asks for shards gets all the shards of its nodes, in place of the GPUs.
    pub shares_whole_nodes: bool,
    /// A `--spread-job` gets one more node than it asks for, for each further scheduling weight among the nodes.
    /// Its tasks are spread evenly.
    pub spreads_over_weights: bool,
    /// `--gpus-per-socket` goes by the job's sockets. Older releases count its cores, if gres.conf gives GPUs no type.
    pub counts_sockets_for_gres: bool,
    /// sbatch drops `--hint` if the job gives `--sockets-per-node` or `--cores-per-socket`. Older releases drop those.
    pub prefers_layout_to_hint: bool,
    /// `select/linear` gives `--mem-per-cpu` only for the threads of `--threads-per-core`.
    pub linear_counts_threads: bool,
    /// A list of partitions is put in the order of `PriorityTier` before accounting gives the job a default time.
    pub sorts_partitions_by_tier: bool,
    /// A job may name several QOS.
    pub takes_qos_list: bool,
    /// A QOS with `PartitionMinNodes` lifts `MinNodes` for every job, and not only for one that may not have that many.
    pub always_lifts_min_nodes: bool,
    /// sbatch asks for the nodes that `--ntasks` and `--ntasks-per-node` need.
    pub counts_nodes_for_tasks: bool,
    /// For a job on one node, Slurm tries the nodes one by one. It adds up their GPUs, so the job may start with too few.
    /// A job without `--nodes` is limited to one node for each task.
    pub tries_single_nodes: bool,
    /// An update that raises a job's tasks raises its CPUs.
    pub adds_cpus_for_new_tasks: bool,
    /// An update can give a job's GRES another type. Older releases ask for both, or refuse the update.
    pub updates_gres_type: bool,
    /// Of several `--mail-type` options, sbatch keeps the last. Older releases combine them.
    pub keeps_last_mail_type: bool,
    /// With `enforce-binding`, a job may have the GPUs of more sockets than its tasks need.
    pub binds_on_every_socket: bool,
    /// With LLN, Slurm may count a node that it takes with the CPUs of the last node that it compared. Older releases
    /// cut down the CPUs of every node that they compare.
    pub miscounts_least_loaded: bool,
    /// Slurm keeps no more of a node's cores for a job with GRES than all the job's tasks need.
    pub plans_only_own_tasks: bool,
    /// Each node gets the CPUs of `--ntasks-per-node`, even if the job has fewer `--ntasks`.
    pub fills_tasks_per_node: bool,
}

impl Behaviour {
    pub const LATEST: Self = Self {
        chooses_among_named_nodes: true,
        offers_whole_tasks: true,
        gives_gpus_their_cpus: true,
        counts_cpus_of_gpus: true,
        widens_tasks_for_memory: true,
        keeps_task_count: true,
        shares_whole_nodes: true,
        spreads_over_weights: true,
        counts_sockets_for_gres: true,
        prefers_layout_to_hint: true,
        linear_counts_threads: true,
        sorts_partitions_by_tier: true,
        takes_qos_list: true,
        always_lifts_min_nodes: true,
        counts_nodes_for_tasks: true,
        tries_single_nodes: true,
        adds_cpus_for_new_tasks: true,
        updates_gres_type: true,
        keeps_last_mail_type: true,
        binds_on_every_socket: true,
        miscounts_least_loaded: true,
        plans_only_own_tasks: true,
        fills_tasks_per_node: true,
    };
}

impl Default for Behaviour {
    fn default() -> Self {
        Self::LATEST
    }
}

impl Cluster {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn reservation(&self, name: &str) -> Option<&Reservation> {
        self.reservations.iter().find(|reservation| reservation.name == name)
    }

    /// What Slurm would bill for the run today. `None` means that its partition is gone.
    pub fn billing(&self, run: &Run, licenses: &str) -> Option<u64> {
        Some(Billing::Weighted(self.partition(&run.partition)?.billing_weights.as_ref()).of(&run.resources, licenses))
    }

    pub fn usage_factor(&self, qos: &str) -> Option<f64> {
        self.qos.iter().find(|known| known.name == qos)?.usage_factor
    }

    pub fn is_preemptible(&self, partition: &str, qos: &str) -> bool {
        self.preemptible_qos.iter().any(|name| name == qos)
            || self.partition(partition).is_some_and(|found| found.preemptible)
    }
}

/// The default is an open partition with no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub name: Name,
    pub closed: bool,
    /// The partition that takes its jobs while it is closed.
    pub alternate: Option<Name>,
    pub default_minutes: Option<u64>,
    pub max_minutes: Option<u64>,
    /// The limit of the QOS attached to the partition.
    pub qos_minutes: Option<u64>,
    pub min_nodes: u64,
    pub max_nodes: Option<u64>,
    pub allow_accounts: Vec<Name>,
    pub deny_accounts: Vec<Name>,
    pub allow_qos: Vec<Name>,
    pub deny_qos: Vec<Name>,
    pub allow_groups: Vec<Name>,
    /// `RootOnly`.
    pub is_root_only: bool,
    /// `ReqResv`.
    pub needs_reservation: bool,
    pub default_mb_per_cpu: Option<u64>,
    pub default_mb_per_node: Option<u64>,
    pub default_mb_per_gpu: Option<u64>,
    pub default_cpus_per_gpu: Option<u64>,
    pub max_mb_per_cpu: Option<u64>,
    pub max_cpus_per_node: Option<u64>,
    pub max_cpus_per_socket: Option<u64>,
    pub priority_tier: u64,
    /// Dynamic nodes may join it.
    pub may_grow: bool,
    /// `OverSubscribe=EXCLUSIVE`.
    pub exclusive: bool,
    /// `AllowSpecResourcesUsage`. Without it, Slurm ignores `--core-spec` and `--thread-spec`.
    pub allows_core_spec: bool,
    /// `CR_CORE_DEFAULT_DIST_BLOCK`.
    pub fills_sockets: bool,
    /// `LLN` or `CR_LLN`.
    pub takes_least_loaded: bool,
    /// Slurm does not allocate memory here, so it reports none for a run.
    pub ignores_memory: bool,
    /// `select/linear` gives a job the GRES of its nodes, but records none of them, so they cost nothing.
    pub ignores_gres: bool,
    /// With `OverSubscribe=FORCE`, `select/linear` gives a job only the GRES that it asks for, and records that.
    pub shares_gres: bool,
    pub one_task_per_core: bool,
    pub grain: Grain,
    pub preemptible: bool,
    pub billing_weights: Option<BillingWeights>,
    /// They are in the order of their first nodes.
    pub shapes: Vec<NodeShape>,
}

impl Partition {
    pub fn max_time(&self) -> TimeLimit {
        self.max_minutes.map_or(TimeLimit::Unlimited, TimeLimit::Minutes)
    }
}

/// The least that Slurm allocates on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Grain {
    #[default]
    Cpu,
    Core,
    Socket,
    /// As with `select/linear`.
    Node,
}

/// Nodes that are alike, and how many of them there are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeShape {
    pub count: u64,
    /// This leaves out the specialised CPUs, which are kept for the system. So does `memory_mb` for memory.
    pub cpus: u64,
    pub threads_per_core: u64,
    pub sockets: u64,
    pub memory_mb: u64,
    pub gres: GresCounts,
    pub specialised_cpus: u64,
    /// How many cores of each socket the scheduler passes over. It is empty if there are none. Older releases know
    /// those of `CoreSpecCount` only once the node has registered.
    pub specialised_by_socket: Box<[u64]>,
    pub specialised_memory_mb: u64,
    pub disk_mb: u64,
    /// It has a bit for each socket that gres.conf binds GPUs to, and is 0 if they are not bound.
    pub gpu_socket_mask: u64,
    /// How many different scheduling weights they can have at one time.
    pub weights: u64,
    /// It is empty where no controller has described the nodes, as for a tariff's `node`.
    pub nodes: NodeSet,
}

impl NodeShape {
    /// How many sockets have GPUs bound to them.
    pub fn gpu_sockets(&self) -> u64 {
        self.gpu_socket_mask.count_ones().into()
    }

    /// The resources of one node.
    pub fn resources(&self) -> Resources {
        Resources { nodes: 1, cpus: self.cpus, memory_mb: self.memory_mb, gres: self.gres.clone() }
    }
}
