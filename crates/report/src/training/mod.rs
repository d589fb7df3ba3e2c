//! Reports on one training job.
