//! Kafka's wire formats and client state machines. Nothing here touches a socket, a thread or the clock.
