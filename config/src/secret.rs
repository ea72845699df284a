//! Text that must appear in no output.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Far above any key or token, and small enough that a wrong path such as `/dev/zero` is refused at once.
pub const SECRET_BYTES_MAX: usize = 1 << 20;

/// A password, token or key. It has no `Display`, and its `Debug` shows no content.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    text: Arc<str>,
    file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path:?}: {cause}")]
pub struct SecretError {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl Secret {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), file: None }
    }

    /// Reads a file, less one last line ending.
    pub fn from_file(path: &Path) -> Result<Self, SecretError> {
        Self::from_content(path, read_secret_bytes(path)?)
    }

    pub(crate) fn from_content(path: &Path, content: Vec<u8>) -> Result<Self, SecretError> {
        let text = String::from_utf8(content)
            .map_err(|_| SecretError { path: path.to_owned(), cause: io::Error::other("it is not UTF-8 text") })?;
        Ok(Self { text: text.into(), file: Some(path.to_owned()) })
    }

    /// The content as it was when the config was loaded.
    pub fn expose(&self) -> &str {
        &self.text
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The secret as it is now: a file is read again, which blocks, since tokens and passwords are rotated in place.
    pub fn reread(&self) -> Result<Self, SecretError> {
        self.file().map_or_else(|| Ok(self.clone()), Self::from_file)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// A file's bytes, less one last line ending.
pub(crate) fn read_secret_bytes(path: &Path) -> Result<Vec<u8>, SecretError> {
    let mut bytes =
        read_bounded(path, SECRET_BYTES_MAX).map_err(|cause| SecretError { path: path.to_owned(), cause })?;
    if bytes.pop_if(|last| *last == b'\n').is_some() {
        bytes.pop_if(|last| *last == b'\r');
    }
    Ok(bytes)
}

pub(crate) fn read_bounded(path: &Path, bytes_max: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(bytes_max as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > bytes_max {
        let limit = if bytes_max.is_multiple_of(1 << 20) {
            format!("{} MiB", bytes_max >> 20)
        } else {
            format!("{bytes_max} bytes")
        };
        return Err(io::Error::other(format!("it is larger than the limit of {limit}")));
    }
    Ok(bytes)
}
