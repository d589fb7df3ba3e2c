//! Conversions between the SI units used inside and the units shown to people.

pub const KIB: f64 = 1024.0;
pub const MIB: f64 = KIB * KIB;
pub const GIB: f64 = MIB * KIB;
pub const GIGA: f64 = 1e9;
pub const TERA: f64 = 1e12;
/// Seconds in a microsecond.
pub const MICROSECOND: f64 = 1e-6;
pub const HOUR_S: f64 = 3600.0;
pub const DAY_S: f64 = 24.0 * HOUR_S;
