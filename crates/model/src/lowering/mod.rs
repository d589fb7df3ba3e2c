//! Lowers each block of a model to the operators that one GPU runs, at their sharded shapes.

mod attention;
mod builder;
mod ends;
mod experts;
mod linear;
mod mlp;
mod operator;
mod pointwise;
mod recompute;
mod shard;
#[cfg(test)]
mod tests;

pub use operator::{Call, Lane, Module, Operator, Overlap, Route, Weights, Work};
pub use shard::{Group, ModuleSet, Phase, Shard};

use crate::{Architecture, LayerKind};
use builder::Builder;

/// The parts that a pipeline stage is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BlockKind {
    Embedding,
    Layer {
        kind: LayerKind,
        /// Keeps only its input, and runs again before its backward pass.
        recomputed: bool,
    },
    /// One depth of multi-token prediction, with its own pass through the output layer.
    Prediction,
    /// The final norm, the output layer and the loss.
    Head,
}

impl BlockKind {
    pub const fn layer(kind: LayerKind) -> Self {
        Self::Layer { kind, recomputed: false }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub kind: BlockKind,
    /// In the order of the forward pass.
    pub operators: Vec<Operator>,
}

/// The operators of one block for one micro-batch. `model` must be valid.
pub fn lower(model: &Architecture, shard: &Shard, kind: BlockKind) -> Block {
    let mut builder = Builder::new(model, shard);
    match kind {
        BlockKind::Embedding => builder.embedding(),
        BlockKind::Layer { kind, recomputed } => builder.layer(kind, recomputed),
        BlockKind::Prediction => builder.prediction(),
        BlockKind::Head => builder.head(),
    }
    Block { kind, operators: builder.finish() }
}

impl Builder<'_> {
    fn layer(&mut self, kind: LayerKind, recomputed: bool) {
        let first = self.operators.len();
        let norms = self.model.norms_in_layer();

        self.module = Module::Attention;
        self.input_norm();
        self.attention(kind.windowed);
        self.close_branch(norms == 4);

        self.module = if kind.experts { Module::Router } else { Module::Mlp };
        if norms > 1 {
            self.input_norm();
        }
        match self.model.experts().filter(|_| kind.experts) {
            Some(experts) => self.mixture_of_experts(experts),
            None => self.dense_mlp(),
        }
        self.close_branch(norms == 4);

        self.recompute_layer(first, recomputed);
    }

    fn close_branch(&mut self, with_norm: bool) {
        if with_norm {
            self.hidden_norm("post_norm");
        }
        self.residual();
    }
}
