//! Tiled attention with a running softmax, after Dao's FlashAttention-2. Masked tiles are skipped.

use std::ops::Range;

use super::{Gradients, Shape, mask};
use crate::cpu::matmul::{Matrix, Product, dot};
use crate::cpu::stream::{exponentiate, largest};

const QUERY_TILE: usize = 64;
const KEY_TILE: usize = 256;

fn key_tiles(shape: &Shape, queries: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let (start, end) = (shape.visible(queries.start).start, shape.visible(queries.end - 1).end);
    (start..end).step_by(KEY_TILE).map(move |first| first..end.min(first + KEY_TILE))
}

fn rows<'a>(values: &'a [f32], range: &Range<usize>, width: usize) -> Matrix<'a> {
    Matrix::new(&values[range.start * width..], range.len(), width)
}

pub fn forward(shape: &Shape, inputs: &[&[f32]], output: &mut [f32], log_sums: &mut [f32]) {
    let heads = output.chunks_mut(shape.seq * shape.v_dim).zip(log_sums.chunks_mut(shape.seq));
    for (head, (output, log_sums)) in heads.enumerate() {
        let tiles = output.chunks_mut(QUERY_TILE * shape.v_dim).zip(log_sums.chunks_mut(QUERY_TILE));
        for (tile, (output, log_sums)) in tiles.enumerate() {
            let queries = tile * QUERY_TILE..tile * QUERY_TILE + log_sums.len();
            forward_tile(shape, shape.head(inputs, head), queries, output, log_sums);
        }
    }
}

fn forward_tile(
    shape: &Shape,
    [q, k, v]: [&[f32]; 3],
    queries: Range<usize>,
    output: &mut [f32],
    log_sums: &mut [f32],
) {
    let mut scores = vec![0.0; QUERY_TILE * KEY_TILE];
    let (mut maxima, mut sums) = ([f32::MIN; QUERY_TILE], [0.0; QUERY_TILE]);
    output.fill(0.0);
    for keys in key_tiles(shape, &queries) {
        let (q, k) = (rows(q, &queries, shape.dim), rows(k, &keys, shape.dim));
        Product::PLAIN.scaled(shape.scale()).run(&mut scores, q, k.transposed());
        for (row, (scores, output)) in
            scores.chunks_mut(keys.len()).zip(output.chunks_mut(shape.v_dim)).enumerate()
        {
            let scores = mask(scores, keys.start, shape.visible(queries.start + row));
            let maximum = largest(scores).max(maxima[row]);
            let decay = (maxima[row] - maximum).exp();
            sums[row] = sums[row] * decay + exponentiate(scores, maximum);
            maxima[row] = maximum;
            output.iter_mut().for_each(|value| *value *= decay);
        }
        Product::ADDED.run(
            output,
            Matrix::new(&scores, queries.len(), keys.len()),
            rows(v, &keys, shape.v_dim),
        );
    }
    for (row, output) in output.chunks_mut(shape.v_dim).enumerate() {
        let sum = sums[row].max(f32::MIN_POSITIVE);
        output.iter_mut().for_each(|value| *value /= sum);
        log_sums[row] = maxima[row] + sum.ln();
    }
}

/// Adds one query head's gradients, recomputing its probabilities from `log_sums`.
pub fn backward(
    shape: &Shape,
    inputs: &[&[f32]],
    head: usize,
    output: &[f32],
    log_sums: &[f32],
    gradients: Gradients,
) {
    let Shape { seq, dim, v_dim, .. } = *shape;
    let [q, k, v] = shape.head(inputs, head);
    let [output, upstream] = [output, inputs[3]].map(|values| &values[head * seq * v_dim..][..seq * v_dim]);
    let offsets: Vec<f32> =
        output.chunks(v_dim).zip(upstream.chunks(v_dim)).map(|(a, b)| dot(a, b)).collect();
    let (mut p, mut ds) = (vec![0.0; QUERY_TILE * KEY_TILE], vec![0.0; QUERY_TILE * KEY_TILE]);
    for first in (0..seq).step_by(QUERY_TILE) {
        let queries = first..seq.min(first + QUERY_TILE);
        let (q, upstream) = (rows(q, &queries, dim), rows(upstream, &queries, v_dim));
        for keys in key_tiles(shape, &queries) {
            let k = rows(k, &keys, dim);
            Product::PLAIN.scaled(shape.scale()).run(&mut p, q, k.transposed());
            Product::PLAIN.run(&mut ds, upstream, rows(v, &keys, v_dim).transposed());
            for (query, (p, ds)) in
                queries.clone().zip(p.chunks_mut(keys.len()).zip(ds.chunks_mut(keys.len())))
            {
                exponentiate(mask(p, keys.start, shape.visible(query)), log_sums[head * seq + query]);
                ds.iter_mut().zip(&*p).for_each(|(ds, p)| *ds = p * (*ds - offsets[query]));
            }
            let [p, ds] = [&p, &ds].map(|tile| Matrix::new(tile, queries.len(), keys.len()));
            let scaled = Product::ADDED.scaled(shape.scale());
            Product::ADDED.run(&mut gradients.values[keys.start * v_dim..], p.transposed(), upstream);
            scaled.run(&mut gradients.keys[keys.start * dim..], ds.transposed(), q);
            scaled.run(&mut gradients.queries[first * dim..], ds, k);
        }
    }
}
