//! Functions that reach beyond the record and the rules.

use super::{Body, Form, Function, Parameter, required};
use crate::types::Types;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "lookup",
        parameters: &[Parameter { name: "cache", types: Types::STRING, form: Form::Name }, required("key", Types::ANY)],
        returns: Types::ANY,
        doc: "The JSON value that a [cache](CACHES.md) holds under `key`, or missing.",
        examples: &[("lookup('customers', 7).tier", r#""gold""#)],
        body: Body::Lookup,
    },
    Function {
        name: "udf",
        parameters: &[Parameter { name: "name", types: Types::STRING, form: Form::Name }],
        returns: Types::PRESENT.or(Types::NULL),
        doc: "What a [WebAssembly](WEBASSEMBLY.md) filter or value function gives for the record as it stands.",
        examples: &[("udf('is_empty')", "true")],
        body: Body::Udf,
    },
];
