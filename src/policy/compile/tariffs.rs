//! Compiles the `[partition]`, `[qos]` and `[[discount]]` tables.

use super::compiler::Compiler;
use super::file::{File, entries};
use crate::input::{Place, Problem};
use crate::job::{GresCounts, Name, NodeShape, Partition, folded};
use crate::policy::document::{NodeTable, PartitionTable};
use crate::policy::expr::{self, Expression, Kind, Scope};
use crate::policy::scalars::{At, Formula};
use crate::policy::tariffs::{DEFAULT_POOL, Discount, QosTariff, Tariff, Tariffs};

fn shape(node: &NodeTable) -> NodeShape {
    let mut gres = GresCounts::default();
    if let Some(gpus @ 1..) = node.gpus {
        gres.raise("gpu", gpus);
    }
    for (name, count) in node.gres.iter().flatten() {
        gres.raise(name, count.0);
    }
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
    const BELOW_ZERO: &str = "a rate or a factor cannot be below 0";
    let compiled =
        compiler.formula(file, formula, scope, |text, context| Expression::compile(text, Kind::Number, context));
    if formula.0.trim().parse::<f64>().is_ok_and(|constant| constant < 0.0) {
        compiler.error(file, formula.span(), BELOW_ZERO);
    } else if compiled.as_ref().and_then(|(number, _)| number.constant()).is_some_and(|constant| constant < 0.0) {
        // Earlier releases load such a spelling as `-(2)`.
        compiler.warn(file, formula.span(), format!("{BELOW_ZERO}, so this counts as 0"));
    }
    compiled
}

/// Says whether a table's name is a list or a pattern, which nothing of Slurm's is called.
fn is_no_name(name: &str) -> bool {
    name != "*" && (name.is_empty() || name.contains([',', '*', '?', ' ']))
}

fn tariff(file: &File, name: &str, table: &At<PartitionTable>, compiler: &mut Compiler<'_>) -> Tariff {
    let free = table.free.unwrap_or(false);
    if !free && table.node.is_none() && table.rate.is_none() {
        compiler.error(file, table.span(), format!("partition {name} needs `node`, a `rate` or `free = true`"));
    }
    if let Some(rate) = table.rate.as_ref().filter(|_| free) {
        compiler.error(file, rate.span(), format!("partition {name} is free, so it cannot have a rate"));
    }
    if let Some(pool) = table.pool.as_ref().filter(|pool| pool.trim().is_empty()) {
        compiler.error(file, pool.span(), "a pool needs a name; leave the key out for the default one");
    }
    let node = table.node.as_ref().map(shape);
    let assumed = Partition {
        default_mb_per_cpu: node.as_ref().map(|node| node.memory_mb / node.cpus),
        shapes: node.iter().cloned().collect(),
        ..Partition::default()
    };
    let rate = table.rate.as_ref().and_then(|rate| number(file, rate, Scope::Tariff, compiler));
    Tariff {
        name: name.into(),
        pool: table.pool.as_ref().map_or(DEFAULT_POOL.into(), |pool| folded(pool)),
        free,
        node,
        reads_billing: rate.as_ref().is_some_and(|(_, needs)| needs.billing),
        rate: rate.map(|(rate, _)| rate),
        is_own_price: table.own_price.unwrap_or(false),
        site_factor: table.site_factor.as_ref().map(|factor| factor.0),
        minimum_seconds: table.minimum_time.as_ref().map_or(0, |seconds| seconds.0),
        minimum_charge: table.minimum_charge.as_ref().map_or(0.0, |units| units.0),
        assumed,
    }
}

pub fn compile(files: &[File], compiler: &mut Compiler<'_>) -> Tariffs {
    Tariffs {
        partitions: partitions(files, compiler),
        qos: qos(files, compiler),
        discounts: discounts(files, compiler),
    }
}

fn partitions(files: &[File], compiler: &mut Compiler<'_>) -> Vec<Tariff> {
    let mut tariffs: Vec<Tariff> = Vec::new();
    let names: Vec<Name> =
        entries(files, |document| &document.partition).map(|(_, (name, _))| name.as_str().into()).collect();
    if let Some(main) = files.first().filter(|_| names.is_empty()) {
        compiler
            .warnings
            .push(Problem::new(Place::line(&main.lines.path, 0), "no partition has a tariff, so every job is refused"));
    }
    for (file, (name, _)) in entries(files, |document| &document.partition) {
        if is_no_name(name) {
            compiler.error(file, name.span(), "a tariff is for one partition by its name, or for \"*\"");
        }
    }
    compiler.partitions = if names.iter().any(|name| name == "*") { Vec::new() } else { names };
    for (file, (name, table)) in entries(files, |document| &document.partition) {
        if tariffs.iter().any(|earlier| earlier.name == **name) {
            compiler.error(file, name.span(), format!("partition {} already has a tariff", **name));
        }
        tariffs.push(tariff(file, name, table, compiler));
    }
    tariffs.sort_by_key(|tariff| tariff.name == "*");
    tariffs
}

fn qos(files: &[File], compiler: &mut Compiler<'_>) -> Vec<QosTariff> {
    let mut tariffs: Vec<QosTariff> = Vec::new();
    for (file, (name, table)) in entries(files, |document| &document.qos) {
        // This is only a warning, because earlier releases load such a table.
        if is_no_name(name) {
            compiler.warn(file, name.span(), "this table never applies: it is for one QOS by its name, or for \"*\"");
        }
        if tariffs.iter().any(|earlier| earlier.name == folded(name)) {
            compiler.error(file, name.span(), format!("QOS {} already has a factor", **name));
        }
        if let Some(factor) = table.factor.as_ref().filter(|_| table.free == Some(true)) {
            compiler.error(file, factor.span(), format!("QOS {} is free, so it cannot have a factor", **name));
        }
        compiler.needs.qos = true;
        let factor = table.factor.as_ref().and_then(|factor| number(file, factor, Scope::Tariff, compiler));
        tariffs.push(QosTariff {
            name: folded(name),
            free: table.free.unwrap_or(false),
            reads_usage_factor: factor.as_ref().is_some_and(|(_, needs)| needs.usage_factor),
            is_own_price: table.own_price.unwrap_or(false),
            site_factor: table.site_factor.as_ref().map(|factor| factor.0),
            factor: factor.map(|(factor, _)| factor),
        });
    }
    tariffs.sort_by_key(|tariff| tariff.name == "*");
    tariffs
}

fn discounts(files: &[File], compiler: &mut Compiler<'_>) -> Vec<Discount> {
    let mut discounts = Vec::new();
    for (index, (file, table)) in entries(files, |document| &document.discount).enumerate() {
        let when =
            table.when.as_ref().and_then(|when| compiler.formula(file, when, Scope::Discount, Expression::condition));
        if let Some((factor, needs)) = number(file, &table.factor, Scope::Discount, compiler) {
            if let Some(factor) = factor.constant().filter(|factor| *factor > 1.0) {
                let cause = format!("this discount makes a job {factor} times as dear; a quarter off is 0.75");
                compiler.warn(file, table.factor.span(), cause);
            }
            let on_outcome = needs.outcome || when.as_ref().is_some_and(|(_, needs)| needs.outcome);
            let name =
                table.name.clone().filter(|name| !name.is_empty()).unwrap_or(format!("discount {}", index + 1)).into();
            discounts.push(Discount { name, when: when.map(|(when, _)| when), factor, on_outcome });
        }
    }
    discounts
}
