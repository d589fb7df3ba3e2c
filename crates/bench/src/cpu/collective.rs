//! Collectives between threads, which read each other's buffers as GPUs do over direct links.

use std::sync::{Barrier, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Instant;

use flopcast_core::{Collective, CollectiveOp};
use flopcast_store::Check;

use super::routine::spread;
use crate::executor::Workload;
use crate::protocol::Sample;
use crate::{Fault, FaultKind};

struct Buffer(RwLock<Vec<f32>>);

impl Buffer {
    fn read(&self) -> RwLockReadGuard<'_, Vec<f32>> {
        self.0.read().expect("no rank has panicked")
    }

    fn write(&self) -> RwLockWriteGuard<'_, Vec<f32>> {
        self.0.write().expect("no rank has panicked")
    }
}

pub struct ThreadCollective {
    op: CollectiveOp,
    ranks: usize,
    /// Values in one rank's part of the buffer.
    part: usize,
    sent: Vec<Vec<f32>>,
    reduced: Vec<Buffer>,
    received: Vec<Buffer>,
    barrier: Barrier,
}

/// Small whole numbers, so that sums are exact in any order.
fn sent_value(rank: usize, index: usize) -> f32 {
    ((rank * 31 + index) % 251) as f32
}

impl ThreadCollective {
    pub fn new(collective: &Collective) -> Self {
        let ranks = collective.gpus as usize;
        let part = (collective.bytes as usize).div_ceil(size_of::<f32>() * ranks);
        let buffers = |length| (0..ranks).map(|_| Buffer(RwLock::new(vec![-1.0; length]))).collect();
        Self {
            op: collective.op,
            ranks,
            part,
            sent: (0..ranks)
                .map(|rank| (0..ranks * part).map(|index| sent_value(rank, index)).collect())
                .collect(),
            reduced: buffers(part),
            received: buffers(ranks * part),
            barrier: Barrier::new(ranks),
        }
    }

    fn part_from(&self, peer: usize, part: usize) -> &[f32] {
        &self.sent[peer][part * self.part..][..self.part]
    }

    fn reduce(&self, rank: usize, sums: &mut [f32]) {
        sums.copy_from_slice(self.part_from(0, rank));
        for peer in 1..self.ranks {
            sums.iter_mut().zip(self.part_from(peer, rank)).for_each(|(sum, value)| *sum += value);
        }
    }

    fn launch(&self, rank: usize) {
        let mut received = self.received[rank].write();
        let parts = received.chunks_mut(self.part).enumerate();
        match self.op {
            CollectiveOp::AllReduce => {
                self.reduce(rank, &mut self.reduced[rank].write());
                self.barrier.wait();
                parts.for_each(|(peer, out)| out.copy_from_slice(&self.reduced[peer].read()));
            }
            CollectiveOp::AllGather => {
                parts.for_each(|(peer, out)| out.copy_from_slice(self.part_from(peer, 0)))
            }
            CollectiveOp::AllToAll => {
                parts.for_each(|(peer, out)| out.copy_from_slice(self.part_from(peer, rank)))
            }
            CollectiveOp::ReduceScatter => self.reduce(rank, &mut received[..self.part]),
            CollectiveOp::SendRecv => {
                received.copy_from_slice(&self.sent[(rank + self.ranks - 1) % self.ranks])
            }
            CollectiveOp::Broadcast => received.copy_from_slice(&self.sent[0]),
        }
        self.barrier.wait();
    }

    fn expected(&self, rank: usize, index: usize) -> f32 {
        let total = |index| (0..self.ranks).map(|peer| sent_value(peer, index)).sum();
        let (peer, offset) = (index / self.part, index % self.part);
        match self.op {
            CollectiveOp::AllReduce => total(index),
            CollectiveOp::AllGather => sent_value(peer, offset),
            CollectiveOp::AllToAll => sent_value(peer, rank * self.part + offset),
            CollectiveOp::ReduceScatter => total(rank * self.part + index),
            CollectiveOp::SendRecv => sent_value(rank.checked_sub(1).unwrap_or(self.ranks - 1), index),
            CollectiveOp::Broadcast => sent_value(0, index),
        }
    }
}

impl Workload for ThreadCollective {
    fn check(&mut self) -> Result<Option<Check>, Fault> {
        self.time(1)?;
        let length = if self.op == CollectiveOp::ReduceScatter { self.part } else { self.part * self.ranks };
        for (rank, received) in self.received.iter().enumerate() {
            if spread(length).into_iter().any(|index| received.read()[index] != self.expected(rank, index)) {
                return Err(Fault::new(FaultKind::WrongResult, format!("wrong result on rank {rank}")));
            }
        }
        Ok(Some(Check { relative_error: 0.0, tolerance: 0.0 }))
    }

    fn time(&mut self, launches: u64) -> Result<Sample, Fault> {
        let this = &*self;
        let run = |rank| {
            this.barrier.wait();
            let start = Instant::now();
            (0..launches).for_each(|_| this.launch(rank));
            start.elapsed()
        };
        let slowest = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..this.ranks).map(|rank| scope.spawn(move || run(rank))).collect();
            threads.into_iter().map(|thread| thread.join().expect("no rank has panicked")).max()
        });
        Ok(Sample::of(slowest.unwrap_or_default().as_secs_f64() / launches as f64))
    }
}
