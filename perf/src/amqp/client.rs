//! An AMQP client that costs little, so that it is never what a server waits for.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use weir_amqp::frame::{AMQP_HEADER, Frame, Layer, put_frame};
use weir_amqp::message::{Body, Sections};
use weir_amqp::performative::{Attach, Begin, Disposition, Flow, Open, Outcome, Transfer};
use weir_amqp::terminus::{Node, Source, Target};
use weir_amqp::types::{Field, Value, code, put_descriptor, put_map, take};

use crate::broker::TIMEOUT;

const BODY_BYTES: usize = 1024;
const KEYS: u32 = 10_000;
/// How many messages are unsettled at most, each way.
const UNDER_WAY: u32 = 1000;
const FRAME_BYTES: u32 = 64 << 10;
const WINDOW: u32 = i32::MAX as u32;

pub struct Client {
    socket: TcpStream,
    input: Vec<u8>,
    filled: usize,
    output: Vec<u8>,
}

fn message(number: u32) -> Vec<u8> {
    let (mut out, key, mut body) = (Vec::new(), format!("key-{}", number % KEYS), [b'.'; BODY_BYTES]);
    body[..4].copy_from_slice(&number.to_be_bytes());
    put_descriptor(&mut out, code::MESSAGE_ANNOTATIONS);
    put_map(&mut out, [(Value::Symbol("x-opt-kafka-key"), Value::Binary(key.as_bytes()))]);
    put_descriptor(&mut out, code::APPLICATION_PROPERTIES);
    put_map(&mut out, [(Value::String("region"), Value::String("eu"))]);
    put_descriptor(&mut out, code::DATA);
    Value::Binary(&body).put(&mut out);
    out
}

