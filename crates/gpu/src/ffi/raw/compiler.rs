//! hiprtc and NVRTC.

use std::ffi::{c_char, c_int};

use super::Status;
use crate::GpuError;
use crate::ffi::borrowed_text;

handles! {
    RawProgram = [hiprtcProgram, nvrtcProgram];
}

functions! {
    Compiler {
        fn version_numbers(major: *mut c_int, minor: *mut c_int) -> Status = [hiprtcVersion, nvrtcVersion];
        fn error_text(code: c_int) -> *const c_char = [hiprtcGetErrorString, nvrtcGetErrorString];
        fn create(
            program: *mut RawProgram, source: *const c_char, name: *const c_char,
            header_count: c_int, headers: *const *const c_char, header_names: *const *const c_char,
        ) -> Status = [hiprtcCreateProgram, nvrtcCreateProgram];
        fn destroy(program: *mut RawProgram) -> Status = [hiprtcDestroyProgram, nvrtcDestroyProgram];
        fn build(program: RawProgram, option_count: c_int, options: *const *const c_char) -> Status
            = [hiprtcCompileProgram, nvrtcCompileProgram];
        fn log_size(program: RawProgram, bytes: *mut usize) -> Status = [hiprtcGetProgramLogSize, nvrtcGetProgramLogSize];
        fn log(program: RawProgram, log: *mut c_char) -> Status = [hiprtcGetProgramLog, nvrtcGetProgramLog];
        fn code_size(program: RawProgram, bytes: *mut usize) -> Status = [hiprtcGetCodeSize, nvrtcGetCUBINSize];
        fn code(program: RawProgram, code: *mut c_char) -> Status = [hiprtcGetCode, nvrtcGetCUBIN];
    }
}

impl Compiler {
    fn failure(&self, symbol: &str, code: c_int) -> GpuError {
        let text = unsafe { borrowed_text(self.error_text(code)) };
        GpuError::Failed(format!("{symbol} returned {text} ({code})"))
    }
}
