//! Generated clusters. Each is made of islands: a few nodes with partitions of their own, so that one job on each
//! island finds an idle machine.

use std::fmt::Write;

use super::cloud::Allocation;
use super::dice::Dice;

/// Each QOS, with its settings in Slurm and its factor in the policy.
pub const QOS: &[(&str, &str, f64)] = &[
    ("normal", "", 1.0),
    ("short", "MaxWall=30 Priority=30", 3.0),
    ("over", "MaxWall=200 Flags=OverPartQOS Priority=20", 2.0),
    ("long", "MaxWall=3000 Flags=PartitionTimeLimit Priority=10", 0.5),
    ("wide", "Flags=PartitionMinNodes,PartitionMaxNodes Priority=10", 1.5),
    ("strict", "MaxWall=90 Flags=DenyOnLimit", 1.0),
];

/// Clusters take these in turn, so that a short run has the first few.
const SELECTIONS: &[(&str, &str)] = &[
    ("cons_tres", "CR_Core_Memory"),
    ("cons_tres", "CR_CPU_Memory"),
    ("cons_tres", "CR_Socket_Memory"),
    ("linear", "CR_Memory"),
    ("cons_tres", "CR_Core_Memory,CR_ONE_TASK_PER_CORE"),
    ("cons_tres", "CR_Core"),
    ("cons_tres", "CR_Core_Memory,CR_CORE_DEFAULT_DIST_BLOCK"),
    ("cons_tres", "CR_CPU"),
    ("cons_tres", "CR_Socket"),
    ("cons_tres", "CR_Core_Memory,CR_Pack_Nodes"),
    ("linear", "CR_ONE_TASK_PER_CORE"),
    ("cons_tres", "CR_Socket_Memory,CR_CORE_DEFAULT_DIST_BLOCK"),
    ("cons_tres", "CR_Core_Memory,CR_LLN"),
];

/// Nodes that are alike.
pub struct Kind {
    /// The stem of their names, and a feature of each.
    pub name: String,
    pub count: u64,
    pub sockets: u64,
    pub cores_per_socket: u64,
    pub threads: u64,
    pub cpus: u64,
    pub memory_mb: u64,
    /// The type, which may be empty, and the count.
    pub gpus: Vec<(&'static str, u64)>,
    pub shards: u64,
}

impl Kind {
    pub fn gpu_count(&self) -> u64 {
        self.gpus.iter().map(|(_, count)| count).sum()
    }

    pub fn nodes(&self) -> impl Iterator<Item = String> {
        (1..=self.count).map(|number| format!("{}{number}", self.name))
    }
}

pub struct Partition {
    pub name: String,
    /// Indices into the island's kinds.
    pub kinds: Vec<usize>,
    pub is_exclusive: bool,
    pub has_max_time: bool,
    pub tariff: Option<Tariff>,
}

pub struct Island {
    pub kinds: Vec<Kind>,
    pub partitions: Vec<Partition>,
    pub reservation: Option<String>,
}

/// The price of an hour.
pub enum Tariff {
    Sum([f64; 7]),
    Largest([f64; 7]),
    Node { cpus: f64, memory_mb: f64, gpus: f64 },
}

/// What a tariff's weights multiply: in the policy's words, and as a figure of AllocTRES with its unit.
const TERMS: [(&str, &str, f64); 7] = [
    ("cpus", "cpu", 1.0),
    ("memory / 1000M", "mem", 1000.0),
    ("nodes", "node", 1.0),
    ("gpus", "gres/gpu", 1.0),
    ("gres(\"gpu:a100\")", "gres/gpu:a100", 1.0),
    ("gres(\"gpu:l40s\")", "gres/gpu:l40s", 1.0),
    ("gres(\"shard\")", "gres/shard", 1.0),
];

impl Tariff {
    fn new(dice: &mut Dice) -> Self {
        let choices: [&[u32]; 7] =
            [&[1, 2, 5], &[0, 1, 3], &[0, 0, 7], &[0, 10, 25], &[0, 60, 13], &[0, 20, 45], &[0, 3, 9]];
        let weights = choices.map(|choice| f64::from(dice.pick(choice)));
        match dice.between(1, 5) {
            1 => Self::Largest(weights),
            2 => Self::Node { cpus: 32.0, memory_mb: dice.pick(&[64_000.0, 128_000.0]), gpus: 4.0 },
            _ => Self::Sum(weights),
        }
    }

