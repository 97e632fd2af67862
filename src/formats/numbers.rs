//! Numbers as C prints them, and as spreadsheets save them.

use regex::Regex;
use std::sync::LazyLock;

/// A number as C's `%e` prints it, with a sign and two digits in the exponent.
pub fn scientific(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$e}");
    let Some((digits, exponent)) = text.split_once('e') else {
        return text;
    };
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[0-9]{1,3}(?:(?:,[0-9]{3})+|(?:\.[0-9]{3})+|(?:[\s'’_][0-9]{3})+)(?:[.,]0{1,2})?$")
});
static DECIMAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([0-9]+)(?:[.,]([0-9]*))?(?:[eE]\+?([0-9]{1,2}))?$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub const ROUNDED: &str = "has been rounded, as a spreadsheet does to long numbers, and its last digits are lost. Use the \
    file that the profiler wrote";

/// A number that may have a fraction. `None` for what C prints after a division by zero. The error completes a
/// sentence that starts with the text.
pub fn decimal(text: &str, has_decimal_commas: bool) -> Result<Option<f64>, &'static str> {
    let (decimal_mark, group_mark) = if has_decimal_commas {
        (',', '.')
    } else {
        ('.', ',')
    };
    let text = text.trim();
    let whole_part = text.split(decimal_mark).next().unwrap_or_default();
    let plain = if GROUPED.is_match(whole_part) {
        text.replace(
            |mark: char| mark == group_mark || mark.is_whitespace() || "'’_".contains(mark),
            "",
        )
    } else {
        text.into()
    };
    let plain = plain.replace(',', ".");
    if whole_number(&plain) == Err(ROUNDED) {
        return Err(ROUNDED);
    }
    let number: f64 = plain.parse().or(Err("is not a number"))?;
    Ok(number.is_finite().then_some(number))
}

/// A whole number, however it was written. The error completes a sentence that starts with the text.
pub fn whole_number(text: &str) -> Result<u64, &'static str> {
    match whole_part(text)? {
        (whole, Fraction::None) => Ok(whole),
        _ => Err(NOT_ONE),
    }
}

/// A time to the nearest nanosecond. rocprof-compute's times are means, and so have fractions.
pub fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    let (whole, fraction) = whole_part(text)?;
    Ok(whole.saturating_add((fraction == Fraction::HalfOrMore).into()))
}

const NOT_ONE: &str = "is not a whole number";

#[derive(PartialEq)]
enum Fraction {
    None,
    LessThanHalf,
    HalfOrMore,
}

/// The digits are read one by one, since a time has more of them than a float holds.
fn whole_part(text: &str) -> Result<(u64, Fraction), &'static str> {
    let without_fraction =
        |whole: Option<u64>| whole.map(|whole| (whole, Fraction::None)).ok_or(NOT_ONE);
    if let Ok(plain) = text.parse() {
        return Ok((plain, Fraction::None));
    }
    let text = text
        .trim()
        .trim_start_matches(['\'', '=', '+'])
        .trim_matches('"');
    if let Some(hexadecimal) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        return without_fraction(u64::from_str_radix(hexadecimal, 16).ok());
    }
    if GROUPED.is_match(text) {
        let groups: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).collect();
        if groups[1..] == ["000"] && text.contains(['.', ',']) {
            return Err(
                "may be a whole number or a thousand times that. Save the file without separators in numbers",
            );
        }
        let whole = groups
            .iter()
            .enumerate()
            .filter(|(index, group)| *index == 0 || group.len() == 3);
        return without_fraction(
            whole
                .map(|(_, group)| *group)
                .collect::<String>()
                .parse()
                .ok(),
        );
    }
    let parts = DECIMAL.captures(text).ok_or(NOT_ONE)?;
    let fraction = parts.get(2).map_or("", |digits| digits.as_str());
    let exponent = parts
        .get(3)
        .map_or(Ok(0), |digits| digits.as_str().parse())
        .or(Err(NOT_ONE))?;
    let (shifted, rest) = fraction.split_at_checked(exponent).ok_or(ROUNDED)?;
    let fraction = match rest.trim_end_matches('0') {
        "" => Fraction::None,
        digits if digits < "5" => Fraction::LessThanHalf,
        _ => Fraction::HalfOrMore,
    };
    let whole = format!("{}{shifted}", &parts[1]).parse().or(Err(NOT_ONE))?;
    Ok((whole, fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exponents_are_as_in_c() {
        assert_eq!(
            [
                scientific(70_019_405.0, 3),
                scientific(0.0, 8),
                scientific(0.00123, 3)
            ],
            ["7.002e+07", "0.00000000e+00", "1.230e-03"]
        );
    }

    #[test]
    fn a_whole_number_in_any_dress() {
        for text in [
            "1234567",
            " 1234567 ",
            "1,234,567",
            "1.234.567",
            "1 234 567",
            "1\u{202f}234\u{202f}567",
            "1'234'567",
            "1234567.0",
            "1234567,00",
            "1,234,567.00",
            "1.234567E+6",
            "1,234567e06",
            "'1234567",
            "=\"1234567\"",
            "0x12d687",
        ] {
            assert_eq!(whole_number(text), Ok(1_234_567), "{text}");
        }
    }

    #[test]
    fn a_fraction_under_either_decimal_mark() {
        for (text, has_decimal_commas, expected) in [
            ("16384.000000", false, Some(16384.0)),
            ("32.669", false, Some(32.669)),
            ("1,048,576.5", false, Some(1_048_576.5)),
            ("16,384", false, Some(16384.0)),
            ("6.25000000e-01", false, Some(0.625)),
            ("0.00000000e+00", false, Some(0.0)),
            ("32,669", true, Some(32.669)),
            ("1.048.576,5", true, Some(1_048_576.5)),
            ("32.669323", true, Some(32.669323)),
            ("nan", false, None),
        ] {
            assert_eq!(decimal(text, has_decimal_commas), Ok(expected), "{text}");
        }
        assert_eq!(decimal("1.31E+05", false), Err(ROUNDED));
        assert_eq!(decimal("many", false), Err("is not a number"));
    }

    #[test]
    fn what_is_not_certain_is_refused() {
        assert!(whole_number("1.62068E+14").unwrap_err().contains("rounded"));
        assert!(
            whole_number("64.000")
                .unwrap_err()
                .contains("a thousand times")
        );
        for text in ["", "-1", "1.5", "12,34", "N/A", "99999999999999999999"] {
            assert_eq!(whole_number(text), Err("is not a whole number"), "{text}");
        }
    }
}
