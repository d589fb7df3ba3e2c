//! Training logs.
