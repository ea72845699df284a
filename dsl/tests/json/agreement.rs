//! Holds the scanner and the editor against the model, on any text. The fuzz targets run the same checks.

use std::sync::Arc;

use fastrand::Rng;
use weir_dsl::json::{
    Change, Document, EditError, Editor, Fault, Level, PathId, Paths, Raw, Scanner, Selector, Step, validate,
};

use super::model::{Refused, Tree, is_json, unescaped};

/// Few enough to repeat, and of each length that is looked up differently.
pub const NAMES: [&str; 13] = [
    "x\"email",
    "a",
    "b",
    "c",
    "0",
    "1",
    "",
    "email",
    "customer_id",
    "é\"\\😀",
    "a_longer_1_middle_differs",
    "a_longer_2_middle_differs",
    "a_name_that_is_longer_than_one_word_of_a_bitmap_and_so_than_any_probe_can_be",
];

/// Mostly follows the tree, so that paths lead somewhere.
fn random_path(mut tree: Option<&Tree>, random: &mut Rng) -> Vec<Step> {
    let length = if random.u8(..30) == 0 { 0 } else { random.usize(1..=3) };
    let mut steps = Vec::new();
    while steps.len() < length {
        let children = tree.map_or(&[][..], Tree::children);
        if children.is_empty() && !steps.is_empty() && random.u8(..3) > 0 {
            break;
        }
        let index = random.usize(..=children.len());
        let child = children.get(index).filter(|_| random.u8(..8) > 0);
        let is_array = matches!(tree, Some(Tree::Container { is_object: false, .. })) != (random.u8(..20) == 0);
        let name = child.and_then(|(name, _)| name.as_deref());
        let name = name.map_or_else(|| NAMES[random.usize(..NAMES.len())].into(), unescaped).into();
        steps.push(match (random.u8(..10), is_array) {
            (0, _) => Step::Anywhere(name),
            (1, false) => Step::Pointer(name),
            (_, false) => Step::Name(name),
            (1..=2, true) => Step::Pointer(index.to_string().into()),
            (3..=6, true) => Step::Each,
            (_, true) => Step::Index(index),
        });
        tree = child.map(|(_, child)| child);
    }
    steps
}

fn random_paths(tree: Option<&Tree>, count: usize, random: &mut Rng) -> (Arc<Paths>, Vec<PathId>) {
    let mut paths = Paths::default();
    let ids = (0..count).map(|_| paths.add(&random_path(tree, random))).collect();
    (Arc::new(paths), ids)
}

fn tree_of(value: Raw) -> Tree {
    let text = str::from_utf8(value.bytes()).unwrap();
    assert_eq!(text, text.trim_ascii());
    Tree::parse(text)
}

/// `None` for invalid text, and for nesting that would take the model too long.
fn model_of(text: &[u8]) -> Option<Tree> {
    let is_small = text.iter().filter(|byte| b"[{".contains(byte)).count() < 200;
    (is_small && is_json(text)).then(|| Tree::parse(str::from_utf8(text).unwrap()))
}

fn read(document: Document, id: PathId) -> Vec<Raw> {
    document.select(id, &mut Selector::default()).collect()
}

fn assert_reads(document: Document, paths: &Paths, ids: &[PathId], tree: &Tree) {
    for &id in ids {
        let steps = paths.steps(id);
        let found: Vec<_> = read(document, id).into_iter().map(|raw| tree_of(raw).without_repeats(true)).collect();
        assert_eq!(Vec::from_iter(&found), tree.select(&[steps]), "{steps:?} in {}", document.text().escape_ascii());
    }
}

