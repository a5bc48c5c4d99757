//! Reads Slurm's files and runs its commands, as an admin would. This works before the plugin is loaded.

mod accounting;
mod conf;
mod live;
mod priority;
mod samples;

pub use accounting::{AssociationKey, Limits, MinutesByMember};
pub use conf::{Conf, LedgerIdFile, controller_policy_path, slurm_conf, slurm_munge_socket, usual_slurm_conf};
#[cfg(fuzzing)]
pub use live::MADE_UP_ANSWER;
pub use live::{LiveCluster, LivePartition, ask, installed_release};
pub use priority::{Factor, heaviest_factor, pacing_weight_beside};
