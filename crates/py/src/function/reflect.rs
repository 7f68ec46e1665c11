//! Python's lists and sets as arguments, and dicts in fields: they are copied in and, if the call changed them, back.
//! So are the arrays that compiled code cannot use as they lie.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::slice;

use hotloop_driver::function::{Container, Type, TypeCode, owner_words, word_count};
use hotloop_rt::heap::Block;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySlice, PyTuple};

use super::read::{Origins, Reader, no_memory};
use super::{container, helper};
use crate::errors::CompileError;

/// A list, a set or a dict, and the container that stands for it during a call.
struct Reflected<'py> {
    object: Bound<'py, PyAny>,
    block: Block,
    key: Vec<u32>,
    /// The words of a list's items, as they were read.
    items: Vec<u64>,
    /// Those items, if reading may have converted them, as for a 1 in a `list[float]`.
    originals: Option<Bound<'py, PyTuple>>,
}

#[derive(Default)]
pub struct Reflections<'py> {
    all: Vec<Reflected<'py>>,
    /// By the address of the object, and by that of the block.
    positions: HashMap<u64, usize>,
}

impl<'py> Reflections<'py> {
    fn add(&mut self, reflected: Reflected<'py>) {
        let addresses = [reflected.object.as_ptr().addr() as u64, reflected.block.word()];
        self.positions.extend(addresses.map(|address| (address, self.all.len())));
        self.all.push(reflected);
    }

    fn find(&self, address: u64) -> Option<&Reflected<'py>> {
        self.positions.get(&address).map(|position| &self.all[*position])
    }

    pub fn has(&self, object: &Bound<'py, PyAny>) -> bool {
        self.find(object.as_ptr().addr() as u64).is_some()
    }

    /// The list or set that a block stands for.
    pub fn object(&self, block: &Block) -> Option<&Bound<'py, PyAny>> {
        self.find(block.word()).map(|known| &known.object)
    }
}

/// The words of a list's block are its size, its cells and their number.
const LIST_WORDS: usize = 3;
const LIST_OWNERS: u64 = 0b010;

/// The size of the list in `block`, and the words of its items.
///
/// # Safety
/// `block` is a list whose items take `words` words each, and does not change meanwhile.
pub unsafe fn list_items(block: &Block, words: usize) -> (usize, &[u64]) {
    // SAFETY: the caller's promise. Unless the list is empty, its cells are a block that it holds.
    unsafe {
        let size = *block.contents() as usize;
        let cells = Block::share(*block.contents().add(1));
        (size, cells.map_or(&[], |cells| slice::from_raw_parts(cells.contents(), size * words)))
    }
}

/// Which words of a cell are owners, one bit for each.
pub fn owner_bits(cell: &Type) -> PyResult<u64> {
    let bits = owner_words(cell).into_iter().map(|word| 1u64.checked_shl(word as u32));
    let too_large = || CompileError::new_err(format!("{cell} is too large for a list's item"));
    bits.sum::<Option<u64>>().ok_or_else(too_large)
}

/// The message for a list whose items have these two types.
fn mixed_items(first: &Type, second: &Type) -> String {
    let start = "a list argument must hold one type, but";
    if let (Type::Struct(a), Type::Struct(b)) = (first, second)
        && (&a.name, a.names()) == (&b.name, b.names())
        && let Some(at) = a.types().iter().zip(b.types()).position(|(a, b)| a != b)
    {
        let (class, field, a, b) = (&a.name, &a.names()[at], &a.types()[at], &b.types()[at]);
        return format!(
            "{start} the field '{field}' is {a} in one {class} and {b} in another; annotate it with one type"
        );
    }
    format!("{start} this has both {first} and {second}; pass a tuple or numpy.array() of it")
}

impl<'py> Reader<'py> {
    /// Whether `object` has been read before, in which case this is the same container again.
    fn repeat(&mut self, object: &Bound<'py, PyAny>) -> bool {
        let Some(known) = self.origins.made().reflected.find(object.as_ptr().addr() as u64) else {
            return false;
        };
        self.key.extend_from_slice(&known.key);
        self.words.push(known.block.word());
        true
    }

