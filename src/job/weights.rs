//! Slurm's own price of an allocation: the TRES `billing`, from a partition's `TRESBillingWeights`.

use serde::{Deserialize, Serialize};

use super::{Name, Resources, folded, spelling};

/// How `PriorityFlags` says that the weighted resources are put together. Licences are always added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Combination {
    #[default]
    Sum,
    /// The largest of CPUs, memory, nodes and each GRES counts.
    MaxTres,
    /// The largest of CPUs, memory and nodes counts, and each GRES is added.
    MaxTresGres,
}

/// A resource that Slurm tracks. The variants are in the order in which Slurm adds them up, on which its rounding depends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tres {
    Cpu,
    /// It is counted in megabytes.
    Memory,
    Node,
    /// A request does not tell how much of this a job gets, as with a burst buffer.
    Other(Name),
    Gres(Name),
    License(Name),
}

impl Tres {
    /// Reads a name such as `CPU` or `gres/gpu:a100`.
    pub fn named(name: &str) -> Self {
        let name = folded(name.trim());
        match name.split_once('/').unwrap_or((&name, "")) {
            ("cpu", _) => Self::Cpu,
            ("mem", _) => Self::Memory,
            ("node", _) => Self::Node,
            ("gres", kind) => Self::Gres(kind.into()),
            ("license", license) => Self::License(license.into()),
            _ => Self::Other(name),
        }
    }

    fn is_in_megabytes(&self) -> bool {
        matches!(self, Self::Memory) || matches!(self, Self::Other(name) if name.starts_with("bb/"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BillingWeights {
    weights: Vec<(Tres, f64)>,
    combination: Combination,
}

/// A weight with a unit is for that much of the resource: `Mem=0.25G` is a quarter for each gigabyte.
fn weight(tres: &Tres, text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].bytes().next().map(|letter| letter.to_ascii_uppercase());
    let power = unit.map_or(Some(0), |unit| Some(b"KMGTP".iter().position(|known| *known == unit)? + 1))?;
    let steps = power.saturating_sub(if tres.is_in_megabytes() { 2 } else { 0 });
    // The ledger's JSON has no way to keep an infinite weight.
    let weight = number.trim().parse::<f64>().ok().filter(|weight| weight.is_finite())?;
    Some(weight / (1_u64 << (10 * steps)) as f64)
}

impl BillingWeights {
    /// Reads a value that Slurm has accepted. `None` means that it is empty, and Slurm then bills the CPUs.
    pub fn parse(text: &str, combination: Combination) -> Option<Self> {
        let entries = text.trim_matches('"').split(',').filter_map(|entry| {
            let (name, value) = entry.split_once('=')?;
            let tres = Tres::named(name);
            let weight = weight(&tres, value)?;
            Some((tres, weight))
        });
        // Of two weights for one resource, the last counts.
        let weights: std::collections::BTreeMap<Tres, f64> = entries.collect();
        (!weights.is_empty()).then(|| Self { weights: weights.into_iter().collect(), combination })
    }

    /// Lists the resources whose weight is not 0.
    pub fn weighted(&self) -> impl Iterator<Item = &(Tres, f64)> {
        self.weights.iter().filter(|(_, weight)| *weight != 0.0)
    }

    /// `licenses` is the value of `--licenses`. Of licences that are alternatives, the dearest counts.
    pub fn billing(&self, resources: &Resources, licenses: &str) -> u64 {
        licenses.split('|').map(|licenses| self.billing_with(resources, licenses)).max().unwrap_or(0)
    }

    /// Follows `assoc_mgr_tres_weighted`. Slurm drops the fraction when it records the figure.
    fn billing_with(&self, resources: &Resources, licenses: &str) -> u64 {
        let (mut largest, mut gres, mut added) = (0.0_f64, 0.0, 0.0);
        for (tres, weight) in &self.weights {
            let count = match tres {
                Tres::Cpu => resources.cpus,
                Tres::Memory => resources.memory_mb,
                Tres::Node => resources.nodes,
                Tres::Gres(name) => resources.gres.count(name),
                Tres::License(name) => spelling::licenses(licenses)
                    .filter(|(asked, _)| asked.eq_ignore_ascii_case(name))
                    .fold(0, |sum, (_, count)| count.saturating_add(sum)),
                Tres::Other(_) => 0,
            };
            let value = count as f64 * weight;
            match (self.combination, tres) {
                (Combination::Sum, _) | (_, Tres::License(_) | Tres::Other(_)) => added += value,
                (Combination::MaxTresGres, Tres::Gres(_)) => gres += value,
                _ => largest = largest.max(value),
            }
        }
        (largest + gres + added) as u64
    }
}

/// Where an expression's `billing` comes from.
#[derive(Clone, Copy, Debug)]
pub enum Billing<'a> {
    Known(u64),
    /// It is worked out from the job's resources. Without weights, Slurm bills the CPUs.
    Weighted(Option<&'a BillingWeights>),
}

impl Billing<'_> {
    pub fn of(self, resources: &Resources, licenses: &str) -> u64 {
        match self {
            Self::Known(billing) => billing,
            Self::Weighted(Some(weights)) => weights.billing(resources, licenses),
            Self::Weighted(None) => resources.cpus,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn billing(weights: &str, combination: Combination, allocation: &str, licenses: &str) -> u64 {
        let weights = BillingWeights::parse(weights, combination);
        Billing::Weighted(weights.as_ref()).of(&spelling::tres(allocation).unwrap(), licenses)
    }

    #[test]
    fn weights_are_summed_or_the_largest_counts_as_the_flags_say() {
        let (weights, job) = ("CPU=1.0,Mem=0.25G,GRES/gpu=3,license/licA=1.5", "cpu=1,mem=16G,gres/gpu:a100=1");
        assert_eq!(billing(weights, Combination::Sum, job, "licA:2"), 1 + 4 + 3 + 3);
        assert_eq!(billing(weights, Combination::MaxTres, job, "licA:2"), 4 + 3);
        assert_eq!(billing(weights, Combination::MaxTresGres, job, "licA:2"), 4 + 3 + 3);
        assert_eq!(billing(weights, Combination::Sum, job, "licB|licA:4"), 1 + 4 + 3 + 6);
    }

    #[test]
    fn a_fraction_is_dropped_and_a_resource_without_a_weight_is_free() {
        assert_eq!(billing("cpu=0.5", Combination::Sum, "cpu=3,mem=1T", ""), 1);
        assert_eq!(billing("gres/gpu=8", Combination::Sum, "cpu=64", ""), 0);
        assert_eq!(billing("", Combination::Sum, "cpu=64,gres/gpu=4", ""), 64);
    }

    #[test]
    fn a_weight_that_is_no_finite_number_is_left_out() {
        assert_eq!(billing("cpu=2,mem=1e999,node=nan ", Combination::Sum, "cpu=3,mem=1G,node=1", ""), 6);
    }

    #[test]
    fn a_unit_divides_the_weight() {
        for (weights, expected) in
            [("mem=1", 2048), ("mem=1K", 2048), ("mem=1m", 2048), ("mem=3GB", 6), ("cpu=512k", 2)]
        {
            assert_eq!(billing(weights, Combination::Sum, "cpu=4,mem=2G", ""), expected, "{weights}");
        }
    }
}
