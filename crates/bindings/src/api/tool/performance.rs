//! Performance variables: the lengths of the engine's queues, and its counters.

use std::ptr::null_mut;
use std::sync::LazyLock;

use candor_datatype::Predefined;
use candor_engine::{Counter, Level};
use candor_transport::{Network, verbs};

use super::*;

pub(super) static VARIABLES: LazyLock<Vec<Variable>> = LazyLock::new(|| {
    // The first three have the names that tools know from MPICH.
    let levels = [
        (Level::PostedReceives, "posted_recvq_length", "How many receives wait for a message."),
        (Level::UnexpectedMessages, "unexpected_recvq_length", "How many messages wait for a receive."),
        (Level::UnexpectedBytes, "unexpected_recvq_buffer_size", "How many bytes those messages take."),
        (Level::Requests, "requests", "How many requests exist."),
    ];
    let levels = levels.map(|(level, name, meaning)| (Source::Level(level), name.into(), meaning));
    let counters = Counter::ALL.iter().map(|&it| (Source::Counter(it), it.name(), it.meaning()));
    let of_verbs = verbs::Counter::ALL
        .iter()
        .map(|&it| (Source::Verbs(it), format!("verbs_{}", it.name()), it.meaning()));
    levels
        .into_iter()
        .chain(counters)
        .chain(of_verbs)
        .map(|(source, name, meaning)| Variable { source, name, meaning })
        .collect()
});

static SESSIONS: Table<()> = Table::new(Tag::Session);
static GAUGES: Table<Gauge> = Table::new(Tag::Performance);

pub(super) struct Variable {
    source: Source,
    name: String,
    meaning: &'static str,
}

#[derive(Clone, Copy)]
enum Source {
    /// It always runs, and cannot be written.
    Level(Level),
    Counter(Counter),
    Verbs(verbs::Counter),
}

impl Variable {
    pub fn is_counter(&self) -> bool {
        !matches!(self.source, Source::Level(_))
    }

    fn class<A: Abi>(&self) -> c_int {
        if self.is_counter() { A::T_PVAR_CLASS_COUNTER } else { A::T_PVAR_CLASS_LEVEL }
    }
}

/// One session's view of a variable.
struct Gauge {
    session: usize,
    variable: &'static Variable,
    value: u64,
    is_running: bool,
    /// The engine's count when `value` was last brought up to date.
    seen: u64,
}

impl Gauge {
    fn refresh(&mut self, state: &State) {
        let now = match self.variable.source {
            Source::Level(level) => return self.value = state.engine.level(level) as u64,
            Source::Counter(counter) => state.engine.counters()[counter],
            Source::Verbs(counter) => {
                let verbs = state.engine.transport().network().and_then(Network::verbs);
                verbs.map_or(0, |verbs| verbs.counters()[counter])
            }
        };
        let gain = now - std::mem::replace(&mut self.seen, now);
        self.value = self.value.wrapping_add(if self.is_running { gain } else { 0 });
    }
}

/// Brings every gauge up to date. The engine's owner does so last of all, for tools that read afterwards.
pub(crate) fn refresh_gauges(state: &State) {
    let mut gauges = GAUGES.all();
    for key in gauges.iter().map(|(key, _)| key).collect::<Vec<_>>() {
        gauges[key].refresh(state);
    }
}

pub(super) fn forget_all() {
    SESSIONS.remove_all(|()| true);
    GAUGES.remove_all(|_| true);
}

/// Runs `action` on an up-to-date gauge.
fn with_gauge<R>(
    session: ToolHandle,
    handle: ToolHandle,
    action: impl FnOnce(&mut Gauge) -> Result<R>,
) -> Result<R> {
    SESSIONS.with(session, |()| ())?;
    let mpi = runtime::enter().ok();
    GAUGES.with(handle, |gauge| {
        ensure!(gauge.session == session.addr(), ToolInvalidHandle, "the handle is another session's");
        mpi.inspect(|mpi| gauge.refresh(mpi));
        action(gauge)
    })?
}

/// Changes a counter, or every counter of the session. `refusal` is the error for any other variable.
fn change<A: Abi>(
    session: ToolHandle,
    handle: ToolHandle,
    refusal: Class,
    action: impl Fn(&mut Gauge),
) -> Result<()> {
    let one = |handle| {
        with_gauge(session, handle, |gauge| {
            let counter = Some(gauge).filter(|gauge| gauge.variable.is_counter());
            counter.map(&action).ok_or_else(|| Error::new(refusal, "the variable is no counter"))
        })
    };
    if handle != A::all_performance_handles() {
        return one(handle);
    }
    SESSIONS.with(session, |()| ())?;
    let is_own = |gauge: &Gauge| gauge.session == session.addr() && gauge.variable.is_counter();
    let keys: Vec<_> = GAUGES.all().iter().filter(|(_, gauge)| is_own(gauge)).map(|(key, _)| key).collect();
    keys.into_iter().try_for_each(|key| one(Tag::Performance.handle(key.bits())))
}

/// `MPI_T_pvar_get_num`.
pub unsafe fn t_pvar_get_num(num_pvar: *mut c_int) -> Result<()> {
    give_count(num_pvar, VARIABLES.len())
}