    pub fn list(&mut self, list: &Bound<'py, PyList>) -> PyResult<()> {
        if self.repeat(list) {
            return Ok(());
        }
        let (first_code, first_word) = (self.key.len(), self.words.len());
        let (unowned, objects) = (self.origins.unowned.len(), list.to_tuple());
        self.key.push(TypeCode::LIST.0);
        let mut end = None;
        for item in objects.iter_borrowed() {
            self.read(item)?;
            let end = *end.get_or_insert(self.key.len());
            let (first, this) = self.key[first_code + 1..].split_at(end - first_code - 1);
            if !this.is_empty() && first != this {
                let types = TypeCode::decode(&self.key[first_code + 1..]);
                return Err(CompileError::new_err(mixed_items(&types[0], &types[1])));
            }
            self.key.truncate(end);
        }
        let Some(item) = TypeCode::decode(&self.key[first_code + 1..]).pop() else {
            return Err(CompileError::new_err(
                "an empty list has no item type; pass hotloop.typed.List.empty_list(type)",
            ));
        };
        self.lend(unowned)?;
        let key = self.key[first_code..].to_vec();
        self.finish_list(list, (&item, objects.len()), first_word, key, None)
    }

    /// Appends the word of a list whose items have a given type, and no type code.
    pub fn list_of(&mut self, list: &Bound<'py, PyList>, item: &Type) -> PyResult<()> {
        let (first_word, objects) = (self.words.len(), list.to_tuple());
        objects.iter().try_for_each(|object| self.read_as(&object, item))?;
        let key = vec![TypeCode::LIST.0, TypeCode::intern(item).0];
        self.finish_list(list, (item, objects.len()), first_word, key, Some(objects))
    }

    /// Replaces the items that have been read, from `first_word` on, with a container of them.
    fn finish_list(
        &mut self,
        list: &Bound<'py, PyList>,
        (item, size): (&Type, usize),
        first_word: usize,
        key: Vec<u32>,
        originals: Option<Bound<'py, PyTuple>>,
    ) -> PyResult<()> {
        let items = self.words[first_word..].to_vec();
        self.words.truncate(first_word);
        // SAFETY: the words were just read, and the reader holds each of their owners.
        let block = unsafe { new_list(item, size, &items) }?;
        self.words.push(block.word());
        let object = list.clone().into_any();
        self.origins.made().reflected.add(Reflected { object, block, key, items, originals });
        Ok(())
    }

    pub fn set(&mut self, set: &Bound<'py, PyAny>) -> PyResult<()> {
        if !self.repeat(set) {
            let copy = helper(set.py(), "set_to_container")?.call1((set,))?;
            self.add_copy(set, &copy)?;
        }
        Ok(())
    }

    /// Appends the word of a dict whose keys and values have given types, and no type code.
    pub fn dict_of(&mut self, dict: &Bound<'py, PyDict>, types: &[Type]) -> PyResult<()> {
        let (ty, first_code) = (Type::Container(Container::Dict, types.into()), self.key.len());
        if self.repeat(dict) {
            let is_alike = self.key.drain(first_code..).eq([TypeCode::intern(&ty).0]);
            let two_types = || PyTypeError::new_err("one dict is reached with two types");
            return is_alike.then_some(()).ok_or_else(two_types);
        }
        let mut column = |objects: Bound<'py, PyList>, ty: &Type| {
            let first_word = self.words.len();
            objects.iter().try_for_each(|object| self.read_as(&object, ty))?;
            // SAFETY: the words were just read, and the reader holds each of their owners.
            let block = unsafe { new_list(ty, objects.len(), &self.words[first_word..]) }?;
            self.words.truncate(first_word);
            let list = Type::Container(Container::TypedList, [ty.clone()].into());
            container::wrap(dict.py(), &list, block)
        };
        let columns = (column(dict.keys(), &types[0])?, column(dict.values(), &types[1])?);
        self.add_copy(dict, &helper(dict.py(), "lists_to_dict")?.call1(columns)?)?;
        self.key.pop();
        Ok(())
    }

    /// Appends the code and the word of `copy`, a container that stands for `object`.
    fn add_copy(&mut self, object: &Bound<'py, PyAny>, copy: &Bound<'py, PyAny>) -> PyResult<()> {
        let contents = copy.cast::<container::Container>()?.get().contents()?;
        let (object, block, key) = (object.clone(), contents.block.clone(), vec![contents.code.0]);
        self.push(contents.code, block.word());
        let reflected = Reflected { object, block, key, items: Vec::new(), originals: None };
        self.origins.made().reflected.add(reflected);
        Ok(())
    }
}

