//! Finds a module's sources, and gives them paths that are the same on every machine.
//!
//! A stored path is relative to the *root*, the folder that holds the module's top-level package.
//! A folder of the search path that does not move with the root, such as `site-packages`, is
//! stored as a label, `<1>`, and only if something was found in it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use hotloop_cython::{Found, SourceFile};
use hotloop_ir::limits::{MAX_SOURCE_BYTES, in_units};
use serde::{Deserialize, Serialize};

use super::Recipe;

/// The text at each path. Earlier versions also listed, as `None`, where they found nothing.
pub type Files = BTreeMap<PathBuf, Option<String>>;

/// Turns a file's bytes into text, or says why that cannot be done.
pub type Decode = fn(&[u8]) -> Result<String, Undecodable>;

pub struct Undecodable {
    pub line: Option<usize>,
    pub reason: String,
}

/// A folder of the search path.
pub struct Folder {
    pub path: PathBuf,
    /// Its path from the root, if it moves with that.
    pub relative: Option<PathBuf>,
}

/// One request for a file. Repeating a build's requests shows whether its sources have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lookup {
    /// `file` is an index into the locations that the finder has found so far.
    Beside {
        file: usize,
        name: PathBuf,
    },
    Search(Vec<String>),
}

enum Store {
    Disk(Decode),
    Carried(Files),
}

#[derive(Clone)]
struct Location {
    /// A position in the search path, or else the root.
    folder: Option<usize>,
    relative: PathBuf,
}

pub struct Finder {
    recipe: Recipe,
    root: PathBuf,
    folders: Vec<Folder>,
    store: Store,
    /// The module's own file, which has no text until it is asked for, and then all that was found.
    locations: Vec<(Location, Option<String>)>,
    lookups: Vec<Lookup>,
    /// The location that each of those found. A module may be declared several times over.
    outcomes: HashMap<Lookup, Option<usize>>,
}

/// What a [`Finder`] has found, in the form in which it is stored.
pub struct Gathered {
    pub recipe: Recipe,
    pub files: Files,
    pub lookups: Vec<Lookup>,
    /// The stored path of each file, by its path here.
    pub paths: HashMap<PathBuf, PathBuf>,
}

impl Finder {
    /// `folders` take the place of the recipe's own search path.
    pub fn on_disk(recipe: Recipe, root: PathBuf, folders: Vec<Folder>, decode: Decode) -> Self {
        Self::new(recipe, root, folders, Store::Disk(decode))
    }

    /// For the sources that a data file carries.
    pub fn carried(recipe: Recipe, files: Files) -> Self {
        // Earlier versions left the root out of the search path.
        let is_package = recipe.path.file_stem().is_some_and(|stem| stem == "__init__");
        let depth = recipe.name.split('.').count() + usize::from(is_package);
        let paths = recipe.path.ancestors().nth(depth).into_iter();
        let paths = paths.chain(recipe.search.iter().map(PathBuf::as_path));
        let folders = paths.map(|path| Folder { path: path.into(), relative: Some(path.into()) });
        let folders = folders.collect();
        Self::new(recipe, PathBuf::new(), folders, Store::Carried(files))
    }

    fn new(recipe: Recipe, root: PathBuf, folders: Vec<Folder>, store: Store) -> Self {
        let locations = vec![(Location { folder: None, relative: recipe.path.clone() }, None)];
        let (lookups, outcomes) = Default::default();
        Self { recipe, root, folders, store, locations, lookups, outcomes }
    }

    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Where the module's own file is here.
    pub(super) fn main(&self) -> PathBuf {
        self.path_of(&self.locations[0].0)
    }

    pub(super) fn read_beside(&mut self, file: &Path, name: &Path) -> Found {
        let file = self.locations.iter().position(|(location, _)| self.path_of(location) == file);
        file.map_or(Ok(None), |file| self.look_up(Lookup::Beside { file, name: name.into() }))
    }

    /// Where the files that have been found are here.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.locations[1..].iter().map(|(location, _)| self.path_of(location)).collect()
    }

    pub(super) fn look_up(&mut self, lookup: Lookup) -> Found {
        let found = match self.outcomes.get(&lookup) {
            Some(found) => *found,
            None => {
                self.lookups.push(lookup.clone());
                let found = self.find(&lookup)?;
                *self.outcomes.entry(lookup).or_insert(found)
            }
        };
        Ok(found.and_then(|at| {
            let (location, text) = &self.locations[at];
            Some(SourceFile { path: self.path_of(location), text: text.clone()? })
        }))
    }

    /// Reads the file, and gives its place among the locations.
    fn find(&mut self, lookup: &Lookup) -> Result<Option<usize>, String> {
        let candidates: Vec<_> = match lookup {
            Lookup::Beside { file, name } => {
                let beside = self.locations.get(*file).map(|(Location { folder, relative }, _)| {
                    Location { folder: *folder, relative: relative.with_file_name(name) }
                });
                beside.into_iter().collect()
            }
            Lookup::Search(names) => (0..self.folders.len())
                .flat_map(|at| {
                    names
                        .iter()
                        .map(move |name| Location { folder: Some(at), relative: name.into() })
                })
                .collect(),
        };
        for location in candidates {
            if let Some(text) = self.store.read(&self.path_of(&location))? {
                self.locations.push((location, Some(text)));
                return Ok(Some(self.locations.len() - 1));
            }
        }
        Ok(None)
    }

    fn path_of(&self, location: &Location) -> PathBuf {
        location.folder.map_or(&self.root, |at| &self.folders[at].path).join(&location.relative)
    }

    pub(super) fn finish(self) -> Gathered {
        let mut used: Vec<_> =
            self.locations.iter().filter_map(|(location, _)| location.folder).collect();
        used.sort_unstable();
        used.dedup();
        let label = |(at, number): (usize, u32)| {
            (at, self.folders[at].relative.clone().unwrap_or_else(|| format!("<{number}>").into()))
        };
        let labels: BTreeMap<_, _> = used.into_iter().zip(1..).map(label).collect();
        let (mut files, mut paths) = (Files::new(), HashMap::new());
        for (location, text) in self.locations.iter().filter(|(_, text)| text.is_some()) {
            let folder = location.folder.map_or(Path::new(""), |at| &labels[&at]);
            files.insert(folder.join(&location.relative), text.clone());
            paths.entry(self.path_of(location)).or_insert(folder.join(&location.relative));
        }
        let recipe = Recipe { search: labels.into_values().collect(), ..self.recipe };
        Gathered { recipe, files, lookups: self.lookups, paths }
    }
}

impl Store {
    fn read(&self, path: &Path) -> Result<Option<String>, String> {
        let decode = match self {
            Self::Carried(files) => return Ok(files.get(path).cloned().flatten()),
            // A pipe or a device might never end.
            Self::Disk(_) if !path.is_file() => return Ok(None),
            Self::Disk(decode) => decode,
        };
        let (shown, mut bytes) = (path.display(), Vec::new());
        File::open(path)
            .and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot read {shown}: {error}"))?;
        if bytes.len() > MAX_SOURCE_BYTES {
            return Err(format!(
                "{shown} is too large: the limit is {}",
                in_units(MAX_SOURCE_BYTES)
            ));
        }
        decode(&bytes).map(Some).map_err(|Undecodable { line, reason }| {
            let line = line.map_or(String::new(), |line| format!(":{line}"));
            format!(
                "cannot decode {shown}{line}: {reason}. Save the file as UTF-8, or name its \
                 encoding in its first line, as in `# coding: cp1252`"
            )
        })
    }
}
