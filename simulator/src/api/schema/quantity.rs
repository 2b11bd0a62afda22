//! Resource quantities, which the server stores in a canonical spelling: `0.5` becomes `500m`.

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
pub(crate) const NANOS: i128 = 1_000_000_000;

#[derive(PartialEq)]
enum Notation {
    Decimal,
    Binary,
    Exponent,
}

/// The amount in billionths, rounded away from zero.
pub(crate) fn nanos(text: &str) -> Option<i128> {
    parse(text).map(|(amount, _)| amount)
}

pub(super) fn canonical(text: &str) -> Option<String> {
    parse(text).and_then(|(amount, notation)| spell(amount, notation))
}

/// A list of resources counts in thousandths at the finest.
pub(super) fn in_thousandths(text: &str) -> Option<String> {
    const STEP: i128 = NANOS / 1000;
    let (amount, notation) = parse(text)?;
    spell((amount / STEP + (amount % STEP).signum()).checked_mul(STEP)?, notation)
}

/// An amount in billionths, in the notation of another quantity.
pub(crate) fn spell_like(amount: i128, example: &str) -> String {
    spell(amount, parse(example).map_or(Notation::Decimal, |it| it.1)).unwrap_or_default()
}

fn spell(mut amount: i128, notation: Notation) -> Option<String> {
    if amount == 0 {
        return Some("0".into());
    }
    if notation == Notation::Binary && amount % NANOS == 0 && amount.abs() >= 1024 * NANOS {
        let (mut units, mut suffix) = (amount / NANOS, "");
        for next in BINARY {
            if units % 1024 != 0 {
                break;
            }
            (units, suffix) = (units / 1024, next);
        }
        return Some(format!("{units}{suffix}"));
    }
    let mut step = 0;
    while amount % 1000 == 0 && step + 1 < DECIMAL.len() {
        (amount, step) = (amount / 1000, step + 1);
    }
    Some(match (notation, DECIMAL[step]) {
        (Notation::Exponent, suffix) if !suffix.is_empty() => {
            format!("{amount}e{}", step as i32 * 3 - 9)
        }
        (_, suffix) => format!("{amount}{suffix}"),
    })
}

fn parse(text: &str) -> Option<(i128, Notation)> {
    let text = text.trim();
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix);
    let (exponent, notation) = if let Some(step) = position(&DECIMAL) {
        (step as i32 * 3 - 9, Notation::Decimal)
    } else if let Some(step) = position(&BINARY) {
        digits = digits.checked_mul(1024_i128.pow(step as u32 + 1))?;
        (0, Notation::Binary)
    } else {
        (suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(), Notation::Exponent)
    };
    let shift = exponent + 9 - i32::try_from(fraction.len()).ok()?;
    let scale = 10_i128.checked_pow(shift.unsigned_abs())?;
    let amount = if shift >= 0 {
        digits.checked_mul(scale)?
    } else {
        digits / scale + (digits % scale).signum()
    };
    (amount != i128::MIN).then_some((amount, notation))
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("0.5", Some("500m"))]
    #[case("1000m", Some("1"))]
    #[case("1.5Gi", Some("1536Mi"))]
    #[case("1024Mi", Some("1Gi"))]
    #[case("2000", Some("2k"))]
    #[case("12e6", Some("12e6"))]
    #[case("0Gi", Some("0"))]
    #[case("1GB", None)]
    #[case("1e999", None)]
    #[case("", None)]
    fn spelling_is_canonical(#[case] text: &str, #[case] canonical: Option<&str>) {
        assert_eq!(super::canonical(text).as_deref(), canonical);
    }
}
