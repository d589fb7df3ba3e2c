//! Finding one install of ROCm or CUDA, and the libraries in it.

use std::env;
use std::path::{Path, PathBuf};

use crate::ffi::Library;
use crate::{GpuError, Result, Vendor};

/// Library folders under a root: the vendor's layout, Debian's, and that of the vendor's Python wheels.
const FOLDERS: [&[&str]; 2] = [
    &["lib", "lib64", "lib/ARCH-linux-gnu", "core/lib", "core-*/lib", "_rocm_sdk_*/lib"],
    &["lib64", "lib", "lib/ARCH-linux-gnu", "targets/*/lib", "*/lib"],
];
const ROOT_VARIABLES: [&[&str]; 2] = [&["ROCM_PATH"], &["CUDA_PATH", "CUDA_HOME"]];
const USUAL_ROOTS: [&[&str]; 2] =
    [&["/opt/rocm", "/opt/rocm-*", "/usr"], &["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda", "/usr"]];
/// Roots under the prefix of a Python, for machines whose only install came with PyTorch.
const PYTHON_ROOTS: [&[&str]; 2] =
    [&["lib/python3*/*-packages", "lib/python3*/*-packages/torch"], &["lib/python3*/*-packages/nvidia"]];
/// The library that makes a folder an install.
const LANDMARK: [&str; 2] = ["libamdhip64", "libnvrtc"];
/// NVIDIA ships these apart from the toolkit, so the system's loader may supply them.
const SHIPPED_APART: [&str; 3] = ["libcuda.so.1", "libnvidia-ml.so.1", "libnccl.so.2"];

pub struct Install {
    vendor: Vendor,
    root: Option<PathBuf>,
    /// The patterns searched for a library: those of `root`, or of every candidate if none was an install.
    folders: Vec<String>,
}

impl Install {
    /// The install at `root`, else the one that the environment names, else the first in the usual places.
    pub fn find(vendor: Vendor, root: Option<&Path>) -> Self {
        let named = root.map(Path::to_owned).or_else(|| variables(vendor.pick(ROOT_VARIABLES)).next());
        if let Some(root) = named {
            return Self::at(vendor, root);
        }
        let in_python = python_prefixes()
            .into_iter()
            .flat_map(|prefix| vendor.pick(PYTHON_ROOTS).iter().map(move |folder| under(&prefix, folder)));
        let usual = vendor.pick(USUAL_ROOTS).iter().map(|&root| root.to_owned());
        Self::first_of(vendor, usual.chain(in_python).collect())
    }

    fn first_of(vendor: Vendor, roots: Vec<String>) -> Self {
        let mut installs =
            roots.iter().flat_map(|root| newest_first(root)).map(|root| Self::at(vendor, root));
        installs.find(|install| install.locate(vendor.pick(LANDMARK)).is_some()).unwrap_or_else(|| {
            let folders = roots.iter().map(|root| format!("{root}/lib*")).collect();
            Self { vendor, root: None, folders }
        })
    }

    fn at(vendor: Vendor, root: PathBuf) -> Self {
        let own = |folder: &&str| under(&root, &folder.replace("ARCH", env::consts::ARCH));
        let folders = vendor.pick(FOLDERS).iter().map(own).collect();
        Self { vendor, root: Some(root), folders }
    }

    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Unversioned links come only with development packages, so any version is accepted.
    fn locate(&self, name: &str) -> Option<PathBuf> {
        self.root.as_ref()?;
        let folders = self.folders.iter().flat_map(|folder| newest_first(folder));
        let patterns =
            folders.flat_map(|folder| [".so", ".so.*"].map(|end| under(&folder, &format!("{name}{end}"))));
        patterns.flat_map(|pattern| newest_first(&pattern)).find(|path| path.is_file())
    }

