//! Spells a value so that those which `==` finds equal, and no others, have the same JSON.

use crate::fault::Fault;
use crate::json::DEPTH_MAX;
use crate::limits::NESTING_MAX;
use crate::value::{Arena, Value, last_members, number};

#[inline]
pub fn write<'a>(value: Value<'a>, arena: &'a Arena, out: &mut Vec<u8>) -> Result<(), Fault> {
    write_within(value, arena, out, DEPTH_MAX + NESTING_MAX)
}

fn write_within<'a>(value: Value<'a>, arena: &'a Arena, out: &mut Vec<u8>, depth: usize) -> Result<(), Fault> {
    let inner = || depth.checked_sub(1).ok_or(Fault::Because("the value is nested too deeply to compare"));
    let separate = |index: usize, out: &mut Vec<u8>| out.extend((index > 0).then_some(b','));
    match value {
        Value::String(_) => Value::Text(value.bare(arena)?).write_json(out)?,
        Value::Number(_) | Value::Float(_) | Value::Integer(_) => match number::small_integer(value) {
            Some(integer) => Value::Integer(integer).write_json(out)?,
            None => number::with_decimal(value, |decimal| decimal.write_shortest(out))?,
        },
        Value::Array(_) => {
            out.push(b'[');
            for (index, element) in value.elements().enumerate() {
                separate(index, out);
                write_within(element, arena, out, inner()?)?;
            }
            out.push(b']');
        }
        Value::Object(object) => {
            out.push(b'{');
            for (index, member) in last_members(object, arena)?.iter().enumerate() {
                separate(index, out);
                Value::Text(member.name).write_json(out)?;
                out.push(b':');
                write_within(member.value.into(), arena, out, inner()?)?;
            }
            out.push(b'}');
        }
        _ => value.write_json(out)?,
    }
    Ok(())
}
