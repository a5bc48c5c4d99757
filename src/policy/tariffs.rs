//! What partitions, QOS and discounts make a job cost.

use super::compile::{Compiler, File, entries};
use super::document::{NodeTable, PartitionTable};
use super::expr::{self, Expression, Kind, Scope};
use super::scalars::{At, Formula};
use super::{Place, Problem};
use crate::job::{Cluster, GresCounts, Name, NodeShape, Partition, folded};

/// The pool of a site that names none.
pub const DEFAULT_POOL: &str = "default";

#[derive(Debug, Default)]
pub struct Tariffs {
    /// A `"*"` entry comes last.
    pub partitions: Vec<Tariff>,
    pub qos: Vec<QosTariff>,
    pub discounts: Vec<Discount>,
}

#[derive(Debug)]
pub struct Tariff {
    pub name: Name,
    pub pool: Name,
    pub free: bool,
    pub node: Option<NodeShape>,
    pub rate: Option<Expression>,
    pub minimum_seconds: u64,
    pub minimum_charge: f64,
    /// Stands in for Slurm's partition where no controller has described it.
    pub assumed: Partition,
}

#[derive(Debug)]
pub struct QosTariff {
    pub name: Name,
    pub free: bool,
    pub factor: Option<Expression>,
}

#[derive(Debug)]
pub struct Discount {
    pub name: Name,
    pub when: Option<Expression>,
    pub factor: Expression,
    /// It depends on how the run ends, so a cost at submission cannot count on it.
    pub on_outcome: bool,
}

impl Tariffs {
    pub fn partition(&self, name: &str) -> Option<&Tariff> {
        self.partitions.iter().find(|tariff| tariff.name == name || tariff.name == "*")
    }

    pub fn qos(&self, name: &str) -> Option<&QosTariff> {
        self.qos.iter().find(|tariff| tariff.name == name || tariff.name == "*")
    }

    /// The pools that partitions draw on.
    pub fn pools(&self) -> Vec<Name> {
        let drawn_on = self.partitions.iter().filter(|tariff| !tariff.free || tariff.pool != DEFAULT_POOL);
        let mut pools: Vec<Name> = drawn_on.map(|tariff| tariff.pool.clone()).collect();
        pools.sort();
        pools.dedup();
        pools
    }

    /// Where a job goes that names no partition. Without Slurm's word, only a sole tariff can say.
    pub fn default_partition<'a>(&'a self, cluster: Option<&'a Cluster>) -> Option<&'a Name> {
        match (cluster, &self.partitions[..]) {
            (Some(cluster), _) => cluster.default_partition.as_ref(),
            (None, [only]) => Some(&only.name),
            (None, _) => None,
        }
    }
}

fn shape(node: &NodeTable) -> NodeShape {
    let mut gres = GresCounts::default();
    node.gpus.filter(|gpus| *gpus > 0).into_iter().for_each(|gpus| gres.raise("gpu", gpus));
    node.gres.iter().flatten().for_each(|(name, count)| gres.raise(name, count.0));
    NodeShape {
        count: u64::MAX,
        cpus: node.cpus.get(),
        memory_mb: node.memory.as_ref().map_or(0, |memory| memory.0),
        gres,
        ..NodeShape::default()
    }
}

fn number(
    file: &File,
    formula: &At<Formula>,
    scope: Scope,
    compiler: &mut Compiler<'_>,
) -> Option<(Expression, expr::Needs)> {
    if formula.0.trim().parse::<f64>().is_ok_and(|constant| constant < 0.0) {
        compiler.fail(file, formula.span(), "a rate or a factor cannot be below 0");
    }
    compiler.formula(file, formula, scope, |text, context| Expression::compile(text, Kind::Number, context))
}