    /// Loads a library such as `libhipblaslt`.
    pub fn load(&self, name: &str) -> Result<Library> {
        let missing = |tried| GpuError::Missing { library: name.to_owned(), tried };
        if let Some(path) = self.locate(name) {
            return Library::open(self.vendor, &path).map_err(|why| missing(vec![why]));
        }
        let mut tried: Vec<String> =
            self.folders.iter().map(|folder| format!("{folder}/{name}.so*")).collect();
        if let Some(file) = SHIPPED_APART.iter().find(|file| file.split('.').next() == Some(name)) {
            match Library::open(self.vendor, Path::new(file)) {
                Ok(library) => return Ok(library),
                Err(why) => tried.push(format!("the system's search path for {why}")),
            }
        }
        Err(missing(tried))
    }

    /// Loads a dependency first, if the install has it, so that `LD_LIBRARY_PATH` cannot supply another's.
    pub fn preload(&self, name: &str) {
        if let Err(error) = self.load(name) {
            tracing::debug!("leaving {name} to the system's loader: {error}");
        }
    }
}

fn variables(names: &[&str]) -> impl Iterator<Item = PathBuf> {
    names.iter().filter_map(env::var_os).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The active environment, that of the first `python3` on the path, and where pip installs outside of one.
fn python_prefixes() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).find(|folder| folder.join("python3").is_file());
    let mut prefixes: Vec<PathBuf> = variables(&["VIRTUAL_ENV", "CONDA_PREFIX"])
        .chain(on_path.and_then(|folder| Some(folder.parent()?.to_owned())))
        .chain(variables(&["HOME"]).map(|home| home.join(".local")))
        .chain([PathBuf::from("/usr/local")])
        .collect();
    prefixes.dedup();
    prefixes
}

fn under(folder: &Path, pattern: &str) -> String {
    format!("{}/{pattern}", glob::Pattern::escape(folder.to_string_lossy().trim_end_matches('/')))
}

/// The paths that match, ordered by the numbers in them, so that 6.10 comes before 6.4.
fn newest_first(pattern: &str) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = glob::glob(pattern).into_iter().flatten().flatten().collect();
    paths.sort_by_cached_key(|path| {
        let text = path.to_string_lossy();
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        std::cmp::Reverse(numbers.collect::<Vec<u64>>())
    });
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap();
        for path in files.iter().map(|file| root.path().join(file)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        root
    }

    #[test]
    fn the_newest_install_supplies_every_library() {
        let opt = tree(&[
            "rocm-6.4.0/lib/libamdhip64.so.6",
            "rocm-6.4.0/lib/librccl.so.1",
            "rocm-6.10.0/lib/libamdhip64.so.6",
            "rocm-7.0.0/share/leftover",
        ]);
        let install = Install::first_of(Vendor::Rocm, vec![under(opt.path(), "rocm-*")]);
        assert_eq!(install.root(), Some(opt.path().join("rocm-6.10.0").as_path()));
        let message = install.load("librccl").err().unwrap().to_string();
        assert!(
            message.contains("rocm-6.10.0/lib/librccl.so*") && message.contains("--rocm-path"),
            "{message}"
        );
    }

    #[test]
    fn wheels_are_searched_and_similar_names_are_not_confused() {
        let root = tree(&["cuda_nvrtc/lib/libnvrtc-builtins.so.12.9", "cuda_nvrtc/lib/libnvrtc.so.12"]);
        let install = Install::find(Vendor::Cuda, Some(root.path()));
        assert_eq!(install.locate("libnvrtc"), Some(root.path().join("cuda_nvrtc/lib/libnvrtc.so.12")));
    }

    #[test]
    fn libraries_for_another_processor_are_passed_over() {
        let own = format!("lib/{}-linux-gnu/libcuda.so.1", env::consts::ARCH);
        let root = tree(&["lib/i386-linux-gnu/libcuda.so.1", &own]);
        let install = Install::find(Vendor::Cuda, Some(root.path()));
        assert_eq!(install.locate("libcuda"), Some(root.path().join(own)));
    }

    #[test]
    fn a_file_that_does_not_load_is_named_with_the_reason() {
        let root = tree(&["lib/libamdhip64.so.7"]);
        let error = Install::find(Vendor::Rocm, Some(root.path())).load("libamdhip64").err().unwrap();
        assert!(error.to_string().contains("lib/libamdhip64.so.7: file too short"), "{error}");
    }
}
