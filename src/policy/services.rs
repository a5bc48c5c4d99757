//! The tables that only `bursar serve` and `bursar notify` read.

use schemars::JsonSchema;
use serde::Deserialize;

use super::compile::{Compiler, File};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTable {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotifyTable {}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SharingTable {}

#[derive(Debug)]
pub struct Services {}

pub fn compile(_files: &[File], _compiler: &mut Compiler<'_>) -> Services {
    Services {}
}