/// `MPI_T_pvar_get_index`.
pub unsafe fn t_pvar_get_index<A: Abi>(
    name: *const c_char,
    var_class: c_int,
    pvar_index: *mut c_int,
) -> Result<()> {
    give_index(
        pvar_index,
        name,
        VARIABLES.iter().map(|it| (it.class::<A>() == var_class).then_some(&*it.name)),
    )
}

/// `MPI_T_pvar_get_info`.
pub unsafe fn t_pvar_get_info<A: Abi>(
    pvar_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    var_class: *mut c_int,
    datatype: *mut A::Datatype,
    enumtype: *mut ToolHandle,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
    readonly: *mut c_int,
    continuous: *mut c_int,
    atomic: *mut c_int,
) -> Result<()> {
    let variable = item(&VARIABLES, pvar_index)?;
    let is_counter = variable.is_counter();
    offer(verbosity, if is_counter { A::T_VERBOSITY_TUNER_DETAIL } else { A::T_VERBOSITY_USER_BASIC });
    offer(var_class, variable.class::<A>());
    offer(datatype, Handle::predefined(Predefined::UnsignedLongLong));
    offer(enumtype, null_mut());
    offer(bind, A::T_BIND_NO_OBJECT);
    offer(readonly, (!is_counter).into());
    offer(continuous, (!is_counter).into());
    offer(atomic, is_counter.into());
    offer_string(name, name_len, &variable.name)?;
    offer_string(desc, desc_len, variable.meaning)
}

/// `MPI_T_pvar_session_create`.
pub unsafe fn t_pvar_session_create(pe_session: *mut ToolHandle) -> Result<()> {
    check_started()?;
    let place = arg::out("pe_session", pe_session)?;
    SESSIONS.insert(()).map(|session| place.set(session))
}

/// `MPI_T_pvar_session_free`.
pub unsafe fn t_pvar_session_free(pe_session: *mut ToolHandle) -> Result<()> {
    let session = arg::read("pe_session", pe_session)?;
    SESSIONS.remove(session)?;
    GAUGES.remove_all(|gauge| gauge.session == session.addr());
    arg::write("pe_session", pe_session, null_mut())
}

/// `MPI_T_pvar_handle_alloc`.
pub unsafe fn t_pvar_handle_alloc(
    pe_session: ToolHandle,
    pvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: *mut ToolHandle,
    count: *mut c_int,
) -> Result<()> {
    SESSIONS.with(pe_session, |()| ())?;
    let (variable, place) = (item(&VARIABLES, pvar_index)?, arg::out("handle", handle)?);
    arg::write("count", count, 1)?;
    let gauge = Gauge { session: pe_session.addr(), variable, value: 0, is_running: false, seen: 0 };
    GAUGES.insert(gauge).map(|handle| place.set(handle))
}

/// `MPI_T_pvar_handle_free`.
pub unsafe fn t_pvar_handle_free(pe_session: ToolHandle, handle: *mut ToolHandle) -> Result<()> {
    let old = arg::read("handle", handle)?;
    with_gauge(pe_session, old, |_| Ok(()))?;
    GAUGES.remove(old)?;
    arg::write("handle", handle, null_mut())
}

/// `MPI_T_pvar_start`.
pub fn t_pvar_start<A: Abi>(pe_session: ToolHandle, handle: ToolHandle) -> Result<()> {
    change::<A>(pe_session, handle, Class::ToolPvarNoStartstop, |gauge| gauge.is_running = true)
}

/// `MPI_T_pvar_stop`.
pub fn t_pvar_stop<A: Abi>(pe_session: ToolHandle, handle: ToolHandle) -> Result<()> {
    change::<A>(pe_session, handle, Class::ToolPvarNoStartstop, |gauge| gauge.is_running = false)
}

/// `MPI_T_pvar_reset`.
pub fn t_pvar_reset<A: Abi>(pe_session: ToolHandle, handle: ToolHandle) -> Result<()> {
    change::<A>(pe_session, handle, Class::ToolPvarNoWrite, |gauge| gauge.value = 0)
}

/// `MPI_T_pvar_read`.
pub unsafe fn t_pvar_read(pe_session: ToolHandle, handle: ToolHandle, buf: *mut c_void) -> Result<()> {
    with_gauge(pe_session, handle, |gauge| arg::write("buf", buf.cast(), gauge.value))
}

/// `MPI_T_pvar_write`.
pub unsafe fn t_pvar_write(pe_session: ToolHandle, handle: ToolHandle, buf: *const c_void) -> Result<()> {
    with_gauge(pe_session, handle, |gauge| {
        ensure!(gauge.variable.is_counter(), ToolPvarNoWrite, "the variable is no counter");
        arg::read("buf", buf.cast()).map(|value| gauge.value = value)
    })
}

/// `MPI_T_pvar_readreset`.
pub unsafe fn t_pvar_readreset(pe_session: ToolHandle, handle: ToolHandle, buf: *mut c_void) -> Result<()> {
    with_gauge(pe_session, handle, |gauge| {
        ensure!(gauge.variable.is_counter(), ToolPvarNoWrite, "the variable is no counter");
        arg::write("buf", buf.cast(), gauge.value).map(|()| gauge.value = 0)
    })
}
