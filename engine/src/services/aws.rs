//! AWS keys, from the config or from the sources that AWS's own tools use, in their order.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use weir_config::{AwsIam, AwsKeys, Secret};

use super::CredentialError;
use super::expiring::Expiring;
use super::http_client::{Answer, Endpoint};
use super::quote::quote;

const ECS_AGENT: Ipv4Addr = Ipv4Addr::new(169, 254, 170, 2);

/// The agents of ECS and EKS, which run on the same machine and speak plain HTTP.
const CONTAINER_AGENTS: [IpAddr; 3] = [
    IpAddr::V4(ECS_AGENT),
    IpAddr::V4(Ipv4Addr::new(169, 254, 170, 23)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
];

pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// One cluster's current temporary keys.
#[derive(Default)]
pub struct KeyChain(Expiring<AwsKeys>);

impl KeyChain {
    pub fn get(&self, iam: &AwsIam, environment: Environment) -> Result<AwsKeys, CredentialError> {
        let variable = &|name: &str| environment(name).filter(|value| !value.is_empty());
        if let Some(keys) = &iam.keys {
            let session_token = keys.session_token.as_ref().map(Secret::reread).transpose()?;
            return Ok(AwsKeys { secret_access_key: keys.secret_access_key.reread()?, session_token, ..keys.clone() });
        }
        if let Some(keys) = keys_named(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], variable) {
            return Ok(keys);
        }
        if let (Some(role), Some(file)) = (variable("AWS_ROLE_ARN"), variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            return self.0.get(Instant::now, || assume_role(&role, file.as_ref(), &iam.region, variable));
        }
        if let Some(keys) = read_shared_file(variable)? {
            return Ok(keys);
        }
        let ecs_url =
            variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("http://{ECS_AGENT}{path}"));
        if let Some(url) = ecs_url.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
            return self.0.get(Instant::now, || ask_container_agent(&url, variable));
        }
        Err(CredentialError(
            "there are no AWS keys in the environment, the shared credentials file, a web identity or a container \
             agent; provide one of those, or set `sasl.access_key_id` and `sasl.secret_access_key`"
                .into(),
        ))
    }

    pub fn forget(&self) {
        self.0.forget();
    }
}

fn keys_named([id, secret, token]: [&str; 3], field: Environment) -> Option<AwsKeys> {
    let secret_field = |name| field(name).map(|text| Secret::new(&text));
    Some(AwsKeys {
        access_key_id: field(id)?,
        secret_access_key: secret_field(secret)?,
        session_token: secret_field(token),
    })
}

fn read_shared_file(variable: Environment) -> Result<Option<AwsKeys>, CredentialError> {
    let default_path = || Some(Path::new(&variable("HOME")?).join(".aws/credentials")).filter(|path| path.exists());
    let path = variable("AWS_SHARED_CREDENTIALS_FILE").map(PathBuf::from).or_else(default_path);
    let text = path.as_deref().map(Secret::from_file).transpose()?;
    let profile = variable("AWS_PROFILE");
    let field = |name: &str| profile_field(text.as_ref()?.expose(), profile.as_deref().unwrap_or("default"), name);
    match (keys_named(["aws_access_key_id", "aws_secret_access_key", "aws_session_token"], &field), &profile) {
        // Going on to the next source would log in as someone other than who was asked for.
        (None, Some(profile)) => Err(CredentialError(format!(
            "the shared credentials file has no keys for the profile {profile:?}; add them, or unset AWS_PROFILE"
        ))),
        (keys, _) => Ok(keys),
    }
}

fn profile_field(file: &str, profile: &str, name: &str) -> Option<String> {
    let is_profile = |line: &str| Some(line.strip_prefix('[')?.split_once(']')?.0.trim() == profile);
    let lines = file.trim_start_matches('\u{feff}').lines().map(str::trim);
    let section = lines.skip_while(|line| is_profile(line) != Some(true)).skip(1);
    let mut fields = section.take_while(|line| is_profile(line).is_none()).filter_map(|line| line.split_once('='));
    let (_, value) = fields.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    // No key holds a space, so what follows one is a comment.
    value.split_whitespace().next().map(str::to_owned)
}

fn assume_role(
    role: &str,
    token_file: &Path,
    region: &str,
    variable: Environment,
) -> Result<(AwsKeys, Duration), CredentialError> {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let url = variable("AWS_ENDPOINT_URL_STS").unwrap_or_else(|| format!("https://sts.{region}.{domain}/"));
    let endpoint = Endpoint::new("AWS STS", &url, variable("AWS_CA_BUNDLE").as_deref().map(Path::new))?;
    if !endpoint.is_private() {
        return Err(endpoint.error("would get the identity token unencrypted; use https in AWS_ENDPOINT_URL_STS"));
    }
    let token = Secret::from_file(token_file)?;
    // The session's name is part of the principal, which must stay the same when a connection logs in again.
    let session = variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| "weir".into());
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role),
        ("RoleSessionName", &session),
        ("WebIdentityToken", token.expose().trim()),
    ];
    let answer = endpoint.post(None, &form)?;
    // Keys, tokens and times hold no character that XML escapes.
    let element = |name: &str| Some(answer.text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.trim().into());
    temporary_keys(&endpoint, &answer, &element, "SessionToken", token.expose())
}

fn ask_container_agent(url: &str, variable: Environment) -> Result<(AwsKeys, Duration), CredentialError> {
    let endpoint = container_agent(url)?;
    let token = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(path) => Some(Secret::from_file(path.as_ref())?.expose().trim().to_owned()),
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    let answer = endpoint.get(token.as_deref())?;
    let fields: Value = answer.text.parse().unwrap_or_default();
    let field = |name: &str| fields[name].as_str().map(str::to_owned);
    temporary_keys(&endpoint, &answer, &field, "Token", token.as_deref().unwrap_or_default())
}

