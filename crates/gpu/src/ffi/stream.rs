//! Device memory, streams, events and compiled kernels.

use std::ffi::{CString, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;

use super::raw::runtime::*;
use super::{Address, log_failure, output};
use crate::{GpuError, Result};

/// More than any of our kernels takes.
const MAX_PARAMETERS: usize = 12;

pub struct Buffer {
    runtime: &'static Runtime,
    address: Address,
    bytes: u64,
    on_one_thread: PhantomData<*const ()>,
}

impl Buffer {
    pub fn new(runtime: &'static Runtime, bytes: u64) -> Result<Self> {
        match output(|address| unsafe { runtime.allocate(address, bytes as usize) }) {
            Ok(address) => Ok(Self { runtime, address, bytes, on_one_thread: PhantomData }),
            Err(GpuError::OutOfMemory(why)) => Err(GpuError::OutOfMemory(format!("{why} for {bytes} bytes"))),
            Err(other) => Err(other),
        }
    }

    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        log_failure(unsafe { self.runtime.free(self.address) });
    }
}

pub struct Stream {
    runtime: &'static Runtime,
    pub(super) raw: RawStream,
}

impl Stream {
    pub fn new(runtime: &'static Runtime) -> Result<Self> {
        let flags = runtime.library.vendor.pick(STREAM_NON_BLOCKING) as c_uint;
        Ok(Self { runtime, raw: output(|stream| unsafe { runtime.stream_create(stream, flags) })? })
    }

    pub fn synchronize(&self) -> Result<()> {
        unsafe { self.runtime.stream_synchronize(self.raw) }
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        unsafe { self.runtime.event_record(event.raw, self.raw) }
    }

    /// Makes later work on this stream wait for the event's latest record.
    pub fn wait(&self, event: &Event) -> Result<()> {
        unsafe { self.runtime.stream_wait(self.raw, event.raw, 0) }
    }

    /// Copies after the queued work, and waits, since the copy borrows `bytes`.
    pub fn upload(&self, to: Address, bytes: &[u8]) -> Result<()> {
        unsafe { self.runtime.upload(to, bytes.as_ptr().cast(), bytes.len(), self.raw) }?;
        self.synchronize()
    }

    pub fn download(&self, from: Address, bytes: u64) -> Result<Vec<u8>> {
        let mut host = vec![0u8; bytes as usize];
        unsafe { self.runtime.download(host.as_mut_ptr().cast(), from, host.len(), self.raw) }?;
        self.synchronize().map(|()| host)
    }

    pub fn set_bytes(&self, to: Address, value: u8, bytes: u64) -> Result<()> {
        unsafe { self.runtime.set_bytes(to, value, bytes as usize, self.raw) }
    }

    /// Queues one of our kernels, all of whose parameters are 8 bytes wide.
    pub fn launch(&self, function: &Function, grid: Grid, parameters: &[u64]) -> Result<()> {
        // The runtime reads as many as the kernel declares, so every pointer must be valid.
        let mut values = [0u64; MAX_PARAMETERS];
        values[..parameters.len()].copy_from_slice(parameters);
        let mut pointers = values.each_mut().map(|value| ptr::from_mut(value).cast::<c_void>());
        let Grid { blocks, threads: [x, y] } = grid;
        let (pointers, no_extra) = (pointers.as_mut_ptr(), ptr::null_mut());
        unsafe { self.runtime.launch(function.raw, blocks, 1, 1, x, y, 1, 0, self.raw, pointers, no_extra) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        log_failure(unsafe { self.runtime.stream_destroy(self.raw) });
    }
}

pub struct Event {
    runtime: &'static Runtime,
    raw: RawEvent,
}

impl Event {
    pub fn for_timing(runtime: &'static Runtime) -> Result<Self> {
        Self::new(runtime, 0)
    }

    /// A cheaper event that only orders streams.
    pub fn for_ordering(runtime: &'static Runtime) -> Result<Self> {
        Self::new(runtime, runtime.library.vendor.pick(EVENT_WITHOUT_TIMING) as c_uint)
    }

    fn new(runtime: &'static Runtime, flags: c_uint) -> Result<Self> {
        Ok(Self { runtime, raw: output(|event| unsafe { runtime.event_create(event, flags) })? })
    }

    /// Waits for both events.
    pub fn seconds_since(&self, start: &Self) -> Result<f64> {
        for event in [self, start] {
            unsafe { self.runtime.event_synchronize(event.raw) }?;
        }
        let milliseconds =
            output(|elapsed| unsafe { self.runtime.event_elapsed(elapsed, start.raw, self.raw) })?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        log_failure(unsafe { self.runtime.event_destroy(self.raw) });
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grid {
    pub blocks: u32,
    pub threads: [u32; 2],
}

pub struct Module {
    runtime: &'static Runtime,
    raw: RawModule,
    /// HIP may read the image again when a kernel is first used.
    _image: Vec<u8>,
}

#[derive(Clone)]
pub struct Function {
    raw: RawFunction,
    _module: Rc<Module>,
}

impl Module {
    /// Loads what the compiler produced.
    pub fn load(runtime: &'static Runtime, image: Vec<u8>) -> Result<Rc<Self>> {
        let raw = output(|module| unsafe { runtime.module_load(module, image.as_ptr().cast()) })?;
        Ok(Rc::new(Self { runtime, raw, _image: image }))
    }

    pub fn function(self: &Rc<Self>, name: &str) -> Result<Function> {
        let name = CString::new(name).unwrap_or_default();
        let raw =
            output(|function| unsafe { self.runtime.module_function(function, self.raw, name.as_ptr()) })?;
        Ok(Function { raw, _module: Rc::clone(self) })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        log_failure(unsafe { self.runtime.module_unload(self.raw) });
    }
}
