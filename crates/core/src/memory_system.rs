//! The optional tables of a system file that only inference reads: memory tiers, energy and PIM.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{GIB, GIGA};
use crate::{InputError, check_count, check_positive, keyword_enum};

/// The name of the GPU's own memory, wherever a tier can be named.
pub const DEVICE_TIER: &str = "device";
const MAX_TIERS: usize = 16;
const MAX_COUNT: u64 = 1 << 20;
const MAX_CHANNELS: u64 = 4096;
const MAX_QUANTITY: f64 = 1e9;

keyword_enum! {
    pub enum TierContent {
        Weights = "weights",
        KvCache = "kv_cache",
    }
}

/// Memory beyond the GPU's own, such as host DRAM, a CXL expander or high-bandwidth flash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemoryTier {
    pub name: String,
    /// One GPU's share.
    pub capacity_gib: f64,
    /// What one GPU reads while all the others read too.
    pub gb_per_s: f64,
    pub latency_us: f64,
    /// The energy to bring one bit to the GPU, link included.
    pub pj_per_bit: f64,
    /// Left out, both. Flash wears out under a KV cache.
    #[serde(default = "all_content")]
    pub holds: Vec<TierContent>,
}

fn all_content() -> Vec<TierContent> {
    TierContent::ALL.to_vec()
}

impl MemoryTier {
    pub fn capacity_bytes(&self) -> f64 {
        self.capacity_gib * GIB
    }

    pub fn bytes_per_s(&self) -> f64 {
        self.gb_per_s * GIGA
    }
}

/// What work costs in energy. The defaults describe a 7 nm GPU with HBM.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Energy {
    /// The arithmetic of one 16-bit FLOP at the nominal clock.
    pub pj_per_flop: f64,
    /// The clock that the on-chip figures hold at; left out, that of the preset named by `gpu.kind`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominal_clock_mhz: Option<f64>,
    /// The buffer beside each compute unit.
    pub local_sram_kib: f64,
    /// Left out, it follows from `local_sram_kib`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_sram_pj_per_bit: Option<f64>,
    pub l2_pj_per_bit: f64,
    pub memory_pj_per_bit: f64,
    pub link_pj_per_bit: f64,
    /// Leakage of local buffers and caches.
    pub sram_leakage_w_per_mib: f64,
    /// Power drawn whatever the work, SRAM leakage aside; left out, a fifth of `gpu.power_w`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub static_w: Option<f64>,
}

impl Default for Energy {
    fn default() -> Self {
        Self {
            pj_per_flop: 0.16,
            nominal_clock_mhz: None,
            local_sram_kib: 128.0,
            local_sram_pj_per_bit: None,
            l2_pj_per_bit: 0.30,
            memory_pj_per_bit: 3.59,
            link_pj_per_bit: 1.3,
            sram_leakage_w_per_mib: 0.2,
            static_w: None,
        }
    }
}

/// Device memory with multipliers beside its banks. The channels share `gpu.memory_gb_per_s` evenly.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pim {
    pub channels: u64,
    pub banks_per_channel: u64,
    pub row_bytes: u64,
    /// 16-bit multipliers. A unit shared by two banks counts half for each.
    pub multipliers_per_bank: f64,
    /// Banks of a channel that may be activated in one tFAW: four in each rank.
    pub activations_per_faw: u64,
    /// The time to write one row of operands into a channel's buffer.
    pub operand_load_ns: f64,
    /// The energy to read one bit as far as its bank's multipliers.
    pub pj_per_bit: f64,
    pub timings_ns: DramTimings,
    /// Left out, the processor's kernels cost what they cost anywhere else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub npu: Option<SystolicNpu>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DramTimings {
    /// From activating a row to reading it.
    pub t_rcd: f64,
    /// Closing a row.
    pub t_rp: f64,
    /// The least time that a row stays open.
    pub t_ras: f64,
    /// Between two column reads of one bank.
    pub t_ccd_l: f64,
    /// The window that limits activations.
    pub t_faw: f64,
    /// One refresh.
    pub t_rfc: f64,
    /// Between refreshes.
    pub t_refi: f64,
}

/// Weight-stationary arrays, one for each of `gpu.compute_units`, and the vector units beside them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SystolicNpu {
    /// Rows, and columns, of one array.
    pub array_size: u64,
    /// Cycles that each matrix product spends filling and draining an array.
    pub fill_and_drain_cycles: u64,
    /// Lanes of all vector units together.
    pub vector_lanes: u64,
}

/// Refuses tables that no hardware could have.
pub fn validate(tiers: &[MemoryTier], energy: &Energy, pim: Option<&Pim>) -> Result<(), InputError> {
    if tiers.len() > MAX_TIERS {
        let fix = format!("list at most {MAX_TIERS}");
        return Err(InputError::new("memory_tiers", format!("lists {} tiers", tiers.len()), fix));
    }
    for (index, tier) in tiers.iter().enumerate() {
        tier.validate(&format!("memory_tiers[{index}]"), &tiers[..index])?;
    }
    energy.validate()?;
    pim.map_or(Ok(()), Pim::validate)
}

