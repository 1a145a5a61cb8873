//! Parses and formats sizes in bytes.

use std::fmt;
use std::str::FromStr;

/// A number of bytes: `65536`, `64Ki` or `64 KiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

const UNITS: [(&str, usize); 3] = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];

impl Size {
    /// `count` kibibytes.
    pub const fn kib(count: usize) -> Self {
        Self(count << 10)
    }

    /// `count` mebibytes.
    pub const fn mib(count: usize) -> Self {
        Self(count << 20)
    }

    /// The number of bytes.
    pub const fn bytes(self) -> usize {
        self.0
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.into_iter().find(|&(_, unit)| self.0 >= unit) {
            Some((name, unit)) if self.0.is_multiple_of(unit) => {
                write!(f, "{} {name}", self.0 / unit)
            }
            Some((name, unit)) => write!(f, "{:.1} {name}", self.0 as f64 / unit as f64),
            None => write!(f, "{} B", self.0),
        }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let count = text[..text.len() - suffix.len()].parse::<usize>().ok();
        let unit = match suffix.trim() {
            "" | "B" => Some(1),
            suffix => UNITS
                .into_iter()
                .find(|(name, _)| suffix == *name || suffix == &name[..2])
                .map(|(_, unit)| unit),
        };
        let bytes = count.zip(unit).and_then(|(n, unit)| n.checked_mul(unit));
        bytes
            .map(Self)
            .ok_or("expected a whole number of bytes, such as 65536, 64Ki or 16Mi")
    }
}

#[cfg(test)]
mod fuzz {
    use super::Size;
    use crate::fuzz::fuzz_text;

    #[test]
    fn a_size_is_refused_or_reads_back_the_same() {
        fuzz_text(&["64 KiB", "16Mi", "17179869183Gi", "7B"], |text| {
            let size: Size = text.parse().ok()?;
            let written = size.to_string();
            // A fraction is rounded, and only for people to read.
            assert!(written.contains('.') || written.parse() == Ok(size));
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_kubernetes_and_people_write_them() {
        for text in ["65536", "64Ki", "64KiB", "64 KiB"] {
            assert_eq!(text.parse(), Ok(Size::kib(64)), "{text}");
        }
        for text in ["", "Mi", "-1", "1.5Mi", "64MB", "99999999999999Gi"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_shown_in_the_largest_unit_that_fits() {
        let shown = [Size(12), Size(1536), Size::mib(64)].map(|size| size.to_string());
        assert_eq!(shown, ["12 B", "1.5 KiB", "64 MiB"]);
    }
}
