//! Devices in several processes that run collectives together.

use std::rc::Rc;

use flopcast_core::{Collective, CollectiveOp, Kernel};

use crate::context::Context;
use crate::ffi::{Address, Buffer, Communicator};
use crate::work::{Exchange, admit};
use crate::{GpuError, GroupId, Implementation, Prepared, Result};

/// An `f64` travels as this many bf16 values, which an all-gather leaves untouched.
const VALUES_IN_F64: u64 = 4;

/// All ranks must make the same calls in the same order, here and on what is prepared here.
#[derive(Clone)]
pub struct Group(Rc<Membership>);

struct Membership {
    communicator: Communicator,
    /// Room for this rank's `f64`, and then for everyone's.
    mailbox: Buffer,
    context: Rc<Context>,
}

impl Group {
    pub(crate) fn join(context: &Rc<Context>, id: &GroupId, rank: usize, size: usize) -> Result<Self> {
        let (Ok(size), true) = (i32::try_from(size), rank < size) else {
            return Err(GpuError::Unsupported(format!("rank {rank} in a group of {size}")));
        };
        let mailbox = Buffer::new(context.runtime(), 16 + 8 * size as u64)?;
        let communicator = Communicator::join(context.platform.ccl()?, id, rank as i32, size)?;
        Ok(Self(Rc::new(Membership { communicator, mailbox, context: Rc::clone(context) })))
    }

    pub fn rank(&self) -> u64 {
        self.0.communicator.rank
    }

    pub fn size(&self) -> u64 {
        self.0.communicator.size
    }

    pub fn prepare(&self, collective: &Collective) -> Result<Prepared> {
        if collective.gpus != self.size() {
            return Err(GpuError::Unsupported(format!("{collective} in a group of {}", self.size())));
        }
        let (context, kernel) = (&self.0.context, Kernel::Collective(*collective));
        let exchange = admit(context, &kernel).and_then(|()| Exchange::new(context, self, collective));
        let exchange =
            self.agree(exchange, |rank| GpuError::OutOfMemory(format!("rank {rank} could not prepare")))?;
        let implementation = Implementation {
            library: context.platform.vendor().pick(["rccl", "nccl"]).to_owned(),
            version: context.platform.ccl()?.version()?,
        };
        Prepared::new(context, &kernel, Box::new(exchange), implementation)
    }

    /// Every rank's `value`, in order of rank.
    pub fn gather(&self, value: f64) -> Result<Vec<f64>> {
        let (stream, mailbox) = (&self.0.context.communication, self.0.mailbox.address());
        stream.upload(mailbox, &value.to_le_bytes())?;
        self.queue_barrier()?;
        let bytes = stream.download(mailbox + 16, 8 * self.size())?;
        Ok(bytes.as_chunks().0.iter().map(|&value| f64::from_le_bytes(value)).collect())
    }

    /// Fails on all ranks if `outcome` failed on any, so that none goes on to wait for the others.
    pub(crate) fn agree<T>(&self, outcome: Result<T>, elsewhere: impl Fn(usize) -> GpuError) -> Result<T> {
        let failures = self.gather(f64::from(outcome.is_err()));
        let value = outcome?;
        failures?.iter().position(|&failed| failed != 0.0).map_or(Ok(value), |rank| Err(elsewhere(rank)))
    }

    /// Queues a tiny all-gather of the mailbox, which no rank leaves before all have reached it.
    pub(crate) fn queue_barrier(&self) -> Result<()> {
        let mailbox = self.0.mailbox.address();
        self.queue(CollectiveOp::AllGather, mailbox, mailbox + 16, VALUES_IN_F64)
    }

    pub(crate) fn queue(&self, op: CollectiveOp, from: Address, to: Address, count: u64) -> Result<()> {
        self.0.communicator.run(op, from, to, count, &self.0.context.communication)
    }
}