impl MemoryTier {
    fn validate(&self, table: &str, earlier: &[Self]) -> Result<(), InputError> {
        let taken = self.name == DEVICE_TIER || earlier.iter().any(|tier| tier.name == self.name);
        if taken || self.name.trim().is_empty() {
            let fix = format!("give each tier a name of its own, other than `{DEVICE_TIER}`");
            return Err(InputError::new(
                format!("{table}.name"),
                format!("`{}` is not free", self.name),
                fix,
            ));
        }
        if self.holds.is_empty() {
            return Err(InputError::new(
                format!("{table}.holds"),
                "is empty",
                "list weights, kv_cache or both",
            ));
        }
        check_quantities(table, &[("capacity_gib", self.capacity_gib), ("gb_per_s", self.gb_per_s)])?;
        check_optional_costs(table, &[("latency_us", self.latency_us), ("pj_per_bit", self.pj_per_bit)])
    }
}

impl Energy {
    fn validate(&self) -> Result<(), InputError> {
        let nominal_clock = ("nominal_clock_mhz", self.nominal_clock_mhz.unwrap_or(1.0));
        check_quantities("energy", &[nominal_clock, ("local_sram_kib", self.local_sram_kib)])?;
        let costs = [
            ("pj_per_flop", self.pj_per_flop),
            ("local_sram_pj_per_bit", self.local_sram_pj_per_bit.unwrap_or(0.0)),
            ("l2_pj_per_bit", self.l2_pj_per_bit),
            ("memory_pj_per_bit", self.memory_pj_per_bit),
            ("link_pj_per_bit", self.link_pj_per_bit),
            ("sram_leakage_w_per_mib", self.sram_leakage_w_per_mib),
            ("static_w", self.static_w.unwrap_or(0.0)),
        ];
        check_optional_costs("energy", &costs)
    }
}

impl Pim {
    fn validate(&self) -> Result<(), InputError> {
        check_count("pim.channels", self.channels, MAX_CHANNELS)?;
        check_count("pim.banks_per_channel", self.banks_per_channel, MAX_COUNT)?;
        check_count("pim.row_bytes", self.row_bytes, MAX_COUNT)?;
        check_count("pim.activations_per_faw", self.activations_per_faw, MAX_COUNT)?;
        check_quantities("pim", &[("multipliers_per_bank", self.multipliers_per_bank)])?;
        let costs = [("operand_load_ns", self.operand_load_ns), ("pj_per_bit", self.pj_per_bit)];
        check_optional_costs("pim", &costs)?;
        if let Some(npu) = self.npu {
            check_count("pim.npu.array_size", npu.array_size, MAX_COUNT)?;
            check_count("pim.npu.vector_lanes", npu.vector_lanes, MAX_COUNT)?;
        }
        self.timings_ns.validate()
    }
}

impl DramTimings {
    fn validate(&self) -> Result<(), InputError> {
        let Self { t_rcd, t_rp, t_ras, t_ccd_l, t_faw, t_rfc, t_refi } = *self;
        check_quantities("pim.timings_ns", &[("t_ccd_l", t_ccd_l), ("t_refi", t_refi)])?;
        let waits = [("t_rcd", t_rcd), ("t_rp", t_rp), ("t_ras", t_ras), ("t_faw", t_faw), ("t_rfc", t_rfc)];
        check_optional_costs("pim.timings_ns", &waits)?;
        if t_rfc >= t_refi {
            let problem = format!("a refresh of {t_rfc} ns every {t_refi} ns leaves no time for work");
            return Err(InputError::new("pim.timings_ns.t_rfc", problem, "make it shorter than t_refi"));
        }
        Ok(())
    }
}

fn check_quantities(table: &str, values: &[(&str, f64)]) -> Result<(), InputError> {
    values.iter().try_for_each(|(key, value)| {
        check_positive(&format!("{table}.{key}"), *value, MAX_QUANTITY).map(drop)
    })
}

/// Like [`check_quantities`], but zero switches a cost off.
fn check_optional_costs(table: &str, values: &[(&str, f64)]) -> Result<(), InputError> {
    values.iter().filter(|(_, value)| *value != 0.0).try_for_each(|value| check_quantities(table, &[*value]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> MemoryTier {
        let (capacity_gib, gb_per_s, latency_us, pj_per_bit) = (256.0, 64.0, 1.0, 27.5);
        MemoryTier {
            name: "host".into(),
            capacity_gib,
            gb_per_s,
            latency_us,
            pj_per_bit,
            holds: all_content(),
        }
    }

    #[test]
    fn refusals_name_the_key() {
        let key =
            |tiers: &[MemoryTier], energy: Energy| validate(tiers, &energy, None).unwrap_err().key.unwrap();
        assert_eq!(validate(&[host()], &Energy::default(), None), Ok(()));
        assert_eq!(key(&[host(), host()], Energy::default()), "memory_tiers[1].name");
        assert_eq!(
            key(&[MemoryTier { gb_per_s: 0.0, ..host() }], Energy::default()),
            "memory_tiers[0].gb_per_s"
        );
        assert_eq!(key(&[], Energy { static_w: Some(f64::NAN), ..Energy::default() }), "energy.static_w");
    }
}
