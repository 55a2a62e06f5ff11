//! The outer layers of a SequenceExample: two maps, whose entries are named features.

use crate::fields::{Malformed, Message, Result, Value};
use crate::values::Kind;

/// A context feature or a feature list. The name is valid UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub is_sequence: bool,
    pub name: &'a [u8],
}

/// Why nothing is read from a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unreadable {
    /// Protobuf refuses it.
    Malformed,
    /// Protobuf takes it, but it is evidently a message of another type.
    Foreign,
}

/// One entry of either map. A later one with its key replaces it.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: Key<'a>,
    fields: Message<'a>,
    has_unknown_fields: bool,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn new(is_sequence: bool, fields: Message<'a>) -> Result<Self> {
        let (mut unread, mut name, mut has_unknown_fields) = (fields, &[][..], false);
        while let Some(field) = unread.next_field()? {
            match field {
                (1, Value::Delimited(key)) if is_utf8(key.bytes) => name = key.bytes,
                (1, Value::Delimited(_)) => return Err(Malformed),
                (2, Value::Delimited(_)) => {}
                _ => has_unknown_fields = true,
            }
        }
        Ok(Self {
            key: Key { is_sequence, name },
            fields,
            has_unknown_fields,
        })
    }

    /// The next piece of the entry's `Feature` or `FeatureList`. The pieces merge into one.
    #[inline(always)]
    pub fn next_piece(&mut self) -> Result<Option<Message<'a>>> {
        self.fields.next_nested(2)
    }

    /// Checks the entry as reading it would, and counts its steps, integers and strings.
    pub fn count_items(mut self) -> Result<usize> {
        let count_in = |mut feature| {
            let mut count = 0;
            while let Some((kind, list)) = Kind::next_list(&mut feature)? {
                count += kind.count(list)? * usize::from(kind != Kind::Float);
            }
            Ok(count)
        };
        let mut count = 0;
        while let Some(mut piece) = self.next_piece()? {
            if self.key.is_sequence {
                while let Some(step) = piece.next_nested(1)? {
                    count += 1 + count_in(step)?;
                }
            } else {
                count += count_in(piece)?;
            }
        }
        Ok(count)
    }

    /// Whether the entry holds any list, even an empty one.
    fn has_list(mut self) -> Result<bool> {
        let has_list = |mut feature| Ok(Kind::next_list(&mut feature)?.is_some());
        while let Some(mut piece) = self.next_piece()? {
            if self.key.is_sequence {
                while let Some(step) = piece.next_nested(1)? {
                    if has_list(step)? {
                        return Ok(true);
                    }
                }
            } else if has_list(piece)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || str::from_utf8(bytes).is_ok()
}

/// Calls `visit` on each entry, in order, and returns whether there were unknown fields between.
#[inline(always)]
fn for_each_entry<'a>(
    record: &'a [u8],
    mut visit: impl FnMut(Entry<'a>) -> Result<()>,
) -> Result<bool> {
    let (mut record, mut has_unknown_fields) = (Message::new(record), false);
    while let Some(field) = record.next_field()? {
        let (number @ (1 | 2), Value::Delimited(mut map)) = field else {
            has_unknown_fields = true;
            continue;
        };
        while let Some(field) = map.next_field()? {
            match field {
                (1, Value::Delimited(entry)) => visit(Entry::new(number == 2, entry)?)?,
                _ => has_unknown_fields = true,
            }
        }
    }
    Ok(has_unknown_fields)
}

/// Gives each entry to `read`, which must check all of it. On an error, undo what it has read.
#[inline(always)]
pub(crate) fn read_record<'a>(
    record: &'a [u8],
    mut read: impl FnMut(Entry<'a>) -> Result<()>,
) -> std::result::Result<(), Unreadable> {
    let [
        mut has_list,
        mut has_name,
        mut has_odd_name,
        mut has_odd_entry,
    ] = [false; 4];
    let has_unknown_fields = for_each_entry(record, |entry| {
        has_list = has_list || entry.has_list()?;
        if !has_list {
            has_name |= !entry.key.name.is_empty();
            // In a message that nests Examples, a whole feature lands where a name is expected.
            has_odd_name |= entry.key.name.iter().any(|byte| *byte < b' ');
            has_odd_entry |= entry.has_unknown_fields;
        }
        read(entry)
    })
    .or(Err(Unreadable::Malformed))?;
    if !has_list && (has_odd_name || !has_name && (has_unknown_fields || has_odd_entry)) {
        return Err(Unreadable::Foreign);
    }
    Ok(())
}

/// How many features, steps, integers and strings a record holds, up to any malformed feature.
///
/// Each takes several times more bytes in memory than it may take in the record.
pub fn count_items(record: &[u8]) -> usize {
    let mut count = 0;
    let _ = for_each_entry(record, |entry| {
        count += 1 + entry.count_items()?;
        Ok(())
    });
    count
}
