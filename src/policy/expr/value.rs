//! A part of an expression that has been parsed, with its type.

use super::tree::{Number, Text};
use super::{Error, Kind, fail};

pub struct Value {
    pub offset: usize,
    pub form: Form,
    /// The name of the variable, if this value is just one variable.
    pub variable: Option<&'static str>,
}

pub enum Form {
    Number(Kind, Number),
    Text(Text),
    List(Vec<Value>),
}

impl Value {
    pub fn new(offset: usize, form: Form) -> Self {
        Self { offset, form, variable: None }
    }

    pub fn kind(&self) -> Result<Kind, Error> {
        match &self.form {
            Form::Number(kind, _) => Ok(*kind),
            Form::Text(_) => Ok(Kind::Text),
            Form::List(_) => fail(self.offset, "a list can only follow `in`"),
        }
    }

    pub fn mismatch<T>(&self, wanted: Kind) -> Result<T, Error> {
        let found = self.kind()?;
        let hint = match (wanted, found) {
            (Kind::Duration, Kind::Number | Kind::Size) => "; write it as 30m, 4h or 7d",
            (Kind::Size, Kind::Number | Kind::Duration) => "; write it as 500M or 2G",
            (Kind::Number, Kind::Size) => "; divide it by a size such as 1G",
            (Kind::Number, Kind::Duration) => "; divide it by a duration such as 1h",
            _ => "",
        };
        fail(self.offset, format!("expected {wanted}, but this is {found}{hint}"))
    }

    pub fn number(self, wanted: Kind) -> Result<Number, Error> {
        match self.form {
            Form::Number(kind, number) if kind == wanted => Ok(number),
            // A bare 0 is also a valid size or duration.
            Form::Number(Kind::Number, zero @ Number::Constant(0.0))
                if matches!(wanted, Kind::Size | Kind::Duration) =>
            {
                Ok(zero)
            }
            _ => self.mismatch(wanted),
        }
    }

    pub fn text(self) -> Result<Text, Error> {
        match self.form {
            Form::Text(text) => Ok(text),
            _ => self.mismatch(Kind::Text),
        }
    }
}

/// Finds the kind that several values must share. Any other kind wins over a bare number, which may be a zero.
pub fn common_kind<'v>(values: impl IntoIterator<Item = &'v Value>) -> Result<Kind, Error> {
    values.into_iter().try_fold(Kind::Number, |kind, value| Ok(if kind == Kind::Number { value.kind()? } else { kind }))
}
