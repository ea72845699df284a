//! `[udfs.NAME]`: each file is read once, checked against its digest and compiled, so no mistake waits for a record.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use weir_dsl::udf::{Guest, Limits, Udf, World};

use crate::UdfWorld;
use crate::error::code;
use crate::keys::{FileKeys, UdfKeys};
use crate::read::Reader;
use crate::secret::read_bounded;

/// Each reserves address space for an instance on every core.
pub const UDFS_MAX: usize = 64;

/// A function with a mistake is still declared, so that the rules which name it are checked.
pub fn build(file: &FileKeys, reader: &mut Reader) -> Vec<Arc<Udf>> {
    let all = file.udfs.get().map_or(&[][..], |named| &named.0);
    if let Some(excess) = all.get(UDFS_MAX) {
        let message = format!("a pipeline has at most {UDFS_MAX} UDFs");
        reader.refuse::<()>(code::LIMIT, excess.name_span.clone(), message, "split the pipeline");
    }
    let declare = all.iter().map(|entry| {
        let keys = entry.value.as_ref();
        let world = match keys.and_then(|keys| keys.world.value) {
            Some(UdfWorld::Filter) => Some(World::Filter),
            Some(UdfWorld::Value) => Some(World::Value),
            Some(UdfWorld::Envelope) => Some(World::Envelope),
            None => None,
        };
        let pinned = keys.filter(|_| all.len() <= UDFS_MAX).and_then(|keys| Some((keys, read_pinned(keys, reader)?)));
        let guest =
            pinned.zip(world).and_then(|((keys, bytes), world)| compile(&bytes, world, limits(keys)?, keys, reader));
        Arc::new(Udf::new(&entry.name, world.unwrap_or(World::Value), guest))
    });
    declare.collect()
}

fn read_pinned(keys: &UdfKeys, reader: &mut Reader) -> Option<Vec<u8>> {
    let (path, bytes_max) = (keys.path.get()?, keys.max_file.get()?.0 as usize);
    let path = match keys.root.get() {
        Some(root) => within(&reader.base_dir.join(root), path),
        None => Ok(reader.base_dir.join(path)),
    };
    let bytes = match path.and_then(|path| read_bounded(&path, bytes_max)) {
        Ok(bytes) => bytes,
        Err(cause) => {
            let fix =
                "name a file of at most `max_file`; a relative path starts from `root`, or the folder of the config";
            return reader.refuse(code::FILE, keys.path.span(), format!("cannot read `path`: {cause}"), fix);
        }
    };
    let found: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    if found != keys.sha256.get()?.0 {
        let fix = format!("if you trust the file as it is now, write `sha256 = \"{found}\"`");
        return reader.refuse(code::VALUE, keys.sha256.span(), "the file does not have this SHA-256", fix);
    }
    Some(bytes)
}

fn within(root: &Path, path: &str) -> io::Result<PathBuf> {
    let (root, path) = (root.canonicalize()?, root.join(path).canonicalize()?);
    if path.starts_with(root) { Ok(path) } else { Err(io::Error::other("it lies outside `root`")) }
}

fn limits(keys: &UdfKeys) -> Option<Limits> {
    Some(Limits {
        time: keys.timeout.get()?.0,
        memory_bytes: keys.memory.get()?.0 as usize,
        stack_bytes: keys.stack.get()?.0 as usize,
        table_elements: keys.table_elements.value?.0 as usize,
        input_bytes: keys.max_input.get()?.0 as usize,
        output_bytes: keys.max_output.get()?.0 as usize,
    })
}

#[cfg(feature = "wasm")]
fn compile(bytes: &[u8], world: World, limits: Limits, keys: &UdfKeys, reader: &mut Reader) -> Option<Box<dyn Guest>> {
    match weir_wasm::Function::compile(bytes, world, limits) {
        Ok(function) => Some(Box::new(function)),
        Err(unfit) => reader.refuse(code::VALUE, keys.path.span(), format!("this file {}", unfit.problem), unfit.fix),
    }
}

#[cfg(not(feature = "wasm"))]
fn compile(_: &[u8], _: World, _: Limits, keys: &UdfKeys, reader: &mut Reader) -> Option<Box<dyn Guest>> {
    let message = "this build of Weir cannot run WebAssembly";
    reader.refuse(code::CONFLICT, keys.path.span(), message, "build it with the Cargo feature `wasm`")
}
