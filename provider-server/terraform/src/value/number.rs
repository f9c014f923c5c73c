//! Numbers, which Terraform keeps as decimals of any length.

use std::{fmt, str::FromStr};

use bigdecimal::{BigDecimal, ToPrimitive};

use super::Malformed;

/// The limit on a number's text and on its exponent. It holds every double.
const MAX_DIGITS: u16 = 1100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Number(BigDecimal);

impl Number {
    pub(crate) fn as_i64(&self) -> Option<i64> {
        self.0.is_integer().then(|| self.0.to_i64())?
    }

    /// The nearest double, unless it is out of range.
    pub(crate) fn rounded(&self) -> Option<f64> {
        let double: f64 = self.to_string().parse().ok()?;
        double.is_finite().then_some(double)
    }

    /// The double that is this number to the last bit and is also written like it.
    pub(super) fn as_exact_f64(&self) -> Option<f64> {
        self.rounded().filter(|double| {
            self.survives_as(*double) && BigDecimal::try_from(*double).is_ok_and(|d| d == self.0)
        })
    }

    /// Whether `double` reads back as this number.
    pub(crate) fn survives_as(&self, double: f64) -> bool {
        Self::try_from(double).is_ok_and(|back| back == *self)
    }
}

impl FromStr for Number {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        Some(text)
            .filter(|text| text.len() <= MAX_DIGITS.into() && !text.contains('_'))
            .and_then(|text| text.parse::<BigDecimal>().ok())
            .filter(|number| number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS.into())
            .map(|number| Self(number.normalized()))
            .filter(|number| number.to_string().len() <= MAX_DIGITS.into())
            .ok_or_else(|| Malformed(format!("it is not a number of at most {MAX_DIGITS} digits")))
    }
}

/// A double stands for the shortest decimal that rounds to it, as Terraform compares them.
impl TryFrom<f64> for Number {
    type Error = Malformed;

    fn try_from(double: f64) -> Result<Self, Malformed> {
        format!("{double:e}").parse()
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(f)
    }
}