/// Every level gives serde_json's verdict and the model's values. A trusted scan survives anything.
pub fn check_scan(text: &[u8], random: &mut Rng) {
    let (is_valid, tree) = (is_json(text), model_of(text));
    let count = if random.u8(..16) == 0 { 80 } else { random.usize(..6) };
    let (paths, ids) = random_paths(tree.as_ref(), count, random);
    let (last, shown) = (tree.as_ref().map(|tree| tree.without_repeats(true)), text.escape_ascii());
    let verdict = validate(text).map(|_| ());
    assert!(verdict.is_ok() == is_valid || verdict.is_err_and(|error| error.fault == Fault::TooDeep), "{shown}");
    for level in Level::available() {
        let mut scanner = Scanner::with_level(paths.clone(), level);
        assert_eq!(scanner.scan(text), verdict, "{} on {shown}", level.name());
        if let Some(last) = &last {
            assert_reads(scanner.document(text), &paths, &ids, last);
        }
        // The second time it may choose another way.
        for _ in 0..2 {
            let trusted = scanner.scan_trusted(text);
            assert!(trusted.is_ok() || verdict.is_err(), "{shown}");
            for &id in ids.iter().filter(|_| trusted.is_ok()) {
                let found = read(scanner.document(text), id);
                found.iter().take(3).for_each(|&value| look_inside(value));
                if let Some(tree) = tree.as_ref().filter(|_| paths.is_fixed(id)) {
                    let found = found.first().map(|&value| tree_of(value));
                    assert_eq!(found.as_ref(), first_repeat(tree, paths.steps(id)), "{:?} in {shown}", paths.steps(id));
                }
            }
        }
    }
    if let (Some(tree), Some(last), Ok(root)) = (&tree, &last, validate(text)) {
        check_navigation(root, tree);
        for steps in ids.iter().filter(|&&id| paths.is_fixed(id)).map(|&id| paths.steps(id)) {
            let found = root.get(steps).map(|value| tree_of(value).without_repeats(true));
            assert_eq!(found.as_ref(), last.select(&[steps]).pop(), "{steps:?} in {shown}");
        }
    }
}

fn first_repeat<'a>(tree: &'a Tree, steps: &[Step]) -> Option<&'a Tree> {
    steps.chunks(1).try_fold(tree, |tree, step| tree.select(&[step]).first().copied())
}

fn look_inside(value: Raw) {
    let out = &mut Vec::new();
    value.compact_into(out);
    value.unescape_into(out);
    assert!(value.members().count() + value.elements().count() <= value.bytes().len());
}

fn check_navigation(value: Raw, tree: &Tree) {
    let mut scratch = Vec::new();
    value.compact_into(&mut scratch);
    assert_eq!(str::from_utf8(&scratch), Ok(&*tree.to_string()));
    if let Tree::Scalar(text) = tree
        && text.starts_with('"')
    {
        assert_eq!(value.string(&mut scratch), unescaped(text).as_bytes());
    }
    let members = value.members().map(|(name, child)| (Some(name.bytes()), child));
    let children: Vec<_> = members.chain(value.elements().map(|child| (None, child))).collect();
    assert_eq!(children.len(), tree.children().len());
    for ((name, child), (expected_name, expected)) in children.into_iter().zip(tree.children()) {
        assert_eq!(name, expected_name.as_deref().map(str::as_bytes));
        check_navigation(child, expected);
    }
}

