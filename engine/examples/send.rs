//! Sends orders through the middleware of a config that has `[library]`, and awaits their acknowledgements.
//!
//! `cargo run -p weir-engine --example send -- config/examples/library.toml orders`

use std::error::Error;

use futures::future::try_join_all;
use serde::Serialize;
use weir_engine::{Engine, Message, Producer, SendError};

#[derive(Serialize)]
struct Order {
    id: u32,
    total: i64,
}

async fn send_orders(producer: &Producer, topic: &str) -> Result<(), SendError> {
    // One at a time: the answer comes when Kafka has the record, or when it is refused.
    match producer.send(Message::new(topic, &Order { id: 0, total: -5 })?.key("0")).await {
        Err(SendError::Rejected(failure)) => println!("order 0 was refused: {}", failure.message),
        other => other?,
    }

    // Many at once, and still in order.
    let mut acknowledgements = Vec::new();
    for id in 1..=1000 {
        let message = Message::new(topic, &Order { id, total: 25 })?.key(id.to_string()).header("shop", "north");
        acknowledgements.push(producer.queue(message).await?);
    }
    println!("{} orders were acknowledged", try_join_all(acknowledgements).await?.len());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, config, topic] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("name a config file and a topic".into());
    };
    let engine = Engine::start(weir_engine::load(config)?)?;
    let sent = futures::executor::block_on(send_orders(&engine.producer()?, topic));
    engine.stop();
    // If the engine has failed, its error says more than that of the send.
    engine.wait()?;
    Ok(sent?)
}
