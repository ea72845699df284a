//! Runs WebAssembly components of the package `streamforge:udf@1.0.0` for rules, on Wasmtime.
//!
//! Each call gets a new instance, which can reach nothing but its input.

pub mod abi;
mod envelope;
mod sandbox;
mod ticker;

use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Linker, Lower};
use weir_dsl::Record;
use weir_dsl::udf::{Answer, Guest, Limits, UdfFault, World};

use crate::abi::{EnvelopeInput, EnvelopeOutput, Returned};
use crate::envelope::Given;
use crate::sandbox::{Allowance, Sandbox};

/// A component that is compiled, and known to fit its world and its limits.
pub struct Function {
    sandbox: Sandbox,
    world: World,
    template: InstancePre<Allowance>,
    export: ComponentExportIndex,
}

/// Why a file cannot be used. `problem` goes on from the file's name.
#[derive(Debug)]
pub struct Unfit {
    pub problem: String,
    pub fix: &'static str,
}

impl Unfit {
    /// Wasmtime's messages may quote names from the file.
    fn new(problem: impl AsRef<str>, fix: &'static str) -> Self {
        Self { problem: problem.as_ref().chars().take(400).collect::<String>().replace(char::is_control, " "), fix }
    }
}

impl Function {
    pub fn compile(bytes: &[u8], world: World, limits: Limits) -> Result<Self, Unfit> {
        const BUILD: &str = "build it as docs/WEBASSEMBLY.md shows";
        match bytes {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', ..] => return Err(Unfit::new("is a core module, not a component", BUILD)),
            _ => return Err(Unfit::new("is not WebAssembly", BUILD)),
        }
        let sandbox = Sandbox::new(limits).map_err(|error| {
            Unfit::new(format!("cannot be given a sandbox: {error:#}"), "lower `memory`, or raise `ulimit -v`")
        })?;
        let unusable = |error: wasmtime::Error| {
            let problem = format!("cannot be loaded: {error:#}");
            let fix = match problem.contains("executable") {
                true => "allow compiled code; under systemd, set `MemoryDenyWriteExecute=no`",
                false => "build it again, or raise the limit that it passes",
            };
            Unfit::new(problem, fix)
        };
        let component = Component::from_binary(&sandbox.engine, bytes).map_err(unusable)?;
        if let Some((name, _)) = component.component_type().imports(&sandbox.engine).next() {
            let fix = "a function may import nothing, not even WASI: build it for wasm32-unknown-unknown";
            return Err(Unfit::new(format!("imports `{name}`"), fix));
        }
        let (interface, name) = abi::export_of(world);
        let export = component.get_export_index(None, interface);
        let export =
            export.and_then(|interface| component.get_export_index(Some(&interface), name)).ok_or_else(|| {
                Unfit::new(
                    format!("does not export `{name}` of `{interface}`"),
                    "name the `world` that it was built for",
                )
            })?;
        let template = Linker::new(&sandbox.engine).instantiate_pre(&component).map_err(unusable)?;
        let function = Self { sandbox, world, template, export };
        match world {
            World::Filter => function.check::<(&EnvelopeInput,), bool>(),
            World::Value => function.check::<(&[u8],), Vec<u8>>(),
            World::Envelope => function.check::<(&EnvelopeInput,), EnvelopeOutput>(),
        }?;
        Ok(function)
    }

    fn check<Input: ComponentNamedList + Lower, Output: Lift + 'static>(&self) -> Result<(), Unfit> {
        let typed = self.sandbox.run(&self.template, |store, instance| {
            Ok(instance.get_typed_func::<Input, (Returned<Output>,)>(store, &self.export).map(drop))
        });
        typed
            .map_err(|fault| Unfit::new(format!("cannot start: {fault}"), "mend it, or raise the limit"))?
            .map_err(|error| Unfit::new(format!("has other types than its world: {error:#}"), "build it from udf.wit"))
    }

    fn invoke<Input: ComponentNamedList + Lower, Output: Lift + 'static>(
        &self,
        input: Input,
        input_bytes: usize,
    ) -> Result<Output, UdfFault> {
        if input_bytes > self.sandbox.limits.input_bytes {
            return Err(UdfFault::Input);
        }
        let (returned,): (Returned<Output>,) = self.sandbox.run(&self.template, |store, instance| {
            instance.get_typed_func(&mut *store, self.export)?.call(store, input)
        })?;
        returned.map_err(|error| UdfFault::Returned(error.code.name()))
    }

    fn admit(&self, output_bytes: usize) -> Result<(), UdfFault> {
        if output_bytes > self.sandbox.limits.output_bytes { Err(UdfFault::Output) } else { Ok(()) }
    }
}

impl Guest for Function {
    fn call(&self, record: &Record<'_>) -> Result<Answer, UdfFault> {
        if self.world == World::Value {
            let value = record.value.unwrap_or_default();
            let value: Vec<u8> = self.invoke((value,), value.len())?;
            return self.admit(value.len()).map(|()| Answer::Value(value));
        }
        let given = Given::new(record);
        let input = given.input();
        if self.world == World::Filter {
            return self.invoke((&input,), input.bytes()).map(Answer::Holds);
        }
        let output: EnvelopeOutput = self.invoke((&input,), input.bytes())?;
        self.admit(output.bytes())?;
        Ok(Answer::Envelope(given.replacement(output)))
    }
}
