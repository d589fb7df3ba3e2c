//! One step of AdamW on fp32 master weights.

use crate::cpu::routine::{Probe, Routine, spread};
use crate::cpu::tensor::normal;

const BETAS: [f32; 2] = [0.9, 0.95];
const RATE: f32 = 0.1;
const DECAY: f32 = 0.1;
const EPSILON: f32 = 1e-8;
const FIRST_WEIGHT: f32 = 1.0;

/// The moments are the routine's inputs and outputs, since only they have the kernel's format.
pub struct Adam {
    weights: Vec<f32>,
    gradients: Vec<f32>,
    steps: i32,
}

impl Adam {
    pub fn new(length: usize) -> Self {
        Self { weights: vec![FIRST_WEIGHT; length], gradients: normal(length, 7), steps: 0 }
    }
}

impl Routine for Adam {
    fn lengths(&self) -> (Vec<usize>, Vec<usize>) {
        (vec![self.weights.len(); 2], vec![self.weights.len(); 2])
    }

    fn set_up(&mut self, inputs: &mut [Vec<f32>]) {
        inputs[1].iter_mut().for_each(|second| *second = second.abs());
    }

    fn run(&mut self, inputs: &[&[f32]], outputs: &mut [&mut [f32]]) {
        let [firsts, seconds] = outputs else { unreachable!("Adam has two moments") };
        let old = self.gradients.iter().zip(inputs[0].iter().zip(inputs[1]));
        let new = self.weights.iter_mut().zip(firsts.iter_mut().zip(seconds.iter_mut()));
        for ((gradient, (old_first, old_second)), (weight, (first, second))) in old.zip(new) {
            *first = BETAS[0] * old_first + (1.0 - BETAS[0]) * gradient;
            *second = BETAS[1] * old_second + (1.0 - BETAS[1]) * gradient * gradient;
            *weight -= RATE * (*first / (second.sqrt() + EPSILON) + DECAY * *weight);
        }
        self.steps = self.steps.saturating_add(1);
    }

    fn probes(&self, inputs: &[&[f32]], outputs: &[&[f32]]) -> Vec<Probe> {
        let [beta1, beta2, rate, decay] = [BETAS[0], BETAS[1], RATE, DECAY].map(f64::from);
        let kept = (1.0 - rate * decay).powi(self.steps);
        let mut pairs = Vec::new();
        for i in spread(self.weights.len()) {
            let [gradient, first, second] = [self.gradients[i], inputs[0][i], inputs[1][i]].map(f64::from);
            let first = beta1 * first + (1.0 - beta1) * gradient;
            let second = beta2 * second + (1.0 - beta2) * gradient * gradient;
            // Every step so far saw the same moments, so the weight follows a geometric series.
            let weight = f64::from(FIRST_WEIGHT) * kept - first / second.sqrt() * (1.0 - kept) / decay;
            pairs.extend([(outputs[0][i], first), (outputs[1][i], second), (self.weights[i], weight)]);
        }
        vec![Probe::new("the optimizer's state", pairs)]
    }
}
