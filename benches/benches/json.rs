//! The JSON scanner and splicer, beside serde_json and simd-json: `cargo bench -p weir-benches --bench json`.

use std::sync::Arc;

use criterion::{Criterion, criterion_group, criterion_main};
use serde::de::IgnoredAny;
use weir_benches::{SIZES, Shape, orders, time_each};
use weir_dsl::json::{Change, Document, EditError, Editor, Level, PathId, Paths, Scanner, Selector, Step};

/// Paths are written `a.b`, with `*` for every element and `~name` for any depth.
fn compile(texts: &[&str]) -> (Arc<Paths>, Vec<PathId>) {
    let step = |text: &str| match text.strip_prefix('~') {
        Some(name) => Step::Anywhere(name.into()),
        None if text == "*" => Step::Each,
        None => Step::Pointer(text.into()),
    };
    let mut paths = Paths::default();
    let ids = texts.iter().map(|text| paths.add(&text.split('.').map(step).collect::<Vec<_>>())).collect();
    (Arc::new(paths), ids)
}

/// Full validation, finding an early, a nested and the last member.
fn scan(criterion: &mut Criterion) {
    let (paths, ids) = compile(&["region", "customer.email", "total"]);
    for shape in Shape::ALL {
        for (size, bytes) in SIZES {
            let records = orders(shape, bytes);
            let group = &mut criterion.benchmark_group(format!("scan/{shape:?}/{size}").to_lowercase());
            for level in Level::available() {
                let mut scanner = Scanner::with_level(paths.clone(), level);
                time_each(group, level.name(), &records, |text| {
                    scanner.scan(text).unwrap();
                    scanner.document(text).get(ids[2]).unwrap().bytes().len()
                });
            }
            time_each(group, "serde_json", &records, |text| {
                serde_json::from_str::<IgnoredAny>(str::from_utf8(text).unwrap()).unwrap()
            });
            let (mut copy, mut buffers, mut tape) =
                (Vec::new(), simd_json::Buffers::default(), Some(simd_json::Tape::null()));
            time_each(group, "simd-json", &records, |text| {
                text.clone_into(&mut copy);
                let mut filled = tape.take().unwrap().reset();
                simd_json::fill_tape(&mut copy, &mut buffers, &mut filled).unwrap();
                tape = Some(filled.reset());
            });
        }
    }
}

fn trusted(criterion: &mut Criterion) {
    for (size, bytes) in SIZES {
        let records = orders(Shape::Items, bytes);
        let group = &mut criterion.benchmark_group(format!("trusted/{size}"));
        for (name, path) in [("early", "region"), ("last", "total")] {
            let mut scanner = Scanner::new(compile(&[path]).0);
            time_each(group, name, &records, |text| scanner.scan_trusted(text).unwrap());
        }
    }
}

/// Each includes its scan.
fn select(criterion: &mut Criterion) {
    for (size, bytes) in SIZES {
        let records = orders(Shape::Items, bytes);
        let group = &mut criterion.benchmark_group(format!("select/{size}"));
        for (name, path) in [("index", "items.0.sku"), ("each", "items.*.sku"), ("anywhere", "~email")] {
            let (paths, ids) = compile(&[path]);
            let (mut scanner, mut selector) = (Scanner::new(paths), Selector::default());
            time_each(group, name, &records, |text| {
                scanner.scan(text).unwrap();
                scanner.document(text).select(ids[0], &mut selector).count()
            });
        }
    }
}

type Edit = fn(&mut Editor, Document, &[PathId]) -> Result<bool, EditError>;

fn set_each(editor: &mut Editor, source: Document, ids: &[PathId]) -> Result<bool, EditError> {
    ids.iter().try_fold(false, |_, &id| {
        editor.set(source, id, &[], |_, _, out| {
            out.extend_from_slice(b"\"redacted\"");
            Ok(Change::Write)
        })
    })
}

/// Each includes its scan and the writing of the result.
fn splice(criterion: &mut Criterion) {
    let edits: [(&str, &[&str], Edit); 6] = [
        ("set_and_remove", &["customer.email", "card"], |editor, source, ids| {
            set_each(editor, source, &ids[..1]).and_then(|_| editor.remove(source, &ids[1..]))
        }),
        ("add_parent", &["meta.origin", "meta.tier"], set_each),
        ("set_twice", &["region", "region"], set_each),
        ("remove_each", &["items.*.cost"], Editor::remove),
        ("remove_anywhere", &["~email"], Editor::remove),
        ("keep", &["id", "customer.name", "total"], Editor::keep),
    ];
    for (size, bytes) in SIZES {
        let records = orders(Shape::Items, bytes);
        let group = &mut criterion.benchmark_group(format!("splice/{size}"));
        for (name, texts, edit) in edits {
            let (paths, ids) = compile(texts);
            let (mut scanner, mut editor) = (Scanner::new(paths.clone()), Editor::new(paths, 1 << 20));
            time_each(group, name, &records, |text| {
                scanner.scan(text).unwrap();
                editor.reset();
                edit(&mut editor, scanner.document(text), &ids).unwrap();
                editor.finish(scanner.document(text)).unwrap().map(<[u8]>::len)
            });
        }
    }
}

criterion_group!(name = benches; config = weir_benches::criterion(); targets = scan, trusted, select, splice);
criterion_main!(benches);
