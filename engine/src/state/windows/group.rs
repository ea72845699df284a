//! What a window knows of one group.

use std::cmp::Ordering;

use datasketches::hll::{HllSketch, HllType, HllUnion};
use datasketches::tdigest::TDigestMut;
use weir_dsl::aggregate::{Amount, Metric, Sample, Total};

use super::Shape;

/// 4,096 registers, for a standard error of 1.6%.
const REGISTERS_LOG: u8 = 12;
const DIGEST_COMPRESSION: u16 = 100;

pub struct Group {
    count: u64,
    /// One for each metric other than `count`.
    figures: Box<[Figure]>,
}

enum Figure {
    Total(Total),
    /// An amount replaces the one in hand if it compares so with it.
    Extreme(Ordering, Option<Amount>),
    Distinct(Box<HllSketch>),
    Digest(Box<TDigestMut>),
}

impl Group {
    pub fn new(shape: &Shape) -> Self {
        const VALID: &str = "the size is within the sketch's range";
        let figures = shape.metrics.iter().filter_map(|(_, metric)| {
            Some(match metric {
                Metric::Count => return None,
                Metric::Sum | Metric::Average => Figure::Total(Total::default()),
                Metric::Min => Figure::Extreme(Ordering::Less, None),
                Metric::Max => Figure::Extreme(Ordering::Greater, None),
                Metric::Distinct => Figure::Distinct(HllSketch::new(REGISTERS_LOG, HllType::Hll8).expect(VALID).into()),
                Metric::Quantiles(_) => Figure::Digest(TDigestMut::new(DIGEST_COMPRESSION).expect(VALID).into()),
            })
        });
        Self { count: 0, figures: figures.collect() }
    }

    #[inline]
    pub fn add(&mut self, sample: &Sample) {
        const COMPLETE: &str = "a sample has a value for each metric";
        let (mut amounts, mut identities) = (sample.amounts(), sample.identities());
        let mut amount = || amounts.next().expect(COMPLETE);
        self.count += 1;
        for figure in &mut self.figures {
            match figure {
                Figure::Total(total) => total.add(amount()),
                Figure::Extreme(side, extreme) => keep_extreme(*side, extreme, amount()),
                Figure::Distinct(sketch) => sketch.update(identities.next().expect(COMPLETE)),
                Figure::Digest(digest) => digest.update(amount().to_double()),
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let sketches = self.figures.iter().map(|figure| match figure {
            Figure::Distinct(sketch) => sketch.estimated_size(),
            Figure::Digest(digest) => digest.estimated_size(),
            Figure::Total(_) | Figure::Extreme(..) => 0,
        });
        size_of::<Self>() + size_of_val(&*self.figures) + sketches.sum::<usize>()
    }

    /// Sketches and doubles depend on the order of merging, so callers keep to that of the partitions.
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        for pair in self.figures.iter_mut().zip(other.figures) {
            match pair {
                (Figure::Total(total), Figure::Total(other)) => total.merge(other),
                (Figure::Extreme(side, extreme), Figure::Extreme(_, other)) => {
                    other.into_iter().for_each(|amount| keep_extreme(*side, extreme, amount));
                }
                (Figure::Distinct(sketch), Figure::Distinct(other)) => {
                    let mut union = HllUnion::new(REGISTERS_LOG).expect("it is the size of the sketches");
                    [&**sketch, &*other].into_iter().for_each(|sketch| union.update(sketch));
                    **sketch = union.to_sketch(HllType::Hll8);
                }
                (Figure::Digest(digest), Figure::Digest(other)) => digest.merge(&other),
                _ => unreachable!("groups of one route have the same figures"),
            }
        }
    }

    /// Appends the `metrics` of a result.
    pub fn write_json(self, shape: &Shape, out: &mut Vec<u8>) {
        let whole = |number: u64| Amount::Exact { whole: number.into(), fraction: 0 };
        let mut figures = self.figures.into_iter();
        write_object(shape.metrics.iter().map(|(name, metric)| (name, metric)), out, |metric, out| {
            let amount = match (metric, (*metric != Metric::Count).then(|| figures.next()).flatten()) {
                (Metric::Count, _) => whole(self.count),
                (Metric::Sum, Some(Figure::Total(total))) => total.sum(),
                (_, Some(Figure::Total(total))) => Amount::Double(total.sum().to_double() / self.count as f64),
                (_, Some(Figure::Extreme(_, Some(extreme)))) => extreme,
                (_, Some(Figure::Distinct(sketch))) => whole((sketch.estimate().round() as u64).min(self.count)),
                (Metric::Quantiles(ranks), Some(Figure::Digest(digest))) => {
                    return write_quantiles(*digest, ranks, out);
                }
                _ => unreachable!("a group has a record, and a figure for each metric"),
            };
            amount.write_json(out);
        });
    }
}

#[inline]
fn keep_extreme(side: Ordering, extreme: &mut Option<Amount>, amount: Amount) {
    if extreme.is_none_or(|extreme| amount.compare(extreme) == side) {
        *extreme = Some(amount);
    }
}

fn write_quantiles(digest: TDigestMut, ranks: &[f64], out: &mut Vec<u8>) {
    let digest = digest.freeze();
    write_object(ranks.iter().map(|&rank| (format!("\"p{rank}\""), rank)), out, |rank, out| {
        let quantile = digest.quantile(rank).ok().flatten().expect("the rank is checked, and the group has a record");
        Amount::Double(quantile).write_json(out);
    });
}

/// The names are JSON strings.
pub fn write_object<T>(
    members: impl Iterator<Item = (impl AsRef<[u8]>, T)>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(b'{');
    for (index, (name, value)) in members.enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(name.as_ref());
        out.push(b':');
        write(value, out);
    }
    out.push(b'}');
}
