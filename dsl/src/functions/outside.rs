//! Functions that reach beyond the record, through [`Outside`](crate::Outside).

use super::{Body, Form, Function, Parameter, required};
use crate::types::Types;

pub(super) const FUNCTIONS: &[Function] = &[Function {
    name: "lookup",
    parameters: &[Parameter { name: "cache", types: Types::STRING, form: Form::Name }, required("key", Types::ANY)],
    returns: Types::ANY,
    doc: "The JSON value that a [cache](CACHES.md) holds under `key`, or missing.",
    examples: &[("lookup('customers', 7).tier", r#""gold""#)],
    body: Body::Lookup,
}];
