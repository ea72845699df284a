//! Protocol headers and frames.

use crate::types::Field;
use crate::{Error, condition};

pub const SASL_HEADER: [u8; 8] = *b"AMQP\x03\x01\x00\x00";
pub const AMQP_HEADER: [u8; 8] = *b"AMQP\x00\x01\x00\x00";
pub const FRAME_HEADER_BYTES: usize = 8;
/// Every peer must take frames of this size.
pub const FRAME_BYTES_MIN: u32 = 512;
pub const HEARTBEAT: [u8; 8] = [0, 0, 0, 8, 2, 0, 0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Amqp = 0,
    Sasl = 1,
}

pub struct Frame<'a> {
    pub layer: Layer,
    pub channel: u16,
    /// A performative and its payload, or nothing in a heartbeat.
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes a frame off `input`, or nothing if it is not all there. Its size is judged before it has arrived.
    #[inline]
    pub fn take(input: &mut &'a [u8], bytes_max: u32) -> Result<Option<Self>, Error> {
        let Some(&[a, b, c, d, words, layer, high, low]) = input.first_chunk() else { return Ok(None) };
        let (size, body_at) = (u32::from_be_bytes([a, b, c, d]) as usize, usize::from(words) * 4);
        if size > bytes_max as usize {
            let cause = format_args!("a frame of {size} bytes is above the limit of {bytes_max}");
            return Err(Error::new(condition::FRAMING_ERROR, cause));
        }
        if !(FRAME_HEADER_BYTES..=size).contains(&body_at) || layer > 1 {
            return Err(Error::new(condition::FRAMING_ERROR, "a frame's header is impossible"));
        }
        let (layer, channel) = (if layer == 0 { Layer::Amqp } else { Layer::Sasl }, u16::from_be_bytes([high, low]));
        Ok(input.split_off(..size).map(|frame| Self { layer, channel, body: &frame[body_at..] }))
    }
}

/// Writes one frame, and gives its size.
#[inline]
pub fn put_frame(out: &mut Vec<u8>, layer: Layer, channel: u16, performative: &impl Field, payload: &[u8]) -> usize {
    let (start, [high, low]) = (out.len(), channel.to_be_bytes());
    out.extend_from_slice(&[0, 0, 0, 0, 2, layer as u8, high, low]);
    performative.put(out);
    out.extend_from_slice(payload);
    let size = out.len() - start;
    out[start..][..4].copy_from_slice(&(size as u32).to_be_bytes());
    size
}