    fn toml(&self) -> String {
        let terms = |weights: &[f64; 7]| {
            weights.iter().zip(TERMS).map(|(weight, (term, ..))| format!("{weight} * ({term})")).collect::<Vec<_>>()
        };
        match self {
            Self::Sum(weights) => format!("rate = '{}'", terms(weights).join(" + ")),
            Self::Largest(weights) => format!("rate = 'max({})'", terms(weights).join(", ")),
            Self::Node { cpus, memory_mb, gpus } => {
                format!("node = {{ cpus = {cpus}, memory = '{memory_mb}M', gpus = {gpus} }}")
            }
        }
    }

    fn rate(&self, got: &Allocation) -> f64 {
        let terms = |weights: &[f64; 7]| {
            weights
                .iter()
                .zip(TERMS)
                .map(|(weight, (_, name, unit))| weight * got.count(name) / unit)
                .collect::<Vec<_>>()
        };
        match self {
            Self::Sum(weights) => terms(weights).into_iter().sum(),
            Self::Largest(weights) => terms(weights).into_iter().fold(0.0, f64::max),
            Self::Node { cpus, memory_mb, gpus } => {
                cpus * (got.count("cpu") / cpus).max(got.count("mem") / memory_mb).max(got.count("gres/gpu") / gpus)
            }
        }
    }
}

pub struct Site {
    /// The year and month of Slurm's release, such as 2205.
    pub release: u32,
    /// It counts the clusters of a run.
    pub turn: usize,
    pub is_linear: bool,
    pub islands: Vec<Island>,
    /// For a partition without one of its own.
    tariff: Tariff,
    /// Lines of slurm.conf.
    pub settings: String,
    pub nodes: String,
    pub gres: String,
    /// Lines for scontrol.
    pub reservations: Vec<String>,
}

/// Def* and Max* settings of memory and GPUs, which slurm.conf and a partition's line share.
fn memory_settings(dice: &mut Dice, chance: u32) -> Vec<String> {
    let mut settings = Vec::new();
    if dice.percent(2 * chance) {
        settings.push(match dice.between(1, 4) {
            1 => format!("DefMemPerNode={}", dice.pick(&[1000, 3000, 8000])),
            _ => format!("DefMemPerCPU={}", dice.pick(&[500, 1000, 1900])),
        });
    }
    if dice.percent(chance) {
        settings.push(match dice.between(1, 5) {
            1 => format!("MaxMemPerNode={}", dice.pick(&[16_000, 64_000])),
            _ => format!("MaxMemPerCPU={}", dice.pick(&[2000, 2730, 4000])),
        });
    }
    if dice.percent(chance) {
        settings.push(format!("DefCpuPerGPU={}", dice.between(1, 4)));
    }
    if dice.percent(chance) {
        settings.push(format!("DefMemPerGPU={}", dice.pick(&[1500, 4000])));
    }
    settings
}

impl Site {
    pub fn new(dice: &mut Dice, release: u32, turn: usize, islands: usize) -> Self {
        let (plugin, parameters) = SELECTIONS[turn % SELECTIONS.len()];
        let mut settings = vec![format!("SelectType=select/{plugin}"), format!("SelectTypeParameters={parameters}")];
        settings.extend(memory_settings(dice, 20));
        if dice.percent(50) {
            settings.push("AllowSpecResourcesUsage=yes".into());
        }
        if dice.percent(25) {
            settings.push(format!("EnforcePartLimits={}", dice.pick(&["ALL", "ANY"])));
        }
        let mut site = Self {
            release,
            turn,
            is_linear: plugin == "linear",
            islands: Vec::new(),
            tariff: Tariff::new(dice),
            settings: settings.join("\n"),
            nodes: String::new(),
            gres: String::new(),
            reservations: Vec::new(),
        };
        for number in 0..islands {
            site.add_island(dice, number);
        }
        site
    }

    fn add_island(&mut self, dice: &mut Dice, number: usize) {
        let letters = &["a", "b", "c", "d"][..dice.pick(&[1, 1, 1, 1, 1, 2, 2, 2, 3, 4])];
        let has_gpus = dice.percent(55);
        let kinds: Vec<Kind> =
            letters.iter().map(|letter| self.add_kind(dice, format!("i{number}{letter}"), has_gpus)).collect();
        let partitions = ["p", "q", "r"][..dice.pick(&[1, 1, 1, 2, 2, 3])]
            .iter()
            .map(|letter| self.add_partition(dice, format!("{letter}{number}"), &kinds))
            .collect();
        let reservation = dice.percent(8).then(|| format!("kept{number}"));
        if let Some(name) = &reservation {
            let nodes = dice.several(kinds.iter().flat_map(Kind::nodes), 5).join(",");
            // select/linear fails to start a job on a node outside its partition, and 26.05 then schedules nothing more.
            let flags = dice.pick(&["", "", if self.is_linear { "" } else { "Flags=FLEX" }, "Flags=MAGNETIC"]);
            self.reservations.push(format!(
                "create reservation ReservationName={name} StartTime=now Duration=30-0 Users=user1,user2,user3 \
                 Nodes={nodes} PartitionName=p{number} {flags}"
            ));
        }
        self.islands.push(Island { kinds, partitions, reservation });
    }

