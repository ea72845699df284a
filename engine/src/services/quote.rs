//! Other servers' words, made fit for a log.

const CHARACTERS_MAX: usize = 300;

/// `text` in quotes, cut short, with control characters escaped and without the secrets that we had sent its author.
pub fn quote(text: &str, secrets: &[&str]) -> String {
    let mut secrets: Vec<_> = secrets.iter().map(|secret| secret.trim_start_matches('\u{feff}').trim()).collect();
    // Longest first, or masking a username would leave the rest of a password that begins with it.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    let masked = secrets.fold(text.trim().to_owned(), |text, secret| text.replace(secret, "***"));
    let plain = masked.chars().take(CHARACTERS_MAX).map(|character| if character == '"' { '\'' } else { character });
    format!("{:?}", plain.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_control_characters_do_not_pass() {
        assert_eq!(quote("no \"ann\"/annspw\n\x1b[0m", &["ann", "", "annspw\n"]), r#""no '***'/***\n\u{1b}[0m""#);
    }

    #[test]
    fn a_secret_across_the_cut_is_masked_first() {
        let quoted = quote(&format!("{}secret{}", "é".repeat(297), "x".repeat(1000)), &["secret"]);
        assert_eq!(quoted, format!("\"{}***\"", "é".repeat(297)));
    }
}
