use super::*;

fn lane(ends: &[i64]) -> Lane {
    let now = Instant::now();
    let mut lane = Lane::new(TopicPartition::new("orders", 0), Some(Position::at(0)), now);
    ends.iter().fold(0, |from, &end| {
        lane.push(Chunk::new(None, from, Position::at(end), now));
        end
    });
    lane
}

/// Routes the next chunk up to `offset`, and gives the ticket of the one record that was written.
fn route(lane: &mut Lane, written: i64, offset: i64) -> Ticket {
    let chunk = lane.next_to_route().unwrap().0;
    lane.issue(chunk, 1, 10);
    lane.routed_to(offset, Instant::now());
    Ticket::single(Origin { lane: LaneId::default(), chunk, cargo: Cargo::Routed(0) }, written, 10)
}

fn safe(lane: &Lane) -> i64 {
    lane.safe().unwrap().offset
}

#[test]
fn only_an_unbroken_run_of_settled_chunks_is_safe() {
    let mut lane = lane(&[10, 20, 30]);
    let (first, second) = (route(&mut lane, 3, 10), route(&mut lane, 15, 20));
    lane.routed_to(30, Instant::now());
    lane.settle(second, Instant::now());
    assert_eq!(safe(&lane), 0);
    lane.settle(first, Instant::now());
    assert_eq!((safe(&lane), lane.input_bytes(), lane.output_bytes()), (30, 0, 0));
}

#[test]
fn a_stop_in_the_middle_of_a_chunk_is_exact() {
    let mut lane = lane(&[10]);
    let ticket = route(&mut lane, 3, 6);
    lane.settle(ticket, Instant::now());
    assert_eq!(safe(&lane), 6);
}

#[test]
fn nothing_passes_an_abandoned_record() {
    let mut lane = lane(&[10, 20]);
    let (first, second) = (route(&mut lane, 3, 10), route(&mut lane, 15, 20));
    lane.abandon(first, Instant::now());
    lane.settle(second, Instant::now());
    assert_eq!((safe(&lane), lane.is_settled(), lane.has_abandoned()), (3, true, true));
}

#[test]
fn a_manifest_splits_into_the_tickets_that_it_was_made_of() {
    let origin = Origin { lane: LaneId::default(), chunk: 0, cargo: Cargo::Routed(0) };
    let mut manifest = Manifest::default();
    [(2, 5), (7, 6), (8, 9)]
        .into_iter()
        .for_each(|(offset, bytes)| manifest.push(Ticket::single(origin, offset, bytes)));
    assert_eq!(manifest.tickets().len(), 1);
    let (offsets, bytes): (Vec<_>, Vec<_>) = manifest.into_singles().map(|one| (one.first_offset, one.bytes)).unzip();
    assert_eq!((offsets, bytes.iter().sum::<usize>()), (vec![2, 7, 8], 20));
}
