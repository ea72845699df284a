//! The paths that rules read or edit, merged into one trie so that one scan finds them all.

use super::cursor::Label;
use super::names::Names;
use super::raw::Kind;
use super::string::has_escape;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// `.name`: a member of an object.
    Name(Box<str>),
    /// `[3]`: an element of an array.
    Index(usize),
    /// A step of a JSON Pointer, unescaped. It names a member, and if it is made of digits, an element too.
    Pointer(Box<str>),
    /// `[*]`: every element of an array.
    Each,
    /// `..name`: every member of that name, at any depth.
    Anywhere(Box<str>),
}

impl Step {
    /// Whether it leads to at most one value.
    pub fn is_fixed(&self) -> bool {
        !matches!(self, Self::Each | Self::Anywhere(_))
    }

    pub(crate) fn index(&self) -> Option<usize> {
        match self {
            Self::Index(index) => Some(*index),
            Self::Pointer(name) => parse_index(name),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn matches(&self, label: Label) -> bool {
        match (self, label) {
            (Self::Each, Label::Index(_)) => true,
            (Self::Name(name) | Self::Pointer(name) | Self::Anywhere(name), Label::Name(_)) => label.is_name(name),
            (_, Label::Index(index)) => self.index() == Some(index),
            (_, Label::Name(_)) => false,
        }
    }

    /// The kind of container that the step needs, unless it can be taken from a value of `kind`.
    pub(super) fn needs_instead_of(&self, kind: Kind) -> Option<Kind> {
        match self {
            Self::Anywhere(_) => None,
            Self::Pointer(_) if kind == Kind::Array && self.index().is_some() => None,
            Self::Name(_) | Self::Pointer(_) => Some(Kind::Object).filter(|&needed| needed != kind),
            Self::Index(_) | Self::Each => Some(Kind::Array).filter(|&needed| needed != kind),
        }
    }
}

/// RFC 6901 allows no sign and no leading zero.
fn parse_index(name: &str) -> Option<usize> {
    matches!(name.as_bytes(), [b'0'] | [b'1'..=b'9', ..]).then(|| name.parse().ok())?
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId(u32);

pub(super) type NodeId = usize;
pub(super) const ROOT: NodeId = 0;

/// A place in a document. `.0`, `[0]` and `/0` share one, so that two nodes never mean the same value.
#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub name: Box<str>,
    pub index: Option<usize>,
    pub parent: NodeId,
    pub children: Vec<NodeId>,
    /// Some path's fixed steps end here.
    pub is_wanted: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Path {
    pub steps: Box<[Step]>,
    /// The root, and then a node for each step up to the first wildcard.
    pub nodes: Box<[NodeId]>,
    /// The last of `nodes`.
    pub base: NodeId,
    /// How many of the steps come before the first that could be an index.
    pub named_steps: usize,
}

impl Path {
    #[inline]
    pub fn fixed_steps(&self) -> usize {
        self.nodes.len() - 1
    }

    #[inline]
    pub fn is_all_names(&self) -> bool {
        self.named_steps == self.steps.len()
    }

    #[inline]
    pub fn is_fixed(&self) -> bool {
        self.fixed_steps() == self.steps.len()
    }
}

#[derive(Clone, Debug)]
pub struct Paths {
    pub(super) nodes: Vec<Node>,
    names: Names,
    paths: Vec<Path>,
}

impl Default for Paths {
    fn default() -> Self {
        let nodes = vec![Node::default()];
        Self { names: Names::new(&nodes), nodes, paths: Vec::new() }
    }
}

impl Paths {
    /// Equal paths get the same id. No steps mean the whole document.
    pub fn add(&mut self, steps: &[Step]) -> PathId {
        if let Some(known) = self.paths.iter().position(|path| *path.steps == *steps) {
            return PathId(known as u32);
        }
        let mut nodes = vec![ROOT];
        let mut base = ROOT;
        for step in steps {
            base = match step {
                Step::Name(name) | Step::Pointer(name) => self.child_or_new(base, name),
                Step::Index(index) => self.child_or_new(base, &index.to_string()),
                Step::Each | Step::Anywhere(_) => break,
            };
            nodes.push(base);
        }
        self.nodes[base].is_wanted = true;
        let named_steps = nodes[1..].iter().take_while(|&&node| self.nodes[node].index.is_none()).count();
        self.paths.push(Path { steps: steps.into(), nodes: nodes.into(), base, named_steps });
        PathId(self.paths.len() as u32 - 1)
    }

    pub fn steps(&self, id: PathId) -> &[Step] {
        &self.path(id).steps
    }

    /// Whether it has no wildcard.
    #[inline]
    pub fn is_fixed(&self, id: PathId) -> bool {
        self.path(id).is_fixed()
    }

    #[inline]
    pub(super) fn path(&self, id: PathId) -> &Path {
        &self.paths[id.0 as usize]
    }

    #[inline]
    pub(super) fn child(&self, parent: NodeId, label: Label) -> Option<NodeId> {
        let mut children = self.nodes[parent].children.iter().copied();
        match label {
            Label::Name(name) if !has_escape(name) => self.plain_child(parent, name),
            Label::Name(_) => children.find(|&child| label.is_name(&self.nodes[child].name)),
            Label::Index(index) => children.find(|&child| self.nodes[child].index == Some(index)),
        }
    }

    /// The child with a name that is already unescaped.
    #[inline(always)]
    pub(super) fn plain_child(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        self.names.get(&self.nodes, parent, name)
    }

    fn child_or_new(&mut self, parent: NodeId, name: &str) -> NodeId {
        self.plain_child(parent, name.as_bytes()).unwrap_or_else(|| {
            let child = self.nodes.len();
            self.nodes.push(Node { name: name.into(), index: parse_index(name), parent, ..Node::default() });
            self.nodes[parent].children.push(child);
            self.names.extend(&self.nodes);
            child
        })
    }
}
