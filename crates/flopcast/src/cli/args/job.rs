//! The JOB argument and the flags that override it.
