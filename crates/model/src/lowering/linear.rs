//! Linear layers, with the tensor-parallel collectives and 8-bit casts around their GEMMs.

use flopcast_core::{CollectiveOp, DType, Gemm, GemmLayout, Kernel, Pass, StreamOp};

use super::builder::Builder;
use super::operator::Role;
use super::{Operator, Overlap, Weights, Work};
use crate::stack::Launch;

/// How tensor parallelism divides a linear layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    /// By outputs: every rank needs the whole input.
    Column,
    /// By inputs: the ranks' outputs are summed.
    Row,
    /// No collective of its own.
    Local,
}

/// A linear layer at this GPU's sizes.
#[derive(Clone, Copy)]
pub(super) struct Linear {
    pub name: &'static str,
    pub split: Split,
    pub rows: u64,
    pub inputs: u64,
    pub outputs: u64,
    pub bias: bool,
    /// Runs in the job's 8-bit format, if it has one.
    pub quantised: bool,
    /// An earlier layer has already gathered, cast and saved the same input.
    pub shares_input: bool,
    /// Experts held and experts that get tokens, each `rows` of them.
    pub experts: Option<(u64, u64)>,
    pub role: Role,
}

impl Builder<'_> {
    /// A layer on all of this GPU's tokens, with the model's usual bias.
    pub fn describe(&self, name: &'static str, split: Split, inputs: u64, outputs: u64) -> Linear {
        Linear {
            name,
            split,
            rows: self.shard.tokens(),
            inputs,
            outputs,
            bias: self.model.add_bias_linear,
            quantised: true,
            shares_input: false,
            experts: None,
            role: Role::Product,
        }
    }

    pub fn linear(&mut self, linear: Linear) {
        let operator = self.linear_operator(linear);
        self.push(operator);
    }

    /// Projections of one input to several widths, as one GEMM where the stack fuses them.
    pub fn projections(&mut self, fused: Linear, parts: &[(&'static str, u64)]) {
        if self.shard.stack.fused_projections || parts.len() == 1 {
            return self.linear(Linear { outputs: parts.iter().map(|&(_, width)| width).sum(), ..fused });
        }
        self.linear(Linear { name: parts[0].0, outputs: parts[0].1, ..fused });
        for &(name, outputs) in &parts[1..] {
            self.linear(Linear { name, outputs, split: Split::Local, shares_input: true, ..fused });
        }
    }

    pub fn linear_operator(&self, linear: Linear) -> Operator {
        let Linear { rows, inputs, outputs, .. } = linear;
        let (held, active) = linear.experts.unwrap_or((1, 1));
        let quantised = linear.quantised && self.shard.precision.is_8_bit();
        let mut operator = self.operator(linear.name);
        operator.role = linear.role;
        let count = held as f64 * (inputs + u64::from(linear.bias)) as f64 * outputs as f64;
        operator.weights = Weights { count, expert: linear.experts.is_some(), quantised };
        operator.model_flops = 2.0 * (active * rows) as f64 * inputs as f64 * outputs as f64;

        self.add_gemms(&mut operator, linear, quantised);
        if quantised {
            self.add_casts(&mut operator, linear);
        }
        if linear.bias {
            // The forward bias is added by the GEMM; its gradient is a sum over the rows.
            operator.run(Work::WeightGrad, self.copy((active * rows).div_ceil(2), outputs), 1);
        }
        if linear.bias && linear.experts.is_some() && self.is_training() {
            // Each expert's rows are split off, given their bias, and joined again.
            operator.run(Work::Forward, self.copy(active * rows, outputs), 2);
            operator.run(Work::InputGrad, self.copy(active * rows, outputs), 2);
        }
        if !self.shard.stack.fused_grad_accumulation {
            operator.run(
                Work::WeightGrad,
                self.stream(StreamOp::Add, Pass::Forward, held * outputs, inputs),
                1,
            );
        }
        self.add_tp_collectives(&mut operator, linear);
        self.add_buffers(&mut operator, linear, quantised);
        operator
    }

    fn add_gemms(&self, operator: &mut Operator, linear: Linear, quantised: bool) {
        let dtype = if quantised { self.shard.precision } else { self.shard.dtype() };
        let forward = Gemm::new(dtype, linear.rows, linear.outputs, linear.inputs);
        let products = [
            (Work::Forward, forward),
            (Work::InputGrad, forward.input_gradient()),
            (Work::WeightGrad, forward.weight_gradient()),
        ];
        for (work, mut gemm) in products {
            if quantised {
                // 8-bit GEMMs take only this layout, which is why their casts also transpose.
                gemm.layout = GemmLayout::Tn;
            }
            match linear.experts {
                Some((_, batch)) if batch > 1 && self.shard.stack.grouped_gemm => {
                    operator.run(work, Kernel::GroupedGemm(Gemm { batch, ..gemm }), 1);
                }
                experts => operator.run(work, Kernel::Gemm(gemm), experts.map_or(1, |(_, active)| active)),
            }
        }
    }

    fn add_casts(&self, operator: &mut Operator, linear: Linear) {
        let (held, active) = linear.experts.unwrap_or((1, 1));
        // A compiler folds the transposes into the GEMMs.
        let transposes = self.is_training() && self.shard.stack.launch != Launch::WholeStep;
        let op = if transposes { StreamOp::CastTranspose } else { StreamOp::Cast };
        let mut cast = |work, rows: u64, cols| {
            operator.run(work, self.stream(op, Pass::Forward, rows, cols), 1);
            // Finding the largest magnitude reads the tensor once: half of a copy.
            operator.run(
                work,
                self.copy(rows.div_ceil(2), cols),
                u64::from(self.shard.stack.dynamic_scaling),
            );
        };
        if !linear.shares_input {
            cast(Work::Forward, active * linear.rows, linear.inputs);
        }
        cast(Work::InputGrad, active * linear.rows, linear.outputs);
        if self.shard.precision == DType::Int8 && self.is_training() {
            // Integer scales run across the summed dimension, so each product quantises both its operands anew.
            cast(Work::InputGrad, held * linear.outputs, linear.inputs);
            cast(Work::WeightGrad, active * linear.rows, linear.inputs);
            cast(Work::WeightGrad, active * linear.rows, linear.outputs);
        }
        let work = if self.shard.caches_quantised_weights { Work::PerStep } else { Work::Forward };
        operator.run(work, self.stream(op, Pass::Forward, held * linear.outputs, linear.inputs), 1);
    }

    fn add_tp_collectives(&self, operator: &mut Operator, linear: Linear) {
        use CollectiveOp::{AllGather, AllReduce, ReduceScatter};
        let shard = self.shard;
        let beside_if = |overlapped| if overlapped { Overlap::WithCompute } else { Overlap::Blocking };
        let direct = beside_if(shard.overlap_tp);
        let deferred = beside_if(shard.overlap_tp || shard.stack.async_tp_backward);
        let width = if linear.split == Split::Row { linear.outputs } else { linear.inputs };
        let transfer = |op, overlap| self.tp_transfer(op, shard.bytes(linear.rows, width), overlap);
        match (linear.split, shard.sequence_parallel) {
            (Split::Local, _) => {}
            (Split::Row, true) => self.exchange(operator, transfer(ReduceScatter, direct)),
            (Split::Row, false) => self.communicate(operator, Work::Forward, transfer(AllReduce, direct), 1),
            (Split::Column, false) => {
                self.communicate(operator, Work::WeightGrad, transfer(AllReduce, deferred), 1)
            }
            (Split::Column, true) => {
                self.communicate(operator, Work::Forward, transfer(AllGather, direct), 1);
                if shard.stack.regathers_inputs {
                    self.communicate(operator, Work::InputGrad, transfer(AllGather, deferred), 1);
                }
                self.communicate(operator, Work::WeightGrad, transfer(ReduceScatter, deferred), 1);
            }
        }
    }

    fn add_buffers(&self, operator: &mut Operator, linear: Linear, quantised: bool) {
        let shard = self.shard;
        let rows = linear.rows * linear.experts.map_or(1, |(_, active)| active);
        let (input, output) = (shard.bytes(rows, linear.inputs), shard.bytes(rows, linear.outputs));
        let scattered = if shard.sequence_parallel { shard.tp as f64 } else { 1.0 };
        let regathered = linear.split == Split::Column && shard.stack.regathers_inputs;
        let kept_input = input / if regathered { scattered } else { 1.0 } / if quantised { 2.0 } else { 1.0 };
        if !linear.shares_input {
            operator.save_input(kept_input);
        }
        operator.output_bytes = if linear.split == Split::Row { output / scattered } else { output };
        operator.deferred_bytes = operator.saved_input_bytes + output;
        operator.workspace_bytes = input + output + if regathered && scattered > 1.0 { input } else { 0.0 };
    }
}
