//! Values on their way into and out of SQL.

use std::borrow::Cow;

use uuid::Uuid;

use crate::domain::identity::TestKey;
use crate::domain::ids::{AttemptId, BudgetId, DecisionId, IncidentId, PairId, RecordId, ReportId, RunId, TestId};
use crate::domain::report::Status;
use crate::domain::{Error, Result, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl Value<'_> {
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Blob(bytes) => Value::Blob(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }
}

/// An array of [`Value`]s, for `?1`, `?2` and so on.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::warehouse::db::Value::from($value)),*] };
}

/// One row of a result, as an engine holds it.
pub trait Row {
    fn value(&self, column: usize) -> Result<Value<'_>>;
}

impl dyn Row + '_ {
    pub fn get<'a, T: FromValue<'a>>(&'a self, column: usize) -> Result<T> {
        T::from_value(self.value(column)?).ok_or_else(|| damaged(format!("column {column} of a row")))
    }

    /// A text column as the enum that it spells.
    pub fn parse<T: std::str::FromStr>(&self, column: usize) -> Result<T> {
        self.parse_optional(column)?.ok_or_else(|| damaged(format!("column {column} of a row")))
    }

    pub fn parse_optional<T: std::str::FromStr>(&self, column: usize) -> Result<Option<T>> {
        let text = self.get::<Option<Cow<str>>>(column)?;
        text.map(|text| text.parse().map_err(|_| damaged(format!("the value `{text}`")))).transpose()
    }
}

/// Stored data that this release cannot have written.
pub fn damaged(what: impl std::fmt::Display) -> Error {
    Error::unreachable(format!("the database is damaged: cannot read {what}")).hint("restore it from a backup")
}

pub trait FromValue<'a>: Sized {
    fn from_value(value: Value<'a>) -> Option<Self>;
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! convert {
    ($($kind:ty: $variant:ident, |$own:ident| $into:expr, |$stored:ident| $from:expr;)*) => {$(
        impl<'a> From<$kind> for Value<'a> {
            fn from($own: $kind) -> Self {
                Self::$variant($into)
            }
        }

        impl<'a> FromValue<'a> for $kind {
            fn from_value(value: Value<'a>) -> Option<Self> {
                if let Value::$variant($stored) = value { $from } else { None }
            }
        }
    )*};
}

convert! {
    i64: Int, |own| own, |stored| Some(stored);
    u32: Int, |own| own.into(), |stored| stored.try_into().ok();
    bool: Int, |own| own.into(), |stored| Some(stored != 0);
    Time: Int, |own| own.0, |stored| Some(Time(stored));
    TestKey: Int, |own| own.0, |stored| Some(TestKey(stored));
    Status: Int, |own| own as i64, |stored| Status::from_repr(stored.try_into().ok()?);
    f64: Real, |own| own, |stored| Some(stored);
    String: Text, |own| own.into(), |stored| Some(stored.into_owned());
    Cow<'a, str>: Text, |own| own, |stored| Some(stored);
    &'a str: Text, |own| own.into(), |stored| if let Cow::Borrowed(text) = stored { Some(text) } else { None };
    Vec<u8>: Blob, |own| own.into(), |stored| Some(stored.into_owned());
    &'a [u8]: Blob, |own| own.into(), |stored| if let Cow::Borrowed(bytes) = stored { Some(bytes) } else { None };
    Uuid: Blob, |own| own.as_bytes().to_vec().into(), |stored| Uuid::from_slice(&stored).ok();
}

macro_rules! convert_ids {
    ($($id:ident),*) => { convert! {$(
        $id: Blob, |own| own.as_bytes().to_vec().into(), |stored| Uuid::from_slice(&stored).ok().map($id);
    )*} };
}

convert_ids!(TestId, RecordId, PairId, BudgetId, IncidentId, AttemptId, ReportId, RunId, DecisionId);

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        text.as_str().into()
    }
}
