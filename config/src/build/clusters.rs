//! Clusters, their credentials, and the names by which other tables refer to them.

use weir_dsl::Diagnostic;

use crate::error::{code, one_of, suggest};
use crate::keys::{ClusterKeys, FileKeys, SaslKeys, TlsKeys, TlsSetting, is_loopback};
use crate::read::{Field, Name, Named, Purpose, Reader, SecretFile};
use crate::{AwsIam, AwsKeys, Cluster, Identity, Login, Mechanism, OAuth, Oidc, Sasl, Secret, Tls, TokenSource};

/// Every worker may hold connections to each, and real pipelines have a handful.
const CLUSTERS_MAX: usize = 1000;

pub struct Clusters<'a> {
    names: Vec<&'a str>,
    built: Vec<Option<Cluster>>,
}

impl<'a> Clusters<'a> {
    pub fn build(field: &'a Field<Named<ClusterKeys>>, reader: &mut Reader) -> Self {
        let mut clusters = Self { names: Vec::new(), built: Vec::new() };
        let Some(Named(entries)) = field.get() else { return clusters };
        if entries.is_empty() {
            let fix = "add a table such as `[clusters.prod]`, with `brokers = [\"localhost:9092\"]`";
            reader.refuse::<()>(code::MISSING_KEY, field.span(), "there is no cluster", fix);
        }
        if let Some(excess) = entries.get(CLUSTERS_MAX) {
            let message = format!("a pipeline has at most {CLUSTERS_MAX} clusters");
            reader.refuse::<()>(code::LIMIT, excess.name_span.clone(), message, "split it into several pipelines");
            return clusters;
        }
        for entry in entries {
            if entry.name.is_empty() || entry.name.contains(char::is_control) {
                let (message, fix) = ("this cannot name a cluster", "use a word, such as `prod`");
                reader.refuse::<()>(code::VALUE, entry.name_span.clone(), message, fix);
            }
            clusters.names.push(&entry.name);
            clusters.built.push(entry.value.as_ref().and_then(|keys| cluster(&entry.name, keys, reader)));
        }
        clusters
    }

    /// The cluster of all that names none: the source's, or with no source the dead letters'.
    pub fn of_source(&self, file: &FileKeys, reader: &mut Reader) -> Option<usize> {
        let (field, span, message) = if file.source.is_given() {
            let source = file.source.get()?;
            (
                &source.cluster,
                source.origin.span.clone(),
                "there are several clusters, and [source] does not say which to read",
            )
        } else {
            (
                &file.dlq.get()?.cluster,
                file.dlq.span(),
                "there are several clusters and no [source], so [dlq] must say which takes dead letters",
            )
        };
        if self.names.len() > 1 && !field.is_given() {
            let fix = format!("add `cluster`, with {}", one_of(self.names.iter().copied()));
            return reader.refuse(code::MISSING_KEY, span, message, fix);
        }
        self.named_or(field, (self.names.len() == 1).then_some(0), reader)
    }

    /// The cluster that `field` names, or `default` where the file leaves it out.
    pub fn named_or(&self, field: &Field<Name>, default: Option<usize>, reader: &mut Reader) -> Option<usize> {
        if !field.is_given() || self.names.is_empty() {
            return default;
        }
        let name = &field.get()?.0;
        self.names.iter().position(|known| known == name).or_else(|| {
            let fix = suggest(name, self.names.iter().copied());
            reader.refuse(code::UNKNOWN_NAME, field.span(), "no cluster has this name", fix)
        })
    }

    pub fn get(&self, index: usize) -> Option<&Cluster> {
        self.built[index].as_ref()
    }

    pub fn finish(self) -> Option<Vec<Cluster>> {
        self.built.into_iter().collect()
    }
}

