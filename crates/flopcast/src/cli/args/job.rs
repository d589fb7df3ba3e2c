//! The job file and the flags that override it.

use std::path::PathBuf;

use flopcast_core::InputError;
pub use flopcast_import::job::LoadedJob;
use flopcast_import::job::{Draft, Overrides, ReadOptions, Reading};

use crate::cli::Failure;

/// Numbers stay text here, so that flags and files share one set of checks and messages.
#[derive(Debug, Clone, Default, PartialEq, clap::Args)]
pub struct JobArgs {
    /// A job file (TOML, YAML or JSON), a Primus experiment, a Megatron-LM script, a torchtitan or DeepSpeed
    /// configuration, a Hugging Face config.json, or a training log
    #[arg(value_name = "JOB")]
    pub job: Option<PathBuf>,
    /// A preset such as llama3.1-70b, or a Hugging Face config.json or its folder
    #[arg(long, help_heading = "Job")]
    pub model: Option<String>,
    /// A preset such as mi300x, or a system file
    #[arg(long, help_heading = "Job")]
    pub system: Option<String>,
    /// GPUs in all
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub gpus: Option<String>,
    /// Tensor-parallel size. Here and below, `auto` leaves the file's value out
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub tp: Option<String>,
    /// Pipeline ranks
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub pp: Option<String>,
    /// Model chunks on each pipeline rank
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub vpp: Option<String>,
    /// Context-parallel size
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub cp: Option<String>,
    /// Expert-parallel size
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub ep: Option<String>,
    /// Tokens in a sequence
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub seq_length: Option<String>,
    /// Sequences in one forward pass of one model replica
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub micro_batch_size: Option<String>,
    /// Sequences in one optimizer step
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Job")]
    pub global_batch_size: Option<String>,
    /// fp32, bf16, fp16, fp8, mxfp8 or int8
    #[arg(long, value_name = "FORMAT", help_heading = "Job")]
    pub precision: Option<String>,
    /// gpipe, 1f1b, interleaved, zb1p, zb2p, zbv, zbv-half, zbv-min or dualpipe; `project` and `memory` take `all`
    #[arg(long, value_name = "NAME", help_heading = "Job")]
    pub schedule: Option<String>,
    /// none, selective or full
    #[arg(long, value_name = "MODE", help_heading = "Job")]
    pub recompute: Option<String>,
    /// none, zero1, zero2 or fsdp
    #[arg(long, value_name = "MODE", help_heading = "Job")]
    pub sharding: Option<String>,
    /// Set any key of the job or its system, as in parallel.etp=1 or system.gpu.clock_mhz=1900
    #[arg(long, value_name = "TABLE.KEY=VALUE", help_heading = "Job")]
    pub set: Vec<String>,
    /// The Primus checkout with an experiment's presets, if it is not above the file
    #[arg(long, value_name = "FOLDER", help_heading = "Job")]
    pub primus_root: Option<PathBuf>,
}

impl JobArgs {
    /// Whether there is neither a file nor a flag.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn all_schedules(&self) -> bool {
        self.schedule.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case("all"))
    }

    /// Refuses `--schedule all`.
    pub fn load(&self) -> Result<LoadedJob, Failure> {
        Ok(self.read()?.loaded?)
    }

    /// Takes `--schedule all`, and then leaves the job's schedule as the file has it.
    pub fn load_for_any_schedule(&self) -> Result<LoadedJob, Failure> {
        Ok(self.draft()?.load(&self.overrides()?)?)
    }

    /// Like [`Self::load`], with a cluster for when neither the file nor a flag names one.
    pub fn load_with_default_cluster(&self, system: &str, gpus: u64) -> Result<LoadedJob, Failure> {
        self.load_with_defaults(&[("cluster.system", system), ("cluster.gpus", &gpus.to_string())])
    }

    /// Like [`Self::load`], with values for dotted keys that neither the file nor a flag gives.
    pub fn load_with_defaults(&self, defaults: &[(&str, &str)]) -> Result<LoadedJob, Failure> {
        self.refuse_all_schedules()?;
        let mut draft = self.draft()?;
        for (key, value) in defaults {
            draft.set_fallback(key, *value, "the command's default");
        }
        Ok(draft.load(&self.overrides()?)?)
    }

    /// As much of the job as there is, even if keys are missing.
    pub fn read(&self) -> Result<Reading, Failure> {
        self.refuse_all_schedules()?;
        Ok(self.draft()?.resolve(&self.overrides()?)?)
    }

    fn refuse_all_schedules(&self) -> Result<(), InputError> {
        if !self.all_schedules() {
            return Ok(());
        }
        Err(InputError::new("--schedule", "only `project` and `memory` take `all`", "name one schedule"))
    }

    fn draft(&self) -> Result<Draft, InputError> {
        let options = ReadOptions { primus_root: self.primus_root.clone(), ..ReadOptions::default() };
        self.job.as_ref().map_or_else(|| Ok(Draft::default()), |path| Draft::read(path, &options))
    }

    pub fn overrides(&self) -> Result<Overrides, InputError> {
        let schedule = self.schedule.clone().filter(|_| !self.all_schedules());
        let flags = [
            ("model", &self.model),
            ("cluster.system", &self.system),
            ("cluster.gpus", &self.gpus),
            ("parallel.tp", &self.tp),
            ("parallel.pp", &self.pp),
            ("parallel.vpp", &self.vpp),
            ("parallel.cp", &self.cp),
            ("parallel.ep", &self.ep),
            ("training.seq_length", &self.seq_length),
            ("training.micro_batch_size", &self.micro_batch_size),
            ("training.global_batch_size", &self.global_batch_size),
            ("precision", &self.precision),
            ("parallel.schedule", &schedule),
            ("training.recompute", &self.recompute),
            ("parallel.sharding", &self.sharding),
        ];
        let mut overrides = Overrides::default();
        for (key, text) in flags {
            if let Some(text) = text {
                let name = key.rsplit('.').next().unwrap_or(key).replace('_', "-");
                overrides.set(key, text, &format!("--{name}"))?;
            }
        }
        self.set.iter().try_for_each(|assignment| overrides.assign(assignment))?;
        Ok(overrides)
    }
}
