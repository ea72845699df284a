//! The objects that `set` has created on the way to a value, so that later statements can add to them with no rescan.

use super::EditError;
use super::assign::{self, Compute, Gap};
use super::patch::Patches;
use crate::json::path::{NodeId, Path};

#[derive(Debug, Default)]
pub(super) struct Parents {
    /// Each with the place of its closing brace in `Patches::texts`.
    created: Vec<(NodeId, usize)>,
}

impl Parents {
    #[inline]
    pub fn clear(&mut self) {
        self.created.clear();
    }

    /// Creates the value at a path of names, of which `present` steps lead to `gap`. Gives whether it did.
    pub fn create<E: From<EditError>>(
        &mut self,
        patches: &mut Patches,
        path: &Path,
        present: usize,
        gap: Gap,
        compute: &mut impl Compute<E>,
    ) -> Result<bool, E> {
        let brace_of = |taken: usize| self.created.iter().find(|(node, _)| *node == path.nodes[taken]);
        let host = (present..path.steps.len()).rev().find_map(|taken| Some((taken, brace_of(taken)?.1)));
        let (taken, gap) = host.map_or((present, gap), |(taken, _)| (taken, Gap::Object { at: 0 }));
        let first_opened = taken + usize::from(matches!(gap, Gap::Object { .. }));
        if !assign::create(patches, gap, &path.steps[taken..], compute)? {
            return Ok(false);
        }
        let mut end = patches.texts.len();
        if let Some((_, brace)) = host {
            let added = patches.insert_last_as_member(brace);
            self.created.iter_mut().filter(|(_, place)| *place >= brace).for_each(|(_, place)| *place += added);
            end = brace + added;
        }
        let opened = &path.nodes[first_opened..path.steps.len()];
        self.created.extend(opened.iter().zip(1..).map(|(&node, outward)| (node, end - outward)));
        Ok(true)
    }
}
