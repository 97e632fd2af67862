//! Numbers for people: three significant digits, and only ASCII, since logs are read in any locale.

use std::time::Duration;

/// Picks the unit in which `value` rounds to less than a thousand.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = if unit == 0 {
        0
    } else {
        usize::from(value < 99.95) + usize::from(value < 9.995)
    };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(ns: u64) -> String {
    scaled(ns as f64, 1000.0, &["ns", "us", "ms", "s"])
}

/// A time that may be a fraction of a nanosecond.
pub fn fine_time(ns: f64) -> String {
    if ns >= 999.5 {
        return time(ns as u64);
    }
    let decimals = (2.0 - ns.max(1e-3).log10().floor()) as usize;
    format!("{ns:.decimals$} ns")
}

pub fn bytes(bytes: u64) -> String {
    scaled(
        bytes as f64,
        1024.0,
        &["B", "KiB", "MiB", "GiB", "TiB", "PiB"],
    )
}

pub fn rate(bytes_per_second: f64) -> String {
    scaled(
        bytes_per_second,
        1000.0,
        &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"],
    )
}

/// A count that may be huge, such as `16.8 M`.
pub fn amount(count: f64) -> String {
    scaled(count, 1000.0, &["", "k", "M", "G", "T", "P"])
        .trim_end()
        .into()
}

pub fn flop_rate(operations_per_second: f64) -> String {
    scaled(
        operations_per_second,
        1000.0,
        &[
            "FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s",
        ],
    )
}

/// A whole number in full, and any other with at least three significant digits.
pub fn decimal(number: f64) -> String {
    if number >= 0.0 && (number.fract() == 0.0 || number >= 99.95) {
        return count(number.round() as u64);
    }
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{number:.decimals$}")
}

/// A part of one, in percent.
pub fn share(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

/// Reads `2` or `2%` as a fraction.
pub fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent
        .map(|percent| percent / 100.0)
        .ok_or("it must be a percentage, such as 2 or 0.5")
}

/// A bare number is of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text
            .parse::<jiff::SignedDuration>()
            .ok()
            .and_then(|signed| signed.try_into().ok()),
    };
    duration.ok_or("it must be a time, such as 90, 50ms or 10m")
}

pub fn energy(joules: f64) -> String {
    scaled(joules * 1000.0, 1000.0, &["mJ", "J", "kJ", "MJ", "GJ"])
}

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// Such as `1 call` or `1,000 calls`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ss") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// Such as `a, b and c`.
pub fn listed(items: &[impl std::borrow::Borrow<str>]) -> String {
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => {
            format!("{} and {}", others.join(", "), last.borrow())
        }
        _ => items.concat(),
    }
}

pub fn percent(part: u64, whole: u64) -> String {
    if whole == 0 {
        "-".into()
    } else {
        format!("{:.1}%", 100.0 * part as f64 / whole as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_gives_a_fourth_digit() {
        let times = [
            0,
            999,
            1000,
            9_996,
            99_949,
            999_499,
            999_500,
            7_200_000_000_000,
        ]
        .map(time);
        assert_eq!(
            times,
            [
                "0 ns", "999 ns", "1.00 us", "10.0 us", "99.9 us", "999 us", "1.00 ms", "7200 s"
            ]
        );
        assert_eq!(
            [8, 1000, 1 << 20].map(bytes),
            ["8 B", "0.98 KiB", "1.00 MiB"]
        );
        assert_eq!(
            [0, 999, 1000, 1_234_567].map(count),
            ["0", "999", "1,000", "1,234,567"]
        );
    }
}
