//! Gathers records into batches, and takes refused batches apart.

use std::time::Instant;

use weir_kafka::batch::{Batch, BatchBuilder, Body, Codec, Compressor, Corrupt, Decoder, HEADER_BYTES};

use crate::lane::{Manifest, Ticket};
use crate::memory::{Buffer, Pool};

/// Larger batches save nothing more, and leave the cache.
const RECORDS_BYTES_MAX: usize = 1 << 20;

/// A batch and the tickets that wait for it.
pub type Parcel = (Batch, Manifest);

/// How many bytes of records fit a topic's limit, even if a codec makes them a little larger.
pub fn records_bytes_max(batch_bytes_max: usize) -> usize {
    batch_bytes_max.saturating_sub(HEADER_BYTES + 64 + batch_bytes_max / 128).min(RECORDS_BYTES_MAX)
}

/// A parcel that is still taking records. It is compressed only when it is sealed.
pub struct OpenParcel {
    builder: BatchBuilder<Buffer>,
    manifest: Manifest,
    pub codec: Codec,
    pub opened: Instant,
}

/// The size of the last parcel, which the next is likely to have too.
#[derive(Clone, Copy, Default)]
pub struct SizeHint {
    bytes: usize,
    records: usize,
}

impl OpenParcel {
    pub fn new(codec: Codec, hint: SizeHint, now: Instant, pool: &Pool) -> Self {
        let builder = BatchBuilder::new(pool.take((hint.bytes + hint.bytes / 4).min(RECORDS_BYTES_MAX)));
        Self { builder, manifest: Manifest::with_room_for(hint.records + hint.records / 4), codec, opened: now }
    }

    pub fn bytes(&self) -> usize {
        self.builder.records().len()
    }

    pub fn size(&self) -> SizeHint {
        SizeHint { bytes: self.bytes(), records: self.builder.record_count() as usize }
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    #[inline]
    pub fn has_room_for(&self, body_bytes: usize, bytes_max: usize) -> bool {
        self.builder.bytes_with(body_bytes) <= bytes_max
    }

    #[inline]
    pub fn push(&mut self, ticket: Ticket, timestamp: i64, body: &Body<'_>, pool: &Pool) {
        self.builder.push_body(timestamp, body, |len| pool.take(len));
        self.manifest.push(ticket);
    }

    pub fn seal(self, pool: &Pool, compressor: &mut Compressor) -> Parcel {
        let batch = self.builder.finish(self.codec, |mut buffer, len| {
            buffer.truncate(len);
            match self.codec {
                Codec::None => buffer.freeze(),
                codec => pool.copy(compressor.compress(codec, &buffer)),
            }
        });
        (batch, self.manifest)
    }
}

/// The limits of the pieces that a parcel is cut into.
pub struct Cut {
    pub codec: Codec,
    pub bytes_max: usize,
    pub records_max: u32,
}

impl Cut {
    /// Builds a parcel's records anew, in order. `keep` sees each one's index and ticket, and gives the ticket back
    /// if the record stays. If the batch proves corrupt, the error has the tickets that `keep` has not dealt with.
    pub fn rebuild(
        &self,
        (batch, manifest): Parcel,
        pool: &Pool,
        compressor: &mut Compressor,
        now: Instant,
        mut keep: impl FnMut(u32, Ticket) -> Option<Ticket>,
    ) -> Result<Vec<Parcel>, (Corrupt, Vec<Ticket>)> {
        let (mut pieces, mut open) = (Vec::<Parcel>::new(), None::<OpenParcel>);
        let mut tickets = (0..).zip(manifest.into_singles());
        let walked = Decoder::default().for_each(&batch, |record| {
            let Some(ticket) = tickets.next().and_then(|(index, ticket)| keep(index, ticket)) else { return };
            let is_full = |open: &mut OpenParcel| {
                open.builder.record_count() >= self.records_max || !open.has_room_for(record.body.len(), self.bytes_max)
            };
            pieces.extend(open.take_if(is_full).map(|full| full.seal(pool, compressor)));
            let open = open.get_or_insert_with(|| OpenParcel::new(self.codec, SizeHint::default(), now, pool));
            open.push(ticket, record.timestamp, &record.body.into(), pool);
        });
        pieces.extend(open.map(|last| last.seal(pool, compressor)));
        match walked {
            Ok(()) => Ok(pieces),
            Err(corrupt) => {
                let rebuilt = pieces.into_iter().flat_map(|(_, manifest)| manifest.into_tickets());
                Err((corrupt, rebuilt.chain(tickets.map(|(_, ticket)| ticket)).collect()))
            }
        }
    }
}
