//! A bounds-checked door to the `gemm` crate, which offers only raw pointers.

use gemm::Parallelism;

/// A matrix inside a slice, without padding.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    rows: usize,
    cols: usize,
    row_major: bool,
}

impl<'a> Matrix<'a> {
    /// The first `rows` rows of row-major `values`.
    pub fn new(values: &'a [f32], rows: usize, cols: usize) -> Self {
        let length = rows.checked_mul(cols).expect("a matrix fits in memory");
        Self { values: &values[..length], rows, cols, row_major: true }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_major: !self.row_major, ..self }
    }

    pub fn at(&self, row: usize, col: usize) -> f32 {
        let (row_stride, col_stride) = self.strides();
        self.values[row * row_stride + col * col_stride]
    }

    fn strides(&self) -> (usize, usize) {
        if self.row_major { (self.cols, 1) } else { (1, self.rows) }
    }
}

#[derive(Clone, Copy)]
pub struct Product {
    pub scale: f32,
    /// Adds to the output instead of replacing it.
    pub accumulate: bool,
}

impl Product {
    pub const PLAIN: Self = Self { scale: 1.0, accumulate: false };
    pub const ADDED: Self = Self { accumulate: true, ..Self::PLAIN };

    pub const fn scaled(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// Writes `a b` to the start of row-major `out`.
    #[allow(unsafe_code)]
    pub fn run(self, out: &mut [f32], a: Matrix, b: Matrix) {
        assert_eq!(a.cols, b.rows);
        assert!(a.rows.checked_mul(b.cols).is_some_and(|length| length <= out.len()));
        let ((a_row, a_col), (b_row, b_col)) = (a.strides(), b.strides());
        // SAFETY: each `Matrix` holds exactly rows x cols values at these strides, `out` was checked
        // above, and it cannot overlap the inputs because it is borrowed exclusively.
        unsafe {
            gemm::gemm(
                a.rows,
                b.cols,
                a.cols,
                out.as_mut_ptr(),
                1,
                b.cols as isize,
                self.accumulate,
                a.values.as_ptr(),
                a_col as isize,
                a_row as isize,
                b.values.as_ptr(),
                b_col as isize,
                b_row as isize,
                1.0,
                self.scale,
                false,
                false,
                false,
                Parallelism::None,
            );
        }
    }
}

/// A dot product in independent lanes, so that it compiles to vector instructions.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multiplies_transposes_and_accumulates() {
        let a = Matrix::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2, 3);
        let mut out = [1.0; 4];
        Product::ADDED.scaled(2.0).run(&mut out, a, a.transposed());
        assert_eq!(out, [29.0, 65.0, 65.0, 155.0]);
    }
}
