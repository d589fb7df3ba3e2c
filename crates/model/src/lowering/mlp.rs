//! The dense MLP, which shared and routed experts are built from too.

use super::builder::Builder;
use super::linear::{Linear, Split};
use super::operator::Role;
use crate::job::RecomputeModule;

impl Builder<'_> {
    pub fn dense_mlp(&mut self) {
        self.checkpoint(RecomputeModule::Mlp, self.hidden_bytes(), |builder| {
            builder.tensor_parallel_mlp(builder.model.ffn_size(), true);
        });
    }

    /// An MLP of `ffn_size` split over the tensor-parallel group, with or without collectives of its own.
    pub fn tensor_parallel_mlp(&mut self, ffn_size: u64, communicates: bool) {
        let (hidden, width) = (self.model.hidden_size, ffn_size.div_ceil(self.shard.tp));
        let (column, row) =
            if communicates { (Split::Column, Split::Row) } else { (Split::Local, Split::Local) };
        self.widen(self.describe("up", column, hidden, width));
        self.activation(self.shard.tokens(), width);
        self.linear(self.describe("down", row, width, hidden));
    }

    /// The projection to `up.outputs`, twice over for a gated MLP.
    pub fn widen(&mut self, up: Linear) {
        let parts = [("gate", up.outputs), ("up", up.outputs)];
        let parts = if self.model.swiglu { &parts[..] } else { &parts[1..] };
        self.projections(Linear { role: Role::WideProduct, ..up }, parts);
    }
}
