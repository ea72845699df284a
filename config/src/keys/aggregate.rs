//! The keys of a route's `aggregate`.

use crate::WindowTime;
use crate::read::units::{DAY, Interval};
use crate::read::{Count, Literal, Named, section};

section!(AggregateKeys, "[routes.aggregate]" {
    /// The length of a window, such as `1m`. Windows do not overlap, and are counted from the epoch.
    window: Interval<100, { 366 * DAY }> = required,
    /// Names, each with one of `count()`, `sum(x)`, `avg(x)`, `min(x)`, `max(x)`, `distinct(x)` and `quantiles(x, [0.5])`.
    metrics: Named<Literal> = required,
    /// Names, each with an expression. Records with equal values share a result.
    group_by: Named<Literal> = {},
    /// Which time puts a record in its window: its timestamp, or the clock when it is read.
    time: WindowTime = "record",
    /// How far a record may be behind the newest one of its partition, and still count.
    grace: Interval<0, { 366 * DAY }> = "10s",
    /// How long a partition may bring the route no record before the clock closes its windows.
    idle: Interval<100, { 36_500 * DAY }> = "30s",
    /// The most groups in one window of one source partition. A record that would add another is bad.
    max_groups: Count<1, 100_000_000> = 100000,
});
