//! PLAIN (RFC 4616): one message, which holds the password.

use super::SaslError;

pub const MECHANISM: &str = "PLAIN";

pub fn message(username: &str, password: &str) -> Result<String, SaslError> {
    if [username, password].iter().any(|part| part.is_empty() || part.contains('\0')) {
        return Err(SaslError::UnfitLogin);
    }
    Ok(format!("\0{username}\0{password}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_is_the_rfc_example() {
        assert_eq!(message("tim", "tanstaaftanstaaf").unwrap(), "\0tim\0tanstaaftanstaaf");
    }

    #[test]
    fn parts_cannot_run_into_each_other() {
        assert_eq!(message("admin\0tim", "x"), Err(SaslError::UnfitLogin));
        assert_eq!(message("tim", ""), Err(SaslError::UnfitLogin));
    }
}
