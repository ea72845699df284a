//! Lowers the expressions of `group_by` and `metrics` to statements that run after the route's own.

use super::Compiler;
use super::expression::Scope;
use super::needs::Reach;
use super::statement::Origin;
use super::tree::{Action, Route, Statement};
use crate::aggregate::{Metric, Purpose};
use crate::diagnostic::excerpt;
use crate::limits::RANKS_MAX;
use crate::syntax::ast::{Expression, Kind};
use crate::syntax::parse_when;
use crate::types::Types;
use crate::{Diagnostic, Part, RouteText, Tier, check, closest, code};

/// Each function with an example of its use, and how many arguments it takes.
const FUNCTIONS: [(&str, &str, usize, Metric); 7] = [
    ("count", "count()", 0, Metric::Count),
    ("sum", "sum($total)", 1, Metric::Sum),
    ("avg", "avg($total)", 1, Metric::Average),
    ("min", "min($total)", 1, Metric::Min),
    ("max", "max($total)", 1, Metric::Max),
    ("distinct", "distinct($customer)", 1, Metric::Distinct),
    ("quantiles", "quantiles($total, [0.5, 0.99])", 2, Metric::Quantiles(Vec::new())),
];

impl Compiler<'_> {
    pub(super) fn aggregate(&mut self, index: usize, texts: &RouteText, route: &mut Route) {
        for (position, text) in texts.group_by.iter().chain(texts.metrics).enumerate() {
            let written = self.fits(text).then(|| parse_when(text, &mut self.diagnostics)).flatten();
            let needed = match &written {
                Some(group) if position < texts.group_by.len() => Some((Purpose::Group, group)),
                Some(call) => match metric(call) {
                    Ok((metric, needed)) => {
                        route.metrics.push(metric);
                        needed
                    }
                    Err(mistake) => {
                        self.diagnostics.push(*mistake);
                        None
                    }
                },
                None => None,
            };
            if let Some((purpose, expression)) = needed {
                route.plan.note_reads(&Reach::of([expression]), text);
                let origin = Origin { site: route.sites.len(), marks: route.marks.len()..route.marks.len() + 1 };
                route.statements.push(self.sampling(origin, purpose, expression));
                route.marks.push(excerpt(text));
                route.sites.push(excerpt(text));
            }
            self.file(index, Part::Aggregate(position));
        }
        if !texts.metrics.is_empty() {
            route.plan.tier = route.plan.tier.max(Tier::Walk);
            route.plan.tombstone_notes = vec!["a tombstone counts in no window".into()];
            route.plan.drop_repeats();
        }
    }

    fn sampling(&mut self, origin: Origin, purpose: Purpose, expression: &Expression) -> Statement {
        let needed = if let Purpose::Amount(_) = purpose { Types::NUMBER } else { Types::PRESENT };
        check::sampled(expression, needed, &mut self.diagnostics);
        let actions = vec![Action::Sample(purpose, self.node(expression, Scope::default()))];
        // Like an edit of the value, it is skipped on a tombstone.
        Statement { edits_only_value: true, ..self.assemble(origin, actions, None, Scope::default(), None) }
    }
}

/// A metric, and what it needs of each record.
type Parsed<'e> = (Metric, Option<(Purpose, &'e Expression)>);

fn metric(call: &Expression) -> Result<Parsed<'_>, Box<Diagnostic>> {
    let mistake = |code, message: String, fix: String| {
        Box::new(Diagnostic::error(code, message).at(call.span.clone(), "").fix(fix))
    };
    let (written, arguments) = match &call.kind {
        Kind::Call(name, arguments) => (name.text.as_str(), &arguments[..]),
        Kind::Name(name) => (name.as_str(), &[][..]),
        _ => ("", &[][..]),
    };
    let Some((name, example, count, metric)) = FUNCTIONS.into_iter().find(|(name, ..)| *name == written) else {
        let names = FUNCTIONS.map(|(name, ..)| name);
        let fix = closest(written, names)
            .map_or_else(|| format!("call one of {}", names.join(", ")), |name| format!("did you mean `{name}`?"));
        return Err(mistake(code::UNKNOWN_FUNCTION, "a metric is one call, such as `sum($total)`".into(), fix));
    };
    if arguments.len() != count {
        let message = format!("`{name}` takes {}", ["no argument", "one argument", "two arguments"][count]);
        return Err(mistake(code::ARGUMENT_COUNT, message, format!("write it as in `{example}`")));
    }
    let purpose = if metric == Metric::Distinct { Purpose::Identity } else { Purpose::Amount(name) };
    let metric = match arguments.get(1) {
        None => metric,
        Some(list) => Metric::Quantiles(ranks(list).ok_or_else(|| {
            let message = format!("the ranks are a list of 1 to {RANKS_MAX} different numbers from 0 to 1");
            mistake(code::BAD_ARGUMENT, message, format!("write it as in `{example}`"))
        })?),
    };
    Ok((metric, arguments.first().map(|argument| (purpose, argument))))
}

fn ranks(list: &Expression) -> Option<Vec<f64>> {
    let Kind::Array(elements) = &list.kind else { return None };
    let mut ranks = Vec::new();
    for element in Some(elements).filter(|elements| (1..=RANKS_MAX).contains(&elements.len()))? {
        let Kind::Number(spelling) = &element.kind else { return None };
        let rank = spelling.parse().ok().filter(|rank| (0.0..=1.0).contains(rank) && !ranks.contains(rank))?;
        ranks.push(f64::abs(rank));
    }
    Some(ranks)
}
