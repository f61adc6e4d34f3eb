//! Signals as data: they stay blocked, and are read from a descriptor.
#![allow(unsafe_code, reason = "rustix leaves signal masks to libc")]

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{Pid, Signal};

/// Signals that ask a job to end.
pub const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
/// The other signals that the ranks get from the launcher.
const PASSED_ON: [Signal; 5] = [Signal::USR1, Signal::USR2, Signal::ALARM, Signal::TSTP, Signal::CONT];

/// The signals that have come and not yet been read. After a fork, each process reads its own.
pub struct Signals {
    descriptor: OwnedFd,
    /// The mask that the launcher started with, which the ranks get back.
    pub original_mask: libc::sigset_t,
}

impl Signals {
    /// Takes over `SIGCHLD` and the signals that are passed on.
    pub fn capture() -> io::Result<Self> {
        // SAFETY: a zeroed set is a valid one, every pointer is to a local, and `signalfd` gives a new descriptor.
        unsafe {
            let (mut set, mut original_mask) = std::mem::zeroed();
            for signal in ENDING.into_iter().chain(PASSED_ON).chain([Signal::CHILD]) {
                libc::sigaddset(&mut set, signal.as_raw());
            }
            // A signal that is blocked arrives though it is ignored, and `nohup` ignores this one.
            let mut on_hang_up: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut on_hang_up);
            if on_hang_up.sa_sigaction == libc::SIG_IGN {
                libc::sigdelset(&mut set, libc::SIGHUP);
            }
            let descriptor = libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            // With this blocked, reading the terminal from the background fails rather than stops the launcher.
            libc::sigaddset(&mut set, libc::SIGTTIN);
            libc::sigprocmask(libc::SIG_BLOCK, &set, &mut original_mask);
            // If the parent left this ignored, the kernel would throw exit statuses away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            Ok(Self { descriptor: OwnedFd::from_raw_fd(descriptor), original_mask })
        }
    }

    /// The next signal that has come, and the process that caused it.
    pub fn take(&self) -> io::Result<Option<(Signal, Option<Pid>)>> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        match rustix::io::read(&self.descriptor, &mut record) {
            Err(Errno::AGAIN) => return Ok(None),
            result => result?,
        };
        // SAFETY: the record is made of integers, for which any bytes are valid.
        let record: libc::signalfd_siginfo = unsafe { std::mem::transmute(record) };
        let sender = Pid::from_raw(record.ssi_pid as i32);
        Ok(Signal::from_named_raw(record.ssi_signo as i32).map(|signal| (signal, sender)))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A signal's number with its name, such as "signal 11 (SIGSEGV)".
pub fn describe(signal: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    let names = names!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE
        SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGSYS
    );
    match names.iter().find(|(number, _)| *number == signal) {
        Some((_, name)) => format!("signal {signal} ({name})"),
        None => format!("signal {signal}"),
    }
}
