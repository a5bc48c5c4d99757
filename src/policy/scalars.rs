//! The kinds of value in a policy file. Each is checked as it is read.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, Range};

use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};
use toml::Value;
use toml::value::Datetime;

use super::expr;
use super::grant::Portion;
use crate::input::MOST_UNITS;
use crate::job::{Name, folded, spelling};

/// Slurm keeps a site factor within this distance of zero.
pub const MOST_SITE_FACTOR: u32 = (1 << 31) - 3;

/// A value with its place in the file.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(transparent)]
pub struct At<T>(toml::Spanned<T>);

impl<T> At<T> {
    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }
}

/// The place is left out, so that an entry that has only moved looks the same.
impl<T: fmt::Debug> fmt::Debug for At<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, out)
    }
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Declares a type that `$read` makes from any TOML value. The error of `$read` says what was expected.
macro_rules! scalar {
    ($(#[$about:meta])* $name:ident($inner:ty), $schema:tt, $read:expr) => {
        $(#[$about])*
        #[derive(Clone, Debug, Serialize)]
        pub struct $name(pub $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                let value = Value::deserialize(source)?;
                let read: fn(&Value) -> Result<$inner, &'static str> = $read;
                read(&value).map(Self).map_err(|expected| serde::de::Error::custom(format!("expected {expected}")))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// Lets a command's option or a form's field take the values that the policy takes.
macro_rules! typed_as_text {
    ($name:ident, $expected:literal) => {
        impl std::str::FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let number = text.trim().replace('_', "").parse::<f64>();
                Self::deserialize(number.map_or_else(|_| Value::from(text), Value::from)).map_err(|_| $expected)
            }
        }
    };
}

typed_as_text!(Day, "it takes a day such as 2026-12-31");
typed_as_text!(Units, "it takes a number such as 1200.5, from 0 to 1e12");
typed_as_text!(AmountOrPercent, "it takes a number such as 1200.5, from 0 to 1e12, or a percentage such as 25%");

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}

/// Returns a string or a whole number as text, without spaces.
fn typed(value: &Value) -> Option<String> {
    value.as_str().map(|text| text.replace(' ', "")).or(value.as_integer().map(|whole| whole.to_string()))
}

scalar!(Day(Date), { "type": "string", "format": "date" }, |value| {
    let day = match value {
        Value::Datetime(Datetime { date: Some(date), time: None, .. }) => {
            Date::new(date.year as i16, date.month as i8, date.day as i8).ok()
        }
        _ => typed(value).filter(|text| text.len() == 10).and_then(|text| text.parse().ok()),
    };
    let day = day.ok_or("a day, written as 2026-12-31")?;
    if (1970..9000).contains(&day.year()) { Ok(day) } else { Err("a day in the years 1970 to 8999") }
});

scalar!(Units(f64), { "type": "number", "minimum": 0, "maximum": MOST_UNITS }, |value| {
    number(value).filter(|units| (0.0..=MOST_UNITS).contains(units)).ok_or("a number from 0 to 1e12, without quotes")
});

fn portion(value: &Value) -> Result<Portion, &'static str> {
    let percent = || typed(value)?.strip_suffix('%')?.parse::<f64>().ok();
    let units = number(value).filter(|units| (0.0..=MOST_UNITS).contains(units)).map(Portion::Units);
    let part = percent().filter(|percent| (0.0..=Portion::MOST_PERCENT).contains(percent)).map(Portion::Percent);
    units.or(part).ok_or("a number from 0 to 1e12, without quotes, or a percentage such as \"25%\"")
}

scalar!(AmountOrPercent(Portion), { "type": ["number", "string"], "minimum": 0, "maximum": MOST_UNITS, "pattern": "%$" }, portion);

scalar!(
    /// Each limit comes with its pool, unless there is one for all pools.
    CapLimit(Vec<(Option<Name>, Portion)>), { "type": ["number", "string", "object"], "minimum": 0, "pattern": "%$" }, |value| match value {
    Value::Table(pools) => pools.iter().map(|(pool, limit)| Ok((Some(folded(pool)), portion(limit)?))).collect(),
    _ => Ok(vec![(None, portion(value)?)]),
});

scalar!(SiteFactor(u32), { "type": "integer", "minimum": 0, "maximum": MOST_SITE_FACTOR }, |value| {
    let factor = value.as_integer().and_then(|whole| u32::try_from(whole).ok());
    factor.filter(|factor| *factor <= MOST_SITE_FACTOR).ok_or("a whole number from 0 to 2147483645")
});

scalar!(Megabytes(u64), { "type": ["string", "integer"] }, |value| {
    // A small bare number is refused. Slurm would take it as megabytes, but gigabytes were probably meant.
    let text = typed(value).filter(|text| !text.parse::<f64>().is_ok_and(|bare| bare < 4097.0));
    text.and_then(|text| spelling::megabytes(&text)).filter(|size| *size > 0).ok_or("a size with its unit, such as \"512000M\" or \"256G\"")
});

scalar!(
    /// A count of a generic resource.
    Quantity(u64), { "type": ["string", "integer"] }, |value| {
    typed(value).and_then(|text| spelling::count(&text)).filter(|count| *count > 0).ok_or("a count above 0, such as 4 or \"3T\"")
});

scalar!(Seconds(u64), { "type": ["string", "integer"] }, |value| {
    let seconds = typed(value).and_then(|text| spelling::seconds(&text).or(expr::duration(&text)));
    seconds.filter(|seconds| *seconds <= u32::MAX.into()).ok_or("a time such as \"15m\", \"4h\" or \"0:15:00\"")
});

scalar!(
    /// A constant or an expression, as text for the expression reader.
    Formula(String), { "type": ["string", "number", "boolean"] }, |value| match value {
    Value::String(text) => Ok(text.clone()),
    Value::Boolean(truth) => Ok(truth.to_string()),
    _ => number(value).filter(|number| number.abs() <= MOST_UNITS).map(|number| number.to_string()).ok_or("a text or an expression in quotes, or a number of at most 1e12"),
});
