//! FP8 with four exponent bits and three mantissa bits.

use flopcast_core::keyword_enum;

keyword_enum! {
    pub enum Fp8Encoding {
        /// gfx942's: bias 8, no negative zero, and 0x80 for NaN.
        Fnuz = "fnuz",
        /// The Open Compute Project's, on gfx950 and NVIDIA: bias 7, and all ones for NaN.
        Ocp = "ocp",
    }
}

const SIGN: u8 = 0x80;

impl Fp8Encoding {
    pub const fn largest(self) -> f32 {
        match self {
            Self::Fnuz => 240.0,
            Self::Ocp => 448.0,
        }
    }

    const fn bias(self) -> u32 {
        match self {
            Self::Fnuz => 8,
            Self::Ocp => 7,
        }
    }

    /// The gap between subnormal values.
    fn step(self) -> f32 {
        1.0 / (4u32 << self.bias()) as f32
    }

    /// Rounds to the nearest value, ties to even, and saturates.
    pub fn encode(self, value: f32) -> u8 {
        if value.is_nan() {
            return if self == Self::Fnuz { SIGN } else { !SIGN };
        }
        let magnitude = value.abs().min(self.largest());
        let code = if magnitude < 8.0 * self.step() {
            (magnitude / self.step()).round_ties_even() as u8
        } else {
            let bits = magnitude.to_bits();
            (((bits + 0x7_ffff + (bits >> 20 & 1)) >> 20) - ((127 - self.bias()) << 3)) as u8
        };
        if value.is_sign_negative() && (code != 0 || self == Self::Ocp) { code | SIGN } else { code }
    }

    pub fn decode(self, code: u8) -> f32 {
        if matches!((self, code), (Self::Fnuz, SIGN) | (Self::Ocp, 0x7f | 0xff)) {
            return f32::NAN;
        }
        let (exponent, mantissa) = (code >> 3 & 0xf, u32::from(code & 7));
        let steps = if exponent == 0 { mantissa } else { (8 + mantissa) << (exponent - 1) };
        steps as f32 * if code & SIGN == 0 { self.step() } else { -self.step() }
    }
}

#[cfg(test)]
mod tests {
    use super::Fp8Encoding::{self, Fnuz, Ocp};

    #[test]
    fn landmarks_match_the_specifications() {
        assert_eq!(
            [0x01, 0x08, 0x38, 0x7e].map(|code| Ocp.decode(code)),
            [1.0 / 512.0, 1.0 / 64.0, 1.0, 448.0]
        );
        assert_eq!(
            [0x01, 0x08, 0x40, 0x7f].map(|code| Fnuz.decode(code)),
            [1.0 / 1024.0, 1.0 / 128.0, 1.0, 240.0]
        );
        let extremes = [f32::INFINITY, -1e9, -1e-9, f32::NAN];
        assert_eq!(extremes.map(|value| Ocp.encode(value)), [0x7e, 0xfe, 0x80, 0x7f]);
        assert_eq!(extremes.map(|value| Fnuz.encode(value)), [0x7f, 0xff, 0x00, 0x80]);
    }

    #[test]
    fn every_gap_rounds_to_nearest_with_ties_to_even() {
        for &encoding in Fp8Encoding::ALL {
            for low in 0..encoding.encode(f32::MAX) {
                let (below, above) = (encoding.decode(low), encoding.decode(low + 1));
                let middle = below.midpoint(above);
                let codes = [below, middle.next_down(), middle, middle.next_up()].map(|x| encoding.encode(x));
                assert_eq!(codes, [low, low, low + low % 2, low + 1], "{encoding} {below}");
                assert_eq!(encoding.decode(encoding.encode(-above)), -above);
            }
        }
    }
}
