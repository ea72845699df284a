//! Finding and calling the broker that keeps a group or a transactional id.

use std::ops::RangeInclusive;

use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::protocol::Request;
use weir_kafka::metadata::Address;
use weir_kafka::{Class, text};

use super::{Action, Client, ClientError, Purpose};
use crate::net::Connection;

#[derive(Clone, Copy)]
pub struct Coordinator<'a> {
    client: &'a Client,
    key_type: i8,
    key: &'a str,
    action: Action<'a>,
}

impl Client {
    pub fn group<'a>(&'a self, group: &'a str) -> Coordinator<'a> {
        Coordinator { client: self, key_type: 0, key: group, action: Action::UseGroup(group) }
    }

    pub fn transactions<'a>(&'a self, id: &'a str) -> Coordinator<'a> {
        Coordinator { client: self, key_type: 1, key: id, action: Action::Transact(id) }
    }
}

impl Coordinator<'_> {
    pub async fn connect(&self, purpose: Purpose) -> Result<Connection, ClientError> {
        let known = self.client.coordinators.borrow().get(&self.entry()).cloned();
        let address = match known {
            Some(address) => address,
            None => self.find().await?,
        };
        self.client.connect_to(address, purpose).await.inspect_err(|_| self.forget())
    }

    pub async fn call<R: Request>(
        &self,
        purpose: Purpose,
        versions: RangeInclusive<i16>,
        build: impl FnOnce(i16) -> R,
    ) -> Result<R::Response, ClientError> {
        let connection = self.connect(purpose).await?;
        self.client.call(&connection, versions, build).await.inspect_err(|_| self.forget())
    }

    /// Reads an error code from this coordinator, which is looked for again if it has moved.
    pub fn check(&self, code: i16) -> Result<(), ClientError> {
        self.client.check(code, self.action).inspect_err(|error| {
            if error.is(Class::Rediscover) {
                self.forget();
            }
        })
    }

    /// Reads the error codes of the partitions in an answer, which must be as many as were `asked` about.
    pub fn check_each(&self, codes: Vec<i16>, asked: usize) -> Result<(), ClientError> {
        codes.iter().try_for_each(|&code| self.check(code))?;
        if codes.len() < asked { Err(self.client.unanswered("some partitions")) } else { Ok(()) }
    }

    pub fn forget(&self) {
        self.client.coordinators.borrow_mut().remove(&self.entry());
    }

    fn entry(&self) -> (i8, String) {
        (self.key_type, self.key.to_owned())
    }

    async fn find(&self) -> Result<Address, ClientError> {
        let request = |_| FindCoordinatorRequest::default().with_key_type(self.key_type).with_key(text(self.key));
        let response = self.client.call_any(1..=3, request).await?;
        self.check(response.error_code)?;
        let port = response.port.try_into().map_err(|_| self.client.unanswered("a coordinator"))?;
        let address = Address { host: response.host.to_string(), port };
        self.client.coordinators.borrow_mut().insert(self.entry(), address.clone());
        Ok(address)
    }
}
