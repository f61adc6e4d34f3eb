//! What a 64-bit ELF object imports and defines, read from the tables that the loader itself uses.

use core::ffi::{CStr, c_char};

use rustix::fs::{self, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::text::{Name, is};

const PT_DYNAMIC: u32 = 2;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_RPATH: usize = 15;
const DT_JMPREL: usize = 23;
const DT_RUNPATH: usize = 29;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;
const R_COPY: u32 = if cfg!(target_arch = "aarch64") { 1024 } else { 5 };

/// The public start of the loader's record of an object.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    next: Option<&'static LinkMap>,
    previous: Option<&'static LinkMap>,
}

impl LinkMap {
    /// Every object of this one's namespace, the program first.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        let first = core::iter::successors(Some(self), |object| object.previous).last();
        core::iter::successors(first, |object| object.next)
    }

    /// Empty for the program.
    pub fn path(&self) -> Name {
        // SAFETY: the loader gives every object a name, and keeps it while its lock is held.
        unsafe { Name::new(self.name) }
    }

    pub fn tables(&self) -> Tables {
        Tables { base: self.base, dynamic: self.dynamic }
    }
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value_and_size: [u64; 2],
}

#[repr(C)]
struct Relocation {
    offset: u64,
    kind: u32,
    symbol: u32,
    addend: i64,
}

/// The dynamic tables of a mapped object. They are trusted, as the loader trusts them.
#[derive(Clone, Copy)]
pub struct Tables {
    base: usize,
    dynamic: *const [usize; 2],
}

impl Tables {
    /// Maps a library for good, without loading it. Its tables must lie in its first segment, where linkers put them.
    pub fn map(path: &CStr) -> Option<(*mut u8, usize)> {
        let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let size = fs::seek(&file, fs::SeekFrom::End(0)).ok()? as usize;
        // Valgrind takes a mapping that is readable at once for the loaded library, and then cannot walk its frames.
        // SAFETY: the kernel chooses the address.
        unsafe {
            let start =
                mm::mmap(core::ptr::null_mut(), size, ProtFlags::empty(), MapFlags::PRIVATE, &file, 0)
                    .ok()?;
            mm::mprotect(start, size, mm::MprotectFlags::READ).ok()?;
            Some((start.cast(), size))
        }
    }

    /// # Safety
    /// `start` comes from [`Tables::map`], of a shared library.
    pub unsafe fn of_file(start: *const u8) -> Option<Self> {
        // SAFETY: these are the offsets of `e_phoff`, `e_phnum`, `p_type` and `p_offset`.
        unsafe {
            let (headers, count) = (start.add(*start.add(32).cast()), *start.add(56).cast::<u16>());
            let mut headers = (0..usize::from(count)).map(|index| headers.add(index * 56));
            let dynamic = headers.find(|header| *header.cast::<u32>() == PT_DYNAMIC)?;
            Some(Self { base: start as usize, dynamic: start.add(*dynamic.add(8).cast()).cast() })
        }
    }

    fn value(self, tag: usize) -> Option<usize> {
        let entries = (0..).take_while(|_| !self.dynamic.is_null());
        // SAFETY: the walk stops at the entry with tag 0, which ends the section.
        let entries = entries.map(|index| unsafe { *self.dynamic.add(index) });
        entries.take_while(|[known, _]| *known != 0).find(|[known, _]| *known == tag).map(|[_, value]| value)
    }

    /// The loader adds the base to these entries where it can write them.
    fn table<T>(self, tag: usize) -> Option<*const T> {
        self.value(tag)
            .map(|address| if address < self.base { self.base + address } else { address } as *const T)
    }

    /// A function from an index to its symbol and that symbol's name.
    fn symbols(self) -> Option<impl Fn(u32) -> (&'static Symbol, *const c_char)> {
        let (symbols, names) = (self.table::<Symbol>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: the indexes come from the object's own tables.
        Some(move |index| unsafe {
            let symbol = &*symbols.add(index as usize);
            (symbol, names.add(symbol.name as usize))
        })
    }

    /// The folders in which the object has its libraries looked for, with colons between them.
    pub fn run_path(self) -> Option<Name> {
        let (names, offset) =
            (self.table::<c_char>(DT_STRTAB)?, self.value(DT_RUNPATH).or(self.value(DT_RPATH))?);
        // SAFETY: the entry is an offset in the table of strings.
        Some(unsafe { Name::new(names.add(offset)) })
    }

    fn relocations(self, table: usize, size: usize) -> &'static [Relocation] {
        let count = self.value(size).unwrap_or(0) / size_of::<Relocation>();
        // SAFETY: the section gives the table's place and size.
        self.table(table).map_or(&[], |start| unsafe { core::slice::from_raw_parts(start, count) })
    }

    /// The first symbol that the object cannot do without, and that `wanted` accepts.
    pub fn find_import(self, mut wanted: impl FnMut(Name) -> bool) -> Option<Name> {
        let symbol = self.symbols()?;
        let relative = self.value(DT_RELACOUNT).unwrap_or(0);
        let at_load = self.relocations(DT_RELA, DT_RELASZ).iter().skip(relative);
        at_load.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ)).find_map(|relocation| {
            let (symbol, name) = symbol(relocation.symbol);
            let is_import = symbol.section == 0 && symbol.info >> 4 != STB_WEAK || relocation.kind == R_COPY;
            // SAFETY: the name is in the object's table of strings.
            is_import.then(|| unsafe { Name::new(name) }).filter(|&name| wanted(name))
        })
    }

    /// Whether the object defines `name`. One that has only the old kind of hash table seems to define nothing.
    pub fn defines(self, name: &[u8]) -> bool {
        let (Some(table), Some(symbol)) = (self.table::<u32>(DT_GNU_HASH), self.symbols()) else {
            return false;
        };
        let hash = name.iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the header is followed by the filter, the buckets and the chains, each of which ends with an odd hash.
        unsafe {
            let [buckets, first, filter_words, _] = *table.cast::<[u32; 4]>();
            let Some(bucket) = hash.checked_rem(buckets) else { return false };
            let bucket_table = table.add(4 + 2 * filter_words as usize);
            let mut index = *bucket_table.add(bucket as usize);
            while index >= first.max(1) {
                let (symbol, own) = symbol(index);
                if symbol.section != 0 && is(Name::new(own).bytes(), name) {
                    return true;
                }
                let is_last = *bucket_table.add((buckets + index - first) as usize) & 1 == 1;
                index = if is_last { 0 } else { index + 1 };
            }
        }
        false
    }
}
