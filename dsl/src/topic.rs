//! Kafka's rules for the name of a topic.

const TOPIC_BYTES_MAX: usize = 249;

/// Says what is wrong with `name`, without quoting it.
pub fn check_topic_name(name: &[u8]) -> Result<(), &'static str> {
    match name {
        [] => Err("a topic name cannot be empty"),
        b"." | b".." => Err("a topic cannot be named `.` or `..`"),
        _ if name.len() > TOPIC_BYTES_MAX => Err("a topic name has at most 249 characters"),
        _ => check_topic_characters(name),
    }
}

pub(crate) fn check_topic_characters(text: &[u8]) -> Result<(), &'static str> {
    if text.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'-')) {
        Ok(())
    } else {
        Err("a topic name holds only ASCII letters, digits, `.`, `_` and `-`")
    }
}
