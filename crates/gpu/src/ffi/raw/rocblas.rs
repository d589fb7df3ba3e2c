//! rocBLAS.

use std::ffi::{c_char, c_int, c_void};

use super::runtime::RawStream;
use super::{Address, Status};
use crate::GpuError;
use crate::ffi::borrowed_text;

handles! {
    RawRocblas = [rocblas_handle, _];
}

constants! {
    NOT_IMPLEMENTED = [rocblas_status_not_implemented = 2, _];
    MEMORY_ERROR = [rocblas_status_memory_error = 5, _];
    AS_STORED = [rocblas_operation_none = 111, _];
    TRANSPOSED = [rocblas_operation_transpose = 112, _];
    F16 = [rocblas_datatype_f16_r = 150, _];
    F32 = [rocblas_datatype_f32_r = 151, _];
    BF16 = [rocblas_datatype_bf16_r = 168, _];
    STANDARD_ALGORITHM = [rocblas_gemm_algo_standard = 0, _];
}

functions! {
    Rocblas {
        fn version_text(text: *mut c_char, length: usize) -> Status = [rocblas_get_version_string, _];
        fn status_text(code: c_int) -> *const c_char = [rocblas_status_to_string, _];
        fn create(handle: *mut RawRocblas) -> Status = [rocblas_create_handle, _];
        fn destroy(handle: RawRocblas) -> Status = [rocblas_destroy_handle, _];
        fn set_stream(handle: RawRocblas, stream: RawStream) -> Status = [rocblas_set_stream, _];
        fn gemm(
            handle: RawRocblas, transpose_a: c_int, transpose_b: c_int, m: c_int, n: c_int, k: c_int,
            alpha: *const c_void,
            a: Address, a_type: c_int, a_leading: c_int, a_stride: i64,
            b: Address, b_type: c_int, b_leading: c_int, b_stride: i64,
            beta: *const c_void,
            c: Address, c_type: c_int, c_leading: c_int, c_stride: i64,
            d: Address, d_type: c_int, d_leading: c_int, d_stride: i64,
            batch: c_int, compute_type: c_int, algorithm: c_int, solution: i32, flags: u32,
        ) -> Status = [rocblas_gemm_strided_batched_ex, _];
    }
}

impl Rocblas {
    fn failure(&self, symbol: &str, code: c_int) -> GpuError {
        let text = format!("{symbol} returned {} ({code})", unsafe { borrowed_text(self.status_text(code)) });
        match code {
            NOT_IMPLEMENTED => GpuError::Unsupported(text),
            MEMORY_ERROR => GpuError::OutOfMemory(text),
            _ => GpuError::Failed(text),
        }
    }
}
