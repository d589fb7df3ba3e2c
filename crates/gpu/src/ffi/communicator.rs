//! Collectives through RCCL and NCCL.

use std::ffi::c_int;
use std::fmt;
use std::str::FromStr;

use flopcast_core::CollectiveOp;
use serde::{Deserialize, Serialize};

use super::raw::ccl::*;
use super::{Address, Stream, log_failure, output};
use crate::Result;

/// What ranks need to find each other. It is written as hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GroupId([u8; 128]);

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for GroupId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits: Option<Vec<u32>> = text.trim().chars().map(|digit| digit.to_digit(16)).collect();
        let digits =
            digits.filter(|digits| digits.len() == 256).ok_or("a group id is 256 hexadecimal digits")?;
        Ok(Self(std::array::from_fn(|i| (digits[2 * i] * 16 + digits[2 * i + 1]) as u8)))
    }
}

impl From<GroupId> for String {
    fn from(id: GroupId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for GroupId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Ccl {
    pub fn version(&self) -> Result<String> {
        let number = output(|number| unsafe { self.version_number(number) })?;
        Ok(format!("{}.{}.{}", number / 10_000, number / 100 % 100, number % 100))
    }

    pub fn new_id(&self) -> Result<GroupId> {
        let mut id = ncclUniqueId { internal: [0; _] };
        unsafe { self.unique_id(&mut id) }.map(|()| GroupId(id.internal))
    }
}

pub struct Communicator {
    library: &'static Ccl,
    raw: RawComm,
    pub rank: u64,
    pub size: u64,
}

impl Communicator {
    /// Blocks until all `size` ranks have called it, each with its own device current.
    pub fn join(library: &'static Ccl, id: &GroupId, rank: c_int, size: c_int) -> Result<Self> {
        let raw =
            output(|comm| unsafe { library.init_rank(comm, size, ncclUniqueId { internal: id.0 }, rank) })?;
        Ok(Self { library, raw, rank: rank as u64, size: size as u64 })
    }

    /// Queues a collective on bf16 values. Where it splits a buffer among the ranks, `count` is one rank's
    /// part. A broadcast starts from rank 0, and send/receive passes round the ring, as in rccl-tests.
    pub fn run(
        &self,
        op: CollectiveOp,
        from: Address,
        to: Address,
        count: u64,
        stream: &Stream,
    ) -> Result<()> {
        let (library, comm, values, raw) = (self.library, self.raw, count as usize, stream.raw);
        match op {
            CollectiveOp::AllReduce => unsafe { library.all_reduce(from, to, values, BF16, SUM, comm, raw) },
            CollectiveOp::ReduceScatter => unsafe {
                library.reduce_scatter(from, to, values, BF16, SUM, comm, raw)
            },
            CollectiveOp::AllGather => unsafe { library.all_gather(from, to, values, BF16, comm, raw) },
            CollectiveOp::Broadcast => unsafe { library.broadcast(from, to, values, BF16, 0, comm, raw) },
            CollectiveOp::AllToAll if library.all_to_all.is_some() => unsafe {
                library.all_to_all(from, to, values, BF16, comm, raw)
            },
            CollectiveOp::AllToAll if library.older_all_to_all.is_some() => unsafe {
                library.older_all_to_all(from, to, values, BF16, comm, raw)
            },
            CollectiveOp::AllToAll => {
                let parts =
                    (0..self.size).map(|peer| [from, to].map(|buffer| (buffer + 2 * peer * count, peer)));
                self.exchange(parts, values, stream)
            }
            CollectiveOp::SendRecv => {
                let (next, previous) = ((self.rank + 1) % self.size, (self.rank + self.size - 1) % self.size);
                self.exchange([[(from, next), (to, previous)]], values, stream)
            }
        }
    }

    /// Issues pairs of a send and a receive, each an address and a peer, as one operation.
    fn exchange(
        &self,
        pairs: impl IntoIterator<Item = [(Address, u64); 2]>,
        count: usize,
        stream: &Stream,
    ) -> Result<()> {
        unsafe { self.library.group_start() }?;
        let queued = pairs.into_iter().try_for_each(|[(from, receiver), (to, sender)]| unsafe {
            self.library.send(from, count, BF16, receiver as c_int, self.raw, stream.raw)?;
            self.library.receive(to, count, BF16, sender as c_int, self.raw, stream.raw)
        });
        queued.and(unsafe { self.library.group_end() })
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        log_failure(unsafe { self.library.destroy(self.raw) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_survives_as_text_and_a_partly_written_one_is_refused() {
        let id = GroupId(std::array::from_fn(|i| (i * 2) as u8));
        assert_eq!(format!("{id}\n").parse(), Ok(id.clone()));
        for bad in ["", &id.to_string()[..254], &"é".repeat(256)] {
            assert!(bad.parse::<GroupId>().is_err());
        }
    }
}
