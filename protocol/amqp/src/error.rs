//! The errors that end a connection, session, link or delivery.

use crate::types::{Encoded, Malformed, Symbol, Value, composite, put_map};

/// The standard's error symbols.
pub mod condition {
    pub const INTERNAL_ERROR: &str = "amqp:internal-error";
    pub const NOT_FOUND: &str = "amqp:not-found";
    pub const UNAUTHORIZED_ACCESS: &str = "amqp:unauthorized-access";
    pub const DECODE_ERROR: &str = "amqp:decode-error";
    pub const RESOURCE_LIMIT_EXCEEDED: &str = "amqp:resource-limit-exceeded";
    pub const INVALID_FIELD: &str = "amqp:invalid-field";
    pub const NOT_IMPLEMENTED: &str = "amqp:not-implemented";
    pub const PRECONDITION_FAILED: &str = "amqp:precondition-failed";
    pub const RESOURCE_DELETED: &str = "amqp:resource-deleted";
    pub const ILLEGAL_STATE: &str = "amqp:illegal-state";
    pub const FRAME_SIZE_TOO_SMALL: &str = "amqp:frame-size-too-small";
    pub const CONNECTION_FORCED: &str = "amqp:connection:forced";
    pub const FRAMING_ERROR: &str = "amqp:connection:framing-error";
    pub const CONNECTION_REDIRECT: &str = "amqp:connection:redirect";
    pub const HANDLE_IN_USE: &str = "amqp:session:handle-in-use";
    pub const UNATTACHED_HANDLE: &str = "amqp:session:unattached-handle";
    pub const DETACH_FORCED: &str = "amqp:link:detach-forced";
    pub const TRANSFER_LIMIT_EXCEEDED: &str = "amqp:link:transfer-limit-exceeded";
    pub const MESSAGE_SIZE_EXCEEDED: &str = "amqp:link:message-size-exceeded";
    pub const LINK_REDIRECT: &str = "amqp:link:redirect";
    pub const STOLEN: &str = "amqp:link:stolen";
    pub const TRANSACTION_UNKNOWN_ID: &str = "amqp:transaction:unknown-id";
    pub const TRANSACTION_ROLLBACK: &str = "amqp:transaction:rollback";
    pub const TRANSACTION_TIMEOUT: &str = "amqp:transaction:timeout";
}

/// Leaves an error room in the smallest frame that a peer may ask for.
const DESCRIPTION_BYTES_MAX: usize = 360;

composite!(Error, 0x1d, { condition: Symbol, description: Option<String>, info: Option<Encoded> });

impl Error {
    pub fn new(condition: &str, description: impl std::fmt::Display) -> Self {
        let mut description = description.to_string();
        description.truncate(description.floor_char_boundary(DESCRIPTION_BYTES_MAX));
        Self { condition: condition.into(), description: Some(description), info: None }
    }

    /// Sends a client to another server: its whole connection, or with `address` one link.
    pub fn redirect(host: &str, port: u16, address: Option<&str>) -> Self {
        let fields = [("hostname", Value::String(host)), ("network-host", Value::String(host))];
        let fields = fields.into_iter().chain([("port", Value::Int(port.into()))]);
        let fields = fields.chain(address.map(|address| ("address", Value::String(address))));
        let mut info = Vec::new();
        put_map(&mut info, fields.map(|(name, value)| (Value::Symbol(name), value)));
        let condition = if address.is_some() { condition::LINK_REDIRECT } else { condition::CONNECTION_REDIRECT };
        Self { info: Some(Encoded(info)), ..Self::new(condition, "another instance serves this client") }
    }
}

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::new(condition::DECODE_ERROR, malformed)
    }
}
