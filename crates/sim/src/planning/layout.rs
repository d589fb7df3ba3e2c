//! A layout in a few words.

use std::fmt;

use flopcast_model::job::{Recompute, Schedule, Sharding};
use serde::Serialize;

/// The choices that a search makes. It displays as `tp8 pp4x5 interleaved dp32 zero1 mb1`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LayoutSummary {
    pub tp: u64,
    pub pp: u64,
    pub vpp: u64,
    pub cp: u64,
    pub ep: u64,
    pub dp: u64,
    pub sharding: Sharding,
    /// Set where a sharding group is smaller than the data-parallel group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_size: Option<u64>,
    pub schedule: Schedule,
    pub micro_batch_size: u64,
    pub recompute: Recompute,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recompute_num_layers: Option<u64>,
}

impl LayoutSummary {
    pub fn sharding_text(&self) -> String {
        self.shard_size.map_or_else(|| self.sharding.to_string(), |size| format!("{}/{size}", self.sharding))
    }

    pub fn recompute_text(&self) -> String {
        match self.recompute_num_layers {
            Some(1) => "1 layer".to_owned(),
            Some(layers) => format!("{layers} layers"),
            None => self.recompute.to_string(),
        }
    }
}

impl fmt::Display for LayoutSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, size) in [("tp", self.tp), ("cp", self.cp), ("ep", self.ep)] {
            if size > 1 {
                write!(f, "{name}{size} ")?;
            }
        }
        match (self.pp, self.vpp) {
            (1, _) => {}
            (pp, 1) => write!(f, "pp{pp} {} ", self.schedule)?,
            (pp, vpp) => write!(f, "pp{pp}x{vpp} {} ", self.schedule)?,
        }
        write!(f, "dp{} {} mb{}", self.dp, self.sharding_text(), self.micro_batch_size)?;
        if self.recompute != Recompute::None {
            write!(f, ", recompute {}", self.recompute_text())?;
        }
        Ok(())
    }
}
