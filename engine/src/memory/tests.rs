use super::*;

const BYTES: usize = 64 << 10;

/// Fills a buffer, lets `use_it` have it, and says whether the pool's next buffer from `next` has the same pages.
fn is_reused(first: &Pool, next: &Pool, use_it: impl FnOnce(&Bytes)) -> bool {
    use_it(&first.copy(&[7; BYTES]));
    next.take(BYTES)[0] == 7
}

#[test]
fn bytes_are_lent_only_to_their_audience() {
    let private = Pool::new(1 << 20);
    let shown = private.shown_to(Audience::of([1, 3, 64]));
    let (open, closed, foreign) = (shown.copy(&[1; BYTES]), private.copy(&[2; BYTES]), vec![3; BYTES]);
    let borrowers = |bytes: &[u8]| (0..70).filter(|&cluster| shown.lend(bytes, cluster).is_some()).collect::<Vec<_>>();
    assert_eq!(borrowers(&open[100..]), [1, 3]);
    for bytes in [&open[..100], &closed, &foreign] {
        assert!(borrowers(bytes).is_empty());
    }
}

#[test]
fn pages_never_pass_from_one_audience_to_another() {
    let audiences = [Audience::NOBODY, Audience::of([0]), Audience::of([1]), Audience::of([0, 1])];
    for first in audiences {
        for next in audiences {
            let pool = Pool::new(1 << 20);
            assert_eq!(is_reused(&pool.shown_to(first), &pool.shown_to(next), |_| ()), first == next);
        }
    }
}

#[test]
fn a_buffer_is_written_again_only_if_every_loan_was_repaid() {
    for repaid in 0..=2 {
        let pool = Pool::new(1 << 20).shown_to(Audience::of([0]));
        let lend_twice = |bytes: &Bytes| {
            let loans = [pool.lend(bytes, 0), pool.lend(&bytes[9..], 0)];
            loans.into_iter().flatten().take(repaid).for_each(Loan::repay);
        };
        assert_eq!(is_reused(&pool, &pool, lend_twice), repaid == 2);
        assert_eq!(pool.used_bytes(), 0);
    }
}