fn cluster(name: &str, keys: &ClusterKeys, reader: &mut Reader) -> Option<Cluster> {
    let tls = keys.tls.get().map(|setting| tls_of(setting, reader));
    let sasl = keys.sasl.get().and_then(|keys| sasl(keys, reader));
    let mut cluster = Cluster {
        name: name.to_owned(),
        brokers: keys.brokers.get()?.values().flat_map(|brokers| brokers.0.clone()).collect(),
        tls: tls?,
        sasl,
        rack: keys.rack.get().map(|rack| rack.0.clone()),
        request_timeout: keys.request_timeout.get()?.0,
        codecs: keys.codecs.get()?.values().copied().collect(),
    };
    if reader.purpose == Purpose::Rules {
        // Its credentials were not read, so nothing may connect with it.
        cluster.brokers.clear();
    }
    let is_remote = cluster.brokers.iter().any(|broker| !is_loopback(&broker.host));
    if let (Some(Sasl::Plain(_) | Sasl::OAuthBearer(_) | Sasl::AwsMskIam(_)), None, true) =
        (&cluster.sasl, &cluster.tls, is_remote)
    {
        let warning = Diagnostic::warning(code::RISK, "without TLS, this login crosses the network readable");
        reader.report(warning.at(keys.sasl.get()?.mechanism.span(), "").fix("add `tls = true` to the cluster"));
    }
    Some(cluster)
}

pub fn tls_of(setting: &TlsSetting, reader: &mut Reader) -> Option<Tls> {
    match setting {
        TlsSetting::Enabled(enabled) => enabled.then(Tls::default),
        TlsSetting::Files(keys) => Some(tls(keys, reader)),
    }
}

pub fn tls(keys: &TlsKeys, reader: &mut Reader) -> Tls {
    let key_password = either(&keys.key_password, &keys.key_password_file, reader);
    let (certificate, key) = (&keys.cert_file, &keys.key_file);
    if [certificate.is_given(), key.is_given(), key_password.is_given()].contains(&true) {
        for (name, _) in [("cert_file", certificate), ("key_file", key)].iter().filter(|(_, file)| !file.is_given()) {
            let (message, fix) = (format!("`{name}` is missing from `tls`"), "give both `cert_file` and `key_file`");
            reader.refuse::<()>(code::MISSING_KEY, keys.origin.span.clone(), message, fix);
        }
    }
    Tls {
        ca_file: keys.ca_file.get().map(|file| file.0.clone()),
        identity: certificate.get().zip(key.get()).map(|(certificate, key)| Identity {
            cert_file: certificate.0.clone(),
            key_file: key.0.clone(),
            key_password: key_password.value,
        }),
    }
}

/// A secret from whichever of its two forms is given.
pub fn either(inline: &Field<Secret>, file: &Field<SecretFile>, reader: &mut Reader) -> Field<Secret> {
    if inline.is_given() && file.is_given() {
        reader.conflict("a secret is given both directly and as a file", file.span(), inline.span(), "keep one");
    }
    Field {
        value: inline.value.clone().or_else(|| file.get().map(|file| file.0.clone())),
        given: inline.given.clone().or_else(|| file.given.clone()),
    }
}

/// The keys of `sasl`, as one way of logging in uses them.
struct SaslUse<'a, 'r> {
    keys: &'a SaslKeys,
    reader: &'a mut Reader<'r>,
    /// How messages name this way of logging in.
    way: String,
}

impl SaslUse<'_, '_> {
    /// Refuses every other key, since one that is ignored would look as if it worked.
    fn allow(&mut self, allowed: &[&str]) {
        for (name, span) in &self.keys.origin.keys {
            let is_allowed = allowed.contains(name) || allowed.contains(&name.trim_end_matches("_file"));
            if *name != "mechanism" && !is_allowed {
                let fix = format!("remove it; the keys that apply are `{}`", allowed.join("`, `"));
                self.reader.refuse::<()>(
                    code::CONFLICT,
                    span.clone(),
                    format!("{} has no use for `{name}`", self.way),
                    fix,
                );
            }
        }
    }

