//! The manual, held against the product.

#[path = "../common/mod.rs"]
mod common;

mod commands;
mod figures;
mod links;

use std::path::PathBuf;

/// The README and every page under `docs`, each with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let root = common::repository();
    let in_docs = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = in_docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    paths.chain([root.join("README.md")]).map(read).collect()
}
