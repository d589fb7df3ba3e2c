//! From a draft and flags to a job, or to the list of what is missing.

use std::collections::BTreeMap;

use flopcast_core::{InputError, System};
use flopcast_model::job::{Cluster, Measured, Run};
use flopcast_model::{Architecture, Job};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::draft::BatchRule;
use super::{Draft, Overrides, load_system, model, schema, system};
use crate::document::{Settings, Source, Table, typed};

const SHAPE_KEYS: [&str; 4] =
    ["model.num_layers", "model.hidden_size", "model.num_attention_heads", "model.vocab_size"];

/// A job with everything that commands need to know about how it was read.
#[derive(Debug, Clone)]
pub struct LoadedJob {
    pub job: Job,
    /// As its file and `--set system.` keys say, before the overrides of `job.cluster`.
    pub system: System,
    pub file: Option<String>,
    pub warnings: Vec<String>,
    /// Where the value of each stated key, such as `parallel.tp`, came from.
    pub provenance: BTreeMap<String, Source>,
    /// For a log or a run file: the run as it really ran, before overrides.
    pub measured_run: Option<Run>,
}

impl LoadedJob {
    /// Adds to an `error` about a key of the job the file or flag that set the key.
    pub fn blame(&self, error: InputError) -> InputError {
        match (error.key.as_ref().and_then(|key| self.provenance.get(key)), &self.file) {
            (Some(source), _) => source.blame(error),
            (None, Some(file)) => error.in_file(file),
            (None, None) => error,
        }
    }
}

/// As much of a job as a file and flags give.
#[derive(Debug, Clone)]
pub struct Reading {
    /// The kind of file, in words.
    pub format: Option<&'static str>,
    /// The job's tables, each with the keys that are known.
    pub tables: Table,
    pub model: Option<Architecture>,
    pub provenance: BTreeMap<String, Source>,
    pub measured: Option<Measured>,
    pub warnings: Vec<String>,
    /// The keys without which there is no job.
    pub missing: Vec<&'static str>,
    /// The job, or the request for what is missing.
    pub loaded: Result<LoadedJob, InputError>,
}

impl Draft {
    pub fn load(self, overrides: &Overrides) -> Result<LoadedJob, InputError> {
        self.resolve(overrides)?.loaded
    }

    /// Fails on a bad value, but not on a missing one.
    pub fn resolve(mut self, overrides: &Overrides) -> Result<Reading, InputError> {
        let (of_run, of_job) = overrides.split();
        of_run.apply(&mut self)?;
        let as_run = self.measured.is_some().then(|| self.clone());
        of_job.apply(&mut self)?;
        let run = as_run.map(|as_run| as_run.into_run_beside(&mut self)).transpose()?;
        let mut reading = self.finish()?;
        if let (Ok(loaded), Some(run)) = (&mut reading.loaded, run) {
            match run {
                Ok(run) => loaded.measured_run = Some(run),
                Err(error) => reading.loaded = Err(error),
            }
        }
        Ok(reading)
    }

    /// The measured run. What its file leaves out is taken from `target`, which is told so.
    pub(super) fn into_run_beside(
        mut self,
        target: &mut Self,
    ) -> Result<Result<Run, InputError>, InputError> {
        let borrowed = self.clone().finish()?.missing;
        let mut named = Vec::new();
        for key in borrowed {
            let matches = |name: &str| name == key || (key == "model" && name.starts_with("model."));
            for (name, setting) in target.settings.iter().filter(|(name, _)| matches(name)) {
                self.set(name, setting.value.clone(), &setting.source);
            }
            named.extend((key != "model" && target.settings.has(key)).then_some(key));
        }
        if !named.is_empty() {
            target.warn(format!(
                "{} does not state {}, so the measured run is taken to match this job there; if it did not, add \
                 --set run.{}=...",
                self.file.as_deref().unwrap_or("the run"),
                named.join(", "),
                named[0],
            ));
        }
        Ok(self.into_run())
    }

