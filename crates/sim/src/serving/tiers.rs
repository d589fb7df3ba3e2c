//! Where weights and the KV cache live: in the GPU's own memory, or in further tiers.

use flopcast_core::memory_system::{DEVICE_TIER, MemoryTier, TierContent};
use flopcast_core::units::MICROSECOND;
use flopcast_core::{InputError, did_you_mean};

use super::energy::joules;

/// Where a job wants one kind of content.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    /// On the GPU as far as it fits, then in the tiers in their order.
    Overflowing,
    Device,
    Tier(usize),
}

impl Home {
    pub fn named(
        key: &str,
        name: Option<&str>,
        content: TierContent,
        tiers: &[MemoryTier],
    ) -> Result<Self, InputError> {
        let Some(name) = name else { return Ok(Self::Overflowing) };
        if name == DEVICE_TIER {
            return Ok(Self::Device);
        }
        match tiers.iter().position(|tier| tier.name == name) {
            Some(index) if tiers[index].holds.contains(&content) => Ok(Self::Tier(index)),
            Some(_) => {
                let fix = format!("choose another tier, or add {content} to its `holds` in the system file");
                Err(InputError::new(key, format!("the tier `{name}` does not hold {content}"), fix))
            }
            None => {
                let known = tiers.iter().map(|tier| tier.name.as_str()).chain([DEVICE_TIER]);
                let fix = match tiers {
                    [] => "use a system file with `memory_tiers`, or leave the key out".to_owned(),
                    _ => did_you_mean(name, known),
                };
                Err(InputError::new(key, format!("the system has no memory tier `{name}`"), fix))
            }
        }
    }
}

/// Bytes of weights, then of KV cache.
pub(super) type Contents = [f64; 2];

/// One GPU's weights and KV cache. What fits nowhere is counted on the GPU.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Placement {
    pub device: Contents,
    pub tiers: Vec<Contents>,
    pub fits: bool,
}

/// One kernel's reads from the tiers, which work side by side.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct TierTraffic {
    pub bytes: f64,
    pub time_s: f64,
    pub joules: f64,
}

impl Placement {
    /// Weights overflow before the KV cache does: they are only read, so every kind of tier takes them.
    pub fn new(needed: Contents, homes: [Home; 2], device_bytes: f64, tiers: &[MemoryTier]) -> Self {
        let mut placement = Self { device: needed, tiers: vec![[0.0; 2]; tiers.len()], fits: true };
        for (content, home) in homes.into_iter().enumerate() {
            if let Home::Tier(index) = home {
                placement.tiers[index][content] = std::mem::take(&mut placement.device[content]);
            }
        }
        let overflows = |content: usize, tier: &MemoryTier| {
            homes[content] == Home::Overflowing && tier.holds.contains(&TierContent::ALL[content])
        };
        for (index, tier) in tiers.iter().enumerate() {
            for content in (0..2).filter(|&content| overflows(content, tier)) {
                let room = tier.capacity_bytes() - sum(placement.tiers[index]);
                let moved = (sum(placement.device) - device_bytes).min(room).min(placement.device[content]);
                placement.tiers[index][content] += moved.max(0.0);
                placement.device[content] -= moved.max(0.0);
            }
        }
        // Half a byte of slack, for a level filled to the brim in floating point.
        let holds = |contents: Contents, capacity: f64| sum(contents) <= capacity + 0.5;
        placement.fits = holds(placement.device, device_bytes)
            && placement
                .tiers
                .iter()
                .zip(tiers)
                .all(|(&contents, tier)| holds(contents, tier.capacity_bytes()));
        placement
    }

    /// The tiers' part in reading `read`. Every layer is spread over the levels in the same shares.
    pub fn traffic(&self, read: Contents, tiers: &[MemoryTier]) -> TierTraffic {
        let total =
            |content: usize| self.device[content] + self.tiers.iter().map(|held| held[content]).sum::<f64>();
        let mut traffic = TierTraffic::default();
        for (held, tier) in self.tiers.iter().zip(tiers) {
            let bytes: f64 = (0..2).filter(|&c| held[c] > 0.0).map(|c| read[c] * held[c] / total(c)).sum();
            if bytes > 0.0 {
                traffic.bytes += bytes;
                traffic.time_s =
                    traffic.time_s.max(tier.latency_us * MICROSECOND + bytes / tier.bytes_per_s());
                traffic.joules += joules(bytes, tier.pj_per_bit);
            }
        }
        traffic
    }
}

fn sum(contents: Contents) -> f64 {
    contents[0] + contents[1]
}

#[cfg(test)]
mod tests {
    use flopcast_core::units::GIB;

    use super::*;

    fn tier(name: &str, capacity_gib: f64, holds: &[TierContent]) -> MemoryTier {
        let (name, holds) = (name.to_owned(), holds.to_vec());
        MemoryTier { name, capacity_gib, gb_per_s: 1.0, latency_us: 2.0, pj_per_bit: 1.0, holds }
    }

    #[test]
    fn overflow_fills_tiers_in_order_with_what_they_hold() {
        let tiers = [tier("flash", 100.0, &[TierContent::Weights]), tier("host", 8.0, TierContent::ALL)];
        let place = |kv_gib: f64| {
            Placement::new([20.0 * GIB, kv_gib * GIB], [Home::Overflowing; 2], 10.0 * GIB, &tiers)
        };
        assert_eq!(place(4.0).tiers, [[14.0 * GIB, 0.0], [0.0, 0.0]]);
        assert_eq!(place(18.0).tiers, [[20.0 * GIB, 0.0], [0.0, 8.0 * GIB]]);
        assert!(place(18.0).fits && !place(18.1).fits);
    }

    #[test]
    fn a_read_pays_latency_and_its_share_of_the_bytes() {
        let tiers = [tier("host", 8.0, TierContent::ALL)];
        let placement = Placement::new([4.0 * GIB, 0.0], [Home::Overflowing; 2], 3.0 * GIB, &tiers);
        let traffic = placement.traffic([4e6, 1e6], &tiers);
        assert_eq!(traffic.bytes, 1e6);
        assert!((traffic.time_s - 1.002e-3).abs() < 1e-12);
    }

    #[test]
    fn a_named_tier_takes_everything_or_the_job_does_not_fit() {
        let tiers = [tier("host", 8.0, TierContent::ALL)];
        let place =
            |gib: f64| Placement::new([GIB, gib * GIB], [Home::Device, Home::Tier(0)], 80.0 * GIB, &tiers);
        assert_eq!(place(8.0).device, [GIB, 0.0]);
        assert!(place(8.0).fits && !place(9.0).fits);
    }
}
