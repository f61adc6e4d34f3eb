//! `mpicc`, `mpicxx` and `mpifort`: the system's compiler, with the flags that build against Candor.

mod modules;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::{VERSION, prefix, print};

/// Compiler flags that stop before the link.
const NO_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// Those that widen Fortran's default integer.
const WIDE_INTEGERS: [&str; 3] = ["-fdefault-integer-8", "-finteger-4-integer-8", "-i8"];

/// The wrapper for one language.
pub struct Wrapper {
    name: &'static str,
    pub compiler: &'static str,
    /// The variables and the flags that name another compiler, best first.
    variables: &'static [&'static str],
    flags: &'static [&'static str],
    is_standard_abi: bool,
    is_fortran: bool,
}

pub const C: Wrapper = Wrapper {
    name: "mpicc",
    compiler: "cc",
    variables: &["MPICH_CC"],
    flags: &["-cc="],
    is_standard_abi: false,
    is_fortran: false,
};
pub const CXX: Wrapper =
    Wrapper { name: "mpicxx", compiler: "c++", variables: &["MPICH_CXX"], flags: &["-cxx="], ..C };
pub const C_ABI: Wrapper = Wrapper { name: "mpicc_abi", is_standard_abi: true, ..C };
pub const CXX_ABI: Wrapper = Wrapper { name: "mpicxx_abi", is_standard_abi: true, ..CXX };
pub const FORTRAN: Wrapper = Wrapper {
    name: "mpifort",
    compiler: "gfortran",
    variables: &["MPICH_FC", "MPICH_F90"],
    flags: &["-fc=", "-f90=", "-f77="],
    is_standard_abi: false,
    is_fortran: true,
};
pub const FORTRAN_77: Wrapper = Wrapper { name: "mpif77", variables: &["MPICH_F77", "MPICH_FC"], ..FORTRAN };

/// What to print in place of compiling.
enum Show {
    Command,
    CompileFlags,
    LinkFlags,
}

impl Wrapper {
    pub fn main(&self, words: Vec<OsString>) -> Result<()> {
        let mut compiler =
            self.variables.iter().filter_map(std::env::var_os).find(|it| !it.is_empty()).unwrap_or_default();
        let (mut show, mut arguments) = (None, Vec::new());
        let mut is_standard_abi = self.is_standard_abi;
        for word in words {
            match word.to_str().unwrap_or_default() {
                "-show" | "-compile-info" | "-compile_info" | "-link-info" | "-link_info" => {
                    show = Some(Show::Command);
                }
                // Older versions of Meson know only Open MPI's spellings.
                "--showme:version" => return print(self.version()),
                "-show-compile-info" | "--showme:compile" => show = Some(Show::CompileFlags),
                "-show-link-info" | "--showme:link" => show = Some(Show::LinkFlags),
                "-mpi-abi" | "-mpi_abi" if self.is_fortran => {
                    bail!("the standard ABI has no Fortran bindings")
                }
                "-mpi-abi" | "-mpi_abi" => is_standard_abi = true,
                "-help" => return print(self.help()),
                text if let Some(name) = self.flags.iter().find_map(|flag| text.strip_prefix(flag)) => {
                    compiler = name.into()
                }
                _ => arguments.push(word),
            }
        }
        if show.is_none() && arguments.is_empty() {
            bail!("{} has nothing to compile\n{}", self.name, self.help());
        }
        if show.is_none() && arguments.iter().any(|word| word == "-v") {
            print(self.version())?;
        }

        if self.is_fortran
            && let Some(flag) = arguments.iter().find(|word| WIDE_INTEGERS.iter().any(|flag| word == flag))
        {
            eprintln!(
                "candor: warning: with {}, default integers have 8 bytes, but those that MPI takes have 4",
                flag.display()
            );
        }

        let (prefix, compiler) = (prefix()?, self.compiler_words(&compiler));
        let cannot_run =
            || format!("cannot run the compiler {:?} ({} names another)", compiler[0], self.variables[0]);
        let mut compile_flags = vec![joined("-I", &prefix.join("include"))];
        compile_flags.extend(is_standard_abi.then(|| "-DMPI_ABI".into()));
        if self.is_fortran && !matches!(show, Some(Show::LinkFlags)) {
            let identity = modules::Identity::of(self.command(&compiler)).with_context(cannot_run)?;
            // They come first, since a prefix such as `/usr` may hold another MPI's modules.
            compile_flags.splice(..0, modules::flags(|| self.command(&compiler), &identity));
        }
        let mut link_flags = search_flags(&prefix.join("lib"));
        link_flags.extend(self.is_fortran.then(|| "-lmpifort".into()));
        link_flags.push(if is_standard_abi { "-lmpi_abi" } else { "-lmpi" }.into());
        let links =
            arguments != ["-v"] && !arguments.iter().any(|word| NO_LINK.iter().any(|flag| word == flag));
        let command =
            [&compiler[..], &compile_flags, &arguments, if links { &link_flags } else { &[] }].concat();
        match show {
            Some(Show::Command) => print_words(&command),
            Some(Show::CompileFlags) => print_words(&compile_flags),
            Some(Show::LinkFlags) => print_words(&link_flags),
            None => Err(self.command(&command).exec()).with_context(cannot_run),
        }
    }

