//! Projects whether an LLM training job fits and how fast it runs, from one GPU's benchmarks or none.
