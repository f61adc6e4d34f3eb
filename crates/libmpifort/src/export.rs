//! The macros that define a routine and give it its many names.
//!
//! A routine's body has the constant `P`, which says whether it was called by a profiling name.

/// Exports a function under a name. A routine has up to eleven, and rustc exports no aliases, so each is a jump.
macro_rules! export {
    ($function:path: $($part:expr),+) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = concat!($($part),+))]
            extern "C" fn jump() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("jmp {}", sym $function);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("b {}", sym $function);
            }
        };
    };
}

/// Exports a routine and its profiling twin: `lower as UPPER` in the four spellings that compilers use, and a
/// specific name of `mpi_f08`, given without `mpi_`, in the usual one. MPICH starts the twin of that with `pmpir_`.
macro_rules! names {
    ($routine:ident: $lower:ident as $upper:ident) => {
        names!(@both $routine "p" stringify!($lower));
        names!(@both $routine "p" stringify!($lower), "_");
        names!(@both $routine "p" stringify!($lower), "__");
        names!(@both $routine "P" stringify!($upper));
    };
    ($routine:ident: $specific:ident) => {
        names!(@both $routine "p" "mpi_", stringify!($specific), "_");
        export!($routine::<true>: "pmpir_", stringify!($specific), "_");
    };
    (@both $routine:ident $p:literal $($part:expr),+) => {
        export!($routine::<false>: $($part),+);
        export!($routine::<true>: $p, $($part),+);
    };
}

/// Defines and exports a subroutine whose `ierror` gets the body's value, or with `->` a function.
///
/// The arguments after a semicolon are the lengths of the strings, which compilers pass last.
macro_rules! routine {
    (
        $name:ident $(as $upper:ident)? $(, $specific:ident)?
        ($($argument:ident),* $(; $($length:ident),+)?) = $body:expr
    ) => {
        unsafe extern "C-unwind" fn $name<const P: bool>(
            $($argument: Argument,)*
            ierror: Option<&mut c_int>,
            $($($length: Length),+)?
        ) {
            let code = $body;
            set_ierror(ierror, code);
        }
        $(names!($name: $name as $upper);)?
        $(names!($name: $specific);)?
    };
    ($name:ident as $upper:ident $(, $specific:ident)? ($($argument:ident),*) -> $result:ty = $body:expr) => {
        unsafe extern "C-unwind" fn $name<const P: bool>($($argument: Argument),*) -> $result {
            $body
        }
        names!($name: $name as $upper);
        $(names!($name: $specific);)?
    };
}

/// Defines and exports the form of a routine whose buffers are descriptors. Methods of `Sections` replace them.
macro_rules! sectioned {
    (
        $call:ident, $name:ident = $routine:ident($($argument:ident),* $(; $length:ident)?)
        until $until:ident $(($request:ident))?, on $subject:ident $(($object:ident))?:
        $($method:ident $(<$count:ty>)? $([$access:ident])? ($buffer:ident $(, $other:ident)*)),+
    ) => {
        #[allow(unused_mut, reason = "only some arguments are replaced")]
        unsafe extern "C-unwind" fn $name<const P: bool>(
            $(mut $argument: Argument,)*
            ierror: Option<&mut c_int>,
            $($length: Length)?
        ) {
            let mut sections = Sections::new(Until::$until $(($request.cast()))?);
            $(sections.$method $(::<$count>)? (stringify!($buffer), &mut $buffer $(, &mut $other)* $(, Access::$access)?);)+
            let code = sections.call(stringify!($call), Subject::$subject $(($object))?, |code| $routine::<P>($($argument,)* Some(code), $($length)?));
            set_ierror(ierror, code);
        }
        names!($name: $name);
    };
}

pub(crate) use {export, names, routine, sectioned};
