//! Whether a record may go without its failed transform. A statement that overwrites may be there to hide something.

use super::Workspace;
use crate::Record;
use crate::compile::tree::{Action, Assignment, Edit, Node, Route};
use crate::json::{Change, Document, EditError, PathId, Paths, Raw, Step};

/// Whether a statement of `route` would have replaced a header or a member of `record`, or nobody can tell.
pub fn may_overwrite(route: &Route, paths: &Paths, record: &Record, workspace: &mut Workspace) -> bool {
    route.statements.iter().flat_map(|statement| &statement.actions).any(|action| match (action, record.value) {
        (Action::SetHeader(name, _), _) => record.header(name).is_some(),
        // Only a UDF alone may do this under `pass`, and then sending the record as it is was asked for.
        (Action::Edit(Edit::Set(Assignment { is_whole_value: true, value: Node::Udf(_), .. })), _) => false,
        (Action::Edit(Edit::Set(assignment)), Some(value)) => is_there(assignment.target, value, workspace)
            .unwrap_or_else(|| !cannot_spell(value, paths.steps(assignment.target))),
        _ => false,
    })
}

/// `None` if the value is not JSON, or not of the shape that the path needs.
fn is_there(
    target: PathId,
    value: &[u8],
    Workspace { values: [checked, _], editor, .. }: &mut Workspace,
) -> Option<bool> {
    let mut is_there = false;
    editor.reset();
    let look = |_: Document, current: Option<Raw>, _: &mut Vec<u8>| {
        is_there |= current.is_some();
        Ok::<_, EditError>(Change::Remove)
    };
    editor.set(checked.open(value).ok()?, target, &[], look).ok()?;
    Some(is_there)
}

/// Whether the member's name is nowhere in `value`. Escapes could hide it, and so could bytes that are not plain text.
fn cannot_spell(value: &[u8], steps: &[Step]) -> bool {
    let (Ok(text), Some(Step::Name(name) | Step::Pointer(name))) = (str::from_utf8(value), steps.last()) else {
        return false;
    };
    let is_plain = |character: char| character != '\\' && (!character.is_control() || character.is_ascii_whitespace());
    let is_index = name.bytes().all(|byte| byte.is_ascii_digit());
    text.chars().all(is_plain) && !is_index && !text.contains(&**name)
}
