//! Starts ranks, as cheaply as the kernel allows.
//!
//! `fork` would copy the agent's page tables for each rank, and `posix_spawn` can set neither a parent-death
//! signal nor a resource limit. So a rank starts as a clone that borrows the agent's memory until it execs.
#![allow(unsafe_code, reason = "the child of clone runs in its parent's memory")]

use std::convert::Infallible;
use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use candor_affinity::Cpus;
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::locate::Located;
use crate::{Error, environment};

/// The PMI socket, two pipes and the link to the hub.
const FILES_PER_RANK: u64 = 4;
/// The link, the starter's standard error, and both ends of two pipes.
const FILES_PER_CHILD: u64 = 7;
const SPARE_FILES: u64 = 32;
const STACK_BYTES: usize = 64 << 10;

/// A started rank, and the agent's ends of its channels.
pub struct Rank {
    pub pid: Pid,
    pub pmi: UnixStream,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
}

/// What a rank reads.
pub enum Input {
    Nothing,
    /// The launcher's own standard input.
    Inherited,
    Pipe(PipeReader),
}

/// What all ranks of a host start with.
pub struct Spawner {
    agent: Pid,
    mask: libc::sigset_t,
    open_files: Rlimit,
    /// Standard input for all but rank 0. Its number, which is low and not one that the user passed down,
    /// is also where every rank finds its PMI socket.
    null: OwnedFd,
}

/// A program in the form that `execve` takes.
pub struct Image {
    path: CString,
    directory: Option<CString>,
    arguments: Vec<CString>,
    environment: Vec<CString>,
}

/// All that the child needs, made beforehand, since it must not allocate.
struct Child<'a> {
    spawner: &'a Spawner,
    image: &'a Image,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    /// `None` keeps the launcher's.
    stdin: Option<BorrowedFd<'a>>,
    stdout: BorrowedFd<'a>,
    stderr: BorrowedFd<'a>,
    pmi: BorrowedFd<'a>,
    cpus: Option<CpuSet>,
    failure: Option<Errno>,
}

impl Spawner {
    /// What this starts gets `mask`, and the limit on open files as it is now.
    pub fn new(mask: libc::sigset_t) -> io::Result<Self> {
        let open_files = process::getrlimit(Resource::Nofile);
        Ok(Self { agent: process::getpid(), mask, open_files, null: File::open("/dev/null")?.into() })
    }

