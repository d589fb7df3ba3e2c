//! The kernels bound by memory bandwidth.

mod adam;
mod cast;
mod reference;
mod rows;

use flopcast_core::{Pass, Stream, StreamOp};

use super::routine::{Probe, Routine};
use super::tensor::{mix, normal};
pub use rows::{exponentiate, largest, softmax};

/// Rows of the table of RoPE's angles, which repeats down the tensor.
const POSITIONS: usize = 16;
/// Dropout keeps a value whose random byte is at least this, about nine in ten.
const KEEP_FROM: u8 = 26;
const KEPT_SCALE: f32 = 256.0 / (256 - KEEP_FROM as u32) as f32;

pub fn routine(stream: &Stream) -> Box<dyn Routine> {
    let (rows, cols) = (stream.rows as usize, stream.cols as usize);
    match stream.op {
        StreamOp::Adam => Box::new(adam::Adam::new(rows * cols)),
        StreamOp::Cast => Box::new(cast::Cast::new(rows, cols, false)),
        StreamOp::CastTranspose => Box::new(cast::Cast::new(rows, cols, true)),
        op => Box::new(RowKernel::new(op, stream.pass, rows, cols)),
    }
}

/// A kernel that makes each output row from one row of its inputs. Going backward, the last input is
/// the output's gradient.
struct RowKernel {
    op: StreamOp,
    backward: bool,
    rows: usize,
    cols: usize,
    /// A norm's weights, or RoPE's cosines and sines.
    table: Vec<f32>,
    mask: Vec<u8>,
    weight_gradient: Vec<f32>,
}

impl RowKernel {
    fn new(op: StreamOp, pass: Pass, rows: usize, cols: usize) -> Self {
        let table = match op {
            StreamOp::RmsNorm | StreamOp::LayerNorm => normal(cols, 7),
            StreamOp::Rope => normal(POSITIONS.min(rows) * cols.div_ceil(2), 7)
                .iter()
                .flat_map(|a| [a.cos(), a.sin()])
                .collect(),
            _ => Vec::new(),
        };
        let mut mask = vec![0; if op == StreamOp::Dropout { rows * cols } else { 0 }];
        draw_mask(&mut mask);
        let backward = pass == Pass::Backward && !matches!(op, StreamOp::Copy | StreamOp::Add);
        Self { op, backward, rows, cols, table, mask, weight_gradient: Vec::new() }
    }

    fn turns(&self, row: usize) -> &[f32] {
        &self.table[row % POSITIONS * self.cols.next_multiple_of(2)..]
    }

    fn label(&self, row: usize) -> usize {
        mix(row as u64) as usize % self.cols
    }

    /// The row that a gather reads: a permutation, since the multiplier is a prime above any row count.
    fn source(&self, row: usize) -> usize {
        (row as u128 * ((1 << 61) - 1) % self.rows as u128) as usize
    }

    fn row<'a>(&self, tensor: &'a [f32], row: usize) -> &'a [f32] {
        &tensor[row * self.cols..][..self.cols]
    }

    fn run_row(&self, inputs: &[&[f32]], row: usize, out: &mut [f32]) {
        use StreamOp::*;
        let (x, last) = (self.row(inputs[0], row), self.row(inputs[inputs.len() - 1], row));
        match (self.op, self.backward) {
            (Copy, _) => out.copy_from_slice(x),
            (Add, _) => rows::map(out, x, last, |a, b| a + b),
            (RmsNorm | LayerNorm, _) => rows::norm(out, x, &self.table, self.op == LayerNorm),
            (Swiglu, _) => rows::map(out, x, last, rows::swiglu),
            (Gelu, false) => rows::map(out, x, x, |x, _| rows::gelu(x)),
            (Gelu, true) => rows::map(out, x, last, rows::gelu_backward),
            (Rope, backward) => rows::rope(out, x, self.turns(row), if backward { -1.0 } else { 1.0 }),
            (Softmax, false) => {
                out.copy_from_slice(x);
                softmax(out);
            }
            (Softmax, true) => rows::softmax_backward(out, x, last),
            (CrossEntropy, false) => out[0] = rows::cross_entropy(x, self.label(row)),
            (CrossEntropy, true) => {
                out.copy_from_slice(x);
                softmax(out);
                out[self.label(row)] -= 1.0;
            }
            (Gather, false) => out.copy_from_slice(self.row(inputs[0], self.source(row))),
            (Gather, true) => rows::map(out, self.row(inputs[0], self.source(row)), last, |a, b| a + b),
            (Dropout | Cast | CastTranspose | Adam, _) => unreachable!("{} has a loop of its own", self.op),
        }
    }

    fn norm_backward(&mut self, x: &[f32], dy: &[f32], dx: &mut [f32]) {
        self.weight_gradient.clear();
        self.weight_gradient.resize(self.cols, 0.0);
        for (dx, (x, dy)) in dx.chunks_mut(self.cols).zip(x.chunks(self.cols).zip(dy.chunks(self.cols))) {
            rows::norm_backward(
                dx,
                &mut self.weight_gradient,
                [x, &self.table, dy],
                self.op == StreamOp::LayerNorm,
            );
        }
    }

    fn dropout(&mut self, x: &[f32], y: &mut [f32]) {
        if !self.backward {
            draw_mask(&mut self.mask);
        }
        for (y, (x, &keep)) in y.iter_mut().zip(x.iter().zip(&self.mask)) {
            *y = x * f32::from(keep) * KEPT_SCALE;
        }
    }
}

fn draw_mask(mask: &mut [u8]) {
    for (counter, keeps) in (0..).zip(mask.chunks_mut(8)) {
        keeps
            .iter_mut()
            .zip(mix(counter).to_le_bytes())
            .for_each(|(keep, byte)| *keep = u8::from(byte >= KEEP_FROM));
    }
}

impl Routine for RowKernel {
    fn lengths(&self) -> (Vec<usize>, Vec<usize>) {
        use StreamOp::*;
        let size = self.rows * self.cols;
        let (inputs, outputs) = match (self.op, self.backward) {
            (CrossEntropy, false) => return (vec![size], vec![self.rows]),
            (Swiglu, true) => (3, 2),
            (Add | Swiglu, _) | (RmsNorm | LayerNorm | Gelu | Softmax | Gather, true) => (2, 1),
            _ => (1, 1),
        };
        (vec![size; inputs], vec![size; outputs])
    }

    fn set_up(&mut self, inputs: &mut [Vec<f32>]) {
        if self.op == StreamOp::Softmax && self.backward {
            inputs[0].chunks_mut(self.cols).for_each(softmax);
        }
    }

    fn run(&mut self, inputs: &[&[f32]], outputs: &mut [&mut [f32]]) {
        match (self.op, outputs) {
            (StreamOp::Dropout, [y]) => self.dropout(inputs[0], y),
            (StreamOp::RmsNorm | StreamOp::LayerNorm, [dx]) if self.backward => {
                self.norm_backward(inputs[0], inputs[1], dx)
            }
            (StreamOp::Swiglu, [dgate, dup]) => {
                rows::swiglu_backward(dgate, dup, [inputs[0], inputs[1], inputs[2]])
            }
            (_, outputs) => {
                let width = outputs[0].len() / self.rows;
                outputs[0]
                    .chunks_mut(width)
                    .enumerate()
                    .for_each(|(row, out)| self.run_row(inputs, row, out));
            }
        }
    }

    fn probes(&self, inputs: &[&[f32]], outputs: &[&[f32]]) -> Vec<Probe> {
        reference::probes(self, inputs, outputs)
    }
}
