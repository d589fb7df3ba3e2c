//! Number formats.

use crate::keyword_enum;

keyword_enum! {
    pub enum DType {
        Fp32 = "fp32" | "float32",
        Bf16 = "bf16" | "bfloat16",
        Fp16 = "fp16" | "float16",
        /// E4M3 with a scale for each tensor or row, in the device's own encoding (FNUZ or OCP).
        Fp8 = "fp8",
        /// E4M3 with a scale for each 32 values.
        Mxfp8 = "mxfp8",
        Int8 = "int8",
    }
}

impl DType {
    /// Bytes of one value, without scales.
    pub const fn bytes(self) -> u64 {
        match self {
            Self::Fp32 => 4,
            Self::Bf16 | Self::Fp16 => 2,
            Self::Fp8 | Self::Mxfp8 | Self::Int8 => 1,
        }
    }

    pub const fn is_8_bit(self) -> bool {
        self.bytes() == 1
    }

    /// The format of a GEMM's output and of everything between GEMMs: 8-bit types are inputs only.
    pub const fn widened(self) -> Self {
        if self.is_8_bit() { Self::Bf16 } else { self }
    }
}
