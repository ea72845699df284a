//! Equality and order. Different types are unequal and unordered.

use std::cmp::Ordering;

use super::{Arena, Value, number};
use crate::fault::Fault;
use crate::json::{DEPTH_MAX, Raw};
use crate::limits::NESTING_MAX;
use crate::types::Types;

/// Whether two JSON values are equal as `==` sees them: by content, whatever their spelling or order of members.
pub fn json_equal(left: Raw, right: Raw) -> bool {
    equal(left.into(), right.into(), &Arena::default()).unwrap_or(false)
}

/// Only two numbers or two strings have an order.
#[inline]
pub fn order<'a>(left: Value<'a>, right: Value<'a>, arena: &'a Arena) -> Result<Option<Ordering>, Fault> {
    Ok(match (left.types(), right.types()) {
        (Types::NUMBER, Types::NUMBER) => Some(number::compare(left, right)?),
        (Types::STRING, Types::STRING) => Some(left.bare(arena)?.cmp(right.bare(arena)?)),
        _ => None,
    })
}

#[inline]
pub fn equal<'a>(left: Value<'a>, right: Value<'a>, arena: &'a Arena) -> Result<bool, Fault> {
    equal_within(left, right, arena, DEPTH_MAX + NESTING_MAX)
}

fn equal_within<'a>(left: Value<'a>, right: Value<'a>, arena: &'a Arena, depth: usize) -> Result<bool, Fault> {
    let inner = || depth.checked_sub(1).ok_or(Fault::Because("the values are nested too deeply to compare"));
    match (left, right) {
        (Value::Missing | Value::Null, _) => Ok(right.is_absent()),
        (Value::Boolean(left), Value::Boolean(right)) => Ok(left == right),
        (Value::Array(left), Value::Array(right)) | (Value::Object(left), Value::Object(right)) if left == right => {
            Ok(true)
        }
        (Value::Array(_), Value::Array(_)) => {
            let mut others = right.elements();
            for element in left.elements() {
                let Some(other) = others.next() else { return Ok(false) };
                if !equal_within(element, other, arena, inner()?)? {
                    return Ok(false);
                }
            }
            Ok(others.next().is_none())
        }
        (Value::Object(left), Value::Object(right)) => {
            let (left, right) = (last_members(left, arena)?, last_members(right, arena)?);
            for (left, right) in left.iter().zip(right.iter()) {
                if left.name != right.name || !equal_within(left.value.into(), right.value.into(), arena, inner()?)? {
                    return Ok(false);
                }
            }
            Ok(left.len() == right.len())
        }
        _ => Ok(order(left, right, arena)? == Some(Ordering::Equal)),
    }
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    /// Unescaped.
    pub name: &'a [u8],
    pub spelt_name: Raw<'a>,
    pub value: Raw<'a>,
    pub position: usize,
}

/// The members that a read sees, which are the last of each name, sorted by name.
pub fn last_members<'a>(object: Raw<'a>, arena: &'a Arena) -> Result<&'a mut [Member<'a>], Fault> {
    let mut members = arena.list();
    for (position, (spelt_name, value)) in object.members().enumerate() {
        members.push(Member { name: Value::String(spelt_name).bare(arena)?, spelt_name, value, position })?;
    }
    let members = members.finish();
    members.sort_unstable_by_key(|member| (member.name, member.position));
    let mut kept = 0;
    for index in 0..members.len() {
        if members.get(index + 1).is_none_or(|next| next.name != members[index].name) {
            members[kept] = members[index];
            kept += 1;
        }
    }
    Ok(&mut members[..kept])
}
