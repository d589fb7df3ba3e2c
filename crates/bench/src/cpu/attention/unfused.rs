//! Attention as whole matrix products around a softmax, keeping every probability.

use super::{Gradients, Shape, mask};
use crate::cpu::matmul::{Matrix, Product, dot};
use crate::cpu::stream::softmax;

pub fn forward(shape: &Shape, inputs: &[&[f32]], output: &mut [f32], probabilities: &mut [f32]) {
    let Shape { seq, kv_seq, dim, v_dim, .. } = *shape;
    let heads = output.chunks_mut(seq * v_dim).zip(probabilities.chunks_mut(seq * kv_seq));
    for (head, (output, p)) in heads.enumerate() {
        let [q, k, v] = shape.head(inputs, head);
        let (q, k) = (Matrix::new(q, seq, dim), Matrix::new(k, kv_seq, dim));
        Product::PLAIN.scaled(shape.scale()).run(p, q, k.transposed());
        for (query, scores) in p.chunks_mut(kv_seq).enumerate() {
            softmax(mask(scores, 0, shape.visible(query)));
        }
        Product::PLAIN.run(output, Matrix::new(p, seq, kv_seq), Matrix::new(v, kv_seq, v_dim));
    }
}

/// Adds one query head's gradients.
pub fn backward(shape: &Shape, inputs: &[&[f32]], head: usize, probabilities: &[f32], gradients: Gradients) {
    let Shape { seq, kv_seq, dim, v_dim, .. } = *shape;
    let [q, k, v] = shape.head(inputs, head);
    let p = &probabilities[head * seq * kv_seq..];
    let upstream = Matrix::new(&inputs[3][head * seq * v_dim..], seq, v_dim);
    let mut ds = vec![0.0; seq * kv_seq];
    Product::PLAIN.run(&mut ds, upstream, Matrix::new(v, kv_seq, v_dim).transposed());
    Product::ADDED.run(gradients.values, Matrix::new(p, seq, kv_seq).transposed(), upstream);
    for (ds, p) in ds.chunks_mut(kv_seq).zip(p.chunks(kv_seq)) {
        let offset = dot(ds, p);
        ds.iter_mut().zip(p).for_each(|(ds, p)| *ds = p * (*ds - offset));
    }
    let (ds, scaled) = (Matrix::new(&ds, seq, kv_seq), Product::ADDED.scaled(shape.scale()));
    scaled.run(gradients.queries, ds, Matrix::new(k, kv_seq, dim));
    scaled.run(gradients.keys, ds.transposed(), Matrix::new(q, seq, dim));
}
