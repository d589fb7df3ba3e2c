//! The two GPU stacks.

use flopcast_core::keyword_enum;

keyword_enum! {
    pub enum Vendor {
        Rocm = "rocm",
        Cuda = "cuda",
    }
}

impl Vendor {
    /// Variables that a measuring process needs from its start, unless the user has set them.
    pub fn worker_environment(self) -> &'static [(&'static str, &'static str)] {
        // Without it, recent RCCL aborts on gfx942 with older firmware.
        self.pick([&[("HSA_NO_SCRATCH_RECLAIM", "1")], &[]])
    }

    /// This vendor's half of a pair, which always lists ROCm first.
    pub(crate) fn pick<T>(self, [rocm, cuda]: [T; 2]) -> T {
        match self {
            Self::Rocm => rocm,
            Self::Cuda => cuda,
        }
    }
}