    fn add_kind(&mut self, dice: &mut Dice, name: String, may_have_gpus: bool) -> Kind {
        // Slurm takes each CPU for a socket if a node's line gives only `CPUs`.
        let (sockets, cores_per_socket) = match dice.percent(8) {
            true => (dice.pick(&[8, 12, 32]), 1),
            false => (dice.pick(&[1, 2, 2, 2, 4]), dice.pick(&[4, 5, 6, 8, 14, 16])),
        };
        let threads = dice.pick(&[1, 1, 1, 2, 2, 4]);
        // A site may count cores as CPUs.
        let cpus = sockets * cores_per_socket * if dice.percent(10) { 1 } else { threads };
        let gpus = match dice.between(1, 10) {
            _ if !may_have_gpus => vec![],
            1 => vec![],
            // Under select/linear, slurmctld crashes in its own code if a job has nodes with and without a type of GPU.
            2 | 3 if !self.is_linear => vec![("", dice.pick(&[2, 4]))],
            4 => vec![("a100", dice.pick(&[1, 2])), ("l40s", dice.pick(&[2, 4]))],
            _ => vec![(dice.pick(&["a100", "l40s"]), dice.pick(&[2, 4, 4, 8]))],
        };
        let mut kind = Kind {
            name,
            count: dice.between(1, 5),
            sockets,
            cores_per_socket,
            threads,
            cpus,
            memory_mb: cpus * dice.pick(&[2000, 2000, 3800, 8000]),
            gpus,
            shards: 0,
        };
        if !self.is_linear && dice.percent(25) {
            kind.shards = 4 * kind.gpu_count();
        }
        let mut line = format!(
            "State=CLOUD NodeAddr=127.0.0.1 CPUs={cpus} Sockets={sockets} CoresPerSocket={cores_per_socket} ThreadsPerCore={threads} \
             RealMemory={} TmpDisk={} Weight={}",
            kind.memory_mb,
            dice.pick(&[1000, 9000]),
            dice.pick(&[1, 1, 5, 9])
        );
        // Where whole sockets are allocated, Slurm does not start unless a node has one without specialised cores.
        let most_specialised = if self.settings.contains("CR_Socket") { sockets - 1 } else { 2 };
        if most_specialised > 0 && dice.percent(12) {
            write!(line, " CoreSpecCount={}", dice.between(1, most_specialised.min(3))).unwrap();
        } else if most_specialised > 0 && dice.percent(5) {
            let cores = dice.between(1, 2);
            write!(line, " CpuSpecList=0-{}", cores * cpus / (sockets * cores_per_socket) - 1).unwrap();
        }
        if dice.percent(12) {
            line += " MemSpecLimit=1000";
        }
        line += &self.add_gres(dice, &kind);
        for (node, rack) in kind.nodes().zip(["east", "east", "west"].iter().cycle()) {
            writeln!(self.nodes, "NodeName={node} {line} Features={},{rack}", kind.name).unwrap();
        }
        kind
    }

    /// Writes the nodes' lines of gres.conf, and returns their part of slurm.conf.
    fn add_gres(&mut self, dice: &mut Dice, kind: &Kind) -> String {
        let nodes = format!("NodeName={}[1-{}]", kind.name, kind.count);
        // Slurm reads all of gres.conf for each node, so GPUs share a line where they can.
        let is_bound = kind.cores_per_socket > 1 && dice.percent(35);
        // The GPUs may all be on the last socket.
        let first_socket = if dice.percent(15) { kind.sockets - 1 } else { 0 };
        let gpus_in_line = if is_bound { kind.gpu_count().div_ceil(kind.sockets - first_socket) } else { 0 };
        let (mut entries, mut device) = (Vec::new(), 0);
        for (model, count) in &kind.gpus {
            entries.push(format!("gpu:{model}:{count}").replace("::", ":"));
            let end = device + count;
            while device < end {
                let next = (device + 1).checked_next_multiple_of(gpus_in_line).unwrap_or(end).min(end);
                let mut line = format!("{nodes} Name=gpu File=GPUS[{device}-{}]", next - 1);
                if !model.is_empty() {
                    write!(line, " Type={model}").unwrap();
                }
                if let Some(socket) = device.checked_div(gpus_in_line) {
                    let first = (first_socket + socket) * kind.cores_per_socket;
                    write!(line, " Cores={first}-{}", first + kind.cores_per_socket - 1).unwrap();
                }
                writeln!(self.gres, "{line}").unwrap();
                device = next;
            }
        }
        if kind.shards > 0 {
            entries.push(format!("shard:{}", kind.shards));
            writeln!(self.gres, "{nodes} Name=shard Count={}", kind.shards).unwrap();
        }
        if entries.is_empty() { String::new() } else { format!(" Gres={}", entries.join(",")) }
    }

