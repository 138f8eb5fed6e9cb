from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from contextvars import ContextVar

cdef object np  # a C variable, which no call has to look up
import numpy as np


cdef extern from "<stdbool.h>":
    ctypedef bint c_bool "bool"


cdef extern from "simd/functions.h" nogil:
    ctypedef enum fr_isa:
        FR_ISA_COUNT
    fr_isa fr_current_isa
    const char *fr_isa_name(fr_isa isa)
    bint fr_isa_available(fr_isa isa)

    ctypedef enum fr_function:
        FR_EXP, FR_EXP_NEGATIVE, FR_LOG, FR_LOG1P_POSITIVE
    void fr_apply "fr_functions()->apply"(fr_function function, double *x, int64_t count)


cdef extern from "runtime/parallel.h" nogil:
    ctypedef enum fr_status:
        FR_OK
        FR_NO_MEMORY
        FR_INTERRUPTED
        FR_NOT_FINITE
    ctypedef struct fr_run:
        int threads
        double memory_limit
        double memory_wanted
        int64_t until_failure
        c_bool (*interrupted)(void *host) noexcept nogil
        void *host
    void fr_release(fr_run *run, void *mark)


cdef extern from "runtime/team.h" nogil:
    void fr_team_init(int cores)
    void fr_team_allow_cpu(int cpu)


class NotFinite(ArithmeticError):
    pass


stop_events = ContextVar("stop_events", default=())
cdef object _current_stop_events = stop_events.get


cdef int _check_stop_events() except -1:
    for event in <tuple?>_current_stop_events():
        if event.is_set():
            raise KeyboardInterrupt
    return 0


cdef class Run:
    cdef fr_run c
    cdef object error  # raised in a callback, and held until the engine has returned
    cdef object explain

    def __cinit__(self, int threads, double memory_limit, explain=None):
        _check_stop_events()  # short runs never poll, and a job may consist of many
        self.c.threads, self.explain = threads, explain
        self.c.memory_limit = memory_limit
        self.c.interrupted = _signalled
        self.c.host = <void *>self

    def __dealloc__(self):
        fr_release(&self.c, NULL)

    def fail_allocation(self, int64_t number):
        self.c.until_failure = number

    cdef int check(self, fr_status status) except -1 nogil:
        return 0 if status == FR_OK else self.fail(status)

    cdef int fail(self, fr_status status) except -1 with gil:
        fr_release(&self.c, NULL)
        if status == FR_NO_MEMORY:
            raise MemoryError(
                f"This needs at least {self.c.memory_wanted / 2**30:,.2f} GiB of working memory, "
                "which is more than is available."
            )
        if status == FR_NOT_FINITE:
            raise NotFinite if self.explain is None else self.explain()
        error, self.error = self.error, None
        raise error


cdef c_bool _signalled(void *host) noexcept with gil:
    try:
        PyErr_CheckSignals()
        _check_stop_events()
    except BaseException as error:
        (<Run>host).error = error
        return True
    return False


def init_team(int cores, cpus=()):
    fr_team_init(cores)
    for cpu in cpus:
        fr_team_allow_cpu(cpu)


def available_isas():
    return [fr_isa_name(<fr_isa>i).decode() for i in _available_isas()]


cdef list _available_isas():
    return [i for i in range(<int>FR_ISA_COUNT) if fr_isa_available(<fr_isa>i)]


def current_isa():
    return fr_isa_name(fr_current_isa).decode()


def use_isa(str name):
    global fr_current_isa
    fr_current_isa = <fr_isa><int>_available_isas()[available_isas().index(name)]


def apply_function(str name, x):
    cdef fr_function function = {
        "exp": FR_EXP, "exp_negative": FR_EXP_NEGATIVE, "log": FR_LOG,
        "log1p_positive": FR_LOG1P_POSITIVE,
    }[name]
    result = np.array(x, dtype=np.float64)
    fr_apply(function, _output(result), len(result))
    return result
