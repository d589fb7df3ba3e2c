//! RCCL and NCCL, which share their names.

use std::ffi::{c_char, c_int};

use super::runtime::RawStream;
use super::{Address, Status};
use crate::GpuError;
use crate::ffi::borrowed_text;

handles! {
    RawComm = [ncclComm_t, ncclComm_t];
}

constants! {
    BF16 = [ncclBfloat16 = 9];
    SUM = [ncclSum = 0];
}

#[repr(C)]
pub struct ncclUniqueId {
    pub internal: [u8; 128],
}

functions! {
    Ccl {
        fn version_number(version: *mut c_int) -> Status = [ncclGetVersion, ncclGetVersion];
        fn error_text(code: c_int) -> *const c_char = [ncclGetErrorString, ncclGetErrorString];
        fn last_error(comm: RawComm) -> *const c_char = [ncclGetLastError, ncclGetLastError];
        fn unique_id(id: *mut ncclUniqueId) -> Status = [ncclGetUniqueId, ncclGetUniqueId];
        fn init_rank(comm: *mut RawComm, size: c_int, id: ncclUniqueId, rank: c_int) -> Status
            = [ncclCommInitRank, ncclCommInitRank];
        fn destroy(comm: RawComm) -> Status = [ncclCommDestroy, ncclCommDestroy];
        fn group_start() -> Status = [ncclGroupStart, ncclGroupStart];
        fn group_end() -> Status = [ncclGroupEnd, ncclGroupEnd];
        fn all_reduce(
            from: Address, to: Address, count: usize, data_type: c_int, op: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclAllReduce, ncclAllReduce];
        fn reduce_scatter(
            from: Address, to: Address, count: usize, data_type: c_int, op: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclReduceScatter, ncclReduceScatter];
        fn all_gather(
            from: Address, to: Address, count: usize, data_type: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclAllGather, ncclAllGather];
        fn all_to_all(
            from: Address, to: Address, count: usize, data_type: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclAlltoAll, ncclAlltoAll];
        fn older_all_to_all(
            from: Address, to: Address, count: usize, data_type: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclAllToAll, _];
        fn broadcast(
            from: Address, to: Address, count: usize, data_type: c_int, root: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclBroadcast, ncclBroadcast];
        fn send(
            from: Address, count: usize, data_type: c_int, peer: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclSend, ncclSend];
        fn receive(
            to: Address, count: usize, data_type: c_int, peer: c_int, comm: RawComm, stream: RawStream,
        ) -> Status = [ncclRecv, ncclRecv];
    }
}

impl Ccl {
    fn failure(&self, symbol: &str, code: c_int) -> GpuError {
        let text = unsafe { borrowed_text(self.error_text(code)) };
        let detail = unsafe { borrowed_text(self.last_error(RawComm::default())) };
        GpuError::Failed(format!("{symbol} returned {text} ({code}) {detail}").trim_end().to_owned())
    }
}
