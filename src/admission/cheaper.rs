//! The option that makes a job affordable, where it is priced at the dearest of several placements.

use super::request::{MOST_PARTITIONS, MOST_QOS, distinct};
use super::{Admission, Occasion, Review, Verdict};
use crate::billing::Amount;
use crate::job::{Cluster, Count, Name, NodeSet, NodeShape, Partition, Submission, Text, gres_kind, spelling};

/// A refusal tries no more than this many changes to the job.
const MOST_TRIALS: usize = 24;
/// A longer `--exclude` would not help a person.
const LONGEST_LIST: usize = 120;

pub struct Cheaper {
    /// As sbatch takes them.
    pub options: String,
    pub cost: Amount,
    pub pool: Name,
}

/// The job with some of its choices made.
#[derive(Clone)]
struct Trial<'a> {
    job: Submission<'a>,
    options: Vec<String>,
}

impl Trial<'_> {
    fn with(&self, field: Text, value: String, option: String) -> Self {
        let mut trial = self.clone();
        trial.job[field] = Some(value.into());
        trial.options.push(option);
        trial
    }

    /// One trial for each partition or QOS of a list.
    fn each_of(&self, field: Text, option: &str, most: usize) -> Vec<Self> {
        let names = distinct(self.job.text(field), most);
        let alone = |name: &&str| self.with(field, name.to_string(), format!("--{option}={name}"));
        if names.len() > 1 { names.iter().take(MOST_TRIALS).map(alone).collect() } else { Vec::new() }
    }

    fn with_fewest_nodes(&self) -> Option<Self> {
        let least = self.job[Count::MinNodes].filter(|least| Some(*least) < self.job[Count::MaxNodes])?;
        let mut trial = self.clone();
        trial.job[Count::MaxNodes] = Some(least);
        trial.options.push(format!("--nodes={least}"));
        Some(trial)
    }

    /// Gives the type `typed`, such as `gpu:l40s`, to each entry that asks for its kind without a type.
    fn with_type(&self, typed: &str) -> Option<Self> {
        let (kind, model) = typed.split_once(':')?;
        let mut trial = self.clone();
        for (field, option) in Text::GRES.iter().zip(["gpus", "gres", "gpus-per-socket", "gpus-per-task"]) {
            let entries = || spelling::gres(self.job.text(*field));
            let Some((_, count)) = entries().filter(|(name, _)| *name == kind).last() else { continue };
            let others = entries().filter(|(name, _)| *name != kind).map(|(name, count)| format!("{name}:{count}"));
            let list = [format!("{typed}:{count}")].into_iter().chain(others).collect::<Vec<String>>().join(",");
            let value = if *field == Text::GresPerNode { list.clone() } else { format!("{model}:{count}") };
            trial = trial.with(*field, list, format!("--{option}={value}"));
        }
        (trial.options.len() > self.options.len()).then_some(trial)
    }

    /// Keeps the job to the nodes of one kind: by a feature that only they have, or else by excluding the others.
    fn on_kind(&self, cluster: &Cluster, partition: &Partition, kind: &NodeShape) -> Option<Self> {
        let others = partition.shapes.iter().filter(|shape| shape.nodes != kind.nodes);
        let others = others.fold(NodeSet::default(), |all, shape| all.union(&shape.nodes));
        let is_only_theirs =
            |nodes: &NodeSet| nodes.count_common(&kind.nodes) == kind.count && nodes.count_common(&others) == 0;
        let feature = cluster.features.iter().find(|(_, nodes)| is_only_theirs(nodes));
        if let Some((name, _)) = feature.filter(|_| self.job[Text::Features].is_none()) {
            return Some(self.with(Text::Features, name.to_string(), format!("--constraint={name}")));
        }
        let excluded = cluster.node_names.find(self.job.text(Text::Exclude)).unwrap_or_default();
        let list = cluster.node_names.list(&others.union(&excluded));
        let is_usable = !others.is_empty() && list.len() <= LONGEST_LIST;
        is_usable.then(|| self.with(Text::Exclude, list.clone(), format!("--exclude={list}")))
    }

    /// The ways to choose among the nodes of `partition`.
    fn on_nodes_of(&self, cluster: Option<&Cluster>, partition: &str) -> Vec<Self> {
        let Some((cluster, partition)) = cluster.and_then(|cluster| Some((cluster, cluster.partition(partition)?)))
        else {
            return Vec::new();
        };
        let shapes = &partition.shapes[..partition.shapes.len().min(MOST_TRIALS)];
        let asks_for = |name: &str| self.job.asked_gres().any(|asked| asked == gres_kind(name));
        let mut types: Vec<&str> = shapes
            .iter()
            .flat_map(|shape| shape.gres.iter())
            .map(|(name, _)| name)
            .filter(|name| asks_for(name))
            .collect();
        types.sort_unstable();
        types.dedup();
        let mut trials: Vec<Self> = types.iter().filter_map(|typed| self.with_type(typed)).collect();
        if shapes.len() > 1 {
            trials.extend(shapes.iter().filter_map(|kind| self.on_kind(cluster, partition, kind)));
        }
        trials
    }
}

impl Admission<'_> {
    /// Each change is judged as a new submission, so that rules and funds accept what is suggested.
    pub(super) fn cheaper(&self, job: &Submission<'_>, occasion: Occasion<'_>, review: &Review) -> Option<Cheaper> {
        let plain = Trial { job: job.clone(), options: Vec::new() };
        let by_partition = plain.each_of(Text::Partition, "partition", MOST_PARTITIONS);
        let mut trials = [by_partition.clone(), plain.each_of(Text::Qos, "qos", MOST_QOS)].concat();
        trials.extend(plain.on_nodes_of(self.cluster, &review.dearest()?.partition));
        trials.extend(plain.with_fewest_nodes());
        // If no one option is enough, a partition with a second option may be.
        let pairs = by_partition.iter().flat_map(|trial| {
            let nodes = trial.on_nodes_of(self.cluster, trial.job.text(Text::Partition));
            [trial.each_of(Text::Qos, "qos", MOST_QOS), nodes].concat()
        });
        trials.into_iter().chain(pairs).take(MOST_TRIALS).find_map(|mut trial| {
            let mut review = Review::default();
            self.examine(&mut trial.job, occasion, &mut review).ok()?;
            let offer = review.dearest()?;
            matches!(self.fund(&review, &[]), Verdict::Accept).then(|| Cheaper {
                options: trial.options.join(" "),
                cost: offer.cost,
                pool: offer.terms.pool.clone(),
            })
        })
    }
}
