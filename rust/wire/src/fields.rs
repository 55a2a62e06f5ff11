//! The fields of one protobuf message. Where runtimes differ, this follows upb, Python's default.

const MAX_DEPTH: u32 = 100;
const MAX_TAG_BYTES: usize = 5;
pub const MAX_VARINT_BYTES: usize = 10;

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;
const START_GROUP: u32 = 3;
const END_GROUP: u32 = 4;
const FIXED32: u32 = 5;

/// Bytes that protobuf refuses.
#[derive(Debug, PartialEq)]
pub struct Malformed;

pub type Result<T> = std::result::Result<T, Malformed>;

/// A field's value. One whose wire type does not fit its number is unknown, and no fault.
pub enum Value<'a> {
    Varint(u64),
    Fixed32([u8; 4]),
    Delimited(Message<'a>),
    Skipped,
}

/// What is still unread of a message, a string or a packed list.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub bytes: &'a [u8],
    depth: u32,
}

/// The first byte of a length-delimited field.
pub const fn delimited_tag(number: u8) -> u8 {
    number << 3 | DELIMITED as u8
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, depth: 0 }
    }

    /// The next field's number and value.
    #[inline(always)]
    pub fn next_field(&mut self) -> Result<Option<(u32, Value<'a>)>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let tag = self.tag()?;
        Ok(Some((tag >> 3, self.value(tag)?)))
    }

    /// The next length-delimited field with this number, past any others.
    #[inline(always)]
    pub fn next_nested(&mut self, wanted: u32) -> Result<Option<Message<'a>>> {
        while let Some(field) = self.next_field()? {
            match field {
                (number, Value::Delimited(nested)) if number == wanted => return Ok(Some(nested)),
                _ => {}
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn tag(&mut self) -> Result<u32> {
        match u32::try_from(varint(&mut self.bytes, MAX_TAG_BYTES)?) {
            Ok(tag) if tag >> 3 != 0 => Ok(tag),
            _ => Err(Malformed),
        }
    }

    #[inline(always)]
    fn value(&mut self, tag: u32) -> Result<Value<'a>> {
        if tag & 7 == DELIMITED {
            let length = varint(&mut self.bytes, MAX_VARINT_BYTES)?;
            let bytes = self.take(usize::try_from(length).or(Err(Malformed))?)?;
            let depth = self.depth + 1;
            return Ok(Value::Delimited(Message { bytes, depth }));
        }
        Ok(match tag & 7 {
            VARINT => Value::Varint(varint(&mut self.bytes, MAX_VARINT_BYTES)?),
            FIXED32 => Value::Fixed32(*self.take(4)?.first_chunk().ok_or(Malformed)?),
            FIXED64 => self.take(8).map(|_| Value::Skipped)?,
            START_GROUP => {
                self.bytes = self.after_group(tag >> 3)?;
                Value::Skipped
            }
            _ => return Err(Malformed),
        })
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..length).ok_or(Malformed)
    }

    #[cold]
    fn after_group(mut self, number: u32) -> Result<&'a [u8]> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Malformed);
        }
        loop {
            match self.tag()? {
                tag if tag == number << 3 | END_GROUP => return Ok(self.bytes),
                tag => self.value(tag)?,
            };
        }
    }
}

/// Takes a varint off the front. Bits beyond the 64th are dropped.
#[inline(always)]
pub fn varint(bytes: &mut &[u8], max_bytes: usize) -> Result<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok(u64::from(*byte));
    }
    let mut value = 0;
    for (index, byte) in bytes.iter().take(max_bytes).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(Malformed)
}
