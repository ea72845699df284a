//! One connection to a broker: frames, headers and dispatch. Requests are served one at a time, in order.
//!
//! Where a real broker would punish a client's mistake by hanging up, the model panics, so that no retry hides it.

use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use futures::{AsyncReadExt, AsyncWriteExt};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Request, decode_request_header_from_buffer};

use super::cluster::Cluster;
use super::hooks::{Call, Effect, decode, encode};
use super::metadata;
use super::profile::Profile;
use crate::runtime::{Socket, journal, sleep};

const REQUEST_BYTES_MAX: usize = 100 << 20;

/// The circumstances of one request.
pub(super) struct Exchange {
    pub broker: i32,
    pub profile: Profile,
    pub version: i16,
    pub throttle: Duration,
    refusal: Option<ResponseError>,
}

impl Exchange {
    /// Fails if a hook has refused the request.
    pub fn admit(&self) -> Result<(), ResponseError> {
        self.refusal.map_or(Ok(()), Err)
    }

    pub fn throttle_ms(&self) -> i32 {
        self.throttle.as_millis() as i32
    }
}

pub(super) async fn serve(cluster: Cluster, broker: i32, mut socket: Socket) {
    // A broker may have read more requests before it finds that their sender has gone.
    let serves_the_departed = cluster.state().random.bool();
    while let Some(mut body) = read_frame(&mut socket).await {
        journal::witness(&body);
        let header = decode_request_header_from_buffer(&mut body).expect("a request starts with a header");
        let api = ApiKey::try_from(header.request_api_key).expect("the header names an API");
        let call = Call { broker, client: socket.peer(), api, version: header.request_api_version, body };
        let response_header = ResponseHeader::default().with_correlation_id(header.correlation_id);
        let response_header = encode(&response_header, api.response_header_version(call.version));
        let Some((body, muted_for)) = answer(&cluster, call).await else { return };

        let length = ((response_header.len() + body.len()) as u32).to_be_bytes();
        let frame = [&length[..], &response_header, &body].concat();
        journal::witness(&frame);
        if socket.write_all(&frame).await.is_err() && !serves_the_departed {
            return;
        }
        sleep(muted_for).await;
    }
}

async fn read_frame(socket: &mut Socket) -> Option<Bytes> {
    let mut length = [0; 4];
    socket.read_exact(&mut length).await.ok()?;
    let length = u32::from_be_bytes(length) as usize;
    assert!(length <= REQUEST_BYTES_MAX, "a request of {length} bytes is over the broker's limit");
    let mut frame = vec![0; length];
    socket.read_exact(&mut frame).await.ok()?;
    Some(frame.into())
}

/// The response's body and how long to mute the connection, or `None` to hang up.
async fn answer(cluster: &Cluster, mut call: Call) -> Option<(Bytes, Duration)> {
    let Call { broker, api, version, .. } = call;
    let profile = cluster.state().brokers[&broker].profile;
    if !profile.speaks(api, version) {
        assert_eq!(api, ApiKey::ApiVersions, "{profile:?} does not speak {api:?} v{version}");
        return (profile != Profile::EventHubs)
            .then(|| (encode(&metadata::unsupported_handshake(), 0), Duration::ZERO));
    }
    let mut exchange = Exchange { broker, profile, version, throttle: Duration::ZERO, refusal: None };
    let mut effects = cluster.verdict_on(&call).unwrap_or_default().0;
    for effect in &mut effects {
        match effect {
            Effect::Refuse(error) => exchange.refusal = Some(*error),
            Effect::Hold(release) => release.await,
            Effect::Throttle(time) => exchange.throttle = *time,
            Effect::Substitute(body) => call.body = body.clone(),
            Effect::HangUp => {
                journal::detail(|| format!("hangs up on {api:?} from {}", call.client));
                return None;
            }
            _ => {}
        }
    }
    let mut body = dispatch(cluster, &exchange, &call).await;
    for effect in effects {
        match effect {
            Effect::HoldResponse(release) => release.await,
            Effect::Rewrite(rewrite) => body = rewrite(body),
            Effect::LoseResponse(silence) => {
                journal::detail(|| format!("loses its answer to {api:?} from {}", call.client));
                sleep(silence).await;
                return None;
            }
            _ => {}
        }
    }
    Some((body, exchange.throttle))
}

async fn dispatch(cluster: &Cluster, exchange: &Exchange, call: &Call) -> Bytes {
    macro_rules! handlers {
        ($request:ident; $($api:ident => $response:expr,)*) => {
            match call.api {
                $(ApiKey::$api => handle(call, async |$request| $response).await,)*
                api => unreachable!("no profile speaks {api:?}"),
            }
        };
    }
    handlers! { request;
        ApiVersions => metadata::api_versions(exchange, request),
        Metadata => cluster.state().metadata(exchange, request),
        FindCoordinator => cluster.state().find_coordinator(exchange, request),
        CreateTopics => cluster.state().create_topics(exchange, request),
        DescribeConfigs => cluster.state().describe_configs(exchange, request),
        ListOffsets => cluster.state().list_offsets(exchange, request),
        OffsetForLeaderEpoch => cluster.state().offset_for_leader_epoch(exchange, request),
        Fetch => cluster.fetch(exchange, request).await,
        Produce => cluster.produce(exchange, request).await,
        JoinGroup => cluster.join_group(exchange, request).await,
        SyncGroup => cluster.sync_group(exchange, request).await,
        Heartbeat => cluster.state().heartbeat(exchange, request),
        LeaveGroup => cluster.state().leave_group(exchange, request),
        OffsetCommit => cluster.state().offset_commit(exchange, request),
        OffsetFetch => cluster.state().offset_fetch(exchange, request),
        TxnOffsetCommit => cluster.state().txn_offset_commit(exchange, request),
        InitProducerId => cluster.init_producer_id(exchange, request),
        AddPartitionsToTxn => cluster.state().add_partitions_to_txn(exchange, request),
        AddOffsetsToTxn => cluster.state().add_offsets_to_txn(exchange, request),
        EndTxn => cluster.end_txn(exchange, request),
    }
}

async fn handle<R>(call: &Call, handler: impl AsyncFnOnce(R) -> R::Response) -> Bytes
where
    R: Request<Response: Debug> + Debug,
{
    let request: R = decode(call.body.clone(), call.version);
    journal::detail(|| format!("{} > v{} {}", call.client, call.version, abridge(&request)));
    let response = handler(request).await;
    journal::detail(|| format!("{} < {}", call.client, abridge(&response)));
    encode(&response, call.version)
}

/// A message's debug text, with a length in place of each run of bytes.
fn abridge(message: &impl Debug) -> String {
    let full =
        format!("{message:?}").replace(", unknown_tagged_fields: {}", "").replace("\\\\", "").replace("\\\"", "");
    let (mut short, mut rest) = (String::new(), full.as_str());
    while let Some(at) = [" b\"", "(b\""].iter().filter_map(|opening| rest.find(opening)).min() {
        let (bytes, after) = rest[at + 3..].split_once('"').unwrap_or_default();
        short += &format!("{}<{} characters>", &rest[..=at], bytes.len());
        rest = after;
    }
    short + rest
}
