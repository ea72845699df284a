//! From a file, a text or a pair of rules to a pipeline.

use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use weir_dsl::{CacheName, Diagnostic, Part, Program, RouteText, RuleDiagnostic, Settings, Severity, Variables};

use crate::error::{ConfigError, Report, code};
use crate::keys::FileKeys;
use crate::read::{Node, Purpose, Reader, Setting, masking};
use crate::secret::read_bounded;
use crate::streamforge::{self, InlineSecrets};
use crate::{Backend, Bounds, Cache, OnMiss, Pipeline, build, syntax};

/// Room for the most routes that a pipeline may have, each with long rules and tests.
pub const CONFIG_BYTES_MAX: usize = 16 << 20;

/// Loads a TOML or StreamForge file, with the variables of this process.
pub fn load(path: impl AsRef<Path>) -> Result<Pipeline, ConfigError> {
    load_for(path.as_ref(), Purpose::Connecting)
}

/// Like [`load`], for running rules alone. Credentials and certificates are not read, and no cluster has brokers.
pub fn load_rules(path: impl AsRef<Path>) -> Result<Pipeline, ConfigError> {
    load_for(path.as_ref(), Purpose::Rules)
}

/// Reads TOML whose relative paths start from `base_dir`.
pub fn parse(text: &str, base_dir: &Path, variables: Variables) -> Result<Pipeline, ConfigError> {
    parse_for(text, "config", base_dir, variables, Purpose::Connecting)
}

/// The text of a config file of any format, within the limit on its size.
pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    read_text_as(path, "name a config file; `weir init` prints one to start from")
}

/// Like [`read_text`], for another kind of file. `fix` says what to do if there is none.
pub fn read_text_as(path: &Path, fix: &str) -> Result<String, ConfigError> {
    let refuse = |cause: String, fix: &str| {
        ConfigError::of_file(Diagnostic::error(code::FILE, format!("cannot read {path:?}: {cause}")).fix(fix))
    };
    let bytes = read_bounded(path, CONFIG_BYTES_MAX).map_err(|cause| refuse(cause.to_string(), fix))?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|byte| **byte == b'\n').count();
        refuse(format!("line {line} is not UTF-8"), "save the file as UTF-8")
    })
}

fn load_for(path: &Path, purpose: Purpose) -> Result<Pipeline, ConfigError> {
    let text = read_text(path)?;
    // Secrets and certificates are read again later, whatever the working directory is by then.
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let base_dir = absolute.parent().unwrap_or(&absolute);
    let variables = |name: &str| std::env::var(name).ok();
    let Some(format) = streamforge::Format::of(path) else {
        return parse_for(&text, &path.display().to_string(), base_dir, &variables, purpose);
    };
    let import = streamforge::import(&text, format, InlineSecrets::Keep).map_err(ConfigError::refused)?;
    let name = format!("{} (as imported)", path.display());
    let mut pipeline = parse_for(&import.toml, &name, base_dir, &variables, purpose)?;
    pipeline.warnings.splice(..0, import.notices.iter().map(|notice| format!("notice: {notice}")));
    Ok(pipeline)
}

fn parse_for(
    text: &str,
    path: &str,
    base_dir: &Path,
    variables: Variables,
    purpose: Purpose,
) -> Result<Pipeline, ConfigError> {
    // TOML lets a parser settle line endings, and then a string means the same wherever the file was saved.
    let text = &text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    let (table, errors) = DeTable::parse_recoverable(text);
    if !errors.is_empty() {
        let diagnostics = syntax::diagnostics(text, &errors);
        return Err(ConfigError::new(vec![Report {
            path: path.to_owned(),
            text: masking::mask_lines(text),
            diagnostics,
        }]));
    }
    let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
    let mut reader = Reader { text, base_dir, variables, purpose, diagnostics: Vec::new(), revealed: Vec::new() };
    let keys = FileKeys::read(Node { key: "", value: &root }, &mut reader);
    let pipeline = keys.and_then(|keys| build::pipeline(&keys, &mut reader));

    let Reader { mut diagnostics, revealed, .. } = reader;
    diagnostics.sort_by_key(|found| (is_warning(found), found.labels.first().map(|label| label.span.start)));
    let only_warnings = diagnostics.iter().all(is_warning);
    let report = Report { path: path.to_owned(), text: masking::mask_values(text, &root, &revealed), diagnostics };
    match pipeline {
        Some(pipeline) if only_warnings => Ok(Pipeline { warnings: report.render(false).collect(), ..pipeline }),
        _ => Err(ConfigError::new(vec![report])),
    }
}

fn is_warning(diagnostic: &Diagnostic) -> bool {
    diagnostic.severity == Severity::Warning
}

/// A pipeline with no brokers and one route, `output`, that reads `input`. Mistakes are shown under the flags' names.
pub fn from_rules(when: Option<&str>, transform: Option<&str>) -> Result<Pipeline, ConfigError> {
    from_rules_with_caches(when, transform, &[])
}

/// Like [`from_rules`], with a memory cache of each of these names, from which nothing is evicted.
pub fn from_rules_with_caches(
    when: Option<&str>,
    transform: Option<&str>,
    caches: &[&str],
) -> Result<Pipeline, ConfigError> {
    const FRAME: &str = r#"
        name = "try"
        clusters.none.brokers = "localhost:9092"
        source.topics = "input"
        routes = [{ topic = "output" }]
    "#;
    let reports = |found: &[RuleDiagnostic]| {
        [(Part::When, "--when", when), (Part::Transform, "--transform", transform)].map(|(part, flag, text)| {
            let text = text.unwrap_or_default();
            let found = found.iter().filter(|found| found.part == part);
            let mut diagnostics: Vec<_> = found.map(|found| build::with_translation(found, text)).collect();
            if let Some(first) = diagnostics.first_mut().filter(|_| !text.contains('$')) {
                first
                    .fix
                    .get_or_insert_with(|| "a shell drops `$name` inside double quotes; use single ones".to_owned());
            }
            Report { path: flag.to_owned(), text: text.to_owned(), diagnostics }
        })
    };
    let mut pipeline = parse_for(FRAME, "", Path::new(""), &|_| None, Purpose::Rules)?;
    let bounds = Bounds { entries_max: usize::MAX, bytes_max: usize::MAX, ttl: None, idle: None };
    let cache =
        |name: &&str| Cache { name: name.to_string(), on_miss: OnMiss::Missing, backend: Backend::Memory(bounds) };
    pipeline.caches = caches.iter().map(cache).collect();
    let caches: &Vec<_> = &caches.iter().map(|name| CacheName { name, is_read_only: false }).collect();
    let route = &mut pipeline.routes[0];
    let program = Program::compile(
        &[RouteText { when, transform, topic: &route.topic, ..RouteText::default() }],
        &Settings { caches, ..Settings::default() },
    )
    .map_err(|mistakes| ConfigError::new(reports(&mistakes).into()))?;
    route.when = when.map(str::to_owned);
    route.transform = transform.map(str::to_owned);
    pipeline.warnings = reports(program.warnings()).iter().flat_map(|report| report.render(false)).collect();
    pipeline.program = Arc::new(program);
    Ok(pipeline)
}
