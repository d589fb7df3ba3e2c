//! What the CPU's compute kernels share: operands, rotation, timing and the comparison of results.

use flopcast_core::DType;
use flopcast_store::Check;

use super::clock;
use super::tensor::{Tensor, normal};
use crate::executor::Workload;
use crate::protocol::Sample;
use crate::{Fault, FaultKind};

/// Copies of the operands take turns until they pass this size, beyond a usual last-level cache.
const ROTATION_BYTES: usize = 64 << 20;
const MAX_COPIES: usize = 16;

/// One kernel at one shape, in fp32.
pub trait Routine {
    /// Values in each input, and in each output.
    fn lengths(&self) -> (Vec<usize>, Vec<usize>);

    /// Turns random inputs into valid ones, and does what an earlier pass would have done.
    fn set_up(&mut self, _inputs: &mut [Vec<f32>]) {}

    fn run(&mut self, inputs: &[&[f32]], outputs: &mut [&mut [f32]]);

    /// Changes the inputs of the checked launch so that its reference is cheap.
    fn simplify(&self, _inputs: &mut [Vec<f32>]) {}

    /// Samples of each result beside values computed independently in fp64.
    fn probes(&self, inputs: &[&[f32]], outputs: &[&[f32]]) -> Vec<Probe>;
}

pub struct Probe {
    pub name: &'static str,
    /// What the kernel gave, and what is right.
    pub pairs: Vec<(f32, f64)>,
    /// Relative error allowed beyond that of the operands' format.
    pub slack: f64,
}

impl Probe {
    pub fn new(name: &'static str, pairs: impl IntoIterator<Item = (f32, f64)>) -> Self {
        Self { name, pairs: pairs.into_iter().collect(), slack: 0.0 }
    }

    /// The worst error, relative to the right value plus a typical one, since sums can cancel.
    fn check(&self, dtype: DType) -> Result<Check, Fault> {
        const NEGLIGIBLE: f64 = 1e-3;
        let tolerance = self.slack + if dtype == DType::Fp32 { 1e-3 } else { 2e-2 };
        let squares: f64 = self.pairs.iter().map(|(_, right)| right * right).sum();
        let typical = (squares / self.pairs.len() as f64).sqrt() + NEGLIGIBLE;
        let mut relative_error: f64 = 0.0;
        for &(got, right) in &self.pairs {
            let error = (f64::from(got) - right).abs() / (right.abs() + typical);
            if error.is_nan() || error > tolerance {
                let reason = format!("wrong result: {} holds {got} where {right} is right", self.name);
                return Err(Fault::new(FaultKind::WrongResult, reason));
            }
            relative_error = relative_error.max(error);
        }
        Ok(Check { relative_error, tolerance })
    }
}

#[derive(Clone)]
struct Operands {
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

impl Operands {
    fn new(inputs: Vec<Vec<f32>>, output_lengths: &[usize], dtype: DType) -> Self {
        Self {
            inputs: inputs.into_iter().map(|values| Tensor::new(values, dtype)).collect(),
            outputs: output_lengths.iter().map(|&length| Tensor::new(vec![0.0; length], dtype)).collect(),
        }
    }

    fn launch(&mut self, routine: &mut dyn Routine) {
        self.inputs.iter_mut().for_each(Tensor::load);
        let mut outputs: Vec<&mut [f32]> =
            self.outputs.iter_mut().map(|tensor| &mut tensor.values[..]).collect();
        routine.run(&values_of(&self.inputs), &mut outputs);
        self.outputs.iter_mut().for_each(Tensor::store);
    }
}

fn values_of(tensors: &[Tensor]) -> Vec<&[f32]> {
    tensors.iter().map(|tensor| &tensor.values[..]).collect()
}

pub struct Rotated {
    routine: Box<dyn Routine>,
    dtype: DType,
    copies: Vec<Operands>,
    turn: usize,
}

impl Rotated {
    pub fn new(mut routine: Box<dyn Routine>, dtype: DType) -> Self {
        let (input_lengths, output_lengths) = routine.lengths();
        let random = |(seed, &length)| Tensor::new(normal(length, seed), dtype).values;
        let mut inputs: Vec<Vec<f32>> = (0..).zip(&input_lengths).map(random).collect();
        routine.set_up(&mut inputs);
        let bytes = size_of::<f32>() * input_lengths.iter().chain(&output_lengths).sum::<usize>();
        let count = ROTATION_BYTES.div_ceil(bytes).min(MAX_COPIES);
        Self { routine, dtype, copies: vec![Operands::new(inputs, &output_lengths, dtype); count], turn: 0 }
    }
}

impl Workload for Rotated {
    fn check(&mut self) -> Result<Option<Check>, Fault> {
        let mut inputs: Vec<Vec<f32>> =
            self.copies[0].inputs.iter().map(|input| input.values.clone()).collect();
        self.routine.simplify(&mut inputs);
        let mut operands = Operands::new(inputs, &self.routine.lengths().1, self.dtype);
        operands.launch(self.routine.as_mut());
        operands.outputs.iter_mut().for_each(Tensor::load);
        let probes = self.routine.probes(&values_of(&operands.inputs), &values_of(&operands.outputs));
        let checks = probes.iter().map(|probe| probe.check(self.dtype)).collect::<Result<Vec<_>, _>>()?;
        Ok(checks.into_iter().max_by(|a, b| a.relative_error.total_cmp(&b.relative_error)))
    }

    fn time(&mut self, launches: u64) -> Result<Sample, Fault> {
        let spent = clock::time(|| {
            for _ in 0..launches {
                self.turn = (self.turn + 1) % self.copies.len();
                self.copies[self.turn].launch(self.routine.as_mut());
            }
        });
        Ok(Sample::of(spent.as_secs_f64() / launches as f64))
    }
}

/// A few indices below `length`, both ends among them, in order and without repeats.
pub fn spread(length: usize) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..6).map(|step| (length - 1) * step / 5).collect();
    indices.dedup();
    indices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_refuses_errors_and_nan() {
        let check = |got| Probe::new("c", [(1.0, 1.0), (got, 2.0)]).check(DType::Fp32);
        assert!(check(2.0001).unwrap().relative_error < 1e-4);
        for wrong in [2.02, f32::NAN, f32::INFINITY] {
            assert_eq!(check(wrong).unwrap_err().kind, FaultKind::WrongResult);
        }
    }
}
