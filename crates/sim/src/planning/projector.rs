//! Projects any layout on one system.

use std::sync::Arc;

use flopcast_core::{InputError, System};
use flopcast_cost::Costs;
use flopcast_model::{Job, Plan};

use crate::training::{Calibration, Projection, project_with};

/// One system with its profiles and anchors.
#[derive(Clone, Copy)]
pub struct Projector<'a> {
    /// Built on the system with the overrides of the job's `cluster` applied.
    pub costs: &'a Costs,
    pub calibration: &'a Calibration,
}

impl Projector<'_> {
    pub fn system(&self) -> &System {
        self.costs.system()
    }

    pub fn plan(&self, job: &Job) -> Result<Plan, InputError> {
        job.model.validate()?;
        job.cluster.apply(self.system().clone())?;
        Plan::of_checked_model(job, Arc::new(self.system().clone()))
    }

    pub fn projected(&self, plan: Plan) -> (Plan, Projection) {
        let projection = self.project(&plan);
        (plan, projection)
    }

    pub fn project(&self, plan: &Plan) -> Projection {
        project_with(plan, self.costs, self.calibration)
    }
}
