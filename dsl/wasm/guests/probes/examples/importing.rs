//! A filter that wants a clock from its host, and so must be refused.

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package weir:probes; world importing { include streamforge:udf/filter-v1@1.0.0; import now: func() -> u64; }",
    generate_all,
});

use exports::streamforge::udf::filter_api::{EnvelopeInput, Guest, UdfError};

struct Importing;

impl Guest for Importing {
    fn filter(_: EnvelopeInput) -> Result<bool, UdfError> {
        Ok(now() > 0)
    }
}

export!(Importing);