    fn need<'f, T>(&mut self, field: &'f Field<T>, what: &str) -> Option<&'f T> {
        if !field.is_given() {
            let message = format!("{} needs {what}", self.way);
            return self.reader.refuse(code::MISSING_KEY, self.keys.mechanism.span(), message, "add it to `sasl`");
        }
        field.get()
    }

    fn secret(&mut self, name: &str, inline: &Field<Secret>, file: &Field<SecretFile>) -> Option<Secret> {
        let secret = either(inline, file, self.reader);
        self.need(&secret, &format!("`{name}` or `{name}_file`")).cloned()
    }

    fn login(&mut self) -> Option<Login> {
        self.allow(&["username", "password"]);
        let username = self.secret("username", &self.keys.username, &self.keys.username_file);
        let password = self.secret("password", &self.keys.password, &self.keys.password_file);
        Some(Login { username: username?, password: password? })
    }

    fn oauth(&mut self) -> Option<OAuth> {
        let keys = self.keys;
        let token = if keys.token_url.is_given() || keys.client_id.is_given() {
            self.oidc().map(TokenSource::Oidc)
        } else {
            self.allow(&["token", "token_url", "extensions"]);
            let token = either(&keys.token, &keys.token_file, self.reader);
            self.need(&token, "`token`, `token_file` or `token_url`").cloned().map(TokenSource::Given)
        };
        let entries = keys.extensions.get().into_iter().flat_map(|extensions| &extensions.0);
        let extensions = entries.filter_map(|entry| Some((entry.name.clone(), entry.value.as_ref()?.0.clone())));
        Some(OAuth { token: token?, extensions: extensions.collect() })
    }

    fn oidc(&mut self) -> Option<Oidc> {
        let keys = self.keys;
        self.way = "a login through OIDC".to_owned();
        self.allow(&["token_url", "client_id", "client_secret", "scope", "ca_file", "extensions"]);
        let token_url = self.need(&keys.token_url, "`token_url`");
        let client_id = self.need(&keys.client_id, "`client_id`");
        Some(Oidc {
            client_secret: self.secret("client_secret", &keys.client_secret, &keys.client_secret_file)?,
            token_url: token_url?.0.clone(),
            client_id: client_id?.clone(),
            scope: keys.scope.value.clone(),
            ca_file: keys.ca_file.get().map(|file| file.0.clone()),
        })
    }

    fn aws(&mut self) -> Option<AwsIam> {
        let keys = self.keys;
        self.allow(&["region", "access_key_id", "secret_access_key", "session_token"]);
        let region = self.need(&keys.region, "`region`");
        let has_keys = keys.origin.keys.iter().any(|(name, _)| name.contains("access_key") || name.contains("session"));
        let given_keys = if has_keys { Some(self.aws_keys()?) } else { None };
        Some(AwsIam { region: region?.0.clone(), keys: given_keys })
    }

    fn aws_keys(&mut self) -> Option<AwsKeys> {
        let keys = self.keys;
        self.way = "a login with AWS keys of its own".to_owned();
        let id = self.need(&keys.access_key_id, "`access_key_id`");
        Some(AwsKeys {
            session_token: either(&keys.session_token, &keys.session_token_file, self.reader).value,
            secret_access_key: self.secret(
                "secret_access_key",
                &keys.secret_access_key,
                &keys.secret_access_key_file,
            )?,
            access_key_id: id?.clone(),
        })
    }
}

fn sasl(keys: &SaslKeys, reader: &mut Reader) -> Option<Sasl> {
    let mechanism = keys.mechanism.value?;
    let mut keys = SaslUse { keys, reader, way: format!("`{mechanism}`") };
    match mechanism {
        Mechanism::Plain => keys.login().map(Sasl::Plain),
        Mechanism::ScramSha256 => keys.login().map(Sasl::ScramSha256),
        Mechanism::ScramSha512 => keys.login().map(Sasl::ScramSha512),
        Mechanism::OAuthBearer => keys.oauth().map(Sasl::OAuthBearer),
        Mechanism::AwsMskIam => keys.aws().map(Sasl::AwsMskIam),
    }
}
