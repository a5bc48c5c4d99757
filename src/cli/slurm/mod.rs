//! Reads Slurm's files and runs its commands, as an admin would. This works before the plugin is loaded.

mod conf;
mod live;
mod priority;

pub use conf::{Conf, LedgerIdFile, controller_policy_path, slurm_munge_socket};
pub use live::{LiveCluster, installed_release};
pub use priority::{Factor, heaviest_factor, pacing_weight_beside};
