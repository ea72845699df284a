//! A filter that takes every record, and so costs only what a call does.

wit_bindgen::generate!({ path: "../../wit", world: "filter-v1" });

use exports::streamforge::udf::filter_api::{EnvelopeInput, Guest, UdfError};

struct Nothing;

impl Guest for Nothing {
    fn filter(_: EnvelopeInput) -> Result<bool, UdfError> {
        Ok(true)
    }
}

export!(Nothing);