    pub(super) fn into_run(self) -> Result<Run, InputError> {
        let (id, measured) =
            (self.file.clone().unwrap_or_default(), self.measured.clone().unwrap_or_default());
        Ok(Run { id, family: String::new(), job: self.finish()?.loaded?.job, measured, peer: None })
    }

    fn finish(mut self) -> Result<Reading, InputError> {
        let system = self.fill_gaps()?;
        self.settings.take_prefixed("system.");
        let missing = self.missing();
        let mut tables = self.settings.to_table();
        if self.is_serving {
            tables.entry("serving").or_insert_with(|| Table::new().into());
        }
        let model = self.tidy::<Architecture>(&mut tables, "model", &SHAPE_KEYS)?;
        self.tidy::<Cluster>(&mut tables, "cluster", &["cluster.system", "cluster.gpus"])?;
        self.tidy::<flopcast_model::job::Training>(&mut tables, "training", &[])?;
        self.tidy::<flopcast_model::job::Serving>(&mut tables, "serving", &[])?;
        self.tidy::<flopcast_model::job::Parallel>(&mut tables, "parallel", &[])?;
        let provenance: BTreeMap<_, _> =
            self.settings.iter().map(|(key, setting)| (key.to_owned(), setting.source.clone())).collect();
        let loaded = match system.filter(|_| missing.is_empty()) {
            Some(system) => Ok(LoadedJob {
                job: typed("", &tables.clone().into())?,
                system,
                file: self.file.clone(),
                warnings: self.warnings.clone(),
                provenance: provenance.clone(),
                measured_run: None,
            }),
            None => Err(self.ask_for(&missing)),
        };
        let Self { format, measured, warnings, .. } = self;
        Ok(Reading { format, tables, model, provenance, measured, warnings, missing, loaded })
    }

    /// Sets the keys that follow from others, and loads the system.
    fn fill_gaps(&mut self) -> Result<Option<System>, InputError> {
        self.settings.fill_from(self.fallbacks.clone());
        model::expand_patterns(&mut self.settings)?;
        let changes = self.settings.clone().take_prefixed("system.");
        let mut system = None;
        if let Some(name) = self.settings.get::<String>("cluster.system")? {
            let loaded = load_system(&name).map_err(|error| self.blame_system(error))?;
            if !system::is_system_file(&name, "".as_ref()) {
                let source = self.settings.remove("cluster.system").map(|setting| setting.source);
                self.settings.insert("cluster.system", loaded.name.as_str(), source.unwrap_or_default());
            }
            system =
                Some(system::with_changes(loaded, &changes).map_err(|error| self.settings.blame(error))?);
        }
        if self.fewest_nodes && !self.settings.has("cluster.gpus") {
            let node = self
                .settings
                .get("cluster.gpus_per_node")?
                .or(system.as_ref().map(|system| system.node.gpus));
            let gpus = fewest_gpus(&self.settings, node.unwrap_or(8))?;
            self.set("cluster.gpus", gpus, &Source::named("the fewest nodes that hold the layout"));
        }
        if let Some((batch, source)) = self.global_batch_by_rule()? {
            self.set("training.global_batch_size", batch, &source);
        }
        Ok(system)
    }

    fn blame_system(&self, mut error: InputError) -> InputError {
        if error.file.is_none() {
            error.key = Some("cluster.system".to_owned());
            error = self.settings.blame(error);
        }
        error
    }

    fn global_batch_by_rule(&self) -> Result<Option<(u64, Source)>, InputError> {
        let Some((rule, source)) = &self.batch_rule else { return Ok(None) };
        let per_replica = match *rule {
            BatchRule::PerReplica(sequences) => Some(sequences),
            BatchRule::MicroBatches(count) => {
                self.settings.get::<u64>("training.micro_batch_size")?.map(|size| size.saturating_mul(count))
            }
        };
        let gpus = self.settings.get::<u64>("cluster.gpus")?;
        let replica = product(&self.settings, &["parallel.tp", "parallel.pp", "parallel.cp"])?;
        let batch = gpus.zip(per_replica).map(|(gpus, each)| (gpus / replica).max(1).saturating_mul(each));
        Ok(batch
            .filter(|_| !self.settings.has("training.global_batch_size"))
            .map(|batch| (batch, source.clone())))
    }

