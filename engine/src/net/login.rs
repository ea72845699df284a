//! SASL logins, on a new connection or again on an old one (KIP-368).

use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use weir_config::{AwsIam, Login, OAuth, Sasl, Secret, TokenSource};
use weir_kafka::frame::decode_body;
use weir_kafka::sasl::scram::{Hash, Opening, Recipe, SaltedPassword};
use weir_kafka::sasl::{aws, oauth, plain};
use weir_kafka::versions::Versions;

use super::error::Fault;
use super::wire::Wire;
use crate::host::Host;
use crate::services::aws::KeyChain;
use crate::services::quote::quote;
use crate::services::{CredentialError, certificates, oidc};

/// Brokers report "never" as a huge lifetime, too.
const SESSION_MAX: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What all of a cluster's connections share, so that each token is fetched, and each password stretched, once.
#[derive(Default)]
pub struct Credentials {
    tokens: oidc::Tokens,
    aws_keys: KeyChain,
    salted: Mutex<Option<(Recipe, Secret, SaltedPassword)>>,
}

impl Credentials {
    fn salt(&self, recipe: Recipe, password: Secret) -> SaltedPassword {
        let mut cached = self.salted.lock().unwrap_or_else(PoisonError::into_inner);
        cached.take_if(|(old_recipe, old_password, _)| *old_recipe != recipe || *old_password != password);
        let derive = || (recipe.clone(), password.clone(), recipe.derive(password.expose()));
        cached.get_or_insert_with(derive).2.clone()
    }
}

/// One login, while nothing else is under way on the wire.
pub struct Conversation<'a> {
    host: &'a Rc<dyn Host>,
    credentials: &'a Arc<Credentials>,
    wire: &'a mut Wire,
    versions: &'a Versions,
    /// Kept out of errors, should the broker repeat them.
    secrets: Vec<Secret>,
    advice: &'static str,
    renew_at: Option<Instant>,
}

impl<'a> Conversation<'a> {
    pub fn new(
        host: &'a Rc<dyn Host>,
        credentials: &'a Arc<Credentials>,
        wire: &'a mut Wire,
        versions: &'a Versions,
    ) -> Self {
        let advice = "check `sasl.username` and `sasl.password`";
        Self { host, credentials, wire, versions, secrets: Vec::new(), advice, renew_at: None }
    }

    /// Logs in, and gives the time after which the next request must log in again first, if there is one.
    pub async fn log_in(mut self, sasl: &Sasl, broker_host: &str) -> Result<Option<Instant>, Fault> {
        let outcome = match sasl {
            Sasl::Plain(login) => self.plain(login).await,
            Sasl::ScramSha256(login) => self.scram(Hash::Sha256, login).await,
            Sasl::ScramSha512(login) => self.scram(Hash::Sha512, login).await,
            Sasl::OAuthBearer(settings) => self.oauth(settings).await,
            Sasl::AwsMskIam(iam) => self.aws(iam, broker_host).await,
        };
        outcome.map_err(|fault| fault.hinting(" during the login; check the cluster's `sasl` settings"))?;
        Ok(self.renew_at)
    }

    async fn plain(&mut self, login: &Login) -> Result<(), Fault> {
        let Login { username, password } = self.reread(login).await?;
        self.choose(plain::MECHANISM).await?;
        self.say(plain::message(username.expose(), password.expose())?).await.map(drop)
    }

    async fn scram(&mut self, hash: Hash, login: &Login) -> Result<(), Fault> {
        let Login { username, password } = self.reread(login).await?;
        self.choose(hash.mechanism()).await?;
        let opening = Opening::new(hash, username.expose(), nonce()?);
        let reply = self.say(opening.message()).await?;
        let challenge = opening.handle_reply(&reply)?;
        let recipe = challenge.recipe().clone();
        let proof = challenge.prove(&self.unblock(move |credentials| credentials.salt(recipe, password)).await);
        let reply = self.say(proof.message()).await?;
        Ok(proof.handle_reply(&reply)?)
    }

    async fn oauth(&mut self, settings: &OAuth) -> Result<(), Fault> {
        self.advice = "check the token's expiry, issuer, audience and scope";
        let source = settings.token.clone();
        let token = self.unblock(move |credentials| match &source {
            TokenSource::Given(token) => Ok(token.reread()?),
            TokenSource::Oidc(oidc) => credentials.tokens.get(oidc),
        });
        let token = token.await?;
        let message = oauth::message(token.expose(), &settings.extensions)?;
        self.secrets.push(token);
        self.choose(oauth::MECHANISM).await?;
        let reply = self.say(message).await?;
        if reply.is_empty() {
            return Ok(());
        }
        // The reply has said why already, and whatever follows the acknowledgement cannot undo it.
        let _ = self.say(oauth::REFUSAL_ACKNOWLEDGEMENT.into()).await;
        Err(self.refused(str::from_utf8(&reply).unwrap_or_default()).await)
    }

