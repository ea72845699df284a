//! Kafka's own command-line tools.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Version;
use crate::jars::{self, QUICK_START};

/// Each is named after its script in Kafka's distribution: `topics` is `kafka-topics.sh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Tool {
    Acls,
    Configs,
    ConsoleConsumer,
    ConsoleProducer,
    ConsumerGroups,
    DeleteRecords,
    Features,
    GetOffsets,
    LeaderElection,
    ReassignPartitions,
    Topics,
    Transactions,
}

impl Tool {
    fn class(self) -> &'static str {
        match self {
            Self::Acls => "org.apache.kafka.tools.AclCommand",
            Self::Configs => "org.apache.kafka.tools.ConfigCommand",
            Self::ConsoleConsumer => "org.apache.kafka.tools.consumer.ConsoleConsumer",
            Self::ConsoleProducer => "org.apache.kafka.tools.ConsoleProducer",
            Self::ConsumerGroups => "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
            Self::DeleteRecords => "org.apache.kafka.tools.DeleteRecordsCommand",
            Self::Features => "org.apache.kafka.tools.FeatureCommand",
            Self::GetOffsets => "org.apache.kafka.tools.GetOffsetShell",
            Self::LeaderElection => "org.apache.kafka.tools.LeaderElectionCommand",
            Self::ReassignPartitions => "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
            Self::Topics => "org.apache.kafka.tools.TopicCommand",
            Self::Transactions => "org.apache.kafka.tools.TransactionsCommand",
        }
    }

    /// The newest version of the tool, aimed at `bootstrap` and ready for more arguments.
    pub fn command(self, bootstrap: &str) -> Result<Command> {
        let mut command = jars::java(Version::default(), &[])?;
        command.args(QUICK_START).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.args([self.class(), "--bootstrap-server", bootstrap]);
        Ok(command)
    }
}

/// Runs a Java program to its end, and returns its standard output.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .context("cannot run `java`; install Java 25 or later (on Debian: apt-get install openjdk-25-jre-headless)")?;
    let printed = String::from_utf8_lossy_owned(output.stdout);
    ensure!(
        output.status.success(),
        "a Kafka tool failed ({}):\n{printed}{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(printed)
}