    /// Makes room for the descriptors of so many ranks and child agents.
    pub fn make_room(&self, ranks: usize, children: usize) -> Result<(), Error> {
        let needed = ranks as u64 * FILES_PER_RANK + children as u64 * FILES_PER_CHILD + SPARE_FILES;
        match self.open_files.maximum {
            Some(limit) if limit < needed => return Err(Error::OpenFiles { ranks, children, needed, limit }),
            limit => process::setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit })?,
        }
        // Ranks link to the hub once the agent has threads, and then the table of descriptors grows slowly.
        Ok(rustix::io::fcntl_dupfd_cloexec(io::stderr(), needed as i32 - 1).map(drop)?)
    }

    /// Starts a program that is no rank, in a process group of its own.
    pub fn start_helper(&self, command: &mut Command) -> io::Result<std::process::Child> {
        let (mask, open_files) = (self.mask, self.open_files);
        // SAFETY: `restore` makes only system calls.
        unsafe { command.pre_exec(move || Ok(restore(&mask, open_files)?)) }.process_group(0).spawn()
    }

    pub fn image(&self, Located { program, path, environment, .. }: &Located) -> io::Result<Image> {
        let mut environment = environment.clone();
        environment.insert("PMI_FD".into(), self.null.as_raw_fd().to_string().into());
        let assignments =
            environment.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        let words = std::iter::once(&program.name).chain(&program.arguments);
        Ok(Image {
            path: c_string(path.as_ref())?,
            directory: program.directory.as_ref().map(|path| c_string(path.as_ref())).transpose()?,
            arguments: words.map(|word| c_string(word)).collect::<Result<_, _>>()?,
            environment: assignments.map(CString::new).collect::<Result<_, _>>()?,
        })
    }

    /// Starts `rank`, which has this `place` among the ranks of the host.
    pub fn start(
        &self,
        image: &Image,
        rank: u32,
        place: u32,
        input: &Input,
        cpus: Option<&Cpus>,
    ) -> Result<Rank, Error> {
        let stdin = match input {
            Input::Nothing => Some(self.null.as_fd()),
            Input::Inherited => None,
            Input::Pipe(pipe) => Some(pipe.as_fd()),
        };
        let started = self.start_rank(image, environment::of_rank(rank, place), stdin, cpus.map(Cpus::mask));
        started.map_err(|error| Error::Start(rank, error))?.map_err(|errno| {
            let flaw = match errno {
                Errno::NOENT => "the interpreter that it names is missing".into(),
                _ => errno.to_string(),
            };
            Error::NotExecutable(PathBuf::from(OsStr::from_bytes(image.path.as_bytes())), flaw)
        })
    }

    /// The outer error is the system's; the inner one is the program's.
    fn start_rank(
        &self,
        image: &Image,
        own: [(&str, u32); 4],
        stdin: Option<BorrowedFd>,
        cpus: Option<CpuSet>,
    ) -> io::Result<Result<Rank, Errno>> {
        let (pmi, their_pmi) = UnixStream::pair()?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let own = own.map(|(name, value)| CString::new(format!("{name}={value}")).expect("no NUL is in it"));
        let mut child = Child {
            spawner: self,
            image,
            arguments: pointers(&image.arguments),
            environment: pointers(image.environment.iter().chain(&own)),
            stdin,
            stdout: their_stdout.as_fd(),
            stderr: their_stderr.as_fd(),
            pmi: their_pmi.as_fd(),
            cpus,
            failure: None,
        };
        // `execvpe` copies the argument list to the stack when it hands a script to the shell.
        let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>() + image.arguments.len());
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread sleeps until the child execs or exits, so the child has `stack` and `child` to
        // itself. It makes only system calls, and the agent has no signal handler that could run in it.
        let pid = unsafe { libc::clone(Child::main, top.cast(), flags, (&raw mut child).cast()) };
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
        Ok(child.failure.map_or(Ok(Rank { pid, pmi, stdout, stderr }), Err))
    }
}

/// Undoes in a new process what the agent changed for itself.
fn restore(mask: &libc::sigset_t, open_files: Rlimit) -> Result<(), Errno> {
    // SAFETY: the mask is a valid set, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, mask, std::ptr::null_mut()) };
    process::setrlimit(Resource::Nofile, open_files)
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

impl Child<'_> {
    extern "C" fn main(child: *mut c_void) -> c_int {
        // SAFETY: `start_rank` passes its `Child`, and does not touch it while this runs.
        let child = unsafe { &mut *child.cast::<Self>() };
        child.failure = child.exec().err();
        1
    }

    fn exec(&self) -> Result<Infallible, Errno> {
        let Spawner { agent, mask, open_files, null, .. } = self.spawner;
        process::setpgid(None, None)?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(*agent) {
            return Err(Errno::SRCH);
        }
        // Before the exec, so that OpenMP counts these CPUs and the first pages are near them.
        self.cpus.as_ref().map(|cpus| sched_setaffinity(None, cpus)).transpose()?;
        self.image.directory.as_deref().map(process::chdir).transpose()?;
        self.stdin.map(rustix::stdio::dup2_stdin).transpose()?;
        rustix::stdio::dup2_stdout(self.stdout)?;
        rustix::stdio::dup2_stderr(self.stderr)?;
        // SAFETY: the child has its own descriptor table and signal dispositions, and the lists are
        // null-terminated and point to strings that outlive the call.
        unsafe {
            if libc::dup2(self.pmi.as_raw_fd(), null.as_raw_fd()) >= 0 {
                // Rust's runtime ignores this signal, and exec would keep it so.
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                restore(mask, *open_files)?;
                libc::execvpe(self.image.path.as_ptr(), self.arguments.as_ptr(), self.environment.as_ptr());
            }
        }
        Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::NOEXEC))
    }
}
