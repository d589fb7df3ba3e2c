//! Reports on inference.
