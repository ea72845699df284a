//! One thread's connection to the Redis of one cache. It retries nothing that a fresh connection has failed at.

mod wire;

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use futures::AsyncWriteExt;
use futures::io::BufReader;
use weir_config::{ENTRY_BYTES_MAX, Redis};

use self::wire::Head;
use super::dealings::{Content, Key};
use super::{BROKEN, content_of};
use crate::client::ClientError;
use crate::host::{Host, Stream};

const READ_AHEAD_BYTES: usize = 64 << 10;
/// Redis serves nobody else during one command.
const KEYS_PER_COMMAND_MAX: usize = 1024;

/// What one lane wants of Redis at one time.
#[derive(Clone, Default)]
pub struct Errand {
    pub questions: Vec<Key>,
    /// Answers stop being kept once they are larger than this together.
    pub answer_bytes_max: usize,
    /// `None` deletes the key.
    pub writes: Vec<(Key, Content)>,
    /// `writes`, and those that are left out because their records were not delivered.
    pub writes_settled: usize,
}

pub struct Answer {
    pub errand: Errand,
    /// For the first of the questions, and at least one.
    pub contents: Vec<Content>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("cannot connect: {0}; check that it is up and that `url` reaches it")]
    Connect(io::Error),
    #[error("no answer within `timeout`")]
    Timeout,
    #[error("the connection failed: {0}")]
    Io(#[from] io::Error),
    #[error("it answered {0}{hint}", hint = hint(.0))]
    Refused(String),
    #[error("{0}")]
    Setup(String),
}

fn hint(code: &str) -> &'static str {
    match code {
        "NOAUTH" => "; give it a `password`",
        "WRONGPASS" => "; check the user and the password",
        "NOPERM" => "; the user needs MGET on the cache's keys, and SET and DEL for `put`",
        "READONLY" => "; `put` needs the primary, not a replica",
        "OOM" => "; raise its `maxmemory`, or give the cache a `ttl`",
        "LOADING" => ", as it is still reading its data",
        "MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN" => "; Weir reaches Redis Cluster only through a proxy",
        "ERR" => "; check the database's number, and that Redis expects this login",
        _ => "",
    }
}

pub struct Link {
    host: Rc<dyn Host>,
    cache: String,
    settings: Redis,
    stream: Option<BufReader<Box<dyn Stream>>>,
}

impl Link {
    pub fn new(host: &Rc<dyn Host>, cache: &str, settings: &Redis) -> Self {
        Self { host: host.clone(), cache: cache.to_owned(), settings: settings.clone(), stream: None }
    }

    /// Connects, logs in and reads a key.
    pub async fn probe(&mut self) -> Result<(), ClientError> {
        self.run(vec![Errand { questions: vec![Arc::default()], ..Errand::default() }]).await.map(drop)
    }

    /// Sends all errands together. After a failure any of their writes may have been made, and all may be sent again.
    pub async fn run(&mut self, errands: Vec<Errand>) -> Result<Vec<Answer>, ClientError> {
        let was_open = self.stream.is_some();
        let contents = match self.attempt(&errands).await {
            // Redis closes connections that have been idle.
            Err(Fault::Io(_)) if was_open => self.attempt(&errands).await,
            contents => contents,
        };
        let contents = contents.map_err(|fault| {
            ClientError::passing(format_args!("cache {:?}: Redis at {}: {fault}", self.cache, self.settings.server))
        })?;
        Ok(errands.into_iter().zip(contents).map(|(errand, contents)| Answer { errand, contents }).collect())
    }

