//! What a disk was told, in order, and what it may hold if the power fails at some point of that.
//!
//! The disk promises no more than POSIX does. A sync makes durable what was done to that one file or folder before the
//! sync began. Of the rest, each change of a length or a name, and each sector of each write, may or may not be there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

const SECTOR: usize = 512;

/// A file or folder, whatever its name.
pub(super) type Inode = usize;
const ROOT: Inode = 0;

/// A name in a folder.
pub(super) type Name = (Inode, OsString);

#[derive(Clone)]
pub(super) enum Op {
    Write {
        file: Inode,
        offset: usize,
        bytes: Arc<[u8]>,
    },
    Resize {
        file: Inode,
        length: usize,
    },
    /// Sets or removes names, all or none.
    Link(Vec<(Name, Option<Inode>)>),
    /// The end of a sync, which began after `covers` ops.
    Sync {
        inode: Inode,
        covers: usize,
    },
    /// The store has said that it holds this many batches.
    Acknowledge(usize),
}

impl Op {
    fn changed(&self) -> Vec<Inode> {
        match self {
            Self::Write { file, .. } | Self::Resize { file, .. } => vec![*file],
            Self::Link(names) => names.iter().map(|((folder, _), _)| *folder).collect(),
            Self::Sync { .. } | Self::Acknowledge(_) => Vec::new(),
        }
    }
}

/// The bytes of each file below a folder. Folders have `None`.
#[derive(Default, PartialEq)]
pub(super) struct Image(pub(super) BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Image {
    pub(super) fn read(root: &Path) -> Self {
        let found = ignore::WalkBuilder::new(root).standard_filters(false).build().skip(1).map(Result::unwrap);
        let read =
            |path: &Path| (path.strip_prefix(root).unwrap().into(), path.is_file().then(|| fs::read(path).unwrap()));
        Self(found.map(|found| read(found.path())).collect())
    }

    pub(super) fn write(&self) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, bytes) in &self.0 {
            let path = root.path().join(path);
            bytes.as_ref().map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes)).unwrap();
        }
        root
    }
}

#[derive(Clone)]
pub(super) struct DiskLog {
    pub(super) ops: Vec<Op>,
    /// The first path of each inode, and whether it is a folder.
    inodes: Vec<(PathBuf, bool)>,
    /// The names after the last op.
    names: BTreeMap<Name, Inode>,
}

impl DiskLog {
    /// A disk that holds `image` for good.
    pub(super) fn new(image: Image, acknowledged: usize) -> Self {
        let mut log = Self { ops: Vec::new(), inodes: vec![(PathBuf::new(), true)], names: BTreeMap::new() };
        for (path, bytes) in image.0 {
            let file = log.create(&path, bytes.is_none());
            log.ops.extend(bytes.map(|bytes| Op::Write { file, offset: 0, bytes: bytes.into() }));
        }
        let covers = log.ops.len();
        log.ops.extend((0..log.inodes.len()).map(|inode| Op::Sync { inode, covers }));
        log.ops.push(Op::Acknowledge(acknowledged));
        log
    }

    pub(super) fn find(&self, path: &Path) -> Option<Inode> {
        path.iter().try_fold(ROOT, |folder, name| self.names.get(&(folder, name.to_owned())).copied())
    }

    pub(super) fn create(&mut self, path: &Path, is_folder: bool) -> Inode {
        let inode = self.inodes.len();
        self.inodes.push((path.to_owned(), is_folder));
        self.link(&[(path, Some(inode))]);
        inode
    }

    pub(super) fn link(&mut self, paths: &[(&Path, Option<Inode>)]) {
        let name = |path: &Path| (self.find(path.parent().unwrap()).unwrap(), path.file_name().unwrap().to_owned());
        let links: Vec<_> = paths.iter().map(|(path, inode)| (name(path), *inode)).collect();
        relink(&mut self.names, &links);
        self.ops.push(Op::Link(links));
    }

    /// The log of a process that was killed after `cut` ops, while the power stayed on.
    pub(super) fn killed_at(&self, cut: usize) -> Self {
        let mut log = Self { ops: self.ops[..cut].to_vec(), inodes: self.inodes.clone(), names: BTreeMap::new() };
        for op in &log.ops {
            if let Op::Link(links) = op {
                relink(&mut log.names, links);
            }
        }
        log
    }

    pub(super) fn acknowledged(&self, cut: usize) -> usize {
        let count = |op: &Op| if let Op::Acknowledge(count) = op { Some(*count) } else { None };
        self.ops[..cut].iter().rev().find_map(count).unwrap()
    }

    /// What programs see after the last op.
    pub(super) fn visible(&self) -> Image {
        self.replay(self.ops.len(), |_| true, |_| true)
    }

