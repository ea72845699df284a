//! What reads and edits should do, said plainly on a tree that serde_json parses. It keeps repeats and spellings.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use weir_dsl::json::Step;

#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Scalar(String),
    /// Each element has the label `None`, and each member its name as spelt.
    Container {
        is_object: bool,
        children: Vec<(Option<String>, Tree)>,
    },
}

/// The edit must fail.
#[derive(Debug, PartialEq)]
pub struct Refused;

/// RFC 8259's grammar, with no limit on depth.
pub fn is_json(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(without_mark(text)).is_ok())
}

pub fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A JSON string's content, with U+FFFD for half a surrogate pair.
pub fn unescaped(spelling: &str) -> String {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;
        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a string")
        }
        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
    }
    let mut bytes = serde_json::Deserializer::from_str(spelling).deserialize_bytes(Bytes).unwrap();
    while let Err(error) = str::from_utf8(&bytes) {
        bytes[error.valid_up_to()..][..3].copy_from_slice("\u{fffd}".as_bytes());
    }
    String::from_utf8(bytes).unwrap()
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(Option<String>, Tree)>;
    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }
    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            members.push((Some(name.get().into()), Tree::parse(value.get())));
        }
        Ok(members)
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (is_object, children) = match self {
            Self::Scalar(text) => return out.write_str(text),
            Self::Container { is_object, children } => (*is_object, children),
        };
        out.write_str(if is_object { "{" } else { "[" })?;
        for (index, (name, child)) in children.iter().enumerate() {
            out.write_str(if index > 0 { "," } else { "" })?;
            name.iter().try_for_each(|name| write!(out, "{name}:"))?;
            child.fmt(out)?;
        }
        out.write_str(if is_object { "}" } else { "]" })
    }
}

fn index_of(step: &Step) -> Option<usize> {
    match step {
        Step::Index(index) => Some(*index),
        Step::Pointer(name) => name.parse().ok().filter(|index: &usize| index.to_string() == **name),
        _ => None,
    }
}

fn names_child(step: &Step, index: usize, name: Option<&str>) -> bool {
    match (step, name) {
        (Step::Name(wanted) | Step::Pointer(wanted) | Step::Anywhere(wanted), Some(name)) => {
            unescaped(name) == **wanted
        }
        (_, Some(_)) => false,
        (_, None) => *step == Step::Each || index_of(step) == Some(index),
    }
}

/// What is left of each path within a child.
fn enter<'s>(paths: &[&'s [Step]], index: usize, name: Option<&str>) -> Vec<&'s [Step]> {
    let mut inner = Vec::new();
    for &path in paths.iter().filter(|path| !path.is_empty()) {
        inner.extend(matches!(path[0], Step::Anywhere(_)).then_some(path));
        inner.extend(names_child(&path[0], index, name).then_some(&path[1..]));
    }
    inner.dedup();
    inner
}

/// The new value for an old one or a missing one. `None` removes it.
pub type Compute<'a> = &'a dyn Fn(Option<&Tree>) -> Option<Tree>;

impl Tree {
    pub fn parse(text: &str) -> Self {
        let text = without_mark(text).trim_matches([' ', '\t', '\n', '\r']);
        let children = match text.as_bytes()[0] {
            b'{' => serde_json::Deserializer::from_str(text).deserialize_map(Members).unwrap(),
            b'[' => {
                let elements: Vec<&RawValue> = serde_json::from_str(text).unwrap();
                elements.iter().map(|element| (None, Self::parse(element.get()))).collect()
            }
            _ => return Self::Scalar(text.into()),
        };
        Self::Container { is_object: text.starts_with('{'), children }
    }

    pub fn children(&self) -> &[(Option<String>, Tree)] {
        if let Self::Container { children, .. } = self { children } else { &[] }
    }

