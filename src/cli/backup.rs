//! `bursar backup`

use super::{Outcome, Setting};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_setting: &Setting, _args: &Args) -> Outcome {
    anyhow::bail!("this is not built yet")
}
