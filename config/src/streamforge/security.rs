//! TLS and SASL, which StreamForge takes from a `security` block, a `kafka` block or librdkafka properties.

use std::collections::BTreeMap;
use std::path::Path;

use super::InlineSecrets;
use super::output::Table;
use super::section::{Field, NO_COUNTERPART, Section, prefer, variable_length};

const SSL_KEYS: [&str; 6] = [
    "ca_location",
    "certificate_location",
    "key_location",
    "key_password",
    "key_password_file",
    "endpoint_identification_algorithm",
];
const SASL_KEYS: [&str; 9] = [
    "mechanism",
    "username",
    "username_file",
    "password",
    "password_file",
    "oauthbearer_token",
    "kerberos_service_name",
    "kerberos_principal",
    "kerberos_keytab",
];
const MECHANISMS: [(&str, &str); 4] = [
    ("PLAIN", "plain"),
    ("SCRAM-SHA-256", "scram-sha-256"),
    ("SCRAM-SHA-512", "scram-sha-512"),
    ("OAUTHBEARER", "oauthbearer"),
];

/// The security settings of one side as they were given, by their names in a `security` block.
#[derive(Clone, Default)]
pub(super) struct Given<'a> {
    protocol: Option<Field<'a>>,
    settings: BTreeMap<&'static str, Field<'a>>,
}

impl<'a> Given<'a> {
    /// Reads `security` or `target_security`.
    pub(super) fn from_block(block: &Section<'a>) -> Self {
        let mut given = Self { protocol: block.get("protocol"), ..Self::default() };
        given.read(&block.section("ssl"), &SSL_KEYS);
        given.read(&block.section("sasl"), &SASL_KEYS);
        given
    }

    /// Reads the `kafka` block, which says the same in other words.
    pub(super) fn from_kafka(kafka: &Section<'a>) -> Self {
        let security = kafka.section("security");
        let mut given = Self { protocol: security.get("protocol"), ..Self::default() };
        given.read(&kafka.section("ssl"), &SSL_KEYS);
        for key in ["sasl_mechanism", "sasl_username", "sasl_password"] {
            given.add(&key["sasl_".len()..], security.get(key));
        }
        given
    }

    /// Takes a librdkafka property, or gives it back if it is not about security.
    pub(super) fn take_property(&mut self, name: &str, field: Field<'a>) -> Option<Field<'a>> {
        let (keys, name): (&[&'static str], _) = match name.split_once('.') {
            Some(("security", "protocol")) => {
                self.protocol = Some(field);
                return None;
            }
            Some(("sasl", "mechanisms")) => (&SASL_KEYS, "mechanism"),
            Some(("sasl", name)) => (&SASL_KEYS, name),
            Some(("ssl", name)) => (&SSL_KEYS, name),
            _ => return Some(field),
        };
        match keys.iter().find(|key| key.replace('_', ".") == name) {
            Some(key) => self.add(key, Some(field)),
            None => field.refuse(
                format!("{NO_COUNTERPART}, and will not guess at security"),
                "remove it, and give PEM files under `security.ssl` and a login under `security.sasl`",
            ),
        }
        None
    }

    fn read(&mut self, section: &Section<'a>, keys: &[&'static str]) {
        for key in keys {
            self.add(key, section.get(key));
        }
    }

    fn add(&mut self, key: &'static str, field: Option<Field<'a>>) {
        let Some(field) = field else { return };
        if key.starts_with("kerberos") {
            refuse_kerberos(&field);
        } else if key == "endpoint_identification_algorithm" {
            if !field.is("https") {
                let fix = "remove this, and list the brokers' names in their certificates";
                field.refuse("Weir always checks host names, as `https` does", fix);
            }
        } else if let Some(earlier) = self.settings.insert(key, field.clone()) {
            field.refuse(format!("`{}` is given too, and means the same", earlier.key), "keep one of them");
        }
    }

    /// These settings, overridden by `properties`. A secret replaces its `_file` form too, and the other way round.
    pub(super) fn with(mut self, properties: Self) -> Self {
        let stem = |key: &'static str| key.trim_end_matches("_file");
        self.settings.retain(|key, _| !properties.settings.keys().any(|other| stem(other) == stem(key)));
        self.settings.extend(properties.settings);
        Self { protocol: properties.protocol.or(self.protocol), settings: self.settings }
    }

    pub(super) fn resolve(mut self) -> Security<'a> {
        let Some(protocol) = self.protocol.take() else {
            if let Some(field) = self.settings.values().next() {
                let fix = "add `protocol`: `SSL`, `SASL_SSL` or `SASL_PLAINTEXT`";
                field.refuse("no security protocol is given, so the connection would be plain and anonymous", fix);
            }
            return Security::default();
        };
        let Some((has_tls, has_sasl)) = protocol.choice(&[
            ("PLAINTEXT", (false, false)),
            ("SSL", (true, false)),
            ("SASL_PLAINTEXT", (false, true)),
            ("SASL_SSL", (true, true)),
        ]) else {
            return Security::default();
        };
        let security = Security { tls: has_tls.then(|| self.tls()), sasl: has_sasl.then(|| self.sasl(&protocol)) };
        for unused in self.settings.values() {
            unused.ignore(&format!("it has no use with the mechanism, or with `{}`", protocol.key));
        }
        security
    }

