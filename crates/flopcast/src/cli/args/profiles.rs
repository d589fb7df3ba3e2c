//! The `--profile` flag.