fn container_agent(url: &str) -> Result<Endpoint, CredentialError> {
    let endpoint = Endpoint::new("the container's credentials agent", url, None)?;
    if endpoint.is_private() || endpoint.address().is_some_and(|address| CONTAINER_AGENTS.contains(&address)) {
        return Ok(endpoint);
    }
    Err(endpoint.error("is not on this machine; use https in AWS_CONTAINER_CREDENTIALS_FULL_URI"))
}

fn temporary_keys(
    endpoint: &Endpoint,
    answer: &Answer,
    field: Environment,
    token_name: &str,
    secret_sent: &str,
) -> Result<(AwsKeys, Duration), CredentialError> {
    let keys = keys_named(["AccessKeyId", "SecretAccessKey", token_name], field).filter(|_| answer.status == 200);
    let Some(keys) = keys else {
        let reason = field("Message").map(|message| format!(": {}", quote(&message, &[secret_sent])));
        let (status, reason) = (answer.status, reason.unwrap_or_default());
        return Err(
            endpoint.error(&format!("gave HTTP {status} and no keys{reason}; check the role and who may assume it"))
        );
    };
    let expiry = field("Expiration").and_then(|time| time.parse::<Timestamp>().ok());
    let lifetime = expiry.and_then(|expiry| expiry.duration_since(Timestamp::now()).try_into().ok());
    Ok((keys, lifetime.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::services::testing::{Authority, HttpServer};

    /// Only these variables exist, so nothing but a server that the test names can be asked.
    fn keys(chain: &KeyChain, variables: &[(&str, &str)]) -> Result<String, String> {
        let environment = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        let keys = chain.get(&AwsIam { region: "eu-west-1".into(), keys: None }, &environment);
        let AwsKeys { access_key_id, secret_access_key, session_token } = keys.map_err(|error| error.to_string())?;
        let session_token = session_token.as_ref().map_or("-", Secret::expose);
        Ok(format!("{access_key_id} {} {session_token}", secret_access_key.expose()))
    }

    #[test]
    fn the_environment_comes_before_the_shared_file() {
        let (chain, files) = (KeyChain::default(), Authority::new());
        let text = "\u{feff}[default]\r\n# aws_access_key_id = old\r\naws_access_key_id=A\r\n\r\n\
                    AWS_SECRET_ACCESS_KEY = a= ; note\r\n[ work ]\r\naws_access_key_id = B\r\n\
                    aws_secret_access_key = b\r\naws_session_token = t\r\n";
        let path = files.file("credentials", text);
        let file = ("AWS_SHARED_CREDENTIALS_FILE", path.to_str().unwrap());
        assert_eq!(keys(&chain, &[file, ("AWS_ACCESS_KEY_ID", "")]).unwrap(), "A a= -");
        assert_eq!(keys(&chain, &[file, ("AWS_PROFILE", "work")]).unwrap(), "B b t");
        assert_eq!(keys(&chain, &[file, ("AWS_ACCESS_KEY_ID", "E"), ("AWS_SECRET_ACCESS_KEY", "e")]).unwrap(), "E e -");
        assert!(keys(&chain, &[file, ("AWS_PROFILE", "play")]).unwrap_err().contains("the profile \"play\""));
        assert!(keys(&chain, &[]).unwrap_err().starts_with("there are no AWS keys"));
    }

    #[test]
    fn a_web_identity_is_exchanged_once_while_its_keys_last() {
        let granted = "<R><Credentials><SessionToken>\n t+/=\n</SessionToken><SecretAccessKey>s</SecretAccessKey>\
                       <Expiration>2999-01-01T00:00:00Z</Expiration><AccessKeyId>A</AccessKeyId></Credentials></R>";
        let server = HttpServer::start(&[(200, granted), (403, "<Error><Message>not planted</Message></Error>")], None);
        let (chain, files) = (KeyChain::default(), Authority::new());
        let token = files.file("token", "planted\n");
        let variables = [
            ("AWS_ENDPOINT_URL_STS", server.url.as_str()),
            ("AWS_ROLE_ARN", "arn:role"),
            ("AWS_WEB_IDENTITY_TOKEN_FILE", token.to_str().unwrap()),
        ];
        assert_eq!([(); 2].map(|()| keys(&chain, &variables).unwrap()), ["A s t+/="; 2]);
        assert!(server.next_request().ends_with("&RoleArn=arn%3Arole&RoleSessionName=weir&WebIdentityToken=planted"));
        chain.forget();
        assert!(keys(&chain, &variables).unwrap_err().contains("gave HTTP 403 and no keys: \"not ***\""));
    }

    #[test]
    fn a_container_agent_is_asked_again_once_its_keys_expire() {
        let expired = r#"{"AccessKeyId":"A","SecretAccessKey":"a","Token":"t","Expiration":"2001-01-01T00:00:00Z"}"#;
        let server = HttpServer::start(&[(200, expired), (200, &expired.replace("\"a\"", "\"b\""))], None);
        let variables = [
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", server.url.as_str()),
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pass"),
        ];
        let chain = KeyChain::default();
        assert_eq!([(); 2].map(|()| keys(&chain, &variables).unwrap()), ["A a t", "A b t"]);
        assert!(server.next_request().contains("authorization: pass\r\n"));
    }

    /// Making an endpoint opens no connection.
    #[test]
    fn a_container_agent_elsewhere_needs_https() {
        assert!(container_agent("http://agent.invalid/keys").err().unwrap().to_string().contains("use https"));
        assert!(container_agent("http://[::1]/keys").is_ok());
    }
}
