//! Data representations: the standard's three, and those that the program registers.

use std::mem::transmute;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex};

use candor_datatype::{Datatype, Predefined};
use candor_io::Direction;

use super::object::without_file;
use crate::api::prelude::*;
use crate::lock;

type ConversionFunction<D, C> =
    unsafe extern "C-unwind" fn(*mut c_void, D, C, *mut c_void, i64, *mut c_void) -> c_int;
type ExtentFunction<D> = unsafe extern "C-unwind" fn(D, *mut Aint, *mut c_void) -> c_int;
type Function = unsafe extern "C-unwind" fn();

static REGISTERED: Mutex<Vec<Arc<Registered>>> = Mutex::new(Vec::new());

/// How a view's data is stored.
#[derive(Clone)]
pub(super) enum Representation {
    Native,
    /// The same as the native one.
    Internal,
    External32,
    Registered(Arc<Registered>),
}

/// A representation of the program's.
pub(super) struct Registered {
    name: Vec<u8>,
    read: Option<Function>,
    write: Option<Function>,
    extent: Function,
    extra_state: usize,
    has_large_counts: bool,
}

impl Representation {
    /// The one that the argument `datarep` names.
    pub fn named(name: &[u8]) -> Result<Self> {
        Self::find(&lock(&REGISTERED), name).ok_or_else(|| {
            let message = format_args!(
                "datarep is \"{}\", which is neither predefined nor registered",
                name.escape_ascii()
            );
            Error::new(Class::UnsupportedDatarep, message)
        })
    }

    /// As in ROMIO, the predefined names may be in capitals.
    fn find(registered: &[Arc<Registered>], name: &[u8]) -> Option<Self> {
        let mut predefined = [Self::Native, Self::Internal, Self::External32].into_iter();
        let own = || registered.iter().find(|own| own.name == name).cloned().map(Self::Registered);
        predefined.find(|known| known.name().eq_ignore_ascii_case(name)).or_else(own)
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Self::Native => b"native",
            Self::Internal => b"internal",
            Self::External32 => b"external32",
            Self::Registered(registered) => &registered.name,
        }
    }

    pub fn is_native(&self) -> bool {
        matches!(self, Self::Native | Self::Internal)
    }

    /// Whether data that moves this way is converted.
    pub fn converts(&self, direction: Direction) -> bool {
        match self {
            Self::Registered(registered) => registered.conversion(direction).is_some(),
            _ => !self.is_native(),
        }
    }

    /// The bytes that one `name` takes in the file.
    pub fn size_of<A: Abi>(&self, name: Predefined) -> Result<usize> {
        match (self, name.parts()) {
            (Self::Native | Self::Internal, _) => Ok(name.size()),
            (Self::External32, _) => Ok(Datatype::predefined(name).external32_size()),
            (Self::Registered(_), Some(parts)) => parts.into_iter().map(|part| self.size_of::<A>(part)).sum(),
            (Self::Registered(registered), None) => registered.extent_of::<A>(name),
        }
    }
}

impl Registered {
    fn conversion(&self, direction: Direction) -> Option<Function> {
        if direction == Direction::Read { self.read } else { self.write }
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        ensure!(
            code == 0,
            Conversion,
            "the {function} function of \"{}\" returned {code}",
            self.name.escape_ascii()
        );
        Ok(())
    }

    fn extent_of<A: Abi>(&self, name: Predefined) -> Result<usize> {
        let mut extent = 0;
        // SAFETY: the program registered a function of this type.
        let code = unsafe {
            let function = transmute::<Function, ExtentFunction<A::Datatype>>(self.extent);
            function(Handle::predefined(name), &mut extent, with_exposed_provenance_mut(self.extra_state))
        };
        self.check("extent", code)?;
        ensure!(
            extent != A::UNDEFINED as Aint,
            ValueTooLarge,
            "the extent of {} in the file is MPI_UNDEFINED",
            name.name()
        );
        ensure!(
            extent > 0,
            Conversion,
            "the extent of {} in the file is {extent}, but must be positive",
            name.name()
        );
        Ok(extent as usize)
    }

    /// Converts the first `elements` basic elements between the program's buffer and `file`.
    pub unsafe fn convert<A: Abi>(
        &self,
        direction: Direction,
        (base, datatype): (*mut u8, A::Datatype),
        elements: usize,
        file: *mut u8,
    ) -> Result<()> {
        let function = self.conversion(direction).expect("only data that is converted gets here");
        let (base, file, state) = (base.cast(), file.cast(), with_exposed_provenance_mut(self.extra_state));
        let code = if self.has_large_counts {
            transmute::<Function, ConversionFunction<A::Datatype, i64>>(function)(
                base,
                datatype,
                elements as i64,
                file,
                0,
                state,
            )
        } else {
            let count = c_int::narrow("the conversion function's count", elements)?;
            transmute::<Function, ConversionFunction<A::Datatype, c_int>>(function)(
                base, datatype, count, file, 0, state,
            )
        };
        self.check("conversion", code)
    }
}

unsafe fn register<A: Abi>(
    datarep: *const c_char,
    [read, write, extent]: [OpaqueFunction; 3],
    extra_state: *mut c_void,
    has_large_counts: bool,
) -> Result<()> {
    without_file(|| {
        let (name, limit) = (arg::string("datarep", datarep)?.to_vec(), A::MAX_DATAREP_STRING as usize);
        let length = name.len();
        ensure!(
            (1..limit).contains(&length),
            Arg,
            "datarep has {length} characters, but must have 1 to {}",
            limit - 1
        );
        let Some(extent) = extent else { bail!(Arg, "dtype_file_extent_fn is a null pointer") };
        let mut registered = lock(&REGISTERED);
        let is_new = Representation::find(&registered, &name).is_none();
        ensure!(is_new, DupDatarep, "datarep is \"{}\", which is already defined", name.escape_ascii());
        let extra_state = extra_state.expose_provenance();
        registered.push(Arc::new(Registered { name, read, write, extent, extra_state, has_large_counts }));
        Ok(())
    })
}

/// `MPI_Register_datarep`.
pub unsafe fn register_datarep<A: Abi>(
    datarep: *const c_char,
    read_conversion_fn: OpaqueFunction,
    write_conversion_fn: OpaqueFunction,
    dtype_file_extent_fn: OpaqueFunction,
    extra_state: *mut c_void,
) -> Result<()> {
    register::<A>(
        datarep,
        [read_conversion_fn, write_conversion_fn, dtype_file_extent_fn],
        extra_state,
        false,
    )
}

/// `MPI_Register_datarep_c`.
pub unsafe fn register_datarep_c<A: Abi>(
    datarep: *const c_char,
    read_conversion_fn: OpaqueFunction,
    write_conversion_fn: OpaqueFunction,
    dtype_file_extent_fn: OpaqueFunction,
    extra_state: *mut c_void,
) -> Result<()> {
    register::<A>(datarep, [read_conversion_fn, write_conversion_fn, dtype_file_extent_fn], extra_state, true)
}