    fn command(&self, words: &[OsString]) -> Command {
        // The modules are compiled in another folder.
        let has_folder = words[0].as_bytes().contains(&b'/');
        let path = std::path::absolute(&words[0]).ok().filter(|_| has_folder);
        let mut command = Command::new(path.as_ref().map_or(&*words[0], |path| path.as_os_str()));
        command.args(&words[1..]);
        // Without them, a wrapper that is named as its own compiler does not loop.
        self.variables.iter().for_each(|variable| _ = command.env_remove(variable));
        command
    }

    /// The chosen compiler may be several words, as in `ccache gcc`.
    fn compiler_words(&self, chosen: &OsStr) -> Vec<OsString> {
        let words = chosen.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let words: Vec<OsString> = words.map(|word| OsStr::from_bytes(word).into()).collect();
        if words.is_empty() { vec![self.compiler.into()] } else { words }
    }

    fn version(&self) -> String {
        format!("{} for Candor version {VERSION}", self.name)
    }

    pub fn help(&self) -> String {
        let Self { name, compiler, variables, flags, .. } = self;
        let (variables, flag) = (variables.join(", else $"), flags[0]);
        let (abi, modules) = match self.is_fortran {
            true => {
                ("", "\nOn a compiler's first use, it builds the modules mpi and mpi_f08 in ~/.cache/candor.")
            }
            false => ("-mpi-abi            build for the standard ABI\n  ", ""),
        };
        format!(
            "usage: {name} [OPTIONS] [COMPILER ARGUMENTS]\n\n\
             Runs the compiler with the flags that build against Candor.{modules}\n\nOptions:\n  \
             {:20}use this compiler (default: ${variables}, else {compiler})\n  \
             {abi}-show               print the command and do not run it\n  \
             -show-compile-info  print the flags that compiling needs\n  \
             -show-link-info     print the flags that linking needs",
            format!("{flag}COMPILER")
        )
    }
}

/// The flags with which the linker and the loader find the libraries in `folder`.
fn search_flags(folder: &Path) -> Vec<OsString> {
    // Build systems know `-Wl,` best, but it cuts a path at each comma.
    let rpath = if folder.as_os_str().as_bytes().contains(&b',') {
        vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), folder.into()]
    } else {
        vec![joined("-Wl,-rpath,", folder)]
    };
    [vec![joined("-L", folder)], rpath].concat()
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

fn print_words(words: &[OsString]) -> Result<()> {
    print(words.iter().map(|word| quoted(word.as_bytes())).collect::<Vec<_>>().join(&b' '))
}

/// Quotes a word for a shell, in the one form that CMake reads too: `-I"/a b"`.
pub fn quoted(word: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./,=+:@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return word.to_vec();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag.as_bytes()));
    let (flag, text) = word.split_at(flag.map_or(0, str::len));
    let escaped =
        text.iter().flat_map(|&byte| b"\"$\\`".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
    flag.iter().copied().chain([b'"']).chain(escaped).chain([b'"']).collect()
}
