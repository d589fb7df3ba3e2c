//! One decode step of one design.

use flopcast_core::{Attention, CostModel, Gemm, Kernel};
use flopcast_cost::Costs;
use flopcast_model::job::PimMechanism;

use super::dram::{Dram, attention_transfer_bytes};
use super::processor::Processor;
use super::requests::Request;
use super::timeline::{Activity, Demand, Timeline};

/// Layers that a recorded timeline shows.
const RECORDED_LAYERS: u64 = 4;

/// The kernels of one block for a decode step, and how many such blocks follow one another.
#[derive(Debug, Clone)]
pub struct Block {
    pub kernels: Vec<Kernel>,
    pub count: u64,
}

/// Where attention runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attending {
    OnNpu,
    InTurns,
    BesideNpu,
}

impl Attending {
    pub fn in_memory(mechanisms: &[PimMechanism]) -> Self {
        let concurrent = [PimMechanism::DualRowBuffers, PimMechanism::SplitBanks];
        if concurrent.iter().any(|one| mechanisms.contains(one)) { Self::BesideNpu } else { Self::InTurns }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Machine<'a> {
    pub costs: &'a Costs,
    pub dram: Dram<'a>,
    pub processor: Processor<'a>,
}

/// A sub-batch's blocks, each after the place and cost of its attention, which offloading doesn't change.
pub struct SubBatch {
    blocks: Vec<(Option<(usize, Demand)>, Block)>,
    pub requests: u64,
}

impl Machine<'_> {
    pub fn sub_batch(&self, blocks: Vec<Block>, requests: &[Request], attending: Attending) -> SubBatch {
        let attention_of = |block: &Block| {
            block.kernels.iter().enumerate().find_map(|(index, kernel)| match kernel {
                Kernel::Attention(shape) => Some((index, self.attention(shape, requests, attending))),
                _ => None,
            })
        };
        let blocks = blocks.into_iter().map(|block| (attention_of(&block), block)).collect();
        SubBatch { blocks, requests: requests.len() as u64 }
    }

    /// Runs one or two sub-batches through their blocks, with `offloaded` rows of each one's GEMMs in PIM.
    pub fn run(&self, parts: &[SubBatch], attending: Attending, offloaded: u64, record: bool) -> Timeline {
        let mut timeline = Timeline::new(self.dram.bus_s(self.processor.prefetch_bytes()), record);
        let mut pending = [Demand::default(); 2];
        let mut layers = 0;
        for (index, (_, block)) in parts[0].blocks.iter().enumerate() {
            let demands: Vec<_> = parts.iter().map(|part| self.block(part, index, offloaded)).collect();
            for _ in 0..block.count {
                for (half, &(before, attention, after)) in demands.iter().enumerate() {
                    pending[half] = pending[half] + before;
                    let Some(attention) = attention else { continue };
                    timeline.on_npu(half, Activity::Linear, std::mem::replace(&mut pending[half], after));
                    match attending {
                        Attending::OnNpu => timeline.on_npu(half, Activity::Attention, attention),
                        Attending::InTurns => timeline.in_turns(half, attention),
                        Attending::BesideNpu => timeline.beside_npu(half, attention),
                    }
                }
                layers += u64::from(demands[0].1.is_some());
                timeline.recording &= layers < RECORDED_LAYERS;
            }
        }
        (0..parts.len()).for_each(|half| timeline.on_npu(half, Activity::Linear, pending[half]));
        timeline
    }

    /// What comes before a block's attention, the attention, and what comes after.
    fn block(&self, part: &SubBatch, index: usize, offloaded: u64) -> (Demand, Option<Demand>, Demand) {
        let (attention, block) = &part.blocks[index];
        let sum = |kernels: &[Kernel]| {
            kernels.iter().fold(Demand::default(), |sum, kernel| sum + self.kernel(kernel, offloaded))
        };
        match *attention {
            Some((at, demand)) => (sum(&block.kernels[..at]), Some(demand), sum(&block.kernels[at + 1..])),
            None => (sum(&block.kernels), None, Demand::default()),
        }
    }

    fn kernel(&self, kernel: &Kernel, offloaded: u64) -> Demand {
        match kernel {
            Kernel::Collective(_) => Demand { wait_s: self.costs.cost(kernel).time_s, ..Demand::default() },
            Kernel::Gemm(gemm) if gemm.batch == 1 && offloaded > 0 => self.offloaded_gemm(gemm, offloaded),
            _ => Demand {
                npu_s: self.processor.kernel_s(kernel),
                bus_s: self.dram.bus_s(self.processor.bus_bytes(kernel)),
                npu_flops: kernel.flops(),
                ..Demand::default()
            },
        }
    }

    fn offloaded_gemm(&self, gemm: &Gemm, rows: u64) -> Demand {
        if rows >= gemm.m {
            let weight_bytes = Gemm { m: 0, ..*gemm }.bytes();
            let pim_s = gemm.m as f64 * self.dram.own_row_s(gemm);
            return Demand {
                pim_s,
                bus_s: self.dram.bus_s(gemm.bytes() - weight_bytes),
                pim_mean_s: pim_s,
                ..Demand::default()
            };
        }
        let pim_s = rows as f64 * self.dram.copied_row_s(gemm);
        Demand {
            pim_s,
            bus_s: self.dram.bus_s(gemm.bytes()),
            pim_mean_s: pim_s,
            ..self.kernel(&Kernel::Gemm(Gemm { m: gemm.m - rows, ..*gemm }), 0)
        }
    }

    fn attention(&self, shape: &Attention, requests: &[Request], attending: Attending) -> Demand {
        let contexts: Vec<u64> = requests.iter().map(|request| visible(shape, request.context)).collect();
        if attending == Attending::OnNpu {
            let each = || contexts.iter().map(|&kv_seq| Attention { batch: 1, kv_seq, ..*shape });
            return Demand {
                npu_s: self.processor.attention_s(shape, &contexts),
                bus_s: self.dram.bus_s(each().map(|one| one.bytes()).sum()),
                npu_flops: each().map(|one| one.flops()).sum(),
                ..Demand::default()
            };
        }
        let transfers = self.channel_loads(shape, requests, attention_transfer_bytes);
        let computing =
            self.channel_loads(shape, requests, |shape, context| self.dram.attention_s(shape, context));
        Demand {
            npu_s: self.processor.softmax_s(shape, &contexts),
            pim_s: busiest(&computing),
            bus_s: self.dram.bus_s(busiest(&transfers) * transfers.len() as f64),
            pim_mean_s: computing.iter().sum::<f64>() / computing.len() as f64,
            ..Demand::default()
        }
    }

    pub fn channel_loads(
        &self,
        shape: &Attention,
        requests: &[Request],
        load: impl Fn(&Attention, u64) -> f64,
    ) -> Vec<f64> {
        let mut loads = vec![0.0; self.dram.channels()];
        for request in requests {
            loads[request.channel] += load(shape, visible(shape, request.context));
        }
        loads
    }
}

pub fn visible(shape: &Attention, context: u64) -> u64 {
    shape.window.map_or(context, |window| context.min(window))
}

pub fn busiest(loads: &[f64]) -> f64 {
    loads.iter().copied().fold(0.0, f64::max)
}
