//! Collectors that routes send to over the Forward protocol.

use crate::keys::parse_broker;
use crate::{Broker, CollectorCompression, CollectorFormat, Tls};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collector {
    pub name: String,
    pub address: Broker,
    pub tls: Option<Tls>,
    pub format: CollectorFormat,
    pub compression: CollectorCompression,
    pub catalog: String,
    pub window: u32,
    pub frame_bytes_max: usize,
}

impl Collector {
    /// The collector at `HOST:PORT`, with the defaults of a config file. `None` if that is no address.
    pub fn at(address: &str) -> Option<Self> {
        Some(Self {
            name: address.to_owned(),
            address: parse_broker(address)?,
            tls: None,
            format: CollectorFormat::default(),
            compression: CollectorCompression::default(),
            catalog: "0".to_owned(),
            window: 64,
            frame_bytes_max: 1 << 20,
        })
    }
}