fn tariff(file: &File, name: &str, table: &At<PartitionTable>, compiler: &mut Compiler<'_>) -> Tariff {
    let free = table.free.unwrap_or(false);
    if !free && table.node.is_none() && table.rate.is_none() {
        compiler.fail(file, table.span(), format!("partition {name} needs `node`, a `rate` or `free = true`"));
    }
    if let Some(rate) = table.rate.as_ref().filter(|_| free) {
        compiler.fail(file, rate.span(), format!("partition {name} is free, so it cannot have a rate"));
    }
    if let Some(pool) = table.pool.as_ref().filter(|pool| pool.trim().is_empty()) {
        compiler.fail(file, pool.span(), "a pool needs a name; leave the key out for the default one");
    }
    let node = table.node.as_ref().map(shape);
    let assumed = Partition {
        default_mb_per_cpu: node.as_ref().map(|node| node.memory_mb / node.cpus),
        shapes: node.iter().cloned().collect(),
        ..Partition::default()
    };
    Tariff {
        name: name.into(),
        pool: table.pool.as_ref().map_or(DEFAULT_POOL.into(), |pool| folded(pool)),
        free,
        node,
        rate: table.rate.as_ref().and_then(|rate| number(file, rate, Scope::Tariff, compiler)).map(|(rate, _)| rate),
        minimum_seconds: table.minimum_time.as_ref().map_or(0, |seconds| seconds.0),
        minimum_charge: table.minimum_charge.as_ref().map_or(0.0, |units| units.0),
        assumed,
    }
}

pub(super) fn compile(files: &[File], compiler: &mut Compiler<'_>) -> Tariffs {
    let mut tariffs = Tariffs::default();
    let names: Vec<Name> =
        entries(files, |document| &document.partition).map(|(_, (name, _))| name.as_str().into()).collect();
    if let Some(main) = files.first().filter(|_| names.is_empty()) {
        compiler
            .doubts
            .push(Problem::new(Place::line(&main.path, 0), "no partition has a tariff, so every job is refused"));
    }
    for (file, (name, _)) in entries(files, |document| &document.partition) {
        if **name != "*" && (name.is_empty() || name.contains([',', '*', '?', ' '])) {
            compiler.fail(file, name.span(), "a tariff is for one partition by its name, or for \"*\"");
        }
    }
    compiler.partitions = if names.iter().any(|name| name == "*") { Vec::new() } else { names };
    for (file, (name, table)) in entries(files, |document| &document.partition) {
        if tariffs.partitions.iter().any(|earlier| earlier.name == **name) {
            compiler.fail(file, name.span(), format!("partition {} already has a tariff", **name));
        }
        tariffs.partitions.push(tariff(file, name, table, compiler));
    }
    for (file, (name, table)) in entries(files, |document| &document.qos) {
        if tariffs.qos.iter().any(|earlier| earlier.name == folded(name)) {
            compiler.fail(file, name.span(), format!("QOS {} already has a factor", **name));
        }
        if let Some(factor) = table.factor.as_ref().filter(|_| table.free == Some(true)) {
            compiler.fail(file, factor.span(), format!("QOS {} is free, so it cannot have a factor", **name));
        }
        compiler.needs.qos = true;
        let factor = table.factor.as_ref().and_then(|factor| number(file, factor, Scope::Tariff, compiler));
        tariffs.qos.push(QosTariff {
            name: folded(name),
            free: table.free.unwrap_or(false),
            factor: factor.map(|(factor, _)| factor),
        });
    }
    tariffs.partitions.sort_by_key(|tariff| tariff.name == "*");
    tariffs.qos.sort_by_key(|tariff| tariff.name == "*");
    for (index, (file, table)) in entries(files, |document| &document.discount).enumerate() {
        let when =
            table.when.as_ref().and_then(|when| compiler.formula(file, when, Scope::Discount, Expression::condition));
        if let Some((factor, needs)) = number(file, &table.factor, Scope::Discount, compiler) {
            if let Some(factor) = factor.constant().filter(|factor| *factor > 1.0) {
                let cause = format!("this discount makes a job {factor} times as dear; a quarter off is 0.75");
                compiler.doubt(file, table.factor.span(), cause);
            }
            let on_outcome = needs.outcome || when.as_ref().is_some_and(|(_, needs)| needs.outcome);
            let name =
                table.name.clone().filter(|name| !name.is_empty()).unwrap_or(format!("discount {}", index + 1)).into();
            tariffs.discounts.push(Discount { name, when: when.map(|(when, _)| when), factor, on_outcome });
        }
    }
    tariffs
}
