//! A job as the user states it. A key left out stays `None` here, so that a search can vary it.

mod architecture;
mod cluster;
mod parallel;
mod run;
mod serving;
mod training;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use architecture::{Architecture, LayerPattern, Normalization, PositionEmbedding};
pub use cluster::Cluster;
pub use parallel::{ContextExchange, MoeDispatcher, Parallel, Schedule, Sharding};
pub use run::{Measured, MemoryRank, Peer, Run};
pub use serving::*;
pub use training::{Framework, Recompute, RecomputeModule, StackDate, Training};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub model: Architecture,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<Training>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<Serving>,
    #[serde(default)]
    pub parallel: Parallel,
    pub cluster: Cluster,
}

/// Declares a table whose keys are all optional, and are written only when set.
macro_rules! optional_table {
    ($(#[$meta:meta])* $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty,)+ }) => {

        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub struct $name {
            $($(#[$key_meta])* #[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$type>,)+
        }
    };
}
use optional_table;
