//! The row kernels' forward definitions in fp64. Backward passes are checked against their slopes.

use flopcast_core::StreamOp;

use super::rows::{GELU_CUBIC, GELU_SCALE, NORM_EPSILON};
use super::{KEPT_SCALE, RowKernel};
use crate::cpu::routine::{Probe, spread};

pub fn probes(kernel: &RowKernel, inputs: &[&[f32]], outputs: &[&[f32]]) -> Vec<Probe> {
    let probe = |(index, output): (usize, &&[f32])| {
        let width = output.len() / kernel.rows;
        let mut pairs = Vec::new();
        for row in spread(kernel.rows) {
            let got = &output[row * width..][..width];
            let mut operands: Vec<Vec<f64>> =
                inputs.iter().map(|input| widen(kernel.row(input, row))).collect();
            if kernel.op == StreamOp::Gather {
                operands[0] = widen(kernel.row(inputs[0], kernel.source(row)));
            }
            if kernel.backward && kernel.op != StreamOp::Gather {
                pairs.extend(
                    spread(width)
                        .into_iter()
                        .map(|col| (got[col], slope(kernel, row, &operands, index, col))),
                );
            } else {
                pairs.extend(got.iter().copied().zip(forward(kernel, row, &operands)));
            }
        }
        Probe::new("the output", pairs)
    };
    outputs.iter().enumerate().map(probe).collect()
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

fn forward(kernel: &RowKernel, row: usize, operands: &[Vec<f64>]) -> Vec<f64> {
    use StreamOp::*;
    let (x, count) = (&operands[0], kernel.cols as f64);
    let each = |function: &dyn Fn(usize) -> f64| (0..kernel.cols).map(function).collect();
    let partition = || x.iter().map(|x| x.exp()).sum::<f64>();
    match kernel.op {
        Copy | Add | Gather => each(&|col| operands.iter().map(|operand| operand[col]).sum()),
        RmsNorm | LayerNorm => {
            let mean = if kernel.op == LayerNorm { x.iter().sum::<f64>() / count } else { 0.0 };
            let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
            let deviation = (variance + f64::from(NORM_EPSILON)).sqrt();
            each(&|col| (x[col] - mean) / deviation * f64::from(kernel.table[col]))
        }
        Swiglu => each(&|col| x[col] / (1.0 + (-x[col]).exp()) * operands[1][col]),
        Gelu => each(&|col| {
            let inner = f64::from(GELU_SCALE) * (x[col] + f64::from(GELU_CUBIC) * x[col].powi(3));
            0.5 * x[col] * (1.0 + inner.tanh())
        }),
        Rope => each(&|col| {
            let [cos, sin] = [col & !1, col | 1].map(|index| f64::from(kernel.turns(row)[index]));
            let sin = if col % 2 == 0 { -sin } else { sin };
            x.get(col ^ 1).map_or(x[col], |partner| x[col] * cos + partner * sin)
        }),
        Softmax => {
            let total = partition();
            each(&|col| x[col].exp() / total)
        }
        Dropout => {
            each(&|col| x[col] * f64::from(kernel.mask[row * kernel.cols + col]) * f64::from(KEPT_SCALE))
        }
        CrossEntropy => vec![partition().ln() - x[kernel.label(row)]],
        Cast | CastTranspose | Adam => unreachable!("{} is no row kernel", kernel.op),
    }
}

/// The gradient of one value of one forward operand, by central differences.
fn slope(kernel: &RowKernel, row: usize, inputs: &[Vec<f64>], operand: usize, col: usize) -> f64 {
    const STEP: f64 = 1e-6;
    let mut operands = inputs.to_vec();
    let upstream = if kernel.op == StreamOp::CrossEntropy { &[1.0][..] } else { &inputs[inputs.len() - 1] };
    if kernel.op == StreamOp::Softmax {
        // Backward is given the probabilities, whose logarithms are valid scores.
        operands[0].iter_mut().for_each(|p| *p = p.ln());
    }
    let mut objective = |step: f64| {
        operands[operand][col] += step;
        forward(kernel, row, &operands).iter().zip(upstream).map(|(y, dy)| y * dy).sum::<f64>()
    };
    (objective(STEP) - objective(-2.0 * STEP)) / (2.0 * STEP)
}
