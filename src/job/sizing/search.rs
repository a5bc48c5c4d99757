//! The search among a partition's nodes for the dearest allocation of a job.

use smallvec::SmallVec;

use super::capacity::Capacity;
use super::dearest::{Dearest, Price};
use super::demand::Demand;
use super::layout::{Goal, Layout, Shortage, Supply};
use super::portion::Pass;
use super::totals::totals;
use super::{NodeChoice, SizingContext, Unfit, bounds, mixed};
use crate::job::{NodeShape, Resources};

pub struct Found {
    pub resources: Resources,
    /// How many kinds of node could serve. `None` means that the job's choice leaves no node.
    pub kinds: Option<usize>,
    pub unfit: Option<Unfit>,
    /// How many were tried.
    pub layouts: u64,
}

pub struct Search<'a> {
    pub demand: &'a Demand<'a>,
    pub dearest: Dearest<'a>,
    layouts: u64,
    /// Past this many layouts, only the likeliest are tried.
    most_layouts: u64,
    /// The job has GRES that Slurm treats differently in its second pass.
    passes_differ: bool,
    has_failed: bool,
}

impl Search<'_> {
    pub fn is_spent(&self) -> bool {
        self.layouts >= self.most_layouts
    }

    /// Tries a layout without pricing it, so the nodes may be more than the job could get.
    pub fn lay_out<'l>(
        &mut self,
        goal: Goal,
        named: &[Supply<'l>],
        others: &[Supply<'l>],
    ) -> Result<Layout<'l>, Shortage<'l>>
    where
        Self: 'l,
    {
        let layout = Layout::new(self.demand, goal, named, others);
        self.layouts += 1;
        self.has_failed |= layout.is_err();
        layout
    }

    /// Prices the job on these nodes. Returns how many it takes. `None` means that they do not hold it in this pass.
    pub fn consider(&mut self, goal: Goal, named: &[Supply<'_>], others: &[Supply<'_>]) -> Option<u64> {
        match self.lay_out(goal, named, others) {
            Ok(layout) => {
                self.dearest.consider(totals(self.demand, &layout, self.dearest.price));
                return Some(layout.nodes);
            }
            Err(shortage) if goal.pass == Pass::First && self.passes_differ => {
                let [named, others] = shortage.leaves(named, others)?;
                self.consider(Goal { pass: Pass::Second, ..goal }, &named, &others);
            }
            Err(_) => {}
        }
        None
    }

    /// A range of nodes is searched at both ends.
    fn in_pass(&mut self, required: &[Supply<'_>], kinds: &[Supply<'_>], context: &SizingContext<'_>, pass: Pass) {
        let demand = self.demand;
        let (top, most) = (demand.wanted_nodes(context), demand.most_nodes(context));
        for wanted in [top, demand.min_nodes].into_iter().take(if top > demand.min_nodes { 2 } else { 1 }) {
            let goal = Goal { wanted, most, pass };
            if kinds.len() > 1 {
                mixed::search(self, required, kinds, goal);
            } else {
                self.consider(goal, required, kinds);
            }
        }
        // `--prefer`, a weight or other jobs may leave it fewer nodes, whose cores or sockets can come to more.
        for wanted in (demand.min_nodes.saturating_add(1)..top).take(mixed::FEW_NODES as usize) {
            let mut kinds: SmallVec<[_; 4]> = kinds.into();
            let orders = if self.is_spent() { 1 } else { kinds.len() };
            for _ in 0..orders {
                self.consider(Goal { wanted, most, pass }, required, &kinds);
                kinds.rotate_left(1);
            }
        }
    }

    /// Tries the nodes that the job may get. Returns how many kinds could serve, or `None` if its choice leaves no node.
    fn on_chosen_nodes(&mut self, context: &SizingContext<'_>, choice: &NodeChoice) -> Option<usize> {
        let demand = self.demand;
        let mut nodes: SmallVec<[_; 1]> = context.shapes.iter().map(|shape| Capacity::of(demand, shape)).collect();
        let serving = self.on_nodes(&nodes, context, choice)?;
        // If no idle node can take the job, Slurm refuses it. So only a second kind of node can add a placement.
        let mut has_other_sizes = false;
        for node in nodes.iter_mut().flatten().filter(|_| serving > 1) {
            if let Some(partly_used) = node.partly_used(demand) {
                (*node, has_other_sizes) = (partly_used, true);
            }
        }
        if has_other_sizes {
            self.on_nodes(&nodes, context, choice);
        }
        Some(serving)
    }

    /// `nodes` has what each of the context's shapes offers.
    fn on_nodes(
        &mut self,
        nodes: &[Option<Capacity<'_>>],
        context: &SizingContext<'_>,
        choice: &NodeChoice,
    ) -> Option<usize> {
        let (mut required, mut kinds) = (SmallVec::<[Supply<'_>; 1]>::new(), SmallVec::<[Supply<'_>; 4]>::new());
        let (mut all_named, mut all_allowed, mut serving) = (0, 0_u64, 0);
        for (shape, node) in context.shapes.iter().zip(nodes) {
            let (named, allowed) = (choice.required.count_common(&shape.nodes), choice.allowed_of(shape));
            (all_named, all_allowed) = (all_named + named, all_allowed.saturating_add(allowed));
            let Some(node) = node.as_ref().filter(|_| allowed > 0) else { continue };
            serving += 1;
            if named > 0 {
                required.push(Supply::of(node, named));
            }
            if allowed > named {
                kinds.push(Supply::of(node, allowed - named));
            }
        }
        if all_allowed == 0 || all_named < choice.required.len() {
            return None;
        }
        self.in_pass(&required, &kinds, context, Pass::First);
        // Among several kinds of node, the first pass may fail on those that Slurm tries first.
        if self.passes_differ && self.has_failed && (self.dearest.resources.is_none() || context.shapes.len() > 1) {
            self.in_pass(&required, &kinds, context, Pass::Second);
        }
        Some(serving)
    }

    /// Tries each kind as if there were any number of its nodes. If none can serve, each is taken to be large enough.
    fn on_any_nodes(&mut self, context: &SizingContext<'_>) {
        let (demand, unknown) = (self.demand, [NodeShape::default()]);
        let shapes = if context.shapes.is_empty() { &unknown } else { context.shapes };
        let goal = Goal { wanted: demand.wanted_nodes(context), most: u64::MAX, pass: Pass::Second };
        let on = |search: &mut Self, node: &Capacity<'_>| {
            search.consider(goal, &[], &[Supply::of(node, u64::MAX)]);
        };
        for node in shapes.iter().filter_map(|shape| Capacity::of(demand, shape)) {
            on(self, &node);
        }
        if self.dearest.resources.is_none() {
            for shape in shapes {
                on(self, &Capacity::at_least_enough(demand, shape));
            }
        }
    }

    /// Finds the dearest allocation, or a size for a job that gets none as things stand.
    pub fn run(demand: &Demand<'_>, context: &SizingContext<'_>, price: Price<'_>, most_layouts: u64) -> Found {
        let passes_differ = !demand.gres.is_empty() && context.shapes.iter().any(|shape| shape.gpu_sockets() > 0)
            || demand.gres.iter().any(|gres| demand.estimated_cpus_for_each(gres).is_some());
        let dearest = Dearest::by(price);
        let mut search = Search { demand, dearest, layouts: 0, most_layouts, passes_differ, has_failed: false };
        let kinds = search.on_chosen_nodes(context, context.choice);
        if search.dearest.resources.is_none() && !context.choice.is_open() {
            // Features and reservations can change while the job waits.
            search.on_chosen_nodes(context, &NodeChoice::default());
        }
        let unfit = match search.dearest.resources {
            Some(_) => bounds::node_limits(demand, context, demand.fewest_nodes),
            None => {
                search.on_any_nodes(context);
                bounds::unfit(demand, context)
            }
        };
        Found { resources: search.dearest.resources.unwrap_or_default(), kinds, unfit, layouts: search.layouts }
    }
}