    async fn aws(&mut self, iam: &AwsIam, broker_host: &str) -> Result<(), Fault> {
        self.advice = "check `sasl.region`, and that the IAM policy allows `kafka-cluster:Connect`";
        let settings = iam.clone();
        let keys =
            self.unblock(move |credentials| credentials.aws_keys.get(&settings, &|name| std::env::var(name).ok()));
        let keys = keys.await?;
        self.secrets.extend(keys.session_token.clone());
        self.choose(aws::MECHANISM).await?;
        let keys = aws::Keys {
            access_key_id: &keys.access_key_id,
            secret_access_key: keys.secret_access_key.expose(),
            session_token: keys.session_token.as_ref().map(Secret::expose),
        };
        let now = Timestamp::from_millisecond(self.host.epoch_ms()).unwrap_or_default();
        if self.say(aws::message(&keys, &iam.region, broker_host, now)).await?.is_empty() {
            return Err(self.refused("").await);
        }
        Ok(())
    }

    async fn reread(&mut self, login: &Login) -> Result<Login, CredentialError> {
        let Login { username, password } = login.clone();
        let (username, password) = self.host.unblock(move || (username.reread(), password.reread())).await;
        let login = Login { username: username?, password: password? };
        self.secrets.extend([login.username.clone(), login.password.clone()]);
        Ok(login)
    }

    async fn choose(&mut self, mechanism: &'static str) -> Result<(), Fault> {
        let api = ApiKey::SaslHandshake;
        let version = self.versions.pick(api, 1..=1).map_err(|_| Fault::no_sasl())?;
        let request = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
        let response: SaslHandshakeResponse =
            decode_body(api, version, self.wire.exchange(api, version, &request).await?)?;
        match ResponseError::try_from_code(response.error_code) {
            None => Ok(()),
            Some(ResponseError::UnsupportedSaslMechanism) => {
                let offered: Vec<_> = response.mechanisms.iter().map(|name| name.as_str()).collect();
                let offered = quote(&offered.join(", "), &[]);
                Err(Fault::Login(format!("it does not offer {mechanism}, but {offered}; change `sasl.mechanism`")))
            }
            Some(ResponseError::IllegalSaslState) => Err(Fault::no_sasl()),
            Some(error) => Err(self.refused(&error.to_string()).await),
        }
    }

    async fn say(&mut self, message: String) -> Result<Bytes, Fault> {
        let api = ApiKey::SaslAuthenticate;
        let version = self.versions.pick(api, 0..=2).map_err(|_| Fault::no_sasl())?;
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let sent = self.host.now();
        let response: SaslAuthenticateResponse =
            decode_body(api, version, self.wire.exchange(api, version, &request).await?)?;
        if let Some(error) = ResponseError::try_from_code(response.error_code) {
            return Err(self.refused(&response.error_message.map_or(error.to_string(), |text| text.to_string())).await);
        }
        // At 80 to 90% of the lifetime, so that connections spread out, and the last requests are read in time.
        let lifetime = u64::try_from(response.session_lifetime_ms).ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        let per_mille = 800 + (self.host.random() % 100) as u32;
        self.renew_at = lifetime.map(|lifetime| sent + lifetime.min(SESSION_MAX) * per_mille / 1000);
        Ok(response.auth_bytes)
    }

    /// Also makes the next login begin with fresh credentials.
    async fn refused(&self, reason: &str) -> Fault {
        self.unblock(|credentials| (credentials.tokens.forget(), credentials.aws_keys.forget())).await;
        let secrets: Vec<_> = self.secrets.iter().map(Secret::expose).collect();
        Fault::Login(format!("it refused the login with {}; {}", quote(reason, &secrets), self.advice))
    }

    /// The caches are locked while they fetch, so even a look at one is offloaded.
    async fn unblock<T: Send + 'static>(&self, work: impl FnOnce(&Credentials) -> T + Send + 'static) -> T {
        let credentials = self.credentials.clone();
        self.host.unblock(move || work(&credentials)).await
    }
}

fn nonce() -> Result<String, Fault> {
    let mut bytes = [0; 24];
    let filled = certificates::provider().secure_random.fill(&mut bytes);
    filled.map_err(|_| Fault::Login("the system gave no random bytes for a SCRAM nonce".into()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