    fn missing(&self) -> Vec<&'static str> {
        let mut keys = if SHAPE_KEYS[..3].iter().any(|key| self.settings.has(key)) {
            SHAPE_KEYS.to_vec()
        } else {
            vec!["model"]
        };
        keys.extend(["cluster.system", "cluster.gpus"]);
        if self.measured.as_ref().is_some_and(|_| !self.is_serving) {
            keys.push("training.seq_length");
        }
        keys.extend(&self.required);
        let mut missing = Vec::new();
        for key in keys {
            if !self.settings.has(key) && !missing.contains(&key) {
                missing.push(key);
            }
        }
        missing
    }

    fn ask_for(&self, missing: &[&str]) -> InputError {
        let flags: Vec<String> = missing.iter().map(|key| flag_for(key)).collect();
        let problem = if missing.len() == 1 { "is missing" } else { "are missing" };
        let error = InputError::new(missing.join(", "), problem, format!("add {}", flags.join(" ")));
        InputError { file: self.file.clone(), ..error }
    }

    /// Checks a table and rewrites it in its usual order and spelling. Gives it if no `required` key is missing.
    fn tidy<T: DeserializeOwned + serde::Serialize>(
        &self,
        tables: &mut Table,
        name: &str,
        required: &[&str],
    ) -> Result<Option<T>, InputError> {
        let Some(Value::Object(table)) = tables.get_mut(name) else { return Ok(None) };
        let absent: Vec<&str> =
            required.iter().filter(|key| !self.settings.has(key)).map(|key| &key[name.len() + 1..]).collect();
        table.extend(absent.iter().map(|key| ((*key).to_owned(), 1.into())));
        let checked: T = typed(name, &std::mem::take(table).into()).map_err(|error| self.explain(error))?;
        if let Ok(Value::Object(tidied)) = serde_json::to_value(&checked) {
            table.extend(tidied.into_iter().filter(|(key, _)| !absent.contains(&key.as_str())));
        }
        Ok(absent.is_empty().then_some(checked))
    }

    fn explain(&self, mut error: InputError) -> InputError {
        let key = error.key.as_deref().and_then(|key| key.rsplit('.').next());
        if error.problem == "unknown key"
            && let Some(advice) = key.and_then(schema::home_of)
        {
            error.fix = advice;
        }
        self.settings.blame(error)
    }
}

fn flag_for(key: &str) -> String {
    match key.split_once('.').map_or(key, |(_, name)| name) {
        name @ ("model" | "system") => format!("--{name} NAME"),
        name @ ("gpus" | "tp" | "pp" | "seq_length" | "micro_batch_size" | "global_batch_size") => {
            format!("--{} N", name.replace('_', "-"))
        }
        _ => format!("--set {key}=N"),
    }
}

fn product(settings: &Settings, keys: &[&str]) -> Result<u64, InputError> {
    keys.iter().try_fold(1u64, |all, key| Ok(all.saturating_mul(settings.get(key)?.unwrap_or(1).max(1))))
}

fn fewest_gpus(settings: &Settings, node: u64) -> Result<u64, InputError> {
    let dense = product(settings, &["parallel.tp", "parallel.cp", "parallel.pp"])?;
    let expert_tp = settings.first_of(&["parallel.etp", "parallel.tp"]);
    let experts = product(settings, &["parallel.ep", expert_tp, "parallel.pp"])?;
    Ok([dense, experts, node.max(1)].into_iter().fold(1, least_common_multiple))
}

fn least_common_multiple(a: u64, b: u64) -> u64 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}
