//! Walks a batch's records through a window of bounded size.

use bytes::Bytes;

use super::inflate::Inflater;
use super::{Batch, BatchHeader, Codec, Corrupt, RECORD_BYTES_MAX, RecordView, legacy, prefetch, varint};

/// A window that one huge record has grown past this is not kept.
const KEPT_BYTES_MAX: usize = 6 << 20;

/// Reads one batch at a time, and keeps its buffers and codec state for the next.
pub struct Decoder {
    inflater: Inflater,
    /// An uncompressed payload, which is read where it lies. Without one, records are read from the window.
    plain: Option<Bytes>,
    window: Vec<u8>,
    end: usize,
    cursor: Cursor,
}

struct Cursor {
    header: BatchHeader,
    at: usize,
    records_left: u32,
    offset_min: i64,
}

impl Cursor {
    fn new(header: BatchHeader) -> Self {
        Self { header, at: 0, records_left: header.record_count, offset_min: header.base_offset }
    }
}

impl Default for Decoder {
    fn default() -> Self {
        let cursor = Cursor::new(BatchHeader::new(Codec::None, 0, -1, -1));
        Self { inflater: Inflater::default(), plain: None, window: Vec::new(), end: 0, cursor }
    }
}

impl Decoder {
    pub fn open(&mut self, batch: &Batch) -> Result<(), Corrupt> {
        self.close();
        let mut header = batch.header;
        if header.magic < 2 {
            let (converted, records) = legacy::convert(batch, &mut self.inflater, &mut self.window)?;
            header = converted;
            self.plain = Some(records);
        } else if header.codec == Codec::None {
            self.plain = Some(batch.payload.clone());
        } else if header.record_count > 0 {
            self.inflater.open(header.codec, batch.payload.clone())?;
        }
        self.end = self.plain.as_ref().map_or(0, Bytes::len);
        self.cursor = Cursor::new(header);
        Ok(())
    }

    /// Lets go of the batch.
    pub fn close(&mut self) {
        self.inflater.close();
        self.plain = None;
        (self.cursor.at, self.cursor.records_left, self.end) = (0, 0, 0);
        if self.window.len() > KEPT_BYTES_MAX {
            self.window = Vec::new();
        }
    }

    /// The whole records that are at hand, or `None` after the last. Those left unread come again.
    pub fn next_records(&mut self) -> Result<Option<Records<'_>>, Corrupt> {
        loop {
            let unread = &self.plain.as_deref().unwrap_or(&self.window)[self.cursor.at..self.end];
            if self.cursor.records_left == 0 && !unread.is_empty() {
                return Err(Corrupt::Count);
            }
            if split_record(unread)?.is_some() {
                let bytes = &self.plain.as_deref().unwrap_or(&self.window)[..self.end];
                return Ok(Some(Records { bytes, is_cached: self.plain.is_none(), cursor: &mut self.cursor }));
            }
            if self.inflater.has_ended() {
                return if self.cursor.records_left == 0 { Ok(None) } else { Err(Corrupt::Count) };
            }
            if self.cursor.at > 0 {
                self.window.copy_within(self.cursor.at..self.end, 0);
                self.end -= std::mem::take(&mut self.cursor.at);
            }
            self.end += self.inflater.fill(&mut self.window, self.end)?;
        }
    }

    /// Shows `visit` every record of `batch`.
    pub fn for_each(&mut self, batch: &Batch, mut visit: impl FnMut(RecordView<'_>)) -> Result<(), Corrupt> {
        self.open(batch)?;
        while let Some(mut records) = self.next_records()? {
            while let Some(record) = records.next_record()? {
                visit(record);
            }
        }
        self.close();
        Ok(())
    }
}

/// A run of records in a [`Decoder`]'s window.
pub struct Records<'a> {
    bytes: &'a [u8],
    /// They have just been decompressed.
    is_cached: bool,
    cursor: &'a mut Cursor,
}

impl<'a> Records<'a> {
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<RecordView<'a>>, Corrupt> {
        let cursor = &mut *self.cursor;
        let Some((record, rest)) = split_record(&self.bytes[cursor.at..])? else { return Ok(None) };
        if !self.is_cached {
            prefetch::beyond(record);
        }
        let record = RecordView::parse(record, &cursor.header).ok_or(Corrupt::Record)?;
        if !(cursor.offset_min..cursor.header.next_offset()).contains(&record.offset) {
            return Err(Corrupt::Offsets);
        }
        cursor.records_left = cursor.records_left.checked_sub(1).ok_or(Corrupt::Count)?;
        cursor.offset_min = record.offset + 1;
        cursor.at = self.bytes.len() - rest.len();
        Ok(Some(record))
    }
}

type RecordAndRest<'a> = (&'a [u8], &'a [u8]);

/// `None` if the first record is not all there yet.
#[inline(always)]
fn split_record(mut bytes: &[u8]) -> Result<Option<RecordAndRest<'_>>, Corrupt> {
    match varint::take(&mut bytes).map(usize::try_from) {
        Some(Ok(length)) if length <= RECORD_BYTES_MAX => Ok(bytes.split_at_checked(length)),
        Some(Ok(_)) => Err(Corrupt::TooLarge),
        None if bytes.len() < varint::BYTES_MAX => Ok(None),
        _ => Err(Corrupt::Record),
    }
}
