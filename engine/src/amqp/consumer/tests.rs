use std::collections::BTreeSet;

use slotmap::SlotMap;
use weir_amqp::message::Types;
use weir_kafka::batch::{RecordView, encode_body};

use super::*;
use crate::amqp::pages::PageBuilder;
use crate::checkpoint::Position;
use crate::memory::Pool;

const RECORDS: i64 = 300;
const KEYS: i64 = 7;
const WINDOW: usize = 20;

/// Every fifth record has no key.
fn key_of(offset: i64) -> Option<i64> {
    (offset % 5 != 0).then_some(offset % KEYS)
}

fn queue() -> Consumer {
    let (mut builder, mut body) = (PageBuilder::default(), Vec::new());
    for offset in 0..RECORDS {
        let key = key_of(offset).map(i64::to_be_bytes);
        encode_body(&mut body, key.as_ref().map(|key| &key[..]), Some(b""), std::iter::empty());
        builder.push(&RecordView::from_body(offset, 0, &body).unwrap(), &Pool::new(0));
    }
    let stretch =
        Stretch { from: 0, end: Position::at(RECORDS), pages: builder.finish(&Pool::new(0)).into_iter().collect() };
    let topic = Topic { name: "t".into(), id: uuid::Uuid::nil(), partition_count: 1 };
    let mut consumer = Consumer::new(topic, Filter::default(), true, Bounds { uncommitted: WINDOW, attempts: 3 });
    consumer.cursors.entry(0).or_insert(Cursor::new(Position::at(0), 0)).wants_more = true;
    assert!(consumer.feed(0, &stretch, 1));
    consumer
}

#[test]
fn keys_keep_their_order_and_commits_pass_only_finished_records_whatever_links_do() {
    let outcomes = [
        Outcome::Accepted,
        Outcome::Accepted,
        Outcome::Released,
        Outcome::FAILED,
        Outcome::Rejected(None),
        Outcome::Modified { delivery_failed: false, undeliverable_here: true },
    ];
    for seed in 0..40 {
        let (mut random, mut consumer) = (fastrand::Rng::with_seed(seed), queue());
        let (mut links, mut awake) = (SlotMap::<LinkKey, Vec<(Place, i64)>>::default(), BTreeSet::new());
        let mut unfinished: BTreeSet<_> = (0..RECORDS).collect();
        for step in 0.. {
            assert!(step < 100_000, "seed {seed}: a link that had something to take was not woken");
            let Some(&lowest) = unfinished.first() else { break };
            assert_eq!(consumer.cursors[&0].commit_point(), lowest, "seed {seed}");
            awake.extend(consumer.woken.drain(..));
            match (random.u32(..2000), random.choice(links.keys())) {
                (0..3, _) | (_, None) => {
                    let link = links.insert(Vec::new());
                    consumer.add_link(link);
                    awake.insert(link);
                }
                (3..7, Some(link)) => {
                    let places: Vec<_> = links.remove(link).unwrap().into_iter().map(|(place, _)| place).collect();
                    consumer.remove_link(link, &places, &Outcome::FAILED);
                }
                (7..1000, Some(link)) if awake.contains(&link) => match consumer.take(link, 0, &mut Types::default()) {
                    Some((place, record, _)) => {
                        let (offset, key) = (record.offset(), key_of(record.offset()));
                        let first_of_key = unfinished
                            .iter()
                            .find(|&&other| other == offset || (key.is_some() && key_of(other) == key));
                        assert_eq!(first_of_key, Some(&offset), "seed {seed}");
                        assert!(links.values().flatten().all(|(_, out)| *out != offset), "seed {seed}");
                        assert!(offset < lowest + WINDOW as i64, "seed {seed}");
                        links[link].push((place, offset));
                    }
                    None => drop(awake.remove(&link)),
                },
                (1000..1800, Some(link)) if !links[link].is_empty() => {
                    let at = random.usize(..links[link].len());
                    let ((place, offset), outcome) =
                        (links[link].remove(at), &outcomes[random.usize(..outcomes.len())]);
                    consumer.resolve(place, Stage::Sent, link, outcome);
                    if *outcome == Outcome::Accepted {
                        unfinished.remove(&offset);
                    }
                }
                _ => {
                    for (place, _) in std::mem::take(&mut consumer.dying) {
                        unfinished.remove(&consumer.entry(place).unwrap().record.offset());
                        consumer.finish(place);
                    }
                }
            }
        }
        assert_eq!((consumer.cursors[&0].commit_point(), consumer.meter.get()), (RECORDS, 0));
    }
}