    fn tls(&mut self) -> Vec<Setting<'a>> {
        let authority = self.take("ca_location", "ca_file");
        let certificate = self.take("certificate_location", "cert_file");
        let key = self.take("key_location", "key_file");
        if let (Some(half), None) | (None, Some(half)) = (&certificate, &key) {
            let fix = "give both `certificate_location` and `key_location`";
            half.field.refuse("a client certificate and its key go together", fix);
        }
        let password = key.as_ref().and_then(|_| self.take_secret("key_password", "key_password_file"));
        [authority, certificate, key, password].into_iter().flatten().collect()
    }

    fn sasl(&mut self, protocol: &Field<'a>) -> Vec<Setting<'a>> {
        let Some(field) = self.settings.remove("mechanism") else {
            protocol.refuse("SASL needs a mechanism", "add `sasl.mechanism`, such as `SCRAM-SHA-512`");
            return Vec::new();
        };
        if field.is("GSSAPI") {
            refuse_kerberos(&field);
            return Vec::new();
        }
        let Some(mechanism) = field.choice_or_variable(&MECHANISMS) else { return Vec::new() };
        let needs = if mechanism == "oauthbearer" {
            vec![("oauthbearer_token", self.take("oauthbearer_token", "token"))]
        } else {
            let username = self.take_secret("username", "username_file");
            vec![("username", username), ("password", self.take_secret("password", "password_file"))]
        };
        for (name, _) in needs.iter().filter(|(_, setting)| setting.is_none()) {
            field.refuse(format!("this mechanism needs `{name}`"), format!("add `sasl.{name}`"));
        }
        let mechanism = Setting { name: "mechanism", value: mechanism, field };
        std::iter::once(mechanism).chain(needs.into_iter().filter_map(|(_, setting)| setting)).collect()
    }

    fn take(&mut self, key: &str, name: &'static str) -> Option<Setting<'a>> {
        self.settings.remove(key).map(|field| Setting::read(name, field))
    }

    fn take_secret(&mut self, inline: &'static str, file: &'static str) -> Option<Setting<'a>> {
        let name = if self.settings.contains_key(file) { file } else { inline };
        prefer(self.settings.remove(file), self.settings.remove(inline)).map(|field| Setting::read(name, field))
    }
}

fn refuse_kerberos(field: &Field) {
    field.refuse("Weir has no Kerberos (GSSAPI)", "log in with SCRAM, OAUTHBEARER or a client certificate");
}

/// A cluster's `tls` and `sasl` tables.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Security<'a> {
    tls: Option<Vec<Setting<'a>>>,
    sasl: Option<Vec<Setting<'a>>>,
}

impl Security<'_> {
    pub(super) fn write(&self, cluster: &mut Table, secrets: InlineSecrets) {
        for (key, settings) in [("tls", &self.tls), ("sasl", &self.sasl)] {
            let Some(settings) = settings else { continue };
            let mut table = Table::default();
            for setting in settings {
                table.text(setting.name, Some(setting.written(secrets)));
            }
            cluster.set(key, Some(table.inline().unwrap_or_else(|| "true".to_owned())));
        }
    }
}

/// One key of `tls` or `sasl`, under Weir's name.
#[derive(Clone)]
struct Setting<'a> {
    name: &'static str,
    value: &'a str,
    field: Field<'a>,
}

impl PartialEq for Setting<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.value) == (other.name, other.value)
    }
}

impl<'a> Setting<'a> {
    fn read(name: &'static str, field: Field<'a>) -> Self {
        let value = if secret_variable(name).is_some() { field.verbatim() } else { field.text() };
        if value == Some("") {
            field.refuse("this is empty", "give it a value, or remove it");
        }
        let is_relative = |path: &str| Path::new(path).is_relative() && variable_length(path).is_none();
        if name.ends_with("_file") && value.is_some_and(is_relative) {
            field.notice("Weir resolves a relative file name from the config's folder, not the working directory");
        }
        Self { name, value: value.unwrap_or_default(), field }
    }

    fn written(&self, secrets: InlineSecrets) -> String {
        let Some(variable) = secret_variable(self.name) else { return self.value.to_owned() };
        if secrets == InlineSecrets::Keep || variable_length(self.value) == Some(self.value.len()) {
            return escape_all_but_variables(self.value);
        }
        let side = match self.field.key.split('.').next() {
            Some("target_security") => "TARGET_",
            Some("consumer_properties") => "CONSUMER_",
            Some("producer_properties") => "PRODUCER_",
            _ => "",
        };
        let variable = format!("KAFKA_{side}{variable}");
        let file = format!("{}_file", self.name);
        self.field.notice(format!("the secret is not printed: set the variable {variable} to it, or use `{file}`"));
        format!("${{{variable}}}")
    }
}

/// The end of the name of the variable that stands in for a secret. `None` for a setting that is no secret.
fn secret_variable(name: &str) -> Option<&'static str> {
    match name {
        "password" => Some("PASSWORD"),
        "key_password" => Some("KEY_PASSWORD"),
        "token" => Some("TOKEN"),
        _ => None,
    }
}

/// A generated password may hold a `${` that starts no variable.
pub(super) fn escape_all_but_variables(secret: &str) -> String {
    let mut escaped = String::with_capacity(secret.len());
    for (index, character) in secret.char_indices() {
        let rest = &secret[index..];
        if rest.starts_with("${") && (variable_length(rest).is_none() || secret[..index].ends_with('$')) {
            escaped.push('$');
        }
        escaped.push(character);
    }
    escaped
}
