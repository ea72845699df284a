//! Tells names and tags apart without a call to `memcmp`, which most are too short to repay.

/// Texts of one length, up to this, are told apart by their ends alone.
pub const ENDS_BYTES: usize = 16;

/// The first and last bytes of a text.
#[inline(always)]
pub fn ends(text: &[u8]) -> [u64; 2] {
    if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        [u64::from_le_bytes(first), u64::from_le_bytes(last)]
    } else if let (Some(&first), Some(&last)) = (text.first_chunk(), text.last_chunk()) {
        [u32::from_le_bytes(first).into(), u32::from_le_bytes(last).into()]
    } else if let (Some(&first), Some(&last)) = (text.first(), text.last()) {
        [u16::from_le_bytes([first, text[text.len() / 2]]).into(), last.into()]
    } else {
        [0, 0]
    }
}

#[inline(always)]
pub fn is_same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && if left.len() <= ENDS_BYTES { ends(left) == ends(right) } else { left == right }
}

#[cfg(test)]
mod tests {
    use super::is_same;

    #[test]
    fn texts_of_any_length_differ_by_any_byte() {
        for length in 0..40 {
            let text = vec![b'a'; length];
            assert!(is_same(&text, &text.clone()) && !is_same(&text, &vec![b'a'; length + 1]));
            for at in 0..length {
                let mut other = text.clone();
                other[at] = b'b';
                assert!(!is_same(&text, &other), "byte {at} of {length}");
            }
        }
    }
}
