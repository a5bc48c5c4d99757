//! Generated requests: every option of sbatch that bears on a job's size or time.

use super::cloud;
use super::dice::Dice;
use super::sites::{Island, Kind, Partition, QOS, Site};

pub struct Request {
    pub options: String,
    /// The request leaves Slurm no choice of partition, QOS, kind of node, type of GPU, number of nodes or time.
    pub has_one_price: bool,
    /// Slurm may make the job exclusive on all its partitions as it is submitted. That leaves fewer placements to hold for.
    pub may_turn_exclusive: bool,
    /// It gives no time or `--time=0`, and no deadline. One of its partitions has no `MaxTime`, or one of its QOS lifts it.
    pub may_be_unlimited: bool,
}

impl Request {
    pub fn new(dice: &mut Dice, site: &Site, island: &Island) -> Self {
        let most_partitions = if dice.percent(30) { 3 } else { 1 };
        let partitions = dice.several(&island.partitions, most_partitions);
        let kind = &island.kinds[dice.pick(&partitions[0].kinds)];
        let mut draft = Draft { dice, site, island, partitions: &partitions, kind, options: Vec::new() };
        let mut options = draft.options();
        // The first of two values must not count.
        if draft.dice.percent(15) {
            let name = |option: &str| option.split('=').next().unwrap().to_owned();
            let mut earlier = draft.options();
            earlier.retain(|option| options.iter().any(|given| name(given) == name(option)));
            options.splice(..0, earlier);
        }
        let last = |name: &str| options.iter().rev().find_map(|option| option.strip_prefix(name));
        // The nodes that meet one count of a constraint may or may not meet another, or be among the named ones.
        let counts = last("--constraint=").unwrap_or("").matches('*').count();
        let has_choice = partitions.len() > 1
            || partitions[0].kinds.len() > 1
            || kind.gpus.len() > 1
            || last("--qos=").is_some_and(|list| list.contains(','))
            || last("--nodes=").is_some_and(|count| count.contains(['-', ',']))
            || (last("--spread-job").is_some() && site.release >= 2505)
            || (counts > 1 || (counts == 1 && last("--nodelist=").is_some()))
            || last("--time-min=").or(last("--deadline=")).is_some();
        let may_turn_exclusive =
            partitions.len() > 1 && (site.is_linear || partitions.iter().any(|partition| partition.is_exclusive));
        let lifts_max_time = last("--time=") == Some("0")
            && last("--qos=").is_some_and(|list| list.contains(',') && list.contains("long"));
        // With --time-min, the backfill scheduler gives a limit, but the main scheduler gives none.
        let may_be_unlimited = (partitions.len() > 1 || last("--time-min=").is_some())
            && last("--time=").is_none_or(|time| time == "0")
            && last("--deadline=").is_none()
            && (lifts_max_time || partitions.iter().any(|partition| !partition.has_max_time));
        let quoted = options.iter().map(|option| format!("'{option}'"));
        Self {
            options: quoted.collect::<Vec<_>>().join(" "),
            has_one_price: !has_choice,
            may_turn_exclusive,
            may_be_unlimited,
        }
    }
}

struct Draft<'a> {
    dice: &'a mut Dice,
    site: &'a Site,
    island: &'a Island,
    partitions: &'a [&'a Partition],
    /// The request is sized for these nodes, so that Slurm starts most requests.
    kind: &'a Kind,
    options: Vec<String>,
}

