//! What each streaming kernel should give, from the textbook formulas in double precision.

use flopcast_core::{Pass, Stream, StreamOp};

use super::Mask;

/// Casts multiply by this, so that a few values saturate.
pub const CAST_SCALE: f64 = 128.0;

pub struct Reference {
    pub stream: Stream,
    pub mask: Mask,
    pub fp8_largest: f64,
}

impl Reference {
    /// The written operands of one row from column `first` on, given its read operands, both in the kernel's order.
    pub fn outputs(&self, row: u64, first: u64, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
        use {Pass::*, StreamOp::*};
        let x = &inputs[0];
        let at = |operand: usize, i: usize| inputs[operand][i];
        let each = |value: &dyn Fn(usize) -> f64| (0..x.len()).map(value).collect::<Vec<f64>>();
        let cast = || each(&|i| (x[i] * CAST_SCALE).clamp(-self.fp8_largest, self.fp8_largest));
        match (self.stream.op, self.stream.pass) {
            (Copy, _) | (Gather, Forward) => vec![x.clone()],
            (Add, _) => vec![each(&|i| x[i] + at(1, i))],
            (Gather, Backward) => vec![each(&|i| x[i] + at(2, i))],
            (Cast, _) => vec![cast()],
            (CastTranspose, _) => vec![cast(), cast()],
            (Swiglu, Forward) => vec![each(&|i| silu(x[i]) * at(1, i))],
            (Swiglu, Backward) => {
                vec![each(&|i| at(2, i) * at(1, i) * slope(silu, x[i])), each(&|i| at(2, i) * silu(x[i]))]
            }
            (Gelu, Forward) => vec![each(&|i| gelu(x[i]))],
            (Gelu, Backward) => vec![each(&|i| at(1, i) * slope(gelu, x[i]))],
            (Dropout, Forward) => {
                let kept = each(&|i| f64::from(is_kept(row * self.stream.cols + first + i as u64)));
                vec![each(&|i| x[i] * kept[i] * 8.0 / 7.0), kept]
            }
            (Dropout, Backward) => vec![each(&|i| x[i] * at(1, i) * 8.0 / 7.0)],
            (Adam, _) => {
                let mean = each(&|i| 0.9 * at(2, i) + 0.1 * x[i]);
                let variance = each(&|i| 0.95 * at(3, i) + 0.05 * x[i] * x[i]);
                let step = |i: usize| mean[i] / (variance[i].sqrt() + 1e-8) + 0.1 * at(1, i);
                vec![each(&|i| at(1, i) - 0.01 * step(i)), mean, variance]
            }
            (RmsNorm | LayerNorm, Forward) => {
                let (unit, _) = self.normalised(x);
                vec![each(&|i| unit[i] * at(1, i) + inputs.get(2).map_or(0.0, |bias| bias[i]))]
            }
            (RmsNorm | LayerNorm, Backward) => vec![self.norm_gradient(x, &each(&|i| at(1, i) * at(2, i)))],
            (Rope, pass) => vec![each(&|i| {
                let angle = at(1, i / 2 % inputs[1].len()) * if pass == Forward { 1.0 } else { -1.0 };
                x[i] * angle.cos() + x[i ^ 1] * angle.sin() * if i % 2 == 0 { -1.0 } else { 1.0 }
            })],
            (Softmax, Forward) => vec![self.masked_softmax(row, x)],
            (Softmax, Backward) => {
                let dot: f64 = each(&|i| x[i] * at(1, i)).iter().sum();
                vec![each(&|i| x[i] * (at(1, i) - dot) * self.mask.scale)]
            }
            (CrossEntropy, Forward) => {
                let labelled = x.get(at(1, 0) as usize).unwrap_or(&f64::NAN);
                vec![vec![log_sum_exp(x) - labelled], vec![log_sum_exp(x)]]
            }
            (CrossEntropy, Backward) => {
                vec![each(&|i| (x[i] - at(2, 0)).exp() - f64::from(i as f64 == at(1, 0)))]
            }
        }
    }

    fn centre(&self, values: &[f64]) -> f64 {
        if self.stream.op == StreamOp::LayerNorm { mean(values.iter().copied()) } else { 0.0 }
    }

    /// A row with a root mean square of 1, and what it was divided by.
    pub fn normalised(&self, x: &[f64]) -> (Vec<f64>, f64) {
        let centre = self.centre(x);
        let deviation = (mean(x.iter().map(|value| (value - centre).powi(2))) + 1e-5).sqrt();
        (x.iter().map(|value| (value - centre) / deviation).collect(), deviation)
    }