    /// One of the things that the disk may hold if the power fails after `cut` ops.
    pub(super) fn power_loss(&self, cut: usize, random: &mut StdRng) -> Image {
        let mut synced = vec![0; self.inodes.len()];
        for op in &self.ops[..cut] {
            if let Op::Sync { inode, covers } = op {
                synced[*inode] = synced[*inode].max(*covers);
            }
        }
        // Each file has its own luck, since the worst cases keep nearly all of one and nothing of another.
        let mut draw = |choices: &[f64]| Vec::from_iter(synced.iter().map(|_| *choices.choose(random).unwrap()));
        let (of_op, of_sector) = (draw(&[0.0, 0.5, 0.5, 0.9, 1.0, 1.0]), draw(&[0.0, 0.5, 0.99, 0.999, 1.0, 1.0]));
        let is_kept = Vec::from_iter(self.ops[..cut].iter().enumerate().map(|(index, op)| {
            let changed = op.changed();
            let is_synced = changed.iter().all(|inode| index < synced[*inode]);
            (is_synced, is_synced || random.random_bool(of_op[changed[0]]))
        }));
        let keeps_sector =
            |index: usize| is_kept[index].0 || random.random_bool(of_sector[self.ops[index].changed()[0]]);
        self.replay(cut, |index| is_kept[index].1, keeps_sector)
    }

    fn replay(&self, cut: usize, keeps: impl Fn(usize) -> bool, mut keeps_sector: impl FnMut(usize) -> bool) -> Image {
        let (mut files, mut names) = (vec![Vec::new(); self.inodes.len()], BTreeMap::new());
        for (index, op) in self.ops[..cut].iter().enumerate().filter(|(index, _)| keeps(*index)) {
            match op {
                Op::Write { file, offset, bytes } => {
                    let (file, end) = (&mut files[*file], offset + bytes.len());
                    file.extend_from_slice(&vec![0; end.saturating_sub(file.len())]);
                    for sector in (offset / SECTOR..end.div_ceil(SECTOR)).filter(|_| keeps_sector(index)) {
                        let (from, to) = ((sector * SECTOR).max(*offset), ((sector + 1) * SECTOR).min(end));
                        file[from..to].copy_from_slice(&bytes[from - offset..to - offset]);
                    }
                }
                Op::Resize { file, length } => files[*file].resize(*length, 0),
                Op::Link(links) => relink(&mut names, links),
                Op::Sync { .. } | Op::Acknowledge(_) => {}
            }
        }
        let (mut image, mut folders) = (Image::default(), vec![(ROOT, PathBuf::new())]);
        while let Some((folder, path)) = folders.pop() {
            for ((_, name), &inode) in names.iter().filter(|((parent, _), _)| *parent == folder) {
                let is_folder = self.inodes[inode].1;
                folders.extend(is_folder.then(|| (inode, path.join(name))));
                image.0.insert(path.join(name), (!is_folder).then(|| files[inode].clone()));
            }
        }
        image
    }

    /// `count` cuts after `start`, each with its situation. Rare situations get as many as common ones.
    ///
    /// A cut just before a sync ends allows all that any cut since the last sync does, so only those are taken.
    pub(super) fn cuts(&self, start: usize, count: usize, random: &mut StdRng) -> Vec<(usize, String)> {
        let (mut unsynced, mut situations) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        let mut is_open = false;
        for (index, op) in
            self.ops.iter().enumerate().map(|(index, op)| (index, Some(op))).chain([(self.ops.len(), None)])
        {
            let moment = match op {
                Some(Op::Sync { inode, .. }) => format!("while syncing {}", self.describe(*inode)),
                None => "after the close".to_owned(),
                Some(op) => {
                    unsynced.extend(op.changed().into_iter().map(|inode| (inode, index)));
                    is_open |= index >= start && matches!(op, Op::Acknowledge(_));
                    continue;
                }
            };
            let files = BTreeSet::from_iter(unsynced.keys().map(|inode| self.describe(*inode)));
            let situation = format!("{moment}, {}with {files:?} unsynced", if is_open { "" } else { "on opening, " });
            if index >= start {
                situations.entry(situation).or_default().push(index);
            }
            if let Some(Op::Sync { inode, covers }) = op {
                unsynced.retain(|changed, last| changed != inode || *last >= *covers);
            }
        }
        let mut situations = Vec::from_iter(situations);
        situations.shuffle(random);
        let pick = |(situation, cuts): &(String, Vec<usize>)| (*cuts.choose(random).unwrap(), situation.clone());
        situations.iter().cycle().take(count).map(pick).collect()
    }

    /// How many of the batches that were acknowledged after `start` had `path` synced.
    pub(super) fn batches_that_synced(&self, path: &Path, start: usize) -> usize {
        let file = self.find(path);
        let parts = Vec::from_iter(self.ops[start..].split(|op| matches!(op, Op::Acknowledge(_))));
        let is_sync = |op: &Op| matches!(op, Op::Sync { inode, .. } if Some(*inode) == file);
        parts[1..parts.len() - 1].iter().filter(|batch| batch.iter().any(is_sync)).count()
    }

    fn describe(&self, inode: Inode) -> String {
        format!("/{}", self.inodes[inode].0.display())
    }
}

fn relink(names: &mut BTreeMap<Name, Inode>, links: &[(Name, Option<Inode>)]) {
    for (name, inode) in links {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}
