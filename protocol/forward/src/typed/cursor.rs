//! Steps through MessagePack without copying it. A count is only ever looped over, and each turn takes a byte or
//! fails, so no declared size costs more than the bytes that are there.

use rmp::Marker;

use crate::body::Undecodable;

/// A string, which is not yet known to be UTF-8.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    /// Its bytes, and all that follows them, so that they can be read a word at a time.
    pub onward: &'a [u8],
    pub len: usize,
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.onward[..self.len]
    }
}

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Double(f64),
    Text(Text<'a>),
    Binary(&'a [u8]),
    Extension(i8, &'a [u8]),
    /// Its elements follow.
    Array(u32),
    /// Its keys and values follow.
    Map(u32),
}

pub struct Cursor<'a> {
    pub rest: &'a [u8],
}

type Outcome<T> = Result<T, Undecodable>;

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or(Undecodable::Malformed)?;
        self.rest = rest;
        Ok(*first)
    }

    #[inline(always)]
    fn bytes(&mut self, len: u32) -> Outcome<&'a [u8]> {
        self.rest.split_off(..len as usize).ok_or(Undecodable::Malformed)
    }

    /// An unsigned number of `N` bytes.
    #[inline(always)]
    fn count<const N: usize>(&mut self) -> Outcome<u32> {
        Ok(self.array::<N>()?.into_iter().fold(0, |count, byte| count << 8 | u32::from(byte)))
    }

    #[inline(always)]
    fn text_of(&mut self, len: u32) -> Outcome<Text<'a>> {
        let onward = self.rest;
        Ok(Text { onward, len: self.bytes(len)?.len() })
    }

    fn extension(&mut self, len: u32) -> Outcome<Token<'a>> {
        Ok(Token::Extension(i8::from_be_bytes(self.array()?), self.bytes(len)?))
    }

    /// The next token, which must be a string. `otherwise` says what is wrong if it is not.
    #[inline(always)]
    pub fn text(&mut self, otherwise: &'static str) -> Outcome<Text<'a>> {
        if let [marker @ 0xa0..=0xbf, rest @ ..] = self.rest {
            self.rest = rest;
            return self.text_of(u32::from(marker & 0x1f));
        }
        match self.token()? {
            Token::Text(text) => Ok(text),
            _ => Err(Undecodable::Shape(otherwise)),
        }
    }

    #[inline]
    pub fn token(&mut self) -> Outcome<Token<'a>> {
        let [marker] = self.array()?;
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Token::Nil,
            Marker::False => Token::Bool(false),
            Marker::True => Token::Bool(true),
            Marker::FixPos(number) => Token::Unsigned(number.into()),
            Marker::U8 => Token::Unsigned(self.count::<1>()?.into()),
            Marker::U16 => Token::Unsigned(self.count::<2>()?.into()),
            Marker::U32 => Token::Unsigned(self.count::<4>()?.into()),
            Marker::U64 => Token::Unsigned(u64::from_be_bytes(self.array()?)),
            Marker::FixNeg(number) => Token::Signed(number.into()),
            Marker::I8 => Token::Signed(i8::from_be_bytes(self.array()?).into()),
            Marker::I16 => Token::Signed(i16::from_be_bytes(self.array()?).into()),
            Marker::I32 => Token::Signed(i32::from_be_bytes(self.array()?).into()),
            Marker::I64 => Token::Signed(i64::from_be_bytes(self.array()?)),
            Marker::F32 => Token::Double(f32::from_be_bytes(self.array()?).into()),
            Marker::F64 => Token::Double(f64::from_be_bytes(self.array()?)),
            Marker::FixStr(len) => Token::Text(self.text_of(len.into())?),
            Marker::Str8 => Token::Text(self.count::<1>().and_then(|len| self.text_of(len))?),
            Marker::Str16 => Token::Text(self.count::<2>().and_then(|len| self.text_of(len))?),
            Marker::Str32 => Token::Text(self.count::<4>().and_then(|len| self.text_of(len))?),
            Marker::Bin8 => Token::Binary(self.count::<1>().and_then(|len| self.bytes(len))?),
            Marker::Bin16 => Token::Binary(self.count::<2>().and_then(|len| self.bytes(len))?),
            Marker::Bin32 => Token::Binary(self.count::<4>().and_then(|len| self.bytes(len))?),
            Marker::FixArray(count) => Token::Array(count.into()),
            Marker::Array16 => Token::Array(self.count::<2>()?),
            Marker::Array32 => Token::Array(self.count::<4>()?),
            Marker::FixMap(count) => Token::Map(count.into()),
            Marker::Map16 => Token::Map(self.count::<2>()?),
            Marker::Map32 => Token::Map(self.count::<4>()?),
            Marker::FixExt1 => self.extension(1)?,
            Marker::FixExt2 => self.extension(2)?,
            Marker::FixExt4 => self.extension(4)?,
            Marker::FixExt8 => self.extension(8)?,
            Marker::FixExt16 => self.extension(16)?,
            Marker::Ext8 => self.count::<1>().and_then(|len| self.extension(len))?,
            Marker::Ext16 => self.count::<2>().and_then(|len| self.extension(len))?,
            Marker::Ext32 => self.count::<4>().and_then(|len| self.extension(len))?,
            Marker::Reserved => return Err(Undecodable::Malformed),
        })
    }

    /// Steps over one value, however deep.
    pub fn skip(&mut self) -> Outcome<()> {
        let mut left = 1_u64;
        while left > 0 {
            left = left - 1
                + match self.token()? {
                    Token::Array(count) => u64::from(count),
                    Token::Map(count) => 2 * u64::from(count),
                    _ => 0,
                };
        }
        Ok(())
    }
}
