//! Slurm as an admin sees it, from its files and its commands. That works before the plugin is loaded.

mod conf;
mod survey;

pub use conf::Conf;
pub use survey::{Survey, installed_release};
