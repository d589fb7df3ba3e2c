//! Textbook attention in fp64, for a few queries of the real shape.

use super::Shape;
use crate::cpu::routine::{Probe, spread};

/// The probed rows of the queries, all of which use the last key head.
fn probed_rows(shape: &Shape) -> Vec<usize> {
    let rows = shape.group * shape.seq;
    spread(rows).into_iter().map(|row| shape.heads * shape.seq - rows + row).collect()
}

/// Zeroes the other rows of the output's gradient, so that the keys' gradients depend on few queries.
pub fn keep_probed_rows(shape: &Shape, upstream: &mut [f32]) {
    let probed = probed_rows(shape);
    let others = upstream.chunks_mut(shape.v_dim).enumerate().filter(|(row, _)| !probed.contains(row));
    others.for_each(|(_, values)| values.fill(0.0));
}

fn row_of(values: &[f32], row: usize, width: usize) -> &[f32] {
    &values[row * width..][..width]
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn add_scaled(sums: &mut [f64], scale: f64, values: &[f32]) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += scale * f64::from(value));
}

/// The keys that a query sees, each with its probability.
fn probabilities(shape: &Shape, inputs: &[&[f32]], row: usize) -> Vec<(usize, f64)> {
    let (query, keys) = (row_of(inputs[0], row, shape.dim), shape.head(inputs, row / shape.seq)[1]);
    let weight = |key| (dot(query, row_of(keys, key, shape.dim)) / (shape.dim as f64).sqrt()).exp();
    let weights: Vec<(usize, f64)> = shape.visible(row % shape.seq).map(|key| (key, weight(key))).collect();
    let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
    weights.into_iter().map(|(key, weight)| (key, weight / total)).collect()
}

pub fn forward(shape: &Shape, inputs: &[&[f32]], output: &[f32]) -> Vec<Probe> {
    let values = shape.head(inputs, shape.heads - 1)[2];
    let probe = |row| {
        let mut right = vec![0.0; shape.v_dim];
        for (key, p) in probabilities(shape, inputs, row) {
            add_scaled(&mut right, p, row_of(values, key, shape.v_dim));
        }
        Probe::new("the output", row_of(output, row, shape.v_dim).iter().copied().zip(right))
    };
    probed_rows(shape).into_iter().map(probe).collect()
}

pub fn backward(shape: &Shape, inputs: &[&[f32]], outputs: &[&[f32]]) -> Vec<Probe> {
    let Shape { kv_seq, dim, v_dim, .. } = *shape;
    let [_, keys, values] = shape.head(inputs, shape.heads - 1);
    let (mut dk, mut dv, mut dq_pairs) = (vec![0.0; kv_seq * dim], vec![0.0; kv_seq * v_dim], Vec::new());
    for row in probed_rows(shape) {
        let (query, upstream) = (row_of(inputs[0], row, dim), row_of(inputs[3], row, v_dim));
        let probabilities = probabilities(shape, inputs, row);
        let dp = |key| dot(upstream, row_of(values, key, v_dim));
        let mean: f64 = probabilities.iter().map(|&(key, p)| p * dp(key)).sum();
        let mut dq = vec![0.0; dim];
        for (key, p) in probabilities {
            let ds = p * (dp(key) - mean) / (dim as f64).sqrt();
            add_scaled(&mut dq, ds, row_of(keys, key, dim));
            add_scaled(&mut dk[key * dim..], ds, query);
            add_scaled(&mut dv[key * v_dim..], p, upstream);
        }
        dq_pairs.extend(row_of(outputs[0], row, dim).iter().copied().zip(dq));
    }
    let [_, got_dk, got_dv] = shape.head(outputs, shape.heads - 1);
    vec![
        Probe::new("the queries' gradient", dq_pairs),
        Probe::new("the keys' gradient", got_dk.iter().copied().zip(dk)),
        Probe::new("the values' gradient", got_dv.iter().copied().zip(dv)),
    ]
}
