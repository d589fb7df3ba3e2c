//! Operands in host memory. Arithmetic is in fp32, and 16-bit operands are converted on each launch.

use std::sync::LazyLock;

use flopcast_core::DType;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

#[derive(Clone)]
enum Stored {
    Fp32,
    Bf16(Vec<bf16>),
    Fp16(Vec<f16>),
}

#[derive(Clone)]
pub struct Tensor {
    pub values: Vec<f32>,
    stored: Stored,
}

impl Tensor {
    /// `values`, rounded to `dtype`.
    pub fn new(values: Vec<f32>, dtype: DType) -> Self {
        let stored = match dtype {
            DType::Bf16 => Stored::Bf16(vec![bf16::ZERO; values.len()]),
            DType::Fp16 => Stored::Fp16(vec![f16::ZERO; values.len()]),
            _ => Stored::Fp32,
        };
        let mut tensor = Self { values, stored };
        tensor.store();
        tensor.load();
        tensor
    }

    pub fn load(&mut self) {
        match &self.stored {
            Stored::Fp32 => {}
            Stored::Bf16(stored) => stored.convert_to_f32_slice(&mut self.values),
            Stored::Fp16(stored) => stored.convert_to_f32_slice(&mut self.values),
        }
    }

    pub fn store(&mut self) {
        match &mut self.stored {
            Stored::Fp32 => {}
            Stored::Bf16(stored) => stored.convert_from_f32_slice(&self.values),
            Stored::Fp16(stored) => stored.convert_from_f32_slice(&self.values),
        }
    }
}

/// A well-mixed function of a counter (SplitMix64).
pub fn mix(counter: u64) -> u64 {
    let mut bits = counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Standard normal values, the same for each `seed`.
pub fn normal(length: usize, seed: u64) -> Vec<f32> {
    // A prime period, so that no two rows of a real shape are alike.
    const PERIOD: u64 = 65_521;
    static TABLE: LazyLock<Vec<f32>> = LazyLock::new(|| {
        let uniform = |counter| ((mix(counter) >> 40) as f32 + 0.5) / (1 << 24) as f32;
        let box_muller = |index: u64| {
            (-2.0 * uniform(2 * index).ln()).sqrt() * (std::f32::consts::TAU * uniform(2 * index + 1)).cos()
        };
        (0..PERIOD).map(box_muller).collect()
    });
    let mut values = Vec::with_capacity(length);
    let mut source = &TABLE[(mix(seed) % PERIOD) as usize..];
    while values.len() < length {
        values.extend_from_slice(&source[..source.len().min(length - values.len())]);
        source = &TABLE;
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_standard_normal() {
        let values = normal(100_000, 3);
        let moment = |power| values.iter().map(|value| value.powi(power)).sum::<f32>() / 1e5;
        assert!(moment(1).abs() < 0.02 && (moment(2) - 1.0).abs() < 0.03 && (moment(4) - 3.0).abs() < 0.2);
    }
}