    /// The gradient of `x`, given that of its normalised form.
    fn norm_gradient(&self, x: &[f64], gradient: &[f64]) -> Vec<f64> {
        let (unit, deviation) = self.normalised(x);
        let (shift, stretch) = (self.centre(gradient), mean(unit.iter().zip(gradient).map(|(u, g)| u * g)));
        unit.iter().zip(gradient).map(|(u, g)| (g - shift - u * stretch) / deviation).collect()
    }

    fn masked_softmax(&self, row: u64, x: &[f64]) -> Vec<f64> {
        let Mask { scale, queries, window } = self.mask;
        let own_key =
            row.checked_rem(queries).map(|query| (query + self.stream.cols) as i64 - queries as i64);
        let is_seen = |key: usize| own_key.is_none_or(|own| (0..window as i64).contains(&(own - key as i64)));
        let seen: Vec<f64> = (0..x.len()).filter(|&key| is_seen(key)).map(|key| x[key] * scale).collect();
        let log_sum = log_sum_exp(&seen);
        (0..x.len()).map(|key| if is_seen(key) { (x[key] * scale - log_sum).exp() } else { 0.0 }).collect()
    }
}

pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn log_sum_exp(values: &[f64]) -> f64 {
    values.iter().map(|value| value.exp()).sum::<f64>().ln()
}

fn silu(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

fn gelu(x: f64) -> f64 {
    0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// By differences, so that a kernel's derivative is not checked against a copy of itself.
fn slope(function: fn(f64) -> f64, x: f64) -> f64 {
    (function(x + 1e-5) - function(x - 1e-5)) / 2e-5
}

/// The SplitMix64 output for position `index`, as in `kernels/numbers.hip`.
pub fn random_bits(index: u64) -> u64 {
    let bits = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn is_kept(element: u64) -> bool {
    random_bits(element / 8).to_le_bytes()[(element % 8) as usize] & 7 != 0
}

#[cfg(test)]
mod tests {
    use flopcast_core::DType;

    use super::*;

    fn outputs(op: StreamOp, pass: Pass, mask: Mask, row: u64, inputs: &[&[f64]]) -> Vec<f64> {
        let stream = Stream { op, pass, dtype: DType::Fp32, rows: 8, cols: inputs[0].len() as u64 };
        let inputs: Vec<Vec<f64>> = inputs.iter().map(|input| input.to_vec()).collect();
        Reference { stream, mask, fp8_largest: 448.0 }.outputs(row, 0, &inputs).remove(0)
    }

    #[test]
    fn backward_forms_are_the_gradients_of_the_forward_ones() {
        let (x, weight, dy) = ([0.3, -1.2, 2.0, 0.7], [1.1, 0.9, 1.3, 0.8], [0.5, -0.4, 0.2, 1.5]);
        let mask = Mask { scale: 0.5, queries: 0, window: 4 };
        for op in [StreamOp::RmsNorm, StreamOp::LayerNorm, StreamOp::Softmax, StreamOp::Rope] {
            let forward = |x: &[f64]| outputs(op, Pass::Forward, mask, 0, &[x, &weight]);
            let y = forward(&x);
            let inputs: &[&[f64]] = match op {
                StreamOp::Softmax => &[&y, &dy],
                StreamOp::Rope => &[&dy, &weight],
                _ => &[&x, &weight, &dy],
            };
            for (i, gradient) in outputs(op, Pass::Backward, mask, 0, inputs).into_iter().enumerate() {
                let mut nudged = x;
                nudged[i] += 1e-7;
                let change: f64 =
                    forward(&nudged).iter().zip(&y).zip(dy).map(|((new, old), dy)| (new - old) * dy).sum();
                assert!((change / 1e-7 - gradient).abs() < 1e-5, "{op} {i}");
            }
        }
    }

    #[test]
    fn a_causal_window_ends_at_the_query_s_own_key() {
        let mask = Mask { scale: 1.0, queries: 3, window: 2 };
        let seen = |row| outputs(StreamOp::Softmax, Pass::Forward, mask, row, &[&[0.0; 4]]);
        assert_eq!([seen(3), seen(5)], [[0.5, 0.5, 0.0, 0.0], [0.0, 0.0, 0.5, 0.5]]);
    }

    #[test]
    fn random_bits_are_splitmix64() {
        assert_eq!([0, 1].map(random_bits), [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }
}
