//! A cooperative, sticky assignor.
//!
//! Partitions move in two rounds (KIP-429). One that must move is first given to nobody; its owner drains it, commits
//! and rejoins without it; only then does the new owner get it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Subscription;
use crate::TopicPartition;

/// Partitions that always go to one member together.
pub type Candidate = Vec<TopicPartition>;

/// Gives each member's partitions, in the order of `members`.
pub fn assign(members: &[Subscription], candidates: &[Candidate]) -> Vec<BTreeSet<TopicPartition>> {
    let mut claims = BTreeMap::<&TopicPartition, Vec<usize>>::new();
    for (member, subscription) in members.iter().enumerate() {
        subscription.owned.iter().for_each(|owned| claims.entry(owned).or_default().push(member));
    }
    // Of two claims, the older comes from a member that has missed a rebalance.
    let owner = |candidate: &Candidate| {
        let claimants = candidate.iter().filter_map(|partition| claims.get(partition)).flatten().copied();
        claimants.max_by_key(|&member| members[member].generation)
    };
    let reads = |member: usize, candidate: &Candidate| {
        candidate.iter().any(|partition| members[member].topics.contains(&partition.topic))
    };
    let lightest = |loads: &[usize], candidate: &Candidate| {
        (0..members.len()).filter(|&member| reads(member, candidate)).min_by_key(|&member| loads[member])
    };

    let owners: Vec<_> = candidates.iter().map(owner).collect();
    let kept = owners.iter().zip(candidates).map(|(owner, candidate)| owner.filter(|&owner| reads(owner, candidate)));
    let mut chosen: Vec<_> = kept.collect();
    let mut loads = vec![0; members.len()];
    for (member, candidate) in chosen.iter().zip(candidates) {
        member.inspect(|&member| loads[member] += candidate.len());
    }
    for (member, candidate) in chosen.iter_mut().zip(candidates).filter(|(member, _)| member.is_none()) {
        *member = lightest(&loads, candidate).inspect(|&member| loads[member] += candidate.len());
    }

    // Every move narrows a gap, so this ends. Higher partitions move first, so that each topic is shared out.
    let mut order: Vec<_> = (0..candidates.len()).collect();
    order.sort_by_key(|&index| {
        (owners[index].is_some(), Reverse(candidates[index].first().map(|first| first.partition)))
    });
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for &index in &order {
            let size = candidates[index].len();
            let (Some(from), Some(to)) = (chosen[index], lightest(&loads, &candidates[index])) else { continue };
            if loads[from] > loads[to] + size {
                loads[from] -= size;
                loads[to] += size;
                (chosen[index], moved) = (Some(to), true);
            }
        }
    }

    let mut assignments = vec![BTreeSet::new(); members.len()];
    for ((candidate, chosen), owner) in candidates.iter().zip(chosen).zip(owners) {
        if let Some(member) = chosen.filter(|&member| owner.is_none_or(|owner| owner == member)) {
            assignments[member].extend(candidate.iter().cloned());
        }
    }
    assignments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(owned: &BTreeSet<TopicPartition>, generation: i32) -> Subscription {
        let sent =
            Subscription { topics: ["orders".into()].into(), owned: owned.clone(), generation, partition_count: 7 };
        let received = Subscription::decode(sent.encode()).unwrap();
        assert_eq!(received, sent);
        received
    }

    fn singles(count: i32) -> Vec<Candidate> {
        (0..count).map(|partition| vec![TopicPartition::new("orders", partition)]).collect()
    }

    #[test]
    fn a_partition_is_given_to_nobody_before_it_moves() {
        let (candidates, nothing) = (singles(7), BTreeSet::new());
        let alone = assign(&[member(&nothing, -1)], &candidates);
        assert_eq!(alone[0].len(), 7);

        let first = assign(&[member(&alone[0], 1), member(&nothing, -1)], &candidates);
        assert_eq!((first[0].len(), first[1].len()), (4, 0));

        let second = assign(&[member(&first[0], 2), member(&first[1], 2)], &candidates);
        assert_eq!(second[0], first[0]);
        assert_eq!(second[1], &alone[0] - &first[0]);
        assert_eq!(assign(&[member(&second[0], 3), member(&second[1], 3)], &candidates), second);
    }

    #[test]
    fn the_newer_of_two_claims_holds() {
        let candidates = singles(1);
        let owned = candidates[0].iter().cloned().collect();
        assert_eq!(assign(&[member(&owned, 3), member(&owned, 4)], &candidates), [BTreeSet::new(), owned]);
    }

    #[test]
    fn a_candidate_is_never_split() {
        let candidates = [singles(4).concat()];
        let owned = [candidates[0][0].clone()].into();
        let assignments = assign(&[member(&BTreeSet::new(), -1), member(&owned, 1)], &candidates);
        assert_eq!((assignments[0].len(), assignments[1].len()), (0, 4));
    }
}