impl Draft<'_> {
    fn options(&mut self) -> Vec<String> {
        let names: Vec<&str> = self.partitions.iter().map(|partition| partition.name.as_str()).collect();
        self.add("partition", names.join(","));
        self.time();
        self.nodes();
        self.tasks();
        self.layout();
        self.gres();
        self.memory();
        self.choice_of_nodes();
        std::mem::take(&mut self.options)
    }

    fn add(&mut self, name: &str, value: impl ToString) {
        self.options.push(format!("--{name}={}", value.to_string()));
    }

    fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option[2..].split('=').next() == Some(name))
    }

    fn maybe_flag(&mut self, chance: u32, name: &str) {
        if self.dice.percent(chance) {
            self.options.push(format!("--{name}"));
        }
    }

    fn maybe_count(&mut self, chance: u32, name: &str, most: u64) {
        if self.dice.percent(chance) {
            let count = self.dice.between(1, most);
            self.add(name, count);
        }
    }

    fn maybe_word(&mut self, chance: u32, name: &str, words: &[&str]) {
        if self.dice.percent(chance) {
            let word = self.dice.pick(words);
            self.add(name, word);
        }
    }

    fn time(&mut self) {
        self.maybe_word(65, "time", &["5", "20", "20", "0:25:30", "1:00:00", "1:30:00"]);
        self.maybe_word(8, "time", &["0-3", "1-0", "0"]);
        self.maybe_word(4, "time-min", &["3", "15"]);
        // No limit is as long as one of these. Slurm would refuse such a job if a new second began as it was submitted.
        self.maybe_word(2, "deadline", &["now+125minutes", "now+3days"]);
        if self.dice.percent(35) {
            let most = if self.site.release >= 2411 && self.dice.percent(40) { 3 } else { 1 };
            let names = self.dice.several(QOS.iter().map(|(name, ..)| *name), most);
            self.add("qos", names.join(","));
        }
    }

    fn nodes(&mut self) {
        let all = self.partitions[0].kinds.iter().map(|at| self.island.kinds[*at].count).sum::<u64>();
        let least = self.dice.between(1, all.min(6));
        match self.dice.between(1, 100) {
            1..=35 => self.add("nodes", least),
            36..=43 => {
                let most = least + self.dice.between(1, 3);
                self.add("nodes", format!("{least}-{most}"));
                self.maybe_flag(20, "use-min-nodes");
            }
            44 if self.site.release >= 2302 => self.add("nodes", format!("{least},{}", least + 2)),
            _ => {}
        }
        self.maybe_flag(12, "exclusive");
        if !self.has("exclusive") {
            self.maybe_word(2, "exclusive", &["user", "mcs"]);
        }
        if !self.has("exclusive") {
            self.maybe_flag(3, "oversubscribe");
        }
        if cloud::survives_spread_jobs(self.site.release) {
            self.maybe_flag(3, "spread-job");
        }
        self.maybe_flag(2, "contiguous");
    }

    fn tasks(&mut self) {
        let most = self.dice.pick(&[4, 8, self.kind.cpus, 2 * self.kind.cpus]);
        self.maybe_count(45, "ntasks", most);
        self.maybe_count(20, "ntasks-per-node", most.min(self.kind.cpus / 2));
        let most_cpus = if most > 8 { 3 } else { 8 };
        self.maybe_count(35, "cpus-per-task", most_cpus);
        self.maybe_count(4, "mincpus", self.kind.cpus / 2);
        self.maybe_flag(3, "overcommit");
        if self.site.release >= 2311 && !self.has("cpus-per-task") {
            self.maybe_word(3, "tres-per-task", &["cpu=2", "cpu=3"]);
        }
    }

    fn layout(&mut self) {
        let Kind { sockets, cores_per_socket, threads, .. } = *self.kind;
        self.maybe_count(4, "ntasks-per-socket", 4);
        self.maybe_count(5, "ntasks-per-core", 2);
        self.maybe_count(6, "threads-per-core", threads);
        self.maybe_count(3, "sockets-per-node", sockets);
        self.maybe_count(3, "cores-per-socket", cores_per_socket);
        self.maybe_word(2, "extra-node-info", &["1", "2:2", "1:4:1", "*:2:2"]);
        self.maybe_word(7, "hint", &["nomultithread", "nomultithread", "multithread", "compute_bound", "memory_bound"]);
        self.maybe_word(
            6,
            "distribution",
            &["block", "cyclic", "block:block", "cyclic:cyclic", "*:fcyclic", "plane=2"],
        );
        self.maybe_word(3, "core-spec", &["0", "1", "2"]);
        self.maybe_word(1, "thread-spec", &["1", "2"]);
    }

    fn gres(&mut self) {
        if self.kind.gpus.is_empty() || self.dice.percent(25) {
            return;
        }
        if self.kind.shards > 0 && self.dice.percent(40) {
            let count = self.dice.between(1, 4);
            return self.add("gres", format!("shard:{count}"));
        }
        let (model, each) = self.dice.pick(&self.kind.gpus);
        let model = if model.is_empty() || self.dice.percent(60) { String::new() } else { format!("{model}:") };
        let forms = if self.dice.percent(10) { 2 } else { 1 };
        for _ in 0..forms {
            let count = self.dice.between(1, each);
            match self.dice.between(1, if self.site.is_linear { 9 } else { 20 }) {
                1..=7 => self.add("gres", format!("gpu:{model}{count}")),
                8 | 9 => self.add("gpus-per-node", format!("{model}{count}")),
                10..=14 => {
                    let count = self.dice.between(1, 2 * each);
                    self.add("gpus", format!("{model}{count}"));
                }
                15 if self.site.release >= 2311 => self.add("tres-per-task", format!("gres/gpu:{model}1")),
                15..=17 => self.add("gpus-per-task", format!("{model}{}", count.div_ceil(3))),
                18 => {
                    self.add("gpus-per-socket", format!("{model}{}", count.div_ceil(2)));
                    self.maybe_count(100, "sockets-per-node", self.kind.sockets);
                }
                _ => self.maybe_count(100, "ntasks-per-gpu", 3),
            }
        }
        if self.has("gpus-per-task") && !self.has("ntasks") {
            self.maybe_count(70, "ntasks", 4);
        }
        if !self.site.is_linear {
            self.maybe_count(5, "ntasks-per-gpu", 3);
            self.maybe_count(if self.has("cpus-per-task") { 0 } else { 25 }, "cpus-per-gpu", 6);
            self.maybe_word(15, "mem-per-gpu", &["1G", "3000", "12G"]);
        }
        self.maybe_word(4, "gres-flags", &["enforce-binding", "disable-binding"]);
    }

    fn memory(&mut self) {
        match self.dice.between(1, 100) {
            _ if self.has("mem-per-gpu") => {}
            1..=22 => {
                let megabytes = self.dice.between(100, self.kind.memory_mb);
                self.add("mem", megabytes);
            }
            23..=28 => self.add("mem", 0),
            29..=50 => self.maybe_word(100, "mem-per-cpu", &["100", "1G", "1900", "3000", "5G", "12G"]),
            _ => {}
        }
    }

    fn choice_of_nodes(&mut self) {
        let nodes = || self.partitions[0].kinds.iter().flat_map(|at| self.island.kinds[*at].nodes());
        let (named, excluded) = (self.dice.several(nodes(), 3), self.dice.several(nodes(), 2));
        if self.dice.percent(10) {
            self.add("nodelist", named.join(","));
        }
        if self.dice.percent(8) {
            self.add("exclude", excluded.join(","));
        }
        let (own, other) = (&self.kind.name, &self.dice.among(&self.island.kinds).name);
        let constraints = [
            own.clone(),
            own.clone(),
            "east".into(),
            format!("{own}&east"),
            format!("{own}|west"),
            format!("[{own}|{other}]"),
            format!("({own}|{other})&east"),
            format!("{own}*2"),
            format!("[{own}*1&west*1]"),
        ];
        self.maybe_word(14, "constraint", &constraints.each_ref().map(String::as_str));
        self.maybe_word(3, "prefer", &[other, "west"]);
        self.maybe_word(3, "tmp", &["500", "5G"]);
        if let Some(name) = &self.island.reservation {
            self.maybe_word(85, "reservation", &[name]);
        }
    }
}