    fn add_partition(&mut self, dice: &mut Dice, name: String, all: &[Kind]) -> Partition {
        let kinds = if name.starts_with('p') { (0..all.len()).collect() } else { dice.several(0..all.len(), 3) };
        let nodes: Vec<String> = kinds.iter().map(|at| format!("{}[1-{}]", all[*at].name, all[*at].count)).collect();
        let mut settings = memory_settings(dice, 30);
        let mut maybe = |chance: u32, key: &str, values: &[&str]| {
            if dice.percent(chance) {
                settings.push(format!("{key}={}", dice.pick(values)));
            }
        };
        maybe(95, "MaxTime", &["240", "600", "1440"]);
        maybe(35, "DefaultTime", &["10", "45", "120"]);
        maybe(25, "QOS", &["hour", "shift"]);
        maybe(20, "OverSubscribe", &["EXCLUSIVE", "EXCLUSIVE", "YES", "FORCE:2"]);
        maybe(6, "MinNodes", &["2", "2", "3"]);
        maybe(14, "MaxNodes", &["1", "2", "3"]);
        maybe(8, "MaxCPUsPerNode", &["6", "12", "24"]);
        maybe(20, "PriorityTier", &["2", "3"]);
        maybe(5, "LLN", &["YES"]);
        maybe(4, "ExclusiveUser", &["YES"]);
        if !self.is_linear {
            maybe(10, "SelectTypeParameters", &["CR_Core", "CR_Core_Memory", "CR_Socket", "CR_Socket_Memory"]);
        }
        if self.release >= 2302 {
            maybe(5, "MaxCPUsPerSocket", &["4", "8"]);
        }
        writeln!(self.nodes, "PartitionName={name} Nodes={} {}", nodes.join(","), settings.join(" ")).unwrap();
        let is_exclusive = settings.iter().any(|setting| setting == "OverSubscribe=EXCLUSIVE");
        let has_max_time = settings.iter().any(|setting| setting.starts_with("MaxTime="));
        Partition { name, kinds, is_exclusive, has_max_time, tariff: dice.percent(25).then(|| Tariff::new(dice)) }
    }

    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.islands.iter().flat_map(|island| &island.partitions)
    }

    /// The settings of the cluster, and all that describes the island that has `partition`.
    pub fn lines_about(&self, partition: &str) -> String {
        let number = &partition[1..];
        let partitions = ["p", "q", "r"].map(|letter| format!("PartitionName={letter}{number} "));
        let nodes = ["a", "b", "c", "d"].map(|letter| format!("NodeName=i{number}{letter}"));
        let all = self.nodes.lines().chain(self.gres.lines()).chain(self.reservations.iter().map(String::as_str));
        let lines = all.filter(|line| partitions.iter().chain(&nodes).any(|name| line.contains(name)));
        lines.fold(format!("  {}", self.settings.replace('\n', " ")), |text, line| text + "\n  " + line)
    }

    /// The policy's tariffs and QOS factors.
    pub fn tariffs(&self) -> String {
        let mut tables = format!("[partition.'*']\n{}\n", self.tariff.toml());
        for partition in self.partitions() {
            if let Some(tariff) = &partition.tariff {
                writeln!(tables, "[partition.{}]\n{}", partition.name, tariff.toml()).unwrap();
            }
        }
        for (name, _, factor) in QOS {
            writeln!(tables, "[qos.{name}]\nfactor = {factor}").unwrap();
        }
        tables
    }

    /// What the allocation costs if it runs to its limit. `None` if it has no limit.
    pub fn cost(&self, got: &Allocation) -> Option<f64> {
        let own = self.partitions().find(|partition| partition.name == got.partition).unwrap().tariff.as_ref();
        let (.., factor) = QOS.iter().find(|(name, ..)| *name == got.qos).unwrap();
        Some(own.unwrap_or(&self.tariff).rate(got) * factor * got.minutes? / 60.0)
    }
}
