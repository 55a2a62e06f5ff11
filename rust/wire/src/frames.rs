//! The TFRecord frame: length (8 bytes), its checksum (4), the payload, and its checksum (4).

use crc_fast::{CrcAlgorithm, Digest};

/// Adjacent frames whose headers are sound.
#[derive(Debug, Default, PartialEq)]
pub struct Frames {
    /// Where each ends in the buffer.
    pub ends: Vec<i64>,
    /// Whether its payload's checksum holds.
    pub sound: Vec<bool>,
}

/// The frames that begin from `start` up to `stop`, and lie whole in the buffer.
///
/// They end before the first whose header is unsound or gives more than `max_length`.
pub fn walk_frames(buffer: &[u8], mut start: usize, stop: usize, max_length: u64) -> Frames {
    let mut frames = Frames::default();
    while start < stop
        && let Some((size, is_sound)) = buffer.get(start..).and_then(|at| frame(at, max_length))
    {
        start += size;
        frames.ends.push(start as i64);
        frames.sound.push(is_sound);
    }
    frames
}

fn frame(bytes: &[u8], max_length: u64) -> Option<(usize, bool)> {
    let (stored_length, rest) = bytes.split_first_chunk::<8>()?;
    let (header_checksum, rest) = rest.split_first_chunk::<4>()?;
    let length = u64::from_le_bytes(*stored_length);
    if length > max_length || *header_checksum != checksum(stored_length) {
        return None;
    }
    let (payload, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
    Some((
        payload.len() + 16,
        *rest.first_chunk()? == checksum(payload),
    ))
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let masked = crc_fast::crc32_iscsi(bytes).rotate_right(15);
    masked.wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The CRC-32C of some earlier bytes, which is 0 for none, extended over these.
pub fn crc32c(bytes: &[u8], earlier: u32) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, (!earlier).into());
    digest.update(bytes);
    digest.finalize() as u32
}