    /// Without the members whose names come again later, or else came earlier.
    pub fn without_repeats(&self, keeps_last: bool) -> Self {
        let Self::Container { is_object, children } = self else { return self.clone() };
        let names: Vec<_> = children.iter().map(|(name, _)| name.as_deref().map(unescaped)).collect();
        let is_hidden = |index: usize| {
            *is_object && (if keeps_last { &names[index + 1..] } else { &names[..index] }).contains(&names[index])
        };
        let kept = children.iter().enumerate().filter(|&(index, _)| !is_hidden(index));
        let children = kept.map(|(_, (name, child))| (name.clone(), child.without_repeats(keeps_last))).collect();
        Self::Container { is_object: *is_object, children }
    }

    pub fn select(&self, paths: &[&[Step]]) -> Vec<&Tree> {
        let mut found = Vec::from_iter(paths.iter().any(|path| path.is_empty()).then_some(self));
        for (index, (name, child)) in self.children().iter().enumerate().filter(|_| !paths.is_empty()) {
            found.extend(child.select(&enter(paths, index, name.as_deref())));
        }
        found
    }

    fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(text) if text == "null")
    }

    fn check_shape(&self, paths: &[&[Step]]) -> Result<(), Refused> {
        let fits = |step: &Step| match self {
            _ if self.is_null() || matches!(step, Step::Anywhere(_)) => true,
            Self::Scalar(_) => false,
            Self::Container { is_object: true, .. } => matches!(step, Step::Name(_) | Step::Pointer(_)),
            Self::Container { is_object: false, .. } => *step == Step::Each || index_of(step).is_some(),
        };
        if paths.iter().all(|path| fits(&path[0])) { Ok(()) } else { Err(Refused) }
    }

    /// The value after a `set` or `remove`, or `None` if it is itself removed.
    pub fn assigned(&self, paths: &[&[Step]], compute: Compute, matches: &mut usize) -> Result<Option<Tree>, Refused> {
        if paths.iter().any(|path| path.is_empty()) {
            *matches += 1;
            return Ok(compute(Some(self)));
        }
        let Some(&nearest) = paths.last() else { return Ok(Some(self.clone())) };
        self.check_shape(paths)?;
        let mut children = Vec::new();
        let mut is_present = false;
        for (index, (name, child)) in self.children().iter().enumerate() {
            is_present |= names_child(&nearest[0], index, name.as_deref());
            let child = child.assigned(&enter(paths, index, name.as_deref()), compute, matches)?;
            children.extend(child.map(|child| (name.clone(), child)));
        }
        let mut result = match *self {
            Self::Container { is_object, .. } => Self::Container { is_object, children },
            Self::Scalar(_) => self.clone(),
        };
        if !is_present
            && nearest.iter().all(Step::is_fixed)
            && let Some(value) = compute(None)
        {
            *matches += 1;
            result.create(nearest, value)?;
        }
        Ok(Some(result))
    }

    fn create(&mut self, steps: &[Step], value: Tree) -> Result<(), Refused> {
        let Some((step, rest)) = steps.split_first() else {
            *self = value;
            return Ok(());
        };
        if self.is_null() {
            *self = Self::Container { is_object: !matches!(step, Step::Index(_)), children: Vec::new() };
        }
        let Self::Container { is_object, children } = self else { unreachable!("the shape has been checked") };
        let name = match step {
            Step::Name(name) | Step::Pointer(name) if *is_object => Some(serde_json::to_string(name).unwrap()),
            _ if index_of(step) == Some(children.len()) => None,
            _ => return Err(Refused),
        };
        let mut child = Self::parse("null");
        child.create(rest, value)?;
        children.push((name, child));
        Ok(())
    }

    pub fn kept(&self, paths: &[&[Step]], matches: &mut usize) -> Result<Tree, Refused> {
        if paths.iter().any(|path| path.is_empty()) {
            *matches += 1;
            return Ok(self.clone());
        }
        self.check_shape(paths)?;
        let Self::Container { is_object, .. } = *self else { return Ok(self.clone()) };
        let mut children = Vec::new();
        for (index, (name, child)) in self.children().iter().enumerate() {
            let (inner, before) = (enter(paths, index, name.as_deref()), *matches);
            let child = child.kept(&inner, matches)?;
            if *matches > before || inner.iter().any(|path| !matches!(path, [Step::Anywhere(_), ..])) {
                children.push((name.clone(), child));
            }
        }
        Ok(Self::Container { is_object, children })
    }
}
