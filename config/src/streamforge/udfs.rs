//! The `wasm` block, whose modules become `[udfs.NAME]`, and the `udfs` of a destination, which name them.

use std::ops::RangeInclusive;
use std::path::{Component, Path};

use toml_writer::ToTomlKey;

use super::output::Table;
use super::report::Problem;
use super::rules::{self, Expression};
use super::section::{Field, NO_COUNTERPART, Section};
use crate::keys::Digest;

const MODULES_MAX: usize = 32;
const MIB: u32 = 1 << 20;
const PAGE: u32 = 64 << 10;

/// StreamForge's name for each world, and Weir's.
const WORLDS: [(&str, &str); 3] =
    [("filter", "filter"), ("value_transform", "value"), ("envelope_transform", "envelope")];

/// A key of `wasm.runtime`, Weir's key, the range, and StreamForge's default where that is not Weir's.
const LIMITS: [(&str, &str, RangeInclusive<u32>, Option<u32>); 7] = [
    ("max_execution_ms", "timeout", 1..=60_000, Some(5)),
    ("max_memory_bytes", "memory", PAGE..=512 * MIB, None),
    ("max_wasm_stack_bytes", "stack", PAGE..=16 * MIB, Some(2 * MIB)),
    ("max_table_elements", "table_elements", 1..=1_000_000, None),
    ("max_input_bytes", "max_input", 1..=64 * MIB, None),
    ("max_output_bytes", "max_output", 1..=64 * MIB, None),
    ("max_module_bytes", "max_file", 1..=256 * MIB, None),
];

#[derive(Default)]
pub(super) struct Modules<'a> {
    /// Each name, with its world if that could be read.
    worlds: Vec<(&'a str, Option<&'static str>)>,
}

/// The calls that one destination makes.
#[derive(Default)]
pub(super) struct Calls {
    pub(super) filter: Option<Expression>,
    pub(super) value: Option<Expression>,
    pub(super) envelope: Option<Expression>,
}

impl<'a> Modules<'a> {
    pub(super) fn read(root: &Section<'a>) -> (Self, Vec<Table>) {
        let (block, mut modules) = (root.section("wasm"), Self::default());
        if !block.is_given() {
            return (modules, Vec::new());
        }
        let limits = limits(&block.section("runtime"));
        let folder = required(&block, "module_root", "name the folder that holds the modules").and_then(|field| {
            let folder = field.text()?;
            if !folder.starts_with(['/', '$']) {
                field.notice("Weir resolves a relative name from the folder of the config, not the working directory");
            }
            Some(folder)
        });
        let items = block.get("modules").map(|list| list.items()).unwrap_or_default();
        if !(1..=MODULES_MAX).contains(&items.len()) {
            block
                .field
                .refuse(format!("`modules` must list 1 to {MODULES_MAX} modules"), "list them, or remove `wasm`");
        }
        let tables = items.iter().take(MODULES_MAX).filter_map(|item| modules.add(&item.section(), folder, &limits));
        let tables = tables.collect();
        (modules, tables)
    }

    fn add(&mut self, module: &Section<'a>, folder: Option<&str>, limits: &[(&str, String)]) -> Option<Table> {
        let path = required(module, "path", "name its file").and_then(|field| field.accept(inside_root(field.text()?)));
        let digest = required(module, "sha256", "write what `sha256sum` prints for the file").and_then(|field| {
            let unfit = || Problem::new("this is no SHA-256", "write 64 hex digits, in quotes");
            field.accept(Digest::parse(field.text()?).ok_or_else(unfit))
        });
        let world = required(module, "world", "write `filter`, `value_transform` or `envelope_transform`");
        let world = world.and_then(|field| field.choice(&WORLDS));
        module.get("abi").and_then(|field| field.choice(&[("v1", ())]));
        let field = required(module, "name", "name the module")?;
        let name = field.text()?;
        if self.worlds.iter().any(|(known, _)| *known == name) {
            field.refuse("another module has this name", "rename one");
        }
        self.worlds.push((name, world));

        let mut table = Table::new(format!("[udfs.{}]", name.to_toml_key()));
        table.text("root", folder);
        table.text("path", path);
        table.text("sha256", digest.map(|digest| digest.0));
        table.text("world", world);
        limits.iter().for_each(|(key, value)| table.set(key, Some(value)));
        Some(table)
    }

    pub(super) fn calls(&self, destination: &Section) -> Calls {
        let block = destination.section("udfs");
        let [filter, value, envelope] = WORLDS.map(|(key, world)| {
            let field = block.get(key)?;
            let name = field.text()?;
            field.accept(match self.worlds.iter().find(|(known, _)| *known == name) {
                None => Err(Problem::new("no module has this name", "add it to `wasm.modules`")),
                Some((_, Some(found))) if *found != world => {
                    Err(Problem::new("this module is of another world", format!("name one with `world: {key}`")))
                }
                Some(_) => Ok(rules::udf(name)),
            })
        });
        Calls { filter, value, envelope }
    }
}

fn required<'a>(section: &Section<'a>, key: &'static str, fix: &str) -> Option<Field<'a>> {
    section.get(key).or_else(|| {
        section.refuse_missing(key, fix);
        None
    })
}

/// Links can be judged only when the file is opened.
fn inside_root(path: &str) -> Result<&str, Problem> {
    if Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Ok(path);
    }
    Err(Problem::new("this leads out of `module_root`", "write a path within that folder, with no `..`"))
}

/// Weir's keys, and their values as TOML.
fn limits(runtime: &Section) -> Vec<(&'static str, String)> {
    runtime.ignore(&["epoch_tick_ms", "max_concurrent_instances"], NO_COUNTERPART);
    let limit = |(theirs, ours, range, default): (&'static str, &'static str, _, Option<u32>)| {
        let field = runtime.get(theirs);
        let number = field.as_ref().map_or(default, |field| field.integer(range))?;
        let value = match ours {
            "timeout" => format!("\"{number}ms\""),
            "table_elements" => number.to_string(),
            "memory" if !number.is_multiple_of(PAGE) => {
                return field?.accept(Err(Problem::new("this is not whole pages", "write a multiple of 65536")));
            }
            _ if number.is_multiple_of(MIB) => format!("\"{}MiB\"", number / MIB),
            _ => format!("\"{number}B\""),
        };
        Some((ours, value))
    };
    LIMITS.into_iter().filter_map(limit).collect()
}