    /// A failure leaves the connection closed, since nobody knows what it has yet to bring.
    async fn attempt(&mut self, errands: &[Errand]) -> Result<Vec<Vec<Content>>, Fault> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.in_time(self.connect()).await?,
        };
        let mut request = Vec::new();
        for errand in errands {
            self.encode(errand, &mut request);
            self.in_time(send(&mut stream, &mut request)).await?;
        }
        let mut contents = Vec::new();
        for errand in errands {
            contents.push(self.in_time(read_answer(&mut stream, errand)).await?);
        }
        self.stream = Some(stream);
        Ok(contents)
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        self.host.timeout(self.settings.timeout, step).await.unwrap_or(Err(Fault::Timeout))
    }

    async fn connect(&self) -> Result<BufReader<Box<dyn Stream>>, Fault> {
        let Redis { server, tls, username, password, database, .. } = &self.settings;
        let stream = self.host.connect(&server.host, server.port).await.map_err(Fault::Connect)?;
        let stream = crate::net::secure(&self.host, server, tls.as_ref(), stream).await.map_err(Fault::Setup)?;
        let (mut stream, mut request) = (BufReader::with_capacity(READ_AHEAD_BYTES, stream), Vec::new());
        let password = password.clone();
        let password = self.host.unblock(move || password.map(|password| password.reread()).transpose()).await;
        let password = password.map_err(|error| Fault::Setup(error.to_string()))?;
        let has_login = username.is_some() || password.is_some();
        if has_login {
            let password = password.as_ref().map_or("", |password| password.expose());
            let login = username.iter().map(|username| username.expose()).chain([password]);
            wire::push_command(&mut request, &["AUTH"].into_iter().chain(login).map(str::as_bytes).collect::<Vec<_>>());
        }
        if *database != 0 {
            wire::push_command(&mut request, &[b"SELECT", database.to_string().as_bytes()]);
        }
        send(&mut stream, &mut request).await?;
        for _ in 0..usize::from(has_login) + usize::from(*database != 0) {
            expect(&mut stream, Head::Done, &mut request).await?;
        }
        Ok(stream)
    }

    fn encode(&self, errand: &Errand, out: &mut Vec<u8>) {
        let start = self.settings.key_start.as_bytes();
        for keys in errand.questions.chunks(KEYS_PER_COMMAND_MAX) {
            wire::begin_command(out, 1 + keys.len());
            wire::push_argument(out, &[b"MGET"]);
            keys.iter().for_each(|key| wire::push_argument(out, &[start, key]));
        }
        let ttl_ms = self.settings.ttl.map(|ttl| ttl.as_millis().to_string());
        for (key, content) in &errand.writes {
            let key = &[start, key].concat();
            match (content, &ttl_ms) {
                (None, _) => wire::push_command(out, &[b"DEL", key]),
                (Some(content), None) => wire::push_command(out, &[b"SET", key, content]),
                (Some(content), Some(ttl_ms)) => {
                    wire::push_command(out, &[b"SET", key, content, b"PX", ttl_ms.as_bytes()])
                }
            }
        }
    }
}

async fn send(stream: &mut BufReader<Box<dyn Stream>>, request: &mut Vec<u8>) -> Result<(), Fault> {
    stream.write_all(request).await?;
    request.clear();
    Ok(stream.flush().await?)
}

async fn expect(stream: &mut BufReader<Box<dyn Stream>>, expected: Head, scratch: &mut Vec<u8>) -> Result<(), Fault> {
    match wire::read_head(stream, scratch).await? {
        Head::Refused(code) => Err(Fault::Refused(code)),
        head if head == expected => Ok(()),
        _ => Err(wire::not_redis().into()),
    }
}

async fn read_answer(stream: &mut BufReader<Box<dyn Stream>>, errand: &Errand) -> Result<Vec<Content>, Fault> {
    let (mut contents, mut bytes, mut scratch) = (Vec::new(), 0, Vec::new());
    for keys in errand.questions.chunks(KEYS_PER_COMMAND_MAX) {
        expect(stream, Head::List(keys.len() as u64), &mut scratch).await?;
        for _ in keys {
            let has_room = bytes <= errand.answer_bytes_max;
            let content = match wire::read_head(stream, &mut scratch).await? {
                Head::Nil => None,
                Head::Bytes(length) if has_room && length <= ENTRY_BYTES_MAX as u64 => {
                    wire::read_bytes(stream, length, Some(&mut scratch)).await?;
                    bytes += scratch.len();
                    Some(content_of(&scratch))
                }
                Head::Bytes(length) => wire::read_bytes(stream, length, None).await.map(|()| Some(BROKEN))?,
                _ => return Err(wire::not_redis().into()),
            };
            contents.extend(has_room.then(|| content.map(Arc::from)));
        }
    }
    for _ in &errand.writes {
        expect(stream, Head::Done, &mut scratch).await?;
    }
    Ok(contents)
}
