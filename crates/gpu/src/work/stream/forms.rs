//! The signature of each streaming kernel: its name, its tensors in order, and how threads cover them.

use flopcast_core::{Pass, Stream, StreamOp};

use crate::Fp8Encoding;
use crate::work::Element;
use crate::work::tensor::Contents;

/// The size of the table of angles, as in `kernels/tokens.hip`.
pub const ROPE_POSITIONS: u64 = 1024;
pub const ROPE_PAIRS: u64 = 64;

/// The part of a tensor that belongs to one row of the kernel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent {
    Row,
    /// A column of a `cols` x `rows` tensor.
    Transposed,
    /// The row that the kernel's indices name.
    Indexed,
    OnePerRow,
    /// One row that all rows share.
    Shared,
    Angles,
}

impl Extent {
    pub fn len(self, stream: &Stream) -> u64 {
        match self {
            Self::Row | Self::Transposed | Self::Indexed => stream.rows * stream.cols,
            Self::OnePerRow => stream.rows,
            Self::Shared => stream.cols,
            Self::Angles => stream.rows.min(ROPE_POSITIONS) * ROPE_PAIRS,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Operand {
    pub element: Element,
    pub extent: Extent,
    pub contents: Contents,
    pub written: bool,
}

impl Operand {
    pub fn is_read(&self) -> bool {
        self.contents != Contents::Output
    }
}

/// How threads cover the tensor.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Coverage {
    /// A thread for each pack, whatever its row.
    Flat,
    /// A thread for each square of packs.
    Squares,
    /// A team for each row.
    Rows,
}

pub struct Form {
    pub name: String,
    pub coverage: Coverage,
    pub operands: Vec<Operand>,
}

/// Whether the backward pass differs from the forward one.
pub fn has_backward_form(op: StreamOp) -> bool {
    use StreamOp::*;
    !matches!(op, Copy | Add | Cast | CastTranspose | Adam)
}

pub fn form_of(stream: &Stream, element: Element, fp8: Fp8Encoding) -> Form {
    use {Coverage::*, Pass::*, StreamOp::*};
    let near = |mean| Contents::Normal { mean, deviation: 0.1 };
    let x = Operand { element, extent: Extent::Row, contents: Contents::STANDARD, written: false };
    let y = Operand { contents: Contents::Output, written: true, ..x };
    let updated = Operand { written: true, ..x };
    let weight = Operand { extent: Extent::Shared, contents: near(1.0), ..x };
    let bias = Operand { extent: Extent::Shared, ..x };
    let narrow = Operand { element: Element::Fp8(fp8), ..y };
    let in_f32 = |operand| Operand { element: Element::F32, ..operand };
    let per_row = |operand| Operand { extent: Extent::OnePerRow, ..operand };
    let indexed = |operand| Operand { extent: Extent::Indexed, ..operand };
    let indices =
        |limit| per_row(Operand { element: Element::Index, contents: Contents::Indices { limit }, ..x });
    let (coverage, operands) = match (stream.op, stream.pass) {
        (Copy, _) | (Gelu, Forward) => (Flat, vec![x, y]),
        (Add, _) | (Swiglu, Forward) | (Gelu, Backward) => (Flat, vec![x, x, y]),
        (Swiglu, Backward) => (Flat, vec![x, x, x, y, y]),
        (Cast, _) => (Flat, vec![x, narrow]),
        (CastTranspose, _) => (Squares, vec![x, narrow, Operand { extent: Extent::Transposed, ..narrow }]),
        (Dropout, Forward) => (Flat, vec![x, y, Operand { element: Element::Mask, ..y }]),
        (Dropout, Backward) => {
            (Flat, vec![x, Operand { element: Element::Mask, contents: Contents::Mask, ..x }, y])
        }
        (Adam, _) => {
            (Flat, vec![in_f32(x), in_f32(updated), updated, Operand { contents: near(1.0), ..updated }])
        }
        (RmsNorm, Forward) => (Rows, vec![x, weight, y]),
        (LayerNorm, Forward) => (Rows, vec![x, weight, bias, y]),
        (RmsNorm | LayerNorm, Backward) => (Rows, vec![x, weight, x, y]),
        (Rope, _) => (Rows, vec![x, Operand { extent: Extent::Angles, ..in_f32(x) }, y]),
        (Softmax, Forward) => (Rows, vec![x, y]),
        (Softmax, Backward) => (Rows, vec![x, x, y]),
        (CrossEntropy, Forward) => {
            (Rows, vec![x, indices(stream.cols), per_row(in_f32(y)), per_row(in_f32(y))])
        }
        // A log-sum above every logit keeps the values bounded however often they are overwritten.
        (CrossEntropy, Backward) => {
            (Rows, vec![updated, indices(stream.cols), per_row(Operand { contents: near(7.0), ..in_f32(x) })])
        }
        (Gather, Forward) => (Rows, vec![indexed(x), indices(stream.rows), y]),
        (Gather, Backward) => (Rows, vec![x, indices(stream.rows), indexed(updated)]),
    };
    let name = match stream.op {
        op if op != Rope && has_backward_form(op) => format!("{op}_{}", stream.pass),
        op => op.to_string(),
    };
    Form { name, coverage, operands }
}
