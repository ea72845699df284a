//! `--cache NAME=FILE`: the entries that a cache starts a trial with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::value::RawValue;
use weir_config::{CacheEntry, Pipeline};

use crate::exit::UsageError;

#[derive(Clone)]
pub struct CacheFile {
    pub cache: String,
    path: PathBuf,
}

impl std::str::FromStr for CacheFile {
    type Err = &'static str;

    fn from_str(argument: &str) -> Result<Self, Self::Err> {
        let parts = argument.split_once('=').filter(|(cache, path)| !cache.is_empty() && !path.is_empty());
        let (cache, path) = parts.ok_or("write NAME=FILE, as in customers=customers.json")?;
        Ok(Self { cache: cache.to_owned(), path: path.into() })
    }
}

impl CacheFile {
    pub fn read(&self, pipeline: &Pipeline) -> anyhow::Result<Vec<CacheEntry>> {
        let Self { cache: name, path } = self;
        let Some(cache) = pipeline.caches.iter().position(|cache| cache.name == *name) else {
            let names: Vec<_> = pipeline.caches.iter().map(|cache| &cache.name).collect();
            return Err(UsageError(format!("--cache names {name:?}, and the file's caches are {names:?}")).into());
        };
        let text = weir_config::read_text_as(path, r#"name a JSON file such as {"7": {"tier": "gold"}}"#)?;
        // The parser's own message may quote the file.
        let members: BTreeMap<String, &RawValue> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                UsageError(format!(
                    "{path:?} is not one JSON object, at line {}, column {}; give each key a member, as in \
                     {{\"7\": {{\"tier\": \"gold\"}}}}",
                    error.line(),
                    error.column()
                ))
            })?;
        Ok(members.into_iter().map(|(key, value)| CacheEntry { cache, key, value: value.get().to_owned() }).collect())
    }
}
