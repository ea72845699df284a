//! Sorts more entries than fit in memory, through a temporary file that has no name.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytemuck::Pod;

/// How many entries of each sorted run are read back at once.
const READ_ENTRIES: usize = 256;

/// `/tmp` is often memory, which this is meant to spare.
pub fn scratch_folder() -> PathBuf {
    std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map_or("/var/tmp".into(), PathBuf::from)
}

pub struct Sorter<T> {
    entries: Vec<T>,
    entries_max: usize,
    file: Option<File>,
    /// The bytes of each sorted run in the file.
    runs: Vec<Range<u64>>,
    /// Entries are added where no error can be returned, so the first is kept for [`Self::finish`].
    error: Option<io::Error>,
}

impl<T: Pod + Ord> Sorter<T> {
    pub fn new(memory_bytes: usize) -> Self {
        let entries_max = (memory_bytes / size_of::<T>()).max(1);
        Self { entries: Vec::new(), entries_max, file: None, runs: Vec::new(), error: None }
    }

    pub fn push(&mut self, entry: T) {
        if self.entries.len() == self.entries_max {
            self.error = self.error.take().or_else(|| self.spill().err());
            self.entries.clear();
        }
        self.entries.push(entry);
    }

    fn spill(&mut self) -> io::Result<()> {
        self.entries.sort_unstable();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(scratch_folder())?),
        };
        let (bytes, start) = (bytemuck::cast_slice(&self.entries), self.runs.last().map_or(0, |run| run.end));
        self.runs.push(start..start + bytes.len() as u64);
        file.write_all(bytes)
    }

    pub fn finish(mut self) -> io::Result<Sorted<T>> {
        self.error.take().map_or(Ok(()), Err)?;
        self.entries.sort_unstable();
        let on_disk = self.runs.into_iter().map(|unread| Run { at_hand: VecDeque::new(), unread });
        let runs = on_disk.chain([Run { at_hand: self.entries.into(), unread: 0..0 }]).collect();
        let mut sorted = Sorted { file: self.file, runs, heads: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

struct Run<T> {
    at_hand: VecDeque<T>,
    unread: Range<u64>,
}

/// The entries, least first.
pub struct Sorted<T> {
    file: Option<File>,
    runs: Vec<Run<T>>,
    heads: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Pod + Ord> Sorted<T> {
    pub fn peek(&self) -> Option<&T> {
        self.heads.peek().map(|Reverse((entry, _))| entry)
    }

    pub fn next_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> io::Result<Option<T>> {
        let head = self.peek().is_some_and(wanted).then(|| self.heads.pop()).flatten();
        head.map(|Reverse((entry, run))| self.advance(run).map(|()| entry)).transpose()
    }

    pub fn next_entry(&mut self) -> io::Result<Option<T>> {
        self.next_if(|_| true)
    }

    /// Passes over the entries that `order` puts before something, and gives the one that it finds equal.
    pub fn seek(&mut self, order: impl Fn(&T) -> std::cmp::Ordering) -> io::Result<Option<T>> {
        while self.next_if(|entry| order(entry).is_lt())?.is_some() {}
        Ok(self.peek().filter(|entry| order(entry).is_eq()).copied())
    }

    fn advance(&mut self, index: usize) -> io::Result<()> {
        let run = &mut self.runs[index];
        if let Some(file) = self.file.as_ref().filter(|_| run.at_hand.is_empty() && !run.unread.is_empty()) {
            let left = (run.unread.end - run.unread.start) as usize / size_of::<T>();
            let mut entries = vec![T::zeroed(); left.min(READ_ENTRIES)];
            file.read_exact_at(bytemuck::cast_slice_mut(&mut entries), run.unread.start)?;
            run.unread.start += size_of_val(&entries[..]) as u64;
            run.at_hand = entries.into();
        }
        self.heads.extend(run.at_hand.pop_front().map(|entry| Reverse((entry, index))));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_in_order_from_many_runs() {
        let (mut random, mut sorter) = (fastrand::Rng::with_seed(1), Sorter::new(600 * 8));
        let mut entries: Vec<u64> = (0..10_000).map(|_| random.u64(..5000)).collect();
        entries.iter().for_each(|&entry| sorter.push(entry));
        assert!(sorter.entries.len() <= 600);
        let mut sorted = sorter.finish().unwrap();
        entries.sort_unstable();
        assert_eq!(std::iter::from_fn(|| sorted.next_entry().unwrap()).collect::<Vec<_>>(), entries);
    }
}