impl Client {
    pub fn connect(address: &str, container_id: &str) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let mut client = Self { socket, input: vec![0; 1 << 20], filled: 0, output: AMQP_HEADER.to_vec() };
        client.put(
            &Open { container_id: container_id.into(), max_frame_size: Some(FRAME_BYTES), ..Open::default() },
            &[],
        );
        client.put(&Begin { incoming_window: WINDOW, outgoing_window: WINDOW, ..Begin::default() }, &[]);
        client.flush()?;
        client.socket.read_exact(&mut [0; AMQP_HEADER.len()])?;
        Ok(client)
    }

    fn put(&mut self, performative: &impl Field, payload: &[u8]) {
        put_frame(&mut self.output, Layer::Amqp, 0, performative, payload);
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.socket.write_all(&std::mem::take(&mut self.output))?)
    }

    /// Writes what is waiting, reads once, and shows `visit` each frame's descriptor, performative and payload.
    fn exchange(&mut self, mut visit: impl FnMut(u64, Value<'_>, &[u8]) -> Result<()>) -> Result<()> {
        self.flush()?;
        let count = self.socket.read(&mut self.input[self.filled..])?;
        ensure!(count > 0, "the server hung up");
        let end = self.filled + count;
        let mut rest = &self.input[..end];
        while let Some(Frame { mut body, .. }) = Frame::take(&mut rest, FRAME_BYTES).ok().context("a bad frame")? {
            match (!body.is_empty()).then(|| take(&mut body)).transpose()? {
                Some(Value::Described(code::DETACH..=code::CLOSE, why)) => {
                    bail!("it ended the link: {}", why.escape_ascii())
                }
                Some(performative @ Value::Described(descriptor, _)) => visit(descriptor, performative, body)?,
                _ => {}
            }
        }
        self.filled = rest.len();
        self.input.copy_within(end - self.filled..end, 0);
        Ok(())
    }

    /// Attaches `count` links, and waits for their answers. A `source` makes them receivers.
    pub fn attach(&mut self, topic: &str, source: Option<Source>, count: u32) -> Result<Option<Flow>> {
        for handle in 0..count {
            let node = Node { address: source.is_none().then(|| topic.into()), ..Node::default() };
            let attach = Attach {
                name: handle.to_string(),
                handle,
                is_receiver: source.is_some(),
                sender_settle_mode: Some(0),
                source: Some(Source { address: Some(topic.into()), ..source.clone().unwrap_or_default() }),
                target: Some(Target::Node(node)),
                initial_delivery_count: Some(0),
                ..Attach::default()
            };
            self.put(&attach, &[]);
        }
        let (mut answers, mut flow) = (0, None);
        while answers < count {
            self.exchange(|descriptor, performative, _| {
                answers += u32::from(descriptor == code::ATTACH);
                flow = Flow::read(performative).ok().or(flow.take());
                Ok(())
            })?;
        }
        Ok(flow)
    }

    pub fn give_credit(&mut self, handle: u32, received: u32) -> Result<()> {
        let (next_incoming_id, delivery_count, link_credit) = (Some(received), Some(received), Some(UNDER_WAY));
        let flow = Flow { next_incoming_id, delivery_count, link_credit, handle: Some(handle), ..Flow::default() };
        self.put(&Flow { incoming_window: WINDOW, outgoing_window: WINDOW, ..flow }, &[]);
        self.flush()
    }

    /// Sends `count` messages, all of which must be accepted. `warm` is called when a tenth have been.
    pub fn send(&mut self, topic: &str, count: u32, mut warm: impl FnMut(u32)) -> Result<()> {
        let limit_of = |flow: &Flow| Some(flow.delivery_count.unwrap_or(0) + flow.link_credit?);
        let mut limit = self.attach(topic, None, 1)?.as_ref().and_then(limit_of).unwrap_or(0);
        let (mut sent, mut accepted, mut is_warm) = (0, 0, false);
        while accepted < count {
            while sent < limit.min(count).min(accepted + UNDER_WAY) {
                let (delivery_id, delivery_tag) = (Some(sent), Some(sent.to_be_bytes()[..].into()));
                self.put(
                    &Transfer { delivery_id, delivery_tag, message_format: Some(0), ..Transfer::default() },
                    &message(sent),
                );
                sent += 1;
            }
            self.exchange(|descriptor, performative, _| {
                if descriptor == code::FLOW {
                    limit = limit_of(&Flow::read(performative)?).unwrap_or(limit);
                } else if descriptor == code::DISPOSITION {
                    let Disposition { first, last, state, .. } = Field::read(performative)?;
                    ensure!(state == Some(Outcome::Accepted.into()), "a message was not accepted");
                    accepted += last.unwrap_or(first) - first + 1;
                }
                Ok(())
            })?;
            if accepted >= count / 10 && !std::mem::replace(&mut is_warm, true) {
                warm(accepted);
            }
        }
        Ok(())
    }

    /// Takes the messages of [`Self::send`] from the topic's queue, each of which must come once, and accepts them.
    pub fn receive(&mut self, topic: &str, count: u32, mut warm: impl FnMut(u32)) -> Result<()> {
        self.attach(topic, Some(Source { distribution_mode: Some("move".into()), ..Source::default() }), 1)?;
        let (mut seen, mut received, mut is_warm) = (vec![false; count as usize], 0, false);
        while received < count {
            self.give_credit(0, received)?;
            let first = received;
            self.exchange(|descriptor, _, payload| {
                if descriptor == code::TRANSFER {
                    let Body::Data(body) = Sections::read(payload, 8)?.body else { bail!("a message has no data") };
                    let number = body.first_chunk().filter(|_| body.len() == BODY_BYTES).context("a body is cut")?;
                    let slot = seen.get_mut(u32::from_be_bytes(*number) as usize).context("a message is foreign")?;
                    ensure!(!std::mem::replace(slot, true), "a message came twice");
                    received += 1;
                }
                Ok(())
            })?;
            if received > first {
                let (last, state) = (Some(received - 1), Some(Outcome::Accepted.into()));
                self.put(&Disposition { is_receiver: true, first, last, settled: true, state }, &[]);
            }
            if received >= count / 10 && !std::mem::replace(&mut is_warm, true) {
                warm(received);
            }
        }
        self.flush()
    }
}
