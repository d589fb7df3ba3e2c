//! Compiling device code.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use super::raw::compiler::*;
use super::{log_failure, output, until_nul};
use crate::{GpuError, Result};

impl Compiler {
    pub fn version(&self) -> Result<String> {
        let (mut major, mut minor) = (0, 0);
        unsafe { self.version_numbers(&mut major, &mut minor) }?;
        Ok(format!("{major}.{minor}"))
    }

    /// Gives machine code, which needs no further compiling by a driver that may be older, and the log.
    pub fn compile(&self, source: &str, options: &[String]) -> Result<(Vec<u8>, String)> {
        let terminated = |text: &str| CString::new(text).unwrap_or_default();
        let source = terminated(source);
        let mut program = output(|program| unsafe {
            self.create(program, source.as_ptr(), c"flopcast.cu".as_ptr(), 0, ptr::null(), ptr::null())
        })?;
        let owned: Vec<CString> = options.iter().map(|option| terminated(option)).collect();
        let pointers: Vec<*const c_char> = owned.iter().map(|option| option.as_ptr()).collect();
        let built = unsafe { self.build(program, pointers.len() as c_int, pointers.as_ptr()) };
        let log = until_nul(&self.fetch(program, Self::log_size, Self::log).unwrap_or_default());
        let code = built.and_then(|()| self.fetch(program, Self::code_size, Self::code));
        log_failure(unsafe { self.destroy(&mut program) });
        match code {
            Ok(code) => Ok((code, log)),
            Err(error) => Err(GpuError::Failed(format!("{error} with {}\n{log}", options.join(" ")))),
        }
    }

    fn fetch(
        &self,
        program: RawProgram,
        size: unsafe fn(&Self, RawProgram, *mut usize) -> Result<()>,
        copy: unsafe fn(&Self, RawProgram, *mut c_char) -> Result<()>,
    ) -> Result<Vec<u8>> {
        // One more, since hiprtc's size of a log leaves out the terminator.
        let mut bytes = vec![0u8; output(|bytes| unsafe { size(self, program, bytes) })? + 1];
        unsafe { copy(self, program, bytes.as_mut_ptr().cast()) }.map(|()| bytes)
    }
}
