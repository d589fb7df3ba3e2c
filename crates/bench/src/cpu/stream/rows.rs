//! Streaming kernels on one row, forward and backward.

use crate::cpu::matmul::dot;

pub const NORM_EPSILON: f32 = 1e-5;
/// The constants of GELU's tanh form.
pub const GELU_SCALE: f32 = 0.797_884_6;
pub const GELU_CUBIC: f32 = 0.044_715;

/// `e^x` to about 1e-6, without branches or calls so that loops over it become vector instructions.
fn exp(x: f32) -> f32 {
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = x.clamp(-80.0, 80.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let r = x - (shifted - ROUNDER) * std::f32::consts::LN_2;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r / 720.0)))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Folds in independent lanes, for the same reason.
fn fold(values: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (blocks, rest) = values.as_chunks::<16>();
    let mut lanes = [start; 16];
    for block in blocks {
        lanes.iter_mut().zip(block).for_each(|(lane, &value)| *lane = join(*lane, value));
    }
    lanes.iter().chain(rest).fold(start, |joined, &value| join(joined, value))
}

fn sum(values: &[f32]) -> f32 {
    fold(values, 0.0, |a, b| a + b)
}

pub fn largest(values: &[f32]) -> f32 {
    fold(values, f32::MIN, |a, b| if b > a { b } else { a })
}

/// Replaces each value by `e^(value - shift)`, and gives their sum.
pub fn exponentiate(values: &mut [f32], shift: f32) -> f32 {
    values.iter_mut().for_each(|value| *value = exp(*value - shift));
    sum(values)
}

pub fn softmax(values: &mut [f32]) {
    let scale = exponentiate(values, largest(values)).recip();
    values.iter_mut().for_each(|value| *value *= scale);
}

pub fn map(out: &mut [f32], a: &[f32], b: &[f32], function: impl Fn(f32, f32) -> f32) {
    out.iter_mut().zip(a.iter().zip(b)).for_each(|(out, (&a, &b))| *out = function(a, b));
}

pub fn softmax_backward(dx: &mut [f32], y: &[f32], dy: &[f32]) {
    let offset = dot(y, dy);
    map(dx, y, dy, |y, dy| y * (dy - offset));
}

/// The mean that a norm subtracts, and the factor that it then applies.
fn norm_statistics(x: &[f32], centred: bool) -> (f32, f32) {
    let mean = if centred { sum(x) / x.len() as f32 } else { 0.0 };
    let variance = (dot(x, x) / x.len() as f32 - mean * mean).max(0.0);
    (mean, (variance + NORM_EPSILON).sqrt().recip())
}

pub fn norm(y: &mut [f32], x: &[f32], weight: &[f32], centred: bool) {
    let (mean, scale) = norm_statistics(x, centred);
    map(y, x, weight, |x, weight| (x - mean) * scale * weight);
}

/// Also adds this row's part of the weight's gradient.
pub fn norm_backward(dx: &mut [f32], dweight: &mut [f32], [x, weight, dy]: [&[f32]; 3], centred: bool) {
    let (mean, scale) = norm_statistics(x, centred);
    map(dx, dy, weight, |dy, weight| dy * weight);
    let (count, total) = (x.len() as f32, sum(dx));
    let slope = (dot(dx, x) - mean * total) * scale / count;
    let offset = if centred { total / count } else { 0.0 };
    for ((dx, dweight), (x, dy)) in dx.iter_mut().zip(dweight).zip(x.iter().zip(dy)) {
        let normed = (x - mean) * scale;
        *dx = scale * (*dx - offset - normed * slope);
        *dweight += dy * normed;
    }
}

pub fn swiglu(gate: f32, up: f32) -> f32 {
    gate * sigmoid(gate) * up
}

pub fn swiglu_backward(dgate: &mut [f32], dup: &mut [f32], [gate, up, dy]: [&[f32]; 3]) {
    for ((dgate, dup), ((&gate, up), dy)) in dgate.iter_mut().zip(dup).zip(gate.iter().zip(up).zip(dy)) {
        let s = sigmoid(gate);
        *dgate = dy * up * s * (1.0 + gate * (1.0 - s));
        *dup = dy * gate * s;
    }
}

fn gelu_gate(x: f32) -> f32 {
    sigmoid(2.0 * GELU_SCALE * (x + GELU_CUBIC * x * x * x))
}

pub fn gelu(x: f32) -> f32 {
    x * gelu_gate(x)
}

pub fn gelu_backward(x: f32, dy: f32) -> f32 {
    let s = gelu_gate(x);
    dy * (s + x * s * (1.0 - s) * 2.0 * GELU_SCALE * (1.0 + 3.0 * GELU_CUBIC * x * x))
}

/// Turns neighbouring pairs by the angles whose cosines and sines `turns` holds; `sign` -1 turns back.
pub fn rope(y: &mut [f32], x: &[f32], turns: &[f32], sign: f32) {
    let ((y_pairs, y_rest), (x_pairs, x_rest)) = (y.as_chunks_mut::<2>(), x.as_chunks::<2>());
    for ((y, [a, b]), [cos, sin]) in y_pairs.iter_mut().zip(x_pairs).zip(turns.as_chunks::<2>().0) {
        *y = [a * cos - b * sin * sign, a * sin * sign + b * cos];
    }
    y_rest.copy_from_slice(x_rest);
}

pub fn cross_entropy(logits: &[f32], label: usize) -> f32 {
    let (shift, mut block) = (largest(logits), [0.0; 256]);
    let block_sum = |logits: &[f32]| {
        let block = &mut block[..logits.len()];
        block.copy_from_slice(logits);
        exponentiate(block, shift)
    };
    logits.chunks(256).map(block_sum).sum::<f32>().ln() + shift - logits[label]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for step in -700..=700 {
            let x = step as f32 / 10.0;
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
        }
    }
}