#[derive(Debug)]
enum Statement {
    /// `$X` in the text stands for the first value of the second path, and `$C` for the current value.
    Set(PathId, &'static str, PathId),
    Remove(Vec<PathId>),
    Keep(Vec<PathId>),
}

/// The text with its values filled in, or `None` if one that it needs is missing.
fn fill(template: &str, current: Option<String>, other: Option<String>) -> Option<String> {
    match template {
        "[$C]" => Some(format!("[{}]", current?)),
        "$X" => other,
        "missing" => None,
        _ => Some(template.into()),
    }
}

impl Statement {
    fn random(ids: &[PathId], random: &mut Rng) -> Self {
        let mut some: Vec<_> = (0..3).map(|_| ids[random.usize(..ids.len())]).collect();
        let templates = ["7", "null", r#"{"a":{"b":"}"}}"#, "[]", "[$C]", "[$C]", "$X", "missing"];
        let template = templates[random.usize(..templates.len())];
        match random.u8(..10) {
            0..6 => Self::Set(some[0], template, some[if template == "$X" { 1 } else { 0 }]),
            choice => {
                some.truncate(random.usize(1..=3));
                if choice == 9 { Self::Keep(some) } else { Self::Remove(some) }
            }
        }
    }

    fn run(&self, editor: &mut Editor, source: Document) -> Result<bool, EditError> {
        match self {
            Self::Set(target, template, other) => {
                let reads = &[*other][..usize::from(*template == "$X")];
                editor.set(source, *target, reads, |document, current, out| {
                    let text = |value: Raw| String::from_utf8(value.bytes().into()).unwrap();
                    let other = read(document, *other).first().map(|&value| tree_of(value).without_repeats(true));
                    let new = fill(template, current.map(text), other.map(|tree| tree.to_string()));
                    Ok(new.map_or(Change::Remove, |new| {
                        out.extend(new.bytes());
                        Change::Write
                    }))
                })
            }
            Self::Remove(targets) => editor.remove(source, targets),
            Self::Keep(targets) => editor.keep(source, targets),
        }
    }

    fn model(&self, paths: &Paths, tree: &Tree) -> Result<(Tree, bool), Refused> {
        let steps = |ids: &[PathId]| ids.iter().map(|&id| paths.steps(id)).collect::<Vec<_>>();
        let matches = &mut 0;
        let edited = match self {
            Self::Set(target, template, other) => {
                let other = tree.without_repeats(true).select(&steps(&[*other])).first().map(ToString::to_string);
                let compute = |current: Option<&Tree>| {
                    fill(template, current.map(Tree::to_string), other.clone()).map(|text| Tree::parse(&text))
                };
                tree.assigned(&steps(&[*target]), &compute, matches)?.ok_or(Refused)?
            }
            Self::Remove(targets) => {
                let targets = steps(targets);
                let has_index = targets.iter().copied().flatten().any(|step| match step {
                    Step::Pointer(name) => name.parse::<usize>().is_ok_and(|index| index.to_string() == **name),
                    step => matches!(step, Step::Index(_)),
                });
                // The order matters only to which mistake is met, unless an element moves.
                targets.chunks(if has_index { targets.len() } else { 1 }).try_fold(tree.clone(), |tree, together| {
                    tree.assigned(together, &|_| None, matches)?.ok_or(Refused)
                })?
            }
            Self::Keep(targets) => match tree.kept(&steps(targets), matches)? {
                Tree::Scalar(text) if *matches == 0 && text != "null" => return Err(Refused),
                kept => kept,
            },
        };
        Ok((edited, *matches > 0))
    }
}

/// Random statements give the model's result: byte for byte, if the text has no white space to place.
pub fn check_edits(text: &[u8], random: &mut Rng) {
    let Some(source_tree) = model_of(text) else { return };
    let (paths, ids) = random_paths(Some(&source_tree), 6, random);
    let level = random.choice(Vec::from_iter(Level::available())).unwrap();
    let mut scanner = Scanner::with_level(paths.clone(), level);
    scanner.scan(text).unwrap();
    let source = scanner.document(text);
    let mut editor = Editor::new(paths.clone(), usize::MAX);
    'routes: for _ in 0..3 {
        editor.reset();
        let mut tree = source_tree.clone();
        let mut story =
            format!("{}\n{:?}", text.escape_ascii(), ids.iter().map(|&id| (id, paths.steps(id))).collect::<Vec<_>>());
        for _ in 0..random.usize(1..=5) {
            let statement = Statement::random(&ids, random);
            story += &format!("\n{statement:?}");
            let (outcome, expected) = (statement.run(&mut editor, source), statement.model(&paths, &tree));
            assert_eq!(outcome.ok(), expected.as_ref().ok().map(|(_, matched)| *matched), "{outcome:?}: {story}");
            let Ok((edited, _)) = expected else { continue 'routes };
            tree = edited;
            // Copies of copies grow faster than the model can follow.
            if tree.to_string().matches(['[', '{']).count() > 200 {
                break;
            }
            if random.u8(..4) == 0 {
                let reads = &[ids[random.usize(..ids.len())]];
                assert_reads(editor.read(source, reads).unwrap(), &paths, reads, &tree.without_repeats(true));
            }
        }
        let output = str::from_utf8(editor.finish(source).unwrap().unwrap_or(text)).unwrap();
        assert!(is_json(output.as_bytes()), "{output}: {story}");
        let is_compact = text == source_tree.to_string().as_bytes();
        let compact = if is_compact { output.into() } else { Tree::parse(output).to_string() };
        assert_eq!(compact, tree.to_string(), "{story}");
        assert_eq!(output.starts_with('\u{feff}'), text.starts_with("\u{feff}".as_bytes()));
    }
}
