//! `weir amqp`: the durable subscriptions of `[listeners.amqp]`.

use std::path::PathBuf;

use serde_json::json;
use weir_config::AmqpListener;
use weir_engine::amqp::{Interest, Listed, Subscriber, attach, detach, list};

use crate::exit::{Exit, Outcome};
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Print a line of JSON for each subscription
    List {
        /// A Weir TOML file
        file: PathBuf,
        /// Only those of this container id
        #[arg(long, value_name = "ID")]
        container: Option<String>,
    },
    /// Start a subscription now, and attach its link if the client is connected
    Attach {
        #[command(flatten)]
        link: Link,
        /// One of the file's addresses
        #[arg(long)]
        address: String,
        /// Take only the messages for which this holds
        #[arg(long)]
        selector: Option<String>,
        /// Leave out the container's own messages
        #[arg(long)]
        no_local: bool,
    },
    /// Delete a subscription, and end its link
    Detach {
        #[command(flatten)]
        link: Link,
    },
}

#[derive(clap::Args)]
pub struct Link {
    /// A Weir TOML file
    file: PathBuf,
    /// The client's container id
    #[arg(long, value_name = "ID")]
    container: String,
    /// The link's name
    #[arg(long, value_name = "NAME")]
    link: String,
    /// Who the client logs in as
    #[arg(long, value_name = "NAME", default_value = AmqpListener::ANONYMOUS)]
    principal: String,
}

impl Link {
    fn subscriber(self) -> Subscriber {
        Subscriber { container_id: self.container, principal: self.principal, link: self.link }
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    let load = |file: &PathBuf| super::announce(weir_config::load(file));
    match arguments {
        Arguments::List { file, container } => {
            for Listed { subscriber, interest, group, owner } in list(load(&file)?, container)? {
                let line = json!({
                    "container": subscriber.container_id,
                    "principal": subscriber.principal,
                    "link": subscriber.link,
                    "address": interest.address,
                    "selector": interest.selector,
                    "no_local": interest.no_local,
                    "group": group,
                    "owner": owner,
                });
                terminal::print(format_args!("{line}\n"))?;
            }
        }
        Arguments::Attach { link, address, selector, no_local } => {
            attach(load(&link.file)?, link.subscriber(), Interest { address, selector, no_local })?;
        }
        Arguments::Detach { link } => detach(load(&link.file)?, link.subscriber())?,
    }
    Ok(Exit::Done)
}