/// Puts in `list` the original of each item that the call has left alone or only moved. `before` and
/// `after` are the words of the items.
fn restore_originals(
    list: &Bound<'_, PyAny>,
    originals: &Bound<'_, PyTuple>,
    [before, after]: [Vec<&[u64]>; 2],
) -> PyResult<()> {
    let mut displaced: HashMap<_, Vec<_>> = HashMap::new();
    for (at, words) in before.iter().enumerate().rev().filter(|it| after.get(it.0) != Some(it.1)) {
        displaced.entry(*words).or_default().push(at);
    }
    for (at, words) in after.iter().enumerate() {
        let is_in_place = before.get(at) == Some(words);
        let source =
            if is_in_place { Some(at) } else { displaced.get_mut(words).and_then(Vec::pop) };
        if let Some(source) = source {
            list.set_item(at, originals.get_item(source)?)?;
        }
    }
    Ok(())
}

/// # Safety
/// `words` are `size` live values of the type `item`.
unsafe fn new_list(item: &Type, size: usize, words: &[u64]) -> PyResult<Block> {
    let (width, owners) = (word_count(item), owner_words(item));
    let cells = Block::cells(size, width, owner_bits(item)?).ok_or_else(no_memory)?;
    let list = Block::cells(1, LIST_WORDS, LIST_OWNERS).ok_or_else(no_memory)?;
    // SAFETY: both blocks were made for these words, and each gets a reference to what it names.
    unsafe {
        cells.contents().copy_from(words.as_ptr(), words.len());
        for owner in (0..size).flat_map(|at| owners.iter().map(move |word| at * width + word)) {
            Block::share(words[owner]).map(Block::into_word);
        }
        let fields = [size as u64, cells.into_word(), size as u64];
        list.contents().cast::<[u64; LIST_WORDS]>().write(fields);
    }
    Ok(list)
}

impl Origins<'_> {
    /// Brings what a call did to the copies of its arguments to the arguments themselves.
    #[cold]
    pub fn write_back(&self, changes_lists: bool) -> PyResult<()> {
        let Some(made) = &self.made else { return Ok(()) };
        self.update_instances()?;
        if !made.copies.is_empty() {
            let lent = made.blocks.iter().filter_map(Block::object).map(|it| it.as_ptr().cast());
            let all = self.unowned.iter().map(|it| it.1).chain(lent);
            // SAFETY: the caller or a block holds each of these objects until the call has ended.
            let all =
                Vec::from_iter(all.map(|it| unsafe { Bound::from_borrowed_ptr(self.py, it) }));
            helper(self.py, "write_back")?.call1((&made.copies, all))?;
        }
        for Reflected { object, block, key, items, originals } in &made.reflected.all {
            match TypeCode::decode(if changes_lists { key } else { &[] }).first() {
                Some(Type::Container(Container::List, item)) => {
                    let width = word_count(&item[0]);
                    // SAFETY: the block is such a list, and the call has ended.
                    let (size, now) = unsafe { list_items(block, width) };
                    if now != items || width == 0 {
                        // SAFETY: the list holds these values.
                        let list = unsafe { self.items(&item[0], size, now) }?;
                        if let Some(originals) = originals.as_ref().filter(|_| width > 0) {
                            let words = [items, now].map(|it| it.chunks(width).collect());
                            restore_originals(&list, originals, words)?;
                        }
                        object.set_item(PySlice::full(self.py), list)?;
                    }
                }
                Some(other) => {
                    let container = container::wrap(self.py, other, block.clone())?;
                    helper(self.py, "update_from_container")?.call1((object, container))?;
                }
                None => {}
            }
        }
        Ok(())
    }
}
