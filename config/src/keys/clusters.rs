//! The keys of `[clusters.NAME]`.

use std::net::{IpAddr, Ipv6Addr};

use serde_json::{Value as Schema, json};
use toml::de::DeValue;

use crate::read::units::{HOUR, Interval};
use crate::read::{List, Name, Named, Node, PemFile, Reader, SecretFile, Setting, section, text_schema};
use crate::{Broker, Codec, Mechanism, Secret};

section!(ClusterKeys, "[clusters.NAME]" {
    /// Some of the cluster's brokers, such as `["localhost:9092"]`.
    brokers: List<Brokers> = required,
    /// `true` for TLS with the system's roots, or a table of files.
    tls: TlsSetting = false,
    /// How to log in.
    sasl: SaslKeys,
    /// The rack that Weir runs in, so that it can fetch from a nearer replica.
    rack: Name,
    /// How long a broker may take to answer.
    request_timeout: Interval<100, HOUR> = "30s",
    /// The codecs that this cluster accepts as a target.
    codecs: List<Codec> = ["none", "lz4", "zstd", "snappy", "gzip"],
});

section!(TlsKeys, "`tls`" {
    /// PEM certificates to trust, in place of the system's roots.
    ca_file: PemFile,
    /// The client's PEM certificate chain, for mutual TLS.
    cert_file: PemFile,
    /// The client's PEM private key.
    key_file: PemFile,
    /// The password of an encrypted `key_file`.
    key_password: Secret,
    /// A file that holds `key_password`.
    key_password_file: SecretFile,
});

section!(SaslKeys, "`sasl`" {
    /// One of `plain`, `scram-sha-256`, `scram-sha-512`, `oauthbearer` and `aws-msk-iam`.
    mechanism: Mechanism = required,
    /// The user, for `plain` and `scram-*`.
    username: Secret,
    /// A file that holds `username`.
    username_file: SecretFile,
    /// The password, for `plain` and `scram-*`.
    password: Secret,
    /// A file that holds `password`.
    password_file: SecretFile,
    /// A bearer token, for `oauthbearer`.
    token: Secret,
    /// A file that holds `token`.
    token_file: SecretFile,
    /// The OIDC endpoint that gives tokens for client credentials, in place of `token`.
    token_url: TokenUrl,
    /// The client, for `token_url`.
    client_id: String,
    /// The client's secret, for `token_url`.
    client_secret: Secret,
    /// A file that holds `client_secret`.
    client_secret_file: SecretFile,
    /// The scope to ask `token_url` for.
    scope: String,
    /// PEM certificates to trust for `token_url`, in place of the system's roots.
    ca_file: PemFile,
    /// SASL extensions for `oauthbearer`, such as `logicalCluster`.
    extensions: Named<Extension>,
    /// The AWS region, for `aws-msk-iam`.
    region: Name,
    /// An AWS access key, in place of the standard AWS sources.
    access_key_id: String,
    /// The secret of `access_key_id`.
    secret_access_key: Secret,
    /// A file that holds `secret_access_key`.
    secret_access_key_file: SecretFile,
    /// The session token of a temporary `access_key_id`.
    session_token: Secret,
    /// A file that holds `session_token`.
    session_token_file: SecretFile,
});

/// One address, or several with commas between them, as other Kafka clients and their variables have it.
pub struct Brokers(pub Vec<Broker>);

impl Setting for Brokers {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let text = reader.text(node)?;
        let brokers: Option<_> = text.split(',').map(|address| parse_broker(address.trim())).collect();
        let fix = if text.contains("://") || text.contains('@') {
            "leave out the scheme and any login; `tls` and `sasl` say how to connect"
        } else {
            r#"write a host and a port, such as "kafka:9092" or "[::1]:9092""#
        };
        brokers.map(Self).or_else(|| reader.bad_value(node, "holds an address that is not HOST:PORT", fix))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

pub fn parse_broker(address: &str) -> Option<Broker> {
    let (host, port) = address.rsplit_once(':')?;
    let is_name = |host: &&str| {
        !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
    };
    let host = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']').filter(|address| address.parse::<Ipv6Addr>().is_ok()),
        None => Some(host).filter(is_name),
    };
    Some(Broker { host: host?.to_owned(), port: port.parse().ok().filter(|port| *port != 0)? })
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub enum TlsSetting {
    Enabled(bool),
    Files(Box<TlsKeys>),
}

impl Setting for TlsSetting {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        match node.get() {
            DeValue::Table(_) => TlsKeys::read(node, reader).map(|keys| Self::Files(Box::new(keys))),
            _ => bool::read(node, reader).map(Self::Enabled),
        }
    }

    fn schema() -> Schema {
        json!({ "anyOf": [bool::schema(), TlsKeys::schema()] })
    }
}

pub struct TokenUrl(pub String);

impl Setting for TokenUrl {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let url = String::read(node, reader)?;
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        if authority.contains('@') {
            return reader.bad_value(node, "holds a login", "give it as `client_id` and `client_secret`");
        }
        let server = parse_broker(authority).or_else(|| parse_broker(&format!("{authority}:443")));
        match (scheme, server) {
            ("https", Some(_)) => Some(Self(url)),
            ("http", Some(server)) if is_loopback(&server.host) => Some(Self(url)),
            ("http", Some(_)) => reader.bad_value(node, "would send the secret unencrypted", "use `https://`"),
            _ => reader.bad_value(node, "is not a URL", r#"write one such as "https://login.example.com/token""#),
        }
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// The value of a SASL extension. RFC 7628, section 3.1, says what it and its name may hold.
pub struct Extension(pub String);

impl Setting for Extension {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let name = node.key;
        if name.is_empty() || name == "auth" || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return reader.bad_value(node, "cannot name an extension", "use ASCII letters alone, and not `auth`");
        }
        let value = Secret::read(node, reader)?.expose().to_owned();
        if !value.bytes().all(|byte| byte.is_ascii_graphic() || b" \t\r\n".contains(&byte)) {
            return reader.bad_value(node, "holds a character that SASL cannot carry", "use printable ASCII");
        }
        Some(Self(value))
    }

    fn schema() -> Schema {
        text_schema()
    }
}
