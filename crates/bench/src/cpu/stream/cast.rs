//! Scaling to 8 bits, with or without a transposed copy.

use flopcast_gpu::Fp8Encoding;

use crate::cpu::routine::{Probe, Routine, spread};

const SCALE: f32 = 32.0;
/// Columns transposed at a time: a cache line of each row.
const STRIP: usize = 64;

pub struct Cast {
    rows: usize,
    cols: usize,
    codes: Vec<u8>,
    transposed: Vec<u8>,
    largest: f32,
}

impl Cast {
    pub fn new(rows: usize, cols: usize, transpose: bool) -> Self {
        let transposed = vec![0; if transpose { rows * cols } else { 0 }];
        Self { rows, cols, codes: vec![0; rows * cols], transposed, largest: 0.0 }
    }
}

impl Routine for Cast {
    fn lengths(&self) -> (Vec<usize>, Vec<usize>) {
        (vec![self.codes.len()], Vec::new())
    }

    fn run(&mut self, inputs: &[&[f32]], _: &mut [&mut [f32]]) {
        self.largest = 0.0;
        for (code, value) in self.codes.iter_mut().zip(inputs[0]) {
            *code = Fp8Encoding::Ocp.encode(value * SCALE);
            self.largest = self.largest.max(value.abs());
        }
        for (strip, out) in self.transposed.chunks_mut(STRIP * self.rows).enumerate() {
            for (row, codes) in self.codes.chunks(self.cols).enumerate() {
                let column = out[row..].iter_mut().step_by(self.rows);
                column.zip(&codes[strip * STRIP..]).for_each(|(out, &code)| *out = code);
            }
        }
    }

    fn probes(&self, inputs: &[&[f32]], _: &[&[f32]]) -> Vec<Probe> {
        let mut pairs = Vec::new();
        for row in spread(self.rows) {
            for col in spread(self.cols) {
                let codes =
                    [self.codes.get(row * self.cols + col), self.transposed.get(col * self.rows + row)];
                let right = f64::from(inputs[0][row * self.cols + col] * SCALE);
                pairs.extend(codes.into_iter().flatten().map(|&code| (Fp8Encoding::Ocp.decode(code), right)));
            }
        }
        let largest = inputs[0].iter().map(|&value| f64::from(value).abs()).fold(0.0, f64::max);
        vec![
            Probe { slack: 1.0 / 16.0, ..Probe::new("the 8-bit output", pairs) },
            Probe::new("the largest magnitude", [(self.largest, largest)]),
        ]
    }
}
