//! Rust types for the fields of composite values.

use smallvec::SmallVec;

use super::read::visit_array;
use super::{Items, Malformed, Value};

pub trait Field: Sized {
    fn read(value: Value<'_>) -> Result<Self, Malformed>;
    fn put(&self, out: &mut Vec<u8>);
}

/// Declares a described list once: its struct, how it is read and how it is written. Fields that Weir has no use for
/// may be left off the end.
macro_rules! composite {
    ($(#[$doc:meta])* $name:ident, $code:expr, { $($(#[$field_doc:meta])* $field:ident: $type:ty),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl $crate::types::Field for $name {
            #[inline]
            fn read(value: $crate::types::Value<'_>) -> Result<Self, $crate::types::Malformed> {
                let mut fields = match value {
                    $crate::types::Value::Described(code, list) if code == $code => $crate::types::Value::of(list)?.list()?,
                    _ => return Err($crate::types::Malformed::Field),
                };
                Ok(Self { $($field: $crate::types::Field::read(fields.take()?)?,)+ })
            }

            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                let mut fields = $crate::types::Compound::fields(out, $code);
                $(fields.field(|out| $crate::types::Field::put(&self.$field, out));)+
                fields.finish();
            }
        }
    };
}
pub(crate) use composite;

macro_rules! integers {
    ($($type:ty => $variant:ident),+) => {$(
        impl Field for $type {
            #[inline]
            fn read(value: Value<'_>) -> Result<Self, Malformed> {
                value.integer().and_then(|number| number.try_into().ok()).ok_or(Malformed::Field)
            }

            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                Value::$variant(*self).put(out);
            }
        }
    )+};
}
integers!(u8 => Ubyte, u16 => Ushort, u32 => Uint, u64 => Ulong);

impl<T: Field> Field for Option<T> {
    #[inline]
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        if matches!(value, Value::Null) { Ok(None) } else { T::read(value).map(Some) }
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Some(field) => field.put(out),
            None => Value::Null.put(out),
        }
    }
}

/// Every flag defaults to false.
impl Field for bool {
    #[inline]
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        match value {
            Value::Boolean(truth) => Ok(truth),
            Value::Null => Ok(false),
            _ => Err(Malformed::Field),
        }
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        Value::Boolean(*self).put(out);
    }
}

impl Field for String {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        value.text().map(str::to_owned).ok_or(Malformed::Field)
    }

    fn put(&self, out: &mut Vec<u8>) {
        Value::String(self).put(out);
    }
}

/// Binary that is usually no longer than a delivery tag.
pub type ShortBytes = SmallVec<u8, 32>;

impl Field for ShortBytes {
    #[inline]
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        value.bytes().map(Self::from).ok_or(Malformed::Field)
    }

    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        Value::Binary(self).put(out);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbol(pub String);

impl From<&str> for Symbol {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Field for Symbol {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        String::read(value).map(Self)
    }

    fn put(&self, out: &mut Vec<u8>) {
        Value::Symbol(&self.0).put(out);
    }
}

/// A field that may have several values: null, one symbol, or an array.
impl Field for Vec<Symbol> {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        /// Far more capabilities than any client names.
        const SYMBOLS_MAX: u32 = 256;
        let mut symbols = Vec::new();
        match value {
            Value::Null => {}
            Value::Array(items) if items.count <= SYMBOLS_MAX => {
                visit_array(items, |member| Symbol::read(member).map(|symbol| symbols.push(symbol)))?;
            }
            lone => symbols.push(Symbol::read(lone)?),
        }
        Ok(symbols)
    }

    fn put(&self, out: &mut Vec<u8>) {
        let mut bytes = vec![0xb3];
        for Symbol(text) in self {
            bytes.extend_from_slice(&(text.len() as u32).to_be_bytes());
            bytes.extend_from_slice(text.as_bytes());
        }
        if self.is_empty() { Value::Null } else { Value::Array(Items { count: self.len() as u32, bytes: &bytes }) }
            .put(out);
    }
}

/// A value of any type, kept as bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoded(pub Vec<u8>);

impl Field for Encoded {
    fn read(value: Value<'_>) -> Result<Self, Malformed> {
        let mut bytes = Vec::new();
        value.put(&mut bytes);
        Ok(Self(bytes))
    }

    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }
}
