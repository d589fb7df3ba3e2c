//! Figures as people read them. Inputs are in SI units: seconds, bytes, FLOPs, fractions.

use flopcast_core::units::{GIB, GIGA, TERA};

/// Stands for a figure that is absent, or is not a finite number.
pub const MISSING: &str = "-";

/// Three significant digits, or all the whole ones: `0.0123`, `4.50`, `12,346`.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if size == 0.0 {
        return "0".to_owned();
    }
    if size.is_finite() && !(1e-6..1e15).contains(&size) {
        return format!("{value:.2e}");
    }
    // The factor moves 9.996 into the next decade, where it will be once rounded.
    let decimals = 2.0 - (size / 0.9995).log10().floor();
    fixed(value, decimals.max(0.0) as usize)
}

/// So many decimals, with thousands grouped: `1,234.50`.
pub fn fixed(value: f64, decimals: usize) -> String {
    if !value.is_finite() {
        return MISSING.to_owned();
    }
    let digits = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let negative = value < 0.0 && digits.contains(|c| matches!(c, '1'..='9'));
    format!("{}{}{fraction}", if negative { "-" } else { "" }, grouped(whole))
}

/// An exact count: `70,553,706,496`.
pub fn count(value: impl TryInto<u128>) -> String {
    value.try_into().map_or_else(|_| MISSING.to_owned(), |value| grouped(&value.to_string()))
}

/// A count with its noun: `1 GPU`, `1,024 GPUs`.
pub fn counted(value: impl TryInto<u128>, noun: &str) -> String {
    let count = count(value);
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A large count of parameters or tokens: `70.6B`, `15.0T`.
pub fn compact(value: f64) -> String {
    if value.abs() < 1e3 && value.fract() == 0.0 {
        return fixed(value, 0);
    }
    scaled(value, &[(1.0, ""), (1e3, "K"), (1e6, "M"), (1e9, "B"), (1e12, "T")])
}

/// `850 µs`, `13.7 s`, `4.20 h`, `54.1 days`.
pub fn duration(seconds: f64) -> String {
    match seconds.abs() {
        0.0 => "0 s".to_owned(),
        ..600.0 => scaled(seconds, &[(1e-9, " ns"), (1e-6, " µs"), (1e-3, " ms"), (1.0, " s")]),
        ..7200.0 => scaled(seconds, &[(60.0, " min")]),
        ..172_800.0 => scaled(seconds, &[(3600.0, " h")]),
        _ => scaled(seconds, &[(86_400.0, " days")]),
    }
}

/// `512 B`, `1.50 MiB`; a whole number of units has no decimals, as in `64 MiB`.
pub fn bytes(bytes: f64) -> String {
    let names = [" B", " KiB", " MiB", " GiB", " TiB", " PiB"];
    let power = (bytes.abs().log2() / 10.0).clamp(0.0, 5.0) as usize;
    let value = bytes / 1024f64.powi(power as i32);
    with_unit(if value.fract() == 0.0 { fixed(value, 0) } else { number(value) }, names[power])
}

/// Bytes always in GiB, for columns that are compared: `143.2 GiB`.
pub fn gib(bytes: f64) -> String {
    with_unit(fixed(bytes / GIB, 1), " GiB")
}

/// Always in TFLOP/s, as GPUs are compared: `612 TFLOP/s`.
pub fn flop_rate(flops_per_s: f64) -> String {
    with_unit(number(flops_per_s / TERA), " TFLOP/s")
}

/// Always in GB/s, as links are compared: `316 GB/s`.
pub fn bandwidth(bytes_per_s: f64) -> String {
    with_unit(number(bytes_per_s / GIGA), " GB/s")
}

/// With an SI prefix: `si(2.5e6, "Wh")` is `2.50 MWh`.
pub fn si(value: f64, unit: &str) -> String {
    let prefixes = [
        (1.0, " "),
        (1e3, " k"),
        (1e6, " M"),
        (1e9, " G"),
        (1e12, " T"),
        (1e15, " P"),
        (1e18, " E"),
        (1e21, " Z"),
        (1e24, " Y"),
    ];
    with_unit(scaled(value, &prefixes), unit)
}

/// `41.2%` for 0.412.
pub fn percent(fraction: f64) -> String {
    with_unit(fixed(fraction * 100.0, 1), "%")
}

/// A change, always signed: `+3.1%` for 0.031.
pub fn change(fraction: f64) -> String {
    let text = percent(fraction);
    if text.starts_with('-') { text } else { format!("+{text}") }
}

/// `1.80×`.
pub fn ratio(value: f64) -> String {
    with_unit(fixed(value, 2), "×")
}

/// `$2.50`, `$48,200`, `$12.4M`.
pub fn usd(dollars: f64) -> String {
    let amount = match dollars.abs() {
        size @ (0.0 | 0.1..100.0) => fixed(size, 2),
        size @ ..1e6 => number(size),
        size if size.is_finite() => compact(size),
        _ => return MISSING.to_owned(),
    };
    format!("{}${amount}", if dollars < 0.0 { "-" } else { "" })
}

/// `value` formatted by `format`, or a dash.
pub fn optional<T>(value: Option<T>, format: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| MISSING.to_owned(), format)
}

/// In the largest of the ascending `units` that leaves at least 1 once rounded.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, name) = units.iter().rfind(|(size, _)| value.abs() >= size * 0.9995).unwrap_or(&units[0]);
    with_unit(number(value / size), name)
}

fn with_unit(figure: String, unit: &str) -> String {
    if figure == MISSING { figure } else { figure + unit }
}

fn grouped(digits: &str) -> String {
    let mut text = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.01234, 4.5, 9.996, 99.96, -12_345.6, 3e20].map(number);
        assert_eq!(shown, ["0", "0.0123", "4.50", "10.0", "100", "-12,346", "3.00e20"]);
    }

    #[test]
    fn units_change_where_rounding_would_reach_a_thousand() {
        let shown = [8.5e-4, 0.99996, 13.7, 900.0, 15_120.0, 4_674_240.0].map(duration);
        assert_eq!(shown, ["850 µs", "1.00 s", "13.7 s", "15.0 min", "4.20 h", "54.1 days"]);
        assert_eq!([12.0, 999_960.0, 70.55e9 + 4e6].map(compact), ["12", "1.00M", "70.6B"]);
        assert_eq!([0.0, 512.0, 1_572_864.0, 64.0 * GIB].map(bytes), ["0 B", "512 B", "1.50 MiB", "64 GiB"]);
        assert_eq!(si(2.5e6, "Wh"), "2.50 MWh");
    }

    #[test]
    fn counts_money_and_changes() {
        assert_eq!(count(70_553_706_496_u64), "70,553,706,496");
        assert_eq!([counted(1, "GPU"), counted(1024, "GPU")], ["1 GPU", "1,024 GPUs"]);
        assert_eq!([0.0042, 2.5, 48_200.4, -12.4e6].map(usd), ["$0.00420", "$2.50", "$48,200", "-$12.4M"]);
        assert_eq!([0.031, -0.2, -1e-9].map(change), ["+3.1%", "-20.0%", "+0.0%"]);
    }

    #[test]
    fn nothing_shows_nan_or_infinity() {
        for format in
            [number, compact, duration, bytes, gib, flop_rate, bandwidth, percent, change, ratio, usd]
        {
            assert_eq!([f64::NAN, f64::INFINITY].map(format), [MISSING; 2]);
        }
    }
}
