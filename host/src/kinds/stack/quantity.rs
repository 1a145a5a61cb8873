//! Kubernetes quantities, such as `250m` and `1.5Gi`.

/// A quantity, multiplied by `scale` and rounded.
pub fn parse(text: &str, scale: f64) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let power = |suffixes: [&str; 6], base: f64| {
        let mut powers = suffixes.into_iter().zip(1..);
        powers.find_map(|(it, power)| (it == suffix).then(|| base.powi(power)))
    };
    let factor = match suffix {
        "" => 1.0,
        "m" => 1e-3,
        _ => power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1024.0)
            .or(power(["k", "M", "G", "T", "P", "E"], 1000.0))?,
    };
    let number = number.parse::<f64>().ok().filter(|it| *it >= 0.0)?;
    Some((number * factor * scale).round() as u64)
}

#[cfg(test)]
mod fuzz {
    use super::parse;
    use crate::fuzz::fuzz_text;

    #[test]
    fn a_quantity_is_its_number_times_its_unit() {
        fuzz_text(&["1.5Gi", "250m", "2k", "12e3", "4096"], |text| {
            let (whole, thousandths) = (parse(text, 1.0)?, parse(text, 1000.0).unwrap());
            assert!(whole <= thousandths);
            for (suffix, unit) in [("", 1), ("k", 1000), ("Ki", 1 << 10), ("Gi", 1 << 30)] {
                let count = text
                    .strip_suffix(suffix)
                    .and_then(|it| it.parse::<u32>().ok());
                assert!(count.is_none_or(|count| whole == u64::from(count) * unit));
            }
            Some(())
        });
    }
}
