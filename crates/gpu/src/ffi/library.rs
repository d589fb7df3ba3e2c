//! Shared libraries, opened at run time.

use std::error::Error;
use std::path::{Path, PathBuf};

use crate::Vendor;

pub struct Library {
    pub vendor: Vendor,
    pub path: PathBuf,
    /// Never closed: the vendors' libraries leave threads and exit handlers behind.
    handle: &'static libloading::Library,
}

impl Library {
    /// On failure, gives the loader's reason, which names the file.
    pub fn open(vendor: Vendor, path: &Path) -> Result<Self, String> {
        match unsafe { libloading::Library::new(path.as_os_str()) } {
            Ok(handle) => Ok(Self { vendor, path: path.to_owned(), handle: Box::leak(Box::new(handle)) }),
            Err(error) => {
                let why = error.source().map_or_else(|| error.to_string(), ToString::to_string);
                let file = path.display().to_string();
                Err(if why.starts_with(&file) { why } else { format!("{file}: {why}") })
            }
        }
    }

    /// # Safety
    /// `F` is the symbol's function pointer type.
    pub(super) unsafe fn function<F: Copy>(&self, symbol: &str) -> Option<F> {
        unsafe { self.handle.get::<F>(symbol) }.ok().map(|function| *function)
    }
}
