//! From the first byte to `open`: protocol headers and SASL.

use super::{Connection, Event, Phase, out_of_turn};
use crate::frame::{AMQP_HEADER, FRAME_BYTES_MIN, Layer, SASL_HEADER, put_frame};
use crate::performative::{Open, SaslChallenge, SaslInit, SaslMechanisms, SaslOutcome, SaslResponse};
use crate::types::{Encoded, Field, ShortBytes, Value, code, put_map};
use crate::{Error, condition};

const ANONYMOUS: &str = "ANONYMOUS";
/// The SASL outcome for credentials that are wrong.
const SASL_REFUSED: u8 = 1;

impl<T: Copy> Connection<T> {
    pub(super) fn take_header(&mut self, input: &mut &[u8]) {
        let Some(header) = input.split_off(..AMQP_HEADER.len()) else { return };
        let is_first = self.phase == Phase::FirstHeader;
        let may_skip_sasl = self.settings.mechanisms.contains(&ANONYMOUS.into());
        if is_first && header == AMQP_HEADER && may_skip_sasl {
            self.phase = Phase::Judging(false);
            return self.events.push_back(Event::Login { mechanism: ANONYMOUS.into(), response: ShortBytes::new() });
        }
        let ours = if is_first { SASL_HEADER } else { AMQP_HEADER };
        self.output.bytes.extend_from_slice(&ours);
        if header != ours {
            self.close(Some(Error::new(condition::FRAMING_ERROR, "the protocol header is not AMQP 1.0 with SASL")));
        } else if is_first {
            self.put_sasl(&SaslMechanisms { mechanisms: self.settings.mechanisms.clone() });
            self.phase = Phase::SaslInit;
        } else {
            self.phase = Phase::AwaitingOpen;
        }
    }

    pub(super) fn handle_handshake(&mut self, layer: Layer, descriptor: u64, body: Value<'_>) -> Result<(), Error> {
        match (&self.phase, layer, descriptor) {
            (Phase::SaslInit, Layer::Sasl, code::SASL_INIT) => {
                let SaslInit { mechanism, initial_response } = Field::read(body)?;
                if !self.settings.mechanisms.contains(&mechanism) {
                    self.phase = Phase::Judging(true);
                    self.finish_login(false);
                } else if mechanism.0 == "PLAIN" && initial_response.as_ref().is_none_or(ShortBytes::is_empty) {
                    self.put_sasl(&SaslChallenge::default());
                    self.phase = Phase::SaslResponse(mechanism.0);
                } else {
                    self.judge(mechanism.0, initial_response.unwrap_or_default());
                }
            }
            (Phase::SaslResponse(mechanism), Layer::Sasl, code::SASL_RESPONSE) => {
                self.judge(mechanism.clone(), SaslResponse::read(body)?.response);
            }
            (Phase::AwaitingOpen, Layer::Amqp, code::OPEN) => {
                let open = Open::read(body)?;
                let frame_bytes_max = open.max_frame_size.unwrap_or(u32::MAX).min(self.settings.frame_bytes_max);
                self.output.frame_bytes_max = frame_bytes_max.max(FRAME_BYTES_MIN) as usize;
                self.peer_idle_ms = open.idle_time_out_ms.filter(|&idle_ms| idle_ms > 0);
                self.peer_channel_max = open.channel_max.unwrap_or(u16::MAX);
                self.phase = Phase::Opening;
                self.events.push_back(Event::Opened { container_id: open.container_id });
            }
            _ => return Err(out_of_turn()),
        }
        Ok(())
    }

    fn judge(&mut self, mechanism: String, response: ShortBytes) {
        self.phase = Phase::Judging(true);
        self.events.push_back(Event::Login { mechanism, response });
    }

    pub fn finish_login(&mut self, is_welcome: bool) {
        let Phase::Judging(spoke_sasl) = self.phase else { return };
        if spoke_sasl {
            self.put_sasl(&SaslOutcome { code: if is_welcome { 0 } else { SASL_REFUSED } });
        } else {
            self.output.bytes.extend_from_slice(&AMQP_HEADER);
        }
        self.phase = if spoke_sasl { Phase::SecondHeader } else { Phase::AwaitingOpen };
        if !is_welcome {
            self.close(Some(Error::new(condition::UNAUTHORIZED_ACCESS, "the login was refused")));
        }
    }

    pub fn open(&mut self) {
        if self.phase == Phase::Opening {
            self.put_open(false);
            self.phase = Phase::Open;
        }
    }

    /// `will_close` tells clients to wait for the `close`, and so for its reason, before they count it as open.
    pub(super) fn put_open(&mut self, will_close: bool) {
        let mut properties = Vec::new();
        let failure = will_close.then_some(("amqp:connection-establishment-failed", Value::Boolean(true)));
        let entries = [("product", Value::String("weir"))].into_iter().chain(failure);
        put_map(&mut properties, entries.map(|(name, value)| (Value::Symbol(name), value)));
        let open = Open {
            container_id: self.settings.container_id.clone(),
            max_frame_size: Some(self.settings.frame_bytes_max),
            channel_max: Some(self.settings.sessions_max - 1),
            idle_time_out_ms: Some(self.settings.idle_ms),
            offered_capabilities: vec!["ANONYMOUS-RELAY".into()],
            properties: Some(Encoded(properties)),
            ..Open::default()
        };
        self.output.frame(0, &open);
    }

    fn put_sasl(&mut self, body: &impl Field) {
        put_frame(&mut self.output.bytes, Layer::Sasl, 0, body, &[]);
    }
}
